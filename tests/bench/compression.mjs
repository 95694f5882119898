// @ts-check
// What it costs to rescue a conversation that overflows.
import assert from 'node:assert/strict';
import { answer, failure, startProxy, startUpstream } from '../e2e/support/index.mjs';
import { conversation } from './exchanges.mjs';
import { medians } from './medians.mjs';
import { cpuMicrosecondsOf } from './processes.mjs';

const MB = 1_000_000;
const LIMIT = 100_000;

/** @type {import('./parts.mjs').Part} */
export async function compression(rig, rounds) {
  /** @param {{body: Buffer, model: string}} request @param {unknown} response */
  const serve = (request, response) => {
    const tokens = Math.ceil(request.body.length / 4);
    const message = `prompt is too long: ${tokens} tokens > ${LIMIT} maximum`;
    const step = tokens > LIMIT ? failure(400, { message }) : answer(`<from ${request.model}>`);
    return step(request, response);
  };
  const upstream = await startUpstream(rig, serve);
  const recover = { context: 'compress', summarize_with: { upstream: 'model', model: 'notes' } };
  const proxy = await startProxy(rig, {
    workers: 1,
    upstreams: { model: { url: upstream.url, api: 'anthropic', key: 'dummy-upstream-key' } },
    routes: [{ path: '/', to: ['model'], recover }],
  });
  let clients = 0;
  const subjects = [MB, 10 * MB].map((size) => conversation('anthropic', size));
  const [small, large] = await medians(rounds, subjects, async ({ path, body }) => {
    // A new client each time, for whom no summary is known.
    const headers = { 'content-type': 'application/json', 'x-api-key': `dummy-client-${clients++}` };
    const before = cpuMicrosecondsOf(proxy.pid);
    const result = await proxy.request(path, { body, headers });
    const spent = cpuMicrosecondsOf(proxy.pid) - before;
    assert.equal(result.headers['breakwater-degraded'], 'compressed', result.text);
    const requests = upstream.requests.splice(0);
    assert.ok(requests.length === 3 && requests[2].body.includes('<from notes>'));
    return spent / 1000;
  });
  return [
    { name: 'CPU per 1 MB call that is compressed', unit: 'ms', value: small },
    { name: '  the same at 10 MB', unit: 'ms', value: large, base: { value: small, name: '1 MB' }, ratioAtMost: 15 },
  ];
}
