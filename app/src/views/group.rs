//! Groups, and folding them into single nodes.

use foldhash::{HashMap, HashSet};
use heddle_model::{Kind, NodeId};

use super::edges::Edges;
use super::request::Grouping;
use super::{Draft, Item, Request, describe, filter};
use crate::graph::Snapshot;
use crate::schema::{Condition, Group, Id, Node, NodeKind, Summary};

/// Past this many nodes, `group=auto` groups.
const READABLE: usize = 400;
const ZONE_LABEL: &str = "topology.kubernetes.io/zone";

/// What makes a group: a node, or a value within a cluster. The name is for showing.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Key<'a> {
    cluster: &'a str,
    node: Option<NodeId>,
    value: &'a str,
}

/// Each grouped node's group, as an index into `groups`.
pub struct Membership {
    grouping: Grouping,
    groups: Vec<Group>,
    of_item: Vec<Option<usize>>,
}

impl Membership {
    pub fn of(draft: &Draft<'_>, request: &Request) -> Option<Self> {
        let grouping = match &request.grouping {
            Grouping::None => return None,
            Grouping::Auto => choose(draft)?,
            given => given.clone(),
        };
        let several_clusters = draft.nodes.iter().any(|item| item.shown.cluster != draft.nodes[0].shown.cluster);
        let (mut groups, mut indexes, spelling) = (Vec::<Group>::new(), HashMap::default(), grouping.spelling());
        let mut join = |key| {
            let index = *indexes.entry(key).or_insert_with(|| {
                let Key { cluster, node, value } = key;
                let path = [&spelling, &node.map(|id| id.to_string()).unwrap_or_default(), value];
                let name = name(draft.graph, key, several_clusters && grouping != Grouping::Cluster);
                groups.push(Group { id: Id(NodeId::in_cluster(Kind::Group, cluster, &path)), name, members: 0 });
                groups.len() - 1
            });
            groups[index].members += 1;
            index
        };
        let of_item = draft.nodes.iter().map(|item| key(draft, item, &grouping).map(&mut join)).collect();
        Some(Self { grouping, groups, of_item })
    }

    /// From each node in a folded group to that group.
    pub fn folded(&self, draft: &Draft<'_>, request: &Request) -> HashMap<NodeId, NodeId> {
        let folds: Vec<_> = self.groups.iter().map(|group| request.folding.folds(group.id.0)).collect();
        let grouped = draft.nodes.iter().zip(&self.of_item).filter_map(|(item, index)| Some((item.node.id, (*index)?)));
        grouped.filter(|(_, index)| folds[*index]).map(|(id, index)| (id, self.groups[index].id.0)).collect()
    }
}

pub fn fold(draft: Draft<'_>, request: &Request, summary: &mut Summary) -> (Vec<Node>, Edges) {
    let Some(membership) = Membership::of(&draft, request) else {
        return (draft.nodes.into_iter().map(|item| item.shown).collect(), draft.edges);
    };
    let folded = membership.folded(&draft, request);
    let (mut nodes, mut stacks) = (Vec::new(), HashMap::<usize, Node>::default());
    for (Item { node, shown }, index) in draft.nodes.into_iter().zip(membership.of_item) {
        match index {
            Some(index) if folded.contains_key(&node.id) => {
                summary.folded += usize::from(node.id.kind() == draft.kind);
                let group = &membership.groups[index];
                absorb(stacks.entry(index).or_insert_with(|| stack(group, &membership.grouping, &shown)), &shown);
            }
            _ => nodes.push(Node { group: index.map(|index| membership.groups[index].id), ..shown }),
        }
    }
    summary.grouped_by = Some(membership.grouping.spelling());
    summary.groups = membership.groups.into_iter().filter(|group| !request.folding.folds(group.id.0)).collect();
    summary.groups.sort_unstable_by(|a, b| (&a.name, a.id).cmp(&(&b.name, b.id)));
    nodes.extend(stacks.into_values());
    (nodes, draft.edges.fold(&folded))
}

/// The first grouping that leaves a readable number of nodes, and more than one group; failing that, the smallest.
fn choose(draft: &Draft<'_>) -> Option<Grouping> {
    if draft.nodes.len() <= READABLE {
        return None;
    }
    let options = [
        Grouping::Namespace,
        Grouping::Workload,
        Grouping::Host,
        Grouping::Label(ZONE_LABEL.into()),
        Grouping::Cluster,
    ];
    let mut smallest = (draft.nodes.len(), None);
    for grouping in options {
        let (mut groups, mut loose) = (HashSet::default(), 0);
        for item in &draft.nodes {
            match key(draft, item, &grouping) {
                Some(key) => drop(groups.insert(key)),
                None => loose += 1,
            }
        }
        let size = groups.len() + loose;
        if groups.len() > 1 && size <= READABLE {
            return Some(grouping);
        }
        if groups.len() > 1 && size < smallest.0 {
            smallest = (size, Some(grouping));
        }
    }
    smallest.1
}

fn key<'a>(draft: &Draft<'a>, item: &Item<'a>, grouping: &Grouping) -> Option<Key<'a>> {
    let (graph, node) = (draft.graph, item.node);
    let (place, cluster) = (&node.place, &*node.place.cluster);
    let by_node =
        |id: Option<NodeId>| id.filter(|id| *id != node.id).map(|id| Key { cluster, node: Some(id), value: "" });
    let by_value = |value| Key { cluster, node: None, value };
    let is_project =
        |id: &NodeId| graph.node(*id).is_some_and(|it| matches!(&*it.subkind, "ComposeProject" | "SwarmStack"));
    match grouping {
        _ if node.id.kind() == Kind::Outside => None,
        Grouping::None | Grouping::Auto => None,
        Grouping::Namespace if draft.kind == Kind::Namespace || draft.kind == Kind::Host => None,
        // Without this, the hosts at the ends of edges would outnumber the namespaces.
        Grouping::Namespace if node.id.kind() == Kind::Host => Some(by_value("Hosts")),
        Grouping::Namespace => by_node(place.namespace).or(Some(by_value("No namespace"))),
        Grouping::Project => by_node(place.namespace.filter(is_project)),
        Grouping::Workload => by_node(place.workload),
        Grouping::Host => by_node(place.host),
        Grouping::Cluster => Some(by_value(cluster)),
        Grouping::Label(key) => {
            describe::labels(graph, node).get(key).or_else(|| node.labels().get(key)).map(|value| by_value(value))
        }
    }
}

fn name(graph: &Snapshot, key: Key<'_>, with_cluster: bool) -> String {
    let node = key.node.and_then(|id| graph.node(id));
    let name = node.map_or(key.value, |node| &node.name);
    let host = node.and_then(|node| graph.node(node.place.host.filter(|host| *host != node.id)?));
    match host {
        Some(host) => format!("{name} on {}", host.name),
        None if with_cluster => format!("{name} in {}", key.cluster),
        None => name.to_owned(),
    }
}

fn stack(group: &Group, grouping: &Grouping, first: &Node) -> Node {
    Node {
        id: group.id,
        kind: NodeKind::Group,
        name: group.name.clone(),
        subkind: Some(grouping.spelling()),
        namespace: first.namespace.clone(),
        cluster: first.cluster.clone(),
        state: "stopped".to_owned(),
        condition: Condition::Stopped,
        stale: true,
        unprobed: true,
        system: true,
        members: Some(group.members),
        ..Node::default()
    }
}

fn absorb(stack: &mut Node, member: &Node) {
    let rank = |condition| {
        [Condition::Stopped, Condition::Ok, Condition::Pending, Condition::Failing]
            .iter()
            .position(|it| *it == condition)
    };
    if rank(member.condition) > rank(stack.condition) {
        stack.condition = member.condition;
        stack.state = if member.condition == Condition::Ok { "running" } else { "degraded" }.to_owned();
    }
    stack.namespace.take_if(|namespace| member.namespace.as_ref() != Some(namespace));
    stack.stale &= member.stale;
    stack.unprobed &= member.unprobed;
    stack.system &= member.system;
    stack.simulated |= member.simulated;
    stack.severity = stack.severity.max(member.severity);
    *stack.problems.get_or_insert(0) += usize::from(filter::is_problem(member));
    if let Some(cpu) = member.metrics.cpu {
        // Whole tenths, so that the sum does not depend on the order of the members.
        stack.metrics.cpu = Some(((stack.metrics.cpu.unwrap_or(0.0) + cpu) * 10.0).round() / 10.0);
    }
    if let Some(memory) = member.metrics.memory {
        stack.metrics.memory = Some(stack.metrics.memory.unwrap_or(0).saturating_add(memory));
    }
}
