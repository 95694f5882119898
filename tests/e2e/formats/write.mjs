// Writes the fixtures of a new format, once: node tests/e2e/formats/write.mjs NUMBER
// The daemon and Redis run in the year 2100, so that nothing in them expires. It needs faketime.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { answer, failure, hang, reply, reset, startProxy, startUpstream, test, until } from '../support/index.mjs';
import { startRedis } from '../support/redis.mjs';
import { assertUnknown, resolveAs } from '../support/tools.mjs';
import { ANSWERED, ANSWERED_TENANTS, DOUBTFUL, LOOKUP, TENANTS, configFor, send, viewOf } from './calls.mjs';

const number = process.argv[2];
assert.match(number, /^\d+$/);
const save = (ending, text) => writeFileSync(new URL(`${number}.${ending}`, import.meta.url), text, { flag: 'wx' });

const library = execFileSync('faketime', ['-m', '-f', '+0', 'printenv', 'LD_PRELOAD'], { encoding: 'utf8' }).trim();
const env = { LD_PRELOAD: library, FAKETIME: `+${2100 - new Date().getFullYear()}y`, FAKETIME_DONT_FAKE_MONOTONIC: '1', FAKETIME_FORCE_MONOTONIC_FIX: '0' };

function answerAs(name) {
  return (request, response) => {
    if (request.path.includes('/down/')) return failure(503)(request, response);
    if (name === 'model array') return reply(200, [{ candidates: [{ content: { parts: [{ text: name }] }, finishReason: 'STOP' }] }])(request, response);
    if (request.dialect) return answer(name)(request, response);
    if (name === 'mcp') return reply(200, { jsonrpc: '2.0', id: request.json.id, result: { content: [] } })(request, response);
    return reply(name === 'declined' ? 402 : 200, { name }, { link: '<http://bank.invalid/a>', vary: 'Accept-Language' })(request, response);
  };
}

/** Leaves a killed daemon's store, and resolves to what its clients and its upstream saw. */
async function fill(t, more) {
  const mock = await startUpstream(t);
  const proxy = await startProxy(t, configFor(mock, more), { env });
  const seen = { answers: {}, sentKeys: {} };
  const record = async (calls) => {
    for (const [name, call] of Object.entries(calls)) {
      mock.script(answerAs(name));
      seen.answers[name] = viewOf(await send(proxy, call));
      assert.equal(seen.answers[name].status, name === 'declined' ? 402 : 200, seen.answers[name].text);
      seen.sentKeys[name] = mock.last.headers['idempotency-key'];
    }
  };
  await proxy.reload((config) => (config.tenants = TENANTS));
  await record(ANSWERED_TENANTS);
  await proxy.reload((config) => delete config.tenants);
  await record({ lookup: LOOKUP, ...ANSWERED });
  for (const [name, call] of Object.entries(DOUBTFUL)) {
    const before = mock.count;
    if (name === 'interrupted') {
      mock.script(hang());
      send(proxy, call).catch(() => {});
      await until(() => mock.count > before);
    } else {
      mock.script(reset());
      const id = assertUnknown(await send(proxy, call));
      if (name === 'resolved') await resolveAs(proxy, id, 'executed');
    }
    seen.sentKeys[name] = mock.requests[before].headers['idempotency-key'];
  }
  await proxy.kill();
  return { proxy, seen };
}

test('the file', async (t) => {
  const { proxy, seen } = await fill(t);
  const marks = ['application_id', 'user_version'].map((name) => `SELECT 'PRAGMA ${name} = ' || ${name} || ';' FROM pragma_${name}`);
  save('sql', execFileSync('sqlite3', [proxy.storeFile, ...marks, '.dump']));
  save('json', `${JSON.stringify(seen, null, 1)}\n`);
});

test('Redis', async (t) => {
  // jemalloc and libfaketime deadlock, so the C library's allocator goes ahead of it.
  Object.assign(process.env, env, { LD_PRELOAD: `${library}:libc.so.6` });
  const redis = await startRedis(t);
  await fill(t, { redis: { url: redis.url } });
  const lines = [];
  for (const key of (await redis.command('KEYS', '*:store:*')).sort()) {
    if (key.includes(':writer:')) continue;
    if ((await redis.command('TYPE', key)) === 'string') {
      lines.push(['SET', key, await redis.command('GET', key)]);
      continue;
    }
    const ranked = await redis.command('ZRANGE', key, 0, -1, 'WITHSCORES');
    for (let i = 0; i < ranked.length; i += 2) lines.push(['ZADD', key, ranked[i + 1], ranked[i]]);
  }
  const encoded = (word) => word.replace(/[^!-$&-~]/g, (byte) => `%${byte.charCodeAt(0).toString(16).padStart(2, '0')}`);
  save('redis', lines.map((words) => `${words.map(encoded).join(' ')}\n`).join(''));
});
