// Contracts, keys, verification and fallbacks for the tools of MCP servers.
import { assertServed } from './support/calls.mjs';
import { assert, delayed, gate, reply, reset, test, until } from './support/index.mjs';
import {
  PROGRESS, STATELESS, VERSION_KEY, WITH_SESSIONS, assertToolError, callTool, receipts, result, rpc, seenBy, server,
  startServers, streamed, text, textsOf,
} from './support/mcp.mjs';
import { ALICE, BOB, isReplay } from './support/tools.mjs';

const DONE = text('done');
const READS = { readOnlyHint: true };
const data = (value) => result({ ...text(JSON.stringify(value)), structuredContent: value });
const callsAt = (mock, name) => mock.requests.filter(({ json }) => json?.params?.name === name).length;

/** How often each of a and b gets one call. */
async function spread({ proxy, a, b }, name, options) {
  const before = [callsAt(a, name), callsAt(b, name)];
  await callTool(proxy, name, {}, options);
  return [callsAt(a, name) - before[0], callsAt(b, name) - before[1]];
}

test('a contract by name wins, then the annotations, and an unknown tool is never repeated', async (t) => {
  const tools = [
    { name: 'reads', annotations: READS },
    { name: 'sets', annotations: { idempotentHint: true } },
    { name: 'plain' },
    { name: 'lies', annotations: READS },
    { name: 'tuned', annotations: READS },
  ];
  const failing = Object.fromEntries([...tools.map(({ name }) => name), 'get_x', 'unlisted'].map((name) => [name, reply(502)]));
  const operations = [{ tool: 'get_*', repeat: 'safe' }, { tool: 'lies', repeat: 'never' }, { tool: 'tuned', retry: { attempts: 3 }, fallback: false }];
  const chain = await startServers(t, { a: server(failing, { tools }), b: result(DONE) }, operations, { retry: { budget: '100%' }, upstreams: { a: { retry: { attempts: 2, budget: '100%' } } } });
  assert.deepEqual(await spread(chain, 'reads'), [1, 0]);
  await rpc(chain.proxy, 'tools/list');
  const expected = { reads: [2, 1], sets: [2, 0], plain: [1, 0], lies: [1, 0], tuned: [3, 0], get_x: [2, 1], unlisted: [1, 0] };
  for (const [name, counts] of Object.entries(expected)) assert.deepEqual(await spread(chain, name), counts, name);
  await chain.proxy.waitForLog({ event: 'call', tool: 'reads' });
});

test('what a list says holds for its pages, its session and its credentials only', async (t) => {
  const page = (name, more) => streamed({ tools: [{ name, annotations: READS }], ...more }, [PROGRESS]);
  const scripts = { 'tools/list': [page('one', { nextCursor: 'c' }), page('two')], one: reply(502), two: reply(502) };
  const chain = await startServers(t, { a: server(scripts), b: reply(502) }, undefined, { retry: { attempts: 2 }, upstreams: { a: { key: undefined } } });
  const lister = { session: 's1', headers: ALICE };
  await rpc(chain.proxy, 'tools/list', {}, lister);
  await rpc(chain.proxy, 'tools/list', { cursor: 'c' }, lister);
  for (const name of ['one', 'two']) assert.deepEqual(await spread(chain, name, lister), [2, 0]);
  for (const other of [{ session: 's2' }, { headers: BOB }]) assert.deepEqual(await spread(chain, 'one', { ...lister, ...other }), [1, 0]);
});

test('listed schemas check arguments and results, but not errors or tasks', async (t) => {
  const schema = { type: 'object', properties: { n: { type: 'integer' } }, required: ['n'] };
  const tools = [{ name: 'count', annotations: READS, inputSchema: schema, outputSchema: schema }];
  const passing = [{ ...DONE, structuredContent: { n: 1 } }, { ...DONE, isError: true }, { task: { taskId: 't', status: 'working' } }];
  const count = [data({ n: 'x' }), streamed(DONE, [PROGRESS]), ...passing.map((value) => result(value))];
  const { proxy, a } = await startServers(t, { a: server({ count }, { tools }) });
  await rpc(proxy, 'tools/list');
  const refused = await callTool(proxy, 'count', { n: 'one' });
  assertToolError(refused, 'INVALID_ARGUMENTS');
  assert.match(textsOf(refused)[0], /count.*`n` is a string.*integer/);
  assert.equal(seenBy(a), 'tools/list');
  for (let i = 0; i < 2; i++) assertToolError(await callTool(proxy, 'count', { n: 1 }), 'SCHEMA_MISMATCH');
  for (const value of passing) assert.deepEqual((await callTool(proxy, 'count', { n: 1 })).reply.result, value);
});

const FORMS = { JSON: result, 'a stream': (value) => streamed(value, [PROGRESS]) };

for (const version of [WITH_SESSIONS, STATELESS]) {
  for (const [form, as] of Object.entries(FORMS)) {
    test(`${version}, ${form}: one key is one effect, whatever the id and _meta`, async (t) => {
      const { proxy, a } = await startServers(t, { a: receipts(as) });
      const pay = (args, _meta, options) => rpc(proxy, 'tools/call', { name: 'pay', arguments: args, _meta }, { version, key: 'key-1', headers: ALICE, ...options });
      assert.deepEqual(textsOf(await pay({ x: 1, y: 2 }, { progressToken: 1 })), ['receipt 1']);
      const again = await pay({ y: 2, x: 1 }, { progressToken: 2 }, { id: 'second', session: 'new' });
      assert.deepEqual([textsOf(again), isReplay(again), again.json.id], [['receipt 1'], true, 'second']);
      assertToolError(await pay({ x: 1, y: 3 }), 'IDEMPOTENCY_MISMATCH');
      assertToolError(await callTool(proxy, 'refund', { x: 1, y: 2 }, { version, key: 'key-1', headers: ALICE }), 'IDEMPOTENCY_MISMATCH');
      assert.deepEqual(textsOf(await pay({ x: 1, y: 2 }, {}, { headers: BOB })), ['receipt 2']);
      assert.equal(a.count, 2);
    });
  }
}

test('concurrent duplicates each get the one result under their own id', async (t) => {
  const go = gate();
  const { proxy, a } = await startServers(t, { a: delayed(go, receipts(streamed)) });
  const calls = [1, 2, 3].map(() => callTool(proxy, 'pay', {}, { key: 'key-1' }));
  await until(() => a.count === 1);
  go.open();
  assert.deepEqual((await Promise.all(calls)).flatMap(textsOf), Array(3).fill('receipt 1'));
});

test('a key that a client sends with everything counts only for tool calls', async (t) => {
  const { proxy, a } = await startServers(t, { a: server({ pay: receipts() }) });
  for (const method of ['initialize', 'tools/list', 'ping', 'ping']) assert.ok((await rpc(proxy, method, {}, { key: 'key-1' })).reply.result);
  assert.deepEqual([textsOf(await callTool(proxy, 'pay', {}, { key: 'key-1' })), a.count], [['receipt 1'], 5]);
});

test('dedupe and `when` read the arguments', async (t) => {
  const { proxy } = await startServers(t, { a: receipts() }, { tool: 'pay', when: { '/mode': 'live' }, dedupe: ['/ref'] });
  const pay = async (args, task = 'task-1') => textsOf(await callTool(proxy, 'pay', { mode: 'live', ref: 1, ...args }, { headers: { 'breakwater-session': task } }))[0];
  const got = [await pay({}), await pay({ memo: 'again' }), await pay({ ref: 2 }), await pay({}, 'task-2'), await pay({ mode: 'test' })];
  assert.deepEqual(got, [1, 1, 2, 3, 4].map((n) => `receipt ${n}`));
});

test('a tool that acts and drops the connection is not called again, under that key either', async (t) => {
  const { proxy, a, b } = await startServers(t, { a: [reset(), receipts()], b: receipts() });
  const pay = async () => assertToolError(await callTool(proxy, 'pay', {}, { key: 'key-1' }), 'OUTCOME_UNKNOWN').escalation.id;
  assert.equal(await pay(), await pay());
  assert.deepEqual([a.count, b.count], [1, 0]);
});

const VERIFIED = { tool: 'pay', verify: { tool: 'find', arguments: { ref: '{body.ref}' }, found: '/data/0', settle: '0s' } };

test('verification by a tool: found, absent, and cannot tell', async (t) => {
  const { proxy, a } = await startServers(t, { a: reset() }, VERIFIED);
  const pay = (find, options) => {
    a.script(server({ pay: [reset(), result(DONE)], find }));
    return callTool(proxy, 'pay', { ref: 'a"b' }, { session: 's1', ...options });
  };
  for (const find of [data({ data: [{ id: 7 }] }), streamed(text('{"data":[{"id":7}]}'), [PROGRESS])]) {
    const found = await pay(find);
    assert.deepEqual([found.reply.result.structuredContent, found.headers['breakwater-degraded'], found.messages.length], [{ id: 7 }, 'verified', 1]);
    assert.equal(textsOf(found).length, 2);
    assert.deepEqual([a.last.json.params.arguments, a.last.headers['mcp-session-id']], [{ ref: 'a"b' }, 's1']);
    assert.notEqual(a.last.json.id, found.reply.id);
  }
  assert.deepEqual(textsOf(await pay(data({ data: [] }))), ['done']);
  for (const find of [result({ ...text('{"data":[]}'), isError: true }), result(text('nothing')), reply(404)]) {
    assertToolError(await pay(find), 'OUTCOME_UNKNOWN');
    assert.equal(a.last.json.params.name, 'find');
  }

  const stateless = await pay(data({ data: [{ id: 7 }] }), { version: STATELESS, session: undefined, headers: { 'mcp-param-ref': 'x' } });
  assert.equal(stateless.reply.result.resultType, 'complete');
  const { headers, json } = a.last;
  assert.deepEqual([headers['mcp-name'], headers['mcp-param-ref'], json.params._meta[VERSION_KEY]], ['find', undefined, STATELESS]);
});

for (const [form, as] of Object.entries(FORMS)) {
  test(`${form}: a fallback gets its own name for the tool, and the model is told`, async (t) => {
    const value = { ...DONE, structuredContent: { n: 1 } };
    const targets = { b: { tools: { search: 'trouvé' }, note: 'From the archive.' } };
    const operations = [{ tool: 'search', repeat: 'safe' }, { tool: 'quiet', repeat: 'safe', annotate: false }];
    const { proxy, b } = await startServers(t, { a: reply(502), b: as(value) }, operations, { targets });
    const got = await callTool(proxy, 'search', { q: 'x' }, { version: STATELESS });
    assertServed(got, 'b');
    assert.deepEqual([got.headers['breakwater-degraded'], got.reply.result.structuredContent], ['fallback', { n: 1 }]);
    assert.match(textsOf(got).join('\n'), /^done\n.*From the archive\.[^\n]*$/);
    const { headers, json } = b.last;
    assert.deepEqual([json.params.name, json.params.arguments, headers['mcp-name']], ['trouvé', { q: 'x' }, '=?base64?dHJvdXbDqQ==?=']);
    assert.deepEqual(textsOf(await callTool(proxy, 'quiet')), ['done']);
  });

  test(`${form}: the last good result is served stale, and says so`, async (t) => {
    const { proxy, a } = await startServers(t, { a: [as(DONE), as({ ...text('no'), isError: true }), as(text('personal')), reply(502)] }, { tool: 'look', repeat: 'safe', stale: '1h' });
    const look = (args = {}, headers = ALICE) => callTool(proxy, 'look', args, { headers });
    await look();
    assert.deepEqual(textsOf(await look()), ['no']);
    await rpc(proxy, 'tools/call', { name: 'look', inputResponses: { who: {} } }, { headers: ALICE, version: STATELESS });
    const stale = await look();
    assert.deepEqual([stale.headers['breakwater-degraded'], textsOf(stale)[0], textsOf(stale).length], ['stale', 'done', 2]);
    assertToolError(await look({ q: 1 }), 'TOOL_UNAVAILABLE');
    assertToolError(await look({}, BOB), 'TOOL_UNAVAILABLE');
    assert.ok(a.count > 4);
  });
}
