// Every complete recorded answer, translated for each other client, and read by that client's SDKs.
import { READERS, startAnswers } from './support/answer-readers.mjs';
import { NEEDS_RECORDINGS, assert, recordings, test } from './support/index.mjs';

// What a recording says, found without the proxy or an SDK. Each takes its events, or its one body.
const MEANINGS = {
  chat(events) {
    const choices = events.flatMap((event) => event.choices ?? []);
    const messages = choices.map((choice) => choice.delta ?? choice.message);
    const parts = messages.flatMap(({ content }) => (Array.isArray(content) ? content : [{ text: content }]));
    const calls = [];
    for (const [place, piece] of messages.flatMap((message) => [...(message.tool_calls ?? []).entries()])) {
      calls[piece.index ?? place] ??= { id: piece.id, name: piece.function.name, json: '' };
      calls[piece.index ?? place].json += piece.function.arguments ?? '';
    }
    const { usage } = events.findLast((event) => event.usage);
    return {
      model: events.find((event) => event.model).model,
      text: parts.map((part) => part.text).join(''),
      reasoning: [
        ...messages.map((message) => message.reasoning_content ?? message.reasoning),
        ...parts.flatMap((part) => part.thinking ?? []).map((part) => part.text),
      ].join(''),
      calls,
      cutShort: choices.some((choice) => choice.finish_reason === 'length'),
      usage: {
        input: usage.prompt_tokens,
        cached: usage.prompt_tokens_details?.cached_tokens ?? 0,
        output: usage.completion_tokens,
      },
    };
  },
  responses(events) {
    const { model, output, status, usage } = events.at(-1).response ?? events[0];
    const items = (type) => output.filter((item) => item.type === type);
    const texts = (type) => items(type).flatMap((item) => [...(item.summary ?? []), ...(item.content ?? [])]).map((part) => part.text);
    return {
      model,
      text: texts('message').join(''),
      reasoning: texts('reasoning').join('\n\n'),
      calls: items('function_call').map((item) => ({ id: item.call_id, name: item.name, json: item.arguments })),
      cutShort: status === 'incomplete',
      usage: { input: usage.input_tokens, cached: usage.input_tokens_details.cached_tokens, output: usage.output_tokens },
    };
  },
  anthropic(events) {
    const message = events[0].message ?? events[0];
    const blocks = [...message.content, ...events.flatMap((event) => event.content_block ?? [])];
    const joined = (block, key) =>
      (block[key] ?? '') + events.filter(({ index }) => blocks[index] === block).map(({ delta }) => delta?.[key]).join('');
    const usage = Object.assign({}, message.usage, ...events.map((event) => event.usage));
    const cached = usage.cache_read_input_tokens ?? 0;
    return {
      model: message.model,
      text: blocks.map((block) => joined(block, 'text')).join(''),
      reasoning: blocks.map((block) => joined(block, 'thinking')).join(''),
      calls: blocks
        .filter((block) => block.type === 'tool_use')
        .map((block) => ({ id: block.id, name: block.name, json: joined(block, 'partial_json') || JSON.stringify(block.input) })),
      cutShort: events.some((event) => (event.delta ?? event).stop_reason === 'max_tokens'),
      usage: { input: usage.input_tokens + cached + (usage.cache_creation_input_tokens ?? 0), cached, output: usage.output_tokens },
    };
  },
};

function meaningOf({ dialect, streamed, body }) {
  const texts = streamed ? [...String(body).matchAll(/^data: ?(\{.*)$/gm)].map((match) => match[1]) : [body];
  const { calls, ...meaning } = MEANINGS[dialect](texts.map((text) => JSON.parse(text)));
  return { ...meaning, calls: calls.map(({ json, ...call }) => ({ ...call, input: JSON.parse(json) })) };
}

test('recorded answers, translated', NEEDS_RECORDINGS, async (t) => {
  const complete = recordings().filter(({ expected, dialect }) => expected === 'complete' && dialect in MEANINGS);
  assert.deepEqual(new Set(complete.map(({ dialect }) => dialect)), new Set(Object.keys(MEANINGS)));
  const read = await startAnswers(t);
  for (const recording of complete) {
    const { file, dialect, streamed, step } = recording;
    for (const client of Object.keys(READERS).filter((each) => each !== dialect)) {
      await t.test(`${file} for a ${client} client`, async () => {
        const meaning = meaningOf(recording);
        const tools = meaning.calls.map((call) => call.name);
        // A whole answer also serves a client that asked for a stream.
        for (const stream of streamed ? [true] : [false, true]) {
          for (const sdk of Object.keys(READERS[client])) {
            const seen = await read({ client, sdk, target: dialect, step, stream, tools });
            assert.deepEqual(seen, { ...meaning, ...(seen.reasoning === undefined && { reasoning: undefined }) });
          }
        }
      });
    }
  }
});
