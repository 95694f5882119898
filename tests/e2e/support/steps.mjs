// What a mock upstream does with one request. A step is any function (request, response), where
// request is the mock's record of it, body and all, and response is Node's ServerResponse.
import { sleep } from './lifetime.mjs';
import { TEXT, sampleAnswer, sampleError, sampleStream } from './samples.mjs';

/** Exactly this. A body that is neither text nor bytes goes as JSON. */
export function reply(status, body = '', headers = {}) {
  const asIs = typeof body === 'string' || body instanceof Uint8Array;
  const bytes = asIs ? body : JSON.stringify(body);
  return (_request, response) => {
    response.statusCode = status;
    if (!asIs) response.setHeader('content-type', 'application/json');
    for (const [name, value] of Object.entries(headers)) response.setHeader(name, value);
    response.end(bytes);
  };
}

/** A good answer in the request's own dialect, streamed if it asks. Options: headers, usage, id. */
export function answer(text = TEXT, { headers, ...options } = {}) {
  return (request, response) => {
    const { dialect, model } = request;
    const sample = { text, model, ...options };
    if (!dialect) return reply(200, { text }, headers)(request, response);
    if (!request.stream) return reply(200, sampleAnswer(dialect, sample), headers)(request, response);
    return stream(sampleStream(dialect, sample).all, { headers })(request, response);
  };
}

/** An error in the request's own dialect. Options: message, type, code, headers. */
export function failure(status, { headers, ...options } = {}) {
  return (request, response) =>
    reply(status, sampleError(request.dialect, status, options), headers)(request, response);
}

/** Says nothing, and leaves the connection open. */
export const hang = () => () => {};

/** Drops the connection: with a TCP reset, or under TLS with no goodbye. */
export const reset = () => (request) => {
  const { socket } = request.connection;
  if (socket.encrypted) socket.destroy();
  else socket.resetAndDestroy();
};

/** These bytes in place of HTTP. Then it closes the connection, unless end is 'hang'. */
export function raw(bytes, { end = 'close' } = {}) {
  return ({ connection: { socket } }) => (end === 'hang' ? socket.write(bytes) : socket.end(bytes));
}

/** Runs step after a number of milliseconds, or once a promise such as a gate() resolves. */
export function delayed(wait, step = answer()) {
  return async (request, response) => {
    await (typeof wait === 'number' ? sleep(wait, undefined, { ref: false }) : wait);
    return step(request, response);
  };
}

/** As a part of a stream: nothing for this long. */
export const pause = (ms) => () => sleep(ms, undefined, { ref: false });

function write(response, bytes) {
  return new Promise((resolve) => {
    response.once('close', resolve);
    response.write(bytes, () => {
      response.off('close', resolve);
      resolve();
    });
  });
}

/**
 * A chunked answer. parts is an iterable, or a function of the request that returns one; it may be
 * async or endless. Text and bytes are written, each once the last has gone; a promise is awaited,
 * and a function called and awaited. Then, by `end`: 'end' sends the last chunk, 'cut' closes the
 * connection without it, 'reset' resets it, and 'hang' does nothing.
 */
export function stream(parts, { end = 'end', status = 200, headers = {} } = {}) {
  return async (request, response) => {
    response.setHeader('content-type', 'text/event-stream');
    response.writeHead(status, headers).flushHeaders();
    for await (const part of typeof parts === 'function' ? parts(request) : parts) {
      if (request.connection.closed) return;
      if (typeof part === 'function') await part();
      else if (part?.length > 0) await write(response, part);
    }
    if (end === 'end') response.end();
    else if (end === 'cut') request.connection.socket.end();
    else if (end === 'reset') reset()(request);
  };
}
