// @ts-check
// What Prometheus and the dashboard ask of a daemon with 500 upstreams, each of which has had calls.
import { answer, failure, openRequest, startProxy, startUpstream, upstreamConfig } from '../e2e/support/index.mjs';
import { medians } from './medians.mjs';

const UPSTREAMS = 500;

/** @type {import('./parts.mjs').Part} */
export async function scrape(rig, rounds) {
  const [well, ill] = [await startUpstream(rig, answer()), await startUpstream(rig, failure(503))];
  const names = Array.from({ length: UPSTREAMS }, (_, i) => `upstream-${i}`);
  const proxy = await startProxy(rig, {
    defaults: { retry: { attempts: 1 } },
    upstreams: Object.fromEntries(names.map((name, i) => [name, upstreamConfig(name, i % 2 ? well : ill)])),
    routes: names.map((name, i) => ({ path: `/${name}`, to: [name, names[(i + 1) % UPSTREAMS]] })),
  });
  const body = { model: 'test-model', messages: [{ role: 'user', content: 'Hello.' }] };
  for (const name of [...names, ...names, ...names, ...names]) await proxy.request(`/${name}/chat/completions`, { body });

  const [metrics, status, history] = await medians(10 * rounds, ['/metrics', '/status', '/history'], async (path) => {
    const began = performance.now();
    const chunks = [];
    for await (const chunk of await openRequest(/** @type {any} */ (proxy).adminUrl, path)) chunks.push(chunk);
    const tookMs = performance.now() - began;
    if (!Buffer.concat(chunks).includes(`"${names.at(-1)}"`)) throw new Error(`${path} lacks the last upstream.`);
    return tookMs;
  });
  return [
    { name: 'A scrape with 500 upstreams and routes', unit: 'ms', value: metrics, atMost: 50 },
    { name: '  /status', unit: 'ms', value: status },
    { name: '  /history', unit: 'ms', value: history },
  ];
}
