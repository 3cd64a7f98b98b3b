//! Observed connections, at the two places where a policy meets them.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::sync::Arc;

use heddle_graph::{Addresses, End, Leg, Link, Node, REMOVED, Snapshot, Totals};
use heddle_model::report::Labels;
use heddle_model::{Endpoint, Ip, Kind, NodeId, Protocol};
use heddle_schema::words;

use super::backends::{self, Backends};
use super::judge::{Crossing, Party, PodView};
use super::manifest::PolicyType;
use super::select::{Labelled, NAME_LABEL, is_masked};
use super::truth::Doubt;

pub const DNS_PORT: u32 = 53;
/// Istio's ztunnel carries a connection between two pods to this port, whichever was dialled.
pub const TUNNEL_PORT: u32 = 15_008;

pub struct Observed<'a> {
    pub crossing: Crossing<'a>,
    /// The pod that is left or entered.
    pub pod: &'a Node,
    /// The far end: a pod, a host, an outside network, or a Service whose backend is unknown.
    pub peer: &'a Node,
    /// Kubernetes never keeps a node from its own pods.
    pub from_own_node: bool,
    /// Whether the policy meets a node's address in place of the peer's own.
    pub translated: bool,
    /// The Service at which the evidence stopped. The server is then one of its backends, if any is known.
    pub service: Option<&'a Node>,
    /// The peer is a DNS cache that every node has at this address.
    pub to_dns_cache: bool,
    /// Why the connection may not have crossed here at all.
    pub doubt: Option<Doubt<'static>>,
    pub totals: Totals,
}

/// A [`Crossing`] whose pod may turn out to be none that policies apply to.
#[derive(Clone, Copy)]
struct Half<'a> {
    way: PolicyType,
    pod: &'a Node,
    peer: &'a Node,
    /// The peer's address, and the server's port.
    at: Endpoint,
    translated: bool,
    backend_unknown: bool,
    doubt: Option<Doubt<'static>>,
}

pub struct Cluster<'a> {
    pub graph: &'a Snapshot,
    pub name: &'a str,
    /// With whether a cluster watcher reported them.
    namespace_labels: BTreeMap<NodeId, (Labels, bool)>,
}

impl<'a> Cluster<'a> {
    pub fn new(graph: &'a Snapshot, name: &'a str) -> Self {
        let labels = |it: &Arc<Node>| {
            let (mut labels, watched) = (it.labels().clone(), !it.facts.is_empty());
            // This one label is known without a watcher, and through a mask.
            if labels.get(NAME_LABEL).map_or(!watched, |value| is_masked(value)) {
                labels.insert(NAME_LABEL.into(), it.name.clone());
            }
            (it.id, (labels, watched))
        };
        let of_pods: BTreeSet<_> = graph.nodes(Kind::Pod).filter_map(|pod| pod.place.namespace).collect();
        // The others are Compose projects and the like.
        let of_kubernetes = |it: &&Arc<Node>| !it.facts.is_empty() || of_pods.contains(&it.id);
        let namespaces = graph.nodes(Kind::Namespace).filter(|it| *it.place.cluster == *name).filter(of_kubernetes);
        Self { graph, name, namespace_labels: namespaces.map(labels).collect() }
    }

    pub fn pods(&self) -> impl Iterator<Item = &'a Node> {
        self.graph.nodes(Kind::Pod).filter(|pod| *pod.place.cluster == *self.name).map(|pod| &**pod)
    }

    pub fn namespaces(&self) -> impl Iterator<Item = Labelled<'_>> {
        self.namespace_labels.keys().filter_map(|id| self.namespace(*id))
    }

    pub fn namespace(&self, id: NodeId) -> Option<Labelled<'_>> {
        self.namespace_labels.get(&id).map(|(labels, watched)| Labelled { labels, complete: *watched })
    }

    /// Connections that were established. Those that only failed need no permission.
    fn made(&self) -> impl Iterator<Item = (&'a Link, &'a Leg, &'a (End, End), Totals)> {
        let graph = self.graph;
        let legs = graph.links().flat_map(move |link| graph.active_legs(link).map(move |leg| (link, leg)));
        legs.filter_map(|(link, (leg, ends, totals))| {
            let inside = [&ends.0, &ends.1].iter().any(|end| *end.place.cluster == *self.name);
            (inside && leg.signs(&totals).connected).then_some((link, leg, ends, totals))
        })
    }

    /// The pod at an end. A deleted one of which nothing was kept is known by another of its workload.
    fn party(&self, end: &End) -> Option<&'a Node> {
        let replica = || {
            let pods = self.graph.members_of_kind(end.place.workload?, Kind::Pod).map(|(_, pod)| pod);
            pods.max_by_key(|pod| pod.place.template == end.place.template)
        };
        let own = self.graph.node(end.place.pod.or(end.place.host).unwrap_or(end.id));
        own.or_else(replica).map(|node| &**node)
    }

    pub fn observed(&'a self) -> Vec<Observed<'a>> {
        let crossings = |(link, leg, ends, totals)| self.crossings(link, leg, ends, totals);
        self.made().filter_map(crossings).flatten().collect()
    }

    /// Warns of the pods in these namespaces that have connections for which a probe kept no address or port.
    pub fn folded(&self, namespaces: &BTreeSet<&str>) -> Option<String> {
        let ends =
            self.made().filter(|(_, leg, ..)| leg.server.port == 0).flat_map(|(_, _, ends, _)| [&ends.0, &ends.1]);
        let inside = ends.filter(|end| end.place.namespace_name.as_deref().is_some_and(|it| namespaces.contains(it)));
        let titles: Vec<_> =
            inside.filter_map(|end| Some(self.title(self.party(end).filter(|_| end.place.pod.is_some())?))).collect();
        (!titles.is_empty())
            .then(|| format!("{} had more peers than a probe has room for, so some are left out.", words::list(titles)))
    }

    fn crossings(
        &'a self,
        link: &Link,
        leg: &Leg,
        (source, target): &(End, End),
        totals: Totals,
    ) -> Option<Vec<Observed<'a>>> {
        let (client, server) = (self.party(source)?, self.party(target)?);
        let party = |end: &End| end.place.pod.or(end.place.host).unwrap_or(end.id);
        // A route never lies within one pod, but may join two of one template.
        if party(source) == party(target) && !client.is_template() || leg.server.port == 0 {
            return None;
        }
        let Addresses { client: own, left_for, arrived_from } = link.addresses();
        let half = |way, pod, peer, at, translated| Half {
            way,
            pod,
            peer,
            at,
            translated,
            backend_unknown: false,
            doubt: None,
        };
        let egress = half(PolicyType::Egress, client, server, left_for, left_for != leg.server);
        let ingress =
            half(PolicyType::Ingress, server, client, Endpoint { ip: arrived_from, ..leg.server }, arrived_from != own);
        let service = (server.id.kind() == Kind::Service).then_some(server);
        let mut halves = match service {
            Some(service) => through(&Backends::of(self.graph, service, link.protocol, leg.server), egress, ingress),
            None => vec![egress, ingress],
        };
        if link.is_proxied() && link.protocol == Protocol::Tcp {
            let between_pods = halves.iter().filter(|it| !it.translated && self.pod_view(it.peer).is_some());
            let tunnelled = between_pods.map(|it| Half {
                at: Endpoint { port: TUNNEL_PORT, ..it.at },
                backend_unknown: false,
                doubt: Some(Doubt::Tunnel),
                ..*it
            });
            halves.extend(tunnelled.collect::<Vec<_>>());
        }
        let on_host = server.place.host_network || server.id.kind() == Kind::Host;
        let observed =
            halves.into_iter().filter_map(|Half { way, pod, peer, at, translated, backend_unknown, doubt }| {
                let (address, peer_view) = (at.ip.addr(), self.pod_view(peer).filter(|_| !translated));
                let pod_addresses = self.graph.past.as_ref().map_or(&[][..], |past| &past.pod_addresses);
                let party = Party { address, pod: peer_view, is_removed: peer.subkind == REMOVED, pod_addresses };
                let from_own_node = way == PolicyType::Ingress
                    && service.is_none()
                    && self.pod_view(peer).is_none()
                    && source.place.host.is_some()
                    && source.place.host == target.place.host;
                let (protocol, port) = (link.protocol, at.port);
                let to_dns_cache = on_host && port == DNS_PORT && self.is_on_every_node(link, at);
                let crossing = Crossing { way, pod: self.pod_view(pod)?, peer: party, protocol, port, backend_unknown };
                Some(Observed { crossing, pod, peer, from_own_node, translated, service, to_dns_cache, doubt, totals })
            });
        Some(observed.collect())
    }

    /// Whether the address is a link-local one or a Service's, as a cache's is, and not one node's own.
    fn is_on_every_node(&self, link: &Link, at: Endpoint) -> bool {
        let service = link.via.as_ref().and_then(|via| backends::spec(self.graph.node(via.service)?));
        at.ip.is_link_local() || service.is_some_and(|it| it.cluster_ips.contains(&at.ip))
    }

    /// Policies do not apply to a pod on its host's network or in another cluster, and do not select it.
    pub fn pod_view(&'a self, node: &'a Node) -> Option<PodView<'a>> {
        let mut specs = node.facts.iter().filter_map(|fact| fact.record().as_pod());
        if node.id.kind() != Kind::Pod || node.place.host_network {
            return None;
        }
        Some(PodView {
            namespace: node.place.namespace_name.as_deref()?,
            namespace_labels: self.namespace(node.place.namespace?)?,
            labels: Labelled::pod(node.labels()),
            containers: specs.next().map(|pod| &*pod.containers),
        })
    }

    pub fn workload(&self, node: &'a Node) -> &'a Node {
        node.place.workload.and_then(|id| self.graph.node(id)).map_or(node, |workload| workload)
    }

    /// A pod goes by its workload.
    pub fn title(&self, node: &'a Node) -> String {
        heddle_schema::words::title(node.place.namespace_name.as_deref(), &self.workload(node).name)
    }
}

/// The halves of a connection that was seen only as far as a Service, for each backend that may have taken it.
fn through<'a>(backends: &Backends<'a>, egress: Half<'a>, ingress: Half<'a>) -> Vec<Half<'a>> {
    let Backends { pods, ports, endpoints, by_node_port } = backends;
    let doubt = |choices: usize| (choices > 1).then_some(Doubt::Backend);
    let (mut leaving, mut entering) = (Vec::new(), Vec::new());
    for &pod in pods {
        let mut own = pod.facts.iter().flat_map(|fact| fact.record().addresses());
        let ip = own
            .find(|ip| ip.addr().is_ipv4() == egress.at.ip.addr().is_ipv4())
            .unwrap_or_else(|| unspecified(egress.at.ip));
        for &port in ports {
            let doubt = doubt(pods.len() * ports.len());
            leaving.push(Half { peer: pod, at: Endpoint { ip, port }, translated: false, doubt, ..egress });
            entering.push(Half { pod, at: Endpoint { port, ..ingress.at }, doubt, ..ingress });
        }
        entering.extend(ports.is_empty().then_some(Half { pod, backend_unknown: true, ..ingress }));
    }
    if *by_node_port {
        leaving = vec![Half { translated: true, ..egress }];
    } else if pods.is_empty() {
        leaving.extend(endpoints.iter().map(|&at| Half { at, doubt: doubt(endpoints.len()), ..egress }));
    }
    leaving.extend(leaving.is_empty().then_some(Half { backend_unknown: true, ..egress }));
    [leaving, entering].concat()
}

/// What stands for the address of a template's pods.
fn unspecified(like: Ip) -> Ip {
    if like.addr().is_ipv4() { IpAddr::from([0; 4]) } else { IpAddr::from([0_u16; 8]) }.into()
}
