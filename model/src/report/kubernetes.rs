//! Kubernetes objects, cut down to what the map uses. Labels and annotations have secrets masked.

use super::{Labels, Port, Resources};
use crate::{Endpoint, Ip, Protocol, Shared};

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, prost::Message)]
pub struct Meta {
    #[prost(string, tag = "1")]
    pub uid: String,
    #[prost(string, tag = "2")]
    pub name: String,
    #[prost(string, tag = "3")]
    pub namespace: String,
    #[prost(btree_map = "string, string", tag = "4")]
    pub labels: Shared<Labels>,
    #[prost(btree_map = "string, string", tag = "5")]
    pub annotations: Shared<Labels>,
    /// The controlling owner, or else the first.
    #[prost(message, optional, tag = "6")]
    pub owner: Option<Shared<Reference>>,
    #[prost(int64, tag = "7")]
    pub created_ms: i64,
    #[prost(bool, tag = "8")]
    pub deleting: bool,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, prost::Message)]
pub struct Reference {
    #[prost(string, tag = "1")]
    pub kind: String,
    #[prost(string, tag = "2")]
    pub name: String,
    #[prost(string, tag = "3")]
    pub uid: String,
}

/// A pod, from the local kubelet (in a node's report) or the API server (in a cluster's).
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, prost::Message)]
pub struct Pod {
    #[prost(message, required, tag = "1")]
    pub meta: Meta,
    #[prost(string, tag = "2")]
    pub node_name: String,
    /// `kubernetes.io/config.hash`; empty unless the pod is static or a mirror.
    #[prost(string, tag = "3")]
    pub config_hash: String,
    /// `kubernetes.io/config.mirror`: the UID of the static pod that this one describes.
    #[prost(string, tag = "4")]
    pub mirror_of: String,
    /// `Pending`, `Running`, `Succeeded`, `Failed` or `Unknown`.
    #[prost(string, tag = "5")]
    pub phase: String,
    /// Why it is in that phase, where the status says: `Evicted`, `Unschedulable`.
    #[prost(string, tag = "6")]
    pub reason: String,
    #[prost(bool, tag = "7")]
    pub ready: bool,
    #[prost(bool, tag = "8")]
    pub host_network: bool,
    #[prost(message, repeated, tag = "9")]
    pub addresses: Vec<Ip>,
    #[prost(int64, tag = "10")]
    pub started_ms: i64,
    #[prost(string, tag = "11")]
    pub service_account: String,
    #[prost(message, repeated, tag = "12")]
    pub containers: Vec<Shared<PodContainer>>,
    /// The names of its PersistentVolumeClaims.
    #[prost(string, repeated, tag = "13")]
    pub claims: Vec<String>,
}

impl Pod {
    /// The UID that the kubelet and the runtime use, which for a mirror is not its own.
    pub fn kubelet_uid(&self) -> &str {
        if self.mirror_of.is_empty() { &self.meta.uid } else { &self.mirror_of }
    }

    pub fn finished(&self) -> bool {
        matches!(self.phase.as_str(), "Succeeded" | "Failed")
    }
}

/// One container's spec and status.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, prost::Message)]
pub struct PodContainer {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(enumeration = "ContainerRole", tag = "2")]
    pub role: i32,
    #[prost(string, tag = "3")]
    pub image: String,
    #[prost(message, required, tag = "4")]
    pub resources: Resources,
    #[prost(message, repeated, tag = "5")]
    pub ports: Vec<Port>,
    #[prost(bool, tag = "6")]
    pub ready: bool,
    #[prost(uint32, tag = "7")]
    pub restarts: u32,
    /// Why it waits: `CrashLoopBackOff`, `ImagePullBackOff`, ...
    #[prost(string, tag = "8")]
    pub waiting: String,
    #[prost(message, optional, tag = "9")]
    pub last_exit: Option<Exit>,
    /// The ports that have names, which NetworkPolicies may use.
    #[prost(btree_map = "string, uint32", tag = "10")]
    pub port_names: std::collections::BTreeMap<String, u32>,
    /// The ports that the kubelet calls for its liveness, readiness and startup probes.
    #[prost(uint32, repeated, tag = "11")]
    pub checked_ports: Vec<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, prost::Enumeration)]
pub enum ContainerRole {
    Main = 0,
    Init = 1,
    Sidecar = 2,
    Ephemeral = 3,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, prost::Message)]
pub struct Exit {
    #[prost(sint32, tag = "1")]
    pub code: i32,
    /// `OOMKilled`, `Error`, `Completed`, ...
    #[prost(string, tag = "2")]
    pub reason: String,
    #[prost(int64, tag = "3")]
    pub at_ms: i64,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, prost::Message)]
pub struct Node {
    #[prost(message, required, tag = "1")]
    pub meta: Meta,
    /// Internal and external addresses.
    #[prost(message, repeated, tag = "2")]
    pub addresses: Vec<Ip>,
    #[prost(string, repeated, tag = "3")]
    pub pod_cidrs: Vec<String>,
    #[prost(string, tag = "4")]
    pub machine_id: String,
    #[prost(string, tag = "5")]
    pub kubelet_version: String,
    #[prost(bool, tag = "6")]
    pub ready: bool,
    #[prost(string, tag = "7")]
    pub os: String,
    #[prost(uint32, tag = "8")]
    pub cpus: u32,
    #[prost(uint64, tag = "9")]
    pub memory_bytes: u64,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, prost::Message)]
pub struct Namespace {
    #[prost(message, required, tag = "1")]
    pub meta: Meta,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, prost::Message)]
pub struct Service {
    #[prost(message, required, tag = "1")]
    pub meta: Meta,
    /// `ClusterIP`, `NodePort`, `LoadBalancer` or `ExternalName`.
    #[prost(string, tag = "2")]
    pub kind: String,
    /// Empty for a headless or ExternalName Service.
    #[prost(message, repeated, tag = "3")]
    pub cluster_ips: Vec<Ip>,
    /// External and load balancer addresses.
    #[prost(message, repeated, tag = "4")]
    pub external_ips: Vec<Ip>,
    #[prost(string, tag = "5")]
    pub external_name: String,
    #[prost(message, repeated, tag = "6")]
    pub ports: Vec<ServicePort>,
    #[prost(btree_map = "string, string", tag = "7")]
    pub selector: Labels,
    /// Whether the external or the internal traffic policy is `Local`.
    #[prost(bool, tag = "8")]
    pub local_policy: bool,
}

impl Service {
    /// For the labels of a pod in its namespace. One without a selector selects nothing.
    pub fn selects(&self, labels: &Labels) -> bool {
        !self.selector.is_empty() && self.selector.iter().all(|(key, value)| labels.get(key) == Some(value))
    }
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, prost::Message)]
pub struct ServicePort {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(enumeration = "Protocol", tag = "2")]
    pub protocol: i32,
    #[prost(uint32, tag = "3")]
    pub port: u32,
    #[prost(uint32, tag = "4")]
    pub node_port: u32,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, prost::Message)]
pub struct EndpointSlice {
    #[prost(message, required, tag = "1")]
    pub meta: Meta,
    /// The name of its Service.
    #[prost(string, tag = "2")]
    pub service: String,
    /// The ports that the backends listen on.
    #[prost(message, repeated, tag = "3")]
    pub ports: Vec<ServicePort>,
    #[prost(message, repeated, tag = "4")]
    pub backends: Vec<Backend>,
}

impl EndpointSlice {
    /// Where its backends serve one of its ports.
    pub fn endpoints(&self, port: &ServicePort) -> impl Iterator<Item = Endpoint> + use<'_> {
        let (addresses, port) = (self.backends.iter().flat_map(|backend| &backend.addresses), port.port);
        addresses.map(move |ip| Endpoint { ip: *ip, port })
    }
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, prost::Message)]
pub struct Backend {
    #[prost(message, repeated, tag = "1")]
    pub addresses: Vec<Ip>,
    #[prost(bool, tag = "2")]
    pub ready: bool,
    /// The API server's UID of the pod, so a mirror's own; empty if the backend is no pod.
    #[prost(string, tag = "3")]
    pub pod_uid: String,
}

/// A way in to Services: an Ingress, or one of the Gateway API's routes or Gateways.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, prost::Message)]
pub struct Ingress {
    #[prost(message, required, tag = "1")]
    pub meta: Meta,
    /// An Ingress's own. An app that knows only these would take another kind's for an Ingress's.
    #[prost(message, repeated, tag = "2")]
    pub routes: Vec<Route>,
    #[prost(message, optional, tag = "3")]
    pub gateway_route: Option<GatewayRoute>,
    #[prost(message, optional, tag = "4")]
    pub gateway: Option<Gateway>,
}

impl Ingress {
    /// The namespace and name of each Service that it leads to, with repeats.
    pub fn services(&self) -> impl Iterator<Item = (&str, &str)> {
        let backends = self.gateway_route.iter().flat_map(|route| &route.backends);
        let own = self.routes.iter().map(|route| (&*self.meta.namespace, &*route.service));
        own.chain(backends.map(|backend| (&*backend.namespace, &*backend.service)))
    }
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, prost::Message)]
pub struct Route {
    #[prost(string, tag = "1")]
    pub host: String,
    #[prost(string, tag = "2")]
    pub path: String,
    #[prost(string, tag = "3")]
    pub service: String,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, prost::Message)]
pub struct GatewayRoute {
    /// `HTTPRoute`, `GRPCRoute`, `TLSRoute`, `TCPRoute` or `UDPRoute`.
    #[prost(string, tag = "1")]
    pub kind: String,
    /// Empty for any.
    #[prost(string, repeated, tag = "2")]
    pub hosts: Vec<String>,
    #[prost(message, repeated, tag = "3")]
    pub backends: Vec<RouteBackend>,
    #[prost(message, repeated, tag = "4")]
    pub parents: Vec<RouteParent>,
}

/// A Service that one rule of a route sends to.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, prost::Message)]
pub struct RouteBackend {
    #[prost(string, tag = "1")]
    pub namespace: String,
    #[prost(string, tag = "2")]
    pub service: String,
    /// What the rule matches, secrets masked; a gRPC method is `/SERVICE/METHOD`. An empty one matches everything.
    #[prost(string, repeated, tag = "3")]
    pub paths: Vec<String>,
}

/// A Gateway that a route asks to be attached to.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, prost::Message)]
pub struct RouteParent {
    #[prost(string, tag = "1")]
    pub namespace: String,
    #[prost(string, tag = "2")]
    pub name: String,
    /// Whether the Gateway's controller says that it has taken the route.
    #[prost(bool, tag = "3")]
    pub accepted: bool,
    /// Why it refuses the route or one of its backends: `NotAllowedByListeners`, `RefNotPermitted`, ...
    #[prost(string, tag = "4")]
    pub objection: String,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, prost::Message)]
pub struct Gateway {
    #[prost(string, tag = "1")]
    pub class: String,
    /// IP addresses or host names.
    #[prost(string, repeated, tag = "2")]
    pub addresses: Vec<String>,
    /// Each as its protocol and port, such as `HTTPS 443`.
    #[prost(string, repeated, tag = "3")]
    pub listeners: Vec<String>,
}

/// A Deployment, ReplicaSet, StatefulSet, DaemonSet, Job or CronJob.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, prost::Message)]
pub struct Controller {
    #[prost(message, required, tag = "1")]
    pub meta: Meta,
    #[prost(string, tag = "2")]
    pub kind: String,
    /// Replicas wanted; absent for a Job or a CronJob.
    #[prost(uint32, optional, tag = "3")]
    pub desired: Option<u32>,
    #[prost(uint32, tag = "4")]
    pub ready: u32,
    /// A CronJob's.
    #[prost(string, tag = "5")]
    pub schedule: String,
    /// `Complete`, `Failed` or `Suspended`, for a Job or a CronJob that is so.
    #[prost(string, tag = "6")]
    pub outcome: String,
    #[prost(string, repeated, tag = "7")]
    pub images: Vec<String>,
    /// The `matchLabels` of its selector.
    #[prost(btree_map = "string, string", tag = "8")]
    pub selector: Labels,
}

/// A PersistentVolumeClaim.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, prost::Message)]
pub struct Claim {
    #[prost(message, required, tag = "1")]
    pub meta: Meta,
    #[prost(string, tag = "2")]
    pub phase: String,
    #[prost(string, tag = "3")]
    pub storage_class: String,
    #[prost(string, tag = "4")]
    pub capacity: String,
}

/// A Warning event.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, prost::Message)]
pub struct Event {
    #[prost(string, tag = "1")]
    pub uid: String,
    #[prost(string, tag = "2")]
    pub namespace: String,
    /// For a static pod, the UID is the kubelet's.
    #[prost(message, required, tag = "3")]
    pub subject: Reference,
    /// The node whose kubelet raised it, which tells apart static pods that share a UID.
    #[prost(string, tag = "4")]
    pub node_name: String,
    #[prost(string, tag = "5")]
    pub reason: String,
    /// Secrets masked.
    #[prost(string, tag = "6")]
    pub message: String,
    #[prost(uint32, tag = "7")]
    pub count: u32,
    #[prost(int64, tag = "8")]
    pub last_ms: i64,
}

/// A mutating or validating webhook configuration.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, prost::Message)]
pub struct WebhookConfiguration {
    #[prost(message, required, tag = "1")]
    pub meta: Meta,
    #[prost(bool, tag = "2")]
    pub mutating: bool,
    /// Only those whose rules cover the creation of pods.
    #[prost(message, repeated, tag = "3")]
    pub webhooks: Vec<Webhook>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, prost::Message)]
pub struct Webhook {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(message, repeated, tag = "2")]
    pub namespace_selector: Vec<Requirement>,
    #[prost(message, repeated, tag = "3")]
    pub object_selector: Vec<Requirement>,
    /// Whether it also has `matchConditions`, which only the API server can evaluate.
    #[prost(bool, tag = "4")]
    pub has_conditions: bool,
}

/// One term of a label selector; a `matchLabels` entry is `In` with one value.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, prost::Message)]
pub struct Requirement {
    #[prost(string, tag = "1")]
    pub key: String,
    /// `In`, `NotIn`, `Exists` or `DoesNotExist`.
    #[prost(string, tag = "2")]
    pub operator: String,
    #[prost(string, repeated, tag = "3")]
    pub values: Vec<String>,
}

impl Requirement {
    pub fn matches(&self, labels: &Labels) -> bool {
        let value = labels.get(&self.key);
        let listed = value.is_some_and(|value| self.values.contains(value));
        match self.operator.as_str() {
            "In" => listed,
            "NotIn" => !listed,
            "Exists" => value.is_some(),
            "DoesNotExist" => value.is_none(),
            _ => false,
        }
    }
}
