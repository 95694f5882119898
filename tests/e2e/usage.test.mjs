// Tokens and costs, as reported or estimated, in the metrics and the log.
import { DIALECTS, answer, apiOf, assert, failure, reply, sampleAnswer, sse, startChain, test } from './support/index.mjs';
import { PARTIAL_TEXT, checkEach, checkFormats, formatOf, lateFailures, partialStream, send, startCases } from './support/streams.mjs';

const CHAT = formatOf('chat');
const PRICE = { input: 2, cached_input: 0.5, cache_write: 4, output: 10 };
const PRICED = { upstreams: { a: { prices: { '*': PRICE } }, b: { prices: { '*': { input: 1, output: 1 } } } } };
const tokensIn = (text) => Math.ceil(Buffer.byteLength(text) / 4);

/** [input, cached_input, output] from tokens_total. */
const counted = (proxy, labels) =>
  Promise.all(['input', 'cached_input', 'output'].map((direction) => proxy.metric('tokens_total', { direction, ...labels })));

const assertCost = (cost, millionths) => assert.ok(Math.abs(cost * 1e6 - millionths) < 1e-3, `${cost * 1e6} is not ${millionths}`);
const logOf = (proxy, { id }) => proxy.waitForLog({ event: 'call', request_id: id });

test('usage is read from every API, streamed or not', (t) =>
  checkFormats(async (format) => {
    const { call, proxy } = await startCases(t, format, PRICED);
    const streamed = await call({ a: send(format, format.sample({ usage: { input: 100, output: 20 } }).all) });
    const whole = await call({ a: answer('Hi.', { usage: { input: 1000, output: 300 } }) }, { stream: false });
    const [log] = await Promise.all([logOf(proxy, streamed), logOf(proxy, whole)]);
    assert.deepEqual(log.tokens, { input: 100, cached_input: 0, output: 20, estimated: false });
    assertCost(log.cost, 400);
    assert.deepEqual(await counted(proxy, { upstream: 'a', model: log.model, use: 'delivered' }), [100, 0, 20]);
    assert.deepEqual(await counted(proxy, { use: 'delivered' }), [1100, 0, 320]);
    assert.deepEqual(await counted(proxy, { use: 'wasted' }), [0, 0, 0]);
    assertCost(await proxy.metric('cost_total', { upstream: 'a', use: 'delivered' }), 5400);
  }));

// Each is 100 prompt tokens, of which 60 came from a cache, and 30 of output with reasoning.
const CACHED = {
  chat: { usage: { prompt_tokens: 100, completion_tokens: 30, prompt_tokens_details: { cached_tokens: 60 } } },
  completions: { usage: { prompt_tokens: 100, completion_tokens: 10, total_tokens: 130, prompt_cache_hit_tokens: 60 } },
  responses: { usage: { input_tokens: 100, output_tokens: 30, input_tokens_details: { cached_tokens: 60 } } },
  anthropic: { usage: { input_tokens: 15, cache_read_input_tokens: 60, cache_creation_input_tokens: 25, output_tokens: 30 } },
  gemini: { usageMetadata: { promptTokenCount: 100, cachedContentTokenCount: 60, candidatesTokenCount: 10, thoughtsTokenCount: 20 } },
};

test('cached input and reasoning count once, each at its own price', (t) =>
  checkEach(CACHED, async (usage, dialect) => {
    const { proxy } = await startChain(t, { a: reply(200, { ...sampleAnswer(dialect), ...usage }) }, { api: apiOf(dialect), ...PRICED });
    const log = await logOf(proxy, await proxy.call(dialect));
    assert.deepEqual(await counted(proxy), [40, 60, 30]);
    const written = dialect === 'anthropic' ? 25 : 0;
    assertCost(log.cost, (40 - written) * 2 + written * 4 + 60 * 0.5 + 30 * 10);
  }));

test('embeddings count their input, and counting tokens counts nothing', async (t) => {
  const vectors = { object: 'list', data: [{ embedding: [0.5] }], usage: { prompt_tokens: 9, total_tokens: 9 } };
  const { proxy } = await startChain(t, { a: [reply(200, vectors), reply(200, { input_tokens: 500 })] });
  for (const path of ['/v1/embeddings', '/v1/responses/input_tokens']) {
    const result = await proxy.request(path, { body: { model: 'm', input: 'Say hello.' } });
    assert.equal((await logOf(proxy, result)).outcome, 'ok');
  }
  assert.deepEqual(await counted(proxy), [9, 0, 0]);
});

test('usage that is not reported is estimated at four bytes a token', async (t) => {
  const text = 'word '.repeat(80);
  const bare = (dialect) => ({ ...sampleAnswer(dialect, { text }), usage: undefined, usageMetadata: undefined });
  const steps = Object.fromEntries(DIALECTS.map((dialect) => [dialect, [dialect, reply(200, bare(dialect))]]));
  steps.stream = ['chat', send(CHAT, [...CHAT.sample({ text }).content, sse('[DONE]')])];
  await checkEach(steps, async ([dialect, a], name) => {
    const { proxy } = await startChain(t, { a }, { api: apiOf(dialect), ...PRICED });
    const log = await logOf(proxy, await proxy.call(dialect, { stream: name === 'stream', system: 'x'.repeat(4000) }));
    assert.deepEqual([log.tokens.output, log.tokens.estimated], [100, true]);
    assert.ok(log.tokens.input >= 1000 && log.tokens.input < 1050, `${log.tokens.input}`);
    assertCost(log.cost, log.tokens.input * 2 + 1000);
  });
});

test('counts that are nonsense are estimated instead', async (t) => {
  const { call, proxy } = await startCases(t, CHAT);
  for (const count of [0, -5, 1e30, 'many', null]) {
    const body = { ...sampleAnswer('chat', { text: '12345678' }), usage: { prompt_tokens: count, completion_tokens: count } };
    const { tokens } = await logOf(proxy, await call({ a: reply(200, body) }, { stream: false }));
    assert.deepEqual([tokens.output, tokens.estimated], [2, true]);
  }
});

test('what a cut stream used is wasted', (t) =>
  checkFormats(async (format) => {
    const { call, proxy } = await startCases(t, format, PRICED);
    const log = await logOf(proxy, await call({ a: lateFailures(format)['a clean end'] }));
    const [input, , output] = await counted(proxy, { use: 'wasted' });
    assert.equal(output, tokensIn(PARTIAL_TEXT));
    assert.ok(format.name === 'anthropic' ? input === 11 : input > 0);
    assert.deepEqual(await counted(proxy, { use: 'delivered' }), [0, 0, 0]);
    assert.deepEqual(log.wasted_tokens, { input, cached_input: 0, output, estimated: true });
    assertCost(await proxy.metric('cost_total', { use: 'wasted' }), input * 2 + output * 10);
  }));

test("a rescued call has A's tokens as wasted and B's as delivered, each at its own price", async (t) => {
  const format = formatOf('anthropic');
  const { call, proxy } = await startCases(t, format, PRICED);
  const a = send(format, [...format.sample({ usage: { input: 500, output: 9 } }).opening, format.firstError(529)]);
  const log = await logOf(proxy, await call({ a, b: answer() }));
  assert.deepEqual(await counted(proxy, { upstream: 'a', use: 'wasted' }), [500, 0, 1]);
  assert.deepEqual(await counted(proxy, { upstream: 'b', use: 'delivered' }), [11, 0, 7]);
  assert.deepEqual([log.tokens.input, log.wasted_tokens.input], [511, 500]);
  assertCost(log.wasted_cost, 1010);
  assertCost(log.cost, 1028);
});

test('a refusal uses nothing, and a stream that the client left is wasted', async (t) => {
  const { call, open, proxy } = await startCases(t, CHAT);
  assert.equal((await logOf(proxy, await call({ a: failure(503), b: failure(429) }))).tokens, undefined);
  (await open({ a: send(CHAT, [partialStream(CHAT)], { end: 'hang' }) })).destroy();
  const log = await proxy.waitForLog({ event: 'call', outcome: 'cancelled' });
  assert.equal(log.wasted_tokens.output, tokensIn(PARTIAL_TEXT));
});

test('the first price that matches the model sent counts; with none there is no cost', async (t) => {
  const prices = { 'big-mini': { input: 1 }, 'big*': { input: 100 } };
  const { proxy } = await startChain(t, { a: answer() }, { upstreams: { a: { prices } } });
  const costOf = async (model) => (await logOf(proxy, await proxy.call('chat', { model }))).cost;
  assertCost(await costOf('big-mini'), 11);
  assertCost(await costOf('big-2'), 1100);
  assert.equal(await costOf('other'), undefined);

  const renamed = await startChain(t, { a: answer() }, { upstreams: { a: { prices } }, targets: { a: { model: 'big-2' } } });
  assertCost((await logOf(renamed.proxy, await renamed.proxy.call('chat', { model: 'other' }))).cost, 1100);
});
