// @ts-check
// The usual loads, and the CPU time that a proxy spends on them.
import { median } from './medians.mjs';

/**
 * @typedef {import('./rig.mjs').Rig} Rig
 * @typedef {import('./rig.mjs').Proxy} Proxy
 * @typedef {import('./rig.mjs').Job} Job
 * @typedef {import('./rig.mjs').Load} Load
 */

export const KB = 1000;
export const MB = 1000 * KB;
export const KINDS = /** @type {const} */ (['nginx', 'breakwater']);
export const SMALL_CALLS = { connections: 32, calls: 30_000 };
const TURNS = 10;
export const LARGE_CALLS = { connections: 32, calls: 1000 };
export const EVENT_COUNT = 60;
export const EVENT_PACE = { 'X-Interval-Ms': 50 };

/** @param {Rig} rig @param {Proxy} proxy @param {Job} job @param {Load & {calls: number}} load */
export async function cpuPerCall(rig, proxy, job, load) {
  const before = proxy.program.cpuMicroseconds();
  await rig.load(proxy, job, load).reach('done');
  return (proxy.program.cpuMicroseconds() - before) / load.calls;
}

/**
 * Each proxy's median for SMALL_CALLS. A virtual machine can change its speed by half within a
 * second, so they take turns within a round too. What one does between its turns is counted.
 * @param {Rig} rig @param {number} rounds @param {Proxy[]} proxies @param {Job} job
 */
export async function cpuPerSmallCall(rig, rounds, proxies, job) {
  const share = { ...SMALL_CALLS, calls: SMALL_CALLS.calls / TURNS };
  const samples = proxies.map(() => /** @type {number[]} */ ([]));
  for (let round = 0; round < rounds; round++) {
    const before = proxies.map(({ program }) => program.cpuMicroseconds());
    for (let turn = 0; turn < TURNS; turn++)
      for (const proxy of proxies) await rig.load(proxy, job, share).reach('done');
    for (const [i, { program }] of proxies.entries())
      samples[i].push((program.cpuMicroseconds() - before[i]) / SMALL_CALLS.calls);
  }
  return samples.map(median);
}

/**
 * Counts only while all streams are open, which leaves out what it costs to start and end them.
 * @param {Rig} rig @param {Proxy} proxy @param {Job} job
 */
export async function cpuPerEvent(rig, proxy, job) {
  const client = rig.load(proxy, job, { connections: 1000, rampMs: 500 });
  const open = await client.reach('open');
  const before = proxy.program.cpuMicroseconds();
  const closing = await client.reach('closing');
  const spent = proxy.program.cpuMicroseconds() - before;
  await client.reach('done');
  return spent / (closing.events - open.events);
}
