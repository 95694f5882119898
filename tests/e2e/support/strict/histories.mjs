// Long conversations as a provider would have led them, and providers with a context window.
import { TEXT } from '../samples.mjs';
import { TOOL, TOOLS, requestOf } from './clients.mjs';
import { KINDS, providerTarget, startProviders } from './provider.mjs';
import { need } from './rules.mjs';

export const SYSTEM = 'Be brief.';
export const MAX_OUTPUT = 1100;
const PRIME = 2 ** 31 - 1;
const PICTURE = 'iVBORw0KGgo'.padEnd(8000, 'A');
const PICTURE_TOKENS = 1200;
// What a cut in the wrong place would break.
const WORDS = ['weather ', 'café ', '雨 ', '🌧', '"quoted" ', 'a\\b ', '\n', '\u0001', '1234 '];

/** The same seed gives the same numbers: between(low, high), both included. */
export function seeded(seed) {
  let state = [...String(seed)].reduce((sum, letter) => (sum * 131 + letter.charCodeAt(0)) % PRIME, 7);
  return (low, high) => low + Math.floor(((state = (state * 48_271) % PRIME) / PRIME) * (high - low + 1));
}

/** About that many characters, between two marks that name them. */
export function prose(name, length, between = seeded(name)) {
  const phrase = Array.from({ length: 7 }, () => WORDS[between(0, WORDS.length - 1)]).join('') + 'and so on ';
  return `<${name}>${phrase.repeat(Math.ceil(length / phrase.length))}</${name}>`;
}

const pictureUrl = `data:image/png;base64,${PICTURE}`;
const FORMS = {
  chat: {
    fields: { max_completion_tokens: MAX_OUTPUT },
    opening: [{ role: 'system', content: SYSTEM }],
    picture: (text) => [{ type: 'text', text }, { type: 'image_url', image_url: { url: pictureUrl } }],
    round: ({ choices: [{ message }] }, results) => [
      message,
      ...results.map(({ text }, i) => ({ role: 'tool', tool_call_id: message.tool_calls[i].id, content: text })),
    ],
  },
  responses: {
    fields: { instructions: SYSTEM, max_output_tokens: MAX_OUTPUT, include: ['reasoning.encrypted_content'] },
    opening: [],
    picture: (text) => [{ type: 'input_text', text }, { type: 'input_image', image_url: pictureUrl }],
    round({ output }, results, interleaved) {
      const calls = output.filter((item) => item.call_id);
      const outputs = results.map(({ text, picture }, i) => ({
        type: 'function_call_output',
        call_id: calls[i].call_id,
        output: picture ? this.picture(text) : text,
      }));
      if (!interleaved) return [...output, ...outputs];
      return output.flatMap((item) => [item, ...outputs.filter((each) => each.call_id === item.call_id)]);
    },
  },
  anthropic: {
    fields: { system: SYSTEM, max_tokens: MAX_OUTPUT },
    opening: [],
    picture: (text) => [{ type: 'text', text }, { type: 'image', source: { type: 'base64', media_type: 'image/png', data: PICTURE } }],
    round({ content }, results) {
      const calls = content.filter((block) => block.type === 'tool_use');
      const blocks = results.map(({ text, picture }, i) => ({
        type: 'tool_result',
        tool_use_id: calls[i].id,
        content: picture ? this.picture(text) : text,
      }));
      return [{ role: 'assistant', content }, ...(blocks.length > 0 ? [{ role: 'user', content: blocks }] : [])];
    },
  },
};

/** A client's conversation. Its model turns are written, and signed, as by provider. */
export class History {
  /** The messages or items of each turn after the first question. */
  turns = [];
  questions = [];
  #client;
  #provider;
  #opening;

  constructor(client, provider, task = 'How is the weather?') {
    this.#client = client;
    this.#provider = provider;
    this.#opening = [...FORMS[client].opening, { role: 'user', content: task }];
    this.questions.push(task);
  }

  ask(text, picture) {
    this.questions.push(text);
    this.turns.push([{ role: 'user', content: picture ? FORMS[this.#client].picture(text) : text }]);
    return this;
  }

  /** A model's turn, with a call for each of results ({text, picture}). */
  answer({ text, reasoning, results = [], interleaved }) {
    const calls = results.map(() => ({ name: TOOL.name, arguments: `{"city":"number ${this.turns.length}"}` }));
    const turn = { text, reasoning, calls, usage: { input: 0, cached: 0, output: 0 } };
    const whole = KINDS[this.#client].api.whole(turn, { json: this.request({}, []) }, this.#provider);
    this.turns.push(FORMS[this.#client].round(whole, results, interleaved));
    return this;
  }

  /** Rounds of a tool loop, each with one result of that length. */
  work(rounds, length) {
    for (let i = 0; i < rounds; i++) this.answer({ results: [{ text: prose(`result ${this.turns.length}`, length) }] });
    return this;
  }

  /** Answers of that length, each followed by a question. */
  chat(rounds, length) {
    for (let i = 0; i < rounds; i++) {
      this.answer({ text: prose(`answer ${this.turns.length}`, length) }).ask(`<question ${this.turns.length}>`);
    }
    return this;
  }

  request(fields, items = [...this.#opening, ...this.turns.flat()]) {
    return requestOf(this.#client, { ...FORMS[this.#client].fields, ...TOOLS[this.#client], ...fields }, items);
  }
}

/** What a model with this many characters to the token makes of what it was given. */
export function tokensOf({ parts }, density = 3.5) {
  const sizeOf = (part) => (part.url ? PICTURE_TOKENS : 4 + (part.text ?? part.arguments).length / density);
  return Math.ceil(parts.reduce((sum, part) => sum + sizeOf(part), 50));
}

const WORDINGS = {
  chat: (limit, prompt, output) =>
    `This model's maximum context length is ${limit} tokens. However, you requested ${prompt + output} tokens ` +
    `(${prompt} in the messages, ${output} in the completion).`,
  responses: (limit, prompt) => `Input tokens exceed the configured limit of ${limit} tokens. Your messages resulted in ${prompt} tokens.`,
  anthropic: (limit, prompt, output) =>
    prompt > limit
      ? `prompt is too long: ${prompt} tokens > ${limit} maximum`
      : `input length and \`max_tokens\` exceed context limit: ${prompt} + ${output} > ${limit}`,
};
export const NO_NUMBERS = () => 'Your input exceeds the context window of this model.';

/** A provider's `admit`, which refuses what does not fit in limit tokens. */
export function contextWindow(limit, { density, wording } = {}) {
  return (seen, { json }, { kind }) => {
    const prompt = tokensOf(seen, density);
    const output = kind === 'responses' ? 0 : (json.max_tokens ?? json.max_completion_tokens ?? 0);
    const message = (wording ?? WORDINGS[kind] ?? WORDINGS.chat)(limit, prompt, output);
    need(prompt + output <= limit, message, { code: 'context_length_exceeded' });
  };
}

/**
 * As startProviders, for a route that compresses, and providers with a window of limit tokens. One
 * that is named `notes` is no target: it writes the summaries, which are numbered.
 */
export async function startCompressing(t, kinds, limit, { route, targets = {}, config, ...options } = {}) {
  const targetOf = (name) => providerTarget({ name, kind: kinds[name] }, targets[name]);
  const to = Object.keys(kinds).filter((name) => name !== 'notes').map(targetOf);
  const recover = { context: 'compress', ...(kinds.notes && { summarize_with: targetOf('notes') }) };
  const mind = (_, { name, seen }) => ({ text: name === 'notes' ? `<summary ${seen.length}>` : TEXT });
  const routes = [{ path: '/', name: 'main', to, recover, ...route }];
  const started = await startProviders(t, kinds, { mind, ...options, config: { routes, ...config } });
  for (const name of Object.keys(kinds)) started[name].admit = contextWindow(limit);
  return started;
}

/** All the text that a model was given. */
export const textSeen = ({ parts }) => parts.map((part) => part.text ?? '').join('\n');
export const isMarker = (part) => part.kind === 'assistant' && part.text.startsWith('[Earlier turns were left out');
