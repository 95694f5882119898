// Whole answers recorded from real providers, through the proxy.
import { assertServed, attemptsOf } from './support/calls.mjs';
import { NEEDS_RECORDINGS, answer, apiOf, assert, recordings, startChain, test } from './support/index.mjs';

// The classes that are right for each label in the recordings' index.
const CLASSES = {
  'error:auth': ['auth'],
  'error:bad_request': ['bad_request'],
  'error:context_length': ['context'],
  'error:not_found': ['not_found'],
  'error:quota': ['quota'],
  'error:rate_limit': ['rate_limit'],
  'error:server': ['server', 'unavailable'],
};

test('recorded answers', NEEDS_RECORDINGS, async (t) => {
  const whole = recordings().filter(({ streamed }) => !streamed);
  assert.ok(whole.length > 0);
  for (const { file, dialect, expected, step, body } of whole) {
    await t.test(`${file} is ${expected}`, async (t) => {
      const options = { api: apiOf(dialect), retry: { attempts: 1 } };
      const { proxy } = await startChain(t, { a: step, b: answer() }, options);
      const result = await proxy.call(dialect);
      if (expected === 'complete') {
        assertServed(result, 'a', 1);
        assert.ok(result.body.equals(body));
        return;
      }
      const [first] = await attemptsOf(proxy, result);
      assert.ok(CLASSES[expected].some((name) => first === `a ${name}`), first);
      if (expected !== 'error:bad_request') return assertServed(result, 'b', 2);
      assert.equal(result.status, 400);
      assert.ok(result.body.equals(body));
    });
  }
});
