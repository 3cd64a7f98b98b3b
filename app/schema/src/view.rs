//! Views and their changes.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Application, Id, Messages, Requests, ResponseTimes, Severity, Span, Subgraph, Time, Unreadable};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum ViewName {
    Processes,
    Containers,
    Images,
    #[default]
    Pods,
    Workloads,
    Services,
    Namespaces,
    Hosts,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ViewList {
    pub views: Vec<ViewEntry>,
    /// What is not known of the moment or window that was asked for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub gaps: Vec<super::Gap>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ViewEntry {
    pub name: ViewName,
    /// How many nodes of the view's own kind exist.
    pub nodes: usize,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct View {
    /// The view's own kind, plus any coarser node at which an edge ends: a host, a Service, an outside network.
    pub nodes: Vec<Node>,
    pub edges: Vec<Edge>,
    /// The edges between one of `nodes` and what the filters leave out, and their far ends. Where a grouped view would
    /// have many of those, their workloads or namespaces stand for them.
    #[serde(default)]
    #[schema(required)]
    pub context: Subgraph,
    /// Nodes left out because of `limit`.
    pub omitted: usize,
    pub summary: Summary,
}

/// The edges of a view that match a query, those that cross the border of its filters too.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct EdgeList {
    pub edges: Vec<Edge>,
    /// Their ends.
    pub nodes: Vec<Node>,
    /// Edges left out because of `limit`.
    pub omitted: usize,
    pub summary: Summary,
}

/// What a view holds and what it hides.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Summary {
    pub at: Time,
    /// Nodes of the view's own kind, before any filter.
    pub total: usize,
    /// Of those, how many the query and the filters hide.
    pub filtered: usize,
    /// How many are inside folded groups.
    pub folded: usize,
    /// How many edges of the nodes that are shown are neither in `edges` nor in `context`. Of a node beyond `namespace` or
    /// `within` that only ends an edge, such as the internet, the other edges are not counted.
    #[serde(default)]
    #[schema(required)]
    pub hidden_edges: usize,
    /// How many edges `hide` has left out as health checks or DNS.
    #[serde(default)]
    #[schema(required)]
    pub routine_edges: usize,
    /// The grouping in force, as `group` spells it; this is how `group=auto` says what it chose.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub grouped_by: Option<String>,
    /// The groups that are unfolded. A folded group is a node of kind `group`, with the same ID.
    pub groups: Vec<Group>,
    /// For a window, when it begins. A node that left in it has the state `gone`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub since: Option<Time>,
    /// In the past, what the counts really cover, and in what detail.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub covered: Option<super::Covered>,
    /// What is not known of the moment or window: the probes that are silent, and what history does not hold.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub gaps: Vec<super::Gap>,
    /// Set if `cluster` or `namespace` names one that is not on the map. It says which, and lists those that are.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub unknown: Option<String>,
    /// The app is cut off or behind, so this is how things stood at `at`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub stale: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Group {
    pub id: Id,
    pub name: String,
    pub members: usize,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum NodeKind {
    Process,
    Container,
    Image,
    Pod,
    Workload,
    Service,
    Namespace,
    Host,
    /// Addresses that nothing on the map holds: a DNS name, a named network, private addresses, the internet.
    Outside,
    #[default]
    Group,
}

/// What a state means, whatever the kind.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Condition {
    #[default]
    Ok,
    /// Finished or switched off, without a fault.
    Stopped,
    /// On its way, or only partly ready.
    Pending,
    Failing,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Node {
    pub id: Id,
    pub kind: NodeKind,
    pub name: String,
    /// A finer kind: `Deployment`, `StaticPod`, `ComposeService`, `SystemdUnit`, `NodePort`, `sidecar`, `internet`, ...
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub subkind: Option<String>,
    /// The Kubernetes namespace, Compose project, Swarm stack or systemd slice.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub namespace: Option<String>,
    pub cluster: String,
    /// The host that it runs on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub host: Option<Id>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub host_name: Option<String>,
    /// The pod that a container or a process is in.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub pod_name: Option<String>,
    /// From the labels of its host's Kubernetes Node.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub zone: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub region: Option<String>,
    /// Everything that contains it, nearest first.
    pub parents: Vec<Id>,
    /// For a container, Docker's word. Others include `running`, `pending`, `succeeded`, `failed`, `degraded`, `exited`.
    pub state: String,
    /// More about the state: `CrashLoopBackOff`, `unhealthy`, `OOMKilled`, `2/3 ready`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub reason: Option<String>,
    pub condition: Condition,
    /// Its probe is silent, so this is the last that was known.
    pub stale: bool,
    /// Only the API server speaks of it: no probe on its host confirms it.
    pub unprobed: bool,
    /// It comes from `heddle simulate`.
    pub simulated: bool,
    /// Part of the platform, such as `kube-system`.
    pub system: bool,
    /// A CronJob, or part of one of its runs.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub recurring: bool,
    /// The worst finding on it or on anything in it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub severity: Option<Severity>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub pod: Option<PodIdentity>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub image: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub pid: Option<u32>,
    /// For a fork that still runs its server's program, the server's process. Paths run through all of them as one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub fork_of: Option<Id>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub restarts: Option<u32>,
    /// How many nodes a group folds; the pods or containers of a workload, Service, namespace, image or host.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub members: Option<usize>,
    /// How many of a group's members have a problem.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub problems: Option<usize>,
    /// The unfolded group that it lies in.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub group: Option<Id>,
    pub metrics: Metrics,
    /// The IP addresses that it holds. For an outside node, the lowest 100 of those that its edges have.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schema(value_type = Vec<String>)]
    pub addresses: Vec<std::net::IpAddr>,
}

impl Node {
    /// `NAMESPACE/NAME`, or where it is in none, its name.
    pub fn title(&self) -> String {
        super::words::title(self.namespace.as_deref().filter(|_| self.kind != NodeKind::Namespace), &self.name)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct PodIdentity {
    /// The name that its kubelet registered; empty if unknown or not yet scheduled.
    pub node: String,
    /// The UID that the kubelet and the runtime use.
    pub uid: String,
    /// Static pods only.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub config_hash: Option<String>,
    /// The UID of its mirror in the API server.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub mirror_uid: Option<String>,
}

/// CPU is in percent of one core and memory in bytes. A host's limits are its capacity. Absent is unknown or none.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Metrics {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub cpu: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub cpu_request: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub cpu_limit: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub memory: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub memory_request: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub memory_limit: Option<u64>,
    /// What it served: the sum of the edges that end at it. Traffic inside it does not count.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub requests: Option<Requests>,
    /// Of what it served.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub response_ms: Option<ResponseTimes>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Evidence {
    /// A probe saw the socket, and the destination has one holder.
    #[default]
    Exact,
    /// One end is deduced: from the server's side alone, or from the API server's word.
    Inferred,
    /// The evidence fits more than one node, so the edge stops at what contains them.
    Ambiguous,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum EdgeState {
    #[default]
    Ok,
    /// Some attempts to connect failed, or at least 3 requests and 1% of all were errors or unanswered.
    Degraded,
    /// Every attempt failed and nothing is open, or at least 3 requests and half of all were errors or unanswered.
    Failing,
}

impl EdgeState {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Degraded => "degraded",
            Self::Failing => "failing",
        }
    }
}

impl Evidence {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Exact => "exact",
            Self::Inferred => "inferred",
            Self::Ambiguous => "ambiguous",
        }
    }
}

impl Purpose {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::HealthCheck => "health-check",
            Self::Dns => "dns",
        }
    }
}

/// What traffic is for, where that is the platform's own business.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Purpose {
    /// A kubelet calls a port that a pod of its node has for a liveness, readiness or startup probe.
    HealthCheck,
    /// The client dialled port 53.
    Dns,
}

/// From client to server.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Edge {
    /// Stable within a view.
    pub id: String,
    pub source: Id,
    pub target: Id,
    /// `tcp` or `udp`; `mixed` only on an edge of a folded group.
    pub protocol: String,
    /// The port at which connections reach the server. Absent when several are folded together.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub port: Option<u32>,
    /// The Service that it went through, as `namespace/name`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub via: Option<String>,
    /// Absent for ordinary traffic, and on an edge that has some.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub purpose: Option<Purpose>,
    /// Whether any of it runs between hosts in different zones. Absent if no zones are known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub crosses_zones: Option<bool>,
    /// Those opened in the last minute, plus older ones still open. In a window, all that were open at any time in it.
    pub connections: u64,
    pub evidence: Evidence,
    pub state: EdgeState,
    pub stale: bool,
    /// In a window, the start of the first step with traffic or an open connection. Otherwise when the oldest of its
    /// present flows began, as far as the probe knows.
    pub first_seen: Time,
    /// When it last had traffic or an open connection; for the latter, to within 30 seconds or one step.
    pub last_seen: Time,
    pub metrics: EdgeMetrics,
    /// What its connections speak. Absent if that is unknown, or if they speak several things.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub application: Option<Application>,
    /// In place of `application`, if there are several.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub applications: Vec<Application>,
    /// Whether all the connections of which it is known use TLS.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub encrypted: Option<bool>,
    /// Some connections use TLS and some do not. `encrypted` is then false.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub partly_encrypted: bool,
    /// Why the requests of some or all of its connections cannot be read, and so are not in `requests`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub unreadable: Option<Unreadable>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub response_ms: Option<ResponseTimes>,
    /// Absent if none of its connections is known to carry requests that can be read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub requests: Option<Requests>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub messages: Option<Messages>,
}

impl Edge {
    /// What its connections speak.
    pub fn spoken(&self) -> impl Iterator<Item = Application> {
        self.application.iter().chain(&self.applications).copied()
    }

    /// `yes`, `no`, `partly` or `unknown`.
    pub fn encryption(&self) -> &'static str {
        match self.encrypted {
            _ if self.partly_encrypted => "partly",
            Some(true) => "yes",
            Some(false) => "no",
            None => "unknown",
        }
    }
}

impl EdgeMetrics {
    /// Attempts to connect.
    pub fn failed(&self) -> u64 {
        self.refused.saturating_add(self.timed_out)
    }

    /// Of both directions.
    pub fn bytes(&self) -> Option<u64> {
        Some(self.bytes_sent?.saturating_add(self.bytes_received?))
    }
}

/// Counts cover the last minute, or in the past `covered`. `open` is at the end of that time.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct EdgeMetrics {
    pub opened: u64,
    pub open: u64,
    pub refused: u64,
    /// Connects that had no answer when the client gave up, or after 7 s. One that is answered later is taken back.
    pub timed_out: u64,
    /// From the client to the server. It and the next two are absent if no probe measured them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub bytes_sent: Option<u64>,
    /// From the server to the client.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub bytes_received: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub retransmits: Option<u64>,
    /// The bytes are those of only some of the connections, as no probe measured the others.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub bytes_partial: bool,
    /// Of the bytes in both directions, those between hosts in different zones. Absent if no zones are known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub cross_zone_bytes: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub rtt_ms: Option<f64>,
}

/// The data of one server-sent event on a watch.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "type", rename_all = "lowercase")]
pub enum WatchEvent {
    /// Always first.
    Snapshot(View),
    /// Sent at least every 10 seconds, if need be with nothing in it.
    Change(Change),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Change {
    /// Nodes that are new, or changed in more than their metrics.
    pub nodes: Vec<Node>,
    /// Edges that are new or changed.
    pub edges: Vec<Edge>,
    pub removed_nodes: Vec<Id>,
    pub removed_edges: Vec<String>,
    /// Nodes of which only the metrics changed.
    pub metrics: Vec<NodeMetrics>,
    #[serde(default)]
    #[schema(required)]
    pub context: ContextChange,
    pub omitted: usize,
    pub summary: Summary,
}

/// What has changed in a view's `context`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ContextChange {
    /// New or changed.
    pub nodes: Vec<Node>,
    pub edges: Vec<Edge>,
    pub removed_nodes: Vec<Id>,
    pub removed_edges: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct NodeMetrics {
    pub id: Id,
    pub metrics: Metrics,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Completions {
    /// The part of the query that an item replaces.
    pub span: Span,
    pub items: Vec<Completion>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Completion {
    pub text: String,
    /// What a field means; empty for a value.
    pub help: String,
}

/// The values that filters and groupings can take. Each list is sorted.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Facets {
    pub clusters: Vec<String>,
    pub namespaces: Vec<String>,
    pub label_keys: Vec<String>,
    /// What is not known of the moment or window that was asked for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub gaps: Vec<super::Gap>,
}
