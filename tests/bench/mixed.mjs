// @ts-check
// Whether memory and descriptors level off under a long mixture of good and bad calls.
import { once } from 'node:events';
import { readdirSync } from 'node:fs';
import { runMany } from '../e2e/support/calls.mjs';
import { sampleRequest, sampleStream, until } from '../e2e/support/index.mjs';
import { ANSWER, ASK, CHAT_PATH, adminPage, call, open, respond, upstream } from './traffic.mjs';

/**
 * @typedef {import('./traffic.mjs').Options} Options
 * @typedef {(port: number, options: Options) => Promise<void>} Caller
 */

const AT_ONCE = 32;
const SAMPLES = 20;
const PATH = `/v1${CHAT_PATH}`;
const EVENTS = sampleStream('chat');
const BEGINNING = [...EVENTS.opening, EVENTS.content[0]].join('');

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
  if (act === 'stream') response.end(EVENTS.all.join(''));
  else response.write(BEGINNING, () => act === 'cut' && response.destroy());
}

/** @param {number} status @param {string} text @returns {Caller} */
const expecting = (status, text) => async (port, options) => {
  const result = await call(port, PATH, options);
  if (result.status !== status || !result.text.includes(text))
    throw new Error(`${JSON.stringify(options.headers)} got ${result.status} ${result.text}`);
};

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
 * Of each hundred calls: how many, what the first and the second upstream do, the bodies, the client.
 * @type {[number, string, string, (string | Buffer)[], Caller][]}
 */
const MIXTURE = [
  [34, 'answer', 'answer', [ASK], expecting(200, ANSWER)],
  [25, 'stream', 'stream', [STREAMED], expecting(200, '[DONE]')],
  [2, 'answer', 'answer', LARGE, expecting(200, ANSWER)],
  [1, 'fail', 'answer', LARGE, expecting(200, ANSWER)],
  [10, 'fail', 'answer', [ASK], expecting(200, ANSWER)],
  [8, 'fail', 'fail', [ASK], expecting(503, 'UPSTREAM_UNAVAILABLE')],
  [10, 'cut', 'cut', [STREAMED], expecting(200, 'STREAM_INTERRUPTED')],
  [5, 'stall', 'stall', [STREAMED], leavingInMidStream],
  [5, 'hang', 'hang', [ASK], leavingAtOnce],
];
const HUNDRED = MIXTURE.flatMap((kind) => Array.from({ length: kind[0] }, () => kind));

/** @param {number} port @param {number} number */
function makeCall(port, number) {
  // A stride with no factor in common with 100 visits every kind, and keeps like ones apart.
  const [, first, second, bodies, caller] = HUNDRED[(number * 37) % HUNDRED.length];
  const body = bodies[Math.floor(number / HUNDRED.length) % bodies.length];
  return caller(port, { body, headers: { 'x-first': first, 'x-second': second } });
}

/**
 * The part, for this many calls. It compares the highest readings of the run's two halves.
 * @param {number} count @returns {import('./parts.mjs').Part}
 */
export const mixed = (count) => async (rig) => {
  /** @param {string} header */
  const actor = (header) => upstream(rig, (request, response) => play(request.headers[header], response));
  const proxy = await rig.startWith({
    workers: 2,
    // With breakers that open, most of the bad calls would never be made.
    defaults: { breaker: { failures: 1_000_000, failure_rate: '100%' }, retry: { base_delay: '1ms' } },
    upstreams: { first: await actor('x-first'), second: await actor('x-second') },
    routes: [{ path: '/v1', to: ['first', 'second'] }],
  });
  const resident = [];
  const descriptors = [];
  const batch = Math.ceil(count / SAMPLES);
  for (let sample = 0; sample < SAMPLES; sample++) {
    await runMany(batch, AT_ONCE, (/** @type {number} */ i) => makeCall(proxy.port, sample * batch + i));
    await until(async () => {
      const { upstreams } = JSON.parse((await adminPage(proxy, '/status')).text);
      return upstreams.first.in_flight === 0 && upstreams.second.in_flight === 0;
    }, 'the last attempt to end');
    resident.push(proxy.program.residentBytes() / 1e6);
    descriptors.push(readdirSync(`/proc/${proxy.program.pid}/fd`).length);
  }
  /** @param {number[]} readings */
  const halves = (readings) => ({
    value: Math.max(...readings.slice(SAMPLES / 2)),
    base: { value: Math.max(...readings.slice(0, SAMPLES / 2)), name: 'first half' },
  });
  return [
    { name: `Resident late in ${count.toLocaleString('en')} mixed calls`, unit: 'MB', ...halves(resident), ratioAtMost: 1.1 },
    { name: '  descriptors', unit: '', ...halves(descriptors), ratioAtMost: 1.25 },
  ];
};
