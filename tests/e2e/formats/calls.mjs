// The calls whose records are in the stored fixtures. Add to them for a new format, and change none.
import { NO_BREAKER } from '../support/calls.mjs';

/** A record names its tool by URL, which a mock's port would change. So the mock is the egress proxy. */
export function configFor(mock, more) {
  const at = (path, api, settings) => ({ url: `http://bank.invalid${path}`, proxy: mock.url, api, key: 'dummy-key-0123456789', ...settings });
  const verify = { get: '/found?key={key}&account={header.x-account}', settle: '0s' };
  const operations = [
    { match: 'POST /keyed', repeat: 'keyed' },
    { match: 'POST /verified', repeat: 'never', verify },
    { match: 'POST /whole', repeat: 'never', dedupe: true },
    { match: 'POST /fields', repeat: 'never', dedupe: ['/ref', '/card/id'] },
    { match: 'GET /rates', stale: '1h' },
  ];
  return {
    workers: 1,
    credential_headers: ['Stripe-Account'],
    defaults: { retry: { attempts: 1 }, breaker: NO_BREAKER },
    upstreams: {
      bank: at('/v1', 'http', { operations }),
      down: at('/down', 'openai'),
      chat: at('/chat', 'openai'),
      gemini: at('/v1beta', 'gemini'),
      tools: at('/mcp', 'mcp'),
    },
    routes: [
      { path: '/bank', host: 'pay.test', name: 'hosted', to: ['bank'] },
      { path: '/bank', name: 'bank', to: ['bank'], checkpoint: true },
      { path: '/moved', name: 'moved', to: [{ upstream: 'bank', path: '/keyed', set: { source: 'agent' }, drop: ['memo'] }] },
      { path: '/v1', name: 'chat', to: ['chat'] },
      { path: '/spare', name: 'spare', to: ['down', 'chat'] },
      { path: '/v1beta', name: 'gemini', to: ['gemini'] },
      { path: '/mcp', name: 'tools', to: ['tools'] },
    ],
    ...more,
  };
}

export const TENANTS = { acme: { tokens_per_day: 1000 }, keyed: { key: 'dummy-tenant-key-0123456789' } };
export const LONG_SESSION = 'task-'.repeat(40);

const JSON_TYPE = { 'content-type': 'application/json' };
const FORM_TYPE = { 'content-type': 'application/x-www-form-urlencoded' };
const call = (path, key, body, headers) => ({ path, body, headers: { ...JSON_TYPE, ...(key && { 'idempotency-key': key }), ...headers } });
const pay = (key, headers) => call('/bank/payments', key, '{"amount":5}', headers);
const chat = (path, key, stream, headers) => call(`${path}/chat/completions`, key, `{"model":"m","stream":${stream},"messages":[{"role":"user","content":"Hi"}]}`, headers);
const step = (session) => pay(undefined, { 'breakwater-session': session, 'breakwater-step': 'one' });

const EVERY_KIND_OF_JSON = String.raw`{"b": [1.50, -0, 12e-3, 1e9999999999999999, true, false, null, {}], "a": "\u00e9\n\ud83d\ude00", "a": 2,
  "long": {"z": "${'z'.repeat(200)}", "y": []}}`;
const UPLOAD = '--x\r\nContent-Disposition: form-data; name="file"; filename="a.txt"\r\nContent-Type: text/plain\r\n\r\nwords\r\n--x--\r\n';
const CREDENTIALS = { authorization: 'Bearer a', 'x-api-key': 'b', 'x-goog-api-key': 'c', 'api-key': 'd', 'stripe-account': 'e' };

/** Each was answered. Between them they use every input of a record's name and fingerprint. */
export const ANSWERED = {
  json: call('/bank/payments?currency=eur', 'json', EVERY_KIND_OF_JSON),
  form: call('/bank/payments', 'form', 'b=1+2&a[][x]=%41&a[][y]=2', FORM_TYPE),
  upload: call('/bank/payments', 'upload', UPLOAD, { 'content-type': 'multipart/form-data; boundary=x' }),
  bytes: call('/bank/payments', '"quoted"', 'plain words', { 'content-type': 'text/plain' }),
  declined: call('/bank/declined', 'declined', '{}'),
  credentials: pay('who', CREDENTIALS),
  cookie: pay('who', { cookie: 'user=1' }),
  'cookie beside a key': pay('who', { authorization: 'Bearer a', cookie: 'cdn=1' }),
  'tenant header': pay('who', { 'breakwater-tenant': 'unlisted' }),
  host: pay('who', { host: 'pay.test' }),
  'derived from all': call('/bank/whole', undefined, '{"ref":"a"}', { 'breakwater-session': 'task' }),
  'derived from fields': call('/bank/fields', undefined, '{"ref":"a","card":{"id":7},"memo":"x"}', { 'breakwater-session': 'task' }),
  'derived from a form': call('/bank/fields', undefined, 'ref=b&card[id]=7&memo=x', { 'breakwater-session': 'task', ...FORM_TYPE }),
  checkpoint: step('task'),
  'checkpoint of a long session': step(LONG_SESSION),
  model: chat('/v1', 'model', false),
  'model stream': chat('/v1', 'stream', true),
  'model fallback': chat('/spare', 'fallback', false),
  'model array': call('/v1beta/models/m:streamGenerateContent?key=f', 'array', '{"contents":[{"parts":[{"text":"Hi"}]}]}'),
  mcp: call('/mcp', 'mcp', '{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"pay","arguments":{"n":1},"task":{},"_meta":{"a":1}}}', { accept: 'application/json, text/event-stream' }),
};

/** The same, under TENANTS. */
export const ANSWERED_TENANTS = {
  'named tenant': chat('/v1', 'who', false, { 'breakwater-tenant': 'acme' }),
  'keyed tenant': pay('who', { 'breakwater-key': TENANTS.keyed.key, 'breakwater-tenant': 'user-1' }),
};

export const LOOKUP = { path: '/bank/rates', headers: { 'accept-language': 'fr', cookie: 'user=1' } };

/** Each lost its answer. The daemon was killed during `interrupted`, and `resolved` is executed. */
export const DOUBTFUL = {
  blocked: pay('blocked'),
  resolved: pay('resolved'),
  keyed: call('/moved', 'keyed', '{"memo":"x"}'),
  verified: call('/bank/verified', 'verified', '{}', { 'x-account': '7' }),
  interrupted: pay('interrupted'),
};

export const send = (proxy, { path, ...options }) => proxy.request(path, options);

export const viewOf = ({ status, text, headers }) =>
  ({ status, type: headers['content-type'], degraded: headers['breakwater-degraded'] ?? '', link: headers.link ?? '', text });
