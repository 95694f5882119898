// The program under a cap on memory and time, so that a limit that does not hold ends it.
import { NO_BREAKER } from '../../e2e/support/calls.mjs';
import { answer, runCli, startProxy, startUpstream, upstreamConfig, writeConfig } from '../../e2e/support/index.mjs';

/** Options of the harness. cpu is in seconds. */
export function capped({ cpu = 10, descriptors } = {}) {
  // A sanitizer maps terabytes, and is several times slower. glibc reserves 64 MiB for each arena.
  const caps = process.env.SANITIZE ? [`--cpu=${6 * cpu}`] : [`--cpu=${cpu}`, `--as=${2 ** 29}`];
  if (descriptors) caps.push(`--nofile=${descriptors}`);
  return { wrapper: ['prlimit', '--core=0', ...caps], env: { MALLOC_ARENA_MAX: '2' } };
}

/** A daemon with one upstream, a, at /. Resolves to {proxy, a}. */
export async function startCapped(t, { api = 'http', step = answer(), upstream, route, config, files, descriptors } = {}) {
  const a = await startUpstream(t, step);
  const file = {
    workers: 1,
    defaults: { retry: { attempts: 1 }, breaker: NO_BREAKER },
    upstreams: { a: upstreamConfig('a', a, { api, ...upstream }) },
    routes: [{ path: '/', to: ['a'], ...route }],
    ...config,
  };
  return { a, proxy: await startProxy(t, file, { files, ...capped({ descriptors }) }) };
}

/** `breakwater check` on this text, exactly. */
export const checkCapped = (t, text, files) =>
  runCli(['check', '-c', writeConfig(t, '', { ...files, 'exact.yaml': text }).replace(/config\.yaml$/, 'exact.yaml')], capped());
