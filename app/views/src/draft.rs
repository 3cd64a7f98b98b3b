//! A view while it is being made. It can hold a whole large cluster, so it borrows, and names nodes by position.

use std::hint::black_box;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use heddle_graph::{End, FETCHED_AT_ONCE, Node, Place, Snapshot};
use heddle_model::{Kind, NodeId};
use heddle_schema::{Summary, Time, ViewName};

use super::describe::NodeTotals;
use super::edges::{self, EdgeKey, Edges, Port, Tally};
use super::group::Membership;
use super::{Error, Request, filter, kind_of};

pub struct Draft<'a> {
    pub graph: &'a Snapshot,
    pub kind: Kind,
    /// Those that a filter drops stay in place.
    items: Vec<Item<'a>>,
    /// Between kept items only.
    pub edge_parts: Vec<EdgePart<'a>>,
    /// Between a kept item and one that is not.
    pub border_parts: Vec<EdgePart<'a>>,
    /// Those that were asked to be hidden. They still count in what their targets served.
    pub hidden_parts: Vec<EdgePart<'a>>,
    /// How many edges were hidden for their purpose.
    pub routine_edges: usize,
    /// All of a template's edges end at one of its pods.
    pub by_template: bool,
}

pub struct Item<'a> {
    pub id: NodeId,
    pub node: &'a Arc<Node>,
    pub totals: NodeTotals,
    /// Copied from the node, because grouping would otherwise wait on memory for each.
    pub cluster: &'a str,
    pub namespace: Option<NodeId>,
    template: Option<NodeId>,
    pub simulated: bool,
    pub unprobed: bool,
    pub transient: bool,
    pub kept: bool,
}

impl<'a> Item<'a> {
    fn of(graph: &Snapshot, node: &'a Arc<Node>, kept: bool) -> Self {
        let Node { id, unprobed, transient, .. } = **node;
        let Place { ref cluster, namespace, template, simulated, .. } = *node.place;
        Self {
            id,
            node,
            totals: NodeTotals::of(graph, node),
            cluster,
            namespace,
            template,
            simulated,
            unprobed,
            transient,
            kept,
        }
    }
}

/// Tells the edges of a draft apart.
pub type PartKey = ([u32; 2], Port);

/// What one leg adds to one edge.
pub struct EdgePart<'a> {
    pub ends: [u32; 2],
    pub port: Port,
    pub tally: Tally<'a>,
}

impl EdgePart<'_> {
    pub fn key(&self) -> PartKey {
        (self.ends, self.port)
    }
}

/// Adds up the parts of each edge.
pub fn sums<'p, 'a: 'p>(parts: impl Iterator<Item = &'p EdgePart<'a>>) -> HashMap<PartKey, Tally<'a>> {
    let mut sums = HashMap::<_, Tally<'a>>::default();
    for part in parts {
        sums.entry(part.key()).and_modify(|sum| sum.add(&part.tally)).or_insert_with(|| part.tally.clone());
    }
    sums
}

impl<'a> Draft<'a> {
    /// The nodes and edges that a request selects, before grouping.
    pub fn select(graph: &'a Snapshot, request: &Request) -> Result<(Self, Summary), Error> {
        Self::select_from(graph, request, edges::is_of_routes(request.view))
    }

    /// As [`Draft::select`], with its groups. Its edges may be good for nothing but folding by those.
    pub fn grouped(graph: &'a Snapshot, request: &Request) -> Result<(Self, Option<Membership>, Summary), Error> {
        if request.view == ViewName::Pods && request.may_fold_replicas() && graph.rollups().is_some() {
            let (draft, summary) = Self::select_from(graph, request, true)?;
            if let Some(membership) = Membership::of(&draft, request).filter(Membership::folds_replicas) {
                return Ok((draft, Some(membership), summary));
            }
        }
        let (draft, summary) = Self::select(graph, request)?;
        let membership = Membership::of(&draft, request);
        Ok((draft, membership, summary))
    }

    /// By routes, a template's edges all end at one of its pods.
    fn select_from(graph: &'a Snapshot, request: &Request, by_routes: bool) -> Result<(Self, Summary), Error> {
        let (items, edge_parts, border_parts, hidden_parts, routine_edges, by_template) = Default::default();
        let kind = kind_of(request.view);
        let mut draft = Self { graph, kind, items, edge_parts, border_parts, hidden_parts, routine_edges, by_template };
        let all = || graph.nodes(kind_of(request.view)).collect();
        match (filter::scope(graph, request)?, edges::routes(graph).filter(|_| by_routes)) {
            (Some((own, inside)), _) => {
                let scope = HashSet::from_iter(inside.iter().copied());
                draft.fill(request, own, &scope, false, edges::legs(graph, graph.links_in(inside)));
            }
            (None, Some(routes)) => draft.fill(request, all(), &HashSet::default(), true, routes),
            (None, None) => {
                draft.edge_parts.reserve(graph.flow_count());
                draft.fill(request, all(), &HashSet::default(), false, edges::legs(graph, graph.links()));
            }
        }
        let transient = draft.own().filter(|item| item.transient).count();
        let total = graph.count(draft.kind) + transient;
        filter::apply(&mut draft, request)?;
        let filtered = total.saturating_sub(draft.own().count());
        let (since, gaps) = (graph.past.as_ref().and_then(|past| past.since), graph.gaps(request.cluster.as_deref()));
        let unknown = request.unknown_names(&[graph]);
        let (at, stale) = (Time::from_ms(graph.at_ms - graph.late_ms), graph.stale);
        let covered = graph.past.as_ref().map(|past| past.covered);
        let summary = Summary { at, total, filtered, since, covered, gaps, unknown, stale, ..Summary::default() };
        let routine_edges = draft.routine_edges;
        Ok((draft, Summary { routine_edges, ..summary }))
    }

    /// Takes each edge with an end at one of `own`. It keeps the coarser nodes at which those end, and not the others.
    /// It also takes each edge between a node beyond the border and a coarser one inside `scope`.
    fn fill(
        &mut self,
        request: &Request,
        own: Vec<&'a Arc<Node>>,
        scope: &HashSet<NodeId>,
        by_routes: bool,
        tallies: impl Iterator<Item = Tally<'a>>,
    ) {
        let graph = self.graph;
        self.items.reserve(own.len() + 64);
        for nodes in own.chunks(FETCHED_AT_ONCE) {
            nodes
                .iter()
                .for_each(|node| _ = black_box((node.id, node.transient, node.meters.len(), node.state.condition)));
            nodes.iter().for_each(|node| _ = black_box((node.place.template, node.place.namespace, node.place.stale)));
            graph.fetch_meters(nodes);
            self.items.extend(nodes.iter().map(|node| Item::of(graph, node, !node.transient)));
        }
        let by_template = by_routes && self.kind == Kind::Pod;
        self.by_template = by_template;
        let end_id = |item: &Item<'_>| item.template.filter(|_| by_template).unwrap_or(item.id);
        let mut places =
            HashMap::with_capacity_and_hasher(if by_template { 0 } else { self.items.len() }, Default::default());
        self.items.iter().map(end_id).zip(0..).for_each(|(id, place)| _ = places.insert(id, place));
        // What stands for a pod or a process that is no longer there counts as the view's own, or two would have no edge.
        let (kind, lacks_detail) = (self.kind, graph.past.as_ref().is_some_and(|past| past.covered.detail.is_some()));
        let is_own =
            |end: &NodeId| end.kind() == kind || kind <= Kind::Pod && (lacks_detail || end.kind() == Kind::Workload);
        let is_near = |end: NodeId| {
            is_own(&end)
                || graph.node(end).is_some_and(|node| node.parents().chain([end]).any(|it| scope.contains(&it)))
        };
        let (mut beyond, mut unread) = (HashSet::default(), HashMap::default());
        for (key, tally) in tallies.flat_map(|tally| tally.parts(request.view)) {
            if ![key.source, key.target].iter().any(is_own) {
                continue;
            }
            let mut place = |id: NodeId, end: &End| {
                if let Some(place) = places.get(&id) {
                    return Some(*place);
                }
                // History may not have read the pods of other namespaces, but has always their workloads.
                let (node, known) = match graph.node(id) {
                    Some(node) => (node, &mut places),
                    None => (graph.node(end.place.workload.filter(|_| id.kind() == kind)?)?, &mut unread),
                };
                let place = *known.entry(node.id).or_insert_with(|| {
                    self.items.push(Item::of(graph, node, false));
                    self.items.len() as u32 - 1
                });
                beyond.extend((id.kind() == kind).then_some(place));
                Some(place)
            };
            let Some(ends) = place(key.source, &tally.ends.0).zip(place(key.target, &tally.ends.1)) else { continue };
            let part = EdgePart { ends: ends.into(), port: key.port, tally };
            match part.ends.map(|end| beyond.contains(&end)) {
                [false, false] => self.edge_parts.push(part),
                [false, true] if is_near(key.source) => self.border_parts.push(part),
                [true, false] if is_near(key.target) => self.border_parts.push(part),
                _ => {}
            }
        }
        for (place, connected) in (0..).zip(self.connected()) {
            self.items[place as usize].kept |= connected && !beyond.contains(&place);
        }
    }

    pub fn item(&self, place: u32) -> &Item<'a> {
        &self.items[place as usize]
    }

    /// The parts that are shown, whether or not they cross the border.
    pub fn parts(&self) -> impl Iterator<Item = &EdgePart<'a>> + Clone {
        self.edge_parts.iter().chain(&self.border_parts)
    }

    /// The kept items, each with its position.
    pub fn items(&self) -> impl Iterator<Item = (usize, &Item<'a>)> + Clone {
        self.items.iter().enumerate().filter(|(_, item)| item.kept)
    }

    pub fn positions(&self) -> usize {
        self.items.len()
    }

    fn own(&self) -> impl Iterator<Item = &Item<'a>> {
        self.items().map(|(_, item)| item).filter(|item| item.id.kind() == self.kind)
    }

    /// By position, whether an edge ends there.
    pub fn connected(&self) -> Vec<bool> {
        let mut connected = vec![false; self.items.len()];
        self.parts().flat_map(|part| part.ends).for_each(|end| connected[end as usize] = true);
        connected
    }

    /// The edges of the others cross the border from now on.
    pub fn keep(&mut self, test: impl Fn(usize, &Item<'a>) -> bool) {
        let kept: Vec<_> = self.items.iter().enumerate().map(|(place, item)| item.kept && test(place, item)).collect();
        self.items.iter_mut().zip(&kept).for_each(|(item, kept)| item.kept = *kept);
        let dropped = self.edge_parts.extract_if(.., |part| part.ends.iter().any(|end| !kept[*end as usize]));
        self.border_parts.extend(dropped.filter(|part| part.ends.iter().any(|end| kept[*end as usize])));
        self.border_parts.retain(|part| part.ends.iter().any(|end| kept[*end as usize]));
    }

    /// Takes items off the map, on either side of the border, and their edges with them.
    pub fn hide(&mut self, test: impl Fn(usize, &Item<'a>) -> bool) {
        let hidden: Vec<_> = self.items.iter().enumerate().map(|(place, item)| test(place, item)).collect();
        self.items.iter_mut().zip(&hidden).for_each(|(item, hidden)| item.kept &= !hidden);
        self.hide_parts(|part| part.ends.iter().any(|end| hidden[*end as usize]));
    }

    pub fn hide_parts(&mut self, test: impl Fn(&EdgePart<'a>) -> bool) {
        for parts in [&mut self.edge_parts, &mut self.border_parts] {
            self.hidden_parts.extend(parts.extract_if(.., |part| test(part)));
        }
    }

    /// What each of the view's own nodes served, or the folded group that `group_of` gives for its position.
    /// `is_wanted` is asked about the node or the group.
    pub fn served(
        &self,
        group_of: impl Fn(usize) -> Option<NodeId>,
        is_wanted: impl Fn(NodeId) -> bool,
    ) -> HashMap<NodeId, Tally<'a>> {
        let (mut served, mut counted) = (HashMap::<_, Tally<'a>>::default(), HashSet::default());
        if self.graph.past.as_ref().is_some_and(|past| past.lacks_callers) {
            return served;
        }
        let parts = self.parts().chain(&self.hidden_parts).filter(|part| part.tally.is_served());
        for EdgePart { ends: [source, target], tally, .. } in parts {
            let (item, group) = (&self.items[*target as usize], group_of(*target as usize));
            let is_inside = group.is_some() && group_of(*source as usize) == group;
            let id = group.unwrap_or(item.id);
            // A leg has several parts if a pod at its end is behind several Services.
            let mut is_new = || self.kind != Kind::Service || counted.insert((id, std::ptr::from_ref(tally.ends)));
            if item.kept && item.id.kind() == self.kind && !is_inside && is_wanted(id) && is_new() {
                served.entry(id).and_modify(|sum| sum.add(tally)).or_insert_with(|| tally.clone());
            }
        }
        served
    }

    pub fn key(&self, part: &EdgePart<'_>) -> EdgeKey {
        self.key_of(part.key())
    }

    /// As [`Self::key`], where a workload that stands for a pod that was not read gives way to that pod's ID.
    pub fn keys_in_graph(&self, part: &EdgePart<'a>, view: ViewName) -> Vec<EdgeKey> {
        let (own, all) = (self.key(part), Vec::from_iter(part.tally.keys(view).map(|(key, _)| key)));
        if all.contains(&own) { vec![own] } else { all }
    }

    /// An end under which the snapshot lists the part's link.
    pub fn near_end(&self, EdgePart { ends: [source, target], .. }: &EdgePart<'_>) -> NodeId {
        let source = self.item(*source);
        if source.kept || source.id.kind() == self.kind { source.id } else { self.item(*target).id }
    }

    pub fn key_of(&self, ([source, target], port): PartKey) -> EdgeKey {
        EdgeKey { source: self.item(source).id, target: self.item(target).id, port }
    }

    pub fn edges(&self) -> Edges<'a> {
        self.edge_parts.iter().map(|part| (self.key(part), part.tally.clone())).collect()
    }
}
