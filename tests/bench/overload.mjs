// @ts-check
// Throttles, the retry budget, fair queues and hedges in real time. Each is one run, not a median.
import { until } from '../e2e/support/index.mjs';
import { CHAT_PATH, adminPage, atRate, call, respond, upstream } from './traffic.mjs';

/**
 * @typedef {import('./parts.mjs').Part} Part
 * @typedef {import('./rig.mjs').Rig} Rig
 * @typedef {import('./traffic.mjs').Result} Result
 */

/** @param {number} part @param {number} whole */
const percent = (part, whole) => (100 * part) / whole;

/** @param {Result[]} results */
const percentServed = (results) => percent(results.filter(({ status }) => status === 200).length, results.length);

/** A finished call's waits. @param {{adminPort: number}} proxy @param {Result} result @returns {Promise<{latency_ms: number}[]>} */
async function waitsOf(proxy, { id }) {
  const page = await until(async () => {
    const { status, text } = await adminPage(proxy, `/requests/${id}`);
    return status === 200 && text;
  });
  return JSON.parse(page).timeline.filter((/** @type {{kind: string}} */ step) => step.kind === 'wait');
}

const LIMIT = { perSecond: 50, seconds: 20, answerMs: 100 };

/** It takes so many calls in each second, and rounds its reset up to a whole one. @param {Rig} rig */
async function limitedProvider(rig) {
  /** @type {number[]} */
  const taken = [];
  const counts = { taken, attempts: 0, refusals: 0 };
  let began = 0;
  const entry = await upstream(rig, (_request, response) => {
    began ||= performance.now();
    const second = Math.floor((performance.now() - began) / 1000);
    taken[second] ??= 0;
    const fits = taken[second] < LIMIT.perSecond;
    counts.attempts++;
    if (fits) taken[second]++;
    else counts.refusals++;
    response.setHeader('x-ratelimit-limit-requests', LIMIT.perSecond);
    response.setHeader('x-ratelimit-remaining-requests', LIMIT.perSecond - taken[second]);
    response.setHeader('x-ratelimit-reset-requests', '1s');
    if (fits) setTimeout(respond, LIMIT.answerMs, response, 200);
    else respond(response, 429);
  });
  return { entry, counts };
}

/** @type {Part} */
async function limit(rig) {
  const figures = [];
  const spare = await upstream(rig, (_request, response) => respond(response, 200));
  for (const hasFallback of [false, true]) {
    const { entry, counts } = await limitedProvider(rig);
    const proxy = await rig.startWith({
      // So that the backlog of a run with no fallback is soon over.
      defaults: { retry: { max_retry_after: '3s' } },
      upstreams: { limited: entry, spare },
      routes: [{ path: '/v1', to: hasFallback ? ['limited', 'spare'] : ['limited'] }],
    });
    let undelayed = 0;
    const results = await atRate(3 * LIMIT.perSecond, LIMIT.seconds, async () => {
      const result = await call(proxy.port, `/v1${CHAT_PATH}`);
      if (hasFallback && result.status === 200 && (await waitsOf(proxy, result)).length === 0) undelayed++;
      return result;
    });
    const used = counts.taken.slice(0, LIMIT.seconds).reduce((sum, count) => sum + count);
    figures.push(
      {
        name: `3× a limit, ${hasFallback ? 'a' : 'no'} fallback: limit used`,
        unit: '%', value: percent(used, LIMIT.perSecond * LIMIT.seconds), atLeast: 90,
      },
      { name: '  attempts that met no 429', unit: '%', value: 100 - percent(counts.refusals, counts.attempts), atLeast: 99 },
    );
    if (hasFallback)
      figures.push({ name: '  calls served with no wait', unit: '%', value: percent(undelayed, results.length), atLeast: 100 });
  }
  return figures;
}

/** @type {Part} */
async function outage(rig) {
  let attempts = 0;
  const down = await upstream(rig, (_request, response) => {
    attempts++;
    respond(response, 503);
  }, { breaker: { failures: 1_000_000, failure_rate: '100%' } });
  const proxy = await rig.startWith({ upstreams: { down }, routes: [{ path: '/v1', to: ['down'] }] });
  const { length } = await atRate(200, 20, () => call(proxy.port, `/v1${CHAT_PATH}`));
  if (attempts <= length) throw new Error('Nothing was retried, so the retry budget was not measured.');
  return [{ name: 'Attempts for 100 calls in a total outage', unit: '', value: percent(attempts, length), atMost: 130 }];
}

/** @type {Part} */
async function flood(rig) {
  const slots = 4;
  const answerMs = 500;
  const seconds = 10;
  const fairPerSecond = (slots * 1000) / answerMs / 2;
  let running = 0;
  let longestSlotMs = 0;
  const narrow = await upstream(rig, (_request, response) => {
    if (running >= slots) return respond(response, 400);
    const began = performance.now();
    running++;
    setTimeout(() => {
      running--;
      longestSlotMs = Math.max(longestSlotMs, performance.now() - began);
      respond(response, 200);
    }, answerMs);
  }, { bulkhead: { concurrency: slots, queue: 20 } });
  const proxy = await rig.startWith({
    workers: 2, tenants: { loud: {}, quiet: {} }, upstreams: { narrow }, routes: [{ path: '/v1', to: ['narrow'] }],
  });
  /** @param {string} tenant */
  const callAs = (tenant) => call(proxy.port, `/v1${CHAT_PATH}`, { headers: { 'breakwater-tenant': tenant } });
  let longestWaitMs = 0;
  const [loud, quiet] = await Promise.all([
    atRate(100 * fairPerSecond, seconds, () => callAs('loud')),
    atRate(1.7, seconds, async () => {
      const result = await callAs('quiet');
      const waits = await waitsOf(proxy, result);
      longestWaitMs = Math.max(longestWaitMs, waits.reduce((sum, wait) => sum + wait.latency_ms, 0));
      return result;
    }),
  ]);
  if (loud.some(({ status }) => status === 400)) throw new Error('The upstream got more calls at once than it has slots.');
  const base = { value: longestSlotMs, name: 'one slot' };
  return [
    { name: 'A quiet tenant beside a 100× flood: served', unit: '%', value: percentServed(quiet), atLeast: 100 },
    { name: '  its longest wait', unit: 'ms', value: longestWaitMs, base, ratioAtMost: 1 },
  ];
}

/** @type {Part} */
async function hedge(rig) {
  const usualMs = 50;
  let attempts = 0;
  /** @param {{count: number}} seen */
  const slowTail = (seen) => upstream(rig, (_request, response) => {
    attempts++;
    const ms = usualMs * (0.8 + 0.4 * Math.random());
    setTimeout(respond, ++seen.count % 50 === 0 ? 20 * ms : ms, response, 200);
  });
  const proxy = await rig.startWith({
    upstreams: { a: await slowTail({ count: 0 }), b: await slowTail({ count: 0 }) },
    routes: [{ path: '/plain', to: ['a', 'b'] }, { path: '/hedged', to: ['a', 'b'], hedge: 'auto' }],
  });
  /** @param {string} route */
  async function measure(route) {
    attempts = 0;
    const results = await atRate(200, 10, () => call(proxy.port, route + CHAT_PATH));
    if (percentServed(results) < 100) throw new Error(`Calls to ${route} failed.`);
    const times = results.map(({ ms }) => ms).sort((a, b) => a - b);
    return { p99: times[Math.floor(times.length * 0.99)], load: percent(attempts, results.length) };
  }
  // First, so that it starts with no samples.
  const hedged = await measure('/hedged');
  const base = { value: (await measure('/plain')).p99, name: 'unhedged' };
  return [
    { name: 'p99 with hedge: auto, 2% of answers 20× slow', unit: 'ms', value: hedged.p99, base, ratioAtMost: 0.2 },
    { name: '  attempts for 100 calls', unit: '', value: hedged.load, atMost: 110 },
  ];
}

export const OVERLOAD_PARTS = { limit, outage, flood, hedge };
