// The dashboard in headless Chromium, against the real daemon.
import { after } from 'node:test';
import { launchBrowser, newPage } from './support/browser.mjs';
import { answer, assert, failure, hang, reserveAddress, reset, startChain, startProxy, startUpstream, test, until, upstreamConfig } from './support/index.mjs';

const BRITTLE = { failures: 1, cooldown: '1h' };

let launching;
after(async () => (await launching)?.close());

async function visit(t, proxy, options) {
  const page = await newPage(t, await (launching ??= launchBrowser()), options);
  await page.goto(proxy.adminUrl);
  return page;
}

/** As when the reader comes back to the tab, which saves waiting for the next round. */
const refresh = (page) => page.evaluate(() => document.dispatchEvent(new Event('visibilitychange')));

const texts = (page, selector) => page.$$eval(selector, (all) => all.filter((each) => each.checkVisibility()).map((each) => each.textContent));

async function sees(page, selector, pattern) {
  const text = async () => (await texts(page, selector)).join('\n');
  await until(async () => pattern.test(await text()), selector).catch(async () => assert.match(await text(), pattern));
}

async function press(page, selector) {
  await page.focus(selector);
  await page.keyboard.press('Enter');
}

const focused = (page) => page.evaluate(() => document.activeElement.getAttribute('aria-label') ?? document.activeElement.textContent);
const overflows = (page) => page.evaluate(() => document.documentElement.scrollWidth > document.documentElement.clientWidth);
const finished = async (proxy, calling) => proxy.timeline((await calling).id);

test('an outage is followed and steered from the keyboard', async (t) => {
  const config = { listen: await reserveAddress(t), admin: { listen: await reserveAddress(t) } };
  const options = { retry: { attempts: 1 }, breaker: BRITTLE, config };
  const { proxy, main } = await startChain(t, { main: [answer(), failure(503)], spare: answer() }, options);
  await finished(proxy, proxy.call());
  const page = await visit(t, proxy);
  await sees(page, 'h1', /^No upstream is down. 0 calls rescued since the start.$/);

  await finished(proxy, proxy.call());
  await sees(page, 'h1', /^main is down. spare is serving instead. 1 call rescued since the start.$/);
  assert.match(await page.title(), /^main is down/);
  await sees(page, '[data-key=main]', /DownBreaker open for .*next trial in \d+.min.*Attempts 2.*Errors 1 50%/);

  await press(page, '[data-key=main] .opener');
  await sees(page, '[data-key=main] .details', /Latest failureunavailable \(503/);
  await press(page, '.call');
  await sees(page, '.waterfall', /Attempt 1 main.*unavailable \(503.*Attempt 2 spare.*answered \(200\) · fallback/);

  // New calls disturb neither what is open, nor the focus, nor selected text.
  await page.evaluate(() => getSelection().selectAllChildren(document.querySelector('#call-list dd')));
  const selection = () => page.evaluate(() => String(getSelection()));
  const before = [await focused(page), await selection(), await texts(page, '#call-list')];
  await finished(proxy, proxy.call());
  await refresh(page);
  await sees(page, '#calls-held', /Show newer calls/);
  assert.deepEqual([await focused(page), await selection(), await texts(page, '#call-list')], before);
  await press(page, '#calls-held button');
  assert.deepEqual([(await texts(page, '.call')).length, (await texts(page, '.details')).length], [2, 2]);

  await press(page, '[aria-label="Take out spare"]');
  await sees(page, '#confirm', /Calls on route main will fail/);
  assert.equal(await focused(page), 'Cancel');
  await page.keyboard.press('Tab');
  await page.keyboard.press('Enter');
  await sees(page, 'h1', /main is down. spare is taken out. Route main has no working target/);
  await until(async () => (await focused(page)) === 'Put back spare');
  assert.equal((await proxy.call()).status, 503);

  main.script(answer());
  await press(page, '[data-key=main] .details [data-action=enable]');
  await press(page, '#confirm-yes');
  await until(async () => (await proxy.breaker('main')) === 'closed');

  await proxy.stop();
  await refresh(page);
  await sees(page, '#situation', /Breakwater is unreachable.*What follows is from \d\d:/s);
  await sees(page, '#freshness', /^Not live$/);
  await proxy.restart();
  await refresh(page);
  await sees(page, 'h1', /^No upstream is down. No calls since the start.$/);
});

test('on a phone: the token, an escalation, and hostile text that stays text', async (t) => {
  const hostile = '"><img src=x onerror=alert(1)><style>*{display:none}</style>';
  const model = await startUpstream(t, failure(503, { code: hostile, type: hostile, message: hostile }));
  const bank = await startUpstream(t, reset());
  const admin = { token: 'dummy-admin-token', read_token: 'dummy-read-token' };
  const proxy = await startProxy(t, {
    admin,
    defaults: { retry: { attempts: 1 }, breaker: BRITTLE },
    upstreams: { model: upstreamConfig('model', model), bank: upstreamConfig('bank', bank, { api: 'http' }) },
    routes: [{ path: '/v1', to: ['model'] }, { path: '/bank', to: ['bank'] }],
  });
  const headers = { 'breakwater-session': hostile, 'breakwater-step': 'w'.repeat(128) };
  await finished(proxy, proxy.request('/bank/pay', { body: {}, headers: { ...headers, 'idempotency-key': hostile } }));
  await finished(proxy, proxy.call('chat', { model: '__proto__' }));
  await finished(proxy, proxy.call('chat', { model: `${hostile}\u202e` }, { headers }));

  const page = await visit(t, proxy, { viewport: { width: 340, height: 700 }, colorScheme: 'dark' });
  async function signIn(token) {
    await sees(page, 'h1', /^This admin port needs a token$/);
    await page.keyboard.insertText(token);
    await page.keyboard.press('Enter');
  }
  await signIn('wröng ☃');
  await sees(page, '#token-problem', /refused that token/);
  await signIn(` Bearer ${admin.read_token} `);
  await sees(page, '#escalations', /may or may not have taken effect/);
  assert.deepEqual(await texts(page, '#board button:disabled'), ['It happened', 'It did not happen', 'Dismiss', 'Take out', 'Take out']);
  assert.deepEqual([await texts(page, '[aria-label=Models] .opener strong'), await texts(page, '[aria-label=Tools] .opener strong')], [['model'], ['bank']]);

  await press(page, '[aria-label=Models] .opener');
  await press(page, '.call');
  await sees(page, '.waterfall', /Attempt 1/);
  for (const place of ['#escalations', '.standing', 'table', '.call', '.waterfall'])
    assert.ok((await texts(page, place)).join().includes(hostile), place);
  assert.doesNotMatch(await page.textContent('body'), /\u202e/);
  assert.equal(await page.locator('main img, style').count(), 0);
  assert.equal(await overflows(page), false);
  assert.equal(await page.evaluate(() => getComputedStyle(document.body).backgroundColor), 'rgb(15, 18, 23)');

  await press(page, '#sign-out');
  await signIn(admin.token);
  await sees(page, '#escalations button:enabled', /It happened/);
  await press(page, '[data-value$=" not_executed"]');
  await sees(page, '#confirm', /happens twice/);
  await press(page, '#confirm-yes');
  await proxy.waitForLog({ event: 'escalation', state: 'not_executed' });
  await sees(page, '#escalations', /^$/);

  // The policy is in force, and a breach of it would have been noticed.
  assert.deepEqual(page.problems, []);
  await assert.rejects(page.evaluate(() => (document.body.innerHTML = '<p>')), /TrustedHTML/);
  await page.evaluate(() => document.body.setAttribute('style', 'display: none'));
  await until(() => page.problems.length === 2);
  page.problems.length = 0;
});

test('among 500 upstreams the trouble comes first; any step has a bar', async (t) => {
  const [stuck, spare] = [await startUpstream(t, hang()), await startUpstream(t)];
  const upstreams = Object.fromEntries(Array.from({ length: 500 }, (_, i) => [`u${i}`, upstreamConfig('u', i === 0 ? stuck : spare)]));
  const proxy = await startProxy(t, { upstreams, routes: [{ path: '/v1', to: ['u0', 'u1'], hedge: '20ms' }] });
  const call = await finished(proxy, proxy.call());
  await proxy.admin('/upstreams/u499/disable', { method: 'POST' });

  const page = await visit(t, proxy);
  await sees(page, '#upstreams .heading', /1 taken out · 2 healthy · 497 idle/);
  const names = () => texts(page, '.upstream .opener strong');
  assert.deepEqual([(await names()).length, (await names())[0]], [12, 'u499']);
  await press(page, '[data-action=more-upstreams]');
  assert.equal((await names()).length, 60);
  await page.fill('#upstream-filter', ' U321');
  assert.deepEqual(await names(), ['u321']);

  const [first, second] = call.timeline;
  const novel = { kind: 'new_kind', at_ms: (first.at_ms + second.at_ms) / 2, detail: 'something new', injected: true };
  await page.route('**/requests/*', (route) => route.fulfill({ json: { ...call, timeline: [...call.timeline, novel] } }));
  await page.fill('#call-search', call.request_id);
  await press(page, '.call');
  await sees(page, '.waterfall', /Attempt \d u0.*New kind +something new · injected.*Attempt \d u1.*hedge/);
  const [slow, hedge] = await page.$$eval('[data-kind=attempt] rect', (bars) => bars.map((bar) => bar.getBoundingClientRect().toJSON()));
  assert.ok(slow.left < hedge.left && hedge.left < slow.right && slow.bottom <= hedge.top, 'they overlap in time, on rows of their own');
});

test('an injected fault is announced, and can be ended', async (t) => {
  const options = { retry: { attempts: 1 }, config: { admin: { faults: true } } };
  const { proxy } = await startChain(t, { main: answer(), spare: answer() }, options);
  await proxy.admin('/upstreams/main/fault', { method: 'PUT', body: { delay: '1ms', status: 503, for: '10m' } });
  await finished(proxy, proxy.call());
  await proxy.cli('drill', 'main');
  const page = await visit(t, proxy);
  await sees(page, 'main', /A fault is being injected at main: a delay of 1.ms, then status 503 for 100% of attempts/);
  await sees(page, '#call-list', /drill · 2 attempts.*injected · 2 attempts/);
  await press(page, '[data-key=main] .opener');
  await press(page, '[data-action=end-fault]');
  await press(page, '#confirm-yes');
  await proxy.waitForLog({ event: 'fault', state: 'removed' });
});
