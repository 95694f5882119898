// Backoff, the retry budget and retry.statuses.
import {
  NO_BREAKER, assertBetween, assertServed, attemptsOf, gapsOf, runMany,
} from './support/calls.mjs';
import { answer, assert, failure, startChain, test } from './support/index.mjs';

/** The delay that followed each of a finished call's failed attempts, as the log has it. */
async function delaysOf(proxy, { id }) {
  await proxy.waitForLog({ event: 'call', request_id: id });
  return proxy.logs
    .filter((line) => line.event === 'attempt' && line.request_id === id && 'delay_ms' in line)
    .map((line) => line.delay_ms);
}

test('a passing fault is retried at the same target, and is not called degraded', async (t) => {
  const { proxy, a, b } = await startChain(t, { a: [failure(503), answer()], b: answer() });
  const result = await proxy.call();
  assertServed(result, 'a', 2);
  assert.equal(result.headers['breakwater-degraded'], undefined);
  assert.ok(a.requests[0].body.equals(a.requests[1].body));
  assert.equal(b.count, 0);
  assert.equal((await proxy.timeline(result.id)).outcome, 'rescued');
});

test('delays grow by the multiplier up to max_delay, and are really waited', async (t) => {
  const retry = { attempts: 5, base_delay: '20ms', multiplier: 3, max_delay: '100ms', jitter: 'none' };
  const { proxy, a } = await startChain(t, { a: failure(503) }, { retry, breaker: NO_BREAKER });
  const delays = await delaysOf(proxy, await proxy.call());
  assert.deepEqual(delays, [20, 60, 100, 100]);
  assert.equal(a.count, 5);
  gapsOf(a).forEach((gap, i) => assertBetween(gap, delays[i] - 2, Infinity));
});

for (const [jitter, low, high] of [['full', 0, 100], ['equal', 50, 100], ['decorrelated', 100, 300]]) {
  test(`${jitter} jitter spreads a base delay of 100ms from ${low} to ${high}`, async (t) => {
    const retry = { attempts: 2, base_delay: '100ms', jitter };
    const { proxy } = await startChain(t, { a: failure(503) }, { retry, breaker: NO_BREAKER });
    const delays = (await runMany(8, 8, async () => delaysOf(proxy, await proxy.call()))).flat();
    assert.equal(delays.length, 8);
    delays.forEach((delay) => assertBetween(delay, low, high));
    assert.ok(new Set(delays).size > 1, `all were ${delays[0]}`);
  });
}

test('429s with no hint are spaced by the backoff before B serves', async (t) => {
  const retry = { base_delay: '40ms', jitter: 'none', failover_wait: '30s' };
  const { proxy, a } = await startChain(t, { a: failure(429), b: answer() }, { retry });
  assertServed(await proxy.call(), 'b', 4);
  gapsOf(a).forEach((gap, i) => assertBetween(gap, 38 << i, Infinity));
});

test('a wait beyond failover_wait is not taken while another target is ready', async (t) => {
  const retry = { base_delay: '20s', jitter: 'none' };
  const { proxy } = await startChain(t, { a: failure(503), b: answer() }, { retry });
  assertServed(await proxy.call(), 'b', 2);
});

test('when the fallback fails for good, the call goes back to a target with attempts left', async (t) => {
  const retry = { base_delay: '1s', jitter: 'none', failover_wait: '1ms' };
  const scripts = { a: [failure(503), answer()], b: failure(401) };
  const { proxy } = await startChain(t, scripts, { retry });
  assert.deepEqual(await attemptsOf(proxy, await proxy.call()), ['a unavailable', 'b auth', 'a ok']);
});

test('a target overrides its route, which overrides the upstream and the defaults', async (t) => {
  const { proxy, a, b } = await startChain(t, { a: failure(503), b: failure(503) }, {
    retry: { attempts: 1 },
    upstreams: { a: { retry: { attempts: 5 } } },
    route: { retry: { attempts: 2 } },
    targets: { b: { retry: { attempts: 4 } } },
  });
  await proxy.call();
  assert.deepEqual([a.count, b.count], [2, 4]);
});

test('retry.statuses overrides what a status leads to', async (t) => {
  const retry = { statuses: { 409: 'retry', 422: 'failover', 500: 'stop' } };
  const { proxy, a, b } = await startChain(t, { a: answer(), b: answer() }, { retry });
  a.script(failure(409), answer());
  assertServed(await proxy.call(), 'a', 2);
  a.script(failure(422));
  assertServed(await proxy.call(), 'b', 2);
  a.script(failure(500));
  assert.deepEqual(await attemptsOf(proxy, await proxy.call()), ['a server']);
  assert.equal(b.count, 1);
});

test("an upstream's x-should-retry outranks its status", async (t) => {
  const { proxy, a } = await startChain(t, { a: answer(), b: answer() });
  a.script(failure(503, { headers: { 'x-should-retry': 'false' } }));
  assertServed(await proxy.call(), 'b', 2);
  a.script(failure(409, { headers: { 'x-should-retry': 'true' } }), answer());
  assertServed(await proxy.call(), 'a', 2);
});

test('the budget caps retries in an outage, and failing over does not draw on it', async (t) => {
  const calls = 200;
  const options = { retry: { attempts: 4, base_delay: '1ms', budget: '10%' }, breaker: NO_BREAKER };
  const { proxy, a } = await startChain(t, { a: failure(503), b: answer() }, options);
  const started = performance.now();
  const results = await runMany(calls, 20, () => proxy.call());
  const seconds = (performance.now() - started) / 1000;
  results.forEach((result) => assertServed(result, 'b'));
  // The ten a second that are always allowed may have been saved up for some seconds.
  assertBetween(a.count - calls, 10, calls * 0.1 + 10 * (seconds + 10));
});
