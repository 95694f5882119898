// @ts-check
// What an HTTPS upstream costs: for a call, for an event, and to streams beside new connections.
import { EVENT_COUNT, EVENT_PACE, KINDS, cpuPerEvent, cpuPerSmallCall } from './costs.mjs';
import { smallCall, streamedCall } from './exchanges.mjs';
import { median, medians } from './medians.mjs';

/** @typedef {import('./parts.mjs').Part} Part */

const NEW_CONNECTIONS = 1000;
/** Keeps a stream, and so its connection, until it is released. */
const HELD = { 'X-Hold-After': 2 };

/** @param {import('./rig.mjs').Rig} rig */
async function startBoth(rig) {
  const proxies = [];
  for (const kind of KINDS) proxies.push(await rig.startOverTls(kind));
  return proxies;
}

/** @type {Part} */
async function calls(rig, rounds) {
  const job = rig.prepare(smallCall());
  const [nginx, value] = await cpuPerSmallCall(rig, rounds, await startBoth(rig), job);
  return [{ name: 'CPU per 1 kB call to a TLS upstream', unit: 'µs', nginx, value, ratioAtMost: 2.5 }];
}

/** @type {Part} */
async function events(rig, rounds) {
  const job = rig.prepare(streamedCall(EVENT_COUNT / 2), EVENT_PACE);
  const held = rig.prepare(streamedCall(2), HELD);
  const proxies = await startBoth(rig);
  // The handshakes come first, or the first stream would end before the last began.
  for (const proxy of proxies) {
    const client = rig.load(proxy, held, { connections: NEW_CONNECTIONS, rampMs: 500 });
    await client.reach('open');
    rig.releaseStreams();
    await client.reach('done');
  }
  const [nginx, value] = await medians(rounds, proxies, (proxy) => cpuPerEvent(rig, proxy, job));
  return [{ name: 'CPU per event from a TLS upstream', unit: 'µs', nginx, value, ratioAtMost: 1.35 }];
}

/** @type {Part} */
async function burst(rig, rounds) {
  const held = rig.prepare(streamedCall(2), HELD);
  // In plain, so that the TLS server's own handshakes do not stall it.
  const ticking = rig.prepare({ ...streamedCall(20_000), path: '/to-chat/v1/chat/completions' }, { 'X-Interval-Ms': 2 });
  /** @type {number[]} */
  const costs = [];
  const [value] = await medians(rounds, KINDS.slice(1), async (kind) => {
    const proxy = await rig.startOverTls(kind);
    const witness = rig.load(proxy, ticking);
    await witness.reach('open');
    const before = proxy.program.cpuMicroseconds();
    const crowd = rig.load(proxy, held, { connections: NEW_CONNECTIONS });
    await crowd.reach('open');
    costs.push((proxy.program.cpuMicroseconds() - before) / NEW_CONNECTIONS / 1000);
    rig.releaseStreams();
    await crowd.reach('done');
    const { longestGapMs } = await witness.reach('done');
    await proxy.program.stop();
    return longestGapMs;
  });
  return [
    { name: 'Longest gap, beside 1,000 new TLS connections', unit: 'ms', value, atMost: 100 },
    { name: '  CPU per stream on a new connection', unit: 'ms', value: median(costs) },
  ];
}

export const TLS_PARTS = { 'tls-calls': calls, 'tls-events': events, 'tls-burst': burst };
