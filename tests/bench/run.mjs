// @ts-check
// make bench: measures Breakwater beside nginx, and exits with 1 if a target is missed.
import { cpus, loadavg } from 'node:os';
import { parseArgs } from 'node:util';
import { GATEWAY_NAMES, readGateway } from './gateways.mjs';
import { PARTS } from './parts.mjs';
import { CORE } from './processes.mjs';
import { Rig } from './rig.mjs';

/** @typedef {import('./parts.mjs').Figure} Figure */

/** @param {string} problem @returns {never} */
function badUsage(problem) {
  console.error(`${problem}\nUsage: make bench BENCH="[OPTION...] [PART...]"`);
  console.error('Options: --rounds N, --mixed-calls N, --portkey HOST:PORT,PID, --litellm HOST:PORT,PID, --mock-port N');
  console.error(`Parts: ${Object.keys(PARTS).join(', ')}`);
  process.exit(2);
}

/** @param {Record<string, unknown>} values @param {string} option @param {number} otherwise */
function wholeNumber(values, option, otherwise) {
  const number = Number(values[option] ?? otherwise);
  if (!Number.isInteger(number) || number < 1) throw new Error(`--${option} takes a whole number above 0.`);
  return number;
}

function readArguments() {
  try {
    const known = ['rounds', 'mixed-calls', 'mock-port', ...GATEWAY_NAMES].map((name) => [name, { type: 'string' }]);
    /** @type {{values: Record<string, unknown>, positionals: string[]}} */
    const { values, positionals } = parseArgs({ options: Object.fromEntries(known), allowPositionals: true });
    const unknown = positionals.find((name) => !Object.hasOwn(PARTS, name));
    if (unknown !== undefined) throw new Error(`There is no part "${unknown}".`);
    const options = {
      mixedCalls: wholeNumber(values, 'mixed-calls', 100_000),
      mockPort: wholeNumber(values, 'mock-port', 18_080),
      gateways: GATEWAY_NAMES.filter((name) => name in values).map((name) => readGateway(name, String(values[name]))),
    };
    if (positionals.includes('gateways') && options.gateways.length === 0)
      throw new Error('The part "gateways" needs --portkey or --litellm.');
    return { rounds: wholeNumber(values, 'rounds', 5), options, names: positionals.length > 0 ? positionals : Object.keys(PARTS) };
  } catch (error) {
    return badUsage(/** @type {Error} */ (error).message);
  }
}

/** @param {string[]} cells */
function printRow(...cells) {
  const widths = [45, -9, -11, 23, 9, 0];
  const padded = cells.map((cell, i) => (widths[i] < 0 ? cell.padStart(-widths[i]) : cell.padEnd(widths[i])));
  console.log(padded.join('  ').trimEnd());
}

/** Prints it, and says whether it missed its target. @param {Figure} figure */
function report({ name, unit, value, nginx, base, atMost, atLeast, ratioAtMost }) {
  /** @param {number | undefined} number */
  const amount = (number) => (number === undefined ? '' : `${number.toFixed(number < 10 ? 2 : 1)} ${unit}`);
  const other = base ?? (nginx === undefined ? undefined : { value: nginx, name: 'nginx' });
  const ratio = other ? value / other.value : NaN;
  const target = (atMost === undefined ? undefined : `≤ ${atMost} ${unit}`) ?? (atLeast && `≥ ${atLeast} ${unit}`) ?? (ratioAtMost && `≤ ${ratioAtMost}×`);
  const met = (value > 0 || atMost === 0) && value >= (atLeast ?? 0) && value <= (atMost ?? Infinity) && (!ratioAtMost || ratio <= ratioAtMost);
  const verdict = target ? [target, met ? 'met' : 'MISSED'] : [];
  printRow(name, amount(nginx), amount(value), other ? `${ratio.toFixed(ratio < 0.1 ? 4 : 2)}× ${other.name}` : '', ...verdict);
  return Boolean(target) && !met;
}

const { rounds, options, names } = readArguments();
// So that the handlers of 'exit' end the programs that are running.
for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => process.exit(1));

console.log(`${cpus()[0].model}; proxies on core ${CORE.proxy}, load on core ${CORE.load}.`);
console.log(`Medians of ${rounds} rounds. Load average before the run: ${loadavg()[0].toFixed(2)}.\n`);
printRow('', 'nginx', 'Breakwater', 'ratio', 'target');
let missed = 0;
let failed = 0;
for (const name of names) {
  try {
    missed += (await Rig.with((rig) => PARTS[name](rig, rounds, options))).filter(report).length;
  } catch (error) {
    failed++;
    console.error(`The part "${name}" failed: ${/** @type {Error} */ (error).message}`);
  }
}
console.log(`\nTargets missed: ${missed}. Parts that failed: ${failed}. Took ${process.uptime().toFixed(0)} s.`);
process.exitCode = missed + failed > 0 ? 1 : 0;
