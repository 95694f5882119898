// Limits that `breakwater check` enforces. A row has config(size), optionally files(size), and the
// words of the refusal.
import { MIB } from '../../e2e/support/sockets.mjs';
import { nested, times } from './shapes.mjs';

const json = JSON.stringify;
const named = (count, value) => Object.fromEntries(times(count, (i) => [`n${i}`, value(i)]));
const tool = (settings) => ({ url: 'http://127.0.0.1:9', api: 'http', ...settings });
const withSet = (value) => `routes: [{path: /, to: [{upstream: openai, set: {a: ${value}}}]}]`;
const withSchema = () => json({ upstreams: { a: tool({ operations: [{ match: 'POST /', request_schema: 'schema.json' }] }) } });

/** Upstreams with this many operations in all, and a thousand each. */
const operations = (count, each = 1000) =>
  named(Math.ceil(count / each), (i) =>
    tool({ operations: times(Math.min(each, count - i * each), (n) => ({ match: `/${n}` })) }));

export const CONFIG_LIMITS = [
  { name: 'bytes of a config', limit: 4 * MIB, beyond: /larger than 4 MiB/, config: (size) => '#'.repeat(size) },
  { name: 'levels of a config', limit: 64, beyond: /deeper than 64 levels/, config: (size) => withSet(nested(size - 6)) },
  {
    name: 'values of a config', limit: 500_000, beyond: /500,?000 values/,
    // 15 values frame the list, in which each use of the anchor is 1,000.
    config(size) {
      const [uses, rest] = [Math.floor((size - 15) / 1000), (size - 15) % 1000];
      return withSet(`[&a [${'0,'.repeat(999)}], ${'*a,'.repeat(uses - 1)} ${'0,'.repeat(rest)}]`);
    },
  },
  {
    name: 'KiB of text in a config, with its aliases written out', limit: 16 * 1024, beyond: /16 MiB/,
    // The keys take a little of the last.
    config: (size) => withSet(`[&a ${'x'.repeat(1024)}, ${'*a,'.repeat(size - 2)}]`),
  },
  {
    name: 'targets of a route', limit: 16, beyond: /give 1 to 16/,
    config: (size) => json({ routes: [{ path: '/', to: times(size, () => 'openai') }] }),
  },
  {
    name: 'keys of a pool', limit: 64, beyond: /64/,
    config: (size) => json({ upstreams: { a: tool({ keys: times(size, (i) => `dummy-key-${i}`) }) } }),
  },
  { name: 'listed tenants', limit: 1000, beyond: /1,?000/, config: (size) => json({ tenants: named(size, () => ({})) }) },
  {
    name: 'operations of an upstream', limit: 1000, beyond: /1,?000/,
    config: (size) => json({ upstreams: operations(size, size) }),
  },
  { name: 'operations in all', limit: 10_000, beyond: /10,?000/, config: (size) => json({ upstreams: operations(size) }) },
  {
    name: 'operations over all targets', limit: 100_000, step: 1000, beyond: /100,?000/,
    config: (size) => json({ upstreams: operations(1000), routes: times(size / 1000, (i) => ({ path: `/${i}`, to: ['n0'] })) }),
  },
  {
    name: 'bytes of a schema file', limit: 4 * MIB, beyond: /larger than 4 MiB/, config: withSchema,
    files: (size) => ({ 'schema.json': '{}'.padEnd(size) }),
  },
];

const schema = (name, limit, beyond, make) =>
  ({ name, limit, beyond, config: withSchema, files: (size) => ({ 'schema.json': make(size) }) });

export const SCHEMA_LIMITS = [
  schema('bytes of a schema', MIB, /larger than [14] MiB/, (size) => json({ title: 'x'.repeat(size - 12) })),
  schema('levels of a schema', 512, /512 levels/, (size) => `{"default": ${nested(size - 1)}}`),
  schema('subschemas', 20_000, /20000 subschemas/, (size) => json({ allOf: times(size - 1, () => ({})) })),
  schema('ids and anchors', 1000, /1000 ids/, (size) => json({ allOf: times(size, (i) => ({ $anchor: `a${i}` })) })),
  schema('bytes of a URI', 1024, /1024 bytes/, (size) => json({ $id: 'urn:'.padEnd(size, 'a') })),
  schema('references in a chain', 128, /chain of more than 128/, (size) =>
    json({ $ref: '#/$defs/n0', $defs: named(size, (i) => (i + 1 < size ? { $ref: `#/$defs/n${i + 1}` } : {})) })),
  schema('bytes of a pattern', 4096, /4096 bytes/, (size) => json({ pattern: 'a'.repeat(size) })),
  schema('characters of a bound', 400, /400 characters/, (size) => `{"minimum": ${'1'.repeat(size)}}`),
  schema('digits of multipleOf', 18, /18 significant/, (size) => `{"multipleOf": ${'1'.repeat(size)}}`),
];
