// The agent and the config of docs/research-agent.md, on a day when each of its services fails.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { ROOT, assert, keyOf, parseJson, reply, startProxy, startUpstream, test } from './support/index.mjs';
import { research } from '../demo/research-agent.mjs';
import { textsOf } from './support/strict/loops.mjs';
import { startProvider } from './support/strict/provider.mjs';

const HEADLINE = 'Tidal plant opens';
const FINDING = 'Tides are predictable';
const HINT_MS = 200;

const call = (name, input) => ({ name, arguments: JSON.stringify(input) });

/** Looks things up, writes a report from what it was told, and botches the first call to save it. */
function researcher(seen) {
  const [search, news, saved] = textsOf(seen, 'result').map(parseJson);
  if (!search) return { calls: [call('search', { query: 'tidal power' }), call('headlines', { topic: 'tides' })] };
  const caveat = news._breakwater ? ' (old news)' : '';
  const report = { slug: 'tidal-power', text: `${search.results[0]}. ${news.headlines[0]}${caveat}.` };
  if (!saved) return { text: 'Saving.', calls: [call('save_report', { ...report, sources: 'search, news' })] };
  if (saved.faults) return { calls: [call('save_report', { ...report, sources: ['search', 'news'] })] };
  return { text: `Saved as report ${saved.id}.` };
}

test('a research agent finishes, with one report saved', async (t) => {
  const openai = await startProvider(t, 'openai', 'chat', researcher);
  const search = await startUpstream(t, [
    reply(429, { error: 'Slow down.' }, { 'retry-after': HINT_MS / 1000 }),
    reply(200, { results: [FINDING] }),
  ]);
  const news = await startUpstream(t, reply(200, { headlines: [HEADLINE] }));
  const archive = [];
  const reports = await startUpstream(t, (request, response) => {
    // A save takes effect, and is never answered.
    if (request.method === 'POST') return archive.push({ id: archive.length + 1, ...request.json });
    const slug = new URLSearchParams(request.query).get('slug');
    return reply(200, { data: archive.filter((report) => report.slug === slug) })(request, response);
  });

  const config = readFileSync(join(ROOT, 'conf/examples/research-agent.yaml'), 'utf8')
    .replace(/https:\/\/(\w+)\.example\.com/g, (_, name) => ({ search, news, reports })[name].url)
    .replace('  openai:\n', `  openai:\n    url: ${openai.url}/v1\n`)
    .replace('response: 10s', 'response: 1500ms')
    .replace('settle: 2s', 'settle: 50ms');
  assert.ok(config.includes(openai.url) && !config.includes('https:'), 'an upstream has no mock');
  const proxy = await startProxy(t, config, { env: { OPENAI_API_KEY: keyOf('openai'), SEARCH_API_KEY: 'dummy-search' } });

  // Some earlier task has read the news.
  assert.equal((await proxy.request('/news/headlines?topic=tides')).status, 200);
  await news.stop();

  assert.equal(await research('tidal power', { breakwater: proxy.url, session: 'task-1' }), 'Saved as report 1.');
  assert.deepEqual(archive, [
    { id: 1, slug: 'tidal-power', text: `${FINDING}. ${HEADLINE} (old news).`, sources: ['search', 'news'] },
  ]);
  assert.ok(search.requests[1].at - search.requests[0].at >= HINT_MS - 2);
  assert.deepEqual(openai.refusals, []);

  const calls = () => proxy.logs.filter(({ event, session }) => event === 'call' && session === 'task-1');
  await proxy.waitForLog(() => calls().length === 6);
  assert.deepEqual(calls().map(({ route, outcome, degraded = [] }) => [route, outcome, ...degraded].join(' ')).sort(), [
    '/archive rescued verified',
    '/news rescued stale',
    '/search rescued',
    '/v1 ok',
    '/v1 ok',
    '/v1 rescued repaired',
  ]);
});
