//! A snapshot's links: by flow, by the nodes at their ends, and by what changed.

use std::hint::black_box;
use std::ops::Range;
use std::sync::Arc;

use foldhash::HashSet;
use heddle_model::report::Flow;
use heddle_model::{Kind, NodeId};
use smallvec::SmallVec;

use crate::rollups::grown;
use crate::{End, Fact, Link, MeterId, Meters, PackedTimes, Route, Snapshot, Stored, Totals};

/// By row, the links of one table's flows.
pub(crate) type LinkRows = Arc<Vec<Option<Arc<[Link]>>>>;

/// A flow that differs between two snapshots.
pub struct FlowChange<'a> {
    pub flow: MeterId,
    pub old: &'a [Link],
    pub new: &'a [Link],
    /// If not, `old` and `new` are the same, and only their traffic differs. If so, they may be of different flows.
    pub relinked: bool,
}

/// Brings what leads from links to their readings into the processor's cache, as [`Snapshot::fetch_meters`] does.
fn fetch<'a>(links: impl Iterator<Item = &'a Link> + Clone) {
    links.clone().for_each(|link| _ = black_box((link.protocol, link.is_plain(), Arc::as_ptr(&link.flow.stored))));
    links.for_each(|link| _ = black_box(link.flow.meter()));
}

impl Snapshot {
    /// Each flow, translation or failed lookup that has links.
    pub fn flows(&self) -> impl Iterator<Item = (MeterId, &[Link])> {
        self.tables().flat_map(|table| self.flows_of(table))
    }

    /// Those of one probe.
    pub fn flows_of(&self, table: u32) -> impl Iterator<Item = (MeterId, &[Link])> + Clone {
        let rows = self.links.get(table).map_or(&[][..], |rows| rows);
        (0..).zip(rows).filter_map(move |(row, links)| Some((MeterId { table, row }, links.as_deref()?)))
    }

    /// Brings one probe's links and the start of their readings into the processor's cache.
    pub fn fetch_flows_of(&self, table: u32) {
        fetch(self.flows_of(table).flat_map(|(_, links)| links));
        self.meters.get(table).inspect(|meters| meters.fetch(self.flows_of(table).map(|(flow, _)| flow.row)));
    }

    pub fn flow_count(&self) -> usize {
        self.flow_count
    }

    /// Those of connections, and not of failed lookups.
    pub fn links(&self) -> impl Iterator<Item = &Link> {
        self.flows().flat_map(|(_, links)| links).filter(|link| link.failed_lookup().is_none())
    }

    /// The links that one flow gave rise to.
    #[inline]
    pub fn links_of(&self, flow: MeterId) -> &[Link] {
        self.links.get(flow.table).and_then(|rows| rows.get(flow.row as usize)?.as_deref()).unwrap_or_default()
    }

    /// The links of connections of which some failed in the last minute.
    pub fn failing_links(&self) -> impl Iterator<Item = &Link> {
        self.failing.iter().flat_map(|flow| self.links_of(*flow)).filter(|link| link.failed_lookup().is_none())
    }

    /// The links of connections with an end at or inside one of these nodes, each once.
    pub fn links_in(&self, nodes: impl IntoIterator<Item = NodeId>) -> impl Iterator<Item = &Link> {
        self.all_in(nodes).filter(|link| link.failed_lookup().is_none())
    }

    pub fn failed_lookups_in(&self, node: NodeId) -> impl Iterator<Item = &Link> {
        self.all_in([node]).filter(|link| link.failed_lookup().is_some())
    }

    fn all_in(&self, nodes: impl IntoIterator<Item = NodeId>) -> impl Iterator<Item = &Link> {
        let nodes: HashSet<_> = nodes.into_iter().collect();
        // A pod's list has the links of all that is in the pod.
        let is_exact = nodes.iter().all(|id| !matches!(id.kind(), Kind::Process | Kind::Container | Kind::Image));
        let links = self.flows_near(nodes.iter().copied()).into_iter().flat_map(|flow| self.links_of(flow));
        links.filter(move |link| is_exact || link.ends().flat_map(End::lineage).any(|id| nodes.contains(&id)))
    }

    pub(crate) fn flows_near(&self, nodes: impl Iterator<Item = NodeId>) -> Vec<MeterId> {
        let mut anchors = Vec::new();
        for id in nodes {
            anchors.push(id);
            match id.kind() {
                Kind::Process | Kind::Container => anchors.extend(self.node(id).and_then(|node| node.place.pod)),
                Kind::Image => anchors.extend(self.members(id).filter_map(|member| member.place.pod)),
                Kind::Pod => {}
                _ => anchors.extend(self.members_of_kind(id, Kind::Pod).map(|(pod, _)| pod)),
            }
        }
        anchors.sort_unstable();
        anchors.dedup();
        let at = |id| self.incident.range((id, MeterId::FIRST)..=(id, MeterId::NONE)).map(|(_, flow)| *flow);
        let mut flows: Vec<_> = anchors.into_iter().flat_map(at).collect();
        flows.sort_unstable();
        flows.dedup();
        flows
    }

    /// The flows that a host saw arrive, whether or not they count, each with the fact that says who reports the host.
    pub fn inbound_flows(&self, host: NodeId) -> impl Iterator<Item = (&Fact, &Flow)> {
        let of_host = self.node(host).and_then(|host| host.facts.first());
        let rows = of_host.and_then(|fact| Some((fact, self.inbound.get(fact.meter().table)?)));
        rows.into_iter()
            .flat_map(|(fact, rows)| rows.iter().filter_map(move |it| Some((fact, it.as_ref()?.record.as_flow()?))))
    }

    pub fn set_inbound(&mut self, flow: MeterId, stored: Option<Arc<Stored>>) {
        let held = self.inbound.get(flow.table).and_then(|rows| rows.get(flow.row as usize)?.as_ref());
        if held.map(Arc::as_ptr) != stored.as_ref().map(Arc::as_ptr) {
            *grown(Arc::make_mut(self.inbound.get_mut(flow.table)), flow.row) = stored;
        }
    }

    /// All that may have links.
    pub fn tables(&self) -> Range<u32> {
        0..self.links.len()
    }

    /// The routes of connections that are active, each with the sums of its legs. Only a whole live map has them.
    pub fn rollups(&self) -> Option<impl Iterator<Item = (&Route, &Totals, PackedTimes<'_>)>> {
        let both = self.routes.iter().zip(self.route_totals.iter());
        let times = |slot| PackedTimes(self.route_times.get(slot).map_or(&[], |times| times));
        let held = both.filter_map(move |((slot, route), (_, totals))| Some((route.as_deref()?, totals, times(slot))));
        self.has_rollups.then(|| held.filter(|(route, sum, _)| sum.signs().active && route.failed_lookup.is_none()))
    }

    /// Those whose meters or links are not the very same, in order.
    pub(crate) fn changed_tables(&self, earlier: &Self) -> Vec<u32> {
        let meters = self.meters.unshared(&earlier.meters);
        let meters =
            meters.filter(|it| self.meters.get(*it).map(Arc::as_ptr) != earlier.meters.get(*it).map(Arc::as_ptr));
        let links = self.links.unshared(&earlier.links);
        let links = links.filter(|it| self.links.get(*it).map(Arc::as_ptr) != earlier.links.get(*it).map(Arc::as_ptr));
        let mut tables = Vec::from_iter(meters.chain(links));
        tables.sort_unstable();
        tables.dedup();
        tables
    }

    /// Costs what changed, and not what the map holds. Where `earlier` has let go of a probe's readings, all of that
    /// probe's flows count as changed.
    pub fn each_changed_flow<'a>(&'a self, earlier: &'a Self, take: impl FnMut(FlowChange<'a>)) {
        self.each_changed_flow_of(self.changed_tables(earlier), earlier, take);
    }

    /// The same, but it may pass over those that have kept their links and their [`Signs`](crate::Signs).
    pub fn each_notably_changed_flow<'a>(&'a self, earlier: &'a Self, take: impl FnMut(FlowChange<'a>)) {
        let state = |graph: &Self, table| {
            (graph.links.get(table).map(Arc::as_ptr), graph.signs_versions.get(table).copied().unwrap_or(0))
        };
        let mut tables = self.changed_tables(earlier);
        tables.retain(|table| !self.has_rollups || state(self, *table) != state(earlier, *table));
        self.each_changed_flow_of(tables, earlier, take);
    }

    fn each_changed_flow_of<'a>(&'a self, tables: Vec<u32>, earlier: &'a Self, mut take: impl FnMut(FlowChange<'a>)) {
        let (mut taken, none) = (HashSet::default(), Meters::default());
        let mut changes = Vec::new();
        for table in tables {
            let [old, new] = [earlier, self].map(|graph| graph.links.get(table).map_or(&[][..], |rows| &rows[..]));
            let [was, is] = [earlier, self].map(|graph| graph.meters.get(table).map_or(&none, |it| &**it));
            for row in 0..old.len().max(new.len()) as u32 {
                let [old, new] = [old, new].map(|rows| rows.get(row as usize).and_then(Option::as_deref));
                let relinked = old.map(<[Link]>::as_ptr) != new.map(<[Link]>::as_ptr);
                if relinked || new.is_some() && (was.is_empty() || is.differs_from(was, row)) {
                    let flow = MeterId { table, row };
                    taken.extend(self.spread.contains(&flow).then_some(flow));
                    changes.push(FlowChange {
                        flow,
                        old: old.unwrap_or_default(),
                        new: new.unwrap_or_default(),
                        relinked,
                    });
                }
            }
            fetch(changes.iter().flat_map(|change| change.new));
            for meters in [was, is] {
                meters.fetch(changes.iter().map(|change| change.flow.row));
            }
            changes.drain(..).for_each(&mut take);
        }
        for &flow in self.spread.iter().filter(|flow| !taken.contains(*flow)) {
            let (old, new) = (earlier.links_of(flow), self.links_of(flow));
            let has_moved = |meter| {
                let [was, is] = [earlier, self].map(|graph| graph.row(meter));
                !std::ptr::eq(was, is) && was != is
            };
            if new.iter().flat_map(Link::sharers).map(Fact::meter).any(has_moved) {
                take(FlowChange { flow, old, new, relinked: false });
            }
        }
    }

    pub fn set_links(&mut self, flow: MeterId, links: Vec<Link>) {
        if self.links_of(flow) == links {
            return;
        }
        self.version += 1;
        let new: Arc<[Link]> = links.into();
        let held = grown(Arc::make_mut(self.links.get_mut(flow.table)), flow.row);
        let old = std::mem::replace(held, Some(new.clone()).filter(|new| !new.is_empty()));
        self.flow_count = self.flow_count + usize::from(!new.is_empty()) - usize::from(old.is_some());
        let old = old.as_deref().unwrap_or_default();
        old.iter().chain(&*new).flat_map(Link::ends).for_each(|end| self.stamps.bump(&end.place));
        let [was, is] = [old, &new]
            .map(|links| SmallVec::<[NodeId; 8]>::from_iter(links.iter().flat_map(Link::ends).flat_map(End::anchors)));
        for anchor in was.iter().filter(|anchor| !is.contains(anchor)) {
            self.incident.remove(&(*anchor, flow));
        }
        self.incident.extend(is.iter().filter(|anchor| !was.contains(anchor)).map(|anchor| (*anchor, flow)));
        if new.iter().any(Link::has_sharers) {
            self.spread.insert(flow);
        } else if old.iter().any(Link::has_sharers) {
            self.spread.remove(&flow);
        }
    }

    /// Marks the ends of a flow as changed, because an edge has come, gone, failed or recovered, or speaks something else.
    pub(crate) fn note_signs(&mut self, flow: MeterId, links: &[Link], failed: bool) {
        self.version += 1;
        *self.signs_versions.get_mut(flow.table) = self.version;
        links.iter().flat_map(Link::ends).for_each(|end| self.stamps.bump(&end.place));
        if failed {
            self.failing.insert(flow);
        } else if self.failing.contains(&flow) {
            self.failing.remove(&flow);
        }
    }
}
