// Getting into Redis, and what is said when that fails.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { assertServed } from './support/calls.mjs';
import { ROOT, answer, assert, startChain, startUpstream, test, until } from './support/index.mjs';
import { startRedis, untilLinked } from './support/redis.mjs';

const PASSWORD = 'dummy p@ss:%s/word';
const start = async (t, redis, config) => (await startChain(t, { a: answer() }, { config: { workers: 1, redis, ...config } })).proxy;
const untilProblem = (proxy, words) =>
  until(async () => words.test((await proxy.status()).redis.problem), `the problem ${words}`);

test("a password, a database, a prefix and the manual's ACL user all work", async (t) => {
  const redis = await startRedis(t, { password: PASSWORD });
  const [, rules] = readFileSync(join(ROOT, 'docs/fleet.md'), 'utf8').match(/^ACL SETUSER (.*)$/m);
  await redis.command('ACL', 'SETUSER', ...rules.replace('PASSWORD', 'dummy-acl').split(' '));
  const address = `127.0.0.1:${redis.port}`;
  const config = { tenants: { '*': { tokens_per_day: 1000 } } };
  const replicas = await Promise.all([
    start(t, { url: `redis://localhost:${redis.port}/3`, password: PASSWORD }, config),
    start(t, { url: `redis://breakwater:dummy-acl@${address}/3` }, config),
    start(t, { url: redis.url }),
    start(t, { url: `redis://${address}/3`, password: PASSWORD, prefix: 'other' }),
  ]);
  await untilLinked(replicas);
  const headers = { 'breakwater-session': 'task', 'idempotency-key': 'once' };
  assertServed(await replicas[1].call('chat', {}, { headers }), 'a');
  await until(async () => (await replicas[0].metric('sessions_open')) === 1);
  const sizes = () => Promise.all(replicas.map((replica) => replica.metric('fleet_replicas')));
  await until(async () => String(await sizes()) === '2,2,1,1');
  assert.deepEqual(await redis.command('ACL', 'LOG'), []);
  for (const replica of replicas) assert.doesNotMatch(replica.stdout + replica.stderr, /dummy-acl|p@ss|p%40ss/);
});

test('each way of being kept out is named, and calls go on', async (t) => {
  const redis = await startRedis(t, { password: PASSWORD });
  await redis.command('ACL', 'SETUSER', 'deaf', 'on', '>dummy-acl', '~*', '+@all', 'resetchannels');
  const address = `127.0.0.1:${redis.port}`;
  const web = await startUpstream(t, answer());
  const cases = [
    [{ url: `redis://${address}` }, /wants a password/],
    [{ url: `redis://:dummy-wrong@${address}` }, /rejects the user or the password/],
    [{ url: `redis://deaf:dummy-acl@${address}` }, /ACL forbids/],
    [{ url: `redis://${address}/99`, password: PASSWORD }, /no database of that number/],
    [{ url: web.url.replace('http', 'redis') }, /is not Redis/],
  ];
  await Promise.all(cases.map(async ([settings, words]) => {
    const proxy = await start(t, settings);
    await untilProblem(proxy, words);
    assertServed(await proxy.call(), 'a');
  }));
});

test('a Redis that cannot write counts as gone until it can', async (t) => {
  const redis = await startRedis(t);
  const proxy = await start(t, { url: redis.url });
  await untilLinked([proxy]);
  await redis.command('CONFIG', 'SET', 'maxmemory', 1);
  assertServed(await proxy.call(), 'a');
  await untilProblem(proxy, /out of memory/);
  await redis.command('CONFIG', 'SET', 'maxmemory', 0);
  await untilLinked([proxy]);
});
