// What the admin port lets an operator change, who may, and what the dashboard is made from.
import { readFileSync, readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { ROOT, answer, assert, failure, request, startChain, test } from './support/index.mjs';

const admin = { token: 'dummy-admin-token', read_token: 'dummy-read-token' };
const READER = { authorization: `Bearer ${admin.read_token}` };
const POST = { method: 'POST' };

const whoAnswers = async (proxy) => (await proxy.call()).headers['breakwater-upstream'];

test('an upstream that is taken out gets no calls, and comes back with its breaker closed', async (t) => {
  const { proxy, a } = await startChain(t, { a: [failure(503), answer()], b: answer() }, { breaker: { failures: 1, cooldown: '1h' } });
  assert.deepEqual((await proxy.admin('/upstreams/a/disable', POST)).json, { upstream: 'a', disabled: true });
  const { id } = await proxy.call();
  assert.deepEqual((await proxy.timeline(id)).timeline.map((step) => [step.upstream, step.reason]), [['a', 'disabled'], ['b', undefined]]);
  assert.equal(a.count, 0);
  assert.equal(await proxy.metric('upstream_disabled', { upstream: 'a' }), 1);
  assert.match((await proxy.cli('status')).stdout, /^a +disabled.*^ {2}a: taken out/ms);
  await proxy.waitForLog({ event: 'upstream', upstream: 'a', state: 'disabled' });

  await proxy.admin('/upstreams/%61/enable/', { body: {} });
  assert.deepEqual([await whoAnswers(proxy), await proxy.breaker('a')], ['b', 'open']);
  await proxy.admin('/upstreams/a/enable', POST);
  assert.deepEqual([await proxy.breaker('a'), await whoAnswers(proxy)], ['closed', 'a']);
});

test('bad input is refused with its reason, and changes nothing', async (t) => {
  const { proxy } = await startChain(t, { a: answer(), b: answer() });
  for (const [path, options, status, words] of [
    ['/upstreams/A/disable', POST, 404, /No upstream is named "A"/],
    ['/upstreams/a%00/disable', POST, 404, /No upstream is named/],
    ['/upstreams/a/b/disable', POST, 404, /No upstream is named/],
    [`/upstreams/${'a'.repeat(5000)}/disable`, POST, 404, /^No upstream is named "a{64}"/],
    ['/upstreams/"\xff/disable', POST, 404, /No upstream is named/],
    ['/upstreams//disable', POST, 404, /no such route/],
    ['/upstreams/disable', POST, 404, /no such route/],
    ['/upstreams/a/disable', {}, 405, /only POST/],
    ['/upstreams/a/disable', { body: '{' }, 400, /no body/],
    ['/upstreams/a/disable', { body: { for: '5m' } }, 400, /no body/],
    ['/upstreams/a/disable?for=5m', POST, 400, /no query/],
    ['/upstreams/a/disable', { ...POST, headers: { origin: 'https://page.example' } }, 403, /origin/],
    ['/escalations/esc_1', { body: '{"resolution": "executed"' }, 400, /resolution/],
    ['/dashboard/../status', {}, 404, /no such file/],
  ]) {
    const response = await proxy.admin(path, options);
    assert.equal(response.status, status, path);
    assert.match(response.json.error.message, words, path);
  }
  assert.equal(await whoAnswers(proxy), 'a');
});

test('the read token reads every route, and can change nothing on any', async (t) => {
  const { proxy } = await startChain(t, { a: answer(), b: answer() }, { config: { admin } });
  let refused = 0;
  for (const route of Object.keys((await proxy.admin('/help', { headers: READER })).json.routes)) {
    const path = route.replace(/[A-Z]+/, 'a');
    for (const method of (await proxy.admin(path, { method: 'TRACE' })).headers.allow.split(', ')) {
      const { status, json } = await proxy.admin(path, { method, headers: READER });
      if (['GET', 'HEAD'].includes(method)) assert.equal(status, (await proxy.admin(path, { method })).status, path);
      else assert.deepEqual([status, json.error.message], [403, 'admin.read_token can only read. This needs admin.token.'], path);
      refused += Number(status === 403);
    }
  }
  assert.ok(refused >= 4);
  assert.equal(await whoAnswers(proxy), 'a');
  assert.deepEqual([(await proxy.admin('/status', { headers: READER })).json.read_only, (await proxy.status()).read_only], [true, false]);
});

test("the dashboard's files are in the program, and need no token", async (t) => {
  const { proxy } = await startChain(t, { a: answer() }, { config: { admin } });
  const folder = join(ROOT, 'src/admin/dashboard');
  for (const name of readdirSync(folder).filter((each) => !each.endsWith('.json'))) {
    const { text, headers } = await request(proxy.adminUrl, name === 'index.html' ? '/' : `/dashboard/${name}`);
    assert.equal(text, readFileSync(join(folder, name), 'utf8'), name);
    assert.match(headers['content-security-policy'], /^default-src 'none';.*frame-ancestors 'none'/);
    assert.doesNotMatch(headers['content-security-policy'], /unsafe|\*|:/);
  }
  const linked = { headers: { 'sec-fetch-site': 'cross-site' } };
  assert.deepEqual([(await proxy.admin('/', linked)).status, (await proxy.admin('/history', linked)).status], [200, 403]);
});

test('the history, and what was taken out, outlive a reload', async (t) => {
  const { proxy } = await startChain(t, { a: failure(503), b: answer() }, { retry: { attempts: 1 } });
  await proxy.timeline((await proxy.call()).id);
  await proxy.admin('/upstreams/a/disable', POST);
  const config = JSON.parse(readFileSync(proxy.configFile, 'utf8'));
  writeFileSync(proxy.configFile, JSON.stringify({ ...config, upstreams: { first: config.upstreams.b, ...config.upstreams } }));
  assert.equal((await proxy.admin('/reload', POST)).status, 200);
  await proxy.timeline((await proxy.call()).id);

  const { calls, upstreams } = (await proxy.admin('/history')).json;
  const sum = (values) => values.reduce((a, b) => a + b);
  const totals = Object.entries(upstreams).map(([name, { attempts, errors }]) => [name, sum(attempts), sum(errors)]);
  assert.deepEqual([sum(calls.rescued), totals], [2, [['a', 1, 1], ['b', 2, 0]]]);

  writeFileSync(proxy.configFile, JSON.stringify({ ...config, colour: 'red' }));
  await proxy.admin('/reload', POST);
  assert.match((await proxy.cli('status')).stdout, /^The last reload was refused.*\n {2}.*colour/m);
});
