// Replicas that share breakers and holds.
import { assertServed, runMany } from './support/calls.mjs';
import { startFleet, untilHeard } from './support/fleet.mjs';
import { answer, assert, delayed, failure, gate, sleep, test, until } from './support/index.mjs';
import { untilLinked } from './support/redis.mjs';

const untilAll = (replicas, state) =>
  Promise.all(replicas.map((replica) => until(async () => (await replica.breaker('a')) === state, `a to be ${state}`)));
const holdsOf = async (replica) => (await replica.status()).upstreams.a.holds;
const post = (replica, path) => replica.admin(path, { method: 'POST' });

/** A step that the test can swap, through its `step`. */
function switchable(step) {
  const current = (request, response) => current.step(request, response);
  return Object.assign(current, { step });
}

test('failures too thin for one replica open the breaker on all, and on one that joins', async (t) => {
  const scripts = { a: failure(503), b: answer() };
  const { replicas, redis, a, join } = await startFleet(t, scripts, { count: 3, breaker: { failures: 3 } });
  const [first, second, third] = replicas;
  await first.call();
  await second.call();
  await untilHeard(replicas);
  assert.equal(await third.breaker('a'), 'closed');
  await third.call();
  await untilAll(replicas, 'open');
  await until(() => replicas.some(({ stdout }) => /share of (the fleet's )?attempts failed/.test(stdout)));

  // The fleet puts back what Redis has lost.
  await redis.command('FLUSHALL');
  await until(async () => (await redis.command('KEYS', '*:fleet:B:*')).length === 1);
  const late = await join();
  for (const replica of [...replicas, late]) assertServed(await replica.call(), 'b', 1);
  assert.equal(a.count, 3);
  await late.waitForLog({ event: 'breaker', upstream: 'a', breaker: 'open', detail: 'another replica opened it' });
  await until(async () => (await first.metric('fleet_replicas')) === 4);
  assert.deepEqual(await redis.lastingKeys(), []);
});

test('a run of failures across replicas opens it, though most attempts succeeded', async (t) => {
  const script = switchable(answer());
  const { replicas } = await startFleet(t, { a: script, b: answer() }, { breaker: { failures: 3 } });
  const [first, second] = replicas;
  for (let i = 0; i < 10; i++) await first.call();
  await untilHeard(replicas);
  script.step = failure(503);
  await first.call();
  await second.call();
  await sleep(1050); // A run has to span a second.
  await first.call();
  await untilAll(replicas, 'open');
  await until(() => replicas.some(({ stdout }) => stdout.includes("fleet's attempts in a row failed")));
});

test("one replica's trial keeps the other's back, and the trials of both close it", async (t) => {
  const script = switchable(failure(503));
  const breaker = { failures: 1, cooldown: '2s', successes: 2, scope: 'upstream' };
  const { replicas, a } = await startFleet(t, { a: script, b: answer() }, { breaker });
  const [first, second] = replicas;
  await first.call();
  await second.waitForLog({ event: 'breaker', breaker: 'open' });
  assert.notEqual(await second.breaker('a'), 'closed');
  await sleep(1800); // Most of the cooldown, which is cheaper slept than polled.
  await untilAll(replicas, 'half_open');

  const finish = gate();
  script.step = delayed(finish);
  const trial = first.call();
  await second.waitForLog({ event: 'breaker', detail: 'another replica began a trial' });
  assertServed(await second.call(), 'b');
  finish.open();
  assertServed(await trial, 'a');
  await untilHeard(replicas);
  assertServed(await second.call(), 'a');
  await first.waitForLog({ event: 'breaker', breaker: 'closed', detail: 'another replica closed it' });
  assert.equal(a.count, 3);
});

test("an operator's word outlasts what the fleet knew before it", async (t) => {
  const script = switchable(failure(503, { headers: { 'retry-after': '50' } }));
  const { replicas, redis } = await startFleet(t, { a: script, b: answer() }, { breaker: { failures: 1 } });
  const [first, second] = replicas;
  await redis.kill();
  await untilLinked(replicas, false);
  await first.call();
  assert.equal(await first.breaker('a'), 'open');
  assert.equal((await holdsOf(first)).length, 1);
  script.step = answer();
  await sleep(100); // Replicas can order only what is further apart than their view of Redis's clock.
  await post(second, '/upstreams/a/enable');
  await redis.start();
  await untilLinked(replicas);
  await untilHeard(replicas);
  assertServed(await second.call(), 'a');

  await post(second, '/upstreams/a/disable');
  await post(first, '/upstreams/a/enable');
  await untilHeard(replicas);
  assertServed(await first.call(), 'a');
  assertServed(await second.call(), 'b');
});

test('holds and benches go by the key, whatever its place, and Redis never sees one', async (t) => {
  const [spent, fine] = ['dummy-key-spent-0123456789', 'dummy-key-fine-0123456789'];
  const byKey = (request, response) =>
    (request.headers.authorization.endsWith(spent) ? failure(401) : answer())(request, response);
  const limited = (request, response) =>
    (request.headers.authorization.endsWith('busy') ? failure(429, { headers: { 'retry-after': '600' } }) : answer())(request, response);
  const own = await startFleet(t, { a: byKey }, { upstreams: { a: { key: undefined, keys: [spent, fine] } } });
  const [first, second] = own.replicas;
  const { upstreams } = own.config;
  await second.reload({ ...own.config, upstreams: { ...upstreams, a: { ...upstreams.a, keys: [fine, spent] } } });
  const triesOfSpent = () => own.a.requests.filter(({ headers }) => headers.authorization.endsWith(spent)).length;
  await until(async () => (await first.call()) && triesOfSpent() > 0);
  await until(async () => (await holdsOf(second)).length === 1);
  await runMany(12, 3, async () => assertServed(await second.call(), 'a', 1));
  assert.equal(triesOfSpent(), 1);

  const passed = await startFleet(t, { a: limited }, { count: 1, upstreams: { a: { key: undefined } } });
  const as = (key) => ({ headers: { authorization: `Bearer dummy-client-${key}` } });
  assert.equal((await passed.replicas[0].call('chat', {}, as('busy'))).status, 429);
  await until(async () => (await passed.redis.command('KEYS', '*:fleet:H:*')).length === 1);
  const late = await passed.join();
  const held = await late.call('chat', {}, as('busy'));
  assert.ok(held.status === 429 && held.headers['retry-after'] > 500);
  assert.equal(passed.a.count, 1);
  assertServed(await late.call('chat', {}, as('idle')), 'a');
  await post(late, '/upstreams/a/enable');
  await until(async () => (await holdsOf(passed.replicas[0])).length === 0);

  for (const { redis } of [own, passed]) {
    const names = await redis.command('KEYS', '*:fleet:H:*');
    const seen = await redis.commands(['XRANGE', 'breakwater:fleet:log', '-', '+'], ['MGET', ...names]);
    assert.doesNotMatch(JSON.stringify([names, seen]), /dummy/);
  }
});

test('a reload learns of an upstream that it adds, and shares nothing of another url', async (t) => {
  const { replicas, config, b } = await startFleet(t, { a: failure(503), b: answer() }, { breaker: { failures: 1 } });
  const [first, second] = replicas;
  const { upstreams } = config;
  await second.reload({ ...config, upstreams: { ...upstreams, a: { ...upstreams.a, url: `${b.url}/v1` } } });
  await first.call();
  await untilHeard(replicas);
  assertServed(await second.call(), 'a');
  await second.reload(config);
  await untilAll(replicas, 'open');
});

test("an upstream's configured rate is the whole fleet's", async (t) => {
  const upstreams = { a: { throttle: { rpm: 4 } } };
  const { replicas, a, join } = await startFleet(t, { a: answer(), b: answer() }, { upstreams });
  for (const replica of [...replicas, replicas[0]]) assertServed(await replica.call(), 'a');
  await untilHeard(replicas);
  const all = [...replicas, await join()];
  assertServed(await all[2].call(), 'a');
  await untilHeard(all);
  for (const replica of all) assertServed(await replica.call(), 'b');
  assert.equal(a.count, 4);
});
