//! The nodes for addresses that nothing on the map holds.

use std::net::IpAddr;

use heddle_graph::{End, FIRST_READING_MS, Fact, Leg, Link, Node, Origin, Place, State};
use heddle_model::report::Method;
use heddle_model::{Endpoint, Ip, Kind, NodeId, Record};

use super::Reader;
use super::purpose::DNS_PORT;
use super::routes::Call;
use crate::Topic;
use crate::topic::{block, pod_ranges};

const API_SERVER: (&str, &str) = ("api-server", "Kubernetes API server");
const KUBELET_PORT: u32 = 10_250;
/// From a pod's first connection until its node's probe has surely reported its address.
const REPORTED_WITHIN_MS: i64 = 2_000;

impl Reader<'_> {
    /// Whether an address without a holder is outside. One that belongs to the pods of a probed node is not:
    /// either nothing has it, or that probe's word is still on its way.
    pub(super) fn is_outside(&self, cluster: &str, ip: Ip) -> bool {
        let ranges = self.records(Topic::PodRange(cluster, block(ip.addr())), Record::as_node);
        let by_range = ranges.filter(|(_, node)| pod_ranges(node).any(|range| range.contains(&ip.addr())));
        let by_pod = self.records(Topic::Address(cluster, ip), Record::as_pod).map(|(_, pod)| &*pod.node_name);
        let nodes = by_range.map(|(_, node)| &*node.meta.name).chain(by_pod);
        !nodes.flat_map(|name| self.hosts_named(cluster, name)).any(|host| self.source_works(host, "connections"))
    }

    /// Takes the ends off the legs whose outside end may yet turn out to be a new pod. Many networks give pods addresses
    /// that lie in no Node's pod range.
    pub(super) fn hold_back_unknown_ends(&self, link: &mut Link) {
        if link.ends().all(|end| end.id.kind() != Kind::Outside) {
            return;
        }
        let client = link.addresses().client;
        let may_be_pod = |end: &End, ip: Ip| end.id.kind() == Kind::Outside && (ip.is_private() || ip.addr().is_ipv6());
        let is_doubtful = |leg: &Leg| {
            let ends = leg.ends.as_ref().filter(|_| !leg.vacant);
            ends.is_some_and(|(source, target)| may_be_pod(source, client) || may_be_pod(target, leg.server.ip))
        };
        if link.legs.iter().any(is_doubtful) && self.is_ahead_of_other_nodes(&link.flow) {
            link.legs.iter_mut().filter(|leg| is_doubtful(leg)).for_each(|leg| leg.ends = None);
        }
    }

    /// Whether some node of its cluster has yet to report the time at which a flow began.
    fn is_ahead_of_other_nodes(&self, flow: &Fact) -> bool {
        let (origin, seen) = (&flow.origin, self.facts.traffic(flow).totals().seen);
        // A connection that a probe finds as it starts is older than it seems, and may be on the map already.
        let was_found = flow.record().as_flow().is_some_and(|it| it.method() == Method::SocketTable)
            && seen.first_ms.saturating_sub(origin.hello.started_ms) < FIRST_READING_MS;
        let began_ms = origin.app_time(seen.first_ms).saturating_sub(if was_found { FIRST_READING_MS } else { 0 });
        let watermark_ms = self.facts.watermarks.of(&origin.cluster);
        let is_ahead = watermark_ms.map(|ms| !seen.is_never() && ms < began_ms.saturating_add(REPORTED_WITHIN_MS));
        // A watermark never goes back, so a flow that it has passed need not be derived again as it moves.
        if is_ahead != Some(false) {
            self.depend_on(Topic::Watermark(&origin.cluster));
        }
        is_ahead == Some(true)
    }

    /// The node for a server that is outside.
    pub(super) fn outside_server(&self, call: Call<'_>) -> End {
        let Call { from, server, .. } = call;
        let service = || {
            let app = self.records(Topic::AppAddress(from.host), Record::as_app_address).next();
            if app.is_some_and(|(_, app)| [server, call.dialled].contains(&app.server)) {
                Some(("heddle", "Heddle"))
            } else if self.api_servers(from.origin).any(|it| it == server) {
                Some(API_SERVER)
            } else {
                // A public server on this port may be any domain's own.
                (server.port == DNS_PORT && server.ip.is_private()).then_some(("resolver", "DNS resolver"))
            }
        };
        self.outside(from.origin, server.ip, call.name, false, &service)
    }

    /// The node for a client without a holder, if it is outside. It called `port`.
    pub(super) fn outside_client(&self, origin: &Origin, ip: Ip, port: u32) -> Option<End> {
        let service = || (port == KUBELET_PORT && self.api_servers(origin).any(|it| it.ip == ip)).then_some(API_SERVER);
        self.is_outside(&origin.cluster, ip).then(|| self.outside(origin, ip, "", true, &service))
    }

    pub(super) fn api_servers(&self, origin: &Origin) -> impl Iterator<Item = Endpoint> {
        let slices = self.records(Topic::Slices(&origin.cluster, "default", "kubernetes"), Record::as_endpoint_slice);
        slices.flat_map(|(_, slice)| slice.ports.iter().flat_map(|port| slice.endpoints(port)))
    }

    /// Callers and callees are kept apart. `service` gives the subkind and the name of one that Heddle knows.
    fn outside(
        &self,
        origin: &Origin,
        ip: Ip,
        name: &str,
        inbound: bool,
        service: &dyn Fn() -> Option<(&'static str, &'static str)>,
    ) -> End {
        let addr = ip.addr();
        let named = self
            .networks
            .iter()
            .filter(|(_, network)| network.contains(&addr))
            .max_by_key(|(_, network)| network.prefix_len());
        let (subkind, name) = match named {
            _ if !name.is_empty() => ("dns", name),
            _ if addr.is_unspecified() => ("overflow", "Too many addresses to list"),
            Some((name, _)) => ("network", name.as_str()),
            None if addr.is_multicast() || addr == IpAddr::from([255; 4]) => ("multicast", "Multicast"),
            None if ip.is_private() => service().unwrap_or(("private", "Private addresses")),
            None => service().unwrap_or(("internet", "Internet")),
        };
        self.draft_outside(origin, subkind, name, inbound)
    }

    pub(super) fn draft_outside(&self, origin: &Origin, subkind: &'static str, name: &str, inbound: bool) -> End {
        let side = if inbound { "inbound" } else { "outbound" };
        let id = NodeId::in_cluster(Kind::Outside, &origin.cluster, &[side, subkind, name]);
        let name = if inbound { format!("{name} (inbound)") } else { name.to_owned() };
        let node = Node::new(id, name, Place::cluster_of(origin), State::ACTIVE).of_subkind(subkind);
        self.draft(Node { transient: true, ..node })
    }
}
