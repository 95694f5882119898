// Many calls at once, with the default policy.
import { CHAT, runMany } from './support/calls.mjs';
import { DOWN, TEXT, answer, assert, delayed, failure, startChain, test, textOf } from './support/index.mjs';

const DEFAULT_BACKOFF = { retry: { base_delay: '1s' } };

test('with the primary down, 1,000 calls from 50 clients all succeed', async (t) => {
  const options = { ...DEFAULT_BACKOFF, breaker: { cooldown: '10m' } };
  const { proxy, b } = await startChain(t, { a: DOWN, b: answer() }, options);
  const client = await proxy.openai();
  const results = await runMany(1000, 50, () => client.chat.completions.create(CHAT).withResponse());
  assert.ok(results.every(({ data }) => textOf(data) === TEXT));
  assert.equal(b.count, 1000);
  assert.equal(await proxy.breaker('a'), 'open');

  // Only calls that began before the breaker opened can have tried the primary.
  const tried = results.filter(({ response }) => response.headers.get('breakwater-attempts') !== '1');
  assert.ok(tried.length <= 55, `${tried.length} calls tried the primary`);
  for (const { response } of results.slice(-20)) {
    const { timeline } = await proxy.timeline(response.headers.get('breakwater-request-id'));
    assert.deepEqual(timeline.map(({ kind }) => kind), ['skip', 'attempt']);
  }
});

test('10% of fast failures among slow successes leave the breaker closed', async (t) => {
  let seed = 1;
  const random = () => (seed = (seed * 48_271) % 2_147_483_647) / 2_147_483_647;
  random();
  const flaky = (request, response) =>
    (random() < 0.1 ? failure(503) : delayed(300 + random() * 400))(request, response);
  const { proxy, a } = await startChain(t, { a: flaky, b: answer() });
  const results = await runMany(400, 100, () => proxy.call());
  assert.ok(results.every(({ status }) => status === 200));
  assert.ok(a.count >= 420, `only ${a.count - 400} attempts were repeated`);
  assert.equal(await proxy.breaker('a'), 'closed');
  assert.deepEqual(proxy.logs.filter(({ event }) => event === 'breaker'), []);
});
