//! Turns a series of snapshots into the steps of one segment.

use std::hash::BuildHasher;

use foldhash::HashMap;
use heddle_model::{Endpoint, Kind, NodeId};

use super::codec::{encode_edge, encode_node, id_bytes};
use super::format::{Put, Reporter, Reporters, Step, TRAFFIC_COLUMNS, Table, USAGE_COLUMNS};
use crate::graph::{Counts, Fact, Node, Snapshot};
use crate::schema::{Condition, Evidence, Finding};

/// How often all figures are stored.
pub const FIGURES_EVERY_MS: i64 = 300_000;
const ACCRUE_EVERY_MS: i64 = 10_000;
/// A slice this old has ended, and has arrived.
const SLICE_SETTLED_MS: i64 = 15_000;

#[derive(Default)]
pub struct Steps {
    previous: Snapshot,
    nodes: HashMap<NodeId, StoredNode>,
    edges: HashMap<EdgeKey, StoredEdge>,
    next_node: u32,
    next_edge: u32,
    present: Vec<Reporter>,
    absent: Vec<Reporter>,
    figures_ms: i64,
    /// Slices that began before this have been accrued.
    accrued_ms: i64,
    started: bool,
}

struct StoredNode {
    serial: u32,
    digest: u64,
    usage: Option<[u64; USAGE_COLUMNS]>,
}

/// All that a stored edge's body depends on. Records go by their address, which [`StoredEdge`] pins.
#[derive(PartialEq, Eq, Hash)]
struct EdgeKey {
    records: [usize; 2],
    ends: [NodeId; 2],
    via: Option<NodeId>,
    server: Endpoint,
    evidence: Evidence,
    stale: bool,
    relayed: bool,
}

struct StoredEdge {
    serial: u32,
    _pinned: (Fact, Option<Fact>),
    /// This tick's figures; absent once it has ended.
    recent: Option<Counts>,
    written: Option<Counts>,
    accrued: Counts,
}

impl Steps {
    /// For the segment that follows on from this one, so that no slice is counted in both.
    pub fn successor(&self) -> Self {
        Self { accrued_ms: self.accrued_ms, ..Self::default() }
    }

    /// With `closing`, all figures are stored, as the segment ends here.
    pub fn next(&mut self, graph: &Snapshot, (present, absent): (Vec<Reporter>, Vec<Reporter>), closing: bool) -> Step {
        let first = !std::mem::replace(&mut self.started, true);
        let all_figures = first || closing || graph.at_ms - self.figures_ms >= FIGURES_EVERY_MS;
        if all_figures {
            self.figures_ms = graph.at_ms;
        }
        let mut step = Step::default();
        self.note_nodes(graph, all_figures, &mut step);
        self.note_edges(graph, all_figures, &mut step);
        // Evidence holds ages and counts that change each second, so it goes with the figures.
        let gist = |it: &'_ Finding| (it.id.clone(), it.severity, it.nodes.clone());
        let (findings, before) = (graph.findings(), self.previous.findings());
        if all_figures || !findings.findings.iter().map(gist).eq(before.findings.iter().map(gist)) {
            step.findings = serde_json::to_vec(&findings).ok().map(Into::into);
        }
        let renewed = |held: &mut Vec<Reporter>, list: Vec<Reporter>| {
            (*held != list).then(|| {
                held.clone_from(&list);
                Reporters { list }
            })
        };
        (step.present, step.absent) = (renewed(&mut self.present, present), renewed(&mut self.absent, absent));
        if first {
            step.changes = 0;
        }
        self.previous = graph.clone();
        step
    }

    fn note_nodes(&mut self, graph: &Snapshot, all_figures: bool, step: &mut Step) {
        let mut touched = graph.changed_since(&self.previous);
        for &id in &touched {
            let (old, new) = (self.previous.node(id), graph.node(id));
            let notable = id.kind() != Kind::Process && !old.or(new).is_some_and(|node| node.transient);
            step.changes += u32::from(notable && old.map(|node| &node.state) != new.map(|node| &node.state));
            let Some(node) = new else {
                step.removed_nodes.extend(self.nodes.remove(&id).map(|stored| stored.serial));
                continue;
            };
            let body = encode_node(graph, node);
            let digest = foldhash::quality::FixedState::default().hash_one(&body);
            let stored = self.nodes.entry(id).or_insert_with(|| {
                self.next_node += 1;
                StoredNode { serial: self.next_node, digest: !digest, usage: None }
            });
            if std::mem::replace(&mut stored.digest, digest) != digest {
                step.nodes.push(Put {
                    serial: stored.serial,
                    body,
                    id: id_bytes(id),
                    well: node.state.condition == Condition::Ok,
                });
            }
        }
        if all_figures {
            touched = self.nodes.keys().copied().collect();
        }
        let rows = touched.into_iter().filter_map(|id| {
            let (stored, usage) = (self.nodes.get_mut(&id)?, own_usage(graph.node(id)?)?);
            (stored.usage.replace(usage) != Some(usage)).then_some((stored.serial, usage))
        });
        step.usage = Table::of(rows.collect());
    }

    fn note_edges(&mut self, graph: &Snapshot, all_figures: bool, step: &mut Step) {
        let settled_ms = graph.at_ms - SLICE_SETTLED_MS;
        let accruing = (settled_ms - self.accrued_ms >= ACCRUE_EVERY_MS)
            .then(|| std::mem::replace(&mut self.accrued_ms, settled_ms)..settled_ms);
        for link in graph.links() {
            let translation = link.hop.as_ref().map(|hop| &hop.translation);
            for (leg, ends, counts) in link.active_legs() {
                let key = EdgeKey {
                    records: [Some(&link.flow), translation]
                        .map(|fact| fact.map_or(0, |fact| std::sync::Arc::as_ptr(&fact.stored).addr())),
                    ends: [ends.0.id, ends.1.id],
                    via: link.via.as_ref().map(|via| via.service),
                    server: leg.server,
                    evidence: leg.evidence,
                    stale: link.flow.origin.stale,
                    relayed: leg.relayed,
                };
                let stored = self.edges.entry(key).or_insert_with(|| {
                    self.next_edge += 1;
                    step.edges.push(Put {
                        serial: self.next_edge,
                        body: encode_edge(link, leg, ends),
                        ..Put::default()
                    });
                    let _pinned = (link.flow.clone(), translation.cloned());
                    StoredEdge {
                        serial: self.next_edge,
                        _pinned,
                        recent: None,
                        written: None,
                        accrued: Counts::default(),
                    }
                });
                stored.recent.get_or_insert_default().add(&counts);
                if let Some(span) = &accruing {
                    link.series(leg)
                        .iter()
                        .filter(|(at, _)| span.contains(at))
                        .for_each(|(_, part)| stored.accrued.add(part));
                }
            }
        }
        let mut rows = Vec::new();
        self.edges.retain(|_, edge| {
            let recent = edge.recent.take();
            // An edge's state follows from these, so a change in them cannot wait.
            let signs = |counts: Option<Counts>| counts.map(|it| (it.failed() > 0, it.connections().max(it.open) > 0));
            let moved = recent != edge.written || edge.accrued != Counts::default();
            if signs(recent) != signs(edge.written) || all_figures && moved {
                edge.written = recent.or(edge.written);
                rows.push((
                    edge.serial,
                    traffic_row(&edge.written.unwrap_or_default(), &std::mem::take(&mut edge.accrued)),
                ));
            }
            step.removed_edges.extend(recent.is_none().then_some(edge.serial));
            recent.is_some()
        });
        step.removed_edges.sort_unstable();
        step.traffic = Table::of(rows);
    }
}

fn own_usage(node: &Node) -> Option<[u64; USAGE_COLUMNS]> {
    let measured = matches!(node.id.kind(), Kind::Process | Kind::Container | Kind::Host);
    node.facts.first().filter(|_| measured)?.usage().map(|usage| [usage.cpu.into(), usage.memory_bytes >> 10])
}

fn traffic_row(recent: &Counts, accrued: &Counts) -> [u64; TRAFFIC_COLUMNS] {
    let events =
        |it: &Counts| [it.opened, it.refused, it.timed_out, it.bytes_to_server, it.bytes_to_client, it.retransmits];
    let mut values = events(recent)
        .into_iter()
        .chain([recent.open, recent.open_from_before, recent.rtt_us().unwrap_or(0)])
        .chain(events(accrued));
    std::array::from_fn(|_| values.next().unwrap_or(0))
}
