// Who may call, and how much a tenant, a session and a call may spend.
import { NO_BREAKER, assertBetween, assertOwnError, assertServed, runMany } from './support/calls.mjs';
import {
  TEXT, USAGE, answer, assert, delayed, failure, gate, hang, keyOf, rejection, reset, runCli, startChain, test,
  until, writeConfig,
} from './support/index.mjs';
import { post, requestOf } from './support/strict/clients.mjs';
import { startProviders } from './support/strict/provider.mjs';
import {
  assertRan, assertReplayOf, assertUnknown, leaveWhen, openEscalations, pay, receipts, startTools,
} from './support/tools.mjs';

const PER_CALL = USAGE.input + USAGE.output;
const KEYS = { acme: 'dummy-tenant-acme', globex: 'dummy-tenant-globex' };
const keyed = (limits) => ({ acme: { key: KEYS.acme, ...limits }, globex: { key: KEYS.globex, ...limits } });
const as = (name, headers) => ({ headers: { authorization: `Bearer ${KEYS[name]}`, ...headers } });
const named = (name, headers) => ({ headers: { 'breakwater-tenant': name, ...headers } });
const user = (content) => ({ role: 'user', content });
const inSession = (id) => ({ headers: { 'breakwater-session': id } });
const chat = (proxy, options) => proxy.call('chat', {}, options);
const start = (t, scripts, config, options) => startChain(t, scripts, { breaker: NO_BREAKER, config, ...options });
const untilMidnight = () => 86_400_000 - (Date.now() % 86_400_000);
const endSession = (proxy, id, outcome, options) =>
  proxy.request(`/_breakwater/sessions/${id}`, { body: { outcome }, ...options });

function assertRefused(result, status, code, words) {
  assertOwnError(result, status, code);
  assert.match(result.json.error.message, words);
}

test('a key works wherever an SDK puts it, and goes nowhere', async (t) => {
  const { proxy, a } = await start(t, { a: answer() }, { tenants: keyed() }, { upstreams: { a: { key: undefined } } });
  const openai = await proxy.openai({ apiKey: KEYS.acme });
  const completion = await openai.chat.completions.create({ model: 'm', messages: [{ role: 'user', content: 'Hi' }] });
  assert.equal(completion.choices[0].message.content, TEXT);
  for (const header of ['x-api-key', 'x-goog-api-key', 'breakwater-key']) {
    assertServed(await chat(proxy, { headers: { [header]: KEYS.acme } }), 'a');
  }
  assertServed(await proxy.request(`/v1/chat/completions?a=1&key=${KEYS.acme}&b=2`, { body: { model: 'm' } }), 'a');
  assert.match(a.last.url, /\?a=1&b=2$/);
  await chat(proxy, { headers: { 'breakwater-key': KEYS.acme, authorization: 'Bearer own', 'x-api-key': KEYS.globex } });
  assert.equal(a.last.headers.authorization, 'Bearer own');
  await until(() => proxy.logs.filter(({ tenant }) => tenant === 'acme').length === 6);
  assert.equal(await proxy.metric('tokens_total', { tenant: 'acme', upstream: 'a' }), 6 * PER_CALL);
  const seen = JSON.stringify(a.requests.map(({ url, rawHeaders }) => [url, rawHeaders]));
  assert.doesNotMatch(seen + proxy.stdout + (await proxy.admin('/requests')).text, /dummy-tenant/);
  assert.doesNotMatch((await proxy.admin('/requests?tenant=globex')).text, /request_id/);
});

test('without a right key it is 401, and outside its routes 403', async (t) => {
  const routes = ['small', 'large'].map((name) => ({ path: '/v1', name, models: [name], to: ['a'] }));
  const { proxy, a } = await start(t, { a: answer() }, { tenants: keyed({ routes: ['small'] }), routes });
  const wrong = [{}, named('acme'), as('nobody'), as('acme', { 'breakwater-key': `${KEYS.acme}x` })];
  for (const options of wrong) assertOwnError(await proxy.call('chat', { model: 'small' }, options), 401, 'UNAUTHORIZED');
  assertOwnError(await proxy.request('/nowhere'), 401, 'UNAUTHORIZED');
  assertOwnError(await endSession(proxy, 'task', 'failed'), 401, 'UNAUTHORIZED');
  const anthropic = await proxy.anthropic({ apiKey: 'wrong' });
  const error = await rejection(anthropic.messages.create({ model: 'small', max_tokens: 9, messages: [] }));
  assert.deepEqual([error.status, error.error.error.type], [401, 'authentication_error']);
  assertOwnError(await proxy.call('chat', { model: 'large' }, as('acme')), 403, 'FORBIDDEN');
  assert.deepEqual((await proxy.request('/v1/models', as('acme'))).json.data.map(({ id }) => id), ['small']);
  assertOwnError(await chat(proxy, as('acme', { origin: 'https://page.example' })), 403, 'FORBIDDEN');
  assert.equal(a.count, 0);
  assertServed(await proxy.call('chat', { model: 'small' }, as('acme', { host: 'llm.example' })), 'a');
  assert.equal(a.last.headers.authorization, `Bearer ${keyOf('a')}`);
});

test('each name under "*" has the limits to itself, and the metric label is capped', async (t) => {
  const { proxy } = await start(t, { a: answer() }, { tenants: { '*': { rpm: 1 }, Listed: {} } });
  for (const options of [named('one'), named('two'), named('listed'), named('LISTED'), {}]) {
    assertServed(await chat(proxy, options), 'a');
  }
  const refused = await chat(proxy, named('one'));
  assertRefused(refused, 429, 'RATE_LIMITED', /^Tenant one has reached its limit rpm \(1\)\. It renews in/);
  assertBetween(Number(refused.headers['retry-after']), 11, 60);
  assertOwnError(await chat(proxy, named('no "such" name')), 400, 'BAD_REQUEST');
  assertOwnError(await chat(proxy, named('three', { host: 'llm.example' })), 403, 'FORBIDDEN');
  await runMany(110, 4, (i) => chat(proxy, named(`user-${i}`)));
  await until(async () => (await proxy.metric('tokens_total', { tenant: 'other' })) === 13 * PER_CALL);
  assert.equal(await proxy.metric('tokens_total', { tenant: 'Listed' }), 2 * PER_CALL);
});

test('a name cannot stand in for a key, and the key of "*" not for a listed tenant', async (t) => {
  const tenants = { acme: { key: KEYS.acme }, '*': { key: KEYS.globex }, open: {} };
  const { proxy } = await start(t, { a: answer() }, { tenants });
  for (const name of ['acme', 'anyone']) assertOwnError(await chat(proxy, named(name)), 401, 'UNAUTHORIZED');
  assertOwnError(await chat(proxy, as('globex', named('acme').headers)), 403, 'FORBIDDEN');
  const calls = [[named('open'), 'open'], [as('globex', named('u1').headers), 'u1'], [as('acme', named('u1').headers), 'acme']];
  for (const [options, tenant] of calls) assert.equal((await proxy.timeline((await chat(proxy, options)).id)).tenant, tenant);
});

test('tenants share no record, and no key at the tool', async (t) => {
  const { proxy, a } = await startTools(t, { a: receipts() }, [], { config: { tenants: keyed() } });
  const first = await pay(proxy, 'key-1', as('acme'));
  assertRan(await pay(proxy, 'key-1', as('globex')), 2);
  assertReplayOf(await pay(proxy, 'key-1', { headers: { 'breakwater-key': KEYS.acme } }), first);
  assert.equal(new Set(a.requests.map(({ headers }) => headers['idempotency-key'])).size, 2);
});

test('a tenant that is given a key keeps its records, whether or not it still names itself', async (t) => {
  const { proxy } = await startTools(t, { a: receipts() }, [], { config: { tenants: { acme: {} } } });
  const first = await pay(proxy, 'key-1', named('acme'));
  await proxy.reload((config) => (config.tenants.acme.key = KEYS.acme));
  for (const also of [{}, named('acme').headers, named('ACME').headers]) {
    assertReplayOf(await pay(proxy, 'key-1', { headers: { 'breakwater-key': KEYS.acme, ...also } }), first);
  }
  assertRan(await pay(proxy, 'key-1', { headers: { 'breakwater-key': KEYS.acme, ...named('user-1').headers } }), 2);
});

test('a flood queues behind its own slots, on four workers, while another tenant goes on', async (t) => {
  const release = gate();
  let [running, peak] = [0, 0];
  const counted = async (request, response) => {
    peak = Math.max(peak, ++running);
    await release;
    running--;
    return answer()(request, response);
  };
  const defaults = { bulkhead: { queue: 27, wait: '1m' } };
  const { proxy, a } = await start(t, { a: [counted, counted, counted, answer(), counted] }, {
    tenants: keyed({ concurrency: 3 }), workers: 4, defaults,
  });
  const results = [];
  const flood = Array.from({ length: 35 }, async () => results.push(await chat(proxy, as('acme'))));
  await until(() => results.length === 5 && a.count === 3);
  for (const result of results) assertRefused(result, 503, 'OVERLOADED', /acme .* concurrency \(3\)/);
  assertServed(await chat(proxy, as('globex')), 'a');
  release.open();
  await Promise.all(flood);
  assert.deepEqual([results.filter(({ status }) => status === 200).length, peak], [30, 3]);
});

test('a slot comes back however its call ends, and a wait ends at the deadline', async (t) => {
  const { proxy, a } = await start(t, { a: hang() }, { tenants: { default: { concurrency: 1 } } });
  const hurried = { headers: { 'breakwater-deadline': '50ms' } };
  await leaveWhen(async () => {
    if (a.count === 0) return false;
    assertOwnError(await chat(proxy, hurried), 503, 'OVERLOADED');
    await leaveWhen(() => chat(proxy, hurried), (options) => chat(proxy, options));
    await proxy.waitForLog({ outcome: 'cancelled' });
    return true;
  }, (options) => chat(proxy, options));
  await until(() => proxy.logs.filter(({ outcome }) => outcome === 'cancelled').length === 2);
  assertOwnError(await chat(proxy, hurried), 504, 'TIMEOUT');
  for (const step of [failure(400), reset(), answer()]) {
    a.script(step);
    await proxy.call('chat', { stream: true });
  }
  assertServed(await chat(proxy), 'a');
});

test('a shutdown answers the calls that wait for a slot', async (t) => {
  const { proxy, a } = await start(t, { a: hang() }, {
    tenants: { default: { concurrency: 1 } }, workers: 4, drain: '0s', defaults: { bulkhead: { queue: 8, wait: '1m' } },
  });
  const calls = Array.from({ length: 10 }, () => chat(proxy));
  await Promise.race(calls);
  await until(() => a.count === 1);
  await proxy.stop();
  for (const result of await Promise.all(calls)) assertOwnError(result, 503, 'OVERLOADED');
});

test('slots that are handed on while waits end are neither lost nor doubled', async (t) => {
  const { proxy, a } = await start(t, { a: delayed(2) }, { tenants: { default: { concurrency: 2 } }, workers: 4 });
  await runMany(300, 20, (i) => chat(proxy, { headers: { 'breakwater-deadline': `${1 + (i % 25)}ms` } }));
  const release = gate();
  a.script(delayed(release));
  const last = Array.from({ length: 2 }, () => proxy.call('chat', { model: 'last' }));
  await until(() => a.requests.filter(({ model }) => model === 'last').length === 2);
  assertOwnError(await chat(proxy, { headers: { 'breakwater-deadline': '50ms' } }), 503, 'OVERLOADED');
  release.open();
  for (const result of await Promise.all(last)) assertServed(result, 'a');
});

test('tokens a minute are settled with the real usage, and a short wait is waited out', async (t) => {
  const using = (input) => answer(TEXT, { usage: { input, output: 0 } });
  const { proxy } = await start(t, { a: [using(63_000), using(60_000), using(200_000)] }, {
    tenants: keyed({ tpm: 60_000 }), budget: { tpm: 200_000 },
  });
  await chat(proxy, as('acme'));
  const paced = await chat(proxy, as('acme'));
  assertServed(paced, 'a');
  assert.match(JSON.stringify(await proxy.timeline(paced.id)), /"reason":"allowance"/);
  assertRefused(await chat(proxy, as('acme')), 429, 'RATE_LIMITED', /acme .* tpm \(60000\)\. It renews in/);
  assertServed(await chat(proxy, as('globex')), 'a');
  const { proxy: shared } = await start(t, { a: using(2000) }, { budget: { tpm: 1000 } });
  await chat(shared);
  assertRefused(await chat(shared), 429, 'BUDGET_EXHAUSTED', /budget\.tpm \(1000\)\. It renews in/);
});

test('daily tokens survive a restart and a crash', async (t) => {
  if (untilMidnight() < 60_000) return t.skip('the day is about to end');
  let { proxy } = await start(t, { a: answer() }, { tenants: { '*': { tokens_per_day: 2 * PER_CALL } } });
  assertServed(await chat(proxy, named('one')), 'a');
  proxy = await proxy.restart();
  const commits = await proxy.metric('store_commits_total');
  assertServed(await chat(proxy, named('one')), 'a');
  await until(async () => (await proxy.metric('store_commits_total')) > commits);
  await proxy.kill();
  proxy = await proxy.restart();
  const latest = untilMidnight();
  const refused = await chat(proxy, named('one'));
  assertRefused(refused, 429, 'BUDGET_EXHAUSTED', /tokens_per_day \(36\)\. It renews at 00:00 UTC/);
  assertBetween(refused.json.error.retry_after_ms, untilMidnight(), latest);
  assertServed(await chat(proxy, named('two')), 'a');
});

test('with a store that cannot be used, daily tokens are counted in memory', async (t) => {
  if (untilMidnight() < 60_000) return t.skip('the day is about to end');
  const config = { tenants: { default: { tokens_per_day: 1 } }, store: { path: 'damaged.db' } };
  const { proxy } = await start(t, { a: answer() }, config, { files: { 'damaged.db': 'not a database' } });
  assertServed(await chat(proxy), 'a');
  assertOwnError(await chat(proxy), 429, 'BUDGET_EXHAUSTED');
});

test('a tenant without retries fails fast, still fails over, and takes none from others', async (t) => {
  const { proxy, a, b } = await start(t, { a: failure(503), b: answer() }, { tenants: keyed({ retries_per_minute: 2 }) });
  assertServed(await chat(proxy, as('acme')), 'b', 4);
  assertServed(await chat(proxy, as('acme')), 'b', 2);
  b.script(failure(503));
  const refused = await chat(proxy, as('acme'));
  assertRefused(refused, 429, 'RATE_LIMITED', /retries_per_minute \(2\)\. It renews in \d+s\. a: 503.* b: 503/);
  assert.equal(refused.json.error.attempts.length, 2);
  a.script(failure(503), answer());
  assertServed(await chat(proxy, as('globex')), 'a', 2);
});

test('a spent budget does not hide that a side effect may have run', async (t) => {
  const config = { tenants: { default: { retries_per_minute: 0 } } };
  const { proxy, a } = await startTools(t, { a: reset() }, [{ match: 'POST /payments', repeat: 'keyed' }], { config });
  assertUnknown(await pay(proxy, 'key-1'));
  assert.equal(a.count, 1);
});

test('request_tokens counts wasted attempts, and refuses a prompt that cannot fit', async (t) => {
  const { proxy, a } = await start(t, { a: answer() }, { budget: { request_tokens: 1000 } }, {
    stream: { buffer: true },
  });
  const large = await proxy.call('chat', { messages: [{ role: 'user', content: 'word '.repeat(2000) }] });
  assertRefused(large, 429, 'BUDGET_EXHAUSTED', /budget\.request_tokens \(1000\)/);
  assert.equal(a.count, 0);
  a.script((request, response) => {
    response.writeHead(200, { 'content-type': 'text/event-stream' });
    response.end(`data: ${JSON.stringify({ choices: [{ index: 0, delta: { content: 'x'.repeat(2400) } }] })}\n\n`);
  });
  assertRefused(await proxy.call('chat', { stream: true }), 429, 'BUDGET_EXHAUSTED', /request_tokens/);
  assert.equal(a.count, 2);
});

test('a session has its own tokens and retries, and a checkpoint is replayed past them', async (t) => {
  const budget = { session_tokens: 2 * PER_CALL, session_retries: 1 };
  const { proxy, a } = await start(t, { a: [failure(503), answer(), failure(503), answer()] }, { budget }, {
    route: { checkpoint: true },
  });
  const step = { headers: { 'breakwater-session': 'task', 'breakwater-step': '1' } };
  const first = await chat(proxy, step);
  assertServed(first, 'a', 2);
  assertRefused(await chat(proxy, inSession('task')), 429, 'BUDGET_EXHAUSTED', /session_retries \(1\).* new session/);
  assertServed(await chat(proxy, inSession('task')), 'a');
  assertRefused(await chat(proxy, inSession('task')), 429, 'BUDGET_EXHAUSTED', /session_tokens \(36\)/);
  assertReplayOf(await chat(proxy, step), first);
  assert.equal(a.count, 4);
  const { json } = await proxy.admin('/sessions/task');
  assert.deepEqual([json.open, json.calls, json.tokens, json.retries, json.checkpoints], [true, 5, 36, 1, 1]);
  assertServed(await chat(proxy, inSession('another')), 'a');
});

test('session_time ends a session\'s calls, but not the one under way', async (t) => {
  const { proxy } = await start(t, { a: delayed(600) }, { budget: { session_time: '500ms' } });
  assertServed(await chat(proxy, inSession('task')), 'a');
  assertRefused(await chat(proxy, inSession('task')), 429, 'BUDGET_EXHAUSTED', /session_time \(500ms\)/);
});

test('a session is ended by its own tenant, once, and feeds the metrics', async (t) => {
  const { proxy } = await start(t, { a: failure(404), b: answer() }, { tenants: keyed() }, {
    upstreams: { b: { prices: { '*': { input: 1e6, output: 1e6 } } } },
  });
  await chat(proxy, as('acme', inSession('task+1 /a').headers));
  const id = 'task+1%20%2Fa';
  assertOwnError(await endSession(proxy, id, 'completed', as('globex')), 404, 'NO_ROUTE');
  assertOwnError(await endSession(proxy, id, 'done', as('acme')), 400, 'BAD_REQUEST');
  assert.deepEqual((await endSession(proxy, id, 'completed', as('acme'))).json, {
    session: 'task+1 /a', outcome: 'completed', calls: 1, tokens: PER_CALL, retries: 0, cost: PER_CALL, degraded: true,
  });
  assertOwnError(await endSession(proxy, id, 'failed', as('acme')), 404, 'NO_ROUTE');
  const totals = ['sessions_total', 'session_tokens_total', 'session_cost_total'];
  const labels = { outcome: 'completed', degraded: 'true' };
  assert.deepEqual(await Promise.all(totals.map((name) => proxy.metric(name, labels))), [1, PER_CALL, PER_CALL]);
});

test('a session that idles is abandoned', async (t) => {
  const { proxy } = await start(t, { a: answer() }, { budget: { session_idle: '100ms', session_tokens: 1 } });
  await chat(proxy, inSession('task'));
  await until(async () => (await proxy.metric('session_tokens_total', { outcome: 'abandoned' })) === PER_CALL);
  assert.equal((await proxy.admin('/sessions/task')).status, 404);
  assertServed(await chat(proxy, inSession('task')), 'a');
});

test('check shows the limits and no key', async (t) => {
  const config = { budget: { session_retries: 0 }, tenants: keyed({ rpm: 60 }) };
  const { stdout } = await runCli(['check', '-c', writeConfig(t, config)]);
  assert.match(stdout, /Budgets: budget.session_retries 0\n\nTenant acme: with a key; rpm 60\n/);
  assert.doesNotMatch(stdout, /dummy-tenant/);
});

test('a budget refusal opens no escalation, whereas a failure does', async (t) => {
  const options = { route: { escalate: true }, config: { tenants: keyed({ retries_per_minute: 0 }) } };
  const { proxy } = await startTools(t, { a: failure(503) }, [], options);
  const refused = await proxy.request('/rates', as('acme'));
  assertRefused(refused, 429, 'RATE_LIMITED', /retries_per_minute/);
  const { proxy: small } = await start(t, { a: failure(503) }, { budget: { request_tokens: 1000 } }, {
    route: { escalate: true },
  });
  const large = await small.call('chat', { messages: [{ role: 'user', content: 'word '.repeat(2000) }] });
  assertRefused(large, 429, 'BUDGET_EXHAUSTED', /request_tokens/);
  const failed = await chat(small);
  assert.deepEqual(await openEscalations(proxy), []);
  assert.deepEqual(await openEscalations(small), [failed.json.error.escalation.id]);
});

test('a spent budget does not hide that a side effect ran and broke its schema', async (t) => {
  const contract = { match: 'POST /payments', response_schema: { required: ['absent'] } };
  const { proxy, a, b } = await startTools(t, { a: receipts(), b: receipts() }, [contract], {
    config: { tenants: { default: { retries_per_minute: 0 } } }, upstreams: { b: { operations: [contract] } },
  });
  await a.stop();
  assertOwnError(await pay(proxy, 'key-1'), 502, 'SCHEMA_MISMATCH');
  assert.equal(b.count, 1);
});

test('a large body meets the same checks as a small one', async (t) => {
  const routes = ['small', 'large'].map((name) => ({ path: '/v1', name, models: [name], to: ['a'] }));
  const { proxy, a } = await start(t, { a: answer() }, { tenants: keyed({ routes: ['small'] }), routes });
  const messages = [{ role: 'user', content: 'x'.repeat(1_200_000) }];
  const send = (model, key) => proxy.request(`/v1/chat/completions?key=${key}`, { body: { model, messages } });
  assertOwnError(await send('small', 'wrong'), 401, 'UNAUTHORIZED');
  assertOwnError(await send('large', KEYS.acme), 403, 'FORBIDDEN');
  assertServed(await send('small', KEYS.acme), 'a');
  assert.deepEqual([a.count, a.last.url], [1, '/v1/chat/completions']);
});

test('a tenant cannot reach another\'s stored output by swapping name and credential', async (t) => {
  const { proxy, a, b } = await startProviders(t, { a: 'responses', b: 'chat' }, { config: { tenants: { '*': {} } } });
  const send = (input, name, key) =>
    post(proxy, 'responses', requestOf('responses', { input }), { 'breakwater-tenant': name, authorization: key });
  const { json } = await send([user('Hi')], 'one', 'two');
  await a.stop();
  const input = [user('Hi'), ...json.output.map(({ id }) => ({ type: 'item_reference', id })), user('And?')];
  await send(input, 'two', 'one');
  assert.equal(b.count, 0);
  assertServed(await send(input, 'one', 'two'), 'b');
});

test('escapes in a path do not hide a model call from a tenant\'s budget', async (t) => {
  const { proxy, a } = await start(t, { a: answer() }, { tenants: { default: { tokens_per_day: 1000 } } });
  const body = { model: 'm', messages: [user('Hi')] };
  for (const path of ['chat/%63ompletions', 'chat%2Fcompletions', '%65mbeddings', 'models/m:%67enerateContent']) {
    assert.equal((await proxy.request(`/v1/${path}`, { body })).status, 400, path);
  }
  assert.equal(a.count, 0);
  assertServed(await proxy.request('/v1/org%2Fm/chat/completions', { body }), 'a');
});
