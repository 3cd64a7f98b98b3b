//! From facts to nodes and links. Every function here is pure, and reads only through a [`Reader`].

mod backends;
mod borrowing;
mod containers;
mod departed;
mod flows;
mod holders;
mod hosts;
mod objects;
mod outside;
mod pod_state;
mod pods;
mod processes;
mod purpose;
mod routes;
mod sidecars;

use std::cell::RefCell;

use heddle_graph::{End, Fact, FactId, Link, Node};
use heddle_model::{NodeId, Record};
use ipnet::IpNet;

use super::drafts::Drafts;
use super::topic::Tag;
use super::{Facts, Topic};

/// What one fact contributes to the graph, and what it read to find that out.
#[derive(Default)]
pub struct Derived {
    pub nodes: Vec<Node>,
    pub links: Vec<Link>,
    /// The nodes whose details show the fact.
    pub attached_to: Vec<NodeId>,
    /// It is an inbound flow whose client's probe reads its requests, so nothing will need their operations.
    pub is_read_elsewhere: bool,
    /// Sorted.
    pub read: Vec<Tag>,
}

pub const STAGES: usize = 6;

/// A fact can read only the nodes of earlier stages, so derivation ends.
pub fn stage(record: &Record) -> u8 {
    match record {
        Record::Host(_) | Record::Node(_) | Record::Namespace(_) | Record::Service(_) | Record::Controller(_) => 1,
        Record::Sandbox(_) | Record::Pod(_) => 2,
        Record::Container(_) => 3,
        Record::Process(_) => 4,
        _ => 5,
    }
}

pub struct Reader<'a> {
    facts: &'a Facts,
    /// Absent for a reader that only looks facts up.
    nodes: Option<&'a Drafts>,
    networks: &'a [(String, IpNet)],
    /// Of the fact that is being derived.
    stage: u8,
    derived: RefCell<Derived>,
}

impl<'a> Reader<'a> {
    pub fn new(facts: &'a Facts) -> Self {
        Self { facts, nodes: None, networks: &[], stage: 0, derived: RefCell::default() }
    }

    pub(super) fn deriving(facts: &'a Facts, nodes: &'a Drafts, networks: &'a [(String, IpNet)]) -> Self {
        let derived = Derived { read: Vec::with_capacity(32), ..Derived::default() };
        Self { facts, nodes: Some(nodes), networks, stage: 0, derived: derived.into() }
    }

    pub(super) fn derive(mut self, id: FactId) -> Derived {
        if let Some(fact) = self.facts.get(id) {
            self.stage = stage(fact.record());
            match fact.origin.host {
                Some(host) => self.derive_on_host(host, fact),
                None => self.derive_in_cluster(fact),
            }
        }
        let mut derived = self.derived.into_inner();
        derived.read.sort_unstable();
        derived.read.dedup();
        derived
    }

    fn derive_on_host(&self, host: NodeId, fact: &'a Fact) {
        match fact.record() {
            Record::Host(_) => self.probed_host(host, fact),
            Record::Sandbox(sandbox) => self.probed_pod(host, fact, &sandbox.uid, &sandbox.config_hash),
            Record::Pod(pod) => self.probed_pod(host, fact, pod.kubelet_uid(), &pod.config_hash),
            Record::Container(container) => self.container(host, fact, container),
            Record::Process(process) => self.process(host, fact, process),
            Record::Listener(listener) if listener.until_ms == 0 => self.attach_to_owner(host, fact, &listener.owner),
            Record::FailedLookup(lookup) => self.failed_lookup(host, fact, lookup),
            Record::Flow(flow) => self.flow(host, fact, flow),
            Record::Translation(it) if it.client != it.client_translated => self.link(self.translated(host, fact, it)),
            _ => {}
        }
    }

    fn derive_in_cluster(&self, fact: &'a Fact) {
        match fact.record() {
            Record::Node(node) => self.unprobed_host(fact, node),
            Record::Pod(pod) => self.unprobed_pod(fact, pod),
            Record::Namespace(namespace) => self.namespace(fact, namespace),
            Record::Service(service) => self.service(fact, service),
            Record::Controller(controller) => self.controller(fact, controller),
            Record::Event(event) => self.event(fact, event),
            _ => {}
        }
    }

    pub fn filed(&self, topic: Topic<'_>) -> &'a [Fact] {
        let digest = topic.digest();
        self.derived.borrow_mut().read.push(digest as Tag);
        self.facts.filed_under(digest)
    }

    /// The records of one type under a topic, as in `records(topic, Record::as_pod)`.
    pub fn records<T: 'a>(
        &self,
        topic: Topic<'_>,
        pick: fn(&Record) -> Option<&T>,
    ) -> impl DoubleEndedIterator<Item = (&'a Fact, &'a T)> + Clone + use<'a, T> {
        self.filed(topic).iter().filter_map(move |fact| Some((fact, pick(fact.record())?)))
    }

    /// A node that a fact of an earlier stage derives, if it exists.
    fn end(&self, id: NodeId) -> Option<End> {
        self.depend_on(Topic::Place(id));
        self.nodes?.best(id).filter(|node| node.stage < self.stage).map(|node| End { id, place: node.place.clone() })
    }

    fn depend_on(&self, topic: Topic<'_>) {
        self.derived.borrow_mut().read.push(topic.digest() as Tag);
    }

    fn draft(&self, node: Node) -> End {
        let end = End { id: node.id, place: node.place.clone() };
        self.derived.borrow_mut().nodes.push(Node { stage: self.stage, ..node });
        end
    }

    fn link(&self, link: Link) {
        let link = self.finished(link);
        self.derived.borrow_mut().links.extend(link);
    }

    /// With its purposes, and whether it crosses zones. Absent if no leg has ends.
    fn finished(&self, mut link: Link) -> Option<Link> {
        self.hold_back_unknown_ends(&mut link);
        for leg in &mut link.legs {
            leg.purpose = self.purpose(&link.flow.origin, link.flow.record().as_flow(), leg);
            leg.crosses_zones = leg.ends.as_ref().and_then(|ends| self.crosses_zones(ends));
        }
        let has_ends = link.ends().next().is_some();
        has_ends.then_some(link)
    }

    fn attach(&self, node: NodeId) {
        self.derived.borrow_mut().attached_to.push(node);
    }
}
