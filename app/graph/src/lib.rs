//! The graph as readers see it.
//!
//! A [`Snapshot`] is the whole map at one moment, and never changes. It holds [`Node`]s, each with its [`Place`] and
//! the [`Fact`]s that describe it, and [`Link`]s, each of which joins one reported flow to its two [`End`]s. A link is
//! not an edge: views make edges by adding up the [`Leg`]s of links, and a leg's sum is its [`Totals`].
//!
//! Readings are kept apart from structure, in the [`Meters`] of each probe. [`Rollups`] keeps their sums
//! for each [`Route`], which is a leg with its pods replaced by their templates.
//!
//! Requests are counters like any other, with [`Operations`] and [`Times`] behind them.
//!
//! This crate does not know how reports become nodes and links, nor how a snapshot is shown or stored.

mod column;
mod earlier_traffic;
mod fact;
mod lapse;
mod link;
mod links;
mod members;
mod meters;
mod multiset;
mod node;
mod requests;
mod restrict;
mod rollups;
pub mod roster;
mod route;
mod scope;
mod selection;
mod stamps;
mod stand_ins;
mod totals;
mod traffic;
mod traffic_row;
mod troubles;

use std::net::IpAddr;
use std::ops::RangeInclusive;
use std::sync::Arc;

use heddle_model::report::Usage;
use heddle_model::{Kind, NodeId};
use imbl::ordmap::DiffItem;
use imbl::{OrdMap, OrdSet};

pub use column::Column;
pub use earlier_traffic::EarlierTraffic;
pub use fact::{Fact, FactId, Origin, Stored};
pub use lapse::{Lapse, LapseCause};
pub use link::{Addresses, End, Hop, Leg, Link, Via};
pub use links::FlowChange;
pub use members::{FETCHED_AT_ONCE, Members, Summary, has_members};
pub use meters::{MeterId, Meters, Reading, UsageRow};
pub use multiset::Multiset;
pub use node::{ELSEWHERE_SUBKIND, Level, Node, Place, REMOVED, State, Zone};
pub use requests::{
    Borrowed, Carriers, Operation, Operations, PackedOperation, PackedOperations, PackedTimes, Protocols, SidecarFlows,
    Status as OperationStatus, Times, Verdicts,
};
pub use rollups::{Rollups, grown};
pub use route::Route;
pub use scope::Scope;
pub use selection::{Edges, Selection};
pub use stand_ins::{changed_ids, stand_ins};
pub use totals::{Seen, Signs, Totals};
pub use traffic::{CORRECTABLE_MS, FIRST_READING_MS};
pub use traffic_row::{SummedRequests, TrafficRow, WideSlice};
pub use troubles::Troubles;

use heddle_schema::{Covered, FindingList, Gap, Severity, Status, Time};

use crate::roster::{KnownProbe, Roster};
use links::LinkRows;
use stamps::Stamps;

/// Twice the longest time between two reviews.
const OVERDUE_MS: i64 = 10_000;
/// Of one cluster, in a live map's gaps. The finding `probe-silent` counts them all.
const MOST_SILENCES: usize = 20;

/// Cloning is cheap: the tables share all that has not changed.
#[derive(Clone, Default)]
pub struct Snapshot {
    /// Rises when structure, findings or the state of an edge change; metrics move without it.
    pub version: u64,
    stamps: Stamps,
    pub at_ms: i64,
    /// Set on the last map that an app had, while it is cut off or behind.
    pub stale: bool,
    /// If it is stale because reports wait to be read: for how long most have.
    pub late_ms: i64,
    /// Set if it was read from history.
    pub past: Option<Arc<Recalled>>,
    /// Set for a window of history, whose hosts are shown only as they last were.
    pub lapses: Arc<[Lapse]>,
    /// By kind, so that to find one of a few hosts does not search all the processes.
    nodes: [OrdMap<NodeId, Arc<Node>>; Kind::ALL.len()],
    counts: [usize; Kind::ALL.len()],
    /// (container, member), for the containers that [`Node::holders`] names.
    members: OrdMap<(NodeId, NodeId), Arc<Node>>,
    /// Only in the past.
    summaries: Arc<foldhash::HashMap<NodeId, Summary>>,
    /// By table.
    meters: Column<Arc<Meters>>,
    /// By the meter of the flow that they count.
    links: Column<LinkRows>,
    flow_count: usize,
    /// (anchor, flow), for the anchors of each link's ends.
    incident: OrdSet<(NodeId, MeterId)>,
    /// The flows that have failures, and those whose share of their traffic depends on that of others.
    failing: OrdSet<MeterId>,
    spread: OrdSet<MeterId>,
    /// Side by side, by the slots of [`Rollups`].
    routes: Column<Option<Arc<Route>>>,
    route_totals: Column<Totals>,
    route_times: Column<Arc<[u8]>>,
    /// By a flow's meter, the slot of its first leg. Nearly every flow has just one.
    first_slots: Column<Arc<Vec<u32>>>,
    has_rollups: bool,
    /// By table, the version at which the rollups last saw the [`Signs`] of one of its flows change.
    signs_versions: Column<u64>,
    /// By their meters, the flows that servers saw. Only an edge's evidence shows them.
    inbound: Column<Arc<Vec<Option<Arc<Stored>>>>>,
    /// Records that only details show: events and listeners.
    attached: OrdMap<(NodeId, FactId), Fact>,
    findings: Arc<FindingList>,
    severities: Arc<foldhash::HashMap<NodeId, Severity>>,
    status: Arc<Status>,
    speakers: Arc<[Speaker]>,
    /// Empty in the past, and for a caller who is limited to namespaces.
    roster: Arc<Roster>,
    /// Of a live map: the probes that are silent, or have not reported since the app started.
    silences: Arc<[Gap]>,
}

/// What a snapshot that was read from history says of itself.
#[derive(Clone, Default)]
pub struct Recalled {
    /// Where a window begins. A moment has none.
    pub since: Option<Time>,
    pub covered: Covered,
    pub gaps: Vec<Gap>,
    /// The length of the slices that its flows have, if they were read as a series.
    pub series_step_ms: Option<i64>,
    /// What the node that was asked for used, oldest first.
    pub usage: Vec<(i64, Usage)>,
    /// For policies, which see templates in place of pods: ranges that hold all the addresses that pods had.
    pub pod_addresses: Vec<RangeInclusive<IpAddr>>,
    /// Not all edges were read, so those that end at a node may not add up to what it served.
    pub lacks_callers: bool,
}

/// The probe that speaks for a host or a cluster.
pub struct Speaker {
    pub origin: Arc<Origin>,
    pub last_heard_ms: i64,
}

impl Snapshot {
    /// Marks a live map that is overdue, as while the engine derives a large cluster anew.
    pub fn seen_at(self, now_ms: i64) -> Self {
        Self { stale: self.stale || now_ms.saturating_sub(self.at_ms) > OVERDUE_MS, ..self }
    }

    /// As `version`, for the namespaces of these names. It may also move for others, but seldom does.
    pub fn version_in<'a>(&self, namespaces: impl IntoIterator<Item = &'a str>) -> u64 {
        self.stamps.of(namespaces)
    }

    pub fn node(&self, id: NodeId) -> Option<&Arc<Node>> {
        self.nodes[id.kind() as usize].get(&id)
    }

    pub fn nodes(&self, kind: Kind) -> impl Iterator<Item = &Arc<Node>> {
        self.nodes[kind as usize].values()
    }

    /// Leaves out the nodes that exist only for their edges.
    pub fn count(&self, kind: Kind) -> usize {
        self.counts[kind as usize]
    }

    pub fn members(&self, id: NodeId) -> impl Iterator<Item = &Arc<Node>> {
        let (first, last) = (NodeId::bounds(Kind::Process).0, NodeId::bounds(Kind::Group).1);
        self.members.range((id, first)..=(id, last)).map(|(_, member)| member)
    }

    pub fn members_of_kind(&self, id: NodeId, kind: Kind) -> impl Iterator<Item = (NodeId, &Arc<Node>)> {
        let (first, last) = NodeId::bounds(kind);
        self.members.range((id, first)..=(id, last)).map(|((_, id), member)| (*id, member))
    }

    #[inline]
    fn row(&self, meter: MeterId) -> &[u8] {
        self.meters.get(meter.table).map_or(&[], |table| table.row(meter.row))
    }

    /// The given nodes and everything in them, each once.
    pub fn with_descendants(&self, roots: impl IntoIterator<Item = NodeId>) -> Vec<&Arc<Node>> {
        self.descendants_down_to(roots, Kind::Process)
    }

    /// As [`Snapshot::with_descendants`], but it does not look inside nodes of this kind.
    pub fn descendants_down_to(&self, roots: impl IntoIterator<Item = NodeId>, leaf: Kind) -> Vec<&Arc<Node>> {
        let mut seen = foldhash::HashSet::default();
        let mut found: Vec<_> =
            roots.into_iter().filter(|id| seen.insert(*id)).filter_map(|id| self.node(id)).collect();
        let mut next = 0;
        while let Some(node) = found.get(next) {
            if ![Kind::Process, leaf].contains(&node.id.kind()) {
                found.extend(self.members(node.id).filter(|member| seen.insert(member.id)));
            }
            next += 1;
        }
        found
    }

    pub fn attached(&self, id: NodeId) -> impl Iterator<Item = &Fact> {
        self.attached.range((id, 0)..=(id, FactId::MAX)).map(|(_, fact)| fact)
    }

    pub fn findings(&self) -> FindingList {
        (*self.findings).clone()
    }

    pub fn findings_shared(&self) -> &Arc<FindingList> {
        &self.findings
    }

    /// The worst finding on a node or on anything in it.
    pub fn severity(&self, id: NodeId) -> Option<Severity> {
        self.severities.get(&id).copied().max(self.summary(id).and_then(|summary| summary.severity))
    }

    /// The nodes whose severity differs, in no order.
    pub fn severities_changed_since<'a>(&'a self, earlier: &'a Self) -> impl Iterator<Item = NodeId> + 'a {
        let (old, new) = (&earlier.severities, &self.severities);
        old.keys().chain(new.keys()).copied().filter(|id| old.get(id) != new.get(id))
    }

    pub fn speakers(&self) -> &Arc<[Speaker]> {
        &self.speakers
    }

    pub fn roster(&self) -> &Arc<Roster> {
        &self.roster
    }

    /// The node that stands for a probe's host. Once a silent probe's report is forgotten, that is its Node, if any.
    pub fn host_of(&self, probe: &KnownProbe) -> Option<NodeId> {
        let host = probe.host.as_ref()?;
        let unprobed = host.node.as_ref().map(|node| NodeId::unprobed_host(&probe.cluster, node));
        [Some(host.id.0), unprobed].into_iter().flatten().find(|id| self.node(*id).is_some())
    }

    /// What is not known of this moment or window, in one cluster or in all.
    pub fn gaps(&self, cluster: Option<&str>) -> Vec<Gap> {
        let all = self.past.as_ref().map_or(&*self.silences, |past| &past.gaps);
        all.iter().filter(|gap| gap.concerns(cluster)).cloned().collect()
    }

    /// The nodes that came, went, changed or had their listeners or events change, in time proportional to their number.
    pub fn changed_since(&self, earlier: &Self) -> Vec<NodeId> {
        let nodes = earlier.nodes.iter().zip(&self.nodes).flat_map(|(old, new)| old.diff(new));
        let attached = earlier.attached.diff(&self.attached).map(|item| key(item).0);
        let mut changed: Vec<_> = nodes.map(key).chain(attached).collect();
        changed.sort_unstable();
        changed.dedup();
        changed
    }

    /// Enough to be the earlier one in [`Snapshot::changed_since`]. To keep it holds on to no readings.
    pub fn with_nodes_alone(&self) -> Self {
        Self { nodes: self.nodes.clone(), attached: self.attached.clone(), ..Self::default() }
    }

    pub fn status(&self) -> Status {
        (*self.status).clone()
    }
}

fn key<'a, K: Copy, V>(item: DiffItem<'a, 'a, K, V>) -> K {
    let (DiffItem::Add(key, _) | DiffItem::Update { new: (key, _), .. } | DiffItem::Remove(key, _)) = item;
    *key
}

/// For the engine and for history, which make snapshots.
impl Snapshot {
    pub fn set_node(&mut self, id: NodeId, node: Option<Arc<Node>>) {
        self.version += 1;
        let old = match &node {
            Some(node) => self.nodes[id.kind() as usize].insert(id, node.clone()),
            None => self.nodes[id.kind() as usize].remove(&id),
        };
        let counted = |node: &Option<Arc<Node>>| usize::from(node.as_ref().is_some_and(|node| !node.transient));
        self.counts[id.kind() as usize] += counted(&node);
        self.counts[id.kind() as usize] -= counted(&old);
        old.iter().chain(&node).for_each(|node| self.stamps.bump(&node.place));
        if let Some(old) = old.filter(|old| node.as_ref().is_none_or(|new| new.place != old.place)) {
            old.holders().for_each(|holder| drop(self.members.remove(&(holder, id))));
        }
        if let Some(node) = node {
            self.members.extend(node.holders().map(|holder| ((holder, id), node.clone())));
        }
    }

    /// For nodes that history holds, and did not read because nobody asked for them.
    pub fn count_unread(&mut self, kind: Kind, count: usize) {
        self.counts[kind as usize] += count;
    }

    pub fn set_meters(&mut self, meters: Column<Arc<Meters>>) {
        self.meters = meters;
    }

    pub fn set_summaries(&mut self, summaries: foldhash::HashMap<NodeId, Summary>) {
        self.summaries = Arc::new(summaries);
    }

    pub fn attach(&mut self, node: NodeId, id: FactId, fact: Option<Fact>) {
        match fact {
            Some(fact) => self.attached.insert((node, id), fact),
            None => self.attached.remove(&(node, id)),
        };
    }

    pub fn set_findings(&mut self, findings: FindingList) {
        let mut severities = foldhash::HashMap::default();
        for finding in &findings.findings {
            for node in finding.nodes.iter().filter_map(|id| self.node(id.0)) {
                // One host's or workload's trouble says nothing about the image that it runs.
                for id in node.parents().filter(|id| id.kind() != Kind::Image).chain([node.id]) {
                    let worst = severities.entry(id).or_insert(finding.severity);
                    *worst = finding.severity.max(*worst);
                }
            }
        }
        let (old, new) = (&*self.severities, &severities);
        for id in old.keys().chain(new.keys()).filter(|id| old.get(id) != new.get(id)) {
            self.version += 1;
            self.nodes[id.kind() as usize].get(id).into_iter().for_each(|node| self.stamps.bump(&node.place));
        }
        (self.findings, self.severities) = (Arc::new(findings), Arc::new(severities));
    }

    pub fn set_speakers(&mut self, speakers: Arc<[Speaker]>) {
        self.speakers = speakers;
    }

    pub fn set_roster(&mut self, roster: Roster) {
        let mut silent: Vec<_> = roster.silent().chain(roster.awaited()).collect();
        // Each cluster keeps some however many there are, so that none seems whole.
        silent.sort_by_key(|probe| (&probe.cluster, probe.host.is_some(), &probe.name));
        let listed = silent.chunk_by(|a, b| a.cluster == b.cluster).flat_map(|all| all.iter().take(MOST_SILENCES));
        self.silences = listed.map(|probe| probe.gap(self.at_ms)).collect();
        self.roster = Arc::new(roster);
    }

    pub fn set_status(&mut self, status: Status) {
        self.status = Arc::new(status);
    }
}
