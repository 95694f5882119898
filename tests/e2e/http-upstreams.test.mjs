// HTTP as upstreams speak it, well or badly, and the connections that carry it.
import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import net from 'node:net';
import { brotliCompressSync, constants, createGzip, deflateSync, gzipSync } from 'node:zlib';
import { NO_BREAKER, assertOwnError, assertServed, attemptsOf, runMany } from './support/calls.mjs';
import {
  answer, assert, certificates, connect, delayed, gate, raw, reply, sampleAnswer, sampleStream, startChain,
  startProxy, startUpstream, stream, test, until,
} from './support/index.mjs';
import { MIB, NEEDS_IPV6, assertGrowsLessThan, deafPort, echo, head, listen, plateau, tool } from './support/sockets.mjs';

const OK = 'HTTP/1.1 200 OK\r\n';
const CHUNKED = `${OK}Transfer-Encoding: chunked\r\n\r\n`;
const ONCE = { retry: { attempts: 1 }, breaker: NO_BREAKER };
const packedAs = (coding) => ({ 'content-type': 'application/json', 'content-encoding': coding });

/** A step that sends start, and then piece for as long as the connection lasts. */
const endless = (start, piece) => async ({ connection }) => {
  const block = piece.repeat(65_536 / piece.length);
  connection.socket.write(start);
  while (connection.socket.writable) await new Promise((resolve) => connection.socket.write(block, resolve));
};

test('unusual answers that are still clear are understood', async (t) => {
  const { proxy, a } = await startChain(t, { a: echo }, tool({}, ONCE));
  for (const text of [
    'HTTP/1.0 200 OK\r\nX: a b\r\n\r\nhello',
    'HTTP/1.1 200\nX:a b\nContent-Length:5\n\nhello',
    `HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Early Hints\r\nX: early\r\n\r\n${OK}X: a b\r\n\r\nhello`,
    `${OK}X: a\r\n\tb\r\nContent-Length: 5\r\nContent-Length: 5\r\n\r\nhello`,
    `${OK}X: a b\r\nTransfer-Encoding: chunked\r\n\r\n2;x=y\r\nhe\r\n3\r\nllo\r\n0\r\nX: late\r\n\r\n`,
    `${OK}X: a b\r\nContent-Length: 2\r\nTransfer-Encoding: chunked\r\n\r\n5\r\nhello\r\n0\r\n\r\n`,
  ]) {
    a.script(raw(text));
    const result = await proxy.request('/');
    assert.deepEqual([result.status, result.headers.x, result.text], [200, 'a b', 'hello'], text);
  }
});

test("bytes behind an answer never become the next call's answer", async (t) => {
  let text;
  let last;
  const server = net.createServer({ noDelay: true }, (socket) => socket.on('data', () => (last = socket).write(text)));
  const url = `http://127.0.0.1:${await listen(t, server)}`;
  const proxy = await startProxy(t, { workers: 1, upstreams: { a: { url, api: 'http' } } });
  const assertAnswered = async (next) => {
    text = next;
    const result = await proxy.request('/a/x');
    assertServed(result, 'a', 1);
    assert.equal(result.text, 'hi');
  };
  const extra = `${OK}Content-Length: 5\r\n\r\nextra`;
  for (const hi of [`${OK}Content-Length: 2\r\n\r\nhi`, `${CHUNKED}2\r\nhi\r\n0\r\n\r\n`]) {
    await assertAnswered(hi + extra);
    await assertAnswered(hi);
    await new Promise((resolve) => last.write(extra, resolve));
    await assertAnswered(hi);
    await new Promise((resolve) => last.end('HTTP/1.1 408 Request Timeout\r\n\r\n', resolve));
    await assertAnswered(hi);
  }
});

test('garbage, and heads without end, fail the attempt at once', async (t) => {
  const { proxy, a } = await startChain(t, { a: echo, b: echo }, tool({}, ONCE));
  const andWait = (text) => raw(text, { end: 'hang' });
  const cases = {
    'another protocol': andWait('SSH-2.0-OpenSSH\r\n'),
    'binary': andWait(Buffer.alloc(100, 0xfe)),
    'no status': andWait('HTTP/1.1 abc\r\n\r\n'),
    'a status below 100': andWait('HTTP/1.1 042 Odd\r\n\r\n'),
    'an upgrade': andWait('HTTP/1.1 101 Switching Protocols\r\nUpgrade: other\r\n\r\n'),
    'two lengths': andWait(`${OK}Content-Length: 1\r\nContent-Length: 2\r\n\r\nab`),
    'a negative length': andWait(`${OK}Content-Length: -1\r\n\r\n`),
    'an unknown framing': andWait(`${OK}Transfer-Encoding: gzip\r\n\r\n`),
    'no colon': andWait(`${OK}nonsense\r\n\r\n`),
    'a bare CR': andWait(`${OK}X: a\rSet-Cookie: b\r\nContent-Length: 0\r\n\r\n`),
    'a NUL': andWait(`${OK}X: a\0b\r\nContent-Length: 0\r\n\r\n`),
    'a bad chunk size': andWait(`${CHUNKED}zz\r\n`),
    'a long chunk': andWait(`${CHUNKED}1\r\nabc\r\nxyz\r\n`),
    '257 fields': andWait(`${OK}${'X: 1\r\n'.repeat(257)}\r\n`),
    'an endless line': endless(`${OK}X: `, 'x'),
    'endless fields': endless(OK, 'X: 123\r\n'),
    'endless interim heads': endless('', 'HTTP/1.1 102 Processing\r\n\r\n'),
    'endless trailers': endless(`${CHUNKED}0\r\n`, 'X: 123\r\n'),
    'an endless trailer': endless(`${CHUNKED}0\r\nX: `, 'x'),
  };
  for (const [what, step] of Object.entries(cases)) {
    a.script(step);
    const result = await proxy.request('/', { headers: { 'breakwater-deadline': '10s' } });
    assert.deepEqual(await attemptsOf(proxy, result), ['a invalid_answer', 'b ok'], what);
    await until(() => a.last.connection.closed, `the connection to close after ${what}`);
  }
});

test('a body that stops short is retried while it is held, and breaks the connection after', async (t) => {
  const { proxy, a } = await startChain(t, { a: echo, b: echo }, tool({}, ONCE));
  for (const text of [`${OK}Content-Le`, `${OK}Content-Length: 5\r\n\r\nhell`, `${CHUNKED}2\r\nhi\r\n`]) {
    a.script(raw(text));
    assert.deepEqual(await attemptsOf(proxy, await proxy.request('/')), ['a reset', 'b ok'], text);
  }
  a.script(raw(`${OK}Content-Length: ${10 * MIB}\r\n\r\n${'x'.repeat(9 * MIB)}`));
  const result = await proxy.request('/');
  assert.deepEqual([result.status, result.complete, result.body.length], [200, false, 9 * MIB]);
});

test('each compression is undone, and a cut or damaged one is a failed attempt', async (t) => {
  const { proxy, a } = await startChain(t, { a: answer(), b: answer() }, ONCE);
  const body = JSON.stringify(sampleAnswer('chat', { text: 'word '.repeat(20_000) }));
  const brotli = (text) => brotliCompressSync(text, { params: { [constants.BROTLI_PARAM_QUALITY]: 1 } });
  for (const [coding, pack] of Object.entries({ gzip: gzipSync, deflate: deflateSync, br: brotli })) {
    const packed = pack(body);
    const answers = [packed, packed.subarray(0, -1), Buffer.alloc(100, 0xff)];
    a.script(answers.map((bytes) => reply(200, bytes, packedAs(coding))));
    const whole = await proxy.call();
    assert.deepEqual([whole.text === body, whole.headers['content-encoding']], [true, undefined]);
    assert.deepEqual(await attemptsOf(proxy, await proxy.call()), ['a reset', 'b ok']);
    assert.deepEqual(await attemptsOf(proxy, await proxy.call()), ['a invalid_answer', 'b ok']);
  }
});

test('a decompressed answer loses the digests of its compressed bytes, and a plain one keeps them', async (t) => {
  const digests = { 'content-md5': 'AAAA', 'content-digest': 'sha-256=:AAAA:' };
  const steps = [
    reply(200, gzipSync('{}'), { ...packedAs('gzip'), ...digests }),
    reply(200, '{}', { ...packedAs('identity'), ...digests }),
  ];
  const { proxy } = await startChain(t, { a: steps }, tool());
  for (const kept of [[], Object.keys(digests)]) {
    const { text, headers } = await proxy.request('/');
    assert.deepEqual([text, Object.keys(digests).filter((name) => headers[name])], ['{}', kept]);
  }
});

test('a gzipped stream is relayed as it comes', async (t) => {
  const { opening, content, closing, all } = sampleStream('chat');
  const gzip = createGzip({ flush: constants.Z_SYNC_FLUSH });
  const { proxy } = await startChain(t, { a: stream(gzip, { headers: { 'content-encoding': 'gzip' } }) });
  gzip.write([...opening, ...content].join(''));
  const incoming = await proxy.open('/v1/chat/completions', { body: { model: 'm', messages: [], stream: true } });
  let text = '';
  incoming.on('data', (chunk) => (text += chunk));
  await until(() => text.endsWith(content.at(-1)));
  gzip.end(closing.join(''));
  await once(incoming, 'end');
  assert.equal(text, all.join(''));
});

// A gibibyte in about a megabyte: gzip members may follow one another.
const bomb = (start) => Buffer.concat([gzipSync(start), ...Array(1024).fill(gzipSync(Buffer.alloc(MIB, 'x')))]);

test('an answer without end and a compression bomb are dropped within limits.memory', async (t) => {
  const config = { limits: { memory: '16MiB' } };
  const { proxy, a } = await startChain(t, { a: answer(), b: answer() }, { ...ONCE, config });
  await proxy.call();
  await assertGrowsLessThan(proxy, 20 * MIB, async () => {
    for (const step of [endless(`${OK}\r\n{"id":"`, 'x'), reply(200, bomb('{"id":"'), packedAs('gzip'))]) {
      a.script(step);
      assert.deepEqual(await attemptsOf(proxy, await proxy.call()), ['a invalid_answer', 'b ok']);
    }
  });
  await until(() => a.requests[1].connection.closed);
});

test("a tool's compression bomb is unpacked no faster than the client reads", async (t) => {
  const { proxy } = await startChain(t, { a: [echo, reply(200, bomb(''), packedAs('gzip')), echo] }, tool());
  await proxy.request('/');
  await assertGrowsLessThan(proxy, 20 * MIB, async () => {
    const incoming = await proxy.open('/');
    await plateau(() => incoming.socket.bytesRead);
    assertServed(await proxy.request('/other'), 'a');
    let count = 0;
    for await (const chunk of incoming) if ((count += chunk.length) > 40 * MIB) break;
    await proxy.waitForLog({ outcome: 'cancelled' });
  });
});

test('an answer that pauses in its first read on a reused connection is not cut', async (t) => {
  // The first piece unpacks to more than one turn gives out, and the rest is left in the socket.
  const body = Buffer.concat([gzipSync(Buffer.alloc(MIB, 'x')), gzipSync(Buffer.alloc(MIB / 4, 'y'), { level: 0 })]);
  const whole = Buffer.concat([Buffer.from(`${OK}Content-Encoding: gzip\r\nContent-Length: ${body.length}\r\n\r\n`), body]);
  const server = net.createServer({ noDelay: true }, (socket) => socket.on('data', () => socket.write(whole)));
  const url = `http://127.0.0.1:${await listen(t, server)}`;
  // With a lower priority, on this process's one core, the proxy makes way between sending and reading.
  const cores = (...args) => execFileSync('taskset', ['-cp', ...args, `${process.pid}`], { encoding: 'utf8' });
  const allowed = cores().trim().split(' ').at(-1);
  cores(`${parseInt(allowed)}`);
  t.after(() => cores(allowed));
  const proxy = await startProxy(t, { workers: 1, upstreams: { a: { url, api: 'http', key: 'dummy-key' } } }, { wrapper: ['nice', '-n', '3'] });
  for (let call = 0; call < 40; call++) {
    const result = await proxy.request('/a/x');
    assert.deepEqual([result.headers['breakwater-attempts'], result.body.length], ['1', 1.25 * MIB]);
  }
});

test('an upstream that refuses an upload halfway is heard, whether or not it hangs up', async (t) => {
  const refusal = 'HTTP/1.1 413 Too Large\r\nContent-Length: 7\r\n\r\ntoo big';
  let refuse;
  const server = net.createServer((socket) => socket.once('data', () => refuse(socket.pause())));
  const url = `http://127.0.0.1:${await listen(t, server)}`;
  const proxy = await startProxy(t, { upstreams: { a: { url, api: 'http' } } });
  for (refuse of [(socket) => socket.write(refusal), (socket) => socket.end(refusal)]) {
    const result = await proxy.request('/a/file', { body: Buffer.alloc(16 * MIB) });
    assert.deepEqual([result.status, result.text], [413, 'too big']);
  }
});

test('a request that dies on a pooled connection is sent again only as a counted attempt', async (t) => {
  const all = gate();
  const { proxy, a } = await startChain(t, { a: delayed(all, echo) }, tool({}, { breaker: NO_BREAKER }));
  const warming = runMany(6, 6, () => proxy.request('/warm'));
  await until(() => a.count === 6);
  all.open();
  await warming;
  a.script(raw(''));
  const result = await proxy.request('/dies');
  assertOwnError(result, 503, 'TOOL_UNAVAILABLE');
  const deliveries = a.requests.filter(({ path }) => path === '/dies');
  assert.equal(deliveries.length, result.json.error.attempts.length);
  assert.ok(a.connections.indexOf(deliveries[0].connection) < 6);
});

/** Starts count calls, and resolves to a function that lets them end once all have reached a. */
async function callsAtOnce(proxy, a, count) {
  const all = gate();
  const total = a.count + count;
  a.script(delayed(all, echo));
  const calls = runMany(count, count, async (i) => assert.equal((await proxy.request(`/${i}`)).text, `<GET /${i} >`));
  await until(() => a.count === total);
  return () => (all.open(), calls);
}

test('connections are reused, also past the first 64 calls at once', async (t) => {
  const { proxy, a } = await startChain(t, { a: echo }, tool({}, { timeouts: { connect: '1m' } }));
  const endFirst = await callsAtOnce(proxy, a, 100);
  // The pool for calls past the 64th is closed after ten seconds without one.
  const endKeeper = await callsAtOnce(proxy, a, 1);
  await endFirst();
  await (await callsAtOnce(proxy, a, 100))();
  await endKeeper();
  assert.equal(a.connections.length, 101);
});

test('an upstream that closes idle connections costs no failed attempt', async (t) => {
  const { proxy, a } = await startChain(t, { a: answer() }, { config: { workers: 1 } });
  for (let i = 0; i < 3; i++) {
    assertServed(await proxy.call(), 'a', 1);
    a.closeIdleConnections();
    await until(() => a.last.connection.closed);
  }
});

test('an answer that is slow to begin is not cut by limits.client_timeout', async (t) => {
  const { proxy } = await startChain(t, { a: delayed(900, echo) }, tool({ limits: { client_timeout: '400ms' } }));
  assertServed(await proxy.request('/'), 'a', 1);
});

test('a connection that is given up before it is made leaves nothing behind at exit', async (t) => {
  const proxy = await startProxy(t, { workers: 1, upstreams: { a: { url: await deafPort(t, '127.0.0.1'), api: 'http' } } });
  assertOwnError(await proxy.request('/a', { headers: { 'breakwater-deadline': '200ms' } }), 504, 'TIMEOUT');
  await proxy.stop();
});

// libcurl's versions differ in which family they try first.
for (const [deaf, host] of [['127.0.0.1', '::1'], ['::1', '127.0.0.1']]) {
  test(`when ${deaf} is deaf ${host} serves, and the next users of the descriptor are unharmed`, NEEDS_IPV6, async (t) => {
    const others = gate();
    const a = await until(async () => {
      const mock = await startUpstream(t, [delayed(others, echo), echo], { host, tls: true });
      return deafPort(t, deaf, mock.port).then(() => mock, (error) => assert.equal(error.code, 'EADDRINUSE'));
    }, 'a port that is free in both families');
    const upstreams = { a: { url: `https://localhost:${a.port}`, api: 'http', tls: { ca: certificates().ca } } };
    const proxy = await startProxy(t, { workers: 1, upstreams });
    const first = proxy.request('/a');
    await until(() => a.count === 1);
    const clients = await Promise.all([1, 2, 3].map(() => connect(t, proxy.url)));
    await proxy.request('/no-route');
    others.open();
    assertServed(await first, 'a', 1);
    for (const client of clients) {
      await client.write(head('GET /a/next'));
      await client.waitFor('<GET /next >');
    }
  });
}
