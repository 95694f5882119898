// @ts-check
// Breakwater against other gateways, which whoever runs the benchmark has started.
import { existsSync, readFileSync, readdirSync } from 'node:fs';
import { runMany } from '../e2e/support/calls.mjs';
import { parseJson, textOf } from '../e2e/support/index.mjs';
import { KB, LARGE_CALLS, MB, SMALL_CALLS, cpuPerCall } from './costs.mjs';
import { largeCall, smallCall } from './exchanges.mjs';
import { medians } from './medians.mjs';
import { residentBytesOf } from './processes.mjs';
import { ANSWER, call, respond, upstream } from './traffic.mjs';

/**
 * @typedef {object} Product
 * @property {string} title
 * @property {number} timesCheaper Breakwater's target for a 1 kB call
 * @property {(mockUrl: string) => Record<string, string>} headers that send a call to the mock
 *
 * @typedef {Product & {host: string, port: number, pid: number}} Gateway
 */

/** @type {Record<string, Product>} */
const PRODUCTS = {
  portkey: { title: 'Portkey', timesCheaper: 25, headers: (url) => ({ 'x-portkey-provider': 'openai', 'x-portkey-custom-host': url }) },
  litellm: { title: 'LiteLLM', timesCheaper: 80, headers: () => ({}) },
};
export const GATEWAY_NAMES = Object.keys(PRODUCTS);

const MICROSECONDS_A_TICK = 10_000;

/** @param {string} name @param {string} text HOST:PORT,PID @returns {Gateway} */
export function readGateway(name, text) {
  const found = text.match(/^(?:http:\/\/)?\[?([^/\]]+)\]?:(\d+)\/?,(\d+)$/);
  if (!found) throw new Error(`--${name} takes an address and a process id, such as 127.0.0.1:4000,1234.`);
  const [, host, port, pid] = found;
  if (!existsSync(`/proc/${pid}`)) throw new Error(`--${name}: there is no process ${pid}.`);
  return { ...PRODUCTS[name], host, port: Number(port), pid: Number(pid) };
}

/** It and its descendants, since a launcher may leave the work to a child. @param {number} pid @returns {number[]} */
function familyOf(pid) {
  const lists = readdirSync(`/proc/${pid}/task`).map((task) => readFileSync(`/proc/${pid}/task/${task}/children`, 'utf8'));
  return [pid, ...(lists.join(' ').match(/\d+/g) ?? []).map(Number).flatMap(familyOf)];
}

/** Coarser than schedstat, but it keeps the time of threads that have ended. @param {number} pid */
function cpuWithEndedThreads(pid) {
  const stat = readFileSync(`/proc/${pid}/stat`, 'utf8');
  const [user, system] = stat.slice(stat.lastIndexOf(')') + 2).split(' ').slice(11).map(Number);
  return (user + system) * MICROSECONDS_A_TICK;
}

/** @param {Gateway} gateway @param {(pid: number) => number} read */
const inAll = ({ pid }, read) => familyOf(pid).reduce((sum, member) => sum + read(member), 0);

/**
 * They rewrite requests and answers, so the calls are made from here and checked for their text.
 * @param {Gateway} gateway @param {string} mockUrl @param {import('./rig.mjs').Exchange} exchange @param {number} count
 */
async function cpuPerGatewayCall(gateway, mockUrl, { path, body }, count) {
  const headers = { authorization: 'Bearer dummy-client-key', ...gateway.headers(mockUrl) };
  const wanted = textOf(JSON.parse(ANSWER));
  const before = inAll(gateway, cpuWithEndedThreads);
  await runMany(count, SMALL_CALLS.connections, async () => {
    const { status, text } = await call(gateway.port, path, { host: gateway.host, body, headers });
    if (status !== 200 || parseJson(text)?.choices?.[0]?.message?.content !== wanted)
      throw new Error(`${gateway.title} answered ${status} ${text}\nIs its upstream ${mockUrl}?`);
  });
  const spent = inAll(gateway, cpuWithEndedThreads) - before;
  if (spent === 0) throw new Error(`Process ${gateway.pid} spent no time. Is it ${gateway.title}?`);
  return spent / count;
}

/** @type {import('./parts.mjs').Part} */
export async function gateways(rig, rounds, options) {
  if (options.gateways.length === 0) return [];
  const { url } = await upstream(rig, (_request, response) => respond(response, 200), {}, options.mockPort);
  const proxy = await rig.start('breakwater');
  const idle = proxy.program.residentBytes() / MB;
  const sizes = [
    { size: '1 kB', exchange: smallCall(), load: SMALL_CALLS, count: 320, hasTarget: true },
    { size: '200 kB', exchange: largeCall(200 * KB), load: LARGE_CALLS, count: 64, hasTarget: false },
  ];
  const figures = [];
  for (const gateway of options.gateways) {
    const name = gateway.title;
    const resident = inAll(gateway, residentBytesOf) / MB;
    figures.push({ name: `Resident when idle (${name} ${resident.toFixed(0)} MB)`, unit: 'MB', value: idle, base: { value: resident, name } });
    for (const { size, exchange, load, count, hasTarget } of sizes) {
      const job = rig.prepare(exchange);
      const runs = [() => cpuPerGatewayCall(gateway, url, exchange, count), () => cpuPerCall(rig, proxy, job, load)];
      // So that its runtime has compiled what it will.
      await cpuPerGatewayCall(gateway, url, exchange, 3 * count);
      const [theirs, value] = await medians(rounds, runs, (run) => run());
      const ratioAtMost = hasTarget ? 1 / gateway.timesCheaper : undefined;
      figures.push({ name: `CPU per ${size} call (${name} ${theirs.toFixed(0)} µs)`, unit: 'µs', value, base: { value: theirs, name }, ratioAtMost });
    }
  }
  return figures;
}
