// Each limit that the docs state: at its size, just over, and at ten times, under a cap on memory and
// time. docs/limits.md says which ones other tests hold.
import { assert, test } from '../e2e/support/index.mjs';
import { CONFIG_LIMITS, SCHEMA_LIMITS } from './support/config-limits.mjs';
import { checkCapped, startCapped } from './support/capped.mjs';
import { HTTP_LIMITS } from './support/http-limits.mjs';
import { MODEL_LIMITS } from './support/model-limits.mjs';
import { TOOL_LIMITS } from './support/tool-limits.mjs';

/** probe(size) resolves to words for what came of that size. */
async function assertHolds({ limit, within = /^200 /, beyond, step = 1 }, probe) {
  for (const [size, expected] of [[limit, within], [limit + step, beyond], [limit * 10, beyond]]) {
    const outcome = await probe(size);
    assert.ok(expected.test(outcome), `At ${size}, ${expected} does not match: ${outcome.slice(0, 500)}`);
  }
}

for (const row of [...CONFIG_LIMITS, ...SCHEMA_LIMITS]) {
  test(`${row.name}: ${row.limit}`, (t) =>
    assertHolds({ ...row, within: /^0 /, beyond: new RegExp(`^2 [^]*(${row.beyond.source})`) }, async (size) => {
      const { status, stderr } = await checkCapped(t, row.config(size), row.files?.(size));
      return `${status} ${stderr}`;
    }));
}

for (const row of [...HTTP_LIMITS, ...MODEL_LIMITS, ...TOOL_LIMITS]) {
  test(`${row.name}: ${row.limit}`, async (t) => {
    const { proxy, a } = await startCapped(t, row.daemon);
    const probe = (size) => row.probe(size, { t, proxy, a }).finally(() => (a.requests.length = 0));
    await assertHolds(row, probe);
    assert.match(await probe(row.small ?? 1), row.within ?? /^200 /, 'the daemon does not go on');
  });
}
