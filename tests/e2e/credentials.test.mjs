// Whose key goes where, and where no key may show.
import { gzipSync } from 'node:zlib';
import { CHAT, NO_BREAKER, assertOwnError, assertServed } from './support/calls.mjs';
import {
  answer, apiOf, assert, failure, keyOf, reply, runCli, sampleError, sampleRequest, sampleStream,
  sse, startChain, stream, test, writeConfig,
} from './support/index.mjs';

const KEYLESS = { key: undefined };
const THEIRS = {
  authorization: 'Bearer theirs-1',
  cookie: 'session=theirs-2',
  'x-api-key': 'theirs-3',
  'x-goog-api-key': 'theirs-4',
  'api-key': 'theirs-5',
  'x-auth-token': 'theirs-6',
};
const config = { credential_headers: ['X-Auth-Token'] };
const asClient = (proxy, dialect = 'chat') => proxy.call(dialect, {}, { headers: THEIRS });
const headOf = ({ url, rawHeaders }) => `${url}\n${rawHeaders.join('\n')}`;

for (const [dialect, header, prefix] of [
  ['chat', 'authorization', 'Bearer '],
  ['anthropic', 'x-api-key', ''],
  ['gemini', 'x-goog-api-key', ''],
]) {
  test(`each ${apiOf(dialect)} upstream gets its own key, in place of the client's`, async (t) => {
    const options = { api: apiOf(dialect), config };
    const { proxy, a, b } = await startChain(t, { a: failure(404), b: answer() }, options);
    assertServed(await asClient(proxy, dialect), 'b');
    assert.equal(a.last.headers[header], prefix + keyOf('a'));
    assert.equal(b.last.headers[header], prefix + keyOf('b'));
    assert.doesNotMatch(headOf(a.last), /theirs|key-of-b/);
    assert.doesNotMatch(headOf(b.last), /theirs|key-of-a/);
  });
}

test("a Gemini client's key parameter is a credential too", async (t) => {
  const options = { api: 'gemini', upstreams: { a: KEYLESS } };
  const { proxy, a, b } = await startChain(t, { a: failure(404), b: answer() }, options);
  const { path, body } = sampleRequest('gemini');
  assertServed(await proxy.request(`${path}?key=theirs&k%65y=theirs&x=1`, { body }), 'b');
  assert.match(a.last.query, /^key=theirs&/);
  assert.equal(b.last.query, 'x=1');
});

test('key_header and key_query say where the key goes', async (t) => {
  const upstreams = { a: { key_header: 'api-key' }, b: { key: 'a b&c=d', key_query: 'token' } };
  const { proxy, a, b } = await startChain(t, { a: failure(404), b: answer() }, { upstreams, config });
  await proxy.request('/v1/chat/completions?token=theirs', { body: CHAT, headers: THEIRS });
  assert.equal(a.last.headers['api-key'], keyOf('a'));
  assert.deepEqual([...new URLSearchParams(b.last.query)], [['token', 'a b&c=d']]);
  assert.deepEqual([a.last.headers.authorization, b.last.headers.authorization], [undefined, undefined]);
});

test("the client's credentials go to a keyless first target, and no further", async (t) => {
  const upstreams = { a: KEYLESS, b: KEYLESS };
  const { proxy, a, b } = await startChain(t, { a: failure(404), b: answer() }, { upstreams, config });
  assertServed(await asClient(proxy), 'b');
  for (const [name, value] of Object.entries(THEIRS)) assert.equal(a.last.headers[name], value);
  assert.doesNotMatch(headOf(b.last), /theirs/);
});

test("the client's credentials do not go to a first target of another API", async (t) => {
  const { proxy, a } = await startChain(t, { a: answer() }, { upstreams: { a: KEYLESS }, config });
  assertServed(await asClient(proxy, 'anthropic'), 'a');
  assert.doesNotMatch(headOf(a.last), /theirs/);
});

test('forward_credentials overrides that either way', async (t) => {
  const upstreams = {
    a: { ...KEYLESS, forward_credentials: false },
    b: { ...KEYLESS, forward_credentials: true },
  };
  const { proxy, a, b } = await startChain(t, { a: failure(404), b: answer() }, { upstreams, config });
  assertServed(await asClient(proxy), 'b');
  assert.doesNotMatch(headOf(a.last), /theirs/);
  assert.equal(b.last.headers.authorization, THEIRS.authorization);
});

test("a 401 for the client's own key is the client's to see", async (t) => {
  const scripts = { a: [failure(401), answer()], b: answer() };
  const { proxy, b } = await startChain(t, scripts, { upstreams: { a: KEYLESS } });
  const refused = await asClient(proxy);
  assert.deepEqual([refused.status, refused.json], [401, sampleError('chat', 401)]);
  assertServed(await asClient(proxy), 'a');
  assert.equal(b.count, 0);
});

test('a 401 for our key is not passed off as a verdict on the client', async (t) => {
  const { proxy } = await startChain(t, { a: failure(401) });
  assertOwnError(await asClient(proxy), 503, 'UPSTREAM_UNAVAILABLE');
});

test('a key that an upstream echoes in an error reaches neither client, log nor admin port', async (t) => {
  const key = keyOf('a');
  const message = `Trouble with ${key} today.`;
  const echo = sampleError('chat', 400, { message, code: key });
  const { opening, content } = sampleStream('chat');
  const { proxy, a } = await startChain(t, { a: answer() }, { retry: { attempts: 1 }, breaker: NO_BREAKER });
  for (const [step, streamed] of [
    [reply(400, echo, { 'x-echo': key })],
    [reply(400, gzipSync(JSON.stringify(echo)), { 'content-encoding': 'gzip' })],
    [reply(200, echo)],
    [reply(500, message)],
    [stream([sse(echo)]), true],
    [stream([...opening, content[0], sse(echo)]), true],
    [failure(401, { message })],
  ]) {
    a.script(step);
    const result = await proxy.call('chat', { stream: streamed });
    const seen = `${result.rawHeaders}\n${result.text}\n${JSON.stringify(await proxy.timeline(result.id))}`;
    // A refusal of the key may quote a part of it, so its words are left out altogether.
    assert.match(result.text, /Trouble with \[redacted\] today|the key configured for it was refused/);
    assert.ok(result.complete && !seen.includes(key), seen);
  }
  for (const path of ['/status', '/metrics']) assert.ok(!(await proxy.admin(path)).text.includes(key));
  await proxy.stop();
  assert.ok(!(proxy.stdout + proxy.stderr).includes(key));
});

test('a key whose variable is unset or empty stops start-up, by name', async (t) => {
  const file = writeConfig(t, { upstreams: { openai: { key: '${THE_KEY}' } } });
  for (const env of [{}, { THE_KEY: '' }]) {
    const { status, stderr } = await runCli(['-c', file], { env });
    assert.equal(status, 2);
    assert.match(stderr, /THE_KEY/);
  }
});

test("a redirect's page does not show a key that went in the query", async (t) => {
  const moved = ({ url }, response) => response.writeHead(301, { location: url }).end(`Moved to ${url}`);
  const { proxy } = await startChain(t, { a: moved }, { api: 'http', upstreams: { a: { key_query: 'k' } } });
  assert.equal((await proxy.request('/x')).text, 'Moved to /x?k=[redacted]');
});

test("a key in a target's path is not echoed either", async (t) => {
  const moved = ({ url }, response) => response.writeHead(301, { link: url }).end(`Moved to ${url}`);
  const { proxy } = await startChain(t, { a: moved }, { api: 'http', upstreams: { a: KEYLESS } });
  await proxy.reload((config) => {
    config.routes[0].to = [{ upstream: 'a', path: '/run?code=hunter2' }];
  });
  const { text, headers } = await proxy.request('/x');
  assert.deepEqual([text, headers.link], ['Moved to /run?code=[redacted]', '/run?code=[redacted]']);
});

test('client keys that are parts of "[redacted]" do not make a message grow', async (t) => {
  const { proxy } = await startChain(t, { a: failure(500), b: failure(500) });
  const result = await proxy.request(`/v1/chat/completions?key=mock${'&key=reda&key=cted'.repeat(4)}`, { body: CHAT });
  assert.match(result.json.error.attempts[0].message, /The \[redacted\] says 500/);
});
