// Streams against limits: size, memory, slow clients, the deadline, and what a break is held against.
import { describe } from 'node:test';
import { gzipSync } from 'node:zlib';
import { assertOwnError, assertServed, attemptsOf } from './support/calls.mjs';
import { assert, failure, keyOf, reply, sampleAnswer, sleep, test, until } from './support/index.mjs';
import {
  checkEach, checkFormats, collect, endless, eventsOf, formatOf, lastError, lateFailures, partialStream, send, startCases,
} from './support/streams.mjs';

const CHAT = formatOf('chat');
const healthy = (format) => send(format, format.sample().all);
const limited = (limits, options) => ({ config: { limits }, ...options });
const [BIG_EVENT] = CHAT.sample({ text: 'x'.repeat(16_000) }).content;

test('an event past limits.event is an error that names the limit', (t) =>
  checkFormats(async (format) => {
    const { call, proxy } = await startCases(t, format, limited({ event: '4KiB' }));
    const { opening, content, closing } = format.sample({ text: `${'x'.repeat(5000)} ${'y'.repeat(5000)}` });
    const early = await call({ a: send(format, [...opening, ...content, ...closing]), b: healthy(format) });
    assert.deepEqual(await attemptsOf(proxy, early), ['a invalid_answer', 'b ok']);

    const unended = endless([partialStream(format), content[1].slice(0, 1000)], 'y'.repeat(1000), 0);
    for (const parts of [[partialStream(format), content[1], ...closing], unended]) {
      const { text } = await call({ a: send(format, parts) });
      assert.match(lastError(format, text).message, /limits\.event/);
      assert.doesNotMatch(text, /yyy/);
    }
  }));

test('an event of exactly limits.event passes', async (t) => {
  const events = [BIG_EVENT, ...CHAT.sample().closing];
  const { call } = await startCases(t, CHAT, limited({ event: `${BIG_EVENT.length}B` }));
  assert.equal((await call({ a: send(CHAT, events) })).text, events.join(''));
  assertServed(await call({ a: send(CHAT, [BIG_EVENT.replace('xx', 'xxx')]), b: healthy(CHAT) }), 'b');
});

test('an endless opening is given up long before first_token', async (t) => {
  const { call, proxy } = await startCases(t, CHAT, limited({ event: '64KiB' }));
  const a = send(CHAT, endless([], CHAT.sample().opening[0].repeat(200), 0));
  assert.deepEqual(await attemptsOf(proxy, await call({ a, b: healthy(CHAT) })), ['a invalid_answer', 'b ok']);
});

test('a buffered stream past limits.memory is a clear error, and the memory comes back', async (t) => {
  const options = limited({ memory: '1MiB' }, { names: ['a'], stream: { buffer: true }, breaker: { failures: 1 } });
  const { call, proxy } = await startCases(t, CHAT, options);
  const fits = [BIG_EVENT.repeat(30), ...CHAT.sample().closing];
  for (let i = 0; i < 3; i++) {
    const result = await call({ a: send(CHAT, endless([], BIG_EVENT, 0)) });
    assertOwnError(result, 503, 'OVERLOADED');
    assert.match(result.json.error.message, /limits\.memory/);
    assert.equal((await call({ a: send(CHAT, fits) })).text, fits.join(''));
  }
  assert.equal(await proxy.breaker('a'), 'closed');
});

test('an event that does not fit in limits.memory ends the stream in an error', async (t) => {
  const { call } = await startCases(t, CHAT, limited({ memory: '1MiB' }));
  const { text } = await call({ a: send(CHAT, endless([partialStream(CHAT), 'data: "'], 'y'.repeat(16_000), 0)) });
  assert.match(lastError(CHAT, text).message, /memory/);
});

test('plain JSON that would not fit in limits.memory as a stream is a clear error', async (t) => {
  const format = formatOf('responses');
  const { call } = await startCases(t, format, limited({ memory: '1MiB' }));
  const fallBackTo = (text) => call({ a: failure(503), b: reply(200, sampleAnswer('responses', { text })) });
  const tooLarge = await fallBackTo('x'.repeat(300_000));
  assertOwnError(tooLarge, 503, 'OVERLOADED');
  assert.match(tooLarge.json.error.message, /limits\.memory/);
  assert.equal(eventsOf((await fallBackTo('x'.repeat(60_000))).text).at(-1).type, 'response.completed');
});

/** Resolves once measure() has stayed the same for ms. */
function untilStill(measure, ms) {
  return until(async () => {
    const before = measure();
    await sleep(ms);
    return measure() === before;
  });
}

test('a compressed stream many times limits.memory reaches a slow client whole', async (t) => {
  const { open, call } = await startCases(t, CHAT, limited({ memory: '2MiB' }));
  const text = BIG_EVENT.repeat(1500) + CHAT.sample().closing.join('');
  const incoming = await open({ a: reply(200, gzipSync(text, { level: 1 }), { 'content-encoding': 'gzip' }) });
  await sleep(200);
  // Had it been unpacked ahead of the client, there would be no room for this call.
  assertServed(await call({ a: healthy(CHAT) }, { user: 'u'.repeat(500_000) }), 'a', 1);
  const seen = collect(incoming);
  await seen.ended;
  assert.ok(seen.text === text);
});

test('a stream that outlasts the drain ends in an error', async (t) => {
  const { open, proxy } = await startCases(t, CHAT, { config: { drain: '50ms' } });
  const seen = collect(await open({ a: send(CHAT, [partialStream(CHAT)], { end: 'hang' }) }));
  await Promise.all([proxy.stop(), seen.ended]);
  assert.equal(lastError(CHAT, seen.text).code, 'STREAM_INTERRUPTED');
});

test('a client that leaves in mid-stream closes the upstream, and is not held against it', async (t) => {
  const { open, proxy, a } = await startCases(t, CHAT, { breaker: { failures: 1 } });
  (await open({ a: send(CHAT, [partialStream(CHAT)], { end: 'hang' }) })).destroy();
  await until(() => a.last.connection.closed);
  await proxy.waitForLog({ event: 'call', outcome: 'cancelled' });
  assert.equal(await proxy.breaker('a'), 'closed');
});

test('a limit met in mid-stream counts against the breaker; a verdict on the request does not', (t) => {
  const errors = {
    rate_limit: [CHAT.laterError(429), 'open'],
    quota: [CHAT.laterError(429, { code: 'insufficient_quota' }), 'open'],
    bad_request: [CHAT.laterError(400), 'closed'],
    filtered: [CHAT.laterError(400, { code: 'content_policy_violation' }), 'closed'],
  };
  return checkEach(errors, async ([event, breaker], name) => {
    const { call, proxy } = await startCases(t, CHAT, { breaker: { failures: 1 } });
    const result = await call({ a: send(CHAT, [partialStream(CHAT), event]) });
    assert.equal(result.text, partialStream(CHAT) + event);
    assert.deepEqual(await attemptsOf(proxy, result), [`a ${name}`]);
    assert.equal(await proxy.breaker('a'), breaker);
  });
});

test('no part of our key leaves in an error event', async (t) => {
  const { call } = await startCases(t, CHAT, { names: ['a'] }); // A 401 benches the key, which steers.
  const quotes = { 500: keyOf('a'), 401: `Incorrect API key provided: ${keyOf('a').slice(0, 12)}***` };
  await checkEach(quotes, async (message, status) => {
    const code = status === '401' ? 'invalid_api_key' : null;
    const { text } = await call({ a: send(CHAT, [partialStream(CHAT), CHAT.laterError(Number(status), { message, code })]) });
    assert.ok(lastError(CHAT, text));
    assert.doesNotMatch(text, /dummy-key/);
  });
});

test('the tenth event is not JSON: nine events, an error, and nothing more', async (t) => {
  const { call } = await startCases(t, CHAT);
  const { all } = CHAT.sample({ text: 'word '.repeat(20) });
  const { text } = await call({ a: send(CHAT, all.map((event, i) => (i === 9 ? CHAT.garbled : event))) });
  const rest = text.replace(all.slice(0, 9).join(''), '');
  assert.match(rest, /^data: \{"error":\{.*"STREAM_INTERRUPTED".*\n\n$/);
});

test('response.failed is relayed, and the error that follows it is next in sequence', async (t) => {
  const format = formatOf('responses');
  const { call } = await startCases(t, format);
  const { text } = await call({ a: lateFailures(format)['response.failed'] });
  const ends = eventsOf(text).slice(-2).map(({ type, sequence_number }) => `${type} ${sequence_number}`);
  assert.deepEqual(ends, ['response.failed 6', 'error 7']);
});

describe('as time passes', { concurrency: true }, () => {
  test('a slow client holds the upstream back, runs into no timeout, and gets everything', async (t) => {
    const { open, proxy } = await startCases(t, CHAT, limited({ memory: '2MiB' }, { timeouts: { idle: '1s' } }));
    const { closing } = CHAT.sample();
    let sent = 0;
    let enough = false;
    const incoming = await open({
      a: send(CHAT, function* () {
        for (; !enough && sent < 10_000; sent++) yield BIG_EVENT;
        yield* closing;
      }),
    });
    await untilStill(() => sent, 200);
    await sleep(1200);
    assert.ok(sent < 10_000, 'the upstream was never held back');
    enough = true;
    let length = 0;
    for await (const chunk of incoming) length += chunk.length;
    assert.equal(length, sent * BIG_EVENT.length + closing.join('').length);
    assert.equal((await proxy.timeline(incoming.headers['breakwater-request-id'])).outcome, 'ok');
  });

  test('the deadline ends a stream in an error', async (t) => {
    const { call } = await startCases(t, CHAT, { route: { deadline: '1s' } });
    const { text } = await call({ a: send(CHAT, endless([], CHAT.sample().content[0])) });
    assert.match(lastError(CHAT, text).message, /was interrupted.*deadline/);
  });
});
