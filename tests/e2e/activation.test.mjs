// Sockets that are bound for the daemon, as by a systemd socket unit.
import { once } from 'node:events';
import { openSync, closeSync } from 'node:fs';
import { Worker } from 'node:worker_threads';
import { assertServed } from './support/calls.mjs';
import {
  answer, assert, cleanUp, connect, request, runCli, startProxy, startUpstream, test, until, upstreamConfig,
  writeConfig,
} from './support/index.mjs';
import { echo, head } from './support/sockets.mjs';

const HOLDER = `
  const { parentPort, workerData } = require('node:worker_threads');
  const server = require('node:net').createServer().listen(0, workerData.host, () => {
    parentPort.postMessage({ fd: server._handle.fd, port: server.address().port });
    Atomics.wait(workerData.released, 0, 0);
    server.close();
  });`;

/** A listening socket on which the test itself never accepts: {fd, url}. */
async function holdSocket(t, host = '127.0.0.1') {
  const released = new Int32Array(new SharedArrayBuffer(4));
  const holder = new Worker(HOLDER, { eval: true, workerData: { host, released } });
  cleanUp(t, () => {
    Atomics.store(released, 0, 1);
    Atomics.notify(released, 0);
  });
  const [{ fd, port }] = await once(holder, 'message');
  return { fd, url: `http://${host}:${port}` };
}

/** Options that pass sockets, given as {name: {fd}}. */
const passing = (sockets) => ({
  descriptors: Object.values(sockets).map(({ fd }) => fd),
  env: { LISTEN_FDS: Object.keys(sockets).length, LISTEN_FDNAMES: Object.keys(sockets).join(':') },
  wrapper: ['sh', '-c', 'LISTEN_PID=$$ exec "$@"', 'sh'],
});

test('with inherited sockets, a restart under load refuses no connection', async (t) => {
  const [a, admin, port] = await Promise.all([startUpstream(t, echo), holdSocket(t), holdSocket(t)]);
  const config = { upstreams: { a: upstreamConfig('a', a, { api: 'http' }) } };
  const start = () => startProxy(t, config, passing({ admin, 'breakwater.socket': port }));
  const first = await start();
  assert.deepEqual([first.url, first.adminUrl], [port.url, admin.url]);
  await first.reload();
  assert.equal((await first.admin('/config')).json.listen, new URL(port.url).host);

  let served = 0;
  let wanted = Infinity;
  const keepCalling = async () => {
    for (; served < wanted; served++) assertServed(await request(port.url, '/a', { body: 'an order' }), 'a', 1);
  };
  const clients = Promise.all(Array.from({ length: 4 }, keepCalling));
  await until(() => served >= 20);
  await first.stop();
  const meanwhile = await connect(t, port.url);
  await meanwhile.write(head('GET /a/meanwhile'));
  wanted = served + 20;
  await start();
  await meanwhile.waitFor('<GET /meanwhile >');
  await clients;
  assert.equal(a.count, served + 1);
});

test('exposure is judged by the address that is inherited, not by the file', async (t) => {
  const upstreams = { a: upstreamConfig('a', await startUpstream(t, answer())) };
  const everywhere = await holdSocket(t, '0.0.0.0');
  for (const [name, reason] of [['proxy', /anyone who can reach 0\.0\.0\.0:/], ['admin', /set admin\.token/]]) {
    const { status, stderr } = await runCli(['-c', writeConfig(t, { upstreams })], passing({ [name]: everywhere }));
    assert.equal(status, 2);
    assert.match(stderr, reason);
  }
  const proxy = await startProxy(t, { upstreams, listen: '0.0.0.0:0' }, passing({ proxy: await holdSocket(t) }));
  assert.match(proxy.url, /127\.0\.0\.1/);
});

test('sockets that cannot be served are refused in words', async (t) => {
  const file = { fd: openSync('/dev/null') };
  cleanUp(t, () => closeSync(file.fd));
  const cases = [
    [{ file }, /not a listening TCP port/],
    [{ one: await holdSocket(t), two: await holdSocket(t) }, /more than one socket for the proxy's port/],
  ];
  for (const [sockets, reason] of cases) {
    const { status, stderr } = await runCli(['-c', writeConfig(t, {})], passing(sockets));
    assert.equal(status, 2);
    assert.match(stderr, reason);
  }
});
