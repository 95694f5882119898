// Mock providers that refuse what the real ones are documented to refuse, and sign their reasoning.
// They share no code with the translator, so they can judge it.
import { keyOf } from '../chain.mjs';
import { startProxy } from '../proxy.mjs';
import { TEXT, sampleError } from '../samples.mjs';
import { reply, stream } from '../steps.mjs';
import { startUpstream } from '../upstream.mjs';
import * as anthropic from './anthropic.mjs';
import * as chat from './chat.mjs';
import * as responses from './responses.mjs';
import { Refusal, need, seal } from './rules.mjs';

const CHAT_PATH = '/v1/chat/completions';

/** Each kind's API, the one path that it serves, a model, and its settings as an upstream. */
export const KINDS = {
  chat: { api: chat, path: CHAT_PATH, model: 'gpt-5', upstream: { api: 'openai-chat' } },
  responses: { api: responses, path: '/v1/responses', model: 'gpt-5', upstream: { api: 'openai' } },
  anthropic: { api: anthropic, path: '/v1/messages', model: 'claude-opus-5', upstream: { api: 'anthropic' } },
  gemini: { api: chat, path: '/v1beta/openai/chat/completions', model: 'gemini-3-pro', upstream: { preset: 'gemini' } },
  mistral: { api: chat, path: CHAT_PATH, model: 'mistral-large-latest', upstream: { preset: 'mistral' } },
  deepseek: { api: chat, path: CHAT_PATH, model: 'deepseek-reasoner', upstream: { preset: 'deepseek' } },
};

/** What every answer counts. input includes cached. */
export const TOKENS = { input: 120, cached: 100, output: 30 };

function checkAccess({ path, headers }, { kind, name }) {
  need(path === KINDS[kind].path, `Invalid URL (POST ${path})`, { status: 404 });
  const key = (kind === 'anthropic' && headers['x-api-key']) || headers.authorization?.replace('Bearer ', '');
  need(key === keyOf(name), 'Incorrect API key provided.', { status: 401, code: 'invalid_api_key' });
  need(headers['content-type']?.startsWith('application/json'), 'The body must be JSON.');
}

function refuse({ status, message, code, details }, kind) {
  const body = sampleError(kind, status, { message, code });
  Object.assign(body.error, { details });
  return reply(status, kind === 'gemini' ? [body] : body);
}

function serve(provider, request) {
  const { api } = KINDS[provider.kind];
  let seen;
  try {
    checkAccess(request, provider);
    seen = api.read(request, provider);
    provider.admit?.(seen, request, provider);
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    provider.refusals.push(error.message);
    return refuse(error, provider.kind);
  }
  provider.seen.push(seen);
  const turn = { calls: [], usage: TOKENS, ...provider.mind(seen, provider) };
  const answer = api.whole(turn, request, provider);
  if (!request.stream || turn.ignoresStream) return reply(200, answer);
  const events = api.events(answer, request, provider);
  return turn.send?.(events) ?? stream([...events.opening, ...events.content, ...events.closing]);
}

/**
 * Starts a mock upstream (see upstream.mjs) of one of the KINDS. It also has:
 *
 *   seen      for each accepted request {parts, tools}: what its model was given, alike for every API.
 *             A part is {kind, text, url, id, name, arguments}, and its kind is system, user, assistant,
 *             reasoning, call, result, image or document. Only reasoning that it signed gets this far.
 *   refusals  the message of each refusal
 *   thoughts  the reasoning that it has given out, as `seen` would show it
 *   mind      (seen, provider) => the answer: {text, refusal, reasoning, calls: [{name, arguments, id}],
 *             finish: 'length' | 'filter', model, ignoresStream}, and send, which may turn a stream's
 *             {opening, content, closing} into a step
 *   admit     optional, (seen, request, provider) => nothing: one more check of a valid request
 *   step      the step that does all this, for use in a script
 */
export async function startProvider(t, name, kind, mind = () => ({ text: TEXT })) {
  let ids = 0;
  const step = (request, response) => serve(provider, request)(request, response);
  const provider = Object.assign(await startUpstream(t, step), {
    name,
    kind,
    mind,
    step,
    account: name,
    seen: [],
    refusals: [],
    thoughts: [],
    stored: new Map(),
    newId: (prefix, length) => prefix + Buffer.from(seal(name, String(ids++))).toString('hex').slice(0, length),
  });
  return provider;
}

/** A provider's entry under `upstreams`. base is the path of its url. */
export function providerConfig({ name, kind, url }, { base = kind === 'gemini' ? '' : '/v1', ...settings } = {}) {
  return { url: url + base, key: keyOf(name), ...KINDS[kind].upstream, ...settings };
}

/** A provider's entry under `to`. An OpenAI upstream serves two APIs, so the path says which. */
export function providerTarget({ name, kind }, settings) {
  return { upstream: name, model: KINDS[kind].model, ...(kind === 'responses' && { path: '/responses' }), ...settings };
}

/**
 * Starts a provider for each entry of kinds ({name: kind}), and a proxy whose one route tries each
 * once, in that order. Resolves to {proxy, NAME: provider...}. Options: mind; upstreams and targets
 * ({name: settings}); defaults and config, more settings of the file.
 */
export async function startProviders(t, kinds, { mind, upstreams, targets, defaults, config } = {}) {
  const providers = {};
  for (const [name, kind] of Object.entries(kinds)) providers[name] = await startProvider(t, name, kind, mind);
  const all = Object.values(providers);
  const proxy = await startProxy(t, {
    defaults: { retry: { attempts: 1, base_delay: '5ms' }, breaker: { failures: 1000, failure_rate: '100%' }, ...defaults },
    upstreams: Object.fromEntries(all.map((each) => [each.name, providerConfig(each, upstreams?.[each.name])])),
    routes: [{ path: '/', name: 'main', to: all.map((each) => providerTarget(each, targets?.[each.name])) }],
    ...config,
  });
  return { proxy, ...providers };
}
