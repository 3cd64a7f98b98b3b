// Cluster objects in the views and in details, and two clusters in one app.

import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import {
  apply,
  edgeLines,
  eventually,
  kubectl,
  named,
  podEdges,
  REPO,
  shop,
  shopEdges,
  start,
  startApp,
  startLab,
  startProbes,
  theNode,
} from '../../harness/index.ts';

let app;

const details = async (view, name) => app.api.node(theNode(await app.api.view(view), name).id);
const factsOf = async (view, name) =>
  (await details(view, name)).facts.map((fact) => `${fact.label}: ${fact.value}`).join('\n');

beforeAll(async () => {
  app = await startApp();
  await startProbes(app, { args: ['--cluster', 'east'] });
  await Promise.all([shop(), apply(readFileSync(join(import.meta.dirname, 'objects.yaml'), 'utf8'))]);
});

test('an owner of an unknown kind is a workload, by reference', async () => {
  await eventually(async () => {
    expect(await details('workloads', 'strongroom')).toMatchObject({
      node: { subkind: 'Vault', namespace: 'objects' },
      children: [{ kind: 'pod', name: 'archive' }],
    });
  });
});

test("a pod's details name its claim, and a Service's its Ingress", async () => {
  await eventually(async () => expect(await factsOf('pods', 'archive')).toMatch(/archive-data.*Bound/i));
  await eventually(async () => expect(await factsOf('services', 'archive')).toMatch(/archive\.lab\.test\/files/));
});

test('a Warning event is on the pod that it concerns', async () => {
  await eventually(async () => {
    const { node, events } = await details('pods', 'nowhere');
    expect(node).toMatchObject({ state: 'pending' });
    expect(node.host).toBeUndefined();
    expect(events).toContainEqual(expect.objectContaining({ reason: 'FailedScheduling' }));
  });
  expect((await details('pods', 'db-0')).events.map((event) => event.reason)).not.toContain('FailedScheduling');
});

test('edges name their Service, and add up in services and namespaces', async () => {
  await eventually(async () => {
    const label = (node) => (node.namespace === 'shop' ? `${node.kind}/${node.name}` : undefined);
    expect(edgeLines(await app.api.view('services'), label)).toEqual([
      'service/api -> service/db:5432 via shop/db',
      'workload/web -> service/api:8080 via shop/api',
    ]);
    const namespaces = edgeLines(await app.api.view('namespaces'), (node) =>
      node.kind === 'namespace' ? node.name : undefined,
    );
    expect(namespaces).toEqual(['shop -> kube-system:9100']);
  });
});

test('two clusters with the same names and addresses never mix', { timeout: 600_000 }, async () => {
  const state = await startLab('modern', 2);
  // The labs are not linked, so the second gets the app at the same address through its socket.
  await start('hub', 'socat', `TCP-LISTEN:${app.port},fork`, `UNIX-CONNECT:${app.api.socketPath}`, { state });
  await startProbes(app, { state, args: ['--cluster', 'west'] });
  await eventually(() => kubectl('apply', '--validate=false', '-f', join(REPO, 'tests/lab/shop.yaml'), { state }));

  await eventually(
    async () => {
      const { nodes, edges } = await app.api.view('pods');
      const clusterOf = new Map(nodes.map((node) => [node.id, node.cluster]));
      expect(edges.filter((edge) => clusterOf.get(edge.source) !== clusterOf.get(edge.target))).toEqual([]);
      for (const cluster of ['east', 'west']) {
        expect(podEdges({ nodes, edges: edges.filter((edge) => clusterOf.get(edge.source) === cluster) })).toEqual(
          shopEdges(),
        );
      }
    },
    { timeout: 240_000 },
  );
  for (const [view, name] of [
    ['hosts', 'node1'],
    ['namespaces', 'shop'],
    ['services', 'db'],
    ['workloads', 'node-agent'],
  ]) {
    expect(
      named(await app.api.view(view), name)
        .map((node) => node.cluster)
        .sort(),
      view,
    ).toEqual(['east', 'west']);
  }
  expect((await app.api.findings()).filter((finding) => finding.kind.endsWith('-shared'))).toEqual([]);
});

// Last, since its first Job starts only on the minute.
test("a CronJob's pods belong to it, not to their Jobs", async () => {
  await eventually(async () => {
    const view = await app.api.view('workloads');
    expect(named(view, /^nightly/)).toMatchObject([{ name: 'nightly', subkind: 'CronJob' }]);
    expect(theNode(await app.api.view('pods'), /^nightly-/).parents).toContain(theNode(view, 'nightly').id);
  });
  expect(await factsOf('workloads', 'nightly')).toContain('* * * * *');
});
