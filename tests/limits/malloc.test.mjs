// The system refuses each allocation in turn, those of libraries too. The daemon says so and aborts,
// or it carries on soundly.
import { join } from 'node:path';
import { assert, sleep, startProxy, tempFolder, test, until } from '../e2e/support/index.mjs';
import { CALLS, assertSentWell, attempt, stage, verdictOn } from './support/calls.mjs';
import { NEVER, newCountdown, pointsUpTo } from './support/countdown.mjs';

const OPTIONS = { timeout: 3_600_000, skip: Boolean(process.env.SANITIZE) && 'a sanitizer has its own malloc' };
const PRELOAD = `LD_PRELOAD=${join(process.env.LIMITS_BUILD, 'failing_malloc.so')}`;
const wrapper = ['prlimit', '--core=0', 'env', PRELOAD];
const SAYS_SO = /^breakwater: (out of memory|cannot start .* thread: .*)$/m;
// The one crash that docs/limits.md allows: hiredis 0.14 uses a subscription's memory unchecked.
const inOldSubscription = (stack) =>
  /failing_malloc\.so\(calloc.*\n.*libhiredis\.so\.0\./.test(stack) &&
  !/\((redisBuffer|redisReader|redisGetReply|redisConnect|redisAsyncConnect|sdsempty)/.test(stack);

const isOutOfMemory = (signal, stderr) =>
  signal === 'SIGABRT' ? SAYS_SO.test(stderr) : signal === 'SIGSEGV' && inOldSubscription(stderr);

const unlessItHangs = (promise) =>
  Promise.race([promise, sleep(15_000, undefined, { ref: false }).then(() => assert.fail('it hangs'))]);

const hasEnded = ({ child }) => child.exitCode !== null || child.signalCode !== null;

/** Runs body with a `t` of its own, so that each of a test's many daemons is cleaned up at once. */
async function inScope(body) {
  const actions = [];
  try {
    return await body({ after: (action) => actions.push(action) });
  } finally {
    // live() has judged how the daemon ended; the harness would object to every abort.
    for (const action of actions) await action().catch(() => {});
  }
}

/** Stops it, and resolves to whether it had aborted. Any other end, or a hang, throws. */
async function assertSoundEnd(proxy) {
  proxy.child.kill('SIGTERM');
  await until(() => hasEnded(proxy), 'the daemon to stop', 15_000);
  await proxy.kill();
  if (proxy.child.exitCode === 0) return false;
  assert.ok(isOutOfMemory(proxy.child.signalCode, proxy.stderr), `it ended with ${proxy.child.signalCode ?? proxy.child.exitCode}`);
  return true;
}

/** One life of the daemon, in which allocation number `point` of its start or of `during` fails. */
async function live(t, call, { config, mocks }, during, point) {
  const id = `order-${point}`;
  const countdown = newCountdown(t);
  const env = { COUNTDOWN: countdown.path, STATE_DIRECTORY: tempFolder(t) };
  if (!during) countdown.start(point);
  const proxy = await startProxy(t, config, { wrapper, env }).catch((error) => error);
  if (proxy instanceof Error) return failedStart(proxy);
  try {
    if (during) countdown.start(point);
    await unlessItHangs(during?.(proxy, id));
    const count = countdown.stop();
    let again;
    // A failed lookup of Redis's name is tried again after a pause.
    await until(async () => {
      again = await unlessItHangs(attempt(call, proxy, id));
      return !(verdictOn(call, again).code === 'STORE_UNAVAILABLE' && proxy.stderr.includes('(getaddrinfo+'));
    }, 'Redis to be connected');
    const aborted = await assertSoundEnd(proxy);
    if (aborted && call.sideEffect) again = await call.send(await startProxy(t, config, { env }), id);
    const verdict = verdictOn(call, again);
    const blocked = call.sideEffect && ['OUTCOME_UNKNOWN', 'ALREADY_EXECUTED'].includes(verdict.code);
    assert.ok(verdict === 'whole' || blocked || (aborted && verdict === 'broken'), `afterwards: ${again.text.slice(0, 400)}`);
    assertSentWell(call, mocks);
    const failed = proxy.stderr.includes('failing_malloc.so');
    return { count, end: aborted ? 'aborted' : failed ? 'carried on' : 'not reached' };
  } catch (error) {
    await proxy.kill();
    for (const mock of Object.values(mocks)) mock.requests.length = 0;
    throw new Error(`${error.message.slice(0, 500)}\n${proxy.stderr}`, { cause: error });
  }
}

function failedStart(error) {
  assert.match(error.message, /did not start/);
  if (isOutOfMemory(error.actual, error.message)) return { end: 'aborted' };
  assert.ok([1, 2].includes(error.actual) && /memory/.test(error.message), error.message);
  return { end: 'refused to start' };
}

function failInTurn(name, call, during) {
  test(`each allocation fails in turn: ${name}`, OPTIONS, async (t) => {
    const setting = await stage(t, call);
    const run = (point) => inScope((scope) => live(scope, call, setting, during, point));
    const { count } = await run(NEVER);
    const seen = {};
    const faults = [];
    for (const point of pointsUpTo(count)) {
      await run(point).then(
        ({ end }) => (seen[end] = (seen[end] ?? 0) + 1),
        (error) => faults.push(`At ${point}: ${error.message}`),
      );
    }
    t.diagnostic(`${count} points: ${JSON.stringify(seen)}`);
    assert.ok(faults.length === 0, faults.join('\n'));
    assert.ok(seen.aborted || seen['carried on'], 'no allocation failed');
  });
}

for (const [name, call] of Object.entries(CALLS)) {
  failInTurn(name, call, async (proxy, id) => {
    const verdict = verdictOn(call, await attempt(call, proxy, id));
    // An error must not lay our lack of memory at another's door.
    if (verdict.code) assert.match(JSON.stringify(verdict), /memory/);
  });
}

failInTurn('the start', CALLS['a keyed payment']);
failInTurn('the start, with Redis', CALLS['a keyed payment, through Redis']);

failInTurn('a reload, and the admin pages', CALLS['a keyed payment'], async (proxy) => {
  for (const path of ['/reload', '/status', '/metrics', '/config', '/requests', '/escalations']) {
    const got = await proxy.admin(path, { method: path === '/reload' ? 'POST' : 'GET' }).catch(() => undefined);
    if (got?.complete && got.status !== 200) assert.match(got.text, /memory/);
  }
});
