//! Gathers what a selection needs from one segment after another, and makes the snapshot.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;

use anyhow::{Result, ensure};
use bytes::Bytes;
use foldhash::{HashMap, HashSet};
use heddle_graph::{self as graph, Place, Recalled, Selection, Snapshot};
use heddle_model::{Kind, NodeId};
use heddle_schema::grounds::Diagnosis;
use heddle_schema::{Detail, Finding, FindingList};

use super::aliases::Aliases;
use super::edges::{Edges, Steps};
use super::lapses::Lapses;
use super::nodes::{Nodes, Presence, Times};
use super::tables::Tables;
use crate::codec::Decoder;
use crate::part::{Layer, Partitions, SHARED, Stream};
use crate::segment::Reader;

pub struct Gathering<'a> {
    selection: &'a Selection,
    pub edges: Edges,
    nodes: Nodes,
    /// All at or around the ends of the edges, once those have been read.
    ends: HashSet<NodeId>,
    lapses: Lapses,
    /// The last tick that is shown, and how things stood then.
    at_ms: i64,
    counts: Vec<u64>,
    last_findings: Bytes,
    /// Each of a window's findings, as it last was.
    findings: BTreeMap<String, Finding>,
    /// The same for its incidents, each as it was at its widest.
    diagnoses: BTreeMap<String, Diagnosis>,
    aliases: HashMap<NodeId, NodeId>,
    pod_addresses: Vec<IpAddr>,
    /// The least that any segment still has.
    pub detail: Detail,
}

impl<'a> Gathering<'a> {
    pub fn new(selection: &'a Selection, since_ms: Option<i64>, series_step_ms: Option<i64>) -> Self {
        let (nodes, ends, counts, last_findings, findings, aliases, pod_addresses) = Default::default();
        let edges = Edges::new(since_ms.is_none(), selection, series_step_ms);
        let (lapses, detail) = (Lapses::since(since_ms.unwrap_or(i64::MAX)), Detail::Processes);
        Self {
            selection,
            edges,
            nodes,
            ends,
            lapses,
            at_ms: 0,
            counts,
            last_findings,
            findings,
            diagnoses: BTreeMap::new(),
            aliases,
            pod_addresses,
            detail,
        }
    }

    pub fn size(&self) -> usize {
        self.nodes.0.len() + self.edges.len()
    }

    fn partitions(&self, all: Partitions) -> Vec<u8> {
        let chosen = self.selection.namespaces.iter().map(|name| all.of_namespace(name));
        let mut partitions: Vec<_> =
            chosen.chain((1..=all.0 as u8).filter(|_| self.selection.namespaces.is_empty())).chain([SHARED]).collect();
        partitions.sort_unstable();
        partitions.dedup();
        partitions
    }

    pub fn read_edges(&mut self, reader: &mut Reader, detail: Detail, times: &Times, steps: &Steps) -> Result<()> {
        let layer = match self.selection.edges {
            graph::Edges::None => return Ok(()),
            graph::Edges::Flows if detail >= Detail::Pods => Layer::Flows,
            graph::Edges::Flows | graph::Edges::Routes => Layer::Routes,
        };
        let all = self.partitions(reader.partitions());
        let has_skipped = layer == Layer::Flows && all.len() <= reader.partitions().0 as usize;
        let others = has_skipped.then(|| self.edges.partitions_of_callers(reader, &all, times)).transpose()?;
        let mut partitions = all.iter().chain(others.iter().flatten());
        partitions.try_for_each(|partition| self.edges.read(reader, layer, *partition, &all, times, steps))
    }

    /// Comes between all segments' edges and their nodes.
    pub fn settle_edges(&mut self) -> Result<()> {
        self.edges.settle().map(|ends| self.ends = ends)
    }

    pub fn read_nodes(&mut self, reader: &mut Reader, detail: Detail, times: &Times) -> Result<()> {
        self.detail = self.detail.min(detail);
        self.read_overview(reader, times)?;
        let hosts = Stream::Nodes(Detail::Workloads).at(SHARED);
        self.nodes.read(reader, hosts, times, |_, _| true)?;
        if self.selection.for_policies {
            self.nodes.read(reader, Stream::Templates.at(SHARED), times, |_, _| true)?;
        }
        if self.selection.lapses {
            let read = reader.each_tick(hosts, ..=*times.shown.end(), |tick| self.lapses.note(&tick));
            self.lapses.end_segment(reader.last_ms.min(*times.shown.end()));
            read?;
        }
        let (around, mut decoder) = (self.selection.around, Decoder::default());
        let finer = [Detail::Pods, Detail::Processes].into_iter().filter(|it| *it <= self.selection.nodes.min(detail));
        let parts = finer.flat_map(|detail| {
            self.partitions(reader.partitions()).into_iter().map(move |it| Stream::Nodes(detail).at(it))
        });
        for part in Vec::from_iter(parts) {
            self.nodes.read(reader, part, times, |id, body| {
                let Some(around) = around.filter(|around| *around != id && !self.ends.contains(&id)) else {
                    return true;
                };
                // An image is small, and any container may name it. A node's own parents must be there too.
                let is_inside = |place: Place| {
                    place.ids().any(|it| {
                        it == around
                            || it.kind() == Kind::Pod && id.kind() == Kind::Container && self.ends.contains(&it)
                    })
                };
                id.kind() == Kind::Image
                    || id.kind() > around.kind()
                    || decoder.place(body.clone()).is_ok_and(is_inside)
            })?;
        }
        Ok(())
    }

    fn read_overview(&mut self, reader: &mut Reader, times: &Times) -> Result<()> {
        let mut in_force = None;
        reader.each_tick(Stream::Overview.at(SHARED), ..=times.read_until_ms, |tick| {
            let overview = tick.overview.unwrap_or_default();
            for pair in overview.aliases.chunks_exact(2) {
                self.aliases.insert(NodeId::from_bytes(&pair[0])?, NodeId::from_bytes(&pair[1])?);
            }
            self.pod_addresses.extend(overview.pod_addresses.iter().map(|ip| ip.addr()));
            if tick.at_ms <= *times.shown.end() {
                self.at_ms = tick.at_ms;
                self.counts = Some(overview.counts)
                    .filter(|it| !it.is_empty())
                    .unwrap_or_else(|| std::mem::take(&mut self.counts));
                let replaced = overview.findings.and_then(|json| in_force.replace((tick.at_ms, json)));
                replaced.filter(|_| tick.at_ms > *times.shown.start()).map(|it| self.note_findings(it)).transpose()?;
            }
            Ok(())
        })?;
        in_force.map_or(Ok(()), |it| self.note_findings(it))
    }

    /// Takes a list with the time from which it was in force.
    fn note_findings(&mut self, (from_ms, json): (i64, Bytes)) -> Result<()> {
        if !self.edges.is_moment && json != self.last_findings {
            let list: FindingList = serde_json::from_slice(&json)?;
            list.ended.into_iter().for_each(|it| _ = self.findings.entry(it.id.clone()).or_insert(it));
            // Those that go on are replaced just below.
            self.findings.values_mut().for_each(|it| _ = it.until.get_or_insert(heddle_schema::Time::from_ms(from_ms)));
            self.findings.extend(list.findings.into_iter().map(|it| (it.id.clone(), it)));
            for diagnosis in list.diagnoses {
                if self.diagnoses.get(&diagnosis.id).is_none_or(|it| it.symptoms.len() <= diagnosis.symptoms.len()) {
                    self.diagnoses.insert(diagnosis.id.clone(), diagnosis);
                }
            }
        }
        self.last_findings = json;
        Ok(())
    }

    pub fn into_snapshot(mut self, mut past: Recalled) -> Result<Snapshot> {
        ensure!(!self.last_findings.is_empty(), "it holds no map");
        let mut findings: FindingList = serde_json::from_slice(&self.last_findings)?;
        let mut aliases = Aliases::default();
        if !self.edges.is_moment {
            aliases = Aliases::merge(&mut self.nodes, self.aliases)?;
            findings = FindingList {
                findings: self.findings.into_values().collect(),
                doubts: findings.doubts,
                diagnoses: self.diagnoses.into_values().collect(),
                ..FindingList::default()
            };
            findings.findings.iter_mut().flat_map(|it| &mut it.nodes).for_each(|id| id.0 = aliases.of(id.0));
            findings.findings.sort_by_key(|it| (it.until.is_some(), std::cmp::Reverse(it.severity)));
        }
        self.nodes.0.retain(|id, held| held.presence != Presence::Later || self.ends.contains(id));
        let is_moment = self.edges.is_moment;
        let (mut graph, mut tables) = (Snapshot::default(), Tables::default());
        graph.at_ms = self.at_ms;
        let counts_at_end = self.nodes.add_to(&mut graph, &aliases, &mut tables)?;
        let Selection { namespaces, nodes, .. } = self.selection;
        let has_pods = !namespaces.is_empty() && *nodes >= Detail::Pods && self.detail >= Detail::Pods;
        let is_elsewhere =
            |place: &Place| place.namespace_name.as_deref().is_some_and(|name| !namespaces.iter().any(|it| it == name));
        self.edges.add_to(&mut graph, &aliases, &mut tables, |place| {
            has_pods && place.pod.is_some() && is_elsewhere(place)
        })?;
        graph.set_meters(tables.into_meters());
        let is_held = |kind| self.detail >= if kind == Kind::Process { Detail::Processes } else { Detail::Pods };
        if has_pods || is_moment {
            for (kind, count) in Kind::ALL.into_iter().zip(self.counts).filter(|(kind, _)| is_held(*kind)) {
                graph.count_unread(kind, (count as usize).saturating_sub(counts_at_end[kind as usize]));
            }
        }
        graph.set_findings(findings);
        graph.lapses = self.lapses.into_list(&aliases).into();
        let of_family = |v4| self.pod_addresses.iter().copied().filter(move |ip| ip.is_ipv4() == v4);
        past.pod_addresses =
            [true, false].into_iter().filter_map(|v4| Some(of_family(v4).min()?..=of_family(v4).max()?)).collect();
        past.covered.detail = Some(self.detail).filter(|detail| *detail < self.selection.detail());
        past.lacks_callers = self.selection.around.is_some();
        graph.past = Some(Arc::new(past));
        Ok(graph)
    }
}
