// `breakwater check`, and what start-up does with a bad file.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import {
  ROOT, assert, certificates, hang, runCli, startChain, startUpstream, tempFolder, test,
  upstreamConfig, writeConfig,
} from './support/index.mjs';

const check = (t, config, env) => runCli(['check', '-c', writeConfig(t, config)], { env });
const warningsOf = ({ stderr }) => stderr.split('\n').filter(Boolean);

test('check prints each chain, its merged policy and its worst case', async (t) => {
  const result = await check(t, `
defaults: {retry: {attempts: 2, statuses: {409: retry}}}
upstreams:
  openai: {key: dummy}
  groq: {key: dummy, breaker: {probe: /models}}
routes:
  - path: /v1
    name: chat
    models: [fast, gpt-*]
    timeouts: {first_token: 20s}
    to: [openai, {upstream: groq, model: small, drop: [seed]}]`);
  assert.deepEqual([result.status, result.stderr], [0, '']);
  const breaker = 'breaker   failures 5, failure_rate 50%, window 1m, cooldown 30s, successes 2, scope model';
  assert.deepEqual(result.stdout.split('\n\n')[1].split('\n').map((line) => line.trim()), [
    'Route chat: path /v1; models fast, gpt-*; deadline 1h',
    '1. openai: openai at https://api.openai.com/v1, with its own credentials',
    'timeouts  connect 5s, first_token 20s, idle 2m, response 4m (10m with no other target left)',
    'retry     attempts 2, base_delay 1s, multiplier 2, max_delay 30s, jitter full, ' +
      'max_retry_after 1m, failover_wait 3s, budget 20%, statuses {409: retry}',
    breaker,
    'stream    head_wait 20s, buffer false, on_cut error',
    '2. groq: openai at https://api.groq.com/openai/v1, with its own credentials',
    'model small; drop seed',
    `${breaker}, probe /models`,
    'other policy as target 1',
    'Worst case: an error after 34m and 4 attempts; target 2 is tried after 4m',
    'Worst case, streamed: an error after 1m20s and 4 attempts; target 2 is tried after 20s',
  ]);
});

test('check with no file shows the presets', async () => {
  const { status, stdout, stderr } = await runCli(['check']);
  assert.deepEqual([status, stderr], [0, '']);
  assert.match(stdout, /^It lists no upstreams, so it has every preset/m);
  assert.match(stdout, /Route \/anthropic: path \/anthropic; deadline 1h\n +1\. anthropic/);
});

test('a call whose targets all hang takes what check said', async (t) => {
  const { proxy, first, second } = await startChain(t, { first: hang(), second: hang() }, {
    timeouts: { connect: '300ms', response: '300ms' },
    retry: { attempts: 2, base_delay: '600ms', jitter: 'none' },
  });
  const { stdout } = await runCli(['check', '-c', proxy.configFile]);
  assert.match(stdout, /Worst case: an error after 1\.5s and 4 attempts/);
  assert.equal(first.connections.length + second.connections.length, 0);

  const started = performance.now();
  const { status, json } = await proxy.call();
  assert.equal(status, 504);
  assert.deepEqual(json.error.attempts.map(({ upstream }) => upstream), ['first', 'second', 'first', 'second']);
  assert.ok(performance.now() - started > 1450);
});

test('check warns of a fallback that has no key, or no model of its own', async (t) => {
  const result = await check(t, 'routes: [{path: /v1, to: [openai, anthropic, ollama]}]');
  assert.equal(result.status, 0);
  assert.deepEqual(warningsOf(result).map((line) => line.replace('warning: route /v1, target 2 (anthropic): ', '')), [
    "it has no key, and a fallback does not get the client's; give its upstream one",
    'it would be asked for a model of openai; write {upstream: anthropic, model: MODEL}',
  ]);
});

test('check warns where an inner timeout cannot fit in an outer one', async (t) => {
  const upstreams = { openai: {}, groq: { key: 'dummy' }, gemini: { key: 'dummy' } };
  const route = (settings) => ({ upstreams, routes: [{ path: '/', name: 'r', to: ['openai'], ...settings }] });
  for (const [settings, warning] of [
    [{ timeouts: { response: '2s' } }, 'timeouts.connect (5s) cannot fit in timeouts.response (2s)'],
    [{ timeouts: { first_token: '2s' } }, 'timeouts.connect (5s) cannot fit in timeouts.first_token (2s)'],
    [{ timeouts: { first_token: '2h' } }, 'timeouts.first_token (2h) cannot fit in the deadline (1h)'],
    [{ timeouts: { idle: '2h' } }, 'timeouts.idle (2h) cannot fit in the deadline (1h)'],
    [{ deadline: '5m' }, 'timeouts.response (10m) cannot fit in the deadline (5m)'],
    [{ retry: { base_delay: '1m' } }, 'retry.base_delay (1m) cannot fit in retry.max_delay (30s)'],
    [{ timeouts: { response: '30m' }, to: ['openai', 'groq', { upstream: 'gemini', model: 'm' }] },
      'target 3 (gemini): the deadline (1h) passes before it is tried'],
  ]) {
    const result = await check(t, route(settings));
    assert.equal(result.status, 0);
    assert.equal(warningsOf(result).length, 1, result.stderr);
    assert.ok(result.stderr.startsWith('warning: route r, target ') && result.stderr.includes(warning), result.stderr);
  }
});

test('check shows no secret', async (t) => {
  const { status, stdout, stderr } = await check(t, {
    admin: { token: 'hunter2' },
    upstreams: {
      openai: { key: 'hunter2', headers: { 'X-Token': 'hunter2' }, proxy: 'http://me:hunter2@proxy.test' },
      hook: { url: 'https://hook.test/hunter2?sig=hunter2', api: 'http', breaker: { probe: '/up?key=hunter2' } },
    },
    routes: [
      { path: '/a', to: [{ upstream: 'openai', path: '/x?key=hunter2', set: { token: 'hunter2' } }] },
      { path: '/b', to: ['hook'] },
    ],
  });
  assert.equal(status, 0, stderr);
  assert.doesNotMatch(stdout + stderr, /hunter2/);
});

test('start-up and check both stop with 2, and give the errors that the guide shows', async (t) => {
  const cwd = tempFolder(t, {
    'breakwater.yaml': [
      'upstreams:',
      '  openai:',
      '    key: ${OPENAI_API_KEY}',
      '    retry: {atempts: 2}',
      'routes:',
      '  - path: /v1',
      '    to: [opnai]',
    ].join('\n'),
  });
  const guide = readFileSync(join(ROOT, 'docs/configuration.md'), 'utf8');
  const stderr = guide.match(/(^breakwater\.yaml:\d+: .*\n)+/m)[0];
  for (const command of [[], ['check'], ['check', '--live']]) {
    assert.deepEqual(await runCli([...command, '-c', 'breakwater.yaml'], { cwd }), { status: 2, stdout: '', stderr });
  }
});

test('a file that cannot be read is named', async (t) => {
  const cwd = tempFolder(t);
  for (const [file, cause] of [['absent.yaml', 'No such file or directory'], ['.', 'Is a directory']]) {
    const { status, stderr } = await runCli(['check', '-c', file], { cwd });
    assert.deepEqual([status, stderr], [2, `${file}: cannot be read: ${cause}\n`]);
  }
});

test('a key that does not fit its certificate is refused, and a client certificate counts as a key', async (t) => {
  const { server, client } = certificates();
  const mixed = await check(t, { tls: { cert: server.cert, key: client.key } });
  assert.equal(mixed.status, 2);
  assert.match(mixed.stderr, /:\d+: tls\.key: .* is not the key of the first certificate/);

  const open = await check(t, { listen: '0.0.0.0:0', upstreams: { openai: { tls: client } } });
  assert.equal(open.status, 2);
  assert.match(open.stderr, /:2: listen: anyone who can reach 0\.0\.0\.0:0 could spend the key/);
});

test('check --live calls the targets, and exits 1 when one is down', async (t) => {
  const mock = await startUpstream(t);
  const file = writeConfig(t, {
    upstreams: { mock: upstreamConfig('mock', mock) },
    routes: [{ path: '/v1', to: [{ upstream: 'mock', model: 'test-model' }] }],
  });
  const up = await runCli(['check', '--live', '-c', file]);
  assert.deepEqual([up.status, mock.count], [0, 1], up.stdout + up.stderr);
  await mock.stop();
  assert.equal((await runCli(['check', '--live', '-c', file])).status, 1);
});
