// What each kind of failure leads to: another try, another target, or the client's own verdict.
import { CHAT, MESSAGE, NO_BREAKER, assertOwnError, assertServed, attemptsOf } from './support/calls.mjs';
import {
  DOWN, TEXT, answer, assert, certificates, failure, raw, rejection, reply, reset, sampleAnswer,
  sampleError, startChain, startProxy, startUpstream, test, textOf, upstreamConfig,
} from './support/index.mjs';

const WHOLE = JSON.stringify(sampleAnswer('chat'));
const SHORT = `HTTP/1.1 200 OK\r\nContent-Length: ${WHOLE.length + 1}\r\n\r\n${WHOLE}`;
const HTML = { 'content-type': 'text/html' };
const QUOTA = failure(429, { type: 'insufficient_quota', code: 'insufficient_quota' });
const OVERFLOW = { code: 'context_length_exceeded', message: 'Over the maximum context length.' };

// What A does, its class, and how many attempts A gets before B.
const FAILURES = [
  ['refuses the connection', DOWN, 'connect', 3],
  ['resets the connection', reset(), 'reset', 3],
  ['sends less than its Content-Length', raw(SHORT), 'reset', 3],
  ['answers 408', failure(408), 'unavailable', 3],
  ['answers 502 with a page', reply(502, '<html>Bad gateway</html>', HTML), 'unavailable', 3],
  ['answers 503', failure(503), 'unavailable', 3],
  ['answers 529', failure(529), 'unavailable', 3],
  ['answers 500', failure(500), 'server', 2],
  ['answers 200 with a line of text', reply(200, 'upstream connect error'), 'invalid_answer', 3],
  ['answers 200 with a page', reply(200, '<html>Sign in</html>', HTML), 'invalid_answer', 3],
  ['answers 200 with nothing', reply(200), 'invalid_answer', 3],
  ['answers 200 with half its JSON', reply(200, WHOLE.slice(0, 90)), 'invalid_answer', 3],
  ['reports an error under 200', reply(200, { error: { code: 503, message: 'Busy' } }), 'unavailable', 3],
  ['answers 429 with no hint', failure(429), 'rate_limit', 3],
  ['has spent its quota', QUOTA, 'quota', 1],
  ['has no credit, under 400', failure(400, { message: 'Your credit balance is too low.' }), 'quota', 1],
  ['refuses our key', failure(401), 'auth', 1],
  ['refuses our key under 400', failure(400, { message: 'API key not valid.' }), 'auth', 1],
  ['does not know the model', failure(404, { code: 'model_not_found' }), 'not_found', 1],
  ['finds the prompt too long', failure(400, OVERFLOW), 'context', 1],
  ['finds the prompt too long, under 500', failure(500, OVERFLOW), 'context', 1],
];

for (const [what, steps, expected, attempts] of FAILURES) {
  test(`A ${what}: ${attempts} × ${expected}, then B serves`, async (t) => {
    const retry = { failover_wait: '30s' };
    const { proxy } = await startChain(t, { a: steps, b: answer('From B.') }, { retry });
    const result = await proxy.call();
    assertServed(result, 'b', attempts + 1);
    assert.equal(textOf(result.json), 'From B.');
    assert.equal(result.headers['breakwater-degraded'], 'fallback');
    const history = [...Array(attempts).fill(`a ${expected}`), 'b ok'];
    assert.deepEqual(await attemptsOf(proxy, result), history);
  });
}

test('a certificate that does not verify gets one attempt and no request', async (t) => {
  const a = await startUpstream(t, answer(), { tls: certificates().untrusted });
  const b = await startUpstream(t, answer(), { tls: true });
  const proxy = await startProxy(t, {
    upstreams: { a: upstreamConfig('a', a), b: upstreamConfig('b', b) },
    routes: [{ path: '/', to: ['a', 'b'] }],
  });
  assert.deepEqual(await attemptsOf(proxy, await proxy.call()), ['a tls', 'b ok']);
  assert.equal(a.count, 0);
});

for (const tls of [false, true]) {
  test(`both SDKs live through an outage over ${tls ? 'TLS' : 'plain HTTP'}`, async (t) => {
    const viaOpenai = await startChain(t, { a: failure(503), b: answer() }, { tls });
    const openai = await viaOpenai.proxy.openai();
    assert.equal(textOf(await openai.chat.completions.create(CHAT)), TEXT);

    const viaClaude = await startChain(t, { a: failure(529), b: answer() }, { tls, api: 'anthropic' });
    const anthropic = await viaClaude.proxy.anthropic();
    assert.equal(textOf(await anthropic.messages.create(MESSAGE)), TEXT);
    assert.deepEqual([viaOpenai.b.count, viaClaude.b.count], [1, 1]);
  });
}

test('a spent quota costs no wait, and later calls pass that key over', async (t) => {
  const { proxy, a } = await startChain(t, { a: QUOTA, b: answer() }, { retry: { base_delay: '1s' } });
  const first = await proxy.call();
  const { timeline } = await proxy.timeline(first.id);
  assert.deepEqual(timeline.filter(({ kind }) => kind === 'wait'), []);
  assertServed(await proxy.call(), 'b', 1);
  assert.equal(a.count, 1);
});

test('with no fallback the client sees the spent quota, and the key is tried again', async (t) => {
  const { proxy, a } = await startChain(t, { a: [QUOTA, answer()] });
  const client = await proxy.openai({ maxRetries: 2 });
  const error = await rejection(client.chat.completions.create(CHAT));
  assert.deepEqual([error.status, error.code, a.count], [429, 'insufficient_quota', 1]);
  assertServed(await proxy.call(), 'a', 1);
});

test('a verdict on the request comes back as it was, with no other attempt', async (t) => {
  const { proxy, a, b } = await startChain(t, { a: answer(), b: answer() });
  for (const [status, options] of [
    [400, { code: 'content_policy_violation', message: 'Rejected by the safety system.' }],
    [400, { message: 'Unknown parameter: foo.' }],
    [422, { message: 'messages must not be empty.' }],
  ]) {
    const body = JSON.stringify(sampleError('chat', status, options), null, 1);
    a.script(reply(status, body, { 'content-type': 'application/json' }));
    const result = await proxy.call();
    assert.deepEqual([result.status, result.text], [status, body]);
  }
  assert.deepEqual([a.count, b.count], [3, 0]);
});

test('an overflow that no target cures keeps the code on which clients compact', async (t) => {
  const { proxy } = await startChain(t, { a: failure(400, OVERFLOW), b: failure(500, OVERFLOW) });
  const error = await rejection((await proxy.openai()).chat.completions.create(CHAT));
  assert.deepEqual([error.status, error.code], [400, 'context_length_exceeded']);
});

test("a fallback's 400 neither ends the call nor hides the first failure", async (t) => {
  const scripts = { a: failure(503), b: failure(400), c: [answer(), failure(400)] };
  const { proxy } = await startChain(t, scripts, { breaker: NO_BREAKER });
  assertServed(await proxy.call(), 'c');
  const result = await proxy.call();
  assertOwnError(result, 503, 'UPSTREAM_UNAVAILABLE');
  assert.match(result.json.error.message, /\ba\b.*503/);
});

test('targets listed twice get a bounded number of attempts, and one error', async (t) => {
  const scripts = { first: failure(500), second: failure(500) };
  const route = { to: ['first', 'second', 'first', 'second'] };
  const { proxy, first, second } = await startChain(t, scripts, { route });
  const result = await proxy.call();
  assertOwnError(result, 503, 'UPSTREAM_UNAVAILABLE');
  assert.match(result.json.error.message, /first.*500.*second.*500/);
  assert.ok(first.count <= 4 && second.count <= 4, `${first.count} and ${second.count} attempts`);
});

test('one upstream down and the key of the other revoked: the error tells of both', async (t) => {
  const { proxy } = await startChain(t, { first: DOWN, second: failure(401) });
  const error = await rejection((await proxy.openai()).chat.completions.create(CHAT));
  assert.deepEqual([error.status, error.code], [503, 'UPSTREAM_UNAVAILABLE']);
  assert.match(error.message, /first.*refused.*second.*401/);
});

test('a 200 that is no answer never reaches the client as a 200', async (t) => {
  const { proxy } = await startChain(t, { a: reply(200, '<html>Sign in</html>', HTML) });
  assertOwnError(await proxy.call(), 503, 'UPSTREAM_UNAVAILABLE');
});

for (const [what, steps] of [['refuses the connection', DOWN], ['reads it and answers 429', failure(429)]]) {
  test(`a request of 2 MB reaches B whole after A ${what}`, async (t) => {
    const { proxy, b } = await startChain(t, { a: steps, b: answer() });
    const content = Array.from({ length: 300_000 }, (_, i) => i).join(' ');
    const body = JSON.stringify({ ...CHAT, messages: [{ role: 'user', content }] });
    assertServed(await proxy.request('/v1/chat/completions', { body }), 'b');
    assert.ok(b.last.body.toString() === body);
    assert.equal(Number(b.last.headers['content-length']), body.length);
  });
}

test('pooled connections that the upstream closes fail no call and open no breaker', async (t) => {
  const options = { retry: { attempts: 1 }, breaker: { failures: 2 }, config: { workers: 1 } };
  const { proxy, a } = await startChain(t, { a: answer() }, options);
  for (let i = 0; i < 10; i++) {
    assertServed(await proxy.call(), 'a');
    a.closeIdleConnections();
  }

  // The worst timing: the upstream closes a used connection just as the next request arrives.
  const used = new Set();
  a.script((request, response) => {
    if (used.has(request.connection)) return request.connection.socket.destroy();
    used.add(request.connection);
    return answer()(request, response);
  });
  for (let i = 0; i < 10; i++) assertServed(await proxy.call(), 'a');
  assert.equal(await proxy.breaker('a'), 'closed');
});

test('a page or half a JSON value is no answer from any inference endpoint', async (t) => {
  const { proxy, a } = await startChain(t, { a: answer(), b: answer() }, { breaker: NO_BREAKER });
  const half = raw('HTTP/1.1 200 OK\r\nContent-Type: application/json\r\n\r\n{"data":[');
  for (const step of [reply(200, '<html>', HTML), half]) {
    a.script(step);
    assertServed(await proxy.request('/v1/images/generations', { body: { model: 'm' } }), 'b');
  }
});

test('an overflow is known in an error framed as an event, and in few words', async (t) => {
  const { proxy, a } = await startChain(t, { a: answer(), b: answer() });
  for (const body of [
    'data: {"error":{"code":"context_length_exceeded"}}\n\ndata: [DONE]\n\n',
    { error: { message: 'The input token count (9) exceeds the maximum (8).' } },
  ]) {
    a.script(reply(400, body));
    assertServed(await proxy.call(), 'b', 2);
  }
});
