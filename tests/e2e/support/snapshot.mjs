// Compares a value with a file in tests/e2e/snapshots. UPDATE_SNAPSHOTS=1 rewrites the file.
import assert from 'node:assert/strict';
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { ROOT } from './lifetime.mjs';

/** Text is kept as NAME.txt, anything else as NAME.json. Blank what varies between runs first. */
export function assertSnapshot(name, value) {
  const isText = typeof value === 'string';
  const file = join(ROOT, 'tests/e2e/snapshots', `${name}.${isText ? 'txt' : 'json'}`);
  const text = isText ? value : `${JSON.stringify(value, null, 2)}\n`;
  if (process.env.UPDATE_SNAPSHOTS) {
    mkdirSync(dirname(file), { recursive: true });
    writeFileSync(file, text);
  }
  assert.equal(text, readFileSync(file, 'utf8'));
}
