// Made-up hosts, as Weave Scope's probes would report them.

import { createHash } from 'node:crypto';
import { range } from './statistics.ts';

export const PER_HOST = { containers: 30, processes: 100, edges: 150 };
const NAMESPACES = 5;
const PROCESSES_IN_A_CONTAINER = 3;
const SERVER_PORT = 8080;
const CREATED = '2026-01-01T00:00:00Z';
/** From the year 1, where Go's times begin, to 1970. */
const GO_EPOCH_SECONDS = 62_135_596_800n;

interface Described {
  id: string;
  latest?: Record<string, string>;
  /** Each with its typical value. */
  metrics?: Record<string, number>;
  parents?: Record<string, string[]>;
  sets?: Record<string, string[]>;
  adjacency?: string[];
}

const hash = (...parts: (string | number)[]) => createHash('sha256').update(parts.join()).digest('hex');
const uid = (...parts: (string | number)[]) => hash(...parts).replace(/(.{8})(.{4})(.{4})(.{4})(.{12}).*/, '$1-$2-$3-$4-$5');
const mapValues = <A, B>(object: Record<string, A>, change: (value: A, key: string) => B) =>
  Object.fromEntries(Object.entries(object).map(([key, value]) => [key, change(value, key)]));

const hostName = (host: number) => `worker-${host}`;
const hostId = (host: number) => `${hostName(host)};<host>`;
const podIp = (host: number, slot: number) => `10.${128 + (host >> 8)}.${host & 255}.${slot + 2}`;
const pidOf = (slot: number, nth = 0) => `${1000 + slot * PROCESSES_IN_A_CONTAINER + nth}`;
const namespaceOf = (slot: number) => `team-${slot % NAMESPACES}`;
const podName = (host: number, slot: number) => `app-${slot}-${hash('pod', host, slot).slice(0, 10)}`;
const containerId = (host: number, slot: number) => hash('container', host, slot);

function onHost(host: number, node: Described): Described {
  return { ...node, latest: { ...node.latest, host_node_id: hostId(host) }, parents: { ...node.parents, host: [hostId(host)] } };
}

function container(host: number, slot: number): Described {
  const [id, image, pod] = [containerId(host, slot), hash('image', slot), uid('pod', host, slot)];
  return onHost(host, {
    id: `${id};<container>`,
    latest: {
      active_controls: ['attach', 'exec', 'pause', 'restart', 'stop'].map((verb) => `docker_${verb}_container`).join(';'),
      control_probe_id: hash('probe', host).slice(0, 16),
      docker_container_id: id,
      docker_container_name: `k8s_app_${podName(host, slot)}_${namespaceOf(slot)}_${pod}_0`,
      docker_container_command: `/bin/app-${slot} --port=${SERVER_PORT}`,
      docker_container_created: CREATED,
      docker_container_hostname: podName(host, slot),
      docker_container_network_mode: 'bridge',
      docker_container_restart_count: '0',
      docker_container_state: 'running',
      docker_container_state_human: 'Up 1 hour',
      docker_container_uptime: '3600',
      docker_image_id: image,
      'docker_label_io.kubernetes.container.name': 'app',
      'docker_label_io.kubernetes.docker.type': 'container',
      'docker_label_io.kubernetes.pod.name': podName(host, slot),
      'docker_label_io.kubernetes.pod.namespace': namespaceOf(slot),
      'docker_label_io.kubernetes.pod.uid': pod,
    },
    metrics: { docker_cpu_total_usage: 5, docker_memory_usage: 2e8 },
    parents: { container_image: [`${image};<container_image>`], pod: [`${pod};<pod>`] },
    sets: { docker_container_ips: [podIp(host, slot)], docker_container_ips_with_scopes: [`;${podIp(host, slot)}`] },
  });
}

/** The last few of a host run in no container. */
function process(host: number, index: number): Described {
  const [slot, pid] = [Math.floor(index / PROCESSES_IN_A_CONTAINER), pidOf(0, index)];
  const inside = slot < PER_HOST.containers ? containerId(host, slot) : undefined;
  const latest = { pid, ppid: '1', threads: '4', name: `/bin/app-${slot}`, cmdline: `/bin/app-${slot} --port=${SERVER_PORT}` };
  return onHost(host, {
    id: `${hostName(host)};${pid}`,
    latest: inside ? { ...latest, docker_container_id: inside } : latest,
    metrics: { process_cpu_usage_percent: 2, process_memory_usage_bytes: 6e7, open_files_count: 20 },
    parents: inside ? { container: [`${inside};<container>`] } : {},
  });
}

/** Each container calls one on each of the next few hosts. A probe names the process at its own end only. */
function endpoints(host: number, hosts: number): Described[] {
  const slots = PER_HOST.containers;
  const held = (pid: string) => ({ pid, host_node_id: hostId(host) });
  const server = (at: number, slot: number) => `;${podIp(at % hosts, slot % slots)};${SERVER_PORT}`;
  const calls = range(PER_HOST.edges).flatMap((call): Described[] => {
    const [slot, hop] = [call % slots, 1 + Math.floor(call / slots)];
    const client = (at: number) => `;${podIp(at, slot)};${40_000 + hop}`;
    const called = server(host + hop, slot + hop);
    return [
      { id: called },
      { id: client(host), latest: held(pidOf(slot, 1)), adjacency: [called] },
      { id: client((host + hosts - hop) % hosts), adjacency: [server(host, slot + hop)] },
    ];
  });
  return [...calls, ...range(slots).map((slot) => ({ id: server(host, slot), latest: held(pidOf(slot)) }))];
}

function kubernetesObject(kind: string, id: string, name: string, slot: number, more: Record<string, string>): Described {
  const named = { kubernetes_name: name, kubernetes_namespace: namespaceOf(slot), kubernetes_created: CREATED };
  return { id: `${id};<${kind}>`, latest: { ...named, kubernetes_labels_app: `app-${slot}`, ...more } };
}

/** By Scope's name for each topology. The first host also speaks for the cluster. */
function describe(host: number, hosts: number): Record<string, Described[]> {
  const slots = range(PER_HOST.containers);
  const forCluster = (kind: string, more: (slot: number) => Record<string, string>) =>
    host > 0 ? [] : slots.map((slot) => kubernetesObject(kind, uid(kind, slot), `app-${slot}`, slot, more(slot)));
  const image = (slot: number) => ({ docker_image_id: hash('image', slot), docker_image_name: `example/app-${slot}`, docker_image_tag: '1.0', docker_image_size: '80 MB' });
  const pod = (slot: number) => ({ kubernetes_state: 'Running', kubernetes_ip: podIp(host, slot), kubernetes_restart_count: '0' });
  return {
    Host: [onHost(host, {
      id: hostId(host),
      latest: { host_name: hostName(host), os: 'linux', kernel_version: '6.1.0', uptime: '86400' },
      metrics: { load1: 2, host_cpu_usage_percent: 40, host_mem_usage_bytes: 8e9 },
      sets: { local_networks: ['10.0.0.0/8'] },
    })],
    Endpoint: endpoints(host, hosts),
    Process: range(PER_HOST.processes).map((index) => process(host, index)),
    Container: slots.map((slot) => container(host, slot)),
    ContainerImage: slots.map((slot) => onHost(host, { id: `${hash('image', slot)};<container_image>`, latest: image(slot) })),
    Pod: slots.map((slot) => ({
      ...kubernetesObject('pod', uid('pod', host, slot), podName(host, slot), slot, pod(slot)),
      parents: Object.fromEntries(['deployment', 'service'].map((kind) => [kind, [`${uid(kind, slot)};<${kind}>`]])),
    })),
    Deployment: forCluster('deployment', () => ({ kubernetes_desired_replicas: `${hosts}`, kubernetes_node_type: 'Deployment' })),
    Service: forCluster('service', (slot) => ({ kubernetes_ip: `10.96.0.${slot + 10}`, kubernetes_type: 'ClusterIP' })),
    Namespace: range(host > 0 ? 0 : NAMESPACES).map((slot) => kubernetesObject('namespace', uid('namespace', slot), namespaceOf(slot), slot, {})),
  };
}

/** Go's binary form of a time, in UTC. */
function goTime(ms: number): Uint8Array {
  const bytes = Buffer.alloc(15, 0xff);
  bytes.writeUInt8(1, 0);
  bytes.writeBigInt64BE(BigInt(Math.floor(ms / 1000)) + GO_EPOCH_SECONDS, 1);
  bytes.writeInt32BE((ms % 1000) * 1e6, 9);
  return bytes;
}

/** Templates tell the app which of a node's values to put in a view. These are kept out of them. */
const UNLISTED = /control|host_node_id|_label|hostname|network_mode|_name$|^name$|_state$|docker_image_id/;

function templates({ latest = {}, metrics = {} }: Described) {
  const entries = (keys: string[], more: object) =>
    Object.fromEntries(keys.map((id, index) => [id, { id, label: id.split('_').at(-1), priority: index + 1, ...more }]));
  const prefixes = ['docker_label_', 'kubernetes_labels_'].filter((it) => Object.keys(latest).some((key) => key.startsWith(it)));
  return {
    metadata_templates: entries(Object.keys(latest).filter((key) => !UNLISTED.test(key)), { from: 'latest' }),
    metric_templates: entries(Object.keys(metrics), {}),
    table_templates: Object.fromEntries(prefixes.map((id) => [id, { id, label: 'Labels', prefix: id, type: 'property-list' }])),
  };
}

/** One host's report at a time. Between full ones, a probe sends only the metrics, of its last three seconds. */
export function reporter(host: number, hosts: number): (atMs: number, full: boolean) => object {
  const topologies = describe(host, hosts);
  return (atMs, full) => {
    const timestamp = goTime(atMs);
    const metric = (usual: number) => {
      const samples = [2000, 1000, 0].map((ago, nth) => {
        const value = usual * (1 + ((atMs / 1000 + nth + host) % 7) / 50);
        return { date: goTime(atMs - ago), value: usual > 10 ? Math.round(value) : value };
      });
      return { samples, min: 0, max: 2 * usual };
    };
    return mapValues(topologies, (described, name) => {
      const topology = name.replace(/\B[A-Z]/, '_$&').toLowerCase();
      const nodes = described.filter((node) => full || node.metrics).map(({ latest, metrics, ...rest }) => {
        const figures = metrics && { metrics: mapValues(metrics, metric) };
        const values = latest && { latest: mapValues(latest, (value) => ({ timestamp, value })) };
        return [rest.id, full ? { ...rest, topology, ...values, ...figures } : figures] as const;
      });
      return { nodes: Object.fromEntries(nodes), ...(full && described[0] && templates(described[0])) };
    });
  };
}
