// An agent's tool loop: what the model does in it, each SDK's way to run it, and what must be seen.
import assert from 'node:assert/strict';
import { QUESTION, SCHEMA, TOOL, TOOLS, complete, requestOf } from './clients.mjs';

export const SYSTEM = 'You are a forecaster.';
export const CONCLUSION = 'Pack an umbrella.';
const PICTURE = 'iVBORw0KGgoAAAANSUhEUg==';
export const PICTURE_URL = `data:image/png;base64,${PICTURE}`;
export const PICTURES = {
  chat: { type: 'image_url', image_url: { url: PICTURE_URL } },
  responses: { type: 'input_image', image_url: PICTURE_URL, detail: 'auto' },
  anthropic: { type: 'image', source: { type: 'base64', media_type: 'image/png', data: PICTURE } },
};

export const forecast = ({ city }) => `Rain in ${city}.`;
const inputsOf = (turn) => ['Zürich', '"東京" 🌧'].map((city) => ({ city, days: turn }));
const remark = (turn) => `Looking, turn ${turn}.`;

/** A mind that thinks and makes two calls at once in each turn, and concludes in the last. */
export function forecaster(turns) {
  return ({ parts }, { name }) => {
    const turn = parts.filter((part) => part.kind === 'result').length / 2 + 1;
    const reasoning = `The thoughts of ${name}\nin turn ${turn}.`;
    if (turn === turns) return { reasoning, text: CONCLUSION };
    const calls = inputsOf(turn).map((input) => ({ name: TOOL.name, arguments: JSON.stringify(input) }));
    return { reasoning, calls, text: remark(turn) };
  };
}

/** The tool. It awaits before(turn) once between turns, with the number of the one to come. */
export function weatherTool(before) {
  const prepared = [];
  return async (input) => {
    await (prepared[input.days] ??= before(input.days + 1));
    return forecast(input);
  };
}

export const partsOf = ({ parts }, kind) => parts.filter((part) => part.kind === kind);
export const textsOf = (seen, kind) => partsOf(seen, kind).map((part) => part.text);

/** Asserts that a provider's latest request held all that was said before this turn. */
export function assertHistory(provider, turn) {
  const seen = provider.seen.at(-1);
  const earlier = Array.from({ length: turn - 1 }, (_, i) => i + 1);
  const results = new Map(partsOf(seen, 'result').map(({ id, text }) => [id, text]));
  assert.deepEqual(provider.refusals, []);
  assert.deepEqual([textsOf(seen, 'system'), textsOf(seen, 'user')[0]], [[SYSTEM], QUESTION]);
  assert.deepEqual(textsOf(seen, 'assistant'), earlier.map(remark));
  assert.deepEqual(
    partsOf(seen, 'call').map((call) => [call.name, JSON.parse(call.arguments), results.get(call.id)]),
    earlier.flatMap(inputsOf).map((input) => [TOOL.name, input, forecast(input)]),
  );
}

async function chatLoop(proxy, { tool, streamed, fields, pictures }) {
  const content = [{ type: 'text', text: QUESTION }, ...(pictures ? [PICTURES.chat] : [])];
  const messages = [{ role: 'system', content: SYSTEM }, { role: 'user', content }];
  const tools = [{ type: 'function', function: { ...TOOL, parameters: SCHEMA, parse: JSON.parse, function: tool } }];
  const body = requestOf('chat', { tools, stream: streamed, reasoning_effort: 'medium', ...fields }, messages);
  return (await proxy.openai()).chat.completions.runTools(body, { maxChatCompletions: 50 }).finalContent();
}

// The SDK has no runner for this API, only the helper that turns output into input.
async function responsesLoop(proxy, { tool, streamed, fields, pictures }) {
  const { toResponseInputItems } = await import('openai/lib/responses/ResponseInputItems');
  const input = [{ role: 'user', content: QUESTION }];
  const settings = {
    ...TOOLS.responses,
    instructions: SYSTEM,
    reasoning: { effort: 'medium', summary: 'auto' },
    store: false,
    include: ['reasoning.encrypted_content'],
    ...fields,
  };
  for (;;) {
    const { output } = await complete(proxy, 'responses', requestOf('responses', settings, input), streamed);
    const calls = output.filter((item) => item.type === 'function_call');
    if (calls.length === 0) return output.at(-1).content[0].text;
    const asSent = (key, value) => (key.startsWith('parsed') ? undefined : value);
    input.push(...JSON.parse(JSON.stringify(toResponseInputItems(output), asSent)));
    for (const { call_id, arguments: text } of calls) {
      const said = await tool(JSON.parse(text));
      const result = pictures ? [{ type: 'input_text', text: said }, PICTURES.responses] : said;
      input.push({ type: 'function_call_output', call_id, output: result });
    }
  }
}

// By default this runner leaves the history in a thread at the provider, and sends only what is new.
async function anthropicLoop(proxy, { tool, streamed, fields, pictures }) {
  const { betaTool } = await import('@anthropic-ai/sdk/helpers/beta/json-schema');
  const run = pictures ? async (input) => [{ type: 'text', text: await tool(input) }, PICTURES.anthropic] : tool;
  const tools = [betaTool({ ...TOOL, inputSchema: SCHEMA, run })];
  const body = requestOf('anthropic', { tools, stream: streamed, system: SYSTEM, thinking: { type: 'adaptive' }, ...fields });
  const { content } = await (await proxy.anthropic()).beta.messages.toolRunner(body).runUntilDone();
  return content.at(-1).text;
}

/**
 * Runs a loop to its end, and resolves to the last text. Options: tool, streamed, fields (more of
 * the request), pictures (in each result; for chat, whose results hold none, in the question).
 */
export function runLoop(proxy, client, options) {
  return { chat: chatLoop, responses: responsesLoop, anthropic: anthropicLoop }[client](proxy, options);
}
