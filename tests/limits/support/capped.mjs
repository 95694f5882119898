// The program under a cap on memory and time, so that a limit that does not hold ends it.
import { NO_BREAKER } from '../../e2e/support/calls.mjs';
import { answer, runCli, startProxy, startUpstream, upstreamConfig, writeConfig } from '../../e2e/support/index.mjs';

// A sanitizer maps terabytes, and is several times slower. glibc reserves 64 MiB for each arena.
const CAPS = process.env.SANITIZE ? ['--cpu=60'] : ['--cpu=10', `--as=${2 ** 29}`];
const capped = (...more) => ({ wrapper: ['prlimit', '--core=0', ...CAPS, ...more], env: { MALLOC_ARENA_MAX: '2' } });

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
  return { a, proxy: await startProxy(t, file, { files, ...(descriptors ? capped(`--nofile=${descriptors}`) : capped()) }) };
}

/** `breakwater check` on this text, exactly. */
export const checkCapped = (t, text, files) =>
  runCli(['check', '-c', writeConfig(t, '', { ...files, 'exact.yaml': text }).replace(/config\.yaml$/, 'exact.yaml')], capped());
