// @ts-check
// make demo: the official OpenAI SDK lives through an outage. --fast leaves out the pauses.
import { OpenAI } from 'openai';
import { answer, sleep, startProxy, startUpstream, until } from '../e2e/support/index.mjs';

const FAST = process.argv.includes('--fast');
const PAUSE_MS = FAST ? 20 : 600;
const COOLDOWN = FAST ? '2s' : '6s';

/** @typedef {Awaited<ReturnType<typeof startProxy>> & {url: string}} Proxy */

/** @param {string} primaryUrl @param {string} backupUrl */
const configText = (primaryUrl, backupUrl) => `upstreams:
  primary: {url: "${primaryUrl}/v1", api: openai, key: not-a-real-key}
  backup: {url: "${backupUrl}/v1", api: openai, key: not-a-real-key}
routes:
  - path: /v1
    to: [primary, {upstream: backup, model: spare-model}]
defaults:   # shorter than usual, so that there is less to sit through
  retry: {attempts: 2, base_delay: 200ms, jitter: none}
  breaker: {cooldown: ${COOLDOWN}}
`;

/** @param {string} text */
const printIndented = (text) => console.log(text.trimEnd().replace(/^(?=.)/gm, '    '));

/** @param {string} title */
async function scene(title) {
  await sleep(2 * PAUSE_MS);
  console.log(process.stdout.isTTY ? `\n\x1b[1m${title}\x1b[0m\n` : `\n${title}\n`);
}

/** @param {Proxy} proxy @param {string[]} args */
async function showCommand(proxy, ...args) {
  const { status, stdout, stderr } = await proxy.cli(...args);
  if (status !== 0) throw new Error(stderr);
  printIndented(`$ breakwater ${args.join(' ')}\n${stdout}`);
}

/** An application that knows nothing of the outage: all it was given is a base URL. */
class Agent {
  calls = 0;
  #proxy;
  #sdk;

  /** @param {Proxy} proxy */
  constructor(proxy) {
    this.#proxy = proxy;
    this.#sdk = new OpenAI({ baseURL: `${proxy.url}/v1`, apiKey: 'not-a-real-key', maxRetries: 0 });
  }

  /** Makes one streamed call and prints a line on it. Any failure ends the demo. */
  async ask() {
    const began = performance.now();
    const { data, response } = await this.#sdk.chat.completions
      .create({ model: 'main-model', messages: [{ role: 'user', content: 'Who is there?' }], stream: true })
      .withResponse();
    let text = '';
    for await (const chunk of data) text += chunk.choices[0]?.delta.content ?? '';
    const took = `${Math.round(performance.now() - began)} ms`;

    const id = String(response.headers.get('breakwater-request-id'));
    const attempts = Number(response.headers.get('breakwater-attempts'));
    await this.#proxy.timeline(id);
    const breaker = await this.#proxy.breaker('primary');
    const cells = [
      `call ${String(++this.calls).padStart(2)}`,
      `"${text}"`.padEnd(21),
      took.padStart(7),
      attempts === 1 ? '1 attempt ' : `${attempts} attempts`,
      `primary's breaker: ${breaker.replace('_', '-')}`,
    ];
    printIndented(cells.join('   '));
    await sleep(PAUSE_MS);
    return { id, breaker };
  }

  /** @param {'open' | 'closed'} state */
  askUntil(state) {
    return until(async () => (await this.ask()).breaker === state, `the breaker to be ${state}`, 60_000);
  }
}

/** @param {{after: (ending: () => Promise<void>) => void}} owner of all that is started */
async function play(owner) {
  const primary = await startUpstream(owner, answer('The primary here.'));
  const backup = await startUpstream(owner, answer('The backup here.'));
  const config = configText(String(primary.url), String(backup.url));
  const proxy = /** @type {Proxy} */ (await startProxy(owner, config));
  const agent = new Agent(proxy);
  console.log(`The OpenAI SDK, with its own retries off, calls ${proxy.url}/v1.`);
  console.log('That is Breakwater, in front of two mock providers:\n');
  printIndented(config);

  await scene('1. Both providers are up.');
  for (let i = 0; i < 3; i++) await agent.ask();

  await scene('2. The primary dies. Each call retries it, then fails over, until its breaker opens.');
  await primary.stop();
  const { id } = await agent.ask();
  await agent.askUntil('open');

  await scene('3. With the breaker open, calls go straight to the backup.');
  for (let i = 0; i < 2; i++) await agent.ask();
  console.log();
  await showCommand(proxy, 'status');

  await scene(`4. The primary is back. ${COOLDOWN} after it opened, the breaker lets trial calls through.`);
  await primary.start();
  if (FAST) await until(async () => (await proxy.breaker('primary')) !== 'open');
  await agent.askUntil('closed');
  await agent.ask();

  await scene('5. What happened to the first call of the outage?');
  await showCommand(proxy, 'why', id);
  console.log(`\nAll ${agent.calls} calls were answered. The SDK saw no error.`);
}

/** @type {(() => Promise<void>)[]} */
const endings = [];
try {
  await play({ after: (ending) => endings.push(ending) });
} finally {
  for (const ending of endings) await ending();
}
