// A scriptable mock upstream that records what reaches it.
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import http from 'node:http';
import https from 'node:https';
import net from 'node:net';
import { caPem, certificates } from './certificates.mjs';
import { parseJson } from './clients.mjs';
import { cleanUp } from './lifetime.mjs';
import { reservePort } from './ports.mjs';
import { dialectOf } from './samples.mjs';
import { answer } from './steps.mjs';

function describe(incoming, body, connection) {
  const [path, query = ''] = incoming.url.split(/\?(.*)/s);
  const json = parseJson(body);
  return {
    method: incoming.method,
    url: incoming.url,
    path,
    query,
    headers: incoming.headers,
    rawHeaders: incoming.rawHeaders,
    body,
    json,
    dialect: dialectOf(path),
    model: json?.model ?? path.match(/\/models\/([^/:]+):/)?.[1],
    stream: json?.stream === true || path.endsWith(':streamGenerateContent'),
    connection,
    at: performance.now(),
  };
}

class Upstream {
  /** {method, url, path, query, headers, rawHeaders, body, json, dialect, model, stream, connection, at} */
  requests = [];
  /** {socket, closed} */
  connections = [];
  #steps;
  #server;
  #host;
  #errors = [];

  constructor(port, steps, { tls, clientCertificate, host = '127.0.0.1' }) {
    this.script(steps);
    this.#host = host;
    this.tls = Boolean(tls);
    this.port = port;
    this.url = `${tls ? 'https' : 'http'}://${net.isIPv6(host) ? `[${host}]` : host}:${port}`;
    const options = { maxHeaderSize: 1 << 20, keepAliveTimeout: 0, requestTimeout: 0 };
    if (tls) {
      const { cert, key } = tls === true ? certificates().server : tls;
      Object.assign(options, { cert: readFileSync(cert), key: readFileSync(key) });
      if (clientCertificate) Object.assign(options, { ca: caPem(), requestCert: true });
    }
    const bySocket = new WeakMap();
    this.#server = (tls ? https : http).createServer(options, (incoming, response) =>
      this.#serve(incoming, response, bySocket.get(incoming.socket)),
    );
    this.#server.on(tls ? 'secureConnection' : 'connection', (socket) => {
      const connection = { socket, closed: false };
      socket.on('close', () => (connection.closed = true));
      bySocket.set(socket, connection);
      this.connections.push(connection);
    });
  }

  /** Replaces the script. Each request takes the next step; the last step repeats. */
  script(...steps) {
    this.#steps = steps.flat();
  }

  /** How many requests have arrived whole. */
  get count() {
    return this.requests.length;
  }

  get last() {
    return this.requests.at(-1);
  }

  #serve(incoming, response, connection) {
    const chunks = [];
    incoming.on('data', (chunk) => chunks.push(chunk));
    incoming.on('end', async () => {
      const request = describe(incoming, Buffer.concat(chunks), connection);
      this.requests.push(request);
      const step = this.#steps.length > 1 ? this.#steps.shift() : this.#steps[0];
      try {
        await step(request, response);
      } catch (error) {
        this.#errors.push(error);
        connection.socket.destroy();
      }
    });
  }

  /** Listens; after stop(), on the same port as before. */
  async start() {
    this.#server.listen({ port: this.port, host: this.#host, backlog: 4096 });
    await once(this.#server, 'listening');
  }

  /** Dies: drops its connections, and refuses new ones until start(). */
  async stop() {
    this.#server.close();
    this.#server.closeAllConnections();
  }

  closeIdleConnections() {
    this.#server.closeIdleConnections();
  }

  /** Ends it for good, and throws what a step threw. */
  async close() {
    await this.stop();
    if (this.#errors.length > 0) throw this.#errors[0];
  }
}

/**
 * Starts a mock with a step or a list of them (see steps.mjs). Options: tls (true, or a {cert, key}
 * of certificates()), clientCertificate (demand one), host.
 */
export async function startUpstream(t, steps = answer(), options = {}) {
  const upstream = new Upstream(await reservePort(t), steps, options);
  await upstream.start();
  cleanUp(t, () => upstream.close());
  return upstream;
}
