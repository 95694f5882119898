// The official MCP client, and the reference server as a step for a mock.
import { randomUUID } from 'node:crypto';
import { cleanUp, sleep } from './lifetime.mjs';
import { text } from './mcp.mjs';
import { reply } from './steps.mjs';

/** A connected client. prepare(client) runs before it connects. */
export async function officialClient(t, url, capabilities = {}, prepare = () => {}) {
  const { Client } = await import('@modelcontextprotocol/sdk/client/index.js');
  const { StreamableHTTPClientTransport } = await import('@modelcontextprotocol/sdk/client/streamableHttp.js');
  const client = new Client({ name: 'test', version: '1' }, { capabilities });
  prepare(client);
  cleanUp(t, () => client.close());
  await client.connect(new StreamableHTTPClientTransport(new URL(url)));
  return client;
}

/** server-everything with sessions and resumption. Its own launcher would listen beyond loopback. */
export async function everything(t, extend = () => {}) {
  const { createServer } = await import('@modelcontextprotocol/server-everything/dist/server/index.js');
  const { StreamableHTTPServerTransport } = await import('@modelcontextprotocol/sdk/server/streamableHttp.js');
  const sessions = new Map();

  async function open() {
    const { server, cleanup } = createServer();
    const transport = new StreamableHTTPServerTransport({
      sessionIdGenerator: randomUUID,
      eventStore: eventStore(),
      retryInterval: 10,
      onsessioninitialized: (id) => sessions.set(id, transport),
      onsessionclosed: (id) => sessions.delete(id),
    });
    cleanUp(t, () => (cleanup(transport.sessionId), server.close()));
    await extend(server);
    await server.connect(transport);
    return transport;
  }

  return async (request, response) => {
    const { origin, 'mcp-session-id': id } = request.headers;
    if (origin && new URL(origin).hostname !== '127.0.0.1') return reply(403)(request, response);
    const transport = id ? sessions.get(id) : await open();
    return transport ? transport.handleRequest(response.req, response, request.json) : reply(404)(request, response);
  };
}

function eventStore() {
  const events = [];
  return {
    storeEvent: async (stream, message) => String(events.push({ stream, message })),
    async replayEventsAfter(last, { send }) {
      const { stream } = events[last - 1];
      for (let i = Number(last); i < events.length; i++) if (events[i].stream === stream) await send(String(i + 1), events[i].message);
      return stream;
    },
  };
}

const IMAGE = { type: 'image', data: 'AAAA', mimeType: 'image/png' };
const WORDS = { type: 'text', text: 'words' };
const embedded = (uri) => ({ type: 'resource', resource: { uri, mimeType: 'text/plain', text: 'words' } });
const titled = (...values) => values.map((value) => ({ const: value, title: value.toUpperCase() }));

/** Adds the tools, prompts and resources that the conformance suite asks for by name. */
export async function addConformanceFixtures(mcp) {
  const { z } = await import('zod');
  const tool = (name, run) => mcp.registerTool(name, { description: name }, run);
  const ask = (method, params) => async (extra) => text(JSON.stringify(await extra.sendRequest({ method, params }, z.looseObject({}))));
  const elicit = (properties) => ask('elicitation/create', { message: 'Say.', requestedSchema: { type: 'object', properties } });
  const thrice = (notification) => async (extra) => {
    for (const step of [0, 50, 100]) await extra.sendNotification(notification(step, extra)).then(() => sleep(20));
    return text('done');
  };

  const contents = {
    simple_text: [WORDS],
    image_content: [IMAGE],
    audio_content: [{ type: 'audio', data: 'AAAA', mimeType: 'audio/wav' }],
    embedded_resource: [embedded('test://embedded')],
    multiple_content_types: [WORDS, IMAGE, embedded('test://embedded')],
  };
  for (const [name, content] of Object.entries(contents)) tool(`test_${name}`, () => ({ content }));
  tool('test_error_handling', () => ({ ...text('It failed.'), isError: true }));
  tool('test_tool_with_logging', thrice((step) => ({ method: 'notifications/message', params: { level: 'info', data: step } })));
  tool('test_tool_with_progress', thrice((progress, { _meta }) => ({ method: 'notifications/progress', params: { ..._meta, progress, total: 100 } })));
  tool('test_sampling', ask('sampling/createMessage', { messages: [{ role: 'user', content: WORDS }], maxTokens: 9 }));
  tool('test_elicitation', elicit({ username: { type: 'string' } }));
  tool('test_elicitation_sep1034_defaults', elicit({
    name: { type: 'string', default: 'John Doe' },
    age: { type: 'integer', default: 30 },
    score: { type: 'number', default: 95.5 },
    status: { type: 'string', enum: ['active', 'inactive', 'pending'], default: 'active' },
    verified: { type: 'boolean', default: true },
  }));
  tool('test_elicitation_sep1330_enums', elicit({
    untitledSingle: { type: 'string', enum: ['a', 'b'] },
    titledSingle: { type: 'string', oneOf: titled('a', 'b') },
    legacyEnum: { type: 'string', enum: ['a', 'b'], enumNames: ['A', 'B'] },
    untitledMulti: { type: 'array', items: { type: 'string', enum: ['a', 'b'] } },
    titledMulti: { type: 'array', items: { anyOf: titled('a', 'b') } },
  }));
  tool('test_reconnection', async (extra) => {
    extra.closeSSEStream?.();
    await sleep(50);
    return text('resumed');
  });
  const inputSchema = z.strictObject({}).meta({ $schema: 'https://json-schema.org/draft/2020-12/schema', $defs: { address: { type: 'object' } } });
  mcp.registerTool('json_schema_2020_12_tool', { description: 'keywords', inputSchema }, () => text('done'));

  const prompt = (name, names, items) => {
    const argsSchema = names && Object.fromEntries(names.map((argument) => [argument, z.string()]));
    mcp.registerPrompt(name, { description: name, argsSchema }, (given) => ({ messages: items(given).map((content) => ({ role: 'user', content })) }));
  };
  prompt('test_simple_prompt', undefined, () => [WORDS]);
  prompt('test_prompt_with_image', undefined, () => [IMAGE, WORDS]);
  prompt('test_prompt_with_arguments', ['arg1', 'arg2'], (given) => text(JSON.stringify(given)).content);
  prompt('test_prompt_with_embedded_resource', ['resourceUri'], ({ resourceUri }) => [embedded(resourceUri), WORDS]);

  const resources = { 'static-text': { text: 'words' }, 'static-binary': { blob: 'AAAA' }, 'template/123/data': { text: '123' } };
  for (const [path, content] of Object.entries(resources)) {
    const uri = `test://${path}`;
    mcp.registerResource(path, uri, { description: path }, () => ({ contents: [{ uri, mimeType: 'text/plain', ...content }] }));
  }
}
