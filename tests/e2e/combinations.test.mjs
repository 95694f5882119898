// Features that were built one at a time, all at work in one call.
import { assert, gate, hang, rejection, startProxy, stream, test } from './support/index.mjs';
import { checkEach, eventsOf } from './support/streams.mjs';
import { KINDS, TOKENS, providerConfig, providerTarget, startProvider } from './support/strict/provider.mjs';
import { post, requestOf } from './support/strict/clients.mjs';
import { textsOf } from './support/strict/loops.mjs';
import { leaveWhen } from './support/tools.mjs';

const STORY = 'Rain falls on Zürich until noon, and later the wind clears the sky, so it turns warm.';
const KEY = 'dummy-tenant-acme';
const NEXT_KEY = 'dummy-tenant-acme-next';

const lastWords = (seen) => textsOf(seen, 'user').at(-1).split(/say\.\n\n/)[1];
const restOf = (seen) => ({ text: STORY.slice(STORY.lastIndexOf(lastWords(seen))) });
const silence = { text: STORY, send: () => hang() };
const half = (...before) => ({
  text: STORY,
  send: ({ opening, content }) => stream([[...opening, ...content.slice(0, Math.ceil(content.length / 2))].join(''), ...before], { end: 'cut' }),
});
const totalOf = ({ input = 0, cached_input: cached = 0, output = 0 } = {}) => input + cached + output;

/** a speaks the client's API and is silent; b, its hedge, speaks another and is cut. Only finisher gives the rest. */
async function start(t, [client, other], finisher, { beforeCut = [], budget } = {}) {
  const mind = (first) => (seen, { name }) => (!lastWords(seen) ? first : name === finisher ? restOf(seen) : silence);
  const a = await startProvider(t, 'a', client, mind(silence));
  const b = await startProvider(t, 'b', other, mind(half(...beforeCut)));
  const proxy = await startProxy(t, {
    upstreams: { a: providerConfig(a), b: providerConfig(b) },
    routes: [{ path: '/', name: 'main', to: [providerTarget(a), providerTarget(b)], hedge: '30ms', stream: { on_cut: 'resume' } }],
    tenants: { acme: { key: KEY, tokens_per_day: 100_000, concurrency: 1 } },
    budget,
  });
  return { proxy, a, b };
}

/** Reads a stream with the client's SDK, which calls onText with each piece. Resolves to the text and the last event. */
async function read(proxy, client, headers, onText = () => {}) {
  const options = { apiKey: KEY, defaultHeaders: headers };
  const sdk = client === 'anthropic' ? await proxy.anthropic(options) : await proxy.openai(options);
  const resource = sdk.messages ?? (client === 'chat' ? sdk.chat.completions : sdk.responses);
  const { data, response } = await resource.create(requestOf(client, { stream: true })).withResponse();
  const result = { text: '', id: response.headers.get('breakwater-request-id'), degraded: response.headers.get('breakwater-degraded') };
  for await (const event of data) {
    const piece = event.choices?.[0]?.delta.content ?? event.delta?.text ?? (event.type === 'response.output_text.delta' ? event.delta : '');
    result.text += piece;
    result.last = event;
    if (piece) onText();
  }
  return result;
}

const CASES = {
  'chat, ended by the hedge': [['chat', 'anthropic'], 'b'],
  'responses, ended by the first target': [['responses', 'chat'], 'a'],
  'anthropic, ended by the hedge': [['anthropic', 'responses'], 'b'],
};

test("a hedged, translated, resumed stream under a tenant's budget, during a reload", (t) =>
  checkEach(CASES, async ([kinds, finisher]) => {
    const [client] = kinds;
    const heard = gate();
    const reload = async () => {
      await heard;
      await proxy.reload((config) => {
        config.routes[0] = { path: '/', name: 'main', to: [config.routes[0].to[0]] };
        delete config.upstreams.b;
        config.tenants.acme.key = NEXT_KEY;
      });
    };
    const { proxy, a, b } = await start(t, kinds, finisher, { beforeCut: [reload] });
    const labels = { 'breakwater-session': 'task', 'idempotency-key': 'one' };
    const { text, id, degraded, last } = await read(proxy, client, labels, heard.open);

    assert.equal(text, STORY);
    assert.deepEqual([...a.refusals, ...b.refusals], []);
    assert.equal(degraded, 'fallback');
    assert.deepEqual(last._breakwater, { degraded: true, source: finisher, reasons: ['fallback', 'resumed'] });

    const line = await proxy.waitForLog({ event: 'call', request_id: id });
    const { outcome, tenant, upstream, hedged } = line;
    assert.deepEqual([outcome, tenant, upstream, hedged, line.degraded], ['rescued', 'acme', finisher, true, ['fallback', 'resumed']]);
    const { stdout: why } = await proxy.cli('why', id);
    assert.match(why, /tenant acme[^]*^Rescued in /m);
    assert.match(why, /^Degraded: the stream was cut/m);
    assert.match(why, /attempt 1 +a .*its hedge had content first[^]*attempt 2 \(hedge\) +b .*translated[^]*a request for the rest/);
    assert.doesNotMatch(why, /the fallback a /);

    // The loser's prompt is paid for, and so are both parts of the answer.
    const { attempts } = await proxy.timeline(id);
    const spent = attempts.reduce((sum, { tokens }) => sum + totalOf(tokens), 0);
    assert.ok([attempts[0], attempts[1], attempts.at(-1)].every(({ tokens }) => totalOf(tokens) > 0));
    assert.equal((await proxy.admin('/sessions/task')).json.tokens, spent);
    assert.equal(await proxy.metric('tokens_total', { tenant: 'acme' }), spent);
    a.mind = () => ({ text: STORY });
    const send = (headers) => post(proxy, client, requestOf(client, { stream: true }), { 'breakwater-key': NEXT_KEY, ...headers });
    const limitTo = (tokens) => proxy.reload((config) => void (config.tenants.acme.tokens_per_day = tokens));
    await limitTo(spent);
    const refused = await send();
    assert.deepEqual([refused.status, /tokens_per_day/.test(refused.text)], [429, true]);

    const replay = await send(labels);
    assert.deepEqual([replay.headers['breakwater-replayed'], replay.headers['breakwater-degraded']], ['true', 'fallback, resumed']);
    assert.deepEqual(eventsOf(replay.text).at(-1), last);
    await limitTo(spent + 1);
    assert.equal((await send()).status, 200);
  }));

test('a budget that runs out between a cut and its rest makes the SDK raise, and is named as the cause', async (t) => {
  const { proxy, b } = await start(t, ['chat', 'anthropic'], 'b', { budget: { request_tokens: 150 } });
  assert.match((await rejection(read(proxy, 'chat'))).message, /interrupted/);
  assert.equal(b.count, 1);
  const line = await proxy.waitForLog({ event: 'call' });
  assert.deepEqual([line.outcome, line.error, line.degraded], ['failed', 'STREAM_INTERRUPTED', ['fallback']]);
  assert.match(line.conclusion, /request_tokens/);
});

test("a client that leaves between a cut and its rest frees its tenant's slot and its key, and pays for what was said", async (t) => {
  const { proxy, a, b } = await start(t, ['chat', 'anthropic'], 'nobody');
  const headers = { 'breakwater-key': KEY, 'idempotency-key': 'one', 'breakwater-session': 'task' };
  const body = requestOf('chat', { stream: true });
  await leaveWhen(() => b.seen.length > 1, (options) => proxy.request(KINDS.chat.path, { body, ...options, headers }));
  const { request_id: id } = await proxy.waitForLog({ event: 'call', outcome: 'cancelled' });
  const spent = (await proxy.timeline(id)).attempts.reduce((sum, { tokens }) => sum + totalOf(tokens), 0);
  assert.ok(spent > TOKENS.input);
  assert.equal((await proxy.admin('/sessions/task')).json.tokens, spent);
  a.mind = b.mind = () => ({ text: STORY });
  const again = await post(proxy, 'chat', body, headers);
  assert.deepEqual([again.status, again.headers['breakwater-replayed']], [200, undefined]);
});
