//! A node as the API shows it, with its live figures and what its members add up to.

use std::collections::BTreeSet;
use std::net::IpAddr;

use heddle_graph::{ELSEWHERE_SUBKIND, Fact, Leg, Link, Members, Node, REMOVED, Snapshot, State, Zone, has_members};
use heddle_model::report::{Labels, Usage};
use heddle_model::{Ip, Kind, NodeId, Record};
use heddle_schema::{self as schema, Condition, Id, Metrics, NodeKind, Severity};

use crate::edges::Tally;
use crate::programs;

const MOST_ADDRESSES: usize = 100;

pub fn describe(graph: &Snapshot, node: &Node) -> schema::Node {
    NodeTotals::of(graph, node).describe(graph, node)
}

/// What a node's members and meters add up to: all that filters and groups need, and far cheaper than the rest.
pub struct NodeTotals {
    pub state: State,
    pub stale: bool,
    pub system: bool,
    pub severity: Option<Severity>,
    pub usage: Option<Usage>,
    members: usize,
}

impl NodeTotals {
    pub fn of(graph: &Snapshot, node: &Node) -> Self {
        let (kind, place) = (node.id.kind(), &node.place);
        let members = if has_members(kind) { graph.member_states(node.id) } else { Members::default() };
        Self {
            state: state(node, &members),
            stale: place.stale || node.facts.is_empty() && members.all > 0 && members.stale == members.all,
            system: place.system || kind == Kind::Image && members.system == members.all,
            severity: graph.severity(node.id),
            usage: graph.usage(node),
            members: members.all as usize,
        }
    }

    pub fn is_problem(&self) -> bool {
        is_problem(self.state.condition, self.stale, self.severity)
    }

    pub fn describe(&self, graph: &Snapshot, node: &Node) -> schema::Node {
        let (kind, place) = (node.id.kind(), &node.place);
        let (own, zone) = (node.facts.first().map(Fact::record), zone(graph, node));
        let given = |text: &str| (!text.is_empty()).then(|| text.to_owned());
        schema::Node {
            id: Id(node.id),
            kind: node_kind(kind),
            name: node.name.clone(),
            subkind: given(&node.subkind),
            namespace: place.namespace_name.as_deref().map(str::to_owned),
            cluster: String::from(&*place.cluster),
            host: place.host.map(Id),
            host_name: host_name(graph, node).map(str::to_owned),
            pod_name: place.pod.filter(|_| kind != Kind::Pod).and_then(|id| Some(graph.node(id)?.name.clone())),
            zone: zone.and_then(|it| given(&it.name)),
            region: zone.and_then(|it| given(&it.region)),
            parents: node.parents().map(Id).collect(),
            state: self.state.word.to_owned(),
            reason: self.state.reason.clone(),
            condition: self.state.condition,
            stale: self.stale,
            unprobed: node.unprobed,
            simulated: place.simulated,
            system: self.system,
            recurring: is_recurring(graph, node),
            severity: self.severity,
            pod: node.pod.as_deref().cloned(),
            image: image(node).or_else(|| image_of_removed(graph, node)).and_then(given),
            pid: own.and_then(Record::as_process).map(|process| process.key.pid),
            fork_of: programs::server_of(graph, node).map(Id),
            restarts: node.restarts,
            members: has_members(kind).then_some(self.members),
            problems: None,
            group: None,
            metrics: metrics(node, self.usage),
            addresses: if kind == Kind::Outside { outside_addresses(graph, node) } else { addresses(node) },
        }
    }
}

pub fn is_problem(condition: Condition, stale: bool, severity: Option<Severity>) -> bool {
    condition == Condition::Failing || stale || severity >= Some(Severity::Warning)
}

/// The same as the order of described nodes.
pub fn order<'a>(graph: &'a Snapshot, node: &'a Node) -> impl Ord + use<'a> {
    (&*node.place.cluster, node.place.namespace_name.as_deref(), &*node.name, host_name(graph, node), node.id)
}

fn host_name<'a>(graph: &'a Snapshot, node: &Node) -> Option<&'a str> {
    Some(&graph.node(node.place.host.filter(|_| node.id.kind() != Kind::Host)?)?.name)
}

pub fn zone<'a>(graph: &'a Snapshot, node: &Node) -> Option<&'a Zone> {
    graph.node(node.place.host?)?.place.zone.as_deref()
}

pub fn is_recurring(graph: &Snapshot, node: &Node) -> bool {
    node.place.workload.and_then(|id| graph.node(id)).is_some_and(|workload| workload.subkind == "CronJob")
}

/// A bare pod's or container's name is often new for each run.
pub fn lasting_name(node: &Node) -> &str {
    match (node.id.kind(), &*node.subkind) {
        (Kind::Container, _) => "(container)",
        (_, "Pod") => "(pod)",
        _ => &node.name,
    }
}

/// What queries and groupings see: its own labels, or for what is inside a pod or a container, theirs.
pub fn labels<'a>(graph: &'a Snapshot, node: &'a Node) -> &'a Labels {
    let outer = node.place.pod.or(node.place.container).filter(|outer| *outer != node.id);
    outer.and_then(|outer| graph.node(outer)).map_or_else(|| node.labels(), |outer| outer.labels())
}

pub fn percent(thousandths: u32) -> f64 {
    f64::from(thousandths) / 10.0
}

fn metrics(node: &Node, usage: Option<Usage>) -> Metrics {
    let cpu = |thousandths| (thousandths > 0).then(|| percent(thousandths));
    let bytes = |bytes| (bytes > 0).then_some(bytes);
    Metrics {
        cpu: usage.map(|usage| percent(usage.cpu)),
        cpu_request: cpu(node.resources.cpu_request),
        cpu_limit: cpu(node.resources.cpu_limit),
        memory: usage.map(|usage| usage.memory_bytes),
        memory_request: bytes(node.resources.memory_request),
        memory_limit: bytes(node.resources.memory_limit),
        ..Metrics::default()
    }
}

fn state(node: &Node, members: &Members) -> State {
    let (&Members { ok, pending, failing, .. }, fault) = (members, || members.fault.clone());
    if node.state != State::FROM_MEMBERS {
        // A controller knows only that replicas are missing; its pods know whether that is a fault.
        let broken = node.id.kind() == Kind::Workload && node.state.condition == Condition::Pending && failing > 0;
        return if broken { State { condition: Condition::Failing, ..node.state.clone() } } else { node.state.clone() };
    }
    match (ok, pending, failing) {
        (0, 0, 0) => State::new("stopped", Condition::Stopped),
        (_, 0, 0) => State::RUNNING,
        (1.., ..) if node.id.kind() == Kind::Image => State::RUNNING,
        (0, _, 0) => State::new("pending", Condition::Pending),
        (_, _, 0) => State::new("degraded", Condition::Pending).because(format!("{ok}/{} ready", ok + pending)),
        (0, ..) => State { reason: fault(), ..State::new("failed", Condition::Failing) },
        _ => State { reason: fault(), ..State::new("degraded", Condition::Failing) },
    }
}

fn image(node: &Node) -> Option<&str> {
    node.facts.iter().find_map(|fact| match fact.record() {
        Record::Container(container) => Some(&*container.image),
        Record::Pod(pod) => pod.containers.iter().find(|it| it.role() == Default::default()).map(|it| &*it.image),
        Record::Controller(controller) => controller.images.first().map(String::as_str),
        _ => None,
    })
}

/// A container that has been removed has no record, but still lies in its image.
fn image_of_removed<'a>(graph: &'a Snapshot, node: &Node) -> Option<&'a str> {
    Some(&graph.node(node.place.image.filter(|_| node.id.kind() == Kind::Container)?)?.name)
}

fn addresses(node: &Node) -> Vec<IpAddr> {
    // A pod's address is the pod's, and not each container's.
    let own = node.facts.iter().take(if node.id.kind() == Kind::Container { 1 } else { usize::MAX });
    let mut held: Vec<_> = own.flat_map(|fact| fact.record().addresses()).map(Ip::addr).collect();
    held.sort_unstable();
    held.dedup();
    held
}

fn outside_addresses(graph: &Snapshot, node: &Node) -> Vec<IpAddr> {
    let mut found = BTreeSet::new();
    for link in outside_links(graph, node) {
        // Thousands of links have the same few addresses, and need not have their traffic read.
        if link.legs.iter().filter_map(|leg| address_of(node.id, link, leg)).any(|it| !found.contains(&it)) {
            found.extend(graph.active_legs(link).filter_map(|(leg, ..)| address_of(node.id, link, leg)));
        }
    }
    found.into_iter().take(MOST_ADDRESSES).collect()
}

/// Each leg that ends at an outside node, with the address of that end.
pub fn outside_ends<'a>(graph: &'a Snapshot, node: &Node) -> impl Iterator<Item = (Tally<'a>, IpAddr)> {
    outside_links(graph, node).flat_map(move |link| {
        graph.active_legs(link).filter_map(move |(leg, ends, totals)| {
            address_of(node.id, link, leg).map(|address| (Tally::of_leg(graph, link, leg, ends, totals), address))
        })
    })
}

fn outside_links<'a>(graph: &'a Snapshot, node: &Node) -> impl Iterator<Item = &'a Link> {
    // These stand for pods, whose addresses the caller may not be meant to see.
    let has_addresses = ![REMOVED, ELSEWHERE_SUBKIND].contains(&&*node.subkind);
    graph.links_in(Some(node.id).filter(|_| has_addresses)).filter(|link| link.borrowed.is_none())
}

/// That of the outside node at one end of a leg.
fn address_of(id: NodeId, link: &Link, leg: &Leg) -> Option<IpAddr> {
    let (source, target) = leg.ends.as_ref()?;
    let ip = if source.id == id { link.addresses().client } else { (target.id == id).then_some(leg.server.ip)? };
    Some(ip.addr()).filter(|address| !address.is_unspecified())
}

pub fn node_kind(kind: Kind) -> NodeKind {
    match kind {
        Kind::Process => NodeKind::Process,
        Kind::Container => NodeKind::Container,
        Kind::Image => NodeKind::Image,
        Kind::Pod => NodeKind::Pod,
        Kind::Workload => NodeKind::Workload,
        Kind::Service => NodeKind::Service,
        Kind::Namespace => NodeKind::Namespace,
        Kind::Host => NodeKind::Host,
        Kind::Outside => NodeKind::Outside,
        Kind::Group => NodeKind::Group,
    }
}
