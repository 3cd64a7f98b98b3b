//! Groups, and folding them into single nodes.

use foldhash::{HashMap, HashSet};
use heddle_graph::Snapshot;
use heddle_model::report::Usage;
use heddle_model::{Kind, NodeId};
use heddle_schema::{Condition, Group, Id, Node, NodeKind, Summary};

use super::draft::EdgePart;
use super::edges::{EdgeKey, Edges};
use super::request::{Grouping, Reach};
use super::{Draft, Item, Request, describe, programs};

/// Past this many nodes, `group=auto` groups.
const READABLE: usize = 400;
const ZONE_LABEL: &str = "topology.kubernetes.io/zone";

/// What makes a group: a node, or a value within a cluster.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Key<'a> {
    Node(NodeId),
    Value { cluster: &'a str, value: &'a str },
}

impl<'a> Key<'a> {
    fn node(self) -> Option<NodeId> {
        if let Self::Node(id) = self { Some(id) } else { None }
    }

    fn value(self) -> &'a str {
        if let Self::Value { value, .. } = self { value } else { "" }
    }
}

/// Each grouped node's group.
pub struct Membership {
    grouping: Grouping,
    groups: Vec<Group>,
    folded: Vec<bool>,
    /// By an item's position, an index into `groups`.
    of_item: Vec<Option<u32>>,
}

impl Membership {
    pub fn of<'a>(draft: &Draft<'a>, request: &Request) -> Option<Self> {
        let servers = || -> HashSet<_> {
            draft.items().filter_map(|(_, item)| programs::server_of(draft.graph, item.node)).collect()
        };
        // A path enters a server at one process and leaves it from another, so it looks broken until they are folded.
        let follows_calls =
            draft.kind == Kind::Process && !matches!(request.focus, None | Some((_, Reach::Neighbours)));
        let grouping = match &request.grouping {
            Grouping::None => return None,
            Grouping::Auto => {
                choose(draft).or_else(|| (follows_calls && !servers().is_empty()).then_some(Grouping::Program))?
            }
            given => given.clone(),
        };
        let servers = if grouping == Grouping::Program { servers() } else { HashSet::default() };
        // A process without forks is no group.
        let is_group =
            |key: &Key<'_>| grouping != Grouping::Program || key.node().is_some_and(|id| servers.contains(&id));
        let mut clusters = draft.items().map(|(_, item)| item.cluster);
        let several_clusters = clusters.next().is_some_and(|first| clusters.any(|other| other != first));
        let (mut groups, mut indexes, spelling) = (Vec::<Group>::new(), HashMap::default(), grouping.spelling());
        let mut join = |key: Key<'a>, cluster| {
            let index = *indexes.entry(key).or_insert_with(|| {
                let path = [&spelling, &key.node().map(|id| id.to_string()).unwrap_or_default(), key.value()];
                let with_cluster = several_clusters && grouping != Grouping::Cluster;
                let name = name(draft.graph, key, Some(cluster).filter(|_| with_cluster));
                groups.push(Group { id: Id(NodeId::in_cluster(Kind::Group, cluster, &path)), name, members: 0 });
                groups.len() - 1
            });
            groups[index].members += 1;
            index as u32
        };
        let mut of_item = vec![None; draft.positions()];
        draft.items().for_each(|(place, item)| {
            of_item[place] = key(draft, item, &grouping).filter(is_group).map(|key| join(key, item.cluster))
        });
        let folded = groups.iter().map(|group| request.folding.folds(group.id.0)).collect();
        Some(Self { grouping, groups, folded, of_item })
    }

    /// Whether all the replicas of each template lie in one folded group.
    pub fn folds_replicas(&self) -> bool {
        self.grouping.is_by_template() && self.folded.iter().all(|folded| *folded)
    }

    fn folded_group(&self, place: usize) -> Option<usize> {
        self.of_item[place].map(|index| index as usize).filter(|index| self.folded[*index])
    }

    /// The folded group that the item at a position lies in.
    pub fn stack_of(&self, place: usize) -> Option<NodeId> {
        self.folded_group(place).map(|index| self.groups[index].id.0)
    }

    /// The edge that a part counts towards, once each end that is in a folded group has moved to the group.
    /// `None` inside one group.
    pub fn edge_of(&self, draft: &Draft<'_>, part: &EdgePart<'_>) -> Option<EdgeKey> {
        let group = |end: u32| self.stack_of(end as usize);
        match [group(part.ends[0]), group(part.ends[1])] {
            [None, None] => Some(draft.key(part)),
            [Some(source), Some(target)] => (source != target).then_some(EdgeKey { source, target, port: None }),
            [source, target] => {
                let key = draft.key(part);
                Some(EdgeKey { source: source.unwrap_or(key.source), target: target.unwrap_or(key.target), port: None })
            }
        }
    }
}

pub struct Folded<'d, 'a> {
    /// The folded groups.
    pub stacks: Vec<Node>,
    /// The other nodes, each with the unfolded group that it lies in.
    pub loose: Vec<(&'d Item<'a>, Option<Id>)>,
    pub edges: Edges<'a>,
}

pub fn fold<'d, 'a>(
    draft: &'d Draft<'a>,
    membership: Option<&Membership>,
    request: &Request,
    summary: &mut Summary,
) -> Folded<'d, 'a> {
    let Some(membership) = membership else {
        let loose = draft.items().map(|(_, item)| (item, None)).collect();
        return Folded { stacks: Vec::new(), loose, edges: draft.edges() };
    };
    let (mut loose, mut stacks) = (Vec::new(), HashMap::<usize, (Node, &Item<'a>, Meter)>::default());
    for (place, item) in draft.items() {
        match membership.folded_group(place) {
            Some(index) => {
                summary.folded += usize::from(item.id.kind() == draft.kind);
                let group = &membership.groups[index];
                let (stack, first, meter) = stacks
                    .entry(index)
                    .or_insert_with(|| (stack(group, &membership.grouping, item), item, Meter::default()));
                if item.namespace != first.namespace {
                    stack.namespace.take_if(|name| item.node.place.namespace_name.as_deref() != Some(name));
                }
                absorb(stack, item);
                meter.add(draft, item);
            }
            None => loose.push((item, membership.of_item[place].map(|index| membership.groups[index as usize].id))),
        }
    }
    let edges =
        Edges::folded(draft.edge_parts.iter().filter_map(|it| Some((membership.edge_of(draft, it)?, &it.tally))));
    summary.grouped_by = Some(membership.grouping.spelling());
    summary.groups = membership.groups.iter().filter(|group| !request.folding.folds(group.id.0)).cloned().collect();
    summary.groups.sort_unstable_by(|a, b| (&a.name, a.id).cmp(&(&b.name, b.id)));
    Folded { stacks: stacks.into_values().map(|(stack, _, meter)| meter.shown_on(stack)).collect(), loose, edges }
}

/// The first grouping that leaves a readable number of nodes, and more than one group; failing that, the smallest.
fn choose(draft: &Draft<'_>) -> Option<Grouping> {
    let count = draft.items().count();
    if count <= READABLE {
        return None;
    }
    let options = [
        Grouping::Namespace,
        Grouping::Workload,
        Grouping::Host,
        Grouping::Label(ZONE_LABEL.into()),
        Grouping::Cluster,
    ];
    let mut smallest = (count, None);
    for grouping in options {
        let (mut groups, mut loose) = (HashSet::default(), 0);
        for (_, item) in draft.items() {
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
    let (place, cluster) = (&node.place, item.cluster);
    let by_node = |id: Option<NodeId>| id.filter(|id| *id != item.id).map(Key::Node);
    let by_value = |value| Key::Value { cluster, value };
    let is_project =
        |id: &NodeId| graph.node(*id).is_some_and(|it| matches!(&*it.subkind, "ComposeProject" | "SwarmStack"));
    match grouping {
        _ if item.id.kind() == Kind::Outside => None,
        Grouping::None | Grouping::Auto => None,
        Grouping::Namespace if draft.kind == Kind::Namespace || draft.kind == Kind::Host => None,
        // Without this, the hosts at the ends of edges would outnumber the namespaces.
        Grouping::Namespace if item.id.kind() == Kind::Host => Some(by_value("Hosts")),
        Grouping::Namespace => by_node(item.namespace).or(Some(by_value("No namespace"))),
        Grouping::Project => by_node(place.namespace.filter(is_project)),
        Grouping::Workload => by_node(place.workload),
        Grouping::Program => Some(Key::Node(programs::server_of(graph, node).unwrap_or(item.id))),
        Grouping::Host => by_node(place.host),
        Grouping::Cluster => Some(by_value(cluster)),
        Grouping::Zone => describe::zone(graph, node).map(|it| &*it.name).filter(|it| !it.is_empty()).map(by_value),
        Grouping::Label(key) => {
            describe::labels(graph, node).get(key).or_else(|| node.labels().get(key)).map(|value| by_value(value))
        }
    }
}

fn name(graph: &Snapshot, key: Key<'_>, cluster: Option<&str>) -> String {
    let node = key.node().and_then(|id| graph.node(id));
    let name = node.map_or(key.value(), |node| &node.name);
    let host = node.and_then(|node| graph.node(node.place.host.filter(|host| *host != node.id)?));
    match (host, cluster) {
        (Some(host), _) => format!("{name} on {}", host.name),
        (None, Some(cluster)) => format!("{name} in {cluster}"),
        (None, None) => name.to_owned(),
    }
}

fn stack(group: &Group, grouping: &Grouping, first: &Item<'_>) -> Node {
    Node {
        id: group.id,
        kind: NodeKind::Group,
        name: group.name.clone(),
        subkind: Some(grouping.spelling()),
        namespace: first.node.place.namespace_name.as_deref().map(str::to_owned),
        cluster: first.node.place.cluster.to_string(),
        state: "stopped".to_owned(),
        condition: Condition::Stopped,
        stale: true,
        unprobed: true,
        system: true,
        members: Some(group.members),
        ..Node::default()
    }
}

fn absorb(stack: &mut Node, Item { totals, simulated, unprobed, .. }: &Item<'_>) {
    let rank = |condition| {
        [Condition::Stopped, Condition::Ok, Condition::Pending, Condition::Failing]
            .iter()
            .position(|it| *it == condition)
    };
    if rank(totals.state.condition) > rank(stack.condition) {
        stack.condition = totals.state.condition;
        stack.state = if stack.condition == Condition::Ok { "running" } else { "degraded" }.to_owned();
    }
    stack.stale &= totals.stale;
    stack.unprobed &= unprobed;
    stack.system &= totals.system;
    stack.simulated |= simulated;
    stack.severity = stack.severity.max(totals.severity);
    *stack.problems.get_or_insert(0) += usize::from(totals.is_problem());
}

/// Adds up what a group's members use, each container and process once.
#[derive(Default)]
struct Meter {
    /// Of the members of the view's own kind.
    own: Option<Usage>,
    /// Of the hosts at which edges end. They include what runs on them, so they count only in a group of hosts.
    hosts: Option<Usage>,
    /// The pods and containers that were counted for a Service, as several Services may select one.
    backends: HashSet<NodeId>,
}

impl Meter {
    fn add(&mut self, draft: &Draft<'_>, item: &Item<'_>) {
        let (sum, usage) = match item.id.kind() {
            Kind::Service if draft.kind == Kind::Service => {
                let members = draft.graph.counted_members(item.id).filter(|member| self.backends.insert(member.id));
                let usage = members.filter_map(|member| draft.graph.usage(member)).reduce(Usage::plus);
                (&mut self.own, usage)
            }
            kind if kind == draft.kind => (&mut self.own, item.totals.usage),
            Kind::Host => (&mut self.hosts, item.totals.usage),
            _ => return,
        };
        *sum = sum.iter().copied().chain(usage).reduce(Usage::plus);
    }

    fn shown_on(&self, mut stack: Node) -> Node {
        let usage = self.own.or(self.hosts);
        stack.metrics.cpu = usage.map(|usage| describe::percent(usage.cpu));
        stack.metrics.memory = usage.map(|usage| usage.memory_bytes);
        stack
    }
}
