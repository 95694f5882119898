// Asks the daemon again and again, and shows the token prompt, the board, or that it is unreachable.
import { ApiError, ask, hasToken, setToken } from './api.js';
import { refreshCalls, startCalls } from './calls.js';
import { byId, field, html, mark, printable, show } from './dom.js';
import { refreshEscalations, startEscalations } from './escalations.js';
import { showTotals } from './plots.js';
import { isOut, situationOf, standingsOf } from './situation.js';
import { showUpstreams, startUpstreams } from './upstreams.js';
import { duration, joined, timeOfDay } from './words.js';

/** @import {History, Status} from './api.js' */

const EVERY_MS = 2000;
/** A hidden tab only keeps its title true. */
const HIDDEN_EVERY_MS = 20_000;

let timer = 0;
/** Counts the refreshes, so that a slow one cannot undo a later one. */
let begun = 0;
let answeredMs = 0;

/** @param {ReturnType<typeof situationOf>} situation */
function showSituation({ tone, verdict, rescued, findings }) {
  byId('sign-in').hidden = true;
  byId('sign-out').hidden = !hasToken();
  byId('situation').hidden = false;
  byId('situation').setAttribute('data-tone', tone);
  show(byId('verdict-mark'), mark(tone));
  show(byId('verdict'), verdict);
  show(byId('rescued'), rescued);
  show(byId('findings'), ...findings.map((finding) => html('li', {}, mark(finding.tone), html('span', {}, finding.text))));
  document.title = `${printable(verdict)} – Breakwater`;
}

/** @param {string} problem */
function askForToken(problem) {
  begun++;
  clearTimeout(timer);
  setToken('');
  for (const id of ['situation', 'board', 'sign-out']) byId(id).hidden = true;
  for (const id of ['daemon', 'freshness']) show(byId(id));
  /** @type {HTMLDialogElement} */ (byId('confirm')).close();
  byId('sign-in').hidden = false;
  show(byId('token-problem'), problem);
  document.title = 'Token needed – Breakwater';
  field('token').value = '';
  field('token').focus();
}

/** @param {unknown} error */
function showFailure(error) {
  const since = answeredMs ? ` What follows is from ${timeOfDay(answeredMs)}, and may no longer be true.` : '';
  const verdict = !(error instanceof ApiError) ? 'This page cannot show what Breakwater answered. Reload it.'
    : error.status === 403 ? 'Breakwater refuses this page.' : 'Breakwater is unreachable.';
  const text = `${/** @type {Error} */ (error).message}${since} Trying again.`;
  showSituation({ tone: 'bad', verdict, rescued: '', findings: [{ tone: 'idle', text }] });
  byId('board').classList.add('stale');
  show(byId('daemon'));
  show(byId('freshness'), mark('bad'), 'Not live');
}

/** @param {() => boolean} isLatest */
async function showBoard(isLatest) {
  /** @type {[Status, History]} */
  const [status, history] = await Promise.all([ask('status'), ask('history')]);
  const standings = standingsOf(status, history);
  const rescues = standings.some((standing) => isOut(standing)) ? (await ask('requests?outcome=rescued&limit=200')).requests : [];
  if (!isLatest()) return;
  answeredMs = Date.parse(history.time);
  showSituation(situationOf(status, history, standings, rescues));
  showTotals(history);
  showUpstreams(status, standings);
  show(byId('daemon'), joined([status.version, `up ${duration(status.uptime_ms)}`, status.read_only && 'read-only token']));
  show(byId('freshness'), mark('good'), `Live, ${timeOfDay(answeredMs)}`);
  byId('board').classList.remove('stale');
  byId('board').hidden = false;
  await Promise.all([refreshEscalations(status, answeredMs), refreshCalls()]);
}

async function refresh() {
  const mine = ++begun;
  const isLatest = () => mine === begun;
  clearTimeout(timer);
  try {
    await showBoard(isLatest);
  } catch (error) {
    if (!isLatest()) return;
    if (error instanceof ApiError && error.status === 401) askForToken(hasToken() ? 'Breakwater refused that token.' : '');
    else showFailure(error);
  }
  if (isLatest()) timer = setTimeout(refresh, document.hidden ? HIDDEN_EVERY_MS : EVERY_MS);
}

byId('sign-in').addEventListener('submit', (event) => {
  event.preventDefault();
  setToken(field('token').value);
  field('token').value = '';
  refresh();
});
byId('sign-out').addEventListener('click', () => askForToken(''));
document.addEventListener('visibilitychange', () => {
  if (!document.hidden && byId('sign-in').hidden) refresh();
});
startUpstreams(refresh);
startEscalations(refresh);
startCalls();
refresh();
