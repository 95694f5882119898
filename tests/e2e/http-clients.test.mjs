// HTTP as clients speak it, well or badly.
import { randomBytes } from 'node:crypto';
import { readFileSync, readdirSync } from 'node:fs';
import { assertServed, runMany } from './support/calls.mjs';
import {
  answer, assert, connect, delayed, gate, reply, sampleStream, sleep, startChain, startProxy,
  startUpstream, stream, test, until, upstreamConfig,
} from './support/index.mjs';
import { NEEDS_IPV6, MIB, assertRefusal, converse, echo, head, plateau, tool } from './support/sockets.mjs';

const CLOSE = 'Connection: close';
const CHUNKED = 'Transfer-Encoding: chunked';
const LIVE = { 'content-type': 'text/event-stream' };
const echoes = (text) => text.match(/<[^>]*>/g);

for (const tls of [false, true]) {
  const over = tls ? 'TLS' : 'plain HTTP';

  test(`pipelined requests are answered in order, over ${over}`, async (t) => {
    const release = gate();
    const { proxy, a } = await startChain(t, { a: [delayed(release, echo), echo] }, tool({}, { tls }));
    const client = await connect(t, proxy.url);
    await client.write(`${head('GET /1')}${head('POST /2', 'Content-Length: 3')}two${head('HEAD /3')}PU`);
    await until(() => a.count === 1);
    const more = Array.from({ length: 40 }, (_, i) => `/more/${i}`);
    await client.write(`${head('T /4', CHUNKED)}4\r\nfour\r\n0\r\n\r\n\r\n`);
    await client.write(more.map((path) => head(`GET ${path}`, `X-Pad: ${'x'.repeat(1000)}`)).join(''));
    await client.write(head('GET /last', CLOSE) + head('GET /never'));
    release.open();
    const expected = ['<GET /1 >', '<POST /2 two>', '<PUT /4 four>', ...more.map((path) => `<GET ${path} >`)];
    assert.deepEqual(echoes(await client.waitForClose()), [...expected, '<GET /last >']);
    assert.deepEqual([a.requests[2].method, a.count, client.error], ['HEAD', 45, undefined]);
  });

  test(`Expect: 100-continue is met here and not passed on, over ${over}`, async (t) => {
    const { proxy, a } = await startChain(t, { a: reply(200, 'stored') }, tool({}, { tls }));
    const body = randomBytes(2 * MIB);
    const client = await connect(t, proxy.url);
    await client.write(head('PUT /file', 'Expect: 100-continue', `Content-Length: ${body.length}`));
    assert.equal(await client.waitFor('\r\n\r\n'), 'HTTP/1.1 100 Continue\r\n\r\n');
    await client.write(body);
    await client.waitFor('stored');
    assert.ok(a.last.body.equals(body));
    assert.equal(a.last.headers.expect, undefined);
  });

  test(`a slow reader holds its upstream back, and then gets every byte, over ${over}`, async (t) => {
    const block = randomBytes(MIB / 4);
    let sent = 0;
    let enough = false;
    function* blocks() {
      for (; !enough; sent += block.length) yield block;
    }
    const { proxy, a } = await startChain(t, { a: [stream(blocks), echo] }, tool({}, { tls }));
    const incoming = await proxy.open('/feed');
    // What has left the mock by now is in the buffers of four sockets.
    assert.ok((await plateau(() => sent)) < 64 * MIB);
    assertServed(await proxy.request('/other'), 'a');
    enough = true;
    const received = Buffer.concat(await incoming.toArray());
    assert.ok(received.equals(Buffer.alloc(sent, block)));
    assert.equal(a.count, 2);
  });

  test(`a client that leaves behind a pipelined request cancels its call, over ${over}`, async (t) => {
    const { proxy, a } = await startChain(t, { a: () => {} }, tool({}, { tls }));
    const client = await connect(t, proxy.url);
    await client.write(head('GET /1'));
    await until(() => a.count === 1);
    await client.write(head('GET /2'));
    await sleep(20);
    client.socket.end();
    await until(() => a.last.connection.closed);
    await proxy.waitForLog({ outcome: 'cancelled' });
    assert.equal(a.count, 1);
  });
}

test('an HTTP/1.0 client is closed on, unless it asks for keep-alive', async (t) => {
  const { proxy } = await startChain(t, { a: echo }, tool());
  const text = await converse(t, proxy.url, 'GET /1 HTTP/1.0\r\nConnection: keep-alive\r\n\r\nGET /2 HTTP/1.0\r\n\r\n');
  assert.deepEqual(echoes(text), ['<GET /1 >', '<GET /2 >']);
  assert.deepEqual(text.match(/^Connection: .*/gm), ['Connection: keep-alive', CLOSE]);
});

test('an HTTP/1.0 client gets a stream without chunks, and a reset if it is cut', async (t) => {
  const cut = gate();
  const steps = [stream(['one', 'two']), stream(['one', cut], { end: 'cut' })];
  const { proxy } = await startChain(t, { a: steps }, tool());
  const request = 'GET / HTTP/1.0\r\nConnection: keep-alive\r\n\r\n';
  const whole = await connect(t, proxy.url);
  await whole.write(request);
  assert.match(await whole.waitForClose(), /Connection: close\r\n\r\nonetwo$/);
  assert.equal(whole.error, undefined);

  const half = await connect(t, proxy.url);
  await half.write(request);
  await half.waitFor(/one$/);
  cut.open();
  await half.waitForClose();
  assert.equal(half.error?.code, 'ECONNRESET');
});

test('a chunked request that comes a byte at a time goes on with a length', async (t) => {
  const { proxy, a } = await startChain(t, { a: echo }, tool());
  const client = await connect(t, proxy.url);
  const upgrade = ['Connection: Upgrade, HTTP2-Settings', 'Upgrade: h2c', 'HTTP2-Settings: AAA'];
  const chunks = '2;x=y\r\nhe\r\n3\r\nllo\r\n0\r\nX-Late: 1\r\n\r\n';
  for (const byte of head('POST /', CHUNKED, ...upgrade) + chunks) await client.write(byte);
  await client.waitFor('<POST / hello>');
  assert.deepEqual(Object.keys(a.last.headers).sort(), ['authorization', 'content-length', 'host']);
});

test('answers with no body keep the connection in step', async (t) => {
  const sized = { 'content-length': '1234' };
  const steps = [reply(200, '', sized), reply(304, '', sized), reply(204), reply(200, '', LIVE), echo];
  const { proxy, a } = await startChain(t, { a: steps }, tool());
  const requests = ['HEAD /1', 'GET /2', 'DELETE /3', 'HEAD /4'].map((start) => head(start));
  const text = await converse(t, proxy.url, requests.join('') + head('GET /5', CLOSE));
  const parts = text.split('\r\n\r\n');
  assert.equal(parts.pop(), '<GET /5 >');
  const framing = parts.map((part) => part.match(/^HTTP\/1.1 \d+|^(Content-Length|Transfer-Encoding).*/gm).join());
  assert.deepEqual(framing, [
    'HTTP/1.1 200,Content-Length: 1234',
    'HTTP/1.1 304,Content-Length: 1234',
    'HTTP/1.1 204',
    'HTTP/1.1 200',
    'HTTP/1.1 200,Content-Length: 9',
  ]);
  assert.equal(a.connections.length, 1);
});

test('a body on a GET or HEAD is never read as a second request', async (t) => {
  const { proxy, a } = await startChain(t, { a: echo }, tool());
  const hidden = head('GET /hidden');
  const carrier = (method) => head(`${method} /`, `Content-Length: ${hidden.length}`) + hidden;
  await converse(t, proxy.url, carrier('GET') + carrier('HEAD') + head('GET /last', CLOSE));
  const seen = a.requests.map(({ method, url, body }) => `${method} ${url} ${body.length}`);
  assert.deepEqual(seen, [`GET / ${hidden.length}`, 'HEAD / 0', 'GET /last 0']);
});

test('a malformed request gets one clear error, and nothing behind it is served', async (t) => {
  const { proxy, a } = await startChain(t, { a: echo }, tool());
  for (const [text, status, message] of [
    [`${head('POST /', 'Content-Length: 5', CHUNKED)}0\r\n\r\n`, 400, /ambiguous/],
    [head('POST /', 'Content-Length: 0', 'Content-Length: 40'), 400, /ambiguous/],
    [head('POST /', 'Transfer-Encoding: xchunked'), 400, /ambiguous/],
    [head('POST /', 'Content-Length : 40'), 400, /malformed/],
    [head('POST /', 'X: a\rContent-Length: 40'), 400, /CR LF/],
    [head('POST /', 'X: a', ' Content-Length: 40'), 400, /folded/],
    [head('GET /', 'X: a\0b'), 400, /malformed/],
    [head('GET /', 'Host: other'), 400, /one Host/],
    [`${head('POST /', CHUNKED)}1\r\nxyz0\r\n\r\n`, 400, /chunked/],
    ['\xff\xfe\x00', 400, /not an HTTP request/],
    [head('POST /', 'Expect: miracles'), 417, /100-continue/],
    [head('CONNECT localhost:1'), 501, /base URL/],
    ['PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n', 505, /HTTP\/1.1/],
  ]) {
    assertRefusal(await converse(t, proxy.url, text + head('GET /hidden')), status, 'BAD_REQUEST', message);
  }
  assertRefusal(await converse(t, proxy.url, head('OPTIONS *', CLOSE)), 404, 'NO_ROUTE');
  assert.equal(a.count, 0);
  assertServed(await proxy.request('/'), 'a');
});

test('a request that breaks off is not sent on', async (t) => {
  const { proxy, a } = await startChain(t, { a: echo }, tool());
  for (const part of [`${head('POST /', 'Content-Length: 5')}hell`, `${head('POST /', CHUNKED)}1\r\nx\r\n`]) {
    const client = await connect(t, proxy.url);
    client.socket.end(part);
    assert.equal(await client.waitForClose(), '');
  }
  assertServed(await proxy.request('/'), 'a');
  assert.equal(a.count, 1);
});

test('both ports and the upstream may be IPv6', NEEDS_IPV6, async (t) => {
  const a = await startUpstream(t, echo, { host: '::1', tls: true });
  const upstreams = { a: upstreamConfig('a', a, { api: 'http' }) };
  const proxy = await startProxy(t, { listen: '[::1]:0', admin: { listen: '[::1]:0' }, upstreams });
  assert.match(proxy.url, /^http:\/\/\[::1\]:[1-9]/);
  assertServed(await proxy.request('/a/x'), 'a');
  assert.equal(a.last.headers.host, `[::1]:${a.port}`);
  assert.equal((await proxy.admin('/healthz')).status, 200);
});

test('several workers share the clients, and each call gets its own answer', async (t) => {
  const step = (request, response) => answer(request.json.user)(request, response);
  const { proxy } = await startChain(t, { a: step }, { config: { workers: 4 } });
  await runMany(200, 20, async (i) => {
    const user = `the words of call ${i}`;
    const { text } = await proxy.call('chat', { user, stream: true });
    assert.equal(text, sampleStream('chat', { text: user }).all.join(''));
  });
  const wakeUps = readdirSync(`/proc/${proxy.pid}/task`)
    .map((thread) => readFileSync(`/proc/${proxy.pid}/task/${thread}/status`, 'utf8'))
    .filter((status) => status.startsWith('Name:\tworker\n'))
    .map((status) => Number(status.match(/^voluntary_ctxt_switches:\s*(\d+)/m)[1]));
  assert.deepEqual(wakeUps.map((count) => count > 5), [true, true, true, true]);
  assert.equal(await proxy.metric('attempts_total', { class: 'ok' }), 200);
});
