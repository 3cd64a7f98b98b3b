// Static pods, node names and machine identities. The steps build on each other, and each provokes all
// that it can at once.

import { readFileSync, writeFileSync } from 'node:fs';
import { beforeAll, describe, expect, test } from 'vitest';
import {
  type App,
  apply,
  BUSYBOX,
  eventually,
  expose,
  kubectl,
  kubectlGet,
  lab,
  labPath,
  named,
  onCleanup,
  podsReady,
  type Process,
  sh,
  startApp,
  startProbe,
  startProbes,
  theNode,
  unmirrored,
} from '../../harness/index.ts';
import { appears, clears, doctor, told } from '../findings.ts';
import { shiftClock } from '../shift-clock.ts';

type Undo = () => Promise<void>;

let app: App;
let restoreKubelets: Undo;

/** The running copies of the lab's static pod, by node. */
async function agents() {
  const running = named(await app.api.view('pods'), /^node-agent-/).filter((pod) => pod.state === 'running');
  return running.sort((a, b) => a.name.localeCompare(b.name));
}

async function labIsWhole() {
  await eventually(async () => {
    const mirrors = (await kubectlGet('pods', '-n', 'kube-system', '-l', 'component=node-agent')).items;
    const pods = await agents();
    expect(pods.map((pod) => pod.name)).toEqual(['node-agent-node1', 'node-agent-node2', 'node-agent-node3']);
    expect(new Set(pods.map((pod) => pod.pod?.uid)).size).toBe(1);
    expect(pods.map((pod) => pod.pod?.mirror_uid)).toEqual(mirrors.map((it: { metadata: { uid: string } }) => it.metadata.uid));
  });
  await kubectl('wait', '--for=condition=Ready', '--timeout=120s', 'nodes', '--all');
  await podsReady(3, '-n', 'kube-system', '-l', 'component=node-agent');
}

/** What the other kubelets left behind is removed first: the usual ones would take minutes to get to it. */
async function putKubeletsBack() {
  const changed = ['node2', 'node3'];
  await Promise.all(changed.map((node) => lab('stop', node, 'kubelet').then(() => removeAgent(node))));
  await kubectl('delete', '--ignore-not-found', 'node', 'stray');
  await kubectl('delete', '--force', '-n', 'kube-system', 'pods', '-l', 'component=node-agent');
  await Promise.all(changed.map((node) => lab('kubelet', node)));
  await labIsWhole();
}

async function removeAgent(node: string) {
  await sh(node, 'docker ps --all --quiet --filter name=node-agent | xargs -r docker rm --force');
}

beforeAll(async () => {
  app = await startApp();
  await startProbes(app, { args: ['--ebpf', 'off'] });
  await labIsWhole();
  restoreKubelets = onCleanup(putKubeletsBack);
});

test('static-pod-uid-shared is only information', async () => {
  const shared = await appears(app, 'static-pod-uid-shared', /^3 nodes/);
  expect([shared.severity, shared.nodes.sort()]).toEqual(['info', (await agents()).map((pod) => pod.id).sort()]);
  expect(told(shared)).toMatch(/key pods on the UID will merge them.*in-place upgrade changes the UID.*v1\.20\.3/s);
  await eventually(async () => expect(await doctor(app)).toMatchObject({ code: 0 }));
  expect((await doctor(app, '--fail-on', 'info')).code).toBe(1);
});

test('a kubelet upgraded in place replaces its own static pod and no other', async () => {
  const before = await agents();
  const otherContainers = async () => {
    const all = (await app.api.view('containers', { q: 'kind:container name:node-agent state:running' })).nodes;
    return all.filter((it) => it.kind === 'container' && it.host !== before[2]?.host).map((it) => it.id);
  };
  const untouched = await otherContainers();
  expect(untouched).toHaveLength(2);
  const workload = theNode(await app.api.view('workloads'), 'node-agent');

  await lab('kubelet', 'node3', '1.21.0');
  await eventually(async () => {
    const [first, second, replaced, ...extra] = await agents();
    expect([first?.id, second?.id, extra]).toEqual([before[0]?.id, before[1]?.id, []]);
    expect(replaced).toMatchObject({ name: 'node-agent-node3', host: before[2]?.host });
    expect(replaced?.id).not.toBe(before[2]?.id);
    expect(replaced?.pod?.uid).not.toBe(before[2]?.pod?.uid);
    expect(replaced?.parents).toContain(workload.id);
    expect(replaced?.pod?.mirror_uid).toBe((await kubectlGet('pod', '-n', 'kube-system', 'node-agent-node3')).metadata.uid);
  });
  expect(await otherContainers()).toEqual(untouched);
  expect((await appears(app, 'static-pod-uid-shared', /^2 nodes/)).nodes).not.toContain(before[2]?.id);
});

describe('with a fault on every host', () => {
  let mendWebhook: Undo, restoreId: Undo, hubProbe: Process;
  const probeHub = (url = app.url) => startProbe('hub', { ...app, url }, { role: 'node', bare: true, args: ['--ebpf', 'off'] });

  beforeAll(async () => {
    const machineId = labPath('hub/machine-id');
    const own = readFileSync(machineId);
    restoreId = onCleanup(() => writeFileSync(machineId, own));
    writeFileSync(machineId, readFileSync(labPath('node1/machine-id')));
    hubProbe = await probeHub(`http://${(await expose('hub', shiftClock(app.api.socketPath, 600_000))).address}`);

    [mendWebhook] = await Promise.all([
      unmirrored(),
      lab('kubelet', 'node2', '1.21.0', '--hostname-override=stray'),
      lab('stop', 'node3', 'kubelet').then(() => removeAgent('node3')),
    ]);
    const spec = { nodeName: 'node2', terminationGracePeriodSeconds: 0, containers: [{ name: 'main', image: BUSYBOX }] };
    await apply({ apiVersion: 'v1', kind: 'Pod', metadata: { name: 'stranded', namespace: 'default' }, spec });
  });

  test('mirror-pod-missing names the webhook', async () => {
    const finding = await appears(app, 'mirror-pod-missing', /unmirrored-node1/);
    expect(told(finding)).toMatch(/mutating webhook pull-secrets\.lab\.test of pull-secrets.*adds a secret/s);
    const pod = theNode(await app.api.view('pods'), 'unmirrored-node1');
    expect([finding.nodes, pod.severity]).toEqual([[pod.id], 'warning']);
    expect((await app.api.node(pod.id)).findings.map((it) => it.id)).toContain(finding.id);
    await mendWebhook();
  });

  test('host-identity-shared and clock-skew show a clone whose clock is off, until each is mended', async () => {
    expect((await appears(app, 'host-identity-shared')).node_names.sort()).toEqual(['hub', 'node1']);
    await appears(app, 'clock-skew', /on hub has a clock that is 10 min ahead/);
    await hubProbe.stop();
    hubProbe = await probeHub();
    await clears(app, 'clock-skew');
    await appears(app, 'host-identity-shared');
    await hubProbe.stop();
    await restoreId();
    await probeHub();
  });

  test('node-name-mismatch gives both names and the stranded pod', async () => {
    const finding = await appears(app, 'node-name-mismatch', /second Node.*default\/stranded/);
    expect(finding).toMatchObject({ severity: 'error', message: expect.stringContaining('of node2 calls itself stray') });
    const { code, stdout } = await doctor(app, '--fail-on', 'error');
    expect([code, stdout]).toEqual([1, expect.stringContaining('--hostname-override=node2')]);
  });

  test('mirror-pod-stale and source-degraded show a node whose kubelet is down', async () => {
    await appears(app, 'mirror-pod-stale', /node-agent-node3, but node3 runs no such static pod/);
    await appears(app, 'source-degraded', /on node3.*kubelet/);
  });

  test('a kubelet that is refused, and one that takes a name in use, are told apart', async () => {
    await clears(app, 'static-pod-uid-shared');
    await Promise.all([
      lab('kubelet', 'node2', '--hostname-override=refused', `--kubeconfig=${labPath('node2.conf')}`),
      lab('kubelet', 'node3', '--hostname-override=node1'),
    ]);
    expect((await appears(app, 'node-name-shared', /^(?=.*10\.77\.0\.11)(?=.*10\.77\.0\.13)/s)).severity).toBe('error');
    await appears(app, 'node-name-mismatch', /of node2 .*calls itself refused, and could not register/);
  });

  test('each clears after its fix', async () => {
    await restoreKubelets();
    await podsReady(1, '--field-selector', 'metadata.name=stranded');
    await eventually(async () => expect(theNode(await app.api.view('pods'), 'unmirrored-node1').pod?.mirror_uid).toBeDefined());
    // The hub's former identity stays on the map for a while, as a silent probe.
    const expected = ['static-pod-uid-shared', 'probe-silent'];
    await eventually(async () => expect((await app.api.findings()).filter((it) => !expected.includes(it.kind))).toEqual([]));
  });
});
