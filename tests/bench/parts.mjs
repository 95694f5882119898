// @ts-check
// What is measured, and the target for each figure. docs/performance.md gives the method.
import { compression } from './compression.mjs';
import { smallCall, streamedCall, translatedCall, translatedStream } from './exchanges.mjs';
import { fleet } from './fleet.mjs';
import { keyed, keyedMillion } from './keyed.mjs';
import { median, medians } from './medians.mjs';
import { mixed } from './mixed.mjs';
import { OVERLOAD_PARTS } from './overload.mjs';
import { openFileLimit } from './processes.mjs';
import { tasks } from './tasks.mjs';
import { scrape } from './scrape.mjs';
import { tracing } from './tracing.mjs';

/**
 * @typedef {import('./rig.mjs').Rig} Rig
 * @typedef {import('./rig.mjs').Proxy} Proxy
 * @typedef {import('./rig.mjs').Job} Job
 * @typedef {import('./rig.mjs').Load} Load
 *
 * @typedef {object} Figure
 * @property {string} name
 * @property {string} unit
 * @property {number} value Breakwater's
 * @property {number} [nginx]
 * @property {{value: number, name: string}} [base] what the ratio is to, if not to nginx
 * @property {number} [atMost] a target for the value
 * @property {number} [atLeast] the same, from below
 * @property {number} [ratioAtMost] a target for the ratio
 *
 * @typedef {(rig: Rig, rounds: number) => Promise<Figure[]>} Part
 */

const KINDS = /** @type {const} */ (['nginx', 'breakwater']);
const SMALL_CALLS = { connections: 32, calls: 30_000 };
const OPEN_STREAMS = 5000;
const KB = 1000;
const MB = 1000 * KB;

/** Both proxies, with their connections open and their first allocations made. @param {Rig} rig */
async function startWarm(rig) {
  const job = rig.prepare(smallCall());
  const proxies = [];
  for (const kind of KINDS) {
    const proxy = await rig.start(kind);
    await rig.load(proxy, job, { ...SMALL_CALLS, calls: 2000 }).reach('done');
    proxies.push(proxy);
  }
  return proxies;
}

/** @param {Rig} rig @param {Proxy} proxy @param {Job} job @param {Load & {calls: number}} load */
async function cpuPerCall(rig, proxy, job, load) {
  const before = proxy.program.cpuMicroseconds();
  await rig.load(proxy, job, load).reach('done');
  return (proxy.program.cpuMicroseconds() - before) / load.calls;
}

/**
 * Counts only while all streams are open, which leaves out what it costs to start and end them.
 * @param {Rig} rig @param {Proxy} proxy @param {Job} job
 */
async function cpuPerEvent(rig, proxy, job) {
  const client = rig.load(proxy, job, { connections: 1000, rampMs: 500 });
  const open = await client.reach('open');
  const before = proxy.program.cpuMicroseconds();
  const closing = await client.reach('closing');
  const spent = proxy.program.cpuMicroseconds() - before;
  await client.reach('done');
  return spent / (closing.events - open.events);
}

/** @type {Part} */
async function start(rig, rounds) {
  const job = rig.prepare(smallCall());
  /** @type {Record<string, number[]>} */
  const resident = { nginx: [], breakwater: [] };
  const [nginx, value] = await medians(rounds, KINDS, async (kind) => {
    const proxy = await rig.start(kind);
    await job.callOnce(proxy);
    const took = performance.now() - proxy.launchedAt;
    resident[kind].push(proxy.program.residentBytes() / MB);
    await proxy.program.stop();
    return took;
  });
  const idle = { nginx: median(resident.nginx), value: median(resident.breakwater) };
  return [
    { name: 'From start to the first answer', unit: 'ms', nginx, value, atMost: 100 },
    { name: 'Resident when idle', unit: 'MB', ...idle, atMost: 20 },
  ];
}

/** @type {Part} */
async function calls(rig, rounds) {
  const job = rig.prepare(smallCall());
  const proxies = await startWarm(rig);
  const [nginx, value] = await medians(rounds, proxies, (proxy) => cpuPerCall(rig, proxy, job, SMALL_CALLS));
  return [{ name: 'CPU per 1 kB call', unit: 'µs', nginx, value, ratioAtMost: 3 }];
}

/** @type {Part} */
async function crowd(rig, rounds) {
  if (openFileLimit() < 2.2 * OPEN_STREAMS)
    throw new Error(`This part needs ${Math.round(2.2 * OPEN_STREAMS)} open files: raise \`ulimit -Hn\`.`);
  const job = rig.prepare(smallCall());
  const quiet = rig.prepare(streamedCall(2), { 'X-Hold-After': 2 });
  const [, empty] = await startWarm(rig);
  const crowded = await startWarm(rig);
  const clients = [];
  const perStream = [];
  for (const proxy of crowded) {
    const before = proxy.program.residentBytes();
    const client = rig.load(proxy, quiet, { connections: OPEN_STREAMS, rampMs: 2000 });
    await client.reach('open');
    perStream.push((proxy.program.residentBytes() - before) / OPEN_STREAMS / KB);
    clients.push(client);
  }
  const [alone, nginx, value] = await medians(rounds, [empty, ...crowded], (proxy) =>
    cpuPerCall(rig, proxy, job, SMALL_CALLS),
  );
  rig.releaseStreams();
  for (const client of clients) await client.reach('done');
  const base = { value: alone, name: 'none open' };
  return [
    { name: 'CPU per 1 kB call, 5,000 streams open', unit: 'µs', nginx, value, base, ratioAtMost: 1.5 },
    { name: 'Memory per open stream', unit: 'kB', nginx: perStream[0], value: perStream[1], atMost: 32 },
  ];
}

const EVENT_COUNT = 60;
const EVENT_PACE = { 'X-Interval-Ms': 50 };

/** @type {Part} */
async function events(rig, rounds) {
  const job = rig.prepare(streamedCall(EVENT_COUNT), EVENT_PACE);
  const proxies = await startWarm(rig);
  const [nginx, value] = await medians(rounds, proxies, (proxy) => cpuPerEvent(rig, proxy, job));
  return [{ name: 'CPU per relayed event', unit: 'µs', nginx, value, ratioAtMost: 1.6 }];
}

/** What a healthy stream pays on a route that would resume it. @type {Part} */
async function resumable(rig, rounds) {
  const job = rig.prepare(streamedCall(EVENT_COUNT), EVENT_PACE);
  const proxies = [];
  for (const action of ['error', 'resume'])
    proxies.push(await rig.start('breakwater', undefined, { defaults: { retry: { attempts: 1 }, stream: { on_cut: action } } }));
  const [plain, value] = await medians(rounds, proxies, (proxy) => cpuPerEvent(rig, proxy, job));
  return [{ name: 'CPU per event with on_cut: resume', unit: 'µs', value, base: { value: plain, name: 'relayed' } }];
}

/** @type {Part} */
async function long(rig, rounds) {
  const jobs = [2000, 200_000].map((count) => rig.prepare(streamedCall(count)));
  const [short, value] = await medians(rounds, jobs, async (job) => {
    const proxy = await rig.start('breakwater');
    await rig.load(proxy, job, { connections: 4 }).reach('done');
    const peak = proxy.program.peakResidentBytes();
    await proxy.program.stop();
    return peak / MB;
  });
  const base = { value: short, name: 'the short ones' };
  return [{ name: 'Peak resident, streams 100× longer', unit: 'MB', value, base, ratioAtMost: 1.05 }];
}

const DIRECTIONS = /** @type {const} */ ([
  ['chat', 'chat to Anthropic'],
  ['anthropic', 'Anthropic to chat'],
]);

/** @type {Part} */
async function translatedRequests(rig, rounds) {
  const sizes = [200 * KB, 2 * MB, 20 * MB];
  const figures = [];
  for (const [client, direction] of DIRECTIONS) {
    const proxy = await rig.start('breakwater');
    const subjects = [];
    for (const size of sizes)
      subjects.push({ job: rig.prepare(await translatedCall(rig, client, size)), calls: (20 * MB) / size });
    const [small, ...larger] = await medians(rounds, subjects, ({ job, calls }) =>
      cpuPerCall(rig, proxy, job, { calls }),
    );
    figures.push({ name: `CPU per 200 kB request, ${direction}`, unit: 'ms', value: small / 1000 });
    for (const [i, time] of larger.entries()) {
      const size = sizes[i + 1];
      const base = { value: ((small / 1000) * size) / sizes[0], name: 'linear' };
      figures.push({ name: `  the same at ${size / MB} MB`, unit: 'ms', value: time / 1000, base, ratioAtMost: 2 });
    }
  }
  return figures;
}

/** @type {Part} */
async function translatedEvents(rig, rounds) {
  const job = rig.prepare(await translatedStream(rig, EVENT_COUNT), EVENT_PACE);
  const relayed = rig.prepare(streamedCall(EVENT_COUNT), EVENT_PACE);
  const proxy = await rig.start('breakwater');
  const [plain, value] = await medians(rounds, [relayed, job], (each) => cpuPerEvent(rig, proxy, each));
  return [{ name: 'CPU per translated event', unit: 'µs', value, base: { value: plain, name: 'relayed' } }];
}

/** @type {Part} */
async function stall(rig, rounds) {
  const large = rig.prepare(await translatedCall(rig, 'chat', 20 * MB));
  const small = rig.prepare(smallCall());
  const ticking = rig.prepare(streamedCall(20_000), { 'X-Interval-Ms': 2 });
  const proxy = await rig.start('breakwater');
  const loads = [
    { job: small, calls: 1000 },
    { job: large, calls: 2 },
  ];
  const [usual, value] = await medians(rounds, loads, async ({ job, calls }) => {
    const witness = rig.load(proxy, ticking);
    await witness.reach('open');
    await rig.load(proxy, job, { calls }).reach('done');
    rig.releaseStreams();
    return (await witness.reach('done')).longestGapMs;
  });
  return [
    { name: 'Longest gap in a stream, beside small calls', unit: 'ms', value: usual },
    { name: '  beside a 20 MB translation', unit: 'ms', value, atMost: 50 },
  ];
}

/** @type {Record<string, Part>} */
export const PARTS = {
  start,
  calls,
  crowd,
  events,
  resumable,
  long,
  'translated-requests': translatedRequests,
  'translated-events': translatedEvents,
  stall,
  compression,
  keyed,
  'keyed-million': keyedMillion,
  ...OVERLOAD_PARTS,
  fleet,
  scrape,
  tracing,
  tasks,
  mixed: mixed(100_000),
};
