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

test('a setting that has no effect loads, with a warning', async (t) => {
  const operations = [
    { match: 'POST /a', repeat: 'keyed', stale: '1h' },
    { match: '/b', stale: '1h' },
    { match: 'GET /c', verify: { get: '/d' } },
    { match: 'POST /e', idempotency_header: 'X-Key' },
    { match: 'GET /f', stale: '1h', idempotency_header: 'Idempotency-Key' },
  ];
  const { status, stderr } = await check(t, { upstreams: { shop: { url: 'http://127.0.0.1:9', api: 'http', operations } } });
  assert.equal(status, 0, stderr);
  assert.match(stderr, /^.*1 .*stale never.*\n.*2 .*stale applies only.*\n.*3 .*never asked.*\n.*4 .*repeat: keyed.*\n$/);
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

test('each contract has its own worst case, and a keyed one shows its header', async (t) => {
  const operations = [{ match: 'POST /a' }, { match: 'POST /b', repeat: 'keyed' }, { match: 'POST /c', verify: { get: '/c', settle: '5s' } }];
  const { stdout } = await check(t, { upstreams: { shop: { url: 'http://127.0.0.1:9', api: 'http', operations } } });
  const figures = [...stdout.matchAll(/ worst case: an error after (.*)/g)].map(([, words]) => words);
  assert.deepEqual(figures, ['1m and 1 attempt', '3m3s and 3 attempts', '2m5s and 1 attempt']);
  assert.deepEqual(stdout.match(/idempotency_header [\w-]+/g), ['idempotency_header Idempotency-Key']);
});

test('--live ends the MCP session that it opened', async (t) => {
  const server = await startUpstream(t, reply(200, { jsonrpc: '2.0', id: 1, result: { serverInfo: {} } }, { 'mcp-session-id': 's1' }));
  assert.equal((await check(t, { upstreams: { m: { url: `${server.url}/mcp`, api: 'mcp' } } }, '--live')).status, 0);
  assert.deepEqual([server.count, server.last.method, server.last.headers['mcp-session-id']], [2, 'DELETE', 's1']);
});

test('check shows hedging, recovery and services only where they are asked for', async (t) => {
  const recover = { context: 'compress', summarize_with: 'groq', reflections: 2 };
  const services = { notify: { url: 'http://127.0.0.1:1/hunter2' }, otlp: { url: 'http://127.0.0.1:2', sample: '5%' } };
  const routes = [{ path: '/a', to: ['openai'] }, { path: '/b', to: ['openai'], hedge: 'auto', recover }];
  const { stdout } = await check(t, { routes, redis: { url: 'redis://:hunter2@127.0.0.1/3' }, ...services });
  assert.match(stdout, /^Route \/a: path \/a; deadline 1h$/m);
  assert.match(stdout, /; hedge auto; recover.context compress; recover.reflections 2; recover.summarize_with groq$/m);
  assert.match(stdout, /^Fleet: Redis at 127.0.0.1, port 6379, database 3, prefix breakwater$/m);
  assert.match(stdout, /^Alerts and escalations: to http:..127.0.0.1:1\n\nTraces: 5% of calls, to http:..127.0.0.1:2$/m);
  assert.doesNotMatch(stdout, /hunter2/);
});
