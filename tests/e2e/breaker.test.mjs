// The breaker: opening, trials, probes, and what it is kept for.
import { assertBetween, assertOwnError, assertServed, attemptsOf, runMany } from './support/calls.mjs';
import {
  DOWN, answer, assert, delayed, failure, gate, hang, keyOf, rejection, reply, sleep, startChain,
  test, until,
} from './support/index.mjs';

const COOLDOWN_MS = 200;
const ONCE = { attempts: 1 };

/** A chain in which A has failed twice, so that its breaker has just opened. */
async function startOpened(t, breaker, scripts = { a: failure(503), b: answer() }) {
  const chain = await startChain(t, scripts, { retry: ONCE, breaker: { failures: 2, ...breaker } });
  await chain.proxy.call();
  assert.equal(await chain.proxy.breaker('a'), 'closed');
  await chain.proxy.call();
  await chain.proxy.waitForLog({ event: 'breaker', upstream: 'a', breaker: 'open' });
  return chain;
}

/** Calls until one gets through to the mock, and resolves to that one's result. */
function callUntilReached(proxy, mock) {
  const before = mock.count;
  return until(async () => {
    const result = await proxy.call();
    return mock.count > before && result;
  });
}

test('an open breaker sends calls straight to B', async (t) => {
  const { proxy, a } = await startOpened(t);
  const result = await proxy.call();
  assertServed(result, 'b', 1);
  assert.equal(result.headers['breakwater-degraded'], 'fallback');
  assert.equal(a.count, 2);
  assert.equal(await proxy.breaker('a'), 'open');
  assert.equal(await proxy.metric('breaker_state', { upstream: 'a' }), 2);
});

test('with every breaker open, a call fails with no attempt and no wait', async (t) => {
  const { proxy, a, b } = await startOpened(t, {}, { a: failure(503), b: failure(503) });
  const result = await proxy.call();
  assertOwnError(result, 503, 'UPSTREAM_UNAVAILABLE');
  assertBetween(Number(result.headers['retry-after']), 20, 30);
  const { timeline } = await proxy.timeline(result.id);
  assert.deepEqual(timeline.map(({ kind }) => kind), ['skip', 'skip']);
  assert.deepEqual([a.count, b.count], [2, 2]);
});

test('an opening breaker ends the retries of a call under way', async (t) => {
  const options = { retry: { attempts: 10 }, breaker: { failures: 3 } };
  const { proxy } = await startChain(t, { a: failure(503), b: answer() }, options);
  assertServed(await proxy.call(), 'b', 4);
});

test('B serves while A is down, and traffic is back on A after one cooldown', async (t) => {
  const { proxy, a } = await startOpened(t, { cooldown: `${COOLDOWN_MS}ms` }, { a: DOWN, b: answer() });
  const outageEnds = performance.now() + 3 * COOLDOWN_MS;
  await until(async () => {
    assertServed(await proxy.call(), 'b');
    return performance.now() > outageEnds;
  });
  await a.start();
  await sleep(COOLDOWN_MS + 10);
  for (let i = 0; i < 3; i++) assertServed(await proxy.call(), 'a', 1);
  assert.equal(await proxy.breaker('a'), 'closed');
});

test('it takes `successes` trials to close, and one failure to open again', async (t) => {
  const { proxy, a } = await startOpened(t, { cooldown: `${COOLDOWN_MS}ms`, successes: 3 });
  a.script(answer(), failure(503), answer());
  assertServed(await callUntilReached(proxy, a), 'a');
  assert.equal(await proxy.breaker('a'), 'half_open');
  assertServed(await proxy.call(), 'b', 2);

  assertServed(await callUntilReached(proxy, a), 'a');
  assertBetween(a.requests[4].at - a.requests[3].at, COOLDOWN_MS - 2, Infinity);
  assertServed(await proxy.call(), 'a');
  assert.equal(await proxy.breaker('a'), 'half_open');
  assertServed(await proxy.call(), 'a');
  assert.equal(await proxy.breaker('a'), 'closed');
});

test('one trial runs at a time, and a cancelled one frees its place', async (t) => {
  // A trial keeps its place for one cooldown at most, so this one is long.
  const { proxy, a } = await startOpened(t, { cooldown: '2s', successes: 1 });
  a.script(hang(), answer());
  await sleep(2010);
  const leave = new AbortController();
  const trial = rejection(proxy.call('chat', {}, { signal: leave.signal }));
  await until(() => a.count === 3);
  (await runMany(3, 3, () => proxy.call())).forEach((result) => assertServed(result, 'b', 1));

  leave.abort();
  await trial;
  await proxy.waitForLog({ event: 'call', outcome: 'cancelled' });
  assertServed(await proxy.call(), 'a', 1);
});

test('a success from before the breaker opened does not close it', async (t) => {
  const late = gate();
  const options = { retry: ONCE, breaker: { failures: 2, successes: 1 } };
  const { proxy, a } = await startChain(t, { a: [delayed(late), failure(503)], b: answer() }, options);
  const slow = proxy.call();
  await until(() => a.last);
  await runMany(2, 1, () => proxy.call());
  late.open();
  assertServed(await slow, 'a');
  assert.equal(await proxy.breaker('a'), 'open');
});

test('with a probe, no real call is risked until the probe passes', async (t) => {
  const { proxy, a } = await startOpened(t, { cooldown: `${COOLDOWN_MS}ms`, probe: '/health' });
  const lines = () => a.requests.slice(2).map(({ method, url }) => `${method} ${url}`);
  a.script(failure(503), reply(200, 'fine'), answer());
  await until(async () => (await proxy.call()).headers['breakwater-upstream'] === 'a');
  assert.deepEqual(lines(), ['GET /v1/health', 'GET /v1/health', 'POST /v1/chat/completions']);
  assert.equal(a.requests[2].headers.authorization, `Bearer ${keyOf('a')}`);
});

for (const [scope, serves] of [['model', 'a'], ['upstream', 'b']]) {
  test(`with scope: ${scope}, another model is served by ${serves}`, async (t) => {
    const { proxy, a } = await startOpened(t, { scope });
    a.script(answer());
    assertServed(await proxy.call('chat', { model: 'another' }), serves, 1);
    assertServed(await proxy.call(), 'b', 1);
  });
}

test('verdicts on requests do not count against the upstream', async (t) => {
  const overflow = failure(400, { code: 'context_length_exceeded' });
  const steps = [failure(400), failure(404), failure(422), overflow, answer()];
  const { proxy } = await startChain(t, { a: steps }, { breaker: { failures: 1 } });
  await runMany(4, 1, () => proxy.call());
  assertServed(await proxy.call(), 'a');
  assert.equal(await proxy.breaker('a'), 'closed');
});

test("failing token counts do not open a model's breaker", async (t) => {
  const options = { api: 'anthropic', retry: ONCE, breaker: { failures: 2 } };
  const { proxy, a } = await startChain(t, { a: failure(500) }, options);
  const body = { model: 'test-model', messages: [] };
  await runMany(3, 1, () => proxy.request('/v1/messages/count_tokens', { body }));
  a.script(answer());
  assertServed(await proxy.call('anthropic'), 'a');
});

test('an upstream that half works still gets one attempt from a call with no other', async (t) => {
  const steps = [answer(), failure(503), answer(), failure(503), failure(503), answer()];
  const { proxy } = await startChain(t, { a: steps }, { retry: ONCE, breaker: { failures: 3 } });
  await runMany(5, 1, () => proxy.call());
  assert.equal(await proxy.breaker('a'), 'open');
  assert.deepEqual(await attemptsOf(proxy, await proxy.call()), ['a ok']);
});
