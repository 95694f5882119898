// Limits on requests, answers and streams, at their defaults. A row has the options of its daemon, a
// probe(size) that resolves to words, and what those must be: `within` (a 200) and `beyond`.
import http from 'node:http';
import { gzipSync } from 'node:zlib';
import { runMany } from '../../e2e/support/calls.mjs';
import { answer, cleanUp, connect, delayed, gate, raw, reply, sampleAnswer, sampleStream, stream, until } from '../../e2e/support/index.mjs';
import { MIB, converse, head } from '../../e2e/support/sockets.mjs';
import { padded, times, words } from './shapes.mjs';

const CLOSE = 'Connection: close';
const JSON_TYPE = { 'content-type': 'application/json' };
const INVALID_ANSWER = /^50\d .*"class":"invalid_answer"/;
const spoken = (answer) => answer.slice('HTTP/1.1 '.length).replaceAll('\r\n', ' ');

const headOf = (size) => head('GET /healthz', CLOSE, 'X: '.padEnd(size - head('GET /healthz', CLOSE, '').length, 'x'));
const fieldsOf = (count) => head('GET /healthz', CLOSE, ...times(Math.max(count - 2, 0), (i) => `X-${i}: 1`));

/** Uploads until the end or an answer. framed: in chunks, so that the size is not known ahead. */
async function upload(t, url, start, size, { framed, text = '@' } = {}) {
  const client = await connect(t, url);
  await client.write(head(start, CLOSE, framed ? 'Transfer-Encoding: chunked' : `Content-Length: ${size}`));
  for (const piece of padded(text, size)) {
    if (client.text) break;
    const parts = framed ? [`${piece.length.toString(16)}\r\n`, piece, '\r\n'] : [piece];
    if (piece.length > 0) await Promise.all(parts.map(client.write));
  }
  if (framed) await client.write('0\r\n\r\n');
  return spoken(await client.waitForClose());
}

const onPort = (port, make) => async (size, { t, proxy }) => spoken(await converse(t, proxy[port], make(size)));

/** A row about what a model sends, by the step that make(size) gives. */
const fromModel = (row, make, fields) => ({
  daemon: { api: 'openai' },
  beyond: INVALID_ANSWER,
  small: 1000,
  ...row,
  async probe(size, { proxy, a }) {
    a.script(make(size));
    return words(await proxy.call('chat', fields));
  },
});

const ANSWER = JSON.stringify(sampleAnswer('chat', { text: '@' }));
const answerWith = (fields) => ['HTTP/1.1 200 OK', `Content-Length: ${ANSWER.length}`, 'Content-Type: application/json', CLOSE, ...fields, '', ''].join('\r\n');
const { opening, content, closing } = sampleStream('chat', { text: 'Hello @' });

/** A gzip member for each piece, so that the mock compresses each distinct piece once. */
function* zipped(pieces) {
  const known = new Map();
  for (const piece of pieces) {
    const key = typeof piece === 'string' ? piece : piece.length;
    if (!known.has(key)) known.set(key, gzipSync(piece));
    yield known.get(key);
  }
}

export const HTTP_LIMITS = [
  { name: 'bytes of a head', limit: 65_536, beyond: /^431 .*limits\.headers/, probe: onPort('url', headOf) },
  {
    name: "bytes of a body's chunk framing", limit: 65_536, small: 20, beyond: /^431 .*limits\.headers/,
    probe: onPort('url', (size) => head('POST /', CLOSE, 'Transfer-Encoding: chunked') + `${'0\r\nX: '.padEnd(size - 4, 'x')}\r\n\r\n`),
  },
  { name: 'header fields', limit: 256, beyond: /^431 .*256/, probe: onPort('url', fieldsOf) },
  {
    name: 'bytes of Connection', limit: 1024, small: 6, beyond: /^431 .*Connection/,
    probe: onPort('url', (size) => head('GET /', `Connection: ${'close'.padEnd(size, ',')}`)),
  },
  {
    name: 'limits.connections', limit: 20, beyond: /^503 .*limits\.connections/, daemon: { config: { limits: { connections: 20 } } },
    async probe(size, { t, proxy, a }) {
      const release = gate();
      a.script(delayed(release, answer()));
      // Its connections stay, and have to make way for those of the next size.
      const agent = new http.Agent({ keepAlive: true });
      cleanUp(t, () => agent.destroy());
      const ended = [];
      const all = runMany(size, size, () => proxy.request('/', { agent }).then((got) => ended.push(got)));
      await until(() => ended.length + a.count === size);
      release.open();
      await all;
      return a.count === Math.min(size, 20) ? words(ended[0]) : `${a.count} were served`;
    },
  },
  ...[false, true].map((framed) => ({
    name: `bytes of a body${framed ? ' in chunks' : ''}`, limit: 64 * MIB, beyond: /^413 .*limits\.body/,
    probe: (size, { t, proxy }) => upload(t, proxy.url, 'POST /', size, { framed }),
  })),
  {
    name: 'bytes of a request, by seven eighths of limits.memory', limit: 7 * MIB, small: 1000, beyond: /^413 .*limits\.memory/,
    daemon: { config: { limits: { memory: '8MiB', body: '1GiB' } } },
    probe: (size, { t, proxy }) => upload(t, proxy.url, 'POST /', size - head('POST /', CLOSE, `Content-Length: ${size}`).length),
  },
  { name: 'bytes of a head on the admin port', limit: 32_768, beyond: /^431 .*32 ?KiB/, probe: onPort('adminUrl', headOf) },
  { name: 'header fields on the admin port', limit: 256, beyond: /^431 .*256/, probe: onPort('adminUrl', fieldsOf) },
  {
    name: 'bytes of a body on the admin port', limit: 65_536, beyond: /^413 .*64 ?KiB/,
    probe: (size, { t, proxy }) => upload(t, proxy.adminUrl, 'GET /healthz', size),
  },
  {
    name: 'escalations on a page', limit: 1000, beyond: /^400 .*1,?000/,
    probe: async (size, { proxy }) => words(await proxy.admin(`/escalations?limit=${size}`)),
  },
  {
    name: 'calls on a page', limit: 1000, beyond: /^400 .*1,?000/,
    probe: async (size, { proxy }) => words(await proxy.admin(`/requests?limit=${size}`)),
  },
  {
    name: 'seconds of an injected fault', limit: 3600, beyond: /^400 .*1h/, daemon: { config: { admin: { faults: true } } },
    probe: async (size, { proxy }) => words(await proxy.admin('/upstreams/a/fault', { method: 'PUT', body: { reset: true, for: size } })),
  },
  {
    name: "bytes of a session's name in the log", limit: 128, within: /^whole/, beyond: /^128$/,
    async probe(size, { proxy }) {
      const { id } = await proxy.request('/', { headers: { 'breakwater-session': 'x'.repeat(size) } });
      const { session } = await proxy.waitForLog({ request_id: id });
      return session.length === size ? 'whole' : `${session.length}`;
    },
  },
  {
    name: "characters of a tenant's name", limit: 63, beyond: /^400 .*63/, daemon: { config: { tenants: { '*': {} } } },
    probe: async (size, { proxy }) => words(await proxy.request('/', { headers: { 'breakwater-tenant': 'x'.repeat(size) } })),
  },
  fromModel({ name: 'header fields of an answer', limit: 256, small: 3 }, (size) =>
    raw(answerWith(times(size - 3, (i) => `X-${i}: 1`)) + ANSWER)),
  fromModel({ name: "bytes of an answer's Connection", limit: 1024 }, (size) =>
    raw(answerWith([`Connection: ${'x'.repeat(size - 'close'.length)}`]) + ANSWER)),
  fromModel({ name: "bytes of an answer's head", limit: 128 * 1024 }, (size) => {
    // As an interim head and a final one: Node's client would not take that much at once.
    const interim = (length) => `${'HTTP/1.1 103 Early Hints\r\nX: '.padEnd(length - 4, 'x')}\r\n\r\n`;
    const spare = size - answerWith([]).length;
    const parts = Math.ceil(spare / 50_000);
    return raw(times(parts, (i) => interim(Math.floor((spare + i) / parts))).join('') + answerWith([]) + ANSWER);
  }),
  fromModel({ name: "bytes of a model's answer", limit: 64 * MIB }, (size) => stream(padded(ANSWER, size), { headers: JSON_TYPE })),
  fromModel({ name: "bytes of a model's answer, once unpacked", limit: 64 * MIB }, (size) =>
    reply(200, Buffer.concat([...zipped(padded(ANSWER, size))]), { ...JSON_TYPE, 'content-encoding': 'gzip' })),
  fromModel(
    { name: "bytes of a model's answer, by half of limits.memory", limit: 2 * MIB, daemon: { api: 'openai', config: { limits: { memory: '4MiB' } } } },
    (size) => stream(padded(ANSWER, size), { headers: JSON_TYPE }),
  ),
  ...[["a model's", 'openai', MIB], ["a tool's", 'http', 8 * MIB]].map(([whose, api, limit]) => fromModel(
    { name: `bytes of ${whose} error`, limit, daemon: { api }, within: /^400 .*xxx"}}$/, beyond: /^(503|424) .*breakwater_error.*a: 400/ },
    (size) => stream(padded('{"error":{"message":"@"}}', size), { status: 400, headers: JSON_TYPE }),
  )),
  {
    name: "bytes of a tool's answer that is held for a retry", limit: 8 * MIB, within: /^200 .*Hello/, beyond: /^cut /,
    daemon: { route: { retry: { attempts: 2, base_delay: '1ms' } } },
    async probe(size, { proxy, a }) {
      a.script(stream(padded('@', size), { end: 'cut', headers: { 'content-type': 'text/plain' } }), answer());
      return words(await proxy.request('/'));
    },
  },
  fromModel(
    { name: 'bytes of an event', limit: 16 * MIB, within: /^200 [^]*\[DONE\]/, beyond: /^200 [^]*STREAM_INTERRUPTED.*limits\.event/ },
    (size) => stream([...opening, content[0], ...padded(content[1], size), ...closing]),
    { stream: true },
  ),
];
