// Tokens, access files and certificates for the tests of who may do what.

import { renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { on, scratch } from '../harness/index.ts';

export const tokenOf = (name: string) => `the-token-of-${name}`.padEnd(20, '-');

export const grant = (name: string, role: string, namespaces?: string[]) =>
  `[[token]]\nname = "${name}"\ntoken = "${tokenOf(name)}"\nrole = "${role}"\n` +
  (namespaces ? `namespaces = ${JSON.stringify(namespaces)}\n` : '');

/** Swaps a file in whole, as a mounted Secret is. */
export function replace(path: string, content: string | Buffer): string {
  writeFileSync(`${path}.new`, content);
  renameSync(`${path}.new`, path);
  return path;
}

export const accessFile = (...entries: string[]) => replace(join(scratch(), 'access.toml'), entries.join('\n'));

/** A new CA, and a certificate from it for a name such as `IP:127.0.0.1`. Gives their paths. */
export async function certify(name: string) {
  const cwd = scratch();
  const request = 'req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes'.split(' ');
  await on('hub', 'openssl', ...request, ...'-keyout ca.key -out ca.crt -subj /CN=authority'.split(' '), { cwd });
  const issue = `-CA ca.crt -CAkey ca.key -keyout tls.key -out tls.crt -subj /CN=app -addext subjectAltName=${name}`;
  await on('hub', 'openssl', ...request, ...issue.split(' '), '-addext', 'basicConstraints=CA:FALSE', { cwd });
  return { ca: join(cwd, 'ca.crt'), certificate: join(cwd, 'tls.crt'), key: join(cwd, 'tls.key') };
}
