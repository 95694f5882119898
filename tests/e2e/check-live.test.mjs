// `breakwater check --live` sends each target one tiny request, and says what became of it.
import {
  answer, assert, failure, keyOf, refusingUrl, reply, runCli, startUpstream, test, upstreamConfig, writeConfig,
} from './support/index.mjs';
import { KINDS, providerConfig, providerTarget, startProvider } from './support/strict/provider.mjs';

/** Resolves to {status, stdout, rows}; each row is the cells of a line of the table. */
async function checkLive(t, config) {
  const { status, stdout, stderr } = await runCli(['check', '--live', '-c', writeConfig(t, config)]);
  const [, table] = stdout.match(/^ROUTE +UPSTREAM +MODEL +RESULT\n((?:.+\n)+)/m) ?? assert.fail(stdout + stderr);
  assert.doesNotMatch(stdout + stderr, /dummy-key-of/);
  return { status, stdout, rows: table.trimEnd().split('\n').map((line) => line.split(/ {2,}/)) };
}

const chainOf = (providers, targets = {}) => ({
  upstreams: Object.fromEntries(providers.map((provider) => [provider.name, providerConfig(provider)])),
  routes: [{ path: '/v1', name: 'main', to: providers.map((provider) => providerTarget(provider, targets[provider.name])) }],
});

test('each kind of provider accepts its one tiny request', async (t) => {
  const kinds = Object.keys(KINDS).filter((kind) => kind !== 'gemini');
  const providers = await Promise.all(kinds.map((kind) => startProvider(t, `my-${kind}`, kind)));
  const { status, rows } = await checkLive(t, chainOf(providers));
  assert.deepEqual(rows.map((row) => row.slice(0, 4)), providers.map(({ name, kind }) => ['main', name, KINDS[kind].model, 'ok']));
  assert.equal(status, 0);
  for (const { count, last } of providers) {
    assert.equal(count, 1);
    assert.match(last.body.toString(), /tokens":16\b/i);
  }
});

test('a summarizer is tried too, and its words cannot steer the terminal', async (t) => {
  const main = await startUpstream(t, answer());
  const small = await startUpstream(t, failure(404, { message: 'Gone\u009b2J' }));
  const upstreams = { main: upstreamConfig('main', main), small: upstreamConfig('small', small) };
  const recover = { context: 'compress', summarize_with: { upstream: 'small', model: 's' } };
  const { status, stdout, rows } = await checkLive(t, { upstreams, routes: [{ path: '/v1', to: [{ upstream: 'main', model: 'm' }], recover }] });
  assert.deepEqual([status, ...rows.map((row) => row.slice(1, 4))], [1, ['main', 'm', 'ok'], ['small', 's', 'FAILED']]);
  assert.match(stdout, /Gone[^\u009b]+2J/);
});

test('each key of a pool is tried alone', async (t) => {
  // More than run at once, so that the later ones start with the first on the bench.
  const keys = Array.from({ length: 12 }, (_, i) => `dummy-key-of-pool-${i + 1}.`);
  const revoked = [keys[0], keys[10]];
  const keyIn = (request) => request.headers.authorization.slice('Bearer '.length);
  const pool = await startUpstream(t, (request, response) =>
    (revoked.includes(keyIn(request)) ? failure(401, { message: `Bad key ${keyIn(request)}` }) : answer())(request, response));
  const upstreams = { pool: upstreamConfig('pool', pool, { key: undefined, keys }) };
  const { status, rows } = await checkLive(t, { upstreams, routes: [{ path: '/v1', to: [{ upstream: 'pool', model: 'm' }] }] });
  assert.deepEqual(rows.map((row) => [row[1], row[3]]), keys.map((key, i) => [`pool (key ${i + 1})`, revoked.includes(key) ? 'FAILED' : 'ok']));
  assert.deepEqual([status, pool.requests.map(keyIn).sort()], [1, [...keys].sort()]);
});

test('Gemini is asked in its own API, unless its url is that of the compatible one', async (t) => {
  const compatible = await startProvider(t, 'compatible', 'gemini');
  const native = await startUpstream(t, [answer(), reply(200, { models: [] })]);
  const upstreams = {
    compatible: providerConfig(compatible, { base: '/v1beta/openai' }),
    native: upstreamConfig('native', native, { api: 'gemini' }),
  };
  for (const to of [[providerTarget(compatible), { upstream: 'native', model: 'm' }], ['native']]) {
    assert.equal((await checkLive(t, { upstreams, routes: [{ path: '/', to }] })).status, 0);
  }
  assert.equal(compatible.seen.length, 1);
  assert.deepEqual(native.requests.map(({ url }) => url), ['/v1beta/models/m:generateContent', '/v1beta/models']);
});

test('each failure has its cause, is not retried, and makes the exit status 1', async (t) => {
  const cases = {
    good: [answer(), 'ok', /s$/],
    key: [failure(401, { message: `Incorrect API key: ${keyOf('key')}` }), 'FAILED', /401/],
    retired: [failure(404, { code: 'model_not_found', message: 'The model\n\u001b[31mis gone.' }), 'FAILED', /^404 The model .*is gone/],
    broke: [failure(429, { type: 'insufficient_quota', code: 'insufficient_quota', message: 'No quota.' }), 'FAILED', /429.*quota/],
    busy: [failure(503), 'FAILED', /^503 /],
    portal: [reply(200, '<html>Sign in</html>'), 'FAILED', /answer|JSON/],
    silent: [() => {}, 'FAILED', /no .* in 300ms/],
  };
  const upstreams = {};
  const mocks = [];
  for (const [name, [step]] of Object.entries(cases)) {
    mocks.push(await startUpstream(t, step));
    upstreams[name] = upstreamConfig(name, mocks.at(-1));
  }
  upstreams.silent.timeouts = { response: '300ms' };
  upstreams.dead = upstreamConfig('dead', { url: await refusingUrl(t) });
  cases.dead = [undefined, 'FAILED', /refused/];
  const to = Object.keys(upstreams).map((upstream) => ({ upstream, model: 'm' }));

  const { status, stdout, rows } = await checkLive(t, { upstreams, routes: [{ path: '/', to }] });
  assert.deepEqual(rows.map(([, name, , verdict]) => [name, verdict]), Object.entries(cases).map(([name, [, verdict]]) => [name, verdict]));
  for (const [, name, , , ...cause] of rows) assert.match(cause.join(' '), cases[name][2]);
  assert.match(stdout, /^7 of 8 targets failed\.$/m);
  assert.ok(!stdout.includes('\u001b'));
  assert.equal(status, 1);
  assert.ok(mocks.every((mock) => mock.count <= 1));
});

test("every route is tried, with each target's own settings", async (t) => {
  const a = await startProvider(t, 'a', 'chat');
  const routes = [
    { path: '/one', name: 'one', models: ['gpt-*', 'gpt-4o'], to: ['a'] },
    { path: '/two', name: 'two', to: [{ upstream: 'a', model: 'gpt-5', set: { colour: 'red' } }] },
  ];
  const { status, rows } = await checkLive(t, { upstreams: { a: providerConfig(a) }, routes });
  assert.deepEqual(rows[0].slice(0, 4), ['one', 'a', 'gpt-4o', 'ok']);
  assert.deepEqual(rows[1], ['two', 'a', 'gpt-5', 'FAILED', "400 Unknown parameter: 'body.colour'."]);
  assert.equal(status, 1);
});

test('targets that are no conversation are proved as far as they can be', async (t) => {
  const list = reply(200, { object: 'list', data: [{ embedding: [0.5] }] });
  const mocks = {
    unnamed: await startUpstream(t, list),
    listener: await startUpstream(t, list),
    embedder: await startUpstream(t, list),
    keyless: await startUpstream(t, failure(401)),
    probed: await startUpstream(t, reply(204)),
    unprobed: await startUpstream(t),
  };
  const settings = { keyless: { key: undefined }, probed: { api: 'http', breaker: { probe: '/health?deep=1' } }, unprobed: { api: 'http' } };
  const models = { listener: 'whisper-1', embedder: 'text-embedding-3-small', keyless: 'gpt-5' };
  const { status, rows } = await checkLive(t, {
    upstreams: Object.fromEntries(Object.entries(mocks).map(([name, mock]) => [name, upstreamConfig(name, mock, settings[name])])),
    routes: Object.keys(mocks).map((name) => ({ path: `/${name}`, to: [{ upstream: name, model: models[name] }] })),
  });
  const named = (verdict) => rows.filter((row) => row[3] === verdict).map((row) => row[1]).sort();
  assert.deepEqual([named('ok'), named('untested')], [['embedder', 'listener', 'probed', 'unnamed'], ['keyless', 'unprobed']]);
  assert.equal(rows.filter((row) => /only its key was proved/.test(row[4])).length, 2);
  assert.deepEqual(
    Object.values(mocks).map(({ requests }) => requests.map(({ method, url }) => `${method} ${url}`).join()),
    ['GET /v1/models', 'GET /v1/models', 'POST /v1/embeddings', 'POST /v1/chat/completions', 'GET /health?deep=1', ''],
  );
  assert.equal(status, 0);
});

test('without --live, or with a bad config, nothing is sent', async (t) => {
  const a = await startProvider(t, 'a', 'chat');
  assert.equal((await runCli(['check', '-c', writeConfig(t, chainOf([a]))])).status, 0);
  assert.equal((await runCli(['check', '--live', '-c', writeConfig(t, { ...chainOf([a]), colour: 'red' })])).status, 2);
  assert.equal(a.count, 0);
});
