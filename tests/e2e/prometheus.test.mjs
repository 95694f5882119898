// The files in conf/prometheus and conf/grafana, under promtool and a real Prometheus.
import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { ROOT, answer, assert, cleanUp, failure, hang, request, reset, runCli, sleep, startChain, tempFolder, test, until, writeConfig } from './support/index.mjs';

const read = (path) => readFileSync(join(ROOT, path), 'utf8');
const namesIn = (text, pattern) => [...text.matchAll(pattern)].map((match) => match[1]);
const RULES = read('conf/prometheus/rules.yml');
const ALERTS = read('conf/prometheus/alerts.yml');
const DASHBOARD = JSON.parse(read('conf/grafana/breakwater.json'));
const READ_TOKEN = 'dummy-read-token-0123456789';

/** Runs the shipped config, with only its target and its pace changed. Resolves to a way to ask. */
async function startPrometheus(t, target) {
  const folder = tempFolder(t, {
    'prometheus.yml': read('conf/prometheus/prometheus.yml').replace('127.0.0.1:8401', target).replaceAll('15s', '500ms'),
    'rules.yml': RULES,
    'alerts.yml': ALERTS,
    'read-token': `${READ_TOKEN}\n`,
  });
  const flags = ['--config.file=prometheus.yml', '--storage.tsdb.path=data', '--web.listen-address=127.0.0.1:0'];
  const child = spawn('prometheus', flags, { cwd: folder, env: { PATH: process.env.PATH }, stdio: ['ignore', 'ignore', 'pipe'] });
  await once(child, 'spawn');
  const closed = once(child, 'close');
  cleanUp(t, () => (child.kill('SIGKILL'), closed));
  let log = '';
  child.stderr.on('data', (text) => (log += text));
  await until(() => log.includes('ready to receive') || child.exitCode !== null, 'Prometheus to start');
  assert.equal(child.exitCode, null, log);
  const [, address] = log.match(/msg="Listening on".* address=(\S+)/);
  return async (path, parameters) => {
    await sleep(20);
    const { json, text } = await request(`http://${address}`, `/api/v1/${path}?${new URLSearchParams(parameters)}`);
    assert.equal(json?.status, 'success', text);
    return json.data;
  };
}

test('the rules pass their promtool tests, and each alert has a runbook', async () => {
  await promisify(execFile)('promtool', ['test', 'rules', 'alerts.yml', 'rules.yml'], { cwd: join(ROOT, 'tests/prometheus') });
  const alerts = namesIn(ALERTS, /- alert: (\w+)/g);
  assert.deepEqual(namesIn(read('docs/alerts.md'), /^### (Breakwater\w+)$/gm), alerts);
  assert.deepEqual(namesIn(ALERTS, /runbook: docs\/alerts\.md#(\w+)/g), alerts.map((name) => name.toLowerCase()));
  for (const name of namesIn(RULES, /- record: (\S+)/g)) assert.ok(read('docs/alerts.md').includes(`\`${name}\``), name);
});

test("the manual's configs load", async (t) => {
  const env = { BREAKWATER_ADMIN_TOKEN: 'dummy-admin-token-0123456789', BREAKWATER_READ_TOKEN: READ_TOKEN, SLACK_WEBHOOK_URL: 'http://127.0.0.1:1/hook' };
  const config = namesIn(read('docs/alerts.md'), /```yaml\n(.*?)```/gs).join('');
  const { status, stderr } = await runCli(['check', '-c', writeConfig(t, config)], { env });
  assert.equal(status, 0, stderr);
});

test('a real Prometheus scrapes with the read token, raises the alerts and answers every panel', async (t) => {
  const scripts = {
    locked: failure(401),
    broke: failure(429, { code: 'insufficient_quota' }),
    old: failure(404, { code: 'model_not_found' }),
    down: failure(503),
    slow: hang(),
    spare: answer(),
    bank: reset(),
  };
  const routes = [
    { path: '/bank', to: ['bank'] },
    { path: '/once', to: ['locked', 'broke', { upstream: 'old', model: 'm' }, 'down'] },
    { path: '/', name: 'main', to: ['slow', 'spare'] },
  ];
  const { proxy } = await startChain(t, scripts, {
    retry: { attempts: 1 },
    upstreams: { bank: { api: 'http' }, down: { breaker: { failures: 1 } }, slow: { timeouts: { response: '20ms' }, breaker: { failures: 1000 } } },
    config: { routes, admin: { token: 'dummy-admin-token-0123456789', read_token: READ_TOKEN } },
  });
  // All of this is over before the first scrape, so no counter is seen to rise.
  await proxy.request('/once/chat/completions', { body: { model: 'm', messages: [] } });
  assert.equal((await proxy.request('/bank/payments', { body: {} })).status, 424);

  const ask = await startPrometheus(t, new URL(proxy.adminUrl).host);
  const query = async (expression) => (await ask('query', { query: expression })).result;
  const valueOf = async (expression) => Number((await query(expression))[0]?.value[1]);
  await until(async () => (await sleep(200), (await valueOf('up')) === 1), 'a scrape', 40_000);

  const panels = DASHBOARD.panels.flatMap(({ targets }) => targets.map(({ expr }) => expr.replaceAll('$job', 'breakwater')));
  const alertsNow = async () => (await ask('alerts')).alerts.map(({ labels, state }) => `${labels.alertname} ${labels.upstream ?? labels.route ?? ''} ${state}`).sort();
  let tasks = 0;
  await until(async () => {
    const session = `task-${++tasks}`;
    await proxy.call('chat', {}, { headers: { 'breakwater-session': session } });
    await proxy.request(`/_breakwater/sessions/${session}`, { body: { outcome: 'completed' } });
    return (await alertsNow()).length === 5;
  }, 'the alerts');
  assert.deepEqual(await alertsNow(), [
    'BreakwaterEscalationWaiting  firing',
    'BreakwaterKeyRefused locked firing',
    'BreakwaterModelRetired old firing',
    'BreakwaterQuotaSpent broke firing',
    'BreakwaterRetryRateHigh main pending',
  ]);
  for (const expression of [...panels, ...namesIn(RULES, /- record: (\S+)/g)]) await until(async () => (await query(expression)).length > 0, expression);

  const breakerRule = ALERTS.match(/expr: \|([^|]*"breaker_open"[^|]*)> 300/)[1];
  assert.deepEqual((await query(breakerRule)).map(({ metric }) => metric), [{ job: 'breakwater', upstream: 'down', model: 'm', injected: 'false' }]);
  assert.equal(await valueOf('upstream:breakwater_timeouts:ratio_rate5m{upstream="slow"}'), 1);
  assert.equal(await valueOf('job:breakwater_task_completion:ratio_increase1h'), 1);
  const [, series, label] = DASHBOARD.templating.list[1].query.match(/^label_values\((\w+), (\w+)\)$/);
  assert.deepEqual(await ask(`label/${label}/values`, { 'match[]': series }), ['breakwater']);
  for (const rule of (await ask('rules')).groups.flatMap(({ rules }) => rules)) assert.equal(rule.health, 'ok', rule.lastError);
});
