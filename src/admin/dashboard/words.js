// Numbers, times and the daemon's names, in words. A name with no phrase here speaks for itself.

/** @import {Caller, Fault, Step} from './api.js' */

const PHRASES = new Map(
  Object.entries({
    ok: 'answered',
    connect: 'could not connect',
    dns: 'name not resolved',
    tls: 'TLS failed',
    timeout: 'timed out',
    reset: 'connection lost',
    server: 'server error',
    schema: 'broke its schema',
    rate_limit: 'rate limited',
    quota: 'quota spent',
    auth: 'key refused',
    context: 'prompt too large',
    filtered: 'refused by a content filter',
    bad_request: 'request refused',
    overloaded: 'Breakwater was overloaded',
    backoff: 'backing off before the retry',
    hold: 'it had asked callers to wait',
    benched: 'its key was benched',
    unable: 'it cannot take this request',
    settle: 'giving a slow write time to land',
    duplicate: 'the same call was already under way',
    bulkhead: 'it had no room',
    throttle: 'it was near its rate limit',
    allowance: 'the tenant or the budget had no room yet',
    found: 'it had taken effect',
    absent: 'it had not taken effect',
    cannot_tell: 'cannot tell whether it took effect',
    half_open: 'half-open',
  }),
);

/** @param {string} name */
export const phrase = (name) => PHRASES.get(name) ?? name.replaceAll('_', ' ');

/** @param {string} text */
export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** @param {number[]} numbers */
export const sum = (numbers) => numbers.reduce((total, each) => total + each, 0);

/** @param {number} value */
export const number = (value) => value.toLocaleString('en');

/** @param {number} value @param {string} noun */
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? '' : 's'}`;

/** Never rounds some to none, or most to all. @param {number} part @param {number} whole */
export function percent(part, whole) {
  if (part === 0 || part >= whole) return part === 0 ? '0%' : '100%';
  const value = (100 * part) / whole;
  return value < 0.1 ? '<0.1%' : value > 99.9 ? '>99.9%' : `${Number(value.toFixed(1))}%`;
}

/** @param {number} ms */
export function duration(ms) {
  if (ms < 999.5) return `${Math.round(ms)}\u00a0ms`;
  const seconds = ms / 1000;
  if (seconds < 90) return `${Number(seconds.toFixed(seconds < 10 ? 1 : 0))}\u00a0s`;
  if (seconds < 90 * 60) return `${Math.round(seconds / 60)}\u00a0min`;
  return seconds < 48 * 3600 ? `${Math.round(seconds / 3600)}\u00a0h` : `${Math.round(seconds / 86400)}\u00a0d`;
}

/** In the reader's time zone. @param {number} ms */
export const timeOfDay = (ms) => new Date(ms).toLocaleTimeString('en-GB');

/** "a", "a and b", "a, b and c", "a, b and 7 more". @param {string[]} names */
export function list(names) {
  const all = [...new Set(names)];
  const shown = all.length > 3 ? [...all.slice(0, 2), `${number(all.length - 2)} more`] : all;
  return new Intl.ListFormat('en-GB').format(shown);
}

/** @param {(string | false | undefined)[]} parts */
export const joined = (parts) => parts.filter(Boolean).join(' · ');

/** @param {{upstream?: string, model?: string}} target */
export const targetName = ({ upstream = '', model }) => (model ? `${upstream} (${model})` : upstream);

/** @param {Fault} fault */
export function faultText({ status, delay_ms: delayMs, hang, reset, cut_after: cutAfter, rate, remaining_ms: remainingMs }) {
  const parts = [
    delayMs && `a delay of ${duration(delayMs)}`,
    status && `status ${status}`,
    hang && 'a hang',
    reset && 'a reset',
    cutAfter !== undefined && `a cut after ${count(cutAfter, 'byte')}`,
  ];
  return `${parts.filter(Boolean).join(', then ')} for ${rate} of attempts, ${duration(remainingMs)} to go`;
}

/** What happened in a step of any kind. @param {Step} step */
export function stepResult(step) {
  const { status, code, detail = '' } = step;
  const name = step.verified ?? step.class;
  if (name === undefined) return detail || phrase(step.reason ?? '');
  // The detail of an error answer starts with its status and code.
  if (status && parseInt(detail) === status) return `${phrase(name)} (${detail})`;
  const cause = status ? ` (${status}${code ? ` ${code}` : ''})` : '';
  return `${phrase(name)}${cause}${detail && detail !== phrase(name) ? `: ${detail}` : ''}`;
}

/** @param {Caller} caller @returns {[string, string | undefined][]} */
export const callerFacts = (caller) => [
  ['Request', caller.request_id],
  ['Tool', caller.tool],
  ['Tenant', caller.tenant],
  ['Session', caller.session],
  ['Step', caller.step],
  ['Idempotency key', caller.idempotency_key],
  ['Trace', caller.trace_id],
];
