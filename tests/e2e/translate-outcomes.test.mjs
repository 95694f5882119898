// What a client's SDK makes of a translated answer, whole or broken, and of a translated error.
import { attemptsOf } from './support/calls.mjs';
import {
  TEXT, assert, failure, gate, rejection, sampleErrorEvent, stream, test, until,
} from './support/index.mjs';
import { CLIENTS, DIRECTIONS, TOOL, TOOLS, ask, post, requestOf, resourceOf } from './support/strict/clients.mjs';
import { TOKENS, startProviders } from './support/strict/provider.mjs';

const FINISHES = {
  stop: { chat: 'stop', responses: 'completed', anthropic: 'end_turn' },
  calls: { chat: 'tool_calls', responses: 'completed', anthropic: 'tool_use' },
  length: { chat: 'length', responses: 'max_output_tokens', anthropic: 'max_tokens' },
  filter: { chat: 'content_filter', responses: 'content_filter', anthropic: 'refusal' },
};
const ARGUMENTS = ['{"city":"Oslo","days":1}', '{"days":22,"city":"\\"東京\\" 🌧"}', '{}'];
const callsWith = (texts) => texts.map((text) => ({ name: TOOL.name, arguments: text }));

// Gemini and Mistral send a call in one chunk; the others interleave the pieces where their API can.
for (const [client, target] of [...DIRECTIONS, ...CLIENTS.map((each) => [each, 'gemini']), ['anthropic', 'mistral']]) {
  test(`${target} for ${client}: text, calls, finish, usage and the model that answered`, async (t) => {
    const { proxy, b } = await startProviders(t, { b: target });
    for (const streamed of [false, true]) {
      const answerTo = (turn) => {
        b.mind = () => ({ model: 'the-real-one', ...turn });
        return ask(proxy, client, TOOLS[client], streamed);
      };
      const plain = { text: TEXT, refusal: '', calls: [], usage: TOKENS, model: 'the-real-one' };
      for (const finish of ['stop', 'length', 'filter']) {
        const answer = await answerTo({ reasoning: 'Hm.', text: TEXT, finish });
        assert.deepEqual({ ...answer, refusal: '' }, { ...plain, finish: FINISHES[finish][client] });
      }
      const called = { ...plain, calls: ARGUMENTS.map((text) => [TOOL.name, text]), finish: FINISHES.calls[client] };
      assert.deepEqual(await answerTo({ text: TEXT, calls: callsWith(ARGUMENTS) }), called);
      assert.deepEqual(await answerTo({ calls: callsWith(ARGUMENTS) }), { ...called, text: '' });
      if (target === 'mistral') continue; // it has no way to refuse
      const refused = await answerTo({ refusal: 'I cannot.' });
      assert.equal(refused.refusal || refused.text, 'I cannot.');
      assert.ok(refused.refusal || refused.finish === FINISHES.filter[client], 'a refusal passed as an answer');
    }
    b.mind = () => ({ text: TEXT, ignoresStream: true });
    assert.equal((await ask(proxy, client, TOOLS[client], true)).text, TEXT);
    await until(async () => (await proxy.metric('requests_total')) === b.count);
    const counted = await proxy.metric('tokens_total', { direction: 'cached_input', use: 'delivered' });
    assert.equal(counted, b.count * TOKENS.cached);
  });
}

async function iterate(proxy, client, fields, onEvent = () => {}) {
  const resource = await resourceOf(proxy, client);
  for await (const event of await resource.create(requestOf(client, { stream: true, ...fields }))) onEvent(event);
}

const COMPLETION = /"finish_reason":"|\[DONE\]|message_stop|"stop_reason":"|response\.(completed|incomplete)/;
const LONG = 'One two three four five six.';
const upToText = ({ opening, content }) => [...opening, ...content.slice(0, content.findIndex((event) => event.includes('One')) + 1)];

// How a stream goes wrong after these events.
const breaks = (target) => ({
  'ends early': (events) => stream(events),
  'is cut': (events) => stream(events, { end: 'cut' }),
  'reports an error': (events) => stream([...events, sampleErrorEvent(target, 503)]),
  'is garbled': (events) => stream([...events, 'event: x\ndata: {"type":\n\n']),
});

for (const [client, target] of [...DIRECTIONS, ['chat', 'gemini']]) {
  test(`${target} for ${client}: a stream that breaks after content raises`, async (t) => {
    const { proxy, a, b } = await startProviders(t, { a: target, b: client });
    for (const [what, end] of Object.entries(breaks(target))) {
      a.mind = () => ({ text: LONG, send: (events) => end(upToText(events)) });
      await assert.rejects(iterate(proxy, client), undefined, what);
      await assert.rejects(ask(proxy, client, {}, true), undefined, what);
      const result = await post(proxy, client, requestOf(client, { stream: true }));
      assert.match(result.text, /One/);
      assert.doesNotMatch(result.text, COMPLETION, what);
      assert.equal((await proxy.timeline(result.id)).outcome, 'failed');
    }
    assert.equal(b.count, 0);
  });

  test(`${target} for ${client}: before content, or when buffered, a break is not seen`, async (t) => {
    for (const buffer of [false, true]) {
      const { proxy, a } = await startProviders(t, { a: target, b: target }, { defaults: { stream: { buffer } } });
      for (const [what, end] of Object.entries(breaks(target))) {
        a.mind = () => ({ text: LONG, model: 'broken', send: (events) => end(buffer ? upToText(events) : events.opening) });
        assert.equal((await ask(proxy, client, {}, true)).text, TEXT, what);
        const result = await post(proxy, client, requestOf(client, { stream: true }));
        assert.deepEqual([result.headers['breakwater-upstream'], result.headers['breakwater-degraded']], ['b', 'fallback']);
        assert.doesNotMatch(result.text, /One|broken/, what);
      }
    }
  });

  test(`${target} for ${client}: text is passed on as it arrives`, async (t) => {
    const received = gate();
    const send = (events) => {
      const first = upToText(events);
      return stream([...first, received, ...[...events.opening, ...events.content, ...events.closing].slice(first.length)]);
    };
    const { proxy } = await startProviders(t, { a: target }, { mind: () => ({ text: LONG, send }) });
    let text = '';
    await iterate(proxy, client, {}, (event) => {
      text += event.choices?.[0]?.delta.content ?? event.delta?.text ?? (event.type === 'response.output_text.delta' ? event.delta : '');
      if (text) received.open();
    });
    assert.equal(text, LONG);
  });
}

test('the head goes out while a translated target is silent, and another can still answer', async (t) => {
  const defaults = { stream: { head_wait: '20ms' } };
  const { proxy, a } = await startProviders(t, { a: 'anthropic', b: 'chat' }, { defaults });
  const headed = gate();
  a.mind = () => ({ send: ({ opening }) => stream([...opening, headed], { end: 'cut' }) });
  const answer = (await resourceOf(proxy, 'responses')).stream(requestOf('responses')).on('connect', headed.open);
  assert.equal((await answer.finalResponse()).output[0].content[0].text, TEXT);
});

test('a cut after content that the client has no field for is not seen either', async (t) => {
  const { proxy, a } = await startProviders(t, { a: 'anthropic', b: 'chat' });
  a.mind = () => ({ reasoning: '', send: ({ opening, content }) => stream([...opening, ...content], { end: 'cut' }) });
  assert.equal((await ask(proxy, 'chat', {}, true)).text, TEXT);
  assert.deepEqual(a.thoughts, ['']);
});

const BROKEN = '{"city":"Os';

for (const target of ['chat', 'responses']) {
  test(`broken arguments from ${target} never reach an Anthropic client as an object`, async (t) => {
    const { proxy, a, b } = await startProviders(t, { a: target, b: 'anthropic' });
    for (const text of [BROKEN, '[1]']) {
      a.mind = () => ({ calls: callsWith([text]) });
      const result = await post(proxy, 'anthropic', requestOf('anthropic', TOOLS.anthropic));
      assert.deepEqual(await attemptsOf(proxy, result), ['a invalid_answer', 'b ok']);
      b.script(failure(503));
      await assert.rejects(ask(proxy, 'anthropic', TOOLS.anthropic, true));
      await assert.rejects(iterate(proxy, 'anthropic', TOOLS.anthropic));
      b.script(b.step);
    }
  });
}

for (const client of ['chat', 'responses']) {
  test(`arguments that the token limit cut reach a ${client} client as they are, and say so`, async (t) => {
    const mind = () => ({ calls: callsWith([BROKEN]), finish: 'length' });
    const { proxy } = await startProviders(t, { a: 'anthropic' }, { mind });
    const { calls, finish } = await ask(proxy, client, TOOLS[client], true);
    assert.deepEqual([calls, finish], [[[TOOL.name, BROKEN]], FINISHES.length[client]]);
  });
}

const OVERFLOWS = {
  openai: { code: 'context_length_exceeded', message: "This model's maximum context length is 8192 tokens." },
  anthropic: { message: 'prompt is too long: 9000 tokens > 8192 maximum' },
};

/** The error object inside the envelope that the client's API uses. */
function innerError(client, error) {
  if (client !== 'anthropic') return error.error;
  assert.equal(error.error.type, 'error');
  return error.error.error;
}

for (const [client, target] of DIRECTIONS) {
  test(`${target} for ${client}: errors come in the client's envelope`, async (t) => {
    const { proxy, a } = await startProviders(t, { a: target });
    for (const streamed of [false, true]) {
      const errorFrom = async (status, options) => {
        a.script(failure(status, options));
        const error = await rejection(ask(proxy, client, {}, streamed));
        return { ...innerError(client, error), name: error.constructor.name };
      };
      const refused = await errorFrom(400, { message: 'No "such" thing.' });
      assert.deepEqual([refused.name, refused.type, refused.message], ['BadRequestError', 'invalid_request_error', 'No "such" thing.']);
      assert.equal((await errorFrom(500)).name, 'InternalServerError');

      const overflow = await errorFrom(400, OVERFLOWS[target] ?? OVERFLOWS.openai);
      assert.match(overflow.message, /8192/);
      if (client === 'anthropic') assert.match(overflow.message, /prompt is too long/);
      else assert.equal(overflow.code, 'context_length_exceeded');
    }
    a.script(failure(429, { headers: { 'retry-after': '120' } }));
    const limited = await rejection(ask(proxy, client));
    assert.deepEqual([limited.constructor.name, limited.headers.get('retry-after')], ['RateLimitError', '120']);
  });
}

for (const client of CLIENTS) {
  test(`${client}: Gemini's list of errors is put in the client's envelope`, async (t) => {
    const { proxy } = await startProviders(t, { a: 'gemini' }, { targets: { a: { set: { colour: 'red' } } } });
    const error = await rejection(ask(proxy, client));
    assert.deepEqual([error.status, innerError(client, error).message], [400, "Unknown parameter: 'body.colour'."]);
  });
}
