// @ts-check
// Starts programs on a chosen core, and reads from /proc what they cost.
import { spawn } from 'node:child_process';
import { readFileSync, readdirSync } from 'node:fs';
import { createInterface } from 'node:readline';

/** @typedef {Record<string, any>} Line */

/** @param {number | 'self'} pid @param {string} name */
function statusField(pid, name) {
  const status = readFileSync(`/proc/${pid}/status`, 'utf8');
  return status.split(`\n${name}:`)[1].split('\n')[0].trim();
}

const usableCores = statusField('self', 'Cpus_allowed_list')
  .split(',')
  .flatMap((range) => {
    const [first, last = first] = range.split('-').map(Number);
    return Array.from({ length: last - first + 1 }, (_, i) => first + i);
  });

/** The proxies take turns on one core, and the mock and the client share another. */
export const CORE = { proxy: usableCores[usableCores.length - 1], load: usableCores[0] };
/** For two workers. On a machine of two cores, one of these is the load's. */
export const TWO_CORES = usableCores.slice(-2).join();

export function openFileLimit() {
  return Number(readFileSync('/proc/self/limits', 'utf8').match(/^Max open files +(\d+)/m)?.[1]);
}

/** CPU time so far, user and system, of all its threads. @param {number} pid */
export function cpuMicrosecondsOf(pid) {
  const tasks = `/proc/${pid}/task`;
  return readdirSync(tasks)
    .map((task) => parseInt(readFileSync(`${tasks}/${task}/schedstat`, 'utf8'), 10) / 1000)
    .reduce((sum, time) => sum + time);
}

/** @param {number} pid */
export function residentBytesOf(pid) {
  return parseInt(statusField(pid, 'VmRSS'), 10) * 1024;
}

/** @type {Set<Program>} */
const running = new Set();
process.on('exit', () => running.forEach((program) => program.child.kill('SIGKILL')));

export class Program {
  stderr = '';
  ended = false;
  #lines;

  /**
   * @param {number | string} core or a list of them
   * @param {string[]} command
   * @param {number | 'pipe'} [stdout]
   */
  constructor(core, command, stdout = 'pipe') {
    this.name = command[0];
    // Nothing else of ours reaches it: no key, and no proxy variable.
    const env = { PATH: `${process.env.PATH}:/usr/sbin` };
    this.child = spawn('taskset', ['-c', String(core), ...command], {
      env,
      stdio: ['ignore', stdout, 'pipe'],
    });
    this.pid = Number(this.child.pid);
    running.add(this);
    this.child.stderr?.on('data', (text) => (this.stderr += text));
    this.#lines = this.child.stdout && createInterface(this.child.stdout)[Symbol.asyncIterator]();
    this.closed = new Promise((resolve) => this.child.on('close', resolve)).then(() => {
      this.ended = true;
      running.delete(this);
    });
  }

  /**
   * The next line of JSON on its standard output that passes.
   * @param {(line: Line) => boolean} passes
   * @returns {Promise<Line>}
   */
  async line(passes = () => true) {
    for (let next; (next = await this.#lines?.next()) && !next.done; ) {
      const line = JSON.parse(next.value);
      if (passes(line)) return line;
    }
    await this.closed;
    throw new Error(`${this.name} ended early, with ${this.child.signalCode ?? this.child.exitCode}.`);
  }

  cpuMicroseconds() {
    return cpuMicrosecondsOf(this.pid);
  }

  residentBytes() {
    return residentBytesOf(this.pid);
  }

  peakResidentBytes() {
    return parseInt(statusField(this.pid, 'VmHWM'), 10) * 1024;
  }

  stop() {
    this.child.kill('SIGKILL');
    return this.closed;
  }
}
