// The test's side of countdown.h.
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { tempFolder } from '../../e2e/support/index.mjs';

export const NEVER = 2 ** 31 - 1;

export function newCountdown(t) {
  const path = join(tempFolder(t, { countdown: Buffer.alloc(12) }), 'countdown');
  const write = (...numbers) => writeFileSync(path, Int32Array.from(numbers), { flag: 'r+' });
  return {
    path,
    /** Counts from now, and refuses the requests from first to last. */
    start: (first, last = first) => write(0, first, last),
    /** Returns how many requests there were. */
    stop() {
      const count = readFileSync(path).readInt32LE(0);
      write(0, 0, 0);
      return count;
    },
  };
}

/** The numbers from 1 to count; or POINTS of them, evenly spread, if there are more. */
export function pointsUpTo(count) {
  const length = Math.min(count, Number(process.env.POINTS) || count);
  return Array.from({ length }, (_, i) => Math.ceil(((i + 0.5) * count) / length));
}
