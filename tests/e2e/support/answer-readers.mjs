// What each client's SDKs make of a translated answer, in one form:
// {model, text, reasoning, calls: [{id, name, input}], cutShort, usage: {input, cached, output}}.
// usage.input includes what was cached. reasoning is undefined where the SDK has no place for it.
import { upstreamConfig } from './chain.mjs';
import { CLIENT_KEY, parseJson } from './clients.mjs';
import { startProxy } from './proxy.mjs';
import { startUpstream } from './upstream.mjs';

const MESSAGES = [{ role: 'user', content: 'Go on.' }];
const SCHEMA = { type: 'object', properties: {} };

const joined = (items, key) => items.map((item) => item[key]).join('');
const parsed = (json) => parseJson(json) ?? json;

async function readChat(proxy, { model, stream, tools }) {
  const { completions } = (await proxy.openai()).chat;
  const body = { model, messages: MESSAGES, tools: tools.map((name) => ({ type: 'function', function: { name, parameters: SCHEMA } })) };
  let pieces = '';
  const answer = await (stream
    ? completions
        .stream({ ...body, stream_options: { include_usage: true } })
        .on('chunk', ({ choices }) => (pieces += choices[0]?.delta.reasoning_content ?? ''))
        .finalChatCompletion()
    : completions.create(body));
  const { usage, choices: [{ message, finish_reason: finish }] } = answer;
  return {
    model: answer.model,
    text: message.content ?? '',
    reasoning: stream ? pieces : (message.reasoning_content ?? ''),
    calls: (message.tool_calls ?? []).map(({ id, function: call }) => ({ id, name: call.name, input: parsed(call.arguments) })),
    cutShort: finish === 'length',
    usage: { input: usage.prompt_tokens, cached: usage.prompt_tokens_details.cached_tokens, output: usage.completion_tokens },
  };
}

async function readResponses(proxy, { model, stream, tools }) {
  const { responses } = await proxy.openai();
  const body = { model, input: MESSAGES, tools: tools.map((name) => ({ type: 'function', name, parameters: SCHEMA })) };
  const answer = await (stream ? responses.stream(body).finalResponse() : responses.create(body));
  const items = (type) => answer.output.filter((item) => item.type === type);
  const { usage } = answer;
  return {
    model: answer.model,
    text: joined(items('message').flatMap((item) => item.content), 'text'),
    reasoning: joined(items('reasoning').flatMap((item) => item.summary), 'text'),
    calls: items('function_call').map((item) => ({ id: item.call_id, name: item.name, input: parsed(item.arguments) })),
    cutShort: answer.incomplete_details?.reason === 'max_output_tokens' && answer.status === 'incomplete',
    usage: { input: usage.input_tokens, cached: usage.input_tokens_details.cached_tokens, output: usage.output_tokens },
  };
}

async function readMessages(proxy, { model, stream, tools }) {
  const { messages } = await proxy.anthropic();
  const body = { model, max_tokens: 1024, messages: MESSAGES, tools: tools.map((name) => ({ name, input_schema: SCHEMA })) };
  const answer = await (stream ? messages.stream(body).finalMessage() : messages.create(body));
  const { content, usage } = answer;
  const cached = usage.cache_read_input_tokens;
  return {
    model: answer.model,
    text: joined(content, 'text'),
    reasoning: joined(content, 'thinking'),
    calls: content.filter((block) => block.type === 'tool_use').map(({ id, name, input }) => ({ id, name, input })),
    cutShort: answer.stop_reason === 'max_tokens',
    usage: { input: usage.input_tokens + cached + usage.cache_creation_input_tokens, cached, output: usage.output_tokens },
  };
}

// The `ai` package checks every event against a schema, which the official SDKs do not.
const throughAi = (modelOf, { showsReasoning = true } = {}) => async (proxy, { model, stream, tools }) => {
  globalThis.AI_SDK_LOG_WARNINGS = false;
  const { generateText, jsonSchema, streamText } = await import('ai');
  const errors = [];
  const result = await (stream ? streamText : generateText)({
    model: await modelOf({ baseURL: `${proxy.url}/v1`, apiKey: CLIENT_KEY }, model),
    messages: MESSAGES,
    tools: Object.fromEntries(tools.map((name) => [name, { inputSchema: jsonSchema(SCHEMA) }])),
    maxOutputTokens: 1024,
    maxRetries: 0,
    onError: ({ error }) => void errors.push(error),
  });
  await result.consumeStream?.();
  if (errors.length > 0) throw errors[0];
  const [step] = await result.steps;
  const { usage } = step;
  return {
    model: step.response.modelId,
    text: step.text,
    reasoning: showsReasoning ? (step.reasoningText ?? '') : undefined,
    calls: step.toolCalls.map((call) => ({ id: call.toolCallId, name: call.toolName, input: call.input })),
    cutShort: step.finishReason === 'length',
    usage: { input: usage.inputTokens, cached: usage.inputTokenDetails.cacheReadTokens, output: usage.outputTokens },
  };
};

const aiOpenai = (kind) => async (settings, model) => (await import('@ai-sdk/openai')).createOpenAI(settings)[kind](model);
const aiAnthropic = async (settings, model) => (await import('@ai-sdk/anthropic')).createAnthropic(settings)(model);

export const READERS = {
  chat: { official: readChat, ai: throughAi(aiOpenai('chat'), { showsReasoning: false }) },
  responses: { official: readResponses, ai: throughAi(aiOpenai('responses')) },
  anthropic: { official: readMessages, ai: throughAi(aiAnthropic) },
};

const TARGETS = {
  chat: { api: 'openai', path: '/chat/completions' },
  responses: { api: 'openai', path: '/responses' },
  anthropic: { api: 'anthropic', path: '/messages' },
};

/**
 * Starts one proxy, with a target for each API and no retries. Resolves to a function of {client,
 * sdk, target, step, stream, tools}, which has the target answer with step and gives what the SDK
 * saw. tools are names.
 */
export async function startAnswers(t) {
  const mock = await startUpstream(t);
  const targets = Object.entries(TARGETS);
  const proxy = await startProxy(t, {
    defaults: { retry: { attempts: 1 } },
    upstreams: Object.fromEntries(targets.map(([name, { api }]) => [name, upstreamConfig(name, mock, { api })])),
    routes: targets.map(([name, { path }]) => ({ path: '/', models: [`to-${name}`], to: [{ upstream: name, path }] })),
  });
  return ({ client, sdk, target, step, stream, tools }) => {
    mock.script(step);
    return READERS[client][sdk](proxy, { model: `to-${target}`, stream, tools: [...new Set(tools)] });
  };
}
