// Stores that the first release wrote. If one of these fails, mend the code, never the fixture: after
// an upgrade, a record that is not found is a side effect that runs twice.
import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { ANSWERED, ANSWERED_TENANTS, DOUBTFUL, LONG_SESSION, LOOKUP, TENANTS, configFor, send, viewOf } from './formats/calls.mjs';
import { assertOwnError } from './support/calls.mjs';
import { assert, reply, startProxy, startUpstream, tempFolder, test, until } from './support/index.mjs';
import { startRedis } from './support/redis.mjs';
import { assertRan, assertUnknown, isReplay, keysAt, methodsAt, resolveAs } from './support/tools.mjs';

const fixture = (name) => readFileSync(new URL(`formats/${name}`, import.meta.url), 'utf8');
const { answers, sentKeys } = JSON.parse(fixture('1.json'));

function oldFile(t, more = '') {
  const path = join(tempFolder(t), 'old.db');
  execFileSync('sqlite3', ['-bail', path], { input: fixture('1.sql') + more });
  return { store: { path } };
}

async function oldRedis(t) {
  const redis = await startRedis(t);
  const decoded = (word) => Buffer.from(word.replace(/%(..)/g, (_, hex) => String.fromCharCode(parseInt(hex, 16))), 'latin1');
  const commands = fixture('1.redis').trimEnd().split('\n').map((line) => line.split(' ').map(decoded));
  // The killed replica's lease has run out.
  const leases = 'breakwater:store:leases:1';
  await redis.commands(...commands, ['ZUNIONSTORE', leases, 1, leases, 'WEIGHTS', 0]);
  return { redis: { url: redis.url, lease: '1s' } };
}

async function assertReplayed(proxy, calls) {
  for (const [name, call] of Object.entries(calls)) {
    const got = await send(proxy, call);
    assert.deepEqual([name, isReplay(got), viewOf(got)], [name, true, answers[name]]);
  }
}

async function assertDoubtsKept(proxy, mock) {
  const byKey = await until(async () => {
    const { escalations } = (await proxy.admin('/escalations?state=all')).json;
    return escalations.length === 5 && Object.fromEntries(escalations.map((each) => [each.idempotency_key, each]));
  }, 'the interrupted call to be escalated');
  const { state, error, route, tried } = byKey.blocked;
  assert.deepEqual([state, error, route, tried[0].class], ['open', 'OUTCOME_UNKNOWN', 'bank', 'reset']);
  assert.deepEqual([byKey.resolved.state, byKey.resolved.resolved_by], ['executed', 'person']);
  for (const name of ['blocked', 'interrupted']) assert.equal(assertUnknown(await send(proxy, DOUBTFUL[name])), byKey[name].id);
  assertOwnError(await send(proxy, DOUBTFUL.resolved), 410, 'ALREADY_EXECUTED');
  assert.equal(mock.count, 0);

  assertRan(await send(proxy, DOUBTFUL.keyed));
  assert.equal((await send(proxy, DOUBTFUL.verified)).headers['breakwater-degraded'], 'verified');
  assert.deepEqual([methodsAt(mock), keysAt(mock), mock.last.query], ['POST GET', [sentKeys.keyed], `key=${sentKeys.verified}&account=7`]);
  await resolveAs(proxy, byKey.blocked.id, 'not_executed');
  assertRan(await send(proxy, DOUBTFUL.blocked));
  assert.deepEqual((await proxy.admin('/escalations')).json.escalations.map(({ id }) => id), [byKey.interrupted.id]);
}

for (const [where, load] of [['a file', oldFile], ['Redis', oldRedis]]) {
  test(`format 1 in ${where}: its answers, checkpoints, doubts and escalations all still count`, async (t) => {
    const mock = await startUpstream(t, reply(200, {}));
    const proxy = await startProxy(t, configFor(mock, await load(t)));
    await assertReplayed(proxy, ANSWERED);
    for (const session of ['task', LONG_SESSION]) {
      assert.deepEqual((await proxy.admin(`/sessions/${session}`)).json.steps.map(({ step, state }) => [step, state]), [['one', 'done']]);
      assert.equal((await proxy.admin(`/sessions/${session}`, { method: 'DELETE' })).json.forgotten, 1);
    }
    await assertDoubtsKept(proxy, mock);

    mock.script(reply(503));
    const { json, headers } = await send(proxy, LOOKUP);
    assert.deepEqual([json.name, headers['breakwater-degraded']], ['lookup', 'stale']);
    await proxy.reload((config) => (config.tenants = TENANTS));
    await assertReplayed(proxy, ANSWERED_TENANTS);
  });
}

test("format 1 in a file: a tenant's daily tokens still count", async (t) => {
  // Tomorrow too, in case midnight passes.
  const today = "INSERT INTO daily_tokens SELECT strftime('%s') / 86400 + column1, tenant, 1000 FROM daily_tokens, (VALUES (0), (1));";
  const proxy = await startProxy(t, configFor(await startUpstream(t), { ...oldFile(t, today), tenants: TENANTS }));
  assertOwnError(await proxy.call('chat', {}, { headers: { 'breakwater-tenant': 'acme' } }), 429, 'BUDGET_EXHAUSTED');
});

test('an upstream is sent the keys that the first release sent, and a new file has its tables', async (t) => {
  const mock = await startUpstream(t, reply(200, {}));
  const proxy = await startProxy(t, configFor(mock));
  const names = ['json', 'bytes', 'credentials', 'derived from all', 'derived from fields'];
  for (const name of names) assertRan(await send(proxy, ANSWERED[name]));
  assert.deepEqual(keysAt(mock), names.map((name) => sentKeys[name]));
  await proxy.stop();
  // Other tables need another version, and a step that brings an old file up to it.
  const query = "PRAGMA user_version; SELECT sql FROM sqlite_master WHERE name != 'daily_tokens' ORDER BY name";
  const schemaOf = (path) => execFileSync('sqlite3', [path, query], { encoding: 'utf8' });
  assert.equal(schemaOf(proxy.storeFile), schemaOf(oldFile(t).store.path));
});
