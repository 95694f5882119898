// The three client APIs through their official SDKs, with answers put in one shape.
import { KINDS } from './provider.mjs';

export const CLIENTS = ['chat', 'responses', 'anthropic'];

/** Every [client, target] of different APIs. */
export const DIRECTIONS = CLIENTS.flatMap((from) => CLIENTS.filter((to) => to !== from).map((to) => [from, to]));

export const QUESTION = 'How is the weather?';
export const SCHEMA = {
  type: 'object',
  properties: { city: { type: 'string' }, days: { type: 'number' } },
  required: ['city'],
};
export const TOOL = { name: 'weather', description: 'Tells the weather.' };

/** The field that offers TOOL in each API. */
export const TOOLS = {
  chat: { tools: [{ type: 'function', function: { ...TOOL, parameters: SCHEMA } }] },
  responses: { tools: [{ type: 'function', ...TOOL, parameters: SCHEMA, strict: false }] },
  anthropic: { tools: [{ ...TOOL, input_schema: SCHEMA }] },
};

/** A whole request, of these messages or items. */
export function requestOf(client, fields, messages = [{ role: 'user', content: QUESTION }]) {
  const own = { chat: { messages }, responses: { input: messages }, anthropic: { max_tokens: 4096, messages } };
  return { model: KINDS[client].model, ...own[client], ...fields };
}

/** Posts a body, an object or text, with no SDK. */
export function post(proxy, client, body, headers) {
  const version = client === 'anthropic' && { 'anthropic-version': '2023-06-01' };
  return proxy.request(KINDS[client].path, {
    body,
    headers: { 'content-type': 'application/json', ...version, ...headers },
  });
}

/** The SDK's resource that has create() and stream(). */
export async function resourceOf(proxy, client) {
  if (client === 'anthropic') return (await proxy.anthropic()).messages;
  const openai = await proxy.openai();
  return client === 'chat' ? openai.chat.completions : openai.responses;
}

const joined = (parts, type, field = type) =>
  parts.filter((part) => part.type === type).map((part) => part[field]).join('');

const SHAPES = {
  chat: ({ choices: [{ message, finish_reason }], usage }) => ({
    text: message.content ?? '',
    refusal: message.refusal ?? '',
    calls: (message.tool_calls ?? []).map((call) => [call.function.name, call.function.arguments]),
    finish: finish_reason,
    usage: { input: usage.prompt_tokens, cached: usage.prompt_tokens_details?.cached_tokens, output: usage.completion_tokens },
  }),
  responses: ({ output, status, incomplete_details: details, usage }) => ({
    text: joined(output.flatMap((item) => item.content ?? []), 'output_text', 'text'),
    refusal: joined(output.flatMap((item) => item.content ?? []), 'refusal'),
    calls: output.filter((item) => item.type === 'function_call').map((call) => [call.name, call.arguments]),
    finish: details?.reason ?? status,
    usage: { input: usage.input_tokens, cached: usage.input_tokens_details?.cached_tokens, output: usage.output_tokens },
  }),
  anthropic: ({ content, stop_reason, usage }) => ({
    text: joined(content, 'text'),
    refusal: '',
    calls: content.filter((block) => block.type === 'tool_use').map((call) => [call.name, JSON.stringify(call.input)]),
    finish: stop_reason,
    usage: {
      input: usage.input_tokens + usage.cache_read_input_tokens + usage.cache_creation_input_tokens,
      cached: usage.cache_read_input_tokens,
      output: usage.output_tokens,
    },
  }),
};

/** One answer as the SDK gives it; a stream goes through the SDK's accumulator. */
export async function complete(proxy, client, body, streamed) {
  const resource = await resourceOf(proxy, client);
  if (!streamed) return resource.create(body);
  if (client === 'anthropic') return resource.stream(body).finalMessage();
  if (client === 'responses') return resource.stream(body).finalResponse();
  return resource.stream({ ...body, stream_options: { include_usage: true } }).finalChatCompletion();
}

/** The same as {text, refusal, calls: [[name, arguments]], finish, usage, model}. */
export async function ask(proxy, client, fields, streamed) {
  const answer = await complete(proxy, client, requestOf(client, fields), streamed);
  return { ...SHAPES[client](answer), model: answer.model };
}
