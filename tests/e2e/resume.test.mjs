// Streams that are cut and resumed, as the official SDKs and strict providers see them. The cuts at
// every event are in tests/unit/resume_test.c.
import { NEEDS_RECORDINGS, TEXT, assert, failure, gate, recordings, sampleStream, sse, startChain, stream, test, until } from './support/index.mjs';
import { READERS, readWith } from './support/stream-readers.mjs';
import { PARTIAL_TEXT, checkEach, checkFormats, collect, eventsOf, formatOf, lateFailures, partialStream, send, startCases } from './support/streams.mjs';
import { CLIENTS, TOOLS, ask, complete, post, requestOf, resourceOf } from './support/strict/clients.mjs';
import { CONCLUSION, assertHistory, forecast, forecaster, runLoop, textsOf } from './support/strict/loops.mjs';
import { TOKENS, startProviders } from './support/strict/provider.mjs';

const RESUME = { stream: { on_cut: 'resume' } };
const FORMATS = CLIENTS.map(formatOf);
const CHAT = formatOf('chat');
const STORY = 'Rain falls on Zürich 🌧 until noon.\n\nLater the "Föhn" clears the sky, and it turns warm.';

const byName = (names) => Object.fromEntries(names.map((name) => [name, name]));
const cutAt = (place) => ({ opening, content }) =>
  stream([[...opening, ...content.slice(0, Math.ceil(content.length * place))].join('')], { end: 'cut' });
const cutShort = (format) => send(format, [partialStream(format)], { end: 'cut' });
const whole = (format, options) => send(format, [format.sample(options).all.join('')]);

test('every reader of every API gets the text once, however the stream broke', (t) =>
  checkFormats(async (format) => {
    const { add, proxy } = await startCases(t, format, RESUME);
    const readers = Object.values(READERS[format.name]);
    let turn = 0;
    await checkEach(lateFailures(format), async (broken, name) => {
      const text = [TEXT, 'the mock.', 'from the mock.'][turn % 3];
      const reader = readers[Math.floor(turn++ / 3) % readers.length];
      const read = await readWith(reader, proxy, add({ a: broken, b: whole(format, { text, id: 'later' }) }));
      assert.deepEqual(read, { text: TEXT, error: undefined }, name);
    });
  }, FORMATS));

test('agents finish their loops though every answer is cut, and providers take the history back', (t) =>
  checkEach(byName(CLIENTS), async (kind) => {
    const turns = 5;
    const foresee = forecaster(turns);
    let answers = 0;
    const mind = (seen, provider) => {
      const place = [0.1, 0.3, 0.45, 0.7, 1][(answers >> 1) % turns];
      return { ...foresee(seen, provider), send: answers++ % 2 === 0 ? cutAt(place) : undefined };
    };
    const { proxy, only } = await startProviders(t, { only: kind }, { mind, defaults: RESUME });
    for (const client of CLIENTS) {
      let runs = 0;
      const tool = (input) => (runs++, forecast(input));
      const fields = client === 'anthropic' ? { thread: false } : {};
      assert.equal(await runLoop(proxy, client, { tool, streamed: true, fields }), CONCLUSION, client);
      assert.equal(runs, 2 * (turns - 1));
      only.seen.pop();
      assertHistory(only, turns);
    }
    assert.equal(only.count, 2 * turns * CLIENTS.length);
  }));

test('a continuation from another API is one answer, and its usage covers both', (t) =>
  checkEach(byName(CLIENTS), async (client) => {
    const other = CLIENTS[(CLIENTS.indexOf(client) + 1) % CLIENTS.length];
    const { proxy, a, b } = await startProviders(t, { a: client, b: other }, { defaults: RESUME });
    a.mind = () => ({ text: STORY, send: cutAt(0.6) });
    // As it is told: the last words again, and then the rest.
    b.mind = (seen) => ({ text: STORY.slice(STORY.indexOf(textsOf(seen, 'user').at(-1).split(/say\.\n\n/)[1])) });
    // So large that it is changed away from the loop.
    const turns = [{ role: 'user', content: 'Tell me more. '.repeat(10_000) }];
    const answer = await ask(proxy, client, { [client === 'responses' ? 'input' : 'messages']: turns }, true);
    assert.equal(answer.text, STORY);
    assert.deepEqual(b.refusals, []);
    const log = await proxy.waitForLog({ event: 'call' });
    assert.deepEqual([log.outcome, log.upstream, b.count], ['rescued', 'b', 1]);
    assert.ok(log.tokens.output > TOKENS.output);
    assert.deepEqual([answer.usage.input, answer.usage.output], [log.tokens.input + log.tokens.cached_input, log.tokens.output]);
    assert.equal(await proxy.metric('tokens_total', { use: 'wasted' }), 0);
    const why = await proxy.cli('why', log.request_id);
    assert.match(why.stdout, /request for the rest, after \d+ bytes[^]*left out \d+ bytes/);
  }));

test('a resumed stream says so, and so does its replay', (t) =>
  checkFormats(async (format) => {
    const { add, proxy, b } = await startCases(t, format, RESUME);
    const { path, body } = format.request({ model: add({ a: cutShort(format), b: whole(format, { id: 'later' }) }) });
    const call = () => proxy.request(path, { body, headers: { 'idempotency-key': 'once' } });
    const first = await call();
    assert.equal(first.headers['breakwater-upstream'], 'a');
    assert.match(first.text, /^: breakwater upstream=b degraded=fallback,resumed$/m);
    assert.deepEqual(eventsOf(first.text).at(-1)._breakwater, { degraded: true, source: 'b', reasons: ['fallback', 'resumed'] });
    assert.doesNotMatch(first.text, /later/);
    const again = await call();
    assert.deepEqual([again.text, b.count], [first.text, 1]);
    assert.deepEqual([again.headers['breakwater-upstream'], again.headers['breakwater-replayed']], ['b', 'true']);
    assert.match(again.headers['breakwater-degraded'], /resumed/);
  }, FORMATS));

test('prose is live before the cut and after it', async (t) => {
  const [cut, finish] = [gate(), gate()];
  const { opening, content, closing } = sampleStream('chat');
  const { open } = await startCases(t, CHAT, RESUME);
  const seen = collect(await open({
    a: stream([partialStream(CHAT), () => cut], { end: 'cut' }),
    b: stream([...opening, ...content, () => finish, ...closing]),
  }));
  await until(() => seen.text === partialStream(CHAT));
  cut.open();
  await until(() => seen.text.includes('mock.'));
  finish.open();
  await seen.ended;
  assert.equal(eventsOf(seen.text).map((chunk) => chunk.choices[0]?.delta.content ?? '').join(''), TEXT);
});

test('only a model that is known to take a prefill gets one', async (t) => {
  const lastTurnTo = async (kind, model, client, fields) => {
    const { proxy, a, b } = await startProviders(t, { a: 'chat', b: kind }, { defaults: RESUME, targets: { b: { model } } });
    a.mind = () => ({ text: STORY, send: cutAt(0.5) });
    b.mind = () => ({ text: STORY });
    const turns = [];
    for (const more of fields) {
      assert.equal((await ask(proxy, client, more, true)).text, STORY);
      const { role, prefix } = b.last.json.messages.at(-1);
      turns.push(prefix ? 'prefix' : role);
    }
    assert.deepEqual(b.refusals, []);
    return turns;
  };
  const turns = await Promise.all([
    lastTurnTo('anthropic', 'claude-sonnet-4-5', 'responses', [{}, { reasoning: { effort: 'low' } }]),
    lastTurnTo('anthropic', 'claude-sonnet-4-6', 'anthropic', [{}]),
    lastTurnTo('mistral', 'mistral-large-latest', 'chat', [{}]),
  ]);
  assert.deepEqual(turns, [['assistant', 'user'], ['user'], ['prefix']]);
});

test('a refusal to go on never hides the failure that cut the stream', (t) =>
  checkFormats(async (format) => {
    const { add, proxy, b } = await startCases(t, format, RESUME);
    const broken = send(format, [partialStream(format), format.laterError(503, { message: 'A fell over.' })]);
    const { text, error } = await readWith(READERS[format.name].helper, proxy, add({ a: broken, b: failure(400) }));
    assert.equal(text, PARTIAL_TEXT);
    assert.match(error.message, /A fell over/);
    const turns = b.last.json.messages ?? b.last.json.input;
    assert.deepEqual([turns.at(-2).role, turns.at(-1).role], ['assistant', 'user']);
    const log = await proxy.waitForLog({ event: 'call' });
    assert.deepEqual([log.outcome, log.error], ['failed', 'STREAM_INTERRUPTED']);
    assert.equal(await proxy.metric('tokens_total', { use: 'delivered' }), 0);
  }, FORMATS));

test('what cannot be resumed ends in an error, with no second request', async (t) => {
  const searching = [
    { type: 'content_block_stop', index: 0 },
    { type: 'content_block_start', index: 1, content_block: { type: 'server_tool_use', id: 's', name: 'web_search', input: {} } },
  ].map((event) => sse(event, event.type));
  const [responses, anthropic] = FORMATS.slice(1);
  await checkEach({
    'several choices': [CHAT, [], { n: 2 }],
    'a refusal': [CHAT, [sse({ choices: [{ index: 0, delta: { refusal: 'I can' } }] })]],
    'a stream that begins again': [CHAT, ['Hello', ' from the'].map((content) => sse({ id: 'again', choices: [{ index: 0, delta: { role: 'assistant', content } }] }))],
    'a filter': [CHAT, [CHAT.laterError(400, { code: 'content_filter' })]],
    'remote tools': [responses, [], { tools: [{ type: 'mcp', server_label: 'shop', server_url: 'https://shop.example' }] }],
    'a hosted tool at work': [anthropic, searching],
  }, async ([format, more, fields]) => {
    const { call, a, b } = await startCases(t, format, RESUME);
    const result = await call({ a: send(format, [partialStream(format), ...more]), b: whole(format) }, fields);
    assert.ok(eventsOf(result.text).at(-1).error);
    assert.deepEqual([a.count, b.count], [1, 0]);
  });
});

test('a token budget stops a continuation', async (t) => {
  const { call, b } = await startCases(t, CHAT, { ...RESUME, config: { budget: { request_tokens: 60 } } });
  const result = await call({ a: cutShort(CHAT), b: whole(CHAT) });
  assert.equal(eventsOf(result.text).at(-1).error.code, 'STREAM_INTERRUPTED');
  assert.equal(b.count, 0);
});

test('a continuation that overflows is compressed, and keeps the text so far', async (t) => {
  const overflow = failure(400, { code: 'context_length_exceeded', message: "This model's maximum context length is 6000 tokens." });
  const route = { recover: { context: 'compress' } };
  const { proxy, a } = await startChain(t, { a: [cutShort(CHAT), overflow, whole(CHAT)] }, { ...RESUME, route });
  const messages = Array.from({ length: 41 }, (_, i) => ({ role: i % 2 ? 'assistant' : 'user', content: `Turn ${i}. `.repeat(80) }));
  const events = eventsOf((await proxy.call('chat', { stream: true, messages })).text);
  assert.equal(events.map((chunk) => chunk.choices[0]?.delta.content ?? '').join(''), TEXT);
  assert.deepEqual(events.at(-1)._breakwater.reasons, ['compressed', 'resumed']);
  assert.ok(a.last.json.messages.length < messages.length);
  assert.equal(a.last.json.messages.at(-2).content, PARTIAL_TEXT);
});

test('a call that is held back stays within limits.memory', async (t) => {
  const fragment = (index) => sse({ choices: [{ index: 0, delta: { tool_calls: [{ index, function: { arguments: 'x'.repeat(65536) } }] } }] });
  const a = stream([partialStream(CHAT), ...Array(200).fill(fragment(0))], { end: 'hang' });
  const limits = { memory: '8MiB', body: '1MiB', event: '1MiB' };
  const { proxy } = await startChain(t, { a }, { ...RESUME, config: { limits } });
  const { text } = await proxy.call('chat', { stream: true });
  assert.match(eventsOf(text).at(-1).error.message, /limits\.memory/);
  assert.doesNotMatch(text, /xxx/);
});

test('a Responses client can go on from a resumed answer by its ids', async (t) => {
  const { proxy, only } = await startProviders(t, { only: 'responses' }, { defaults: RESUME });
  only.mind = () => ({ reasoning: 'It is wet.', text: STORY, send: only.count === 1 ? cutAt(0.8) : undefined });
  const resumed = await complete(proxy, 'responses', requestOf('responses', { reasoning: { summary: 'auto' } }), true);
  const stored = [...only.stored.keys()].filter((id) => id.startsWith('resp'));
  assert.equal(resumed.id, stored[0]);

  const responses = await resourceOf(proxy, 'responses');
  const question = { role: 'user', content: 'And tomorrow?' };
  await responses.create(requestOf('responses', { previous_response_id: resumed.id }, [question]));
  assert.equal(only.last.json.previous_response_id, stored[1]);
  for (const { id } of resumed.output) only.stored.delete(id);
  const references = resumed.output.map(({ id }) => ({ type: 'item_reference', id }));
  await responses.create(requestOf('responses', {}, [...references, question]));
  assert.deepEqual(textsOf(only.seen.at(-1), 'assistant'), [STORY]);
});

test('an Anthropic thread goes on from the round that finished', async (t) => {
  const foresee = forecaster(3);
  const { proxy, only } = await startProviders(t, { only: 'anthropic' }, { defaults: RESUME });
  only.mind = (seen) => ({ ...foresee(seen, only), send: only.count % 2 ? cutAt(0.7) : undefined });
  assert.equal(await runLoop(proxy, 'anthropic', { tool: forecast, streamed: true }), CONCLUSION);
  assert.deepEqual(only.refusals, []);
  assert.deepEqual(only.requests.map(({ json }) => json.thread.type), ['create', 'create', ...Array(4).fill('continue')]);
});

test('an answer of calls alone is asked for again, and says so in its head', async (t) => {
  const { proxy, only } = await startProviders(t, { only: 'anthropic' }, { defaults: RESUME });
  const calls = [{ name: 'weather', arguments: '{"city":"Bern"}' }];
  only.mind = () => ({ calls, send: only.count === 1 ? cutAt(0.6) : undefined });
  const result = await post(proxy, 'chat', requestOf('chat', { ...TOOLS.chat, stream: true }));
  assert.equal(result.headers['breakwater-degraded'], 'resumed');
  assert.deepEqual(only.requests[1].json, only.requests[0].json);

  only.mind = () => ({ calls, send: cutAt(0.6) });
  const failed = await post(proxy, 'chat', requestOf('chat', { ...TOOLS.chat, stream: true }));
  assert.deepEqual([failed.status, failed.json.error.code], [502, 'STREAM_INTERRUPTED']);
});

const gist = {
  chat: ({ choices: [{ message, finish_reason }] }) => [message.content || '', message.tool_calls?.map((call) => call.function) ?? [], finish_reason],
  responses: ({ output, status }) => [output.filter((item) => item.type !== 'reasoning').map((item) => item.arguments ?? item.content[0].text), status],
  anthropic: ({ content, stop_reason }) => [content.filter((block) => block.type !== 'thinking').map((block) => block.text ?? block.input), stop_reason],
};

test('recorded streams pass unchanged, and come out the same when cut and begun again', NEEDS_RECORDINGS, async (t) => {
  let resumed = 0;
  await checkFormats(async (format) => {
    const { add, call, proxy } = await startCases(t, format, RESUME);
    const rows = recordings().filter((row) => row.streamed && row.dialect === format.name && row.expected === 'complete');
    await checkEach(Object.fromEntries(rows.map((row) => [row.file, row])), async ({ body, step }, file) => {
      assert.equal((await call({ a: step })).text, body.toString());
      // The SDK's helper itself rejects these.
      if (/no-finish-reason|mistral/.test(file)) return;
      const read = async (a) => gist[format.name](await complete(proxy, format.name, requestOf(format.name, { model: add({ a, b: step }) }), true));
      const expected = await read(step);
      for (const share of [0.35, 0.7]) {
        assert.deepEqual(await read(stream([body.subarray(0, Math.floor(body.length * share))])), expected);
        resumed++;
      }
    });
  }, FORMATS);
  assert.ok(resumed > 20);
});

test("a recorded stream of Mistral's parts is resumed after any event, with its answer once", NEEDS_RECORDINGS, async (t) => {
  const { call } = await startCases(t, CHAT, RESUME);
  const { body, step } = recordings().find((row) => row.file.includes('mistral-200-thinking.sse'));
  const events = body.toString().split(/(?<=\n\n)/);
  const said = (content) => (Array.isArray(content) ? content.map((part) => part.text ?? '').join('') : (content ?? ''));
  const chunksOf = (text) => [...text.matchAll(/^data: (\{.*)$/gm)].map(([, json]) => JSON.parse(json));
  const answerOf = (text) => chunksOf(text).map((chunk) => said(chunk.choices[0].delta.content)).join('');
  for (let count = 3; count < events.length - 1; count++) {
    const { text } = await call({ a: stream([events.slice(0, count).join('')], { end: 'cut' }), b: step });
    assert.equal(answerOf(text), answerOf(body.toString()), `cut after ${count} events`);
    assert.match(JSON.stringify(chunksOf(text).at(-1)._breakwater), /resumed/);
  }
});
