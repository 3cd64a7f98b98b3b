//! The questions that derivations ask, and the facts that answer each.

use std::hash::{BuildHasher, Hash, Hasher, RandomState};
use std::net::IpAddr;
use std::sync::LazyLock;

use heddle_graph::Fact;
use heddle_model::report::{Direction, Flow, Node, Pod};
use heddle_model::{Endpoint, Ip, NodeId, Record};
use ipnet::IpNet;
use smallvec::SmallVec;

/// Of one pod range. That many hold more pods than a node can.
const MOST_BLOCKS: usize = 256;

/// The low bits of a digest, by which readers are found. A clash costs one needless derivation.
pub type Tag = u32;

/// The first field is a host or a cluster's name. Protocols are in their wire form.
#[derive(Clone, Copy, Debug, Hash)]
pub enum Topic<'a> {
    /// Not a fact: the place of a derived node.
    Place(NodeId),
    /// Not a fact: up to when all of a cluster's nodes have reported.
    Watermark(&'a str),

    /// `Host`. The blank one that every host has sorts first.
    Host(NodeId),
    Kubelet(NodeId),
    /// `Capture`, and the `Source` that says whether requests are read.
    Capture(NodeId),
    AppAddress(NodeId),
    /// `Source`, by name.
    Source(NodeId, &'a str),
    /// `Container` or `Sandbox`, by runtime ID.
    Runtime(NodeId, &'a str),
    /// Every `Sandbox`.
    Sandboxes(NodeId),
    /// A pod's `Sandbox`es, `Container`s and the kubelet's `Pod`, by the kubelet's UID.
    PodParts(NodeId, &'a str),
    /// `Container`, by protocol and published port.
    Published(NodeId, i32, u32),
    /// `Address`, or a `Container` that claims it.
    LocalAddress(NodeId, Ip),
    /// `Address`, by network namespace.
    Network(NodeId, u64),
    /// `Listener`, by network namespace, protocol and port; and in a container's, each `Flow` to it from within.
    Listener(NodeId, u64, i32, u32),
    /// `Flow`, by protocol and the client and server that its packets bear between hosts.
    Outbound(NodeId, i32, Ip, Endpoint),
    Inbound(NodeId, i32, Ip, Endpoint),
    /// `Flow` that a rule took to a sidecar, by network namespace.
    Redirected(NodeId, u64),
    /// `Translation`, by protocol, client and what was dialled.
    TranslatedFrom(NodeId, i32, Ip, Endpoint),
    /// `Translation`, by protocol, client and server.
    TranslatedTo(NodeId, i32, Ip, Endpoint),
    /// `Translation` that masquerades, by protocol and the client and server that its packets bear afterwards.
    Masqueraded(NodeId, i32, Ip, Endpoint),

    /// The cluster watcher's `Source`, by name.
    Watch(&'a str, &'a str),
    /// `Kubelet` or `Host`, by the node name that it gives.
    NamedHost(&'a str, &'a str),
    /// `Host` and `Node`, by machine ID.
    Machine(&'a str, &'a str),
    /// `Address`, `Pod` or `Node`, by an address that it holds or lists.
    Address(&'a str, Ip),
    /// `Node`, by name.
    Node(&'a str, &'a str),
    /// `Node`, by each [`block`] of its pods' address ranges.
    PodRange(&'a str, IpNet),
    /// The API server's `Pod`, by the kubelet's UID and, for a mirror alone, its node's name.
    ApiPod(&'a str, &'a str, &'a str),
    /// `Pod`, `Controller` or `Service`, by the API server's UID.
    Object(&'a str, &'a str),
    /// `Service`, by namespace and name.
    Service(&'a str, &'a str, &'a str),
    /// `Service` that has a selector, by namespace.
    Selectors(&'a str, &'a str),
    /// `Service`, by cluster or external address.
    ServiceAddress(&'a str, Ip),
    /// `Service`, by protocol and node port.
    NodePort(&'a str, i32, u32),
    /// `EndpointSlice`, by namespace and Service name.
    Slices(&'a str, &'a str, &'a str),
    /// `EndpointSlice`, by the API server's UID of a pod in it.
    Backend(&'a str, &'a str),
    /// `Ingress`, by namespace and the name of a Service that it routes to.
    Routes(&'a str, &'a str, &'a str),
    /// An `Ingress` that is a Gateway, by namespace and name.
    Gateway(&'a str, &'a str, &'a str),
    /// `Claim`, by namespace and name.
    Claim(&'a str, &'a str, &'a str),
    /// The API server's `Pod`, by namespace and the name of a claim that it mounts.
    Mounts(&'a str, &'a str, &'a str),
}

impl<'a> Topic<'a> {
    pub fn api_pod(cluster: &'a str, pod: &'a Pod) -> Self {
        Self::ApiPod(cluster, pod.kubelet_uid(), if pod.mirror_of.is_empty() { "" } else { &pod.node_name })
    }

    pub fn flow(host: NodeId, flow: &Flow) -> Self {
        match flow.direction() {
            Direction::Outbound => Self::Outbound(host, flow.protocol, flow.client_translated, flow.server),
            Direction::Inbound => Self::Inbound(host, flow.protocol, flow.client, flow.dialled),
        }
    }

    /// Stands for the topic in the index: so many bits, under a secret key, that two never meet.
    pub(super) fn digest(self) -> u128 {
        static KEY: LazyLock<RandomState> = LazyLock::new(RandomState::new);
        let mut hasher = KEY.build_hasher();
        self.hash(&mut hasher);
        let low = hasher.finish();
        hasher.write_u8(1);
        u128::from(hasher.finish()) << 64 | u128::from(low)
    }
}

/// The network around an address that is the usual size of one node's pod range.
pub(super) fn block(addr: IpAddr) -> IpNet {
    IpNet::new_assert(addr, if addr.is_ipv4() { 24 } else { 64 }).trunc()
}

/// Whether a rule in a container's network took an outbound flow to a port there, as a sidecar's does.
pub(super) fn is_redirected(flow: &Flow) -> bool {
    let stays_inside = flow.server.ip.addr().is_loopback() && !flow.dialled.ip.addr().is_loopback();
    stays_inside && flow.network != 0 && flow.direction() == Direction::Outbound
}

/// Kubernetes allows one for each family.
pub(super) fn pod_ranges(node: &Node) -> impl Iterator<Item = IpNet> {
    node.pod_cidrs.iter().take(2).filter_map(|range| range.parse().ok())
}

pub(super) fn digests_of(fact: &Fact) -> SmallVec<[u128; 4]> {
    let mut digests = SmallVec::new();
    let mut file = |topic: Topic<'_>| digests.push(topic.digest());
    match fact.origin.host {
        Some(host) => of_host_record(host, fact, &mut file),
        None => of_cluster_record(&fact.origin.cluster, fact.record(), &mut file),
    }
    digests.sort_unstable();
    digests.dedup();
    digests
}

fn of_host_record(host: NodeId, fact: &Fact, file: &mut impl FnMut(Topic<'_>)) {
    let (cluster, hello) = (&*fact.origin.cluster, &fact.origin.hello);
    match fact.record() {
        Record::Host(_) => {
            file(Topic::Host(host));
            if !hello.node_name.is_empty() {
                file(Topic::NamedHost(cluster, &hello.node_name));
            }
            if let Some(machine) = hello.machine.as_ref().filter(|machine| !machine.machine_id.is_empty()) {
                file(Topic::Machine(cluster, &machine.machine_id));
            }
        }
        Record::Kubelet(kubelet) => {
            file(Topic::Kubelet(host));
            file(Topic::NamedHost(cluster, &kubelet.node_name));
        }
        Record::Capture(_) => file(Topic::Capture(host)),
        Record::AppAddress(_) => file(Topic::AppAddress(host)),
        Record::Source(source) => {
            file(Topic::Source(host, &source.name));
            if source.name == "requests" {
                file(Topic::Capture(host));
            }
        }
        Record::Container(container) => {
            file(Topic::Runtime(host, &container.id));
            container.pod.iter().for_each(|pod| file(Topic::PodParts(host, &pod.uid)));
            let published = container.ports.iter().filter(|port| port.host_port != 0);
            published.for_each(|port| file(Topic::Published(host, port.protocol, port.host_port)));
            let addresses = container.networks.iter().flat_map(|network| &network.addresses);
            addresses.for_each(|ip| file(Topic::LocalAddress(host, *ip)));
        }
        Record::Sandbox(sandbox) => {
            file(Topic::Runtime(host, &sandbox.id));
            file(Topic::Sandboxes(host));
            file(Topic::PodParts(host, &sandbox.uid));
        }
        Record::Pod(pod) => {
            file(Topic::PodParts(host, pod.kubelet_uid()));
            of_pod_addresses(cluster, pod, file);
        }
        Record::Address(address) => {
            file(Topic::LocalAddress(host, address.ip));
            file(Topic::Network(host, address.network));
            if !address.local {
                file(Topic::Address(cluster, address.ip));
            }
        }
        Record::Listener(it) => file(Topic::Listener(host, it.network, it.protocol, it.local.port)),
        Record::Flow(flow) => {
            file(Topic::flow(host, flow));
            let stays_inside = flow.client.addr().is_loopback() || flow.client == flow.server.ip;
            if stays_inside && flow.network != 0 && flow.direction() == Direction::Outbound {
                file(Topic::Listener(host, flow.network, flow.protocol, flow.server.port));
            }
            if is_redirected(flow) {
                file(Topic::Redirected(host, flow.network));
            }
        }
        Record::Translation(it) => {
            file(Topic::TranslatedFrom(host, it.protocol, it.client, it.dialled));
            file(Topic::TranslatedTo(host, it.protocol, it.client, it.server));
            if it.client != it.client_translated {
                file(Topic::Masqueraded(host, it.protocol, it.client_translated, it.server));
            }
        }
        _ => {}
    }
}

fn of_cluster_record(cluster: &str, record: &Record, file: &mut impl FnMut(Topic<'_>)) {
    match record {
        Record::Pod(pod) => {
            file(Topic::api_pod(cluster, pod));
            file(Topic::Object(cluster, &pod.meta.uid));
            pod.claims.iter().for_each(|claim| file(Topic::Mounts(cluster, &pod.meta.namespace, claim)));
            of_pod_addresses(cluster, pod, file);
        }
        Record::Node(node) => {
            file(Topic::Node(cluster, &node.meta.name));
            file(Topic::Machine(cluster, &node.machine_id));
            node.addresses.iter().for_each(|ip| file(Topic::Address(cluster, *ip)));
            for range in pod_ranges(node) {
                let first = block(range.network());
                let blocks = range.subnets(first.prefix_len()).into_iter().flatten().take(MOST_BLOCKS);
                blocks.chain([first]).for_each(|block| file(Topic::PodRange(cluster, block)));
            }
        }
        Record::Source(source) => file(Topic::Watch(cluster, &source.name)),
        Record::Controller(controller) => file(Topic::Object(cluster, &controller.meta.uid)),
        Record::Service(service) => {
            file(Topic::Object(cluster, &service.meta.uid));
            file(Topic::Service(cluster, &service.meta.namespace, &service.meta.name));
            if !service.selector.is_empty() {
                file(Topic::Selectors(cluster, &service.meta.namespace));
            }
            let addresses = service.cluster_ips.iter().chain(&service.external_ips);
            addresses.for_each(|ip| file(Topic::ServiceAddress(cluster, *ip)));
            let exposed = service.ports.iter().filter(|port| port.node_port != 0);
            exposed.for_each(|port| file(Topic::NodePort(cluster, port.protocol, port.node_port)));
        }
        Record::EndpointSlice(slice) => {
            file(Topic::Slices(cluster, &slice.meta.namespace, &slice.service));
            let pods = slice.backends.iter().filter(|backend| !backend.pod_uid.is_empty());
            pods.for_each(|backend| file(Topic::Backend(cluster, &backend.pod_uid)));
        }
        Record::Ingress(ingress) => {
            ingress.services().for_each(|(namespace, name)| file(Topic::Routes(cluster, namespace, name)));
            if ingress.gateway.is_some() {
                file(Topic::Gateway(cluster, &ingress.meta.namespace, &ingress.meta.name));
            }
        }
        Record::Claim(claim) => file(Topic::Claim(cluster, &claim.meta.namespace, &claim.meta.name)),
        _ => {}
    }
}

fn of_pod_addresses(cluster: &str, pod: &Pod, file: &mut impl FnMut(Topic<'_>)) {
    if !pod.host_network && !pod.finished() {
        pod.addresses.iter().for_each(|ip| file(Topic::Address(cluster, *ip)));
    }
}
