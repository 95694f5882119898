// A module loader that lets the MCP conformance suite start on Node 20. The suite imports globSync,
// which came with Node 22, for a command that is not run here.
const FS = `data:text/javascript,${encodeURIComponent("export * from 'node:fs'; export const globSync = undefined;")}`;

export function resolve(specifier, context, next) {
  const forSuite = specifier === 'fs' && context.parentURL?.endsWith('/conformance/dist/index.js');
  return forSuite ? { url: FS, shortCircuit: true } : next(specifier, context);
}
