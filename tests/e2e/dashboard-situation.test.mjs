// The dashboard's first line, for situations that are slow or awkward to bring about.
import { situationOf, standingsOf } from '../../src/admin/dashboard/situation.js';
import { duration, percent } from '../../src/admin/dashboard/words.js';
import { assert, test } from './support/index.mjs';

const NOW = '2026-01-02T03:04:05.000Z';
const breaker = (state) => ({ breaker: { state, retry_in_ms: state === 'open' ? 9000 : undefined, window_attempts: 4, window_failures: 0 } });
const OPEN = { models: { m: breaker('open') } };
const bench = (key) => ({ kind: 'bench', key, class: 'quota', remaining_ms: 9000 });
const rescue = (upstream, fields) => ({ route: 'chat', upstream, model: 'm', degraded: ['fallback'], time: NOW, ...fields });

/** upstreams holds what is unusual about each. One route tries them in order. */
function situation(upstreams, { rescues = [], series = {}, failed = 0, ...fields } = {}) {
  const usual = { keys: 1, in_flight: 0, holds: [], models: {} };
  const status = {
    uptime_ms: 7_200_000,
    memory: { used: 0, limit: 100 },
    store: { warnings: [], open_escalations: 0 },
    reload: {},
    dropped_log_lines: 0,
    upstreams: Object.fromEntries(Object.entries(upstreams).map(([name, own]) => [name, { ...usual, ...own }])),
    routes: { chat: { to: Object.keys(upstreams).map((upstream) => ({ upstream })) } },
    ...fields,
  };
  const history = { time: NOW, calls: { rescued: [1200, 34], failed: [0, failed] }, upstreams: series };
  return situationOf(status, history, standingsOf(status, history), rescues);
}

test('the first line says who is down and who serves', () => {
  const errors = (values) => ({ series: { a: { attempts: [10, 10, 10], errors: values } } });
  const peers = ['a', 'b'].map((upstream) => ({ upstream, weight: 1 }));
  const many = Object.fromEntries(Array.from({ length: 500 }, (_, i) => [`u${i}`, OPEN]));
  for (const [upstreams, more, tone, verdict] of [
    [{ a: {} }, {}, 'good', 'No upstream is down.'],
    [{ constructor: {} }, {}, 'good', 'No upstream is down.'],
    [{ a: {} }, { failed: 3 }, 'bad', 'No upstream is down, but calls are failing.'],
    [{ a: {} }, errors([10, 0, 1]), 'good', 'No upstream is down.'],
    [{ a: {} }, errors([0, 0, 5]), 'warn', 'a is failing.'],
    [{ a: OPEN }, {}, 'bad', 'a is down. Route chat has no working target.'],
    [{ a: {}, b: OPEN }, {}, 'bad', 'b is down.'],
    [{ a: OPEN, b: {}, c: {} }, {}, 'bad', 'a is down. b is next in line.'],
    [{ a: OPEN, b: {}, c: {} }, { rescues: [rescue('c')] }, 'bad', 'a is down. c is serving instead.'],
    [{ a: OPEN, b: {}, c: {} }, { rescues: [rescue('c', { time: '2026-01-02T02:00:00Z' })] }, 'bad', 'a is down. b is next in line.'],
    [{ a: OPEN, b: OPEN, c: {} }, { rescues: [rescue('b')] }, 'bad', 'a and b are down. c is next in line.'],
    [{ a: { models: { m: breaker('open'), n: breaker('closed') } } }, {}, 'bad', 'a is partly down. Route chat for m has no working target.'],
    [{ a: { models: { m: breaker('half_open') } }, b: {} }, {}, 'warn', 'a is on trial after failing. b is next in line.'],
    [{ a: { disabled: true }, b: {} }, {}, 'warn', 'a is taken out. b is next in line.'],
    [{ a: { holds: [bench('configured')] }, b: {} }, {}, 'bad', 'a is down. b is next in line.'],
    [{ a: { holds: [bench('configured')], keys: 2 }, b: {} }, {}, 'warn', 'a is on hold.'],
    [{ a: { holds: [bench('client')], keys: 0 } }, {}, 'good', 'No upstream is down.'],
    [{ a: OPEN, b: {} }, { routes: { chat: { to: peers } }, series: { b: { attempts: [5], errors: [0] } } }, 'bad', 'a is down. b is serving instead.'],
    [{ a: {}, b: OPEN, c: { disabled: true } }, {}, 'bad', 'b is down.'],
    [many, {}, 'bad', 'u0, u1 and 498 more are down. Route chat has no working target.'],
  ]) {
    const found = situation(upstreams, more);
    assert.deepEqual([found.tone, found.verdict, found.rescued], [tone, verdict, '1,234 calls rescued in the last hour.']);
  }
});

test("stale answers and the daemon's own trouble are said below it", () => {
  const { findings } = situation({ a: OPEN }, {
    rescues: [rescue('a', { degraded: ['stale'] })],
    draining: true,
    store: { state: 'failing', problem: 'the disk is full', warnings: ['Redis may evict keys'], open_escalations: 0 },
    reload: { problem: 'a.yaml:3: no such key\na.yaml:9: nor this' },
  });
  assert.match(findings.map(({ text }) => text).join('\n'), /stale answers are being served.\n.* is stopping.*\n.*the disk is full.*\nRedis may evict keys.\n.*refused.* no such key$/);
});

test('rounding hides no error, and makes no odd unit', () => {
  assert.deepEqual([0, 1, 5000, 9999, 10_000].map((part) => percent(part, 10_000)), ['0%', '<0.1%', '50%', '>99.9%', '100%']);
  assert.equal([0, 999.6, 1250, 89_000, 3_600_000, 259_200_000].map(duration).join().replaceAll('\u00a0', ''), '0ms,1s,1.3s,89s,60min,3d');
});
