// Retry hints, and the holds through which calls share them.
import { assertBetween, assertOwnError, assertServed, gapsOf } from './support/calls.mjs';
import { answer, assert, failure, reply, startChain, test, until } from './support/index.mjs';

const limited = (headers) => failure(429, { headers });
const saying = (message) => failure(429, { message });
const SHORT_DEADLINE = { headers: { 'breakwater-deadline': '5s' } };
const soon = () => new Date(Date.now() + 40_000);

// Each asks for 40 seconds.
const FORMS = {
  'Retry-After in seconds': () => limited({ 'retry-after': '40' }),
  'Retry-After with decimals': () => limited({ 'retry-after': '39.5' }),
  'Retry-After as a date': () => limited({ 'retry-after': soon().toUTCString() }),
  'Retry-After on a 503': () => failure(503, { headers: { 'retry-after': '40' } }),
  'retry-after-ms, over Retry-After': () => limited({ 'retry-after-ms': '40000', 'retry-after': '9' }),
  "Google's RetryInfo": () => {
    const details = [{ '@type': 'type.googleapis.com/google.rpc.RetryInfo', retryDelay: '39.9s' }];
    return reply(429, { error: { code: 429, status: 'RESOURCE_EXHAUSTED', message: '', details } });
  },
  '"retry in"': () => saying('Please retry in 39.97s.'),
  '"try again in"': () => saying('Rate limit reached. Please try again in 0m40s.'),
  '"retry after"': () => saying('Please retry after 40 seconds.'),
  "OpenAI's reset of the limit that is spent": () =>
    limited({
      'x-ratelimit-remaining-requests': '99',
      'x-ratelimit-reset-requests': '2m59.56s',
      'x-ratelimit-remaining-tokens': '0',
      'x-ratelimit-reset-tokens': '40s',
    }),
  "Azure's reset in seconds": () =>
    limited({ 'x-ratelimit-remaining-tokens': '0', 'x-ratelimit-reset-tokens': '40' }),
  "Anthropic's reset as a time": () =>
    limited({
      'anthropic-ratelimit-input-tokens-remaining': '0',
      'anthropic-ratelimit-input-tokens-reset': soon().toISOString(),
    }),
  'X-RateLimit-Reset since 1970': () =>
    limited({ 'x-ratelimit-remaining': '0', 'x-ratelimit-reset': String(+soon()) }),
  'X-RateLimit-Reset in the body': () => {
    const headers = { 'X-RateLimit-Remaining': '0', 'X-RateLimit-Reset': String(+soon()) };
    return reply(429, { error: { code: 429, message: 'Slow down', metadata: { headers } } });
  },
  'resets alone': () => limited({ 'x-ratelimit-reset-requests': '40s', 'x-ratelimit-reset-tokens': '6m0s' }),
  RateLimit: () => limited({ ratelimit: '"default";r=0;t=40' }),
};

test('a hint in any form holds the next call back', async (t) => {
  const { proxy, a } = await startChain(t, { a: answer() });
  for (const [model, makeStep] of Object.entries(FORMS)) {
    await t.test(model, async () => {
      const before = a.count;
      a.script(makeStep());
      await proxy.call('chat', { model }, SHORT_DEADLINE);
      const held = await proxy.call('chat', { model }, SHORT_DEADLINE);
      assert.equal(a.count, before + 1);
      assertBetween(Number(held.headers['retry-after']), 30, 45);
    });
  }
});

test('a hint is a floor under the retry', async (t) => {
  const { proxy, a } = await startChain(t, { a: [limited({ 'retry-after-ms': '300' }), answer()] });
  assertServed(await proxy.call(), 'a', 2);
  assertBetween(gapsOf(a)[0], 298, Infinity);
});

test('a call waits out a short hold that another call earned', async (t) => {
  const { proxy, a } = await startChain(t, { a: [limited({ 'retry-after-ms': '500' }), answer()] });
  const first = proxy.call();
  await proxy.waitForLog({ event: 'attempt', class: 'rate_limit' });
  assertServed(await proxy.call(), 'a', 1);
  assertServed(await first, 'a', 2);
  assertBetween(gapsOf(a)[0], 498, Infinity);
});

test('with every target held, a call gets 429 at once and the nearest time', async (t) => {
  const scripts = { a: limited({ 'retry-after': '30' }), b: limited({ 'retry-after': '60' }) };
  const { proxy, a, b } = await startChain(t, scripts);
  assertOwnError(await proxy.call('chat', {}, SHORT_DEADLINE), 429, 'RATE_LIMITED');

  const held = await proxy.call('chat', {}, SHORT_DEADLINE);
  assertOwnError(held, 429, 'RATE_LIMITED');
  assertBetween(Number(held.headers['retry-after']), 22, 33);
  assertBetween(held.json.error.retry_after_ms, 22_000, 33_000);
  assert.deepEqual([a.count, b.count], [1, 1]);
  const { timeline } = await proxy.timeline(held.id);
  assert.ok(timeline.every(({ kind }) => kind === 'skip'));
});

test('a hold sends calls for its model to B, leaves other models, and trips no breaker', async (t) => {
  const scripts = { a: [limited({ 'retry-after': '50' }), answer()], b: answer() };
  const { proxy } = await startChain(t, scripts, { breaker: { failures: 1 } });
  assertServed(await proxy.call('chat', { model: 'busy' }), 'b', 2);
  assertServed(await proxy.call('chat', { model: 'busy' }), 'b', 1);
  assertServed(await proxy.call('chat', { model: 'quiet' }), 'a', 1);
  assert.equal(await proxy.breaker('a'), 'closed');
});

test("one client's passed-through key does not hold back another's", async (t) => {
  const scripts = { a: [limited({ 'retry-after': '50' }), answer()] };
  const { proxy, a } = await startChain(t, scripts, { upstreams: { a: { key: undefined } } });
  const as = (key) =>
    proxy.call('chat', {}, { headers: { authorization: `Bearer ${key}`, ...SHORT_DEADLINE.headers } });
  assert.equal((await as('one')).status, 429);
  assertOwnError(await as('one'), 429, 'RATE_LIMITED');
  assertServed(await as('two'), 'a');
  assert.equal(a.count, 2);
});

test('a hint beyond max_retry_after is not waited for, and is doubted each cooldown', async (t) => {
  const scripts = { a: [limited({ 'retry-after': '3000' }), answer()] };
  const { proxy, a } = await startChain(t, scripts, { breaker: { cooldown: '400ms' } });
  const refused = await proxy.call();
  assert.equal(refused.status, 429);
  assertBetween(Number(refused.headers['retry-after']), 2990, 3300);
  await until(async () => (await proxy.call()).status === 200);
  assertBetween(gapsOf(a)[0], 398, Infinity);
});
