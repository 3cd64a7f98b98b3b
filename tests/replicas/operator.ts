// A NATS operator with one account and one user, as `nsc` would make them.

import { generateKeyPairSync, type KeyObject, sign } from 'node:crypto';

const ROLES = { operator: 14 << 3, account: 0, user: 20 << 3 };
const SEED = 18 << 3;

/** Base 32, after a CRC-16. */
function spell(...bytes: number[]): string {
  let crc = 0;
  for (const byte of bytes) {
    crc ^= byte << 8;
    for (let bit = 0; bit < 8; bit++) crc = (crc & 0x8000 ? (crc << 1) ^ 0x1021 : crc << 1) & 0xffff;
  }
  const bits = [...bytes, crc & 0xff, crc >> 8].map((byte) => byte.toString(2).padStart(8, '0')).join('');
  return bits.replace(/.{1,5}/g, (five) => 'ABCDEFGHIJKLMNOPQRSTUVWXYZ234567'.charAt(parseInt(five.padEnd(5, '0'), 2)));
}

interface Key {
  type: keyof typeof ROLES;
  id: string;
  seed: string;
  privateKey: KeyObject;
}

function key(type: Key['type']): Key {
  const { privateKey } = generateKeyPairSync('ed25519');
  const { x = '', d = '' } = privateKey.export({ format: 'jwk' });
  const role = ROLES[type];
  const seed = spell(SEED | (role >> 5), (role & 31) << 3, ...Buffer.from(d, 'base64url'));
  return { type, id: spell(role, ...Buffer.from(x, 'base64url')), seed, privateKey };
}

function jwt(issuer: Key, subject: Key, claims: object): string {
  const body = { iss: issuer.id, sub: subject.id, iat: 1, nats: { type: subject.type, version: 2, ...claims } };
  const parts = [{ typ: 'JWT', alg: 'ed25519-nkey' }, body];
  const signed = parts.map((part) => Buffer.from(JSON.stringify(part)).toString('base64url')).join('.');
  return `${signed}.${sign(null, Buffer.from(signed), issuer.privateKey).toString('base64url')}`;
}

/** The server's settings, and the text of the user's .creds file. */
export function makeOperator(): { settings: string; credentials: string } {
  const [operator, system, account, user] = [key('operator'), key('account'), key('account'), key('user')];
  const unlimited = { subs: -1, data: -1, payload: -1 };
  const limits = { ...unlimited, conn: -1, mem_storage: -1, disk_storage: -1, streams: -1, consumer: -1 };
  const accounts = { [system.id]: jwt(operator, system, {}), [account.id]: jwt(operator, account, { limits }) };
  const block = (name: string, text: string) => `-----BEGIN ${name}-----\n${text}\n------END ${name}------\n\n`;
  return {
    settings: `operator: "${jwt(operator, operator, {})}"
      system_account: ${system.id}
      resolver: MEMORY
      resolver_preload: ${JSON.stringify(accounts)}`,
    credentials: block('NATS USER JWT', jwt(account, user, unlimited)) + block('USER NKEY SEED', user.seed),
  };
}
