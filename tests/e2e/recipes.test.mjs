// The recipes of docs/recipes.md, as they stand there, against the page's own config.
import { execFile, spawnSync } from 'node:child_process';
import { promisify } from 'node:util';
import { TEXT, answer, assert, failure, startProxy, startUpstream, tempFolder, test } from './support/index.mjs';
import { aimedAt, blocksOf, dummyVariables, withMocks } from './support/manual.mjs';
import { NEEDS_NODE_20, result, server, text } from './support/mcp.mjs';

const { PYTHON } = process.env;
const blocks = blocksOf('docs/recipes.md');
const config = blocks.find(({ language }) => language === 'yaml').code;

// In this process, so that each SDK is loaded once.
async function runNode(_t, code) {
  const body = code.replace(/^import (.*) from (.*);$/gm, 'const $1 = await load($2);');
  const printed = [];
  const recipe = new runNode.constructor('load', 'console', body);
  await recipe((name) => import(name), { log: (...values) => printed.push(...values) });
  return printed.join(' ');
}

async function runPython(t, code) {
  const quiet = { OTEL_SDK_DISABLED: 'true', CREWAI_DISABLE_TELEMETRY: 'true', LANGSMITH_TRACING: 'false' };
  const env = { PATH: process.env.PATH, HOME: tempFolder(t), ...quiet };
  return (await promisify(execFile)(PYTHON, ['-c', code], { env })).stdout.trim();
}

function whyNotPython(code) {
  if (!PYTHON) return 'PYTHON is not set';
  const modules = [...code.matchAll(/^(?:from|import) ([\w.]+)/gm)].map(([, name]) => name.split('.')[0]);
  const probe = 'import importlib.util, sys; print(*{m for m in sys.argv[1:] if not importlib.util.find_spec(m)})';
  const { status, stdout, error } = spawnSync(PYTHON, ['-c', probe, ...modules], { encoding: 'utf8' });
  assert.equal(status, 0, `PYTHON does not run: ${error}`);
  return stdout.trim() && `PYTHON lacks ${stdout.trim()}`;
}

const LANGUAGES = {
  js: { run: runNode, whyNot: (code) => code.includes('@modelcontextprotocol') && NEEDS_NODE_20 },
  python: { run: runPython, whyNot: whyNotPython },
};

/** One mock stands for every upstream, so its script says how the first and later attempts go. */
async function start(t) {
  const mock = await startUpstream(t);
  const { url } = mock;
  const places = { openai: { url }, anthropic: { url }, gemini: { url }, billing: { url, origin: 'https://billing.example.com' } };
  return { mock, proxy: await startProxy(t, await withMocks(t, config, places), { env: dummyVariables(config) }) };
}

const billing = (steps) =>
  server({ get_invoice: steps }, { tools: [{ name: 'get_invoice', annotations: { readOnlyHint: true } }] });

for (const { heading, language, code } of blocks.filter((block) => block.language in LANGUAGES)) {
  const { run, whyNot } = LANGUAGES[language];
  const isMcp = heading === 'MCP clients';

  test(`${heading}, ${language}: is rescued, and adds no retries of its own`, { skip: whyNot(code) || false }, async (t) => {
    const { mock, proxy } = await start(t);
    const recipe = aimedAt(proxy, code);
    assert.notEqual(recipe, code);

    mock.script(isMcp ? billing([failure(503), result(text(TEXT))]) : [failure(503), answer()]);
    assert.equal(await run(t, recipe), code.includes('breakwater-degraded') ? `${TEXT} fallback` : TEXT);
    const rescued = await proxy.waitForLog({ event: 'call', outcome: 'rescued' });
    assert.deepEqual([rescued.session, rescued.step], ['task-17', code.includes('Breakwater-Step') ? '1' : undefined]);

    mock.script(isMcp ? billing(failure(503)) : failure(503));
    if (isMcp) assert.match(await run(t, recipe), /billing: 503/);
    else await assert.rejects(run(t, recipe), /No upstream could answer/);
    await proxy.waitForLog({ event: 'call', outcome: 'failed' });
    assert.equal(await proxy.metric('requests_total', { outcome: 'failed' }), 1);
  });
}
