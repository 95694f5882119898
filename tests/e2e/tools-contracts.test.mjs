// What an operation's contract allows to be sent again, where to, and under which key.
import { assertOwnError, assertServed } from './support/calls.mjs';
import { DOWN, assert, delayed, hang, reply, reset, test } from './support/index.mjs';
import {
  ALICE, BOB, assertOneKey, assertRan, assertReplayOf, assertUnknown, form, keysAt, openEscalations, pay,
  receipts, startTools, withKey,
} from './support/tools.mjs';

const done = reply(200, { done: true });
const KEYED = { repeat: 'keyed' };
const OWN_CREDENTIALS = { upstreams: { a: { key: undefined } } };

test('safe: a POST is retried and failed over like a GET', async (t) => {
  const { proxy } = await startTools(t, { a: reset(), b: done }, { repeat: 'safe' });
  assertServed(await pay(proxy), 'b', 4);
});

test('never: no method is sent twice, on a pooled connection either', async (t) => {
  const never = { match: '/payments', repeat: 'never' };
  const { proxy, a, b } = await startTools(t, { a: done, b: done }, never, { config: { workers: 1 } });
  for (const method of ['GET', 'PUT', 'DELETE', 'POST']) {
    a.script(done, reset(), done);
    assertServed(await proxy.request('/warm'), 'a');
    assertUnknown(await proxy.request('/payments', { method }));
  }
  assert.deepEqual([a.count, b.count], [8, 0]);
});

test("never: a 5xx is OUTCOME_UNKNOWN with the tool's answer attached", async (t) => {
  const { proxy, a } = await startTools(t, { a: reply(500, { said: 'half done' }) }, { repeat: 'never' });
  const result = await pay(proxy);
  assertUnknown(result);
  assert.match(JSON.stringify(result.json.error.upstream_response), /half done/);
  assert.equal(a.count, 1);
});

test('never: retry.statuses cannot have it sent again', async (t) => {
  const retry = { statuses: { 500: 'retry', 502: 'failover' } };
  const { proxy, a, b } = await startTools(t, { a: [reply(500), reply(502)], b: done }, { repeat: 'never', retry });
  assertUnknown(await pay(proxy));
  assertUnknown(await pay(proxy));
  assert.deepEqual([a.count, b.count], [2, 0]);
});

test('never: what was plainly refused is retried, and then failed over', async (t) => {
  const { proxy } = await startTools(t, { a: reply(408), b: done }, { repeat: 'never' });
  assertServed(await pay(proxy), 'b', 4);
});

test("keyed: the client's key goes out on every attempt, as it is with its own credentials", async (t) => {
  const { proxy, a } = await startTools(t, { a: [reset(), reply(502), done] }, KEYED, OWN_CREDENTIALS);
  assertServed(await pay(proxy, 'key-1', { headers: ALICE }), 'a', 3);
  assert.deepEqual(keysAt(a), ['key-1', 'key-1', 'key-1']);
});

test('keyed: a call without a key gets one of ours, and the next call another', async (t) => {
  const { proxy, a } = await startTools(t, { a: [reset(), reply(502), done] }, KEYED);
  assertServed(await pay(proxy), 'a', 3);
  assertOneKey(a, 3);
  assertRan(await pay(proxy));
  assert.equal(new Set(keysAt(a)).size, 2);
});

test("keyed: the key goes in the tool's idempotency_header", async (t) => {
  const contract = { ...KEYED, idempotency_header: 'PayPal-Request-Id' };
  const { proxy, a } = await startTools(t, { a: [reset(), done] }, contract, OWN_CREDENTIALS);
  assertServed(await pay(proxy, 'key-1'), 'a', 2);
  assert.deepEqual(keysAt(a, 'paypal-request-id'), ['key-1', 'key-1']);
});

for (const remember of ['1h', 'off']) {
  test(`keyed, remember ${remember}: users who share our key cannot collide at the tool`, async (t) => {
    const { proxy, a } = await startTools(t, { a: reply(409) }, { ...KEYED, remember, retry: { attempts: 1 } });
    for (const headers of [ALICE, BOB, ALICE]) await pay(proxy, 'key-1', { headers });
    const [alice, bob, aliceAgain] = keysAt(a);
    assert.notEqual(alice, bob);
    assert.equal(aliceAgain, alice);
    assert.doesNotMatch(alice, /key-1|alice/);
  });
}

test('keyed: nor can users whom the tool has no other way to tell apart', async (t) => {
  const tenants = ['alice', 'bob'].map((name) => ({ 'breakwater-tenant': name }));
  for (const [target, users] of [[{ path: '/payments?token=dummy-token' }, [ALICE, BOB]], [{}, tenants]]) {
    const options = { upstreams: { a: { key: undefined } }, targets: { a: target } };
    const { proxy, a } = await startTools(t, { a: done }, KEYED, options);
    for (const headers of users) await pay(proxy, 'key-1', { headers });
    assert.equal(new Set(keysAt(a)).size, 2, JSON.stringify(users));
  }
});

test('keyed: once it may have run it keeps to its tool, and to its key on later calls', async (t) => {
  const { proxy, a, b } = await startTools(t, { a: reset(), b: done }, KEYED);
  const id = assertUnknown(await pay(proxy, 'key-1'));
  await a.stop();
  assert.equal(assertUnknown(await pay(proxy, 'key-1')), id);
  await a.start();
  a.script(done);
  const result = await pay(proxy, 'key-1');
  assertServed(result, 'a');
  assertReplayOf(await pay(proxy, 'key-1'), result);
  assertOneKey(a, 4);
  assert.deepEqual([b.count, await openEscalations(proxy)], [0, []]);
});

test('keyed: a key that may have run at the fallback goes back there', async (t) => {
  const upstreams = { b: { operations: [{ match: 'POST /payments', ...KEYED }] } };
  const { proxy, a, b } = await startTools(t, { a: DOWN, b: reset() }, KEYED, { upstreams });
  assertUnknown(await pay(proxy, 'key-1'));
  await a.start();
  b.script(done);
  assertServed(await pay(proxy, 'key-1'), 'b');
  assertOneKey(b, 4);
  assert.equal(a.count, 0);
});

test("keyed: the first tool's contract does not make its fallback repeatable", async (t) => {
  const { proxy, b } = await startTools(t, { a: DOWN, b: reset() }, KEYED);
  assertUnknown(await pay(proxy, 'key-1'));
  assertUnknown(await pay(proxy, 'key-1'));
  assert.equal(b.count, 1);
});

test('keyed: a 409 to a retry means wait, and is never stored', async (t) => {
  const { proxy, a } = await startTools(t, { a: [reset(), reply(409), done] }, KEYED);
  assertServed(await pay(proxy, 'key-1'), 'a', 3);

  a.script(reset(), reply(409));
  assertUnknown(await pay(proxy, 'key-2'));
  assertUnknown(await pay(proxy, 'key-2'));
  a.script(done);
  assertRan(await pay(proxy, 'key-2'));
});

test('keyed: a refusal of the retry does not say that the first attempt failed', async (t) => {
  const { proxy, a } = await startTools(t, { a: done }, KEYED, OWN_CREDENTIALS);
  for (const status of [401, 403, 408, 429]) {
    a.script(reset(), reply(status));
    assertUnknown(await pay(proxy, `key-${status}`));
  }
});

test("keyed: the tool's verdict on a retry is the answer", async (t) => {
  const { proxy } = await startTools(t, { a: [reset(), reply(402, { declined: true })] }, KEYED);
  const declined = await pay(proxy, 'key-1');
  assert.deepEqual([declined.status, declined.json], [402, { declined: true }]);
  assertReplayOf(await pay(proxy, 'key-1'), declined);
});

test('a PUT or DELETE whose key is unsettled is sent again', async (t) => {
  const { proxy, a } = await startTools(t, { a: done });
  for (const method of ['PUT', 'DELETE']) {
    const send = () => proxy.request('/orders/1', withKey(method, { method }));
    a.script(reset());
    assertUnknown(await send());
    a.script(done);
    assertRan(await send());
  }
});

test('a payment gets no retry and no fallback, while a lookup gets many', async (t) => {
  const { proxy, a, b } = await startTools(t, { a: reply(408), b: done }, [
    { name: 'charge', retry: { attempts: 1 }, fallback: false },
    { match: 'GET /rates/*', name: 'rate', retry: { attempts: 5 } },
  ]);
  const payment = await pay(proxy);
  assertOwnError(payment, 503, 'TOOL_UNAVAILABLE');
  assert.deepEqual([a.count, b.count], [1, 0]);
  assertServed(await proxy.request('/rates/eur'), 'b', 6);
  assertServed(await proxy.request('/other'), 'b', 4);
  await proxy.waitForLog({ event: 'call', request_id: payment.id, tool: 'charge' });
});

test("an operation has its own timeouts, and a route's policy wins over it", async (t) => {
  const contract = { match: 'GET /quick', timeouts: { response: '50ms' }, retry: { attempts: 5 } };
  const { proxy, a } = await startTools(t, { a: hang() }, contract, { route: { retry: { attempts: 2 } } });
  const result = await proxy.request('/quick');
  assertOwnError(result, 504, 'TIMEOUT');
  assert.equal(result.json.error.attempts.length, 2);
  a.script(delayed(100, done));
  assertServed(await proxy.request('/slow'), 'a');
});

test('the first operation that matches the method, the path and `when` applies', async (t) => {
  const safe = { repeat: 'safe' };
  const { proxy, a } = await startTools(t, { a: done }, [
    { match: 'POST /search/save', repeat: 'never' },
    { match: 'POST /search/*', ...safe },
    { match: 'POST /reports/**', ...safe },
    { match: 'POST /graphql', when: { '/operationName': 'Get*', '/variables/dry': 'true' }, ...safe },
    { match: 'POST /rpc', when: { '/Action': 'Describe*' }, ...safe },
  ], { retry: { budget: '100%' } });
  const graphql = (operationName, dry) => ({ body: { operationName, variables: { dry } } });
  for (const [status, path, options] of [
    [200, '/search/books?q=save'],
    [424, '/search/save'],
    [424, '/search/s%61ve'],
    [424, '/search/books/1'],
    [424, '/search/books', { method: 'PATCH' }],
    [200, '/reports/2030/01/totals'],
    [200, '/graphql', graphql('GetUser', true)],
    [424, '/graphql', graphql('GetUser', false)],
    [424, '/graphql', graphql('ForgetUser', true)],
    [424, '/graphql', graphql(undefined, true)],
    [424, '/graphql', { body: '{"operationName": "GetUser"' }],
    [200, '/rpc', form('Version=1&Action=Describe%49nstances')],
    [424, '/rpc', form('Action=RunInstances&Note=Describe')],
  ]) {
    a.script(reset(), receipts());
    const result = await pay(proxy, undefined, { path, ...options });
    assert.equal(result.status, status, `${path} ${JSON.stringify(options)}`);
  }
});
