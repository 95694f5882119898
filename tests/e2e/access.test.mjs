// Who may call, and how far a request can steer.
import { CHAT, assertOwnError, assertServed } from './support/calls.mjs';
import {
  answer, assert, reply, runCli, startChain, startProxy, startUpstream, test, upstreamConfig,
  writeConfig,
} from './support/index.mjs';

/** A tool whose base path is /base, behind the route /tool. */
async function startTool(t) {
  const mock = await startUpstream(t);
  const tool = upstreamConfig('tool', mock, { api: 'http', url: `${mock.url}/base` });
  return { mock, proxy: await startProxy(t, { upstreams: { tool } }) };
}

test("no path climbs above the upstream's base path", async (t) => {
  const { proxy, mock } = await startTool(t);
  for (const path of [
    '/tool/../secret',
    '/tool/a/../../secret',
    '/tool/%2e%2e/secret',
    '/tool/.%2E/secret',
    '/tool/..%2fsecret',
    '/tool/a%2F..%2F..%2Fsecret',
    '/tool/..\\secret',
    '/tool/..%5csecret',
    '/tool/..;/secret',
    '/tool/..',
  ]) {
    const { status } = await proxy.request(path);
    assert.ok([400, 404].includes(status), `${path} gave ${status}, and went to ${mock.last?.url}`);
  }
  assert.equal(mock.count, 0);
  assertServed(await proxy.request('/tool/a..b/...?up=../x'), 'tool');
  assert.equal(mock.last.url, '/base/a..b/...?up=../x');
});

test('no path or header steers a request to another host', async (t) => {
  const { proxy, mock } = await startTool(t);
  const other = await startUpstream(t);
  const host = new URL(other.url).host;
  await proxy.request(`${other.url}/tool/x`);
  await proxy.request(`/tool//${host}/x`);
  await proxy.request(`/tool/@${host}/x`);
  await proxy.request(`/tool@${host}/x`);
  assertServed(await proxy.request('/tool/x', { headers: { host, 'x-forwarded-host': host } }), 'tool');
  assert.equal(other.connections.length, 0);
  for (const { url, headers } of mock.requests) {
    assert.ok(url.startsWith('/base/'), url);
    assert.equal(headers.host, new URL(mock.url).host);
  }
});

test('a redirect is returned, and one within the upstream points back to the route', async (t) => {
  const { proxy, mock } = await startTool(t);
  const other = await startUpstream(t);
  const follow = async (location) => {
    mock.script(reply(307, '', { location }));
    const result = await proxy.request('/tool/old');
    assert.equal(result.status, 307);
    return new URL(result.headers.location, `${proxy.url}/tool/old`).href;
  };
  assert.equal(await follow(`${mock.url}/base/new?x=1`), `${proxy.url}/tool/new?x=1`);
  assert.equal(await follow('/base/new'), `${proxy.url}/tool/new`);
  assert.equal(await follow('new'), `${proxy.url}/tool/new`);
  assert.equal(await follow(`${mock.url}/basement`), `${mock.url}/basement`);
  assert.equal(await follow(`${other.url}/base/new`), `${other.url}/base/new`);
  assert.deepEqual([mock.count, other.count], [5, 0]);
});

test('a WebSocket upgrade gets 426', async (t) => {
  const { proxy, a } = await startChain(t, { a: answer() });
  const headers = { connection: 'Upgrade', upgrade: 'websocket', 'sec-websocket-version': '13' };
  assert.equal((await proxy.request('/v1/responses', { headers })).status, 426);
  assert.equal(a.count, 0);
});

test('a web page cannot spend the keys, nor read the admin port', async (t) => {
  const config = { origins: ['https://app.test'] };
  const { proxy, a } = await startChain(t, { a: answer() }, { config });
  for (const headers of [
    { origin: 'https://page.test' },
    { origin: 'https://app.test.page.test' },
    { origin: 'http://app.test' },
    { origin: 'null' },
    { 'sec-fetch-site': 'cross-site' },
    { host: 'rebound.test' },
    { host: 'localhost.rebound.test' },
  ]) {
    const result = await proxy.call('chat', {}, { headers });
    assertOwnError(result, 403, 'FORBIDDEN');
    assert.equal(result.headers['access-control-allow-origin'], undefined);
    assert.equal((await proxy.admin('/status', { headers })).status, 403, JSON.stringify(headers));
  }
  assert.equal(a.count, 0);
  for (const host of ['localhost', `127.0.0.1:${proxy.port}`, `[::1]:${proxy.port}`]) {
    assertServed(await proxy.call('chat', {}, { headers: { host } }), 'a');
  }
});

test("a listed origin gets CORS, in place of the upstream's own", async (t) => {
  const origin = 'https://app.test';
  const step = answer('Hi', { headers: { 'access-control-allow-origin': '*' } });
  const { proxy, a } = await startChain(t, { a: step }, { config: { origins: [origin] } });
  const preflight = await proxy.request('/v1/chat/completions', {
    method: 'OPTIONS',
    headers: {
      origin,
      'access-control-request-method': 'POST',
      'access-control-request-headers': 'authorization, content-type',
    },
  });
  assert.deepEqual([preflight.status, a.count], [204, 0]);
  assert.equal(preflight.headers['access-control-allow-origin'], origin);
  assert.match(preflight.headers['access-control-allow-headers'], /authorization/i);

  const headers = { origin, 'sec-fetch-site': 'cross-site' };
  const served = await proxy.call('chat', {}, { headers });
  assertServed(served, 'a');
  assert.equal(served.headers['access-control-allow-origin'], origin);
  assert.match(served.headers.vary, /origin/i);
  const refused = await proxy.request('/v1/chat/completions', { body: '{', headers });
  assert.deepEqual([refused.status, refused.headers['access-control-allow-origin']], [400, origin]);
});

test('a body that could be read two ways, or not at all, is refused', async (t) => {
  const { proxy, a } = await startChain(t, { a: answer() });
  const headers = { 'content-type': 'application/json' };
  for (const body of [
    '{"model":"cheap","model":"dear","messages":[]}',
    '{"model":"cheap","mod\\u0065l":"dear","messages":[]}',
    '{"model":"m","stream":false,"stream":true,"messages":[]}',
    JSON.stringify(CHAT).slice(0, -1),
    `{"model":"m","messages":${'['.repeat(100_000)}${']'.repeat(100_000)}}`,
  ]) {
    assertOwnError(await proxy.request('/v1/chat/completions', { body, headers }), 400, 'BAD_REQUEST');
  }
  assert.equal(a.count, 0);
});

test('keys and the admin port are not opened beyond loopback without saying so', async (t) => {
  const check = (config) =>
    runCli(['check', '-c', writeConfig(t, { upstreams: { openai: { key: 'dummy' } }, ...config })]);
  const open = await check({ listen: '0.0.0.0:8400' });
  assert.equal(open.status, 2);
  assert.match(open.stderr, /allow_anonymous/);
  assert.equal((await check({ listen: '0.0.0.0:8400', allow_anonymous: true })).status, 0);

  const admin = await check({ admin: { listen: '0.0.0.0:8401' } });
  assert.equal(admin.status, 2);
  assert.match(admin.stderr, /token/);
});
