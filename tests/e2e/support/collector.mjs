// A mock OTLP/HTTP collector, which checks the JSON encoding of all that it is sent.
import assert from 'node:assert/strict';
import { reply } from './steps.mjs';
import { startUpstream } from './upstream.mjs';

const SPAN_FIELDS = [
  'traceId', 'spanId', 'parentSpanId', 'traceState', 'flags', 'name', 'kind', 'startTimeUnixNano', 'endTimeUnixNano',
  'status', 'attributes', 'events',
];

function valueOf(any) {
  const [[type, value], ...others] = Object.entries(any);
  assert.deepEqual(others, []);
  if (type === 'arrayValue') return value.values.map(valueOf);
  assert.equal(typeof value, { stringValue: 'string', intValue: 'string', boolValue: 'boolean', doubleValue: 'number' }[type]);
  return type === 'intValue' ? Number(BigInt(value)) : value;
}

function attributesOf({ attributes }) {
  const named = Object.fromEntries(attributes.map(({ key, value }) => [key, valueOf(value)]));
  assert.equal(Object.keys(named).length, attributes.length, 'an attribute is given twice');
  return named;
}

function millisecondsOf(nanoseconds) {
  assert.match(nanoseconds, /^\d{19}$/);
  return Number(BigInt(nanoseconds) / 1_000_000n);
}

function readSpan(span) {
  assert.deepEqual(Object.keys(span).filter((field) => !SPAN_FIELDS.includes(field)), []);
  assert.match(`${span.traceId} ${span.spanId} ${span.parentSpanId ?? ''}`, /^[0-9a-f]{32} [0-9a-f]{16} ([0-9a-f]{16})?$/);
  const [start, end] = [span.startTimeUnixNano, span.endTimeUnixNano].map(millisecondsOf);
  assert.ok(start <= end && Math.abs(Date.now() - end) < 600_000, `${start} to ${end}`);
  const events = (span.events ?? []).map((event) => ({
    name: event.name, at: millisecondsOf(event.timeUnixNano), attributes: attributesOf(event),
  }));
  return { ...span, start, end, events, attributes: attributesOf(span), failed: span.status?.code === 2 };
}

function spansOf({ method, headers, body }) {
  assert.deepEqual([method, headers['content-type']], ['POST', 'application/json']);
  const [{ resource, scopeSpans }] = JSON.parse(new TextDecoder('utf-8', { fatal: true }).decode(body)).resourceSpans;
  assert.equal(attributesOf(resource)['service.name'], 'breakwater');
  return scopeSpans[0].spans.map(readSpan);
}

/**
 * A mock as of startUpstream, with spans(), and callOf(result): that call's span, with its
 * `children` in the order of their starts, and theirs. Attributes come as one plain object.
 */
export async function startCollector(t, steps = reply(200, {}), options = {}) {
  const collector = await startUpstream(t, steps, options);
  const spans = () => collector.requests.flatMap(spansOf);
  const withChildren = (span, all) => {
    const children = all.filter((it) => it.parentSpanId === span.spanId && it.traceId === span.traceId);
    for (const child of children) assert.ok(child.start >= span.start && child.end <= span.end, `${child.name} sticks out`);
    return { ...span, children: children.sort((a, b) => a.start - b.start).map((child) => withChildren(child, all)) };
  };
  const callOf = ({ id }) => {
    const span = spans().find((it) => it.attributes['breakwater.request_id'] === id);
    return span && withChildren(span, spans());
  };
  return Object.assign(collector, { spans, callOf });
}
