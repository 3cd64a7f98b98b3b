// The shop's true edges, as tests/lab/README.md lists them.

import { beforeAll, expect, test } from 'vitest';
import {
  address, edgeLines, eventually, on, podEdges, podLabel, shop, shopEdges, startApp, startProbes, theNode,
} from '../../harness/index.ts';

let app;

beforeAll(async () => {
  app = await startApp();
  await Promise.all([startProbes(app, { args: ['--ebpf', 'on'] }), shop()]);
});

test('the edges between pods are exactly the true ones', async () => {
  await eventually(async () => expect(podEdges(await app.api.view('pods'))).toEqual(shopEdges()));
});

test('a kept-alive call to a ClusterIP is one edge to the backend, and none to the outside', async () => {
  await eventually(async () => {
    const view = await app.api.view('pods');
    const toDb = view.edges.filter((edge) => edge.target === theNode(view, 'db-0').id);
    expect(toDb).toMatchObject(Array(3).fill({ via: 'shop/db', evidence: 'exact', metrics: { open: 1 } }));
    const label = (node) => (node.kind === 'outside' ? 'outside' : node.namespace === 'shop' ? 'shop' : undefined);
    expect(edgeLines(view, label).filter((line) => line.startsWith('shop -> outside'))).toEqual([]);
  });
});

test("inside a pod, a loopback call goes from one container to the pod's own other", async () => {
  await eventually(async () => {
    const view = await app.api.view('containers');
    const node = (id) => view.nodes.find((it) => it.id === id);
    const calls = view.edges.filter((edge) => node(edge.source).name === 'worker' && edge.port === 8080 && edge.connections > 0);
    expect(calls.map((edge) => node(edge.target).name)).toEqual(['server', 'server', 'server']);
    for (const { source, target } of calls) expect(node(source).parents[0]).toBe(node(target).parents[0]);
  });
});

test("a client that enters by one node's NodePort has one edge to each pod that answered, wherever it runs", async () => {
  const calls = 45;
  await on('hub', 'curl', '--silent', '--fail', '--header', 'Connection: close', `http://${address('node1')}:30080/?[1-${calls}]`);
  await eventually(async () => {
    const view = await app.api.view('pods');
    const label = (node) => (node.kind === 'outside' ? 'outside' : (podLabel(node) ?? node.kind));
    const entering = view.edges.filter((edge) => [8080, 30080].includes(edge.port) && edge.source !== theNode(view, /^web-/).id);
    expect(edgeLines({ ...view, edges: entering }, label)).toEqual([1, 2, 3].map((n) => `outside -> api@node${n}:8080 via shop/api`));
    expect(entering.reduce((all, edge) => all + edge.connections, 0)).toBe(calls);
  });
});
