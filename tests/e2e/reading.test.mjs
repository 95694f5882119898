// Large bodies are read on another thread; a stored response's stream is read too.
import { assertOwnError, assertServed } from './support/calls.mjs';
import { assert, connect, raw, reply, sampleAnswer, sampleStream, sse, startChain, stream, test, until } from './support/index.mjs';

const PAD = Array(700_000).fill(0);
const LARGE = JSON.stringify({ model: 'm', messages: [], pad: PAD });
const CHAT = '/v1/chat/completions';
const json = { 'content-type': 'application/json' };

test('large requests, answers and errors are judged like small ones', async (t) => {
  const good = { ...sampleAnswer('chat'), pad: PAD };
  const { proxy, b } = await startChain(t, { a: reply(200, { error: { code: 503 }, pad: PAD }), b: reply(200, good) }, { retry: { attempts: 1 } });
  const result = await proxy.request(CHAT, { body: LARGE, headers: json });
  assertServed(result, 'b', 2);
  assert.deepEqual([result.json, b.last.json.pad.length], [good, PAD.length]);
  assertOwnError(await proxy.request(CHAT, { body: LARGE.slice(0, -1), headers: json }), 400, 'BAD_REQUEST');
});

test('a client may leave, or a deadline pass, while a large request is being read', async (t) => {
  const { proxy } = await startChain(t, { a: reply(200, sampleAnswer('chat')) });
  await until(async () => {
    const { text } = await proxy.request(CHAT, { body: LARGE, headers: { ...json, 'breakwater-deadline': '1ms' } });
    return /TIMEOUT/.test(text) && /while the request was being read/.test(text);
  }, 'a deadline during the reading');
  let round = 0;
  await until(async () => {
    const session = `round-${round++}`;
    const { socket } = await connect(t, proxy.url);
    socket.end(`POST ${CHAT} HTTP/1.1\r\nHost: localhost\r\nBreakwater-Session: ${session}\r\nContent-Length: ${LARGE.length}\r\n\r\n${LARGE}`);
    const { outcome, route } = await proxy.waitForLog({ event: 'call', session });
    return outcome === 'cancelled' && !route;
  }, 'a client to leave during the reading');
  assertServed(await proxy.call(), 'a');
});

test('a stored response may begin in the middle, but not stop there', async (t) => {
  const { content, closing } = sampleStream('responses');
  const parts = (request) => (request.headers['x-cut'] ? content : [...content, ...closing]);
  const { proxy } = await startChain(t, { a: stream(parts) });
  const read = async (headers) => (await proxy.request('/v1/responses/resp_1?stream=true&starting_after=3', { headers })).text;
  assert.equal(await read(), [...content, ...closing].join(''));
  assert.match(await read({ 'x-cut': '1' }), /event: error\n.*STREAM_INTERRUPTED/);
  assert.equal(await proxy.metric('tokens_total'), 0);
});

test('an error to HEAD keeps the length that it announced', async (t) => {
  const { proxy } = await startChain(t, { a: raw('HTTP/1.1 404 Not Found\r\nContent-Length: 42\r\n\r\n') }, { api: 'http' });
  const { status, headers } = await proxy.request('/x', { method: 'HEAD' });
  assert.deepEqual([status, headers['content-length']], [404, '42']);
});

test('an answer that came but was not passed on by the deadline is named in the error', async (t) => {
  const finished = sse({ choices: [{ index: 0, delta: { content: 'Hi' }, finish_reason: 'stop' }] });
  const { proxy } = await startChain(t, { a: stream([finished], { end: 'hang' }) }, { stream: { buffer: true } });
  await until(async () => {
    const { text } = await proxy.call('chat', { stream: true }, { headers: { 'breakwater-deadline': '300ms' } });
    return /a: its answer came, but was still being read at the deadline/.test(text);
  }, 'the words');
});
