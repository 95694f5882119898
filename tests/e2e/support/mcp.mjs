// Scripted MCP servers, and a bare client that shows exactly what comes back.
import assert from 'node:assert/strict';
import { NO_BREAKER } from './calls.mjs';
import { startChain } from './chain.mjs';
import { parseJson } from './clients.mjs';
import { reply, stream } from './steps.mjs';

export const WITH_SESSIONS = '2025-11-25';
export const STATELESS = '2026-07-28';
export const VERSION_KEY = 'io.modelcontextprotocol/protocolVersion';
export const NEEDS_NODE_20 = parseInt(process.versions.node) < 20 && 'these MCP packages need Node 20';

export const text = (words) => ({ content: [{ type: 'text', text: words }] });
export const event = (message, id) => `${id ? `id: ${id}\n` : ''}data: ${JSON.stringify({ jsonrpc: '2.0', ...message })}\n\n`;
export const PROGRESS = event({ method: 'notifications/progress', params: { progressToken: 'p', progress: 1 } });
export const PRIMING = 'id: e1\nretry: 10\ndata: \n\n';

/** A step that replies in JSON. */
export const result = (value, headers) => (request, response) =>
  reply(200, { jsonrpc: '2.0', id: request.json.id, result: value }, headers)(request, response);

/** A step that replies in an event stream, after the parts in before. Options as for stream(). */
export const streamed = (value, before = [], options = {}) =>
  stream(({ json }) => [...before, event({ id: json.id, result: value })], options);

/** A step whose every result is new: "receipt 1", "receipt 2" and so on. */
export function receipts(as = result) {
  let count = 0;
  return (request, response) => as(text(`receipt ${++count}`))(request, response);
}

/**
 * A server as a step. scripts has the steps for each tool, method or HTTP method; the last of each
 * repeats. Options: tools, for tools/list; session, the id that initialize gives out.
 */
export function server(scripts = {}, { tools = [], session } = {}) {
  const about = { protocolVersion: WITH_SESSIONS, capabilities: { tools: {} }, serverInfo: { name: 'mock', version: '1' } };
  const all = {
    initialize: result(about, session && { 'mcp-session-id': session }),
    'tools/list': result({ tools: tools.map((tool) => ({ inputSchema: { type: 'object' }, ...tool })) }),
    ping: result({}),
    GET: reply(405),
    DELETE: reply(200),
    ...scripts,
  };
  const steps = new Map(Object.entries(all).map(([name, script]) => [name, [script].flat()]));
  return (request, response) => {
    const script = steps.get(subjectOf(request)) ?? [reply(202)];
    return (script.length > 1 ? script.shift() : script[0])(request, response);
  };
}

const subjectOf = ({ method, json }) => json?.params?.name ?? json?.method ?? method;

/** The tools, methods or HTTP methods that reached a mock, in order. */
export const seenBy = ({ requests }) => requests.map(subjectOf).join(' ');

/** startChain for MCP servers at /mcp. operations are the first one's contracts. */
export function startServers(t, scripts, operations, options = {}) {
  const [first] = Object.keys(scripts);
  const own = { ...(operations && { operations: [operations].flat() }), ...options.upstreams?.[first] };
  const upstreams = { ...options.upstreams, [first]: own };
  const route = { path: '/mcp', ...options.route };
  return startChain(t, scripts, { api: 'mcp', breaker: NO_BREAKER, ...options, upstreams, route });
}

let lastId = 0;

/** The options of request() for one JSON-RPC request. Options: id, version, session, key, headers. */
export function rpcRequest(method, params = {}, { id = ++lastId, version = WITH_SESSIONS, session, key, headers } = {}) {
  const _meta = { [VERSION_KEY]: version, 'io.modelcontextprotocol/clientCapabilities': {}, ...params._meta };
  const stateless = version === STATELESS;
  return {
    body: { jsonrpc: '2.0', id, method, params: stateless ? { ...params, _meta } : params },
    headers: {
      accept: 'application/json, text/event-stream',
      'mcp-protocol-version': version,
      ...(stateless && { 'mcp-method': method, ...(params.name && { 'mcp-name': params.name }) }),
      ...(session && { 'mcp-session-id': session }),
      ...(key && { 'idempotency-key': key }),
      ...headers,
    },
  };
}

/** Sends it. Beside what request() gives: messages, all that came; reply, the one with its id. */
export async function rpc(proxy, method, params, options) {
  const sent = rpcRequest(method, params, options);
  const got = await proxy.request('/mcp', sent);
  const events = [...got.text.matchAll(/^data: ?(.+)$/gm)].map(([, data]) => parseJson(data));
  const messages = got.headers['content-type']?.includes('event-stream') ? events.filter(Boolean) : [got.json];
  const replies = messages.filter((message) => message?.id === sent.body.id && !message.method);
  assert.ok(replies.length <= 1, got.text);
  return { ...got, messages, reply: replies[0] };
}

export const callTool = (proxy, name, args = {}, options = {}) => rpc(proxy, 'tools/call', { name, arguments: args }, options);

export const textsOf = (got) => got.reply?.result?.content?.map((item) => item.text) ?? assert.fail(got.text);

/** Asserts one of Breakwater's errors as a tool result, and returns its details. */
export function assertToolError(got, code) {
  assert.deepEqual([got.status, got.complete, got.reply?.result?.isError], [200, true, true], got.text);
  assert.match(textsOf(got)[0], new RegExp(`^${code}: `));
  return got.reply.result._meta['breakwater/error'];
}
