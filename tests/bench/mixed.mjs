// @ts-check
// Whether memory and descriptors level off under a long mixture of good and bad calls, and
// whether the metrics count each of them.
import { once } from 'node:events';
import { readdirSync } from 'node:fs';
import { runMany } from '../e2e/support/calls.mjs';
import { sampleRequest, sampleStream, sleep, until } from '../e2e/support/index.mjs';
import { ANSWER, ASK, CHAT_PATH, call, open, readMetrics, respond, upstream } from './traffic.mjs';

/**
 * @typedef {import('./traffic.mjs').Options} Options
 * @typedef {(port: number, options: Options) => Promise<void>} Caller
 * @typedef {'answered' | 'failed' | 'left'} Ending
 */

const AT_ONCE = 32;
const SAMPLES = 20;
const RELOAD_EVERY = 1000;
const PATH = `/v1${CHAT_PATH}`;
const EVENTS = sampleStream('chat');
const BEGINNING = [...EVENTS.opening, EVENTS.content[0]].join('');

/** @param {number} size in bytes, about */
const streamOf = (size) =>
  Buffer.from(BEGINNING + EVENTS.content[0].repeat(size / EVENTS.content[0].length) + EVENTS.all.join('').slice(BEGINNING.length));
/** A flood is more than the kernel's buffers take, so that its slow reader pauses the upstream. */
const STREAMS = new Map([['stream', streamOf(0)], ['long', streamOf(100_000)], ['flood', streamOf(8_000_000)]]);

/** @param {object} fields */
const ask = (fields) => Buffer.from(JSON.stringify(sampleRequest('chat', fields).body));
const STREAMED = ask({ stream: true });
const LARGE = [200_000, 700_000, 2_000_000].map((size) => ask({ messages: [{ role: 'user', content: 'x'.repeat(size) }] }));

/** @param {unknown} act @param {import('node:http').ServerResponse} response */
function play(act, response) {
  if (act === 'answer') return respond(response, 200);
  if (act === 'fail') return respond(response, 500);
  if (act === 'hang') return;
  response.writeHead(200, { 'content-type': 'text/event-stream' });
  if (STREAMS.has(String(act))) response.end(STREAMS.get(String(act)));
  else response.write(BEGINNING, () => act === 'cut' && response.destroy());
}

/** @param {number} status @param {string} text @returns {Caller} */
const expecting = (status, text) => async (port, options) => {
  const result = await call(port, PATH, options);
  if (result.status !== status || !result.text.includes(text))
    throw new Error(`${JSON.stringify(options.headers)} got ${result.status} ${result.text}`);
};

/** @type {Caller} */
async function readingSlowly(port, options) {
  const [response] = await once(open(port, PATH, options), 'response');
  const pieces = [];
  await sleep(100);
  for await (const piece of response) {
    pieces.push(piece);
    await sleep(1);
  }
  if (!STREAMS.get(String(options.headers?.['x-first']))?.equals(Buffer.concat(pieces)))
    throw new Error('A slow reader got a wrong stream.');
}

/** @type {Caller} */
async function leavingInMidStream(port, options) {
  const [response] = await once(open(port, PATH, options), 'response');
  await once(response, 'data');
  response.on('error', () => {}).destroy();
}

/** @type {Caller} */
async function leavingAtOnce(port, options) {
  const request = open(port, PATH, options);
  await once(request, 'finish');
  request.on('error', () => {}).destroy();
}

/**
 * Of each hundred calls: how many, what the first and the second upstream do, the bodies, the client,
 * and how it ends.
 * @type {[number, string, string, (string | Buffer)[], Caller, Ending][]}
 */
const MIXTURE = [
  [34, 'answer', 'answer', [ASK], expecting(200, ANSWER), 'answered'],
  [24, 'stream', 'stream', [STREAMED], expecting(200, '[DONE]'), 'answered'],
  [1, 'long', 'fail', [STREAMED], readingSlowly, 'answered'],
  [2, 'answer', 'answer', LARGE, expecting(200, ANSWER), 'answered'],
  [1, 'fail', 'answer', LARGE, expecting(200, ANSWER), 'answered'],
  [10, 'fail', 'answer', [ASK], expecting(200, ANSWER), 'answered'],
  [8, 'fail', 'fail', [ASK], expecting(503, 'UPSTREAM_UNAVAILABLE'), 'failed'],
  [10, 'cut', 'cut', [STREAMED], expecting(200, 'STREAM_INTERRUPTED'), 'failed'],
  [5, 'stall', 'stall', [STREAMED], leavingInMidStream, 'left'],
  [5, 'hang', 'hang', [ASK], leavingAtOnce, 'left'],
];
const HUNDRED = MIXTURE.flatMap((kind) => Array.from({ length: kind[0] }, () => kind));

/** @param {number} port @param {number} number @returns {Promise<Ending>} */
async function makeCall(port, number) {
  // A stride with no factor in common with 100 visits every kind, and keeps like ones apart.
  const [, first, second, bodies, caller, ending] = HUNDRED[(number * 37) % HUNDRED.length];
  const hundreds = Math.floor(number / HUNDRED.length);
  const act = first === 'long' && hundreds % 20 === 0 ? 'flood' : first;
  await caller(port, { body: bodies[hundreds % bodies.length], headers: { 'x-first': act, 'x-second': second } });
  return ending;
}

/** @param {number} reloads so far, which changes a setting */
const defaultsAfter = (reloads) => ({
  // With breakers that open, most of the bad calls would never be made.
  breaker: { failures: 1_000_000, failure_rate: '100%' },
  retry: { base_delay: `${1 + (reloads % 2)}ms` },
});

/** Resolves to the metrics, once no call holds anything. @param {{adminPort: number}} proxy */
const atRest = (proxy) =>
  until(async () => {
    const metric = await readMetrics(proxy);
    return metric('in_flight') === 0 && metric('memory_used_bytes') === 0 && metric('configs_in_use') === 1 && metric;
  }, 'attempts, memory and old configs to be given back');

/** @param {number[]} readings */
const halves = (readings) => ({
  value: Math.max(...readings.slice(SAMPLES / 2)),
  base: { value: Math.max(...readings.slice(0, SAMPLES / 2)), name: 'first half' },
});

/** @type {import('./parts.mjs').Part} */
export async function mixed(rig, _rounds, { mixedCalls }) {
  /** @param {string} header */
  const actor = (header) => upstream(rig, (request, response) => play(request.headers[header], response));
  const proxy = await rig.startWith({
    workers: 2,
    defaults: defaultsAfter(0),
    upstreams: { first: await actor('x-first'), second: await actor('x-second') },
    routes: [{ path: '/v1', to: ['first', 'second'] }],
  });
  const seen = { answered: 0, failed: 0, left: 0 };
  let reloads = 0;
  /** @param {number} number */
  const step = async (number) => {
    if (number % RELOAD_EVERY === RELOAD_EVERY / 2) {
      proxy.rewrite({ defaults: defaultsAfter(++reloads) });
      const { status, text } = await call(proxy.adminPort, '/reload', { body: '' });
      if (status !== 200) throw new Error(`A reload got ${status} ${text}`);
    }
    seen[await makeCall(proxy.port, number)]++;
  };
  const resident = [];
  const descriptors = [];
  let miscounted = 0;
  const batch = Math.ceil(mixedCalls / SAMPLES);
  for (let sample = 0; sample < SAMPLES; sample++) {
    await runMany(batch, AT_ONCE, (/** @type {number} */ i) => step(sample * batch + i));
    const metric = await atRest(proxy);
    /** @param {string} outcome */
    const counted = (outcome) => metric('requests_total', `outcome="${outcome}"`);
    const differences = [counted('ok') + counted('rescued') - seen.answered, counted('failed') - seen.failed, counted('cancelled') - seen.left, counted('rejected')];
    miscounted = differences.reduce((sum, difference) => sum + Math.abs(difference), 0);
    resident.push(proxy.program.residentBytes() / 1e6);
    descriptors.push(readdirSync(`/proc/${proxy.program.pid}/fd`).length);
  }
  return [
    { name: `Resident late in ${(batch * SAMPLES).toLocaleString('en')} mixed calls`, unit: 'MB', ...halves(resident), ratioAtMost: 1.1 },
    { name: '  descriptors', unit: '', ...halves(descriptors), ratioAtMost: 1.25 },
    { name: `  miscounted in the metrics, over ${reloads} reloads`, unit: 'calls', value: miscounted, atMost: 0 },
  ];
}
