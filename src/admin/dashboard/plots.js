// Small plots of the last hour, one column a minute, with the present at the right edge.
import { byId, html, show, svg } from './dom.js';
import { duration, number, percent, sum, timeOfDay } from './words.js';

/** @import {History, Series} from './api.js' */

const MINUTES = 60;
const HEIGHT = 30;
/** So that one error among thousands of calls can still be seen. */
const LEAST_BAR = 1.5;

const UNITS = {
  count: (/** @type {number} */ value) => `${number(value)}/min`,
  share: (/** @type {number} */ value) => percent(value, 1),
  ms: duration,
};

/** @typedef {keyof typeof UNITS} Unit */

/** When the rightmost column began, by the daemon's clock. */
let lastMinuteMs = 0;

/** @param {number[]} values NaN where there is none */
const peakOf = (values) => Math.max(0, ...values.filter(Number.isFinite));

/** @param {number[]} values @param {number} top */
function bars(values, top) {
  const left = MINUTES - values.length;
  const bar = (/** @type {number} */ value, /** @type {number} */ i) =>
    value > 0 ? `M${left + i + 0.1} ${HEIGHT}v-${Math.max(LEAST_BAR, (HEIGHT * value) / top).toFixed(1)}h.8V${HEIGHT}z` : '';
  const all = values.map(bar);
  // The minute under way is paler, or it would look like a sudden drop.
  return svg('g', { class: 'bars' }, svg('path', { d: all.slice(0, -1).join('') }), svg('path', { class: 'partial', d: all.at(-1) }));
}

/** @param {number[]} values NaN leaves a gap */
function line(values) {
  const left = MINUTES - values.length;
  const top = peakOf(values) || 1;
  const has = (/** @type {number} */ i) => Number.isFinite(values[i]);
  const point = (/** @type {number} */ i) =>
    `${has(i - 1) ? 'L' : 'M'}${left + i + 0.5} ${(HEIGHT - ((HEIGHT - 2) * values[i]) / top).toFixed(1)}h0`;
  const known = [...values.keys()].filter(has);
  const lone = known.filter((i) => !has(i - 1) && !has(i + 1));
  return svg('g', {}, svg('path', { class: 'line', d: known.map(point).join('') }), svg('path', { class: 'line dots', d: lone.map(point).join('') }));
}

/**
 * @param {object} plot
 * @param {string} plot.label @param {string} plot.figure the hour in one number
 * @param {string} [plot.aside] @param {string} plot.tone
 * @param {number[]} plot.values @param {Unit} plot.unit
 * @param {number} [plot.top] the value of a full bar, if not the peak
 */
function plot({ label, figure, aside, tone, values, unit, top = peakOf(values) }) {
  const peak = UNITS[unit](peakOf(values));
  const attributes = {
    class: `plot ${tone}`,
    viewBox: `0 0 ${MINUTES} ${HEIGHT}`,
    preserveAspectRatio: 'none',
    role: 'img',
    'aria-label': `${label} by the minute, with a peak of ${peak}`,
    'data-values': values.join(),
    'data-unit': unit,
  };
  return html(
    'figure',
    {},
    html('figcaption', {}, html('span', {}, label), ' ', html('strong', {}, figure), ' ', html('small', {}, aside ?? `peak ${peak}`)),
    svg('svg', attributes, unit === 'ms' ? line(values) : bars(values, top)),
  );
}

/** @param {Series} series */
export function upstreamPlots({ attempts, errors, duration_ms: spent }) {
  const total = sum(attempts);
  const means = attempts.map((made, i) => (made > 0 ? Math.round(spent[i] / made) : NaN));
  const shares = attempts.map((made, i) => errors[i] / made);
  return [
    plot({ label: 'Attempts', figure: number(total), tone: 'plain', values: attempts, unit: 'count' }),
    plot({ label: 'Errors', figure: number(sum(errors)), aside: percent(sum(errors), total), tone: 'bad', values: shares, unit: 'share', top: 1 }),
    plot({ label: 'Latency', figure: duration(sum(spent) / total), tone: 'plain', values: means, unit: 'ms' }),
  ];
}

/** @param {History} history */
export function showTotals({ calls, time, last_step_ms: lastStepMs }) {
  lastMinuteMs = Date.parse(time) - lastStepMs;
  const all = calls.ok.map((_, i) => sum(Object.values(calls).map((series) => series[i])));
  /** @param {string} label @param {string} tone @param {number[]} values @param {string} [aside] */
  const tile = (label, tone, values, aside) =>
    html(
      'div',
      { class: 'card' },
      plot({ label, figure: number(sum(values)), aside, tone, values, unit: 'count', top: peakOf(all) }),
      html('div', { class: 'axis', 'aria-hidden': 'true' }, html('span', {}, '1 h ago'), html('span', {}, 'now')),
    );
  show(
    byId('totals'),
    tile('Calls', 'plain', all),
    tile('Rescued', 'saved', calls.rescued, percent(sum(calls.rescued), sum(all))),
    tile('Failed', 'bad', calls.failed, percent(sum(calls.failed), sum(all))),
  );
}

/** The minute under the pointer. @param {PointerEvent} event */
function showReadout({ target, clientX }) {
  const readout = byId('readout');
  const pointed = target instanceof Element && target.closest('.plot');
  readout.hidden = true;
  if (!pointed) return;
  const box = pointed.getBoundingClientRect();
  const minutesAgo = Math.max(0, Math.floor((MINUTES * (box.right - clientX)) / box.width));
  const value = Number(pointed.getAttribute('data-values')?.split(',').at(-1 - minutesAgo));
  if (!Number.isFinite(value)) return;
  const minute = timeOfDay(lastMinuteMs - minutesAgo * 60_000).slice(0, 5);
  show(readout, `${minute} · ${UNITS[/** @type {Unit} */ (pointed.getAttribute('data-unit'))](value)}`);
  readout.hidden = false;
  readout.style.left = `${scrollX + Math.max(0, clientX - readout.offsetWidth)}px`;
  readout.style.top = `${scrollY + box.bottom + 4}px`;
}

document.addEventListener('pointermove', showReadout);
document.addEventListener('pointerdown', showReadout);
