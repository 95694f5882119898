// @ts-check
// What is measured, and the target for each figure. docs/performance.md gives the method.
import { compression } from './compression.mjs';
import { EVENT_COUNT, EVENT_PACE, KB, KINDS, LARGE_CALLS, MB, SMALL_CALLS, cpuPerCall, cpuPerEvent, cpuPerSmallCall } from './costs.mjs';
import { largeCall, smallCall, streamedCall, translatedCall, translatedStream } from './exchanges.mjs';
import { fleet } from './fleet.mjs';
import { gateways } from './gateways.mjs';
import { keyed, keyedMillion } from './keyed.mjs';
import { median, medians } from './medians.mjs';
import { mixed } from './mixed.mjs';
import { OVERLOAD_PARTS } from './overload.mjs';
import { TWO_CORES, openFileLimit } from './processes.mjs';
import { scrape } from './scrape.mjs';
import { tasks } from './tasks.mjs';
import { TLS_PARTS } from './tls.mjs';
import { tracing } from './tracing.mjs';

/**
 * @typedef {import('./rig.mjs').Rig} Rig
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
 * @typedef {object} Options
 * @property {number} mixedCalls
 * @property {import('./gateways.mjs').Gateway[]} gateways
 * @property {number} mockPort where those expect their upstream
 *
 * @typedef {(rig: Rig, rounds: number, options: Options) => Promise<Figure[]>} Part
 */

const OPEN_STREAMS = 5000;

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
  const [nginx, value] = await cpuPerSmallCall(rig, rounds, proxies, job);
  return [{ name: 'CPU per 1 kB call', unit: 'µs', nginx, value, ratioAtMost: 2.5 }];
}

/** @type {Part} */
async function largeCalls(rig, rounds) {
  const [job, tenfold] = [200 * KB, 2 * MB].map((size) => rig.prepare(largeCall(size)));
  const proxies = await startWarm(rig);
  const fewer = { ...LARGE_CALLS, calls: LARGE_CALLS.calls / 5 };
  const runs = proxies.flatMap((proxy) => [
    () => cpuPerCall(rig, proxy, job, LARGE_CALLS),
    () => cpuPerCall(rig, proxy, tenfold, fewer),
  ]);
  const [nginx, nginxLarger, value, larger] = await medians(rounds, runs, (run) => run());
  return [
    { name: 'CPU per 200 kB call', unit: 'µs', nginx, value, ratioAtMost: 4 },
    { name: '  the same at 2 MB', unit: 'µs', nginx: nginxLarger, value: larger, base: { value, name: '200 kB' }, ratioAtMost: 15 },
  ];
}

/** @type {Part} */
async function logging(rig, rounds) {
  const job = rig.prepare(smallCall());
  const proxies = [];
  for (const level of ['warn', 'info']) proxies.push(await rig.start('breakwater', undefined, { log: { level } }));
  const [quiet, value] = await cpuPerSmallCall(rig, rounds, proxies, job);
  return [{ name: 'CPU per 1 kB call, each logged', unit: 'µs', value, base: { value: quiet, name: 'level: warn' }, ratioAtMost: 1.15 }];
}

/** @type {Part} */
async function latency(rig, rounds) {
  const job = rig.prepare(smallCall());
  const ways = [rig.direct, ...(await startWarm(rig))];
  /** @type {number[][]} */
  const tails = ways.map(() => []);
  const middles = await medians(rounds, ways, async (way) => {
    const { medianMs, p99Ms } = await rig.load(way, job, { calls: 5000 }).reach('done');
    tails[ways.indexOf(way)].push(p99Ms);
    return medianMs;
  });
  /** @param {number[]} times */
  const added = ([direct, nginx, value]) => ({ unit: 'µs', nginx: 1000 * (nginx - direct), value: 1000 * (value - direct) });
  return [
    { name: 'Latency added to a 1 kB call, p50', ...added(middles) },
    { name: '  p99', ...added(tails.map(median)) },
  ];
}

/** @type {Part} */
async function throughput(rig, rounds) {
  const job = rig.prepare(smallCall());
  const proxies = [...(await startWarm(rig)), await rig.start('breakwater', undefined, { workers: 2 }, TWO_CORES)];
  const [nginx, one, two] = await medians(rounds, proxies, async (proxy) =>
    (await rig.load(proxy, job, { connections: 64, calls: 20_000 }).reach('done')).callsPerSecond / 1000,
  );
  return [
    { name: '1 kB calls a second, one worker', unit: 'k', nginx, value: one },
    { name: `  two workers, on cores ${TWO_CORES}`, unit: 'k', value: two, base: { value: one, name: 'one worker' } },
  ];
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
  const [alone, nginx, value] = await cpuPerSmallCall(rig, rounds, [empty, ...crowded], job);
  rig.releaseStreams();
  for (const client of clients) await client.reach('done');
  const base = { value: alone, name: 'none open' };
  return [
    { name: 'CPU per 1 kB call, 5,000 streams open', unit: 'µs', nginx, value, base, ratioAtMost: 1.25 },
    { name: 'Memory per open stream', unit: 'kB', nginx: perStream[0], value: perStream[1], atMost: 24 },
  ];
}

/** @type {Part} */
async function events(rig, rounds) {
  const job = rig.prepare(streamedCall(EVENT_COUNT), EVENT_PACE);
  const proxies = await startWarm(rig);
  const [nginx, value] = await medians(rounds, proxies, (proxy) => cpuPerEvent(rig, proxy, job));
  return [{ name: 'CPU per relayed event', unit: 'µs', nginx, value, ratioAtMost: 1.35 }];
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
  'large-calls': largeCalls,
  gateways,
  logging,
  latency,
  throughput,
  crowd,
  events,
  ...TLS_PARTS,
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
  mixed,
};
