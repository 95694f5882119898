// The Debian package that `make deb` built, unpacked in a folder of the test's own.
import { spawnSync } from 'node:child_process';
import { mkdtempSync, readFileSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

const FOLDER = process.env.PACKAGE_FOLDER;
const built = (ending) => join(FOLDER, readdirSync(FOLDER).find((name) => /^breakwater_/.test(name) && name.endsWith(ending)));
const root = mkdtempSync(join(tmpdir(), 'breakwater-package-'));
process.on('exit', () => rmSync(root, { recursive: true }));
process.env.BREAKWATER = join(root, 'usr/bin/breakwater');
const { BREAKWATER, assert, startProxy, startUpstream, tempFolder, test } = await import('../e2e/support/index.mjs');

/** Its output, once it has succeeded with nothing on standard error. */
function run(program, args, env = {}) {
  const options = { encoding: 'utf8', cwd: root, env: { PATH: process.env.PATH, LC_ALL: 'C.UTF-8', ...env } };
  const { status, stdout, stderr, error } = spawnSync(program, args, options);
  assert.ifError(error);
  assert.deepEqual([status, stderr.replace(/^running with root privileges.*\n/, '')], [0, ''], stdout + stderr);
  return stdout;
}

run('dpkg-deb', ['--raw-extract', built('.deb'), root]);
const read = (path) => readFileSync(join(root, path), 'utf8');
const help = run(BREAKWATER, ['--help']);
const commands = [...new Set(help.match(/(?<=^ {2}breakwater )[a-z]+/gm))];
const flags = [...new Set(help.match(/--[a-z]+/g))];

test('lintian has no error and no warning', () => {
  run('lintian', ['--fail-on', 'error,warning', built('.changes')]);
});

test("it has the program's version, and an upgrade keeps the operator's files", () => {
  assert.equal(run(BREAKWATER, ['--version']), `breakwater ${run('dpkg-deb', ['--field', built('.deb'), 'Version'])}`);
  assert.equal(read('DEBIAN/conffiles'), '/etc/breakwater/breakwater.yaml\n/etc/breakwater/environment\n');
});

test('only removal stops the socket, so that an upgrade refuses no connection', () => {
  const stopsSocket = (name) => /deb-systemd-invoke .*breakwater\.socket/.test(read(`DEBIAN/${name}`));
  assert.deepEqual(readdirSync(join(root, 'DEBIAN')).filter(stopsSocket), ['prerm']);
});

test('its config is valid before any key is set, and its program proxies a call', async (t) => {
  run(BREAKWATER, ['check', '-c', 'etc/breakwater/breakwater.yaml'], { STATE_DIRECTORY: tempFolder(t) });
  const upstream = await startUpstream(t);
  const upstreams = { main: { url: upstream.url, api: 'openai' } };
  const proxy = await startProxy(t, { upstreams, routes: [{ path: '/v1', to: ['main'] }] }, { cwd: root });
  assert.equal((await proxy.call()).status, 200);
  assert.equal(upstream.requests.length, 1);
  assert.match(await (await fetch(proxy.adminUrl)).text(), /<title>Breakwater/);
});

test('systemd accepts the units, and rates the exposure 2.0 or better', (t) => {
  const folder = tempFolder(t);
  const units = ['breakwater.service', 'breakwater.socket'].map((name) => {
    writeFileSync(join(folder, name), read(`lib/systemd/system/${name}`).replaceAll('=/usr/bin/breakwater', `=${BREAKWATER}`));
    return join(folder, name);
  });
  run('systemd-analyze', ['verify', ...units], { MANPATH: join(root, 'usr/share/man') });
  const report = run('systemd-analyze', ['security', '--offline=true', '--threshold=20', units[0]]);
  t.diagnostic(report.trim().split('\n').at(-1));
});

test('the man page and both completions know every command and flag', () => {
  assert.ok(commands.includes('check') && flags.includes('--config'), help);
  const page = run('man', ['--warnings', 'breakwater'], { MANPATH: join(root, 'usr/share/man') });
  const zsh = 'usr/share/zsh/vendor-completions/_breakwater';
  run('zsh', ['-n', zsh]);
  const offered = ['', ...commands].flatMap((command) => complete(`${command} `.trimStart()));
  for (const word of [...commands, ...flags]) {
    assert.match(page, new RegExp(`^ {7}(-., )?${word}\\b`, 'm'));
    assert.ok(read(zsh).includes(word), word);
  }
  assert.deepEqual([...new Set(offered)].sort(), [...commands, ...flags, 'resolve'].sort());
});

/** What bash offers at the end of `breakwater LINE`. */
function complete(line) {
  const script = 'source "$0"; COMP_WORDS=(breakwater "$@"); COMP_CWORD=$#; _breakwater; echo "${COMPREPLY[@]}"';
  const file = 'usr/share/bash-completion/completions/breakwater';
  return run('bash', ['--norc', '-c', script, file, ...line.split(' ')]).split(/\s/).filter(Boolean);
}

test('bash completes what may come next', () => {
  assert.deepEqual(complete('st'), ['status']);
  assert.deepEqual(complete('-c x.yaml check --l'), ['--live']);
  assert.deepEqual(complete('escalations resolve esc_1 n'), ['not_executed']);
  assert.deepEqual(complete('status --admin '), []);
});
