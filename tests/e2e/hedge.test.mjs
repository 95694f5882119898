// Hedges over real sockets, and how they are explained. tests/unit/hedge_test.c has their timing.
import { assertServed, attemptsOf, runMany } from './support/calls.mjs';
import {
  TEXT, answer, assert, delayed, failure, gate, hang, sampleStream, startChain, stream, test, textOf, until,
} from './support/index.mjs';
import { STATELESS, callTool, result, rpc, server, startServers, text, textsOf } from './support/mcp.mjs';

const HEDGED = { route: { hedge: '30ms' } };

/** A step that opens the gate when a request comes. */
const opening = (it, step) => (request, response) => {
  it.open();
  return step(request, response);
};

test('a hedge that wins is a fallback, and the loser is hung up on, wasted and no failure', async (t) => {
  const asked = gate();
  const { proxy, a } = await startChain(t, { a: opening(asked, hang()), b: delayed(asked) }, HEDGED);
  const got = await proxy.call();
  assertServed(got, 'b', 2);
  assert.equal(got.headers['breakwater-degraded'], 'fallback');
  await until(() => a.last.connection.closed);

  const call = await proxy.timeline(got.id);
  assert.deepEqual([call.outcome, call.hedged], ['rescued', true]);
  assert.deepEqual(call.attempts.map((it) => [it.attempt, it.upstream, it.class, it.hedge, it.delivered]), [
    [1, 'a', 'cancelled', undefined, false],
    [2, 'b', 'ok', true, true],
  ]);
  assert.ok(call.wasted_tokens.input > 0 && call.wasted_tokens.estimated);
  assert.equal(await proxy.metric('tokens_total', { upstream: 'a', use: 'wasted' }), call.wasted_tokens.input);
  assert.equal(await proxy.metric('hedges_total', { result: 'won' }), 1);
  assert.equal(await proxy.metric('retried_requests_total'), 0);
  assert.equal((await proxy.status()).upstreams.a.failures, 0);
  assert.match((await proxy.cli('why', got.id)).stdout,
    /a hedge to b answered 200[^]*attempt 1 .*its hedge had content first\n.*attempt 2 \(hedge\) +b/);
});

test('a hedge that loses or fails leaves the call OK', async (t) => {
  const hedged = gate();
  const { proxy, b } = await startChain(t, { a: delayed(hedged), b: failure(503), c: opening(hedged, hang()) }, HEDGED);
  const got = await proxy.call();
  assertServed(got, 'a', 3);
  assert.equal(got.headers['breakwater-degraded'], undefined);
  assert.equal(b.count, 1);
  assert.deepEqual(await attemptsOf(proxy, got), ['b unavailable', 'c cancelled', 'a ok']);
  assert.match((await proxy.cli('why', got.id)).stdout,
    /OK in .*a answered 200[^]*attempt 1 +a.*\n.*attempt 2 \(hedge\) +b.*\n.*attempt 3 \(hedge\) +c/);
  for (const outcome of ['failed', 'lost']) assert.equal(await proxy.metric('hedges_total', { result: outcome }), 1);
  assert.equal(await proxy.metric('fallbacks_total', { upstream: 'c' }), 0);
});

test('an SDK gets one translated stream, and nothing of the opening that lost', async (t) => {
  const silent = stream(sampleStream('anthropic', { id: 'msg_loser' }).opening, { end: 'hang' });
  const { proxy } = await startChain(t, { a: silent, b: answer() }, {
    ...HEDGED, upstreams: { a: { api: 'anthropic' } }, targets: { b: { model: 'other' } },
  });
  const client = await proxy.anthropic();
  const message = await client.messages
    .stream({ model: 'm', max_tokens: 50, messages: [{ role: 'user', content: 'Hi' }] })
    .finalMessage();
  assert.equal(textOf(message), TEXT);
  assert.notEqual(message.id, 'msg_loser');
});

test('a loser whose large request is still being translated is left safely', async (t) => {
  const { proxy, a } = await startChain(t, { a: delayed(5), b: hang() }, {
    route: { hedge: '1ms' }, upstreams: { b: { api: 'anthropic' } }, targets: { b: { model: 'other' } },
  });
  const messages = Array.from({ length: 4000 }, (_, i) => ({ role: i % 2 ? 'assistant' : 'user', content: 'word '.repeat(20) }));
  for (const got of await runMany(6, 3, () => proxy.call('chat', { messages, stream: true }))) assertServed(got, 'a');
  assert.equal(a.count, 6);
});

test('why says what kept a hedge from being sent', async (t) => {
  const { proxy, b } = await startChain(t, { a: delayed(100), b: answer() }, {
    route: { hedge: '1ms' }, config: { budget: { session_retries: 0 } },
  });
  const got = await proxy.call('chat', {}, { headers: { 'breakwater-session': 'task' } });
  assertServed(got, 'a', 1);
  assert.equal(b.count, 0);
  assert.match((await proxy.cli('why', got.id)).stdout, /no hedge +b .*retries/);
  assert.equal(await proxy.metric('hedges_total', { result: 'skipped' }), 1);
});

test('of MCP, only a safe tool call outside a session is hedged', async (t) => {
  const slow = delayed(100, result(text('from a')));
  const { proxy, b } = await startServers(t, {
    a: server({ look: hang(), pay: slow, 'resources/read': slow }),
    b: server({ look: result(text('from b')) }),
  }, [{ tool: 'look', repeat: 'safe' }], HEDGED);
  const options = { version: STATELESS };
  assert.deepEqual(textsOf(await callTool(proxy, 'pay', {}, options)), ['from a']);
  assert.deepEqual(textsOf(await rpc(proxy, 'resources/read', { uri: 'test://x' }, options)), ['from a']);
  assert.equal(b.count, 0);
  assert.ok(textsOf(await callTool(proxy, 'look', {}, options)).includes('from b'));
});
