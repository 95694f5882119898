// Limits of keys, the store, checked values and MCP. Rows are as in http-limits.mjs.
import http from 'node:http';
import { runMany } from '../../e2e/support/calls.mjs';
import { answer, cleanUp, delayed, gate, reply, stream, until } from '../../e2e/support/index.mjs';
import { callTool, event, result, rpc, server, text } from '../../e2e/support/mcp.mjs';
import { MIB } from '../../e2e/support/sockets.mjs';
import { isReplay, lookupsAndWrites, pay } from '../../e2e/support/tools.mjs';
import { nested, padded, times, words } from './shapes.mjs';

const contract = (operation, config) => ({ upstream: { operations: [{ match: 'POST /payments', ...operation }] }, config });
const JSON_TYPE = { 'content-type': 'application/json' };

const storedAnswer = (name, limit, config) => ({
  name, limit, daemon: contract({ repeat: 'never' }, config), within: /^200 replayed/, beyond: /^410 .*ALREADY_EXECUTED/,
  async probe(size, { proxy, a }) {
    a.script(reply(200, Buffer.alloc(size, 'x')));
    const first = await pay(proxy, `key-${size}`);
    const second = await pay(proxy, `key-${size}`);
    if (first.body.length !== size || a.count !== 1) return `${first.body.length} bytes came, from ${a.count} runs`;
    return isReplay(second) && second.body.equals(first.body) ? '200 replayed' : words(second);
  },
});

const checkedValue = (name, limit, beyond, make) => ({
  name, limit, beyond, daemon: contract({ request_schema: { type: 'array' } }),
  probe: async (size, { proxy }) => words(await pay(proxy, undefined, { body: make(size), headers: JSON_TYPE })),
});

const MCP = { api: 'mcp', route: { path: '/mcp' }, step: (request, response) => result(text('done'))(request, response) };

/** Lists tools(size), whose last needs an argument, and calls that one without. */
const listed = (name, limit, tools, small = 1) => ({
  name, limit, small, daemon: MCP, within: /^200 .*`needed` is missing/, beyond: /^200 .*"done"/,
  async probe(size, { proxy, a }) {
    const list = tools(size);
    const options = { session: `session-${size}` };
    a.script(server({ [list.at(-1).name]: result(text('done')) }, { tools: list }));
    const got = await rpc(proxy, 'tools/list', {}, options);
    if (got.reply?.result?.tools?.length !== list.length) return `the list did not pass: ${words(got)}`;
    return words(await callTool(proxy, list.at(-1).name, {}, options));
  },
});
const needy = (more) => ({ name: 'needy', inputSchema: { required: ['needed'], ...more } });

export const TOOL_LIMITS = [
  {
    name: 'bytes of an idempotency key', limit: 1024, beyond: /^400 .*1,?024/,
    probe: async (size, { proxy }) => words(await pay(proxy, 'k'.repeat(size))),
  },
  storedAnswer('bytes of a stored answer', 8 * MIB),
  storedAnswer('bytes of a stored answer, by half of store.max_size', MIB, { store: { max_size: '2MiB' } }),
  {
    name: 'duplicates that wait for one call', limit: 1024, beyond: /^503 .*STORE_UNAVAILABLE/,
    daemon: contract({ repeat: 'never' }),
    async probe(size, { t, proxy, a }) {
      const release = gate();
      a.script(delayed(release, answer()));
      const first = pay(proxy, `key-${size}`);
      await until(() => a.count === 1);
      const early = [];
      const agent = new http.Agent({ keepAlive: true });
      cleanUp(t, () => agent.destroy());
      const width = Math.min(size, 1024 + 64);
      const all = runMany(size, width, () => pay(proxy, `key-${size}`, { agent }).then((got) => (early.push(got), got)));
      await until(() => early.length >= size - 1024, 'the refusals', 60_000);
      release.open();
      const [refused, replays] = [[...early], (await all).filter(isReplay).length];
      if ((await first).status !== 200 || a.count !== 1 || replays !== Math.min(size, 1024)) return `${replays} replays of ${a.count} runs`;
      return refused.length > 0 ? words(refused[0]) : '200 replayed';
    },
  },
  {
    name: "bytes of a value in a verification's URL", limit: 4096, beyond: /^424 .*OUTCOME_UNKNOWN/,
    daemon: {
      ...contract({ repeat: 'never', verify: { get: '/payments?ref={body.ref}', settle: '1ms' } }),
      step: lookupsAndWrites(reply(200, { id: 1 }), reply(500)),
    },
    probe: async (size, { proxy }) => words(await pay(proxy, `key-${size}`, { body: { ref: 'x'.repeat(size) } })),
  },
  checkedValue('levels of a checked value', 512, /^422 .*512 levels/, nested),
  checkedValue('values in a checked value', 2_000_000, /^422 .*2,000,000 values/, (size) => `[${'0,'.repeat(size - 1).slice(0, -1)}]`),
  {
    name: "bytes of an MCP tool's name", limit: 1024, daemon: MCP, within: /^200 .*"done"/, beyond: /BAD_REQUEST.*1,?024|1,?024.*BAD_REQUEST/,
    probe: async (size, { proxy }) => words(await callTool(proxy, 'x'.repeat(size))),
  },
  {
    name: "bytes of an MCP request's id, with its quotes", limit: 1024, small: 3, daemon: MCP, within: /^200 .*"done"/, beyond: /BAD_REQUEST.*1,?024|1,?024.*BAD_REQUEST/,
    probe: async (size, { proxy }) => words(await callTool(proxy, 'tool', {}, { id: 'x'.repeat(size - 2) })),
  },
  {
    name: 'bytes of an MCP message', limit: 16 * MIB, small: 1000, daemon: MCP, within: /^200 .*xxx"/, beyond: /limits\.event/,
    async probe(size, { proxy, a }) {
      a.script(stream(({ json }) => padded(event({ id: json.id, result: text('@') }), size)));
      return words(await callTool(proxy, 'tool'));
    },
  },
  listed('bytes of a listed schema', 256 * 1024, (size) =>
    [needy({ title: 'x'.repeat(size - JSON.stringify(needy({ title: '' }).inputSchema).length) })], 100),
  {
    name: 'levels of an MCP message', limit: 512, small: 3, daemon: MCP, within: /^200 .*"deep"/, beyond: /OUTCOME_UNKNOWN/,
    async probe(size, { proxy, a }) {
      const body = (id) => `{"jsonrpc":"2.0","id":${id},"result":{"content":[],"deep":${nested(size - 2)}}}`;
      a.script((request, response) => reply(200, body(request.json.id), JSON_TYPE)(request, response));
      return words(await callTool(proxy, 'tool'));
    },
  },
  listed('tools on one page', 10_000, (size) => [...times(size - 1, (i) => ({ name: `t${i}` })), needy()]),
];
