// Bulkheads, throttles, key pools and weights, over real sockets and several workers.
import { assertBetween, assertOwnError, assertServed, runMany } from './support/calls.mjs';
import { answer, assert, delayed, failure, gate, reply, startChain, test, until } from './support/index.mjs';

const KEYS = ['dummy-pool-key-one', 'dummy-pool-key-two', 'dummy-pool-key-three'];
const POOL = { key: undefined, keys: KEYS };
const WORKERS = { workers: 4 };

const keyIn = (request) => request.headers.authorization.replace('Bearer ', '');
const keysSeen = ({ requests }) => new Set(requests.map(keyIn));
const inSession = (name) => ({ headers: { 'breakwater-session': name } });
const callMany = (proxy, count) => Promise.all(Array.from({ length: count }, () => proxy.call()));
const untilQueued = (proxy, count) =>
  until(async () => (await proxy.metric('queued', { upstream: 'a' })) === count);

test('a burst of ten times the limit queues on every worker and completes', async (t) => {
  const open = gate();
  const { proxy, a } = await startChain(t, { a: delayed(open) }, {
    upstreams: { a: { bulkhead: { concurrency: 4, wait: '1m' } } }, config: WORKERS,
  });
  const calls = callMany(proxy, 40);
  await untilQueued(proxy, 36);
  await until(() => a.count === 4);
  assert.equal((await proxy.status()).upstreams.a.queued, 36);
  assert.match((await proxy.cli('status')).stdout, /a: 36 queued for a slot/);
  open.open();
  const results = await calls;
  for (const result of results) assertServed(result, 'a', 1);
  const timelines = await Promise.all(results.map(({ id }) => proxy.timeline(id)));
  const waited = results.filter((_, i) => timelines[i].timeline[0].reason === 'bulkhead');
  assert.equal(waited.length, 36);
  assert.match((await proxy.cli('why', waited[0].id)).stdout, /queued for a slot in its bulkhead/);
});

test('a full queue is OVERLOADED, and a client that leaves frees its place', async (t) => {
  const open = gate();
  const { proxy, a } = await startChain(t, { a: delayed(open) }, {
    upstreams: { a: { bulkhead: { concurrency: 1, queue: 1, wait: '1m' } } }, config: WORKERS,
  });
  const first = proxy.call();
  await until(() => a.count === 1);
  const leaving = new AbortController();
  const body = { model: 'm', messages: [] };
  const client = await proxy.openai();
  const left = client.chat.completions.create(body, { signal: leaving.signal }).catch(() => {});
  await untilQueued(proxy, 1);
  const refused = await proxy.call();
  assertOwnError(refused, 503, 'OVERLOADED');
  assert.match(refused.json.error.message, /a: its bulkhead of 1 is full, and so is its queue/);
  leaving.abort();
  await left;
  await untilQueued(proxy, 0);
  open.open();
  assertServed(await first, 'a', 1);
  assertServed(await proxy.call(), 'a', 1);
  assert.equal(a.count, 2);
});

test('the daemon stops in good order with calls queued and paced', async (t) => {
  const { proxy } = await startChain(t, { a: delayed(gate()) }, {
    upstreams: { a: { bulkhead: { concurrency: 1, wait: '1m' }, throttle: { rpm: 1 } } },
    retry: { max_retry_after: '2m' }, config: { ...WORKERS, drain: '50ms' },
  });
  const calls = Promise.all([proxy.call(), proxy.call(), proxy.call('chat', { model: 'other' })]);
  await untilQueued(proxy, 2);
  await proxy.stop();
  assert.deepEqual((await calls).map(({ status }) => status), [503, 503, 503]);
});

test('a spent rate shifts calls to the next target, for that model only', async (t) => {
  const { proxy } = await startChain(t, { a: answer(), b: answer() }, {
    upstreams: { a: { throttle: { rpm: 1 } } },
  });
  assertServed(await proxy.call(), 'a', 1);
  const shifted = await proxy.call();
  assertServed(shifted, 'b', 1);
  assert.match((await proxy.cli('why', shifted.id)).stdout, /its rate limit has no room/);
  assertServed(await proxy.call('chat', { model: 'other' }), 'a', 1);
});

test('a learned limit paces a call, unless learning is off', async (t) => {
  const headers = {
    'x-ratelimit-limit-requests': '60',
    'x-ratelimit-remaining-requests': '0',
    'x-ratelimit-reset-requests': '1.5s',
  };
  for (const learn of [true, false]) {
    const { proxy } = await startChain(t, { a: answer('Hi', { headers }) }, {
      upstreams: { a: { throttle: { learn } } },
    });
    await proxy.call();
    const { timeline } = await proxy.timeline((await proxy.call()).id);
    assert.deepEqual(timeline.map(({ kind, reason }) => reason ?? kind), learn ? ['throttle', 'attempt'] : ['attempt']);
  }
});

test('a pool spreads by headroom, and a session keeps to its key', async (t) => {
  const { proxy, a } = await startChain(t, { a: answer() }, {
    upstreams: { a: { ...POOL, throttle: { rpm: 100 } } },
  });
  await runMany(9, 1, () => proxy.call());
  assert.deepEqual(KEYS.map((key) => a.requests.filter((r) => keyIn(r) === key).length), [3, 3, 3]);
  await runMany(9, 1, () => proxy.call('chat', {}, inSession('task')));
  assert.equal(keysSeen({ requests: a.requests.slice(9) }).size, 1);
});

test('a limited and a revoked key are skipped without failing a call', async (t) => {
  const steps = [failure(429, { headers: { 'retry-after': '600' } }), failure(401), answer()];
  const byKey = (request, response) => steps[KEYS.indexOf(keyIn(request))](request, response);
  const { proxy, a } = await startChain(t, { a: byKey, b: answer() }, {
    upstreams: { a: POOL }, retry: { attempts: 1 },
  });
  await runMany(40, 1, async () => assert.equal((await proxy.call()).headers['breakwater-upstream'], 'a'));
  assert.equal(a.count, 42);
});

test('with every key refused, each is tried once and none is shown', async (t) => {
  const message = `none of ${KEYS.join(', ')}`;
  const refusal = failure(401, { message });
  const { proxy, a } = await startChain(t, { a: [refusal, refusal, refusal, failure(400, { message })] }, {
    upstreams: { a: POOL },
  });
  assertOwnError(await proxy.call(), 503, 'UPSTREAM_UNAVAILABLE');
  assert.deepEqual([a.count, keysSeen(a).size], [3, 3]);
  assert.equal((await proxy.call()).json.error.message, 'none of [redacted], [redacted], [redacted]');
});

test('stored state stays with the weighted target and the key that made it', async (t) => {
  let count = 0;
  const fresh = (request, response) => answer('Hi', { id: `resp_${count++}` })(request, response);
  const { proxy, a, b } = await startChain(t, { a: fresh, b: fresh }, {
    upstreams: { a: POOL, b: POOL }, targets: { a: { weight: 1 }, b: { weight: 1 } },
  });
  const placeOf = ({ headers }) => {
    const name = headers['breakwater-upstream'];
    return `${name} ${keyIn({ a, b }[name].requests.at(-1))}`;
  };
  await runMany(20, 1, async () => {
    const first = await proxy.call('responses');
    const place = placeOf(first);
    assert.equal(placeOf(await proxy.call('responses', { previous_response_id: first.json.id })), place);
  });
});

test('a side effect in doubt stays with its key, even when that is limited', async (t) => {
  const { proxy, a } = await startChain(t, { a: [reply(500), reply(429), reply(200, {})] }, {
    api: 'http', upstreams: { a: POOL },
  });
  assert.equal((await proxy.request('/things/1', { method: 'PUT', body: {} })).status, 200);
  assert.deepEqual([a.count, keysSeen(a).size], [3, 1]);
});

test('weighted targets share traffic undegraded, and a session keeps to one', async (t) => {
  const { proxy, a, b, c } = await startChain(t, { a: answer(), b: answer(), c: answer() }, {
    targets: { a: { weight: 1 }, b: { weight: 3 } },
  });
  await runMany(200, 4, async () => assert.equal((await proxy.call()).headers['breakwater-degraded'], undefined));
  assertBetween(a.count, 20, 85);
  assert.deepEqual([a.count + b.count, c.count], [200, 0]);
  assert.equal(await proxy.metric('fallbacks_total'), 0);
  const served = new Set();
  await runMany(20, 4, async () => served.add((await proxy.call('chat', {}, inSession('task'))).headers['breakwater-upstream']));
  assert.equal(served.size, 1);
});

test('MCP sessions all open under the first key, so one can verify what another did', async (t) => {
  const opened = reply(200, { jsonrpc: '2.0', id: 1, result: {} }, { 'mcp-session-id': 'one' });
  const { proxy, a } = await startChain(t, { a: opened }, { api: 'mcp', upstreams: { a: POOL } });
  const body = { jsonrpc: '2.0', id: 1, method: 'initialize', params: {} };
  await runMany(20, 2, async () => assertServed(await proxy.request('/', { body }), 'a'));
  assert.deepEqual([...keysSeen(a)], [KEYS[0]]);
});
