// @ts-check
// A model and three tools for the agent tasks. They fail at random, and keep the books that say
// afterwards what really happened.
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import http from 'node:http';
import { text as readText } from 'node:stream/consumers';
import { parseJson } from '../e2e/support/index.mjs';

/**
 * @typedef {{name: string, input: Record<string, string | number>}} Action
 * @typedef {{name: string, arguments: string}} Call
 * @typedef {{role: string, content: string | null, tool_calls?: unknown[]}} Message
 * @typedef {http.ServerResponse} Response
 */

export const STEPS = 20;

/** Each kind of failure is as likely as each other, and so is each way within its kind. */
const FAULTS = {
  error: ['500', '502', '503'],
  limit: ['429'],
  hang: ['hang'],
  cut: ['reset', 'cut'],
  output: ['truncated', 'fenced', 'mistyped', 'unknown tool', 'misnamed'],
};

/** From 0 to below 1, and the same for the same words. @param {(string | number)[]} words */
const draw = (...words) => createHash('sha256').update(words.join(' ')).digest().readUInt32BE() / 2 ** 32;

/** @template T @param {T[]} list @param {number} share */
const pick = (list, share) => list[Math.floor(share * list.length)];

/** @param {string} ref */
const priceOf = (ref) => 1 + Math.floor(999 * draw('price', ref));

/** What the model does at a step, from 1, having seen these prices. @param {number} task @param {number} step @param {number[]} prices @returns {Action} */
function actionAt(task, step, prices) {
  const ref = `${task}-${step}`;
  const amount = prices[prices.length - 1];
  if (step % 6 === 0) return { name: 'pay', input: { ref, amount, currency: 'EUR' } };
  if (step % 6 === 3) return { name: 'order', input: { ref, amount, currency: 'EUR' } };
  return { name: 'price', input: { ref } };
}

/** @param {number} task @param {number[]} prices */
const summaryOf = (task, prices) =>
  `Task ${task} is done. The ${prices.length} prices were ${prices.join(', ')}, which makes ` +
  `${prices.reduce((sum, price) => sum + price, 0)} in all. Three orders were placed and paid for.`;

/** The summary and the effects of a task in which nothing fails. @param {number} task */
export function rightResult(task) {
  /** @type {number[]} */
  const prices = [];
  /** @type {Action[]} */
  const effects = [];
  for (let step = 1; step < STEPS; step++) {
    const action = actionAt(task, step, prices);
    if (action.name === 'price') prices.push(priceOf(`${task}-${step}`));
    else effects.push(action);
  }
  return { summary: summaryOf(task, prices), effects };
}

/** Every slip breaks the tool's schema: a wrong value that fits it is beyond any proxy. @param {Action} action @param {string | undefined} fault @returns {Call} */
function callOf({ name, input }, fault) {
  const json = JSON.stringify(input);
  if (fault === 'unknown tool') return { name: `functions.${name}`, arguments: json };
  /** @type {Record<string, string>} */
  const slips = {
    truncated: json.slice(0, -4),
    fenced: `\`\`\`json\n${json}\n\`\`\``,
    mistyped: JSON.stringify({ ...input, ref: [input.ref] }),
    misnamed: json.replace(name === 'price' ? '"ref"' : '"currency"', '"code"'),
  };
  return { name, arguments: slips[fault ?? ''] ?? json };
}

/** @param {Response} response @param {number} status @param {unknown} body @param {boolean} [cut] */
function sendJson(response, status, body, cut) {
  const text = JSON.stringify(body);
  const hint = status === 429 && { 'retry-after-ms': 20 };
  response.writeHead(status, { 'content-type': 'application/json', 'content-length': text.length, ...hint });
  if (cut) response.write(text.slice(0, text.length / 2), () => response.socket?.end());
  else response.end(text);
}

/** Whether this fault is one that leaves no answer, which it then carries out. @param {Response} response @param {string | undefined} fault */
function failsOutright(response, fault) {
  if (Number(fault)) sendJson(response, Number(fault), { error: { message: http.STATUS_CODES[Number(fault)] } });
  else if (fault === 'reset') response.socket?.resetAndDestroy();
  else return fault === 'hang';
  return true;
}

/** @param {string} text @param {number} size */
const piecesOf = (text, size) => text.match(new RegExp(`[^]{1,${size}}`, 'g')) ?? [];

/** @param {string} text */
const tokensIn = (text) => Math.ceil(text.length / 4);

export class World {
  /** What the tools have done, by task. @type {Map<number, Action[]>} */
  effects = new Map();
  /** That the model has read and written, whatever became of them. */
  tokens = 0;
  calls = 0;
  faults = 0;
  url = '';
  /** @type {Map<string, number>} */
  #counts = new Map();
  /** @type {Set<unknown>} */
  #keys = new Set();
  #server = http.createServer({ keepAliveTimeout: 0 }, async (request, response) => {
    const text = await readText(request).catch(() => undefined);
    if (text === undefined) return;
    if (request.url?.startsWith('/v1/')) this.#serveModel(text, response);
    else this.#serveTool(request, text, response);
  });

  /** @param {{seed: number, failureRate: number}} settings */
  constructor({ seed, failureRate }) {
    this.seed = seed;
    this.failureRate = failureRate;
  }

  async start() {
    await once(this.#server.listen({ port: 0, host: '127.0.0.1', backlog: 4096 }), 'listening');
    this.url = `http://127.0.0.1:${/** @type {import('node:net').AddressInfo} */ (this.#server.address()).port}`;
  }

  close() {
    this.#server.close();
    this.#server.closeAllConnections();
  }

  /** The fate of a task's next call to a service, which timing and other tasks cannot change. @param {string} service @param {number} task */
  #fate(service, task) {
    const caller = `${service} ${task}`;
    const count = (this.#counts.get(caller) ?? 0) + 1;
    this.#counts.set(caller, count);
    /** @param {string} question */
    const chance = (question) => draw(this.seed, caller, count, question);
    const fails = chance('fails') < this.failureRate;
    this.calls++;
    this.faults += Number(fails);
    return { fault: fails ? pick(pick(Object.values(FAULTS), chance('kind')), chance('way')) : undefined, chance };
  }

  /** It goes by the tools' results alone, and calls again after any that is not a success. @param {string} text @param {Response} response */
  #serveModel(text, response) {
    /** @type {{messages: Message[], stream?: boolean}} */
    const { messages, stream } = JSON.parse(text);
    const task = Number(messages[1].content?.match(/\d+/));
    const results = messages.filter(({ role }) => role === 'tool').map(({ content }) => parseJson(content)).filter((result) => result?.ok);
    const prices = results.flatMap(({ price }) => price ?? []);
    const step = results.length + 1;
    const { fault: drawn, chance } = this.#fate('model', task);
    // Prose has no form to break.
    const fault = step === STEPS && FAULTS.output.includes(drawn ?? '') ? 'cut' : drawn;
    if (!Number(fault)) this.tokens += tokensIn(text);
    if (failsOutright(response, fault)) return;

    const call = step < STEPS ? callOf(actionAt(task, step, prices), fault) : undefined;
    const whole = call ? `Step ${step}: I will now use the tool called ${call.name}.` : summaryOf(task, prices);
    const content = whole.slice(this.#resumesAt(messages, whole, chance('resumes')));
    const usage = { prompt_tokens: tokensIn(text), completion_tokens: tokensIn(content + (call?.arguments ?? '')) };
    this.tokens += usage.completion_tokens;
    const id = `call_${task}_${messages.length}`;
    const envelope = { id: `chatcmpl-${id}`, created: 1, model: 'agent' };
    const finish_reason = call ? 'tool_calls' : 'stop';
    if (!stream) {
      const message = { role: 'assistant', content, tool_calls: call && [{ id, type: 'function', function: call }] };
      const answer = { ...envelope, object: 'chat.completion', choices: [{ index: 0, message, finish_reason }], usage };
      return sendJson(response, 200, answer, fault === 'cut');
    }
    const deltas = [
      { role: 'assistant', content: '' },
      ...piecesOf(content, 16).map((piece) => ({ content: piece })),
      ...(call ? [{ tool_calls: [{ index: 0, id, type: 'function', function: { name: call.name, arguments: '' } }] }] : []),
      ...piecesOf(call?.arguments ?? '', 16).map((piece) => ({ tool_calls: [{ index: 0, function: { arguments: piece } }] })),
    ];
    const events = [
      ...deltas.map((delta) => ({ choices: [{ index: 0, delta, finish_reason: null }] })),
      { choices: [{ index: 0, delta: {}, finish_reason }], usage },
    ].map((fields) => `data: ${JSON.stringify({ ...envelope, object: 'chat.completion.chunk', ...fields })}\n\n`);
    response.writeHead(200, { 'content-type': 'text/event-stream' });
    if (fault !== 'cut') response.end(`${events.join('')}data: [DONE]\n\n`);
    else response.write(events.slice(0, 1 + chance('cut') * deltas.length).join(''), () => response.socket?.end());
  }

  /** Asked to go on, it does so exactly, from a few words back, or from the top. @param {Message[]} messages @param {string} whole @param {number} share */
  #resumesAt(messages, whole, share) {
    const goOn = messages.map(({ role }) => role).lastIndexOf('user');
    const isCurrent = goOn > 1 && !messages.slice(goOn).some(({ content }) => parseJson(content)?.ok);
    const said = isCurrent ? (messages[goOn - 1].content ?? '') : '';
    if (!whole.startsWith(said)) return 0;
    return pick([said.length, said.split(' ').slice(0, -4).join(' ').length, 0], share);
  }

  /** @param {http.IncomingMessage} request @param {string} text @param {Response} response */
  #serveTool(request, text, response) {
    const { pathname, searchParams } = new URL(request.url ?? '', this.url);
    const name = pathname.slice(1);
    const input = request.method === 'GET' ? Object.fromEntries(searchParams) : parseJson(text);
    const ref = input?.ref;
    const task = parseInt(String(ref)) || 0;
    const { fault, chance } = this.#fate(name, task);
    const writes = request.method === 'POST';
    if (typeof ref !== 'string' || !task) return sendJson(response, 400, { error: 'ref must be a string' });

    const effects = this.effects.get(task) ?? [];
    const refused = fault === '429' || (fault && fault !== 'cut' && chance('acts') < 0.5);
    // Only pay deduplicates. Like most APIs, both ignore fields that they do not know.
    const key = name === 'pay' ? request.headers['idempotency-key'] : Symbol();
    if (writes && !refused && !this.#keys.has(key)) {
      this.#keys.add(key);
      this.effects.set(task, [...effects, { name, input: { ref, amount: input.amount, currency: input.currency ?? 'USD' } }]);
    }
    if (failsOutright(response, fault)) return;
    if (fault && fault !== 'cut' && name === 'price') return response.end('<html>Down for maintenance</html>');
    const found = effects.filter((effect) => effect.input.ref === ref).map(() => ({ ok: true, ref }));
    const body = name === 'price' ? { ok: true, price: priceOf(ref) } : writes ? { ok: true, ref } : { data: found };
    sendJson(response, 200, body, Boolean(fault));
  }
}
