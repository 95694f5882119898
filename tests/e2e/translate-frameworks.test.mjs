// Agent frameworks, with their own defaults, in a loop whose primary is away for the second turn.
import { z } from 'zod';
import { CLIENT_KEY, assert, test } from './support/index.mjs';
import { QUESTION, TOOL } from './support/strict/clients.mjs';
import { CONCLUSION, SYSTEM, assertHistory, forecaster, weatherTool } from './support/strict/loops.mjs';
import { outageInTurnTwo } from './support/strict/outage.mjs';
import { KINDS, startProviders } from './support/strict/provider.mjs';

const INPUT = z.object({ city: z.string(), days: z.number() });

async function runAgent(proxy, execute, stream) {
  const { Agent, OpenAIProvider, Runner, setTraceProcessors, tool } = await import('@openai/agents');
  setTraceProcessors([]); // the default one sends traces to OpenAI
  const modelProvider = new OpenAIProvider({ openAIClient: await proxy.openai() });
  const tools = [tool({ ...TOOL, parameters: INPUT, execute })];
  const agent = new Agent({ name: 'Forecaster', instructions: SYSTEM, model: KINDS.responses.model, tools });
  const result = await new Runner({ modelProvider, tracingDisabled: true }).run(agent, QUESTION, { stream });
  if (stream) {
    for await (const _event of result);
    await result.completed;
  }
  return result.finalOutput;
}

async function runAi(proxy, client, execute, streamed) {
  const { generateText, stepCountIs, streamText, tool } = await import('ai');
  const settings = { baseURL: `${proxy.url}/v1`, apiKey: CLIENT_KEY };
  const modelOf =
    client === 'anthropic'
      ? (await import('@ai-sdk/anthropic')).createAnthropic(settings)
      : (await import('@ai-sdk/openai')).createOpenAI(settings)[client];
  const errors = [];
  const result = await (streamed ? streamText : generateText)({
    model: modelOf(KINDS[client].model),
    system: SYSTEM,
    prompt: QUESTION,
    tools: { [TOOL.name]: tool({ description: TOOL.description, inputSchema: INPUT, execute }) },
    stopWhen: stepCountIs(5),
    maxRetries: 0,
    onError: ({ error }) => errors.push(error),
  });
  const text = await result.text;
  assert.ifError(errors[0]);
  return text;
}

for (const streamed of [false, true]) {
  const manner = streamed ? ', streamed' : '';

  test(`@openai/agents goes to Claude and back${manner}`, async (t) => {
    const { proxy, tool, verify } = await outageInTurnTwo(t, 'responses', 'anthropic');
    verify(await runAgent(proxy, tool, streamed));
  });

  for (const [client, fallback] of [['chat', 'anthropic'], ['anthropic', 'responses'], ['responses', 'anthropic']]) {
    test(`ai goes from ${client} to ${fallback} and back${manner}`, async (t) => {
      const { proxy, tool, verify } = await outageInTurnTwo(t, client, fallback);
      verify(await runAi(proxy, client, tool, streamed));
    });
  }
}

test('ai keeps the text of a translated answer, which it names only by reference', async (t) => {
  const { proxy, a, b } = await startProviders(t, { a: 'responses', b: 'anthropic' }, { mind: forecaster(4) });
  await a.stop();
  assert.equal(await runAi(proxy, 'responses', weatherTool((turn) => turn === 4 && a.start()), true), CONCLUSION);
  assertHistory(b, 3);
  assertHistory(a, 4);
});
