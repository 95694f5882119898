// Faults injected on the admin port.
import { startFleet, untilHeard } from './support/fleet.mjs';
import { answer, assert, failure, reply, reset, startChain, test, until } from './support/index.mjs';

const FAULTS = { config: { admin: { faults: true } } };
const put = (proxy, name, body, options) => proxy.admin(`/upstreams/${name}/fault`, { method: 'PUT', body, ...options });
const remove = (proxy, name) => proxy.admin(`/upstreams/${name}/fault`, { method: 'DELETE' });
const faultOf = async (proxy, name) => (await proxy.status()).upstreams[name].fault;
const timelineOf = (proxy, got) => proxy.timeline(got.id);

async function inject(proxy, name, body) {
  const { status, text, json } = await put(proxy, name, body);
  assert.equal(status, 200, text);
  return json;
}

test('an injected status is handled as a real one, and marked everywhere', async (t) => {
  const { proxy, a, b } = await startChain(t, { a: answer(), b: answer() }, { ...FAULTS, breaker: { failures: 3 } });
  const { fault } = await inject(proxy, 'a', { status: 503 });
  assert.deepEqual({ ...fault, remaining_ms: Math.ceil(fault.remaining_ms / 30_000) }, { status: 503, rate: '100%', remaining_ms: 2 });
  assert.equal((await proxy.waitForLog({ event: 'fault', state: 'injected', upstream: 'a' })).fault.status, 503);

  const got = await proxy.call();
  assert.equal(got.headers['breakwater-upstream'], 'b');
  assert.deepEqual([a.count, b.count], [0, 1]);
  const call = await timelineOf(proxy, got);
  assert.deepEqual(call.attempts.map((each) => [each.class, each.injected]), [...Array(3).fill(['unavailable', true]), ['ok', undefined]]);
  await proxy.waitForLog({ event: 'attempt', injected: true, status: 503 });
  await proxy.waitForLog({ event: 'call', injected: true, outcome: 'rescued' });
  assert.match((await proxy.cli('why', call.request_id)).stdout, /attempt 1 +a .*503 injected_fault\) \[injected\]/);
  assert.match((await proxy.cli('status')).stdout, /Injected faults\n {2}a: status 503, for 100% of attempts, for another/);
  assert.equal(await proxy.metric('injected_attempts_total', { upstream: 'a' }), 3);
  await until(async () => (await proxy.call(), (await proxy.breaker('a')) === 'open'));

  assert.deepEqual((await remove(proxy, 'a')).json, { upstream: 'a', removed: true });
  assert.equal((await remove(proxy, 'a')).json.removed, false);
  await proxy.waitForLog({ event: 'fault', state: 'removed' });
  await proxy.admin('/upstreams/a/enable', { method: 'POST' });
  const healthy = await proxy.call();
  assert.equal(healthy.headers['breakwater-upstream'], 'a');
  assert.equal((await timelineOf(proxy, healthy)).injected, undefined);
});

test('each kind fails in its own way', async (t) => {
  const options = { ...FAULTS, retry: { attempts: 1 }, breaker: { failures: 100 }, targets: { a: { timeouts: { response: '100ms' } } } };
  const { proxy, a } = await startChain(t, { a: answer(), b: answer() }, options);
  for (const [fault, expected] of [[{ reset: true }, 'reset'], [{ hang: true }, 'timeout'], [{ delay: '30s' }, 'timeout'], [{ status: '500' }, 'server']]) {
    await inject(proxy, 'a', fault);
    const { attempts } = await timelineOf(proxy, await proxy.call());
    assert.deepEqual(attempts.map((each) => [each.upstream, each.class, each.injected]), [['a', expected, true], ['b', 'ok', undefined]]);
  }
  assert.equal(a.count, 0);

  await inject(proxy, 'a', { delay: '50ms' });
  const [slow] = (await timelineOf(proxy, await proxy.call('chat', { stream: true }))).attempts;
  assert.ok(slow.class === 'ok' && slow.injected && slow.latency_ms >= 50, JSON.stringify(slow));
  assert.equal(a.last.headers.authorization, 'Bearer dummy-key-of-a-0123456789');

  await inject(proxy, 'a', { cut_after: '1MiB' });
  const whole = await proxy.call('chat', { stream: true });
  assert.equal((await timelineOf(proxy, whole)).injected, undefined);
  await inject(proxy, 'a', { cut_after: whole.text.indexOf('"finish_reason":"stop"') });
  const cut = await proxy.call('chat', { stream: true });
  assert.match(cut.text, /Hello[^]*STREAM_INTERRUPTED/);
  assert.equal((await timelineOf(proxy, cut)).attempts[0].injected, true);

  await inject(proxy, 'a', { status: 429, retry_after: '40s' });
  await proxy.call();
  assert.equal((await proxy.status()).upstreams.a.holds[0].class, 'rate_limit');
});

test('a fault ends by itself, by a reload, or with its upstream, and lets hung calls go on', async (t) => {
  const { proxy, a } = await startChain(t, { a: answer(), b: answer() }, FAULTS);
  await inject(proxy, 'a', { status: 503, for: '50ms' });
  await proxy.waitForLog({ event: 'fault', state: 'expired', upstream: 'a' });
  assert.equal(await faultOf(proxy, 'a'), undefined);

  await inject(proxy, 'a', { hang: true, for: '1h' });
  await inject(proxy, 'b', { reset: true, for: '1h' });
  const hung = proxy.call();
  await until(async () => (await proxy.status()).upstreams.a.in_flight === 1);
  await proxy.reload((config) => {
    delete config.upstreams.b;
    config.routes[0].to.pop();
  });
  await proxy.waitForLog({ event: 'fault', state: 'dropped', upstream: 'b' });
  assert.equal((await faultOf(proxy, 'a')).hang, true);
  assert.equal(a.count, 0);

  await proxy.reload((config) => (config.admin.faults = false));
  await proxy.waitForLog({ event: 'fault', state: 'dropped', upstream: 'a' });
  assert.equal((await hung).status, 200);
  assert.equal(a.count, 1);
  for (const refused of [await put(proxy, 'a', { status: 503 }), await remove(proxy, 'a')]) {
    assert.equal(refused.status, 403);
    assert.match(refused.json.error.message, /admin\.faults/);
  }
  await proxy.reload((config) => (config.admin.faults = true));
  assert.equal(await faultOf(proxy, 'a'), undefined);
});

test('a side effect is in doubt exactly when its request was sent', async (t) => {
  const operations = [
    { match: 'POST /pay', repeat: 'never' },
    { match: 'POST /orders', repeat: 'never', verify: { get: '/orders/1', settle: '1ms' } },
  ];
  const { proxy, bank } = await startChain(t, { bank: reply(201, {}) }, { ...FAULTS, api: 'http', breaker: { failures: 100 }, upstreams: { bank: { operations } } });
  const post = (path, key) => proxy.request(path, { body: {}, headers: { 'idempotency-key': key } });
  for (const fault of [{ status: 500 }, { reset: true }, { status: 422 }]) {
    await inject(proxy, 'bank', fault);
    assert.equal((await post('/pay', 'one')).status, fault.status === 422 ? 422 : 503);
  }
  assert.deepEqual((await proxy.admin('/escalations')).json.escalations, []);
  await remove(proxy, 'bank');
  assert.equal((await post('/pay', 'one')).status, 201, 'no injected answer was stored under the key');
  assert.equal(bank.count, 1);

  await inject(proxy, 'bank', { cut_after: 0 });
  assert.equal((await post('/pay', 'two')).json.error.code, 'OUTCOME_UNKNOWN');
  assert.equal(bank.count, 2);

  // The order lands and its answer is lost. An injected 404 must not pass for "it never did".
  await remove(proxy, 'bank');
  bank.script(async (request) => {
    await inject(proxy, 'bank', { status: 404 });
    reset()(request);
  });
  const order = await post('/orders', 'three');
  assert.equal(order.json.error.code, 'OUTCOME_UNKNOWN');
  const verifications = (await timelineOf(proxy, order)).timeline.filter(({ kind }) => kind === 'verify');
  assert.deepEqual(new Set(verifications.map((each) => `${each.verified} ${each.injected}`)), new Set(['cannot_tell true']));
  assert.equal(bank.count, 3);
});

test("in a fleet a fault is one replica's, and so are the breakers and holds that it causes", async (t) => {
  const { replicas, a } = await startFleet(t, { a: answer(), b: answer() }, { ...FAULTS, breaker: { failures: 1, cooldown: '1h' } });
  const [one, other] = replicas;
  const opens = (replica) => until(async () => (await replica.call(), (await replica.breaker('a')) === 'open'));
  await inject(one, 'a', { status: 503, retry_after: '1s' });
  await opens(one);
  await untilHeard(replicas);
  const { fault, breaker, holds } = (await other.status()).upstreams.a;
  assert.deepEqual([fault, breaker.state, holds], [undefined, 'closed', []]);
  assert.equal((await other.call()).headers['breakwater-upstream'], 'a');

  await remove(one, 'a');
  await one.admin('/upstreams/a/enable', { method: 'POST' });
  a.script(failure(503));
  await opens(one);
  await until(async () => (await other.breaker('a')) === 'open', 'a real failure to be shared');
});

test('neither its Retry-After nor its delay is remembered past its end', async (t) => {
  const { proxy } = await startChain(t, { a: answer(), b: answer() }, FAULTS);
  await inject(proxy, 'a', { delay: '20ms' });
  await proxy.call();
  assert.equal(Object.values((await proxy.status()).upstreams.a.models)[0].response.samples, 0);

  await inject(proxy, 'a', { status: 429, retry_after: '1h', for: '1h' });
  await until(async () => (await faultOf(proxy, 'a')).remaining_ms < 3_598_800);
  await proxy.call();
  const { fault, holds } = (await proxy.status()).upstreams.a;
  assert.ok(holds[0].remaining_ms <= fault.remaining_ms + 1000, JSON.stringify({ fault, holds }));
});

test('bad input says what is wrong, and changes nothing', async (t) => {
  const admin = { faults: true, token: 'dummy-admin-token-0123456789', read_token: 'dummy-read-token-0123456789' };
  const { proxy } = await startChain(t, { a: failure(500) }, { config: { admin } });
  await inject(proxy, 'a', '{"status": 502, "rate": " 12.5 %", "for": 600, "hang": false, "delay": null}');
  for (const [body, words] of [
    ['', /JSON object/], ['{"status": 503', /JSON object/], ['[503]', /JSON object/], ['status=503', /JSON object/],
    [{}, /one of status/], [{ hang: false }, /one of status/], [{ status: 503, reset: true }, /only one/],
    [{ staus: 503 }, /Unknown member "staus"\. Use: status/], ['{"status":503,"status":500}', /twice/],
    [{ status: 200 }, /400 to 599/], [{ status: 503.5 }, /400 to 599/], [{ status: [503] }, /plain value/], [{ status: '503\u0000' }, /plain value/],
    [{ reset: true, rate: 0.5 }, /percentage/], [{ reset: true, rate: '101%' }, /percentage/], [{ reset: true, rate: 'nan%' }, /percentage/],
    [{ reset: true, for: '61m' }, /at most 1h/], [{ reset: true, for: 0 }, /above zero/], [{ reset: true, for: 'ever' }, /for takes/], [{ reset: true, for: -1 }, /for takes/],
    [{ delay: 500 }, /bare number is seconds/], [{ hang: '5s' }, /use delay/], [{ hang: true, delay: 1 }, /not go with hang/],
    [{ cut_after: '2s' }, /bytes/], [{ cut_after: -1 }, /bytes/], [{ cut_after: 1e30 }, /bytes/],
    [{ reset: true, retry_after: 1 }, /only with status/], [{ status: 429, retry_after: '2m' }, /no longer than for/],
  ]) {
    const { status, json } = await put(proxy, 'a', body);
    assert.equal(status, 400, JSON.stringify(body));
    assert.match(json.error.message, words);
  }
  assert.equal((await put(proxy, 'nobody', { status: 503 })).status, 404);
  assert.equal((await proxy.admin('/upstreams/a/fault?for=5s', { method: 'PUT', body: { status: 503 } })).status, 400);
  assert.equal((await proxy.admin('/upstreams/a/fault', { body: { status: 503 } })).status, 405);
  assert.equal((await put(proxy, 'a', { status: 503 }, { headers: { authorization: `Bearer ${admin.read_token}` } })).status, 403);
  assert.equal((await put(proxy, 'a', { status: 503 }, { headers: { authorization: 'Bearer wrong' } })).status, 401);
  const { status, rate } = await faultOf(proxy, 'a');
  assert.deepEqual([status, rate], [502, '12.5%']);
});
