// Answers that no recording has, through translation and into each client's SDKs.
import { READERS, startAnswers } from './support/answer-readers.mjs';
import { assert, reply, startChain, stream, test } from './support/index.mjs';

const USAGE = { prompt_tokens: 100, completion_tokens: 9, prompt_tokens_details: { cached_tokens: 70 } };
const DONE = 'data: [DONE]\n\n';

const event = (data) => `${data.type ? `event: ${data.type}\n` : ''}data: ${JSON.stringify(data)}\n\n`;
const chunk = (delta, reason) => event({ model: 'real', choices: [{ delta, finish_reason: reason }], usage: reason && USAGE });
const piece = (call, name, json) => chunk({ tool_calls: [{ ...call, function: { name, arguments: json } }] });

const BOTH_CALLS = [{ id: 'a', name: 'f', input: { x: 1 } }, { id: 'b', name: 'g', input: { y: 2 } }];

test('answers of a chat target', async (t) => {
  const read = await startAnswers(t);
  const forEachSdk = (name, step, check) =>
    t.test(name, async () => {
      for (const client of ['responses', 'anthropic'])
        for (const sdk of Object.keys(READERS[client]))
          await check(read({ client, sdk, target: 'chat', step, stream: true, tools: ['f', 'g'] }), client);
    });

  await forEachSdk(
    'interleaved calls each get their own arguments',
    stream([
      chunk({ reasoning: 'Hm.', content: 'Both.' }),
      piece({ index: 0, id: 'a' }, 'f', '{"x"'),
      piece({ index: 1, id: 'b' }, 'g', '{"y"'),
      piece({ index: 1 }, undefined, ':2}'),
      piece({ index: 0 }, undefined, ':1}'),
      chunk({}, 'tool_calls'),
      DONE,
    ]),
    async (seen) =>
      assert.deepEqual(await seen, {
        model: 'real',
        text: 'Both.',
        reasoning: 'Hm.',
        calls: BOTH_CALLS,
        cutShort: false,
        usage: { input: 100, cached: 70, output: 9 },
      }),
  );

  await forEachSdk(
    "Gemini's calls come without an index, and with a signature",
    stream([
      piece({ id: 'a', extra_content: { google: { thought_signature: 'c2ln' } } }, 'f', '{"x":1}'),
      piece({ id: 'b' }, 'g', '{"y":2}'),
      chunk({}, 'stop'),
      DONE,
    ]),
    async (seen) => assert.deepEqual((await seen).calls, BOTH_CALLS),
  );

  await forEachSdk(
    'the token limit inside a call is told as such',
    stream([piece({ index: 0, id: 'a' }, 'f', '{"x":1,"y":"cu'), chunk({}, 'length'), DONE]),
    async (seen) => assert.equal((await seen).cutShort, true),
  );

  await forEachSdk(
    'broken arguments stay broken, or are an error',
    stream([piece({ index: 0, id: 'a' }, 'f', '{"x":'), chunk({}, 'tool_calls'), DONE]),
    async (seen, client) =>
      client === 'anthropic'
        ? assert.rejects(seen, (error) => /tool arguments are not a JSON object/.test(error.message))
        : assert.equal((await seen).calls[0].input, '{"x":'),
  );

  await forEachSdk('a stream that just stops is an error', stream([chunk({ content: 'Half' })]), (seen) => assert.rejects(seen));
});

test('a refusal by Anthropic is one for OpenAI clients', async (t) => {
  const refusal = { type: 'message', content: [], stop_reason: 'refusal', stop_details: { explanation: 'No.' } };
  const { proxy } = await startChain(t, { a: reply(200, refusal) }, { api: 'anthropic' });
  const openai = await proxy.openai();
  const messages = [{ role: 'user', content: 'Go on.' }];
  const [choice] = (await openai.chat.completions.stream({ model: 'm', messages }).finalChatCompletion()).choices;
  assert.deepEqual([choice.finish_reason, choice.message.refusal], ['content_filter', 'No.']);
  const response = await openai.responses.stream({ model: 'm', input: messages }).finalResponse();
  assert.deepEqual([response.incomplete_details.reason, response.output[0].content[0].refusal], ['content_filter', 'No.']);
});

test('a free-text tool is called with free text', async (t) => {
  const step = stream([piece({ index: 0, id: 'a' }, 'patch', '{"input":"one\\'), piece({ index: 0 }, undefined, 'ntwo"}'), chunk({}, 'tool_calls'), DONE]);
  const { proxy } = await startChain(t, { a: step }, { targets: { a: { path: '/chat/completions' } } });
  const body = { model: 'm', input: 'Go on.', tools: [{ type: 'custom', name: 'patch' }] };
  const [item] = (await (await proxy.openai()).responses.stream(body).finalResponse()).output;
  assert.deepEqual([item.type, item.call_id, item.name, item.input], ['custom_tool_call', 'a', 'patch', 'one\ntwo']);
});

test("a chat client of Gemini's gets calls that its SDK can join, with their signature", async (t) => {
  const extra = { google: { thought_signature: 'c2ln' } };
  const step = stream([piece({ id: 'a', extra_content: extra }, 'f', '{}'), piece({ id: 'b' }, 'f', '{}'), chunk({}, 'stop'), DONE]);
  const { proxy } = await startChain(t, { a: step }, { api: 'gemini' });
  const body = { model: 'm', messages: [{ role: 'user', content: 'Go on.' }], tools: [{ type: 'function', function: { name: 'f' } }] };
  const [choice] = (await (await proxy.openai()).chat.completions.stream(body).finalChatCompletion()).choices;
  assert.equal(choice.finish_reason, 'tool_calls');
  assert.deepEqual(choice.message.tool_calls.map((call) => [call.id, call.extra_content]), [['a', extra], ['b', undefined]]);
});
