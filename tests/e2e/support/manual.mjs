// The manual's pages, taken apart so that tests can run what they show.
import assert from 'node:assert/strict';
import { readFileSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { certificates } from './certificates.mjs';
import { ROOT, tempFolder } from './lifetime.mjs';
import { runCli } from './proxy.mjs';

export const read = (path) => readFileSync(join(ROOT, path), 'utf8');

export const PAGES = [
  'README.md',
  ...readdirSync(join(ROOT, 'docs')).filter((name) => name.endsWith('.md')).map((name) => `docs/${name}`),
];

const FENCED = /^ *```(.*)\n([^]*?)^ *```$/gm;
const HEADING = /^#+ (.*)$/gm;

/** A page with its fenced blocks blanked, so that every offset stays. */
export const proseOf = (page) => read(page).replace(FENCED, (block) => block.replace(/./g, ' '));

export const headingsIn = (prose) => [...prose.matchAll(HEADING)].map(([, heading]) => heading);

/** The fenced blocks of these pages: {page, heading, language, code}. */
export function blocksOf(...pages) {
  return pages.flatMap((page) => {
    const prose = proseOf(page);
    return [...read(page).matchAll(FENCED)].map(({ 1: language, 2: code, index }) => {
      return { page, heading: headingsIn(prose.slice(0, index)).at(-1), language, code };
    });
  });
}

/** The files that example configs name. */
export function filesBeside() {
  const { ca, server, client } = certificates();
  return {
    'vertex-token': 'dummy-token\n',
    'crm-token': 'dummy-token\n',
    'billing-token': 'dummy-token\n',
    'company-ca.pem': readFileSync(ca),
    'server.pem': readFileSync(server.cert),
    'server.key': readFileSync(server.key),
    'client.pem': readFileSync(client.cert),
    'client.key': readFileSync(client.key),
  };
}

/** A value for each variable that a config needs. */
export function dummyVariables(yaml) {
  const names = [...yaml.matchAll(/\$\{(\w+)\}/g)].map(([, name]) => name);
  return Object.fromEntries(names.map((name) => [name, name.endsWith('_URL') ? 'https://example.com/x' : `dummy-${name}`]));
}

/** `check` must pass it with no warning. Resolves to what it printed. */
export async function assertClean(t, yaml, env = dummyVariables(yaml)) {
  const cwd = tempFolder(t, { ...filesBeside(), 'example.yaml': yaml });
  const { status, stdout, stderr } = await runCli(['check', '-c', 'example.yaml'], { cwd, env });
  assert.deepEqual([status, stderr], [0, ''], `${yaml}\n${stderr}`);
  return stdout;
}

/**
 * A config with mocks for its hosts, and no waits. places has {name: {url}} for a preset, and
 * {name: {url, origin}} for an upstream that has that origin in the file. None may be left out.
 */
export async function withMocks(t, original, places, env = dummyVariables(original)) {
  const basePaths = { openai: '/v1', ollama: '/v1', anthropic: '', gemini: '' };
  let yaml = original;
  for (const [upstream, { url, origin }] of Object.entries(places)) {
    const heading = `\n  ${upstream}:\n`;
    yaml = origin
      ? yaml.replace(`url: ${origin}`, `url: ${url}`)
      : yaml.replace(heading, `${heading}    url: ${url}${basePaths[upstream]}\n`);
  }
  yaml += 'defaults: {retry: {base_delay: 1ms, failover_wait: 0s}}\nworkers: 1\n';
  const ours = Object.values(places).map(({ url }) => url);
  for (const [, origin] of (await assertClean(t, yaml, env)).matchAll(/ at (\w+:\/\/[^/,]+)/g)) {
    assert.ok(ours.includes(origin), `${origin} has no mock`);
  }
  return yaml;
}

/** Text with a daemon's own ports in place of the default ones. */
export function aimedAt(proxy, text) {
  return text
    .replace(/(127\.0\.0\.1|localhost):8400/g, new URL(proxy.url).host)
    .replace(/(127\.0\.0\.1|localhost):8401/g, new URL(proxy.adminUrl).host);
}
