// Shared by the tests that speak HTTP by hand, or look at the daemon's process.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import net from 'node:net';
import { networkInterfaces } from 'node:os';
import { Worker } from 'node:worker_threads';
import { connect, parseJson } from './clients.mjs';
import { cleanUp, sleep, until } from './lifetime.mjs';

export const MIB = 1024 * 1024;

/** Options of startChain for one worker in front of a tool, with more settings of the file. */
export const tool = (config, options) => ({ api: 'http', config: { workers: 1, ...config }, ...options });

/** The head of an HTTP/1.1 request, from its method and target ("GET /") and its other fields. */
export const head = (start, ...fields) => [`${start} HTTP/1.1`, 'Host: localhost', ...fields, '', ''].join('\r\n');

/** A step that answers with the request's method, URL and body. */
export const echo = ({ method, url, body }, response) => response.end(`<${method} ${url} ${body}>`);

/** Sends text on a new connection, and resolves to all that comes back before it closes. */
export async function converse(t, url, text) {
  const client = await connect(t, url);
  await client.write(Buffer.from(text, 'latin1'));
  return client.waitForClose();
}

/** Asserts that text is one answer alone: this error of Breakwater's, on a connection that ends. */
export function assertRefusal(text, status, code, message = /./) {
  const [fields, body] = text.split(/\r\n\r\n(.*)/s);
  const error = parseJson(body)?.error;
  assert.deepEqual([fields.slice(0, 12), error?.code], [`HTTP/1.1 ${status}`, code], text);
  assert.match(fields, /^Connection: close$/m);
  assert.match(error.message, message);
}

/** A TCP server on loopback whose sockets end with the test. Resolves to its port. */
export async function listen(t, server) {
  server.on('connection', (socket) => {
    socket.on('error', () => {});
    cleanUp(t, () => socket.destroy());
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  cleanUp(t, () => server.close());
  return server.address().port;
}

const hasIpv6 = Object.values(networkInterfaces()).flat().some(({ address }) => address === '::1');

/** Options of a test that uses ::1. */
export const NEEDS_IPV6 = { skip: !hasIpv6 && 'loopback has no IPv6' };

/** Makes a loopback port ignore attempts to connect: its queue is full, and nobody accepts. */
export async function deafPort(t, host, port = 0) {
  const code = `
    const { parentPort, workerData } = require('node:worker_threads');
    const server = require('node:net').createServer().listen(workerData, () => {
      parentPort.postMessage(server.address().port);
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0);
    });`;
  const worker = new Worker(code, { eval: true, workerData: { host, port, backlog: 1 } });
  cleanUp(t, () => worker.terminate());
  const [bound] = await once(worker, 'message');
  const url = `http://${net.isIPv6(host) ? `[${host}]` : host}:${bound}`;
  await Promise.all([connect(t, url), connect(t, url)]);
  return url;
}

/** Resolves once the daemon's port refuses connections. */
export function portClosed({ port }) {
  const refuses = (resolve) => {
    const socket = net.connect(port, '127.0.0.1');
    socket.on('error', (error) => resolve(error.code === 'ECONNREFUSED'));
    socket.on('connect', () => socket.resetAndDestroy());
    socket.on('close', () => resolve(false));
  };
  return until(() => new Promise(refuses), 'the port to close');
}

/** The value of count() once it has stopped growing. */
export function plateau(count) {
  return until(async () => {
    const before = count();
    await sleep(150);
    return count() === before && before;
  }, 'a count to stop growing');
}

/**
 * Runs action, and asserts that the daemon's peak memory grew by less than bytes. A sanitizer's own
 * memory would drown ours, so with one the action only runs.
 */
export async function assertGrowsLessThan({ pid }, bytes, action) {
  const peak = () => 1024 * readFileSync(`/proc/${pid}/status`, 'utf8').match(/VmHWM:\s*(\d+)/)[1];
  const before = peak();
  await action();
  if (/lib[at]san/.test(readFileSync(`/proc/${pid}/maps`, 'utf8'))) return;
  assert.ok(peak() - before < bytes, `memory grew by ${peak() - before} bytes`);
}
