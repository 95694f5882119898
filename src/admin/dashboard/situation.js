// What the daemon's answers amount to: who is down, and who serves instead. It touches no DOM.
import { capital, count, duration, faultText, list, percent, phrase, sum, targetName } from './words.js';

/**
 * @import {Call, History, Series, Status, Target, Upstream} from './api.js'
 * @import {Tone} from './dom.js'
 *
 * @typedef {object} Standing
 * @property {string} name
 * @property {Upstream} upstream
 * @property {Series | undefined} series
 * @property {State} state
 * @property {string} note
 * @property {string[] | undefined} brokenModels those with a breaker that is not closed; undefined when all of it is out
 *
 * @typedef {{tone: Tone, text: string}} Finding
 * @typedef {keyof typeof STATES} State
 */

/** The worst first. @satisfies {Record<string, {tone: Tone, label: string, said?: string}>} */
export const STATES = {
  down: { tone: 'bad', label: 'Down', said: 'down' },
  partly: { tone: 'bad', label: 'Partly down', said: 'partly down' },
  trial: { tone: 'warn', label: 'On trial', said: 'on trial after failing' },
  disabled: { tone: 'off', label: 'Taken out', said: 'taken out' },
  failing: { tone: 'warn', label: 'Failing', said: 'failing' },
  held: { tone: 'warn', label: 'On hold', said: 'on hold' },
  healthy: { tone: 'good', label: 'Healthy', said: '' },
  idle: { tone: 'idle', label: 'Idle', said: '' },
};
const WORST_FIRST = /** @type {State[]} */ (Object.keys(STATES));

/** The minute under way, and the one before it. */
const LATELY = -2;
const LATELY_MS = 120_000;
const FAILING_SHARE = 0.2;
const MOST_ROUTES = 5;

/** @param {Series | undefined} series */
const lately = (series) => ({ attempts: sum(series?.attempts.slice(LATELY) ?? []), errors: sum(series?.errors.slice(LATELY) ?? []) });

/** @param {Upstream} upstream @returns {Pick<Standing, 'state' | 'note' | 'brokenModels'> | undefined} */
function breakerTrouble({ models }) {
  const all = Object.entries(models);
  const broken = all.filter(([, { breaker }]) => breaker.state !== 'closed');
  if (broken.length === 0) return undefined;
  const brokenModels = broken.map(([model]) => model);
  const waits = broken.flatMap(([, { breaker }]) => breaker.retry_in_ms ?? []);
  const othersWork = all.some(([, { breaker }]) => breaker.state === 'closed' && breaker.window_attempts > breaker.window_failures);
  const which = brokenModels[0] ? ` for ${list(brokenModels)}` : '';
  if (waits.length === 0) return { state: 'trial', note: `Breaker half-open${which}`, brokenModels };
  const note = `Breaker open${which}; next trial in ${duration(Math.min(...waits))}`;
  return { state: othersWork ? 'partly' : 'down', note, brokenModels };
}

/** @param {Upstream} upstream @param {Series | undefined} series @returns {Pick<Standing, 'state' | 'note' | 'brokenModels'>} */
function condition(upstream, series) {
  if (upstream.disabled) return { state: 'disabled', note: 'Gets no calls until it is put back', brokenModels: undefined };
  // A hold on one client's key says nothing about the other clients.
  const holds = upstream.holds.filter(({ key }) => key === 'configured');
  const benches = holds.filter(({ kind }) => kind === 'bench');
  if (benches.length >= Math.max(upstream.keys, 1))
    return { state: 'down', note: capital(list(benches.map((bench) => phrase(bench.class)))), brokenModels: undefined };
  const trouble = breakerTrouble(upstream);
  if (trouble) return trouble;

  const { attempts, errors } = lately(series);
  const hold = benches[0] ?? holds[0];
  if (hold) {
    const what = hold.kind === 'bench' ? `${benches.length} of ${upstream.keys} keys benched` : `${duration(hold.remaining_ms)} to go`;
    return { state: 'held', note: `${capital(phrase(hold.class))}; ${what}`, brokenModels: [] };
  }
  if (errors > 0 && errors >= FAILING_SHARE * attempts)
    return { state: 'failing', note: `${percent(errors, attempts)} of ${count(attempts, 'recent attempt')} failed`, brokenModels: [] };
  if (!series && upstream.in_flight === 0) return { state: 'idle', note: '', brokenModels: [] };
  return { state: 'healthy', note: 'Breaker closed', brokenModels: [] };
}

/** Every upstream, the worst first. @param {Status} status @param {History} history @returns {Standing[]} */
export function standingsOf(status, history) {
  const allSeries = new Map(Object.entries(history.upstreams));
  return Object.entries(status.upstreams)
    .map(([name, upstream]) => ({ name, upstream, series: allSeries.get(name), ...condition(upstream, allSeries.get(name)) }))
    .sort((a, b) => WORST_FIRST.indexOf(a.state) - WORST_FIRST.indexOf(b.state));
}

/** Whether calls pass it over. @param {Standing | undefined} standing @param {string} [model] */
export function isOut(standing, model) {
  if (!standing?.brokenModels) return true;
  const { brokenModels, state } = standing;
  // With `scope: upstream`, a model that was never called shares the breaker too.
  const untried = model !== undefined && !Object.hasOwn(standing.upstream.models, model);
  if (model === undefined || (untried && state === 'down')) return brokenModels.length > 0;
  return brokenModels.includes(model);
}

/**
 * Each route whose first target is out. The order of the route only says who should serve, since that
 * one may be unable to take the requests. A rescued call proves it, and so does any answer of a
 * weighted peer, which is no rescue.
 * @param {Status} status @param {Standing[]} standings @param {Call[]} rescues recent ones, newest first
 */
function detoursOf(status, standings, rescues) {
  const byName = new Map(standings.map((standing) => [standing.name, standing]));
  const works = (/** @type {Partial<Target>} */ { upstream = '', model }) => !isOut(byName.get(upstream), model);
  const answers = (/** @type {Target} */ { upstream }) => {
    const { attempts, errors } = lately(byName.get(upstream)?.series);
    return attempts > errors;
  };
  return Object.entries(status.routes).flatMap(([route, { to }]) => {
    if (to.length === 0 || works(to[0])) return [];
    const own = rescues.filter((call) => call.route === route);
    const rescue = own.find((call) => call.degraded?.includes('fallback') && !call.degraded.includes('stale') && works(call));
    const proof = rescue ?? to.find((target) => to[0].weight && target.weight && works(target) && answers(target));
    const spare = proof ?? to.find(works);
    const partly = to[0].model === undefined && byName.get(to[0].upstream)?.state === 'partly';
    const scope = partly ? ` for ${list(byName.get(to[0].upstream)?.brokenModels ?? [])}` : '';
    return { route, first: to[0], spare, proven: Boolean(proof), scope, stale: own.some((call) => call.degraded?.includes('stale')) };
  });
}

/** @typedef {ReturnType<typeof detoursOf>[number]} Detour */

/** @param {string[]} names @param {string} what */
const are = (names, what) => (names.length === 0 ? '' : `${list(names)} ${new Set(names).size > 1 ? 'are' : 'is'} ${what}.`);

/** @param {Detour[]} detours */
function whoServes(detours) {
  const spares = (/** @type {boolean} */ proven) => detours.flatMap((each) => (each.proven === proven && each.spare?.upstream) || []);
  const stranded = detours.filter(({ spare }) => !spare).map(({ route, scope }) => route + scope);
  return [
    are(spares(true), 'serving instead'),
    are(spares(false).filter((name) => !spares(true).includes(name)), 'next in line'),
    stranded.length > 0 && `${stranded.length > 1 ? 'Routes' : 'Route'} ${list(stranded)} ${stranded.length > 1 ? 'have' : 'has'} no working target.`,
  ];
}

/** @param {Detour} detour @returns {Finding} */
function detourFinding({ route, first, spare, proven, scope, stale }) {
  const start = `Route ${route}${scope}:`;
  if (!spare) return { tone: 'bad', text: `${start} every target is out${stale ? '; stale answers are being served' : ''}.` };
  return { tone: 'saved', text: `${start} ${targetName(spare)} ${proven ? 'answers' : 'is next in line'} in place of ${targetName(first)}.` };
}

/** @param {Status} status @returns {Finding[]} */
function faultFindings({ upstreams }) {
  const faults = Object.entries(upstreams).flatMap(([name, { fault }]) => (fault ? { name, fault } : []));
  if (faults.length > MOST_ROUTES) return [{ tone: 'warn', text: `Faults are being injected at ${list(faults.map(({ name }) => name))}.` }];
  return faults.map(({ name, fault }) => ({ tone: 'warn', text: `A fault is being injected at ${name}: ${faultText(fault)}.` }));
}

/** What is wrong with the daemon itself. @param {Status} status @returns {Finding[]} */
function ownFindings({ draining, reload, redis, store, memory, dropped_log_lines: dropped }) {
  /** @type {[unknown, Tone, string][]} */
  const checks = [
    [draining, 'warn', 'Breakwater is stopping, once the calls under way have ended.'],
    [store.state === 'failing', 'bad', `The store cannot be used: ${store.problem}. Side effects that need a record are refused.`],
    [redis?.problem, 'warn', `Cut off from the fleet: ${redis?.problem}. Breakers, rates and budgets are this replica's own.`],
    ...store.warnings.map((warning) => /** @type {[unknown, Tone, string]} */ ([true, 'warn', `${warning}.`])),
    [reload.problem, 'warn', `The last reload was refused, so the old config serves. ${reload.problem?.split('\n')[0]}`],
    [memory.used > 0.8 * memory.limit, 'warn', `Calls hold ${percent(memory.used, memory.limit)} of limits.memory.`],
    [store.open_escalations, 'warn', `${count(store.open_escalations, 'escalation')} waiting for a person.`],
    [dropped, 'idle', `${count(dropped, 'log line')} dropped since the start.`],
  ];
  return checks.flatMap(([applies, tone, text]) => (applies ? { tone, text } : []));
}

/**
 * The top of the page.
 * @param {Status} status @param {History} history @param {Standing[]} standings @param {Call[]} rescues newest first
 * @returns {{tone: Tone, verdict: string, rescued: string, findings: Finding[]}}
 */
export function situationOf(status, history, standings, rescues) {
  const recent = rescues.filter(({ time, drill }) => !drill && Date.parse(history.time) - Date.parse(time) < LATELY_MS);
  const detours = detoursOf(status, standings, recent).sort((a, b) => Number(Boolean(a.spare)) - Number(Boolean(b.spare)));
  const troubled = standings.filter(({ state }) => STATES[state].said);
  // Beside an outage, lesser trouble is left to the rows below.
  const affected = new Set(detours.flatMap(({ route }) => status.routes[route].to.map(({ upstream }) => upstream)));
  const out = troubled.filter((standing) => isOut(standing) && (standing.state !== 'disabled' || affected.has(standing.name)));
  const named = out.some(({ state }) => state !== 'disabled') ? out : troubled;
  const states = WORST_FIRST.map((state) => are(named.filter((each) => each.state === state).map(({ name }) => name), STATES[state].said));

  const failed = sum(history.calls.failed.slice(LATELY));
  const own = ownFindings(status);
  const findings = [...faultFindings(status), ...detours.slice(0, MOST_ROUTES).map(detourFinding)];
  if (detours.length > MOST_ROUTES) findings.push({ tone: 'idle', text: `${count(detours.length - MOST_ROUTES, 'more route')} affected.` });
  if (failed > 0) findings.push({ tone: 'bad', text: `${count(failed, 'call')} failed in the last minute or two.` });
  findings.push(...own);

  const tones = [...troubled.map(({ state }) => STATES[state].tone), ...findings.map(({ tone }) => tone)];
  const rescued = sum(history.calls.rescued);
  const period = status.uptime_ms < 3_600_000 ? 'since the start' : 'in the last hour';
  const calm = failed > 0 ? 'No upstream is down, but calls are failing.' : 'No upstream is down.';
  const called = Object.values(history.calls).some((values) => sum(values) > 0);
  return {
    tone: tones.includes('bad') ? 'bad' : tones.includes('warn') || tones.includes('off') ? 'warn' : 'good',
    verdict: troubled.length > 0 ? [...states, ...whoServes(detours)].filter(Boolean).join(' ') : calm,
    rescued: called ? `${count(rescued, 'call')} rescued ${period}.` : `No calls ${period}.`,
    findings,
  };
}
