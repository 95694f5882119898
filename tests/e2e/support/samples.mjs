// Small, valid requests, answers, streams and errors of each model API.

export const TEXT = 'Hello from the mock.';
export const USAGE = { input: 11, output: 7 };
export const DIALECTS = ['chat', 'completions', 'responses', 'anthropic', 'gemini'];

const CREATED = 1_700_000_000;
const MESSAGES = [{ role: 'user', content: 'Say hello.' }];

/** One server-sent event. data is an object, or text to send as it is. */
export function sse(data, event) {
  const text = typeof data === 'string' ? data : JSON.stringify(data);
  return `${event ? `event: ${event}\n` : ''}data: ${text}\n\n`;
}

const named = (event) => sse(event, event.type);
const words = (text) => text.match(/\s*\S+\s*|\s+/g) ?? [];

/** The dialect that a path speaks, or undefined. */
export function dialectOf(path) {
  if (path.endsWith('/chat/completions')) return 'chat';
  if (path.endsWith('/completions')) return 'completions';
  if (path.endsWith('/responses')) return 'responses';
  if (path.endsWith('/messages')) return 'anthropic';
  if (/:(streamG|g)enerateContent$/.test(path)) return 'gemini';
  return undefined;
}

/** The upstream `api` that serves a dialect. */
export const apiOf = (dialect) => (['anthropic', 'gemini'].includes(dialect) ? dialect : 'openai');

/** {path, body} of a request. Fields other than model and stream are added to the body. */
export function sampleRequest(dialect, { model = 'test-model', stream = false, ...fields } = {}) {
  if (dialect === 'gemini') {
    const method = stream ? 'streamGenerateContent?alt=sse' : 'generateContent';
    const contents = [{ role: 'user', parts: [{ text: 'Say hello.' }] }];
    return { path: `/v1beta/models/${model}:${method}`, body: { contents, ...fields } };
  }
  const [path, own] = {
    chat: ['/v1/chat/completions', { messages: MESSAGES }],
    completions: ['/v1/completions', { prompt: 'Say hello.' }],
    responses: ['/v1/responses', { input: 'Say hello.' }],
    anthropic: ['/v1/messages', { max_tokens: 64, messages: MESSAGES }],
  }[dialect];
  return { path, body: { model, ...own, ...(stream && { stream }), ...fields } };
}

const chatUsage = ({ input, output }) => ({
  prompt_tokens: input,
  completion_tokens: output,
  total_tokens: input + output,
});

const ANSWERS = {
  chat: ({ text, model, usage, id = 'chatcmpl-1' }) => ({
    id,
    object: 'chat.completion',
    created: CREATED,
    model,
    choices: [{ index: 0, message: { role: 'assistant', content: text }, finish_reason: 'stop' }],
    usage: chatUsage(usage),
  }),
  completions: ({ text, model, usage, id = 'cmpl-1' }) => ({
    id,
    object: 'text_completion',
    created: CREATED,
    model,
    choices: [{ index: 0, text, finish_reason: 'stop' }],
    usage: chatUsage(usage),
  }),
  responses: ({ text, model, usage: { input, output }, id = 'resp_1' }) => ({
    id,
    object: 'response',
    created_at: CREATED,
    status: 'completed',
    error: null,
    model,
    output: [
      {
        id: 'msg_1',
        type: 'message',
        status: 'completed',
        role: 'assistant',
        content: [{ type: 'output_text', text, annotations: [] }],
      },
    ],
    usage: { input_tokens: input, output_tokens: output, total_tokens: input + output },
  }),
  anthropic: ({ text, model, usage, id = 'msg_1' }) => ({
    id,
    type: 'message',
    role: 'assistant',
    model,
    content: [{ type: 'text', text }],
    stop_reason: 'end_turn',
    stop_sequence: null,
    usage: { input_tokens: usage.input, output_tokens: usage.output },
  }),
  gemini: ({ text, model, usage: { input, output } }) => ({
    candidates: [{ content: { role: 'model', parts: [{ text }] }, finishReason: 'STOP', index: 0 }],
    usageMetadata: {
      promptTokenCount: input,
      candidatesTokenCount: output,
      totalTokenCount: input + output,
    },
    modelVersion: model,
  }),
};

/** A whole answer, as an object. Options: text, model, usage, id. */
export function sampleAnswer(dialect, { text = TEXT, model = 'test-model', usage = USAGE, id } = {}) {
  return ANSWERS[dialect]({ text, model, usage, id });
}

// Each takes the whole answer and the pieces of its text.
const STREAMS = {
  chat({ usage, ...whole }, pieces) {
    const chunk = (fields) => sse({ ...whole, object: 'chat.completion.chunk', ...fields });
    const choice = (delta, finish_reason = null) =>
      chunk({ choices: [{ index: 0, delta, finish_reason }] });
    return {
      opening: [choice({ role: 'assistant', content: '' })],
      content: pieces.map((content) => choice({ content })),
      closing: [choice({}, 'stop'), chunk({ choices: [], usage }), sse('[DONE]')],
    };
  },
  completions({ usage, ...whole }, pieces) {
    const choice = (text, finish_reason = null) =>
      sse({ ...whole, choices: [{ index: 0, text, finish_reason }] });
    return {
      opening: [],
      content: pieces.map((text) => choice(text)),
      closing: [choice('', 'stop'), sse({ ...whole, choices: [], usage }), sse('[DONE]')],
    };
  },
  responses(whole, pieces) {
    let sequence = 0;
    const event = (type, fields) =>
      named({ type: `response.${type}`, sequence_number: sequence++, ...fields });
    const [item] = whole.output;
    const [part] = item.content;
    const at = { item_id: item.id, output_index: 0, content_index: 0 };
    const begun = { ...whole, status: 'in_progress', output: [], usage: null };
    return {
      opening: [
        event('created', { response: begun }),
        event('in_progress', { response: begun }),
        event('output_item.added', {
          output_index: 0,
          item: { ...item, status: 'in_progress', content: [] },
        }),
        event('content_part.added', { ...at, part: { ...part, text: '' } }),
      ],
      content: pieces.map((delta) => event('output_text.delta', { ...at, delta })),
      closing: [
        event('output_text.done', { ...at, text: part.text }),
        event('content_part.done', { ...at, part }),
        event('output_item.done', { output_index: 0, item }),
        event('completed', { response: whole }),
      ],
    };
  },
  anthropic(whole, pieces) {
    const usage = { ...whole.usage, output_tokens: 1 };
    const message = { ...whole, content: [], stop_reason: null, usage };
    return {
      opening: [
        named({ type: 'message_start', message }),
        named({ type: 'content_block_start', index: 0, content_block: { type: 'text', text: '' } }),
      ],
      content: pieces.map((text) =>
        named({ type: 'content_block_delta', index: 0, delta: { type: 'text_delta', text } }),
      ),
      closing: [
        named({ type: 'content_block_stop', index: 0 }),
        named({
          type: 'message_delta',
          delta: { stop_reason: 'end_turn', stop_sequence: null },
          usage: { output_tokens: whole.usage.output_tokens },
        }),
        named({ type: 'message_stop' }),
      ],
    };
  },
  gemini(whole, pieces) {
    const candidates = (text, fields) => [
      { content: { role: 'model', parts: [{ text }] }, index: 0, ...fields },
    ];
    const { modelVersion } = whole;
    return {
      opening: [],
      content: pieces.map((text) => sse({ candidates: candidates(text), modelVersion })),
      closing: [sse({ ...whole, candidates: candidates('', { finishReason: 'STOP' }) })],
    };
  },
};

/**
 * A stream as lists of framed events: `opening` (before any content), `content` (one for each
 * word), `closing`, and `all` of them. Options as for sampleAnswer.
 */
export function sampleStream(dialect, options = {}) {
  const parts = STREAMS[dialect](sampleAnswer(dialect, options), words(options.text ?? TEXT));
  return { ...parts, all: [...parts.opening, ...parts.content, ...parts.closing] };
}

// By status: OpenAI's type, Anthropic's type, Gemini's status.
const ERROR_NAMES = {
  400: ['invalid_request_error', 'invalid_request_error', 'INVALID_ARGUMENT'],
  401: ['invalid_request_error', 'authentication_error', 'UNAUTHENTICATED'],
  403: ['invalid_request_error', 'permission_error', 'PERMISSION_DENIED'],
  404: ['invalid_request_error', 'not_found_error', 'NOT_FOUND'],
  429: ['rate_limit_error', 'rate_limit_error', 'RESOURCE_EXHAUSTED'],
  500: ['server_error', 'api_error', 'INTERNAL'],
  503: ['server_error', 'overloaded_error', 'UNAVAILABLE'],
  529: ['server_error', 'overloaded_error', 'UNAVAILABLE'],
};

/** An error body, as an object. Options: message, type, code. */
export function sampleError(dialect, status, options = {}) {
  const { message = `The mock says ${status}.`, type, code = null } = options;
  const [openai, anthropic, gemini] = ERROR_NAMES[status] ?? ERROR_NAMES[status < 500 ? 400 : 500];
  if (dialect === 'anthropic') return { type: 'error', error: { type: type ?? anthropic, message } };
  if (dialect === 'gemini') return { error: { code: status, message, status: type ?? gemini } };
  return { error: { message, type: type ?? openai, param: null, code } };
}

/** The same error as a framed event in a stream. */
export function sampleErrorEvent(dialect, status, options) {
  const body = sampleError(dialect, status, options);
  if (dialect === 'responses') return named({ type: 'error', sequence_number: 99, ...body });
  return dialect === 'anthropic' ? named(body) : sse(body);
}

/** The text of a whole answer of any dialect. */
export function textOf(answer) {
  const choice = answer.choices?.[0];
  if (choice) return choice.message?.content ?? choice.text;
  const parts =
    answer.candidates?.[0].content.parts ??
    answer.output?.flatMap((item) => item.content ?? []) ??
    answer.content;
  return parts.map((part) => part.text ?? '').join('');
}
