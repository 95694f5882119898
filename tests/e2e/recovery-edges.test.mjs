// Where resuming, reflection and compression meet awkward models, each other, and other features.
import { answer, assert, delayed, rejection, reply, sse, startChain, startProxy, stream, test } from './support/index.mjs';
import { checkEach, eventsOf, formatOf, partialStream, send } from './support/streams.mjs';
import { CLIENTS, TOOL, TOOLS, ask, post, requestOf } from './support/strict/clients.mjs';
import { History, contextWindow } from './support/strict/histories.mjs';
import { textsOf } from './support/strict/loops.mjs';
import { providerConfig, providerTarget, startProvider } from './support/strict/provider.mjs';
import { leaveWhen } from './support/tools.mjs';

const STORY = 'Rain falls on Zürich until noon, and later the wind clears the sky, so it turns warm.';
const CHAT = formatOf('chat');
const GOOD = '{"city":"Oslo"}';
const RESUME = { stream: { on_cut: 'resume' } };
const REFLECT = { recover: { reflections: 1 } };

const calling = (text) => ({ calls: [{ name: TOOL.name, arguments: text }] });
const cutAfter = (count) => ({ opening, content }) => stream([[...opening, ...content.slice(0, count(content))].join('')], { end: 'cut' });
const cutHalfway = cutAfter((content) => Math.ceil(content.length / 2));
const cutAtLast = cutAfter((content) => content.length);
const lastWords = (seen) => textsOf(seen, 'user').at(-1).split(/say\.\n\n/)[1];
const eachClient = (check) => checkEach(Object.fromEntries(CLIENTS.map((client) => [client, client])), check);

/** Has a provider give these answers in turn, and the last from then on. One may be a function of what it saw. */
function say(provider, ...turns) {
  provider.seen.length = 0;
  provider.mind = (seen) => {
    const turn = turns[Math.min(provider.seen.length, turns.length) - 1];
    return typeof turn === 'function' ? turn(seen) : turn;
  };
}

async function start(t, kinds, route, config) {
  const providers = {};
  for (const [name, kind] of Object.entries(kinds)) providers[name] = await startProvider(t, name, kind);
  const all = Object.values(providers);
  const proxy = await startProxy(t, {
    defaults: { retry: { attempts: 1 }, breaker: { failures: 1000, failure_rate: '100%' } },
    upstreams: Object.fromEntries(all.map((each) => [each.name, providerConfig(each)])),
    routes: [{ path: '/', to: all.map((each) => providerTarget(each)), ...route }],
    ...config,
  });
  return { proxy, ...providers };
}

test('a continuation that adds nothing does not turn half an answer into a whole one', (t) =>
  eachClient(async (client) => {
    const { proxy, a } = await start(t, { a: client }, RESUME);
    say(a, { text: STORY, send: cutHalfway }, { text: '' });
    assert.match((await rejection(ask(proxy, client, {}, true))).message, /interrupted/);
    assert.equal(await proxy.metric('tokens_total', { use: 'delivered' }), 0);
    say(a, { text: STORY, send: cutHalfway }, { text: '' }, { text: STORY });
    assert.equal((await ask(proxy, client, {}, true)).text, STORY);
    say(a, { text: STORY, send: cutAtLast }, { text: '' });
    assert.equal((await ask(proxy, client, {}, true)).text, STORY);
  }));

test('a call that was cut is asked for by name, and an answer without it is not whole', (t) =>
  eachClient(async (client) => {
    const { proxy, a } = await start(t, { a: client }, RESUME);
    const cut = { text: STORY, ...calling(GOOD), send: cutAfter((content) => content.length - 1) };
    const echo = (seen) => ({ text: lastWords(seen) });
    say(a, cut, echo);
    assert.match((await rejection(ask(proxy, client, TOOLS[client], true))).message, /interrupted/);
    assert.match(textsOf(a.seen[1], 'user').at(-1), /had begun to call "weather"/);
    say(a, cut, echo, (seen) => ({ ...echo(seen), ...calling(GOOD) }));
    const { text, calls } = await ask(proxy, client, TOOLS[client], true);
    assert.deepEqual([text, calls], [STORY, [[TOOL.name, GOOD]]]);
  }));

test('a continuation gets what is left of the token limit', (t) =>
  eachClient(async (client) => {
    const to = client === 'anthropic' && { to: [{ upstream: 'a', model: 'claude-sonnet-4-5' }] };
    const { proxy, a } = await start(t, { a: client }, { ...RESUME, ...to });
    const name = { chat: 'max_completion_tokens', responses: 'max_output_tokens', anthropic: 'max_tokens' }[client];
    const text = Array.from({ length: 200 }, (_, i) => `word${1000 + i}`).join(' ');
    const limitAfter = async (fields) => {
      say(a, { text: `${text}.`, send: cutAtLast }, { text: '' });
      await ask(proxy, client, fields, true);
      return a.last.json[name];
    };
    const left = await limitAfter({ [name]: 1100 });
    assert.ok(left > 650 && left < 700, `${left}`);
    assert.equal(await limitAfter({ [name]: 100 }), 64);
    const thinking = { type: 'enabled', budget_tokens: 1024 };
    if (client === 'anthropic') assert.equal(await limitAfter({ max_tokens: 1100, thinking }), 1024 + 64);
    else assert.equal(await limitAfter({}), undefined);
    assert.deepEqual(a.refusals, []);
  }));

test('vLLM is not told to continue the turn that asks it to go on', async (t) => {
  const { proxy, a } = await startChain(t, { a: [send(CHAT, [partialStream(CHAT)], { end: 'cut' }), answer()] }, RESUME);
  const messages = [{ role: 'user', content: 'Greet me.' }, { role: 'assistant', content: 'Well: ' }];
  await proxy.call('chat', { stream: true, messages, continue_final_message: true, add_generation_prompt: false });
  assert.deepEqual(Object.keys(a.last.json).sort(), ['messages', 'model', 'stream']);
  assert.deepEqual(a.last.json.messages.map(({ role }) => role), ['user', 'assistant', 'user']);
});

test('a character whose halves come in two events survives a seam', async (t) => {
  const { proxy, a } = await start(t, { a: 'chat' }, RESUME);
  const text = 'It rains 🌧 on Zürich, and it rains 🌧🌧 on Bern, but it shines 🌞 on Lugano.';
  const units = (part) => part.split('').map((content) => sse({ id: 'c', choices: [{ index: 0, delta: { content } }] }));
  for (const at of [text.indexOf('Bern'), text.indexOf('🌞') + 1]) {
    say(a,
      { text, send: ({ opening }) => stream([[...opening, ...units(text.slice(0, at))].join('')], { end: 'cut' }) },
      { text, send: ({ opening, closing }) => stream([...opening, ...units(text), ...closing]) });
    assert.equal((await ask(proxy, 'chat', {}, true)).text, text);
  }
});

test('with stream.buffer, nothing of a rejected answer reaches the client', (t) =>
  eachClient(async (client) => {
    const { proxy, a } = await start(t, { a: client }, { ...REFLECT, stream: { buffer: true } });
    say(a, { text: 'A first try.', ...calling('{}') }, { text: STORY, ...calling(GOOD) });
    const { text, calls } = await ask(proxy, client, TOOLS[client], true);
    assert.deepEqual([text, calls], [STORY, [[TOOL.name, GOOD]]]);
    say(a, { text: 'A first try.', ...calling('{}') });
    const failed = await post(proxy, client, requestOf(client, { ...TOOLS[client], stream: true }));
    assert.deepEqual([failed.status, failed.json?.error.code], [502, 'INVALID_MODEL_OUTPUT']);
  }));

test("after a cut and a faulty call, the next target gets the client's own request", async (t) => {
  const { proxy, a, b } = await start(t, { a: 'chat', b: 'chat' }, { ...REFLECT, ...RESUME, retry: { attempts: 2 } });
  say(a, { text: STORY, send: cutHalfway }, { text: STORY, ...calling('{}') });
  say(b, { text: STORY, ...calling(GOOD) });
  assert.equal((await ask(proxy, 'chat', TOOLS.chat, true)).text, STORY);
  assert.deepEqual(b.last.json.messages, a.requests[0].json.messages);
});

test('a call is checked though its stream has events of an unknown kind, or names it only at the end', async (t) => {
  const { proxy, a } = await start(t, { a: 'anthropic' }, REFLECT);
  const unknown = sse({ type: 'content_block_delta', index: 0, delta: { type: 'mood_delta', mood: 'calm' } }, 'content_block_delta');
  const odd = ({ opening, content, closing }) => stream([...opening, content[0], unknown, ...content.slice(1), ...closing]);
  say(a, { text: STORY, ...calling(GOOD), send: odd });
  assert.equal((await ask(proxy, 'anthropic', TOOLS.anthropic, true)).calls.length, 1);
  say(a, { text: STORY, ...calling('{"days":1}'), send: odd }, calling(GOOD));
  assert.deepEqual((await ask(proxy, 'anthropic', TOOLS.anthropic, true)).calls, [[TOOL.name, GOOD]]);

  const other = await start(t, { a: 'responses' }, REFLECT);
  const atEnd = ({ opening, content, closing }) =>
    stream([...opening, ...content, ...closing].filter((event) => !/"output_index":1/.test(event)));
  say(other.a, { text: STORY, ...calling('{"days":1}'), send: atEnd }, { text: STORY, ...calling(GOOD), send: atEnd });
  assert.deepEqual((await ask(other.proxy, 'responses', TOOLS.responses, true)).calls, [[TOOL.name, GOOD]]);
});

test('a tool with a name that no provider takes is not searched for, and the others are still checked', async (t) => {
  const name = 'n'.repeat(2000);
  const callOf = (tool) => {
    const message = { role: 'assistant', tool_calls: [{ id: 'c', type: 'function', function: { name: tool, arguments: '{}' } }] };
    return reply(200, { choices: [{ index: 0, message, finish_reason: 'tool_calls' }] });
  };
  const { proxy } = await startChain(t, { a: [callOf(name), callOf(TOOL.name)] }, { route: REFLECT });
  const [tool] = TOOLS.chat.tools;
  const tools = [tool, { ...tool, function: { ...tool.function, name } }];
  assert.equal((await proxy.call('chat', { tools })).status, 200);
  assert.equal((await proxy.call('chat', { tools })).json.error.code, 'INVALID_MODEL_OUTPUT');
});

const EVERYTHING = { ...RESUME, hedge: '20ms', checkpoint: true, recover: { reflections: 1, context: 'compress', summarize_with: { upstream: 'b', model: 'claude-opus-5' } } };

/** Two providers with small windows, whose answer to a task is cut, then faulty, then good. a is slow at first. */
async function startTroubled(t) {
  const stage = await start(t, { a: 'chat', b: 'anthropic' }, EVERYTHING);
  for (const provider of [stage.a, stage.b]) {
    provider.admit = contextWindow(20_000);
    provider.mind = (seen) => {
      if (seen.tools.length === 0) return { text: 'Private notes.' };
      if (textsOf(seen, 'result').length > 0) return { text: STORY, ...calling(GOOD) };
      if (lastWords(seen)) return { text: STORY, ...calling('{"private":1}') };
      return { text: STORY, send: (events) => delayed(provider.name === 'a' ? 40 : 0, cutHalfway(events)) };
    };
  }
  const request = (client, task) => ({ ...new History(client, stage.a, task).chat(60, 2500).request(), ...TOOLS[client], stream: true });
  return { ...stage, request };
}

test('one call is compressed, hedged, resumed and repaired, is replayed as that, and logs none of its words', async (t) => {
  const { proxy, a, b, request } = await startTroubled(t);
  for (const client of CLIENTS) {
    const body = request(client, `A private task of ${client}.`);
    const { text, calls } = await ask(proxy, client, body, true);
    assert.deepEqual([text, calls], [STORY, [[TOOL.name, GOOD]]]);
    for (const headers of [{ 'idempotency-key': client }, { 'breakwater-session': client, 'breakwater-step': 'one' }]) {
      const first = await post(proxy, client, body, { ...headers, 'x-try': 'first' });
      const reasons = eventsOf(first.text).at(-1)._breakwater.reasons.filter((reason) => reason !== 'fallback');
      assert.deepEqual(reasons.sort(), ['compressed', 'repaired', 'resumed']);
      const again = await post(proxy, client, body, { ...headers, 'x-try': 'again' });
      // Not a count: the request of a hedge that lost may reach its mock late.
      const tries = new Set([...a.requests, ...b.requests].map((seen) => seen.headers['x-try']));
      assert.deepEqual([again.text, again.headers['breakwater-replayed'], tries.has('first'), tries.has('again')], [first.text, 'true', true, false]);
      assert.doesNotMatch(proxy.stdout + JSON.stringify(await proxy.timeline(first.id)), /private|Zürich/i);
    }
  }
});

test('a client may leave in any round of such a call', async (t) => {
  const { proxy, a, b, request } = await startTroubled(t);
  for (let requests = 1; requests <= 5; requests++) {
    const goal = a.count + b.count + requests;
    const body = request('chat', `Task ${requests}.`);
    await leaveWhen(() => a.count + b.count >= goal, (options) => proxy.request('/v1/chat/completions', { body, ...options }));
  }
  assert.equal((await ask(proxy, 'chat', request('chat', 'The last task.'), true)).text, STORY);
});
