// Limits of translation, reflection and resuming. Rows are as in http-limits.mjs.
import { reply, sampleAnswer, sampleStream, stream } from '../../e2e/support/index.mjs';
import { times, words } from './shapes.mjs';

const REFLECTING = { api: 'openai', route: { recover: { reflections: 1 } } };
const tool = (name) => ({ type: 'function', function: { name, parameters: { required: ['needed'] } } });
const call = (name, args, i = 0) => ({ id: `call_${i}`, type: 'function', function: { name, arguments: JSON.stringify(args) } });

function calling(calls) {
  const choices = [{ index: 0, message: { role: 'assistant', content: null, tool_calls: calls }, finish_reason: 'tool_calls' }];
  return reply(200, { ...sampleAnswer('chat'), choices });
}

/** Within such a limit a fault is found, and past it the answer passes. */
const reviewed = (name, limit, tools, calls) => ({
  name, limit, daemon: REFLECTING, within: /^502 .*INVALID_MODEL_OUTPUT/, beyond: /^200 /,
  async probe(size, { proxy, a }) {
    a.script(calling(calls(size)));
    return words(await proxy.call('chat', { tools: tools(size) }));
  },
});

export const MODEL_LIMITS = [
  reviewed('tools that reflection knows', 16_384, (size) => times(size, (i) => tool(`t${i}`)), () => [call('unlisted', {})]),
  reviewed("bytes of a tool's name, with its quotes", 1024, (size) => [tool('x'.repeat(Math.max(size - 2, 1)))], () => [call('unlisted', {})]),
  reviewed('calls that are held to their schemas', 256, () => [tool('f')], (size) =>
    times(size, (i) => call('f', i + 1 < size ? { needed: 1 } : {}, i))),
  {
    name: 'blocks of a translated answer', limit: 8192, daemon: { api: 'openai' }, beyond: /^50\d .*too many parts/,
    async probe(size, { proxy, a }) {
      a.script(calling(times(size, (i) => call('f', {}, i))));
      return words(await proxy.call('anthropic'));
    },
  },
  {
    name: 'cuts that a stream is resumed after', limit: 3, within: /^200 [^]*\[DONE\]/, beyond: /^200 [^]*STREAM_INTERRUPTED/,
    daemon: { api: 'openai', route: { to: times(8, () => 'a'), stream: { on_cut: 'resume' } } },
    async probe(size, { proxy, a }) {
      const part = (i) => sampleStream('chat', { text: `Part${i} ${`${i}`.repeat(40)} is here. ` });
      a.script(...times(size, (i) => stream([...part(i).opening, ...part(i).content], { end: 'cut' })), stream(part(size).all));
      const got = await proxy.call('chat', { stream: true });
      return a.count === Math.min(size, 3) + 1 ? words(got) : `${a.count} requests`;
    },
  },
];
