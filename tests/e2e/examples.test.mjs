// The files in conf/. Each is checked as it stands, and run with its hosts swapped for mocks.
import { readdirSync, renameSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { assertServed } from './support/calls.mjs';
import {
  CLIENT_KEY, ROOT, TEXT, answer, assert, failure, reply, sampleStream, startProxy, startUpstream,
  stream, test, textOf, until,
} from './support/index.mjs';
import { assertClean, filesBeside, read, withMocks } from './support/manual.mjs';

const env = {
  OPENAI_API_KEY: 'dummy-openai',
  ANTHROPIC_API_KEY: 'dummy-anthropic',
  GEMINI_API_KEY: 'dummy-gemini',
  SEARCH_API_KEY: 'dummy-search',
  AZURE_OPENAI_RESOURCE: 'my-resource',
  AZURE_OPENAI_API_KEY: 'dummy-azure',
  AWS_BEARER_TOKEN_BEDROCK: 'dummy-bedrock',
  GOOGLE_CLOUD_PROJECT: 'my-project',
  VLLM_API_KEY: 'dummy-vllm',
  SUPPORT_TENANT_KEY: 'dummy-support',
  REDIS_PASSWORD: 'dummy-redis',
  BATCH_TENANT_KEY: 'dummy-batch',
};
const messages = [{ role: 'user', content: 'Say hello.' }];
const yamlIn = (folder) =>
  readdirSync(join(ROOT, folder)).filter((name) => name.endsWith('.yaml')).map((name) => `${folder}/${name}`);

test('every file in conf passes check with no warning, and the docs link to it', async (t) => {
  const docs = read('docs/configuration.md') + read('docs/clouds.md');
  for (const path of [...yamlIn('conf'), ...yamlIn('conf/examples')]) {
    await assertClean(t, read(path), env);
    assert.ok(docs.includes(`(../${path})`), path);
  }
});

test('the starter needs no variable, and its routes can be uncommented', async (t) => {
  const starter = read('conf/breakwater.yaml');
  await startProxy(t, starter.replace(/:840[01]$/gm, ':0'));
  const uncommented = starter.replace(/^# (routes:| {2})/gm, '$1');
  assert.match(await assertClean(t, uncommented, env), /Route gpt: path \/v1/);
});

/**
 * Runs an example with a mock for every upstream: {name: step} for a preset, and
 * {name: [origin, step]} for one that must have that origin in the file.
 */
async function startExample(t, name, scripts) {
  const mocks = {};
  const places = {};
  for (const [upstream, script] of Object.entries(scripts)) {
    const [origin, step] = Array.isArray(script) ? script : [undefined, script];
    mocks[upstream] = await startUpstream(t, step);
    places[upstream] = { url: mocks[upstream].url, origin };
  }
  const yaml = await withMocks(t, read(`conf/examples/${name}.yaml`), places, env);
  return { proxy: await startProxy(t, yaml, { env, files: filesBeside() }), ...mocks };
}

const CREDENTIALS = ['authorization', 'api-key', 'x-api-key', 'x-goog-api-key'];

/** Answers only the request that expect(request) describes: {url, headers, body, dialect}. */
function strict(expect) {
  return (request, response) => {
    const { url, headers, body, dialect = request.dialect } = expect(request);
    assert.equal(`${request.method} ${request.url}`, `POST ${url}`);
    assert.match(request.headers['content-type'], /^application\/json/);
    for (const name of [...CREDENTIALS, ...Object.keys(headers)]) {
      assert.equal(request.headers[name], headers[name], name);
    }
    for (const [name, value] of Object.entries(body)) assert.deepEqual(request.json[name], value, name);
    return answer()({ ...request, dialect }, response);
  };
}

/** Calls with both SDKs and all three APIs, streamed and not. The mock must answer each. */
async function assertAllClientsServed(proxy, mock, model) {
  const [openai, anthropic] = [await proxy.openai(), await proxy.anthropic()];
  const chat = { model, messages };
  const responses = { model, input: 'Say hello.' };
  const message = { model, messages, max_tokens: 64 };
  for (const call of [
    () => openai.chat.completions.create(chat),
    () => openai.chat.completions.stream(chat).finalChatCompletion(),
    () => openai.responses.create(responses),
    () => openai.responses.stream(responses).finalResponse(),
    () => anthropic.messages.create(message),
    () => anthropic.messages.stream(message).finalMessage(),
  ]) {
    assert.equal(textOf(await call()), TEXT, String(call));
  }
  assert.deepEqual(mock.requests.map((request) => request.stream), [false, true, false, true, false, true]);
}

const down = failure(503);
const AZURE = 'https://${AZURE_OPENAI_RESOURCE}.openai.azure.com';

test('azure.yaml reaches the v1 API', async (t) => {
  const v1 = strict(({ json }) => ({
    url: json.messages ? '/openai/v1/chat/completions' : '/openai/v1/responses',
    headers: { 'api-key': 'dummy-azure' },
    body: { model: 'gpt-5' },
  }));
  const { proxy, azure } = await startExample(t, 'azure', { openai: down, azure: [AZURE, v1] });
  await assertAllClientsServed(proxy, azure, 'gpt-5');
});

test('azure-deployments.yaml reaches a deployment, for conversations and embeddings', async (t) => {
  const deployment = strict(() => ({
    url: '/openai/deployments/gpt-5/chat/completions?api-version=2024-10-21',
    headers: { 'api-key': 'dummy-azure' },
    body: { input: undefined, max_output_tokens: undefined },
  }));
  const { proxy, azure } = await startExample(t, 'azure-deployments', { openai: down, azure: [AZURE, deployment] });
  await assertAllClientsServed(proxy, azure, 'gpt-5');

  azure.script(reply(200, { object: 'list', data: [{ object: 'embedding', index: 0, embedding: [0.5] }] }));
  const body = { model: 'text-embedding-3-small', input: 'x' };
  assertServed(await proxy.request('/v1/embeddings', { body }), 'azure');
  assert.equal(azure.last.url, '/openai/deployments/text-embedding-3-small/embeddings?api-version=2024-10-21');
});

test('bedrock.yaml reaches the Messages API with an API key', async (t) => {
  const runtime = strict(() => ({
    url: '/anthropic/v1/messages',
    headers: { 'x-api-key': 'dummy-bedrock', 'anthropic-version': '2023-06-01' },
    body: { model: 'global.anthropic.claude-sonnet-5', anthropic_version: undefined },
  }));
  const { proxy, bedrock } = await startExample(t, 'bedrock', {
    anthropic: failure(529),
    bedrock: ['https://bedrock-runtime.${AWS_REGION:-us-east-1}.amazonaws.com', runtime],
  });
  await assertAllClientsServed(proxy, bedrock, 'claude-sonnet-5');
});

test('vertex.yaml reaches rawPredict, and takes up a new token', async (t) => {
  const rawPredict = (token) => strict((request) => ({
    url: '/v1/projects/my-project/locations/global/publishers/anthropic/models/claude-haiku-4-5@20251001:' +
      (request.stream ? 'streamRawPredict' : 'rawPredict'),
    headers: { authorization: `Bearer ${token}`, 'anthropic-version': undefined },
    body: { anthropic_version: 'vertex-2023-10-16', model: undefined },
    dialect: 'anthropic',
  }));
  const { proxy, vertex } = await startExample(t, 'vertex', {
    anthropic: failure(529),
    vertex: ['https://aiplatform.googleapis.com', rawPredict('dummy-token')],
  });
  const model = 'claude-haiku-4-5@20251001';
  await assertAllClientsServed(proxy, vertex, model);
  // Many clients add ?beta=true, which Vertex does not know.
  const body = { model, messages, max_tokens: 64 };
  assertServed(await proxy.request('/v1/messages?beta=true', { body }), 'vertex');

  vertex.script((request, response) =>
    (request.headers.authorization === 'Bearer dummy-token' ? failure(401) : rawPredict('dummy-fresh'))(request, response));
  assert.equal((await proxy.call('anthropic', { model })).status, 503);
  const tokenFile = join(dirname(proxy.configFile), 'vertex-token');
  writeFileSync(`${tokenFile}.new`, 'dummy-fresh\n');
  renameSync(`${tokenFile}.new`, tokenFile);
  await until(async () => (await proxy.call('anthropic', { model })).status === 200, 'the new token to be used');
});

test('local.yaml reaches vLLM, then Ollama, which a long prompt skips', async (t) => {
  const server = (model, headers, body) =>
    strict(() => ({ url: '/v1/chat/completions', headers, body: { model, ...body } }));
  const { proxy, vllm, ollama } = await startExample(t, 'local', {
    openai: down,
    vllm: ['http://127.0.0.1:8000', server('Qwen/Qwen3-8B', { authorization: 'Bearer dummy-vllm' })],
    ollama: server('qwen3:8b', {}, { max_completion_tokens: undefined }),
  });
  await assertAllClientsServed(proxy, vllm, 'gpt-5');
  vllm.script(down);
  await assertAllClientsServed(proxy, ollama, 'gpt-5');
  assert.equal(ollama.last.json.max_tokens, 64);
  assert.match(JSON.stringify(ollama.last.json.messages[0]), /small stand-in/);

  const long = await proxy.call('chat', { messages: [{ role: 'user', content: 'word '.repeat(5000) }] });
  assert.deepEqual([long.status, ollama.count], [503, 6]);
});

test('failover.yaml is ten lines at most, and fails over', async (t) => {
  assert.ok(read('conf/examples/failover.yaml').trim().split('\n').length <= 10);
  const { proxy, anthropic } = await startExample(t, 'failover', { openai: down, anthropic: answer() });
  await assertAllClientsServed(proxy, anthropic, 'gpt-5');
  assert.equal(anthropic.last.model, 'claude-sonnet-5');
});

test('aliases.yaml lists its names and resolves them', async (t) => {
  const { proxy, openai } = await startExample(t, 'aliases', { openai: answer(), anthropic: answer() });
  assert.deepEqual((await proxy.request('/v1/models')).json.data.map(({ id }) => id), ['fast', 'smart']);
  for (const [asked, sent] of [['fast', 'gpt-5-mini'], ['gpt-4.1', 'gpt-4.1']]) {
    assertServed(await proxy.call('chat', { model: asked }), 'openai');
    assert.equal(openai.last.model, sent);
  }
  assertServed(await proxy.call('anthropic', { model: 'smart' }), 'anthropic');
});

test('cross-provider.yaml goes without hosted search, and ends at Gemini', async (t) => {
  const { proxy, anthropic, gemini } = await startExample(t, 'cross-provider', {
    openai: down, anthropic: answer(), gemini: answer(),
  });
  assertServed(await proxy.call('responses', { tools: [{ type: 'web_search' }] }), 'anthropic');
  anthropic.script(down);
  assertServed(await proxy.call('anthropic', { model: 'claude-sonnet-5' }), 'gemini');
  assert.equal(gemini.last.url, '/v1beta/openai/chat/completions');
});

test('tools.yaml gives each tool its own credentials', async (t) => {
  const { proxy, search, mirror, billing } = await startExample(t, 'tools', {
    search: ['https://search.example.com', down],
    mirror: ['https://search-mirror.example.com', answer()],
    billing: ['https://billing.example.com', answer()],
  });
  const headers = { authorization: `Bearer ${CLIENT_KEY}` };
  assertServed(await proxy.request('/search/query?q=x', { headers }), 'search-mirror');
  assert.deepEqual([search.last.url, search.last.headers['x-api-key']], ['/v2/query?q=x', 'dummy-search']);
  assert.deepEqual([mirror.last.url, mirror.last.headers.authorization], ['/v2/query?q=x&api_key=dummy-search', undefined]);

  billing.script(failure(423), answer());
  assertServed(await proxy.request('/billing/invoices', { headers }), 'billing', 2);
  assert.equal(billing.last.headers.authorization, headers.authorization);
});

test('prices.yaml puts a cost in the log', async (t) => {
  const usage = { input: 4e6, output: 1e6 };
  const { proxy } = await startExample(t, 'prices', { openai: answer(TEXT, { usage }), anthropic: down });
  await proxy.call('chat', { model: 'gpt-5-mini' });
  assert.equal((await proxy.waitForLog({ event: 'call' })).cost, 4 * 0.25 + 2);
});

test('background-agents.yaml hides a cut stream from background agents only', async (t) => {
  const { opening, content } = sampleStream('chat', { text: 'Half an answer' });
  const cut = stream([...opening, ...content], { end: 'cut' });
  const { proxy, openai } = await startExample(t, 'background-agents', { openai: cut, anthropic: down });
  const ask = async (base) => {
    openai.script(cut, answer());
    const client = await proxy.openai({}, base);
    return textOf(await client.chat.completions.stream({ model: 'gpt-5', messages }).finalChatCompletion());
  };
  assert.equal(await ask('/background'), TEXT);
  await assert.rejects(ask('/v1'), { code: 'STREAM_INTERRUPTED' });
});
