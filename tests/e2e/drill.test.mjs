// `breakwater drill`, against a running daemon.
import { DOWN, answer, assert, delayed, failure, gate, hang, keyOf, reply, runCli, startChain, test, until } from './support/index.mjs';
import { result, seenBy, server, startServers } from './support/mcp.mjs';

async function drill(proxy, ...args) {
  const { status, stdout, stderr } = await proxy.cli('drill', 'main', '--json', ...args);
  assert.equal(stderr, '');
  const report = JSON.parse(stdout);
  assert.equal(status, report.verdict === 'holds' ? 0 : 1);
  return report;
}

const outline = ({ verdict, rounds }) => [verdict, ...rounds.map((round) => `${round.result} ${round.answered_by?.upstream ?? '-'}`)];
const MODELS = { route: { models: ['test-model'] } };

test('each target answers in turn, and real traffic is none the worse', async (t) => {
  const { proxy, a, b, c } = await startChain(t, { a: answer(), b: answer(), c: answer() }, {
    breaker: { failures: 1 },
    upstreams: { a: { throttle: { rpm: 2 }, bulkhead: { concurrency: 1, queue: 0 } }, c: { api: 'anthropic' } },
    targets: { a: { weight: 1 }, b: { weight: 99 }, c: { model: 'claude-x', last_resort: true } },
    route: { host: 'llm.localhost', models: ['gpt-*', 'test-model'], escalate: true, checkpoint: true, hedge: '1ms' },
    config: { tenants: { team: { key: 'dummy-tenant-key-0123456789', rpm: 1 } } },
  });
  const counted = async () => (await proxy.metrics()).filter(({ name }) => /requests|attempts|fallbacks|tokens|breaker/.test(name));
  const before = { status: await proxy.status(), metrics: await counted() };
  const report = await drill(proxy);
  assert.deepEqual(outline(report), ['holds', 'ok a', 'ok b', 'ok c']);
  assert.deepEqual(report.rounds.map(({ failing, attempts }) => [failing.join(), attempts]), [['', 1], ['a', 4], ['a,b', 7]]);
  assert.deepEqual([a.count, b.count, c.count], [1, 1, 1]);
  assert.deepEqual(a.last.json, { model: 'test-model', max_completion_tokens: 16, messages: [{ role: 'user', content: 'Hi' }] });
  assert.deepEqual([c.last.dialect, c.last.model, c.last.json.max_tokens, c.last.headers['x-api-key']], ['anthropic', 'claude-x', 16, keyOf('c')]);

  const after = await proxy.status();
  assert.deepEqual([after.upstreams, after.routes], [before.status.upstreams, before.status.routes]);
  assert.deepEqual(await counted(), before.metrics);
  await proxy.waitForLog({ event: 'attempt', drill: true, injected: true, upstream: 'b' });
  assert.match((await proxy.cli('why', report.rounds[1].request_id)).stdout, /a drill's test call[^]*\[injected\]/);
  const { stdout } = await proxy.cli('drill', '/');
  assert.match(stdout, /^nothing +ok +a \(test-model\) .*\na +ok +b .*\n\+ b +ok +c \(claude-x\) .*\n\nThe chain holds\.\n$/m);
});

test('a dead link breaks the chain, and even its real failures leave no mark', async (t) => {
  const secret = failure(401, { message: 'words of the upstream' });
  const limited = failure(429, { headers: { 'retry-after': '600' } });
  const { proxy } = await startChain(t, { a: answer(), b: secret, c: DOWN, d: limited, e: answer(), f: answer() },
    { breaker: { failures: 1 }, retry: { attempts: 1 }, route: { ...MODELS.route, escalate: true } });
  await proxy.admin('/upstreams/f/disable', { method: 'POST' });
  const before = await proxy.status();
  const report = await drill(proxy);
  assert.deepEqual(outline(report), ['broken', 'ok a', 'failed e', 'failed e', 'failed e', 'ok e', 'failed -']);
  const { stdout } = await proxy.cli('drill', 'main');
  assert.match(stdout, /b \(test-model\) did not answer: 401.*\nc .* connection refused\.\nd .* 429.*\nf .*(taken out|disabled|took it out).*\nThe chain does not hold/);
  assert.doesNotMatch(stdout + JSON.stringify(report), /words of the upstream/);
  assert.deepEqual((await proxy.status()).upstreams, before.upstreams);
  assert.deepEqual((await proxy.admin('/escalations')).json.escalations, []);
});

test('it finds what would stop a real call: a rule, an API, a fault', async (t) => {
  const { proxy } = await startChain(t, { a: answer(), b: answer() }, { ...MODELS, upstreams: { a: { api: 'gemini' } }, config: { admin: { faults: true } } });
  const untranslated = await drill(proxy);
  assert.deepEqual([untranslated.api, ...outline(untranslated)], ['gemini', 'broken', 'ok a', 'failed -']);
  assert.match(untranslated.rounds[1].detail, /another API/);
  for (const api of ['openai', 'responses', 'anthropic']) assert.equal((await drill(proxy, '--api', api)).verdict, 'holds', api);

  await proxy.admin('/upstreams/b/fault', { method: 'PUT', body: { reset: true } });
  assert.match((await proxy.cli('drill', 'main', '--api', 'openai')).stdout, /did not answer: connection lost \[injected\]/);
  await proxy.reload((config) => {
    config.admin.faults = false;
    config.defaults.retry.statuses = { 503: 'stop' };
  });
  assert.match((await drill(proxy, '--api', 'openai')).rounds[1].detail, /retry\.statuses/);
});

test('the model comes from --model or from real traffic, and no key is borrowed', async (t) => {
  const keyed = (request, response) => (request.headers.authorization ? answer() : failure(401))(request, response);
  const { proxy, a, b } = await startChain(t, { a: keyed, b: keyed }, { upstreams: { a: { key: undefined } } });
  const unknown = await drill(proxy);
  assert.deepEqual(outline(unknown), ['unproved', 'untested -', 'untested -']);
  assert.match(unknown.rounds[1].detail, /--model/);
  assert.equal((await drill(proxy, '--model', 'whisper-1')).verdict, 'unproved');
  assert.equal(a.count + b.count, 0);

  const got = await proxy.call('chat', { model: 'seen' }, { headers: { authorization: 'Bearer dummy-client-key', 'breakwater-drill': '1', 'user-agent': 'breakwater-drill' } });
  assert.equal((await proxy.timeline(got.headers['breakwater-request-id'])).drill, undefined);
  assert.equal((await drill(proxy, '--model', 'named')).rounds[1].answered_by.model, 'named');
  const report = await drill(proxy);
  assert.deepEqual([report.model, ...outline(report)], ['seen', 'holds', 'untested -', 'ok b']);
  assert.match(report.rounds[0].detail, /client's own key/);

  await proxy.reload((config) => delete config.upstreams.b.key);
  assert.equal((await drill(proxy)).verdict, 'broken', 'a fallback with no key gets no client key either');
});

test('a tool gets its probe or nothing', async (t) => {
  const probe = { breaker: { probe: '/health?deep=1' }, operations: [{ match: 'GET /**', stale: '1h' }] };
  const { proxy, a, b, c } = await startChain(t, { a: reply(200, {}), b: reply(200, {}), c: reply(204) },
    { api: 'http', upstreams: { a: probe, c: probe }, targets: { c: { path: '/send-mail' } } });
  assert.deepEqual(outline(await drill(proxy)), ['unproved', 'ok a', 'untested -', 'ok c']);
  a.script(reply(500));
  assert.deepEqual(outline(await drill(proxy)), ['broken', 'failed c', 'untested -', 'ok c']);
  assert.deepEqual(new Set([...a.requests, ...b.requests, ...c.requests].map(({ method, url }) => `${method} ${url}`)), new Set(['GET /health?deep=1']));
  assert.equal(b.count, 0);
  assert.match((await proxy.cli('drill', 'main', '--model', 'x')).stderr, /takes no model/);
});

test('an MCP server is greeted, and its session closed', async (t) => {
  const { proxy, a, b } = await startServers(t, { a: server({}, { session: 'one' }), b: server({}, { session: 'two' }) });
  assert.deepEqual(outline(await drill(proxy)), ['holds', 'ok a', 'ok b']);
  assert.deepEqual([seenBy(a), seenBy(b)], ['initialize DELETE', 'initialize DELETE']);
  assert.deepEqual([a.last.headers['mcp-session-id'], b.last.headers['mcp-session-id']], ['one', 'two']);
  b.script(result({}));
  assert.match((await drill(proxy)).rounds[1].detail, /initialize/);
});

test('one drill runs at a time, outlives a reload, and ends with the daemon', async (t) => {
  const opened = gate();
  const { proxy, b } = await startChain(t, { a: answer(), b: [delayed(opened), hang()] }, MODELS);
  const first = drill(proxy);
  await until(() => b.count === 1);
  assert.equal((await proxy.admin('/drill', { body: { route: 'main' } })).status, 409);
  assert.equal((await proxy.call()).headers['breakwater-upstream'], 'a');
  await proxy.reload((config) => (config.routes[0].name = 'renamed'));
  opened.open();
  assert.equal((await first).verdict, 'holds');

  const second = proxy.cli('drill', 'renamed');
  await until(() => b.count === 2);
  await proxy.stop();
  const { status, stderr } = await second;
  assert.equal(status, 1);
  assert.match(stderr, /stopped before the drill had ended/);
});

test('it needs the token, and bad input says what is wrong', async (t) => {
  const admin = { token: 'dummy-admin-token-0123456789', read_token: 'dummy-read-token-0123456789' };
  const routes = [{ path: '/v1', models: ['gpt-*'], apis: ['openai'], to: ['a'] }, { path: '/v1', to: ['a'] }];
  const { proxy, a } = await startChain(t, { a: answer() }, { config: { admin, routes } });
  const run = (token, ...args) => runCli(['drill', ...args, '--admin', proxy.adminUrl], { env: { BREAKWATER_ADMIN_TOKEN: token } });
  assert.match((await run('', '/v1#1')).stderr, /needs a token/);
  assert.match((await run(admin.read_token, '/v1#1')).stderr, /can only read/);
  assert.equal((await run(admin.token)).status, 2);
  for (const [body, status, words] of [
    ['{', 400, /JSON object/], [{}, 400, /Name the route/], [{ route: 'v1', rounds: 1 }, 400, /Unknown member/],
    [{ route: 'chat' }, 404, /No route is named "chat".* \/v1#1, \/v1#2/], [{ route: 'v1' }, 400, /Several routes/],
    [{ route: '/v1#1', model: 'claude' }, 400, /does not take the model/], [{ route: '/v1#2', model: 'm'.repeat(128) }, 400, /127 bytes/],
    [{ route: '/v1#2', model: 'a\nb' }, 400, /plain value/], [{ route: '/v1#1', api: 'gemini' }, 400, /no clients of that API/], [{ route: '/v1#1', api: 'soap' }, 400, /api takes/],
  ]) {
    const got = await proxy.admin('/drill', { body });
    assert.equal(got.status, status, got.text);
    assert.match(got.json.error.message, words);
  }
  assert.equal(a.count, 0);
  assert.match((await run(admin.token, '/v1#1', '--model', 'gpt-5')).stdout, /no fallback to prove/);
});
