// Tool loops, run by the official SDKs, that change provider half way and come home again.
import { setMaxListeners } from 'node:events';
import { readFileSync } from 'node:fs';
import { assert, failure, hang, startProxy, test } from './support/index.mjs';
import { CLIENTS, DIRECTIONS } from './support/strict/clients.mjs';
import {
  CONCLUSION, PICTURE_URL, assertHistory, forecaster, partsOf, runLoop, textsOf, weatherTool,
} from './support/strict/loops.mjs';
import { outageInTurnTwo } from './support/strict/outage.mjs';
import { startProviders } from './support/strict/provider.mjs';

const COMPATIBLE = [...CLIENTS.map((client) => [client, 'gemini']), ['anthropic', 'mistral'], ['responses', 'deepseek']];

for (const [client, fallback] of [...DIRECTIONS, ...COMPATIBLE]) {
  for (const streamed of [false, true]) {
    test(`${client} to ${fallback} and back${streamed ? ', streamed' : ''}`, async (t) => {
      const { proxy, a, tool, verify } = await outageInTurnTwo(t, client, fallback);
      verify(await runLoop(proxy, client, { tool, streamed }));
      assert.deepEqual(textsOf(a.seen.at(-1), 'reasoning'), a.thoughts.slice(0, 1));
    });
  }
}

const UNTHREADED = { thread: false };
const unthreaded = (client) => (client === 'anthropic' ? UNTHREADED : {});

test('an Anthropic loop that sends its whole history each turn sees no error at all', async (t) => {
  const { proxy, tool, verify } = await outageInTurnTwo(t, 'anthropic', 'responses');
  verify(await runLoop(proxy, 'anthropic', { tool, streamed: true, fields: UNTHREADED }));
  assert.equal(await proxy.metric('requests_total', { outcome: 'failed' }), 0);
});

test('a thread is not given up while its provider is healthy', async (t) => {
  const { proxy, a } = await startProviders(t, { a: 'anthropic', b: 'chat' }, { mind: forecaster(3), targets: { a: { note: 'Be brief.' } } });
  assert.equal(await runLoop(proxy, 'anthropic', { tool: weatherTool(() => {}) }), CONCLUSION);
  assert.deepEqual(a.requests.map(({ json }) => json.thread.type), ['create', 'continue', 'continue']);
  assert.equal(textsOf(a.seen.at(-1), 'system').join().split('Be brief.').length, 2);
});

test('a thread whose provider hangs moves on, after one attempt and with a true status', async (t) => {
  const defaults = { retry: { attempts: 3, base_delay: '5ms' }, stream: { head_wait: '20ms' } };
  const options = { mind: forecaster(2), defaults, targets: { a: { timeouts: { first_token: '2s' } } } };
  const { proxy, a, b } = await startProviders(t, { a: 'anthropic', b: 'chat' }, options);
  const tool = weatherTool(() => a.script(hang(), failure(401)));
  assert.equal(await runLoop(proxy, 'anthropic', { tool, streamed: true }), CONCLUSION);
  assertHistory(b, 2);
  assert.deepEqual(a.requests.map(({ json }) => json.thread.type), ['create', 'continue', 'create']);
});

const BUDGET_MODEL = { model: 'claude-sonnet-4-5' };

test("a model that thinks on a budget takes back a turn that lacks its thinking", async (t) => {
  const { proxy, tool, verify } = await outageInTurnTwo(t, 'anthropic', 'responses', { targets: { a: BUDGET_MODEL } });
  const fields = { ...BUDGET_MODEL, thinking: { type: 'enabled', budget_tokens: 2048 } };
  verify(await runLoop(proxy, 'anthropic', { tool, streamed: true, fields }));
});

test('a model that thinks on a budget takes over a turn that lacks its thinking', async (t) => {
  const { proxy, tool, verify } = await outageInTurnTwo(t, 'chat', 'anthropic', { targets: { b: BUDGET_MODEL } });
  verify(await runLoop(proxy, 'chat', { tool, streamed: true }));
});

test("a Responses client that leaves its reasoning in the provider's store fails over too", async (t) => {
  const { proxy, a, tool, verify } = await outageInTurnTwo(t, 'responses', 'anthropic');
  verify(await runLoop(proxy, 'responses', { tool, fields: { store: undefined, include: undefined } }));
  assert.deepEqual(textsOf(a.seen.at(-1), 'reasoning'), a.thoughts.slice(0, 1));
});

// Who serves each turn, over and over.
const ROTA = 'aabbbacccaddd';
const TURNS = 40;
setMaxListeners(4 * TURNS); // the SDKs' runners leave listeners on one signal in each turn

for (const client of CLIENTS) {
  test(`${client}: ${TURNS} streamed turns with images and reasoning, over four providers`, async (t) => {
    const [b, c] = CLIENTS.filter((kind) => kind !== client);
    const { proxy, ...providers } = await startProviders(t, { a: client, b, c, d: 'gemini' }, { mind: forecaster(TURNS) });
    const servesTurn = (turn) => providers[ROTA[(turn - 1) % ROTA.length]];
    const thoughtsBefore = [];
    const seenIn = [];
    const prepare = (turn) => {
      const provider = servesTurn(turn);
      for (const each of Object.values(providers)) each.script(each === provider ? each.step : failure(503));
      thoughtsBefore[turn] = [...provider.thoughts];
      seenIn[turn] = provider.seen.length;
    };
    prepare(1);
    assert.equal(await runLoop(proxy, client, { tool: weatherTool(prepare), streamed: true, pictures: true }), CONCLUSION);

    for (let turn = 1; turn <= TURNS; turn++) {
      const provider = servesTurn(turn);
      const seen = provider.seen[seenIn[turn]];
      assertHistory({ ...provider, seen: [seen] }, turn);
      const pictures = Array(client === 'chat' ? 1 : 2 * (turn - 1)).fill(PICTURE_URL);
      assert.deepEqual(partsOf(seen, 'image').map((part) => part.url), pictures);
      assert.deepEqual(textsOf(seen, 'reasoning'), thoughtsBefore[turn], `${provider.kind} in turn ${turn}`);
    }
    for (const { kind, thoughts } of Object.values(providers)) assert.equal(thoughts.length > 0, kind !== 'chat', kind);
  });
}

for (const [client, kind] of [['anthropic', 'anthropic'], ['responses', 'responses'], ['chat', 'anthropic']]) {
  test(`${client}: two accounts at ${kind} that refuse each other's reasoning`, async (t) => {
    const { proxy, a, b } = await startProviders(t, { a: kind, b: kind }, { mind: forecaster(3) });
    const tool = weatherTool((turn) => (turn === 2 ? a.stop() : a.start()));
    assert.equal(await runLoop(proxy, client, { tool, streamed: true }), CONCLUSION);
    for (const [provider, turn] of [[b, 2], [a, 3]]) {
      const refusals = provider.refusals.filter((message) => !message.includes('thread was not found'));
      assert.ok(refusals.length <= 1, refusals.join('\n'));
      for (const refusal of refusals) assert.match(refusal, /signature|could not be verified/);
      assertHistory({ ...provider, refusals: [] }, turn);
    }
  });
}

for (const [client, kind] of [...CLIENTS.map((each) => [each, 'anthropic']), ['responses', 'responses'], ['chat', 'gemini']]) {
  test(`${client}: reasoning that ${kind} no longer accepts is stripped, for one more try`, async (t) => {
    const { proxy, a, b } = await startProviders(t, { a: kind, b: 'chat' }, { mind: forecaster(2) });
    const tool = weatherTool(() => (a.account = 'a new key'));
    assert.equal(await runLoop(proxy, client, { tool, fields: unthreaded(client) }), CONCLUSION);
    assert.deepEqual([a.count, a.refusals.length, b.count], [3, 1, 0], a.refusals.join('\n'));
    assertHistory({ ...a, refusals: [] }, 2);
  });
}

test('a target that refuses even without reasoning is not tried a third time', async (t) => {
  const { proxy, a } = await startProviders(t, { a: 'anthropic' }, { mind: forecaster(2) });
  const message = 'messages.1.content.0: Invalid `signature` in `thinking` block';
  const tool = weatherTool(() => a.script(failure(400, { message })));
  await assert.rejects(runLoop(proxy, 'anthropic', { tool, fields: UNTHREADED }), { status: 400, message: /signature/ });
  assert.equal(a.count, 3);
});

for (const [client, model] of [['anthropic', 'kimi-k5'], ['responses', 'grok-5']]) {
  test(`${client}: another provider of the same API gets only its own reasoning, with no 400 first`, async (t) => {
    const options = { mind: forecaster(5), targets: { b: { model } } };
    const { proxy, a, b } = await startProviders(t, { a: client, b: client }, options);
    const tool = weatherTool((turn) => a.script(turn % 2 ? a.step : failure(503)));
    assert.equal(await runLoop(proxy, client, { tool, streamed: true, fields: unthreaded(client) }), CONCLUSION);
    assertHistory(a, 5);
    assertHistory(b, 4);
    assert.deepEqual(textsOf(a.seen.at(-1), 'reasoning'), a.thoughts.slice(0, 2));
    assert.deepEqual(textsOf(b.seen.at(-1), 'reasoning'), [b.thoughts[0]]);
  });
}

for (const [client, target] of [['chat', 'anthropic'], ['chat', 'gemini'], ['responses', 'anthropic'], ['anthropic', 'responses']]) {
  test(`${client} at ${target}: a loop goes on through a replica that saw none of it`, async (t) => {
    const { proxy, a } = await startProviders(t, { a: target }, { mind: forecaster(3) });
    const replica = await startProxy(t, JSON.parse(readFileSync(proxy.configFile)));
    let current = proxy;
    const options = { fetch: (url, init) => fetch(String(url).replace(proxy.url, current.url), init) };
    const balancer = { openai: () => proxy.openai(options), anthropic: () => proxy.anthropic(options) };
    const tool = weatherTool(() => (current = replica));
    assert.equal(await runLoop(balancer, client, { tool, streamed: true }), CONCLUSION);
    assertHistory(a, 3);
    // Chat has no field in which the first turn's reasoning could have travelled.
    assert.deepEqual(textsOf(a.seen.at(-1), 'reasoning'), a.thoughts.slice(client === 'chat' ? 1 : 0, 2));
  });
}
