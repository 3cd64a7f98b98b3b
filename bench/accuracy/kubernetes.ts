// Paths between pods on two nodes.

import { writeFileSync } from 'node:fs';
import { address, apply, eventually, kubectl, kubectlGet, labPath, on, podsReady } from '../../tests/harness/index.ts';
import { type Client, NODE_PORT, PORTS, PUBLISHED, type Scenario } from './scenario.ts';
import { installTraffic, TRAFFIC } from './traffic.ts';

const namespace = 'accuracy';
const ports = PORTS.flatMap((port) => ['TCP', 'UDP'].map((protocol) => ({ port: Number(port), protocol })));

function pod(name: string, nodeName: string, container: object = {}, spec: object = {}) {
  const containers = [{ name, image: TRAFFIC, imagePullPolicy: 'Never', ...container }];
  return {
    apiVersion: 'v1',
    kind: 'Pod',
    metadata: { name, namespace, labels: { name, role: name.replace(/-\d$/, '') } },
    spec: { nodeName, containers, restartPolicy: 'Never', terminationGracePeriodSeconds: 0, ...spec },
  };
}

/** It finishes once /tmp/done exists. */
function server(name: string, nodeName: string, container: object = {}, spec: object = {}) {
  const script = `traffic serve ${name} ${PORTS.join(' ')} & until [ -e /tmp/done ]; do sleep 1; done`;
  return pod(name, nodeName, { command: ['sh', '-c', script], ...container }, spec);
}

function service(name: string, clusterIP: string, type = 'ClusterIP') {
  const named = ports.map(({ port, protocol }) => ({
    name: `${protocol.toLowerCase()}-${port}`,
    port,
    protocol,
    ...(type === 'NodePort' && { nodePort: port + NODE_PORT }),
  }));
  return { apiVersion: 'v1', kind: 'Service', metadata: { name, namespace }, spec: { type, clusterIP, selector: { role: name }, ports: named } };
}

const client = (name: string): Client => ({ name, run: (...args) => kubectl('exec', '-n', namespace, name, '--', 'traffic', ...args) });
const status = async (name: string) => (await kubectlGet<{ status: { podIP: string; phase: string } }>('pod', '-n', namespace, name)).status;

export async function kubernetesScenario(): Promise<Scenario> {
  const binary = await installTraffic();
  const hostNetwork = { hostNetwork: true };
  const hostPorts = ports.map(({ port, protocol }) => ({ containerPort: port, hostPort: port + PUBLISHED, protocol }));
  const hairpin = server('hairpin', 'node1');
  hairpin.spec.containers.push({ name: 'hairpin-client', image: TRAFFIC, imagePullPolicy: 'Never' });
  const pods = [
    server('backend-1', 'node1'),
    server('backend-2', 'node2'),
    server('exposed', 'node2', { ports: hostPorts }),
    server('on-host', 'node2', {}, hostNetwork),
    server('first-holder', 'node2'),
    hairpin,
    ...['client', 'node-port-client', 'host-port-client', 'early-client'].map((name) => pod(name, 'node1')),
    pod('returning-client', 'node2'),
    ...['host-client-a', 'host-client-b'].map((name) => pod(name, 'node1', {}, hostNetwork)),
  ];
  await apply({ apiVersion: 'v1', kind: 'Namespace', metadata: { name: namespace } });
  await apply([service('backend', '10.79.0.71'), service('exposed', '10.79.0.72', 'NodePort'), service('hairpin', '10.79.0.73'), ...pods]);
  await podsReady(pods.length, '-n', namespace);
  for (const node of ['node1', 'node2']) {
    // One rule for each port of each of the four pods behind a Service.
    const rules = async () => (await on(node, 'iptables-save', '-t', 'nat')).match(/KUBE-SEP.*accuracy\/.*-j DNAT/g) ?? [];
    await eventually(async () => (await rules()).length >= 4 * ports.length);
  }

  const onHost = (name: string) => ({ ...client(name), onNetworkOf: 'node1' });
  const daemon: Client = { name: 'node1', run: (...args) => on('node1', binary, ...args) };
  const sibling: Client = {
    name: 'hairpin-client',
    run: (...args) => kubectl('exec', '-n', namespace, 'hairpin', '-c', 'hairpin-client', '--', 'traffic', ...args),
    onNetworkOf: 'hairpin',
  };
  return {
    landmarks: { node1: 'backend-1', node2: 'backend-2' },
    paths: [
      { name: 'Pod address', client: client('client'), address: (await status('exposed')).podIP },
      { name: 'ClusterIP', client: client('client'), address: '10.79.0.71' },
      { name: 'Hairpin', client: sibling, address: '10.79.0.73' },
      { name: 'NodePort of the server\'s node', client: client('node-port-client'), address: address('node2'), shift: NODE_PORT },
      { name: 'NodePort of another node', client: client('returning-client'), address: address('node1'), shift: NODE_PORT },
      { name: 'hostPort', client: client('host-port-client'), address: address('node2'), shift: PUBLISHED },
      { name: 'Host network', client: onHost('host-client-a'), address: '10.79.0.71' },
      { name: 'Host network', client: onHost('host-client-b'), address: address('node2') },
      { name: 'Host network', client: daemon, address: '10.79.0.72' },
    ],
    async churn(call) {
      const name = 'Address reuse, pods';
      const { podIP } = await status('first-holder');
      for (const from of ['early-client', 'client']) await call({ name, client: client(from), address: podIP });
      await kubectl('exec', '-n', namespace, 'first-holder', '--', 'touch', '/tmp/done');
      const leases = labPath('node2/var/lib/cni/networks/lab');
      await eventually(async () => !(await on('node2', 'ls', leases)).split('\n').includes(podIP));
      // The allocator goes round the subnet, so it is wound back by one.
      writeFileSync(`${leases}/last_reserved_ip.0`, podIP.replace(/\d+$/, (last) => `${Number(last) - 1}`));
      await apply(server('second-holder', 'node2'));
      await podsReady(1, '-n', namespace, '-l', 'name=second-holder');
      const [first, second] = [await status('first-holder'), await status('second-holder')];
      if (first.podIP !== second.podIP) throw new Error(`the pods list ${first.podIP} and ${second.podIP}, not one address`);
      // A new interface has a new MAC address, which the bridge must ask for.
      await on('node2', 'ip', 'neighbour', 'flush', 'to', podIP);
      await call({ name, client: client('client'), address: podIP });
    },
  };
}
