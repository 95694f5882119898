// OpenAI's Responses API, with the items that it stores.
import { sse } from '../samples.mjs';
import {
  EFFORTS, interleave, isObject, isText, mediaPart, need, needFields, needOneOf, needOpenaiBasics,
  needStrictSchema, needToolName, openaiModelReasons, piecesOf, seal,
} from './rules.mjs';

const FIELDS = `model! input! instructions stream stream_options max_output_tokens temperature top_p tools
  tool_choice parallel_tool_calls text reasoning include store previous_response_id metadata user
  prompt_cache_key prompt_cache_options prompt_cache_retention safety_identifier service_tier truncation`;
// By type: its fields, and how its id begins.
const ITEMS = {
  message: ['role! content! phase', 'msg'],
  reasoning: ['summary! content encrypted_content', 'rs'],
  function_call: ['call_id! name! arguments!', 'fc'],
  function_call_output: ['call_id! output!', 'fc'],
  custom_tool_call: ['call_id! name! input!', 'ctc'],
  custom_tool_call_output: ['call_id! output!', 'ctc'],
};
const PARTS = {
  input_text: 'text! prompt_cache_breakpoint',
  input_image: 'image_url! detail prompt_cache_breakpoint',
  input_file: 'file_data file_url filename detail prompt_cache_breakpoint',
  output_text: 'text! annotations logprobs',
  refusal: 'refusal!',
};
const NOT_FOUND = { status: 404 };

const thinks = (model) => !model.startsWith('gpt-4');
const encrypt = (account, id, text) =>
  `gAAAAA${Buffer.from(JSON.stringify([seal(account, id + text), text])).toString('base64url')}`;

function decrypt(account, { id, encrypted_content: content }) {
  const [, text = '""'] = Buffer.from(content.slice(6), 'base64url').toString().match(/^\["[^"]+",(".*")\]$/) ?? [];
  need(content === encrypt(account, id, JSON.parse(text)), `The encrypted content for item ${id} could not be verified.`, {
    code: 'invalid_encrypted_content',
  });
  return JSON.parse(text);
}

function readContent(content, role, where) {
  if (isText(content)) return [{ kind: role, text: content }];
  need(Array.isArray(content), `Invalid type for '${where}'.`);
  return content.map((part) => {
    needOneOf(part.type, `${where}.type`, role === 'assistant' ? 'output_text refusal' : 'input_text input_image input_file');
    needFields(part, where, `type! ${PARTS[part.type]}`);
    if (part.type === 'input_image') return mediaPart('image', part.image_url);
    if (part.type !== 'input_file') return { kind: role, text: part.text ?? part.refusal };
    need(part.file_url || part.filename, `Missing required parameter: '${where}.filename'.`);
    return mediaPart('document', part.file_data ?? part.file_url);
  });
}

function storedItem(id, { stored }) {
  need(stored.has(id), `Item with id '${id}' not found.`, NOT_FOUND);
  return stored.get(id).item;
}

function readReasoning(item, where, next, provider) {
  need(item.id, `Missing required parameter: '${where}.id'.`);
  need(!item.content?.length, `Invalid '${where}.content': array too long.`);
  const text = item.encrypted_content ? decrypt(provider.account, item) : storedItem(item.id, provider).summary[0].text;
  const followed = next && (next.role === 'assistant' || /_call$/.test(next.type));
  need(followed, `Item '${item.id}' of type 'reasoning' was provided without its required following item.`);
  return { kind: 'reasoning', text };
}

function readItem(item, i, items, provider) {
  const where = `input[${i}]`;
  const { type = 'message', id, call_id: callId, role } = item;
  needOneOf(type, `${where}.type`, Object.keys(ITEMS).join(' '));
  const [fields, prefix] = ITEMS[type];
  needFields(item, where, `type id status ${fields}`);
  need(id == null || (id.startsWith(prefix) && id.length <= 64), `Invalid '${where}.id'. Expected an ID that begins with '${prefix}'.`);
  need(id == null || items.findIndex((other) => other.id === id) === i, `Duplicate item found with id ${id}.`);
  const reasoningId = provider.stored.get(id)?.after;
  need(
    !reasoningId || items.some((other) => other.id === reasoningId),
    `Item '${id}' of type '${type}' was provided without its required 'reasoning' item: '${reasoningId}'.`,
  );
  if (type === 'reasoning') return readReasoning(item, where, items[i + 1], provider);
  if (type === 'message') {
    needOneOf(role, `${where}.role`, 'user assistant system developer');
    return readContent(item.content, role === 'developer' ? 'system' : role, `${where}.content`);
  }
  need(/^.{1,64}$/.test(callId), `Invalid '${where}.call_id'.`);
  if (type.endsWith('_call')) {
    needToolName(item.name);
    need(isText(item.arguments ?? item.input), `Invalid type for '${where}.arguments'.`);
    return { kind: 'call', id: callId, name: item.name, arguments: item.arguments ?? item.input };
  }
  const inner = readContent(item.output, 'result', `${where}.output`);
  const text = inner.map((part) => part.text ?? '').join('');
  return [{ kind: 'result', id: callId, text }, ...inner.filter((part) => part.kind !== 'result')];
}

function readInput({ input, previous_response_id: previous }, provider) {
  need(!previous || provider.stored.has(previous), `Previous response with id '${previous}' not found.`);
  if (isText(input)) return [{ kind: 'user', text: input }];
  need(Array.isArray(input), "Invalid type for 'input'.");
  const items = input.map((item) => (item.type === 'item_reference' ? storedItem(item.id, provider) : item));
  const parts = items.flatMap((item, i) => readItem(item, i, items, provider));
  const open = new Set();
  for (const { kind, id } of parts) {
    if (kind === 'call') open.add(id);
    if (kind === 'result') need(open.delete(id), `No tool call found for function call output with call_id ${id}.`);
  }
  need(open.size === 0, `No tool output found for function call ${[...open]}.`);
  return parts;
}

function readTool(tool) {
  if (tool.type === 'custom') return { name: tool.name, custom: true };
  if (tool.type !== 'function') return { name: tool.type, hosted: true };
  needFields(tool, 'tools', 'type! name! description parameters strict');
  needToolName(tool.name);
  if (tool.strict ?? true) needStrictSchema(tool.parameters);
  return { name: tool.name, schema: tool.parameters };
}

function checkSettings(body) {
  const { model, reasoning, tool_choice: choice, text: { format } = {} } = body;
  needOpenaiBasics(body, openaiModelReasons(model));
  need((body.max_output_tokens ?? 16) >= 16, "Invalid 'max_output_tokens': expected at least 16.");
  if (reasoning) needFields(reasoning, 'reasoning', 'effort summary');
  needOneOf(reasoning?.effort, 'reasoning.effort', EFFORTS);
  need(thinks(model) || !reasoning?.effort, "Unsupported parameter: 'reasoning.effort'.");
  need(!body.stream_options?.include_usage, "Unknown parameter: 'stream_options.include_usage'.");
  if (isObject(choice)) needFields(choice, 'tool_choice', 'type! name!');
  else needOneOf(choice, 'tool_choice', 'auto none required');
  if (format?.type !== 'json_schema') return;
  needFields(format, 'text.format', 'type! name! schema! description strict');
  if (format.strict) needStrictSchema(format.schema);
}

export function read({ json: body }, provider) {
  needFields(body, 'body', FIELDS);
  checkSettings(body);
  const system = body.instructions ? [{ kind: 'system', text: body.instructions }] : [];
  return { parts: [...system, ...readInput(body, provider)], tools: (body.tools ?? []).map(readTool) };
}

function outputOf({ text, refusal, reasoning, calls }, body, { account, newId, thoughts }) {
  const output = [];
  if (reasoning != null && thinks(body.model)) {
    const id = newId('rs_', 48);
    thoughts.push(reasoning);
    const encrypts = body.include?.includes('reasoning.encrypted_content');
    const summary = [{ type: 'summary_text', text: reasoning }];
    output.push({ id, type: 'reasoning', summary, ...(encrypts && { encrypted_content: encrypt(account, id, reasoning) }) });
  }
  if (text || refusal) {
    const part = refusal ? { type: 'refusal', refusal } : { type: 'output_text', text, annotations: [] };
    output.push({ id: newId('msg_', 48), type: 'message', status: 'completed', role: 'assistant', content: [part] });
  }
  for (const { name, arguments: given, id = newId('call_', 24) } of calls) {
    output.push({ id: newId('fc_', 48), type: 'function_call', status: 'completed', call_id: id, name, arguments: given });
  }
  return output;
}

export function whole(turn, { json: body }, provider) {
  const { usage } = turn;
  const id = provider.newId('resp_', 48);
  const output = outputOf(turn, body, provider);
  const reason = { length: 'max_output_tokens', filter: 'content_filter' }[turn.finish];
  if (body.store !== false) {
    provider.stored.set(id, {});
    const reasoningId = output[0]?.type === 'reasoning' ? output[0].id : undefined;
    output.forEach((item, i) => provider.stored.set(item.id, { item, after: i > 0 && reasoningId }));
  }
  return {
    id,
    object: 'response',
    created_at: 1_700_000_000,
    status: reason ? 'incomplete' : 'completed',
    error: null,
    incomplete_details: reason ? { reason } : null,
    model: turn.model ?? body.model,
    output,
    usage: {
      input_tokens: usage.input,
      input_tokens_details: { cached_tokens: usage.cached },
      output_tokens: usage.output,
      output_tokens_details: { reasoning_tokens: 0 },
      total_tokens: usage.input + usage.output,
    },
  };
}

// As [type, fields].
function itemEvents(item, output_index) {
  const at = { item_id: item.id, output_index };
  const flow = (name, where, field, text) => [
    ...piecesOf(text).map((delta) => [`${name}.delta`, { ...where, delta }]),
    [`${name}.done`, { ...where, [field]: text }],
  ];
  const inPart = (kind, name, where, part, field = 'text') => [
    [`${kind}.added`, { ...where, part: { ...part, [field]: '' } }],
    ...flow(name, where, field, part[field]),
    [`${kind}.done`, { ...where, part }],
  ];
  const part = item.content?.[0];
  const [blank, inner] = {
    function_call: () => [{ arguments: '' }, flow('function_call_arguments', at, 'arguments', item.arguments)],
    message: () => [
      { content: [] },
      inPart('content_part', part.type, { ...at, content_index: 0 }, part, part.refusal ? 'refusal' : 'text'),
    ],
    reasoning: () => [
      { summary: [], encrypted_content: undefined },
      inPart('reasoning_summary_part', 'reasoning_summary_text', { ...at, summary_index: 0 }, item.summary[0]),
    ],
  }[item.type]();
  const status = item.status && 'in_progress';
  return [
    ['output_item.added', { output_index, item: { ...item, ...blank, status } }],
    ...inner,
    ['output_item.done', { output_index, item }],
  ];
}

export function events(answer) {
  let sequence = 0;
  const frame = ([type, fields]) =>
    sse({ type: `response.${type}`, sequence_number: sequence++, ...fields }, `response.${type}`);
  const begun = { response: { ...answer, status: 'in_progress', incomplete_details: null, output: [], usage: null } };
  const byItem = answer.output.map(itemEvents);
  const isCall = (_, i) => answer.output[i].type === 'function_call';
  return {
    opening: [['created', begun], ['in_progress', begun]].map(frame),
    content: [...byItem.filter((list, i) => !isCall(list, i)).flat(), ...interleave(byItem.filter(isCall))].map(frame),
    closing: [frame([answer.status, { response: answer }])],
  };
}
