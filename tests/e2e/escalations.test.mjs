// How escalations reach people, and how people answer.
import { assert, hang, reply, reset, startUpstream, test, until } from './support/index.mjs';
import { assertRan, assertUnknown, crash, openEscalations, pay, receipts, resolveAs, startTools } from './support/tools.mjs';

const CONTRACT = { name: 'charge', repeat: 'never' };
const startBank = (t, steps, options) => startTools(t, { bank: steps }, CONTRACT, options);
const statusOf = async (proxy, id, resolution, options) => (await proxy.admin(`/escalations/${id}`, { body: { resolution }, ...options })).status;

test("an escalation says who called and what was tried, without the upstream's words", async (t) => {
  const { proxy } = await startBank(t, reply(500, { error: { message: 'card 4242 is odd' } }));
  const result = await pay(proxy, 'key-1', { headers: { 'breakwater-session': 'task "7"' } });
  const id = assertUnknown(result);
  const { json, text } = await proxy.admin('/escalations');
  const [{ time, summary, tried, ...rest }] = json.escalations;
  assert.ok(Math.abs(Date.parse(time) - Date.now()) < 60_000);
  assert.equal(summary, result.json.error.escalation.summary);
  assert.deepEqual(tried.map(({ kind, upstream, status }) => [kind, upstream, status]), [['attempt', 'bank', 500]]);
  assert.deepEqual(rest, {
    id,
    state: 'open',
    error: 'OUTCOME_UNKNOWN',
    request_id: result.id,
    session: 'task "7"',
    route: 'main',
    method: 'POST',
    tool: 'charge',
    idempotency_key: 'key-1',
    options: ['executed', 'not_executed', 'dismissed'],
  });
  await proxy.waitForLog({ event: 'escalation', escalation: id, state: 'open', request_id: result.id });
  const listed = (await proxy.cli('escalations')).stdout;
  assert.ok(listed.includes(`resolve ${id} executed|not_executed|dismissed`), listed);
  assert.doesNotMatch(text + listed + proxy.stdout, /card 4242|order-1/);
  assert.deepEqual(JSON.parse((await proxy.cli('escalations', '--json')).stdout), json);
  assert.deepEqual([await proxy.metric('escalations_open'), await proxy.metric('escalations_total')], [1, 1]);

  const resolved = await proxy.cli('escalations', 'resolve', `${id.toUpperCase()}\r`, 'Not-Executed');
  assert.equal(resolved.stdout, `${id} is resolved as not_executed.\n`);
  await proxy.waitForLog({ event: 'escalation', state: 'not_executed', resolved_by: 'person' });
  assert.equal((await proxy.cli('escalations')).stdout, 'No open escalations.\n');
});

test('the list is newest first, bounded and filtered, and bad requests are refused', async (t) => {
  const { proxy } = await startBank(t, reset(), { config: { admin: { token: 'dummy-admin-token' } } });
  const ids = [];
  for (const key of ['a', 'b', 'c']) ids.unshift(assertUnknown(await pay(proxy, key)));
  const list = async (query) => {
    const { json } = await proxy.admin(`/escalations?${query}`);
    return [json.escalations.map(({ id }) => id), json.more];
  };
  await resolveAs(proxy, ids[1], 'executed');
  assert.deepEqual(await list(''), [[ids[0], ids[2]], false]);
  assert.deepEqual(await list('state=closed'), [[ids[1]], false]);
  assert.deepEqual(await list('state=all&limit=2'), [ids.slice(0, 2), true]);
  for (const query of ['limit=0', 'limit=1001', 'state=odd', 'colour=red']) {
    assert.equal((await proxy.admin(`/escalations?${query}`)).status, 400, query);
  }

  assert.equal(await statusOf(proxy, ids[1], 'not_executed'), 409);
  assert.equal(await statusOf(proxy, 'esc_none', 'executed'), 404);
  assert.equal(await statusOf(proxy, ids[0], 'open'), 400);
  for (const body of ['{"resolution": "not_executed", "resolution": "executed"}', { resolution: 'not_executed', dry_run: true }]) {
    assert.equal(await statusOf(proxy, ids[0], undefined, { body }), 400);
  }
  assert.equal(await statusOf(proxy, ids[0], 'executed', { method: 'PUT' }), 405);
  assert.equal(await statusOf(proxy, ids[0], 'executed', { headers: { authorization: 'Bearer wrong' } }), 401);
  assert.equal(await statusOf(proxy, ids[0], 'executed', { headers: { origin: 'https://page.example' } }), 403);
  assert.equal((await proxy.admin(`/escalations/${ids[0]}`)).json.state, 'open');
  for (const words of [['resolve', ids[0]], ['resolve', ids[0], 'maybe'], ['list']]) {
    assert.equal((await proxy.cli('escalations', ...words)).status, 2);
  }
});

test('a failure with no effect in doubt can only be dismissed', async (t) => {
  const { proxy, bank } = await startBank(t, receipts(), { route: { escalate: true } });
  await bank.stop();
  const { id, options } = (await proxy.request('/balance')).json.error.escalation;
  assert.deepEqual(options, ['dismissed']);
  assert.equal(await statusOf(proxy, id, 'executed'), 400);
  await resolveAs(proxy, id, 'dismissed');
  assert.deepEqual(await openEscalations(proxy), []);
});

test('a side effect cut off by a crash is escalated at the next start', async (t) => {
  const { proxy, bank } = await startBank(t, hang());
  const lost = pay(proxy, 'key-1').catch(() => {});
  await until(() => bank.count === 1);
  const next = await crash(proxy);
  await lost;
  const { escalation } = await next.waitForLog({ event: 'escalation', idempotency_key: 'key-1' });
  assert.equal(assertUnknown(await pay(next, 'key-1')), escalation);
  assert.deepEqual([await openEscalations(next), bank.count], [[escalation], 1]);
});

test('a notification is tried again, through a crash, until it is accepted', async (t) => {
  const receiver = await startUpstream(t, [reply(500), hang(), reply(204)]);
  const notify = { url: `${receiver.url}/hooks/1/?team=ops`, headers: { authorization: 'Bearer dummy-hook' } };
  const { proxy } = await startBank(t, [reset(), receipts(), reset()], { config: { notify } });
  const id = assertUnknown(await pay(proxy, 'key-1'));
  await proxy.waitForLog({ event: 'notify', escalation: id, attempt: 1, status: 500 });
  await until(() => receiver.count === 2);
  assertRan(await pay(proxy, 'key-2'));

  const next = await crash(proxy);
  await until(() => receiver.count === 3);
  const { method, url, headers, json } = receiver.requests[2];
  assert.deepEqual([method, url, headers.authorization, headers['idempotency-key']], ['POST', '/hooks/1/?team=ops', 'Bearer dummy-hook', id]);
  assert.deepEqual([json.event, json.escalation], ['escalation', (await next.admin(`/escalations/${id}`)).json]);

  const later = assertUnknown(await pay(next, 'key-3'));
  await until(() => receiver.count === 4);
  assert.equal(receiver.requests[3].json.escalation.id, later);
});
