// A tool call with an Idempotency-Key, or with one that is derived for it, runs once.
import { gunzipSync, gzipSync } from 'node:zlib';
import { assertOwnError, assertServed } from './support/calls.mjs';
import {
  DOWN, assert, delayed, gate, hang, reply, reserveAddress, reset, sleep, startProxy, startUpstream, stream, test, until,
  upstreamConfig,
} from './support/index.mjs';
import { MIB, portClosed } from './support/sockets.mjs';
import {
  ALICE, BOB, PAYMENT, assertOneKey, assertRan, assertReplayOf, assertUnknown, crash, form, isReplay, keysAt,
  leaveWhen, openEscalations, pay, receipts, resolveAs, startTools, withKey,
} from './support/tools.mjs';

const inSession = (session, headers) => ({ headers: { 'breakwater-session': session, ...headers } });

/** Sends a duplicate that gives up. Those sent before it have had as long to begin their wait. */
async function waitInVain(proxy, key) {
  assertOwnError(await pay(proxy, key, { headers: { 'breakwater-deadline': '100ms' } }), 504, 'TIMEOUT');
}

test('a later call gets the stored status, headers and body, after kill -9 too', async (t) => {
  const created = reply(201, '{ "id": 1.0 }\n', { 'content-type': 'application/json', etag: '"v1"' });
  const { proxy, a } = await startTools(t, { a: created }, [], { config: { listen: await reserveAddress(t) } });
  const first = await pay(proxy, 'key-1');
  assert.deepEqual([first.status, isReplay(first)], [201, false]);
  const again = await pay(await crash(proxy), 'key-1');
  assertReplayOf(again, first);
  assert.deepEqual([again.headers.etag, again.headers['breakwater-upstream'], a.count], ['"v1"', 'a', 1]);
  assert.notEqual(again.id, first.id);
});

test('answers without a body are replayed without one', async (t) => {
  const { proxy, a } = await startTools(t, { a: [reply(204), reply(303, '', { location: '/payments/1' })] });
  for (const key of ['no-content', 'see-other']) {
    const [first, again] = [await pay(proxy, key), await pay(proxy, key)];
    assertReplayOf(again, first);
    assert.equal(again.headers.location, first.headers.location);
  }
  assert.equal(a.count, 2);
});

test('concurrent duplicates on four workers wait for the one call, even if one of them leaves', async (t) => {
  const release = gate();
  const { proxy, a } = await startTools(t, { a: delayed(release, receipts()) }, [], { config: { workers: 4 } });
  const calls = Array.from({ length: 40 }, () => pay(proxy, 'key-1'));
  await until(() => a.count > 0);
  await leaveWhen(() => waitInVain(proxy, 'key-1').then(() => true), (options) => pay(proxy, 'key-1', options));
  assertOwnError(await pay(proxy, 'key-1', { body: { amount: 6 } }), 422, 'IDEMPOTENCY_MISMATCH');
  release.open();
  const results = await Promise.all(calls);
  const originals = results.filter((result) => !isReplay(result));
  assert.deepEqual([originals.length, a.count], [1, 1]);
  assertRan(originals[0], 1);
  for (const result of results.filter(isReplay)) assertReplayOf(result, originals[0]);
});

test('when the call that they wait for has no effect, one duplicate runs in its place', async (t) => {
  const release = gate();
  const { proxy, a } = await startTools(t, { a: [delayed(release, reply(408)), receipts()] }, { retry: { attempts: 1 } });
  const calls = Array.from({ length: 6 }, () => pay(proxy, 'key-1'));
  await until(() => a.count > 0);
  await waitInVain(proxy, 'key-1');
  release.open();
  const outcomes = (await Promise.all(calls)).map(({ status, json }) => json.id ?? status);
  assert.deepEqual([outcomes.sort(), a.count], [[1, 1, 1, 1, 1, 503], 2]);
});

test('when its effect is unknown, they all get its escalation', async (t) => {
  const release = gate();
  const { proxy, a } = await startTools(t, { a: delayed(release, reset()) });
  const calls = Array.from({ length: 6 }, () => pay(proxy, 'key-1'));
  await until(() => a.count > 0);
  await waitInVain(proxy, 'key-1');
  release.open();
  const ids = new Set((await Promise.all(calls)).map(assertUnknown));
  assert.deepEqual([[...ids], a.count], [await openEscalations(proxy), 1]);
});

test('the same key with another request is a 422; with the same one spelt otherwise, a replay', async (t) => {
  const { proxy, a } = await startTools(t, { a: receipts() });
  const first = await pay(proxy, 'key-1');
  for (const other of [
    { body: { ...PAYMENT, amount: 6 } },
    { body: { ...PAYMENT, amount: '5' } },
    { path: '/refunds' },
    { path: '/payments?currency=eur' },
    { method: 'PATCH' },
  ])
    assertOwnError(await pay(proxy, 'key-1', other), 422, 'IDEMPOTENCY_MISMATCH');
  const respelt = { body: '{ "amount": 5.0,\r\n "ref": "order\\u002d1" }', headers: { 'user-agent': 'another' } };
  assertReplayOf(await pay(proxy, 'key-1', respelt), first);
  assertReplayOf(await pay(proxy, '"key-1"'), first);
  assertRan(await pay(proxy, 'KEY-1'), 2);

  const sentAsForm = await pay(proxy, 'key-2', form('ref=a+b&amount=5'));
  assertReplayOf(await pay(proxy, 'key-2', form('amount=5&ref=a%20b')), sentAsForm);
  assertRan(await pay(proxy, 'key-3', { body: '{"account": 9007199254740992}' }));
  assertOwnError(await pay(proxy, 'key-3', { body: '{"account": 9007199254740993}' }), 422, 'IDEMPOTENCY_MISMATCH');
  assert.equal(a.count, 4);
});

test('a key may have 1,024 bytes, and no more', async (t) => {
  const { proxy, a } = await startTools(t, { a: receipts() });
  const longest = 'k'.repeat(1024);
  const first = await pay(proxy, longest);
  assertReplayOf(await pay(proxy, longest), first);
  assertOwnError(await pay(proxy, `${longest}k`), 400, 'BAD_REQUEST');
  assert.equal(a.count, 1);
});

test('a failure with no effect leaves the key free, for another request too', async (t) => {
  const options = { upstreams: { a: { key: undefined } }, retry: { attempts: 1 } };
  const { proxy, a } = await startTools(t, { a: DOWN }, [], options);
  assertOwnError(await pay(proxy, 'key-1'), 503, 'TOOL_UNAVAILABLE');
  await a.start();
  for (const status of [401, 403, 408, 409, 425, 429, 503]) {
    a.script(reply(status, '', { 'retry-after': '0' }));
    assert.notEqual((await pay(proxy, 'key-1')).status, 424, `after a ${status}`);
  }
  a.script(receipts());
  assertRan(await pay(proxy, 'key-1', { body: { amount: 6 } }), 1);
  assert.deepEqual([a.count, await openEscalations(proxy)], [8, []]);
});

test("a side effect's 4xx is replayed, and a lookup's is not", async (t) => {
  const { proxy, a } = await startTools(t, { a: [reply(402, { declined: true }), reply(404), receipts()] });
  const declined = await pay(proxy, 'key-1');
  assertReplayOf(await pay(proxy, 'key-1'), declined);
  const lookUp = () => proxy.request('/rates', withKey('key-2'));
  assert.equal((await lookUp()).status, 404);
  const found = await lookUp();
  assertReplayOf(await lookUp(), found);
  assert.deepEqual([declined.status, found.status, a.count], [402, 200, 3]);
});

test('a tool that acts and drops the connection blocks the key until a person resolves it', async (t) => {
  const { proxy, a, b } = await startTools(t, { a: [reset(), reply(500), receipts()], b: receipts() });
  const lost = await pay(proxy, 'ran');
  const ran = assertUnknown(lost);
  const { summary, options } = lost.json.error.escalation;
  assert.match(summary, /\w+ \w+/);
  assert.match(JSON.stringify(options), /"executed".*"not_executed"/);
  const didNot = assertUnknown(await pay(proxy, 'did-not'));
  assert.equal(assertUnknown(await pay(proxy, 'ran')), ran);
  assert.deepEqual((await openEscalations(proxy)).sort(), [ran, didNot].sort());

  await resolveAs(proxy, ran, 'executed');
  assertOwnError(await pay(proxy, 'ran'), 410, 'ALREADY_EXECUTED');
  assert.equal((await proxy.cli('escalations', 'resolve', didNot, 'not_executed')).status, 0);
  assertRan(await pay(proxy, 'did-not'), 1);
  assert.deepEqual([a.count, b.count, await openEscalations(proxy)], [3, 0, []]);
});

test('an unknown effect without a key is escalated too, and with `escalate` any final failure', async (t) => {
  const { proxy, a } = await startTools(t, { a: reset() }, [], { route: { escalate: true } });
  const unknown = assertUnknown(await pay(proxy));
  const failed = await proxy.request('/rates');
  assertOwnError(failed, 503, 'TOOL_UNAVAILABLE');
  a.script(reply(404));
  assert.equal((await proxy.request('/rates')).status, 404);
  assert.deepEqual((await openEscalations(proxy)).sort(), [unknown, failed.json.error.escalation.id].sort());
});

test('a key whose call was cut off by kill -9 does not simply run again', async (t) => {
  const { proxy, a } = await startTools(t, { a: [hang(), receipts()] });
  const cutOff = pay(proxy, 'key-1').catch(() => {});
  await until(() => a.count === 1);
  const next = await crash(proxy);
  await cutOff;
  const id = assertUnknown(await pay(next, 'key-1'));
  assert.deepEqual([await openEscalations(next), a.count], [[id], 1]);
});

test('a side effect whose client left runs on and is recorded; a lookup stops', async (t) => {
  const release = gate();
  const { proxy, a } = await startTools(t, { a: delayed(release, receipts()) });
  await leaveWhen(() => a.count === 1, (options) => pay(proxy, 'key-1', options));
  await leaveWhen(() => a.count === 2, (options) => proxy.request('/rates', withKey('key-2', options)));
  await until(() => a.last.connection.closed);
  await waitInVain(proxy, 'key-1');
  assert.equal(a.requests[0].connection.closed, false);
  release.open();
  const again = await pay(proxy, 'key-1');
  assert.deepEqual([again.json, isReplay(again), a.count], [{ id: 1 }, true, 2]);
});

test('SIGTERM waits for a side effect whose client left, and records it', async (t) => {
  const release = gate();
  const { proxy, a } = await startTools(t, { a: delayed(release, receipts()) });
  await leaveWhen(() => a.count === 1, (options) => pay(proxy, 'key-1', options));
  await waitInVain(proxy, 'key-1');
  proxy.child.kill('SIGTERM');
  await portClosed(proxy);
  release.open();
  await proxy.stop();
  const again = await pay(await proxy.restart(), 'key-1');
  assert.deepEqual([again.json, isReplay(again), a.count], [{ id: 1 }, true, 1]);
});

test('a side effect that outlasts the drain is unknown, then and after the restart', async (t) => {
  const { proxy, a } = await startTools(t, { a: hang() }, [], { config: { drain: '50ms' } });
  const first = pay(proxy, 'key-1');
  await until(() => a.count === 1);
  const duplicate = pay(proxy, 'key-1');
  await waitInVain(proxy, 'key-1');
  await proxy.stop();
  const escalation = assertUnknown(await first);
  assert.ok([424, 503].includes((await duplicate).status));
  assert.equal(assertUnknown(await pay(await proxy.restart(), 'key-1')), escalation);
  assert.equal(a.count, 1);
});

test('an answer too large to store is delivered, and leaves its key done', async (t) => {
  const { proxy, a } = await startTools(t, { a: reply(200, Buffer.alloc(9 * MIB)) });
  assert.equal((await pay(proxy, 'key-1')).body.length, 9 * MIB);
  assertOwnError(await pay(proxy, 'key-1'), 410, 'ALREADY_EXECUTED');
  assert.equal(a.count, 1);
});

test("a tool's own stream is replayed when it was whole, and never when it was cut", async (t) => {
  const events = ['data: 1\n\n', 'data: 2\n\n'];
  const { proxy, a } = await startTools(t, { a: [stream(events), stream(events, { end: 'cut' })] });
  const first = await pay(proxy, 'whole');
  assertReplayOf(await pay(proxy, 'whole'), first);
  assert.equal(first.text, events.join(''));
  await pay(proxy, 'cut').catch(() => {});
  assert.ok([410, 424].includes((await pay(proxy, 'cut')).status));
  assert.equal(a.count, 2);
});

test('a compressed answer is replayed in a form that each client can read', async (t) => {
  const zipped = reply(200, gzipSync('{"id":1}'), { 'content-encoding': 'gzip', 'content-type': 'application/json' });
  const { proxy, a } = await startTools(t, { a: zipped });
  const send = (encoding) =>
    pay(proxy, 'key-1', { body: gzipSync('{"amount":5}'), headers: { 'content-encoding': 'gzip', 'accept-encoding': encoding } });
  const read = ({ body, headers }) => String(headers['content-encoding'] ? gunzipSync(body) : body);
  assert.deepEqual([read(await send('gzip')), read(await send('gzip'))], ['{"id":1}', '{"id":1}']);
  assert.deepEqual([(await send('identity')).text, a.count], ['{"id":1}', 1]);
});

for (const [whose, key] of [['their own credentials', undefined], ['our key', 'dummy-shared-key']]) {
  test(`two users send one key, with ${whose}: two effects, and each sees only its own`, async (t) => {
    const options = { upstreams: { a: { key } }, config: { credential_headers: ['X-Auth-Token'] } };
    const { proxy } = await startTools(t, { a: receipts() }, [], options);
    const users = [
      ALICE, BOB, { cookie: 'user=c' }, { 'x-api-key': 'dummy-d' }, { 'x-auth-token': 'dummy-e' }, {},
      ...['user=f', 'user=g'].map((cookie) => ({ cookie, authorization: 'Bearer', 'x-api-key': '' })),
    ];
    const firsts = [];
    for (const headers of users) firsts.push(await pay(proxy, 'key-1', { headers }));
    for (const [i, headers] of users.entries()) {
      assertRan(firsts[i], i + 1);
      assertReplayOf(await pay(proxy, 'key-1', { headers }), firsts[i]);
    }
  });
}

test("a balancer's cookie beside a key does not make a retry another call", async (t) => {
  const tenants = { shop: { key: 'dummy-tenant-key' } };
  for (const [config, caller] of [[{}, ALICE], [{ tenants }, { 'breakwater-key': tenants.shop.key }]]) {
    const { proxy } = await startTools(t, { a: receipts() }, [], { config });
    const first = await pay(proxy, 'key-1', { headers: caller });
    for (const cookie of ['AWSALB=1', 'AWSALB=2']) assertReplayOf(await pay(proxy, 'key-1', { headers: { ...caller, cookie } }), first);
  }
});

test("a replay has the headers of the first answer, and none of the upstream's keys", async (t) => {
  const moved = ({ headers, url }, response) =>
    response.writeHead(303, { location: `http://${headers.host}${url}` }).end();
  const options = { upstreams: { b: { key_query: 'k' } }, targets: { a: { weight: 1 }, b: { weight: 1 } } };
  const { proxy } = await startTools(t, { a: reply(429), b: moved }, [], options);
  const locationOf = async () => (await pay(proxy, 'key-1')).headers.location;
  assert.deepEqual([await locationOf(), await locationOf()], Array(2).fill('/payments?k=[redacted]'));
  await proxy.reload((config) => config.routes[0].to.pop());
  assert.match(await locationOf(), /\?k=\[redacted\]$/);
});

test('a key belongs to its route', async (t) => {
  const a = await startUpstream(t, receipts());
  const upstream = upstreamConfig('a', a, { api: 'http' });
  const proxy = await startProxy(t, { upstreams: { shop: upstream, bank: upstream } });
  assertRan(await pay(proxy, 'key-1', { path: '/shop/payments' }), 1);
  assertRan(await pay(proxy, 'key-1', { path: '/bank/payments' }), 2);
});

test('dedupe: a payload runs once in a session, whatever key the client made up', async (t) => {
  const operations = [{ dedupe: true, repeat: 'keyed' }, { match: 'POST /accounts/*/refunds', dedupe: true }];
  const { proxy, a } = await startTools(t, { a: [reset(), receipts()] }, operations);
  const first = await pay(proxy, undefined, inSession('s1'));
  assertServed(first, 'a', 2);
  assertOneKey(a, 2);
  assertReplayOf(await pay(proxy, undefined, { ...inSession('s1'), body: { amount: 5, ref: 'order-1' } }), first);
  assertReplayOf(await pay(proxy, 'random', inSession('s1', { 'breakwater-step': '9' })), first);
  for (const other of [
    inSession('s2'),
    inSession('s1', BOB),
    { ...inSession('s1'), body: { ...PAYMENT, amount: 6 } },
    { ...inSession('s1'), path: '/payments?currency=eur' },
    { ...inSession('s1'), path: '/accounts/1/refunds' },
    { ...inSession('s1'), path: '/accounts/2/refunds' },
  ])
    assertRan(await pay(proxy, undefined, other));
  assert.equal(new Set(keysAt(a).slice(0, 6)).size, 5);
});

test("dedupe: without a session nothing is derived, and the client's key counts", async (t) => {
  const { proxy } = await startTools(t, { a: receipts() }, { dedupe: true });
  assertRan(await pay(proxy), 1);
  assertRan(await pay(proxy), 2);
  const first = await pay(proxy, 'key-1');
  assertReplayOf(await pay(proxy, 'key-1'), first);
});

test('dedupe: named fields alone say what is the same, and a refused request may be corrected', async (t) => {
  const { proxy, a } = await startTools(t, { a: [reply(400), receipts()] }, { dedupe: ['/ref', '/amount'] });
  const send = (body) => pay(proxy, undefined, { ...inSession('s1'), body });
  assert.equal((await send({ ...PAYMENT, memo: 7 })).status, 400);
  const first = await send({ ...PAYMENT, memo: 'For the book' });
  assertRan(first, 1);
  assertReplayOf(await send({ ...PAYMENT, memo: 'Payment for the book' }), first);
  assertRan(await send({ ...PAYMENT, ref: 'order-2' }), 2);
  // Two requests that both lack the fields are not the same for that.
  assertRan(await send({ order: 3 }), 3);
  assertRan(await send({ order: 4 }), 4);

  a.script(reset());
  const id = assertUnknown(await send({ ...PAYMENT, ref: 'order-5' }));
  assert.equal(assertUnknown(await send({ ...PAYMENT, ref: 'order-5', memo: 'Again' })), id);
});

test('dedupe: with a keyed tool, a correction gets a new key, and a reworded retry settles nothing', async (t) => {
  const contract = { dedupe: ['/ref'], repeat: 'keyed', retry: { attempts: 1 } };
  const { proxy, a } = await startTools(t, { a: [reply(402), reset(), reply(422, { error: 'key reused' })] }, contract);
  const send = (card, memo) => pay(proxy, undefined, { ...inSession('s1'), body: { ...PAYMENT, card, memo } });
  assert.equal((await send('expired')).status, 402);
  const id = assertUnknown(await send('valid'));
  assert.notEqual(...keysAt(a));
  // The tool's 422 is about the new wording. The payment may still have been made.
  assert.equal(assertUnknown(await send('valid', 'Again')), id);
});

test('remember: an answer expires, but an unknown effect does not', async (t) => {
  const { proxy, a } = await startTools(t, { a: [reset(), receipts()] }, { remember: '100ms', repeat: 'keyed', retry: { attempts: 1 } });
  const id = assertUnknown(await pay(proxy, 'lost'));
  assertRan(await pay(proxy, 'key-1'), 1);
  await sleep(150);
  assertRan(await pay(proxy, 'key-1', { body: { amount: 6 } }), 2);
  // By now the tool may have forgotten the key too, so it cannot be sent again.
  assert.deepEqual([assertUnknown(await pay(proxy, 'lost')), a.count], [id, 3]);
});

test('remember off: nothing is stored, and the key is passed on', async (t) => {
  const { proxy, a } = await startTools(t, { a: receipts() }, { remember: 'off' }, { upstreams: { a: { key: undefined } } });
  assertRan(await pay(proxy, 'key-1'), 1);
  assertRan(await pay(proxy, 'key-1', { body: { amount: 6 } }), 2);
  assert.deepEqual(keysAt(a), ['key-1', 'key-1']);
});
