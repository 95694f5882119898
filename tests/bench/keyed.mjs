// @ts-check
// The parts that write to the store: payments, each under a new Idempotency-Key.
import { execFileSync } from 'node:child_process';
import { closeSync, fdatasyncSync, openSync, statSync, writeSync } from 'node:fs';
import { join } from 'node:path';
import { payment, smallCall } from './exchanges.mjs';
import { median, medians } from './medians.mjs';

/**
 * @typedef {import('./parts.mjs').Figure} Figure
 * @typedef {import('./parts.mjs').Part} Part
 * @typedef {import('./rig.mjs').Rig} Rig
 * @typedef {import('./rig.mjs').Proxy} Proxy
 * @typedef {import('./rig.mjs').Job} Job
 */

// The client puts a key of its own in place of these characters.
const NEW_KEY = { 'Idempotency-Key': '#'.repeat(32) };
const CLIENTS = 64;
const AIM = 2000;
const RECORDS = 1_000_000;

/** What the disk can do, without which a rate of durable calls says little. @param {Rig} rig @returns {Figure} */
function disk({ storeFolder }) {
  const findmnt = ['--noheadings', '--first-only', '--output', 'FSTYPE', '--target', storeFolder];
  const type = execFileSync('findmnt', findmnt, { encoding: 'utf8' }).trim();
  if (['tmpfs', 'ramfs'].includes(type)) throw new Error(`${storeFolder} is on ${type}, where nothing is durable. Set BUILD to a folder on a disk.`);
  const file = openSync(join(storeFolder, 'probe'), 'w');
  const times = Array.from({ length: 200 }, () => {
    const began = performance.now();
    writeSync(file, Buffer.alloc(4096));
    fdatasyncSync(file);
    return performance.now() - began;
  });
  closeSync(file);
  return { name: `A synced write to the store's disk (${type})`, unit: 'ms', value: median(times) };
}

/** @param {Rig} rig @param {Proxy} proxy @param {Job} job @returns {Promise<number>} */
async function callsPerSecond(rig, proxy, job) {
  return (await rig.load(proxy, job, { connections: CLIENTS, calls: 10_000 }).reach('done')).callsPerSecond;
}

/**
 * The latency of chat calls beside payments at the rate aimed for. The same payments without a key
 * are the base, which leaves the store as the only difference.
 * @param {Rig} rig @param {Proxy} proxy @param {number} rounds @returns {Promise<Figure[]>}
 */
async function plainCallsMeanwhile(rig, proxy, rounds) {
  const chat = rig.prepare(smallCall());
  const periodMs = (1000 * CLIENTS) / AIM;
  const subjects = [{}, NEW_KEY].map((headers) => ({ job: rig.prepare(payment('keyed'), headers), p99: /** @type {number[]} */ ([]) }));
  const [unkeyed, value] = await medians(rounds, subjects, async ({ job, p99 }) => {
    const payments = rig.load(proxy, job, { connections: CLIENTS, calls: 3 * AIM, rampMs: periodMs, periodMs });
    await payments.reach('closing');
    const witness = await rig.load(proxy, chat, { calls: 800, periodMs: 3 }).reach('done');
    await payments.reach('done');
    p99.push(witness.p99Ms);
    return witness.medianMs;
  });
  const name = 'beside unkeyed';
  const [unkeyedTail, tail] = subjects.map(({ p99 }) => median(p99));
  return [
    { name: 'A plain call beside 2,000 keyed a second', unit: 'ms', value, base: { value: unkeyed, name }, ratioAtMost: 1.5 },
    { name: '  its 99th percentile', unit: 'ms', value: tail, base: { value: unkeyedTail, name } },
  ];
}

/** @type {Part} */
export async function keyed(rig, rounds) {
  const synced = disk(rig);
  const proxy = await rig.start('breakwater');
  const jobs = [rig.prepare(payment('keyed'), NEW_KEY), rig.prepare(payment('never'), NEW_KEY)];
  const [pooled, unpooled] = await medians(rounds, jobs, (job) => callsPerSecond(rig, proxy, job));
  return [
    synced,
    { name: 'Keyed calls, 64 clients', unit: '/s', value: pooled, atLeast: AIM },
    { name: '  to a tool that does not deduplicate', unit: '/s', value: unpooled, atLeast: AIM },
    ...(await plainCallsMeanwhile(rig, proxy, rounds)),
  ];
}

/** @type {Part} */
export async function keyedMillion(rig, rounds) {
  const synced = disk(rig);
  const job = rig.prepare(payment('keyed'), NEW_KEY);
  const oldest = rig.prepare(payment('keyed'), { 'Idempotency-Key': 'oldest' });
  const [empty, full] = [await rig.start('breakwater'), await rig.start('breakwater')];
  await oldest.callOnce(full);
  await rig.load(full, job, { connections: 512, calls: RECORDS }).reach('done');
  const { size } = statSync(join(rig.storeFolder, `store-${full.port}.db`));
  const [fresh, value] = await medians(rounds, [empty, full], (proxy) => callsPerSecond(rig, proxy, job));
  const meanwhile = await plainCallsMeanwhile(rig, full, rounds);
  if (!(await oldest.callOnce(full)).headers['breakwater-replayed']) throw new Error('The oldest record is gone.');
  return [
    synced,
    { name: 'Keyed calls, 1,000,000 records stored', unit: '/s', value, base: { value: fresh, name: 'a new store' }, atLeast: AIM },
    { name: '  file size per record', unit: 'B', value: size / RECORDS },
    ...meanwhile,
  ];
}
