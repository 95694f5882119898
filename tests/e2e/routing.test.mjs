// Which route and target a call takes, and what a target changes in it.
import { CHAT, MESSAGE, assertOwnError, assertServed } from './support/calls.mjs';
import {
  answer, assert, failure, reply, startChain, startProxy, startUpstream, test, upstreamConfig,
} from './support/index.mjs';

/** One mock behind every upstream ({name: settings}); the answer's header tells them apart. */
async function startRoutes(t, settings, routes) {
  const mock = await startUpstream(t);
  const upstreams = Object.fromEntries(
    Object.entries(settings).map(([name, own]) => [name, upstreamConfig(name, mock, own)]),
  );
  return { mock, proxy: await startProxy(t, { upstreams, routes }) };
}

const TOOL = { api: 'http' };

test('with no routes, each upstream is served under its name', async (t) => {
  const { proxy, mock } = await startRoutes(t, { one: {}, two: { api: 'anthropic' } });
  await (await proxy.openai({}, '/one')).chat.completions.create(CHAT);
  await (await proxy.anthropic({}, '/two')).messages.create(MESSAGE);
  assert.deepEqual(mock.requests.map(({ url }) => url), ['/v1/chat/completions', '/v1/messages']);
  assertOwnError(await proxy.request('/three/chat/completions', { body: CHAT }), 404, 'NO_ROUTE');
});

test('the longest path wins, on whole segments', async (t) => {
  const { proxy, mock } = await startRoutes(t, { short: TOOL, long: TOOL }, [
    { path: '/api', to: ['short'] },
    { path: '/api/search', to: ['long'] },
  ]);
  for (const [path, upstream, forwarded] of [
    ['/api/search/books?q=1', 'long', '/books?q=1'],
    ['/api/search', 'long', '/'],
    ['/api/searches', 'short', '/searches'],
    ['/api/items/', 'short', '/items/'],
  ]) {
    assertServed(await proxy.request(path), upstream);
    assert.equal(mock.last.url, forwarded);
  }
  assertOwnError(await proxy.request('/apiary'), 404, 'NO_ROUTE');
});

test('a route can ask for a host, whatever its case and port', async (t) => {
  const { proxy } = await startRoutes(t, { named: {}, rest: {} }, [
    { path: '/v1', host: 'llm.test', to: ['named'] },
    { path: '/v1', to: ['rest'] },
  ]);
  for (const host of ['llm.test', `LLM.Test:${proxy.port}`]) {
    assertServed(await proxy.call('chat', {}, { headers: { host } }), 'named');
  }
  assertServed(await proxy.call(), 'rest');
});

test("one path serves each client's API from its own route", async (t) => {
  const { proxy } = await startRoutes(t, { o: {}, c: { api: 'anthropic' }, g: { api: 'gemini' } }, [
    { path: '/', apis: ['anthropic'], to: ['c'] },
    { path: '/', apis: ['gemini'], to: ['g'] },
    { path: '/', apis: ['openai'], to: ['o'] },
  ]);
  assertServed(await proxy.call('chat'), 'o');
  assertServed(await proxy.call('responses'), 'o');
  assertServed(await proxy.call('anthropic'), 'c');
  assertServed(await proxy.call('gemini'), 'g');
});

test('the first route whose models match wins, and no match is NO_ROUTE', async (t) => {
  const { proxy, mock } = await startRoutes(t, { mini: {}, big: {} }, [
    { path: '/v1', models: ['*-mini'], to: ['mini'] },
    { path: '/v1', models: ['gpt-*', 'o3'], to: ['big'] },
  ]);
  assertServed(await proxy.call('chat', { model: 'gpt-5-mini' }), 'mini');
  assertServed(await proxy.call('chat', { model: 'gpt-5' }), 'big');
  assertServed(await proxy.call('chat', { model: 'o3' }), 'big');
  const nested = '{"metadata":{"model":"x-mini"},"mod\\u0065l":"gpt\\u002d5","messages":[]}';
  assertServed(await proxy.request('/v1/chat/completions', { body: nested }), 'big');
  assertOwnError(await proxy.call('chat', { model: 'o3x' }), 404, 'NO_ROUTE');
  assert.equal(mock.count, 4);
});

test('an alias changes the model and not one other byte', async (t) => {
  const { proxy, mock } = await startRoutes(t, { a: {} }, [
    { path: '/v1', models: ['fast'], to: [{ upstream: 'a', model: 'real "model"' }] },
  ]);
  const body = (model) => `{"top_p": 0.70, "model" : ${model},\n"messages":[{"content":"fast"}]}`;
  assertServed(await proxy.request('/v1/chat/completions', { body: body('"fast"') }), 'a');
  assert.equal(mock.last.body.toString(), body('"real \\"model\\""'));
});

test("a Gemini alias changes the model in the request's path", async (t) => {
  const options = { api: 'gemini', targets: { a: { model: 'gemini-real' } } };
  const { proxy, a } = await startChain(t, { a: answer() }, options);
  assertServed(await proxy.call('gemini', { model: 'fast' }), 'a');
  assert.equal(a.last.url, '/v1beta/models/gemini-real:generateContent');
});

test('both SDKs can list the literal models of the routes', async (t) => {
  const { proxy, mock } = await startRoutes(t, { a: {} }, [
    { path: '/v1', models: ['fast', 'gpt-*'], to: ['a'] },
    { path: '/v1', models: ['smart', 'fast'], to: ['a'] },
    { path: '/other', models: ['elsewhere'], to: ['a'] },
  ]);
  for (const client of [await proxy.openai(), await proxy.anthropic()]) {
    const ids = [];
    for await (const model of client.models.list()) ids.push(model.id);
    assert.deepEqual(ids, ['fast', 'smart']);
  }
  assert.equal(mock.count, 0);
});

test('where routes name no models, the list comes from the upstream', async (t) => {
  const list = { object: 'list', data: [{ id: 'theirs' }] };
  const { proxy, a } = await startChain(t, { a: reply(200, list) });
  assert.deepEqual((await proxy.request('/v1/models')).json, list);
  assert.equal(a.last.url, '/v1/models');
});

test('a doubled or missing /v1 is mended for model APIs, and left alone for tools', async (t) => {
  const mock = await startUpstream(t);
  const proxy = await startProxy(t, {
    upstreams: {
      versioned: { url: `${mock.url}/v1`, api: 'openai' },
      bare: { url: mock.url, api: 'anthropic' },
      tool: { url: `${mock.url}/v1`, api: 'http' },
    },
  });
  for (const [path, body, forwarded] of [
    ['/versioned/chat/completions', CHAT, '/v1/chat/completions'],
    ['/versioned/v1/chat/completions', CHAT, '/v1/chat/completions'],
    ['/bare/v1/messages', MESSAGE, '/v1/messages'],
    ['/bare/messages', MESSAGE, '/v1/messages'],
    ['/bare/v1/v1/messages', MESSAGE, '/v1/messages'],
    ['/tool/v1/items', {}, '/v1/v1/items'],
  ]) {
    assert.equal((await proxy.request(path, { body })).status, 200, path);
    assert.equal(mock.last.url, forwarded, path);
  }
});

test("set and drop change the body for their own target, and no other's", async (t) => {
  const changes = { set: { max_tokens: 5, extra: { on: true } }, drop: ['temperature', 'absent'] };
  const scripts = { a: failure(404), b: answer() };
  const { proxy, a, b } = await startChain(t, scripts, { targets: { a: changes } });
  const fields = { temperature: 1, max_tokens: 99, metadata: { temperature: 'kept' } };
  assertServed(await proxy.call('chat', fields), 'b');
  assert.deepEqual(a.last.json, { ...CHAT, metadata: fields.metadata, ...changes.set });
  assert.deepEqual(b.last.json, { ...CHAT, ...fields });
});

test("a target's path replaces the request's, with the model as one segment", async (t) => {
  const target = {
    path: '/deployments/{model}/chat/completions',
    stream_path: '/streaming/{model}/chat/completions',
  };
  const { proxy, a } = await startChain(t, { a: answer() }, { targets: { a: target } });
  await proxy.call('chat', { model: 'gpt-5' });
  assert.equal(a.last.url, '/v1/deployments/gpt-5/chat/completions');
  await proxy.call('chat', { model: 'gpt-5', stream: true });
  assert.equal(a.last.url, '/v1/streaming/gpt-5/chat/completions');
  await proxy.call('chat', { model: 'a/b?c#d e' });
  assert.equal(a.last.url, '/v1/deployments/a%2Fb%3Fc%23d%20e/chat/completions');

  const dots = await proxy.call('chat', { model: '..' });
  assert.equal(dots.status, 400, `${a.last.url} reached the upstream`);
  assert.equal(a.count, 3);
});

test("an upstream's query is on every request, and a client cannot override it", async (t) => {
  const mock = await startUpstream(t);
  const url = `${mock.url}/v1?api-version=2025`;
  const proxy = await startProxy(t, { upstreams: { a: { url, api: 'openai' } } });
  for (const query of ['mine=1', 'api-version=1&mine=1', 'mine=1&api%2Dversion=1&api-version']) {
    await proxy.request(`/a/chat/completions?${query}`, { body: CHAT });
    assert.deepEqual(mock.last.query.split('&').sort(), ['api-version=2025', 'mine=1']);
  }
});

test('embeddings fail over to another model only where its vectors are the same', async (t) => {
  const vectors = reply(200, { object: 'list', data: [{ embedding: [1], index: 0 }] });
  const targets = { b: { model: 'other' }, c: { model: 'renamed', same_vectors: true } };
  const { proxy, b } = await startChain(t, { a: failure(503), b: vectors, c: vectors }, { targets });
  assertServed(await proxy.request('/v1/embeddings', { body: { model: 'e', input: 'x' } }), 'c');
  assert.equal(b.count, 0);
});
