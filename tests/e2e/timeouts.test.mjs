// Timeouts, the deadline, and clients that leave.
import { CHAT, assertBetween, assertOwnError, assertServed, attemptsOf } from './support/calls.mjs';
import { once } from 'node:events';
import net from 'node:net';
import {
  answer, assert, cleanUp, delayed, failure, hang, pause, rejection, sampleStream, sleep,
  startChain, startProxy, startUpstream, stream, test, until, upstreamConfig,
} from './support/index.mjs';

const onlyA = (timeouts) => ({ targets: { a: { timeouts } } });
const deadline = (value) => ({ headers: { 'breakwater-deadline': value } });

test('the connect timeout covers a TLS handshake that never ends', async (t) => {
  const mute = net.createServer((socket) => socket.on('error', () => {}).resume());
  await once(mute.listen(0, '127.0.0.1'), 'listening');
  cleanUp(t, () => void mute.close());
  const url = `https://127.0.0.1:${mute.address().port}/v1`;
  const proxy = await startProxy(t, {
    upstreams: {
      a: { url, api: 'openai', timeouts: { connect: '100ms' }, retry: { attempts: 1 } },
      b: upstreamConfig('b', await startUpstream(t)),
    },
    routes: [{ path: '/', to: ['a', 'b'] }],
  });
  assert.deepEqual(await attemptsOf(proxy, await proxy.call()), ['a connect', 'b ok']);
});

test('the response timeout closes the silent upstream and moves on', async (t) => {
  const { proxy, a } = await startChain(t, { a: hang(), b: answer() }, onlyA({ response: '300ms' }));
  const result = await proxy.call();
  assert.deepEqual(await attemptsOf(proxy, result), ['a timeout', 'b ok']);
  assertBetween((await proxy.timeline(result.id)).attempts[0].latency_ms, 299, Infinity);
  await until(() => a.connections.every(({ closed }) => closed));
});

test('blanks before a body do not extend the response timeout', async (t) => {
  const blanks = stream(
    function* () {
      for (;;) yield* ['\n', pause(20)];
    },
    { headers: { 'content-type': 'application/json' } },
  );
  const { proxy } = await startChain(t, { a: blanks, b: answer() }, onlyA({ response: '200ms' }));
  assert.deepEqual(await attemptsOf(proxy, await proxy.call()), ['a timeout', 'b ok']);
});

test('first_token bounds a stream, and not a whole answer', async (t) => {
  const { proxy } = await startChain(t, { a: delayed(500), b: answer() }, onlyA({ first_token: '100ms' }));
  assertServed(await proxy.call(), 'a', 1);
  const streamed = await proxy.call('chat', { stream: true });
  assert.deepEqual(await attemptsOf(proxy, streamed), ['a timeout', 'b ok']);
});

test('the idle timeout ends a stalled stream with an error that the SDK raises', async (t) => {
  const { opening, content } = sampleStream('chat');
  const stalls = stream([...opening, content[0]], { end: 'hang' });
  const { proxy } = await startChain(t, { a: stalls }, { timeouts: { idle: '100ms' } });
  const client = await proxy.openai();
  const error = await rejection(client.chat.completions.stream(CHAT).finalChatCompletion());
  assert.equal(error.code, 'STREAM_INTERRUPTED');
});

test('a timeout is retried only when no other target is left, and ends as TIMEOUT', async (t) => {
  const options = { timeouts: { response: '100ms' }, retry: { attempts: 2 } };
  const { proxy } = await startChain(t, { a: hang(), b: hang() }, options);
  const result = await proxy.call();
  assertOwnError(result, 504, 'TIMEOUT');
  const attempts = await attemptsOf(proxy, result);
  assert.deepEqual(attempts.slice(0, 2), ['a timeout', 'b timeout']);
  assert.equal(attempts.length, 4);
});

test("the route's deadline ends the call, and Breakwater-Deadline cannot lengthen it", async (t) => {
  const { proxy, a } = await startChain(t, { a: hang() }, { route: { deadline: '200ms' } });
  assertOwnError(await proxy.call(), 504, 'TIMEOUT');
  assertOwnError(await proxy.call('chat', {}, deadline('1h')), 504, 'TIMEOUT');
  await until(() => a.connections.every(({ closed }) => closed));
});

test("Breakwater-Deadline shortens the call, and says nothing of the upstream's health", async (t) => {
  const { proxy } = await startChain(t, { a: hang() }, { breaker: { failures: 1 } });
  for (const value of ['100ms', '0.1s', '0.1']) {
    const result = await proxy.call('chat', {}, deadline(value));
    assertOwnError(result, 504, 'TIMEOUT');
    assertBetween((await proxy.timeline(result.id)).latency_ms, 99, Infinity);
  }
  assert.equal(await proxy.breaker('a'), 'closed');
});

test('a Breakwater-Deadline that is no duration is refused by name', async (t) => {
  const { proxy, a } = await startChain(t, { a: answer() });
  for (const value of ['soon', '-1s', '5 parsecs']) {
    const result = await proxy.call('chat', {}, deadline(value));
    assertOwnError(result, 400, 'BAD_REQUEST');
    assert.match(result.json.error.message, /Breakwater-Deadline/);
  }
  assert.equal(a.count, 0);
});

test('a backoff that would pass the deadline is not begun', async (t) => {
  const retry = { base_delay: '25s', jitter: 'none' };
  const { proxy } = await startChain(t, { a: failure(503) }, { retry });
  const result = await proxy.call('chat', {}, deadline('20s'));
  assert.equal(result.status, 503);
  const { timeline } = await proxy.timeline(result.id);
  assert.deepEqual(timeline.filter(({ kind }) => kind === 'wait'), []);
});

test('a client that leaves closes the upstream, and nothing more is tried', async (t) => {
  const { proxy, a, b } = await startChain(t, { a: hang(), b: answer() }, { breaker: { failures: 1 } });
  const leave = new AbortController();
  const client = await proxy.openai();
  const call = rejection(client.chat.completions.create(CHAT, { signal: leave.signal }));
  await until(() => a.last);
  leave.abort();
  await call;
  await until(() => a.last.connection.closed);
  await proxy.waitForLog({ event: 'call', outcome: 'cancelled' });
  assert.equal(await proxy.breaker('a'), 'closed');
  assert.equal(await proxy.metric('in_flight'), 0);
  assert.deepEqual([a.count, b.count], [1, 0]);
});

test('a client that leaves during a backoff is not retried for', async (t) => {
  const retry = { base_delay: '1s', jitter: 'none' };
  const { proxy, a } = await startChain(t, { a: failure(503) }, { retry });
  const leave = new AbortController();
  const call = rejection(proxy.call('chat', {}, { signal: leave.signal }));
  await proxy.waitForLog({ event: 'attempt' });
  leave.abort();
  await call;
  await proxy.waitForLog({ event: 'call', outcome: 'cancelled' });
  // Only time can show that the retry's timer is gone.
  await sleep(1100);
  assert.equal(a.count, 1);
});
