// Tokens that rotate, a proxy's word, other sites' pages, and TLS.

import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import {
  address, type Api, connect, eventually, freePort, heddle, on, scratch, start, startApp, startSimulator, theNode, tryOn,
} from '../../harness/index.ts';
import { accessFile, certify, grant, replace, tokenOf } from '../access-support.ts';
import { dial, frame, heading, message, stored } from './api-frames.ts';

const status = async (api: Api, token: string | null, headers = {}) => (await api.request('/api/v1/views', { token, headers })).status;
const logIn = (api: Api, token: string, headers = {}) =>
  api.request('/api/v1/session', {
    method: 'POST',
    token: null,
    headers: { 'content-type': 'application/json', ...headers },
    body: JSON.stringify({ token }),
  });
const probeEntry = (name: string) => `[[probe]]\ntoken = "${tokenOf(name)}"\n`;

describe.concurrent('logins', () => {
  test('tokens rotate while the app serves, and a withdrawn one takes its sessions, streams and probes along', async () => {
    const [old, fresh] = ['old', 'new'].map((name) => grant(name, 'viewer') + probeEntry(`${name}-probe`));
    const file = accessFile(old);
    const app = await startApp({ args: ['--access-file', file] });
    const report = (name: string) => dial({ ...app, probeToken: tokenOf(name) });
    const [oldWatch, oldProbe] = [await (await connect('hub', app.url, tokenOf('old'))).watch('hosts'), await report('old-probe')];
    const cookie = (await logIn(app.api, tokenOf('old'))).headers['set-cookie'][0].split(';')[0];

    replace(file, old + fresh);
    await eventually(async () => (await status(app.api, tokenOf('new'))) === 200);
    const [newWatch, newProbe] = [await (await connect('hub', app.url, tokenOf('new'))).watch('hosts'), await report('new-probe')];
    replace(file, `${fresh}token = ${tokenOf('unquoted')}`);
    await app.process.waitForLog(/keeping the last good tokens and roles: --access-file .*: line 7/);
    expect([await status(app.api, tokenOf('old')), await status(app.api, null, { cookie }), oldWatch.ended()]).toEqual([200, 200, false]);

    replace(file, fresh);
    await eventually(() => oldWatch.ended());
    expect([await status(app.api, tokenOf('old')), await status(app.api, null, { cookie })]).toEqual([401, 401]);
    oldProbe.send(frame('old', 1, 0, 'old'));
    newProbe.send(frame('new', 1, 0, 'new'));
    expect(await oldProbe.closed).toBe(1008);
    await eventually(() => expect(newWatch.current().nodes.map((node) => node.name)).toEqual(['new']));
    expect(app.process.log()).not.toContain('the-token-of');
  });

  test("a node's token cannot take over another's host, even with its machine's and its probe's IDs", async () => {
    const entries = ['node1', 'node2'].map((node) => `${probeEntry(node)}cluster = "default"\nnode = "${node}"`);
    const app = await startApp({ args: ['--access-file', accessFile(...entries)] });
    const [honest, other] = await Promise.all(['node1', 'node2'].map((node) => dial({ ...app, probeToken: tokenOf(node) })));
    honest.send(frame('one-identity', 1, 0, 'honest'));
    const { id } = await eventually(async () => theNode(await app.api.view('hosts'), 'node1'));
    other.send(frame('one-identity', 2, 0, 'other'));
    await eventually(async () => theNode(await app.api.view('hosts'), 'node2'));
    expect((await app.api.node(id)).facts).toContainEqual({ label: 'Hostname', value: 'honest' });

    const kubelet = message({ 8: message({ 1: 1, 7: message({ 1: 'node1' }) }) });
    other.send(stored(Buffer.concat([heading('one-identity', 2, 1), kubelet])));
    await eventually(() => expect(other.replies[0]?.error).toContain('speaks only for the node node2'));
  });

  test('a logout ends its session, and the audit log keeps it all across a restart', async () => {
    const app = await startApp({ args: ['--access-file', accessFile(grant('ci', 'operator', ['shop']))] });
    await logIn(app.api, 'a-wrong-token');
    const reply = await logIn(app.api, tokenOf('ci'));
    expect(JSON.parse(reply.text)).toMatchObject({ user: 'ci', grants: [{ role: 'operator', namespaces: ['shop'] }] });
    const headers = { cookie: reply.headers['set-cookie'][0].split(';')[0] };
    await app.api.request('/api/v1/session', { method: 'DELETE', token: null, headers });
    expect(await status(app.api, null, headers)).toBe(401);
    expect(app.process.log()).toMatch(/audit \{.*"user":"ci".*"action":"logout"/);
    await app.restart();
    expect(await app.api.get('/api/v1/audit')).toMatchObject({
      entries: [
        { user: 'ci', role: 'operator', via: 'token', address: address('hub'), action: 'logout', ok: true },
        { user: 'ci', action: 'login', ok: true },
        { user: '', action: 'login', ok: false },
      ],
    });
  });

  test("a proxy's headers count from its own address, and from no other", async () => {
    const roles = accessFile('group = [{ name = "sre", role = "admin" }]\nuser = [{ name = "guest", role = "viewer" }]');
    const flags = `--trusted-proxy ${address('node1')} --proxy-user-header X-User --proxy-groups-header X-Groups`;
    const app = await startApp({ args: ['--access-file', roles, ...flags.split(' ')] });
    const [proxy, other] = [await connect('node1', app.url), await connect('node2', app.url)];
    const headers = { 'x-user': 'on-call', 'x-groups': 'staff, sre' };
    const session = JSON.parse((await proxy.request('/api/v1/session', { headers })).text);
    expect(session).toMatchObject({ user: 'on-call', role: 'admin', logged_in: false });
    expect(await status(other, null, { ...headers, 'x-forwarded-for': address('node1') })).toBe(401);
    const named = (user?: string | string[]) => status(proxy, null, user ? { 'x-user': user } : {});
    expect([await named(), await named('guest'), await named('unlisted'), await named(['guest', 'on-call'])]).toEqual([401, 200, 403, 403]);
    await proxy.request('/api/v1/audit', { headers: { 'x-user': 'guest', 'x-forwarded-for': '192.0.2.7' } });
    expect(await app.api.get('/api/v1/audit')).toMatchObject({ entries: [{ user: 'guest', via: 'proxy', address: '192.0.2.7' }] });
  });

  test("another origin's page can neither read nor act, on loopback too", async () => {
    const app = await startApp({ anonymous: true, args: ['--public-url', 'https://map.test/heddle'] });
    const own = `http://127.0.0.1:${app.port}`;
    const api = await connect('hub', own);
    const cases: [number, object][] = [
      [200, { origin: own }],
      [200, { origin: 'https://map.test' }],
      [200, { 'sec-fetch-site': 'same-origin', origin: 'https://rewritten.test' }],
      [403, { origin: 'https://other.test' }],
      [403, { origin: 'http://127.0.0.1:1' }],
      [403, { origin: 'null' }],
      [403, { 'sec-fetch-site': 'same-site', 'sec-fetch-mode': 'no-cors' }],
      [403, { origin: 'https://other.test', upgrade: 'websocket', 'x-requested-with': 'heddle' }],
    ];
    for (const [expected, headers] of cases) {
      const got = [await status(api, null, headers), (await logIn(api, app.apiToken, headers)).status];
      expect(got, JSON.stringify(headers)).toEqual([expected, expected]);
    }
    const link = { 'sec-fetch-site': 'cross-site', 'sec-fetch-mode': 'navigate' };
    expect([await status(api, null, link), (await logIn(api, app.apiToken, link)).status]).toEqual([200, 403]);
    expect([await status(api, null, { host: 'map.test' }), await status(api, null, { host: 'other.test' })]).toEqual([200, 403]);
    const preflight = await api.request('/api/v1/session', { method: 'OPTIONS', headers: { origin: 'https://other.test' } });
    expect([preflight.status, preflight.headers['access-control-allow-origin']]).toEqual([405, undefined]);
    expect((await api.request('/')).headers['content-security-policy']).toMatch(/script-src 'self';.*frame-ancestors 'none'/);
  });

  test('the app serves TLS and takes a new certificate as it runs; probes and clients verify it', async () => {
    const [first, second] = await Promise.all([1, 2].map(() => certify(`IP:${address('hub')}`)));
    const at = `${address('hub')}:${freePort()}`;
    const app = { url: `https://${at}`, probeToken: tokenOf('probe') };
    const flags = `--tls-cert ${first.certificate} --tls-key ${first.key} --probe-token ${app.probeToken} --api-token ${tokenOf('api')}`;
    const process = await start('hub', heddle(), 'run', '--listen', at, '--ebpf', 'off', ...flags.split(' '));
    await process.waitForLog(/listening on https:/);
    const get = (...args: string[]) => tryOn('node1', heddle(), 'get', 'hosts', '-o', 'json', '--api-token', tokenOf('api'), ...args);
    const hosts = async (ca: string) => JSON.parse((await get('--app', app.url, '--app-ca', ca)).stdout);
    await eventually(async () => theNode(await hosts(first.ca), 'hub'));

    const wary = await startSimulator(app, { hosts: 1, args: ['--app-ca', second.ca] });
    await wary.waitForLog(/invalid peer certificate.*--app-ca/);
    expect(await get('--app', app.url)).toMatchObject({ code: 3, stderr: expect.stringMatching(/certificate.*--app-ca/) });
    expect(await get('--app', `http://${at}`)).toMatchObject({ stderr: expect.stringContaining('use https://') });

    replace(first.certificate, readFileSync(second.certificate));
    await process.waitForLog(/keeping the last good certificate.*does not go with/);
    expect(await on('hub', 'curl', '-fsS', '--cacert', first.ca, `${app.url}/healthz`)).toBe('ok');
    replace(first.key, readFileSync(second.key));
    await eventually(async () => expect((await hosts(second.ca)).summary.total).toBe(2));
    expect((await get('--app', app.url, '--app-ca', first.ca)).code).toBe(3);
  });

  test.for([
    ['--tls-cert /nowhere', /--tls-cert and --tls-key go together/],
    ['--proxy-user-header X-User', /needs --trusted-proxy/],
    ['--oidc-issuer https://127.0.0.1:1', /--access-file/],
    ['--oidc-issuer https://127.0.0.1:1 --access-file ROLES', /--public-url/],
    ['--oidc-issuer http://10.77.0.1:1 --access-file ROLES --public-url http://localhost', /must be an https URL/],
    ['--access-file MISSING', /--access-file .*No such file/],
    ['--api-token the-same --probe-token the-same', /also an API token/],
  ])('the app does not start with %s', async ([flags, cause]) => {
    const words = (flags as string).replace('ROLES', accessFile('# nobody')).replace('MISSING', join(scratch(), 'missing'));
    const { code, stderr } = await tryOn('hub', 'timeout', '60', heddle(), 'app', '--listen', '127.0.0.1:0', ...words.split(' '));
    expect([code, stderr]).toEqual([expect.toBeOneOf([1, 2]), expect.stringMatching(cause)]);
  });
});
