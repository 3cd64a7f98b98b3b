// Kubelets before 1.21 give every copy of a static pod the same UID and hash.

import { beforeAll, describe, expect, test } from 'vitest';
import {
  BUSYBOX,
  docker,
  edgeLines,
  eventually,
  kubectlGet,
  named,
  nodes,
  podEdges,
  shop,
  shopEdges,
  startApp,
  startProbe,
  startProbes,
  staticPod,
  stopDaemon,
  theNode,
  unmirrored,
} from '../../harness/index.ts';

let app;
let probes;

const agents = async (api) =>
  named(await api.view('pods'), /^node-agent-/).sort((a, b) => a.name.localeCompare(b.name));
const identities = (pods) => pods.map(({ id, name, host, pod }) => ({ id, name, host, ...pod }));
const withoutMirror = (pods) => identities(pods).map(({ mirror_uid, ...rest }) => rest);
const distinct = (values) => new Set(values).size;
const runningChildren = async (id) => (await app.api.node(id)).children.filter((child) => child.state === 'running');

const mirrored = () =>
  eventually(async () => {
    const pods = await agents(app.api);
    expect(pods.filter((pod) => pod.pod.mirror_uid && !pod.unprobed)).toHaveLength(3);
    return pods;
  });

beforeAll(async () => {
  app = await startApp();
  probes = await startProbes(app);
  await Promise.all([shop(), unmirrored()]);
});

test.concurrent('one manifest on three nodes is three pods, each with its own host, container and mirror', async () => {
  const pods = await mirrored();
  expect(pods.map((pod) => [pod.name, pod.pod.node])).toEqual(nodes().map((node) => [`node-agent-${node}`, node]));
  expect(distinct(pods.map((pod) => pod.pod.uid))).toBe(1);
  expect(distinct(pods.map((pod) => pod.host))).toBe(3);
  expect(distinct(pods.map((pod) => pod.pod.mirror_uid))).toBe(3);

  for (const { id, name, host, pod } of pods) {
    const { metadata } = await kubectlGet('pod', '-n', 'kube-system', name);
    const hash = metadata.annotations['kubernetes.io/config.hash'];
    expect(pod).toMatchObject({ uid: hash, config_hash: hash, mirror_uid: metadata.uid });
    expect(pod.mirror_uid).not.toBe(pod.uid);

    const runtimeId = await docker(pod.node, 'ps', '-q', '--filter', 'label=io.kubernetes.container.name=node-agent');
    await eventually(async () => {
      const { children } = await app.api.node(id);
      expect(children).toMatchObject([{ kind: 'container', state: 'running', host }]);
      expect(JSON.stringify((await app.api.node(children[0].id)).facts)).toContain(runtimeId);
    });
  }
  expect((await app.api.view('hosts')).nodes.filter((node) => node.kind === 'host')).toHaveLength(3);
});

test.concurrent('a static pod whose mirror is refused is shown', async () => {
  await eventually(async () => {
    const pod = theNode(await app.api.view('pods'), 'unmirrored-node1');
    expect(pod).toMatchObject({ state: 'running', namespace: 'kube-system', pod: { node: 'node1' } });
    expect(pod.pod.mirror_uid).toBeUndefined();
  });
});

test.concurrent('each api pod has its edge to db-0', async () => {
  const toDb = (lines) => lines.filter((line) => line.includes('-> db-0'));
  await eventually(async () => expect(toDb(podEdges(await app.api.view('pods')))).toEqual(toDb(shopEdges())));
});

test.concurrent('the copies of a static pod are one workload', async () => {
  const pods = await mirrored();
  await eventually(async () => {
    const view = await app.api.view('workloads');
    const workload = theNode(view, 'node-agent');
    expect(workload).toMatchObject({ subkind: 'StaticPod', namespace: 'kube-system', members: 3 });
    expect((await app.api.node(workload.id)).children.map((pod) => pod.id).sort()).toEqual(
      pods.map((pod) => pod.id).sort(),
    );
    expect(edgeLines(view)).toContain('web -> node-agent:9100');
  });
});

test.concurrent('an edited manifest that sets its own UID stays one pod, with the new containers', async () => {
  const uid = '0123456789abcdef0123456789abcdef';
  const manifest = (version) => ({
    apiVersion: 'v1',
    kind: 'Pod',
    metadata: { name: 'edited', namespace: 'kube-system', uid },
    spec: {
      terminationGracePeriodSeconds: 1,
      containers: [{ name: 'main', image: BUSYBOX, command: ['sleep', version] }],
    },
  });
  const runs = async (version) => {
    staticPod('node3', 'edited', manifest(version));
    return eventually(async () => {
      const pod = theNode(await app.api.view('pods'), 'edited-node3');
      expect(pod).toMatchObject({ state: 'running', pod: { uid } });
      const containers = await runningChildren(pod.id);
      expect(containers).toHaveLength(1);
      expect((await app.api.node(containers[0].id)).facts).toContainEqual({
        label: 'Command',
        value: `sleep ${version}`,
      });
      return pod.id;
    });
  };
  expect(await runs('10001')).toBe(await runs('10002'));
});

describe('the same pods have the same IDs', () => {
  test('after a restart of the app', async () => {
    const before = identities(await mirrored());
    await app.restart();
    await eventually(async () => expect(identities(await agents(app.api))).toEqual(before));
  });

  test('with no cluster probe, whichever node reports first', async () => {
    const expected = withoutMirror(await mirrored());
    const other = await startApp();
    const others = [];
    for (const node of nodes().reverse()) {
      others.push(await startProbe(node, other, { args: ['--ebpf', 'off'] }));
      await eventually(async () => theNode(await other.api.view('pods'), `node-agent-${node}`));
    }
    await eventually(async () => expect(identities(await agents(other.api))).toEqual(expected));

    // One image on three hosts is one image, with one such container on each.
    const image = theNode(await other.api.view('images'), /busybox/);
    const containers = named(await other.api.view('containers'), /node-agent/);
    expect(containers.map((container) => container.host).sort()).toEqual(expected.map((pod) => pod.host).sort());
    for (const container of containers) expect(container.parents).toContain(image.id);
    await Promise.all([other.process, ...others].map((process) => process.stop()));
  });

  test('from a probe started while the kubelet is stopped', async () => {
    const before = identities(await mirrored());
    await probes.node2.stop();
    const startKubelet = await stopDaemon('node2', 'kubelet');
    // A new app remembers nothing that the old probe said.
    await app.restart();
    probes.node2 = await startProbe('node2', app);
    await eventually(async () => {
      const pods = await agents(app.api);
      expect(identities(pods)).toEqual(before);
      expect(pods).toMatchObject(Array(3).fill({ unprobed: false, stale: false, state: 'running' }));
      expect(await runningChildren(pods[1].id)).toHaveLength(1);
      const { sources } = (await app.api.status()).probes.find((probe) => probe.host === pods[1].host);
      expect(sources).toContainEqual(expect.objectContaining({ name: 'kubelet', state: 'degraded' }));
    });
    await startKubelet();
  });
});
