// The log, the admin port, and the commands that read it.
import { spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import http from 'node:http';
import { join } from 'node:path';
import {
  CLIENT_KEY,
  DOWN,
  ROOT,
  USAGE,
  answer,
  assert,
  cleanUp,
  connect,
  delayed,
  failure,
  gate,
  hang,
  keyOf,
  refusingUrl,
  reply,
  request,
  runCli,
  sampleRequest,
  sampleStream,
  startChain,
  startProxy,
  startUpstream,
  stream,
  test,
  until,
  upstreamConfig,
  writeConfig,
} from './support/index.mjs';

const TOKEN = 'dummy-admin-token-0123456789';
const NEEDS_PROMTOOL = { skip: spawnSync('promtool', ['--version']).error && 'no promtool' };
const NO_JITTER = { jitter: 'none', base_delay: '20ms' };

function assertFields(object, fields) {
  const picked = Object.fromEntries(Object.keys(fields).map((name) => [name, object[name]]));
  assert.deepEqual(picked, fields);
}

async function output(running) {
  const { status, stdout, stderr } = await running;
  assert.deepEqual({ status, stderr }, { status: 0, stderr: '' });
  return stdout;
}

async function assertFails(running, exitStatus, message) {
  const { status, stdout, stderr } = await running;
  assert.match(stderr, message);
  assert.deepEqual({ status, stdout }, { status: exitStatus, stdout: '' });
}

/** Resolves once the call is in the log, and so in the metrics and on the admin port. */
async function finishedCall(proxy, fields, options) {
  const { id } = await proxy.call('chat', fields, options);
  return proxy.waitForLog({ event: 'call', request_id: id });
}

async function openBreaker(proxy) {
  await until(async () => {
    await proxy.call();
    return (await proxy.breaker('a')) === 'open';
  }, 'the breaker to open');
}

test('a rescued call tells one story in the log, the metrics, /requests and why', async (t) => {
  const { proxy } = await startChain(
    t,
    { a: failure(503, { code: 'engine_busy' }), b: answer() },
    {
      retry: { ...NO_JITTER, attempts: 2, failover_wait: '1m' },
      upstreams: { b: { prices: { '*': { input: 1000, output: 2000 } } } },
      targets: { b: { model: 'spare' } },
    },
  );
  const traceId = '0af7651916cd43dd8448eb211c80319c';
  const headers = {
    'breakwater-session': 'task-1',
    'breakwater-step': 'plan',
    traceparent: `00-${traceId}-b7ad6b7169203331-01`,
  };
  const call = await finishedCall(proxy, {}, { headers });
  const id = call.request_id;

  const who = { request_id: id, trace_id: traceId, session: 'task-1', step: 'plan', route: 'main' };
  const failed = { ...who, level: 'warn', upstream: 'a', class: 'unavailable', status: 503 };
  assert.deepEqual(proxy.logs.map((line) => line.event), ['attempt', 'attempt', 'call']);
  assertFields(proxy.logs[0], { ...failed, attempt: 1, code: 'engine_busy', delay_ms: 20 });
  assertFields(proxy.logs[1], { ...failed, attempt: 2, delay_ms: undefined });
  assertFields(call, {
    ...who,
    level: 'warn',
    upstream: 'b',
    model: 'spare',
    requested_model: 'test-model',
    status: 200,
    outcome: 'rescued',
    attempt: 3,
    fallback: true,
    tokens: { ...USAGE, cached_input: 0, estimated: false },
    cost: 0.025,
  });
  assert.ok(Math.abs(Date.parse(call.time) - Date.now()) < 60_000, call.time);

  for (const [name, labels, expected] of [
    ['requests_total', { route: 'main', kind: 'model', outcome: 'rescued' }, 1],
    ['attempts_total', { upstream: 'a', class: 'unavailable' }, 2],
    ['attempts_total', { upstream: 'b', class: 'ok' }, 1],
    ['retried_requests_total', { class: 'unavailable', outcome: 'rescued' }, 1],
    ['fallbacks_total', { upstream: 'b', outcome: 'rescued' }, 1],
    ['request_duration_seconds_count', { route: 'main' }, 1],
    ['tokens_total', { model: 'spare', direction: 'output', use: 'delivered' }, USAGE.output],
    ['cost_total', { tenant: 'default', upstream: 'b', use: 'delivered' }, 0.025],
  ])
    assert.equal(await proxy.metric(name, labels), expected, name);

  const { attempts, timeline } = await proxy.timeline(id);
  assert.deepEqual(attempts.map((step) => step.class), ['unavailable', 'unavailable', 'ok']);
  assert.deepEqual(timeline.map((step) => step.kind), ['attempt', 'wait', 'attempt', 'attempt']);
  assert.equal(timeline[1].reason, 'backoff');
  const endOf = (step) => step.at_ms + step.latency_ms;
  assert.ok(endOf(timeline[1]) - endOf(timeline[0]) >= 20, JSON.stringify(timeline));

  const why = await output(proxy.cli('why', `${id}\r`));
  assert.match(why, /^POST on route main, model test-model, session task-1, step plan$/m);
  assert.match(why, /^Rescued in \S+: the fallback b answered 200 on attempt 3\.$/m);
  assert.match(why, /attempt 1 +a \(test-model\) +unavailable \(503 engine_busy\)$/m);
  assert.match(why, /wait +a \(test-model\) +backing off before the retry$/m);
  assert.match(why, /attempt 3 +b \(spare\) +answered \(200\)$/m);
  assert.match(why, /^Time: .*\ds? ?\S* waiting/m);
  assert.match(why, /^Tokens: 11 input, 7 output; cost 0\.025/m);
});

test('a cut stream is a failure whose tokens are wasted', async (t) => {
  const { opening, content } = sampleStream('chat');
  const { proxy } = await startChain(t, { a: stream([...opening, ...content], { end: 'cut' }) });
  const call = await finishedCall(proxy, { stream: true });
  assertFields(call, { status: 200, outcome: 'failed', error: 'STREAM_INTERRUPTED' });
  assert.ok(call.wasted_tokens.output > 0 && call.wasted_tokens.estimated);
  assert.equal(await proxy.metric('tokens_total', { use: 'delivered' }), 0);
  assert.equal(await proxy.metric('first_token_seconds_count', { upstream: 'a' }), 1);
  const why = await output(proxy.cli('why', call.request_id));
  assert.match(why, /^Failed after \S+: the stream broke off/m);
  assert.match(why, /^Wasted: \d+ input, \d+ output \(estimated\)\.$/m);
});

test('why does not present the early head of a failed stream as an answer', async (t) => {
  const release = gate();
  const options = { stream: { head_wait: '10ms' }, retry: { attempts: 1 } };
  const { proxy } = await startChain(t, { a: delayed(release, failure(503)), b: DOWN }, options);
  const { path, body } = sampleRequest('chat', { stream: true });
  const id = (await proxy.open(path, { body })).resume().headers['breakwater-request-id'];
  release.open();
  await proxy.timeline(id);
  const ending = /^Failed after \S+: the client had been sent 200, and its answer ended with UPSTREAM_UNAVAILABLE/m;
  assert.match(await output(proxy.cli('why', id)), ending);
});

test('at level warn, healthy calls are counted and listed but not logged', async (t) => {
  const config = { log: { level: 'warn' } };
  const { proxy } = await startChain(t, { a: [answer(), failure(400)] }, { config });
  const healthy = await proxy.call();
  await proxy.timeline(healthy.id);
  const rejected = await finishedCall(proxy);
  assert.deepEqual(
    proxy.logs.map((line) => [line.event, line.request_id]),
    [['attempt', rejected.request_id], ['call', rejected.request_id]],
  );
  assert.equal(await proxy.metric('requests_total', { outcome: 'ok' }), 1);

  const ids = async (query) =>
    (await proxy.admin(`/requests${query}`)).json.requests.map((call) => call.request_id);
  assert.deepEqual(await ids(''), [rejected.request_id, healthy.id]);
  assert.deepEqual(await ids('?outcome=ok&upstream=a&route=main'), [healthy.id]);
  assert.deepEqual(await ids('/?status=4xx'), [rejected.request_id]);
  const bad = await proxy.admin('/requests?outcome=good');
  assert.deepEqual([bad.status, bad.json.error.code], [400, 'BAD_REQUEST']);
  assert.match(bad.json.error.message, /Unknown outcome "good"/);
});

test('an open breaker shows everywhere, and so does the skip that it causes', async (t) => {
  const breaker = { failures: 2, cooldown: '5m' };
  const { proxy } = await startChain(t, { a: DOWN, b: answer() }, { breaker });
  await openBreaker(proxy);
  const change = await proxy.waitForLog({ event: 'breaker' });
  assertFields(change, { upstream: 'a', model: 'test-model', from: 'closed', breaker: 'open' });
  assert.equal(await proxy.metric('breaker_state', { upstream: 'a', model: 'test-model' }), 2);
  await until(async () => (await proxy.metric('breaker_open_seconds_total')) > 0);

  const call = await finishedCall(proxy);
  assert.match(await output(proxy.cli('why', call.request_id)), /skip +a .* its breaker is open/);
  const text = await output(proxy.cli('status'));
  assert.match(text, /^a +open +0 +(\d+) +\1$/m);
  assert.match(text, /^ {2}a \(test-model\): breaker open; next trial in \d/m);
  const [, failedId] = text.match(/^ {2}a \(test-model\): could not connect.* ago, in call (\w+)\.$/m);
  assert.equal((await proxy.timeline(failedId)).attempts[0].class, 'connect');
  assert.doesNotMatch(text, /^ {2}b .* ago/m);
  assert.match(text, /^main +0 +[1-9]\d* +0 +0 +0 +a > b$/m);
  const json = JSON.parse(await output(proxy.cli('status', '--json')));
  assert.equal(json.upstreams.a.models['test-model'].breaker.state, 'open');
});

test('status shows holds and calls in flight', async (t) => {
  const release = gate();
  const limited = failure(429, { headers: { 'retry-after': '50' } });
  const { proxy, b } = await startChain(t, { a: limited, b: delayed(release) });
  const calling = proxy.call();
  await until(() => b.count === 1);
  const { a: held, b: busy } = (await proxy.status()).upstreams;
  assertFields(held.holds[0], { kind: 'hold', model: 'test-model', class: 'rate_limit' });
  assert.deepEqual([held.in_flight, busy.in_flight], [0, 1]);
  assert.equal(await proxy.metric('in_flight', { upstream: 'b' }), 1);
  assert.match(await output(proxy.cli('status')), /a \(test-model\): the configured key is on hold/);
  release.open();
  assert.equal((await calling).status, 200);
});

test('status advises on a timeout once it has enough samples', async (t) => {
  const { proxy } = await startChain(t, { a: delayed(30) }, { timeouts: { first_token: '1h' } });
  await finishedCall(proxy, { stream: true });
  const early = await output(proxy.cli('status'));
  assert.match(early, /judged once it has 20 recent samples/);
  assert.doesNotMatch(early, /timeouts\.first_token/);

  await Promise.all(Array.from({ length: 19 }, () => finishedCall(proxy, { stream: true })));
  const { first_token: latency } = (await proxy.status()).upstreams.a.models['test-model'];
  assertFields(latency, { samples: 20, timeout_ms: 3_600_000, advice: 'too_high' });
  assert.ok(latency.p50_ms >= 25 && latency.p50_ms <= latency.p95_ms);
  assert.ok(latency.p95_ms <= latency.p99_ms);
  const advice = /timeouts\.first_token is 1h, far above the p99 of \S+\n +Lower it to \d/;
  assert.match(await output(proxy.cli('status')), advice);
});

test('status names the timeout that attempts run into', async (t) => {
  const step = (request, response) => (request.stream ? hang() : answer())(request, response);
  const { proxy } = await startChain(
    t,
    { a: step },
    { timeouts: { first_token: '100ms' }, retry: { attempts: 1 }, breaker: { failures: 1000 } },
  );
  await finishedCall(proxy);
  await Promise.all(Array.from({ length: 20 }, () => finishedCall(proxy, { stream: true })));
  const text = await output(proxy.cli('status'));
  assert.match(text, /first_token is 100ms, and 20 of 20 attempts ran into it\.\n +Raise it to 1s/);
  assert.doesNotMatch(text, /timeouts\.response/);
});

test('promtool accepts the metrics, idle and after odd traffic', NEEDS_PROMTOOL, async (t) => {
  const upstreams = { a: { prices: { '*': { input: 0.1, output: 0.3 } } } };
  const { proxy } = await startChain(t, { a: [failure(503), answer()] }, { upstreams });
  const check = async () => {
    const { body, headers } = await proxy.admin('/metrics');
    assert.match(headers['content-type'], /^text\/plain; version=0\.0\.4/);
    const result = spawnSync('promtool', ['check', 'metrics'], { input: body, encoding: 'utf8' });
    assert.deepEqual([result.status, result.stdout + result.stderr], [0, '']);
    const series = body.toString().match(/^breakwater_.* /gm);
    assert.equal(new Set(series).size, series.length);
  };
  await check();
  for (const model of ['plain', 'q"uote\\', 'a\nb', 'a\rb', '模型', '\ud800', 'x'.repeat(300)])
    await finishedCall(proxy, { model, stream: model === 'plain' });
  await finishedCall(proxy, {}, { headers: { origin: 'https://elsewhere.example' } });
  await check();
  assert.equal(await proxy.metric('tokens_total', { model: '模型', direction: 'output' }), 7);
});

test('the manual names every metric, admin route and log field', async (t) => {
  const manual = readFileSync(join(ROOT, 'docs/observability.md'), 'utf8');
  const { proxy } = await startChain(t, { a: DOWN, b: answer() }, { targets: { b: { model: 'spare' } } });
  await openBreaker(proxy);
  await finishedCall(proxy, { stream: true });
  const names = [
    ...(await proxy.admin('/metrics')).text.match(/(?<=^# TYPE breakwater_)\w+/gm),
    ...Object.keys((await proxy.admin('/help')).json.routes),
    ...proxy.logs.flatMap(({ time: _, ...fields }) => Object.keys(fields)),
  ];
  assert.deepEqual(names.filter((name) => !manual.includes(`\`${name}\``)), []);
});

test("a client's text cannot steer the terminal", async (t) => {
  const { proxy } = await startChain(t, { a: answer() });
  const model = 'm\u009b2J\u202e\u0085forged';
  const session = Buffer.from('s\u009b2J\u202e').toString('latin1');
  const call = await finishedCall(proxy, { model }, { headers: { 'breakwater-session': session } });
  for (const args of [['why', call.request_id], ['status'], ['status', '--json']]) {
    const text = await output(proxy.cli(...args));
    assert.match(text, /.forged/);
    assert.doesNotMatch(text.replaceAll('\n', ''), /[\p{Cc}\u202e]|^forged/u);
  }
});

test('no key, prompt, path or query reaches the log, the admin port or the commands', async (t) => {
  const echo = (request, response) => {
    const message = `Refused ${request.headers.authorization} for SECRET-prompt`;
    return failure(500, { message })(request, response);
  };
  const a = await startUpstream(t, echo);
  const b = await startUpstream(t, answer('SECRET-answer'));
  const down = await refusingUrl(t);
  const proxy = await startProxy(t, {
    admin: { token: TOKEN },
    defaults: { retry: { attempts: 1 } },
    upstreams: {
      a: upstreamConfig('a', a, { headers: { 'x-team': 'SECRET-header' } }),
      down: { api: 'openai', url: `${down}/SECRET-base/v1?code=SECRET-code`, key: keyOf('down') },
      b: upstreamConfig('b', b),
    },
    routes: [{ path: '/v1', to: ['a', 'down', 'b'] }],
  });
  const options = {
    body: { model: 'm', messages: [{ role: 'user', content: 'SECRET-prompt' }] },
    headers: { authorization: `Bearer ${CLIENT_KEY}` },
  };
  const seen = [];
  const cli = (...args) =>
    output(runCli([...args, '--admin', proxy.adminUrl, '-c', proxy.configFile]));
  for (const [path, outcome] of [
    ['/v1/chat/completions?user=SECRET-query', 'rescued'],
    ['/SECRET-path', 'rejected'],
  ]) {
    const { id } = await proxy.request(path, options);
    await proxy.waitForLog({ request_id: id, outcome });
    seen.push((await proxy.admin(`/requests/${id}`)).text, await cli('why', id));
  }
  for (const path of ['/', '/history', '/status', '/metrics', '/requests'])
    seen.push((await proxy.admin(path)).text);
  seen.push(await cli('status'), proxy.stdout, proxy.stderr);
  assert.doesNotMatch(seen.join('\n'), /SECRET|dummy/);
});

test('calls and shutdown go on when nobody reads standard output', async (t) => {
  const { proxy } = await startChain(t, { a: answer() });
  const agent = new http.Agent({ keepAlive: true });
  cleanUp(t, () => agent.destroy());
  proxy.child.stdout.pause();
  // Escapes make each line long, so that fewer calls fill the backlog.
  const model = '"'.repeat(120);
  const headers = { 'breakwater-session': '\xff'.repeat(128), 'breakwater-step': '\xff'.repeat(128) };
  const call = () => proxy.call('chat', { model }, { agent, headers });
  const burst = async () => {
    for (const { status } of await Promise.all(Array.from({ length: 40 }, call)))
      assert.equal(status, 200);
  };
  await until(() => burst().then(() => proxy.metric('log_dropped_lines_total')), 'drops', 80_000);
  await burst();
  assert.match(await output(proxy.cli('status')), /\d+ log lines were dropped/);

  proxy.child.kill('SIGTERM');
  assert.deepEqual(await once(proxy.child, 'exit'), [0, null]);
  proxy.child.stdout.resume();
  await proxy.stop();
  assert.ok(proxy.logs.length > 0 && proxy.stdout.endsWith('}\n'));
});

test('the admin port answers HEAD, and errors as JSON', async (t) => {
  const { proxy } = await startChain(t, { a: answer() });
  const { routes } = (await proxy.admin('/help')).json;
  for (const path of Object.keys(routes).filter((path) => !/[A-Z]|^\/(reload|drill)$/.test(path))) {
    const { status, headers, text } = await proxy.admin(path, { method: 'HEAD' });
    assert.deepEqual([status, text], [200, ''], path);
    assert.ok(Number(headers['content-length']) > 0, path);
  }
  for (const [path, method, status, code] of [
    ['/v1/models', 'GET', 404, 'NOT_FOUND'],
    ['/statusx', 'GET', 404, 'NOT_FOUND'],
    ['/requests/0123', 'GET', 404, 'NOT_FOUND'],
    ['/status', 'DELETE', 405, 'METHOD_NOT_ALLOWED'],
  ]) {
    const response = await proxy.admin(path, { method });
    assert.deepEqual([response.status, response.json.error.code], [status, code]);
    assert.equal(response.headers.allow, status === 405 ? 'GET, HEAD' : undefined);
  }
  const client = await connect(t, proxy.adminUrl);
  await client.write('not http\r\n\r\n');
  assert.match(await client.waitForClose(), /^HTTP\/1\.1 400 .*"code":"BAD_REQUEST"/s);
});

test('readiness fails during a drain, and health does not', async (t) => {
  const release = gate();
  const { proxy, a } = await startChain(t, { a: delayed(release) });
  const calling = proxy.call();
  await until(() => a.count === 1);
  proxy.child.kill('SIGTERM');
  await until(async () => (await proxy.admin('/readyz')).status === 503);
  assert.equal((await proxy.admin('/healthz')).status, 200);
  assert.match(await output(proxy.cli('status')), /draining/);
  release.open();
  const { id } = await calling;
  await proxy.stop();
  assert.equal(proxy.logs.at(-1).request_id, id);
});

test('admin.token guards all but health, and the commands can give it', async (t) => {
  const { proxy } = await startChain(t, { a: answer() }, { config: { admin: { token: TOKEN } } });
  const statusOf = async (path, authorization) =>
    (await request(proxy.adminUrl, path, { headers: authorization && { authorization } })).status;
  for (const path of ['/help', '/history', '/metrics', '/status', '/requests', '/requests/1', '/other'])
    assert.equal(await statusOf(path), 401, path);
  for (const wrong of [TOKEN, 'Bearer', `Basic ${TOKEN}`, `Bearer ${TOKEN}0`])
    assert.equal(await statusOf('/status', wrong), 401, wrong);
  assert.equal(await statusOf('/status', `bearer  ${TOKEN}`), 200);
  assert.deepEqual([await statusOf('/healthz'), await statusOf('/readyz')], [200, 200]);

  const withToken = (token) =>
    runCli(['status', '--admin', proxy.adminUrl], { env: { BREAKWATER_ADMIN_TOKEN: token } });
  await assertFails(proxy.cli('status'), 1, /needs a token/);
  await assertFails(withToken('wrong'), 1, /refused the token/);
  assert.match(await output(withToken(`${TOKEN}\n`)), /^a +closed/m);

  // The daemon's keys need not be set in this shell, and a wildcard means this machine.
  const file = writeConfig(t, {
    admin: { listen: `0.0.0.0:${new URL(proxy.adminUrl).port}`, token: TOKEN },
    upstreams: { openai: { key: '${UNSET_KEY}' } },
  });
  const env = { http_proxy: await refusingUrl(t) };
  assert.match(await output(runCli(['status', '-c', file], { env })), /^a +closed/m);
});

test('a web page cannot read the admin port unless its origin is listed', async (t) => {
  const listed = 'https://tools.example';
  const { proxy } = await startChain(t, { a: answer() }, { config: { origins: [listed] } });
  for (const headers of [
    { origin: 'https://elsewhere.example' },
    { 'sec-fetch-site': 'cross-site' },
    { host: 'elsewhere.example' },
  ]) {
    const { status, json } = await proxy.admin('/status', { headers });
    assert.deepEqual([status, json.error?.code], [403, 'FORBIDDEN'], JSON.stringify(headers));
  }
  assert.equal((await proxy.admin('/status', { headers: { origin: proxy.adminUrl } })).status, 200);
  const allowed = await proxy.admin('/status', { headers: { origin: listed } });
  assert.deepEqual([allowed.status, allowed.headers['access-control-allow-origin']], [200, listed]);
  const headers = { origin: listed, 'access-control-request-method': 'GET' };
  assert.equal((await proxy.admin('/status', { method: 'OPTIONS', headers })).status, 204);
});

test('a listed origin can steer only with admin.token', async (t) => {
  const listed = 'https://chat.example';
  const { proxy } = await startChain(t, { a: answer() }, { config: { origins: [listed] } });
  const disable = (origin, headers) => proxy.admin('/upstreams/a/disable', { method: 'POST', headers: { origin, ...headers } });
  const refused = await disable(listed);
  assert.equal(refused.status, 403);
  assert.match(refused.json.error.message, /admin\.token/);
  assert.equal((await proxy.status()).upstreams.a.disabled, false);

  await proxy.reload((config) => config.origins.push(proxy.adminUrl));
  assert.equal((await disable(proxy.adminUrl)).status, 200);
  const token = 'dummy-admin-token-0123456789';
  await proxy.reload((config) => (config.admin.token = token));
  assert.equal((await disable(listed, { authorization: `Bearer ${token}` })).status, 200);
});

test('the commands say why they have no answer', async (t) => {
  const { proxy } = await startChain(t, { a: answer() }, { route: { path: '/v1' } });
  const silent = await startUpstream(t, hang());
  const stranger = await startUpstream(t, reply(200, '<html></html>'));
  const statusAt = (address) => runCli(['status', '--admin', address]);
  const waiting = statusAt(silent.url);

  const { port } = new URL(proxy.adminUrl);
  for (const address of [port, `:${port}`, `HTTP://127.0.0.1:${port}/`])
    assert.match(await output(statusAt(address)), /^a +closed/m);
  for (const address of ['127.0.0.1:port', '127.0.0.1:70000', 'ftp://127.0.0.1'])
    await assertFails(statusAt(address), 2, /--admin takes HOST:PORT/);
  await assertFails(statusAt(await refusingUrl(t)), 1, /connection refused.*Is the daemon running/);
  await assertFails(statusAt(proxy.url), 1, /not Breakwater's admin port/);
  await assertFails(statusAt(stranger.url), 1, /not Breakwater's admin port/);
  await assertFails(runCli(['status', '-c', proxy.configFile]), 2, /system choose a port/);
  for (const id of ['0123456789abcdef', '../status'])
    await assertFails(proxy.cli('why', id), 1, /No recent call has this id/);
  await assertFails(waiting, 1, /timed out/);
});
