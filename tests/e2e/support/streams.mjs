// The kinds of stream, the ways in which one breaks, and a stage on which cases run side by side.
import { NO_BREAKER } from './calls.mjs';
import { startChain } from './chain.mjs';
import { parseJson } from './clients.mjs';
import { DIALECTS, apiOf, sampleError, sampleErrorEvent, sampleRequest, sampleStream, sse } from './samples.mjs';
import { pause, stream } from './steps.mjs';

export const named = (event) => sse(event, event.type);

const PINGS = { anthropic: named({ type: 'ping' }), responses: named({ type: 'keepalive', sequence_number: 0 }) };

const eventFormat = (dialect) => ({
  name: dialect,
  dialect,
  request: (fields) => sampleRequest(dialect, { stream: true, ...fields }),
  sample: (options) => sampleStream(dialect, options),
  firstError: (status, options) => sampleErrorEvent(dialect, status, options),
  laterError: (status, options) => sampleErrorEvent(dialect, status, options),
  ping: PINGS[dialect] ?? ': ping\n\n',
  garbled: sse('{"text": oops}', dialect === 'anthropic' && 'content_block_delta'),
  type: 'text/event-stream',
});

/** Gemini without alt=sse. */
export const ARRAY = {
  name: 'gemini array',
  dialect: 'gemini',
  request(fields) {
    const { path, body } = sampleRequest('gemini', { stream: true, ...fields });
    return { path: path.replace('?alt=sse', ''), body };
  },
  sample(options) {
    const items = sampleStream('gemini', options).all.map((event, i) => (i ? ',\r\n' : '[') + event.slice(6, -2));
    return { opening: [], content: items.slice(0, -1), closing: [items.at(-1), ']'], all: [...items, ']'] };
  },
  firstError: (status, options) => JSON.stringify([sampleError('gemini', status, options)]),
  laterError: (status, options) => `,${JSON.stringify(sampleError('gemini', status, options))}]`,
  ping: '\n',
  garbled: ',{"text": oops}',
  type: 'application/json',
};

export const EVENT_FORMATS = DIALECTS.map(eventFormat);
export const FORMATS = [...EVENT_FORMATS, ARRAY];
export const formatOf = (name) => FORMATS.find((format) => format.name === name);

/** A step that streams parts under the format's content type. Options as for stream(). */
export const send = (format, parts, options) =>
  stream(parts, { headers: { 'content-type': format.type }, ...options });

/** Parts for stream(): first, and then repeated without end. */
export const endless = (first, repeated, gapMs = 20) =>
  function* () {
    yield* first;
    for (;;) yield* [repeated, gapMs && pause(gapMs)];
  };

/** The arguments of an error that says "overloaded" in every API, though it comes under a 200. */
export const OVERLOAD = [503, { code: 'server_is_overloaded' }];

const half = (event) => event.slice(0, event.length / 2);

/** {name: [class, step]}: what fails at once, with nothing for the client to see. */
export function earlyFailures(format) {
  const { opening, content } = format.sample({ id: 'from_a' });
  return {
    'an error event': ['unavailable', send(format, [...opening, format.firstError(...OVERLOAD)])],
    'an error on a connection left open': ['unavailable', send(format, [format.firstError(...OVERLOAD)], { end: 'hang' })],
    'an empty body': ['invalid_answer', send(format, [])],
    'an opening and a clean end': ['invalid_answer', send(format, [...opening, format.ping])],
    'an end marker alone': ['invalid_answer', send(format, [format === ARRAY ? '[]' : sse('[DONE]')])],
    'a cut connection': ['reset', send(format, opening, { end: 'cut' })],
    'half of the first content': ['invalid_answer', send(format, [...opening, half(content[0])])],
    'a garbled event': ['invalid_answer', send(format, [...opening, format.garbled], { end: 'hang' })],
    'an HTML page': ['invalid_answer', send(format, ['<html>Gateway error'], { end: 'hang' })],
    'a JSON error': ['unavailable', send(format, [JSON.stringify(sampleError(format.dialect, ...OVERLOAD))])],
  };
}

const chatFinish = (reason) => sse({ id: 'c', choices: [{ index: 0, delta: {}, text: '', finish_reason: reason }] });
const serverError = { code: 'server_error', message: 'The model failed.' };
const CHAT_BREAKS = {
  'a finish reason of error': [chatFinish('error'), sse('[DONE]')],
  'a finish reason of abort': [chatFinish('abort'), sse('[DONE]')],
  'an error with only a detail': [sse({ detail: 'The model failed.' }), sse('[DONE]')],
  'an error inside a chunk': [sse({ error: serverError, choices: [{ index: 0, delta: {}, text: '', finish_reason: 'error' }] })],
  'a flat error': [sse({ object: 'error', ...serverError }), sse('[DONE]')],
  'an error that is a string': [sse({ error: 'The model failed.' }), sse('[DONE]')],
};

// What each API's SDKs pass over in silence, when they get it as it was sent.
const OWN_BREAKS = {
  chat: CHAT_BREAKS,
  completions: CHAT_BREAKS,
  responses: {
    'response.failed': [
      named({ type: 'response.failed', sequence_number: 6, response: { id: 'resp_1', status: 'failed', output: [], error: serverError } }),
    ],
    'a flat error': [named({ type: 'error', sequence_number: 6, ...serverError })],
    'an error with no type': [sse({ error: serverError })],
    'an error of another type': [named({ type: 'response.error', error: serverError })],
    'an early [DONE]': [sse('[DONE]')],
    'a restart from the top': sampleStream('responses').all,
  },
  anthropic: {
    'an error with no name': [sse(sampleError('anthropic', 500))],
    'an early message_stop': [named({ type: 'message_stop' })],
    'a restart from the top': sampleStream('anthropic').all,
  },
  gemini: {
    'a named error': [sse(sampleError('gemini', 500), 'error')],
    'an error with no framing': [JSON.stringify(sampleError('gemini', 500), null, 2)],
    'an error with no status': [sse({ error: serverError })],
  },
  'gemini array': { 'an early bracket': [']'] },
};

/** The text that lateFailures() sends before it breaks. */
export const PARTIAL_TEXT = 'Hello from ';

/** The events that carry PARTIAL_TEXT, as one part. */
export function partialStream(format) {
  const { opening, content } = format.sample();
  return [...opening, ...content.slice(0, 2)].join('');
}

/** {name: step}: each sends PARTIAL_TEXT, waits for the promise `seen` if given, and breaks. */
export function lateFailures(format, seen) {
  const { content, closing } = format.sample();
  const after = (parts, end = 'end') => send(format, [partialStream(format), () => seen, ...parts], { end });
  return {
    'a clean end': after([]),
    'a cut connection': after([], 'cut'),
    'a reset': after([], 'reset'),
    'an end inside an event': after([half(content[2])]),
    'a cut inside an event': after([half(content[2])], 'cut'),
    'a garbled event': after([format.garbled, ...content.slice(2), ...closing]),
    'an error event': after([format.laterError(503)], 'hang'),
    ...Object.fromEntries(Object.entries(OWN_BREAKS[format.name]).map(([name, parts]) => [name, after(parts)])),
  };
}

/** The JSON events of an event stream with LF line ends. */
export const eventsOf = (text) => [...text.matchAll(/^data: ?(.*)$/gm)].map(([, data]) => parseJson(data)).filter(Boolean);

/** The error with which a stream ends, or undefined. */
export function lastError(format, text) {
  if (format !== ARRAY) return eventsOf(text).at(-1)?.error;
  return parseJson(`${text}]`)?.at(-1).error;
}

/** What Breakwater adds to a stream while the client waits, taken out. */
export const withoutKeepalives = (text) => text.replace(/^(\s|:.*\n\n|event: ping\ndata: .*\n\n)*/, '');

/**
 * A chain of `a` and `b` (or of options.names) in which each case has a model to itself, and so its
 * own breaker. add({a: steps, b: steps}) gives that model's name; call(scripts, fields) also asks
 * for its stream, and open() the same as far as the head. Other options are startChain's.
 */
export async function startCases(t, format, { names = ['a', 'b'], ...options } = {}) {
  const cases = new Map();
  const stepOf = (name) => (request, response) => {
    const steps = cases.get(request.model)[name];
    return (steps.length > 1 ? steps.shift() : steps[0])(request, response);
  };
  const chain = await startChain(t, Object.fromEntries(names.map((name) => [name, stepOf(name)])), {
    api: apiOf(format.dialect),
    breaker: NO_BREAKER,
    retry: { attempts: 1 },
    ...options,
  });
  const add = (scripts) => {
    const model = `case-${cases.size}`;
    cases.set(model, Object.fromEntries(Object.entries(scripts).map(([name, steps]) => [name, [steps].flat()])));
    return model;
  };
  const by = (method) => (scripts, fields) => {
    const { path, body } = format.request({ model: add(scripts), ...fields });
    return chain.proxy[method](path, { body });
  };
  return { ...chain, add, call: by('request'), open: by('open') };
}

/** Collects a response as it comes: {text, ended}, where ended is a promise. */
export function collect(incoming) {
  const seen = { text: '', ended: new Promise((resolve) => incoming.on('close', resolve)) };
  incoming.setEncoding('utf8').on('data', (text) => (seen.text += text));
  return seen;
}

/** Runs check(value, name) for each entry at once, and names every one that fails. */
export async function checkEach(entries, check) {
  const failures = await Promise.all(
    Object.entries(entries).map(([name, value]) => check(value, name).then(() => '', (error) => `${name}: ${error.stack}\n`)),
  );
  if (failures.some(Boolean)) throw new Error(failures.join(''));
}

/** Runs check(format) for each format at once. */
export const checkFormats = (check, formats = FORMATS) =>
  checkEach(Object.fromEntries(formats.map((format) => [format.name, format])), check);
