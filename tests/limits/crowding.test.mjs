// Slow and idle clients hold every connection that they can get, and the admin port still answers.
import { execFileSync } from 'node:child_process';
import { readdirSync } from 'node:fs';
import net from 'node:net';
import { assertOwnError, assertServed, runMany } from '../e2e/support/calls.mjs';
import { assert, cleanUp, connect, sleep, test, until } from '../e2e/support/index.mjs';
import { MIB, head } from '../e2e/support/sockets.mjs';
import { startCapped } from './support/capped.mjs';

const CROWD = 150; // more than either port will take, or will tell that it has no room

const trickling = (start) => (socket) => {
  socket.write(start);
  const timer = setInterval(() => socket.write('x'), 200);
  socket.on('close', () => clearInterval(timer));
};

const HABITS = {
  'say nothing': () => {},
  'stay after an answer': (socket) => socket.write(head('GET /healthz')),
  'trickle a head': trickling('GET /healthz HTTP/1.1\r\nX: '),
  'trickle a body': trickling(head('POST /reload', 'Content-Length: 60000')),
  'trickle after a refusal': trickling('nonsense\r\n\r\n'),
  'read no answer': (socket) => socket.pause().write(head('GET /dashboard/situation.js').repeat(100)),
};

/** Opens CROWD connections with this habit, and another whenever one is closed. */
async function crowd(t, url, habit) {
  const sockets = new Set();
  let opened = 0;
  let over = false;
  const join = () => {
    if (over) return;
    const socket = net.connect({ port: new URL(url).port, host: '127.0.0.1', allowHalfOpen: habit === HABITS['trickle after a refusal'] });
    sockets.add(socket.resume());
    socket.on('connect', () => habit(socket, opened++)).on('error', () => {});
    socket.on('close', () => join(sockets.delete(socket)));
  };
  const leave = () => {
    over = true;
    sockets.forEach((socket) => socket.destroy());
  };
  cleanUp(t, leave);
  for (let i = 0; i < CROWD; i++) join();
  await until(() => opened >= CROWD);
  return leave;
}

async function assertAdminAnswers(proxy) {
  for (const path of ['/healthz', '/status', '/metrics']) {
    const began = performance.now();
    assert.equal((await proxy.admin(path)).status, 200);
    assert.ok(performance.now() - began < 8000, 'it answered only once the crowd had timed out');
  }
}

for (const [name, habit] of Object.entries(HABITS)) {
  test(`the admin port answers while crowds on both ports ${name}`, async (t) => {
    const { proxy } = await startCapped(t, { descriptors: 200 });
    const leavers = [await crowd(t, proxy.url, habit), await crowd(t, proxy.adminUrl, habit)];
    await assertAdminAnswers(proxy);
    await proxy.reload();

    leavers.forEach((leave) => leave());
    await until(async () => (await proxy.request('/')).status === 200);
  });
}

test("a crowd on the admin port costs the proxy's clients nothing, and one on the proxy's port gets them a 503", async (t) => {
  const { proxy } = await startCapped(t, { descriptors: 200 });
  await crowd(t, proxy.adminUrl, HABITS['say nothing']);
  assertServed(await proxy.request('/'), 'a');
  await crowd(t, proxy.url, HABITS['say nothing']);
  assertOwnError(await proxy.request('/'), 503, 'OVERLOADED');
});

test('the admin port answers through a crowd when no descriptor is left', async (t) => {
  const { proxy } = await startCapped(t);
  execFileSync('prlimit', [`--pid=${proxy.pid}`, `--nofile=${readdirSync(`/proc/${proxy.pid}/fd`).length}:`]);
  await crowd(t, proxy.adminUrl, HABITS['say nothing']);
  await assertAdminAnswers(proxy);
});

test('the admin port answers while clients leave 40 MiB of its pages unread', async (t) => {
  const routes = Array.from({ length: 500 }, (_, i) => ({ path: `/${'x'.repeat(50)}${i}`, to: ['a'] }));
  const { proxy } = await startCapped(t, { config: { routes } });
  const { body } = await proxy.admin('/metrics');
  for (let unread = 0; unread < 40 * MIB; unread += body.length) {
    const client = await connect(t, proxy.adminUrl);
    client.socket.once('data', () => client.socket.pause());
    await client.write(head('GET /metrics'));
    assert.match(await until(() => client.text), /^HTTP\/1.1 200/);
  }
  await assertAdminAnswers(proxy);
});

test('ten times as many prompt clients as the admin port has connections are all served', async (t) => {
  const { proxy } = await startCapped(t);
  for (const { status } of await runMany(320, 320, () => proxy.admin('/healthz'))) assert.equal(status, 200);
});

test('the admin port keeps 32 silent connections, and one of them makes way for one more', async (t) => {
  const { proxy } = await startCapped(t);
  const clients = await runMany(32, 1, () => connect(t, proxy.adminUrl));
  await sleep(300); // none may close of its own accord
  assert.ok(clients.every(({ closed }) => !closed));
  assert.equal((await proxy.admin('/healthz')).status, 200);
  // Their ages are known to a tick of the system's clock, so it need not be the first.
  await until(() => clients.some(({ closed }) => closed));
  assert.equal(clients.filter(({ closed }) => closed).length, 1);
});
