// What applications see, through the official SDKs and `ai`.
import { describe } from 'node:test';
import { inspect } from 'node:util';
import { TEXT, assert, delayed, failure, gate, reply, sampleAnswer, sleep, test, until } from './support/index.mjs';
import { READERS, readWith } from './support/stream-readers.mjs';
import {
  ARRAY, FORMATS, PARTIAL_TEXT, checkEach, checkFormats, endless, formatOf, lateFailures, partialStream, send,
  startCases,
} from './support/streams.mjs';

const WHOLE = { text: TEXT, error: undefined };
const healthy = (format) => send(format, format.sample().all);
const wordsOf = (error) => `${error?.message} ${inspect(error, { depth: 4 })}`;

/** Runs check(format, read, cases) for every reader, where read(scripts, onText) is one call. */
function checkReaders(t, options, check, formats) {
  return checkFormats(async (format) => {
    const cases = await startCases(t, format, options);
    await checkEach(READERS[format.name], (reader) => {
      const read = async (scripts, onText) => readWith(reader, cases.proxy, cases.add(scripts), onText);
      return check(format, read, cases);
    });
  }, formats);
}

test('every reader takes a healthy stream', (t) =>
  checkReaders(t, {}, async (format, read) => assert.deepEqual(await read({ a: healthy(format) }), WHOLE)));

for (const format of FORMATS) {
  test(`${format.name}: each break after content raises, opens the breaker and is logged`, async (t) => {
    const { proxy, add, b } = await startCases(t, format, { breaker: { failures: 1 } });
    for (const [readerName, reader] of Object.entries(READERS[format.name])) {
      await checkEach(lateFailures(format), async (_, name) => {
        const seen = gate();
        const model = add({ a: lateFailures(format, seen)[name] });
        const { text, error } = await readWith(reader, proxy, model, (text) => text === PARTIAL_TEXT && seen.open());
        assert.equal(text, PARTIAL_TEXT, readerName);
        assert.ok(error, `${readerName} did not raise`);
        if (format !== ARRAY) assert.match(wordsOf(error), /was interrupted|mock says|model failed/, readerName);
        const call = await proxy.waitForLog({ event: 'call', model });
        assert.deepEqual([call.outcome, call.error], ['failed', 'STREAM_INTERRUPTED']);
        assert.equal((await proxy.waitForLog({ event: 'attempt', model })).breaker, 'open');
      });
    }
    assert.equal(b.count, 0);
  });
}

const SHORT_HEAD_WAIT = { stream: { head_wait: '1ms' } };

/** A step that takes long enough for the head and a few keep-alives to go first. */
const late = (step) => delayed(250, step);

test("a fallback's plain JSON reaches every reader as a stream", (t) =>
  checkReaders(t, {}, async (format, read) => {
    assert.deepEqual(await read({ a: failure(503), b: reply(200, sampleAnswer(format.dialect)) }), WHOLE);
  }));

test("Gemini's other framing, from a fallback or after the head, becomes the one asked for", (t) => {
  const both = [formatOf('gemini'), ARRAY];
  return checkReaders(t, SHORT_HEAD_WAIT, async (format, read) => {
    const other = both.find((each) => each !== format);
    assert.deepEqual(await read({ a: failure(503), b: healthy(other) }), WHOLE);
    assert.deepEqual(await read({ a: late(healthy(other)) }), WHOLE);
    for (const name of ['a clean end', 'an error event']) {
      const { text, error } = await read({ a: failure(503), b: lateFailures(other)[name] });
      assert.equal(text, PARTIAL_TEXT);
      assert.match(wordsOf(error), format === ARRAY ? /SyntaxError/ : /was interrupted/);
    }
  }, both);
});

// Alone, since beside the tests below its mocks would share one busy thread with a hundred readers.
test('a stall after content raises, with or without pings', (t) => {
  // A busy machine can miss this first_token; the retries make up for that.
  const options = { names: ['a'], timeouts: { first_token: '600ms', idle: '200ms' }, retry: { attempts: 10 } };
  return checkReaders(t, options, (format, read) =>
    checkEach(
      {
        silence: send(format, [partialStream(format)], { end: 'hang' }),
        pings: send(format, endless([partialStream(format)], format.ping, 50)),
      },
      async (a) => {
        const { text, error } = await read({ a });
        assert.equal(text, PARTIAL_TEXT);
        assert.match(wordsOf(error), format === ARRAY ? /SyntaxError/ : /stalled for/);
      },
    ),
  );
});

describe('as time passes', { concurrency: true }, () => {
  test('every reader accepts what is sent while it waits, and whatever answer follows', (t) =>
    checkReaders(t, SHORT_HEAD_WAIT, (format, read) =>
      checkEach(
        {
          'a stream': { a: late(healthy(format)) },
          "a fallback's stream": { a: late(failure(503)), b: healthy(format) },
          'a byte order mark': { a: late(send(format, ['\uFEFF', ...format.sample().all])) },
          'plain JSON': { a: late(reply(200, sampleAnswer(format.dialect))) },
        },
        async (scripts) => assert.deepEqual(await read(scripts), WHOLE),
      ),
    ));

  test('every reader raises on a failure that comes after the head and before any content', (t) =>
    checkReaders(t, SHORT_HEAD_WAIT, (format, read) =>
      checkEach(
        {
          'No upstream could answer': { a: late(failure(503)), b: failure(503) },
          'The mock says 400': { a: late(failure(400)) },
        },
        async (scripts, words) => {
          const { text, error } = await read(scripts);
          assert.equal(text, '');
          assert.match(wordsOf(error), new RegExp(format === ARRAY ? 'SyntaxError' : words));
        },
      ),
    ));

  test('every reader accepts a keep-alive in the middle of an answer', (t) =>
    checkReaders(t, SHORT_HEAD_WAIT, async (format, read, cases) => {
      const resume = gate();
      const { content, closing } = format.sample();
      const a = send(format, [partialStream(format), resume, ...content.slice(2), ...closing]);
      const begun = gate();
      const reading = read({ a }, (text) => text && begun.open());
      await begun;
      // An SDK shows no keep-alive, so a bare client that starts later watches for its own.
      const witness = (await cases.open({ a })).setEncoding('utf8');
      let text = '';
      witness.on('data', (piece) => (text += piece));
      await until(() => text.split(partialStream(format))[1], 'a keep-alive');
      await sleep(50);
      resume.open();
      assert.deepEqual(await reading, WHOLE);
    }));

  test('with stream.buffer, every reader gets the text once after a cut', (t) =>
    checkReaders(t, { stream: { head_wait: '50ms', buffer: true } }, async (format, read) => {
      const a = lateFailures(format, sleep(150))['a cut connection'];
      assert.deepEqual(await read({ a, b: healthy(format) }), WHOLE);
    }));
});
