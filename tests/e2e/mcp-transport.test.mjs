// MCP over streamable HTTP: streams, broken answers, timeouts and sessions.
import { once } from 'node:events';
import { assertServed, attemptsOf } from './support/calls.mjs';
import { DOWN, assert, delayed, gate, hang, pause, reply, reset, startProxy, startUpstream, stream, test, until } from './support/index.mjs';
import {
  PRIMING, PROGRESS, STATELESS, assertToolError, callTool, event, result, rpc, rpcRequest, seenBy, server,
  startServers, streamed, text, textsOf,
} from './support/mcp.mjs';

const SAFE = { tool: 'look', repeat: 'safe' };
const DONE = text('done');
const QUESTION = event({ id: 1, method: 'elicitation/create', params: {} });

test('a stream passes byte for byte, however it is spelt and split, and keeps its connection', async (t) => {
  const whole = `\uFEFF: hello\r\n\r\nid: e1\r\ndata:\r\n\r\n${PROGRESS}event: message\r\ndata:{"id":"x",\r\ndata: "jsonrpc":"2.0","result":{"n":1.0}}\r\n\r\n`;
  const bytes = [...Buffer.from(whole)].map((byte) => Buffer.of(byte));
  const { proxy, a } = await startServers(t, { a: [reply(200, whole, { 'content-type': 'text/event-stream' }), stream(bytes)] }, SAFE, { config: { workers: 1 } });
  for (let i = 0; i < 2; i++) assert.equal((await callTool(proxy, 'look', {}, { id: 'x' })).text, whole);
  assert.equal(a.connections.length, 1);
});

test('progress and server requests pass before the reply exists', async (t) => {
  const answered = gate();
  const { proxy } = await startServers(t, { a: streamed(DONE, [PROGRESS, QUESTION, answered]) });
  let seen = '';
  const incoming = await proxy.open('/mcp', rpcRequest('tools/call', { name: 'pay' }, { id: 1, key: 'key-1' }));
  incoming.on('data', (chunk) => (seen += chunk));
  await until(() => seen === PROGRESS + QUESTION);
  answered.open();
  await until(() => incoming.complete && seen === PROGRESS + QUESTION + event({ id: 1, result: DONE }));
});

test('the reply ends the call, whatever the server does next', async (t) => {
  const { proxy, a } = await startServers(t, { a: hang() });
  const unended = stream(({ json }) => [event({ id: json.id, result: DONE }).trim()]);
  for (const step of [streamed(DONE, [], { end: 'hang' }), streamed(DONE, [PROGRESS], { end: 'cut' }), unended]) {
    a.script(step);
    const got = await callTool(proxy, 'pay');
    assert.deepEqual([textsOf(got), got.complete, got.text.endsWith('\n\n')], [['done'], true, true]);
    assert.deepEqual(await attemptsOf(proxy, got), ['a ok']);
  }
});

const BEFORE_ANY_MESSAGE = {
  'a reset': reset(),
  'a 500': reply(500),
  'a 202': reply(202),
  'a web page': reply(200, '<html>', { 'content-type': 'text/html' }),
  'another id': reply(200, { jsonrpc: '2.0', id: 'other', result: DONE }),
  'a null id': stream([event({ id: null, error: { code: -32603, message: 'm' } })], { end: 'hang' }),
  'an empty stream': stream([': hello\n\n']),
  'a cut after an event id': stream([PRIMING], { end: 'cut' }),
  'an end after an id with no data': stream(['id: e1\n\n']),
  'an error event': stream(['event: error\ndata: no\n\n'], { end: 'hang' }),
  'an event over the limit': streamed(text('x'.repeat(70_000))),
  'JSON over the limit': result(text('x'.repeat(70_000))),
};
const AFTER_A_MESSAGE = {
  'a cut': stream([PROGRESS], { end: 'cut' }),
  'an end': stream([PROGRESS]),
  'half a reply': stream([PRIMING, PROGRESS, 'data: {"jsonrpc":"2.0","id":']),
  'a garbled event': stream([PROGRESS, 'data: {oops\n\n'], { end: 'hang' }),
};

test('a broken call ends with one reply under its own id, and is repeated only if safe', async (t) => {
  const { proxy, a } = await startServers(t, { a: hang() }, SAFE, { config: { limits: { event: '64KiB' } } });
  for (const [what, step] of Object.entries({ ...BEFORE_ANY_MESSAGE, ...AFTER_A_MESSAGE })) {
    await t.test(what, async () => {
      const before = a.count;
      a.script(step);
      assert.ok(assertToolError(await callTool(proxy, 'pay', {}, { id: `é"${what}` }), 'OUTCOME_UNKNOWN').escalation.id);
      assert.equal(a.count - before, 1);

      a.script(step, result(DONE));
      const got = await callTool(proxy, 'look');
      assert.deepEqual([got.reply.result, got.messages.length, got.complete], [DONE, what in AFTER_A_MESSAGE ? 2 : 1, true]);
    });
  }
});

test('other requests fail as JSON-RPC errors, and only known methods are repeated', async (t) => {
  const { proxy, a } = await startServers(t, { a: reset() }, undefined, { retry: { attempts: 2 } });
  const { error } = (await rpc(proxy, 'resources/read', { uri: 'test://x' })).reply;
  assert.deepEqual([error.code, error.data.code], [-32603, 'TOOL_UNAVAILABLE']);
  assert.equal((await rpc(proxy, 'vendor/launch')).reply.error.data.code, 'OUTCOME_UNKNOWN');
  assert.equal((await proxy.request('/mcp', { body: [rpcRequest('ping').body] })).status, 424);
  assert.equal((await proxy.request('/mcp', { body: { jsonrpc: '2.0', method: 'notifications/x' } })).status, 503);
  assert.equal(seenBy(a), 'resources/read resources/read vendor/launch POST notifications/x notifications/x');
});

test('a call that names its tool twice is refused', async (t) => {
  const { proxy, a } = await startServers(t, { a: result(DONE) }, SAFE);
  const body = '{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"look","name":"pay"}}';
  assert.match((await proxy.request('/mcp', { body })).text, /BAD_REQUEST.*twice/);
  assert.equal(a.count, 0);
});

test('a deliberate close passes through where the client can resume', async (t) => {
  const rest = event({ id: 5, result: DONE }, 'e2');
  const { proxy, a } = await startServers(t, { a: server({ pay: stream([PRIMING]), GET: stream([rest]) }) });
  const closed = await callTool(proxy, 'pay', {}, { id: 5, key: 'key-1' });
  assert.deepEqual([closed.status, closed.text, closed.complete], [200, PRIMING, true]);
  assert.equal((await proxy.request('/mcp', { headers: { 'last-event-id': 'e1' } })).text, rest);
  assert.equal(a.last.headers['last-event-id'], 'e1');
  assertToolError(await callTool(proxy, 'pay', {}, { key: 'key-1' }), 'ALREADY_EXECUTED');
  assertToolError(await callTool(proxy, 'pay', {}, { version: STATELESS }), 'OUTCOME_UNKNOWN');
  assert.equal(seenBy(a), 'pay GET pay');
});

test('the response timeout runs until a message, then the idle one, and none after a question', async (t) => {
  const comments = async function* () {
    for (;;) yield* [': still here\n\n', pause(50)];
  };
  const scripts = {
    comments: stream(comments),
    stalls: stream([PROGRESS], { end: 'hang' }),
    works: streamed(DONE, Array(16).fill([PROGRESS, pause(100)]).flat()),
    asks: streamed(DONE, [QUESTION, PROGRESS, pause(1600)]),
    GET: stream([PROGRESS, pause(1600), PROGRESS]),
    'subscriptions/listen': stream([PROGRESS, pause(1600), PROGRESS]),
  };
  const { proxy } = await startServers(t, { a: server(scripts) }, undefined, { timeouts: { response: '1s', idle: '1s' } });
  const [silent, stalled, works, asks, ...listeners] = await Promise.all([
    ...['comments', 'stalls', 'works', 'asks'].map((name) => callTool(proxy, name)),
    proxy.request('/mcp'),
    rpc(proxy, 'subscriptions/listen', {}, { version: STATELESS }),
  ]);
  assert.match(assertToolError(silent, 'OUTCOME_UNKNOWN').attempts[0].message, /no whole answer in 1s/);
  assert.match(assertToolError(stalled, 'OUTCOME_UNKNOWN').attempts[0].message, /stalled for 1s/);
  assert.deepEqual([textsOf(works), textsOf(asks)], [['done'], ['done']]);
  for (const got of listeners) assert.deepEqual([got.text, got.complete], [PROGRESS + PROGRESS, true]);
});

test('a slow initialize keeps its session header, and a stream is never buffered', async (t) => {
  const answered = gate();
  const scripts = { initialize: delayed(300, result({}, { 'mcp-session-id': 's1' })), pay: streamed(DONE, [QUESTION, answered]) };
  const { proxy } = await startServers(t, { a: server(scripts) }, undefined, { stream: { head_wait: '50ms', buffer: true } });
  assert.equal((await rpc(proxy, 'initialize')).headers['mcp-session-id'], 's1');
  const incoming = await proxy.open('/mcp', rpcRequest('tools/call', { name: 'pay' }));
  assert.equal(String(await once(incoming, 'data')), QUESTION);
  answered.open();
});

test('a session stays with the server that opened it', async (t) => {
  const open = (session) => server({ look: result(DONE) }, { session });
  const { proxy, a, b } = await startServers(t, { a: DOWN, b: open('of-b') }, SAFE, { upstreams: { b: { operations: [SAFE] } } });
  assert.equal((await rpc(proxy, 'initialize')).headers['mcp-session-id'], 'of-b');
  a.script(open('of-a'));
  await a.start();

  const headers = { 'mcp-session-id': 'of-b' };
  const got = await callTool(proxy, 'look', {}, { session: 'of-b' });
  assertServed(got, 'b', 1);
  assert.match(textsOf(got).join('\n'), /^done\n.*fallback/);
  await proxy.request('/mcp', { headers, body: { jsonrpc: '2.0', id: 1, result: {} } });
  await proxy.request('/mcp', { headers });
  await proxy.request('/mcp', { headers, method: 'DELETE' });
  assert.deepEqual([seenBy(a), seenBy(b)], ['', 'initialize look POST GET DELETE']);

  assert.equal((await rpc(proxy, 'initialize')).headers['mcp-session-id'], 'of-a');
  await a.stop();
  for (const session of ['of-a', 'unknown']) assertToolError(await callTool(proxy, 'look', {}, { session }), 'TOOL_UNAVAILABLE');
  assert.equal(b.count, 5);
});

test('401, 403 and a forgotten session stay statuses, and the breaker stays closed', async (t) => {
  const keyless = { key: undefined };
  const { proxy, a, b } = await startServers(t, { a: hang(), b: result(DONE) }, SAFE, { breaker: {}, upstreams: { a: keyless, b: keyless } });
  for (const status of [401, 403, ...Array(8).fill(404)]) {
    a.script(reply(status, 'no', { 'www-authenticate': 'Bearer scope="x"' }));
    const got = await callTool(proxy, status === 403 ? 'pay' : 'look', {}, { session: 's', headers: { authorization: 'Bearer dummy' } });
    assert.deepEqual([got.status, got.text, got.headers['www-authenticate']], [status, 'no', 'Bearer scope="x"']);
  }
  assert.deepEqual([a.count, b.count, await proxy.breaker('a')], [10, 0, 'closed']);
});

test("a server's 400 comes back as it is, and a refusal of the configured key is a tool error", async (t) => {
  const refusal = { jsonrpc: '2.0', id: null, error: { code: -32020, message: 'Header mismatch' } };
  const { proxy, a } = await startServers(t, { a: [reply(400, refusal), reply(401)] });
  const got = await callTool(proxy, 'pay');
  assert.deepEqual([got.status, got.json, a.count], [400, refusal, 1]);
  assertToolError(await callTool(proxy, 'pay'), 'TOOL_UNAVAILABLE');
});

test('without routes, /NAME is the endpoint, and key_file gives the token', async (t) => {
  const a = await startUpstream(t, result(DONE));
  const upstreams = { mcp: { url: `${a.url}/v1/mcp`, api: 'mcp', key_file: 'token' } };
  const proxy = await startProxy(t, { upstreams }, { files: { token: 'dummy-token\n' } });
  assert.deepEqual(textsOf(await callTool(proxy, 'pay')), ['done']);
  assert.deepEqual([a.last.url, a.last.headers.authorization], ['/v1/mcp', 'Bearer dummy-token']);
  await a.stop();
  assertToolError(await callTool(proxy, 'pay', {}, { headers: { 'breakwater-deadline': '500ms' } }), '(TOOL_UNAVAILABLE|TIMEOUT)');
});
