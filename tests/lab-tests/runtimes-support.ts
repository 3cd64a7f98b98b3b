// What the tests of the probe's sources share across profiles.

import { expect } from 'vitest';
import { BUSYBOX, eventually, kubectlGet, labPath, startApp, theNode } from '../harness/index.ts';

export const MIB = 1 << 20;

/** An app with a probe of its own, since a second probe of one host would only stand by. */
export const run = (host, ...args) => startApp({ host, command: 'run', args: ['--ebpf', 'off', ...args] });

export const token = (user) => ['--kubelet-token-file', labPath(`${user}.token`)];

export async function sources(app) {
  const { probes } = await app.api.status();
  return Object.fromEntries(probes.flatMap((probe) => probe.sources).map((source) => [source.name, source]));
}

/** Waits until a source matches. A regular expression stands for a string that it matches. */
export function sourceBecomes(app, name, wanted) {
  const fields = Object.entries(wanted).map(([key, it]) => [key, it instanceof RegExp ? expect.stringMatching(it) : it]);
  return eventually(async () => expect((await sources(app))[name]).toMatchObject(Object.fromEntries(fields)));
}

/** A node's details, with its facts by label. */
export async function details(app, id) {
  const found = await app.api.node(id);
  return { ...found, facts: Object.fromEntries(found.facts.map(({ label, value }) => [label, value])) };
}

/** The node with this name. Earlier tests leave stopped namesakes for the kubelet to collect, so a running one wins. */
export async function find(app, view, name) {
  const { nodes, edges } = await app.api.view(view);
  const running = nodes.filter((node) => node.name === name && node.state === 'running');
  return details(app, theNode({ nodes: running.length > 0 ? running : nodes, edges }, name).id);
}

/** The first process outlives the one that is killed, so that the runtime hears of the kill before the exit. */
export const GREEDY = 'sleep 1; tail /dev/zero; sleep 2; exit 137';

export const pod = (name, spec) => ({
  apiVersion: 'v1',
  kind: 'Pod',
  metadata: { name, namespace: 'default', labels: { app: name } },
  spec: { nodeName: 'node1', terminationGracePeriodSeconds: 0, ...spec },
});

/** Holds 16 MiB, then uses all the CPU that it may. */
export const BUSY = 'head -c 16777216 /dev/zero >/dev/shm/ballast; while :; do :; done';

export const busyPod = pod('busy', {
  containers: [
    {
      name: 'main',
      image: BUSYBOX,
      command: ['sh', '-c', BUSY],
      ports: [{ containerPort: 53, protocol: 'UDP' }],
      resources: { requests: { cpu: '10m', memory: '32Mi' }, limits: { cpu: '50m', memory: '64Mi' } },
    },
  ],
});

export function expectBusy({ cpu, memory }) {
  expect(cpu).toBeGreaterThan(3);
  expect(cpu).toBeLessThan(7);
  expect(memory).toBeGreaterThan(16 * MIB);
  expect(memory).toBeLessThan(32 * MIB);
}

/** The same is asked of Docker and of containerd, by a probe that has nothing but the runtime to go on. */
export async function expectBusyPodFrom(runtime) {
  const app = await run('node1', '--no-kubelet');
  await eventually(async () => {
    const { metadata, status } = await kubectlGet('pod', 'busy');
    const { node, labels, children } = await find(app, 'pods', 'busy');
    expect(node).toMatchObject({ state: 'running', namespace: 'default', pod: { node: 'node1', uid: metadata.uid } });
    expect(labels).toEqual({ app: 'busy' });
    expect(children).toMatchObject([{ name: 'main', state: 'running', image: BUSYBOX, restarts: 0 }]);

    const main = await details(app, children[0].id);
    expect(main.node.parents).toEqual(expect.arrayContaining([node.id, node.host]));
    expect(`${main.facts.Runtime}://${main.facts.ID}`).toBe(status.containerStatuses[0].containerID);
    expect(main.facts).toMatchObject({ Runtime: runtime, Command: `sh -c ${BUSY}`, Ports: '53/udp' });
    expect(main.children).toMatchObject([{ kind: 'process', name: 'sh' }]);
    expect(main.node.metrics).toMatchObject({ cpu_request: 1, cpu_limit: 5, memory_limit: 64 * MIB });
    expectBusy(main.node.metrics);

    const agent = await find(app, 'pods', 'node-agent-node1');
    expect(agent.node.pod.config_hash).toBe(agent.node.pod.uid);
    expect((await details(app, agent.children.find(({ state }) => state === 'running').id)).facts.Network).toBe("the host's");
  });
  await sourceBecomes(app, 'kubelet', { state: 'unused', detail: /--no-kubelet.*labels/ });
  await app.process.stop();
}
