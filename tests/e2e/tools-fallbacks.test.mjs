// Chains of different tools, the last good answer, and schemas.
import { gzipSync } from 'node:zlib';
import { assertBetween, assertOwnError, assertServed } from './support/calls.mjs';
import { DOWN, assert, hang, reply, reset, sleep, test, until } from './support/index.mjs';
import {
  ALICE, BOB, assertRan, assertUnknown, crash, form, openEscalations, pay, receipts, startTools, withKey,
} from './support/tools.mjs';

const RATE = { rate: 1.5 };
const STALE = { match: 'GET /rates', stale: '1h' };
const ONCE = { retry: { attempts: 1 } };
const down = reply(503);

const degradation = ({ headers }) => headers['breakwater-degraded'];
const assertNothingLeft = (result) => assertOwnError(result, 503, 'TOOL_UNAVAILABLE');

function assertStale(result, answer) {
  assert.deepEqual([result.status, degradation(result)], [200, 'stale'], result.text);
  const { _breakwater, ...rest } = result.json;
  assert.deepEqual([rest, _breakwater.degraded], [answer, true]);
}

test('a chain goes from a tool to another at its own path, and then to the last good answer', async (t) => {
  const targets = { b: { path: '/v2/quotes', note: 'Quotes are 15 minutes late.' } };
  const { proxy, a, b } = await startTools(t, { a: reply(200, RATE), b: reply(200, { quote: 1.4 }) }, STALE, { ...ONCE, targets });
  const ask = (pair) => proxy.request(`/rates?pair=${pair}`);
  const healthy = await ask('eur');
  assert.deepEqual([healthy.json, degradation(healthy)], [RATE, undefined]);

  a.script(down);
  const second = await ask('gbp');
  const { quote, _breakwater: said } = second.json;
  assert.deepEqual([b.last.url, degradation(second)], ['/v2/quotes?pair=gbp', 'fallback']);
  assert.deepEqual([quote, said.degraded, said.source], [1.4, true, 'b']);
  assert.match(said.note, /Quotes are 15 minutes late\./);

  b.script(down);
  const last = await ask('eur');
  assertStale(last, RATE);
  assert.equal(last.json._breakwater.source, 'a');

  const nothing = await ask('yen');
  assertNothingLeft(nothing);
  assert.match(nothing.json.error.message, /a: 503.*b: 503/s);
  assert.equal(nothing.json.error.retryable, true);
});

test('only a JSON object is annotated, and all its own bytes stay', async (t) => {
  const { proxy, b } = await startTools(t, { a: DOWN, b: down }, [], ONCE);
  const ask = (body, headers) => {
    b.script(reply(200, body, { 'content-type': 'application/json', etag: '"v1"', ...headers }));
    return proxy.request('/rates');
  };
  for (const body of ['[1, 2]', '"text"', '{"cut": ', '']) {
    const result = await ask(body);
    assert.deepEqual([result.text, degradation(result)], [body, 'fallback']);
  }
  assert.deepEqual(Object.keys((await ask(' { } \n')).json), ['_breakwater']);
  const exact = await ask('{"id": 9007199254740993, "price": 1.10}');
  assert.match(exact.text, /"id": 9007199254740993, "price": 1\.10/);
  assert.deepEqual([exact.json._breakwater.source, exact.headers.etag], ['b', undefined]);
  assert.equal((await ask(gzipSync('{"rate":1}'), { 'content-encoding': 'gzip' })).json._breakwater.source, 'b');
  const marked = await ask('{"_breakwater": {"degraded": false}}');
  assert.equal(marked.json._breakwater.degraded, true);
});

test('annotate false: the headers alone say it', async (t) => {
  const scripts = { a: [reply(200, RATE), down], b: [down, reply(200, RATE)] };
  const { proxy } = await startTools(t, scripts, { ...STALE, annotate: false }, ONCE);
  for (const expected of [undefined, 'stale', 'fallback']) {
    const result = await proxy.request('/rates');
    assert.deepEqual([result.json, degradation(result)], [RATE, expected]);
  }
});

test('the last good answer is the newest, says its age, survives kill -9, and expires', async (t) => {
  const { proxy, a } = await startTools(t, { a: receipts() }, [STALE, { match: 'GET /brief', stale: '200ms' }], ONCE);
  for (const path of ['/rates', '/rates', '/brief']) assertRan(await proxy.request(path));
  const began = performance.now();
  a.script(down);
  assertStale(await proxy.request('/rates'), { id: 2 });
  await sleep(1000);
  const next = await crash(proxy);
  const result = await next.request('/rates');
  assertStale(result, { id: 2 });
  assertBetween(Number(result.headers.age), 1, (performance.now() - began) / 1000 + 5);
  assert.equal(result.json._breakwater.age_seconds, Number(result.headers.age));
  assertNothingLeft(await next.request('/brief'));
});

test("it stands in for a timeout, a rate limit and an open breaker, but not for the tool's verdict", async (t) => {
  const { proxy, a } = await startTools(t, { a: reply(200, RATE) }, STALE, { ...ONCE, breaker: { failures: 3, failure_rate: '10%' } });
  await proxy.request('/rates');
  a.script(reply(404));
  assert.equal((await proxy.request('/rates')).status, 404);
  a.script(hang());
  assertStale(await proxy.request('/rates', { headers: { 'breakwater-deadline': '2s' } }), RATE);
  a.script(reply(429), down);
  await until(async () => {
    assertStale(await proxy.request('/rates'), RATE);
    return (await proxy.breaker('a')) === 'open';
  });
  assertStale(await proxy.request('/rates'), RATE);
});

test('it is for the same request and credentials, and the same headers in Vary', async (t) => {
  const search = { match: 'POST /search', repeat: 'safe', stale: '1h' };
  const { proxy, a } = await startTools(t, { a: receipts({ vary: 'Accept-Language, X-Region' }) }, [STALE, search], ONCE);
  const rates = (headers) => proxy.request('/rates', { headers });
  const stored = [
    () => rates(ALICE),
    () => rates({ ...ALICE, 'accept-language': 'de' }),
    () => rates({ ...ALICE, 'accept-language': 'de', 'x-region': 'at' }),
    () => proxy.request('/search', { body: { q: 'books' } }),
  ];
  for (const ask of stored) assertRan(await ask());
  a.script(down);
  for (const [i, ask] of stored.entries()) assertStale(await ask(), { id: i + 1 });
  assertStale(await rates({ ...ALICE, 'x-unrelated': '1' }), { id: 1 });
  for (const headers of [BOB, {}, { ...ALICE, cookie: 'user=c' }, { ...ALICE, 'accept-language': 'fr' }])
    assertNothingLeft(await rates(headers));
  assertNothingLeft(await proxy.request('/search', { body: { q: 'films' } }));
});

test('nothing is kept under no-store or Vary: *, nor a part of an answer, nor without `stale`', async (t) => {
  const { proxy, a } = await startTools(t, { a: down }, STALE, ONCE);
  for (const [path, step, headers] of [
    ['/rates?1', receipts({ 'cache-control': 'private, No-Store' })],
    ['/rates?2', receipts(), { 'cache-control': 'no-store' }],
    ['/rates?3', receipts({ vary: '*' })],
    ['/rates?4', reply(206, '{"r', { 'content-range': 'bytes 0-2/12' }), { range: 'bytes=0-2' }],
    ['/rates?5', reply(304), { 'if-none-match': '"v1"' }],
    ['/other', receipts()],
  ]) {
    a.script(step, down);
    assert.ok((await proxy.request(path, { headers })).status < 400);
    assertNothingLeft(await proxy.request(path));
  }
});

test('a mutation never gets the last good answer', async (t) => {
  const { proxy, a } = await startTools(t, { a: down }, { match: '/orders', stale: '1h' }, ONCE);
  for (const method of ['GET', 'POST', 'PUT', 'PATCH', 'DELETE']) {
    a.script(receipts(), reply(408));
    assertRan(await proxy.request('/orders', { method }));
    const result = await proxy.request('/orders', { method });
    assert.equal(result.status === 200, method === 'GET', `${method}: ${result.text}`);
  }
});

test('a key replays the stale answer that it got, still marked, once the tool is back', async (t) => {
  const { proxy } = await startTools(t, { a: [reply(200, RATE), down, receipts()] }, STALE, ONCE);
  await proxy.request('/rates');
  for (let i = 0; i < 2; i++) assertStale(await proxy.request('/rates', withKey('key-1')), RATE);
  assertRan(await proxy.request('/rates'), 1);
});

const ARGUMENTS = {
  type: 'object',
  required: ['ref', 'amount'],
  properties: { ref: { type: 'string', pattern: '^order-' }, amount: { type: 'integer', minimum: 1 }, currency: { enum: ['eur', 'usd'] } },
  additionalProperties: false,
};
const RECEIPT = { type: 'object', required: ['id'], properties: { id: { type: 'integer' } }, additionalProperties: false };

test('request_schema: the error names the tool, the field and what is expected, and nothing is called', async (t) => {
  const files = { 'charge.json': `\uFEFF${JSON.stringify(ARGUMENTS)}\r\n` };
  const { proxy, a } = await startTools(t, { a: receipts() }, { name: 'charge', request_schema: 'charge.json' }, { files });
  for (const [options, ...words] of [
    [{ body: { ref: 'order-1', amount: '5' } }, /amount/, /integer/, /string/],
    [{ body: { ref: 'order-1', amount: 0 } }, /amount/, /\b1\b/],
    [{ body: { ref: 'order-1' } }, /amount/, /required|missing/],
    [{ body: { ref: 'x', amount: 5, currency: 'yen' } }, /ref/, /\^order-/, /currency/, /eur.*usd/],
    [{ body: { ref: 'order-1', amount: 5, tip: 1 } }, /tip/],
    [{ body: '{"ref": ' }, /JSON/],
    [form('ref=order-1'), /JSON|amount/],
  ]) {
    const result = await pay(proxy, 'key-1', options);
    assertOwnError(result, 422, 'INVALID_ARGUMENTS');
    for (const word of [/charge/, ...words]) assert.match(result.json.error.message, word);
  }
  assertRan(await pay(proxy, 'key-1'), 1);
  assert.equal(a.count, 1);
});

test('response_schema: a broken answer is not retried or kept, and falls back', async (t) => {
  const scripts = { a: [reply(200, { id: 1 }), reply(200, { id: 'one' })], b: [reply(200, { other: true }), down] };
  const { proxy, a } = await startTools(t, scripts, { ...STALE, response_schema: RECEIPT }, { upstreams: { b: ONCE } });
  assertRan(await proxy.request('/rates'), 1);
  const second = await proxy.request('/rates?other');
  assertServed(second, 'b', 2);
  assert.equal((await proxy.timeline(second.id)).attempts[0].class, 'schema');
  assertStale(await proxy.request('/rates'), { id: 1 });
  assert.equal(a.count, 3);
});

test('response_schema: with nowhere to go it is SCHEMA_MISMATCH, and errors are not checked', async (t) => {
  const { proxy, a } = await startTools(t, { a: down }, { match: 'GET /rates', response_schema: RECEIPT });
  for (const [body, word] of [[{ id: 'one' }, /id.*integer/], ['<html>', /JSON/]]) {
    a.script(reply(200, body));
    const result = await proxy.request('/rates');
    assertOwnError(result, 502, 'SCHEMA_MISMATCH');
    assert.match(result.json.error.message, word);
  }
  a.script(reply(404, { missing: true }));
  assert.deepEqual([(await proxy.request('/rates')).json, a.count], [{ missing: true }, 3]);
});

for (const repeat of ['never', 'keyed']) {
  test(`response_schema: a ${repeat} mutation with a broken answer has run, and goes nowhere else`, async (t) => {
    const scripts = { a: reply(200, { id: 'one' }), b: receipts() };
    const { proxy, a, b } = await startTools(t, scripts, { repeat, response_schema: RECEIPT });
    const result = await pay(proxy, 'key-1');
    assertOwnError(result, 502, 'SCHEMA_MISMATCH');
    assert.equal(result.json.error.retryable, false);
    assertOwnError(await pay(proxy, 'key-1'), 410, 'ALREADY_EXECUTED');
    assert.deepEqual([a.count, b.count, await openEscalations(proxy)], [1, 0, []]);
    a.script(reset());
    assertUnknown(await pay(proxy, 'key-2'));
  });
}
