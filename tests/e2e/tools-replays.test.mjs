// Model calls under a key, and the checkpoints of an agent's task.
import { assertOwnError, assertServed } from './support/calls.mjs';
import {
  DIALECTS, TEXT, USAGE, answer, apiOf, assert, delayed, failure, gate, hang, rejection, reply, reset,
  sampleRequest, sampleStream, startChain, startProxy, startUpstream, stream, test, until, upstreamConfig,
} from './support/index.mjs';
import { READERS, readWith } from './support/stream-readers.mjs';
import { collect } from './support/streams.mjs';
import {
  ALICE, BOB, assertRan, assertReplayOf, assertUnknown, crash, isReplay, leaveWhen, openEscalations, pay,
  receipts, resolveAs, startTools, withKey,
} from './support/tools.mjs';

const CHECKPOINT = { route: { checkpoint: true } };
const STREAM = { stream: true };
const { opening, content, closing, all } = sampleStream('chat');

const atStep = (step, headers, session = 'task-1') => ({
  headers: { 'breakwater-session': session, 'breakwater-step': String(step), ...headers },
});

/** Stands in for the proxy, with SDK clients that send this key. */
const keyedClients = (proxy, headers) => ({
  openai: () => proxy.openai({ defaultHeaders: headers }),
  anthropic: () => proxy.anthropic({ defaultHeaders: headers }),
  gemini: () => proxy.gemini({ headers }),
});

for (const dialect of DIALECTS) {
  test(`${dialect}: a whole answer and a stream are replayed byte for byte, and the SDK reads them`, async (t) => {
    const { proxy, a } = await startChain(t, { a: answer() }, { api: apiOf(dialect) });
    for (const stream of [false, true]) {
      const send = () => proxy.call(dialect, { stream }, withKey(`stream-${stream}`));
      const first = await send();
      assertRan(first);
      assertReplayOf(await send(), first);
    }
    const clients = keyedClients(proxy, { 'Idempotency-Key': 'sdk' });
    for (let i = 0; i < 2; i++)
      assert.deepEqual(await readWith(READERS[dialect].iteration, clients, 'test-model'), { text: TEXT, error: undefined });
    assert.equal(a.count, 3);
  });
}

test("a mismatch is the SDK's own 422, and a stream is not the same request as a whole answer", async (t) => {
  const { proxy } = await startChain(t, { a: answer() });
  const client = await keyedClients(proxy, { 'Idempotency-Key': 'key-1' }).openai();
  await client.chat.completions.create(sampleRequest('chat').body);
  const error = await rejection(client.chat.completions.create(sampleRequest('chat', STREAM).body));
  assert.deepEqual([error.constructor.name, error.code], ['UnprocessableEntityError', 'IDEMPOTENCY_MISMATCH']);
});

test('a keyed stream is live, and a duplicate that arrives inside it gets all of it', async (t) => {
  const release = gate();
  const { proxy, a } = await startChain(t, { a: stream([...opening, ...content, release, ...closing]) });
  const { path, body } = sampleRequest('chat', STREAM);
  const live = collect(await proxy.open(path, withKey('key-1', { body })));
  await until(() => live.text.includes('mock.'));
  const duplicate = proxy.call('chat', STREAM, withKey('key-1'));
  const impatient = withKey('key-1', { headers: { 'breakwater-deadline': '100ms' } });
  assertOwnError(await proxy.call('chat', STREAM, impatient), 504, 'TIMEOUT');
  release.open();
  await live.ended;
  assert.deepEqual([live.text, (await duplicate).text, a.count], [all.join(''), all.join(''), 1]);
});

test('a translated answer of a fallback is replayed as the client got it, still marked', async (t) => {
  const options = { upstreams: { b: { api: 'anthropic' } }, targets: { b: { model: 'other-model' } }, retry: { attempts: 1 } };
  const { proxy, b } = await startChain(t, { a: failure(503), b: answer() }, options);
  for (const stream of [false, true]) {
    const send = () => proxy.call('chat', { stream }, withKey(`stream-${stream}`));
    const [first, again] = [await send(), await send()];
    assertReplayOf(again, first);
    assertServed(again, 'b');
    assert.equal(again.headers['breakwater-degraded'], 'fallback');
  }
  assert.equal(b.count, 2);
});

test('inference that fails, is cut, loses its client or meets kill -9 leaves its key free', async (t) => {
  const steps = [failure(400), stream([...opening, ...content], { end: 'cut' }), hang(), hang(), answer()];
  const { proxy, a } = await startChain(t, { a: steps });
  const send = (daemon, options) => daemon.call('chat', STREAM, withKey('key-1', options));
  assert.equal((await send(proxy)).status, 400);
  assert.match((await send(proxy)).text, /STREAM_INTERRUPTED/);
  await leaveWhen(() => a.count === 3, (options) => send(proxy, options));
  await until(() => a.last.connection.closed);
  const cutOff = send(proxy).catch(() => {});
  await until(() => a.count === 4);
  const next = await crash(proxy);
  await cutOff;
  const whole = await send(next);
  assertRan(whole);
  assertReplayOf(await send(next), whole);
  assert.deepEqual(await openEscalations(next), []);
});

test('inference that acts on the world is a side effect: it runs on, or blocks its key', async (t) => {
  const release = gate();
  const events = sampleStream('responses').all;
  const { proxy, a } = await startChain(t, { a: [stream([...events.slice(0, -1), release, events.at(-1)]), reset()] });
  const { path, body } = sampleRequest('responses', { conversation: 'conv_1', stream: true });
  (await proxy.open(path, withKey('left', { body }))).destroy();
  const impatient = withKey('left', { body, headers: { 'breakwater-deadline': '100ms' } });
  assertOwnError(await proxy.request(path, impatient), 504, 'TIMEOUT');
  release.open();
  assert.equal((await proxy.request(path, withKey('left', { body }))).text, events.join(''));
  const lose = () => proxy.request(path, withKey('lost', { body }));
  assert.equal(assertUnknown(await lose()), assertUnknown(await lose()));
  assert.equal(a.count, 2);
});

/** Odd steps ask the model, every other time for a stream; even steps pay what it said. */
async function runAgent(proxy, lastStep) {
  const client = await proxy.openai();
  const history = ['Pay the invoices.'];
  for (let step = 1; step <= lastStep; step++) {
    const request = { model: 'test-model', messages: history.map((content) => ({ role: 'user', content })) };
    if (step % 2 === 0) {
      history.push((await pay(proxy, undefined, { path: '/shop/payments', body: { for: history.at(-1) }, ...atStep(step) })).text);
    } else {
      const { completions } = client.chat;
      const asked = step % 4 === 1 ? completions.create(request, atStep(step)) : completions.stream(request, atStep(step)).finalChatCompletion();
      history.push((await asked).choices[0].message.content);
    }
  }
  return history;
}

test('an agent that crashes at step 7 gets steps 1 to 6 back, with no tokens spent and no effect repeated', async (t) => {
  const model = await startUpstream(t, (request, response) => answer(`Thought ${model.count}.`)(request, response));
  const shop = await startUpstream(t, receipts());
  const proxy = await startProxy(t, {
    upstreams: { model: upstreamConfig('model', model), shop: upstreamConfig('shop', shop, { api: 'http' }) },
    routes: [{ path: '/v1', to: ['model'], checkpoint: true }, { path: '/shop', to: ['shop'], checkpoint: true }],
  });
  const before = await runAgent(proxy, 6);
  assert.deepEqual([model.count, shop.count], [3, 3]);

  const next = await crash(proxy);
  const after = await runAgent(next, 8);
  assert.deepEqual(after, [...before, 'Thought 4.', '{"id":4}']);
  assert.deepEqual([model.count, shop.count], [4, 4]);
  await until(async () => (await next.metric('requests_total')) === 8);
  assert.equal(await next.metric('tokens_total'), USAGE.input + USAGE.output);
  assert.equal(await next.metric('attempts_total'), 2);
});

test('a checkpoint needs its route, a session and a step, and is for one user and one request', async (t) => {
  const plain = await startTools(t, { a: receipts() });
  for (const id of [1, 2]) assertRan(await pay(plain.proxy, undefined, atStep(1)), id);

  const { proxy } = await startTools(t, { a: receipts() }, [], CHECKPOINT);
  const send = (options) => pay(proxy, undefined, options);
  for (const headers of [{ 'breakwater-session': 'task-1' }, { 'breakwater-step': '1' }])
    for (let i = 0; i < 2; i++) assertRan(await send({ headers }));
  const calls = [atStep(1, ALICE), atStep(2, ALICE), atStep(1, BOB), atStep(1, ALICE, 'task-2'), { ...atStep(1, ALICE), body: { amount: 6 } }];
  const firsts = [];
  for (const options of calls) firsts.push(await send(options));
  for (const [i, options] of calls.entries()) {
    assertRan(firsts[i]);
    assertReplayOf(await send(options), firsts[i]);
  }
});

test('a step is replayed although the SDK makes up a new key for it', async (t) => {
  const { proxy, a } = await startTools(t, { a: receipts() }, [], CHECKPOINT);
  const first = await pay(proxy, 'random-1', atStep(1));
  assertReplayOf(await pay(proxy, 'random-2', atStep(1)), first);
  assertReplayOf(await pay(proxy, 'random-1'), first);
  assert.equal(a.count, 1);
});

test('the step that was under way when the agent crashed is finished for it', async (t) => {
  const release = gate();
  const { proxy, a } = await startTools(t, { a: delayed(release, receipts()) }, [], CHECKPOINT);
  await leaveWhen(() => a.count === 1, (options) => pay(proxy, undefined, { ...atStep(7), ...options }));
  assertOwnError(await pay(proxy, undefined, atStep(7, { 'breakwater-deadline': '100ms' })), 504, 'TIMEOUT');
  release.open();
  const again = await pay(proxy, undefined, atStep(7));
  assert.deepEqual([again.json, isReplay(again), a.count], [{ id: 1 }, true, 1]);
});

test('a step that failed runs anew, unless its effect is unknown', async (t) => {
  const { proxy, a } = await startTools(t, { a: [reply(408), reset(), receipts()] }, { retry: { attempts: 1 } }, CHECKPOINT);
  assertOwnError(await pay(proxy, 'random-1', atStep(1)), 503, 'TOOL_UNAVAILABLE');
  const id = assertUnknown(await pay(proxy, 'random-2', atStep(1)));
  assert.equal(assertUnknown(await pay(proxy, 'random-3', atStep(1))), id);
  await resolveAs(proxy, id, 'not_executed');
  assertRan(await pay(proxy, 'random-4', atStep(1)), 1);
  assert.equal(a.count, 3);
});

test("/sessions/ID shows a task's steps, and forgets them but not its keys or unknown effects", async (t) => {
  const { proxy, a } = await startTools(t, { a: receipts() }, [], CHECKPOINT);
  const session = 'task 1/a';
  const path = `/sessions/${encodeURIComponent(session)}`;
  const send = (step, key) => pay(proxy, key, atStep(step, {}, session));
  await send('plan');
  const keyed = await send('book', 'key-1');
  const other = await pay(proxy, undefined, atStep('elsewhere'));
  const shown = await proxy.admin(path);
  assert.deepEqual(shown.json.steps.map(({ step }) => step), ['plan', 'book']);
  assert.doesNotMatch(shown.text, /order-1/);
  a.script(reset(), receipts());
  const id = assertUnknown(await send('lost'));

  assert.equal((await proxy.admin(`${path}?step=plan`, { method: 'DELETE' })).status, 400);
  assert.ok((await proxy.admin(path, { method: 'DELETE' })).status < 300);
  assertRan(await send('plan'));
  assertReplayOf(await send('book', 'key-1'), keyed);
  assert.equal(assertUnknown(await send('lost')), id);
  assertReplayOf(await pay(proxy, undefined, atStep('elsewhere')), other);
  assert.equal((await proxy.admin('/sessions/unheard-of')).status, 404);
});
