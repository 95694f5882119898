// Breakwater's own errors, in each client's envelope.
import { CHAT, MESSAGE } from './support/calls.mjs';
import {
  DOWN, answer, apiOf, assert, assertSnapshot, failure, hang, rejection, reply, reset, startChain, test,
} from './support/index.mjs';

const ONCE = { attempts: 1 };
const limited = (seconds) => failure(429, { headers: { 'retry-after': seconds } });
const SHOWN_HEADERS = /^(breakwater-|content-type|proxy-status|retry-after|x-should-retry)/;

/** A result with the id and the times, which differ on each run, blanked. */
function steady({ status, headers, text, id }) {
  const shown = Object.entries(headers).filter(([name]) => SHOWN_HEADERS.test(name));
  const whole = JSON.stringify({ status, headers: Object.fromEntries(shown.sort()), body: JSON.parse(text) });
  return JSON.parse(whole.replaceAll(id, 'ID'), (key, value) => {
    if (key === 'id' || key === 'breakwater-escalation') return 'ESCALATION';
    if (/^(ms|retry_after_ms|retry-after(-ms)?|retryDelay)$/.test(key) && value !== null) return 'TIME';
    return key === 'message' && value ? value.replace(/\b(\d[\d.]*(ms|s|m|h))+\b/g, 'TIME') : value;
  });
}

// Each is the scripts, the options of the chain, and the headers of the request.
const CASES = {
  unavailable: [{ primary: DOWN, backup: failure(503) }, { retry: { attempts: 2 } }],
  keyRefused: [{ primary: failure(401) }],
  rateLimited: [{ primary: limited('600'), backup: limited('900') }],
  timeout: [{ primary: hang() }, { retry: ONCE, timeouts: { response: '50ms' } }],
  noRoute: [{ primary: answer() }, { route: { path: '/elsewhere' } }],
  badRequest: [{ primary: answer() }, {}, { 'breakwater-deadline': 'soon' }],
  forbidden: [{ primary: answer() }, {}, { origin: 'https://page.test' }],
};

for (const dialect of ['chat', 'anthropic', 'gemini']) {
  const api = apiOf(dialect);
  test(`errors for ${api} clients`, async (t) => {
    const results = {};
    for (const [name, [scripts, options, headers]] of Object.entries(CASES)) {
      const { proxy } = await startChain(t, scripts, { api, ...options });
      const result = await proxy.call(dialect, {}, { headers });
      assert.equal(result.headers['x-should-retry'], 'false', name);
      results[name] = steady(result);
    }
    assertSnapshot(`errors-${api}`, results);
  });
}

test('errors for clients of tools', async (t) => {
  const { proxy, tool } = await startChain(t, { tool: [failure(503), reset()] }, { api: 'http', retry: ONCE });
  const unavailable = steady(await proxy.request('/orders'));
  const outcomeUnknown = steady(await proxy.request('/orders', { body: {} }));
  assert.equal(tool.count, 2);
  assertSnapshot('errors-http', { unavailable, outcomeUnknown });
});

for (const [api, create] of [
  ['openai', (client) => client.chat.completions.create(CHAT)],
  ['anthropic', (client) => client.messages.create(MESSAGE)],
]) {
  test(`the ${api} SDK raises the right class, and adds no retries of its own`, async (t) => {
    for (const [step, name, words] of [
      [failure(503), api === 'openai' ? 'InternalServerError' : 'ServiceUnavailableError', /first.*503.*second.*503/],
      [limited('600'), 'RateLimitError', /first.*second/],
      [failure(404), 'NotFoundError', /The mock says 404/],
    ]) {
      const { proxy, first } = await startChain(t, { first: step, second: step }, { api, retry: ONCE });
      const error = await rejection(create(await proxy[api]({ maxRetries: 2 })));
      assert.equal(error.constructor.name, name);
      assert.match(error.message, words);
      assert.equal(first.count, 1);
    }
  });
}

test("with one target, its last answer comes back as it was, marked as retried", async (t) => {
  const steps = [failure(503), failure(503), failure(529, { message: 'The last word.' })];
  const { proxy, a } = await startChain(t, { a: steps });
  const error = await rejection((await proxy.openai({ maxRetries: 2 })).chat.completions.create(CHAT));
  assert.deepEqual([error.status, error.error.message, a.count], [529, 'The last word.', 3]);
  assert.equal(error.headers.get('breakwater-attempts'), '3');
});

test('Proxy-Status gives the status that was received, not the one that an error should have had', async (t) => {
  const lie = reply(200, { error: { code: 500, message: 'Broken.' } });
  const { proxy } = await startChain(t, { a: lie, b: lie }, { retry: ONCE });
  assert.match((await proxy.call()).headers['proxy-status'], /received-status=200$/);
});
