// Requests that a target cannot honour skip it and say why; nothing is guessed or silently lost.
import { assertOwnError, assertServed } from './support/calls.mjs';
import { DOWN, answer, assert, reply, startChain, test } from './support/index.mjs';
import { QUESTION, TOOL, TOOLS, post, requestOf } from './support/strict/clients.mjs';
import { startProviders } from './support/strict/provider.mjs';

const user = (content) => ({ role: 'user', content });
const says = (...content) => ({ messages: [user(content)] });

async function skipsOf(proxy, { id }) {
  const { timeline } = await proxy.timeline(id);
  return timeline.filter((step) => step.kind === 'skip').map((step) => `${step.upstream} ${step.reason}: ${step.detail}`);
}

// By client: a target of another API, and [fields, what the reason must name].
const BEYOND = {
  chat: ['anthropic', [
    [{ n: 2 }, /\bn\b/],
    [{ logprobs: true }, /logprobs/],
    [{ modalities: ['text', 'audio'], audio: { voice: 'ash', format: 'wav' } }, /audio|modalities/],
    [says({ type: 'input_audio', input_audio: { data: 'AAAA', format: 'wav' } }), /messages.*content/],
    [{ web_search_options: {} }, /web_search_options/],
    [says({ type: 'file', file: { file_id: 'file-1' } }), /stored|file/],
    [says({ type: 'hologram' }), /messages.*content/],
  ]],
  responses: ['anthropic', [
    [{ tools: [{ type: 'web_search' }] }, /tools|web_search/],
    [{ tools: [{ type: 'custom', name: 'sql', format: { type: 'grammar', syntax: 'regex', definition: 'a' } }] }, /tools|grammar/],
    [{ previous_response_id: 'resp_1' }, /stored/],
    [{ input: [{ type: 'item_reference', id: 'msg_unseen' }, user(QUESTION)] }, /stored|item_reference/],
    [{ input: [{ type: 'hologram' }] }, /input/],
  ]],
  anthropic: ['chat', [
    [{ tools: [{ type: 'web_search_20250305', name: 'web_search' }] }, /tools|web_search/],
    [{ container: 'container_1' }, /stored|container/],
    [says({ type: 'hologram' }), /messages.*content/],
  ]],
};

for (const [client, [other, cases]] of Object.entries(BEYOND)) {
  test(`${client}: what ${other} cannot honour skips it, with the reason in the timeline`, async (t) => {
    const { proxy, a, b } = await startProviders(t, { a: other, b: client });
    b.script(answer());
    for (const [fields, reason] of cases) {
      const result = await post(proxy, client, requestOf(client, fields));
      assertServed(result, 'b', 1);
      const skips = await skipsOf(proxy, result);
      assert.match(skips[0] ?? `nothing skipped for ${JSON.stringify(fields)}`, new RegExp(`^a unable: .*(${reason.source})`));
      assert.deepEqual(b.last.json, requestOf(client, fields));
    }
    assert.equal(a.count, 0);
  });
}

const call = (fields) => ({ role: 'assistant', tool_calls: [{ id: 'c', type: 'function', function: { name: 'f', arguments: '{}' }, ...fields }] });
const result = { role: 'tool', tool_call_id: 'c', content: 'SECRET' };

const MALFORMED = {
  chat: [
    [{ messages: undefined }, /messages/],
    [{ messages: 'SECRET' }, /messages/],
    [{ messages: [user('a'), 7] }, /messages\W+1/],
    [{ messages: [{ role: 'wizard', content: 'SECRET' }] }, /messages\W+0.*role/],
    [{ messages: [user({ text: 'SECRET' })] }, /messages\W+0.*content/],
    [says({ type: 'text', text: 7 }), /content.*text/],
    [says({ type: 'image_url', image_url: { url: 'data:SECRET' } }), /content/],
    [{ messages: [user('a'), call({ function: { name: 'f', arguments: '{"SECRET' } }), result] }, /arguments/],
    [{ messages: [user('a'), call({ function: null }), result] }, /tool_calls/],
    [{ tools: [{ type: 'function' }] }, /tools\W+0/],
    [{ max_tokens: 'many' }, /max_tokens/],
    [{ temperature: [] }, /temperature/],
    [{ ...TOOLS.chat, tool_choice: 7 }, /tool_choice/],
  ],
  responses: [
    [{ input: 7 }, /input/],
    [{ input: [user([{ type: 'input_text' }])] }, /input\W+0.*text/],
    [{ input: [{ type: 'function_call', name: 'f', arguments: '{}' }] }, /call_id/],
    [{ instructions: 7 }, /instructions/],
  ],
  anthropic: [
    [{ messages: [{ content: 'SECRET' }] }, /messages\W+0.*role/],
    [says({ type: 'image', source: 'SECRET' }), /source/],
    [says({ type: 'tool_result', content: 'SECRET' }), /tool_use_id/],
    [{ system: 7 }, /system/],
    [{ tools: [{ input_schema: {} }] }, /tools\W+0.*name/],
  ],
};

for (const [client, cases] of Object.entries(MALFORMED)) {
  test(`${client}: malformed content gets a 400 that names the field, and quotes nothing`, async (t) => {
    const { proxy, a } = await startProviders(t, { a: BEYOND[client][0] });
    for (const [fields, field] of cases) {
      const refused = await post(proxy, client, requestOf(client, fields));
      assert.equal(refused.status, 400, JSON.stringify(fields));
      assert.match(refused.json.error.message, field);
      assert.doesNotMatch(JSON.stringify(await proxy.timeline(refused.id)), /SECRET/);
    }
    assert.equal(a.count, 0);
  });
}

test("a fallback that cannot take the request does not hide the primary's failure", async (t) => {
  const { proxy, a } = await startProviders(t, { a: 'chat', b: 'anthropic' });
  await a.stop();
  const failed = await post(proxy, 'chat', requestOf('chat', { n: 2 }));
  assertOwnError(failed, 503, 'UPSTREAM_UNAVAILABLE');
  assert.match(failed.json.error.message, /a: .*b: .*\bn\b/);
});

for (const target of ['anthropic', 'responses']) {
  test(`drop_tools lets ${target} go without a hosted tool`, async (t) => {
    const { proxy, b } = await startProviders(t, { b: target }, { targets: { b: { drop_tools: ['web_search'] } } });
    const hosted = [{ type: 'web_search' }];
    assertServed(await post(proxy, 'responses', requestOf('responses', { tools: [...hosted, ...TOOLS.responses.tools] })), 'b');
    assertServed(await post(proxy, 'responses', requestOf('responses', { tools: hosted, tool_choice: 'auto' })), 'b');
    assert.deepEqual(b.seen.map(({ tools }) => tools.map((tool) => tool.name)), [[TOOL.name], []]);
  });
}

test('a prompt past max_input_tokens skips the target, and an image counts as an image', async (t) => {
  const { proxy } = await startProviders(t, { a: 'anthropic', b: 'chat' }, { targets: { a: { max_input_tokens: 4000 } } });
  const send = (content) => post(proxy, 'chat', requestOf('chat', says(content)));
  assertServed(await send({ type: 'text', text: 'word '.repeat(2000) }), 'a');
  assertServed(await send({ type: 'image_url', image_url: { url: `data:image/png;base64,${'A'.repeat(100_000)}` } }), 'a');
  const large = await send({ type: 'text', text: 'word '.repeat(8000) });
  assertServed(large, 'b', 1);
  assert.match((await skipsOf(proxy, large))[0], /^a unable: .*max_input_tokens/);
});

test('an id that translation made up is never sent as stored state', async (t) => {
  const mind = () => ({ reasoning: 'Hm.', text: 'Fine.' });
  const { proxy, a, b } = await startProviders(t, { a: 'responses', b: 'anthropic' }, { mind });
  const send = (fields, input) => post(proxy, 'responses', requestOf('responses', fields, input));
  const referTo = (items) => [user(QUESTION), ...items.map(({ id }) => ({ type: 'item_reference', id })), user('And?')];
  const own = (await send()).json;
  await a.stop();
  const translated = (await send()).json;

  assertServed(await send({}, referTo(translated.output)), 'b');
  assertServed(await send({}, referTo(own.output.slice(0, 1))), 'b');
  assert.match(own.output[0].id, /^rs_/);
  assertOwnError(await send({}, referTo([{ id: 'msg_unseen' }])), 503, 'UPSTREAM_UNAVAILABLE');
  await a.start();
  assertServed(await send({}, referTo(translated.output)), 'a');
  assert.deepEqual(a.seen.at(-1).parts.map((part) => part.text), [QUESTION, 'Fine.', 'And?']);
  assertServed(await send({ previous_response_id: own.id }), 'a');

  const before = a.count + b.count;
  assertOwnError(await send({ previous_response_id: translated.id }), 400, 'UNTRANSLATABLE');
  assert.equal(a.count + b.count, before);
});

test('embeddings fail over only to the same vectors', async (t) => {
  const vectors = reply(200, { object: 'list', data: [{ object: 'embedding', index: 0, embedding: [0.5] }] });
  const { proxy, other, claude, alias, same } = await startChain(
    t,
    { a: DOWN, other: vectors, claude: vectors, alias: vectors, same: vectors },
    {
      retry: { attempts: 1 },
      upstreams: { claude: { api: 'anthropic' } },
      targets: { other: { model: 'another' }, alias: { model: 'deployment', same_vectors: true } },
    },
  );
  const embed = () => proxy.request('/v1/embeddings', { body: { model: 'embed-1', input: 'Hi' } });
  const first = await embed();
  assertServed(first, 'alias');
  assert.equal(alias.last.model, 'deployment');
  assert.match((await skipsOf(proxy, first)).join('\n'), /other unable: .*same_vectors.*\nclaude unable: .*another API/);
  await alias.stop();
  assertServed(await embed(), 'same');
  assert.deepEqual([same.last.model, other.count, claude.count], ['embed-1', 0, 0]);
});
