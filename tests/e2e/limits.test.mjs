// Clients at and past each limit: a quick, clear refusal, while other calls go on.
import { execFileSync } from 'node:child_process';
import { readFileSync, readdirSync } from 'node:fs';
import http from 'node:http';
import { assertOwnError, assertServed, runMany } from './support/calls.mjs';
import {
  assert, cleanUp, connect, delayed, gate, reply, sleep, startChain, startProxy, startUpstream, stream,
  test, until,
} from './support/index.mjs';
import {
  MIB, assertGrowsLessThan, assertRefusal, converse, echo, head, plateau, tool,
} from './support/sockets.mjs';

const CLOSE = 'Connection: close';
const CHUNKED = 'Transfer-Encoding: chunked';
const limited = (limits, options) => tool({ limits }, options);

function* forever(block) {
  for (;;) yield block;
}

/** Asks the system, since a socket that is not being read notices nothing. */
function isConnected(localPort, remotePort) {
  const hex = (port) => port.toString(16).padStart(4, '0');
  return new RegExp(`:${hex(localPort)} \\w+:${hex(remotePort)} 01`, 'i').test(readFileSync('/proc/net/tcp', 'utf8'));
}

/** Keeps writing piece, each time after a pause, until an answer comes. */
async function trickle(client, piece, pauseMs) {
  while (!client.text && !client.closed) await Promise.all([client.write(piece), sleep(pauseMs)]);
  return client.waitForClose();
}

test('a head at limits.headers passes, and one byte more is a 431', async (t) => {
  const { proxy, a } = await startChain(t, { a: echo }, tool());
  const sized = (size) => head('GET /', CLOSE, `X: ${'x'.repeat(size - head('GET /', CLOSE, 'X: ').length)}`);
  assert.match(await converse(t, proxy.url, sized(65_536)), /<GET \/ >$/);
  assert.ok(a.last.headers.x.length > 65_000);
  for (const text of [sized(65_537), `GET /${'x'.repeat(MIB)}`])
    assertRefusal(await converse(t, proxy.url, text), 431, 'TOO_LARGE', /limits\.headers/);
  assertRefusal(await converse(t, proxy.url, head('GET /', ...Array(256).fill('X: 1'))), 431, 'TOO_LARGE', /256/);
  assert.equal(a.count, 1);
});

test('a body past limits.body is refused before it is sent, and the refusal outlives the upload', async (t) => {
  const { proxy, a } = await startChain(t, { a: echo }, limited({ body: '1KiB' }));
  for (const text of [
    head('POST /', 'Content-Length: 1025'),
    head('POST /', 'Content-Length: 1025', 'Expect: 100-continue'),
    head('POST /', 'Content-Length: 9223372036854775807'),
    `${head('POST /', CHUNKED)}400\r\n${'x'.repeat(1024)}\r\n1\r\n`,
  ]) {
    assertRefusal(await converse(t, proxy.url, text), 413, 'TOO_LARGE', /limits\.body/);
  }
  // Many clients read nothing until they have written it all.
  const client = await connect(t, proxy.url);
  client.socket.pause();
  await client.write(head('POST /', `Content-Length: ${16 * MIB}`) + 'x'.repeat(16 * MIB));
  client.socket.resume();
  assertRefusal(await client.waitForClose(), 413, 'TOO_LARGE');
  assert.deepEqual([client.error, a.count], [undefined, 0]);
});

test("a refusal is in the envelope of the client's API", async (t) => {
  const config = { limits: { body: '1KiB', headers: '2KiB' } };
  const { proxy } = await startChain(t, { a: echo }, { api: 'anthropic', config });
  const big = 'x'.repeat(4096);
  for (const [result, status] of [
    [await proxy.call('anthropic', { system: big }), 413],
    [await proxy.call('anthropic', {}, { headers: { big } }), 431],
  ]) {
    assert.deepEqual([result.status, result.json.type, result.json.error.code], [status, 'error', 'TOO_LARGE']);
  }
});

test('chunk framing without end is cut off', async (t) => {
  const { proxy } = await startChain(t, { a: echo }, tool());
  for (const start of ['', '1;', '0\r\nX: ']) {
    const client = await connect(t, proxy.url);
    await client.write(head('POST /', CHUNKED) + start);
    assertRefusal(await trickle(client, '0'.repeat(50_000), 1), 431, 'TOO_LARGE');
  }
});

test('a client that is silent or trickles runs out of time, and one that is merely slow does not', async (t) => {
  const { proxy, a } = await startChain(t, { a: echo }, limited({ client_timeout: '1s' }));
  const late = async (start, piece) => {
    const client = await connect(t, proxy.url);
    await client.write(start);
    assertRefusal(await trickle(client, piece, 50), 408, 'BAD_REQUEST', /limits\.client_timeout/);
  };
  const slow = async () => {
    const client = await connect(t, proxy.url);
    await client.write(head('POST /slow', 'Content-Length: 40000', CLOSE));
    for (let i = 0; i < 40; i++) await Promise.all([client.write('x'.repeat(1000)), sleep(40)]);
    assert.match(await client.waitForClose(), /^HTTP\/1.1 200/);
  };
  await Promise.all([
    late('GET / HTTP/1.1\r\nX: ', 'x'),
    late(head('POST /', 'Content-Length: 100000'), 'x'),
    late(`${head('POST /', 'Content-Length: 100000')}${'x'.repeat(99_999)}`, ''),
    late(`${head('POST /', CHUNKED)}1;`, 'x'),
    converse(t, proxy.url, '').then((text) => assert.equal(text, '')),
    converse(t, proxy.url, head('GET /kept')).then((text) => assert.match(text, /<GET \/kept >$/)),
    slow(),
  ]);
  assert.equal(a.count, 2);
});

for (const tls of [false, true]) {
  test(`a client that stops reading is dropped with its upstream, over ${tls ? 'TLS' : 'plain HTTP'}`, async (t) => {
    const steps = [stream(forever(Buffer.alloc(MIB / 4))), reply(200, Buffer.alloc(7 * MIB)), echo];
    const { proxy, a } = await startChain(t, { a: steps }, limited({ client_timeout: '1s' }, { tls }));
    const stall = async (path) => {
      const incoming = (await proxy.open(path)).on('error', () => {});
      const closed = new Promise((resolve) => incoming.on('close', resolve));
      return { incoming, closed, port: incoming.socket.localPort };
    };
    const clients = [await stall('/live'), await stall('/held')];
    assertServed(await proxy.request('/other'), 'a');
    await until(() => a.requests[0].connection.closed);
    for (const { incoming, closed, port } of clients) {
      await until(() => !isConnected(port, proxy.port));
      incoming.resume();
      await closed;
      assert.equal(incoming.complete, false);
    }
  });
}

test('what a client sends during an answer is left unread', async (t) => {
  const { proxy, a } = await startChain(t, { a: stream(['first'], { end: 'hang' }) }, tool());
  const client = await connect(t, proxy.url);
  await client.write(head('GET /'));
  await client.waitFor('first');
  let sent = 0;
  const flood = () => client.socket.write(Buffer.alloc(MIB / 4), (error) => error ?? flood(sent++));
  flood();
  assert.ok((await plateau(() => sent + 1)) < 128);
  client.socket.resetAndDestroy();
  await until(() => a.last.connection.closed);
});

test('past limits.memory large bodies get 503, small calls go on, and the memory comes back', async (t) => {
  const release = gate();
  const step = (request, response) =>
    request.path === '/big' ? release.then(() => response.end()) : echo(request, response);
  const { proxy, a } = await startChain(t, { a: step }, limited({ memory: '16MiB' }));
  const upload = (size) => proxy.request('/big', { body: Buffer.alloc(size) });
  await proxy.request('/small');
  await assertGrowsLessThan(proxy, 24 * MIB, async () => {
    const refused = [];
    const uploads = runMany(20, 20, async () => {
      const result = await upload(3 * MIB);
      if (result.status !== 200) refused.push(result);
    });
    await until(() => refused.length + a.count - 1 === 20);
    assert.ok(refused.length >= 16 && refused.length < 20, `${refused.length} were refused`);
    for (const result of refused) assertOwnError(result, 503, 'OVERLOADED');
    assertServed(await proxy.request('/small', { body: Buffer.alloc(100_000) }), 'a');
    release.open();
    await uploads;
  });
  assertServed(await upload(13 * MIB), 'a');
  assertOwnError(await upload(15 * MIB), 413, 'TOO_LARGE');
});

test('at limits.connections an idle connection makes way, and else the newcomer gets 503', async (t) => {
  const release = gate();
  const { proxy, a } = await startChain(t, { a: [echo, delayed(release, echo)] }, limited({ connections: 3 }));
  const idle = await connect(t, proxy.url);
  await idle.write(head('GET /idle'));
  await idle.waitFor('>');
  const calls = runMany(3, 3, () => proxy.request('/busy'));
  await until(() => a.count === 4);
  await idle.waitForClose();

  for (const text of [head('GET /'), head('POST /', 'Content-Length: 9', 'Expect: 100-continue'), ''])
    assertRefusal(await converse(t, proxy.url, text), 503, 'OVERLOADED', /limits\.connections/);
  assert.equal((await proxy.admin('/healthz')).status, 200);
  release.open();
  for (const result of await calls) assertServed(result, 'a');
  await until(async () => (await proxy.request('/')).status === 200);
});

async function startWithDescriptors(t, step, wrapper, connections = 1000) {
  const a = await startUpstream(t, step);
  const config = { workers: 1, limits: { connections }, upstreams: { a: { url: a.url, api: 'http' } } };
  const proxy = await startProxy(t, config, { wrapper });
  return { a, proxy, order: (options) => proxy.request('/a/orders', { body: 'an order', ...options }) };
}

/** Takes descriptors from a running daemon, which has planned with many more. */
function leaveDescriptors({ pid }, count) {
  const open = readdirSync(`/proc/${pid}/fd`);
  let lowestFree = 0;
  while (open.includes(String(lowestFree))) lowestFree++;
  execFileSync('prlimit', [`--pid=${pid}`, `--nofile=${lowestFree + count}:`]);
}

for (const known of [true, false]) {
  test(`with ${known ? 'few descriptors' : 'descriptors running out'}, the excess gets 503 and the rest go on`, async (t) => {
    const release = gate();
    const wrapper = known ? ['prlimit', '--nofile=80'] : [];
    const { proxy, a, order } = await startWithDescriptors(t, delayed(release, echo), wrapper, known ? 'auto' : 1000);
    const served = [];
    const refused = [];
    const call = () => order().then((result) => (result.status === 200 ? served : refused).push(result));
    const early = call();
    await until(() => a.count === 1);
    if (!known) leaveDescriptors(proxy, 20);
    const calls = runMany(100, 100, call);
    await until(() => refused.length + a.count === 101);
    assert.ok(refused.length >= 80);
    for (const result of refused) {
      assertOwnError(result, 503, 'OVERLOADED');
      assert.match(result.json.error.message, /ulimit|file descriptors/);
      assert.equal(result.json.error.request_id, result.id);
    }
    assert.equal(await proxy.breaker('a'), 'closed');

    release.open();
    await Promise.all([early, calls]);
    assert.equal(served.length, a.count);
    await until(async () => (await order()).status === 200);
  });
}

test('with few descriptors, idle connections on either side never cost a call', async (t) => {
  const { order } = await startWithDescriptors(t, echo, ['prlimit', '--nofile=64']);
  for (let i = 0; i < 80; i++) {
    const agent = new http.Agent({ keepAlive: true });
    cleanUp(t, () => agent.destroy());
    assertServed(await order({ agent }), 'a');
  }
});

test('with no descriptor left at all, a client is told so and the admin port still answers', async (t) => {
  const { proxy, order } = await startWithDescriptors(t, echo);
  leaveDescriptors(proxy, 0);
  for (let i = 0; i < 10; i++) {
    assertOwnError(await order(), 503, 'OVERLOADED');
    assert.equal((await proxy.admin('/healthz')).status, 200);
  }
  leaveDescriptors(proxy, 100);
  assertServed(await order(), 'a');
});
