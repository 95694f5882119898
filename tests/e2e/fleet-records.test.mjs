// Keys, checkpoints and escalations across replicas, and what becomes of them when one fails.
import { join } from 'node:path';
import { describe } from 'node:test';
import { assertOwnError, runMany } from './support/calls.mjs';
import {
  answer, assert, delayed, gate, hang, refusingUrl, reply, reset, sampleStream, sleep, startUpstream, stream, tempFolder, test, until,
} from './support/index.mjs';
import { startFleet, storeOf, untilStore, untilWell } from './support/records.mjs';
import {
  assertRan, assertReplayOf, assertUnknown, isReplay, lookupsAndWrites, methodsAt, openEscalations, pay,
  receipts, resolveAs, withKey,
} from './support/tools.mjs';

const SHORT = { lease: '1s' };
const verify = { get: '/payments?ref={body.ref}', found: '/data/0', settle: '0s' };
const absent = reply(200, { data: [] });

const untilWaiting = (replica) => untilStore(replica, (store) => store.waiting_duplicates === 1);
const untilEscalated = async (replica) => (await until(async () => (await openEscalations(replica))[0], 'an escalation'));
const stateOf = async (replica, id) => (await replica.admin(`/escalations/${id}`)).json.state;

/** The store's keys that never expire. */
const lasting = async (redis) => (await redis.lastingKeys()).filter((key) => key.includes(':store:'));

// Most of their time is spent waiting for leases.
describe('a fleet', { concurrency: 8 }, () => {
  test('one key sent to three replicas at once runs once', async (t) => {
    const { replicas, bank, redis } = await startFleet(t, receipts(), { count: 3 });
    const sendToAll = (i) => Promise.all(replicas.map((replica) => pay(replica, `key-${i}`)));
    for (const results of await runMany(60, 10, sendToAll)) {
      const [first, ...others] = results.sort((a, b) => isReplay(a) - isReplay(b));
      assertRan(first);
      for (const other of others) assertReplayOf(other, first);
    }
    assert.equal(bank.count, 60);
    assertOwnError(await pay(replicas[0], 'key-1', { body: { other: true } }), 422, 'IDEMPOTENCY_MISMATCH');
    assert.deepEqual(await lasting(redis), []);
  });

  test('duplicates wait for a stream on another replica, for longer than a lease', async (t) => {
    const { opening, content, closing, all } = sampleStream('chat');
    const release = gate();
    const script = stream([...opening, ...content, release, ...closing]);
    const { replicas, bank } = await startFleet(t, script, { api: 'openai', lease: '2s' });
    const send = (replica) => replica.call('chat', { stream: true }, withKey('key-1'));
    const first = send(replicas[0]);
    await until(() => bank.count === 1);
    const duplicate = send(replicas[1]);
    await untilWaiting(replicas[1]);
    await sleep(3000);
    release.open();
    assertReplayOf(await duplicate, await first);
    assert.deepEqual([(await first).text, bank.count], [all.join(''), 1]);
  });

  test('an escalation is posted once, and is resolved on any replica', async (t) => {
    const receiver = await startUpstream(t, [delayed(100, reply(500)), delayed(100, reply(204))]);
    const options = { count: 3, config: { notify: { url: receiver.url } } };
    const { replicas, bank, redis } = await startFleet(t, [reset(), reset(), reset(), receipts()], options);
    const ids = await Promise.all(replicas.map(async (replica, i) => assertUnknown(await pay(replica, `key-${i}`))));
    assert.deepEqual((await openEscalations(replicas[0])).sort(), [...ids].sort());
    assert.equal(assertUnknown(await pay(replicas[1], 'key-0')), ids[0]);
    await resolveAs(replicas[2], ids[0], 'not_executed');
    await resolveAs(replicas[0], ids[1], 'executed');
    await resolveAs(replicas[1], ids[2], 'dismissed');
    assertRan(await pay(replicas[1], 'key-0'));
    assertOwnError(await pay(replicas[2], 'key-1'), 410, 'ALREADY_EXECUTED');
    assert.equal(bank.count, 4);

    await until(async () => (await redis.command('EXISTS', 'breakwater:store:unposted')) === 0);
    const posted = receiver.requests.map(({ json }) => json.escalation.id);
    assert.deepEqual(posted.sort(), [...ids, receiver.requests[0].json.escalation.id].sort());
    assert.deepEqual(await lasting(redis), []);
  });

  test("a session's checkpoints are replayed, listed and forgotten elsewhere", async (t) => {
    const { replicas: [one, two], redis } = await startFleet(t, receipts(), { route: { checkpoint: true } });
    const step = (replica, number) => pay(replica, undefined, { headers: { 'breakwater-session': 'task', 'breakwater-step': number } });
    const [first] = [await step(one, '1'), await step(one, '2')];
    assertReplayOf(await step(two, '1'), first);
    assert.deepEqual((await two.admin('/sessions/task')).json.steps.map((each) => each.step), ['1', '2']);
    assert.deepEqual(await lasting(redis), []);
    assert.equal((await two.admin('/sessions/task', { method: 'DELETE' })).json.forgotten, 2);
    assertRan(await step(one, '1'), 3);
  });

  test("a killed replica's side effect is escalated though nobody retries", async (t) => {
    const { replicas: [doomed, other], bank } = await startFleet(t, hang(), SHORT);
    const lost = pay(doomed, 'key-1').catch(() => {});
    await until(() => bank.count === 1);
    await Promise.all([doomed.kill(), lost]);
    const { escalation } = await other.waitForLog({ event: 'escalation', idempotency_key: 'key-1' });
    assert.equal(assertUnknown(await pay(other, 'key-1')), escalation);
    assert.deepEqual([await openEscalations(other), bank.count], [[escalation], 1]);
  });

  test("a killed replica's inference is simply free", async (t) => {
    const { replicas: [doomed, other], bank } = await startFleet(t, [hang(), answer()], { api: 'openai', ...SHORT });
    const lost = doomed.call('chat', {}, withKey('key-1')).catch(() => {});
    await until(() => bank.count === 1);
    await Promise.all([doomed.kill(), lost]);
    assertRan(await other.call('chat', {}, withKey('key-1')));
    assert.deepEqual(await openEscalations(other), []);
  });

  test("a killed replica's side effect is sent again once its attempt must be over, and it is absent", async (t) => {
    const options = { contract: { verify }, ...SHORT };
    const killing = gate();
    const { replicas: [doomed, other], bank } = await startFleet(t, lookupsAndWrites(absent, [() => killing.open(doomed.kill()), receipts()]), options);
    // Its timeouts may pass before the kill does. It must then leave the effect unknown, not look it up.
    await doomed.reload((config) => {
      config.defaults.timeouts = { connect: '500ms', response: '500ms' };
      delete config.upstreams.bank.operations[0].verify;
    });
    await Promise.all([pay(doomed, 'key-1').catch(() => {}), killing]);
    const id = await untilEscalated(other);
    await sleep(1000);
    assertRan(await pay(other, 'key-1'), 1);
    assert.deepEqual([methodsAt(bank), await stateOf(other, id)], ['POST GET POST', 'executed']);
  });

  test("the wait for a silent replica's attempt allows for a breaker's probe ahead of it", async (t) => {
    const lands = gate();
    const defaults = { timeouts: { connect: '10s', response: '60s' }, breaker: { probe: '/health' } };
    const { replicas: [replica], bank, redis } = await startFleet(t, delayed(lands, receipts()), { count: 1, config: { defaults } });
    const paying = pay(replica, 'key-1');
    await until(() => bank.count === 1);
    const [key] = await redis.command('KEYS', 'breakwater:store:record:*');
    // That wait is a running record's last field.
    const waitMs = Buffer.from(await redis.command('GETRANGE', key, -8, -1), 'latin1').readBigInt64BE();
    lands.open();
    assertRan(await paying);
    assert.equal(waitMs, 10_000n + 60_000n + 15_000n);
  });

  test("a frozen replica's slow write is not taken for absent, and its late answer settles the key", async (t) => {
    const lands = gate();
    const script = lookupsAndWrites(absent, delayed(lands, receipts()));
    const { replicas: [frozen, other], bank } = await startFleet(t, script, { contract: { verify }, ...SHORT });
    const first = pay(frozen, 'key-1');
    await until(() => bank.count === 1);
    process.kill(frozen.pid, 'SIGSTOP');
    const meanwhile = await pay(other, 'key-1').finally(() => process.kill(frozen.pid, 'SIGCONT'));
    const id = assertUnknown(meanwhile);
    assert.match(JSON.stringify(await other.timeline(meanwhile.id)), /silent replica's attempt may still be under way/);
    lands.open();
    assertRan(await first, 1);
    await untilWell(frozen);
    assertReplayOf(await pay(other, 'key-1'), await first);
    assert.deepEqual([methodsAt(bank), await stateOf(other, id)], ['POST GET', 'executed']);
  });

  for (const comesBack of [false, true]) {
    test(`a replica that lost its lease does not retry, ${comesBack ? 'once it is back' : 'while cut off'}, and frees the key`, async (t) => {
      const fails = gate();
      const { replicas: [cutOff, other], bank } = await startFleet(t, [delayed(fails, reply(408)), receipts()], SHORT);
      const first = pay(cutOff, 'key-1');
      await until(() => bank.count === 1);
      cutOff.line.cut();
      const id = assertUnknown(await pay(other, 'key-1'));
      if (comesBack) await untilWell(cutOff, cutOff.line.mend());
      fails.open();
      assert.match(JSON.stringify(await cutOff.timeline((await first).id)), /could not confirm the key/);
      assert.equal(bank.count, 1);
      await untilWell(cutOff, cutOff.line.mend());
      assert.equal(await stateOf(other, id), 'not_executed');
      assertRan(await pay(other, 'key-1'), 1);
    });
  }

  test('a call that cannot confirm its key is told to try again', async (t) => {
    const { replicas: [cutOff], bank } = await startFleet(t, receipts(), { count: 1, retry: { attempts: 20, base_delay: '300ms', max_delay: '300ms' }, ...SHORT });
    const url = await refusingUrl(t);
    await cutOff.reload((config) => (config.upstreams.bank.url = url));
    const paying = pay(cutOff, 'key-1');
    await until(async () => (await cutOff.status()).upstreams.bank.attempts > 0);
    cutOff.line.cut();
    const got = await paying;
    assertOwnError(got, 503, 'STORE_UNAVAILABLE');
    assert.match(got.json.error.message, /^The call had no effect.*could not confirm the key/);
    assert.deepEqual([got.json.error.retryable, bank.count], [true, 0]);
  });

  test('a late "nothing happened" does not free a key that another replica has sent since', async (t) => {
    const fails = gate();
    const options = { contract: { repeat: 'keyed' }, retry: { attempts: 1 }, ...SHORT };
    const { replicas: [cutOff, other], bank } = await startFleet(t, [delayed(fails, reply(408)), reset()], options);
    const first = pay(cutOff, 'key-1');
    await until(() => bank.count === 1);
    cutOff.line.cut();
    const id = assertUnknown(await pay(other, 'key-1'));
    fails.open();
    await first;
    await untilWell(cutOff, cutOff.line.mend());
    assert.equal(await stateOf(other, id), 'open');
  });

  test('a late unknown outcome names the escalation that another replica opened', async (t) => {
    const fails = gate();
    const { replicas: [cutOff, other], bank } = await startFleet(t, delayed(fails, reset()), SHORT);
    const first = pay(cutOff, 'key-1');
    await until(() => bank.count === 1);
    cutOff.line.cut();
    const id = await untilEscalated(other);
    await untilWell(cutOff, cutOff.line.mend());
    fails.open();
    assert.equal(assertUnknown(await first), id);
    assert.deepEqual(await openEscalations(other), [id]);
  });

  test('a lease that is renewed while another replica is ending it stays', async (t) => {
    const lands = gate();
    const { replicas: [holder, ender], bank, redis } = await startFleet(t, delayed(lands, receipts()), SHORT);
    const first = pay(holder, 'key-1');
    await until(() => bank.count === 1);
    const trapped = ender.line.trap(/went silent/);
    holder.line.cut();
    const deliver = await trapped;
    const leases = async () => String(await redis.command('ZRANGE', 'breakwater:store:leases:1', 0, -1, 'WITHSCORES'));
    const lapsed = await leases();
    holder.line.mend();
    await until(async () => (await leases()) !== lapsed, 'a renewal');
    await deliver();
    const opened = await openEscalations(holder);
    lands.open();
    assertRan(await first, 1);
    assert.deepEqual(opened, []);
  });

  for (const late of [false, true]) {
    test(`a claim whose reply is lost leaves its key free, if Redis gets it ${late ? 'after' : 'before'} the replica is back`, async (t) => {
      const { replicas: [unlucky, other], bank, redis } = await startFleet(t, receipts());
      const trapped = unlucky.line.trapClaim();
      assertOwnError(await pay(unlucky, 'key-1'), 503, 'STORE_UNAVAILABLE');
      const deliver = await trapped;
      if (!late) {
        await deliver();
        assert.notDeepEqual(await lasting(redis), []);
      }
      await untilWell(unlucky, unlucky.line.mend());
      if (late) await deliver();
      assert.deepEqual([await lasting(redis), bank.count], [[], 0]);
      assertRan(await pay(other, 'key-1'), 1);
    });
  }

  test('without Redis, only side effects that need a record are refused', async (t) => {
    const { replicas: [replica], bank, redis } = await startFleet(t, receipts(), { count: 1, redis: { down: true } });
    const refused = await pay(replica, 'key-1');
    assertOwnError(refused, 503, 'STORE_UNAVAILABLE');
    assert.match(refused.json.error.message, /Redis/);
    assert.deepEqual([bank.count, (await replica.admin('/escalations')).status], [0, 503]);
    assertRan(await replica.request('/balance'));
    await redis.start();
    await untilWell(replica);
    assertRan(await pay(replica, 'key-1'));
  });

  test('keyed inference runs unrecorded while Redis is gone, and waiting duplicates go on', async (t) => {
    const release = gate();
    const { replicas: [one, two], bank, redis } = await startFleet(t, [delayed(release), answer()], { api: 'openai' });
    const first = one.call('chat', {}, withKey('key-1'));
    await until(() => bank.count === 1);
    const duplicate = two.call('chat', {}, withKey('key-1'));
    await untilWaiting(two);
    await redis.kill();
    assertRan(await duplicate);
    release.open();
    assertRan(await first);
  });

  test('a Redis frozen for longer than a lease costs no call under way its key', async (t) => {
    const [early, late] = [gate(), gate()];
    const script = [delayed(early, receipts()), delayed(late, receipts())];
    const { replicas: [one, two], bank, redis } = await startFleet(t, script, { lease: '2s' });
    const settled = pay(one, 'settled');
    await until(() => bank.count === 1);
    const running = pay(one, 'running');
    await until(() => bank.count === 2);
    redis.freeze();
    early.open();
    assertOwnError(await pay(two, 'refused'), 503, 'STORE_UNAVAILABLE');
    assertRan(await settled);
    assert.equal((await storeOf(one)).unwritten_settlements, 1);
    redis.thaw();
    await Promise.all([untilWell(one), untilWell(two)]);
    assertReplayOf(await pay(two, 'settled'), await settled);
    const duplicate = pay(two, 'running');
    await untilWaiting(two);
    late.open();
    assertReplayOf(await duplicate, await running);
    assert.deepEqual((await two.admin('/escalations?state=all')).json.escalations, []);
  });

  test('a Redis that comes back empty is told of the calls that were under way', async (t) => {
    const release = gate();
    const { replicas: [replica], bank, redis } = await startFleet(t, [delayed(release, receipts()), delayed(release, reset())], { count: 1 });
    const done = pay(replica, 'done');
    await until(() => bank.count === 1);
    const unknown = pay(replica, 'unknown');
    await until(() => bank.count === 2);
    await redis.kill();
    release.open();
    await Promise.all([done, unknown]);
    await redis.start();
    await untilWell(replica);
    assertReplayOf(await pay(replica, 'done'), await done);
    assert.deepEqual([assertUnknown(await pay(replica, 'unknown'))], await openEscalations(replica));
    assert.equal(bank.count, 2);
  });

  for (const [how, cause, harm, cure] of [
    ['is full', /out of memory/, ['maxmemory', '1'], ['maxmemory', '0']],
    ['takes no writes', /too few replicas/, ['min-replicas-to-write', '1'], ['min-replicas-to-write', '0']],
  ]) {
    test(`a Redis that ${how} refuses new side effects, and loses no result`, async (t) => {
      const release = gate();
      const { replicas: [replica], bank, redis } = await startFleet(t, delayed(release, receipts()), { count: 1 });
      const first = pay(replica, 'key-1');
      await until(() => bank.count === 1);
      await redis.command('CONFIG', 'SET', ...harm);
      const refused = await pay(replica, 'key-2');
      assertOwnError(refused, 503, 'STORE_UNAVAILABLE');
      assert.match(refused.json.error.message, cause);
      assert.match((await storeOf(replica)).problem, cause);
      release.open();
      assertRan(await first);
      if (how === 'is full') assertReplayOf(await pay(replica, 'key-1'), await first);
      await redis.command('CONFIG', 'SET', ...cure);
      await untilWell(replica);
      assertReplayOf(await pay(replica, 'key-1'), await first);
      assertRan(await pay(replica, 'key-2'), 2);
    });
  }

  test('answers that can be had again leave the last quarter of Redis to side effects', async (t) => {
    const ballast = 'x'.repeat(8_000_000);
    const operations = [{ match: 'POST /payments', repeat: 'never' }, { match: 'POST /search', repeat: 'safe' }];
    const { replicas: [replica], bank, redis } = await startFleet(t, receipts(), { count: 1, redis: { down: true } });
    await replica.reload((config) => (config.upstreams.bank.operations = operations));
    replica.line.cut();
    await redis.start();
    await redis.command('SET', 'ballast', ballast);
    const used = Number((await redis.command('INFO', 'memory')).match(/used_memory:(\d+)/)[1]);
    await redis.command('CONFIG', 'SET', 'maxmemory', Math.round(used * 1.25));
    await untilWell(replica, replica.line.mend());
    await untilStore(replica, (store) => /three quarters/.test(store.warnings));
    for (let i = 0; i < 2; i++) assertRan(await replica.request('/search', { body: {}, ...withKey('key-1') }));
    assert.equal(bank.count, 2);
    const paid = await pay(replica, 'key-2');
    assertReplayOf(await pay(replica, 'key-2'), paid);
  });

  test('an answer that Redis will not take leaves its key done, and holds up nothing else', async (t) => {
    const redis = { settings: ['--proto-max-bulk-len', '1mb'] };
    const { replicas: [replica] } = await startFleet(t, [reply(200, { text: 'x'.repeat(1_100_000) }), receipts()], { count: 1, redis, ...SHORT });
    assertRan(await pay(replica, 'large'));
    await untilWell(replica);
    assertOwnError(await pay(replica, 'large'), 410, 'ALREADY_EXECUTED');
    assertRan(await pay(replica, 'small'), 1);
  });

  test('a value that cannot be read blocks its own key, and is left as it is', async (t) => {
    const { replicas: [replica], bank, redis } = await startFleet(t, receipts(), { count: 1 });
    await pay(replica, 'key-1');
    const [record] = await redis.command('KEYS', '*:store:record:*');
    const good = Buffer.from(await redis.command('GET', record), 'latin1');
    const changed = (at, byte) => Buffer.from(good).fill(byte, at, at + 1);
    for (const [cause, ...command] of [
      [/damaged/, 'SET', record, 'garbage'],
      [/damaged/, 'SET', record, ''],
      [/damaged/, 'SET', record, changed(19, 0)],
      [/damaged/, 'LPUSH', record, 'a list'],
      [/newer version/, 'SET', record, changed(2, 2)],
    ]) {
      const [, , before] = await redis.commands(['DEL', record], command, ['DUMP', record]);
      const refused = await pay(replica, 'key-1');
      assertOwnError(refused, 503, 'STORE_UNAVAILABLE');
      assert.match(refused.json.error.message, cause);
      assert.equal(await redis.command('DUMP', record), before);
    }
    const indexes = ['leases:1', 'open'].map((name) => ['SET', `breakwater:store:${name}`, 'garbage']);
    await redis.commands(['SET', record, good], ['SET', record.replace('record', 'answer'), 'garbage'], ...indexes);
    assertOwnError(await pay(replica, 'key-1'), 410, 'ALREADY_EXECUTED');
    assertRan(await pay(replica, 'key-2'), 2);
    assert.equal(bank.count, 2);
  });

  test('settings of Redis that break the promises are warned of, as is a file that goes unread', async (t) => {
    const settings = ['--maxmemory', '100mb', '--maxmemory-policy', 'allkeys-lru'];
    const config = { store: { path: join(tempFolder(t, { 'old.db': '' }), 'old.db') } };
    const [{ replicas: [risky] }, { replicas: [sound] }] = await Promise.all([
      startFleet(t, receipts(), { count: 1, redis: { settings }, config }),
      startFleet(t, receipts(), { count: 1, redis: { settings: ['--maxmemory', '100mb', '--appendonly', 'yes'] } }),
    ]);
    for (const words of [/maxmemory-policy to noeviction/, /appendonly to yes/]) {
      await until(() => words.test(risky.stderr));
      assert.match((await storeOf(risky)).warnings.join(), words);
    }
    assert.match((await risky.cli('status')).stdout, /The store is in Redis\. Redis evicts/);
    assert.match(risky.stderr, /warning: the store is in Redis, so \S+ is not read/);
    assert.deepEqual([(await storeOf(sound)).warnings, /warning/.test(sound.stderr)], [[], false]);
  });
});
