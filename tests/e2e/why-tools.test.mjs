// What the log, the metrics and `breakwater why` say of verified, unknown and replayed tool calls.
import { assert, reply, reset, test } from './support/index.mjs';
import { PAYMENT, assertUnknown, lookupsAndWrites, pay, startTools } from './support/tools.mjs';

const CONTRACT = { name: 'charge', verify: { get: '/payments/{body.ref}', settle: '20ms' } };

async function explain(proxy, { headers }) {
  const id = headers['breakwater-request-id'];
  const line = await proxy.waitForLog({ event: 'call', request_id: id });
  const { status, stdout, stderr } = await proxy.cli('why', id);
  assert.equal(status, 0, stderr);
  return { line, why: stdout };
}

test('a verified answer, and its replay', async (t) => {
  const tool = lookupsAndWrites([reply(404), reply(200, PAYMENT)], reset());
  const { proxy } = await startTools(t, { a: tool }, CONTRACT);
  const first = await explain(proxy, await pay(proxy, 'key-1'));
  assert.deepEqual([first.line.tool, first.line.idempotency_key, first.line.degraded], ['charge', 'key-1', ['verified']]);
  assert.match(first.why, /^POST on route main, tool charge, key key-1$/m);
  assert.match(first.why, /^Rescued in \S+: the answer was lost, but the request had taken effect/m);
  assert.match(first.why, / wait +a +\S/);
  assert.match(first.why, / verify +a +it had not taken effect[^]* verify +a +it had taken effect/);

  const again = await explain(proxy, await pay(proxy, 'key-1'));
  assert.deepEqual([again.line.replayed, again.line.source, again.line.attempt], [true, 'a', 0]);
  assert.match(again.why, /^Replayed in \S+: nothing was run again, .* stored answer \(200\) from a, \S+ old\.$/m);
  assert.equal(await proxy.metric('replays_total', { route: 'main' }), 1);
  assert.equal(await proxy.metric('verifications_total', { result: 'absent' }), 1);
  assert.equal(await proxy.metric('degraded_answers_total', { kind: 'verified' }), 2);
});

test('an unknown outcome, and the next use of its key', async (t) => {
  const { proxy } = await startTools(t, { a: lookupsAndWrites(reply(403), reset()) }, CONTRACT);
  const result = await pay(proxy, 'key-1');
  const escalation = assertUnknown(result);
  const first = await explain(proxy, result);
  assert.equal(first.line.escalation, escalation);
  assert.match(first.why, / verify +a +cannot tell whether it took effect/);
  assert.ok(first.why.includes(`\nEscalation: ${escalation};`), first.why);
  assert.match((await explain(proxy, await pay(proxy, 'key-1'))).why, / earlier +.*\w/);
});

test('a stale answer', async (t) => {
  const contract = { match: 'GET /rates', stale: '1h', retry: { attempts: 1 } };
  const { proxy } = await startTools(t, { a: [reply(200, { rate: 2 }), reply(503)] }, contract);
  await proxy.request('/rates');
  const { line, why } = await explain(proxy, await proxy.request('/rates'));
  assert.deepEqual([line.degraded, line.source], [['stale'], 'a']);
  assert.match(why, /^Rescued in \S+: no target could answer, so the client got the last good answer \(200\) from a/m);
});
