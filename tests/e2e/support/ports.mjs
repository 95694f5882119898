// Ports that stay a test's own while nothing listens on them.
import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { createServer } from 'node:net';
import { PHASE, cleanUp } from './lifetime.mjs';

/**
 * A loopback port for a server that stops and starts again, or never starts. It is below the range
 * from which the system picks, and a UDP socket of the same number keeps other tests off it.
 */
export async function reservePort(t) {
  for (;;) {
    const port = 20_000 + Math.floor(Math.random() * 10_000);
    const claim = createSocket('udp4').unref();
    try {
      await once(claim.bind(port, '127.0.0.1'), 'listening');
      const trial = createServer((socket) => socket.destroy()).listen(port, '127.0.0.1');
      await once(trial, 'listening');
      await once(trial.close(), 'close');
    } catch (error) {
      claim.close();
      if (error.code === 'EADDRINUSE') continue;
      throw error;
    }
    cleanUp(t, () => claim.close(), PHASE.files);
    return port;
  }
}

/** HOST:PORT of a reserved port, as `listen` takes it. */
export const reserveAddress = async (t) => `127.0.0.1:${await reservePort(t)}`;

/** The URL of a loopback port that refuses connections. */
export const refusingUrl = async (t) => `http://${await reserveAddress(t)}`;
