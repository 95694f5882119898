// What a translated request brings to its target, and what a target's own settings change in it.
import { assertServed } from './support/calls.mjs';
import { assert, keyOf, test } from './support/index.mjs';
import { DIRECTIONS, QUESTION, SCHEMA, TOOL, TOOLS, complete, post, requestOf } from './support/strict/clients.mjs';
import { PICTURES, PICTURE_URL, partsOf, textsOf } from './support/strict/loops.mjs';
import { KINDS, startProviders } from './support/strict/provider.mjs';

const PDF = 'JVBERi0xLjQK';
const PDF_URL = `data:application/pdf;base64,${PDF}`;
const LINK = 'https://example.com/a.png';
const NOTE = 'Answer "conservatively".';
const CLOSED = { type: 'object', properties: { n: { type: 'integer', minimum: 1 } }, required: ['n'], additionalProperties: false };
const CACHED = { cache_control: { type: 'ephemeral' } };
// JSON.parse would reorder, round or rewrite each of these.
const EXACT = '{"z":12345678901234567890,"2":1.10,"1":1e2,"a":-0.0}';

const user = (content) => ({ role: 'user', content });
const textPart = (client, text) => ({ type: client === 'responses' ? 'input_text' : 'text', text });

/** The turns in which calls with these ids and arguments are made and answered. */
function toolTurns(client, ids, given = '{"city":"Oslo"}') {
  const { name } = TOOL;
  const result = (id) => `Result of ${id}`;
  return {
    chat: () => [
      { role: 'assistant', content: '', tool_calls: ids.map((id) => ({ id, type: 'function', function: { name, arguments: given } })) },
      ...ids.map((id) => ({ role: 'tool', tool_call_id: id, content: result(id) })),
    ],
    responses: () => [
      ...ids.map((call_id) => ({ type: 'function_call', call_id, name, arguments: given })),
      ...ids.map((call_id) => ({ type: 'function_call_output', call_id, output: result(call_id) })),
    ],
    anthropic: () => [
      { role: 'assistant', content: ids.map((id) => ({ type: 'tool_use', id, name, input: JSON.parse(given) })) },
      user(ids.map((id) => ({ type: 'tool_result', tool_use_id: id, content: result(id) }))),
    ],
  }[client]();
}

// How each API says the same thing.
const SAYS = {
  system: {
    chat: [{}, [{ role: 'system', content: 'One.' }, { role: 'developer', content: 'Two.' }]],
    responses: [{ instructions: 'One.' }, [{ role: 'developer', content: 'Two.' }]],
    anthropic: [{ system: [{ type: 'text', text: 'One.' }, { type: 'text', text: 'Two.', ...CACHED }] }, []],
  },
  media: {
    chat: [{ type: 'image_url', image_url: { url: LINK } }, { type: 'file', file: { filename: 'a.pdf', file_data: PDF_URL } }],
    responses: [{ type: 'input_image', image_url: LINK }, { type: 'input_file', filename: 'a.pdf', file_data: PDF_URL }],
    anthropic: [
      { type: 'image', source: { type: 'url', url: LINK } },
      { type: 'document', source: { type: 'base64', media_type: 'application/pdf', data: PDF } },
    ],
  },
  oneNamedCall: {
    chat: { tool_choice: { type: 'function', function: { name: TOOL.name } }, parallel_tool_calls: false },
    responses: { tool_choice: { type: 'function', name: TOOL.name }, parallel_tool_calls: false },
    anthropic: { tool_choice: { type: 'tool', name: TOOL.name, disable_parallel_tool_use: true } },
  },
  someCall: { chat: { tool_choice: 'required' }, responses: { tool_choice: 'required' }, anthropic: { tool_choice: { type: 'any' } } },
  noCall: { chat: { tool_choice: 'none' }, responses: { tool_choice: 'none' }, anthropic: { tool_choice: { type: 'none' } } },
  limit: { chat: { max_completion_tokens: 777 }, responses: { max_output_tokens: 777 }, anthropic: { max_tokens: 777 } },
  effort: {
    chat: { reasoning_effort: 'high' },
    responses: { reasoning: { effort: 'high' } },
    anthropic: { thinking: { type: 'adaptive' }, output_config: { effort: 'high' } },
  },
  schema: {
    chat: { response_format: { type: 'json_schema', json_schema: { name: 'n', schema: CLOSED, strict: true } } },
    responses: { text: { format: { type: 'json_schema', name: 'n', schema: CLOSED, strict: true } } },
    anthropic: { output_config: { format: { type: 'json_schema', schema: CLOSED } } },
  },
};

function assertIncludes(actual, expected) {
  if (typeof expected !== 'object') return assert.equal(actual, expected);
  for (const [name, value] of Object.entries(expected)) assertIncludes(actual?.[name], value);
}

/** Resolves to {proxy, b, send}. send(fields, messages) asserts that b served, and returns its body. */
async function startTarget(t, client, kind, target, upstream) {
  const { proxy, b } = await startProviders(t, { b: kind }, { targets: { b: target }, upstreams: { b: upstream } });
  const send = async (fields, messages, headers) => {
    assertServed(await post(proxy, client, requestOf(client, fields, messages), headers), 'b', 1);
    return b.last.json;
  };
  return { proxy, b, send };
}

for (const [client, target] of DIRECTIONS) {
  test(`${client} to ${target}: prompts, media and settings arrive`, async (t) => {
    const { b, send } = await startTarget(t, client, target, { note: NOTE });
    const [fields, prompts] = SAYS.system[client];
    await send(fields, [...prompts, user([textPart(client, QUESTION), PICTURES[client], ...SAYS.media[client]])]);
    const system = textsOf(b.seen[0], 'system').join('\n');
    assert.ok(system.includes(NOTE));
    assert.match(system.replace(NOTE, ''), /^One\.\s+Two\.\s*$/);
    assert.deepEqual(
      b.seen[0].parts.filter((part) => part.kind !== 'system').map((part) => part.text ?? part.url),
      [QUESTION, PICTURE_URL, LINK, PDF_URL],
    );

    for (const setting of ['oneNamedCall', 'someCall', 'noCall', 'limit', 'effort']) {
      assertIncludes(await send({ ...TOOLS[client], ...SAYS[setting][client] }), SAYS[setting][target]);
    }
    assert.deepEqual(b.seen.at(-1).tools, [{ name: TOOL.name, schema: SCHEMA }]);
    const sent = await send(SAYS.schema[client]);
    const { schema } = sent.response_format?.json_schema ?? sent.text?.format ?? sent.output_config.format;
    assert.deepEqual([schema.properties.n.type, schema.required], ['integer', ['n']]);
  });

  test(`${client} to ${target}: calls keep their results, key order and numbers`, async (t) => {
    const { proxy, b, send } = await startTarget(t, client, target);
    const ids = ['functions.weather:0', 'functions.weather/0', `${'x'.repeat(70)}1`, `${'x'.repeat(70)}2`];
    await send(TOOLS[client], [user(QUESTION), ...toolTurns(client, ids), ...toolTurns(client, ids.slice(0, 1))]);
    const results = partsOf(b.seen[0], 'result');
    assert.deepEqual(results.map((part) => part.id), partsOf(b.seen[0], 'call').map((part) => part.id));
    assert.deepEqual(results.map((part) => part.text), [...ids, ids[0]].map((id) => `Result of ${id}`));
    assert.equal(new Set(results.slice(0, 4).map((part) => part.id)).size, 4);

    const turns = toolTurns(client, ['call_1'], client === 'anthropic' ? '"EXACT"' : EXACT);
    const body = JSON.stringify(requestOf(client, TOOLS[client], [user(QUESTION), ...turns]))
      .replace('"EXACT"', EXACT)
      .replace('{"type":"number"}', `{"const":${EXACT}}`);
    assertServed(await post(proxy, client, body), 'b');
    assert.equal(b.last.body.toString().replaceAll('\\"', '"').split(EXACT).length, 3, b.last.body.toString());
  });
}

for (const client of ['chat', 'responses']) {
  test(`${client}: three results reach Anthropic in one user turn, before any text`, async (t) => {
    const { send } = await startTarget(t, client, 'anthropic');
    const { messages } = await send(TOOLS[client], [user(QUESTION), ...toolTurns(client, ['a', 'b', 'c']), user('Well?')]);
    assert.equal(messages.length, 3);
    assert.deepEqual(messages[2].content.map((block) => block.type), [...Array(3).fill('tool_result'), 'text']);
  });
}

test('each Claude gets a token limit, sampling and a tool choice that it accepts', async (t) => {
  const { b, send } = await startTarget(t, 'chat', 'anthropic', { model: undefined });
  for (const model of ['claude-haiku-4-5', 'claude-sonnet-4-6', 'claude-opus-4-7', 'claude-opus-5-5']) {
    assert.ok((await send({ model })).max_tokens >= 4096);
    await send({ model, max_tokens: 200_000, temperature: 1.7, top_p: 0.9, seed: 1, presence_penalty: 1 });
    await send({ model, reasoning_effort: 'high', max_tokens: 500, temperature: 0.2 });
    await send({ model, reasoning_effort: 'none' });
    await send({ model }, [user(QUESTION), { role: 'assistant', content: '' }, user(' '), user('Hello?')]);
  }
  const sent = await send({ model: 'claude-haiku-4-5', temperature: 0.3, stop: 'END' });
  assert.deepEqual([sent.temperature, sent.stop_sequences], [0.3, ['END']]);
  await send({ model: 'claude-haiku-4-5', ...TOOLS.chat, ...SAYS.someCall.chat, reasoning_effort: 'high' });
  assert.equal(b.last.json.tool_choice.type, 'any');
});

test('each GPT is addressed in an API, and with fields, that it accepts', async (t) => {
  const { b, send } = await startTarget(t, 'anthropic', 'chat', { model: undefined }, { api: 'openai' });
  const sampled = { temperature: 0.3, top_k: 5, stop_sequences: ['END'], ...TOOLS.anthropic };
  const sent = await send({ model: 'gpt-4o', ...sampled, ...SAYS.effort.anthropic });
  assert.deepEqual([sent.temperature, sent.stop], [0.3, ['END']]);
  await send({ model: 'gpt-5', ...sampled });
  b.kind = 'responses';
  await send({ model: 'gpt-5.6', ...TOOLS.anthropic, max_tokens: 1 });
});

test('a request that moves within its API is mended, and one that stays is not', async (t) => {
  const targets = { a: { model: undefined }, b: { model: 'claude-opus-5' } };
  const { proxy, a, b } = await startProviders(t, { a: 'anthropic', b: 'anthropic' }, { targets });
  const body = `{ "model":"claude-haiku-4-5", "temperature":0.50, "max_tokens":9, "messages":${JSON.stringify([user(QUESTION)])} }`;
  assertServed(await post(proxy, 'anthropic', body), 'a');
  assert.equal(a.last.body.toString(), body);
  await a.stop();
  assertServed(await post(proxy, 'anthropic', body), 'b');
  assert.equal(b.last.json.temperature, undefined);
});

for (const target of ['chat', 'anthropic']) {
  for (const streamed of [false, true]) {
    test(`a free-text tool is a function of one string at ${target}${streamed ? ', streamed' : ''}`, async (t) => {
      const { proxy, b } = await startTarget(t, 'responses', target);
      const script = 'print("a\\b")\n🌧';
      const argumentsFor = ({ schema }) => JSON.stringify({ [schema.required[0]]: script });
      b.mind = ({ tools: [tool] }) => ({ calls: [{ name: tool.name, arguments: argumentsFor(tool) }] });
      const body = requestOf('responses', { tools: [{ type: 'custom', name: 'python' }] });
      const [call] = (await complete(proxy, 'responses', body, streamed)).output;
      assertIncludes(call, { type: 'custom_tool_call', name: 'python', input: script });

      body.input.push(call, { type: 'custom_tool_call_output', call_id: call.call_id, output: 'Done.' });
      await complete(proxy, 'responses', body, streamed);
      assert.equal(partsOf(b.seen[1], 'call')[0].arguments, argumentsFor(b.seen[1].tools[0]));
    });
  }
}

test('set, drop and drop_headers apply after translation', async (t) => {
  const target = { model: 'claude-haiku-4-5', set: { max_tokens: 8192, metadata: { user_id: 'u' } }, drop: ['stop_sequences'] };
  const { b, send } = await startTarget(t, 'chat', 'anthropic', target, { drop_headers: ['X-Secret'] });
  const headers = { 'x-secret': '1', 'x-kept': '1', authorization: 'Bearer of-the-client', 'openai-beta': 'x' };
  const sent = await send({ max_tokens: 5, stop: 'END' }, undefined, headers);
  assert.deepEqual([sent.max_tokens, sent.metadata, sent.stop_sequences], [8192, { user_id: 'u' }, undefined]);
  assert.deepEqual(Object.keys(headers).filter((name) => b.last.headers[name] === headers[name]), ['x-kept']);
});

for (const client of Object.keys(TOOLS)) {
  test(`${client}: a note reaches a target of the same API, with or without a system prompt`, async (t) => {
    const { b, send } = await startTarget(t, client, client, { note: NOTE });
    const [fields, prompts] = SAYS.system[client];
    await send(fields, [...prompts, user(QUESTION)]);
    await send();
    const [withPrompt, alone] = b.seen.map((seen) => textsOf(seen, 'system').join('\n'));
    for (const text of ['One.', 'Two.', NOTE]) assert.equal(withPrompt.split(text).length, 2, withPrompt);
    assert.equal(alone, NOTE);
  });
}

for (const base of ['', '/', '/v1beta', '/v1beta/openai', '/v1beta/openai/']) {
  test(`Gemini at "${base}" is called on its compatible path by every client`, async (t) => {
    const { proxy, b } = await startProviders(t, { b: 'gemini' }, { upstreams: { b: { base } } });
    for (const client of Object.keys(TOOLS)) assertServed(await post(proxy, client, requestOf(client)), 'b');
    for (const path of ['/chat/completions', KINDS.gemini.path]) {
      assertServed(await proxy.request(path, { body: requestOf('chat') }), 'b');
    }
    for (const { url, headers } of b.requests) {
      assert.deepEqual([url, headers.authorization], [KINDS.gemini.path, `Bearer ${keyOf('b')}`]);
    }
  });
}

test("a long OpenAI conversation keeps its prompt cache at Anthropic, which caches only when asked", async (t) => {
  const { b, send } = await startTarget(t, 'chat', 'anthropic');
  await send();
  assert.doesNotMatch(b.last.body.toString(), /cache_control/);
  await send(TOOLS.chat, [user('word '.repeat(2000)), ...toolTurns('chat', ['a'])]);
  assert.match(b.last.body.toString(), /cache_control/);
  const marked = { type: 'text', text: 'Part.', prompt_cache_breakpoint: { mode: 'explicit' } };
  await send({}, [user(Array(6).fill(marked))]);
  assert.equal(b.last.body.toString().match(/cache_control/g).length, 4);
});

test("a tool's image reaches Mistral, which takes no user turn straight after a tool's", async (t) => {
  const { b, send } = await startTarget(t, 'anthropic', 'mistral');
  const turns = toolTurns('anthropic', ['toolu_1']);
  turns[1].content[0].content = [PICTURES.anthropic];
  await send(TOOLS.anthropic, [user(QUESTION), ...turns]);
  assert.deepEqual(partsOf(b.seen[0], 'image'), [{ kind: 'image', url: PICTURE_URL }]);
});
