// A real Redis for one test, and replicas that share it. REDIS_SERVER names another program, such
// as valkey-server.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { rmSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import { PHASE, cleanUp, tempFolder, until } from './lifetime.mjs';
import { reservePort } from './ports.mjs';
import { startProxy } from './proxy.mjs';

const running = new Set();
process.on('exit', () => running.forEach((child) => child.kill('SIGKILL')));

function encode(words) {
  const parts = words.map((word) => (Buffer.isBuffer(word) ? word : Buffer.from(String(word))));
  const bulks = parts.map((part) => `$${part.length}\r\n${part.toString('latin1')}\r\n`);
  return Buffer.from(`*${parts.length}\r\n${bulks.join('')}`, 'latin1');
}

/** [value, where it ends], or undefined while it is incomplete. */
function decode(text, start) {
  const lineEnd = text.indexOf('\r\n', start);
  if (lineEnd < 0) return undefined;
  const [kind, line] = [text[start], text.slice(start + 1, lineEnd)];
  let end = lineEnd + 2;
  if (kind === '+') return [line, end];
  if (kind === '-') return [new Error(line), end];
  const number = Number(line);
  if (kind === ':') return [number, end];
  if (number < 0) return [null, end];
  if (kind === '$')
    return text.length < end + number + 2
      ? undefined
      : [text.slice(end, end + number), end + number + 2];
  const items = [];
  while (items.length < number) {
    const item = decode(text, end);
    if (!item) return undefined;
    items.push(item[0]);
    end = item[1];
  }
  return [items, end];
}

class Redis {
  #child;
  #folder;
  #settings;
  #password;

  constructor(port, folder, { password, settings = [] }) {
    this.port = port;
    this.url = `redis://${password ? `:${encodeURIComponent(password)}@` : ''}127.0.0.1:${port}/0`;
    this.#folder = folder;
    this.#password = password;
    this.#settings = [...(password ? ['--requirepass', password] : []), ...settings];
  }

  async start() {
    const place = ['--bind', '127.0.0.1', '--port', String(this.port), '--dir', this.#folder];
    const program = process.env.REDIS_SERVER ?? 'redis-server';
    const child = spawn(program, [...place, '--save', '', ...this.#settings]);
    let output = '';
    let ended = false;
    child.stdout.on('data', (text) => (output += text));
    child.stderr.on('data', (text) => (output += text));
    child.on('error', (error) => (output += error.message));
    child.on('close', () => {
      ended = true;
      running.delete(child);
    });
    running.add(child);
    this.#child = child;
    await until(() => ended || /Ready to accept connections/.test(output), `${program} to start`);
    assert.ok(!ended, `${program} did not start:\n${output}`);
  }

  /** kill -9. Resolves once it is gone. */
  async kill() {
    this.#child?.kill('SIGKILL');
    await until(() => !running.has(this.#child), 'Redis to end');
  }

  /** Its sockets stay open, and it answers nothing until thaw(). */
  freeze() {
    this.#child.kill('SIGSTOP');
  }

  thaw() {
    this.#child.kill('SIGCONT');
  }

  /** Kills it and starts it again: with what it had written to disk, or {empty: true}. */
  async restart({ empty = false } = {}) {
    await this.kill();
    if (empty)
      for (const name of ['appendonlydir', 'dump.rdb'])
        rmSync(join(this.#folder, name), { recursive: true, force: true });
    await this.start();
  }

  /** Runs commands (arrays of words) on one connection. Strings come back as latin1. */
  async commands(...commands) {
    const all = this.#password ? [['AUTH', this.#password], ...commands] : commands;
    const socket = connect(this.port, '127.0.0.1').setEncoding('latin1');
    socket.write(Buffer.concat(all.map(encode)));
    const replies = [];
    let text = '';
    for await (const piece of socket) {
      text += piece;
      for (let reply; (reply = decode(text, 0)); text = text.slice(reply[1]))
        replies.push(reply[0]);
      if (replies.length === all.length) break;
    }
    const error = replies.find((reply) => reply instanceof Error);
    if (error) throw error;
    return replies.slice(all.length - commands.length);
  }

  async command(...words) {
    return (await this.commands(words))[0];
  }

  /** The keys of database 0 that never expire. */
  lastingKeys() {
    const script = `local lasting = {}
      for _, key in ipairs(redis.call('KEYS', '*')) do
        if redis.call('PTTL', key) == -1 then table.insert(lasting, key) end
      end
      return lasting`;
    return this.command('EVAL', script, 0);
  }
}

/**
 * Starts a Redis that ends with the test, after the proxies. It keeps nothing on disk unless
 * settings say so. Options: password; settings, more arguments, such as ['--appendonly', 'yes'];
 * and down, to leave starting it to start().
 */
export async function startRedis(t, options = {}) {
  const redis = new Redis(await reservePort(t), tempFolder(t), options);
  cleanUp(t, () => redis.kill(), (PHASE.proxy + PHASE.files) / 2);
  if (!options.down) await redis.start();
  return redis;
}

/** Resolves once /status of every replica says that Redis is, or is not, in reach. */
export function untilLinked(replicas, connected = true) {
  const agrees = async (replica) => (await replica.status()).redis.connected === connected;
  return until(
    async () => (await Promise.all(replicas.map(agrees))).every(Boolean),
    `the replicas to be ${connected ? 'connected' : 'cut off'}`,
  );
}

/** Starts count daemons with one config and this Redis. Options are those of startProxy. */
export function startReplicas(t, redis, count, config, options) {
  const shared = { workers: 1, ...config, redis: { url: redis.url, ...config.redis } };
  return Promise.all(Array.from({ length: count }, () => startProxy(t, shared, options)));
}
