// The usual stage for a test: mocks in a row behind one route.
import { certificates } from './certificates.mjs';
import { startProxy } from './proxy.mjs';
import { startUpstream } from './upstream.mjs';

/** In place of steps: the mock refuses connections until its start() is called. */
export const DOWN = Symbol('down');

/** The key that upstreamConfig() gives an upstream. */
export const keyOf = (name) => `dummy-key-of-${name}-0123456789`;

const BASE_PATHS = { gemini: '/v1beta', http: '' };

/** A mock's entry under `upstreams`. With `key: undefined` in settings it has no key. */
export function upstreamConfig(name, mock, { api = 'openai', ...settings } = {}) {
  return {
    url: mock.url + (BASE_PATHS[api] ?? '/v1'),
    api,
    key: keyOf(name),
    ...(mock.tls && { tls: { ca: certificates().ca } }),
    ...settings,
  };
}

/**
 * Starts a mock for each entry of scripts ({name: steps}), and a proxy whose one route, at /, tries
 * them in that order. Resolves to {proxy, NAME: mock...}. Backoff is cut to milliseconds.
 *
 * Options: api, of every upstream; tls, on both sides; timeouts, retry, breaker and stream, which
 * go under `defaults`; upstreams and targets ({name: settings}); route and config, more settings
 * of the route and of the file; env and files, as for startProxy.
 */
export async function startChain(t, scripts, options = {}) {
  const { api, tls, timeouts, retry, breaker, stream, route, config, env, files } = options;
  const mocks = {};
  const upstreams = {};
  for (const [name, steps] of Object.entries(scripts)) {
    mocks[name] = await startUpstream(t, steps === DOWN ? undefined : steps, { tls });
    if (steps === DOWN) await mocks[name].stop();
    upstreams[name] = upstreamConfig(name, mocks[name], { api, ...options.upstreams?.[name] });
  }
  const to = Object.keys(scripts).map((name) => ({ upstream: name, ...options.targets?.[name] }));
  const file = {
    ...(tls && { tls: certificates().server }),
    defaults: { timeouts, retry: { base_delay: '5ms', ...retry }, breaker, stream },
    upstreams,
    routes: [{ path: '/', name: 'main', to, ...route }],
    ...config,
  };
  return { proxy: await startProxy(t, file, { env, files }), ...mocks };
}
