// A healthy call arrives and returns as it was.
import { randomBytes } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { gzipSync } from 'node:zlib';
import { CHAT, MESSAGE, assertOwnError, assertServed } from './support/calls.mjs';
import {
  DIALECTS, TEXT, answer, apiOf, assert, delayed, gate, rejection, reply, sampleAnswer, sampleError,
  startChain, test, textOf, until,
} from './support/index.mjs';

const JSON_TYPE = { 'content-type': 'application/json' };

for (const tls of [false, true]) {
  const over = tls ? 'TLS' : 'plain HTTP';

  test(`the openai SDK works over ${over}, on one upstream connection`, async (t) => {
    const { proxy, a } = await startChain(t, { a: answer() }, { tls, config: { workers: 1 } });
    const client = await proxy.openai();
    assert.equal(textOf(await client.chat.completions.create(CHAT)), TEXT);
    assert.deepEqual(a.last.json, CHAT);
    assert.equal(textOf(await client.completions.create({ model: 'm', prompt: 'Hi' })), TEXT);
    assert.equal((await client.responses.create({ model: 'm', input: 'Hi' })).output_text, TEXT);
    assert.equal(textOf(await client.chat.completions.stream(CHAT).finalChatCompletion()), TEXT);
    assert.deepEqual([a.count, a.connections.length], [4, 1]);
  });

  test(`the Anthropic SDK works over ${over}`, async (t) => {
    const { proxy, a } = await startChain(t, { a: answer() }, { tls, api: 'anthropic' });
    const client = await proxy.anthropic();
    assert.equal(textOf(await client.messages.create(MESSAGE)), TEXT);
    assert.deepEqual([a.last.url, a.last.json], ['/v1/messages', MESSAGE]);
    assert.equal(textOf(await client.messages.stream(MESSAGE).finalMessage()), TEXT);
  });
}

test('an answer of each API returns byte for byte, and says who gave it', async (t) => {
  for (const dialect of DIALECTS) {
    const body = `\n ${JSON.stringify(sampleAnswer(dialect), null, '\t')}\r\n`;
    const { proxy } = await startChain(t, { a: reply(200, body, JSON_TYPE) }, { api: apiOf(dialect) });
    const result = await proxy.call(dialect);
    assertServed(result, 'a', 1);
    assert.equal(result.text, body);
    assert.match(result.id, /^\S{16,}$/);
    assert.equal(result.headers['breakwater-degraded'], undefined);
  }
});

test('a request keeps its spacing, escapes, key order and numbers', async (t) => {
  const { proxy, a } = await startChain(t, { a: answer() });
  const body = String.raw` { "z":1e2,"seed": 123456789012345678901234567890, "temperature":0.70,
    "model" : "m", "messages":[{"role":"user","content":"\u00e9 é \ud83d \u0000 \/"}], "n":-0 } `;
  assertServed(await proxy.request('/v1/chat/completions', { body, headers: JSON_TYPE }), 'a');
  assert.equal(a.last.body.toString(), body);
});

test('headers pass both ways, except those of one hop and Breakwater-*', async (t) => {
  const fromUpstream = {
    'X-Request-Id': 'req_1',
    'Set-Cookie': ['a=1', 'b=2'],
    'X-Empty': '',
    Connection: 'X-Hop',
    'X-Hop': '1',
    'Breakwater-Upstream': 'forged',
    'Breakwater-Degraded': 'forged',
  };
  const { proxy, a } = await startChain(t, { a: answer(TEXT, { headers: fromUpstream }) });
  const headers = {
    'OpenAI-Beta': 'assistants=v2',
    'X-Twice': ['1', '2'],
    'X-Empty': '',
    Connection: 'close, X-Hop',
    'X-Hop': '1',
    'Keep-Alive': 'timeout=5',
    'Proxy-Authorization': 'Basic eDp5',
    'Breakwater-Session': 'task-1',
    'Breakwater-Anything': '1',
  };
  const result = await proxy.call('chat', {}, { headers });

  const { authorization, 'accept-encoding': encoding, ...sent } = a.last.headers;
  assert.deepEqual(sent, {
    host: new URL(a.url).host,
    'content-type': 'application/json',
    'content-length': String(a.last.body.length),
    'openai-beta': 'assistants=v2',
    'x-twice': '1, 2',
    'x-empty': '',
  });
  assert.ok(a.last.rawHeaders.includes('OpenAI-Beta'));

  assertServed(result, 'a');
  assert.equal(result.headers['x-request-id'], 'req_1');
  assert.deepEqual(result.headers['set-cookie'], ['a=1', 'b=2']);
  assert.equal(result.headers['x-empty'], '');
  assert.equal(result.headers['x-hop'], undefined);
  assert.equal(result.headers['breakwater-degraded'], undefined);
});

test("an upstream's headers are added, and its drop_headers removed", async (t) => {
  const settings = { headers: { 'X-Org': 'ours' }, drop_headers: ['X-Unwanted'] };
  const { proxy, a } = await startChain(t, { a: answer() }, { upstreams: { a: settings } });
  await proxy.call('chat', {}, { headers: { 'x-org': 'theirs', 'x-unwanted': '1' } });
  assert.equal(a.last.headers['x-org'], 'ours');
  assert.equal(a.last.headers['x-unwanted'], undefined);
});

test('every method reaches a tool with its path, query and body', async (t) => {
  const { proxy, a } = await startChain(t, { a: reply(200, 'done') }, { api: 'http' });
  const url = '/items/a%20b?q=1%2B1&q=2&flag';
  for (const method of ['GET', 'HEAD', 'POST', 'PUT', 'PATCH', 'DELETE', 'OPTIONS', 'PROPFIND']) {
    const body = ['GET', 'HEAD'].includes(method) ? '' : `a ${method} body`;
    const headers = body ? { 'content-length': body.length } : {};
    const result = await proxy.request(url, { method, body, headers });
    assertServed(result, 'a', 1);
    assert.equal(result.text, method === 'HEAD' ? '' : 'done');
    assert.deepEqual([a.last.method, a.last.url, a.last.body.toString()], [method, url, body]);
    assert.equal(a.last.headers['content-type'], undefined);
  }
});

test("a tool's statuses and bodies are not judged as a model's would be", async (t) => {
  const { proxy, a } = await startChain(t, { a: answer() }, { api: 'http' });
  const declined = '{"error":{"code":"insufficient_quota"}}';
  for (const [status, body] of [[200, declined], [201, '<html>'], [204, ''], [304, ''], [402, declined]]) {
    a.script(reply(status, body));
    const result = await proxy.request('/charge');
    assert.deepEqual([result.status, result.text], [status, body]);
  }
  assert.equal(a.count, 5);
});

test('a multipart upload arrives byte for byte', async (t) => {
  const { proxy, a } = await startChain(t, { a: reply(200, { text: 'heard' }) });
  const body = Buffer.concat([
    Buffer.from('--edge\r\nContent-Disposition: form-data; name="file"; filename="a.wav"\r\n\r\n'),
    randomBytes(300_000),
    Buffer.from('\r\n--edge\r\nContent-Disposition: form-data; name="model"\r\n\r\nwhisper-1'),
    Buffer.from('\r\n--edge--\r\n'),
  ]);
  const headers = { 'content-type': 'multipart/form-data; boundary=edge' };
  assertServed(await proxy.request('/v1/audio/transcriptions', { body, headers }), 'a');
  assert.ok(a.last.body.equals(body));
  assert.equal(a.last.headers['content-type'], headers['content-type']);
});

test('a binary answer reaches the SDK byte for byte', async (t) => {
  const audio = randomBytes(500_000);
  const { proxy } = await startChain(t, { a: reply(200, audio, { 'content-type': 'audio/mpeg' }) });
  const client = await proxy.openai();
  const speech = await client.audio.speech.create({ model: 'tts-1', voice: 'alloy', input: 'Hi' });
  assert.equal(speech.headers.get('content-type'), 'audio/mpeg');
  assert.ok(Buffer.from(await speech.arrayBuffer()).equals(audio));
});

test('a compressed request passes as it is', async (t) => {
  const { proxy, a } = await startChain(t, { a: answer() });
  const body = gzipSync(JSON.stringify(CHAT));
  const headers = { ...JSON_TYPE, 'content-encoding': 'gzip' };
  assertServed(await proxy.request('/v1/chat/completions', { body, headers }), 'a');
  assert.ok(a.last.body.equals(body));
  assert.equal(a.last.headers['content-encoding'], 'gzip');
});

test('an answer of 20 MB passes whole', async (t) => {
  const body = JSON.stringify(sampleAnswer('chat', { text: 'word '.repeat(4_000_000) }));
  const { proxy } = await startChain(t, { a: reply(200, body, JSON_TYPE) });
  const result = await proxy.call();
  assertServed(result, 'a', 1);
  assert.ok(result.text === body);
});

test('gzipped answers and errors have headers that match their bytes', async (t) => {
  const gzipped = (status, body) =>
    reply(status, gzipSync(JSON.stringify(body)), { ...JSON_TYPE, 'content-encoding': 'gzip' });
  const refusal = sampleError('chat', 400, { message: 'temperature is too high' });
  const steps = [gzipped(200, sampleAnswer('chat')), gzipped(400, refusal)];
  const { proxy } = await startChain(t, { a: steps });
  const client = await proxy.openai();
  assert.equal(textOf(await client.chat.completions.create(CHAT)), TEXT);
  const error = await rejection(client.chat.completions.create(CHAT));
  assert.equal(error.status, 400);
  assert.match(error.message, /temperature is too high/);

  const plain = await proxy.call('chat', {}, { headers: { 'accept-encoding': 'identity' } });
  assert.equal(plain.headers['content-encoding'], undefined);
  assert.deepEqual([plain.json, plain.complete], [refusal, true]);
});

test('a body at the limit passes, and one byte more is a readable 413', async (t) => {
  const limit = 65_536;
  const config = { limits: { body: '64KiB' } };
  const { proxy, a } = await startChain(t, { a: answer() }, { config });
  for (const framing of [{}, { 'transfer-encoding': 'chunked' }]) {
    const send = (size) =>
      proxy.request('/v1/chat/completions', {
        body: JSON.stringify(CHAT).padEnd(size),
        headers: { ...JSON_TYPE, ...framing },
      });
    assertOwnError(await send(limit + 1), 413, 'TOO_LARGE');
    assertServed(await send(limit), 'a');
  }
  assert.deepEqual(a.requests.map(({ body }) => body.length), [limit, limit]);
});

test('a call that sits silent has TCP keepalive on its upstream socket', async (t) => {
  const done = gate();
  const { proxy, a } = await startChain(t, { a: delayed(done) });
  const call = proxy.call();
  const { socket } = (await until(() => a.last)).connection;
  const hex = (port) => port.toString(16).toUpperCase().padStart(4, '0');
  // Address, peer, state, queues, and then which timer is pending: 02 is keepalive's.
  const row = new RegExp(`:${hex(socket.remotePort)} \\w+:${hex(a.port)} 01 \\S+ 02:`);
  await until(() => row.test(readFileSync('/proc/net/tcp', 'utf8')), 'a keepalive timer');
  done.open();
  assertServed(await call, 'a');
});
