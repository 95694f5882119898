// Tests, waiting, and cleaning up. A `t` here is a test's context, or anything with its after().
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { test as nodeTest } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';

export { sleep };
export const ROOT = fileURLToPath(new URL('../../..', import.meta.url));

/** node:test's test(name, [options], body), with a time limit so that a hang is a failure. */
export function test(name, ...rest) {
  const body = rest.pop();
  return nodeTest(name, { timeout: 90_000, ...rest[0] }, body);
}

/** Resolves to the first truthy result of condition, which may be async. */
export async function until(condition, what = String(condition), timeoutMs = 20_000) {
  const deadline = performance.now() + timeoutMs;
  for (;;) {
    const result = await condition();
    if (result) return result;
    if (performance.now() > deadline) throw new Error(`Gave up waiting for ${what}`);
    await sleep(5);
  }
}

/** A promise that the test resolves with .open(); a step or a stream can wait on it. */
export function gate() {
  let open;
  const promise = new Promise((resolve) => (open = resolve));
  return Object.assign(promise, { open });
}

/** The error with which a promise rejects. */
export async function rejection(promise) {
  let value;
  try {
    value = await promise;
  } catch (error) {
    return error;
  }
  throw new Error(`Expected an error, but got ${JSON.stringify(value)}`);
}

/** Peers go before the proxy, so that it has no calls left to drain. */
export const PHASE = { peers: 0, proxy: 1, files: 2 };
const cleanups = new WeakMap();

/** Unlike t.after, runs every action even when one throws. The first error fails the test. */
export function cleanUp(t, action, phase = PHASE.peers) {
  if (!cleanups.has(t)) {
    cleanups.set(t, []);
    t.after(async () => {
      const errors = [];
      for (const entry of cleanups.get(t).sort((a, b) => a.phase - b.phase)) {
        try {
          await entry.action();
        } catch (error) {
          errors.push(error);
        }
      }
      if (errors.length > 0) throw errors[0];
    });
  }
  cleanups.get(t).push({ action, phase });
}

/** A new folder holding files ({name: contents}), removed after the test. */
export function tempFolder(t, files = {}) {
  const folder = mkdtempSync(join(tmpdir(), 'breakwater-'));
  cleanUp(t, () => rmSync(folder, { recursive: true, force: true }), PHASE.files);
  for (const [name, contents] of Object.entries(files)) writeFileSync(join(folder, name), contents);
  return folder;
}
