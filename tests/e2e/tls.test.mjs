// TLS towards clients and towards upstreams.
import { once } from 'node:events';
import net from 'node:net';
import { assertOwnError, assertServed, attemptsOf } from './support/calls.mjs';
import {
  assert, certificates, connect, rejection, request, runCli, startChain, startProxy, startUpstream,
  test, until, writeConfig,
} from './support/index.mjs';
import { assertRefusal, converse, echo, head, listen, tool } from './support/sockets.mjs';

const { ca, otherCa, server, client, wrongName, untrusted } = certificates();
const plainUrl = (proxy) => proxy.url.replace('https:', 'http:');

/** Serves each entry of upstreams ({name: [mock, tls settings]}) at /NAME. */
function startWith(t, upstreams, env) {
  const entries = Object.entries(upstreams).map(([name, [{ url }, tls]]) => [name, { url, tls, api: 'http' }]);
  const defaults = { retry: { base_delay: '5ms' } };
  return startProxy(t, { workers: 1, defaults, upstreams: Object.fromEntries(entries) }, { env });
}

/** A POST shows more than a GET: it must be known not to have acted. */
async function assertTlsFailure(proxy, name, cause) {
  const result = await proxy.request(`/${name}/x`, { body: 'an order' });
  assertOwnError(result, 503, 'TOOL_UNAVAILABLE');
  assert.match(result.json.error.message, cause);
  assert.deepEqual(await attemptsOf(proxy, result), [`${name} tls`]);
}

test('an upstream is verified by issuer and by name, and a failure says which', async (t) => {
  const good = await startUpstream(t, echo, { tls: server });
  const stranger = await startUpstream(t, echo, { tls: untrusted });
  const misnamed = await startUpstream(t, echo, { tls: wrongName });
  const plain = await startUpstream(t, echo);
  const proxy = await startWith(t, {
    good: [{ url: `https://localhost:${good.port}` }, { ca }],
    pinned: [stranger, { ca: untrusted.cert }],
    stranger: [stranger, { ca }],
    misnamed: [misnamed, { ca }],
    plain: [{ url: plain.url.replace('http:', 'https:') }, { ca }],
  });
  assertServed(await proxy.request('/good/x'), 'good');
  assert.equal(good.last.connection.socket.servername, 'localhost');
  assertServed(await proxy.request('/pinned/x'), 'pinned');
  await assertTlsFailure(proxy, 'stranger', /issuer/);
  await assertTlsFailure(proxy, 'misnamed', /name/);
  await assertTlsFailure(proxy, 'plain', /TLS/);
  assert.deepEqual([stranger.count, misnamed.count, plain.count], [1, 0, 0]);
});

test("tls.ca replaces the system's authorities for its own upstream only", async (t) => {
  const inside = await startUpstream(t, echo, { tls: server });
  const outside = await startUpstream(t, echo, { tls: untrusted });
  const upstreams = { inside: [inside, { ca }], outside: [outside], insideBySystem: [inside], outsideByOurs: [outside, { ca }] };
  const proxy = await startWith(t, upstreams, { SSL_CERT_FILE: otherCa });
  // These leave a connection and a session behind, which the next two must not get.
  assertServed(await proxy.request('/inside/x'), 'inside');
  assertServed(await proxy.request('/outside/x'), 'outside');
  for (const name of ['insideBySystem', 'outsideByOurs']) {
    assertOwnError(await proxy.request(`/${name}/x`), 503, 'TOOL_UNAVAILABLE');
    await assertTlsFailure(proxy, name, /certificate/);
  }
  assert.deepEqual([inside.count, outside.count], [1, 1]);
});

test('a client certificate is shown for its own upstream only', async (t) => {
  const a = await startUpstream(t, echo, { tls: true, clientCertificate: true });
  const proxy = await startWith(t, { known: [a, { ca, ...client }], anonymous: [a, { ca }] });
  assertServed(await proxy.request('/known/x'), 'known');
  assert.equal(a.last.connection.socket.getPeerCertificate().subject.CN, 'client');
  const refused = await proxy.request('/anonymous/x');
  assert.deepEqual(await attemptsOf(proxy, refused), ['anonymous tls']);
  await assertTlsFailure(proxy, 'anonymous', /certificate required/);
  assert.equal(a.count, 1);
});

test('a handshake that is merely cut is retried', async (t) => {
  const port = await listen(t, net.createServer((socket) => socket.once('data', () => socket.end())));
  const proxy = await startWith(t, { a: [{ url: `https://127.0.0.1:${port}` }, { ca }] });
  const result = await proxy.request('/a/x', { body: 'an order' });
  assertOwnError(result, 503, 'TOOL_UNAVAILABLE');
  assert.deepEqual(await attemptsOf(proxy, result), ['a reset', 'a reset', 'a reset']);
});

test('the port speaks TLS 1.2 and 1.3, and picks HTTP/1.1', async (t) => {
  const { proxy } = await startChain(t, { a: echo }, tool({ tls: server }));
  for (const version of ['TLSv1.2', 'TLSv1.3']) {
    const peer = await connect(t, proxy.url, { maxVersion: version, ALPNProtocols: ['h2', 'http/1.1'] });
    assert.deepEqual([peer.socket.getProtocol(), peer.socket.alpnProtocol], [version, 'http/1.1']);
    await peer.write(head('GET /x'));
    await peer.waitFor('<GET /x >');
  }
  const old = { minVersion: 'TLSv1', maxVersion: 'TLSv1.1', ciphers: 'DEFAULT@SECLEVEL=0' };
  assert.match((await rejection(connect(t, proxy.url, old))).message, /alert protocol version/);
  assert.match((await rejection(connect(t, proxy.url, { ALPNProtocols: ['h2'] }))).message, /no application protocol/);
});

test('a client with the wrong scheme fails at once, and in words where it can read them', async (t) => {
  const { proxy: secure } = await startChain(t, { a: echo }, tool({ tls: server }));
  assertRefusal(await converse(t, plainUrl(secure), head('GET /')), 400, 'BAD_REQUEST', /HTTPS/);
  const { proxy: plain } = await startChain(t, { a: echo }, tool());
  const error = await rejection(request(plain.url.replace('http:', 'https:'), '/'));
  assert.equal(error.code, 'EPROTO');
});

test('handshakes that stall or are garbage are dropped, while others are served', async (t) => {
  const { proxy } = await startChain(t, { a: echo }, tool({ tls: server, limits: { client_timeout: '1s' } }));
  const peers = [];
  for (const start of ['', '\x16\x03\x01\x02\x00\x01', '\x00'.repeat(100)]) {
    peers.push(await connect(t, plainUrl(proxy)));
    await peers.at(-1).write(start);
  }
  assertServed(await proxy.request('/'), 'a');
  await until(() => peers.every(({ closed }) => closed));
});

test('a client can resume its session', async (t) => {
  const { proxy } = await startChain(t, { a: echo }, tool({ tls: server, workers: 2 }));
  const first = await connect(t, proxy.url);
  const [session] = await once(first.socket, 'session');
  assert.ok((await connect(t, proxy.url, { session })).socket.isSessionReused());
});

test("a key that is not the certificate's stops start-up", async (t) => {
  const file = writeConfig(t, { tls: { cert: server.cert, key: client.key } });
  const { status, stderr } = await runCli(['-c', file]);
  assert.notEqual(status, 0);
  assert.match(stderr, /tls\.key/);
});

test('a burst of new connections, paced over many turns, serves all who stay', async (t) => {
  const upstream = await startUpstream(t, echo, { tls: server });
  const proxy = await startWith(t, { good: [upstream, { ca }] });
  // Each POST takes a new connection.
  const staying = Array.from({ length: 30 }, (_, i) => proxy.request(`/good/stay/${i}`, { body: 'an order' }));
  for (let i = 0; i < 10; i++) {
    const socket = net.connect(Number(new URL(proxy.url).port), '127.0.0.1').on('error', () => {});
    socket.end('GET /good/leave HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n').resume();
  }
  for (const result of await Promise.all(staying)) assertServed(result, 'good');
  assert.equal(upstream.requests.filter(({ method }) => method === 'POST').length, staying.length);
});
