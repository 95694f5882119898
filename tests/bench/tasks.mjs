// @ts-check
// Agent tasks against failing services: the same agent directly, and through Breakwater.
import { randomUUID } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import { OpenAI } from 'openai';
import { cleanUp, parseJson, sleep, startProxy } from '../e2e/support/index.mjs';
import { STEPS, World, rightResult } from './task-world.mjs';

/**
 * @typedef {import('./parts.mjs').Part} Part
 * @typedef {import('./rig.mjs').Rig} Rig
 * @typedef {{openai: OpenAI, toolsUrl: string, timeoutMs: number}} Access
 */

const TASKS = Number(process.env.TASKS ?? 1000);
const SETTINGS = { seed: Number(process.env.SEED ?? 1), failureRate: 0.1 };
const AGENTS = 50;
/** Both sides try as often, and give up on a hang as soon. */
const ATTEMPTS = 6;
const HANG_MS = 2000;

const REF = { ref: { type: 'string' } };
const PURCHASE = { ...REF, amount: { type: 'integer' }, currency: { enum: ['USD', 'EUR'] } };
/** @type {OpenAI.ChatCompletionFunctionTool[]} */
const TOOLS = Object.entries({ price: REF, order: PURCHASE, pay: PURCHASE }).map(([name, properties]) => ({
  type: 'function',
  function: { name, parameters: { type: 'object', properties, required: ['ref'], additionalProperties: false } },
}));

/** @param {string} url */
const configFor = (url) => ({
  workers: 1,
  defaults: {
    timeouts: { first_token: `${HANG_MS}ms`, response: `${HANG_MS}ms` },
    retry: { attempts: ATTEMPTS, base_delay: '100ms', statuses: { 500: 'retry' } },
  },
  upstreams: {
    model: { url: `${url}/v1`, api: 'openai-chat', key: 'dummy-upstream-key', stream: { on_cut: 'resume' } },
    shop: {
      url,
      api: 'http',
      operations: [
        { match: 'GET /price', response_schema: { type: 'object', required: ['price'] } },
        { match: 'POST /pay', repeat: 'keyed', dedupe: ['/ref'] },
        { match: 'POST /order', dedupe: ['/ref'], verify: { get: '/order?ref={body.ref}', found: '/data/0', settle: '200ms' } },
      ],
    },
  },
  routes: [
    { path: '/v1', to: ['model'], recover: { reflections: 3 } },
    { path: '/shop', to: ['shop'] },
  ],
});

/**
 * Retries as the SDK does, under one idempotency key. Resolves to what the model is told.
 * @param {Access} access @param {number} task @param {{name: string, arguments: string}} call
 */
async function runTool({ toolsUrl, timeoutMs }, task, { name, arguments: text }) {
  const input = parseJson(text);
  if (!TOOLS.some((tool) => tool.function.name === name)) return `There is no tool ${name}.`;
  if (!input) return 'The arguments are not JSON.';
  const writes = name !== 'price';
  const url = `${toolsUrl}/${name}${writes ? '' : `?${new URLSearchParams(input)}`}`;
  const headers = { 'breakwater-session': `task-${task}`, ...(writes && { 'content-type': 'application/json', 'idempotency-key': randomUUID() }) };
  for (let attempt = 1; ; attempt++) {
    const patience = new AbortController();
    const timer = setTimeout(() => patience.abort(), timeoutMs);
    try {
      const response = await fetch(url, { headers, signal: patience.signal, ...(writes && { method: 'POST', body: text }) });
      const result = await response.text();
      const mayPass = (response.status >= 500 || response.status === 429) && response.headers.get('x-should-retry') !== 'false';
      if (!mayPass || attempt === ATTEMPTS) return result;
    } catch (error) {
      if (attempt === ATTEMPTS) return String(error);
    } finally {
      clearTimeout(timer);
    }
    await sleep(100 * 2 ** (attempt - 1));
  }
}

/** Resolves to the model's last words. Every other task streams. @param {Access} access @param {number} task */
async function runAgent(access, task) {
  /** @type {OpenAI.ChatCompletionMessageParam[]} */
  const messages = [
    { role: 'system', content: 'You buy parts. Look up prices, order and pay, then sum up.' },
    { role: 'user', content: `Do task ${task}.` },
  ];
  const { completions } = access.openai.chat;
  for (let turn = 0; turn < 2 * STEPS; turn++) {
    const body = { model: 'agent', messages, tools: TOOLS };
    const { choices } = await (task % 2 ? completions.stream(body).finalChatCompletion() : completions.create(body));
    const { content, tool_calls: calls } = choices[0].message;
    if (!calls?.length) return content;
    messages.push({ role: 'assistant', content, tool_calls: calls });
    for (const call of calls) {
      if (call.type === 'function') messages.push({ role: 'tool', tool_call_id: call.id, content: await runTool(access, task, call.function) });
    }
  }
  throw new Error('Too many turns.');
}

/** @param {Rig} rig @param {boolean} proxied */
async function runTasks(rig, proxied) {
  const world = new World(SETTINGS);
  await world.start();
  cleanUp(rig, () => world.close());
  const proxy = /** @type {{url?: string}} */ (proxied ? await startProxy(rig, configFor(world.url)) : {});
  const url = proxy.url ?? world.url;
  // A client of Breakwater leaves the hangs to it.
  const timeoutMs = proxied ? 120_000 : HANG_MS;
  const openai = new OpenAI({ baseURL: `${url}/v1`, apiKey: 'dummy-client-key', maxRetries: ATTEMPTS - 1, timeout: timeoutMs });
  const access = { openai, toolsUrl: proxied ? `${url}/shop` : url, timeoutMs };

  /** @type {Map<number, string | null>} */
  const summaries = new Map();
  const queue = Array.from({ length: TASKS }, (_, i) => i + 1).values();
  const work = async () => {
    for (const task of queue) {
      try {
        summaries.set(task, await runAgent(access, task));
      } catch (error) {
        if (proxied) console.error(`Task ${task} failed through Breakwater: ${error}`);
      }
    }
  };
  await Promise.all(Array.from({ length: AGENTS }, work));
  return audit(world, summaries);
}

/** @param {World} world @param {Map<number, string | null>} summaries of the tasks that ended without an error */
function audit(world, summaries) {
  const totals = { correct: 0, wrong: 0, duplicates: 0 };
  for (let task = 1; task <= TASKS; task++) {
    const done = world.effects.get(task) ?? [];
    const effects = done.filter(({ input }, i) => done.findIndex((other) => other.input.ref === input.ref) === i);
    totals.duplicates += done.length - effects.length;
    if (!summaries.has(task)) continue;
    if (!isDeepStrictEqual({ summary: summaries.get(task), effects }, rightResult(task))) totals.wrong++;
    else if (effects.length === done.length) totals.correct++;
  }
  const { correct } = totals;
  return { ...totals, share: (100 * correct) / TASKS, tokens: world.tokens / correct / 1000, failing: (100 * world.faults) / world.calls };
}

/** @type {Part} */
export async function tasks(rig) {
  const direct = await runTasks(rig, false);
  const proxied = await runTasks(rig, true);
  return [
    { name: `${TASKS} tasks: calls failing (direct ${direct.failing.toFixed(1)}%)`, unit: '%', value: proxied.failing },
    { name: `  finished correctly (direct ${direct.share.toFixed(1)}%)`, unit: '%', value: proxied.share, atLeast: 99.9 },
    { name: `  silently wrong (direct ${direct.wrong})`, unit: 'tasks', value: proxied.wrong, atMost: 0 },
    { name: `  duplicate effects (direct ${direct.duplicates})`, unit: 'extra', value: proxied.duplicates, atMost: 0 },
    { name: `  tokens per finished task (direct ${direct.tokens.toFixed(1)} k)`, unit: 'k', value: proxied.tokens, base: { value: direct.tokens, name: 'direct' } },
  ];
}
