// Two shards: `east` holds two clusters, and `west` one.

import { beforeAll, expect, test } from 'vitest';
import { drawn, openUi, param, violations } from '../browser/support.ts';
import { eventually, startSimulator, theNode } from '../harness/index.ts';
import { accessFile, grant, tokenOf } from '../lab-tests/access-support.ts';
import { cli } from '../lab-tests/controls-support.ts';
import { launchReplica, startReplica, TOKENS } from './replica.ts';
import { startNats } from './servers.ts';

/** No name for a NATS subject. */
const ODD = 'eu.prod *';
let nats, east, west, access;

const simulate = (app, cluster, hosts) =>
  startSimulator(app, { hosts, args: ['--cluster', cluster, '--pods-per-host', '6', '--churn', '100'] });
const clustersOf = ({ nodes }) => [...new Set(nodes.map(({ cluster }) => cluster))];
const listed = async ({ api }) => (await api.get('/api/v1/clusters')).clusters;

beforeAll(async () => {
  nats = await startNats(1, 'max_payload: 16KB');
  access = ['--access-file', accessFile(grant('viewer', 'viewer'), grant('shopkeeper', 'operator', ['far/shop']))];
  const shard = (name, clusters) => startReplica(name, nats, { args: ['--shard', `${name}=${clusters}`, ...access] });
  [east, west] = await Promise.all([shard('east', `near,${ODD}`), shard('west', 'far')]);
  // Two of them report through the shard that does not hold them.
  await Promise.all([simulate(east, 'near', 1), simulate(west, ODD, 1), simulate(east, 'far', 2), simulate(west, 'stray', 1)]);
});

test('each replica lists all clusters, and holds only its own', async () => {
  for (const replica of [east, west]) {
    await eventually(async () =>
      expect(await listed(replica)).toEqual([
        { name: ODD, shard: 'east', hosts: 1, available: true },
        { name: 'far', shard: 'west', hosts: 2, available: true },
        { name: 'near', shard: 'east', hosts: 1, available: true },
      ]),
    );
  }
  const held = async ({ api }) => (await api.status()).probes.map(({ cluster }) => cluster);
  await eventually(async () => expect(await held(east)).toEqual([ODD, ODD, 'near', 'near']));
  await eventually(async () => expect(await held(west)).toEqual(['far', 'far', 'far']));
});

test('a request goes to the shard of its cluster, which it must name', async () => {
  for (const [cluster, holder] of [['near', 'east'], [ODD, 'east'], ['far', 'west']]) {
    for (const { api } of [east, west]) {
      const { headers, text } = await api.request(`/api/v1/views/processes?${new URLSearchParams({ cluster })}`);
      expect([headers['heddle-replica'], clustersOf(JSON.parse(text))]).toEqual([holder, [cluster]]);
    }
  }
  const [{ id }] = (await east.api.view('hosts', { cluster: 'far' })).nodes;
  expect((await east.api.get(`/api/v1/nodes/${id}`, { cluster: 'far' })).node.id).toBe(id);
  const check = { method: 'POST', body: `# ${'x'.repeat(100_000)}\n${(await east.api.get('/api/v1/policy', { cluster: 'far', namespace: 'shop' })).yaml}` };
  expect((await east.api.request('/api/v1/policy/check?cluster=far', check)).status).toBe(200);

  const refused = (query) => east.api.request(`/api/v1/views${query}`);
  expect(await refused('')).toMatchObject({ status: 400, text: expect.stringContaining('name a cluster') });
  expect(await refused('?cluster=stray')).toMatchObject({ status: 404, text: expect.stringContaining('no shard holds') });
  expect(await refused('?cluster=far&cluster=near')).toMatchObject({ status: 400 });
  expect(await refused('?cluster=far&colour=red')).toMatchObject({ status: 400, text: expect.stringContaining('colour') });
  expect((await cli(east, 'get', 'hosts', '--cluster', 'far', '-o', 'json')).stdout).toContain(id);
  expect(await cli(east, 'doctor')).toMatchObject({ code: 2, stderr: expect.stringContaining('--cluster') });
});

test('a forwarded request keeps its caller’s role and namespaces', async () => {
  const as = (name, path) => east.api.request(`/api/v1/${path}`, { token: name && tokenOf(name) });
  const namespaces = async (name) => {
    const { nodes } = JSON.parse((await as(name, 'views/pods?cluster=far')).text);
    return [...new Set(nodes.flatMap(({ namespace }) => namespace ?? []))];
  };
  expect(await namespaces('viewer')).toContain('kube-system');
  expect(await namespaces('shopkeeper')).toEqual(['shop']);
  const { id } = theNode(await east.api.view('namespaces', { cluster: 'far' }), 'kube-system');
  expect((await as('shopkeeper', `nodes/${id}?cluster=far`)).status).toBe(404);
  expect((await as('viewer', `nodes/${id}/yaml?cluster=far`)).status).toBe(403);
  expect((await as(null, 'views/pods?cluster=far')).status).toBe(401);
  expect(JSON.parse((await as('shopkeeper', 'clusters')).text).clusters).toEqual([{ name: 'far', shard: 'west', available: true }]);
});

test('a forwarded watch follows the churn, and ends on both replicas', async () => {
  const watch = await east.api.watch('pods', { cluster: 'far' });
  await eventually(() => expect(watch.events.some((event) => event.removed_nodes?.length > 0)).toBe(true));
  expect(clustersOf(watch.current())).toEqual(['far']);
  expect((await west.api.request('/metrics')).text).toContain('watch_viewers 1');
  await watch.close();
  await eventually(async () => expect((await west.api.request('/metrics')).text).toContain('watch_viewers 0'));
});

test('the UI opens on a cluster, and goes to another', async () => {
  const { page, errors, close } = await openUi();
  await page.goto(`${east.url}/?view=hosts#token=${TOKENS.apiToken}`);
  await drawn(page);
  expect(param(page, 'cluster')).toBe(ODD);
  await page.getByLabel('Cluster', { exact: true }).selectOption('far');
  await page.getByRole('link', { name: 'Hosts 2' }).waitFor();
  const { id } = (await west.api.view('hosts', { cluster: 'far' })).nodes.find(({ kind }) => kind === 'host');
  await page.locator(`[data-node-id="${id}"]`).waitFor();
  expect([await violations(page), errors]).toEqual([[], []]);
  await close();
});

test('a probe of a cluster that no shard holds is refused, with the cause', async () => {
  await eventually(async () => expect((await west.api.status()).refusals[0].cause).toBe('no shard holds the cluster "stray"'));
});

test('a shard gets another’s cluster only once that one has no replica', async () => {
  const north = await launchReplica('north', nats, { args: ['--shard', 'north=far', ...access] });
  await eventually(async () => expect((await north.api.status()).replica.cause).toMatch(/shard west holds one of its clusters/));
  expect((await north.api.request('/readyz')).status).toBe(503);
  const watch = await east.api.watch('pods', { cluster: 'far' });

  await west.process.stop('SIGKILL');
  await eventually(() => watch.ended());
  expect(await east.api.request('/api/v1/views?cluster=far')).toMatchObject({ status: 503 });
  await north.ready();
  await eventually(async () => expect(await listed(east)).toContainEqual({ name: 'far', shard: 'north', hosts: 2, available: true }));
  expect((await east.api.request('/api/v1/views?cluster=far')).headers['heddle-replica']).toBe('north');
});
