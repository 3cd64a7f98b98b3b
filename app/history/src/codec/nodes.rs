//! The stored form of a node.

use anyhow::Result;
use bytes::Bytes;
use heddle_graph::{Fact, Members, MeterId, Node, Snapshot, State, Summary};
use heddle_model::report::{Backend, EndpointSlice, Listener, Meta, Owner, Pod, PodContainer, Sandbox};
use heddle_model::wire::Entry;
use heddle_model::{Hello, Kind, NodeId, Record};
use heddle_schema::{Condition, PodIdentity};
use prost::Message;

use super::{Decoder, SEVERITIES, encode_place, entry, number, numbered, origin};
use crate::format;

const CONDITIONS: [Condition; 4] = [Condition::Ok, Condition::Stopped, Condition::Pending, Condition::Failing];

pub fn encode_node(graph: &Snapshot, node: &Node) -> Bytes {
    let (kind, place) = (node.id.kind(), &node.place);
    // Left out: what another node's entry holds already, and all but the addresses of a pod's further accounts.
    let mut described = false;
    let facts = node.facts.iter().filter_map(|fact| match fact.record() {
        Record::Container(_) if kind != Kind::Container => None,
        Record::Pod(_) | Record::Sandbox(_) if kind != Kind::Pod => None,
        Record::Pod(_) | Record::Sandbox(_) if std::mem::replace(&mut described, true) => {
            let addresses = fact.record().addresses().collect();
            Some(Sandbox { ready: true, addresses, ..Sandbox::default() }.into())
        }
        // Another account may show labels that this one masks.
        Record::Pod(pod) if *pod.meta.labels != *node.labels() => {
            let mut pod = pod.clone();
            pod.meta.labels = node.labels().clone().into();
            Some(Record::Pod(pod))
        }
        Record::EndpointSlice(slice) => {
            // A policy needs the ports, and the addresses of backends that are no pods.
            let backends = slice.backends.iter().map(|it| {
                if it.pod_uid.is_empty() { it.clone() } else { Backend { ready: it.ready, ..Backend::default() } }
            });
            let (backends, ports) = (backends.collect(), slice.ports.clone());
            Some(EndpointSlice { backends, ports, ..EndpointSlice::default() }.into())
        }
        other => Some(other.clone()),
    });
    let attached = graph.attached(node.id).filter_map(|fact| match fact.record() {
        Record::Listener(it) => {
            let owner = Owner { program: it.owner.program.clone(), ..Owner::default() };
            Some(Listener { owner, from_ms: 0, ..**it }.into())
        }
        Record::Event(_) => Some(fact.record().clone()),
        _ => None,
    });
    let mut attached: Vec<Record> = attached.collect();
    attached.sort_unstable();
    let hello = node.facts.first().filter(|_| kind == Kind::Host).map(|fact| &fact.origin.hello);
    let pod = node.pod.as_deref().cloned();
    let stored = format::Node {
        name: node.name.clone(),
        subkind: node.subkind.to_string(),
        state: node.state.word.to_owned(),
        reason: node.state.reason.clone(),
        condition: number(&CONDITIONS, node.state.condition),
        unprobed: node.unprobed,
        transient: node.transient,
        pod: pod.map(|PodIdentity { node, uid, config_hash, mirror_uid }| format::PodIdentity {
            node,
            uid,
            config_hash,
            mirror_uid,
        }),
        restarts: node.restarts,
        resources: node.resources,
        facts: facts.map(entry).collect(),
        attached: attached.into_iter().map(entry).collect(),
        hello: hello.map(|hello| Hello {
            machine: hello.machine.clone(),
            version: hello.version.clone(),
            started_ms: hello.started_ms,
            ..Hello::default()
        }),
    };
    [encode_place(place), stored.encode_to_vec()].concat().into()
}

/// All that a policy can ask of a pod, which its replicas share.
pub fn encode_template(pod: &Node) -> Bytes {
    let labels = pod.labels().clone().into();
    let ports = |it: &PodContainer| PodContainer {
        role: it.role,
        ports: it.ports.clone(),
        port_names: it.port_names.clone(),
        ..PodContainer::default()
    };
    let record = match pod.facts.iter().find_map(|fact| fact.record().as_pod()) {
        Some(spec) => {
            let containers = spec.containers.iter().map(|it| ports(it).into()).collect();
            Pod { meta: Meta { labels, ..Meta::default() }, containers, ..Pod::default() }.into()
        }
        None => Sandbox { labels, ..Sandbox::default() }.into(),
    };
    let stored =
        format::Node { state: State::RUNNING.word.into(), facts: vec![entry(record)], ..format::Node::default() };
    [encode_place(&pod.place.rolled_up()), stored.encode_to_vec()].concat().into()
}

pub fn encode_summary(graph: &Snapshot, id: NodeId, serial: u32) -> format::Summary {
    let Members { all, ok, pending, failing, stale, system, pods, fault } = graph.member_states(id);
    let severity = graph.severity(id).map(|severity| number(&SEVERITIES, severity));
    format::Summary { serial, members: vec![all, ok, pending, failing, stale, system, pods], fault, severity }
}

pub fn summary_of(stored: format::Summary) -> Summary {
    let [all, ok, pending, failing, stale, system, pods] =
        std::array::from_fn(|it| stored.members.get(it).copied().unwrap_or(0));
    let members = Members { all, ok, pending, failing, stale, system, pods, fault: stored.fault };
    Summary { members, usage: None, severity: stored.severity.map(|number| numbered(&SEVERITIES, number)) }
}

impl Decoder {
    /// The node, and what is attached to it. `meter` is that of its first fact.
    pub fn node(&mut self, id: NodeId, body: Bytes, meter: MeterId) -> Result<(Node, Vec<Fact>)> {
        let (place, it) = (self.place(body.clone())?, format::Node::decode(body)?);
        let origin = match it.hello {
            Some(hello) => origin(hello, place.host, place.stale),
            None => self.origin(place.host, place.stale),
        };
        let facts = |entries: Vec<Entry>, first: MeterId| -> Vec<_> {
            let meters = [first].into_iter().chain(std::iter::repeat(MeterId::NONE));
            let records = entries.into_iter().filter_map(|entry| entry.record);
            records.zip(meters).map(|(record, meter)| Fact::new(origin.clone(), record, meter)).collect()
        };
        let state =
            State { word: State::word(&it.state), condition: numbered(&CONDITIONS, it.condition), reason: it.reason };
        let pod = it.pod.map(|format::PodIdentity { node, uid, config_hash, mirror_uid }| PodIdentity {
            node,
            uid,
            config_hash,
            mirror_uid,
        });
        let node = Node {
            unprobed: it.unprobed,
            transient: it.transient,
            pod: pod.map(Box::new),
            restarts: it.restarts,
            resources: it.resources,
            ..Node::new(id, it.name, place, state).of_subkind(it.subkind)
        };
        Ok((node.described_by(&facts(it.facts, meter)), facts(it.attached, MeterId::NONE)))
    }
}
