// recover.reflections, through the official SDKs and against the strict providers.
import { assert, delayed, failure, gate, rejection, startProxy, stream, test, until } from './support/index.mjs';
import { CLIENTS, SCHEMA, TOOL, TOOLS, ask, post, requestOf, resourceOf } from './support/strict/clients.mjs';
import { partsOf, runLoop, textsOf } from './support/strict/loops.mjs';
import { KINDS, TOKENS, providerConfig, providerTarget, startProvider } from './support/strict/provider.mjs';
import { leaveWhen } from './support/tools.mjs';

const GOOD = '{"city":"Oslo","days":2}';
const MISTYPED = '{"city":"Oslo","days":"two"}';
const CLOSED = { ...SCHEMA, required: ['city', 'days'], additionalProperties: false };
const FORMATS = {
  chat: { response_format: { type: 'json_schema', json_schema: { name: 'trip', schema: CLOSED } } },
  responses: { text: { format: { type: 'json_schema', name: 'trip', schema: CLOSED } } },
  anthropic: { output_config: { format: { type: 'json_schema', schema: CLOSED } } },
};
const REQUIRED = { chat: 'required', responses: 'required', anthropic: { type: 'any' } };

const calling = (...texts) => ({ calls: texts.map((text) => ({ name: TOOL.name, arguments: text })) });
const tokensOf = (rounds) => Object.fromEntries(Object.entries(TOKENS).map(([name, count]) => [name, rounds * count]));
const noticesAt = ({ seen }) => textsOf(seen.at(-1), 'result').map((text) => JSON.parse(text.replace(/^Error: /, '')));

/** Has a provider give these answers in turn, and the last from then on. Forgets what it has seen. */
function say(provider, ...turns) {
  provider.seen.length = 0;
  provider.mind = () => turns[Math.min(provider.seen.length, turns.length) - 1];
}

/** A provider for each of kinds ({name: kind}). routes is {path: [names]}; by default one has them all. */
async function start(t, kinds, { routes = { '/': Object.keys(kinds) }, route, upstream } = {}) {
  const providers = {};
  for (const [name, kind] of Object.entries(kinds)) providers[name] = await startProvider(t, name, kind);
  const proxy = await startProxy(t, {
    defaults: { retry: { attempts: 1 }, breaker: { failures: 1000, failure_rate: '100%' } },
    upstreams: Object.fromEntries(Object.values(providers).map((each) => [each.name, providerConfig(each, upstream)])),
    routes: Object.entries(routes).map(([path, names]) => ({
      path,
      to: names.map((name) => providerTarget(providers[name])),
      recover: { reflections: 2 },
      ...route,
    })),
  });
  return { proxy, ...providers };
}

/** Runs check({proxy, provider, client, streamed}) for every client, kind of target, and framing. */
async function everyWay(t, kinds, check) {
  const names = Object.fromEntries(kinds.map((kind) => [`to-${kind}`, kind]));
  const routes = Object.fromEntries(Object.keys(names).map((name) => [`/${name}`, [name]]));
  const { proxy, ...providers } = await start(t, names, { routes });
  for (const provider of Object.values(providers)) {
    const base = `/${provider.name}`;
    const view = { openai: () => proxy.openai({}, `${base}/v1`), anthropic: () => proxy.anthropic({}, base) };
    for (const client of CLIENTS) {
      for (const streamed of [false, true]) {
        try {
          await check({ proxy: view, provider, client, streamed });
          assert.deepEqual(provider.refusals, []);
        } catch (error) {
          throw new Error(`${client} to ${provider.kind}, streamed: ${streamed}. ${provider.refusals}`, { cause: error });
        }
      }
    }
  }
}

test('a call that breaks its schema is corrected, and the model keeps its reasoning', (t) =>
  everyWay(t, Object.keys(KINDS), async ({ proxy, provider, client, streamed }) => {
    // Mistral refuses the stream_options by which this client asks for usage.
    if (provider.kind === 'mistral' && client === 'chat' && streamed) return;
    provider.thoughts.length = 0;
    say(provider, { reasoning: 'Two cities.', ...calling(GOOD, MISTYPED) }, calling(GOOD, GOOD));
    const { calls, usage } = await ask(proxy, client, TOOLS[client], streamed);

    assert.deepEqual(calls, [[TOOL.name, GOOD], [TOOL.name, GOOD]]);
    assert.deepEqual(usage, tokensOf(2));
    assert.deepEqual(partsOf(provider.seen[1], 'call').map((call) => call.arguments), [GOOD, MISTYPED]);
    assert.deepEqual(textsOf(provider.seen[1], 'reasoning'), provider.thoughts.slice(0, 1));
    const [sound, faulty] = noticesAt(provider);
    assert.equal(sound.error, 'not_run');
    assert.deepEqual(faulty.faults, [{ tool: TOOL.name, field: 'days', problem: 'is a string', expected: 'a number' }]);
  }));

test('arguments that stop short are never completed, and a code fence costs no second round', (t) =>
  everyWay(t, CLIENTS, async ({ proxy, provider, client, streamed }) => {
    // Anthropic can send what is not JSON only in a stream.
    if (provider.kind === 'anthropic' && !streamed) return;
    say(provider, calling('{"city":"Os'), calling(GOOD));
    assert.deepEqual((await ask(proxy, client, TOOLS[client], streamed)).calls, [[TOOL.name, GOOD]]);
    assert.deepEqual(JSON.parse(partsOf(provider.seen[1], 'call')[0].arguments), { INVALID_JSON: '{"city":"Os' });
    assert.match(noticesAt(provider)[0].faults[0].problem, /stops before its end/);

    say(provider, calling(`\`\`\`json\n${GOOD}\n\`\`\``));
    const { calls, usage } = await ask(proxy, client, TOOLS[client], streamed);
    assert.deepEqual([calls, usage, provider.seen.length], [[[TOOL.name, GOOD]], tokensOf(1), 1]);
  }));

test('a missing call, and then one of a tool that does not exist, take a reflection each', (t) =>
  everyWay(t, CLIENTS, async ({ proxy, provider, client, streamed }) => {
    say(provider, { reasoning: 'Hm.' }, { calls: [{ name: 'functions.weather', arguments: GOOD }] }, calling(GOOD));
    const { calls, usage } = await ask(proxy, client, { ...TOOLS[client], tool_choice: REQUIRED[client] }, streamed);

    assert.deepEqual([calls, usage], [[[TOOL.name, GOOD]], tokensOf(3)]);
    const expected = 'a call of "weather"';
    assert.deepEqual(JSON.parse(textsOf(provider.seen[2], 'user').at(-1)).faults, [{ problem: 'has no tool call', expected }]);
    assert.deepEqual(noticesAt(provider)[0].faults, [
      { tool: 'functions.weather', problem: 'names a tool that does not exist', expected },
    ]);
  }));

test('structured output is corrected, then mended, and the client sees only the last', (t) =>
  everyWay(t, CLIENTS, async ({ proxy, provider, client, streamed }) => {
    say(provider, { text: '{"city":"Oslo"}' }, { text: `\`\`\`json\n${GOOD}\n\`\`\`` });
    const { text, usage } = await ask(proxy, client, FORMATS[client], streamed);

    assert.deepEqual([text, usage], [GOOD, tokensOf(2)]);
    assert.deepEqual(textsOf(provider.seen[1], 'assistant'), ['{"city":"Oslo"}']);
    assert.equal(JSON.parse(textsOf(provider.seen[1], 'user').at(-1)).faults[0].field, 'days');
  }));

test('a stop at the token limit and a refusal reach the client as they are', (t) =>
  everyWay(t, CLIENTS, async ({ proxy, provider, client, streamed }) => {
    say(provider, { text: '{"city":"Os', finish: 'length' });
    const cut = await ask(proxy, client, FORMATS[client], streamed);
    assert.deepEqual([cut.text, provider.seen.length], ['{"city":"Os', 1]);
    assert.match(cut.finish, /length|max_/);

    say(provider, { refusal: 'I will not.' });
    const refused = await ask(proxy, client, FORMATS[client], streamed);
    assert.deepEqual([refused.refusal || refused.text, provider.seen.length], ['I will not.', 1]);
  }));

test("the SDKs' tool runners finish a loop in which every turn is faulty at first", (t) =>
  everyWay(t, CLIENTS, async ({ proxy, provider, client, streamed }) => {
    provider.mind = (seen) => {
      const results = textsOf(seen, 'result');
      if (results.filter((text) => text === 'Rain.').length === 2) return { text: 'Stay in.' };
      return { reasoning: 'Ask the tool.', ...calling(results.at(-1)?.includes('invalid_tool_call') ? GOOD : MISTYPED) };
    };
    const inputs = [];
    const tool = (input) => inputs.push(input) && 'Rain.';
    // A thread's later requests name no tools, so there is nothing to hold their answers to.
    const fields = client === 'anthropic' ? { thread: false } : {};
    assert.equal(await runLoop(proxy, client, { tool, streamed, fields }), 'Stay in.');
    assert.deepEqual(inputs, [JSON.parse(GOOD), JSON.parse(GOOD)]);
  }));

test('a good answer passes byte for byte, and a repaired one says so everywhere', async (t) => {
  const { proxy, model } = await start(t, { model: 'chat' });
  const body = requestOf('chat', TOOLS.chat);
  const original = `{ "choices": [{"message": {"content": "Caf\\u00e9"}, "finish_reason": "stop"}], "x": 1.0 }\n`;
  model.script((_, response) => response.setHeader('content-type', 'application/json').end(original), model.step);
  const good = await post(proxy, 'chat', body);
  assert.deepEqual([good.text, good.headers['breakwater-degraded']], [original, undefined]);

  say(model, calling('{"city":"Oslo","days":"secret words"}'), calling(GOOD));
  const { id, headers } = await post(proxy, 'chat', body);
  assert.equal(headers['breakwater-degraded'], 'repaired');
  const line = await proxy.waitForLog({ event: 'call', request_id: id });
  assert.deepEqual([line.outcome, line.degraded], ['rescued', ['repaired']]);
  assert.deepEqual([line.tokens.output, line.wasted_tokens.output], [2 * TOKENS.output, TOKENS.output]);
  const { stdout } = await proxy.cli('why', id);
  assert.match(stdout, /tool arguments break their schema\n.*repair.*asked again, with feedback/);
  assert.doesNotMatch(proxy.stdout + stdout + JSON.stringify(await proxy.timeline(id)), /secret words/);
});

test('each target gets its reflections, from the request as it came; then the call is escalated', async (t) => {
  const { proxy, first, second } = await start(t, { first: 'chat', second: 'anthropic' }, { route: { escalate: true } });
  say(first, calling(MISTYPED));
  say(second, calling(MISTYPED), calling(GOOD));
  const saved = await post(proxy, 'chat', requestOf('chat', TOOLS.chat));
  assert.equal(saved.headers['breakwater-degraded'], 'fallback, repaired');
  assert.equal(saved.json.usage.total_tokens, 5 * (TOKENS.input + TOKENS.output));
  const callsSeen = ({ seen }) => seen.map((each) => partsOf(each, 'call').length);
  assert.deepEqual([callsSeen(first), callsSeen(second)], [[0, 1, 2], [0, 1]]);

  for (const client of CLIENTS) {
    for (const streamed of [false, true]) {
      say(first, calling(MISTYPED));
      say(second, calling(MISTYPED));
      const resource = await resourceOf(proxy, client);
      const body = requestOf(client, TOOLS[client]);
      const error = await rejection(streamed ? resource.stream(body).done() : resource.create(body, { maxRetries: 2 }));
      const { code, errors, escalation } = error.error.error ?? error.error;
      assert.deepEqual([code, first.seen.length, second.seen.length], ['INVALID_MODEL_OUTPUT', 3, 3]);
      assert.deepEqual(errors, [{ field: 'days', problem: 'is a string', expected: 'a number' }]);
      assert.match(escalation.id, /^esc_/);
      assert.equal(error.status, 502);
    }
  }
  assert.deepEqual([first.refusals, second.refusals], [[], []]);
});

test('a failure in a later round is told as what it is, but never as a fault of the client', async (t) => {
  const { proxy, first, second } = await start(t, { first: 'chat', second: 'chat' });
  const codeAfter = async (firstSteps, secondSteps) => {
    first.script(first.step, firstSteps);
    second.script(secondSteps);
    const { status, json } = await post(proxy, 'chat', requestOf('chat', TOOLS.chat));
    return json.error?.code ?? status;
  };
  say(first, calling(MISTYPED));
  say(second, calling(GOOD));
  assert.equal(await codeAfter(failure(400), second.step), 200);
  assert.deepEqual(partsOf(second.seen[0], 'call'), []);
  assert.equal(await codeAfter(failure(503), second.step), 200);
  assert.equal(await codeAfter(failure(400), failure(400)), 'INVALID_MODEL_OUTPUT');
  assert.equal(await codeAfter(first.step, failure(503)), 'INVALID_MODEL_OUTPUT');
  assert.equal(await codeAfter(failure(503), failure(503)), 'UPSTREAM_UNAVAILABLE');
});

test('a request that acts is not reflected on, and neither is one whose schema does not compile', async (t) => {
  const { proxy, model } = await start(t, { model: 'responses' });
  const output = [{ type: 'function_call', call_id: 'c', name: TOOL.name, arguments: MISTYPED }];
  model.script((_, response) => response.end(JSON.stringify({ id: 'resp_1', object: 'response', status: 'completed', output })));
  const elsewhere = { ...TOOLS.responses.tools[0], parameters: { $ref: 'other.json' } };
  for (const fields of [{ ...TOOLS.responses, conversation: 'conv_1' }, { tools: [elsewhere] }]) {
    const before = model.count;
    const { json } = await post(proxy, 'responses', requestOf('responses', fields));
    assert.deepEqual([json.output, model.count - before], [output, 1]);
  }
});

test('under a contract that forbids a repeat, broken arguments are neither asked for again nor passed on', async (t) => {
  const { proxy, model } = await start(t, { model: 'chat' }, { upstream: { operations: [{ match: 'POST /**', repeat: 'never' }] } });
  say(model, calling('{"city":"Os'));
  const { json } = await post(proxy, 'anthropic', requestOf('anthropic', TOOLS.anthropic));
  assert.deepEqual([json.error?.code, model.count], ['OUTCOME_UNKNOWN', 1]);
});

test('prose flows while its faulty call waits, and is not said twice', async (t) => {
  const { proxy, model } = await start(t, { model: 'chat' });
  for (const client of CLIENTS) {
    const heard = gate();
    const send = ({ opening, content, closing }) => stream([...opening, ...content, heard, ...closing]);
    say(model, { text: 'Let me look.', ...calling(MISTYPED), send }, { text: 'Let me look.', ...calling(GOOD) });
    const events = (await resourceOf(proxy, client)).stream(requestOf(client, TOOLS[client]));
    let text = '';
    events.on({ chat: 'content', responses: 'response.output_text.delta', anthropic: 'text' }[client], (piece) => {
      text += piece.delta ?? piece;
      if (text === 'Let me look.') heard.open();
    });
    let all = '';
    for await (const event of events) all += JSON.stringify(event);
    assert.deepEqual([text, model.seen.length], ['Let me look.', 2]);
    assert.match(all, /repaired/);
    assert.doesNotMatch(all, /two/);
  }
});

test('reasoning that Responses neither stored nor encrypted is left out of the feedback', async (t) => {
  const { proxy, model } = await start(t, { model: 'responses' });
  say(model, { reasoning: 'Hm.', text: 'Looking.', ...calling(MISTYPED) }, calling(GOOD));
  const { json } = await post(proxy, 'responses', { model: 'gpt-5', input: 'Weather?', store: false, ...TOOLS.responses });
  assert.deepEqual([json.output[0].arguments, model.refusals], [GOOD, []]);
  assert.deepEqual(model.seen[1].parts.map(({ kind }) => kind), ['user', 'assistant', 'call', 'result']);
});

test('a large request is reflected on, a key replays the repaired answer, and a client may leave', async (t) => {
  const { proxy, model } = await start(t, { model: 'chat' });
  const body = requestOf('chat', TOOLS.chat, [{ role: 'user', content: 'word '.repeat(250_000) }]);
  say(model, calling(MISTYPED), calling(GOOD));
  const [first, again] = [await post(proxy, 'chat', body, { 'idempotency-key': 'k' }), await post(proxy, 'chat', body, { 'idempotency-key': 'k' })];
  assert.equal(first.json.choices[0].message.tool_calls[0].function.arguments, GOOD);
  assert.deepEqual([again.text, again.headers['breakwater-degraded'], model.count], [first.text, 'repaired', 2]);

  say(model, calling(MISTYPED));
  model.script(model.step, delayed(gate()));
  await leaveWhen(() => model.count === 4, (options) => proxy.request(KINDS.chat.path, { body: requestOf('chat', TOOLS.chat), ...options }));
  await proxy.waitForLog({ event: 'call', outcome: 'cancelled' });
  await until(() => model.last.connection.closed);
});
