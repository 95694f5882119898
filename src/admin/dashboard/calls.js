// Recent troubled calls, each of which opens into a waterfall of its steps.
import { ApiError, ask } from './api.js';
import { badge, button, byId, facts, field, html, isInUse, mark, onAction, show, svg } from './dom.js';
import { callerFacts, capital, count, duration, joined, phrase, stepResult, targetName, timeOfDay } from './words.js';

/**
 * @import {Call, Step} from './api.js'
 * @import {Tone} from './dom.js'
 */

const PAGE = 10;
const MOST = 1000;
const REQUEST_ID = /^[0-9a-f]{24}$/i;
/** Flags of a step that its other words already say. */
const UNSAID = ['delivered', 'probe'];

/** @type {Map<string, Tone>} */
const OUTCOME_TONES = new Map([['ok', 'good'], ['rescued', 'saved'], ['failed', 'bad'], ['rejected', 'warn']]);

/** Those that are open: the call with its timeline, or words in its place. @type {Map<string, Call | string>} */
const opened = new Map();
/** @type {Call[]} */
let shown = [];
/** @type {Call[]} */
let newest = [];
let limit = PAGE;
let problem = '';
/** Counts the queries, so that a slow answer cannot replace a later one. */
let asked = 0;

/** @param {Step} step @returns {Tone} */
function toneOf(step) {
  if (step.kind === 'wait') return 'off';
  if (step.class === 'ok') return 'good';
  if (step.class === 'cancelled' || step.kind === 'skip') return 'idle';
  return step.class ? 'bad' : 'saved';
}

/** @param {Step} step */
function stepWords(step) {
  // Any flag is shown by its name, so that new ones need nothing here.
  const flags = Object.entries(/** @type {Record<string, unknown>} */ (step)).filter(([name, value]) => value === true && !UNSAID.includes(name));
  return joined([
    stepResult(step),
    step.first_token_ms !== undefined && `first token after ${duration(step.first_token_ms)}`,
    step.retry_after_ms !== undefined && `asked for a wait of ${duration(step.retry_after_ms)}`,
    ...flags.map(([name]) => name.replaceAll('_', ' ')),
  ]);
}

/** Each step has a row of its own, so those that overlap in time all show. @param {Step} step @param {number} totalMs */
function stepRow(step, totalMs) {
  const { kind = 'step', at_ms: atMs = 0, latency_ms: tookMs, first_token_ms: firstTokenMs } = step;
  const tone = toneOf(step);
  const share = (/** @type {number} */ ms) => (99.2 * Math.max(ms, 0)) / totalMs;
  const token = firstTokenMs !== undefined && `${share(atMs + firstTokenMs)}%`;
  return html(
    'li',
    { 'data-kind': kind },
    html('div', { class: 'step' }, mark(tone), html('span', {},
      html('strong', {}, capital(step.attempt ? `${kind} ${step.attempt}` : kind.replaceAll('_', ' '))), ' ', targetName(step), ' ',
      html('small', {}, stepWords(step)))),
    svg('svg', { class: `track ${tone}`, role: 'img', 'aria-label': `From ${duration(atMs)}` },
      svg('rect', { x: `${share(atMs)}%`, width: `${share(tookMs ?? 0) + 0.8}%`, y: 1, height: 14, rx: 2 }),
      token && svg('line', { x1: token, x2: token, y1: 0, y2: 16 })),
    html('span', { class: 'took' }, tookMs === undefined ? '' : duration(tookMs)),
  );
}

/** @param {Call} call */
function waterfall({ timeline = [], latency_ms: latencyMs }) {
  if (timeline.length === 0) return html('p', { class: 'quiet' }, 'No upstream was tried.');
  const totalMs = Math.max(1, latencyMs, ...timeline.map((step) => (step.at_ms ?? 0) + (step.latency_ms ?? 0)));
  const steps = [...timeline].sort((a, b) => (a.at_ms ?? 0) - (b.at_ms ?? 0));
  return html('ol', { class: 'waterfall' }, ...steps.map((step) => stepRow(step, totalMs)),
    html('li', { 'aria-hidden': 'true' }, html('div', { class: 'axis' }, html('span', {}, '0'), html('span', {}, duration(totalMs)))));
}

/** @param {Call | string} call */
function details(call) {
  if (typeof call === 'string') return html('div', { class: 'details quiet' }, call);
  return html('div', { class: 'details' }, waterfall(call), facts([
    ['Ended because', call.conclusion],
    ['Asked for', call.requested_model],
    ['Escalation', call.escalation],
    ...callerFacts(call),
  ]));
}

/** @param {Call} call */
function summary(call) {
  const { outcome, degraded = [], upstream, status } = call;
  if (outcome === 'ok' || outcome === 'rescued') {
    const who = call.replayed ? 'Replayed' : degraded.includes('stale') || !upstream ? 'Answered' : `${upstream} answered`;
    return joined([who, ...degraded]);
  }
  const cause = call.class && call.class !== 'ok' && `${upstream}: ${phrase(call.class)}`;
  return joined([[status, call.error].filter(Boolean).join(' '), cause]);
}

/** @param {Call} call */
function row(call) {
  const open = opened.get(call.request_id);
  return html(
    'li',
    { 'data-key': call.request_id },
    button('open-call', call.request_id, { class: 'opener call', 'aria-expanded': String(Boolean(open)) },
      html('time', { datetime: call.time, title: call.time }, timeOfDay(Date.parse(call.time))),
      html('span', {}, badge(OUTCOME_TONES.get(call.outcome) ?? 'idle', capital(call.outcome))),
      html('span', { class: 'what' }, html('strong', {}, call.route ?? 'No route'), ' ', call.tool ?? call.requested_model ?? call.model),
      html('span', { class: 'how' }, summary(call)),
      html('small', {}, joined([call.drill ? 'drill' : call.injected && 'injected', count(call.attempt, 'attempt'), duration(call.latency_ms)]))),
    open && details(open),
  );
}

/** New calls wait while one is open or about to be pressed. @param {boolean} evenSo */
function draw(evenSo) {
  const area = byId('call-list');
  const reading = shown.some((call) => opened.has(call.request_id));
  if (evenSo || shown.length === 0 || !(reading || isInUse(area))) shown = newest;
  for (const id of opened.keys()) if (!shown.some((call) => call.request_id === id)) opened.delete(id);
  const behind = newest.length > 0 && newest[0].request_id !== shown[0].request_id;
  show(byId('calls-held'), behind && button('newer-calls', '', {}, 'Show newer calls'));
  show(
    area,
    ...shown.map(row),
    (problem || shown.length === 0) && html('li', { class: 'note', 'data-key': 'note' }, problem || 'No recent call is of this kind.'),
    newest.length === limit && limit < MOST && html('li', { class: 'note', 'data-key': 'more' }, button('more-calls', '', {}, 'Show more')),
  );
}

/** @returns {Promise<Call[]>} */
async function search() {
  const sought = field('call-search').value.trim();
  if (REQUEST_ID.test(sought)) return [await ask(`requests/${sought}`)];
  const upstream = sought && `&upstream=${encodeURIComponent(sought)}`;
  return (await ask(`requests?outcome=${field('call-outcome').value}&limit=${limit}${upstream}`)).requests;
}

/** @param {boolean} onRequest the reader asked for it, so the list may change under their hand */
export async function refreshCalls(onRequest = false) {
  const mine = ++asked;
  const found = await search().catch((/** @type {ApiError} */ error) => error);
  if (mine !== asked) return;
  problem = found instanceof ApiError ? found.message : '';
  if (!(found instanceof ApiError)) newest = found;
  else if (onRequest) newest = [];
  draw(onRequest);
}

/** @param {string} id */
async function toggle(id) {
  if (!opened.delete(id)) {
    opened.set(id, 'Loading…');
    draw(false);
    const call = await ask(`requests/${id}`).catch((error) => error.message);
    if (opened.has(id)) opened.set(id, call);
  }
  draw(false);
}

export function startCalls() {
  const startOver = () => {
    shown = [];
    return refreshCalls(true);
  };
  onAction('open-call', toggle);
  onAction('newer-calls', () => {
    draw(true);
    byId('calls-title').focus();
  });
  onAction('more-calls', () => {
    limit = Math.min(limit * 4, MOST);
    return refreshCalls(true);
  });
  onAction('find-calls', (sought) => {
    field('call-search').value = sought;
    byId('calls-title').focus();
    return startOver();
  });
  field('call-search').addEventListener('input', startOver);
  field('call-outcome').addEventListener('change', startOver);
}
