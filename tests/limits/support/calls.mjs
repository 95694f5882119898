// The calls that meet a lack of memory, and what must hold of each whatever happens.
import { brotliCompressSync, gzipSync } from 'node:zlib';
import { NO_BREAKER } from '../../e2e/support/calls.mjs';
import {
  answer, assert, certificates, failure, hang, keyOf, parseJson, reply, sampleAnswer, sampleStream, startUpstream,
  stream, textOf, upstreamConfig,
} from '../../e2e/support/index.mjs';
import { PROGRESS, rpcRequest, server, streamed, text } from '../../e2e/support/mcp.mjs';
import { startRedis } from '../../e2e/support/redis.mjs';
import { eventsOf } from '../../e2e/support/streams.mjs';
import { lookupsAndWrites } from '../../e2e/support/tools.mjs';

// Long enough to cross several reads, and with no two words alike.
const WORDS = Array.from({ length: 12 }, (_, i) => `word${i}${'x'.repeat(3000)}`).join(' ');
const RECEIPT = { receipt: WORDS };
const SCHEMA = { type: 'object', properties: { ref: { type: 'string', pattern: '^(order|bill)-\\d+$' } }, required: ['ref'] };

const streamedText = (body) =>
  eventsOf(body).map((event) => event.choices?.[0]?.delta?.content ?? event.delta?.text ?? event.delta ?? '')
    .filter((piece) => typeof piece === 'string').join('');

/** A call to a model. scripts is {name: [api, step]}. */
function model(dialect, scripts, { stream = false, fields, said = WORDS, ...settings } = {}) {
  return {
    scripts,
    ...settings,
    send: (proxy, id) =>
      proxy.call(dialect, { stream, user: WORDS, ...fields }, { headers: settings.keyed ? { 'idempotency-key': id } : {} }),
    errorOf: (got) => got.json?.error ?? eventsOf(got.text).at(-1)?.error,
    assertWhole(got) {
      assert.equal(stream ? streamedText(got.text) : textOf(got.json), said);
      if (stream) assert.match(got.text.slice(-50_000), /\[DONE\]|message_stop|response\.completed/);
    },
  };
}

/** A side effect under a key. Its id is in the body, so that the mock can count its runs. */
function payment(contract, step, settings) {
  return {
    scripts: { a: ['http', step] },
    upstream: { operations: [{ match: 'POST /payments', ...contract }] },
    sideEffect: true,
    send: (proxy, id) => proxy.request('/payments', { body: { ref: id, memo: WORDS }, headers: { 'idempotency-key': id } }),
    errorOf: (got) => got.json?.error,
    assertWhole: (got) => assert.deepEqual(got.json, RECEIPT),
    ...settings,
  };
}

const mcpTool = {
  scripts: { a: ['mcp', server({ pay: streamed(text(WORDS), [PROGRESS]) })] },
  route: { path: '/mcp' },
  sideEffect: true,
  send: (proxy, id) => proxy.request('/mcp', rpcRequest('tools/call', { name: 'pay', arguments: { ref: id } }, { key: id })),
  errorOf(got) {
    const last = got.json ?? eventsOf(got.text).at(-1);
    return last?.result?._meta?.['breakwater/error'] ? { code: last.result._meta['breakwater/error'].code, message: last.result.content[0].text } : last?.error;
  },
  assertWhole: (got) => assert.deepEqual((got.json ?? eventsOf(got.text).at(-1)).result, text(WORDS)),
};

const whole = answer(WORDS);
const coded = (coding, compress) =>
  reply(200, compress(JSON.stringify(sampleAnswer('chat', { text: WORDS }))), { 'content-type': 'application/json', 'content-encoding': coding });
const { opening, content } = sampleStream('chat', { text: WORDS });
const cut = stream([...opening, ...content.slice(0, 5)], { end: 'cut' });
const CLAUDE = { targets: { b: { model: 'claude-sonnet-4-5' } } };

// The client is told of the failure that could not be mended, and the timeline says why not.
const EXPLAINED_LATER = { explainedLater: true };

const inJson = JSON.stringify(RECEIPT);
const corrected = (request, response) => answer(request.json.messages.length > 1 ? inJson : WORDS)(request, response);
const reflected = (stream) => model('chat', { a: ['openai', corrected] }, {
  stream, said: inJson, ...EXPLAINED_LATER, fields: { response_format: { type: 'json_object' } }, route: { recover: { reflections: 1 } },
});

const TURNS = Array.from({ length: 41 }, (_, i) => ({ role: i % 2 ? 'assistant' : 'user', content: `Turn ${i}. `.repeat(300) }));
const overflow = failure(400, { code: 'context_length_exceeded', message: "This model's maximum context length is 20000 tokens. However, your messages resulted in 30000 tokens." });
const shortOnly = (request, response) => (request.json.messages.length < TURNS.length ? whole : overflow)(request, response);

// With no room to add its field to the body, the header alone says it.
const receiptMarked = (reason) => (got) => assert.deepEqual([got.json.receipt, got.headers['breakwater-degraded']], [WORDS, reason]);

const lookup = {
  scripts: { a: ['http', failure(503)], b: ['http', reply(200, RECEIPT)] },
  upstream: { operations: [{ match: 'POST /rates', repeat: 'safe', stale: '1h' }] },
  send: (proxy, id) => proxy.request('/rates', { body: { ref: id } }),
  errorOf: (got) => got.json?.error,
  assertWhole: receiptMarked('fallback'),
};

export const CALLS = {
  plain: model('chat', { a: ['openai', whole] }),
  gzip: model('chat', { a: ['openai', coded('gzip', gzipSync)] }),
  brotli: model('chat', { a: ['openai', coded('br', brotliCompressSync)] }),
  'TLS on both sides': model('chat', { a: ['openai', whole] }, { tls: true }),
  streamed: model('chat', { a: ['openai', whole] }, { stream: true }),
  'streamed and buffered': model('anthropic', { a: ['anthropic', whole] }, { stream: true, route: { stream: { buffer: true } } }),
  'streamed, cut and resumed': model('chat', { a: ['openai', cut], b: ['openai', whole] }, { stream: true, ...EXPLAINED_LATER, route: { stream: { on_cut: 'resume' } } }),
  'failed over and translated': model('chat', { a: ['openai', failure(503)], b: ['anthropic', whole] }, CLAUDE),
  'streamed and translated': model('chat', { b: ['anthropic', whole] }, { stream: true, ...CLAUDE }),
  'Responses, streamed and translated': model('responses', { b: ['anthropic', whole] }, { stream: true, ...CLAUDE }),
  hedged: model('chat', { a: ['openai', hang()], b: ['openai', whole] }, { stream: true, route: { hedge: '1ms', timeouts: { first_token: '2s' } } }),
  reflected: reflected(false),
  'streamed and reflected': reflected(true),
  'a prompt that is compressed': model('chat', { a: ['openai', shortOnly] }, { fields: { messages: TURNS }, ...EXPLAINED_LATER, route: { recover: { context: 'compress' } } }),
  "a tool's fallback": lookup,
  'a keyed stream': model('chat', { a: ['openai', whole] }, { stream: true, keyed: true }),
  'a keyed payment': payment({ repeat: 'never', request_schema: SCHEMA, response_schema: { required: ['receipt'] } }, reply(200, RECEIPT)),
  'a keyed payment that is verified': payment(
    { repeat: 'never', verify: { get: '/payments?ref={body.ref}', settle: '1ms' } },
    lookupsAndWrites(reply(200, RECEIPT), reply(500)),
    { ...EXPLAINED_LATER, assertWhole: receiptMarked('verified') },
  ),
  'a keyed payment, through Redis': payment({ repeat: 'never' }, reply(200, RECEIPT), { redis: true }),
  'a keyed MCP tool': mcpTool,
};

/** Starts a call's mocks. Resolves to {config, mocks}. */
export async function stage(t, { scripts, tls, redis, upstream, targets, route }) {
  const mocks = {};
  const upstreams = {};
  for (const [name, [api, step]] of Object.entries(scripts)) {
    mocks[name] = await startUpstream(t, step, { tls });
    upstreams[name] = upstreamConfig(name, mocks[name], { api, ...upstream });
  }
  const to = Object.keys(scripts).map((name) => ({ upstream: name, ...targets?.[name] }));
  const config = {
    workers: 1,
    ...(tls && { tls: certificates().server }),
    ...(redis && { redis: { url: (await startRedis(t)).url, lease: '1s' } }),
    defaults: { retry: { attempts: 1, base_delay: '1ms' }, breaker: NO_BREAKER },
    upstreams,
    routes: [{ path: '/', to, ...route }],
  };
  return { config, mocks };
}

/** Resolves to the answer, or to {complete: false} if the connection broke before one. */
export const attempt = (call, proxy, id) => call.send(proxy, id).catch((error) => ({ complete: false, text: error.message }));

/** 'broken', 'whole' or the error that the client was given. Throws if it is half an answer. */
export function verdictOn(call, got) {
  if (!got.complete) return 'broken';
  const error = call.errorOf(got);
  if (error) return error;
  assert.equal(got.status, 200, got.text);
  call.assertWhole(got);
  return 'whole';
}

/** Asserts that what reached the mocks since the last look was whole, and did not act twice. */
export function assertSentWell(call, mocks) {
  const requests = Object.entries(mocks).flatMap(([name, mock]) =>
    mock.requests.splice(0).map((request) => ({ name, ...request })));
  for (const { name, method, body, rawHeaders } of requests) {
    assert.ok(method === 'POST' ? parseJson(body) : method === 'GET' && call.sideEffect, 'a damaged request was sent');
    assert.ok(rawHeaders.some((value) => value.endsWith(keyOf(name))), 'a request went without its key');
  }
  const runs = requests.filter(({ method }) => method === 'POST').length;
  if (call.sideEffect) assert.ok(runs <= 1, `the side effect ran ${runs} times`);
}
