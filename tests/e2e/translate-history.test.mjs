// What a history owes to other targets: references to stored items, and reasoning kept for a client.
import { assertServed } from './support/calls.mjs';
import { assert, reply, test } from './support/index.mjs';
import { QUESTION, post, requestOf } from './support/strict/clients.mjs';
import { textsOf } from './support/strict/loops.mjs';
import { startProviders } from './support/strict/provider.mjs';

const user = (content) => ({ role: 'user', content });
const STRANGER = { authorization: 'Bearer another-key' };
const thinker = (_, { name }) => ({ reasoning: `${name} thinks.`, text: `${name} speaks.` });

function outputOf(result, stream) {
  return stream ? JSON.parse(result.text.trim().split('data: ').at(-1)).response.output : result.json.output;
}

/** Takes one turn, and adds references to its answer to input. */
async function referToNext(proxy, input, upstream, stream) {
  const result = await post(proxy, 'responses', requestOf('responses', { input, stream }));
  assertServed(result, upstream);
  input.push(...outputOf(result, stream).map(({ id }) => ({ type: 'item_reference', id })), user('And?'));
}

for (const fallback of ['anthropic', 'chat', 'responses']) {
  for (const stream of [false, true]) {
    test(`item references go to ${fallback} and come home${stream ? ', streamed' : ''}`, async (t) => {
      const { proxy, a, b } = await startProviders(t, { a: 'responses', b: fallback }, { mind: thinker });
      const input = [user(QUESTION)];
      await referToNext(proxy, input, 'a', stream);
      await a.stop();
      await referToNext(proxy, input, 'b', stream);
      await referToNext(proxy, input, 'b', stream);
      await a.start();
      await referToNext(proxy, input, 'a', stream);
      assert.deepEqual([a.refusals, b.refusals], [[], []]);
      assert.deepEqual(textsOf(b.seen.at(-1), 'assistant'), ['a speaks.', 'b speaks.']);
      assert.ok(!textsOf(b.seen.at(-1), 'reasoning').includes('a thinks.'));
      assert.deepEqual(textsOf(a.seen.at(-1), 'assistant'), ['a speaks.', 'b speaks.', 'b speaks.']);
      assert.deepEqual(textsOf(a.seen.at(-1), 'reasoning'), ['a thinks.']);
      assert.deepEqual(a.last.json.input.slice(0, 3), input.slice(0, 3), 'its own items stay references');
    });
  }

  test(`a reference to another client's item does not reach ${fallback}`, async (t) => {
    const { proxy, a, b } = await startProviders(t, { a: 'responses', b: fallback }, { mind: thinker });
    const input = [user(QUESTION)];
    await referToNext(proxy, input, 'a');
    await a.stop();
    const result = await post(proxy, 'responses', requestOf('responses', { input }), STRANGER);
    assert.equal(b.count, 0);
    assert.match((await proxy.timeline(result.id)).timeline.at(-1).detail, /^input\[2\]\.id: .*item_reference/);
  });
}

test('reasoning that a fallback stored under its id does not go home', async (t) => {
  const { proxy, a } = await startProviders(t, { a: 'responses', b: 'responses' }, { mind: thinker });
  await a.stop();
  const { json } = await post(proxy, 'responses', requestOf('responses'));
  await a.start();
  const input = [user(QUESTION), ...json.output, user('And?')];
  assertServed(await post(proxy, 'responses', requestOf('responses', { input })), 'a');
  assert.deepEqual(a.refusals, []);
});

for (const id of ['call_0', 'functions_get_weather_0']) {
  test(`reasoning kept under the call id ${id} stays with its client, conversation and turn`, async (t) => {
    let turns = 0;
    const mind = () => ({ reasoning: `Thought ${++turns}.`, calls: [{ id, name: 'get_weather', arguments: '{}' }] });
    const { proxy, b } = await startProviders(t, { b: 'anthropic' }, { mind });
    const send = (messages, headers) => post(proxy, 'chat', requestOf('chat', { reasoning_effort: 'low' }, messages), headers);
    const recalled = async (messages, headers) => {
      assertServed(await send(messages, headers), 'b');
      return textsOf(b.seen.at(-1), 'reasoning');
    };
    const { message } = (await send([user(QUESTION)])).json.choices[0];
    const step = [message, { role: 'tool', tool_call_id: id, content: 'Rain.' }];
    assert.deepEqual(await recalled([user(QUESTION), ...step]), ['Thought 1.']);
    assert.deepEqual(await recalled([user(QUESTION), ...step, ...step]), ['Thought 1.', 'Thought 2.']);
    assert.deepEqual(await recalled([user(QUESTION), ...step], STRANGER), []);
    assert.deepEqual(await recalled([{ role: 'system', content: 'Another.' }, user(QUESTION), ...step]), []);
  });
}

for (const [client, fallback, path] of [
  ['anthropic', 'responses', '/v1/messages/count_tokens'],
  ['responses', 'anthropic', '/v1/responses/input_tokens'],
  ['responses', 'anthropic', '/v1/responses/compact'],
]) {
  test(`${path} gets no reasoning of a fallback`, async (t) => {
    const { proxy, a } = await startProviders(t, { a: client, b: fallback }, { mind: thinker, targets: { a: { path: undefined } } });
    await a.stop();
    const thinking = client === 'anthropic' ? { thinking: { type: 'adaptive' } } : { reasoning: { effort: 'low' } };
    const { json, text } = await post(proxy, client, requestOf(client, thinking));
    assert.match(text, /sealed_bw1_/);
    await a.start();
    a.script(reply(200, { input_tokens: 1 }));
    const history = [user(QUESTION), ...(json.output ?? [{ role: 'assistant', content: json.content }]), user('And?')];
    const body = { model: a.kind, [client === 'anthropic' ? 'messages' : 'input']: history };
    assertServed(await proxy.request(path, { body }), 'a');
    assert.match(a.last.body.toString(), /b speaks/);
    assert.doesNotMatch(a.last.body.toString(), /_bw1_|b thinks/);
  });
}
