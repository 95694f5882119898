// Replicas in front of the same mocks, and a way to know that they have heard each other.
import assert from 'node:assert/strict';
import { upstreamConfig } from './chain.mjs';
import { until } from './lifetime.mjs';
import { startRedis, startReplicas, untilLinked } from './redis.mjs';
import { answer } from './steps.mjs';
import { startUpstream } from './upstream.mjs';

let marks = 0;

/**
 * Resolves once every replica has heard all that the others did before. A replica tells of
 * sessions last, so a new one that has come through has all the rest ahead of it.
 */
export async function untilHeard(replicas) {
  const session = `mark-${++marks}`;
  const headers = { 'breakwater-session': session, 'breakwater-tenant': 'marker' };
  for (const replica of replicas) assert.equal((await replica.request('/mark', { headers })).status, 200);
  for (const replica of replicas) {
    const calls = async () => (await replica.admin(`/sessions/${session}`)).json.calls;
    await until(async () => (await calls()) === replicas.length, 'the replicas to hear each other');
  }
}

/**
 * Starts a mock for each of scripts, a Redis, and replicas whose route tries the mocks in order,
 * once each. Resolves to {redis, replicas, config, join, NAME: mock...}; join() starts one more.
 * Options: count; server, for startRedis; upstreams and breaker, as for startChain; and config.
 */
export async function startFleet(t, scripts, { count = 2, server, upstreams: settings, breaker, config: more } = {}) {
  const redis = await startRedis(t, server);
  const mocks = {};
  const upstreams = { mark: upstreamConfig('mark', await startUpstream(t, answer()), { api: 'http' }) };
  for (const [name, steps] of Object.entries(scripts)) {
    mocks[name] = await startUpstream(t, steps);
    upstreams[name] = upstreamConfig(name, mocks[name], settings?.[name]);
  }
  const config = {
    workers: 1,
    defaults: { retry: { attempts: 1 }, breaker },
    upstreams,
    routes: [{ path: '/mark', to: ['mark'] }, { path: '/', name: 'main', to: Object.keys(scripts) }],
    ...more,
    ...(more?.tenants && { tenants: { marker: {}, ...more.tenants } }),
    redis: { url: redis.url },
  };
  const start = async (howMany) => {
    const replicas = await startReplicas(t, redis, howMany, config);
    if (!server?.down) await untilLinked(replicas);
    return replicas;
  };
  return { redis, config, replicas: await start(count), join: async () => (await start(1))[0], ...mocks };
}
