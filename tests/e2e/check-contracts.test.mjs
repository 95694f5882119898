// What `check` says of contracts.
import { assert, reply, runCli, startUpstream, tempFolder, test } from './support/index.mjs';

const check = (t, config, ...flags) =>
  runCli(['check', '-c', 'c.yaml', ...flags], { cwd: tempFolder(t, { 'c.yaml': JSON.stringify(config) }) });

test('contracts are printed with their policy, and doubtful ones warned of', async (t) => {
  const operations = [{ match: 'post /pay/**', repeat: 'keyed', retry: { attempts: 1 } }, { match: 'POST /pay/1' }];
  const upstreams = { shop: { url: 'http://127.0.0.1:9', api: 'http', operations } };
  const { status, stdout, stderr } = await check(t, { upstreams });
  assert.equal(status, 0, stderr);
  assert.match(stdout, /operation POST \/pay\/\*\*: repeat keyed;.*\n +retry +attempts 1,/);
  assert.match(stderr, /operation 2 .*never applies, because operation 1/);
  const overruled = await check(t, { upstreams, routes: [{ path: '/', to: 'shop', retry: { attempts: 4 } }] });
  assert.match(overruled.stderr, /retry.attempts \(4\) overrules that of operation 1/);
});

test('--live greets an MCP server, and fails one that is none', async (t) => {
  const result = { protocolVersion: '2025-06-18', capabilities: {}, serverInfo: { name: 'x', version: '1' } };
  for (const [body, wanted] of [[{ jsonrpc: '2.0', id: 1, result }, 0], [{ hello: true }, 1]]) {
    const server = await startUpstream(t, reply(200, body));
    const { status, stdout } = await check(t, { upstreams: { m: { url: `${server.url}/mcp/`, api: 'mcp' } } }, '--live');
    assert.equal(status, wanted, stdout);
    assert.deepEqual([server.count, server.last.path, server.last.json.method], [1, '/mcp/', 'initialize']);
  }
});
