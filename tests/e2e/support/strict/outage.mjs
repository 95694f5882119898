// The stage for a loop of three turns, whose primary dies after the first and is back for the third.
import assert from 'node:assert/strict';
import { CONCLUSION, assertHistory, forecaster, weatherTool } from './loops.mjs';
import { startProviders } from './provider.mjs';

/**
 * Resolves to {proxy, a, b, tool, verify}. The loop must use tool, and give its last text to verify.
 * Options as for startProviders.
 */
export async function outageInTurnTwo(t, primary, fallback, options = {}) {
  const mind = forecaster(3);
  const { proxy, a, b } = await startProviders(t, { a: primary, b: fallback }, { mind, ...options });
  const tool = weatherTool((turn) => (turn === 2 ? a.stop() : a.start()));
  const verify = (text) => {
    assert.equal(text, CONCLUSION);
    assertHistory(b, 2);
    assertHistory(a, 3);
    assert.deepEqual([a.seen.length, b.seen.length], [2, 1]);
  };
  return { proxy, a, b, tool, verify };
}
