// The model and tool upstreams: a row for each, which opens into its breakers and holds.
import { ask } from './api.js';
import { badge, button, byId, confirmThen, facts, field, html, isInUse, onAction, show, steering } from './dom.js';
import { upstreamPlots } from './plots.js';
import { STATES, isOut } from './situation.js';
import { count, duration, faultText, joined, list, number, phrase, stepResult, targetName } from './words.js';

/**
 * @import {Hold, Latency, Model, Status} from './api.js'
 * @import {Standing} from './situation.js'
 */

const PAGE = 12;
const GROUPS = [
  { kind: 'model', title: 'Models', most: PAGE },
  { kind: 'tool', title: 'Tools', most: PAGE },
];

/** @type {Set<string>} */
const opened = new Set();
/** @type {{status: Status, standings: Standing[]}} */
let latest;

/** @param {Latency} latency */
const percentiles = ({ samples, p50_ms: p50 = 0, p95_ms: p95 = 0 }) => (samples > 0 ? `${duration(p50)} / ${duration(p95)}` : '–');

/** @param {[string, Model][]} models */
function breakerTable(models) {
  const heads = ['Model', 'Breaker', 'Failed in its window', 'First token, p50 / p95', 'Answer, p50 / p95'];
  const rows = models.map(([model, { breaker, first_token: firstToken, response }]) => {
    const state = phrase(breaker.state) + (breaker.retry_in_ms ? `, ${duration(breaker.retry_in_ms)} to go` : '');
    const failed = breaker.window_attempts > 0 ? `${number(breaker.window_failures)} of ${number(breaker.window_attempts)}` : '–';
    const cells = [model || '–', state, failed, percentiles(firstToken), percentiles(response)];
    return html('tr', {}, ...cells.map((cell) => html('td', {}, cell)));
  });
  const head = html('thead', {}, html('tr', {}, ...heads.map((text) => html('th', { scope: 'col' }, text))));
  return html('div', { class: 'scrolls', 'data-key': 'breakers' }, html('table', {}, head, html('tbody', {}, ...rows)));
}

/** @param {Hold} hold */
function holdText({ key, kind, model, remaining_ms: remainingMs, class: cause }) {
  const what = `${key === 'configured' ? 'A configured' : "A client's"} key is ${kind === 'bench' ? 'benched' : 'on hold'}`;
  return `${what}${model ? ` for ${model}` : ''}: ${phrase(cause)}, ${duration(remainingMs)} to go.`;
}

/** @param {string} name */
const routesOf = (name) => Object.entries(latest.status.routes).filter(([, { to }]) => to.some(({ upstream }) => upstream === name));

/** @param {Standing} standing */
function details({ name, upstream, state }) {
  const { last_failure: failure, holds } = upstream;
  const models = Object.entries(upstream.models);
  const resets = state !== 'disabled' && (upstream.breaker.state !== 'closed' || holds.length > 0);
  return html(
    'div',
    { class: 'details' },
    facts([
      ['Origin', upstream.origin],
      ['API', upstream.api],
      ['Routes', list(routesOf(name).map(([route]) => route))],
      ['In flight', number(upstream.in_flight)],
      ['Waiting', number(upstream.queued + upstream.paced)],
      ['Latest failure', failure && `${stepResult(failure)}${failure.injected ? ', injected' : ''}, ${duration(failure.age_ms)} ago`],
      ['Injected fault', upstream.fault && faultText(upstream.fault)],
    ]),
    models.length > 0 && breakerTable(models),
    holds.length > 0 && html('ul', { 'data-key': 'holds' }, ...holds.map((hold) => html('li', {}, holdText(hold)))),
    html(
      'div',
      { class: 'controls', 'data-key': 'controls' },
      button('find-calls', name, {}, 'Its troubled calls'),
      upstream.fault !== undefined && button('end-fault', name, steering(latest.status.read_only), 'End the fault'),
      resets && button('enable', name, steering(latest.status.read_only), 'Close breakers and clear holds'),
    ),
  );
}

/** @param {Standing} standing */
function row(standing) {
  const { name, upstream, series, state, note } = standing;
  const { tone, label } = STATES[state];
  const waiting = upstream.queued + upstream.paced;
  const clientHolds = upstream.holds.filter(({ key }) => key !== 'configured').length;
  const remark = joined([
    upstream.fault && 'Injected fault',
    note,
    upstream.in_flight > 0 && `${number(upstream.in_flight)} in flight`,
    waiting > 0 && `${number(waiting)} waiting`,
    clientHolds > 0 && `${count(clientHolds, 'hold')} on clients' keys`,
  ]);
  const [action, verb] = upstream.disabled ? ['enable', 'Put back'] : ['disable', 'Take out'];
  return html(
    'li',
    { 'data-key': name, 'data-state': state },
    html(
      'div',
      { class: 'upstream' },
      button('open-upstream', name, { class: 'opener', 'aria-expanded': String(opened.has(name)) },
        html('span', {}, html('strong', {}, name), ' ', html('small', {}, upstream.origin.replace(/^https?:\/\//, '')))),
      html('div', { class: 'standing' }, badge(tone, label), html('small', {}, remark)),
      html('div', { class: 'plots' }, ...(series ? upstreamPlots(series) : [html('small', {}, 'No attempts in the last hour')])),
      button(action, name, { class: 'switch', 'aria-label': `${verb} ${name}`, ...steering(latest.status.read_only) }, verb),
    ),
    opened.has(name) && details(standing),
  );
}

/** The worst first, unless that would move rows under the reader's hand. */
function inOrder() {
  const area = byId('upstreams');
  if (!isInUse(area)) return latest.standings;
  const places = new Map([...area.querySelectorAll('[data-state]')].map((shown, place) => [shown.getAttribute('data-key'), place]));
  const placeOf = (/** @type {Standing} */ { name }) => places.get(name) ?? places.size;
  return [...latest.standings].sort((a, b) => placeOf(a) - placeOf(b));
}

/** @param {Standing[]} standings */
function draw(standings = inOrder()) {
  const sought = field('upstream-filter').value.trim().toLowerCase();
  const matches = standings.filter(({ name, upstream, state }) => `${name} ${upstream.origin} ${STATES[state].label}`.toLowerCase().includes(sought));
  const sections = GROUPS.map(({ kind, title, most }) => {
    const members = matches.filter(({ upstream }) => upstream.kind === kind);
    if (members.length === 0) return false;
    // While the order is held, new trouble is added at the end.
    const urgent = new Set(latest.standings.filter(({ upstream, state }) => upstream.kind === kind && STATES[state].said).slice(0, most));
    const shown = members.filter((member, place) => place < most || urgent.has(member) || opened.has(member.name));
    const rest = members.length - shown.length;
    const census = Object.entries(STATES).map(([state, { label }]) => {
      const total = members.filter((member) => member.state === state).length;
      return total > 0 && `${number(total)} ${label.toLowerCase()}`;
    });
    return html(
      'section',
      { 'data-key': kind, 'aria-label': title },
      html('div', { class: 'heading' }, html('h2', {}, title), html('span', { class: 'quiet' }, joined(census))),
      html('ul', { class: 'card' }, ...shown.map(row),
        rest > 0 && html('li', { class: 'note', 'data-key': ' more' }, button('more-upstreams', kind, {}, `Show more (${number(rest)} left)`))),
    );
  });
  byId('upstream-search').hidden = standings.length <= PAGE && !sought;
  show(byId('upstreams'), ...sections, matches.length === 0 && html('p', { class: 'card note' }, 'No upstream matches.'));
}

/** @param {Status} status @param {Standing[]} standings */
export function showUpstreams(status, standings) {
  latest = { status, standings };
  draw();
}

/** What taking it out would do. @param {string} name */
function consequence(name) {
  const routes = routesOf(name).map(([route, { to }]) => ({
    route,
    spare: to.find(({ upstream, model }) => upstream !== name && !isOut(latest.standings.find((each) => each.name === upstream), model)),
  }));
  const stranded = routes.filter(({ spare }) => !spare).map(({ route }) => route);
  const spares = routes.flatMap(({ spare }) => (spare ? targetName(spare) : []));
  return [
    stranded.length > 0 && `Calls on ${stranded.length > 1 ? 'routes' : 'route'} ${list(stranded)} will fail: no other target works.`,
    spares.length > 0 && `${stranded.length > 0 ? 'Other' : 'New'} calls go to ${list(spares)}.`,
    'Attempts under way finish. It stays out until you put it back, or Breakwater restarts.',
  ].filter(Boolean).join(' ');
}

/** @param {() => Promise<void>} refresh */
export function startUpstreams(refresh) {
  /** @param {string} name @param {string} verb */
  const post = (name, verb) => () => ask(`upstreams/${encodeURIComponent(name)}/${verb}`, {}).then(refresh);
  onAction('disable', (name) =>
    confirmThen({ title: `Take ${name} out?`, text: consequence(name), verb: 'Take out' }, post(name, 'disable')));
  onAction('enable', (name) => {
    const text = 'Its breakers close and its holds are cleared, so it gets its full share of calls at once.';
    confirmThen({ title: `Put ${name} back?`, text, verb: 'Put back' }, post(name, 'enable'));
  });
  onAction('end-fault', (name) => {
    const text = 'Its calls go through again. A breaker that the fault has opened closes after its trials.';
    const remove = () => ask(`upstreams/${encodeURIComponent(name)}/fault`, {}, 'DELETE').then(refresh);
    confirmThen({ title: `End the fault at ${name}?`, text, verb: 'End the fault' }, remove);
  });
  onAction('open-upstream', (name) => {
    if (!opened.delete(name)) opened.add(name);
    draw();
  });
  onAction('more-upstreams', (kind) => {
    for (const group of GROUPS) if (group.kind === kind) group.most += 4 * PAGE;
    draw();
  });
  field('upstream-filter').addEventListener('input', () => draw(latest.standings));
}
