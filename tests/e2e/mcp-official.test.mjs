// The official MCP clients, servers and conformance suite, with the proxy between them.
import { execFile } from 'node:child_process';
import { readFileSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { ROOT, assert, cleanUp, rejection, reserveAddress, reset, stream, tempFolder, test, until } from './support/index.mjs';
import { addConformanceFixtures, everything, officialClient } from './support/mcp-official.mjs';
import { NEEDS_NODE_20, PROGRESS, STATELESS, seenBy, server, startServers, text } from './support/mcp.mjs';

const options = { skip: NEEDS_NODE_20 };
const said = ({ content }) => content.map((item) => item.text).join('\n');

test('the client works against server-everything as it does directly', options, async (t) => {
  const types = await import('@modelcontextprotocol/sdk/types.js');
  const { proxy, a } = await startServers(t, { a: await everything(t, addConformanceFixtures) });
  const updates = [];
  const connect = (url) =>
    officialClient(t, url, { sampling: {}, elicitation: {} }, (client) => {
      const sample = { role: 'assistant', model: 'm', content: { type: 'text', text: 'sampled words' } };
      client.setRequestHandler(types.CreateMessageRequestSchema, () => sample);
      client.setRequestHandler(types.ElicitRequestSchema, () => ({ action: 'accept', content: { name: 'elicited words' } }));
      client.setNotificationHandler(types.ResourceUpdatedNotificationSchema, ({ params }) => updates.push(params.uri));
    });
  const [client, direct] = [await connect(`${proxy.url}/mcp`), await connect(a.url)];
  const call = (name, args = {}, settings = {}) => client.callTool({ name, arguments: args }, undefined, settings);

  const [{ uri }] = (await direct.listResources()).resources;
  for (const ask of [
    (each) => each.ping(),
    (each) => each.listTools(),
    (each) => each.listPrompts(),
    (each) => each.listResources(),
    (each) => each.listResourceTemplates(),
    (each) => each.readResource({ uri }),
    (each) => each.getPrompt({ name: 'simple-prompt' }),
    (each) => each.setLoggingLevel('debug'),
    (each) => each.callTool({ name: 'echo', arguments: { message: 'héllo\n"😀"' } }),
    (each) => each.callTool({ name: 'get-tiny-image' }),
    (each) => each.callTool({ name: 'get-structured-content', arguments: { location: 'Chicago' } }),
    (each) => each.callTool({ name: 'no-such-tool' }),
    (each) => rejection(each.getPrompt({ name: 'no-such-prompt' })).then(String),
  ]) {
    assert.deepEqual(await ask(client), await ask(direct), String(ask));
  }

  const steps = [];
  await call('trigger-long-running-operation', { duration: 0.15, steps: 3 }, { onprogress: ({ progress }) => steps.push(progress) });
  assert.deepEqual(steps.slice(0, 2), [1, 2]);
  assert.match(said(await call('trigger-sampling-request', { prompt: 'p' })), /sampled words/);
  assert.match(said(await call('trigger-elicitation-request')), /elicited words/);
  assert.equal(said(await call('test_reconnection')), 'resumed');
  assert.match(said(await call('get-sum', { a: 1, b: 'two' })), /^INVALID_ARGUMENTS: .*`b`/);

  await client.subscribeResource({ uri });
  await call('toggle-subscriber-updates');
  await until(() => updates.includes(uri));

  const { sessionId } = client.transport;
  await client.transport.terminateSession();
  assert.equal((await proxy.request('/mcp', { headers: { 'mcp-session-id': sessionId } })).status, 404);
  assert.equal(await proxy.metric('requests_total', { outcome: 'failed' }), 0);
});

test('the client learns at once that a call broke', options, async (t) => {
  const tools = [{ name: 'pay', outputSchema: { type: 'object', required: ['receipt'] } }];
  const scripts = { pay: [reset(), stream([PROGRESS], { end: 'cut' })], ping: stream([PROGRESS]) };
  const { proxy } = await startServers(t, { a: server(scripts, { tools }) });
  const client = await officialClient(t, `${proxy.url}/mcp`);
  await client.listTools();
  for (let i = 0; i < 2; i++) {
    const outcome = await client.callTool({ name: 'pay' });
    assert.deepEqual([outcome.isError, said(outcome).split(':')[0]], [true, 'OUTCOME_UNKNOWN']);
  }
  assert.equal((await rejection(client.ping())).code, -32603);
});

async function conformance(t, url) {
  const folder = tempFolder(t);
  const loader = join(ROOT, 'tests/e2e/support/conformance-loader.mjs');
  const suite = join(ROOT, 'tests/node_modules/@modelcontextprotocol/conformance/dist/index.js');
  const args = ['--experimental-loader', loader, suite, 'server', '--suite', 'all', '--url', url, '-o', folder];
  const log = await new Promise((resolve) => {
    const child = execFile(process.execPath, args, { env: {} }, (_error, stdout, stderr) => resolve(stdout + stderr));
    cleanUp(t, () => child.kill());
  });
  const checks = readdirSync(folder).flatMap((name) => JSON.parse(readFileSync(join(folder, name, 'checks.json'))));
  assert.ok(checks.length > 0, log);
  return checks.filter(({ status }) => status !== 'INFO').map(({ id, status }) => `${id} ${status}`).sort();
}

test('the conformance suite gives the same results proxied as direct', options, async (t) => {
  const listen = await reserveAddress(t);
  // One check sends the URL's own origin, which the proxy refuses like any other unless it is listed.
  const config = { listen, origins: [`http://${listen}`] };
  const { proxy, a } = await startServers(t, { a: await everything(t, addConformanceFixtures) }, undefined, { config });
  const [proxied, direct] = await Promise.all([conformance(t, `${proxy.url}/mcp`), conformance(t, a.url)]);
  assert.deepEqual(proxied, direct);
  const others = direct.filter((check) => !check.endsWith(' SUCCESS'));
  t.diagnostic(`${direct.length} checks; not passed either way: ${others.join(', ') || 'none'}`);
  assert.ok(direct.length - others.length >= 40, direct.join('\n'));
});

/** A server of version 2026-07-28 as a step. It checks the Mcp-* headers against the body. */
async function statelessServer(t, register) {
  const sdk = await import('@modelcontextprotocol/server');
  const handler = sdk.createMcpHandler(() => {
    const mcp = new sdk.McpServer({ name: 'stateless', version: '1' });
    register(mcp, sdk);
    return mcp;
  });
  cleanUp(t, () => handler.close());
  return async ({ method, headers, body }, response) => {
    const answer = await handler.fetch(new Request('http://127.0.0.1/mcp', { method, headers, body }));
    response.writeHead(answer.status, Object.fromEntries(answer.headers));
    await pipeline(answer.body ? Readable.fromWeb(answer.body) : [], response);
  };
}

test(`the ${STATELESS} client and server: input rounds, replays, renaming and verification`, options, async (t) => {
  const { Client, StreamableHTTPClientTransport } = await import('@modelcontextprotocol/client');
  let paid = 0;
  const working = await statelessServer(t, (mcp, { inputRequired, acceptedContent }) => {
    const question = inputRequired.elicit({ message: 'Sure?', requestedSchema: { type: 'object', properties: {} } });
    mcp.registerTool('pay', {}, ({ mcpReq }) =>
      acceptedContent(mcpReq.inputResponses, 'sure') ? text(`paid ${++paid}`) : inputRequired({ inputRequests: { sure: question } }));
    mcp.registerTool('find', {}, () => text('found'));
    mcp.registerTool('orders', {}, () => text('{"data":[{"id":7}]}'));
  });
  const first = (request, response) => (/^(search|order|lost)$/.test(request.json.params.name) ? reset() : working)(request, response);
  const { proxy, b } = await startServers(t, { a: first, b: working }, [
    { tool: 'pay', dedupe: true },
    { tool: 'search', repeat: 'safe' },
    { tool: 'order', verify: { tool: 'orders', arguments: {}, found: '/data/0', settle: '0s' } },
  ], { targets: { b: { tools: { search: 'find' } } }, upstreams: { b: { operations: [{ tool: 'find', repeat: 'safe' }] } } });

  const client = new Client({ name: 'test', version: '1' }, { capabilities: { elicitation: { form: {} } }, versionNegotiation: { mode: { pin: STATELESS } } });
  client.setRequestHandler('elicitation/create', () => ({ action: 'accept', content: {} }));
  cleanUp(t, () => client.close());
  const requestInit = { headers: { 'breakwater-session': 'task-1' } };
  await client.connect(new StreamableHTTPClientTransport(new URL(`${proxy.url}/mcp`), { requestInit }));
  const call = async (name) => said(await client.callTool({ name, arguments: {} }));

  assert.deepEqual([await call('pay'), await call('pay')], ['paid 1', 'paid 1']);
  assert.match(await call('search'), /^found\n./);
  assert.match(await call('order'), /^\{"id":7\}\n./);
  assert.match(await call('lost'), /^OUTCOME_UNKNOWN: /);
  assert.equal(seenBy(b), 'find');
});
