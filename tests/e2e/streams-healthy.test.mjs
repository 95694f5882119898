// Streams that are whole: they pass as they are, and at once.
import { describe } from 'node:test';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { createBrotliCompress, createDeflate, createGzip, gzipSync } from 'node:zlib';
import { assertBetween, assertServed, attemptsOf } from './support/calls.mjs';
import { USAGE, assert, gate, pause, reply, sampleAnswer, sse, startChain, stream, test, until } from './support/index.mjs';
import {
  ARRAY, EVENT_FORMATS, checkEach, checkFormats, collect, endless, formatOf, lastError, partialStream, send, startCases,
} from './support/streams.mjs';

const CHAT = formatOf('chat');
const ALONE = { names: ['a'] };
const WORDS = { text: 'Grüße 👋 {from} "the" mock.' };

const FRAMINGS = {
  LF: (event) => event,
  CRLF: (event) => event.replaceAll('\n', '\r\n'),
  CR: (event) => event.replaceAll('\n', '\r'),
  'CRLF, no space': (event) => event.replace(/^(data|event): /gm, '$1:').replaceAll('\n', '\r\n'),
  'comments and ids': (event) => `: note\n\nid: 7\nretry: 100\n${event}`,
  'data on two lines': (event) => event.replace('data: {', 'data: {\ndata: '),
};

/** Asserts one good attempt whose end and usage were recognised. */
async function assertUnderstood(proxy, id) {
  const { outcome, tokens } = await proxy.timeline(id);
  assert.deepEqual([outcome, tokens], ['ok', { ...USAGE, cached_input: 0, estimated: false }]);
}

async function assertPasses({ call, proxy }, a, expected) {
  const result = await call({ a });
  assertServed(result, 'a', 1);
  assert.equal(result.text, expected);
  assert.ok(result.complete);
  await assertUnderstood(proxy, result.id);
  return result;
}

/** Sends each event only once the client has all before it, so an event held back is a hang. */
async function assertUndelayed({ open, proxy }, events, firstContent, makeStep) {
  let seen = { text: '' };
  const parts = events.flatMap((event, i) => {
    const sent = events.slice(0, i + 1).join('');
    return i < firstContent ? [event] : [event, () => until(() => seen.text === sent, `event ${i}`)];
  });
  const incoming = await open({ a: makeStep(parts) });
  seen = collect(incoming);
  await seen.ended;
  assert.equal(seen.text, events.join(''));
  assert.equal(incoming.headers['content-encoding'], undefined);
  await assertUnderstood(proxy, incoming.headers['breakwater-request-id']);
}

test('in every framing, each event arrives unchanged before the next is sent', (t) =>
  checkFormats(async (format) => {
    const cases = await startCases(t, format, ALONE);
    const { all, opening } = format.sample(WORDS);
    await checkEach(format === ARRAY ? { LF: FRAMINGS.LF } : FRAMINGS, (frame) =>
      assertUndelayed(cases, all.map(frame), opening.length, (parts) => send(format, parts)),
    );
  }));

const compressing = (encoding, makeCompressor) => (parts) => async (_request, response) => {
  const compressor = makeCompressor();
  compressor.pipe(response.writeHead(200, { 'content-type': 'text/event-stream', 'content-encoding': encoding }));
  for (const part of parts) {
    if (typeof part === 'function') await part();
    else await new Promise((resolve) => compressor.write(part, () => compressor.flush(resolve)));
  }
  compressor.end();
};

test('so does each event of a compressed stream', (t) =>
  checkFormats(async (format) => {
    const cases = await startCases(t, format, ALONE);
    const { all, opening } = format.sample(WORDS);
    await checkEach({ gzip: createGzip, deflate: createDeflate, br: createBrotliCompress }, (make, encoding) =>
      assertUndelayed(cases, all, opening.length, compressing(encoding, make)),
    );
  }));

test('and over TLS, on a connection that the next stream uses again', async (t) => {
  const cases = await startCases(t, CHAT, { ...ALONE, tls: true, config: { workers: 1 } });
  for (let i = 0; i < 2; i++) await assertUndelayed(cases, CHAT.sample().all, 1, (parts) => send(CHAT, parts));
  assert.equal(cases.a.connections.length, 1);
});

test('a compressed request gets its stream checked too', async (t) => {
  const { proxy } = await startChain(t, { a: send(CHAT, [partialStream(CHAT)]) });
  const { path, body } = CHAT.request();
  const headers = { 'content-type': 'application/json', 'content-encoding': 'gzip' };
  const { text } = await proxy.request(path, { body: gzipSync(JSON.stringify(body)), headers });
  assert.ok(text.startsWith(partialStream(CHAT)));
  assert.equal(lastError(CHAT, text).code, 'STREAM_INTERRUPTED');
});

test("a tool's own event stream is relayed as it is, with no first-token limit", async (t) => {
  const options = { api: 'http', timeouts: { first_token: '50ms' }, stream: { head_wait: '50ms', buffer: true } };
  const { proxy } = await startChain(t, { a: stream([pause(300), 'data: not JSON\n\n']) }, options);
  const result = await proxy.request('/events');
  assertServed(result, 'a', 1);
  assert.deepEqual([result.text, result.complete], ['data: not JSON\n\n', true]);
});

test('a compressed stream that is cut is not taken for whole', async (t) => {
  const { call } = await startCases(t, CHAT, ALONE);
  const packed = gzipSync(partialStream(CHAT));
  for (const body of [packed, packed.subarray(0, -8)]) {
    const { text } = await call({ a: stream([body], { headers: { 'content-encoding': 'gzip' } }) });
    assert.equal(lastError(CHAT, text).code, 'STREAM_INTERRUPTED');
  }
});

test('a stream that comes a byte at a time is the same stream', (t) =>
  checkFormats(async (format) => {
    const text = `\uFEFF${format.sample({ text: 'ü👋' }).all.join('').replaceAll(/\r?\n/g, '\r\n')}`;
    const bytes = [...Buffer.from(text)].flatMap((byte) => [Buffer.of(byte), nextTurn]);
    await assertPasses(await startCases(t, format, ALONE), send(format, bytes), text);
  }));

test('the content type decides nothing, and passes with the other headers', (t) =>
  checkFormats(async (format) => {
    const cases = await startCases(t, format, ALONE);
    const text = format.sample().all.join('');
    for (const type of ['application/json', 'text/plain', 'text/event-stream; charset=utf-8', undefined]) {
      const headers = { 'x-request-id': 'req_1', ...(type && { 'content-type': type }) };
      const result = await assertPasses(cases, reply(200, text, headers), text);
      assert.deepEqual([result.headers['content-type'], result.headers['x-request-id']], [type, 'req_1']);
    }
  }));

test('plain JSON for a stream passes as it is from the first target', (t) =>
  checkFormats(async (format) => {
    const cases = await startCases(t, format, ALONE);
    const text = `\n ${JSON.stringify(sampleAnswer(format.dialect))}`;
    await assertPasses(cases, send(format, [text.slice(0, 1), pause(5), text.slice(1, 9), pause(5), text.slice(9)]), text);
  }));

test('half of that JSON is a failed attempt', async (t) => {
  const { call, proxy } = await startCases(t, CHAT);
  const a = send(CHAT, [JSON.stringify(sampleAnswer('chat')).slice(0, -20)]);
  assert.deepEqual(await attemptsOf(proxy, await call({ a, b: send(CHAT, CHAT.sample().all) })), ['a invalid_answer', 'b ok']);
});

test('a stated finish with no content is an answer', (t) =>
  checkFormats(async (format) => {
    const { all } = format.sample({ text: '' });
    await assertPasses(await startCases(t, format, ALONE), send(format, all), all.join(''));
  }));

test('a last event that lacks its blank line still ends the answer', (t) =>
  checkFormats(async (format) => {
    const { call, proxy } = await startCases(t, format, ALONE);
    const text = format.sample().all.join('');
    await checkEach({ end: 'end', cut: 'cut' }, async (end) => {
      const result = await call({ a: send(format, [text.slice(0, -1)], { end }) });
      assert.equal(result.text.trimEnd(), text.trimEnd());
      await assertUnderstood(proxy, result.id);
    });
  }, EVENT_FORMATS));

test('what an SDK would drop or choke on is mended', async (t) => {
  const anthropic = formatOf('anthropic');
  const events = anthropic.sample().all.join('');
  const nameless = send(anthropic, [events.replace(/^event: .*\n/gm, '')]);
  await assertPasses(await startCases(t, anthropic, ALONE), nameless, events);

  const [first, ...rest] = CHAT.sample().all;
  const pinging = send(CHAT, [first, sse('pong', 'ping'), ...rest]);
  await assertPasses(await startCases(t, CHAT, ALONE), pinging, [first, ': ping\n\n', ...rest].join(''));
});

test('with n: 2, one finished choice is half an answer', async (t) => {
  const { call } = await startCases(t, CHAT, ALONE);
  const choice = (index, finish_reason) => sse({ choices: [{ index, delta: { content: 'x' }, finish_reason }] });
  const first = [choice(0, null), choice(1, null), choice(0, 'stop')];
  const endOf = async (parts) => lastError(CHAT, (await call({ a: send(CHAT, parts) }, { n: 2 })).text)?.code;
  assert.equal(await endOf(first), 'STREAM_INTERRUPTED');
  assert.equal(await endOf([...first, sse('[DONE]')]), 'STREAM_INTERRUPTED');
  assert.equal(await endOf([...first, choice(1, 'stop')]), undefined);
});

test('a client that hangs up on the last event has had its answer', async (t) => {
  const { open, proxy } = await startCases(t, CHAT, ALONE);
  const incoming = await open({ a: send(CHAT, [...CHAT.sample().all, gate()]) });
  const seen = collect(incoming);
  await until(() => seen.text.includes('[DONE]'));
  incoming.destroy();
  await assertUnderstood(proxy, incoming.headers['breakwater-request-id']);
});

describe('as time passes', { concurrency: true }, () => {
  test('after the last event, nothing that the connection does can spoil the answer', (t) =>
    checkFormats(async (format) => {
      const cases = await startCases(t, format, ALONE);
      const text = format.sample().all.join('');
      await checkEach({ cut: 'cut', hang: 'hang' }, (end) => assertPasses(cases, send(format, [text], { end }), text));
    }));

  test('chat needs a finish or [DONE], and is given neither', async (t) => {
    const { call, proxy } = await startCases(t, CHAT, ALONE);
    const [finish, usage, done] = CHAT.sample().closing;
    const endings = {
      'no [DONE]': [[finish, usage], 'end', 0],
      'no finish': [[done], 'end', 0],
      'a finish and silence': [[finish], 'hang', 1990],
      '[DONE] and silence': [[finish, usage, done], 'hang', 490],
    };
    await checkEach(endings, async ([events, end, waitMs]) => {
      const text = partialStream(CHAT) + events.join('');
      const result = await call({ a: send(CHAT, [text], { end }) });
      assert.equal(result.text, text);
      const { outcome, latency_ms } = await proxy.timeline(result.id);
      assert.equal(outcome, 'ok');
      assertBetween(latency_ms, waitMs, 15_000);
    });
  });

  test('events without end after [DONE] do not keep the call open', async (t) => {
    const { call, proxy } = await startCases(t, CHAT, ALONE);
    const { all, content } = CHAT.sample();
    const result = await call({ a: send(CHAT, endless(all, content[0])) });
    assert.ok(result.text.startsWith(all.join('')));
    assert.equal((await proxy.timeline(result.id)).outcome, 'ok');
  });

  test('a stream outlasts every timeout while content keeps coming', async (t) => {
    const timeouts = { first_token: '1s', idle: '1s', response: '1s' };
    const cases = await startCases(t, CHAT, { ...ALONE, timeouts });
    const { all } = CHAT.sample({ text: 'word '.repeat(26) });
    await assertPasses(cases, send(CHAT, all.flatMap((event) => [event, pause(50)])), all.join(''));
  });
});
