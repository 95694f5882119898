// Replicas that share rates, budgets and sessions, with a Redis that comes and goes.
import { assertOwnError, assertServed, runMany } from './support/calls.mjs';
import { startFleet, untilHeard } from './support/fleet.mjs';
import { USAGE, answer, assert, delayed, failure, gate, sleep, test, until } from './support/index.mjs';
import { untilLinked } from './support/redis.mjs';

const PER_CALL = USAGE.input + USAGE.output;
const daily = (calls) => ({ tenants: { '*': { tokens_per_day: calls * PER_CALL } } });
const as = (name) => ({ headers: { 'breakwater-tenant': name } });
const inSession = (id) => ({ headers: { 'breakwater-session': id } });
const chat = (replica, options) => replica.call('chat', {}, options);
const linkLog = ({ logs }) => logs.filter(({ event }) => event === 'redis').map(({ state }) => state);
const sessionAt = async (replica, id) => (await replica.admin(`/sessions/${id}`)).json;
const sumOf = async (replicas, name, labels) =>
  (await Promise.all(replicas.map((replica) => replica.metric(name, labels)))).reduce((a, b) => a + b);

async function spend(replica, calls, options) {
  for (let i = 0; i < calls; i++) assertServed(await chat(replica, options), 'a');
}

/** Exactly one more call is served, and after it every replica refuses in these words. */
async function assertOneLeft(replicas, words, options) {
  await untilHeard(replicas);
  await spend(replicas.at(-1), 1, options);
  await untilHeard(replicas);
  for (const replica of replicas) {
    const { status, json } = await chat(replica, options);
    assert.equal(status, 429);
    assert.match(json.error.message, words);
  }
}

test('two replicas that start before Redis serve, say so, connect, and then keep one budget', async (t) => {
  const { replicas, redis } = await startFleet(t, { a: answer() }, { server: { down: true }, config: daily(6) });
  const [first, second] = replicas;
  await spend(first, 3);
  await spend(second, 2);
  const problem = 'Redis refuses connections';
  await until(async () => (await first.status()).redis.problem === problem);
  assert.deepEqual((await first.status()).redis, { connected: false, problem, replicas: 1 });
  assert.match((await first.admin('/metrics')).text, /^breakwater_redis_connected 0$/m);
  assert.match((await first.cli('status')).stdout, /Cut off from the fleet: Redis refuses connections\./);

  await redis.start();
  await untilLinked(replicas);
  await assertOneLeft(replicas, /tokens_per_day/);
  assert.equal(await first.metric('redis_connected'), 1);
  assert.match((await first.cli('status')).stdout, /Replicas in the fleet: 2\./);
  assert.deepEqual(replicas.map(linkLog), Array(2).fill(['disconnected', 'connected']));
});

test('what is spent while Redis is frozen is counted once', async (t) => {
  const tenants = { ...daily(8).tenants, paced: { rpm: 3 } };
  const config = { tenants, defaults: { bulkhead: { wait: '1ms' } } };
  const { replicas, redis } = await startFleet(t, { a: answer() }, { config });
  const [first, second] = replicas;
  await spend(first, 1);
  await untilHeard(replicas);
  // A batch under way stays in the socket, runs at the thaw, and is sent again too.
  redis.freeze();
  await Promise.all([spend(first, 1, as('paced')), spend(second, 2)]);
  for (const replica of replicas) await replica.waitForLog({ event: 'redis', state: 'disconnected' });
  assert.equal((await first.status()).redis.problem, 'Redis does not answer');
  await spend(first, 4);
  await spend(second, 1, as('paced'));
  redis.thaw();
  await untilLinked(replicas);
  await assertOneLeft(replicas, /limit rpm/, as('paced'));
  await assertOneLeft(replicas, /tokens_per_day/);
  assert.deepEqual(linkLog(first), ['connected', 'disconnected', 'connected']);
});

test('a budget outlives its spenders, and a Redis that restarts empty', async (t) => {
  const { replicas, redis, join } = await startFleet(t, { a: answer() }, { count: 3, config: daily(12) });
  const [gone, ...rest] = replicas;
  await spend(rest[0], 1, inSession('task'));
  await spend(rest[1], 2, inSession('task'));
  await spend(gone, 3, inSession('task'));
  await gone.stop();
  await untilHeard(rest);
  await redis.kill();
  await untilLinked(rest, false);
  await spend(rest[0], 2, inSession('task'));
  await spend(rest[1], 3, inSession('task'));
  await redis.start();
  await untilLinked(rest);
  await untilHeard(rest);
  await Promise.all(rest.map((replica) => replica.stop()));
  // With no log to read, it can have learned only from what Redis keeps.
  await redis.command('DEL', 'breakwater:fleet:log');
  const late = await join();
  await until(async () => (await sessionAt(late, 'task')).tokens === 11 * PER_CALL);
  await assertOneLeft([late], /tokens_per_day/);
  assert.deepEqual(await redis.lastingKeys(), []);
});

test('a session that only a stopped replica served outlives a Redis that restarts empty', async (t) => {
  const { replicas, redis, join } = await startFleet(t, { a: answer() });
  const [gone, witness] = replicas;
  await spend(gone, 2, inSession('task'));
  await untilHeard(replicas);
  await gone.stop();
  await redis.restart({ empty: true });
  const late = await join();
  await untilHeard([witness, late]);
  assert.equal((await sessionAt(late, 'task')).tokens, 2 * PER_CALL);
});

test('a replica that was paused for longer than the log reaches learns what it missed', async (t) => {
  const { replicas, redis } = await startFleet(t, { a: answer() }, { config: daily(3) });
  const [spender, paused] = replicas;
  await untilHeard(replicas);
  process.kill(paused.pid, 'SIGSTOP');
  try {
    await spend(spender, 2, inSession('task'));
    await spender.stop();
    await redis.command('XTRIM', 'breakwater:fleet:log', 'MAXLEN', 0);
  } finally {
    process.kill(paused.pid, 'SIGCONT');
  }
  await until(async () => (await sessionAt(paused, 'task')).calls === 2);
  await assertOneLeft([paused], /tokens_per_day/);
});

test('a session that has idled out under a shortened session_idle does not come back', async (t) => {
  const { replicas } = await startFleet(t, { a: answer() }, { config: { budget: { session_idle: '1h' } } });
  await spend(replicas[0], 2, inSession('task'));
  await untilHeard(replicas);
  for (const replica of replicas) await replica.reload((config) => (config.budget.session_idle = '1s'));
  await until(async () => (await sumOf(replicas, 'sessions_open')) === 0);
  await spend(replicas[0], 1, inSession('task'));
  const heard = await until(async () => (await sessionAt(replicas[1], 'task')).calls);
  assert.equal(heard, 1);
});

test('tokens reserved for a call under way count on the other replicas', async (t) => {
  const finish = gate();
  const config = { tenants: { '*': { tokens_per_day: 100 } } };
  const { replicas, a } = await startFleet(t, { a: delayed(finish) }, { config });
  const long = replicas[0].call('chat', { messages: [{ role: 'user', content: 'word '.repeat(200) }] });
  await until(() => a.count === 1);
  await untilHeard(replicas);
  assert.match((await chat(replicas[1])).json.error.message, /Calls under way hold what is left/);
  finish.open();
  assertServed(await long, 'a');
  await untilHeard(replicas);
  await spend(replicas[1], 1);
});

test("token rates and a tenant's retries are the whole fleet's", async (t) => {
  const usage = { input: 1000, output: 1000 };
  const script = (request, response) => (request.model === 'bad' ? failure(503) : answer('Hi', { usage }))(request, response);
  const config = {
    tenants: { small: { tpm: 1500 }, '*': { retries_per_minute: 1 } },
    budget: { tpm: 3000 },
    defaults: { bulkhead: { wait: '1ms' }, retry: { attempts: 2, base_delay: '1ms' } },
  };
  const { replicas, a } = await startFleet(t, { a: script }, { config });
  await replicas[0].call('chat', { model: 'bad' });
  await untilHeard(replicas);
  assert.match((await replicas[1].call('chat', { model: 'bad' })).json.error.message, /retries_per_minute/);
  assert.equal(a.count, 3);
  await assertOneLeft(replicas, /limit tpm/, as('small'));
  await assertOneLeft(replicas, /budget\.tpm/);
});

test('a session has one budget and one end, wherever its calls land', async (t) => {
  const config = { budget: { session_tokens: 3 * PER_CALL, session_retries: 1 }, defaults: { retry: { attempts: 2, base_delay: '1ms' } } };
  const { replicas } = await startFleet(t, { a: [failure(503), answer(), failure(503), answer()] }, { count: 3, config });
  const [first, second, third] = replicas;
  await spend(first, 1, inSession('task'));
  await untilHeard(replicas);
  assert.match((await chat(second, inSession('task'))).json.error.message, /session_retries/);
  await spend(second, 1, inSession('task'));
  await assertOneLeft([first, second], /session_tokens/, inSession('task'));
  await untilHeard(replicas);

  const end = (replica) => replica.request('/_breakwater/sessions/task', { body: { outcome: 'completed' } });
  const { calls, tokens, retries } = (await end(third)).json;
  assert.deepEqual({ calls, tokens, retries }, { calls: 6, tokens: 3 * PER_CALL, retries: 1 });
  await untilHeard(replicas);
  assert.equal((await end(first)).status, 404);
  assert.equal(await sumOf(replicas, 'sessions_total', { outcome: 'completed' }), 1);
  assert.equal(await sumOf(replicas, 'session_tokens_total'), 3 * PER_CALL);
  await spend(first, 1, inSession('task'));
  await untilHeard(replicas);
  assert.equal((await sessionAt(second, 'task')).tokens, PER_CALL);
});

test("a session's time runs from its first call anywhere, and it is abandoned once", async (t) => {
  const config = { budget: { session_time: '300ms', session_idle: '1500ms' } };
  const { replicas } = await startFleet(t, { a: answer() }, { config });
  const [first, second] = replicas;
  await until(async () => (await chat(first, inSession('task'))).status === 429);
  await until(async () => (await sessionAt(second, 'task')).calls > 0);
  assertOwnError(await chat(second, inSession('task')), 429, 'BUDGET_EXHAUSTED');
  await sleep(1500);
  await until(async () => (await sumOf(replicas, 'sessions_open')) === 0);
  assert.equal(await sumOf(replicas, 'sessions_total', { outcome: 'abandoned' }), 1);
});

test('more sessions than fit in a batch all come through, in far fewer exchanges', async (t) => {
  const { replicas, redis, join } = await startFleet(t, { a: answer() }, { count: 1, server: { down: true } });
  await runMany(450, 8, (i) => chat(replicas[0], inSession(`task-${i}`)));
  await redis.start();
  await until(async () => (await redis.command('ZCARD', 'breakwater:fleet:index:S')) === 450);
  assert.ok((await redis.command('XLEN', 'breakwater:fleet:log')) < 45);
  await redis.command('DEL', 'breakwater:fleet:log');
  const late = await join();
  await until(async () => (await late.metric('sessions_open')) === 450);
});

test('garbage in Redis stops no call, and is replaced', async (t) => {
  const { replicas, redis, join } = await startFleet(t, { a: answer() }, { config: daily(8) });
  const spoilers = [
    (key) => [['SET', key, '99999999999999999999 \n\xff']],
    (key) => [['DEL', key], ['HSET', key, 'field', '-1']],
    (key) => [['DEL', key], ['XADD', key, '18446744073709551615-18446744073709551615', 'lines', 'x']],
  ];
  await spend(replicas[0], 1, inSession('task'));
  for (const spoil of spoilers) {
    await untilHeard(replicas);
    await redis.commands(...(await redis.command('KEYS', '*:fleet:*')).flatMap(spoil));
    for (const replica of replicas) await spend(replica, 1, inSession('task'));
  }
  await untilHeard(replicas);
  const lines = `D default//0/0 x\nB a//0/0 1 2\nr //3/0 1 ${'9'.repeat(30)}\n\0\n${'S '.repeat(500)}`;
  await redis.commands(
    ['XADD', 'breakwater:fleet:log', '*', 'replica', 7, 'batch', 1, 'at', 'soon', 'lines', lines],
    ['XADD', 'breakwater:fleet:log', '*', 'x', 'y'],
    ['ZADD', 'breakwater:fleet:index:B', 'inf', 'nothing'],
    ['PUBLISH', 'breakwater:0:fleet', '\xff'],
    ['SCRIPT', 'FLUSH'],
  );
  await assertOneLeft([...replicas, await join()], /tokens_per_day/);
});
