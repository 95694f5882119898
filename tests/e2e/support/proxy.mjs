// Runs the real program: as a daemon, or one command at a time.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { readFileSync, renameSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { createInterface } from 'node:readline';
import { anthropicClient, geminiClient, openRequest, openaiClient, request } from './clients.mjs';
import { PHASE, ROOT, cleanUp, tempFolder, until } from './lifetime.mjs';
import { sampleRequest } from './samples.mjs';

export const BREAKWATER = resolve(process.env.BREAKWATER ?? join(ROOT, 'build/breakwater'));

const ANY_PORT = '127.0.0.1:0';
const STORE_NAME = 'breakwater.db';
const LISTENING = /^breakwater \S+ listening on (\S+) \(admin (\S+)\)$/m;
const SANITIZER_REPORT = /Sanitizer|runtime error:/;

// Nothing else of ours reaches the program: no key, and no proxy variable.
const ENVIRONMENT = {
  PATH: process.env.PATH,
  ASAN_OPTIONS: process.env.ASAN_OPTIONS ?? 'detect_stack_use_after_return=1',
  UBSAN_OPTIONS: process.env.UBSAN_OPTIONS ?? 'print_stacktrace=1',
  TSAN_OPTIONS: process.env.TSAN_OPTIONS ?? 'atexit_sleep_ms=0',
};

const running = new Set();
process.on('exit', () => running.forEach((child) => child.kill('SIGKILL')));

function launch(args, { env, cwd, wrapper = [], detached, descriptors = [] }) {
  const [program, ...rest] = [...wrapper, BREAKWATER, ...args];
  const child = spawn(program, rest, {
    env: { ...ENVIRONMENT, ...env },
    stdio: ['ignore', 'pipe', 'pipe', ...descriptors],
    cwd,
    detached,
  });
  running.add(child);
  const run = { child, stdout: '', stderr: '', status: undefined };
  child.stdout.setEncoding('utf8').on('data', (text) => (run.stdout += text));
  child.stderr.setEncoding('utf8').on('data', (text) => (run.stderr += text));
  child.on('error', (error) => (run.stderr += error.message));
  child.on('close', (code, signal) => {
    running.delete(child);
    run.status = code ?? signal;
  });
  return run;
}

async function finish(run) {
  try {
    await until(() => run.status !== undefined, 'breakwater to exit', 40_000);
  } finally {
    if (run.status === undefined) run.child.kill('SIGKILL');
  }
  if (SANITIZER_REPORT.test(run.stderr)) assert.fail(`A sanitizer reported:\n${run.stderr}`);
  return { status: run.status, stdout: run.stdout, stderr: run.stderr };
}

/** Runs a command to its end: {status, stdout, stderr}. Options: env, cwd. */
export function runCli(args, options = {}) {
  return finish(launch(args, options));
}

function configText(config) {
  if (typeof config !== 'string') {
    const admin = { listen: ANY_PORT, ...config.admin };
    return JSON.stringify({ listen: ANY_PORT, workers: 2, ...config, admin }, null, 2);
  }
  const listen = /^listen:/m.test(config) ? '' : `listen: ${ANY_PORT}\n`;
  const admin = /^admin:/m.test(config) ? '' : `admin: {listen: "${ANY_PORT}"}\n`;
  return `${config}\n${listen}${admin}`;
}

/**
 * Writes a config, given as an object or as YAML, and returns its path. Unless it sets `listen` and
 * `admin`, the system chooses the ports. files ({name: contents}) are written beside it.
 */
export function writeConfig(t, config, files = {}) {
  return join(tempFolder(t, { ...files, 'config.yaml': configText(config) }), 'config.yaml');
}

function parseMetrics(text) {
  return [...text.matchAll(/^(\w+)(?:\{(.*)\})? (\S+)$/gm)].map(([, name, labels = '', value]) => {
    const pairs = [...labels.matchAll(/(\w+)="((?:[^"\\]|\\.)*)"/g)].map((pair) => pair.slice(1));
    return { name, labels: Object.fromEntries(pairs), value: Number(value) };
  });
}

const hasFields = (fields) => (object) =>
  Object.entries(fields).every(([name, value]) => object[name] === value);

class Proxy {
  /** Every log line so far, parsed. */
  logs = [];
  #run;
  #setup;
  #crashed = false;

  constructor(run, setup) {
    this.#run = run;
    this.#setup = setup;
    this.configFile = setup.configFile;
    this.stateDirectory = setup.options.env.STATE_DIRECTORY;
    this.storeFile = this.stateDirectory && join(this.stateDirectory, STORE_NAME);
    this.child = run.child;
    this.pid = run.child.pid;
    createInterface(run.child.stdout).on('line', (line) => this.logs.push(JSON.parse(line)));
  }

  get stdout() {
    return this.#run.stdout;
  }

  get stderr() {
    return this.#run.stderr;
  }

  /** See request() in clients.mjs. */
  request(path, options) {
    return request(this.url, path, options);
  }

  /** See openRequest() in clients.mjs. */
  open(path, options) {
    return openRequest(this.url, path, options);
  }

  /** One sample request, with fields as for sampleRequest() and options as for request(). */
  call(dialect = 'chat', fields = {}, options = {}) {
    const { path, body } = sampleRequest(dialect, fields);
    return this.request(path, { body, ...options });
  }

  openai(options, base = '/v1') {
    return openaiClient(this.url + base, options);
  }

  anthropic(options, base = '') {
    return anthropicClient(this.url + base, options);
  }

  gemini(options, base = '') {
    return geminiClient(this.url + base, options);
  }

  /** The first log line, past or future, that has these fields or passes this function. */
  waitForLog(match) {
    const passes = typeof match === 'function' ? match : hasFields(match);
    return until(() => this.logs.find(passes), `a log line ${JSON.stringify(match) ?? match}`);
  }

  /** A request to the admin port, with the token of a config that was given as an object. */
  admin(path, { headers, ...options } = {}) {
    const token = this.#setup.token && { authorization: `Bearer ${this.#setup.token}` };
    return request(this.adminUrl, path, { headers: { ...token, ...headers }, ...options });
  }

  async status() {
    return (await this.admin('/status')).json;
  }

  /** 'closed', 'open' or 'half_open': the worst of an upstream's breakers. */
  async breaker(upstream) {
    return (await this.status()).upstreams[upstream].breaker.state;
  }

  /** /requests/ID, once that call has ended. */
  timeline(id) {
    return until(async () => {
      const { status, json } = await this.admin(`/requests/${id}`);
      return status === 200 && json;
    }, `call ${id} on the admin port`);
  }

  /** Every sample: {name, labels, value}. */
  async metrics() {
    return parseMetrics((await this.admin('/metrics')).text);
  }

  /** The sum of the samples that have these labels. name goes without `breakwater_`. */
  async metric(name, labels = {}) {
    return (await this.metrics())
      .filter((sample) => sample.name === `breakwater_${name}` && hasFields(labels)(sample.labels))
      .reduce((sum, sample) => sum + sample.value, 0);
  }

  /** Replaces its config file by a rename. config is as for startProxy, or edits the old object. */
  rewrite(config) {
    let next = config;
    if (typeof config === 'function') config((next = JSON.parse(readFileSync(this.configFile, 'utf8'))));
    writeFileSync(`${this.configFile}.new`, configText(next));
    renameSync(`${this.configFile}.new`, this.configFile);
  }

  /** POST /reload, after rewrite(config) if there is one. Rejects unless it is applied. */
  async reload(config) {
    if (config) this.rewrite(config);
    const { status, text } = await this.admin('/reload', { method: 'POST' });
    assert.equal(status, 200, text);
  }

  /** Runs a command against this daemon, such as cli('why', id). */
  cli(...args) {
    return runCli([...args, '--admin', new URL(this.adminUrl).host]);
  }

  /** Sends SIGTERM, once. Rejects unless it exits with 0 and no sanitizer has reported. */
  async stop() {
    if (this.#crashed) return;
    if (!this.child.killed) this.child.kill('SIGTERM');
    const { status, stderr } = await finish(this.#run);
    assert.equal(status, 0, `breakwater ended with ${status}:\n${stderr}`);
  }

  /** kill -9. Resolves once the process is gone. */
  async kill() {
    this.#crashed = true;
    this.child.kill('SIGKILL');
    await finish(this.#run);
  }

  /** Stops it if it still runs, and resolves to a new daemon with the same config and store. */
  async restart() {
    await this.stop();
    return startDaemon(this.#setup);
  }
}

async function startDaemon(setup) {
  const run = launch(['-c', setup.configFile], setup.options);
  const proxy = new Proxy(run, setup);
  cleanUp(setup.t, () => proxy.stop(), PHASE.proxy);
  await until(() => LISTENING.test(run.stderr) || run.status !== undefined, 'breakwater to listen');
  assert.equal(run.status, undefined, `breakwater did not start:\n${run.stderr}`);
  [, proxy.url, proxy.adminUrl] = run.stderr.match(LISTENING);
  proxy.port = Number(new URL(proxy.url).port);
  return proxy;
}

/**
 * Starts the daemon with a config (see writeConfig), and stops it after the test. Options: env,
 * files, descriptors (which it gets from 3 on), and wrapper, a command that execs it, such as
 * ['prlimit', '--nofile=64']. It has a STATE_DIRECTORY of its own, unless env names one.
 */
export function startProxy(t, config, { files, env, ...options } = {}) {
  return startDaemon({
    t,
    configFile: writeConfig(t, config, files),
    token: config.admin?.token,
    options: { ...options, env: { STATE_DIRECTORY: tempFolder(t), ...env } },
  });
}
