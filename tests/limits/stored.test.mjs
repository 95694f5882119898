// Limits on what is kept for days or by the hundred thousand. Each test writes that past into the store.
import { execFileSync } from 'node:child_process';
import { assertOwnError } from '../e2e/support/calls.mjs';
import { startFleet } from '../e2e/support/fleet.mjs';
import { answer, assert, reply, reset, startUpstream, test, until } from '../e2e/support/index.mjs';
import { startRedis } from '../e2e/support/redis.mjs';
import { assertUnknown, pay, resolveAs, startTools } from '../e2e/support/tools.mjs';

const MINUTE = 60_000;
const DAY = 24 * 60 * MINUTE;
const agesAround = (limit) => [limit - MINUTE, limit + MINUTE, 10 * limit];

async function startWithThreeEscalations(t, config) {
  const { proxy } = await startTools(t, { bank: reset() }, { repeat: 'never' }, { config });
  const ids = [];
  for (const key of ['a', 'b', 'c']) ids.push(assertUnknown(await pay(proxy, key)));
  return { proxy, ids };
}

async function restartWithAges(proxy, ids, column, ages) {
  await proxy.kill();
  const updates = ids.map((id, i) => `UPDATE escalations SET ${column} = ${Date.now() - ages[i]} WHERE id = '${id}';`);
  execFileSync('sqlite3', ['-bail', proxy.storeFile, ...updates]);
  return proxy.restart();
}

test('a closed escalation is kept for 7 days', async (t) => {
  const { proxy, ids } = await startWithThreeEscalations(t);
  for (const id of ids) await resolveAs(proxy, id, 'not_executed');
  const later = await restartWithAges(proxy, ids, 'closed_ms', agesAround(7 * DAY));
  const { json } = await later.admin('/escalations?state=all');
  assert.deepEqual(json.escalations.map(({ id }) => id), [ids[0]]);
});

test('a post is tried again for 24 hours', async (t) => {
  const receiver = await startUpstream(t, reply(500));
  const { proxy, ids } = await startWithThreeEscalations(t, { notify: { url: receiver.url } });
  const later = await restartWithAges(proxy, ids, 'opened_ms', agesAround(DAY));
  const failures = await Promise.all(ids.map((escalation) => later.waitForLog({ event: 'notify', escalation })));
  assert.deepEqual(failures.map((line) => 'delay_ms' in line), [true, false, false]);
});

const fill = (redis, index, count) =>
  redis.command('EVAL', "for i = 1, ARGV[1] do redis.call('ZADD', KEYS[1], ARGV[2], i) end", 1, index, count, Date.now() + DAY);

test('with 100,000 open escalations in Redis, side effects are refused until one is resolved', async (t) => {
  const redis = await startRedis(t);
  await fill(redis, 'breakwater:store:open', 99_999);
  const { proxy, bank } = await startTools(t, { bank: reset() }, { repeat: 'never' }, { config: { redis: { url: redis.url } } });
  const id = assertUnknown(await pay(proxy, 'last'));
  for (let i = 0; i < 10; i++) assertOwnError(await pay(proxy, `over-${i}`), 503, 'STORE_UNAVAILABLE');
  assert.equal(bank.count, 1);
  await resolveAs(proxy, id, 'executed');
  assertUnknown(await pay(proxy, 'over-0'));
});

test('Redis keeps 250,000 sessions, and calls in further ones are served', async (t) => {
  const { redis, replicas } = await startFleet(t, { a: answer() });
  const index = 'breakwater:fleet:index:S';
  await fill(redis, index, 249_999);
  for (let i = 0; i < 10; i++) {
    const headers = { 'breakwater-session': `task-${i}` };
    assert.equal((await replicas[0].call('chat', {}, { headers })).status, 200);
    await until(async () => (await replicas[1].admin(`/sessions/task-${i}`)).json.calls === 1);
    const [names, keys] = await redis.commands(['ZCARD', index], ['KEYS', 'breakwater:fleet:S:*']);
    assert.deepEqual([names, keys.length], [250_000, 1]);
  }
});
