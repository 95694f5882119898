// @ts-check
// What it costs to trace every call, with a collector that works and with one that never answers.
import { until } from '../e2e/support/index.mjs';
import { SMALL_CALLS, cpuPerSmallCall } from './costs.mjs';
import { smallCall } from './exchanges.mjs';
import { readMetrics, respond, upstream } from './traffic.mjs';

const SPANS_A_CALL = 2;

/** @type {import('./parts.mjs').Part} */
export async function tracing(rig, rounds) {
  const working = await upstream(rig, (_request, response) => respond(response, 200, '{}'));
  const hanging = await upstream(rig, () => {});
  const job = rig.prepare(smallCall());
  const plain = await rig.start('breakwater');
  const traced = await rig.start('breakwater', undefined, { otlp: { url: working.url } });
  const stuck = await rig.start('breakwater', undefined, { otlp: { url: hanging.url } });
  const adminPort = Number((await until(() => traced.program.stderr.match(/admin \S+:(\d+)/)))[1]);

  /** @param {string} name */
  const spans = async (name) => (await readMetrics({ adminPort }))(`spans_${name}_total`);

  const [base, value, behindHang] = await cpuPerSmallCall(rig, rounds, [plain, traced, stuck], job);
  const made = rounds * SMALL_CALLS.calls * SPANS_A_CALL;
  await until(async () => (await spans('exported')) + (await spans('dropped')) === made);
  const untraced = { unit: 'µs', base: { value: base, name: 'untraced' }, ratioAtMost: 1.25 };
  return [
    { name: 'CPU per 1 kB call, all traced', value, ...untraced },
    { name: '  of its spans, exported', unit: '%', value: (100 * (await spans('exported'))) / made, atLeast: 100 },
    { name: '  with a collector that hangs', value: behindHang, ...untraced },
  ];
}
