// Thousands of payments through every kind of failure, and then an audit of the tool's ledger.
import { createHash } from 'node:crypto';
import http from 'node:http';
import { runMany } from './support/calls.mjs';
import { assert, cleanUp, hang, raw, reply, request, reset, sleep, test } from './support/index.mjs';
import { startFleet } from './support/records.mjs';
import { crash, pay, resolveAs, startTools } from './support/tools.mjs';

const SEED = process.env.SEED ?? '1';
const CLIENTS = 32;
const CRASHES = 5;
const MAX_TRIES = 200;
/** A storm is seconds of CPU, which a loaded machine makes minutes of. */
const PATIENT = { timeout: 300_000 };

/** A number in [0, 1) that depends on the seed and these names, and not on the order of events. */
const chance = (...names) => createHash('sha256').update([SEED, ...names].join()).digest().readUInt32BE() / 2 ** 32;

/** [share of the payments that arrive, whether the tool acts, what it does in place of answering] */
const FAULTS = {
  'reset before acting': [0.03, false, reset()],
  'reset after acting': [0.04, true, reset()],
  'silent without acting': [0.005, false, hang()],
  'silent after acting': [0.005, true, hang()],
  'half an answer': [0.02, true, raw('HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\n{"id":')],
  '502 before acting': [0.02, false, reply(502)],
  '500 after acting': [0.02, true, reply(500)],
  refused: [0.02, false, reply(408)],
};

function faultFor(...names) {
  let left = chance(...names);
  return Object.keys(FAULTS).find((name) => (left -= FAULTS[name][0]) < 0);
}

/** A payment tool. Unless it deduplicates, every request that it acts on is a new entry. */
class Bank {
  ledger = [];
  faults = new Set();
  onEntry = () => {};
  #byRef = new Map();
  #byKey = new Map();
  #arrivals = new Map();

  constructor({ deduplicates }) {
    this.deduplicates = deduplicates;
  }

  #enter({ json, headers }) {
    const key = headers['idempotency-key'];
    if (this.deduplicates && this.#byKey.has(key)) return this.#byKey.get(key);
    const entry = { id: this.ledger.length + 1, ...json };
    this.ledger.push(entry);
    this.#byKey.set(key, entry);
    this.#byRef.set(entry.ref, entry);
    this.onEntry();
    return entry;
  }

  /**
   * A lookup is sound only if it sees every write that was sent before it. Connections are accepted
   * in order, so once a new one has been answered, the earlier ones have been read.
   */
  async find(ref) {
    await request(this.url, '/caught-up');
    return this.#byRef.get(ref);
  }

  step = async (incoming, response) => {
    if (incoming.path === '/caught-up') return response.end();
    const ref = incoming.json?.ref ?? new URLSearchParams(incoming.query).get('ref');
    const name = `${incoming.method} ${ref}`;
    this.#arrivals.set(name, (this.#arrivals.get(name) ?? 0) + 1);
    const fault = faultFor(name, this.#arrivals.get(name));
    const [, acts = true, misbehave] = FAULTS[fault] ?? [];
    if (incoming.method === 'GET') {
      const data = [await this.find(ref)].filter(Boolean);
      return (misbehave ?? reply(200, { data }))(incoming, response);
    }
    if (fault) this.faults.add(fault);
    const entry = acts && this.#enter(incoming);
    return (misbehave ?? reply(200, entry))(incoming, response);
  };
}

/**
 * Pays until it is told that it has, always under one key. Now and then it hangs up early. With
 * `resolves` it is also the person who looks an escalation up in the ledger.
 */
async function payUntilDone(ref, { daemon, bank, agent, resolves, seen, ended, excuses = [] }) {
  let last;
  for (let tries = 0; tries < MAX_TRIES && !ended.aborted; tries++) {
    const proxy = await daemon(ref, tries);
    const began = performance.now();
    const leaving = new AbortController();
    const { signal } = leaving;
    if (chance('leaves', ref, tries) < 0.03) setTimeout(() => leaving.abort(), 30 * chance('when', ref));
    const result = await pay(proxy, `key-${ref}`, { body: { ref, amount: 5 }, agent, signal }).catch(() => undefined);
    if (!result?.complete) continue;
    last = result.text;
    const code = result.json.error?.code;
    seen.add(code ?? result.headers['breakwater-degraded'] ?? (result.headers['breakwater-replayed'] ? 'replayed' : 'ok'));
    if (result.status === 200) return { ref, receipt: result.json };
    if (code === 'ALREADY_EXECUTED') return { ref };
    assert.ok(['OUTCOME_UNKNOWN', 'TOOL_UNAVAILABLE', 'TIMEOUT', ...excuses].includes(code), result.text);
    if (code === 'OUTCOME_UNKNOWN' && resolves) {
      const resolution = (await bank.find(ref)) ? 'executed' : 'not_executed';
      await resolveAs(proxy, result.json.error.escalation.id, resolution).catch((error) => {
        if (!proxy.child.killed) throw error;
      });
    }
    // The bank shares this process. Once it is slower than the response timeout, only backing off ends that.
    await sleep(Math.min(5000, tries * (1 + (performance.now() - began) / 2)));
  }
  throw new Error(`${ref} was not settled in ${MAX_TRIES} tries, with SEED=${SEED}. It last got ${last}`);
}

async function storm(t, count, contract, { deduplicates = false, resolves = false } = {}) {
  const bank = new Bank({ deduplicates });
  const options = { timeouts: { response: '500ms' }, retry: { budget: '100%' } };
  const { proxy, a } = await startTools(t, { a: bank.step }, contract, options);
  bank.url = a.url;

  // The worst moment: the tool has just acted, and has yet to say so.
  let running = Promise.resolve(proxy);
  let crashes = 0;
  bank.onEntry = () => {
    if (crashes === CRASHES || bank.ledger.length < ((crashes + 0.1 + 0.8 * chance('crash', crashes)) * count) / CRASHES) return;
    crashes++;
    running = running.then(crash);
  };

  const agent = new http.Agent({ keepAlive: true });
  cleanUp(t, () => agent.destroy());
  const world = { daemon: () => running, bank, agent, resolves, seen: new Set(), ended: t.signal };
  const successes = await runMany(count, CLIENTS, (i) => payUntilDone(`order-${i}`, world));
  await (await running).stop();
  await bank.find();
  return { ledger: bank.ledger, successes, crashes, faults: bank.faults, seen: world.seen };
}

function audit({ ledger, successes }) {
  const entries = new Map();
  for (const entry of ledger) {
    assert.ok(!entries.has(entry.ref), `${entry.ref} was paid twice, with SEED=${SEED}`);
    entries.set(entry.ref, entry);
  }
  for (const { ref, receipt } of successes) {
    assert.ok(entries.has(ref), `${ref} is not in the ledger, with SEED=${SEED}`);
    if (receipt) assert.deepEqual([receipt.ref, receipt.id], [ref, entries.get(ref).id], `${ref} got another's receipt`);
  }
}

const verify = { get: '/payments?ref={body.ref}', found: '/data/0', settle: '0s' };

for (const [count, tool, contract, options, expected] of [
  [2000, 'deduplicates on the key', { repeat: 'keyed' }, { deduplicates: true }, ['ok']],
  [2000, 'does not deduplicate, and is verified', { repeat: 'never', verify }, {}, ['ok', 'verified']],
  [500, 'does not deduplicate, and a person resolves', { repeat: 'never' }, { resolves: true }, ['ok', 'OUTCOME_UNKNOWN', 'ALREADY_EXECUTED']],
]) {
  test(`${count} payments through resets, timeouts and kill -9, to a tool that ${tool}`, PATIENT, async (t) => {
    const result = await storm(t, count, contract, options);
    audit(result);
    assert.deepEqual([result.ledger.length, result.crashes], [count, CRASHES]);
    assert.deepEqual([...result.faults].sort(), Object.keys(FAULTS).sort());
    for (const outcome of expected) assert.ok(result.seen.has(outcome), `no client saw ${outcome}`);
  });
}

test('payments sent to any of three replicas, while these are killed and cut off and Redis restarts', PATIENT, async (t) => {
  const count = Number(process.env.PAYMENTS ?? 200);
  const bank = new Bank({ deduplicates: false });
  const fleet = await startFleet(t, bank.step, {
    count: 3,
    contract: { verify },
    lease: '1s',
    timeouts: { connect: '250ms', response: '500ms' },
    retry: { budget: '100%' },
    redis: { settings: ['--appendonly', 'yes', '--appendfsync', 'always'] },
  });
  bank.url = fleet.bank.url;
  const running = fleet.replicas.map((replica) => Promise.resolve(replica));
  const { line } = fleet.replicas[2];
  const blows = [
    () => (running[0] = running[0].then(crash)),
    () => (line.cut(), sleep(1500).then(() => line.mend())),
    () => (running[1] = running[1].then(crash)),
    () => fleet.redis.restart(),
  ];
  const dealt = [];
  bank.onEntry = () => {
    if (dealt.length < blows.length && bank.ledger.length > ((dealt.length + 0.5) * count) / blows.length) dealt.push(blows[dealt.length]());
  };

  const agent = new http.Agent({ keepAlive: true });
  cleanUp(t, () => agent.destroy());
  const daemon = (ref, tries) => running[Math.floor(3 * chance('replica', ref, tries))];
  const world = { daemon, bank, agent, seen: new Set(), ended: t.signal, excuses: ['STORE_UNAVAILABLE'] };
  // Two clients for each payment, so that duplicates meet on different replicas.
  const twin = { ...world, daemon: (ref, tries) => daemon(ref, tries + 1) };
  const both = (i) => Promise.all([world, twin].map((own) => payUntilDone(`order-${i}`, own)));
  const successes = (await runMany(count, CLIENTS, both)).flat();
  await Promise.all(dealt);
  await bank.find();
  audit({ ledger: bank.ledger, successes });
  assert.deepEqual([bank.ledger.length, dealt.length], [count, blows.length]);
  for (const outcome of ['ok', 'replayed', 'verified', 'STORE_UNAVAILABLE']) assert.ok(world.seen.has(outcome), `no client saw ${outcome}`);
});

test('the audit fails when the contract says that a tool deduplicates, and it does not', PATIENT, async (t) => {
  const result = await storm(t, 100, { repeat: 'keyed' });
  assert.throws(() => audit(result), /was paid twice/);
});

test('the audit fails when a verification finds payments that were never made', PATIENT, async (t) => {
  // Without `found`, the 200 of an empty list counts as found.
  const result = await storm(t, 100, { repeat: 'never', verify: { ...verify, found: undefined } });
  assert.throws(() => audit({ ...result, successes: result.successes.map(({ ref }) => ({ ref })) }), /is not in the ledger/);
});
