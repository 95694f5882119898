// @ts-check
// The mock, the proxies in front of it and the load, for one part of the benchmark.
import { once } from 'node:events';
import { closeSync, mkdtempSync, openSync, rmSync, writeFileSync } from 'node:fs';
import net from 'node:net';
import { join, resolve } from 'node:path';
import { BREAKWATER, PHASE, ROOT, certificates, cleanUp, request, reservePort, sleep, tempFolder } from '../e2e/support/index.mjs';
import { nginxConfig } from './nginx.mjs';
import { CORE, Program } from './processes.mjs';

const PROGRAMS = resolve(process.env.BENCH_BIN ?? join(ROOT, 'build/tests/bench'));

/**
 * @typedef {object} Exchange
 * @property {string} path
 * @property {string} body of the request
 * @property {string | string[]} answer the mock's: JSON text, or the events of a stream
 * @property {string} [expected] what the client must get instead, with NULs for bytes that vary
 * @property {number} [upstreamLength] of the body that the mock must get, if it is translated
 *
 * @typedef {'nginx' | 'breakwater'} Kind
 * @typedef {{request: string, expected: string}} Job the files that the client works from
 * @typedef {{program: Program, port: number, url: string}} Proxy
 * @typedef {{connections?: number, calls?: number, rampMs?: number, periodMs?: number}} Load
 */

/** @param {Exchange['answer']} answer */
function httpResponse(answer) {
  const head = 'HTTP/1.1 200 OK\r\nContent-Type:';
  if (typeof answer === 'string')
    return `${head} application/json\r\nContent-Length: ${Buffer.byteLength(answer)}\r\n\r\n${answer}`;
  const chunks = [...answer, ''].map((text) => `${Buffer.byteLength(text).toString(16)}\r\n${text}\r\n`);
  return `${head} text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n${chunks.join('')}`;
}

/** @param {string} path @param {string} body @param {Record<string, string | number>} headers */
function httpRequest(path, body, headers) {
  const lines = Object.entries({
    Host: '127.0.0.1',
    Authorization: 'Bearer dummy-client-key',
    'Content-Type': 'application/json',
    'Content-Length': Buffer.byteLength(body),
    ...headers,
  }).map(([name, value]) => `${name}: ${value}\r\n`);
  return `POST ${path} HTTP/1.1\r\n${lines.join('')}\r\n${body}`;
}

/** @param {number} port @param {number} upstreamPort @param {string} storeFolder */
function breakwaterConfig(port, upstreamPort, storeFolder) {
  const mock = { url: `http://127.0.0.1:${upstreamPort}/v1`, key: 'dummy-upstream-key' };
  return {
    listen: `127.0.0.1:${port}`,
    admin: { listen: '127.0.0.1:0' },
    workers: 1,
    store: { path: join(storeFolder, `store-${port}.db`) },
    // A failed attempt must fail the benchmark, rather than be made good unseen.
    defaults: { retry: { attempts: 1 }, timeouts: { idle: '30m' } },
    upstreams: {
      chat: { ...mock, api: 'openai-chat' },
      anthropic: { ...mock, api: 'anthropic' },
      bank: { ...mock, api: 'http', operations: [{ match: 'POST /keyed', repeat: 'keyed' }] },
      // Never called. With it, start-up and memory include what a real provider's TLS needs.
      secure: { ...mock, api: 'openai', url: mock.url.replace('http', 'https') },
    },
    routes: [
      { path: '/v1', to: ['chat'] },
      { path: '/to-chat', to: [{ upstream: 'chat', model: 'test-model' }] },
      { path: '/to-anthropic', to: [{ upstream: 'anthropic', model: 'test-model' }] },
      { path: '/bank', to: ['bank'] },
      { path: '/secure', to: ['secure'] },
    ],
  };
}

/** @param {Proxy} proxy */
async function listening({ program, port }) {
  while (!program.ended) {
    const socket = net.connect(port, '127.0.0.1');
    const connected = await once(socket, 'connect').catch(() => false);
    socket.destroy();
    if (connected) return;
    await sleep(1);
  }
  throw new Error(`${program.name} did not start.`);
}

export class Rig {
  /** @type {(() => unknown)[]} */
  #endings = [];
  /** @type {Program[]} */
  #programs = [];
  #jobCount = 0;
  #mockPort = 0;
  #folder = tempFolder(this);
  #mock = this.#run(CORE.load, [join(PROGRAMS, 'mock'), this.#folder]);
  /** In the build folder, since the temporary one is often in memory. */
  storeFolder = mkdtempSync(join(PROGRAMS, 'stores-'));

  /**
   * Gives use a new rig, and ends all that it started.
   * @template T
   * @param {(rig: Rig) => Promise<T>} use
   */
  static async with(use) {
    const rig = new Rig();
    cleanUp(rig, () => rmSync(rig.storeFolder, { recursive: true }), PHASE.files);
    try {
      rig.#mockPort = (await rig.#mock.line()).port;
      return await use(rig);
    } catch (error) {
      for (const { stderr } of rig.#programs) process.stderr.write(stderr);
      throw error;
    } finally {
      for (const ending of rig.#endings) await ending();
    }
  }

  /** Lets the end-to-end harness take a rig for a test's context. @param {() => unknown} ending */
  after(ending) {
    this.#endings.push(ending);
  }

  /** @param {ConstructorParameters<typeof Program>} how */
  #run(...how) {
    const program = new Program(...how);
    this.#programs.push(program);
    cleanUp(this, () => program.stop());
    return program;
  }

  /** @param {string} name @param {string} contents */
  #write(name, contents) {
    writeFileSync(join(this.#folder, name), contents);
    return join(this.#folder, name);
  }

  /**
   * launchedAt is a performance.now().
   * @param {Kind} kind @param {number} port @param {string} config its text
   * @param {{cores?: number | string, logPath?: string}} [how]
   */
  async #launch(kind, port, config, { cores = CORE.proxy, logPath = join(this.#folder, `log-${port}`) } = {}) {
    const command = kind === 'nginx' ? ['nginx', '-p', this.#folder, '-e', 'stderr'] : [BREAKWATER];
    const configPath = this.#write(`config-${port}`, config);
    const log = openSync(logPath, 'w');
    const launchedAt = performance.now();
    const program = this.#run(cores, [...command, '-c', configPath], log);
    closeSync(log);
    const proxy = { program, port, url: `http://127.0.0.1:${port}`, launchedAt };
    await listening(proxy);
    return proxy;
  }

  /**
   * Starts a proxy in front of the mock, or of another port.
   * @param {Kind} kind
   * @param {number} [upstreamPort]
   * @param {object} [settings] more of Breakwater's
   * @param {string} [cores] others than the proxies' own
   */
  async start(kind, upstreamPort = this.#mockPort, settings = {}, cores = undefined) {
    const port = await reservePort(this);
    const config = kind === 'nginx'
      ? nginxConfig(port, upstreamPort)
      : JSON.stringify({ ...breakwaterConfig(port, upstreamPort, this.storeFolder), ...settings });
    return this.#launch(kind, port, config, { cores });
  }

  /**
   * Starts a proxy that reaches the mock by HTTPS, through an nginx of its own on the load's core.
   * Breakwater's /to-chat still goes there in plain.
   * @param {Kind} kind
   */
  async startOverTls(kind) {
    const tlsPort = await reservePort(this);
    await this.#launch('nginx', tlsPort, nginxConfig(tlsPort, this.#mockPort, 'client'), { cores: CORE.load });
    const port = await reservePort(this);
    if (kind === 'nginx') return this.#launch(kind, port, nginxConfig(port, tlsPort, 'upstream'));
    const config = breakwaterConfig(port, this.#mockPort, this.storeFolder);
    Object.assign(config.upstreams.secure, { url: `https://127.0.0.1:${tlsPort}/v1`, api: 'openai-chat', tls: { ca: certificates().ca } });
    config.routes[0].to = ['secure'];
    // One core answers all the handshakes of a burst, which takes seconds.
    Object.assign(config.defaults, { timeouts: { connect: '1m', idle: '30m' }, stream: { head_wait: '2m' } });
    return this.#launch(kind, port, JSON.stringify(config));
  }

  /**
   * Starts Breakwater with a config of the part's own, and discards its log. rewrite() changes
   * settings in its file, for a reload.
   * @param {object} settings
   */
  async startWith(settings) {
    const [port, adminPort] = await Promise.all([reservePort(this), reservePort(this)]);
    /** @param {object} [changes] */
    const config = (changes) => JSON.stringify({
      listen: `127.0.0.1:${port}`,
      admin: { listen: `127.0.0.1:${adminPort}` },
      store: { path: join(this.storeFolder, `store-${port}.db`) },
      ...settings,
      ...changes,
    });
    /** @param {object} changes */
    const rewrite = (changes) => this.#write(`config-${port}`, config(changes));
    return { ...(await this.#launch('breakwater', port, config(), { logPath: '/dev/null' })), adminPort, rewrite };
  }

  /** For a load that goes through no proxy. */
  get direct() {
    return { port: this.#mockPort };
  }

  /**
   * Writes an exchange's files. more holds other headers, such as those that steer the mock.
   * @param {Exchange} exchange
   * @param {Record<string, string | number>} [more]
   */
  prepare({ path, body, answer, expected, upstreamLength = Buffer.byteLength(body) }, more = {}) {
    const number = this.#jobCount++;
    const headers = { 'X-Answer': number, 'X-Body-Length': upstreamLength, ...more };
    const wanted = expected ?? [answer].flat().join('');
    this.#write(`answer-${number}`, httpResponse(answer));
    return {
      request: this.#write(`request-${number}`, httpRequest(path, body, headers)),
      expected: this.#write(`expected-${number}`, wanted),
      /** Makes the call from this process, with no client to start first. @param {Proxy} proxy */
      async callOnce({ url }) {
        const result = await request(url, path, { body, headers });
        if (result.text !== wanted) throw new Error(`A wrong answer: ${result.text}`);
        return result;
      },
    };
  }

  /**
   * Starts the client. reach() resolves to what it reports at one of its moments.
   * @param {{port: number}} proxy @param {Job} job @param {Load} load
   */
  load({ port }, job, { connections = 1, calls = connections, rampMs = 0, periodMs = 0 } = {}) {
    const numbers = [connections, calls, rampMs, periodMs].map(String);
    const command = [join(PROGRAMS, 'client'), String(port), job.request, job.expected, ...numbers];
    const client = this.#run(CORE.load, command);
    /** @param {'open' | 'closing' | 'done'} moment */
    const reach = (moment) =>
      client.line((line) => {
        if (moment === 'open' && line.moment === 'closing')
          throw new Error('A stream ended before the last had begun. Is the machine busy?');
        return line.moment === moment;
      });
    return { reach };
  }

  /** Lets the mock finish every stream that is under way. */
  releaseStreams() {
    this.#mock.child.kill('SIGUSR1');
  }
}
