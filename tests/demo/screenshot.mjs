// @ts-check
// make screenshot: writes docs/dashboard.png. A real daemon, whose clock libfaketime runs 60 times
// too fast, lives through an hour of calls to mocks. With a folder as argument, the whole page also
// goes there: light, dark and at phone width.
import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { launchBrowser, newPage } from '../e2e/support/browser.mjs';
import { ROOT, answer, cleanUp, delayed, failure, reset, sleep, startProxy, startUpstream, until, upstreamConfig } from '../e2e/support/index.mjs';

const SPEED = 60;
const MINUTES = 61;

/** @type {(() => unknown)[]} */
const endings = [];
const scope = { after: (/** @type {() => unknown} */ ending) => endings.push(ending) };

let began = Infinity;
const minute = () => ((performance.now() - began) * SPEED) / 60_000;

/** @typedef {(request: any, response: any) => void | Promise<void>} Step */

/** A mock that takes about this long by the daemon's clock. @param {() => [number, Step]} choose */
const mock = (choose) =>
  startUpstream(scope, /** @type {Step} */ ((request, response) => {
    const [ms, step] = choose();
    return delayed((ms * (0.7 + 0.6 * Math.random())) / SPEED, /** @type {any} */ (step))(request, response);
  }));

async function startScene() {
  const unavailable = failure(503);
  const openai = await mock(() => {
    if (minute() > 47) return [500, unavailable];
    if (minute() > 40) return [2500, Math.random() < 0.15 ? unavailable : answer()];
    return [1100, Math.random() < 0.01 ? failure(500) : answer()];
  });
  const anthropic = await mock(() => [1500, answer()]);
  const search = await mock(() => [300, minute() > 18 && minute() < 23 && Math.random() < 0.15 ? unavailable : answer()]);
  let lost = 0;
  const payments = await mock(() => [500, minute() > 55 && lost++ === 0 ? reset() : answer()]);
  const config = {
    defaults: { retry: { base_delay: '600ms', jitter: 'equal' }, breaker: { cooldown: '2m' }, timeouts: { connect: '1m' } },
    limits: { client_timeout: '1h' },
    upstreams: {
      openai: upstreamConfig('openai', openai),
      anthropic: upstreamConfig('anthropic', anthropic, { api: 'anthropic' }),
      search: upstreamConfig('search', search, { api: 'http' }),
      payments: { ...upstreamConfig('payments', payments, { api: 'http' }), operations: [{ match: 'POST /charges', name: 'charge', repeat: 'never' }] },
    },
    routes: [
      { path: '/v1', name: 'chat', to: ['openai', { upstream: 'anthropic', model: 'claude-sonnet-4-5' }] },
      { path: '/search', name: 'search', to: ['search'] },
      { path: '/payments', name: 'payments', to: ['payments'] },
    ],
  };
  // The faketime command would stand between the daemon and its signals, so it only names its library.
  const library = execFileSync('faketime', ['-m', '-f', '+0', 'printenv', 'LD_PRELOAD'], { encoding: 'utf8' }).trim();
  return startProxy(scope, config, /** @type {any} */ ({ env: { LD_PRELOAD: library, FAKETIME: `+0 x${SPEED}` } }));
}

/** @param {Awaited<ReturnType<typeof startProxy>>} proxy @param {() => boolean} goOn */
async function makeCalls(proxy, goOn) {
  /** @param {number} perMinute @param {(count: number) => Promise<unknown>} call */
  async function client(perMinute, call) {
    const calls = [];
    while (goOn()) {
      calls.push(call(calls.length));
      await sleep((60_000 / SPEED / perMinute) * (1 + 0.25 * Math.sin(minute() / 6)) * (0.4 + 1.2 * Math.random()));
    }
    await Promise.all(calls);
  }
  await Promise.all([
    client(40, (count) => proxy.call('chat', { model: 'gpt-5' }, { headers: { 'breakwater-session': `task-${count >> 3}` } })),
    client(18, () => proxy.request('/search/pages')),
    client(4, (count) => proxy.request('/payments/charges', { body: {}, headers: { 'idempotency-key': `order-${count}` } })),
  ]);
}

/** @param {string} url @param {import('playwright-core').Browser} browser @param {string | undefined} folder */
async function photograph(url, browser, folder) {
  const wide = { viewport: { width: 1280, height: 860 } };
  const views = { light: wide, dark: { ...wide, colorScheme: 'dark' }, phone: { viewport: { width: 390, height: 800 }, hasTouch: true } };
  for (const [name, options] of Object.entries(views)) {
    const page = await newPage(scope, browser, options);
    // At this speed the daemon waits a sixth of a second for a request, which a browser can miss.
    const load = () => page.goto(url).then(() => page.locator('.call').nth(2).boundingBox({ timeout: 5000 }));
    const third = await until(() => load().catch(() => null), 'the dashboard');
    const clip = { x: 0, y: 0, width: wide.viewport.width, height: third.y + third.height };
    if (name === 'light') await page.screenshot({ path: join(ROOT, 'docs/dashboard.png'), clip, fullPage: true });
    if (!folder) return;
    await page.locator('.upstream .opener').first().click();
    await page.locator('#call-search').fill('openai');
    await page.locator('.call', { hasText: /[23] attempts/ }).first().click();
    await page.locator('.waterfall').waitFor();
    await page.screenshot({ path: join(folder, `${name}.png`), fullPage: true });
  }
}

try {
  const browser = await launchBrowser();
  const proxy = await startScene();
  cleanUp(scope, () => browser.close(), 1);
  console.log(`Making an hour of calls, which takes ${(MINUTES * 60) / SPEED} s.`);
  let done = false;
  began = performance.now();
  const calling = makeCalls(proxy, () => !done);
  await sleep((MINUTES * 60_000) / SPEED);
  await photograph(/** @type {any} */ (proxy).adminUrl, browser, process.argv[2]).finally(() => {
    done = true;
    return calling;
  });
  console.log('Wrote docs/dashboard.png.');
} finally {
  for (const ending of endings) await ending();
}
