// A store that cannot be used refuses the side effects that need a record, and nothing else.
import { execFileSync } from 'node:child_process';
import { existsSync, readFileSync, readdirSync, renameSync, statSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { assertOwnError } from './support/calls.mjs';
import { assert, delayed, gate, startProxy, tempFolder, test, until } from './support/index.mjs';
import { assertRan, assertReplayOf, pay, receipts, startTools } from './support/tools.mjs';

const startBank = (t, options) => startTools(t, { bank: receipts() }, { repeat: 'never' }, options);
const storeOf = async (proxy) => (await proxy.status()).store;
const limitFiles = (proxy, size) => execFileSync('prlimit', ['--pid', String(proxy.pid), `--fsize=${size}:`]);

async function assertOnlyRecordsFail(proxy, bank, cause) {
  const before = bank.count;
  const refused = await pay(proxy, 'refused');
  assertOwnError(refused, 503, 'STORE_UNAVAILABLE');
  assert.match(refused.json.error.message, cause);
  assert.equal(bank.count, before);
  assertRan(await proxy.request('/balance'));
  assert.match((await storeOf(proxy)).problem, cause);
  assert.equal(await proxy.metric('store_failing'), 1);
}

/** A stopped daemon whose store holds one answer. */
async function usedStore(t) {
  const stage = await startBank(t);
  const first = await pay(stage.proxy, 'first');
  await stage.proxy.stop();
  return { ...stage, first, file: stage.proxy.storeFile, bytes: readFileSync(stage.proxy.storeFile) };
}

test('the store is made on first use, for its owner alone', async (t) => {
  const path = join(tempFolder(t), 'new/folder/records.db');
  const { proxy } = await startBank(t, { config: { store: { path } } });
  assertRan(await proxy.request('/balance'));
  assert.deepEqual((await proxy.admin('/escalations')).json.escalations, []);
  assert.deepEqual([existsSync(dirname(path)), (await storeOf(proxy)).state], [false, 'unused']);
  assertRan(await pay(proxy, 'first'));
  assert.equal(statSync(dirname(path)).mode & 0o777, 0o700);
  assert.deepEqual(readdirSync(dirname(path)).map((name) => statSync(join(dirname(path), name)).mode & 0o777), [0o600, 0o600, 0o600]);
  assert.match((await proxy.cli('status')).stdout, /The store holds 0\.1 of 1024 MiB/);
});

test('a full disk loses no result, and the store recovers by itself', async (t) => {
  const { proxy, bank } = await startBank(t);
  const answered = gate();
  bank.script(delayed(answered, receipts()), receipts());
  const underWay = pay(proxy, 'under-way');
  await until(() => bank.count === 1);
  limitFiles(proxy, 1024);
  answered.open();
  const result = await underWay;
  await assertOnlyRecordsFail(proxy, bank, /disk is full/);
  assert.match((await proxy.cli('status')).stdout, /The store cannot be used: its disk is full/);

  limitFiles(proxy, 'unlimited');
  await until(async () => (await storeOf(proxy)).state === 'ok');
  assertReplayOf(await pay(proxy, 'under-way'), result);
  assertRan(await pay(proxy, 'refused'));
});

test('a second daemon finds the store locked, and takes over when the first has gone', async (t) => {
  const { proxy, bank } = await startBank(t);
  const first = await pay(proxy, 'first');
  const config = JSON.parse(readFileSync(proxy.configFile, 'utf8'));
  const second = await startProxy(t, config, { env: { STATE_DIRECTORY: proxy.stateDirectory } });
  assert.match(second.stderr, /warning: the store .* locked/);
  await assertOnlyRecordsFail(second, bank, /locked/);
  await proxy.stop();
  assertReplayOf(await pay(second, 'first'), first);
});

for (const [where, from] of [['header', 0], ['pages', 4096]]) {
  test(`a store with damaged ${where} is refused until a backup takes its place`, async (t) => {
    const { proxy, bank, first, file, bytes } = await usedStore(t);
    writeFileSync(file, Buffer.from(bytes).fill(0xa5, from));
    const next = await proxy.restart();
    assert.match(next.stderr, /warning: the store .* damaged/);
    await assertOnlyRecordsFail(next, bank, /damaged/);
    const { status, json } = await next.admin('/escalations');
    assert.deepEqual([status, json.error.code], [503, 'STORE_UNAVAILABLE']);
    writeFileSync(`${file}.backup`, bytes);
    renameSync(`${file}.backup`, file);
    assertReplayOf(await pay(next, 'first'), first);
  });
}

test('a store from a newer version is refused, and stays as it was', async (t) => {
  const { proxy, bank, file, bytes } = await usedStore(t);
  const USER_VERSION_OFFSET = 60;
  bytes.writeUInt32BE(2, USER_VERSION_OFFSET);
  writeFileSync(file, bytes);
  const next = await proxy.restart();
  await assertOnlyRecordsFail(next, bank, /newer version/);
  await next.stop();
  assert.ok(readFileSync(file).equals(bytes));
  assert.equal(readdirSync(proxy.stateDirectory).length, 1);
});

test('start-up warns of a folder that cannot be written', async (t) => {
  // A file in the folder's place stops root too.
  const path = join(tempFolder(t, { taken: '' }), 'taken/store.db');
  const { proxy, bank } = await startBank(t, { config: { store: { path } } });
  assert.match(proxy.stderr, /warning: the store .*taken\/store\.db cannot be used: .* cannot be written/);
  await assertOnlyRecordsFail(proxy, bank, /cannot be written/);
});
