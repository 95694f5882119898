// A request that may have acted is not sent again, and state stays with the provider that has it.
import { NO_BREAKER, assertOwnError, assertServed } from './support/calls.mjs';
import {
  DOWN, TEXT, answer, assert, failure, hang, raw, rejection, reply, reset, sampleRequest, startChain,
  test, until,
} from './support/index.mjs';

const TOOL = { api: 'http' };
const ORDER = { body: { item: 'book' } };
const done = reply(200, { done: true });

for (const [what, step, timeouts] of [
  ['resets the connection', reset()],
  ['closes the connection', raw('')],
  ['sends half a head', raw('HTTP/1.1 200 OK\r\nContent-')],
  ['stays silent', hang(), { response: '500ms' }],
]) {
  test(`a tool reads a POST and ${what}: OUTCOME_UNKNOWN, and no second delivery`, async (t) => {
    const { proxy, a, b } = await startChain(t, { a: step, b: done }, { ...TOOL, timeouts });
    const result = await proxy.request('/orders', ORDER);
    assertOwnError(result, 424, 'OUTCOME_UNKNOWN');
    assert.equal(result.json.error.retryable, false);
    await until(() => a.last);
    assert.deepEqual([a.count, b.count], [1, 0]);
  });
}

test('a POST is not sent again when a pooled connection dies under it', async (t) => {
  const options = { ...TOOL, config: { workers: 1 } };
  const { proxy, a } = await startChain(t, { a: done }, options);
  for (const [method, dies] of [['POST', raw('')], ['PATCH', reset()]]) {
    a.script(done, dies, done);
    assertServed(await proxy.request('/warm'), 'a');
    assertOwnError(await proxy.request('/orders', { method, ...ORDER }), 424, 'OUTCOME_UNKNOWN');
  }
  assert.deepEqual(a.requests.map(({ method }) => method), ['GET', 'POST', 'GET', 'PATCH']);
});

test('a POST does not fail for a pooled connection that had closed before it', async (t) => {
  const { proxy, a } = await startChain(t, { a: done }, { ...TOOL, config: { workers: 1 } });
  for (let i = 0; i < 5; i++) {
    assertServed(await proxy.request('/orders', ORDER), 'a');
    a.closeIdleConnections();
  }
  assert.equal(a.count, 5);
});

test("a tool's own error for a POST comes back as it was, with no retry", async (t) => {
  const { proxy, a, b } = await startChain(t, { a: done, b: done }, TOOL);
  for (const status of [500, 502, 503, 504]) {
    a.script(reply(status, 'It may have worked.'));
    const result = await proxy.request('/orders', ORDER);
    assert.deepEqual([result.status, result.text], [status, 'It may have worked.']);
  }
  assert.deepEqual([a.count, b.count], [4, 0]);
});

test('a POST that was plainly refused is sent again', async (t) => {
  const { proxy, a } = await startChain(t, { a: done }, TOOL);
  for (const refusal of [reply(429), reply(408), reply(503, '', { 'retry-after': '0' })]) {
    a.script(refusal, done);
    assertServed(await proxy.request('/orders', ORDER), 'a', 2);
  }
});

test('a POST that was never sent fails over', async (t) => {
  const { proxy, b } = await startChain(t, { a: DOWN, b: done }, TOOL);
  assertServed(await proxy.request('/orders', ORDER), 'b');
  assert.equal(b.count, 1);
});

test('a POST that could be sent nowhere is TOOL_UNAVAILABLE, and may be tried again', async (t) => {
  const { proxy } = await startChain(t, { a: DOWN }, TOOL);
  const result = await proxy.request('/orders', ORDER);
  assertOwnError(result, 503, 'TOOL_UNAVAILABLE');
  assert.equal(result.json.error.retryable, true);
});

test('a GET goes anywhere, but a PUT or DELETE that may have acted keeps to its upstream', async (t) => {
  const { proxy, a, b } = await startChain(t, { a: done, b: done }, { ...TOOL, breaker: NO_BREAKER });
  for (const method of ['PUT', 'DELETE']) {
    a.script(reset(), done);
    assertServed(await proxy.request('/orders/1', { method }), 'a');
    a.script(reset());
    assertOwnError(await proxy.request('/orders/1', { method }), 424, 'OUTCOME_UNKNOWN');
  }
  assert.equal(b.count, 0);
  assertServed(await proxy.request('/orders/1'), 'b');
});

test('inference that acts on the world is not repeated, by us or by the SDK', async (t) => {
  const { proxy, a, b } = await startChain(t, { a: reset(), b: answer() });
  const client = await proxy.openai({ maxRetries: 2 });
  const acting = [
    { background: true },
    { conversation: 'conv_1' },
    { tools: [{ type: 'mcp', server_label: 'shop', server_url: 'https://shop.test/mcp' }] },
  ];
  for (const fields of acting) {
    const error = await rejection(client.responses.create(sampleRequest('responses', fields).body));
    assert.deepEqual([error.status, error.code], [424, 'OUTCOME_UNKNOWN']);
  }
  assert.deepEqual([a.count, b.count], [acting.length, 0]);
});

test('a deadline that passes during a POST is OUTCOME_UNKNOWN, not a timeout to retry', async (t) => {
  const { proxy } = await startChain(t, { a: hang() }, { ...TOOL, route: { deadline: '500ms' } });
  assertOwnError(await proxy.request('/orders', ORDER), 424, 'OUTCOME_UNKNOWN');
});

for (const stream of [false, true]) {
  test(`a ${stream ? 'streamed' : 'whole'} response that B gave is continued at B`, async (t) => {
    const scripts = { a: [failure(404), answer()], b: answer(TEXT, { id: 'resp_of_b' }) };
    const { proxy, a, b } = await startChain(t, scripts);
    assertServed(await proxy.call('responses', { stream }), 'b');
    assertServed(await proxy.call('responses', { previous_response_id: 'resp_of_b' }), 'b', 1);
    assertServed(await proxy.request('/v1/responses/resp_of_b'), 'b', 1);

    b.script(failure(503));
    const stuck = await proxy.call('responses', { previous_response_id: 'resp_of_b' });
    assert.deepEqual([stuck.status, a.count], [503, 1]);
  });
}

test('a file that was uploaded to B is read and used at B', async (t) => {
  const file = reply(200, { id: 'file-of-b', object: 'file' });
  const { proxy, a } = await startChain(t, { a: DOWN, b: [file, file, answer()] });
  const upload = { body: '--x--', headers: { 'content-type': 'multipart/form-data; boundary=x' } };
  assertServed(await proxy.request('/v1/files', upload), 'b');
  await a.start();
  assertServed(await proxy.request('/v1/files/file-of-b/content'), 'b', 1);
  const input = [{ role: 'user', content: [{ type: 'input_file', file_id: 'file-of-b' }] }];
  assertServed(await proxy.call('responses', { input }), 'b', 1);
});

test('an id that we have not seen goes to the first target only', async (t) => {
  const { proxy, a, b } = await startChain(t, { a: [answer(), failure(503)], b: answer() });
  const call = () => proxy.call('responses', { previous_response_id: 'resp_unseen' });
  assertServed(await call(), 'a');
  assert.equal((await call()).status, 503);
  assert.deepEqual([a.count, b.count], [4, 0]);
});
