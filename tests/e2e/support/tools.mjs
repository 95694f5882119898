// Shared by the tests of contracts, keys, checkpoints and stale answers.
import assert from 'node:assert/strict';
import { NO_BREAKER, assertOwnError } from './calls.mjs';
import { startChain } from './chain.mjs';
import { until } from './lifetime.mjs';
import { startRedis } from './redis.mjs';
import { reply } from './steps.mjs';

export const PAYMENT = { ref: 'order-1', amount: 5 };
export const ALICE = { authorization: 'Bearer dummy-alice' };
export const BOB = { authorization: 'Bearer dummy-bob' };

/** With STORE=redis, startTools() keeps the store there, in place of a file. */
export const ON_REDIS = process.env.STORE === 'redis';

/**
 * startChain for tools. operations is the first tool's contract, or a list of them; one that has no
 * `match` is for POST /payments.
 */
export async function startTools(t, scripts, operations = [], options = {}) {
  const [first] = Object.keys(scripts);
  const contracts = [operations].flat().map((operation) => ({ match: 'POST /payments', ...operation }));
  const own = { ...(contracts.length > 0 && { operations: contracts }), ...options.upstreams?.[first] };
  const upstreams = { ...options.upstreams, [first]: own };
  const config = { ...(ON_REDIS && { redis: { url: (await startRedis(t)).url, lease: '1s' } }), ...options.config };
  return startChain(t, scripts, { api: 'http', breaker: NO_BREAKER, ...options, upstreams, config });
}

/** Options of request() with this Idempotency-Key, if there is one. */
export const withKey = (key, { headers, ...options } = {}) => ({
  headers: { ...(key && { 'idempotency-key': key }), ...headers },
  ...options,
});

/** Sends PAYMENT, unless options have another body or path. */
export const pay = (proxy, key, { path = '/payments', ...options } = {}) =>
  proxy.request(path, withKey(key, { body: PAYMENT, ...options }));

/** Options of request() for a body that is a form. */
export const form = (body, headers) => ({
  body,
  headers: { 'content-type': 'application/x-www-form-urlencoded', ...headers },
});

/** A step whose every answer is new: {id: 1}, {id: 2} and so on. */
export function receipts(headers) {
  let id = 0;
  return (request, response) => reply(200, { id: ++id }, headers)(request, response);
}

/** A step that follows one script for GET and another for the rest. The last step of each repeats. */
export function lookupsAndWrites(lookups, writes) {
  const scripts = [[lookups].flat(), [writes].flat()];
  return (request, response) => {
    const steps = scripts[request.method === 'GET' ? 0 : 1];
    return (steps.length > 1 ? steps.shift() : steps[0])(request, response);
  };
}

export const methodsAt = ({ requests }) => requests.map(({ method }) => method).join(' ');

/** The keys that reached a mock with its writes. */
export const keysAt = ({ requests }, header = 'idempotency-key') =>
  requests.filter(({ method }) => method !== 'GET').map(({ headers }) => headers[header]);

/** Asserts that count writes reached the mock, all under one key. */
export function assertOneKey(mock, count, header) {
  const keys = keysAt(mock, header);
  assert.ok(keys[0], 'no key was sent');
  assert.deepEqual(keys, Array(count).fill(keys[0]));
}

export const isReplay = ({ headers }) => headers['breakwater-replayed'] === 'true';

/** Asserts a success that was not replayed, and if given, which of receipts() it is. */
export function assertRan(result, id) {
  assert.deepEqual([result.status, isReplay(result)], [200, false], result.text);
  if (id) assert.equal(result.json.id, id);
}

export function assertReplayOf(result, original) {
  const view = ({ status, text, headers, complete }) => ({ status, text, type: headers['content-type'], complete });
  assert.deepEqual(view(result), view(original));
  assert.ok(isReplay(result), 'not marked as replayed');
}

/** Asserts OUTCOME_UNKNOWN, and returns the id of its escalation. */
export function assertUnknown(result) {
  assertOwnError(result, 424, 'OUTCOME_UNKNOWN');
  assert.ok(result.json.error.escalation?.id, result.text);
  return result.json.error.escalation.id;
}

export const openEscalations = async (proxy) => (await proxy.admin('/escalations')).json.escalations.map(({ id }) => id);

export async function resolveAs(proxy, id, resolution) {
  const { status, text } = await proxy.admin(`/escalations/${id}`, { body: { resolution } });
  assert.equal(status, 200, text);
}

/** Starts send({signal}), and hangs up once ready() is true. */
export async function leaveWhen(ready, send) {
  const leaving = new AbortController();
  const sent = send({ signal: leaving.signal }).catch(() => {});
  await until(ready);
  leaving.abort();
  await sent;
}

/** kill -9, and a new daemon with the same config and store. */
export async function crash(proxy) {
  await proxy.kill();
  return proxy.restart();
}
