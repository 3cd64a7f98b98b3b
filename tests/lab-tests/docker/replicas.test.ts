// Controls through replicas that the probe is not connected to: one of its own shard, and one of another.

import { beforeAll, expect, test } from 'vitest';
import { BUSYBOX, docker, eventually, runContainer, startProbe, theNode } from '../../harness/index.ts';
import { startReplica } from '../../replicas/replica.ts';
import { startNats } from '../../replicas/servers.ts';
import { accessFile, grant, tokenOf } from '../access-support.ts';
import { ALLOW_ALL, cli, followLog, TICKER } from '../controls-support.ts';

let holder, sibling, stranger, id;

beforeAll(async () => {
  const nats = await startNats(1);
  const access = ['--access-file', accessFile(grant('viewer', 'viewer'), grant('shopkeeper', 'operator', ['shop']))];
  const replica = (name, shard) => startReplica(name, nats, { args: ['--shard', shard, ...access] });
  const starting = [replica('holder', 'here=default'), replica('sibling', 'here=default'), replica('stranger', 'there=other')];
  [holder, sibling, stranger] = await Promise.all([...starting, runContainer('node1', 'relayed', BUSYBOX, 'sh', '-c', TICKER)]);
  await startProbe('node1', holder, { args: ALLOW_ALL });
  for (const { api } of [holder, sibling]) {
    id = await eventually(async () => theNode(await api.view('containers', { cluster: 'default' }), 'relayed').id);
  }
});

const exec = (app, ...words) => cli(app, 'exec', '--cluster', 'default', 'container/relayed', ...words);

test('a terminal takes input, gives much output whole, and gives its exit code', async () => {
  for (const replica of [sibling, stranger]) {
    expect((await replica.api.request('/metrics')).text).toContain('heddle_probe_connections 0');
    const { code, stdout } = await exec(replica, { input: 'echo $((6 * 7)); seq 100001 160000; exit 5\n' });
    const lines = stdout.split(/\r*\n/);
    expect([code, lines.some((line) => line.endsWith('42'))]).toEqual([5, true]);
    expect(lines.filter((line) => /^\d{6}$/.test(line))).toEqual(Array.from({ length: 60_000 }, (_, n) => `${100_001 + n}`));
  }
});

test('a log is followed', async () => {
  for (const { api } of [sibling, stranger]) {
    const { texts } = await followLog(api, id, { cluster: 'default', follow: true, tail: 1 });
    await eventually(() => expect(texts.filter((text) => text.startsWith('tick')).length).toBeGreaterThan(2));
  }
});

test('a viewer, and an operator of other namespaces, get no terminal through another shard', async () => {
  const status = async (name) =>
    (await stranger.api.request(`/api/v1/nodes/${id}/terminal?cluster=default`, { token: tokenOf(name) })).status;
  expect([await status('viewer'), await status('shopkeeper')]).toEqual([403, 404]);
});

test('a container is stopped, and every replica has that in its audit log', async () => {
  const headers = { 'content-type': 'application/json' };
  const stop = { method: 'POST', headers, body: JSON.stringify({ control: 'stop' }) };
  expect((await stranger.api.request(`/api/v1/nodes/${id}/actions?cluster=default`, stop)).status).toBe(200);
  expect(await docker('node1', 'inspect', '--format', '{{.State.Status}}', 'relayed')).toBe('exited');
  for (const { api } of [holder, sibling, stranger]) {
    await eventually(async () => {
      const { entries } = await api.get('/api/v1/audit');
      expect(entries.filter(({ action }) => action === 'stop')).toMatchObject([{ user: 'api-token', address: '10.77.0.1', ok: true }]);
    });
  }
});
