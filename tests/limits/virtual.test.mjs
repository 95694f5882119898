// The limits that real sockets and real time cannot afford: the programs in virtual/, under a cap on
// memory and time.
import { spawnSync } from 'node:child_process';
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { assert, test } from '../e2e/support/index.mjs';
import { capped } from './support/capped.mjs';

for (const file of readdirSync(new URL('virtual', import.meta.url)).filter((name) => name.endsWith('_test.c'))) {
  const program = join(process.env.LIMITS_BUILD, 'virtual', file.slice(0, -2));
  test(file, { timeout: 600_000 }, (t) => {
    const { wrapper: [command, ...options], env } = capped({ cpu: 30 });
    const { status, signal, stdout, stderr } = spawnSync(command, [...options, program], { env: { ...process.env, ...env }, encoding: 'utf8' });
    assert.equal(status ?? signal, 0, stdout + stderr);
    t.diagnostic(`${stdout.match(/ OK \]/g).length} limits`);
  });
}
