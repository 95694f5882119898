// limits.memory refuses each request for memory that a call makes, in turn.
import { join } from 'node:path';
import { assert, startProxy, test, until } from '../e2e/support/index.mjs';
import { CALLS, assertSentWell, attempt, stage, verdictOn } from './support/calls.mjs';
import { NEVER, newCountdown, pointsUpTo } from './support/countdown.mjs';

// Runs the program that is linked with refusing_budget.c, in place of the one that follows.
const wrapper = ['sh', '-c', 'shift; exec "$0" "$@"', join(process.env.LIMITS_BUILD, 'breakwater')];

// After a keyed call that ran and whose answer found no room, its key says so.
const AFTERWARDS = ['OUTCOME_UNKNOWN', 'ALREADY_EXECUTED'];

for (const [name, call] of Object.entries(CALLS)) {
  test(`limits.memory refuses at each point: ${name}`, async (t) => {
    const { config, mocks } = await stage(t, call);
    const countdown = newCountdown(t);
    const proxy = await startProxy(t, config, { wrapper, env: { COUNTDOWN: countdown.path } });
    let calls = 0;

    async function run(first, last) {
      const id = `order-${++calls}`;
      countdown.start(first, last);
      const got = await attempt(call, proxy, id);
      const count = countdown.stop();
      const verdict = verdictOn(call, got);
      assert.notEqual(verdict, 'broken', got.text);
      const account = call.explainedLater ? [verdict, await proxy.timeline(got.id)] : verdict;
      if (verdict !== 'whole') assert.match(JSON.stringify(account), /limits\.memory|no.memory/);

      const again = verdictOn(call, await call.send(proxy, id));
      assert.ok(again === 'whole' || ((call.sideEffect || call.keyed) && AFTERWARDS.includes(again.code)), JSON.stringify(again));
      assertSentWell(call, mocks);
      await until(async () => (await proxy.status()).memory.used === 0, 'the budget to return to zero', 5000);
      return { count, verdict };
    }

    const { count, verdict } = await run(NEVER);
    assert.equal(verdict, 'whole');
    const seen = {};
    const faults = [];
    for (const point of pointsUpTo(count)) {
      for (const last of [point, NEVER]) {
        await run(point, last).then(
          ({ verdict }) => (seen[verdict.code ?? verdict] = (seen[verdict.code ?? verdict] ?? 0) + 1),
          (error) => faults.push(`${point}${last === NEVER ? ' and on' : ''}: ${error.message.slice(0, 600)}`),
        );
      }
    }
    t.diagnostic(`${count} points: ${JSON.stringify(seen)}`);
    assert.ok(faults.length === 0, faults.join('\n'));
    assert.ok(Object.keys(seen).some((code) => code !== 'whole'), 'nothing was refused');
  });
}
