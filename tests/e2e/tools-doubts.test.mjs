// Ways in which a doubt could be lost, or settled by the wrong evidence.
import { readFileSync, writeFileSync } from 'node:fs';
import { gzipSync } from 'node:zlib';
import { assertOwnError } from './support/calls.mjs';
import { assert, reply, reset, startUpstream, test } from './support/index.mjs';
import { assertToolError, callTool, result, rpc, rpcRequest, seenBy, server, startServers, text, textsOf } from './support/mcp.mjs';
import {
  PAYMENT, assertRan, assertUnknown, lookupsAndWrites, methodsAt, openEscalations, pay, receipts, startTools,
} from './support/tools.mjs';

const ONCE = { attempts: 1 };
const SESSION = { 'breakwater-session': 'task-1' };
const GZIP = { 'content-encoding': 'gzip', 'content-type': 'application/json' };

test('a deadline that passes while a success is checked does not free its key', async (t) => {
  const long = JSON.stringify(Array.from({ length: 150_000 }, (_, i) => i));
  const { proxy, a } = await startTools(t, { a: reply(200, long) }, { response_schema: { uniqueItems: true } });
  // The check takes most of a call's time, so halving the deadline must land in it.
  const began = Date.now();
  assertRan(await pay(proxy, 'timed'));
  for (let ms = Date.now() - began; ms >= 4; ms >>= 1) {
    const before = a.count;
    await pay(proxy, `key-${ms}`, { headers: { 'breakwater-deadline': `${ms}ms` } });
    await pay(proxy, `key-${ms}`);
    assert.ok(a.count - before <= 1, `it ran twice with a deadline of ${ms} ms`);
  }
});

const lookUp = (get) => ({ get, settle: '0s' });

test("a reworded duplicate cannot verify by a field that is not the first call's", async (t) => {
  for (const [field, methods] of [['memo', 'POST GET GET'], ['ref', 'POST GET GET GET']]) {
    const script = lookupsAndWrites(reply(400), reset());
    const { proxy, a } = await startTools(t, { a: script }, { dedupe: ['/ref'], verify: lookUp(`/payments/{body.${field}}`) });
    for (const memo of ['first', 'second', 'first']) {
      assertUnknown(await pay(proxy, undefined, { body: { ...PAYMENT, memo }, headers: SESSION }));
    }
    assert.equal(methodsAt(a), methods);
  }
});

test('a later call verifies by a header only if it has the value that was sent', async (t) => {
  const script = lookupsAndWrites([reply(400), reply(404)], [reset(), receipts()]);
  const { proxy, a } = await startTools(t, { a: script }, { verify: lookUp('/payments/{header.X-Trace}') });
  const traced = (trace) => pay(proxy, 'key-1', { headers: { 'x-trace': trace } });
  assertUnknown(await traced('one'));
  assertUnknown(await traced('two'));
  assert.equal(methodsAt(a), 'POST GET');
  assertRan(await traced('one'));
});

test('a key goes back to its own path, where an upstream is listed twice', async (t) => {
  const route = { to: ['a', { upstream: 'a', path: '/v2/payments' }] };
  const contract = { match: 'POST /**', repeat: 'keyed', retry: ONCE };
  const { proxy, a } = await startTools(t, { a: [reply(408), reply(502), receipts()] }, contract, { route });
  assertUnknown(await pay(proxy, 'key-1'));
  assertRan(await pay(proxy, 'key-1'));
  assert.deepEqual(a.requests.map(({ url }) => url), ['/payments', '/v2/payments', '/v2/payments']);
});

test('an unsettled key is not sent to the new url of its upstream', async (t) => {
  const { proxy, a } = await startTools(t, { a: reset() }, { repeat: 'keyed', retry: ONCE });
  const escalation = assertUnknown(await pay(proxy, 'key-1'));
  const other = await startUpstream(t, receipts());
  writeFileSync(proxy.configFile, readFileSync(proxy.configFile, 'utf8').replace(a.url, other.url));
  const moved = await proxy.restart();
  assert.deepEqual([assertUnknown(await pay(moved, 'key-1')), other.count], [escalation, 0]);
  assertRan(await pay(moved, 'key-2'));
});

test('a 307 or 308 leaves the key free for the request that follows it', async (t) => {
  for (const status of [307, 308]) {
    const { proxy } = await startTools(t, { a: [reply(status, '', { location: '/payments/' }), receipts()] });
    assert.equal((await pay(proxy, 'key-1')).status, status);
    assertRan(await pay(proxy, 'key-1', { path: '/payments/' }), 1);
  }
});

test('a compressed body is refused where a contract must read it', async (t) => {
  const contracts = [
    { match: 'POST /graphql', when: { '/query': 'mutation*' }, repeat: 'never' },
    { match: 'POST /graphql', repeat: 'safe' },
    { dedupe: ['/ref'] },
  ];
  const { proxy, a } = await startTools(t, { a: receipts() }, contracts);
  const body = gzipSync(JSON.stringify({ query: 'mutation { pay }', ...PAYMENT }));
  assertOwnError(await pay(proxy, undefined, { path: '/graphql', body, headers: GZIP }), 400, 'BAD_REQUEST');
  assertOwnError(await pay(proxy, undefined, { body, headers: { ...GZIP, ...SESSION } }), 400, 'BAD_REQUEST');
  assert.equal(a.count, 0);
  assertRan(await pay(proxy, 'key-1', { body, headers: GZIP }));
});

test('comparing a payload is charged to limits.memory', async (t) => {
  const { proxy, a } = await startTools(t, { a: receipts() }, [], { config: { limits: { memory: '16MiB', body: '4MiB', event: '1MiB' } } });
  const fields = { body: 'a&'.repeat(1_000_000), headers: { 'content-type': 'application/x-www-form-urlencoded' } };
  const members = { body: `{${'"":0,'.repeat(700_000)}"":0}` };
  for (const heavy of [fields, members]) assertOwnError(await pay(proxy, 'key-1', heavy), 503, 'OVERLOADED');
  assert.equal(a.count, 0);
  assertRan(await pay(proxy, 'key-1', { body: { memo: 'm'.repeat(1_000_000) } }));
});

test('MCP: a tool call cannot pass around a contract or a key in a form that is not read', async (t) => {
  const { body } = rpcRequest('tools/call', { name: 'pay', arguments: {} });
  const hidden = [
    { body: [rpcRequest('ping').body, body] },
    { body: gzipSync(JSON.stringify(body)), headers: GZIP },
    { body: { ...body, id: undefined } },
    { body: { ...body, id: null } },
    { body: JSON.stringify(body).replace('{}', '{"n":NaN}') },
  ];
  const bound = await startServers(t, { a: reply(202) }, { tool: 'pay', request_schema: { required: ['ref'] } });
  const free = await startServers(t, { a: reply(202) });
  for (const request of hidden) {
    const keyed = { ...request, headers: { ...request.headers, 'idempotency-key': 'key-1' } };
    assert.equal((await bound.proxy.request('/mcp', request)).status, 400);
    assert.equal((await free.proxy.request('/mcp', keyed)).status, 400);
    assert.equal((await free.proxy.request('/mcp', request)).status, 202);
  }
  assert.deepEqual([bound.a.count, free.a.count], [0, hidden.length]);
  const harmless = [rpcRequest('ping').body, { jsonrpc: '2.0', id: 1, result: {} }];
  assert.equal((await bound.proxy.request('/mcp', { body: harmless })).status, 202);
});

test('MCP: a verified result that does not fit the outputSchema is told in words', async (t) => {
  const tools = [{ name: 'pay', outputSchema: { type: 'object', required: ['receipt'] } }];
  const finds = [{ receipt: 1 }, { id: 7 }, 'pay_7'].map((found) => result(text(JSON.stringify({ data: [found] }))));
  const contract = { tool: 'pay', annotate: false, verify: { tool: 'find', found: '/data/0', settle: '0s' } };
  const { proxy, a } = await startServers(t, { a: server({ pay: reset(), find: finds }, { tools }) }, contract);
  await rpc(proxy, 'tools/list');
  assert.deepEqual((await callTool(proxy, 'pay')).reply.result.structuredContent, { receipt: 1 });
  for (const [key, shown] of [['key-1', /"id":7/], ['key-2', /pay_7/], ['key-2', /pay_7/]]) {
    const got = await callTool(proxy, 'pay', {}, { key });
    assert.deepEqual([got.reply.result.isError, got.reply.result.structuredContent], [true, undefined]);
    assert.match(textsOf(got)[0], /took effect.*Do not repeat/);
    assert.match(textsOf(got)[0], shown);
  }
  assert.equal(seenBy(a), 'tools/list pay find pay find pay find');
});

test('MCP: a request for input does not settle an earlier unknown effect', async (t) => {
  const script = [reset(), result({ resultType: 'input_required', requestState: 's' }), result(text('done'))];
  const { proxy } = await startServers(t, { a: script }, { tool: 'pay', repeat: 'keyed', retry: ONCE });
  const send = () => callTool(proxy, 'pay', {}, { key: 'key-1' });
  const { escalation } = assertToolError(await send(), 'OUTCOME_UNKNOWN');
  assert.equal((await send()).reply.result.resultType, 'input_required');
  assert.deepEqual(await openEscalations(proxy), [escalation.id]);
  assert.deepEqual([textsOf(await send()), await openEscalations(proxy)], [['done'], []]);
});

test("MCP: one session's last good result is not given to another", async (t) => {
  const contract = { tool: 'cart', repeat: 'safe', stale: '1h', retry: ONCE };
  const { proxy } = await startServers(t, { a: [result(text('mine')), reply(502)] }, contract);
  await callTool(proxy, 'cart', {}, { session: 's1' });
  assertToolError(await callTool(proxy, 'cart', {}, { session: 's2' }), 'TOOL_UNAVAILABLE');
  assert.equal(textsOf(await callTool(proxy, 'cart', {}, { session: 's1' }))[0], 'mine');
});

test('MCP: within a session, a call falls back to another tool of the same server', async (t) => {
  const route = { to: ['a', { upstream: 'a', tools: { search: 'find' } }] };
  const script = server({ search: reply(502), find: result(text('found')) });
  const { proxy, a } = await startServers(t, { a: script }, { tool: '*', repeat: 'safe', retry: ONCE }, { route });
  const [own, notice] = textsOf(await callTool(proxy, 'search', {}, { session: 's1' }));
  assert.deepEqual([own, seenBy(a)], ['found', 'search find']);
  assert.match(notice, /degraded \(fallback\)/);
});

test('tenants share no key, derived or given', async (t) => {
  const { proxy } = await startTools(t, { a: receipts() }, { dedupe: true });
  const ids = [];
  for (const session of [SESSION, {}]) {
    for (const tenant of ['acme', 'globex', 'acme']) {
      ids.push((await pay(proxy, 'key-1', { headers: { ...session, 'breakwater-tenant': tenant } })).json.id);
    }
  }
  assert.deepEqual(ids, [1, 2, 1, 3, 4, 3]);
});

test('MCP: stale follows what the list says is read-only', async (t) => {
  const tools = [{ name: 'reads', annotations: { readOnlyHint: true } }, { name: 'writes' }];
  const once = () => [result(text('old')), reply(408)];
  const { proxy } = await startServers(t, { a: server({ reads: once(), writes: once() }, { tools }) }, { tool: '*', stale: '1h', retry: ONCE });
  await rpc(proxy, 'tools/list');
  for (const { name } of tools) await callTool(proxy, name);
  assert.equal(textsOf(await callTool(proxy, 'reads'))[0], 'old');
  assertToolError(await callTool(proxy, 'writes'), 'TOOL_UNAVAILABLE');
});
