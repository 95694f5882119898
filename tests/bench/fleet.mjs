// @ts-check
// Three replicas and a real Redis: how soon they agree, how far they overspend, and what it costs.
import { USAGE, sleep, until } from '../e2e/support/index.mjs';
import { startRedis } from '../e2e/support/redis.mjs';
import { cpuPerSmallCall } from './costs.mjs';
import { smallCall } from './exchanges.mjs';
import { CHAT_PATH, adminPage, atRate, call, respond, upstream } from './traffic.mjs';

/**
 * @typedef {import('./parts.mjs').Figure} Figure
 * @typedef {import('./rig.mjs').Rig} Rig
 * @typedef {{adminPort: number}} Replica
 */

const OPENINGS = 20;
const CALLS_IN_BUDGET = 1000;
const CALLS_A_SECOND = 100;

/** @param {Replica} replica */
const statusOf = async (replica) => JSON.parse((await adminPage(replica, '/status')).text);

/** @param {Rig} rig @param {object} settings */
async function startThree(rig, settings) {
  const { url } = await startRedis(rig);
  const replicas = await Promise.all([1, 2, 3].map(() => rig.startWith({ workers: 1, redis: { url }, ...settings })));
  for (const replica of replicas) await until(async () => (await statusOf(replica)).redis.replicas === 3);
  return replicas;
}

/** Under other traffic, since a replica that has been quiet tells at once. @param {Rig} rig @returns {Promise<Figure>} */
async function spread(rig) {
  const replicas = await startThree(rig, {
    defaults: { retry: { attempts: 1 }, breaker: { failures: 1 } },
    upstreams: {
      bad: await upstream(rig, (_request, response) => respond(response, 503)),
      good: await upstream(rig, (_request, response) => respond(response, 200)),
    },
    routes: [{ path: '/bad', to: ['bad'] }, { path: '/', to: ['good'] }],
  });
  let turn = 0;
  const traffic = atRate(200, 4, () => call(replicas[turn++ % 3].port, CHAT_PATH));
  const delays = [];
  for (let i = 0; i < OPENINGS; i++) {
    const model = `model-${i}`;
    const began = performance.now();
    await call(replicas[i % 3].port, `/bad${CHAT_PATH}`, { body: JSON.stringify({ model, messages: [] }) });
    await Promise.all(replicas.map((replica) =>
      until(async () => (await statusOf(replica)).upstreams.bad.models[model]?.breaker.state === 'open')));
    delays.push(performance.now() - began);
    await sleep(100);
  }
  await traffic;
  return { name: `A breaker open on all 3, the worst of ${OPENINGS}`, unit: 'ms', value: Math.max(...delays), atMost: 250 };
}

/** @param {Rig} rig @param {number} answerMs @returns {Promise<Figure>} */
async function overspending(rig, answerMs) {
  let served = 0;
  const provider = await upstream(rig, (_request, response) => {
    served++;
    setTimeout(respond, answerMs, response, 200);
  });
  const replicas = await startThree(rig, {
    upstreams: { provider },
    routes: [{ path: '/', to: ['provider'] }],
    tenants: { default: { tokens_per_day: CALLS_IN_BUDGET * (USAGE.input + USAGE.output) } },
  });
  let turn = 0;
  await atRate(CALLS_A_SECOND, (1.3 * CALLS_IN_BUDGET) / CALLS_A_SECOND, () => call(replicas[turn++ % 3].port, CHAT_PATH));
  const name = `A shared budget spent, answers in ${answerMs} ms`;
  return { name, unit: '%', value: (100 * served) / CALLS_IN_BUDGET, atLeast: 100, atMost: 104.9 };
}

/** @param {Rig} rig @param {number} rounds @returns {Promise<Figure>} */
async function cost(rig, rounds) {
  const { url } = await startRedis(rig);
  const job = rig.prepare(smallCall());
  const proxies = [await rig.start('breakwater'), await rig.start('breakwater', undefined, { redis: { url } })];
  const [alone, value] = await cpuPerSmallCall(rig, rounds, proxies, job);
  return { name: 'CPU per 1 kB call, in a fleet', unit: 'µs', value, base: { value: alone, name: 'alone' } };
}

/** @type {import('./parts.mjs').Part} */
export async function fleet(rig, rounds) {
  return [await cost(rig, rounds), await spread(rig), await overspending(rig, 20), await overspending(rig, 500)];
}
