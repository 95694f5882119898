// All that an end-to-end test needs, in one import. docs/development.md shows a test.
export { default as assert } from 'node:assert/strict';
export * from './certificates.mjs';
export * from './chain.mjs';
export * from './clients.mjs';
export * from './lifetime.mjs';
export * from './ports.mjs';
export * from './proxy.mjs';
export * from './recordings.mjs';
export * from './samples.mjs';
export * from './snapshot.mjs';
export * from './steps.mjs';
export * from './upstream.mjs';
