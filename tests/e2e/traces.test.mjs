// What a collector and the upstreams see. tests/unit/exporter_test.c has batches, retries and bounds.
// A daemon flushes as it stops, which spares most of these tests the wait for a batch.
import { startCollector } from './support/collector.mjs';
import {
  USAGE, answer, assert, certificates, delayed, failure, gate, hang, keyOf, refusingUrl, reply, reset, sampleStream,
  startChain, startProxy, stream, test, until,
} from './support/index.mjs';
import { post } from './support/strict/clients.mjs';
import { History, startCompressing } from './support/strict/histories.mjs';
import { lookupsAndWrites, pay, startTools } from './support/tools.mjs';

const TRACE = '0af7651916cd43dd8448eb211c80319c';
const PARENT = 'b7ad6b7169203331';
const CONTEXT = { traceparent: `00-${TRACE}-${PARENT}-01`, tracestate: 'vendor=a"b,other=1' };
const [INTERNAL, SERVER, CLIENT] = [1, 2, 3];

const sentAs = (span) => `00-${span.traceId}-${span.spanId}-01`;
const parentsAt = (...mocks) => mocks.flatMap(({ requests }) => requests.map(({ headers }) => headers.traceparent));
const namesOf = (spans) => spans.map(({ name, failed }) => (failed ? `${name} failed` : name));
const assertHas = ({ attributes }, wanted) =>
  assert.deepEqual(Object.fromEntries(Object.keys(wanted).map((key) => [key, attributes[key]])), wanted);

async function startTraced(t, scripts, { otlp, ...options } = {}) {
  const collector = await startCollector(t);
  return { collector, ...(await startChain(t, scripts, { ...options, config: { otlp: { url: collector.url, ...otlp } } })) };
}

test("a rescued call is a span under the client's, and each upstream is told its attempt's", async (t) => {
  const { proxy, collector, a, b } = await startTraced(t, { a: failure(503), b: answer() }, {
    retry: { attempts: 2, base_delay: '200ms', jitter: 'equal' },
    breaker: { failures: 2 },
    upstreams: { b: { api: 'anthropic' } },
    targets: { b: { model: 'spare' } },
    otlp: { headers: { 'X-Team': 'dummy-team' } },
  });
  const headers = { ...CONTEXT, 'breakwater-session': 'task-1' };
  const first = await proxy.call('chat', { model: 'm', stream: true }, { headers });
  const second = await proxy.call('chat', { model: 'm' });
  await until(async () => (await proxy.metric('spans_exported_total')) === 6);
  assert.deepEqual([collector.last.url, collector.last.headers['x-team']], ['/v1/traces', 'dummy-team']);

  const call = collector.callOf(first);
  assert.deepEqual([call.traceId, call.parentSpanId, call.kind, call.flags], [TRACE, PARENT, SERVER, 0x301]);
  assert.deepEqual(namesOf([call, ...call.children]), ['POST /', 'chat m failed', 'chat m failed', 'chat spare']);
  assertHas(call, {
    'http.response.status_code': 200, 'breakwater.outcome': 'rescued', 'breakwater.degraded': ['fallback'],
    'url.scheme': 'http', 'gen_ai.conversation.id': 'task-1', 'gen_ai.usage.input_tokens': undefined,
  });
  assertHas(call.events.find(({ name }) => name === 'wait'), { 'breakwater.reason': 'backoff' });
  assertHas(call.children[1], {
    'error.type': 'unavailable', 'http.response.status_code': 503, 'http.request.resend_count': 1,
    'gen_ai.provider.name': 'openai', 'server.address': '127.0.0.1', 'server.port': a.port,
  });
  assertHas(call.children[2], {
    'gen_ai.operation.name': 'chat', 'gen_ai.provider.name': 'anthropic', 'gen_ai.request.model': 'spare',
    'gen_ai.usage.input_tokens': USAGE.input, 'gen_ai.usage.output_tokens': USAGE.output, 'gen_ai.request.stream': true,
    'breakwater.fallback': true, 'breakwater.translated': true, 'error.type': undefined,
  });
  assert.ok(call.children[2].attributes['gen_ai.response.time_to_first_chunk'] >= 0);
  for (const span of call.children) assert.deepEqual([span.kind, span.flags, span.traceState], [CLIENT, 0x101, CONTEXT.tracestate]);
  assert.equal(b.requests[0].headers.tracestate, CONTEXT.tracestate);

  const root = collector.callOf(second);
  assert.deepEqual([root.parentSpanId, root.traceId], [undefined, (await proxy.timeline(second.id)).trace_id]);
  assertHas(root.events.find(({ name }) => name === 'skip'), { 'breakwater.reason': 'breaker_open', 'breakwater.upstream': 'a' });
  assert.deepEqual(parentsAt(a, b), [...call.children, ...root.children].map(sentAs));
  assert.equal(new Set(parentsAt(a, b)).size, 4);
});

test('a hedge overlaps the attempt that it outran, which is no error', async (t) => {
  const { proxy, collector, a, b } = await startTraced(t, {
    a: hang(),
    b: (...exchange) => delayed(until(() => a.count), delayed(5))(...exchange),
  }, { route: { hedge: '20ms' } });
  const result = await proxy.call();
  await proxy.stop();
  const [slow, hedge] = collector.callOf(result).children;
  assert.ok(slow.start < hedge.start && hedge.start < slow.end);
  assertHas(slow, { 'breakwater.outrun': true, 'breakwater.tokens_wasted': true, 'error.type': undefined });
  assertHas(hedge, { 'breakwater.hedge': true });
  assert.deepEqual(parentsAt(a, b), [slow, hedge].map(sentAs));
});

test('a verification is a span, and a stale or replayed answer has its age', async (t) => {
  const collector = await startCollector(t);
  const script = lookupsAndWrites([reply(404), reply(200, { rate: 1 }), reply(503)], [reset(), reply(200, {})]);
  const { proxy, a } = await startTools(t, { a: script }, [
    { name: 'pay', verify: { get: '/payments/{body.ref}', settle: '0s' } },
    { match: 'GET /rates', stale: '1h', retry: { attempts: 1 } },
  ], { config: { otlp: { url: collector.url } } });
  const paid = await pay(proxy, 'SECRET-1');
  const replayed = await pay(proxy, 'SECRET-1');
  await proxy.request('/rates');
  const stale = await proxy.request('/rates');
  const { age_ms: age } = await proxy.timeline(stale.id);
  await proxy.stop();

  const { children } = collector.callOf(paid);
  assert.deepEqual(namesOf(children), ['execute_tool pay failed', 'verify', 'execute_tool pay']);
  assertHas(children[0], { 'gen_ai.tool.name': 'pay', 'breakwater.effect_unknown': true });
  assertHas(children[1], { 'breakwater.verified': 'absent', 'http.request.method': 'GET', 'http.response.status_code': 404 });
  assert.deepEqual(parentsAt(a).slice(0, 3), children.map(sentAs));
  assertHas(collector.callOf(replayed), { 'breakwater.replayed': true, 'breakwater.attempts': 0 });
  assert.equal(typeof age, 'number');
  assertHas(collector.callOf(stale), { 'breakwater.degraded': ['stale'], 'breakwater.age_ms': age, 'breakwater.source': 'a' });
  for (const { body } of collector.requests) assert.doesNotMatch(String(body), /SECRET|order-1/);
});

test("a summary's attempts are under the repair that asked for it", async (t) => {
  const collector = await startCollector(t);
  const { proxy, a, notes } = await startCompressing(t, { a: 'chat', notes: 'chat' }, 10_000, {
    defaults: { retry: { attempts: 2, base_delay: '5ms' } }, config: { otlp: { url: collector.url } },
  });
  notes.script(failure(503, { headers: { 'retry-after-ms': '1' } }), notes.step);
  const result = await proxy.request('/v1/chat/completions', { body: new History('chat', a).chat(40, 1500).request(), headers: CONTEXT });
  const plain = await post(proxy, 'chat', new History('chat', a, 'Another task.').chat(40, 1500).request());
  await proxy.stop();

  const { children } = collector.callOf(result);
  assert.deepEqual(children.map(({ kind }) => kind).sort(), [INTERNAL, INTERNAL, CLIENT, CLIENT]);
  const [summary] = children.flatMap((span) => span.children);
  assert.deepEqual([summary.name, summary.children.map(({ failed }) => failed)], ['summarize', [true, false]]);
  assert.deepEqual(parentsAt(notes).slice(0, 2), summary.children.map(sentAs));
  assert.deepEqual(notes.requests.map(({ headers }) => headers.tracestate), [CONTEXT.tracestate, CONTEXT.tracestate, undefined]);
  assertHas(summary.children[1], { 'server.port': notes.port, 'breakwater.tokens_wasted': undefined });
  const { tokens } = await proxy.waitForLog({ event: 'call', request_id: result.id });
  const counted = collector.spans().filter(({ traceId }) => traceId === TRACE).map((span) => span.attributes['gen_ai.usage.output_tokens'] ?? 0);
  assert.equal(counted.reduce((sum, count) => sum + count), tokens.output);
  assert.equal(collector.callOf(plain).children.length, 4);
});

test('a call that is not traced passes as it would without otlp, and a bad traceparent starts anew', async (t) => {
  const { proxy, collector, a } = await startTraced(t, { a: answer() }, { otlp: { sample: '25%' } });
  const untraced = [
    { ...CONTEXT, traceparent: `00-${'f'.repeat(32)}-${PARENT}-00` },
    { ...CONTEXT, traceparent: `00-${'1'.repeat(32)}-${PARENT}-01` },
  ];
  const seenFor = async (headers) => (await proxy.call('chat', {}, { headers }), a.last.rawHeaders);
  const seen = [await seenFor(untraced[0]), await seenFor(untraced[1])];
  const invalid = { ...CONTEXT, traceparent: CONTEXT.traceparent.toUpperCase() };

  await proxy.reload((config) => delete config.otlp);
  assert.deepEqual([await seenFor(untraced[0]), await seenFor(untraced[1])], seen);
  for (const headers of [CONTEXT, invalid, {}]) {
    await seenFor(headers);
    assert.deepEqual([a.last.headers.traceparent, a.last.headers.tracestate], [headers.traceparent, headers.tracestate]);
  }

  await proxy.reload((config) => (config.otlp = { url: collector.url }));
  const anew = await proxy.call('chat', {}, { headers: invalid });
  const { headers } = a.last;
  await proxy.reload((config) => (config.upstreams.a.drop_headers = ['traceparent', 'tracestate']));
  await seenFor(CONTEXT);
  assert.deepEqual([a.last.headers.traceparent, a.last.headers.tracestate], [undefined, undefined]);
  await proxy.stop();
  const call = collector.callOf(anew);
  assert.deepEqual([call.parentSpanId, call.traceState, headers.tracestate], [undefined, undefined, undefined]);
  assert.deepEqual([headers.traceparent, collector.spans().length], [sentAs(call.children[0]), 4]);
});

test("no prompt, key, path, query or upstream's text is exported, and a client's text stays text", async (t) => {
  const { opening, content } = sampleStream('chat', { text: 'SECRET answer' });
  const cut = stream([...opening, ...content], { end: 'cut' });
  const steps = [failure(400, { message: 'SECRET words' }), cut, failure(500, { message: `SECRET ${keyOf('a')}` })];
  const { proxy, collector } = await startTraced(t, { a: steps }, { retry: { attempts: 1 } });
  const model = 'm"}]\\é';
  const body = { model, messages: [{ role: 'user', content: 'SECRET prompt' }] };
  const headers = { authorization: 'Bearer SECRET', 'breakwater-session': 'a"\\\xff', tracestate: 'SECRET' };
  const ask = (more) => proxy.request('/v1/chat/completions?key=SECRET', { body: Buffer.from(JSON.stringify({ ...body, ...more })), headers });
  const results = [await ask(), await ask({ stream: true }), await proxy.request('/SECRET', { method: 'PURGE' })];
  results.push(await proxy.request('/v1/chat/completions', { body: { ...body, model: '\n\u0001' } }));
  results.push(await proxy.request('/', { headers: { 'x-long': 'SECRET'.repeat(20_000) } }));
  await proxy.stop();

  for (const { body: sent } of collector.requests) assert.doesNotMatch(String(sent), /SECRET|dummy-key/);
  const calls = results.map(collector.callOf);
  assert.deepEqual(namesOf(calls), ['POST /', 'POST / failed', 'HTTP / failed', 'POST /', 'GET']);
  assertHas(calls[0], { 'gen_ai.request.model': model, 'gen_ai.conversation.id': 'a"\\\ufffd' });
  assert.deepEqual(namesOf(calls[0].children), [`chat ${model} failed`]);
  assertHas(calls[1], { 'http.response.status_code': 200, 'error.type': 'STREAM_INTERRUPTED' });
  assertHas(calls[2], { 'http.request.method': '_OTHER', 'http.request.method_original': 'PURGE' });
  assertHas(calls[3], { 'gen_ai.request.model': '\n\u0001', 'breakwater.error': 'BAD_REQUEST' });
  assertHas(calls[4], { 'http.response.status_code': 431, 'breakwater.error': 'TOO_LARGE' });
});

test('calls go on behind a hanging collector, and their spans follow it when it moves', async (t) => {
  const stuck = await startCollector(t, hang());
  const secure = await startCollector(t, undefined, { tls: true });
  const held = gate();
  const { proxy, a } = await startChain(t, { a: [delayed(held), answer()] }, {
    config: { otlp: { url: stuck.url } }, env: { SSL_CERT_FILE: certificates().ca },
  });
  const underWay = proxy.call();
  await until(() => a.count);
  const results = [await proxy.call()];
  await until(() => stuck.count);
  results.push(await proxy.call());
  await proxy.reload((config) => (config.otlp.url = secure.url));
  held.open();
  results.push(await underWay);
  await until(() => stuck.last.connection.closed);
  await proxy.stop();
  for (const result of results) assert.equal(secure.callOf(result).attributes['http.response.status_code'], 200);
  assert.deepEqual([stuck.count, secure.spans().length], [1, 6]);
});

test('what a collector refuses is counted, and said once without its words', async (t) => {
  const { proxy, collector } = await startTraced(t, { a: answer() });
  collector.script(reply(401, { message: 'SECRET' }));
  await proxy.call();
  await until(async () => (await proxy.metric('spans_dropped_total', { reason: 'refused' })) === 2);
  await proxy.call();
  await proxy.stop();
  const said = proxy.logs.filter(({ event }) => event === 'traces');
  assert.deepEqual(said.map((it) => [it.state, it.reason, it.status, it.dropped_spans]), [['dropping', 'refused', 401, 2]]);
  assert.deepEqual([collector.count, /SECRET/.test(proxy.stdout)], [2, false]);
});

test('neither a dead nor a hanging collector keeps the daemon from stopping', async (t) => {
  const urls = [await refusingUrl(t), (await startCollector(t, hang())).url];
  await Promise.all(urls.map(async (url) => {
    const proxy = await startProxy(t, { otlp: { url }, upstreams: { a: { url, api: 'http' } }, routes: [{ path: '/a', to: ['a'] }] });
    assert.equal((await proxy.request('/nowhere')).status, 404);
    await proxy.stop();
    await proxy.waitForLog({ event: 'traces', state: 'dropping', reason: 'shutdown', dropped_spans: 1 });
  }));
});

test('an injected fault is marked on the attempts that it struck, and a drill on its calls', async (t) => {
  const collector = await startCollector(t);
  const config = { admin: { faults: true }, otlp: { url: collector.url } };
  const { proxy } = await startChain(t, { a: answer(), b: answer() }, { config, retry: { attempts: 1 } });
  await proxy.admin('/upstreams/a/fault', { method: 'PUT', body: { status: 503 } });
  const got = await proxy.call();
  await proxy.admin('/upstreams/a/fault', { method: 'DELETE' });
  const { rounds } = (await proxy.admin('/drill', { body: { route: 'main' } })).json;
  await until(() => collector.count > 0);
  await proxy.reload((file) => (file.otlp.headers = { 'x-team': 'agents' }));
  await until(async () => (await proxy.metric('configs_in_use')) === 1, 'the exporter to let go of the old config');
  await proxy.stop();

  const marks = ({ attributes, children }) => [
    attributes['breakwater.drill'],
    ...children.map((child) => [child.attributes['breakwater.injected'], child.attributes['breakwater.code'], child.failed]),
  ];
  const attempts = [[true, 'injected_fault', true], [undefined, undefined, false]];
  assert.deepEqual(marks(collector.callOf(got)), [undefined, ...attempts]);
  assert.deepEqual(marks(collector.callOf({ id: rounds[1].request_id })), [true, ...attempts]);
});
