// Failures that the client never sees: before the first content, or anywhere with stream.buffer.
import { describe } from 'node:test';
import { assertOwnError, assertServed, attemptsOf } from './support/calls.mjs';
import { assert, delayed, failure, gate, hang, pause, reply, sse, test, until } from './support/index.mjs';
import {
  ARRAY, EVENT_FORMATS, OVERLOAD, checkEach, checkFormats, collect, earlyFailures, endless, eventsOf, formatOf,
  lastError, lateFailures, named, partialStream, send, startCases, withoutKeepalives,
} from './support/streams.mjs';

const [CHAT, RESPONSES, ANTHROPIC, GEMINI] = ['chat', 'responses', 'anthropic', 'gemini'].map(formatOf);
const good = (format) => format.sample({ id: 'from_good', text: 'A good answer.' }).all;
const onlyA = (timeouts) => ({ targets: { a: { timeouts } } });

/** Asserts that the client got B's stream and not a byte else. Resolves to the class of A's failure. */
async function failOver(cases, format, a) {
  const result = await cases.call({ a, b: send(format, good(format)) });
  assertServed(result, 'b', 2);
  assert.equal(result.text, good(format).join(''));
  assert.equal(result.headers['breakwater-degraded'], 'fallback');
  return (await cases.proxy.timeline(result.id)).attempts[0].class;
}

test('a failure before content fails over unseen, classified by what it says', (t) =>
  checkFormats(async (format) => {
    const cases = await startCases(t, format);
    await checkEach(earlyFailures(format), async ([expected, a]) => assert.equal(await failOver(cases, format, a), expected));
  }));

test('with one target it is retried unseen, or ends in a true HTTP error', (t) =>
  checkFormats(async (format) => {
    const { call } = await startCases(t, format, { names: ['a'], retry: { attempts: 2, budget: '100%' } });
    for (const name of ['an error event', 'an opening and a clean end', 'a cut connection']) {
      const [, fails] = earlyFailures(format)[name];
      const saved = await call({ a: [fails, send(format, good(format))] });
      assertServed(saved, 'a', 2);
      assert.equal(saved.text, good(format).join(''));

      const lost = await call({ a: fails });
      assert.ok([503, 529].includes(lost.status), `${name}: ${lost.status}`);
      assert.match(lost.headers['content-type'], /^application\/json/);
      assert.match((lost.json[0] ?? lost.json).error.message, /mock says 503|No upstream could answer/);
    }
  }));

test('silence, an opening and pings all run into first_token', (t) =>
  checkFormats(async (format) => {
    const cases = await startCases(t, format, onlyA({ first_token: '300ms' }));
    const { opening } = format.sample();
    const stalls = {
      'no head': hang(),
      'an opening': send(format, opening, { end: 'hang' }),
      pings: send(format, endless(opening, format.ping)),
    };
    await checkEach(stalls, async (a) => assert.equal(await failOver(cases, format, a), 'timeout'));
    await until(() => cases.a.connections.every(({ closed }) => closed));
  }));

test('an opening and then a quota error: B serves', (t) => {
  const quota = { type: 'insufficient_quota', code: 'insufficient_quota' };
  const errors = { chat: [429, quota], responses: [429, quota], anthropic: [402, { type: 'billing_error' }] };
  return checkEach(errors, async (error, name) => {
    const format = formatOf(name);
    const a = send(format, [...format.sample().opening, format.firstError(...error)]);
    assert.equal(await failOver(await startCases(t, format), format, a), 'quota');
  });
});

test('an invalid request as first event is a 400 ten times, with no retry and a closed breaker', (t) =>
  checkFormats(async (format) => {
    const { proxy, add, a, b } = await startCases(t, format, { retry: { attempts: 3 }, breaker: { failures: 2 } });
    const { path, body } = format.request({ model: add({ a: send(format, [format.firstError(400)]) }) });
    for (let i = 0; i < 10; i++) {
      const { status, json } = await proxy.request(path, { body });
      assert.deepEqual([status, json.error.message], [400, 'The mock says 400.']);
    }
    assert.deepEqual([a.count, b.count, await proxy.breaker('a')], [10, 0, 'closed']);
  }));

test('after head_wait the head and keep-alives go out, and failover still works', (t) =>
  checkFormats(async (format) => {
    const { open } = await startCases(t, format, { stream: { head_wait: '50ms' } });
    const fail = gate();
    const a = send(format, [...format.sample({ id: 'from_a' }).opening, fail, format.firstError(...OVERLOAD)]);
    const incoming = await open({ a, b: send(format, good(format)) });
    assert.deepEqual([incoming.statusCode, incoming.headers['content-type']], [200, format.type]);
    assert.ok(incoming.headers['breakwater-request-id']);
    assert.equal(incoming.headers['breakwater-upstream'], undefined);
    const seen = collect(incoming);
    await until(() => (format === ARRAY ? seen.text.length : seen.text.split('\n\n').length) > 3, 'three keep-alives');
    assert.equal(seen.text.startsWith('event: ping'), format === ANTHROPIC);
    fail.open();
    await seen.ended;
    assert.equal(withoutKeepalives(seen.text), good(format).join(''));
    // Google's Python SDK raises on any comment.
    if ([GEMINI, ARRAY].includes(format)) assert.doesNotMatch(seen.text, /^:/m);
    else assert.ok(seen.text.includes(': breakwater upstream=b degraded=fallback\n\n'));
  }));

test('once the head is out, a redirect or an error page ends the stream in an error', async (t) => {
  const { open } = await startCases(t, CHAT, { names: ['a'], stream: { head_wait: '20ms' } });
  const answers = { redirect: reply(307, '', { location: '/v1/elsewhere' }), page: reply(400, '<html>\n\nNo</html>') };
  await checkEach(answers, async (step) => {
    const headed = gate();
    const seen = collect(await open({ a: delayed(headed, step) }));
    headed.open();
    await seen.ended;
    assert.match(withoutKeepalives(seen.text), /^data: \{"error":\{.*\}\n\n$/);
  });
});

test('head_wait is that of the target being tried', async (t) => {
  const options = { stream: { head_wait: '10m' }, targets: { b: { stream: { head_wait: '50ms' } } } };
  const { open } = await startCases(t, CHAT, options);
  const headed = gate();
  const seen = collect(await open({ a: delayed(20, failure(503)), b: delayed(headed, send(CHAT, good(CHAT))) }));
  headed.open();
  await seen.ended;
  assert.equal(withoutKeepalives(seen.text), good(CHAT).join(''));
});

test('a stream that may have run a remote tool is not sent again', async (t) => {
  const { call, a, b } = await startCases(t, RESPONSES, { retry: { attempts: 3 } });
  const tools = [{ type: 'mcp', server_label: 'shop', server_url: 'https://shop.test/mcp' }];
  const [, cut] = earlyFailures(RESPONSES)['a cut connection'];
  assertOwnError(await call({ a: cut }, { tools }), 424, 'OUTCOME_UNKNOWN');
  assert.deepEqual([a.count, b.count], [1, 0]);
});

const chatDelta = (delta) => sse({ id: 'c', choices: [{ index: 0, delta }] });
const blockStart = (content_block) => named({ type: 'content_block_start', index: 0, content_block });
const itemAdded = (item) => named({ type: 'response.output_item.added', sequence_number: 1, output_index: 0, item });
const geminiPart = (part) => sse({ candidates: [{ content: { role: 'model', parts: [part] } }] });
const begin = (format) => format.sample().opening.slice(0, 1);

test('reasoning, tool calls and hosted tools are content: they go out at once', async (t) => {
  const contents = {
    'chat reasoning': [CHAT, chatDelta({ reasoning_content: 'Hm.' })],
    'chat refusal': [CHAT, chatDelta({ refusal: 'No.' })],
    'chat tool': [CHAT, chatDelta({ tool_calls: [{ index: 0, id: 'call_1', function: { name: 'f', arguments: '' } }] })],
    'Responses tool': [RESPONSES, itemAdded({ type: 'function_call', name: 'f', arguments: '' })],
    'Responses hosted tool': [RESPONSES, itemAdded({ type: 'web_search_call', status: 'in_progress' })],
    'Anthropic tool': [ANTHROPIC, blockStart({ type: 'tool_use', id: 't', name: 'f', input: {} })],
    'Anthropic hosted tool': [ANTHROPIC, blockStart({ type: 'server_tool_use', id: 't', name: 'web_search', input: {} })],
    'Gemini thought': [GEMINI, geminiPart({ text: 'Hm.', thought: true })],
    'Gemini tool': [GEMINI, geminiPart({ functionCall: { name: 'f', args: {} } })],
  };
  await checkEach(contents, async ([format, event]) => {
    const { open, b } = await startCases(t, format);
    const cut = gate();
    const seen = collect(await open({ a: send(format, [...begin(format), event, cut]) }));
    await until(() => seen.text.endsWith(event));
    cut.open();
    await seen.ended;
    assert.match(lastError(format, seen.text).message, /was interrupted/);
    assert.equal(b.count, 0);
  });
});

const SILENT_THINKING = {
  anthropic: blockStart({ type: 'thinking', thinking: '', signature: '' }),
  responses: itemAdded({ type: 'reasoning', id: 'rs_1', summary: [] }),
  gemini: geminiPart({ text: '', thought: true }),
};

test('with stream.buffer, every break after content fails over unseen', (t) =>
  checkFormats(async (format) => {
    const cases = await startCases(t, format, { stream: { buffer: true } });
    await checkEach(lateFailures(format), async (a) => assert.notEqual(await failOver(cases, format, a), 'ok'));
  }));

test('with stream.buffer, so does a stall', (t) =>
  checkFormats(async (format) => {
    const cases = await startCases(t, format, { stream: { buffer: true }, ...onlyA({ idle: '100ms' }) });
    assert.equal(await failOver(cases, format, send(format, [partialStream(format)], { end: 'hang' })), 'timeout');
  }));

test('40 of 60 tokens: an error, or with stream.buffer the whole answer from a retry', async (t) => {
  const { opening, content, all } = CHAT.sample({ text: 'token '.repeat(60) });
  const sent = [...opening, ...content.slice(0, 40)].join('');
  for (const buffer of [false, true]) {
    const { call } = await startCases(t, CHAT, { names: ['a'], retry: { attempts: 2 }, stream: { buffer } });
    for (const end of ['end', 'cut']) {
      const { text } = await call({ a: [send(CHAT, [sent], { end }), send(CHAT, all)] });
      if (buffer) assert.equal(text, all.join(''));
      else assert.deepEqual(eventsOf(text.replace(sent, '')).map(({ error }) => error.code), ['STREAM_INTERRUPTED']);
    }
  }
});

test('with stream.buffer, keep-alives are all that goes out until the end', (t) =>
  checkFormats(async (format) => {
    const { open } = await startCases(t, format, { stream: { buffer: true, head_wait: '50ms' } });
    const finish = gate();
    const { opening, content, closing, all } = format.sample();
    const seen = collect(await open({ a: send(format, [...opening, ...content, finish, ...closing]) }));
    await until(() => seen.text.split('\n\n').length > 4, 'four keep-alives');
    assert.equal(withoutKeepalives(seen.text), '');
    finish.open();
    await seen.ended;
    assert.equal(withoutKeepalives(seen.text), all.join(''));
  }, EVENT_FORMATS));

test('with stream.buffer and no whole answer, the client gets an HTTP error and no text', async (t) => {
  const { call } = await startCases(t, CHAT, { stream: { buffer: true } });
  const result = await call({ a: lateFailures(CHAT)['a clean end'], b: failure(503) });
  assertOwnError(result, 503, 'UPSTREAM_UNAVAILABLE');
  assert.doesNotMatch(result.text, /Hello/);
});

describe('as time passes', { concurrency: true }, () => {
  test('a stream that only pings everywhere is a 504', async (t) => {
    const { call } = await startCases(t, CHAT, { timeouts: { first_token: '200ms' } });
    const pings = send(CHAT, endless([], CHAT.ping));
    assertOwnError(await call({ a: pings, b: pings }), 504, 'TIMEOUT');
  });

  test('silent thinking outlasts first_token, and can still fail over', (t) =>
    checkEach(SILENT_THINKING, async (thinking, name) => {
      const format = formatOf(name);
      const cases = await startCases(t, format, onlyA({ first_token: '1s' }));
      const thinks = [[...begin(format), thinking].join(''), pause(1200)];
      const { content, closing } = format.sample();
      const [served, failed] = await Promise.all([
        cases.call({ a: send(format, [...thinks, ...content, ...closing]) }),
        failOver(cases, format, send(format, [...thinks, format.firstError(...OVERLOAD)])),
      ]);
      assertServed(served, 'a', 1);
      assert.equal(served.text, [thinks[0], ...content, ...closing].join(''));
      assert.equal(failed, 'unavailable');
    }));

  test('pings keep a working model going past every limit; silence does not', async (t) => {
    const { call, proxy } = await startCases(t, ANTHROPIC, onlyA({ first_token: '1s', idle: '1s' }));
    const { content, closing } = ANTHROPIC.sample();
    const pings = Array.from({ length: 14 }, () => [ANTHROPIC.ping, pause(100)]).flat();
    const hosted = blockStart({ type: 'server_tool_use', id: 't', name: 'web_search', input: {} });
    const works = (event) => call({ a: send(ANTHROPIC, [...begin(ANTHROPIC), event, ...pings, ...content, ...closing]) });
    const mute = send(ANTHROPIC, [...begin(ANTHROPIC), SILENT_THINKING.anthropic], { end: 'hang' });
    const results = await Promise.all([
      works(SILENT_THINKING.anthropic),
      works(hosted),
      call({ a: mute, b: send(ANTHROPIC, good(ANTHROPIC)) }),
    ]);
    const attempts = await Promise.all(results.map((result) => attemptsOf(proxy, result)));
    assert.deepEqual(attempts, [['a ok'], ['a ok'], ['a timeout', 'b ok']]);
  });
});
