// Starting and stopping.
import { assertOwnError, assertServed } from './support/calls.mjs';
import {
  answer, assert, connect, delayed, gate, hang, reply, runCli, sampleRequest, sampleStream, startChain,
  startProxy, stream, test, until, writeConfig,
} from './support/index.mjs';
import { MIB, echo, head, portClosed, tool } from './support/sockets.mjs';

const { opening, content, closing, all } = sampleStream('chat');
const LONG = '10m';

async function openStream(proxy) {
  const { path, body } = sampleRequest('chat', { stream: true });
  const incoming = await proxy.open(path, { body });
  return { text: incoming.toArray().then((chunks) => chunks.join('')) };
}

for (const signal of ['SIGTERM', 'SIGINT']) {
  test(`${signal} closes the port, lets calls and streams finish, and exits with the last`, async (t) => {
    const release = gate();
    const steps = [stream([...opening, ...content, release, ...closing]), delayed(release)];
    const { proxy, a } = await startChain(t, { a: steps }, { config: { drain: LONG } });
    const streamed = await openStream(proxy);
    const whole = proxy.call('chat', {}, { headers: { connection: 'keep-alive' } });
    await until(() => a.count === 2);
    proxy.child.kill(signal);
    await portClosed(proxy);
    release.open();
    assertServed(await whole, 'a', 1);
    assert.equal((await whole).headers.connection, 'close');
    assert.equal(await streamed.text, all.join(''));
    await proxy.stop();
    assert.equal(proxy.logs.filter(({ outcome }) => outcome === 'ok').length, 2);
  });
}

test('a drain closes idle connections, and serves requests that are on their way', async (t) => {
  const { proxy } = await startChain(t, { a: echo }, tool({ drain: LONG }));
  const [silent, fresh, uploading, idle] = await Promise.all([0, 1, 2, 3].map(() => connect(t, proxy.url)));
  await uploading.write(`${head('POST /up', 'Content-Length: 5')}he`);
  await idle.write(head('GET /'));
  await idle.waitFor('>');
  proxy.child.kill('SIGTERM');
  await idle.waitForClose();
  await fresh.write(head('GET /fresh'));
  assert.match(await fresh.waitForClose(), /<GET \/fresh >$/);
  assert.equal(await silent.waitForClose(), '');
  await uploading.write('llo');
  assert.match(await uploading.waitForClose(), /<POST \/up hello>$/);
});

test('a drain waits for an answer that is still leaving', async (t) => {
  const { proxy } = await startChain(t, { a: reply(200, Buffer.alloc(7 * MIB)) }, tool({ drain: LONG }));
  const incoming = await proxy.open('/');
  proxy.child.kill('SIGTERM');
  await portClosed(proxy);
  assert.equal(Buffer.concat(await incoming.toArray()).length, 7 * MIB);
});

for (const [when, drain] of [['drain has passed', '100ms'], ['a second signal comes', LONG]]) {
  test(`when ${when}, every call ends with an error that says so`, async (t) => {
    const steps = [stream([...opening, ...content], { end: 'hang' }), hang()];
    const { proxy, a } = await startChain(t, { a: steps }, { config: { drain } });
    const streamed = await openStream(proxy);
    const whole = proxy.call();
    const mutation = proxy.request('/v1/files', { body: 'a file' });
    const uploading = await connect(t, proxy.url);
    await uploading.write(head('POST /v1/files', 'Content-Length: 5'));
    await until(() => a.count === 3);
    proxy.child.kill('SIGTERM');
    await portClosed(proxy);
    if (drain === LONG) proxy.child.kill('SIGTERM');

    assertOwnError(await whole, 503, 'OVERLOADED');
    assertOwnError(await mutation, 424, 'OUTCOME_UNKNOWN');
    assert.match(await streamed.text, /STREAM_INTERRUPTED.*shut down/);
    assert.doesNotMatch(await streamed.text, /\[DONE\]/);
    await uploading.waitForClose();
    await proxy.stop();
    assert.equal(proxy.logs.filter(({ event }) => event === 'call').length, 3);
  });
}

test('a client that does not read cannot keep the daemon from stopping', async (t) => {
  const { proxy } = await startChain(t, { a: reply(200, Buffer.alloc(7 * MIB)) }, tool({ drain: '0s' }));
  const incoming = (await proxy.open('/')).on('error', () => {});
  await proxy.stop();
  await new Promise((resolve) => incoming.on('close', resolve).resume());
  assert.equal(incoming.complete, false);
});

test('during drain_delay readiness fails, and new calls are still served', async (t) => {
  const { proxy } = await startChain(t, { a: answer() }, { config: { drain_delay: LONG } });
  proxy.child.kill('SIGTERM');
  await until(async () => (await proxy.admin('/readyz')).status === 503);
  assertServed(await proxy.call(), 'a');
  proxy.child.kill('SIGTERM');
});

test('drain begins when drain_delay has passed', async (t) => {
  const release = gate();
  const { proxy, a } = await startChain(t, { a: delayed(release) }, { config: { drain_delay: '300ms', drain: LONG } });
  const call = proxy.call();
  await until(() => a.count === 1);
  const signalled = performance.now();
  proxy.child.kill('SIGTERM');
  await portClosed(proxy);
  assert.ok(performance.now() - signalled >= 295);
  release.open();
  assertServed(await call, 'a');
});

test('a stop under load loses no call that had begun, and sends none twice', async (t) => {
  const { proxy, a } = await startChain(t, { a: echo }, tool({ workers: 3, drain: LONG }));
  let served = 0;
  const keepCalling = async () => {
    for (let result; (result = await proxy.request('/', { body: 'an order' }).catch(() => {})); served++)
      assertServed(result, 'a', 1);
  };
  const clients = Promise.all(Array.from({ length: 12 }, keepCalling));
  await until(() => served >= 100);
  await Promise.all([proxy.stop(), clients]);
  assert.equal(a.count, served);
});

test('while it stops, readiness fails and a reload is refused, but a stream finishes', async (t) => {
  const release = gate();
  const { proxy } = await startChain(t, { a: stream([...opening, ...content, release, ...closing]) });
  const streamed = await openStream(proxy);
  proxy.child.kill('SIGTERM');
  await portClosed(proxy);
  assert.equal((await proxy.admin('/readyz')).status, 503);
  assert.equal((await proxy.admin('/healthz')).status, 200);
  const refusal = await proxy.admin('/reload', { method: 'POST' });
  assert.equal(refusal.status, 503);
  assert.match(refusal.json.error.message, /is stopping/);
  release.open();
  assert.equal(await streamed.text, all.join(''));
  await proxy.stop();
});

test('a port in use stops start-up with the likely fix, and is free again right after a stop', async (t) => {
  const { proxy } = await startChain(t, { a: answer() });
  await proxy.call();
  const config = { listen: new URL(proxy.url).host };
  const { status, stderr } = await runCli(['-c', writeConfig(t, config)]);
  assert.equal(status, 1);
  assert.match(stderr, /cannot listen on 127\.0\.0\.1:\d+: .* another breakwater .*`listen`/);
  await proxy.stop();
  assert.equal((await startProxy(t, config)).url, proxy.url);
});

test('too few descriptors to start is said in words', async (t) => {
  const file = writeConfig(t, { workers: 16 });
  const { status, stderr } = await runCli(['-c', file], { wrapper: ['prlimit', '--nofile=40'] });
  assert.equal(status, 1);
  assert.match(stderr, /too few file descriptors.*ulimit/);
});
