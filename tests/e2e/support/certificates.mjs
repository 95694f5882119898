// Certificates made with openssl when a test first asks, so that none is checked in or expires.
import { execFileSync } from 'node:child_process';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

const LOOPBACK = 'DNS:localhost,IP:127.0.0.1,IP:::1';
let made;

function issue(folder, name, issuer, altNames) {
  const files = { cert: join(folder, `${name}.pem`), key: join(folder, `${name}.key`) };
  const request = 'req -x509 -nodes -days 2 -newkey ec -pkeyopt ec_paramgen_curve:P-256'.split(' ');
  request.push('-subj', `/CN=${name}`, '-keyout', files.key, '-out', files.cert);
  if (issuer) {
    request.push('-CA', issuer.cert, '-CAkey', issuer.key);
    request.push('-addext', 'basicConstraints=CA:FALSE', '-addext', `subjectAltName=${altNames}`);
  }
  execFileSync('openssl', request, { stdio: 'pipe' });
  return files;
}

/**
 * Paths of PEM files. `ca` signed `server` (for loopback), `client` and `wrongName`; `untrusted`
 * is for loopback too, but signed by `otherCa`. Each of those four is a {cert, key}.
 */
export function certificates() {
  if (made) return made;
  const folder = mkdtempSync(join(tmpdir(), 'breakwater-tls-'));
  process.on('exit', () => rmSync(folder, { recursive: true, force: true }));
  const ca = issue(folder, 'ca');
  const otherCa = issue(folder, 'other-ca');
  made = {
    ca: ca.cert,
    otherCa: otherCa.cert,
    server: issue(folder, 'server', ca, LOOPBACK),
    client: issue(folder, 'client', ca, 'DNS:client.test'),
    wrongName: issue(folder, 'wrong-name', ca, 'DNS:elsewhere.test'),
    untrusted: issue(folder, 'untrusted', otherCa, LOOPBACK),
  };
  return made;
}

/** The test CA itself, for Node's `ca` options. */
export const caPem = () => readFileSync(certificates().ca);
