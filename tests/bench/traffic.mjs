// @ts-check
// Mocks and callers in this process, for the parts that count calls rather than CPU time. Unlike
// those of the end-to-end tests, they keep nothing of a call.
import { once } from 'node:events';
import http from 'node:http';
import { cleanUp, sampleAnswer, sampleRequest, sleep } from '../e2e/support/index.mjs';

/**
 * @typedef {import('./rig.mjs').Rig} Rig
 * @typedef {{status: number, text: string, id: string, ms: number}} Result
 * @typedef {{body?: string | Buffer, headers?: Record<string, string>, method?: string, host?: string}} Options
 */

export const CHAT_PATH = '/chat/completions';
export const ASK = JSON.stringify(sampleRequest('chat').body);
export const ANSWER = JSON.stringify(sampleAnswer('chat'));

const agent = new http.Agent({ keepAlive: true, maxFreeSockets: 1024 });

/**
 * Resolves to an entry for `upstreams`. handle is called once a request's body has come.
 * @param {Rig} rig @param {http.RequestListener} handle @param {object} [settings] @param {number} [fixedPort]
 */
export async function upstream(rig, handle, settings, fixedPort = 0) {
  const server = http.createServer((request, response) => request.resume().on('end', () => handle(request, response)));
  server.keepAliveTimeout = 0;
  await once(server.listen(fixedPort, '127.0.0.1', 4096), 'listening');
  cleanUp(rig, () => {
    server.close();
    server.closeAllConnections();
  });
  const { port } = /** @type {import('node:net').AddressInfo} */ (server.address());
  return { url: `http://127.0.0.1:${port}/v1`, api: 'openai-chat', key: 'dummy-upstream-key', ...settings };
}

/** @param {http.ServerResponse} response @param {number} status @param {string} [body] */
export function respond(response, status, body = status === 200 ? ANSWER : '{"error":{"message":"No."}}') {
  response.writeHead(status, { 'content-type': 'application/json' }).end(body);
}

/** Sends a request, and leaves its answer to the caller. @param {number} port @param {string} path @param {Options} options */
export function open(port, path, { body = ASK, headers, method = 'POST', host = '127.0.0.1' }) {
  return http
    .request({ host, port, path, method, agent, headers: { 'content-type': 'application/json', ...headers } })
    .end(body);
}

/** @param {number} port @param {string} path @param {Options} [options] @returns {Promise<Result>} */
export async function call(port, path, options = {}) {
  const began = performance.now();
  const [response] = await once(open(port, path, options), 'response');
  let text = '';
  for await (const piece of response) text += piece;
  return { status: response.statusCode, text, id: response.headers['breakwater-request-id'], ms: performance.now() - began };
}

/** A page of the admin port. @param {{adminPort: number}} proxy @param {string} path */
export const adminPage = ({ adminPort }, path) => call(adminPort, path, { method: 'GET', body: '' });

/**
 * Scrapes once. Resolves to a function that adds up a metric's series whose labels include a text.
 * @param {{adminPort: number}} proxy
 */
export async function readMetrics(proxy) {
  const samples = [...(await adminPage(proxy, '/metrics')).text.matchAll(/^breakwater_(\w+)(.*) (\S+)$/gm)];
  /** @param {string} wanted @param {string} [label] */
  return (wanted, label = '') =>
    samples.reduce((sum, [, name, labels, value]) => sum + (name === wanted && labels.includes(label) ? Number(value) : 0), 0);
}

/**
 * Starts jobs at a steady rate, however long the earlier ones take.
 * @template T
 * @param {number} perSecond @param {number} seconds @param {() => Promise<T>} job
 */
export async function atRate(perSecond, seconds, job) {
  const began = performance.now();
  const jobs = [];
  for (let i = 0; i < perSecond * seconds; i++) {
    const wait = began + (i * 1000) / perSecond - performance.now();
    if (wait > 0) await sleep(wait);
    const running = job();
    // It is awaited below, but may fail before then.
    running.catch(() => {});
    jobs.push(running);
  }
  return Promise.all(jobs);
}
