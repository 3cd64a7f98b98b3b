// The parts of the API's JSON that tests lean on; app/src/schema defines all of it.

export type ViewName = 'processes' | 'containers' | 'images' | 'pods' | 'workloads' | 'services' | 'namespaces' | 'hosts';

export interface Node {
  id: string;
  kind: string;
  name: string;
  subkind?: string;
  namespace?: string;
  cluster: string;
  host?: string;
  host_name?: string;
  parents: string[];
  state: string;
  reason?: string;
  condition: string;
  stale: boolean;
  unprobed: boolean;
  simulated: boolean;
  system: boolean;
  severity?: string;
  pod?: { node: string; uid: string; config_hash?: string; mirror_uid?: string };
  image?: string;
  pid?: number;
  restarts?: number;
  members?: number;
  problems?: number;
  group?: string;
  metrics: Partial<Record<`${'cpu' | 'memory'}${'' | '_request' | '_limit'}`, number>>;
}

type EdgeCounter = 'opened' | 'open' | 'refused' | 'timed_out' | 'bytes_sent' | 'bytes_received' | 'retransmits';

export interface Edge {
  id: string;
  source: string;
  target: string;
  protocol: string;
  port?: number;
  via?: string;
  connections: number;
  evidence: string;
  state: string;
  stale: boolean;
  metrics: Record<EdgeCounter, number> & { rtt_ms?: number };
}

export interface View {
  nodes: Node[];
  edges: Edge[];
  omitted: number;
  summary: { total: number; filtered: number; folded: number; grouped_by?: string; groups: { id: string; name: string }[] };
}

export type WatchEvent =
  | ({ type: 'snapshot' } & View)
  | ({ type: 'change'; removed_nodes: string[]; removed_edges: string[]; metrics: Pick<Node, 'id' | 'metrics'>[] } & View);

export interface Finding {
  id: string;
  kind: string;
  severity: string;
  cluster: string;
  nodes: string[];
  node_names: string[];
  message: string;
  evidence: string[];
  remedy: string;
  simulated: boolean;
}

export interface NodeDetails {
  node: Node;
  facts: { label: string; value: string }[];
  labels: Record<string, string>;
  annotations: Record<string, string>;
  parents: Node[];
  children: Node[];
  edges: Edge[];
  peers: Node[];
  listening: { protocol: string; address: string; port: number; program: string }[];
  failed_lookups: { name: string; reason: string; count: number }[];
  findings: Finding[];
  events: { reason: string; message: string; count: number }[];
  metrics: { at: string; cpu: number; memory: number }[];
}

export interface ProbeStatus {
  id: string;
  role: string;
  name: string;
  cluster: string;
  host?: string;
  state: string;
  simulated: boolean;
  clock_skew_ms: number;
  capture?: string;
  lost_events: number;
  overflowed: number;
  sources: { name: string; state: string; detail?: string; cause?: string; remedy?: string }[];
}

export interface Status {
  version: string;
  simulated: boolean;
  probe_count: number;
  probes: ProbeStatus[];
  refusals: { peer: string; cause: string; remedy: string }[];
}
