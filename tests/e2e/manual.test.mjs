// The README and docs/: their links, configs and commands, taken from the pages as they stand.
import { execFile } from 'node:child_process';
import { existsSync, readdirSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import {
  BREAKWATER, ROOT, TEXT, answer, assert, failure, reset, runCli, startProxy, startUpstream, tempFolder, test, textOf,
} from './support/index.mjs';
import {
  PAGES, aimedAt, assertClean, blocksOf, dummyVariables, headingsIn, proseOf, read, withMocks,
} from './support/manual.mjs';

/** What the pages show and no test runs, and why. */
const NOT_RUN = [
  [/^sudo systemctl /, 'changes the machine'],
  [/^docker /, 'needs Docker and an image registry'],
  [/^gcloud /, 'needs a Google account'],
  [/^breakwater check --live -c conf\/examples\/azure/, 'calls Azure; examples.test.mjs runs that file against mocks'],
  [/^perf /, 'needs a running benchmark, and the right to profile'],
  [/^prometheus |read-token\)$/, 'stays in the foreground; prometheus.test.mjs starts it in this way'],
  [/^ANTHROPIC_BASE_URL=.* claude$/, 'needs Claude Code'],
  [/^model_provider = /, 'needs Codex'],
];

const run = promisify(execFile);
const blocks = blocksOf(...PAGES);
const blocksIn = (...languages) => blocks.filter(({ language }) => languages.includes(language));
const isExcused = (code) => NOT_RUN.some(([pattern]) => pattern.test(code));

/** Each line of a shell block, and each line after "$ " in a transcript: {page, code}. */
const commands = blocks.flatMap(({ page, language, code }) => {
  const lines = code.replace(/\\\n\s*/g, '').split('\n');
  const typed = language === 'sh' ? lines : lines.filter((line) => line.startsWith('$ ')).map((line) => line.slice(2));
  return typed.map((line) => ({ page, code: line.replace(/(^|\s+)# .*/, '') })).filter((command) => command.code);
});

/** What stands between backticks in the prose: {page, code}. */
const spans = PAGES.flatMap((page) => [...proseOf(page).matchAll(/`([^`]+)`/g)].map(([, code]) => ({ page, code: code.replace('\n', ' ') })));

const MAKE = /^(?:\w+=\S+ )*make\b/;
const EXPORT = /^export (\w+)=(\S+)$/;

test('every block is of a kind that is tested, and every excuse is still needed', () => {
  const output = ['', 'text', 'console'];
  for (const { page, language, code } of blocks) {
    const isRecipe = page === 'docs/recipes.md' && ['js', 'python'].includes(language);
    const tested = ['yaml', 'json', 'sh', 'promql', ...output].includes(language) || (page === 'docs/development.md' && language === 'js');
    assert.ok(tested || isRecipe || isExcused(code), `${page}: nothing runs this ${language}:\n${code}`);
  }
  for (const [pattern] of NOT_RUN) assert.ok([...commands, ...blocks].some(({ code }) => pattern.test(code)), String(pattern));
});

/** As GitHub makes them. */
function anchorsOf(page) {
  const slugs = headingsIn(proseOf(page)).map((heading) => heading.toLowerCase().replace(/[^\p{L}\p{N} _-]/gu, '').replaceAll(' ', '-'));
  return slugs.map((slug, at) => {
    const earlier = slugs.slice(0, at).filter((other) => other === slug).length;
    return earlier ? `${slug}-${earlier}` : slug;
  });
}

test('every link and anchor resolves, and the README lists every page', () => {
  const broken = [];
  for (const page of PAGES) {
    for (const [, link] of proseOf(page).matchAll(/\]\((?!https?:)([^)]+)\)/g)) {
      const [file, anchor] = link.split('#');
      const target = file ? join(dirname(page), file) : page;
      if (!existsSync(join(ROOT, target)) || (anchor && !anchorsOf(target).includes(anchor))) broken.push(`${page}: ${link}`);
    }
  }
  assert.deepEqual(broken, []);
  const [, table] = read('README.md').split('\n## Manual\n');
  assert.deepEqual(PAGES.slice(1).filter((page) => !table.includes(`(${page})`)), []);
});

test('every source file that the pages name exists', () => {
  const paths = spans.filter(({ code }) => /^([\w.]+\/)+[a-z_.-]+\.(c|h|m?js|ya?ml|json)$/.test(code));
  const exists = ({ code }) => ['', 'src', 'tests', 'tests/e2e', 'tests/limits'].some((folder) => existsSync(join(ROOT, folder, code)));
  assert.deepEqual(paths.filter((path) => !exists(path)), []);
});

test('every test that reliability.md names is in the file that it links', async () => {
  const { PARTS } = await import('../bench/parts.mjs');
  const holds = {
    e2e: (file, name) => ["'", '"', '`'].some((quote) => read(file).includes(`test(${quote}${name}${quote},`)),
    unit: (file, name) => read(file).includes(`TEST(${name})`),
    simulation: (file, name) => new RegExp(`REQUIRE\\([^;]*,\\s+"${name}",`).test(read(file)),
    fuzz: (file, name) => file.endsWith(`/${name}_fuzz.c`),
    bench: (_, name) => name in PARTS,
  };
  const isHeld = (citation) => {
    const [, file, kind, name] = citation.match(/^\[[\w-]+\]\(\.\.\/(tests\/(\w+)\/[^)]+)\) `([^`]+)`$/) ?? [];
    return file && existsSync(join(ROOT, file)) && holds[kind]?.(file, name);
  };
  const rows = [...read('docs/reliability.md').matchAll(/^\| (?!Claim |--- ).*\| (.*) \|$/gm)];
  assert.notEqual(rows.length, 0);
  assert.deepEqual(rows.flatMap(([, cell]) => cell.split('<br>')).filter((citation) => !isHeld(citation)), []);
});

test('every config passes check with no warning', async (t) => {
  for (const { code } of blocksIn('yaml')) await assertClean(t, code);
});

test('every sample of JSON parses', () => {
  for (const { page, code } of blocksIn('json')) assert.doesNotThrow(() => JSON.parse(code), `${page}:\n${code}`);
});

test('promtool accepts every query', async (t) => {
  const queries = blocksIn('promql').flatMap(({ code }) => code.split('\n\n'));
  const rules = queries.map((expr, at) => ({ record: `query:${at}`, expr }));
  const cwd = tempFolder(t, { 'rules.yml': JSON.stringify({ groups: [{ name: 'manual', rules }] }) });
  await run('promtool', ['check', 'rules', 'rules.yml'], { cwd });
});

// Running them would run the suite within itself.
test('every make command names a target, tests and benchmarks that exist', async () => {
  const makefile = ['Makefile', ...read('Makefile').match(/tests\S+\.mk/g)].map(read).join('');
  const filesIn = (folder) => readdirSync(join(ROOT, 'tests', folder));
  const { PARTS } = await import('../bench/parts.mjs');
  const isFile = (folder, suffix) => (glob) => filesIn(folder).some((name) => name.match(`^${glob.replace('*', '.*')}${suffix}$`));
  const exists = {
    E2E: isFile('e2e', '.test.mjs'),
    UNIT: isFile('unit', '_test.c'),
    BENCH: (word) => (word.startsWith('--') ? read('tests/bench/run.mjs').includes(` ${word} `) : word in PARTS),
  };
  for (const { page, code } of [...commands, ...spans].filter((command) => MAKE.test(command.code))) {
    const [, target = 'all'] = code.match(/make(?: ([a-z][\w-]*))?/);
    assert.match(makefile, new RegExp(`^(\\S+ )*${target}( \\S+)*:`, 'm'), `${page}: ${code}`);
    for (const [, name, quoted, bare] of code.matchAll(/\b(E2E|UNIT|BENCH)=(?:"(.*?)"|(\S+))/g)) {
      for (const word of (quoted ?? bare).replace(/(--\S+) \S+/g, '$1').split(' ')) assert.ok(exists[name](word), `${page}: ${code}`);
    }
  }
});

test('the sample test in development.md passes', async () => {
  const [{ code }] = blocksOf('docs/development.md').filter(({ language }) => language === 'js');
  const env = { ...process.env, BREAKWATER, NODE_TEST_CONTEXT: undefined };
  const { stdout } = await run(process.execPath, ['--input-type=module', '-e', code], { cwd: join(ROOT, 'tests/e2e'), env });
  assert.match(stdout, /pass 1\n/);
});

async function assertBothSdksServed(proxy, openaiUrl, anthropicUrl) {
  const base = (url) => aimedAt(proxy, url).replace(proxy.url, '');
  const messages = [{ role: 'user', content: 'Say hello.' }];
  const [openai, anthropic] = [await proxy.openai({}, base(openaiUrl)), await proxy.anthropic({}, base(anthropicUrl))];
  assert.equal(textOf(await openai.chat.completions.create({ model: 'gpt-5', messages })), TEXT);
  assert.equal(textOf(await anthropic.messages.create({ model: 'claude-sonnet-5', messages, max_tokens: 64 })), TEXT);
}

test("the README's base URLs work: with no routes, and with its config when either provider is down", async (t) => {
  const mocks = { openai: await startUpstream(t), anthropic: await startUpstream(t) };
  const [keyless, failover] = blocksOf('README.md')
    .map(({ code }) => code.split('\n').map((line) => line.match(EXPORT)?.slice(1)).filter(Boolean))
    .filter((variables) => variables.length > 0)
    .map(Object.fromEntries);
  const plain = await startProxy(t, await withMocks(t, 'upstreams:\n  openai:\n  anthropic:\n', mocks));
  await assertBothSdksServed(plain, keyless.OPENAI_BASE_URL, keyless.ANTHROPIC_BASE_URL);

  const { code } = blocksOf('README.md').find(({ language }) => language === 'yaml');
  const proxy = await startProxy(t, await withMocks(t, code, mocks), { env: dummyVariables(code) });
  for (const down of Object.values(mocks)) {
    down.script(failure(503));
    await assertBothSdksServed(proxy, failover.OPENAI_BASE_URL, failover.ANTHROPIC_BASE_URL);
    down.script(answer());
  }
});

/**
 * A daemon with what the pages' commands refer to: upstreams, a call, an open session and an open
 * escalation. Resolves to a function that types a command, with real ids in place of the page's.
 */
async function startShell(t) {
  const [model, billing] = [await startUpstream(t), await startUpstream(t, [reset(), answer()])];
  const config = {
    admin: { faults: true },
    upstreams: {
      openai: { url: `${model.url}/v1`, key: 'dummy' },
      anthropic: { url: model.url, key: 'dummy' },
      billing: { url: billing.url, api: 'http' },
    },
    routes: [
      { name: 'chat', path: '/v1', to: [{ upstream: 'openai', model: 'gpt-5' }, { upstream: 'anthropic', model: 'claude-sonnet-5' }] },
      { path: '/billing', to: ['billing'] },
    ],
    defaults: { retry: { base_delay: '1ms' } },
  };
  const proxy = await startProxy(t, config);
  const { id } = await proxy.call('chat', {}, { headers: { 'breakwater-session': 'task-17' } });
  await proxy.timeline(id);
  const lost = await proxy.request('/billing/invoices', { body: {}, headers: { 'idempotency-key': 'lost' } });
  const escalation = lost.json.error.escalation.id;
  const admin = new URL(proxy.adminUrl).host;
  const file = join(tempFolder(t, { 'breakwater.yaml': JSON.stringify({ ...config, admin: { listen: admin } }) }), 'breakwater.yaml');

  return async (typed) => {
    const code = aimedAt(proxy, typed)
      .replace(/ why \w+/, ` why ${id}`)
      .replace(/ resolve \w+/, ` resolve ${escalation}`)
      .replace('RESOLUTION', 'executed')
      .replace('/upstreams/NAME/', '/upstreams/openai/')
      .replace(/ drill (ROUTE|gpt)/, ' drill chat');
    const [program, ...words] = code.replace(/ -c (breakwater\.yaml|FILE)/, '').split(/ +/);
    if (/^(build\/)?breakwater$/.test(program)) {
      // Always this file, so that no command goes to a default port or to a real provider.
      assert.ok(!words.includes('-c'), 'it names a file of its own');
      const { status, stdout, stderr } = await runCli([...words, '-c', file]);
      assert.equal(status, 0, stdout + stderr);
      return;
    }
    assert.match(code, /^(curl|sqlite3) /, 'run it here, or add it to NOT_RUN');
    if (program === 'curl') assert.notEqual(code, typed, 'it is not aimed at Breakwater');
    const strict = 'set -eo pipefail; curl() { command curl --silent --show-error --fail-with-body "$@"; }';
    await run('bash', ['-c', `${strict}; ${code}`], { cwd: proxy.stateDirectory, env: { PATH: process.env.PATH } });
  };
}

async function assertAllSucceed(t, lines) {
  const type = await startShell(t);
  for (const line of lines) await type(line).catch((error) => assert.fail(`${line}\n${error.message}${error.stdout ?? ''}`));
}

const runnable = commands.filter(({ code }) => !MAKE.test(code) && !EXPORT.test(code) && !isExcused(code));
for (const page of new Set(runnable.map((command) => command.page))) {
  test(`the commands in ${page} succeed, in their order`, (t) =>
    assertAllSucceed(t, runnable.filter((command) => command.page === page).map(({ code }) => code)));
}

test('so do those in the prose, such as the runbooks', (t) => {
  const onlyNamed = /^breakwater (why|drill)$/;
  const lines = spans.map(({ code }) => code).filter((code) => /^(breakwater|curl) /.test(code) && !onlyNamed.test(code));
  return assertAllSucceed(t, new Set(lines));
});
