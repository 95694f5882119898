// The admin port: its token, and the parts of its answers that the page reads.

/**
 * @typedef {object} Step
 * @property {string} [kind]
 * @property {number} [at_ms]
 * @property {number} [latency_ms]
 * @property {number} [first_token_ms]
 * @property {number} [retry_after_ms]
 * @property {number} [attempt]
 * @property {number} [status]
 * @property {string} [upstream]
 * @property {string} [model]
 * @property {string} [class]
 * @property {string} [code]
 * @property {string} [detail]
 * @property {string} [reason]
 * @property {string} [verified]
 * @property {boolean} [injected]
 *
 * @typedef {Partial<Record<'request_id' | 'trace_id' | 'tenant' | 'session' | 'step' | 'route' | 'tool'
 *   | 'model' | 'idempotency_key' | 'error' | 'escalation', string>>} Caller
 *
 * @typedef {Caller & {request_id: string, time: string, outcome: string, attempt: number, latency_ms: number,
 *   upstream?: string, requested_model?: string, status?: number, class?: string, conclusion?: string,
 *   degraded?: string[], replayed?: boolean, injected?: boolean, drill?: boolean, timeline?: Step[]}} Call
 *
 * @typedef {Caller & {id: string, time: string, summary: string, options: string[], tried?: Step[]}} Escalation
 *
 * @typedef {{state: string, retry_in_ms?: number, window_attempts: number, window_failures: number}} Breaker
 * @typedef {{samples: number, p50_ms?: number, p95_ms?: number}} Latency
 * @typedef {{breaker: Breaker, first_token: Latency, response: Latency}} Model
 * @typedef {{kind: string, model?: string, key: string, class: string, remaining_ms: number}} Hold
 * @typedef {{upstream: string, model?: string, weight?: number}} Target
 * @typedef {{status?: number, delay_ms?: number, hang?: boolean, reset?: boolean, cut_after?: number,
 *   rate: string, remaining_ms: number}} Fault
 *
 * @typedef {object} Upstream
 * @property {string} kind
 * @property {string} api
 * @property {string} origin
 * @property {boolean} disabled
 * @property {number} keys
 * @property {number} in_flight
 * @property {number} queued
 * @property {number} paced
 * @property {{state: string}} breaker
 * @property {Hold[]} holds
 * @property {Fault} [fault]
 * @property {Record<string, Model>} models
 * @property {Step & {request_id: string, age_ms: number}} [last_failure]
 *
 * @typedef {object} Status
 * @property {string} version
 * @property {number} uptime_ms
 * @property {boolean} draining
 * @property {boolean} read_only
 * @property {number} dropped_log_lines
 * @property {{used: number, limit: number}} memory
 * @property {{state: string, problem?: string, warnings: string[], open_escalations: number}} store
 * @property {{problem?: string}} reload
 * @property {{connected: boolean, problem?: string, replicas: number}} [redis]
 * @property {Record<string, Upstream>} upstreams
 * @property {Record<string, {to: Target[]}>} routes
 *
 * @typedef {{attempts: number[], errors: number[], duration_ms: number[]}} Series
 * @typedef {{time: string, last_step_ms: number, calls: Record<string, number[]>, upstreams: Record<string, Series>}} History
 */

const PATIENCE_MS = 8000;
const TOKEN_KEY = 'breakwater-token';

export class ApiError extends Error {
  /** @param {number} status 0 when there was no answer @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** A browser that blocks cookies refuses storage too; the token then lasts until a reload. */
function storage() {
  try {
    return sessionStorage;
  } catch {
    return undefined;
  }
}

let token = storage()?.getItem(TOKEN_KEY) ?? '';

export const hasToken = () => token !== '';

/** @param {string} typed */
export function setToken(typed) {
  // A header is bytes, and fetch takes one character for each.
  token = String.fromCharCode(...new TextEncoder().encode(typed.trim().replace(/^bearer\s+/i, '')));
  storage()?.setItem(TOKEN_KEY, token);
}

/**
 * A GET, or with a body a POST. Rejects with an ApiError.
 * @param {string} path relative, so that the page works below a prefix
 * @param {object} [body]
 * @param {string} [method]
 * @returns {Promise<any>}
 */
export async function ask(path, body, method = body ? 'POST' : 'GET') {
  const patience = new AbortController();
  const timer = setTimeout(() => patience.abort(), PATIENCE_MS);
  try {
    const response = await fetch(path, {
      method,
      headers: token ? { authorization: `Bearer ${token}` } : {},
      body: body && JSON.stringify(body),
      signal: patience.signal,
    });
    const json = await response.json().catch(() => undefined);
    if (response.ok && json) return json;
    throw new ApiError(response.status, json?.error?.message ?? `The answer (${response.status}) was not Breakwater's.`);
  } catch (error) {
    if (error instanceof ApiError) throw error;
    throw new ApiError(0, patience.signal.aborted ? `No answer came in ${PATIENCE_MS / 1000} s.` : 'The connection failed.');
  } finally {
    clearTimeout(timer);
  }
}
