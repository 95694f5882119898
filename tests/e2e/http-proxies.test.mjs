// Reaching upstreams through an egress proxy. Each one here leads to one mock, whatever it is asked.
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import http from 'node:http';
import https from 'node:https';
import net from 'node:net';
import { assertOwnError, assertServed } from './support/calls.mjs';
import {
  assert, certificates, keyOf, refusingUrl, startProxy, startUpstream, test, upstreamConfig,
} from './support/index.mjs';
import { echo, listen } from './support/sockets.mjs';

function tunnel(socket, mock) {
  const far = net.connect(mock.port, '127.0.0.1').on('error', () => socket.destroy());
  socket.on('error', () => far.destroy()).on('close', () => far.destroy()).pipe(far).pipe(socket);
}

/** {url, requests}. It tunnels a CONNECT and answers the rest itself; with refuse, both get 407. */
async function startEgress(t, mock, { tls, refuse } = {}) {
  const requests = [];
  const server = tls
    ? https.createServer({ cert: readFileSync(tls.cert), key: readFileSync(tls.key) })
    : http.createServer();
  server.on('request', (request, response) => {
    requests.push(request);
    response.writeHead(refuse ? 407 : 200).end('from the egress');
  });
  server.on('connect', (request, socket) => {
    requests.push(request);
    if (refuse) return socket.end('HTTP/1.1 407 Who Are You\r\nContent-Length: 0\r\n\r\n');
    socket.write('HTTP/1.1 200 Connected\r\nX-Egress: 1\r\n\r\n');
    tunnel(socket, mock);
  });
  return { url: `${tls ? 'https' : 'http'}://127.0.0.1:${await listen(t, server)}`, requests };
}

const withPassword = (url) => url.replace('//', '//me:pass%40word@');

function startWith(t, upstreams, env) {
  return startProxy(t, { workers: 1, defaults: { retry: { attempts: 1 } }, upstreams }, { env });
}

test('TLS is tunnelled, and the proxy and the upstream each see only their own secret', async (t) => {
  const a = await startUpstream(t, echo, { tls: true });
  const egress = await startEgress(t, a);
  const settings = { api: 'http', proxy: withPassword(egress.url) };
  const proxy = await startWith(t, { a: upstreamConfig('a', a, settings) }, { no_proxy: '*' });
  await proxy.request('/a/1');
  const result = await proxy.request('/a/2');
  assert.deepEqual([result.text, result.headers['x-egress']], ['<GET /2 >', undefined]);

  assert.deepEqual(egress.requests.map(({ method, url }) => `${method} ${url}`), [`CONNECT 127.0.0.1:${a.port}`]);
  const { authorization, 'proxy-authorization': password } = egress.requests[0].headers;
  assert.deepEqual([authorization, password], [undefined, `Basic ${btoa('me:pass@word')}`]);
  assert.deepEqual(a.last.headers, { host: new URL(a.url).host, authorization: `Bearer ${keyOf('a')}` });
});

test('the proxy variables apply, but not to loopback nor with `proxy: none`', async (t) => {
  const near = await startUpstream(t, echo);
  const egress = await startEgress(t, near);
  const upstreams = {
    far: { url: 'http://far.invalid/base', api: 'http' },
    near: { url: near.url, api: 'http' },
    named: { url: `http://localhost:${near.port}`, api: 'http' },
    none: { url: near.url, api: 'http', proxy: 'none' },
  };
  const proxy = await startWith(t, upstreams, { http_proxy: egress.url, ALL_PROXY: egress.url });
  assert.equal((await proxy.request('/far/x?y')).text, 'from the egress');
  for (const name of ['near', 'named', 'none']) assert.equal((await proxy.request(`/${name}/x`)).text, '<GET /x >');
  assert.deepEqual(egress.requests.map(({ url }) => url), ['http://far.invalid/base/x?y']);
});

test("an https proxy is checked against the system's authorities, and the upstream against its own", async (t) => {
  const { server, untrusted, otherCa } = certificates();
  const a = await startUpstream(t, echo, { tls: true });
  const through = async (tls, settings) =>
    upstreamConfig('a', a, { api: 'http', proxy: (await startEgress(t, a, { tls })).url, ...settings });
  const upstreams = {
    good: await through(untrusted),
    badProxy: await through(server),
    badUpstream: await through(untrusted, { tls: undefined }),
  };
  const proxy = await startWith(t, upstreams, { SSL_CERT_FILE: otherCa });
  assertServed(await proxy.request('/good/x'), 'good');
  assert.match((await proxy.request('/badProxy/x')).json.error.message, /certificate/);
  assertOwnError(await proxy.request('/badUpstream/x'), 503, 'TOOL_UNAVAILABLE');
  assert.equal(a.count, 1);
});

test('a SOCKS proxy is given the name to look up', async (t) => {
  const a = await startUpstream(t, echo);
  let asked;
  const socks = net.createServer(async (socket) => {
    await once(socket, 'data');
    socket.write(Buffer.from([5, 0]));
    [asked] = await once(socket, 'data');
    socket.write(Buffer.from([5, 0, 0, 1, 0, 0, 0, 0, 0, 0]));
    tunnel(socket, a);
  });
  const far = { url: 'http://far.invalid', api: 'http', proxy: `socks5h://127.0.0.1:${await listen(t, socks)}` };
  const proxy = await startWith(t, { far });
  assert.equal((await proxy.request('/far/x')).text, '<GET /x >');
  assert.equal(asked.subarray(5, -2).toString(), 'far.invalid');
});

test('a proxy that is down or refuses is named, without its password, and a POST may be tried again', async (t) => {
  const plain = await startUpstream(t, echo);
  const secure = await startUpstream(t, echo, { tls: true });
  const refusing = withPassword((await startEgress(t, plain, { refuse: true })).url);
  const upstreams = {
    down: upstreamConfig('down', plain, { api: 'http', proxy: withPassword(await refusingUrl(t)) }),
    plain: upstreamConfig('plain', plain, { api: 'http', proxy: refusing }),
    secure: upstreamConfig('secure', secure, { api: 'http', proxy: refusing }),
  };
  const proxy = await startWith(t, upstreams);
  for (const [name, cause] of [['down', /proxy.*refused/], ['plain', /proxy.*407/], ['secure', /proxy.*407/]]) {
    const result = await proxy.request(`/${name}/orders`, { body: 'one' });
    assertOwnError(result, 503, 'TOOL_UNAVAILABLE');
    assert.match(result.json.error.message, cause);
    await proxy.waitForLog({ event: 'call', request_id: result.id });
    assert.doesNotMatch(result.text + proxy.stdout + proxy.stderr, /pass(%40|@)word/);
  }
  assert.equal(plain.count + secure.count, 0);
});
