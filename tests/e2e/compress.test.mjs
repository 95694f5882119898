// A prompt that no target can take.
import {
  CLIENT_KEY, TEXT, answer, assert, failure, hang, rejection, reply, test, textOf, until,
} from './support/index.mjs';
import { CLIENTS, complete, post } from './support/strict/clients.mjs';
import {
  History, NO_NUMBERS, contextWindow, isMarker, prose, startCompressing, textSeen, tokensOf,
} from './support/strict/histories.mjs';
import { KINDS } from './support/strict/provider.mjs';
import { need } from './support/strict/rules.mjs';

const LIMIT = 10_000;
const degradedOf = (result) => result.headers['breakwater-degraded'];
const markerOf = (provider) => provider.seen.at(-1).parts.find(isMarker)?.text;
const longChat = (provider, client = 'chat', task = undefined) => new History(client, provider, task).chat(40, 1500);
const logOf = (proxy, { id }) => proxy.waitForLog({ event: 'call', request_id: id });
const why = async (proxy, { id }) => (await proxy.timeline(id), (await proxy.cli('why', id)).stdout);

for (const kind of [...CLIENTS, 'mistral']) {
  test(`each SDK's overflow at ${kind} is cured, streamed or not`, async (t) => {
    const targets = { a: kind === 'mistral' ? { drop: ['max_completion_tokens', 'stream_options'] } : {} };
    const { proxy, a, notes } = await startCompressing(t, { a: kind, notes: kind }, LIMIT, { targets });
    for (const client of CLIENTS) {
      const request = longChat(a, client, `The task of ${client}.`).work(5, 4000).request();
      for (const streamed of [false, true]) {
        a.refusals.length = 0;
        assert.equal(textOf(await complete(proxy, client, request, streamed)), TEXT);
        assert.equal(a.refusals.length, 1, a.refusals.join('\n'));
        assert.match(markerOf(a), new RegExp(`<summary ${notes.count}>`));
      }
    }
    assert.deepEqual([notes.count, notes.refusals], [CLIENTS.length, []]);
    await until(async () => (await proxy.metric('degraded_answers_total')) === 2 * CLIENTS.length);
  });
}

test('old results are shortened before any turn is dropped, and only as far as needed', async (t) => {
  const { proxy, a, notes } = await startCompressing(t, { a: 'chat', notes: 'chat' }, LIMIT);
  const fitting = new History('chat', a).work(3, 5000).request();
  assert.equal(degradedOf(await post(proxy, 'chat', fitting)), undefined);
  assert.deepEqual(a.last.json, fitting);

  const result = await post(proxy, 'chat', new History('chat', a).work(8, 5000).request());
  const shortened = a.seen.at(-1).parts.filter(({ kind }) => kind === 'result').map(({ text }) => text.includes('bytes left out'));
  assert.deepEqual([shortened.length, shortened[0], shortened[5], markerOf(a), notes.count], [8, true, false, undefined, 0]);
  assert.match(await why(proxy, result), /compressed for a limit of 10000 tokens: of 8 turns, 3 shortened and 0 dropped/);
  assert.equal((await logOf(proxy, result)).outcome, 'rescued');
});

test('a long tool loop keeps its task, later instructions and alternating roles', async (t) => {
  const { proxy, a } = await startCompressing(t, { a: 'chat' }, LIMIT);
  const roles = () => a.last.json.messages.slice(0, 6).map(({ role }) => role).join(' ');
  await post(proxy, 'chat', new History('chat', a).work(400, 200).request());
  assert.equal(roles(), 'system user assistant user assistant tool');

  const history = new History('chat', a).chat(3, 100);
  history.turns.push([{ role: 'developer', content: 'Use Celsius.' }]);
  await post(proxy, 'chat', history.chat(2, 100).work(400, 200).request());
  assert.equal(roles(), 'system user developer assistant user assistant');
  assert.equal(a.last.json.messages[4].content, history.questions.at(-1));
});

test("items that Responses holds by reference go together with their calls' results", async (t) => {
  const { proxy, a } = await startCompressing(t, { a: 'responses' }, LIMIT);
  const history = new History('responses', a);
  for (let i = 0; i < 60; i++) history.answer({ reasoning: 'Hm.', results: [{ text: prose(i, 400) }, { text: 'Rain.' }, { text: prose(i, 400) }], interleaved: true });
  const request = history.request();
  request.input = request.input.map((item) => (item.id ? { type: 'item_reference', id: item.id } : item));
  assert.equal(degradedOf(await post(proxy, 'responses', request)), 'compressed');
  assert.equal(a.refusals.length, 1, a.refusals.join('\n'));
});

test('a larger target comes before compression, and with context off not even that', async (t) => {
  const { proxy, a, b } = await startCompressing(t, { a: 'chat', b: 'chat' }, LIMIT);
  const request = longChat(a).request();
  b.admit = undefined;
  assert.equal(degradedOf(await post(proxy, 'chat', request)), 'fallback');
  b.admit = contextWindow(LIMIT * 1.5);
  assert.equal(degradedOf(await post(proxy, 'chat', request)).replaceAll(' ', ''), 'fallback,compressed');
  assert.ok(tokensOf(b.seen.at(-1)) > LIMIT * 0.9);
  b.script(failure(503));
  assert.equal(degradedOf(await post(proxy, 'chat', request)), 'compressed');

  for (const [context, asked] of [['off', 0], ['failover', 1]]) {
    const other = await startCompressing(t, { a: 'chat', b: 'chat' }, LIMIT, { route: { recover: { context } } });
    const result = await post(other.proxy, 'chat', request);
    assert.deepEqual([result.status, result.json.error.message, other.a.count, other.b.count], [400, other.a.refusals[0], 1, asked]);
  }
});

test('a prompt above every max_input_tokens is compressed before it is sent', async (t) => {
  const { proxy, a } = await startCompressing(t, { a: 'chat' }, LIMIT, { targets: { a: { max_input_tokens: 6000 } } });
  const result = await post(proxy, 'chat', longChat(a).request(), { 'content-md5': 'of the original' });
  assert.deepEqual([degradedOf(result), a.count, a.last.headers['content-md5']], ['compressed', 1, undefined]);
  assert.ok(a.last.body.length <= 6000 * 4);
  const hopeless = await post(proxy, 'chat', longChat(a).ask(prose('last', 40_000)).request());
  assert.deepEqual([hopeless.status, hopeless.json.error.code, a.count], [400, 'UNTRANSLATABLE', 1]);
});

test("what cannot be made to fit gets the provider's first error", async (t) => {
  const { proxy, a } = await startCompressing(t, { a: 'anthropic' }, LIMIT);
  const huge = prose('huge', 60_000);
  const hopeless = [
    longChat(a, 'anthropic', huge),
    longChat(a, 'anthropic').answer({ text: 'Yes?' }).ask(huge),
    longChat(a, 'anthropic').answer({ results: [{ text: huge }] }),
    new History('anthropic', a, huge),
  ];
  for (const [i, history] of hopeless.entries()) {
    const error = await rejection(complete(proxy, 'anthropic', history.request(), i % 2));
    assert.deepEqual([error.status, error.error.error.message, a.count], [400, a.refusals[i], i + 1]);
  }

  const request = longChat(a, 'anthropic').request();
  const tooLong = failure(400, { message: 'prompt is too long: 20000 tokens > 10000 maximum' });
  for (const second of [tooLong, failure(400, { message: 'Something else.' })]) {
    const before = a.count;
    a.script(tooLong, second);
    const result = await post(proxy, 'anthropic', request);
    assert.deepEqual([result.status, degradedOf(result), a.count - before], [400, undefined, 2]);
    assert.match(result.json.error.message, /20000 tokens/);
    assert.match(await why(proxy, result), /the compressed prompt was refused too/);
  }
  a.script(tooLong, failure(529));
  assert.equal((await post(proxy, 'anthropic', request)).status, 529);
});

test('a history that the provider holds, or a request that may have acted, is left alone', async (t) => {
  const { proxy, a } = await startCompressing(t, { a: 'responses' }, LIMIT);
  const history = longChat(a, 'responses');
  const remote = { tools: [{ type: 'mcp', server_label: 'shop' }] };
  for (const [i, fields] of [{ previous_response_id: [...a.stored.keys()][0] }, remote].entries()) {
    const result = await post(proxy, 'responses', history.request(fields));
    assert.deepEqual([result.status, result.json.error.code, a.count], [400, 'context_length_exceeded', i + 1]);
  }
});

test('a limit that is not stated is searched for, and then remembered', async (t) => {
  const { proxy, a } = await startCompressing(t, { a: 'responses' }, LIMIT);
  a.admit = contextWindow(LIMIT, { wording: NO_NUMBERS });
  const history = new History('responses', a).chat(70, 1500);
  assert.equal(degradedOf(await post(proxy, 'responses', history.request(), { 'idempotency-key': 'k1' })), 'compressed');
  const searched = a.count;
  assert.ok(searched > 2);
  assert.equal(new Set(a.requests.map(({ headers }) => headers['idempotency-key'])).size, searched);
  assert.equal(degradedOf(await post(proxy, 'responses', history.chat(1, 100).request())), 'compressed');
  assert.equal(a.count, searched + 2);

  a.admit = contextWindow(1, { wording: NO_NUMBERS });
  assert.equal((await post(proxy, 'responses', history.request())).status, 400);
  assert.equal(a.count, searched + 2 + 4);
});

test('a second refusal with a new count corrects the aim', async (t) => {
  const { proxy, a } = await startCompressing(t, { a: 'chat' }, LIMIT);
  const document = { kind: 'system', text: 'x'.repeat(18_000) };
  a.admit = ({ parts }, ...rest) => contextWindow(LIMIT)({ parts: [document, ...parts] }, ...rest);
  assert.equal(degradedOf(await post(proxy, 'chat', new History('chat', a).chat(100, 1500).request())), 'compressed');
  assert.ok(a.refusals.length > 1);
});

test('thinking that is refused once the text before it has changed is left out', async (t) => {
  const { proxy, a } = await startCompressing(t, { a: 'anthropic' }, LIMIT);
  a.admit = (seen, ...rest) => {
    contextWindow(LIMIT)(seen, ...rest);
    need(!seen.parts.some(({ kind }) => kind === 'reasoning'), 'messages.3: Invalid `signature` in `thinking` block');
  };
  const history = longChat(a, 'anthropic').answer({ reasoning: 'Hm.', results: [{ text: 'Rain.' }] });
  assert.equal(degradedOf(await post(proxy, 'anthropic', history.request())), 'compressed');
  assert.equal(a.count, 3);
});

test('a reflection on a compressed prompt pays for no second summary', async (t) => {
  const recover = { context: 'compress', summarize_with: { upstream: 'notes', model: 'gpt-5' }, reflections: 1 };
  const { proxy, a, notes } = await startCompressing(t, { a: 'chat', notes: 'chat' }, LIMIT, { route: { recover } });
  const calls = (given) => ({ calls: [{ name: 'weather', arguments: given }] });
  a.mind = () => (a.seen.length === 1 ? { ...calls('{"days":1}'), text: prose('chatter', 12_000) } : calls('{"city":"Oslo"}'));
  const history = longChat(a);
  const result = await post(proxy, 'chat', history.request());
  assert.deepEqual([degradedOf(result).replaceAll(' ', ''), a.refusals.length, notes.count], ['compressed,repaired', 2, 1]);
  assert.ok(textSeen(a.seen[1]).includes(history.questions.at(-1)));
  assert.deepEqual(a.seen[1].parts.filter(isMarker), a.seen[0].parts.filter(isMarker));
  assert.match(markerOf(a), /<summary 1>/);
});

test('a body that is too large in bytes loses old pictures', async (t) => {
  const { proxy, a } = await startCompressing(t, { a: 'anthropic' }, 1e6);
  const tooLarge = failure(413, { type: 'request_too_large', message: 'Request exceeds the maximum size' });
  a.script((request, response) => (request.body.length > 1_200_000 ? tooLarge : a.step)(request, response));
  const history = new History('anthropic', a);
  for (let i = 0; i < 160; i++) history.answer({ results: [{ text: 'A screenshot.', picture: true }] });
  assert.equal(degradedOf(await post(proxy, 'anthropic', history.request())), 'compressed');
  const { parts } = a.seen.at(-1);
  assert.deepEqual([parts.filter(({ kind }) => kind === 'result').length, parts.at(-1).kind, a.count], [160, 'image', 2]);
});

test("llama.cpp's numbers are read from beside its message, and a streamed overflow is cured too", async (t) => {
  const { proxy, a } = await startCompressing(t, { a: 'chat' }, LIMIT);
  const error = { code: 400, message: 'the request exceeds the available context size', n_prompt_tokens: 20_000, n_ctx: 8192 };
  a.script(reply(400, { error }), a.step);
  assert.match(await why(proxy, await post(proxy, 'chat', longChat(a).request())), /limit of 8192 tokens/);
  a.script(reply(200, `data: ${JSON.stringify({ error })}\n\n`, { 'content-type': 'text/event-stream' }), a.step);
  assert.equal(degradedOf(await post(proxy, 'chat', longChat(a).request({ stream: true }))), 'compressed');
});

test("a summary's input fits, and its tokens are the call's", async (t) => {
  const { proxy, a, notes } = await startCompressing(t, { a: 'chat', notes: 'anthropic' }, LIMIT, {
    upstreams: { notes: { prices: { '*': { input: 1, cached_input: 1, output: 1 } } } },
    targets: { notes: { max_input_tokens: 4000 } },
    config: { budget: { session_tokens: 1e6 } },
  });
  notes.mind = () => ({ text: prose('long', 50_000) });
  const request = new History('chat', a, 'Find the rain.').work(300, 3000).request();
  const result = await post(proxy, 'chat', request, { 'breakwater-session': 's1' });
  assert.deepEqual([degradedOf(result), a.count], ['compressed', 2]);
  assert.ok(tokensOf(notes.seen[0]) < 4000);
  assert.match(textSeen(notes.seen[0]), /User: Find the rain[^]*Call of weather: \{"city"[^]*Result: <result/);
  assert.match(markerOf(a), /<long>[^]*bytes left out[^]*<\/long>/);

  const log = await logOf(proxy, result);
  assert.deepEqual([log.tokens.output, log.cost, log.wasted_tokens?.output ?? 0], [60, 150e-6, 0]);
  assert.equal(await proxy.metric('tokens_total', { upstream: 'notes', use: 'delivered' }), 150);
  const session = await until(async () => (await proxy.admin('/sessions/s1')).json);
  assert.match(JSON.stringify(session), /"tokens":300\b/);
  assert.doesNotMatch(proxy.stdout, /Find the rain|<long>/);
});

test('when the summary fails, hangs, or would exhaust the budget, turns are dropped without it', async (t) => {
  const { proxy, a, notes } = await startCompressing(t, { a: 'chat', notes: 'chat' }, LIMIT);
  const history = longChat(a);
  for (const mind of [() => ({ text: ' ' }), () => ({ refusal: 'No.' })]) {
    notes.mind = mind;
    assert.equal(degradedOf(await post(proxy, 'chat', history.request())), 'compressed');
    assert.doesNotMatch(markerOf(a), /summary/);
  }
  notes.script(failure(500), hang());
  assert.match(await why(proxy, await post(proxy, 'chat', history.request())), /summary: none; .*500/);
  assert.equal(degradedOf(await post(proxy, 'chat', history.request(), { 'breakwater-deadline': '3s' })), 'compressed');
  assert.equal(notes.count, 4);
  notes.script(answer('<oldest>'), failure(500));
  await post(proxy, 'chat', history.request());
  await post(proxy, 'chat', history.chat(10, 1500).request());
  assert.match(markerOf(a), /summary of the oldest[^]*<oldest>/);

  const request = new History('chat', a).chat(23, 1500).request();
  const tokens = Math.ceil(Buffer.byteLength(JSON.stringify(request)) / 4) + 1;
  const tight = await startCompressing(t, { a: 'chat', notes: 'chat' }, LIMIT, { config: { budget: { request_tokens: tokens } } });
  const result = await post(tight.proxy, 'chat', request);
  assert.deepEqual([degradedOf(result), tight.notes.count], ['compressed', 0]);
  assert.match(await why(tight.proxy, result), /token budget has no room/);
});

test('a client that leaves, or a shutdown, ends the summary too', async (t) => {
  const { proxy, a, notes } = await startCompressing(t, { a: 'chat', notes: 'chat' }, LIMIT, { config: { drain: '0s' } });
  notes.script(hang());
  const leave = new AbortController();
  const gone = rejection(proxy.request(KINDS.chat.path, { body: longChat(a).request(), signal: leave.signal }));
  await until(() => notes.count === 1);
  leave.abort();
  await gone;
  await until(() => notes.last.connection.closed);
  await proxy.waitForLog({ event: 'call', outcome: 'cancelled' });
  assert.equal(a.count, 1);

  const stopped = post(proxy, 'chat', longChat(a).request());
  await until(() => notes.count === 2);
  await proxy.stop();
  assert.equal((await stopped).json.error.code, 'OVERLOADED');
});

test("summaries are not shared between clients, and a client's key goes only where it would anyway", async (t) => {
  const keyless = { key: undefined };
  const { proxy, a, notes } = await startCompressing(t, { a: 'chat', notes: 'chat' }, LIMIT, { upstreams: { notes: keyless } });
  notes.script(answer('<summary 1>'), answer('<summary 2>'), answer('<summary 3>'));
  const request = longChat(a).request();
  for (const [key, summary] of [['first-key', 1], ['second-key', 2], ['first-key', 1]]) {
    await post(proxy, 'chat', request, { authorization: `Bearer ${key}` });
    assert.match(markerOf(a), new RegExp(`<summary ${summary}>`));
    assert.doesNotMatch(notes.last.rawHeaders.join(), /first-key|second-key/);
  }

  const recover = { context: 'compress', summarize_with: { upstream: 'a', model: 'gpt-5-mini' } };
  const own = await startCompressing(t, { a: 'chat' }, LIMIT, { upstreams: { a: keyless }, route: { recover } });
  own.a.script(failure(400, { code: 'context_length_exceeded' }), answer('<notes>'), answer());
  await post(own.proxy, 'chat', request, { authorization: `Bearer ${CLIENT_KEY}` });
  assert.deepEqual([own.a.requests[1].model, own.a.requests[1].headers.authorization], ['gpt-5-mini', `Bearer ${CLIENT_KEY}`]);
  assert.match(own.a.last.body.toString(), /<notes>/);
});
