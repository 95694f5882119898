// Replicas that keep their records in one Redis, each over a line that a test can break.
import { connect, createServer } from 'node:net';
import { once } from 'node:events';
import { NO_BREAKER } from './calls.mjs';
import { upstreamConfig } from './chain.mjs';
import { PHASE, cleanUp, gate, until } from './lifetime.mjs';
import { startProxy } from './proxy.mjs';
import { startRedis } from './redis.mjs';
import { startUpstream } from './upstream.mjs';

export const storeOf = async (replica) => (await replica.status()).store;
export const untilStore = (replica, holds) => until(async () => holds(await storeOf(replica)), String(holds));
export const untilWell = (replica) => untilStore(replica, (store) => store.state === 'ok' && store.unwritten_settlements === 0);

class Line {
  #sockets = new Set();
  #isCut = false;
  #trap;
  #bait;

  constructor(redis) {
    this.server = createServer((near) => (this.#isCut ? near.destroy() : this.#join(near, connect(redis.port, '127.0.0.1'))));
  }

  #join(near, far) {
    for (const socket of [near, far]) {
      this.#sockets.add(socket.setNoDelay());
      socket.on('error', () => {}).on('close', () => this.#sockets.delete(socket) && [near, far].forEach((end) => this.#sockets.has(end) && end.destroy()));
    }
    far.on('data', (data) => near.write(data));
    near.on('data', (data) => {
      if (!this.#trap || !this.#bait.test(data.toString('latin1'))) return far.write(data);
      this.#sockets.delete(far);
      this.cut();
      this.#trap.open(async () => {
        far.write(data);
        await once(far, 'data');
        far.destroy();
      });
      this.#trap = undefined;
    });
  }

  cut() {
    this.#isCut = true;
    for (const socket of this.#sockets) socket.destroy();
  }

  mend() {
    this.#isCut = false;
  }

  /** Cuts the line as the next command that matches passes. Resolves to a function that takes it on to Redis. */
  trap(pattern) {
    this.#bait = pattern;
    return (this.#trap = gate());
  }

  /** Only the commit of a claim sets a lock. */
  trapClaim() {
    return this.trap(/\bset\r\n\$\d+\r\nlock:/);
  }
}

async function startLine(t, redis) {
  const line = new Line(redis);
  await once(line.server.listen(0, '127.0.0.1'), 'listening');
  cleanUp(t, () => (line.cut(), line.server.close()), (PHASE.proxy + PHASE.files) / 2);
  return line;
}

/**
 * Resolves to {redis, bank, replicas}; each replica has its `line`. POST /payments is a side effect.
 * Options: count; contract; api; lease; timeouts, retry, route and config, as for startChain; and
 * redis, for startRedis.
 */
export async function startFleet(t, script, { count = 2, contract, api = 'http', lease = '1m', ...options } = {}) {
  const [redis, bank] = await Promise.all([startRedis(t, options.redis), startUpstream(t, script)]);
  const operations = api === 'http' ? [{ match: 'POST /payments', repeat: 'never', ...contract }] : undefined;
  const start = async () => {
    const line = await startLine(t, redis);
    const replica = await startProxy(t, {
      workers: 1,
      redis: { url: `redis://127.0.0.1:${line.server.address().port}`, lease },
      defaults: { breaker: NO_BREAKER, timeouts: options.timeouts, retry: { base_delay: '5ms', ...options.retry } },
      upstreams: { bank: upstreamConfig('bank', bank, { api, operations }) },
      routes: [{ path: '/', name: 'main', to: ['bank'], ...options.route }],
      ...options.config,
    });
    if (!options.redis?.down) await untilWell(replica);
    return Object.assign(replica, { line });
  };
  return { redis, bank, replicas: await Promise.all(Array.from({ length: count }, start)) };
}
