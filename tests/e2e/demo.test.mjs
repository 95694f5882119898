import { execFile } from 'node:child_process';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { ROOT, assert, test } from './support/index.mjs';

test('the demo shows a failover, the breaker opening, and the recovery', async () => {
  const demo = join(ROOT, 'tests/demo/demo.mjs');
  const { stdout } = await promisify(execFile)(process.execPath, [demo, '--fast']);
  const calls = [...stdout.matchAll(/"The (\w+) here\." .* (\d) attempts? .* breaker: (\S+)$/gm)];
  const story = calls.map(([, who, attempts, breaker]) => `${who} ${attempts} ${breaker}`).join(', ');
  assert.match(story, /^(primary 1 closed, ){3}backup 3 closed, .*backup \d open, .*primary 1 closed$/);
  assert.match(stdout, /^ +Rescued in \S+: the fallback backup answered 200 on attempt 3\.$/m);
  assert.match(stdout, new RegExp(`^All ${calls.length} calls were answered`, 'm'));
});
