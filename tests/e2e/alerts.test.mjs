// What notify.url is told of breakers, keys, quota and models. tests/unit/alerts_test.c has the pacing.
import { startFleet } from './support/fleet.mjs';
import { answer, assert, failure, gate, delayed, hang, keyOf, reply, startChain, startUpstream, test, until } from './support/index.mjs';

const SAID = 'words of the upstream about the model';
const refused = () => failure(401, { message: SAID });
const spent = () => failure(429, { code: 'insufficient_quota', message: SAID });
const unknownModel = () => failure(404, { code: 'model_not_found', message: SAID });

/** Everything that these posts told, as "state alert upstream model", sorted. */
const told = (posts) => posts.flatMap(({ json }) => json.alerts.map((it) => [it.state, it.alert, it.upstream, it.model ?? []].flat().join(' '))).sort();
const untilTold = (receiver, count) => until(() => told(receiver.requests).length >= count, `${count} alerts`);

test('each alert is told, and so is its end', async (t) => {
  const receiver = await startUpstream(t, reply(200, 'ok'));
  const model = '<!channel> @here';
  const scripts = { down: failure(503), locked: refused(), broke: spent(), old: unknownModel() };
  const notify = { url: `${receiver.url}/services/T0/B0/dummy`, breaker_open_for: '100ms' };
  const to = Object.keys(scripts).map((name) => ({ path: `/${name}`, to: [{ upstream: name, model: name === 'old' ? model : 'm' }] }));
  const { proxy, ...mocks } = await startChain(t, scripts, {
    retry: { attempts: 1 },
    breaker: { failures: 1, successes: 1, cooldown: '50ms' },
    config: { notify, routes: to },
  });
  const call = (name) => proxy.request(`/${name}/chat/completions`, { body: { model: 'any', messages: [{ role: 'user', content: 'a private prompt' }] } });
  for (const name in scripts) await call(name);
  await untilTold(receiver, 4);
  const all = ['breaker_open down m', 'key_refused locked', `model_retired old ${model}`, 'quota_spent broke'];
  assert.deepEqual(told(receiver.requests), all.map((it) => `firing ${it}`));

  for (const name in scripts) {
    mocks[name].script(answer());
    await until(async () => (await call(name)).status === 200);
  }
  await untilTold(receiver, 8);
  assert.deepEqual(told(receiver.requests), ['firing', 'resolved'].flatMap((state) => all.map((it) => `${state} ${it}`)));
  for (const { url, headers, json } of receiver.requests) {
    assert.deepEqual([url, headers['content-type']], ['/services/T0/B0/dummy', 'application/json']);
    assert.equal(json.text.split('\n').length, json.alerts.length);
    assert.doesNotMatch(json.text, /[<>@]/);
    for (const secret of [SAID, 'private prompt', keyOf('locked')]) assert.ok(!JSON.stringify(json).includes(secret), secret);
  }
});

test("a client's typo, wrong path or own bad key is no trouble", async (t) => {
  const scripts = { ours: [answer(), unknownModel()], theirs: [refused(), spent(), unknownModel()] };
  const routes = [{ path: '/theirs', to: [{ upstream: 'theirs', model: 'm' }] }, { path: '/', to: ['ours'] }];
  const { proxy, theirs } = await startChain(t, scripts, { upstreams: { theirs: { key: undefined } }, config: { routes } });
  await proxy.call('chat', { model: 'gpt' });
  assert.equal((await proxy.call('chat', { model: 'gtp' })).status, 404);
  assert.equal((await proxy.request('/v1/chat/completion', { body: { model: 'gpt' } })).status, 404);
  for (const client of [1, 2, 3])
    await proxy.request('/theirs/chat/completions', { body: { model: 'm', messages: [] }, headers: { authorization: `Bearer dummy-${client}` } });
  assert.equal(theirs.count, 3);
  const troubles = async () => (await proxy.metrics()).filter(({ name }) => name === 'breakwater_trouble_seconds').map(({ labels }) => labels);
  assert.deepEqual(await troubles(), []);

  await proxy.call('chat', { model: 'gpt' });
  assert.deepEqual(await troubles(), [{ kind: 'model_retired', upstream: 'ours', model: 'gpt', key: '', injected: 'false' }]);
});

test('a drill raises nothing, and an injected fault says what it is', async (t) => {
  const receiver = await startUpstream(t, reply(200, 'ok'));
  const { proxy } = await startChain(t, { primary: answer(), spare: answer() }, {
    breaker: { failures: 1 },
    config: { admin: { faults: true }, notify: { url: receiver.url, breaker_open_for: '0s' } },
  });
  assert.equal((await proxy.cli('drill', 'main', '--model', 'm')).status, 0);
  assert.deepEqual((await proxy.metrics()).filter(({ name }) => name === 'breakwater_trouble_seconds'), []);
  assert.equal(await proxy.metric('retry_causes_total'), 0);

  await proxy.admin('/upstreams/primary/fault', { method: 'PUT', body: { status: 503 } });
  await proxy.call('chat', { model: 'm' });
  await untilTold(receiver, 1);
  assert.match(receiver.last.json.text, /^Breakwater alert \(injected fault\): breaker open at `primary`/);
  assert.deepEqual(receiver.last.json.alerts.map(({ injected }) => injected), [true]);
  assert.equal(await proxy.metric('retry_causes_total', { cause: 'injected' }), 1);
  assert.equal(await proxy.metric('injected_attempts_total', { upstream: 'primary' }), 1);
});

test('posts are tried again, follow a reload, and hold up nothing', async (t) => {
  const first = await startUpstream(t, [reply(429, 'rate_limited', { 'retry-after': '1' }), reply(200, 'ok')]);
  const second = await startUpstream(t, [reply(200, 'ok'), hang()]);
  const keys = ['dummy-first-0123456789', 'dummy-second-0123456789'];
  const script = (request, response) => (request.headers.authorization.endsWith(keys[1]) ? refused() : answer())(request, response);
  const { proxy } = await startChain(t, { primary: script }, { upstreams: { primary: { key: undefined, keys } } });
  await until(async () => (await proxy.call()).headers['breakwater-attempts'] === '2');

  await proxy.reload((config) => (config.notify = { url: first.url }));
  await proxy.waitForLog({ event: 'notify', alerts: 1, status: 429, delay_ms: 1000 });
  await until(() => first.count === 2);
  assert.match(first.last.json.text, /^Breakwater alert: key refused at `primary`, key 2 of its pool/);

  await proxy.reload((config) => (config.notify.url = second.url));
  await untilTold(second, 1);
  await proxy.reload((config) => (config.upstreams.primary.keys[1] = 'dummy-third-0123456789'));
  await untilTold(second, 2);
  assert.deepEqual(told(second.requests), ['firing key_refused primary', 'resolved key_refused primary']);
  assert.equal((await proxy.call()).status, 200);
  await proxy.reload((config) => delete config.notify);
  assert.equal(first.count, 2);
});

test('in a fleet one replica tells, and without Redis each does', async (t) => {
  const accept = gate();
  const receiver = await startUpstream(t, delayed(accept, reply(200, 'ok')));
  const { redis, replicas, primary } = await startFleet(t, { primary: failure(503) }, {
    breaker: { failures: 1, successes: 1, cooldown: '50ms' },
    config: { notify: { url: receiver.url, breaker_open_for: '0s' } },
  });
  const claims = async () => (await redis.command('SLOWLOG', 'GET', 10_000)).map((entry) => entry[3]).filter((words) => /^eval/i.test(words[0]) && words.at(-1).endsWith(' firing\n'));
  await redis.commands(['CONFIG', 'SET', 'slowlog-log-slower-than', 0], ['CONFIG', 'SET', 'slowlog-max-len', 10_000]);
  await replicas[0].call('chat', { model: 'm' });
  await until(async () => new Set((await claims()).map((words) => words.at(-4))).size === 2, 'both to ask for the turn');
  accept.open();
  const stateInRedis = async () => redis.command('GET', (await redis.command('KEYS', '*alert:*'))[0]);
  await until(async () => (await stateInRedis()) === 'firing');
  primary.script(answer());
  await until(async () => (await replicas[1].call('chat', { model: 'm' })).status === 200);
  await until(async () => (await stateInRedis()) === 'resolved');
  assert.deepEqual(told(receiver.requests), ['firing breaker_open primary m', 'resolved breaker_open primary m']);
  assert.deepEqual(await redis.lastingKeys(), []);

  await redis.kill();
  primary.script(refused());
  for (const replica of replicas) await replica.call('chat', { model: 'm' });
  await until(() => told(receiver.requests).filter((it) => it === 'firing key_refused primary').length === 2);
});
