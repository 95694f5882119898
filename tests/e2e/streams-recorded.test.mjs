// Streams recorded from real providers, through the proxy.
import { assertServed } from './support/calls.mjs';
import { NEEDS_RECORDINGS, assert, recordings, stream, test } from './support/index.mjs';
import { READERS, readWith } from './support/stream-readers.mjs';
import { FORMATS, checkEach, checkFormats, send, startCases } from './support/streams.mjs';

function recordedIn(format, wanted) {
  const nameOf = ({ file, dialect }) => (file.includes('-array-') ? 'gemini array' : dialect);
  const rows = recordings().filter((row) => row.streamed && nameOf(row) === format.name && wanted(row.expected));
  return Object.fromEntries(rows.map((row) => [row.file, row]));
}

const inPieces = (body, size) =>
  Array.from({ length: Math.ceil(body.length / size) }, (_, i) => body.subarray(i * size, (i + 1) * size));

test('every complete recording passes unchanged, buffered or not', NEEDS_RECORDINGS, async (t) => {
  let passed = 0;
  for (const buffer of [false, true]) {
    await checkFormats(async (format) => {
      const { call, proxy } = await startCases(t, format, { names: ['a'], stream: { buffer } });
      await checkEach(recordedIn(format, (label) => label === 'complete'), async ({ body, step }) => {
        const result = await call({ a: buffer ? step : stream(inPieces(body, 211)) });
        assertServed(result, 'a', 1);
        assert.equal(result.text, body.toString());
        const { outcome, tokens } = await proxy.timeline(result.id);
        assert.equal(outcome, 'ok');
        assert.ok(tokens.input + tokens.cached_input > 0);
        if (/"(completion_tokens|output_tokens|candidatesTokenCount)": ?[1-9]/.test(result.text)) assert.equal(tokens.estimated, false);
        passed++;
      });
    });
  }
  assert.ok(passed > 0);
});

test('every failed recording fails over or raises', NEEDS_RECORDINGS, async (t) => {
  const failed = FORMATS.flatMap((format) =>
    Object.values(recordedIn(format, (label) => label !== 'complete')).map((row) => [row.file, { format, ...row }]),
  );
  assert.ok(failed.length > 0);
  await checkEach(Object.fromEntries(failed), async ({ format, step }) => {
    const { add, proxy } = await startCases(t, format);
    const model = add({ a: step, b: send(format, format.sample({ text: 'From B.' }).all) });
    const { text, error } = await readWith(READERS[format.name].iteration, proxy, model);
    const { outcome } = await proxy.waitForLog({ event: 'call' });
    if (outcome === 'rescued') return assert.deepEqual([text, error], ['From B.', undefined]);
    assert.ok(['failed', 'rejected'].includes(outcome), outcome);
    assert.equal(error?.constructor.name.endsWith('Error') && typeof error.error?.message, 'string');
  });
});
