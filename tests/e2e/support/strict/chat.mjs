// Chat completions as OpenAI serves them, and as Gemini, Mistral and DeepSeek depart from that.
import { sse } from '../samples.mjs';
import {
  EFFORTS, interleave, isObject, isText, mediaPart, need, needFields, needOneOf, needOpenaiBasics,
  needStrictSchema, needToolName, openaiModelReasons, piecesOf, seal,
} from './rules.mjs';

const COMMON_FIELDS = `model! messages! stream max_tokens temperature top_p stop n tools tool_choice
  parallel_tool_calls response_format reasoning_effort presence_penalty frequency_penalty`;
const OPENAI_FIELDS = `${COMMON_FIELDS} stream_options max_completion_tokens seed user store metadata
  logprobs top_logprobs logit_bias modalities audio prediction prompt_cache_key prompt_cache_options
  prompt_cache_retention safety_identifier service_tier verbosity web_search_options`;
const FIELDS = {
  chat: OPENAI_FIELDS,
  deepseek: `${OPENAI_FIELDS} thinking`,
  gemini: `${COMMON_FIELDS} stream_options max_completion_tokens user extra_body`,
  mistral: `${COMMON_FIELDS} random_seed prompt_cache_key`,
};
const EXTRA_ASSISTANT_FIELDS = { deepseek: 'reasoning_content', gemini: 'extra_content', mistral: 'prefix' };
const STAND_IN_SIGNATURE = 'skip_thought_signature_validator';

function readContent(content, role, where) {
  if (isText(content)) return [{ kind: role, text: content }];
  need(Array.isArray(content) && content.length > 0, `Invalid '${where}.content'.`);
  return content.map((part) => {
    const allowed = { user: 'text image_url file input_audio', assistant: 'text refusal' }[role];
    needOneOf(part.type, `${where}.content.type`, allowed ?? 'text');
    needFields(part, `${where}.content`, `type! ${part.type}! prompt_cache_breakpoint`);
    if (part.type === 'image_url') return mediaPart('image', part.image_url.url);
    if (part.type === 'input_audio') return { kind: 'audio' };
    if (part.type !== 'file') return { kind: role, text: part[part.type] };
    needFields(part.file, `${where}.content.file`, 'filename! file_data!');
    return mediaPart('document', part.file.file_data);
  });
}

function readCall(call, where, { kind }) {
  const extra = kind === 'gemini' ? 'extra_content' : '';
  needFields(call, where, `id! type! ${call.type}! ${extra}`);
  const idShape = kind === 'mistral' ? /^[A-Za-z0-9]{9}$/ : /^.{1,40}$/;
  need(idShape.test(call.id), `Invalid '${where}.id': ${call.id}.`);
  const { name, arguments: text = call.custom?.input } = call[call.type];
  needToolName(name);
  need(isText(text), `Invalid type for '${where}.function.arguments': expected a string.`);
  return { kind: 'call', id: call.id, name, arguments: text };
}

function readThoughtSignature([first], { account }) {
  const signature = first.extra_content?.google?.thought_signature;
  need(signature, 'Function call is missing a thought_signature in functionCall parts.');
  if (signature === STAND_IN_SIGNATURE) return [];
  need(signature === seal(account, first.function.arguments), 'Corrupted thought signature.');
  return [{ kind: 'reasoning', text: first.function.arguments }];
}

function readAssistant(message, where, provider) {
  const extra = EXTRA_ASSISTANT_FIELDS[provider.kind] ?? '';
  // OpenAI takes back what its answers and its SDK's helpers add to a message.
  const echoed = provider.kind === 'mistral' ? '' : 'name refusal audio annotations parsed';
  needFields(message, where, `role content tool_calls ${echoed} ${extra}`);
  const { content, tool_calls: calls, reasoning_content: reasoning } = message;
  need(calls == null || calls.length > 0, `Invalid '${where}.tool_calls': empty array.`);
  need(content != null || calls || message.refusal, `Invalid '${where}.content': expected a string.`);
  if (provider.kind === 'deepseek' && calls) {
    need(isText(reasoning), 'The `reasoning_content` in the thinking mode must be passed back to the API.');
  }
  return [
    ...(provider.kind === 'gemini' && calls ? readThoughtSignature(calls, provider) : []),
    ...(reasoning?.trim() ? [{ kind: 'reasoning', text: reasoning }] : []),
    ...(content ? readContent(content, 'assistant', where) : []),
    ...(calls ?? []).map((call) => readCall(call, `${where}.tool_calls`, provider)),
  ];
}

function readMessages(messages, provider) {
  need(Array.isArray(messages) && messages.length > 0, "Invalid 'messages'.");
  const unanswered = new Set();
  const needAnswers = () =>
    need(unanswered.size === 0, `These tool_call_ids did not have response messages: ${[...unanswered]}`);
  const parts = messages.flatMap((message, i) => {
    const where = `messages[${i}]`;
    const { role, content, tool_call_id: id } = message;
    if (role === 'tool') {
      needFields(message, where, 'role content! tool_call_id! name');
      need(unanswered.delete(id), `${where} must be a response to a preceding message with 'tool_calls'.`);
      const text = readContent(content, role, where).map((part) => part.text).join('');
      return { kind: 'result', id, text };
    }
    needAnswers();
    const followsTool = role === 'user' && messages[i - 1]?.role === 'tool';
    need(provider.kind !== 'mistral' || !followsTool, "Unexpected role 'user' after role 'tool'");
    if (role === 'assistant') {
      const said = readAssistant(message, where, provider);
      for (const part of said) if (part.kind === 'call') unanswered.add(part.id);
      return said;
    }
    needFields(message, where, 'role! content! name');
    const knowsDeveloper = ['chat', 'gemini'].includes(provider.kind);
    needOneOf(role, `${where}.role`, knowsDeveloper ? 'user system developer' : 'user system');
    return readContent(content, role === 'user' ? role : 'system', where);
  });
  needAnswers();
  return parts;
}

function readTool(tool) {
  needFields(tool, 'tools', `type! ${tool.type}!`);
  needOneOf(tool.type, 'tools.type', 'function custom');
  if (tool.type === 'custom') return { name: tool.custom.name };
  needFields(tool.function, 'tools.function', 'name! description parameters strict');
  const { name, parameters, strict } = tool.function;
  needToolName(name);
  if (strict) needStrictSchema(parameters);
  return { name, schema: parameters };
}

function checkSettings(body, { kind }) {
  const { model, tool_choice: choice, response_format: format, tools = [] } = body;
  const reasons = kind === 'chat' && openaiModelReasons(model);
  needOpenaiBasics(body, reasons);
  needOneOf(body.reasoning_effort, 'reasoning_effort', EFFORTS);
  need(!reasons || body.max_tokens == null, "Unsupported parameter: 'max_tokens'.");
  need(body.stream || !body.stream_options, "'stream_options' is only allowed when 'stream' is enabled.");
  need([body.stop ?? []].flat().length <= 4, "Invalid 'stop': array too long.");
  need(tools.length > 0 || body.parallel_tool_calls == null, "'parallel_tool_calls' needs 'tools'.");
  if (kind === 'chat' && !reasons) need(!body.reasoning_effort, "Unrecognized argument: 'reasoning_effort'.");
  const effort = body.reasoning_effort ?? (/^gpt-5\.6/.test(model) ? 'medium' : 'none');
  const clash = /^gpt-5\.[4-9]/.test(model) && tools.length > 0 && effort !== 'none';
  need(!clash, 'Function tools with reasoning_effort are not supported. Please use /v1/responses.');
  if (isObject(choice)) needFields(choice, 'tool_choice', `type! ${choice.type}!`);
  else needOneOf(choice, 'tool_choice', 'auto none required');
  if (format?.type !== 'json_schema') return;
  needFields(format.json_schema, 'response_format.json_schema', 'name! description schema strict');
  if (format.json_schema.strict) needStrictSchema(format.json_schema.schema);
}

export function read({ json: body }, provider) {
  needFields(body, 'body', FIELDS[provider.kind]);
  checkSettings(body, provider);
  return { parts: readMessages(body.messages, provider), tools: (body.tools ?? []).map(readTool) };
}

export function whole(turn, { json: body }, { kind, account, newId, thoughts }) {
  const { text, refusal = null, reasoning, calls, finish, usage } = turn;
  if (kind === 'gemini' && calls.length > 0) thoughts.push(calls[0].arguments);
  if (kind === 'deepseek' && reasoning) thoughts.push(reasoning);
  const toolCalls = calls.map((call, i) => ({
    id: call.id ?? (kind === 'mistral' ? newId('', 9) : newId('call_', 24)),
    type: 'function',
    function: { name: call.name, arguments: call.arguments },
    ...(kind === 'gemini' &&
      i === 0 && { extra_content: { google: { thought_signature: seal(account, call.arguments) } } }),
  }));
  const message = {
    role: 'assistant',
    content: text ?? null,
    ...(kind !== 'mistral' && { refusal }),
    ...(kind === 'deepseek' && { reasoning_content: reasoning }),
    ...(calls.length > 0 && { tool_calls: toolCalls }),
  };
  const normal = calls.length > 0 ? 'tool_calls' : 'stop';
  const finish_reason = { length: 'length', filter: 'content_filter' }[finish] ?? normal;
  return {
    id: newId('chatcmpl-', 29),
    object: 'chat.completion',
    created: 1_700_000_000,
    model: turn.model ?? body.model,
    choices: [{ index: 0, message, finish_reason }],
    usage: {
      prompt_tokens: usage.input,
      completion_tokens: usage.output,
      total_tokens: usage.input + usage.output,
      prompt_tokens_details: { cached_tokens: usage.cached },
    },
  };
}

// Gemini sends each call whole and without an index; the others' argument pieces interleave.
function callDeltas(calls, kind) {
  if (kind === 'gemini') return calls;
  if (kind === 'mistral') return calls.map((call, index) => ({ index, ...call }));
  return interleave(
    calls.map((call, index) => [
      { index, ...call, function: { name: call.function.name, arguments: '' } },
      ...piecesOf(call.function.arguments).map((piece) => ({ index, function: { arguments: piece } })),
    ]),
  );
}

export function events({ choices: [choice], usage, ...answer }, { json: body }, { kind }) {
  const chunk = (fields) => sse({ ...answer, object: 'chat.completion.chunk', ...fields });
  const delta = (fields, finish_reason = null) => chunk({ choices: [{ index: 0, delta: fields, finish_reason }] });
  const deltasOf = (field) => piecesOf(choice.message[field] ?? '').map((piece) => delta({ [field]: piece }));
  const saysStop = kind === 'gemini' && choice.finish_reason === 'tool_calls';
  const countsTokens = body.stream_options?.include_usage || kind === 'mistral';
  return {
    opening: [delta({ role: 'assistant', content: '' })],
    content: [
      ...['reasoning_content', 'content', 'refusal'].flatMap(deltasOf),
      ...callDeltas(choice.message.tool_calls ?? [], kind).map((call) => delta({ tool_calls: [call] })),
    ],
    closing: [
      delta({}, saysStop ? 'stop' : choice.finish_reason),
      ...(countsTokens ? [chunk({ choices: [], usage })] : []),
      sse('[DONE]'),
    ],
  };
}
