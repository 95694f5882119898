// The Makefile's install, uninstall and package check.
import { spawnSync } from 'node:child_process';
import { mkdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { BREAKWATER, ROOT, assert, runCli, tempFolder, test } from './support/index.mjs';

function make(args, env) {
  const options = { cwd: ROOT, encoding: 'utf8', env: { PATH: process.env.PATH, ...env } };
  return spawnSync('make', args, options);
}

/** Runs a target on the program under test, without building it again. */
function makeAsBuilt(...args) {
  const { status, stderr } = make([`BUILD=${dirname(BREAKWATER)}`, '--old-file', BREAKWATER, ...args]);
  assert.equal(status, 0, stderr);
}

for (const [prefix, etc] of [['/usr/local', '/etc'], ['/opt/bw', '/opt/bw/etc']]) {
  test(`make install with PREFIX=${prefix} and a DESTDIR, again, and uninstall`, (t) => {
    const root = join(tempFolder(t), 'a stage');
    const where = [`DESTDIR=${root}`, `PREFIX=${prefix}`];
    const program = `${prefix}/bin/breakwater`;
    const config = `${etc}/breakwater/breakwater.yaml`;
    const unit = `${prefix}/lib/systemd/system/breakwater.service`;
    const read = (path) => readFileSync(root + path, 'utf8');

    makeAsBuilt('install', ...where);
    assert.match(spawnSync(root + program, ['--version'], { encoding: 'utf8' }).stdout, /^breakwater /);
    assert.equal(read(config), readFileSync(join(ROOT, 'conf/breakwater.yaml'), 'utf8'));
    assert.ok(read(unit).includes(`\nExecStart=${program} -c ${config}\n`), read(unit));
    assert.equal(statSync(root + unit).mode & 0o777, 0o644);
    assert.equal(statSync(`${root}${etc}/breakwater/environment`).mode & 0o777, 0o600);

    writeFileSync(root + config, '# edited\n');
    makeAsBuilt('install', ...where);
    makeAsBuilt('uninstall', ...where);
    const left = spawnSync('find', ['.', '-type', 'f'], { cwd: root, encoding: 'utf8' }).stdout;
    assert.deepEqual(left.trim().split('\n').sort(), [`.${config}`, `.${etc}/breakwater/environment`]);
    assert.equal(read(config), '# edited\n');
  });
}

test('make names the packages that are missing, and compiles nothing', (t) => {
  const empty = tempFolder(t);
  const { status, stdout, stderr } = make([`BUILD=${empty}`], { PKG_CONFIG_LIBDIR: empty });
  assert.notEqual(status, 0);
  assert.match(stderr, /apt-get install .*libevent-dev libcurl4-openssl-dev libjansson-dev/);
  assert.equal(stdout, '');
});

test("the container's and the sidecar's configs pass check", async (t) => {
  const read = (name) => readFileSync(join(ROOT, 'conf/container', name), 'utf8');
  const embedded = read('sidecar.yaml').match(/breakwater\.yaml: \|\n(.*?)---/s)[1];
  for (const yaml of [read('breakwater.yaml'), embedded]) {
    const cwd = tempFolder(t, { 'c.yaml': yaml });
    mkdirSync(join(cwd, 'keys'));
    for (const name of ['openai', 'anthropic']) writeFileSync(join(cwd, 'keys', name), 'dummy\n');
    const { status, stderr } = await runCli(['check', '-c', 'c.yaml'], { cwd, env: { BREAKWATER_ADMIN_TOKEN: 'dummy' } });
    assert.deepEqual([status, stderr], [0, '']);
  }
});
