// Escalations, and the buttons that resolve them.
import { ask } from './api.js';
import { button, byId, confirmThen, facts, html, onAction, show, steering } from './dom.js';
import { callerFacts, duration, joined, stepResult } from './words.js';

/** @import {Escalation, Status} from './api.js' */

const PAGE = 3;
const MOST = 1000;

const RESOLUTIONS = new Map([
  ['executed', { verb: 'It happened', text: 'Later calls under its key are told that it was executed, and do not run.' }],
  ['not_executed', { verb: 'It did not happen', text: 'The next call under its key runs. If it did happen after all, it then happens twice.' }],
  ['dismissed', { verb: 'Dismiss', text: 'It leaves this list. If a side effect is in doubt, its key stays blocked for as long as it is remembered.' }],
]);

/** @type {Escalation[]} */
let waiting = [];
let limit = PAGE;

/** @param {Escalation} escalation @param {boolean} readOnly @param {number} nowMs */
function row(escalation, readOnly, nowMs) {
  const { id, time, summary, options, tried = [] } = escalation;
  // The summary tells of a lone attempt.
  const tries = tried.length > 1 ? tried.map((step) => `${step.upstream ?? step.kind}: ${stepResult(step)}`) : [];
  return html(
    'li',
    { class: 'escalation', 'data-key': id },
    html('div', {},
      html('p', {}, summary),
      facts([
        ['Opened', `${duration(Math.max(1000, nowMs - Date.parse(time)))} ago`],
        ['Route', escalation.route],
        ...callerFacts(escalation),
        ['Tried', joined(tries)],
        ['Id', id],
      ])),
    html('div', { class: 'controls' },
      ...options.map((option) => button('resolve', `${id} ${option}`, steering(readOnly), RESOLUTIONS.get(option)?.verb ?? option))),
  );
}

/** @param {Status} status @param {number} nowMs by the daemon's clock */
export async function refreshEscalations({ store, read_only: readOnly }, nowMs) {
  const none = { escalations: [], more: false };
  const found = store.open_escalations > 0 ? await ask(`escalations?limit=${limit}`).catch(({ message }) => ({ ...none, message })) : none;
  waiting = found.escalations;
  byId('escalations').hidden = waiting.length === 0 && !found.message;
  const more = limit < MOST ? button('more-escalations', '', {}, 'Show more') : 'Older ones appear as these are resolved.';
  show(
    byId('escalation-list'),
    ...waiting.map((escalation) => row(escalation, readOnly, nowMs)),
    (found.message || found.more) && html('li', { class: 'note', 'data-key': 'note' }, found.message ?? more),
  );
}

/** @param {() => Promise<void>} refresh */
export function startEscalations(refresh) {
  onAction('resolve', (value) => {
    const [id, resolution] = value.split(' ');
    const { verb = resolution, text = '' } = RESOLUTIONS.get(resolution) ?? {};
    const { tool, idempotency_key: key } = waiting.find((escalation) => escalation.id === id) ?? {};
    const title = `Resolve ${joined([id, tool, key])}?`;
    confirmThen({ title, text, verb }, () => ask(`escalations/${encodeURIComponent(id)}`, { resolution }).then(refresh));
  });
  onAction('more-escalations', () => {
    limit = Math.min(limit * 5, MOST);
    return refresh();
  });
}
