// Clients, from the official SDKs down to a bare socket.
import { once } from 'node:events';
import http from 'node:http';
import https from 'node:https';
import net from 'node:net';
import tls from 'node:tls';
import { urlToHttpOptions } from 'node:url';
import { caPem } from './certificates.mjs';
import { cleanUp, until } from './lifetime.mjs';

export const CLIENT_KEY = 'client-dummy-key';

const isSecure = (url) => url.startsWith('https:');

/** The value of JSON text or bytes, or undefined. */
export function parseJson(text) {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

// The SDKs load when first used: most test files need one or none, and each takes a while.
async function sdkOptions(baseURL, options) {
  const common = { baseURL, apiKey: CLIENT_KEY, maxRetries: 0 };
  if (!isSecure(baseURL)) return { ...common, ...options };
  const { Agent } = await import('undici');
  const dispatcher = new Agent({ connect: { ca: caPem() } });
  return { ...common, fetchOptions: { dispatcher }, ...options };
}

/** The `openai` package's client, with no retries of its own unless options say so. */
export async function openaiClient(baseUrl, options) {
  const { OpenAI } = await import('openai');
  return new OpenAI(await sdkOptions(baseUrl, options));
}

/** The same for `@anthropic-ai/sdk`. */
export async function anthropicClient(baseUrl, options) {
  const { Anthropic } = await import('@anthropic-ai/sdk');
  return new Anthropic(await sdkOptions(baseUrl, { authToken: null, ...options }));
}

/** The same for `@google/genai`, over plain HTTP. */
export async function geminiClient(baseUrl, httpOptions) {
  const { GoogleGenAI } = await import('@google/genai');
  return new GoogleGenAI({
    vertexai: false,
    apiKey: CLIENT_KEY,
    httpOptions: { baseUrl, ...httpOptions },
  });
}

/**
 * Sends a request, and resolves to Node's IncomingMessage once its head is in. Unlike fetch it
 * sends the path and any header as given, and neither follows redirects nor decompresses. A body
 * that is neither text nor bytes goes as JSON. Other options are those of http.request.
 */
export function openRequest(origin, path, { body, headers, ...options } = {}) {
  const asIs = body === undefined || typeof body === 'string' || body instanceof Uint8Array;
  // Given a URL, Node 18's https.request ignores `path`.
  const { hostname, port } = urlToHttpOptions(new URL(origin));
  const outgoing = (isSecure(origin) ? https : http).request({
    hostname,
    port,
    path,
    method: body === undefined ? 'GET' : 'POST',
    headers: { ...(!asIs && { 'content-type': 'application/json' }), ...headers },
    agent: false,
    ...(isSecure(origin) && { ca: caPem() }),
    ...options,
  });
  return new Promise((resolve, reject) => {
    outgoing.on('response', resolve).on('error', reject);
    outgoing.end(asIs ? body : JSON.stringify(body));
  });
}

/**
 * The same, read to its end: {status, headers, rawHeaders, body, text, json, id, complete}. id is
 * the Breakwater-Request-Id; complete is false when the connection was cut inside the body.
 */
export async function request(origin, path, options) {
  const incoming = await openRequest(origin, path, options);
  const chunks = [];
  incoming.on('data', (chunk) => chunks.push(chunk));
  await new Promise((resolve) => incoming.on('close', resolve));
  const { statusCode: status, headers, rawHeaders, complete } = incoming;
  const body = Buffer.concat(chunks);
  const text = body.toString();
  const id = headers['breakwater-request-id'];
  return { status, headers, rawHeaders, body, text, json: parseJson(text), id, complete };
}

/**
 * A bare connection: {socket, text, closed, write(bytes), waitFor(pattern), waitForClose()}. text
 * is all that has arrived, a character for each byte; both waits resolve to it.
 */
export async function connect(t, url, options = {}) {
  const { hostname, port } = new URL(url);
  const address = { host: hostname.replace(/^\[|\]$/g, ''), port: Number(port), ...options };
  const socket = isSecure(url) ? tls.connect({ ca: caPem(), ...address }) : net.connect(address);
  cleanUp(t, () => socket.destroy());
  await once(socket, isSecure(url) ? 'secureConnect' : 'connect');
  const client = {
    socket,
    text: '',
    closed: false,
    write: (bytes) => new Promise((resolve) => socket.write(bytes, resolve)),
    async waitFor(pattern) {
      const found = () =>
        typeof pattern === 'string' ? client.text.includes(pattern) : pattern.test(client.text);
      await until(() => found() || client.closed, `${pattern} on the connection`);
      if (!found()) throw new Error(`Closed before ${pattern}. Received: ${client.text}`);
      return client.text;
    },
    async waitForClose() {
      await until(() => client.closed, 'the connection to close');
      return client.text;
    },
  };
  socket.setNoDelay();
  socket.on('data', (chunk) => (client.text += chunk.toString('latin1')));
  socket.on('error', (error) => (client.error = error));
  socket.on('close', () => (client.closed = true));
  return client;
}
