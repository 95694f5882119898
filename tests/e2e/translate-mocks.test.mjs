// The strict providers judge the translator, so they are judged first, with no proxy in between.
import { anthropicClient, assert, keyOf, openaiClient, request, test } from './support/index.mjs';
import { CLIENTS, SCHEMA, TOOLS, requestOf } from './support/strict/clients.mjs';
import { CONCLUSION, assertHistory, forecast, forecaster, runLoop, textsOf } from './support/strict/loops.mjs';
import { KINDS, startProvider } from './support/strict/provider.mjs';

for (const client of CLIENTS) {
  test(`the strict ${client} provider serves its own SDK's loop`, async (t) => {
    const provider = await startProvider(t, 'a', client, forecaster(3));
    const direct = {
      openai: () => openaiClient(`${provider.url}/v1`, { apiKey: keyOf('a') }),
      anthropic: () => anthropicClient(provider.url, { apiKey: keyOf('a') }),
    };
    for (const streamed of [false, true]) {
      provider.thoughts.length = 0;
      assert.equal(await runLoop(direct, client, { tool: forecast, streamed, pictures: true }), CONCLUSION);
      assertHistory(provider, 3);
      assert.deepEqual(textsOf(provider.seen.at(-1), 'reasoning'), provider.thoughts.slice(0, 2));
    }
  });
}

const user = (content) => ({ role: 'user', content });
const OLD_CLAUDE = { model: 'claude-sonnet-4-5' };
const BUDGET = { ...OLD_CLAUDE, thinking: { type: 'enabled', budget_tokens: 1024 } };
const set = (fields) => (body) => Object.assign(body, fields);
const renameCall = (id) => ({ messages }) => (messages[1].tool_calls[0].id = messages[2].tool_call_id = id);
const anotherAccount = (_body, provider) => (provider.account = 'another');
const openSchema = { type: 'json_schema', schema: SCHEMA };

// Each spoils the second request of a loop, which would be accepted as it is.
const SPOILS = {
  chat: [
    [set({ top_k: 1 }), /Unknown parameter/],
    [set({ max_tokens: 9 }), /max_tokens/],
    [set({ temperature: 0.2 }), /temperature/],
    [set({ model: 'gpt-5.6' }), /use \/v1\/responses/],
    [set({ tools: undefined, tool_choice: 'auto' }), /tool_choice/],
    [set({ stop: [...'abcde'] }), /stop/],
    [set({ stream_options: { include_usage: true } }), /stream_options/],
    [({ tools }) => (tools[0].function.name = 'a.b'), /tool name/],
    [({ tools }) => (tools[0].function.strict = true), /additionalProperties/],
    [({ messages }) => messages.pop(), /did not have response/],
    [({ messages }) => messages.splice(2, 0, user('Wait.')), /did not have response/],
    [({ messages }) => (messages[1].tool_calls = []), /empty array/],
    [({ messages }) => (messages[1].reasoning_content = 'Hm.'), /reasoning_content/],
    [({ messages }) => (messages[2].content = [{ type: 'image_url', image_url: {} }]), /image_url/],
    [({ messages }) => (messages[0].content = [{ type: 'text', text: 'a', cache_control: {} }]), /cache_control/],
    [renameCall('c'.repeat(41)), /tool_calls.id/],
  ],
  gemini: [
    [anotherAccount, /Corrupted thought signature/],
    [({ messages }) => delete messages[1].tool_calls[0].extra_content, /missing a thought_signature/],
    [set({ store: false }), /Unknown parameter/],
  ],
  mistral: [
    [renameCall('call_12345'), /tool_calls.id/],
    [set({ max_completion_tokens: 9 }), /Unknown parameter/],
    [({ messages }) => messages.push(user('Well?')), /after role 'tool'/],
  ],
  deepseek: [[({ messages }) => delete messages[1].reasoning_content, /must be passed back/]],
  responses: [
    [anotherAccount, /could not be verified/],
    [({ input }) => (input[1].encrypted_content += 'A'), /could not be verified/],
    [({ input }) => (input[1].id = 'rs_other'), /could not be verified/],
    [({ input }) => (input[1] = { type: 'reasoning', id: 'rs_other', summary: [] }), /not found/],
    [({ input }) => (input[1].content = [{ type: 'reasoning_text', text: 'Hm.' }]), /array too long/],
    [({ input }) => input.splice(2), /required following item/],
    [({ input }) => input.splice(1, 1), /required 'reasoning' item/],
    [({ input }) => (input[3].id = 'toolu_1'), /begins with 'fc'/],
    [({ input }) => (input[2].content[0].type = 'input_text'), /input_text/],
    [({ input }) => input.pop(), /No tool output/],
    [({ input }) => input.push({ type: 'item_reference', id: 'msg_other' }), /not found/],
    [({ tools }) => delete tools[0].strict, /additionalProperties/],
    [set({ previous_response_id: 'resp_other' }), /not found/],
    [set({ max_output_tokens: 15 }), /at least 16/],
    [set({ stop: ['a'] }), /Unknown parameter/],
  ],
  anthropic: [
    [anotherAccount, /Invalid `signature`/],
    [({ messages }) => (messages[1].content[0].thinking += ' '), /Invalid `signature`/],
    [({ messages }) => delete messages[1].content[0].signature, /signature/],
    [(body) => set(BUDGET)(body).messages[1].content.shift(), /must start with a thinking block/],
    [({ messages }) => (messages[1].content[1].text = ' '), /non-whitespace/],
    [({ messages }) => (messages[1].content[2].id = 'a.b'), /pattern/],
    [({ messages }) => (messages[1].content[2].input = '{}'), /dictionary/],
    [({ messages }) => messages[2].content.unshift({ type: 'text', text: 'Here.' }), /immediately after/],
    [({ messages }) => messages.push(user([messages[2].content.pop()])), /immediately after/],
    [({ messages }) => messages.push(...messages.slice(1)), /unique/],
    [({ messages }) => messages.push({ role: 'assistant', content: 'So' }), /prefill/],
    [set({ max_tokens: undefined }), /max_tokens/],
    [set({ ...OLD_CLAUDE, max_tokens: 64_001 }), /max_tokens/],
    [set({ temperature: 0.5 }), /temperature/],
    [set({ ...OLD_CLAUDE, temperature: 1.5 }), /range/],
    [set({ thinking: BUDGET.thinking }), /not supported/],
    [set({ ...BUDGET, tool_choice: { type: 'any' } }), /forces tool use/],
    [set({ model: 'claude-opus-5-5', tool_choice: { type: 'any' } }), /forced/],
    [set({ output_config: { format: openSchema } }), /additionalProperties/],
    [set({ seed: 1 }), /Unknown parameter/],
  ],
};

// The items that follow the question, given the first answer.
const SEQUELS = {
  chat: ({ choices: [{ message }] }) => [
    message,
    ...message.tool_calls.map(({ id }) => ({ role: 'tool', tool_call_id: id, content: 'Rain.' })),
  ],
  responses: ({ output }) => [
    ...output,
    ...output.slice(2).map(({ call_id }) => ({ type: 'function_call_output', call_id, output: 'Rain.' })),
  ],
  anthropic: ({ content }) => [
    { role: 'assistant', content },
    user(content.slice(2).map(({ id }) => ({ type: 'tool_result', tool_use_id: id, content: 'Rain.' }))),
  ],
};

for (const [kind, spoils] of Object.entries(SPOILS)) {
  test(`the strict ${kind} provider refuses what the real one does`, async (t) => {
    const provider = await startProvider(t, 'a', kind, forecaster(3));
    const api = CLIENTS.includes(kind) ? kind : 'chat';
    const headers = { authorization: `Bearer ${keyOf('a')}`, 'anthropic-version': '2023-06-01' };
    const send = (body, path = KINDS[kind].path) => request(provider.url, path, { body, headers });
    const include = api === 'responses' && { include: ['reasoning.encrypted_content'] };
    const good = requestOf(api, { model: KINDS[kind].model, ...TOOLS[api], ...include });
    const first = await send(good);
    (good.messages ?? good.input).push(...SEQUELS[api](first.json));
    assert.equal((await send(good)).status, 200);
    assert.equal((await send(good, `/v1${KINDS[kind].path}`)).status, 404);

    for (const [spoil, complaint] of spoils) {
      const body = structuredClone(good);
      provider.account = 'a';
      spoil(body, provider);
      const { status, text } = await send(body);
      assert.ok([400, 404].includes(status), `${complaint} was accepted`);
      assert.match(text, complaint);
    }
  });
}
