// Shared by the tests of whole calls.
import assert from 'node:assert/strict';
import { sampleRequest } from './samples.mjs';

export const CHAT = sampleRequest('chat').body;
export const MESSAGE = sampleRequest('anthropic').body;

/** A breaker that stays out of a test about something else. */
export const NO_BREAKER = { failures: 1000, failure_rate: '100%' };

/** Asserts a 200 from this upstream, and if given, the number of attempts in all. */
export function assertServed(result, upstream, attempts) {
  assert.equal(result.status, 200, result.text);
  assert.equal(result.headers['breakwater-upstream'], upstream);
  if (attempts) assert.equal(Number(result.headers['breakwater-attempts']), attempts);
}

/** Asserts one of Breakwater's own errors, in the envelope for OpenAI and plain HTTP. */
export function assertOwnError(result, status, code) {
  assert.deepEqual([result.status, result.json?.error?.code], [status, code], result.text);
}

export function assertBetween(value, low, high) {
  assert.ok(value >= low && value <= high, `${value} is not between ${low} and ${high}`);
}

/** A finished call's attempts, each as "UPSTREAM CLASS". */
export async function attemptsOf(proxy, { id }) {
  const { attempts } = await proxy.timeline(id);
  return attempts.map((attempt) => `${attempt.upstream} ${attempt.class}`);
}

/** The milliseconds between one request to a mock and the next. */
export const gapsOf = ({ requests }) => requests.slice(1).map(({ at }, i) => at - requests[i].at);

/** Runs job(index) count times, width at once, and resolves to the results. */
export async function runMany(count, width, job) {
  const results = [];
  let next = 0;
  const work = async () => {
    for (let i = next++; i < count; i = next++) results[i] = await job(i);
  };
  await Promise.all(Array.from({ length: width }, work));
  return results;
}
