// @ts-check
// The requests and answers that are measured.
import assert from 'node:assert/strict';
import {
  answer,
  request,
  sampleAnswer,
  sampleRequest,
  sampleStream,
  startUpstream,
  textOf,
} from '../e2e/support/index.mjs';

/**
 * @typedef {import('./rig.mjs').Exchange} Exchange
 * @typedef {import('./rig.mjs').Rig} Rig
 * @typedef {'chat' | 'anthropic'} Dialect
 */

const LINE = 'A line of "prose", with a tab\t, an accent in café and a break.\n';

/** @param {number} count */
const words = (count) => 'token '.repeat(count);

/** A chat request of 1,000 bytes. @param {boolean} stream */
function smallRequest(stream) {
  /** @param {string} content */
  const withPrompt = (content) =>
    JSON.stringify({ model: 'test-model', messages: [{ role: 'user', content }], stream });
  return withPrompt(words(200).slice(0, 1000 - withPrompt('').length));
}

/** @returns {Exchange} */
export function smallCall() {
  const whole = JSON.stringify(sampleAnswer('chat'));
  return { path: '/v1/chat/completions', body: smallRequest(false), answer: whole };
}

/** A payment to a tool, of which /keyed deduplicates. @param {'keyed' | 'never'} repeat @returns {Exchange} */
export function payment(repeat) {
  const order = { ref: 'order-1', amount: 4200, currency: 'eur', description: words(20) };
  const receipt = { id: 'pay_1', status: 'succeeded', ...order };
  return { path: `/bank/${repeat}`, body: JSON.stringify(order), answer: JSON.stringify(receipt) };
}

/** A stream with this many events of content. @param {number} count @returns {Exchange} */
export function streamedCall(count) {
  const { all } = sampleStream('chat', { text: words(count) });
  return { path: '/v1/chat/completions', body: smallRequest(true), answer: all };
}

/** One round of a tool loop, about 1 kB, whose parts are marked so that they can be found again. */
const ROUNDS = {
  /** @param {string} id @param {object} input @param {string} result */
  chat: (id, input, result) => [
    {
      role: 'assistant',
      content: null,
      tool_calls: [{ id, type: 'function', function: { name: 'read', arguments: JSON.stringify(input) } }],
    },
    { role: 'tool', tool_call_id: id, content: result },
  ],
  /** @param {string} id @param {object} input @param {string} result */
  anthropic: (id, input, result) => [
    { role: 'assistant', content: [{ type: 'tool_use', id, name: 'read', input }] },
    { role: 'user', content: [{ type: 'tool_result', tool_use_id: id, content: result }] },
  ],
};

/** @param {string} text */
const marksIn = (text) => text.match(/<(input|result) \d+>/g)?.join();

/** @param {Dialect} dialect @param {number} size in bytes, reached to within a round */
export function conversation(dialect, size) {
  const schema = { type: 'object', properties: { path: { type: 'string' } }, required: ['path'] };
  const tool =
    dialect === 'chat'
      ? { type: 'function', function: { name: 'read', parameters: schema } }
      : { name: 'read', input_schema: schema };
  /** @type {object[]} */
  const messages = [{ role: 'user', content: 'Read the files.' }];
  for (let i = 0, length = 0; length < size; i++) {
    const round = ROUNDS[dialect](`call_${i}`, { path: `<input ${i}>` }, `<result ${i}>${LINE.repeat(11)}`);
    length += Buffer.byteLength(JSON.stringify(round)) - 1;
    messages.push(...round);
  }
  const { path, body } = sampleRequest(dialect);
  return { path, body: JSON.stringify({ ...body, tools: [tool], messages }) };
}

/** A tool loop of this size, to be passed on as it is. @param {number} size @returns {Exchange} */
export function largeCall(size) {
  return { ...smallCall(), body: conversation('chat', size).body };
}

/**
 * Sends a request through a Breakwater of its own to a mock that keeps what it gets. The caller
 * checks the meaning of both sides, and the measured calls then have to repeat them.
 * @param {Rig} rig @param {Dialect} target @param {string} path @param {string} body @param {string} text
 */
async function rehearse(rig, target, path, body, text) {
  const upstream = await startUpstream(rig, answer(text));
  const proxy = await rig.start('breakwater', upstream.port);
  const routed = `/to-${target}${path}`;
  const result = await request(proxy.url, routed, { body, headers: { 'content-type': 'application/json' } });
  await proxy.program.stop();
  assert.equal(result.status, 200, result.text);
  assert.equal(upstream.last.dialect, target);
  /** @type {Buffer} */
  const sent = upstream.last.body;
  // Ids and times are made anew for each answer.
  const varying = /(?<="created":)\d+|(?<="id":")[^"]+/g;
  const expected = result.text.replace(varying, (found) => '\0'.repeat(found.length));
  return { sent, result, exchange: { path: routed, body, expected, upstreamLength: sent.length } };
}

/**
 * A tool loop of this size, for the other API.
 * @param {Rig} rig @param {Dialect} client @param {number} size
 * @returns {Promise<Exchange>}
 */
export async function translatedCall(rig, client, size) {
  const target = client === 'chat' ? 'anthropic' : 'chat';
  const { path, body } = conversation(client, size);
  const text = words(5);
  const { sent, result, exchange } = await rehearse(rig, target, path, body, text);
  assert.ok(marksIn(sent.toString()) === marksIn(body), 'The translated request lost a turn.');
  assert.ok(sent.includes(target === 'chat' ? '"tool_call_id"' : '"tool_use_id"'));
  assert.equal(textOf(result.json), text);
  assert.equal('choices' in result.json, client === 'chat');
  return { ...exchange, answer: JSON.stringify(sampleAnswer(target, { text })) };
}

/**
 * An Anthropic stream with this many events of content, for a chat client.
 * @param {Rig} rig @param {number} count
 * @returns {Promise<Exchange>}
 */
export async function translatedStream(rig, count) {
  const { path, body } = streamedCall(count);
  const text = words(count);
  const { result, exchange } = await rehearse(rig, 'anthropic', path, body, text);
  const deltas = [...result.text.matchAll(/^data: (\{.*)$/gm)].map(
    ([, data]) => JSON.parse(data).choices[0]?.delta.content ?? '',
  );
  assert.equal(deltas.join(''), text);
  assert.ok(result.text.endsWith('data: [DONE]\n\n'));
  return { ...exchange, answer: sampleStream('anthropic', { text }).all };
}
