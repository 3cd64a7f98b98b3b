//! Views: pure functions of a snapshot and a request.
//!
//! A view is made in stages: select nodes, fold links into edges, filter, group, and cut to the limit.

mod changes;
mod compare;
mod describe;
mod edge_details;
mod edges;
mod facts;
mod filter;
mod group;
mod node_details;
mod request;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::sync::Arc;

use heddle_model::{Kind, NodeId};

pub use changes::diff;
pub use compare::{compare, own_changes};
pub use describe::describe;
pub use edge_details::edge;
pub use node_details::node;
pub use request::{Error, Request};

use crate::graph::{self, Snapshot};
use crate::query;
use crate::schema::{self, Completions, Facets, Summary, Time, View, ViewEntry, ViewList, ViewName};
use edges::Edges;

const VIEWS: [(ViewName, Kind); 8] = [
    (ViewName::Processes, Kind::Process),
    (ViewName::Containers, Kind::Container),
    (ViewName::Images, Kind::Image),
    (ViewName::Pods, Kind::Pod),
    (ViewName::Workloads, Kind::Workload),
    (ViewName::Services, Kind::Service),
    (ViewName::Namespaces, Kind::Namespace),
    (ViewName::Hosts, Kind::Host),
];
const MOST_LABEL_KEYS: usize = 500;

fn kind_of(view: ViewName) -> Kind {
    VIEWS.into_iter().find(|(name, _)| *name == view).map_or(Kind::Pod, |(_, kind)| kind)
}

/// A view while it is being made.
struct Draft<'a> {
    graph: &'a Snapshot,
    kind: Kind,
    nodes: Vec<Item<'a>>,
    edges: Edges,
}

struct Item<'a> {
    node: &'a Arc<graph::Node>,
    shown: schema::Node,
}

impl<'a> Draft<'a> {
    /// The nodes and edges that a request selects, before grouping.
    fn select(graph: &'a Snapshot, request: &Request) -> Result<(Self, Summary), Error> {
        let kind = kind_of(request.view);
        let scope = filter::scope(graph, request)?;
        let (own, mut edges): (Vec<_>, _) = match &scope {
            Some(scope) => {
                let own: Vec<_> = scope.iter().copied().filter(|node| node.id.kind() == kind).collect();
                let inside = graph.with_descendants(own.iter().map(|node| node.id));
                (own, Edges::of(request.view, graph.links_at(inside.iter().map(|node| node.id))))
            }
            None => (graph.nodes(kind).collect(), Edges::of(request.view, graph.links())),
        };
        let own_ids: foldhash::HashSet<_> = own.iter().map(|node| node.id).collect();
        edges.retain(|key| {
            let ends = [key.source, key.target];
            ends.iter().any(|end| own_ids.contains(end))
                && ends.iter().all(|end| own_ids.contains(end) || end.kind() != kind && graph.node(*end).is_some())
        });
        let connected = edges.ends();
        let others = connected.iter().filter(|id| id.kind() != kind).filter_map(|id| graph.node(*id));
        let present = own.into_iter().filter(|node| !node.transient || connected.contains(&node.id)).chain(others);
        let nodes: Vec<_> = present.map(|node| Item { node, shown: describe(graph, node) }).collect();
        let total =
            graph.count(kind) + nodes.iter().filter(|item| item.node.transient && item.node.id.kind() == kind).count();

        let mut draft = Self { graph, kind, nodes, edges };
        filter::apply(&mut draft, request)?;
        let filtered = total.saturating_sub(draft.nodes.iter().filter(|item| draft.owns(item)).count());
        let (since, gaps) = graph.past.as_deref().cloned().unwrap_or_default();
        Ok((draft, Summary { at: Time::from_ms(graph.at_ms), total, filtered, since, gaps, ..Summary::default() }))
    }

    fn owns(&self, item: &Item<'_>) -> bool {
        item.node.id.kind() == self.kind
    }
}

pub fn render(graph: &Snapshot, request: &Request) -> Result<View, Error> {
    let (draft, mut summary) = Draft::select(graph, request)?;
    let (mut nodes, mut edges) = group::fold(draft, request, &mut summary);
    let omitted = nodes.len().saturating_sub(request.limit);
    if omitted > 0 {
        // Problems are what people come for, and groups stand for many, so they are cut last.
        let rank = |node: &schema::Node| (node.id.0.kind() != Kind::Group, !filter::is_problem(node));
        nodes.sort_unstable_by(|a, b| (rank(a), order(a)).cmp(&(rank(b), order(b))));
        nodes.truncate(request.limit);
        let kept: foldhash::HashSet<NodeId> = nodes.iter().map(|node| node.id.0).collect();
        edges.retain(|key| kept.contains(&key.source) && kept.contains(&key.target));
    }
    nodes.sort_unstable_by(|a, b| order(a).cmp(&order(b)));
    Ok(View { nodes, edges: edges.describe(), omitted, summary })
}

fn order(node: &schema::Node) -> impl Ord {
    (&node.cluster, &node.namespace, &node.name, &node.host_name, node.id)
}

pub fn list(graph: &Snapshot) -> ViewList {
    ViewList { views: VIEWS.into_iter().map(|(name, kind)| ViewEntry { name, nodes: graph.count(kind) }).collect() }
}

pub fn facets(graph: &Snapshot) -> Facets {
    fn sorted<'a>(values: impl Iterator<Item = &'a str>, most: usize) -> Vec<String> {
        values
            .collect::<foldhash::HashSet<_>>()
            .into_iter()
            .collect::<BTreeSet<_>>()
            .into_iter()
            .take(most)
            .map(str::to_owned)
            .collect()
    }
    let unowned = graph.nodes(Kind::Container).filter(|container| container.place.pod.is_none());
    let labelled = graph.nodes(Kind::Pod).chain(graph.nodes(Kind::Host)).chain(unowned);
    let namespaces = || graph.nodes(Kind::Namespace).filter(|node| !node.transient);
    Facets {
        clusters: sorted(graph.nodes(Kind::Host).chain(namespaces()).map(|node| &*node.place.cluster), usize::MAX),
        namespaces: sorted(namespaces().map(|node| &*node.name), usize::MAX),
        label_keys: sorted(labelled.flat_map(|node| node.labels().keys()).map(String::as_str), MOST_LABEL_KEYS),
    }
}

pub fn complete(graph: &Snapshot, view: ViewName, text: &str, cursor: usize) -> Completions {
    query::complete(
        text,
        cursor,
        graph.nodes(kind_of(view)).map(|node| (describe(graph, node), describe::labels(graph, node))),
    )
}
