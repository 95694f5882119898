// Reading the config again while calls go on. What carries over is in unit/reload_test.c.
import { execFileSync } from 'node:child_process';
import { constants, copyFileSync, readFileSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { open } from 'node:fs/promises';
import { Agent as HttpAgent } from 'node:http';
import { Agent } from 'node:https';
import { dirname, join } from 'node:path';
import { assertOwnError, assertServed } from './support/calls.mjs';
import {
  DOWN, answer, assert, certificates, cleanUp, connect, delayed, failure, gate, keyOf, pause, reply,
  reserveAddress, runCli, sampleStream, startChain, startProxy, startUpstream, stream, tempFolder, test, until, upstreamConfig,
} from './support/index.mjs';
import { server, startServers } from './support/mcp.mjs';
import { echo, head, tool } from './support/sockets.mjs';

const { opening, content, closing, all } = sampleStream('chat');
const postReload = (proxy, options) => proxy.admin('/reload', { method: 'POST', ...options });
const inForce = async (proxy) => (await proxy.admin('/config')).json;
const oneConfigLeft = (proxy) => until(async () => (await proxy.metric('configs_in_use')) === 1);

async function assertRefused(proxy, ...reasons) {
  const { status, json, text } = await postReload(proxy);
  assert.equal(status, 400, text);
  assert.equal(json.error.errors.length, reasons.length, text);
  reasons.forEach((reason, i) => assert.match(json.error.errors[i], reason));
  return text;
}

test('a route added, one removed and the port changed: all is refused, or all is applied', async (t) => {
  const a = await startUpstream(t, echo);
  const upstreams = { a: upstreamConfig('a', a, { api: 'http' }) };
  const routed = (...paths) => ({ upstreams, routes: paths.map((path) => ({ path, to: ['a'] })) });
  const proxy = await startProxy(t, routed('/kept', '/old'));
  const assertRoutes = async (...paths) => {
    assert.deepEqual((await inForce(proxy)).routes.map(({ path }) => path), paths);
    for (const path of ['/kept', '/old', '/new'])
      assert.equal((await proxy.request(path)).status, paths.includes(path) ? 200 : 404, path);
  };

  proxy.rewrite({ ...routed('/kept', '/new'), listen: '127.0.0.2:0' });
  for (let twice = 0; twice < 2; twice++) {
    await assertRefused(proxy, /config\.yaml: listen: a change needs a restart; it is "127\.0\.0\.1:0" now/);
    await assertRoutes('/kept', '/old');
  }
  assert.equal(await proxy.metric('last_reload_refused'), 1);
  assert.match((await proxy.status()).reload.problem, /listen/);
  await proxy.waitForLog({ event: 'reload', level: 'warn', result: 'refused', trigger: 'admin' });

  proxy.rewrite(routed('/kept', '/new'));
  for (let twice = 1; twice <= 2; twice++) {
    process.kill(proxy.pid, 'SIGHUP');
    await until(() => proxy.logs.filter(({ trigger }) => trigger === 'signal').length === twice);
    await assertRoutes('/kept', '/new');
  }
  assert.deepEqual((await proxy.status()).reload, { applied: 2, refused: 2 });
  assert.equal(await proxy.metric('reloads_total', { result: 'applied' }), 2);
  assert.equal(await proxy.metric('last_reload_refused'), 0);
});

test('a bad file leaves the old config serving, and says why', async (t) => {
  const { proxy } = await startChain(t, { a: answer() });
  const good = JSON.parse(readFileSync(proxy.configFile, 'utf8'));
  const before = await inForce(proxy);

  proxy.rewrite({ ...good, drian: '1s', upstreams: { a: { ...good.upstreams.a, key: '${UNSET}' } } });
  await assertRefused(proxy, /UNSET/, /drian.*drain/);
  const { status, stderr } = await proxy.cli('reload');
  assert.equal(status, 2);
  assert.match(stderr, /UNSET.*\n.*drian.*\n.*Not reloaded/);
  proxy.rewrite({
    ...good,
    admin: { listen: '127.0.0.2:0' },
    workers: 3,
    store: { path: 'other.db' },
    redis: { url: 'redis://:SECRET@127.0.0.1:1' },
    tls: certificates().server,
  });
  const restarts = ['admin.listen', 'workers', 'store.path', 'redis.url', 'redis.password', 'tls.cert'];
  const text = await assertRefused(proxy, ...restarts.map((name) => new RegExp(`: ${name}: .*needs a restart`)));
  assert.doesNotMatch(text, /SECRET/);
  proxy.rewrite('routes: [');
  await assertRefused(proxy, /config\.yaml:\d+/);
  writeFileSync(proxy.configFile, '');
  await assertRefused(proxy, /is empty/);
  rmSync(proxy.configFile);
  await assertRefused(proxy, /cannot be read/);
  execFileSync('mkfifo', [proxy.configFile]);
  await assertRefused(proxy, /not a regular file/);

  proxy.rewrite({ ...good, drain: '1s' });
  assert.equal((await postReload(proxy, { body: { drain: '1s' } })).status, 400);
  assert.equal((await proxy.admin('/reload')).status, 405);
  assert.deepEqual(await inForce(proxy), before);
  assertServed(await proxy.call(), 'a');
  assert.equal((await proxy.cli('reload')).stdout, 'Reloaded.\n');
  assert.equal((await inForce(proxy)).drain, '1s');
});

test('a call under way finishes on the old config, fallbacks and keys included', async (t) => {
  const release = gate();
  const scripts = { a: [delayed(release, failure(503)), answer()], b: answer() };
  const { proxy, a, b } = await startChain(t, scripts, { retry: { attempts: 1 } });
  const old = proxy.call();
  await until(() => a.count === 1);
  await proxy.reload((config) => {
    delete config.upstreams.b;
    config.routes[0].to.pop();
    config.upstreams.a.key = 'dummy-rotated';
  });
  assertServed(await proxy.call(), 'a');
  assert.equal(a.last.headers.authorization, 'Bearer dummy-rotated');
  assert.equal(await proxy.metric('configs_in_use'), 2);
  release.open();
  assertServed(await old, 'b', 2);
  assert.equal(b.last.headers.authorization, `Bearer ${keyOf('b')}`);
  await oneConfigLeft(proxy);
});

test('breakers, counters and a disabled upstream carry over', async (t) => {
  const options = { retry: { attempts: 1 }, breaker: { failures: 1, cooldown: '1h' } };
  const { proxy } = await startChain(t, { a: DOWN, b: answer(), c: answer() }, options);
  assertServed(await proxy.call(), 'b', 2);
  await proxy.admin('/upstreams/b/disable', { method: 'POST' });
  await proxy.reload((config) => (config.upstreams = Object.fromEntries(Object.entries(config.upstreams).reverse())));
  const result = await proxy.call();
  assertServed(result, 'c', 1);
  const { timeline } = await proxy.timeline(result.id);
  assert.deepEqual(timeline.map(({ reason }) => reason), ['breaker_open', 'disabled', undefined]);
  assert.equal(await proxy.metric('requests_total', { route: 'main' }), 2);
});

test('limits, tenants, the log level and the webhook apply, on open connections too', async (t) => {
  const hook = await startUpstream(t, echo);
  const { proxy, a } = await startChain(t, { a: echo }, tool({}, { retry: { attempts: 1 } }));
  const [idle, uploading] = [await connect(t, proxy.url), await connect(t, proxy.url)];
  const chunked = head('POST /up', 'Transfer-Encoding: chunked', 'Expect: 100-continue', 'Breakwater-Tenant: acme');
  await uploading.write(chunked);
  await uploading.waitFor('100 Continue');
  await uploading.write('5\r\nhello\r\n');
  await proxy.reload((config) => {
    Object.assign(config, { limits: { body: 4, memory: '64MiB' }, log: { level: 'warn' }, tenants: { acme: {} } });
    config.notify = { url: `${hook.url}/hook` };
    config.routes[0].escalate = true;
  });
  await uploading.write('1\r\n!\r\n0\r\n\r\n');
  await uploading.waitFor('<POST /up hello!>');
  await idle.write(`${head('POST /up', 'Content-Length: 5')}hello`);
  await idle.waitFor(/^HTTP\/1.1 413/);
  assert.equal(await proxy.metric('memory_limit_bytes'), 64 * 1024 * 1024);
  assert.equal((await proxy.status()).memory.limit, 64 * 1024 * 1024);
  assertOwnError(await proxy.request('/'), 401, 'UNAUTHORIZED');

  await a.stop();
  await proxy.request('/', { headers: { 'breakwater-tenant': 'acme' } });
  await until(() => hook.requests.some(({ json }) => json.event === 'escalation'));
  await proxy.stop();
  assert.deepEqual(proxy.logs.filter(({ level }) => level === 'info').map(({ event }) => event), ['reload']);
});

test('a new admin token applies, and the command can bring it in for systemd', async (t) => {
  const { proxy } = await startChain(t, { a: answer() }, { config: { admin: { token: 'dummy-old' } } });
  proxy.rewrite((config) => (config.admin.token = 'dummy-new'));
  const command = ['reload', '-c', proxy.configFile, '--admin', proxy.adminUrl];
  assert.match((await runCli(command)).stderr, /refused the token/);
  assert.equal((await runCli(command, { env: { MAINPID: proxy.pid } })).status, 0);
  assert.equal((await proxy.admin('/config')).status, 401);
});

test('a slow disk holds up neither port, and reloads that come meanwhile read the file again', async (t) => {
  const slow = join(tempFolder(t), 'authorities');
  const { proxy } = await startChain(t, { a: answer() }, { env: { SSL_CERT_FILE: slow } });
  execFileSync('mkfifo', [slow]);
  const first = postReload(proxy);
  const disk = await until(() => open(slow, constants.O_WRONLY | constants.O_NONBLOCK).catch(() => {}));
  cleanUp(t, () => disk.close());
  rmSync(slow);

  proxy.rewrite((config) => (config.drain = '7s'));
  const later = [postReload(proxy), postReload(proxy)];
  process.kill(proxy.pid, 'SIGHUP');
  (await connect(t, proxy.adminUrl)).socket.end(head('POST /reload'));
  assertServed(await proxy.call(), 'a');
  assert.deepEqual((await proxy.status()).reload, { applied: 0, refused: 0 });
  await disk.close();
  assert.deepEqual((await Promise.all([first, ...later])).map(({ status }) => status), [200, 200, 200]);
  assert.equal((await inForce(proxy)).drain, '7s');
});

test('a key file, as from systemd credentials, is read by a reload and watched after it', async (t) => {
  const folder = tempFolder(t, { first: 'dummy-first\n', second: 'dummy-second\n' });
  const { proxy, a } = await startChain(t, { a: answer() }, { env: { CREDENTIALS_DIRECTORY: folder } });
  const sentKey = async () => (await proxy.call()) && a.last.headers.authorization;
  for (const name of ['first', 'second']) {
    await proxy.reload((config) =>
      Object.assign(config.upstreams.a, { key: undefined, key_file: `\${CREDENTIALS_DIRECTORY}/${name}` }),
    );
    assert.equal(await sentKey(), `Bearer dummy-${name}`);
  }
  writeFileSync(join(folder, 'second'), 'dummy-third');
  await until(async () => (await sentKey()) === 'Bearer dummy-third');
});

test("the port's certificate is replaced, but not by one that does not fit its key", async (t) => {
  const { server, untrusted } = certificates();
  const files = { cert: readFileSync(server.cert), key: readFileSync(server.key) };
  const { proxy } = await startChain(t, { a: echo }, tool({ tls: { cert: 'cert', key: 'key' } }, { files }));
  const replace = (name) => copyFileSync(untrusted[name], join(dirname(proxy.configFile), name));
  const shown = async () => (await connect(t, proxy.url, { rejectUnauthorized: false })).socket.getPeerCertificate().subject.CN;
  const earlier = await connect(t, proxy.url);
  replace('cert');
  await assertRefused(proxy, /tls\.key/);
  assert.equal(await shown(), 'server');
  replace('key');
  await proxy.reload();
  assert.equal(await shown(), 'untrusted');
  await earlier.write(head('GET /still'));
  await earlier.waitFor('<GET /still >');
});

test('a pooled connection is kept over a reload only while its trust and certificate stand', async (t) => {
  const { ca, otherCa, client, wrongName } = certificates();
  const a = await startUpstream(t, echo, { tls: true, clientCertificate: true });
  const b = await startUpstream(t, echo, { tls: true });
  const folder = tempFolder(t);
  const put = (files) => Object.entries(files).forEach(([name, from]) => copyFileSync(from, join(folder, name)));
  put({ ca, system: ca, ...client });
  const tls = Object.fromEntries(['ca', 'cert', 'key'].map((name) => [name, join(folder, name)]));
  const upstreams = { a: { url: a.url, api: 'http', tls }, b: { url: b.url, api: 'http' } };
  const config = { workers: 1, defaults: { retry: { attempts: 1 } }, upstreams };
  const proxy = await startProxy(t, config, { env: { SSL_CERT_FILE: join(folder, 'system') } });
  const statusesAfter = async (files) => {
    put(files);
    await proxy.reload();
    return [(await proxy.request('/a')).status, (await proxy.request('/b')).status];
  };

  assert.deepEqual(await statusesAfter({}), [200, 200]);
  assert.deepEqual(await statusesAfter({}), [200, 200]);
  assert.deepEqual([a.connections.length, b.connections.length], [1, 1]);
  assert.deepEqual(await statusesAfter(wrongName), [200, 200]);
  assert.equal(a.last.connection.socket.getPeerCertificate().subject.CN, 'wrong-name');
  await until(() => a.connections[0].closed);
  assert.deepEqual(await statusesAfter({ ca: otherCa }), [503, 200]);
  assert.equal(b.connections.length, 1);
  assert.deepEqual(await statusesAfter({ ca, system: otherCa }), [200, 503]);
});

test('the command names admin.listen when a change to it hides the daemon', async (t) => {
  const { proxy } = await startChain(t, { a: answer() });
  const elsewhere = await reserveAddress(t);
  proxy.rewrite((config) => (config.admin.listen = elsewhere));
  const { status, stderr } = await runCli(['reload', '-c', proxy.configFile]);
  assert.equal(status, 1);
  assert.match(stderr, /admin\.listen, and a change to it needs a restart/);
});

const POOL = { upstreams: { a: { key: undefined, keys: ['dummy-key-one', 'dummy-key-two'] } } };

function reorder(config) {
  config.routes[0].to.reverse();
  config.upstreams.a.keys.reverse();
}

test('a stored file or response stays with its target and key when others are put first', async (t) => {
  const { proxy, a, b } = await startChain(t, { a: [reply(200, { id: 'file-1', object: 'file' }), answer()], b: answer() }, POOL);
  await proxy.request('/v1/files', { body: {} });
  const { id } = (await proxy.call('responses')).json;
  const [fileKey, responseKey] = a.requests.map(({ headers }) => headers.authorization);
  await proxy.reload(reorder);

  await proxy.call('responses', { previous_response_id: id });
  await proxy.call('chat', { messages: [{ role: 'user', content: [{ type: 'file', file: { file_id: 'file-1' } }] }] });
  assert.deepEqual(a.requests.slice(2).map(({ headers }) => headers.authorization), [responseKey, fileKey]);
  await proxy.call('responses', { previous_response_id: 'resp_unknown' });
  assert.equal(b.count, 1);
});

test('so does an MCP session', async (t) => {
  const { proxy, a, b } = await startServers(t, { a: server({}, { session: 'one' }), b: server() }, [], POOL);
  const send = (method, headers) => proxy.request('/mcp', { body: { jsonrpc: '2.0', id: 1, method, params: {} }, headers });
  await send('initialize');
  await proxy.reload(reorder);
  await send('tools/list', { 'mcp-session-id': 'one' });
  assert.deepEqual(a.requests.map(({ headers }) => headers.authorization), Array(2).fill('Bearer dummy-key-one'));
  assert.equal(b.count, 0);
});

test('the metrics of removed names are kept, until they are too many', async (t) => {
  const { proxy } = await startChain(t, { a: answer() });
  const agent = new HttpAgent({ keepAlive: true, maxSockets: 8 });
  const useRoutes = (names) => proxy.reload((config) => (config.routes = names.map((name) => ({ path: `/${name}`, name, to: ['a'] }))));
  const call = (name) => proxy.request(`/${name}/v1/models`, { agent });
  const names = Array.from({ length: 600 }, (_, i) => `r${i}`);
  await useRoutes(names);
  await Promise.all(names.map(call));
  await useRoutes(names.slice(0, -1));
  assert.equal(await proxy.metric('requests_total', { route: 'r599' }), 1);

  await useRoutes(['r0', 'fresh']);
  await call('fresh');
  agent.destroy();
  const routes = (await proxy.metrics()).filter(({ name, value }) => name === 'breakwater_requests_total' && value > 0);
  assert.deepEqual(routes.map(({ labels }) => labels.route).sort(), ['fresh', 'r0']);
  const { calls } = (await proxy.admin('/history')).json;
  assert.equal(Object.values(calls).flat().reduce((sum, count) => sum + count), 601);
});

test('200 reloads under streaming load lose no call, and leave nothing behind', async (t) => {
  const last = gate();
  const brief = stream([...opening, pause(5), ...content, pause(5), ...closing]);
  const scripts = { a: [stream([...opening, ...content, last, ...closing]), brief], b: brief };
  const options = { tls: true, config: { tenants: { '*': { concurrency: 3 } } } };
  const { proxy, a, b } = await startChain(t, scripts, options);
  const agent = new Agent({ keepAlive: true });
  const call = () => proxy.call('chat', { stream: true }, { agent, headers: { 'breakwater-session': 's' } });
  const assertWhole = ({ text }) => assert.equal(text.replaceAll(': keep-alive\n\n', ''), all.join(''));
  const descriptors = () => readdirSync(`/proc/${proxy.pid}/fd`).length;
  const atRest = descriptors();
  const trust = join(tempFolder(t), 'ca.pem');
  const throughout = call();
  await until(() => a.count === 1);

  let served = 0;
  let reloading = true;
  const keepCalling = async () => {
    for (; reloading; served++) assertWhole(await call());
  };
  const keepReloading = async () => {
    for (let i = 0; i < 200; i++) {
      writeFileSync(trust, `${readFileSync(certificates().ca)}\n${Math.floor(i / 10)}\n`);
      await proxy.reload((config) => {
        const [first, second] = Object.values(config.upstreams);
        const names = [i % 3 ? 'a' : `a${i}`, 'b'];
        config.upstreams = { [names[0]]: first, b: second };
        config.routes[0].to = i % 2 ? names : [...names].reverse();
        Object.assign(first, { key: undefined, keys: [`dummy-${i}`, `dummy-${i + 1}`], tls: { ca: trust } });
        second.bulkhead = { concurrency: i % 4 ? 2 + (i % 4) : undefined };
        second.throttle = { rpm: i % 5 ? 1e6 + i : undefined };
        config.tenants['*'].concurrency = 3 + (i % 7);
      });
      await until(() => served >= i);
    }
  };
  await Promise.all([keepReloading().finally(() => (reloading = false)), ...Array.from({ length: 6 }, keepCalling)]);
  last.open();
  assertWhole(await throughout);

  await oneConfigLeft(proxy);
  assert.equal(await proxy.metric('reloads_total', { result: 'applied' }), 200);
  assert.equal(await proxy.metric('requests_total'), served + 1);
  assert.equal(a.count + b.count, served + 1, 'a retry would hide a broken attempt');
  agent.destroy();
  await until(() => descriptors() <= atRest + 2 * 2 * 7, 'only the pools in force to be left');
  await until(async () => (await proxy.metric('memory_used_bytes')) === 0);
});
