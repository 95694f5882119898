// Large requests and answers are translated on another thread, and the call may end meanwhile.
import { assertOwnError, assertServed } from './support/calls.mjs';
import { assert, connect, test, until } from './support/index.mjs';
import { DIRECTIONS, post, requestOf } from './support/strict/clients.mjs';
import { textsOf } from './support/strict/loops.mjs';
import { startProviders } from './support/strict/provider.mjs';

const history = (turns, words) =>
  Array.from({ length: 2 * turns + 1 }, (_, i) => ({ role: i % 2 ? 'assistant' : 'user', content: `${i} ${words}` }));

for (const [client, target] of DIRECTIONS) {
  test(`${client} to ${target}: large requests arrive whole, several at once`, async (t) => {
    const { proxy, b } = await startProviders(t, { b: target }, { targets: { b: { set: { metadata: { user_id: 'u' } } } } });
    const messages = history(100, 'a "wörd"\n'.repeat(200));
    const send = (stream) => post(proxy, client, requestOf(client, { stream }, messages));
    for (const result of await Promise.all([false, true, false].map(send))) assertServed(result, 'b');
    const expected = messages.filter(({ role }) => role === 'user').map(({ content }) => content);
    for (const seen of b.seen) assert.deepEqual(textsOf(seen, 'user'), expected);
  });
}

test('a large answer arrives whole, and a broken one fails over', async (t) => {
  const text = 'a "wörd"\n'.repeat(100_000);
  const { proxy, a } = await startProviders(t, { a: 'chat', b: 'responses' }, { mind: () => ({ text }) });
  const ask = async (upstream) => {
    const result = await post(proxy, 'anthropic', requestOf('anthropic'));
    assertServed(result, upstream);
    assert.equal(result.json.content[0].text, text);
  };
  await ask('a');
  a.mind = () => ({ text, calls: [{ name: 'f', arguments: '{"a":' }] });
  await ask('b');
});

// Many small messages take longest to translate. Above 1 MiB, a call would end before that, while being read.
const SLOW = JSON.stringify(requestOf('chat', {}, history(11_000, 'Hi')));
const WHILE_PREPARING = 'the call ended while it was being prepared';

/** Repeats interrupt(), which resolves to a call's id, until it has hit the translation itself. */
async function untilInterrupted(proxy, interrupt) {
  await until(async () => {
    const { timeline } = await proxy.timeline(await interrupt());
    return timeline.some((step) => step.detail === WHILE_PREPARING);
  }, 'a call to end during its translation');
  assertServed(await post(proxy, 'chat', requestOf('chat')), 'b');
}

test('a client may leave while its request is being translated', async (t) => {
  const { proxy } = await startProviders(t, { b: 'anthropic' });
  let round = 0;
  await untilInterrupted(proxy, async () => {
    const session = `round-${round++}`;
    const { socket } = await connect(t, proxy.url);
    const head = `POST /v1/chat/completions HTTP/1.1\r\nHost: localhost\r\nBreakwater-Session: ${session}\r\n`;
    socket.end(`${head}Content-Length: ${SLOW.length}\r\n\r\n${SLOW}`);
    return (await proxy.waitForLog({ event: 'call', session })).request_id;
  });
});

test('a deadline may pass while a request is being translated', async (t) => {
  const { proxy } = await startProviders(t, { b: 'anthropic' });
  let ms = 1;
  await untilInterrupted(proxy, async () => {
    const result = await post(proxy, 'chat', SLOW, { 'breakwater-deadline': `${(ms *= 2)}ms` });
    if (result.status === 200) ms = 1;
    else assertOwnError(result, 504, 'TIMEOUT');
    return result.id;
  });
});

test('a translation that does not fit in limits.memory is refused, and frees what it took', async (t) => {
  const config = { limits: { body: '3MiB', event: '1MiB', memory: '4MiB' } };
  const { proxy, b } = await startProviders(t, { b: 'anthropic' }, { config });
  const send = (size) => post(proxy, 'chat', requestOf('chat', {}, history(0, 'x'.repeat(size))));
  for (let i = 0; i < 2; i++) assertOwnError(await send(2_500_000), 503, 'OVERLOADED');
  assert.equal(b.count, 0);
  assertServed(await send(500_000), 'b');
});
