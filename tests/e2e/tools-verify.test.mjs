// After an unknown effect, the tool is asked whether it happened.
import { assertOwnError, assertServed, gapsOf } from './support/calls.mjs';
import { DOWN, assert, hang, keyOf, reply, reset, sleep, test, until } from './support/index.mjs';
import {
  ALICE, ON_REDIS, PAYMENT, assertOneKey, assertRan, assertReplayOf, assertUnknown, crash, form, leaveWhen,
  lookupsAndWrites, methodsAt, openEscalations, pay, receipts, startTools,
} from './support/tools.mjs';

const BY_LIST = { get: '/payments?ref={body.ref}', found: '/data/0', settle: '0s' };
const BY_STATUS = { get: '/payments/{body.ref}', settle: '0s' };
const RECORD = { id: 'pay_1', ...PAYMENT };
const found = reply(200, { data: [RECORD] });
const absent = reply(200, { data: [] });

function assertVerified(result) {
  assert.deepEqual([result.status, result.headers['breakwater-degraded']], [200, 'verified'], result.text);
  const { _breakwater, ...record } = result.json;
  assert.deepEqual([record, _breakwater.degraded], [RECORD, true]);
}

for (const [how, verify, lookup] of [['a list', BY_LIST, found], ['its status', BY_STATUS, reply(200, RECORD)]]) {
  test(`found by ${how}: that is the answer, marked verified, and it is replayed`, async (t) => {
    const { proxy, a } = await startTools(t, { a: lookupsAndWrites(lookup, [reset(), reply(500)]) }, { verify });
    const result = await pay(proxy, 'key-1');
    assertVerified(result);
    const again = await pay(proxy, 'key-1');
    assertReplayOf(again, result);
    assertVerified(again);
    assertVerified(await pay(proxy));
    assert.deepEqual([methodsAt(a), await openEscalations(proxy)], ['POST GET POST GET', []]);
    assert.equal(a.last.headers.authorization, `Bearer ${keyOf('a')}`);
  });
}

for (const [how, verify, lookup] of [['a list', BY_LIST, absent], ['its status', BY_STATUS, reply(404)]]) {
  test(`absent by ${how}: it is sent again with the same key, and verified again`, async (t) => {
    const { proxy, a } = await startTools(t, { a: lookupsAndWrites(lookup, [reset(), reset(), receipts()]) }, { verify });
    const result = await pay(proxy, 'key-1');
    assertRan(result, 1);
    assert.deepEqual([methodsAt(a), result.headers['breakwater-degraded']], ['POST GET POST GET POST', undefined]);
    assertOneKey(a, 3);
  });
}

test('absent every time: the failure had no effect, and the key is free', async (t) => {
  const { proxy, a } = await startTools(t, { a: lookupsAndWrites(absent, reset()) }, { verify: BY_LIST, retry: { attempts: 2 } });
  assertOwnError(await pay(proxy, 'key-1'), 503, 'TOOL_UNAVAILABLE');
  a.script(receipts());
  assertRan(await pay(proxy, 'key-1'), 1);
  assert.deepEqual([methodsAt(a), await openEscalations(proxy)], ['POST GET POST GET POST', []]);
});

test('absent: it may go to the fallback', async (t) => {
  const scripts = { a: lookupsAndWrites(absent, reset()), b: receipts() };
  const { proxy } = await startTools(t, scripts, { verify: BY_LIST, retry: { attempts: 1 } });
  assertServed(await pay(proxy, 'key-1'), 'b');
});

test('the tool that was sent the request is the one that is asked, by its own contract', async (t) => {
  const upstreams = { b: { operations: [{ match: 'POST /payments', verify: BY_STATUS }] } };
  const scripts = { a: DOWN, b: lookupsAndWrites(reply(400), reset()) };
  const { proxy, a, b } = await startTools(t, scripts, { verify: BY_LIST }, { upstreams });
  assertUnknown(await pay(proxy, 'key-1'));
  await a.start();
  b.script(reply(200, RECORD));
  const result = await pay(proxy, 'key-1');
  assertServed(result, 'b');
  assert.deepEqual([result.json.id, b.last.url, a.count], [RECORD.id, '/payments/order-1', 0]);
});

test('cannot tell: whatever is not a clear absence is OUTCOME_UNKNOWN', async (t) => {
  const { proxy, a, b } = await startTools(t, { a: reset(), b: found }, { verify: BY_LIST }, { retry: { base_delay: '1ms' } });
  const unclear = [
    reply(500), reply(404), reply(400), reply(302, '', { location: '/login' }), reply(204), reset(),
    reply(200, '<html>Sign in</html>'), reply(200, { error: 'try later' }), reply(200, '{"data": ['), reply(401),
  ];
  for (const [i, lookup] of unclear.entries()) {
    a.script(lookupsAndWrites(lookup, reset()));
    assertUnknown(await pay(proxy, `key-${i}`));
  }
  assert.deepEqual([methodsAt(a).match(/POST/g).length, b.count], [unclear.length, 0]);
});

test('a blocked key is verified on each use, until that settles it and its escalation', async (t) => {
  const { proxy, a } = await startTools(t, { a: lookupsAndWrites(reply(400), reset()) }, { verify: BY_LIST });
  const id = assertUnknown(await pay(proxy, 'ran'));
  assert.equal(assertUnknown(await pay(proxy, 'ran')), id);
  assertUnknown(await pay(proxy, 'did-not'));
  a.script(lookupsAndWrites([found, absent], receipts()));
  assertVerified(await pay(proxy, 'ran'));
  assertRan(await pay(proxy, 'did-not'), 1);
  assert.deepEqual([methodsAt(a), await openEscalations(proxy)], ['POST GET GET POST GET GET GET POST', []]);
});

test('after kill -9 a key is verified, by the key that the tool was sent, once it has settled', { skip: ON_REDIS && 'a fleet first waits out the attempt' }, async (t) => {
  const verify = { get: '/by-key/{key}', settle: '300ms' };
  const { proxy, a } = await startTools(t, { a: hang() }, { verify });
  const cutOff = ['ran', 'did-not'].map((ref) => pay(proxy, ref, { body: { ref } }).catch(() => {}));
  await until(() => a.count === 2);
  await sleep(300);
  const crashedAt = performance.now();
  const next = await crash(proxy);
  await Promise.all(cutOff);
  const [ran, didNot] = ['ran', 'did-not'].map((ref) => a.requests.find(({ json }) => json.ref === ref));
  a.script(lookupsAndWrites([reply(200, RECORD), reply(404)], receipts()));
  assertVerified(await pay(next, 'ran', { body: ran.json }));
  assert.equal(a.last.path, `/by-key/${ran.headers['idempotency-key']}`);
  assert.ok(a.last.at - crashedAt >= 290, `asked ${a.last.at - crashedAt} ms after the crash`);
  assertRan(await pay(next, 'did-not', { body: didNot.json }), 1);
  assert.equal(a.last.headers['idempotency-key'], didNot.headers['idempotency-key']);
  assert.deepEqual(await openEscalations(next), []);
});

test('a side effect whose client left is still verified and recorded', async (t) => {
  const verify = { ...BY_LIST, settle: '100ms' };
  const { proxy, a } = await startTools(t, { a: lookupsAndWrites(found, reset()) }, { verify });
  await leaveWhen(() => a.count > 0, (options) => pay(proxy, 'key-1', options));
  await until(() => a.count === 2);
  assertVerified(await pay(proxy, 'key-1'));
  assert.equal(methodsAt(a), 'POST GET');
});

test('a deadline that passes before the check leaves the key blocked', async (t) => {
  const verify = { ...BY_LIST, settle: '1h' };
  const { proxy, a } = await startTools(t, { a: lookupsAndWrites(absent, reset()) }, { verify });
  const send = () => pay(proxy, 'key-1', { headers: { 'breakwater-deadline': '1s' } });
  assert.equal(assertUnknown(await send()), assertUnknown(await send()));
  assert.equal(methodsAt(a), 'POST');
});

test('settle lets a slow write land before the check; one slower than that is made twice', async (t) => {
  for (const [landsAfterMs, methods] of [[100, 'POST GET'], [60_000, 'POST GET POST']]) {
    const lookup = (request, response) => (gapsOf(a)[0] >= landsAfterMs ? found : absent)(request, response);
    const verify = { ...BY_LIST, settle: '150ms' };
    const { proxy, a } = await startTools(t, { a: lookupsAndWrites(lookup, [reset(), receipts()]) }, { verify });
    assert.equal((await pay(proxy, 'key-1')).status, 200);
    assert.equal(methodsAt(a), methods);
  }
});

test("values are escaped, and the check carries the client's credentials but not its body", async (t) => {
  const get = '/shops/{path.2}/payments/{body.ref}?n={body.card.number}&c={query.currency}&o={header.X-Org}&r={body.ref}';
  const contract = { match: 'POST /shops/*/payments', verify: { get, settle: '0s' } };
  const scripts = { a: lookupsAndWrites(reply(200, RECORD), reset()) };
  const { proxy, a } = await startTools(t, scripts, contract, { upstreams: { a: { key: undefined } } });
  const path = '/shops/my%20shop/payments?currency=a%26b';
  const headers = { ...ALICE, 'x-org': 'R&D #1' };
  const ref = 'a:b?c=d&e #é+%41{key}\r\n';
  const asForm = form(String(new URLSearchParams({ ref, 'card[number]': '42' })), headers);
  for (const options of [{ body: { ref, card: { number: 42 } }, headers }, asForm]) {
    assertVerified(await pay(proxy, undefined, { path, ...options }));
    assert.deepEqual(a.last.path.split('/').map(decodeURIComponent), ['', 'shops', 'my shop', 'payments', ref]);
    assert.deepEqual(Object.fromEntries(new URLSearchParams(a.last.query)), { n: '42', c: 'a&b', o: 'R&D #1', r: ref });
    assert.deepEqual([a.last.headers.authorization, a.last.body.length], [ALICE.authorization, 0]);
  }
});

test('a value that is missing, or would leave its segment, means cannot tell', async (t) => {
  const { proxy, a } = await startTools(t, { a: lookupsAndWrites(reply(404), reset()) }, { verify: BY_STATUS });
  const bodies = [{}, { ref: '' }, { ref: null }, { ref: '..' }, { ref: '.' }, { ref: 'a/b' }, { ref: 'a;b' }, 'not JSON'];
  for (const body of bodies) assertUnknown(await pay(proxy, undefined, { body }));
  assert.equal(methodsAt(a), bodies.map(() => 'POST').join(' '));
});

test('nothing is verified after a success, a verdict or a plain refusal', async (t) => {
  const { proxy, a } = await startTools(t, { a: [reply(429), receipts(), reply(402)] }, { verify: BY_LIST });
  assertRan(await pay(proxy, 'key-1'), 1);
  assert.equal((await pay(proxy, 'key-2')).status, 402);
  assert.equal(methodsAt(a), 'POST POST POST');
});
