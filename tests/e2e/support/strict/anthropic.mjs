// Anthropic's Messages API.
import { sse } from '../samples.mjs';
import {
  isObject, isText, mediaPart, need, needClosedObjects, needFields, needOneOf, needToolName, piecesOf,
  schemasIn, seal,
} from './rules.mjs';

const FIELDS = `model! messages! max_tokens! system stream temperature top_p top_k stop_sequences tools
  tool_choice thinking output_config cache_control metadata service_tier thread`;
const BLOCK_FIELDS = {
  text: 'text! cache_control citations',
  image: 'source! cache_control',
  document: 'source! cache_control title context citations',
  tool_use: 'id! name! input! cache_control caller',
  tool_result: 'tool_use_id! content is_error cache_control',
  thinking: 'thinking! signature!',
  redacted_thinking: 'data!',
};
const BLOCKS = {
  system: 'text',
  user: 'text image document tool_result',
  assistant: 'text tool_use thinking redacted_thinking',
  result: 'text image document',
};
const MEDIA_TYPES = { image: 'image/jpeg image/png image/gif image/webp', document: 'application/pdf' };

/** 4.5 for claude-sonnet-4-5. Another maker's model counts as 4.6, which refuses least. */
const versionOf = (model) => Number(model.match(/^claude-\w+-(\d(?:-\d\b)?)/)?.[1].replace('-', '.') ?? 4.6);
const signatureOf = (account, thinking) => `Eq${seal(account, thinking)}`;

function readMedia({ type, source }, where) {
  if (source.type === 'text') return { kind: type, text: source.data };
  if (source.type === 'url') {
    need(source.url.startsWith('https://'), `${where}.source.url: Only HTTPS URLs are supported.`);
    return mediaPart(type, source.url);
  }
  needFields(source, `${where}.source`, 'type! media_type! data!');
  needOneOf(source.media_type, `${where}.source.media_type`, MEDIA_TYPES[type]);
  return mediaPart(type, `data:${source.media_type};base64,${source.data}`);
}

function readBlock(block, role, where, provider) {
  needOneOf(block.type, `${where}.type`, BLOCKS[role]);
  needFields(block, where, `type! ${BLOCK_FIELDS[block.type]}`);
  switch (block.type) {
    case 'text':
      need(block.text.trim(), `${where}: text content blocks must contain non-whitespace text`);
      return { kind: role, text: block.text };
    case 'tool_use':
      need(/^[\w-]{1,64}$/.test(block.id), `${where}.tool_use.id: String should match pattern`);
      need(isObject(block.input), `${where}.tool_use.input: Input should be a valid dictionary`);
      return { kind: 'call', id: block.id, name: block.name, arguments: JSON.stringify(block.input) };
    case 'tool_result': {
      const inner = block.content ? readBlocks(block.content, 'result', where, provider) : [];
      const text = inner.map((part) => (part.kind === 'result' ? part.text : '')).join('');
      return [{ kind: 'result', id: block.tool_use_id, text }, ...inner.filter((part) => part.kind !== 'result')];
    }
    case 'thinking':
      need(
        block.signature === signatureOf(provider.account, block.thinking),
        `${where}: Invalid \`signature\` in \`thinking\` block`,
      );
      return { kind: 'reasoning', text: block.thinking };
    case 'redacted_thinking':
      need(block.data === signatureOf(provider.account, ''), `${where}: Invalid \`data\` in \`redacted_thinking\` block`);
      return { kind: 'reasoning', text: '' };
    default:
      return readMedia(block, where);
  }
}

function readBlocks(content, role, where, provider) {
  const blocks = isText(content) ? [{ type: 'text', text: content }] : content;
  need(Array.isArray(blocks), `${where}.content: Input should be a valid list`);
  return blocks.flatMap((block, i) => readBlock(block, role, `${where}.content.${i}`, provider));
}

const idsOf = (parts, kind) => parts.filter((part) => part.kind === kind).map((part) => part.id);

function readTurns(messages, provider) {
  need(Array.isArray(messages) && messages.length > 0, 'messages: at least one message is required');
  let calls = [];
  const turns = messages.map((message, i) => {
    const where = `messages.${i}`;
    needFields(message, where, 'role! content!');
    needOneOf(message.role, `${where}.role`, 'user assistant');
    const parts = readBlocks(message.content, message.role, where, provider);
    need(parts.length > 0, `${where}: all messages must have non-empty content`);
    const results = idsOf(parts, 'result');
    const leading = [message.content].flat().slice(0, calls.length);
    need(
      calls.every((id) => leading.some((block) => block.tool_use_id === id)),
      `${where}: \`tool_use\` ids were found without \`tool_result\` blocks immediately after`,
    );
    need(results.length === calls.length, `${where}: unexpected \`tool_use_id\` found in \`tool_result\` blocks`);
    calls = idsOf(parts, 'call');
    return { role: message.role, parts };
  });
  need(calls.length === 0, '`tool_use` ids were found without `tool_result` blocks immediately after');
  const ids = turns.flatMap(({ parts }) => idsOf(parts, 'call'));
  need(new Set(ids).size === ids.length, '`tool_use` ids must be unique');
  return turns;
}

function checkThinking({ thinking, max_tokens: limit, tool_choice: choice, model, temperature }, turns) {
  const version = versionOf(model);
  const forced = ['any', 'tool'].includes(choice?.type);
  needOneOf(thinking?.type, 'thinking.type', 'enabled adaptive disabled');
  need(version < 5.5 || !forced, 'tool_choice: forced tool use is not supported for this model.');
  need(version < 5.5 || thinking?.type !== 'disabled', 'thinking.type.disabled is not supported for this model.');
  need(version >= 4.6 || thinking?.type !== 'adaptive', 'adaptive thinking is not supported on this model');
  if (thinking?.type !== 'enabled') return;
  need(version < 4.7, 'thinking.type.enabled is not supported for this model.');
  need(thinking.budget_tokens >= 1024, 'thinking.budget_tokens: Input should be at least 1024');
  need(thinking.budget_tokens < limit, '`max_tokens` must be greater than `thinking.budget_tokens`.');
  need(!forced, 'Thinking may not be enabled when tool_choice forces tool use.');
  need((temperature ?? 1) === 1, '`temperature` may only be set to 1 when thinking is enabled.');
  need(
    idsOf(turns.at(-1).parts, 'result').length === 0 || turns.at(-2).parts[0].kind === 'reasoning',
    'Expected `thinking` or `redacted_thinking`, but found `tool_use`. When `thinking` is enabled, ' +
      'a final `assistant` message must start with a thinking block.',
  );
}

function checkSettings(body, apiVersion) {
  const { model, temperature, tool_choice: choice, output_config: { format, effort } = {} } = body;
  needOneOf(apiVersion ?? 'none', 'anthropic-version', '2023-06-01 2026-10-21');
  const samples = apiVersion === '2023-06-01' && versionOf(model) < 4.7;
  for (const name of ['temperature', 'top_p', 'top_k']) need(samples || !(name in body), `\`${name}\` is deprecated.`);
  need(temperature == null || (temperature >= 0 && temperature <= 1), 'temperature: range: 0..1');
  need(temperature == null || body.top_p == null, '`temperature` and `top_p` cannot both be specified.');
  need(body.max_tokens >= 1 && body.max_tokens <= (versionOf(model) < 4.6 ? 64_000 : 128_000), 'max_tokens: out of range');
  need((body.stop_sequences ?? []).every((stop) => stop.trim()), 'stop_sequences: must contain non-whitespace');
  need(JSON.stringify(body).split('"cache_control":{').length <= 5, 'A maximum of 4 blocks with cache_control.');
  if (body.metadata) needFields(body.metadata, 'metadata', 'user_id');
  if (choice) needFields(choice, 'tool_choice', choice.type === 'none' ? 'type!' : 'type! name disable_parallel_tool_use');
  needOneOf(choice?.type, 'tool_choice.type', 'auto none any tool');
  needOneOf(effort, 'output_config.effort', 'low medium high xhigh max');
  if (!format) return;
  needFields(format, 'output_config.format', 'type! schema!');
  needClosedObjects(format.schema);
  for (const schema of schemasIn(format.schema)) {
    for (const name of ['minimum', 'maxLength']) need(!(name in schema), `property '${name}' is not supported`);
  }
}

function readTool(tool) {
  if (tool.type && tool.type !== 'custom') return { name: tool.name, hosted: true };
  needFields(tool, 'tools', 'name! input_schema! type description strict cache_control eager_input_streaming');
  needToolName(tool.name);
  need(tool.input_schema.type === 'object', "tools.input_schema.type: Input should be 'object'");
  if (tool.strict) needClosedObjects(tool.input_schema);
  return { name: tool.name, schema: tool.input_schema };
}

/** The request, with what the thread that it continues already holds. */
function withThread(body, { stored }) {
  if (body.thread?.type !== 'continue') return body;
  const earlier = stored.get(body.thread.previous_message_id);
  need(earlier, 'The thread was not found.', { status: 404, details: { error_code: 'thread_not_found' } });
  need(!body.system && !body.tools, '`system` and `tools` cannot be sent when a thread is continued.');
  return { ...body, ...earlier, messages: [...earlier.messages, ...body.messages] };
}

export function read({ json, headers }, provider) {
  needFields(json, 'body', FIELDS);
  need(!json.thread || headers['anthropic-beta']?.includes('message-threads'), 'thread: Extra inputs are not permitted');
  const body = withThread(json, provider);
  checkSettings(body, headers['anthropic-version']);
  const turns = readTurns(body.messages, provider);
  const prefills = turns.at(-1).role === 'assistant';
  need(!prefills || versionOf(body.model) < 4.6, 'This model does not support assistant message prefill.');
  checkThinking(body, turns);
  const system = body.system ? readBlocks(body.system, 'system', 'system', provider) : [];
  return { parts: [...system, ...turns.flatMap(({ parts }) => parts)], tools: (body.tools ?? []).map(readTool) };
}

/** A call's arguments travel beside its block, so that a stream can carry text that is not JSON. */
const ARGUMENTS = Symbol('arguments');

function keepThread(answer, { system, tools, messages }, { stored }) {
  const content = answer.content.map((block) => (block.input ? { ...block, input: JSON.parse(block[ARGUMENTS]) } : block));
  stored.set(answer.id, { system, tools, messages: [...messages, { role: 'assistant', content }] });
}

export function whole(turn, { json: body, stream }, provider) {
  const { account, newId, thoughts } = provider;
  const { text = turn.refusal, reasoning, calls, finish, usage } = turn;
  const thinks = reasoning != null && (body.thinking ? body.thinking.type !== 'disabled' : versionOf(body.model) >= 5);
  if (thinks) thoughts.push(reasoning);
  const normal = calls.length > 0 ? 'tool_use' : 'end_turn';
  const answer = {
    id: newId('msg_01', 22),
    type: 'message',
    role: 'assistant',
    model: turn.model ?? body.model,
    content: [
      ...(thinks ? [{ type: 'thinking', thinking: reasoning, signature: signatureOf(account, reasoning) }] : []),
      ...(text ? [{ type: 'text', text }] : []),
      ...calls.map((call) => ({
        type: 'tool_use',
        id: call.id ?? newId('toolu_01', 22),
        name: call.name,
        input: stream ? {} : JSON.parse(call.arguments),
        caller: { type: 'direct' },
        [ARGUMENTS]: call.arguments,
      })),
    ],
    stop_reason: turn.refusal ? 'refusal' : ({ length: 'max_tokens', filter: 'refusal' }[finish] ?? normal),
    stop_sequence: null,
    usage: {
      input_tokens: usage.input - usage.cached,
      cache_creation_input_tokens: 0,
      cache_read_input_tokens: usage.cached,
      output_tokens: usage.output,
    },
  };
  if (body.thread) keepThread(answer, withThread(body, provider), provider);
  return answer;
}

const event = (type, fields) => sse({ type, ...fields }, type);

function blockEvents(block, index) {
  const deltas = (type, field, text) =>
    piecesOf(text).map((piece) => event('content_block_delta', { index, delta: { type, [field]: piece } }));
  const signed = { index, delta: { type: 'signature_delta', signature: block.signature } };
  const [blank, pieces] = {
    text: () => [{ text: '' }, deltas('text_delta', 'text', block.text)],
    tool_use: () => [{}, deltas('input_json_delta', 'partial_json', block[ARGUMENTS])],
    thinking: () => [
      { thinking: '', signature: '' },
      [...deltas('thinking_delta', 'thinking', block.thinking), event('content_block_delta', signed)],
    ],
  }[block.type]();
  return [
    event('content_block_start', { index, content_block: { ...block, ...blank } }),
    ...pieces,
    event('content_block_stop', { index }),
  ];
}

export function events(answer) {
  const { content, stop_reason, usage } = answer;
  const message = { ...answer, content: [], stop_reason: null, usage: { ...usage, output_tokens: 1 } };
  return {
    opening: [event('message_start', { message }), event('ping')],
    content: content.flatMap(blockEvents),
    closing: [
      event('message_delta', { delta: { stop_reason, stop_sequence: null }, usage: { output_tokens: usage.output_tokens } }),
      event('message_stop'),
    ],
  };
}
