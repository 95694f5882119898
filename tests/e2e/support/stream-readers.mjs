// Every way in which an application reads a stream. Each reader is (proxy, model, onText), and
// rejects when its SDK tells the application of an error.
import { CLIENT_KEY } from './clients.mjs';
import { sampleRequest } from './samples.mjs';
import { ARRAY } from './streams.mjs';

const bodyOf = (dialect, model, stream = true) => sampleRequest(dialect, { model, stream }).body;

const iterating = (open, textOf) => async (proxy, model, onText) => {
  for await (const event of await open(proxy, model)) onText(textOf(event) ?? '');
};

const throughAi = (modelOf) => async (proxy, model, onText) => {
  const { streamText } = await import('ai');
  const errors = [];
  const result = streamText({
    model: await modelOf({ baseURL: `${proxy.url}/v1`, apiKey: CLIENT_KEY }, model),
    prompt: 'Say hello.',
    maxOutputTokens: 64,
    maxRetries: 0,
    onError: ({ error }) => void errors.push(error),
  });
  for await (const text of result.textStream) onText(text);
  if (errors.length > 0) throw errors[0];
};

globalThis.AI_SDK_LOG_WARNINGS = false;
const aiOpenai = (kind) =>
  throughAi(async (settings, model) => (await import('@ai-sdk/openai')).createOpenAI(settings)[kind](model));

export const READERS = {
  chat: {
    iteration: iterating(
      async (proxy, model) => (await proxy.openai()).chat.completions.create(bodyOf('chat', model)),
      (chunk) => chunk.choices[0]?.delta.content,
    ),
    helper: async (proxy, model, onText) =>
      (await proxy.openai()).chat.completions.stream(bodyOf('chat', model)).on('content', onText).finalChatCompletion(),
    ai: aiOpenai('chat'),
  },
  completions: {
    iteration: iterating(
      async (proxy, model) => (await proxy.openai()).completions.create(bodyOf('completions', model)),
      (chunk) => chunk.choices[0]?.text,
    ),
    ai: aiOpenai('completion'),
  },
  responses: {
    iteration: iterating(
      async (proxy, model) => (await proxy.openai()).responses.create(bodyOf('responses', model)),
      (event) => event.delta,
    ),
    helper: async (proxy, model, onText) =>
      (await proxy.openai()).responses
        .stream(bodyOf('responses', model))
        .on('response.output_text.delta', ({ delta }) => onText(delta))
        .finalResponse(),
    ai: aiOpenai('responses'),
  },
  anthropic: {
    iteration: iterating(
      async (proxy, model) => (await proxy.anthropic()).messages.create(bodyOf('anthropic', model)),
      (event) => event.delta?.text,
    ),
    helper: async (proxy, model, onText) =>
      (await proxy.anthropic()).messages.stream(bodyOf('anthropic', model, false)).on('text', onText).finalMessage(),
    ai: throughAi(async (settings, model) => (await import('@ai-sdk/anthropic')).createAnthropic(settings)(model)),
  },
  gemini: {
    iteration: iterating(
      async (proxy, model) => (await proxy.gemini()).models.generateContentStream({ model, contents: 'Say hello.' }),
      (chunk) => chunk.text,
    ),
    helper: iterating(
      async (proxy, model) => (await proxy.gemini()).chats.create({ model }).sendMessageStream({ message: 'Say hello.' }),
      (chunk) => chunk.text,
    ),
    ai: throughAi(async (settings, model) =>
      (await import('@ai-sdk/google')).createGoogleGenerativeAI({ ...settings, baseURL: `${settings.baseURL}beta` })(model),
    ),
  },
  // No SDK for Node asks for the array, so this is a client that parses what it got, cut or not.
  [ARRAY.name]: {
    async 'JSON.parse'(proxy, model, onText) {
      const { path, body } = ARRAY.request({ model });
      const incoming = await proxy.open(path, { body });
      let text = '';
      let told = 0;
      incoming.setEncoding('utf8').on('data', (piece) => {
        const texts = [...(text += piece).matchAll(/"text":"([^"]*)"/g)];
        for (const [, each] of texts.slice(told)) onText(each);
        told = texts.length;
      });
      await new Promise((resolve) => incoming.on('close', resolve));
      if (!Array.isArray(JSON.parse(text))) throw new Error(text);
    },
  },
};

/** Resolves to {text, error}. onText is called whenever there is more text. */
export async function readWith(reader, proxy, model, onText) {
  const read = { text: '', error: undefined };
  try {
    await reader(proxy, model, (piece) => {
      read.text += piece;
      onText?.(read.text);
    });
  } catch (error) {
    read.error = error;
  }
  return read;
}
