// Headless Chromium: the one that CHROMIUM names, or else the one on PATH.
import assert from 'node:assert/strict';
import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { cleanUp } from './lifetime.mjs';

const FLAGS = ['--disable-gpu', '--disable-lcd-text', '--disable-quic', '--no-first-run', '--disable-background-networking', '--disable-component-update', '--disable-sync'];

export async function launchBrowser() {
  const onPath = ['chromium', 'chromium-browser'].flatMap((name) => process.env.PATH.split(delimiter).map((folder) => join(folder, name)));
  const executablePath = process.env.CHROMIUM ?? onPath.find(existsSync);
  assert.ok(executablePath, 'There is no chromium on PATH. Install it, or set CHROMIUM.');
  const { chromium } = await import('playwright-core');
  return chromium.launch({ executablePath, args: FLAGS });
}

/**
 * A new tab, with Playwright's options for a context. The test fails if a script throws, the content
 * security policy is broken, or the page asks for anything that is not on loopback.
 */
export async function newPage(t, browser, options = {}) {
  const page = await browser.newPage(options);
  const problems = [];
  page.on('pageerror', (error) => problems.push(error.stack));
  page.on('console', (message) => /Content Security Policy|Trusted/.test(message.text()) && problems.push(message.text()));
  page.on('request', (request) => new URL(request.url()).hostname !== '127.0.0.1' && problems.push(request.url()));
  cleanUp(t, async () => {
    await page.close();
    assert.deepEqual(problems, []);
  });
  return Object.assign(page, { problems });
}
