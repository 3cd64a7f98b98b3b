//! Observed connections, at the two places where a policy meets them.

use std::collections::BTreeMap;
use std::sync::Arc;

use heddle_model::report::{Direction, Labels};
use heddle_model::{Kind, NodeId, Record};

use super::judge::{Crossing, Party, PodView};
use super::manifest::Way;
use crate::graph::{End, Leg, Link, Node, Snapshot};

pub const NAME_LABEL: &str = "kubernetes.io/metadata.name";

pub struct Observed<'a> {
    pub crossing: Crossing<'a>,
    /// The pod that is left or entered.
    pub pod: &'a Node,
    /// The far end: a pod, a host or an outside network.
    pub peer: &'a Node,
    /// Kubernetes never keeps a node from its own pods.
    pub from_own_node: bool,
    /// Whether the policy meets a node's address in place of the peer's own.
    pub translated: bool,
    pub connections: u64,
}

pub struct Cluster<'a> {
    pub graph: &'a Snapshot,
    pub name: &'a str,
    namespace_labels: BTreeMap<NodeId, Labels>,
}

impl<'a> Cluster<'a> {
    pub fn new(graph: &'a Snapshot, name: &'a str) -> Self {
        // Without a cluster watcher, only the label that every namespace has is known.
        let labels = |it: &Arc<Node>| {
            if it.facts.is_empty() { Labels::from([(NAME_LABEL.into(), it.name.clone())]) } else { it.labels().clone() }
        };
        Self { graph, name, namespace_labels: graph.nodes(Kind::Namespace).map(|it| (it.id, labels(it))).collect() }
    }

    /// Connections that were established. Those that only failed need no permission.
    pub fn observed(&'a self) -> Vec<Observed<'a>> {
        let legs = self
            .graph
            .links()
            .flat_map(|link| link.active_legs().map(move |(leg, ends, counts)| (link, leg, ends, counts)));
        let made = legs.filter(|(_, _, ends, counts)| {
            *ends.0.place.cluster == *self.name && counts.connections().max(counts.open) > 0
        });
        made.flat_map(|(link, leg, ends, counts)| {
            self.crossings(link, leg, ends, counts.connections()).unwrap_or_default()
        })
        .collect()
    }

    fn crossings(
        &'a self,
        link: &Link,
        leg: &Leg,
        (source, target): &(End, End),
        connections: u64,
    ) -> Option<Vec<Observed<'a>>> {
        let [client, server] =
            [source, target].map(|end| self.graph.node(end.place.pod.or(end.place.host).unwrap_or(end.id)));
        let (client, server) = (&**client?, &**server?);
        if client.id == server.id || leg.server.port == 0 {
            return None;
        }
        // As the packets left the client's node, and as they reached the server.
        let hop = link.hop.as_ref().map_or(&link.flow, |hop| &hop.translation).record().as_translation();
        let (own, left_for, arrived_from) = match (link.flow.record(), hop) {
            (Record::Flow(flow), _) if flow.direction() == Direction::Outbound => {
                (flow.client, flow.server, hop.map_or(flow.client_translated, |it| it.client_translated))
            }
            (_, Some(it)) => (it.client, it.dialled, it.client_translated),
            (other, None) => other.as_flow().map(|flow| (flow.client, flow.dialled, flow.client))?,
        };
        let halves = [
            (Way::Egress, client, server, left_for.ip, left_for != leg.server, left_for.port),
            (Way::Ingress, server, client, arrived_from, arrived_from != own, leg.server.port),
        ];
        let observed = halves.into_iter().filter_map(|(way, pod, peer, address, translated, port)| {
            let party = Party { address: address.addr(), pod: self.pod_view(peer).filter(|_| !translated) };
            let from_own_node =
                way == Way::Ingress && self.pod_view(peer).is_none() && peer.place.host == pod.place.host;
            let crossing = Crossing { way, pod: self.pod_view(pod)?, peer: party, protocol: link.protocol, port };
            Some(Observed { crossing, pod, peer, from_own_node, translated, connections })
        });
        Some(observed.collect())
    }

    /// Policies do not apply to a pod on its host's network, and do not select it.
    pub fn pod_view(&'a self, node: &'a Node) -> Option<PodView<'a>> {
        let specs = node.facts.iter().filter_map(|fact| fact.record().as_pod());
        let on_host = specs.clone().any(|pod| pod.host_network)
            || node.facts.iter().filter_map(|fact| fact.record().as_sandbox()).any(|it| it.host_network);
        if node.id.kind() != Kind::Pod || on_host {
            return None;
        }
        Some(PodView {
            namespace: node.place.namespace_name.as_deref()?,
            namespace_labels: self.namespace_labels.get(&node.place.namespace?)?,
            labels: node.labels(),
            port_names: specs
                .flat_map(|pod| &pod.containers)
                .flat_map(|it| &it.port_names)
                .map(|(name, port)| (&**name, *port))
                .collect(),
        })
    }

    pub fn workload(&self, node: &'a Node) -> &'a Node {
        node.place.workload.and_then(|id| self.graph.node(id)).map_or(node, |workload| workload)
    }

    /// A pod goes by its workload.
    pub fn title(&self, node: &'a Node) -> String {
        let name = &self.workload(node).name;
        node.place.namespace_name.as_ref().map_or_else(|| name.clone(), |namespace| format!("{namespace}/{name}"))
    }
}
