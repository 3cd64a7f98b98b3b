//! The nodes of each tick: those that changed, what their members add up to, and what they use.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, Hash};
use std::hint::black_box;
use std::io::{self, Write};

use foldhash::HashMap;
use heddle_graph::{FETCHED_AT_ONCE, Node, Snapshot, has_members};
use heddle_model::report::Usage;
use heddle_model::{Ip, Kind, NodeId};
use heddle_schema::{Condition, Detail};

use crate::codec::{encode_node, encode_summary, encode_template, id_bytes};
use crate::format::{Overview, Put};
use crate::namespace_changes;
use crate::part::{Partitions, SHARED, Stream};
use crate::segment::Writer;
use crate::table::{NO_USAGE, Rows, USAGE_TAGS, usage_row};

/// A pod's usage is its containers'.
const MEASURED: [Kind; 7] =
    [Kind::Process, Kind::Container, Kind::Image, Kind::Workload, Kind::Service, Kind::Namespace, Kind::Host];

const NODES_AT_ONCE: usize = 16_384;

pub struct Nodes {
    partitions: Partitions,
    stored: HashMap<NodeId, Stored>,
    summaries: HashMap<NodeId, u64>,
    /// Each with its serial, and how many pods have it.
    templates: HashMap<NodeId, (u32, u32)>,
    /// By layer and partition, so that each part's serials lie close together.
    last_serials: BTreeMap<(Detail, u8), u32>,
    last_template: u32,
    /// The lowest and the highest, of IPv6 and of IPv4.
    pod_addresses: [Option<(Ip, Ip)>; 2],
}

struct Stored {
    serial: u32,
    part: (Detail, u8),
    digest: u64,
    has_usage: bool,
}

/// What one tick has to store of nodes.
pub struct Changes {
    nodes: Vec<NodeId>,
    /// Those whose members may add up to something else.
    holders: Vec<NodeId>,
    usage: Vec<(NodeId, Option<Usage>)>,
}

impl Changes {
    /// With `all_usage`, every node's usage is stored, and otherwise that of those that changed or were `measured`.
    pub fn between([previous, graph]: [&Snapshot; 2], all_usage: bool, measured: &[NodeId]) -> Self {
        let mut nodes = graph.changed_since(previous);
        if !all_usage && !measured.is_empty() {
            nodes.extend(measured);
            nodes.sort_unstable();
            nodes.dedup();
        }
        let versions = nodes.iter().flat_map(|id| [previous, graph].map(|graph| graph.node(*id))).flatten();
        let holders = versions.flat_map(|node| node.holders()).chain(nodes.iter().copied());
        let holders = holders.chain(graph.severities_changed_since(previous)).filter(|id| has_members(id.kind()));
        let holders = Vec::from_iter(BTreeSet::from_iter(holders));
        let metered = if all_usage {
            Vec::from_iter(MEASURED.into_iter().flat_map(|kind| graph.nodes(kind)))
        } else {
            let own = nodes.iter().filter(|id| matches!(id.kind(), Kind::Process | Kind::Container));
            Vec::from_iter(own.chain(&holders).filter_map(|id| graph.node(*id)))
        };
        let mut usage = Vec::with_capacity(metered.len());
        for nodes in metered.chunks(FETCHED_AT_ONCE) {
            graph.fetch_meters(nodes);
            usage.extend(nodes.iter().map(|node| (node.id, graph.usage(node))));
        }
        Self { nodes, holders, usage }
    }
}

impl Nodes {
    pub fn new(partitions: Partitions) -> Self {
        let (stored, summaries, templates, last_serials, pod_addresses) = Default::default();
        Self { partitions, stored, summaries, templates, last_serials, last_template: 0, pod_addresses }
    }

    /// It reads no usage, so the graph may have let go of its readings since its `changes` were found. A large
    /// map's first tick takes many seconds, so it calls `keep_up` now and then.
    pub fn write(
        &mut self,
        [previous, graph]: [&Snapshot; 2],
        changes: Changes,
        overview: &mut Overview,
        writer: &mut Writer<impl Write>,
        mut keep_up: impl FnMut(),
    ) -> io::Result<()> {
        for (done, id) in changes.nodes.into_iter().enumerate() {
            if done % NODES_AT_ONCE == 0 {
                keep_up();
            }
            let [old, new] = [previous, graph].map(|graph| graph.node(id).map(|node| &**node));
            let notable = id.kind() != Kind::Process && !old.or(new).is_some_and(|node| node.transient);
            if notable && old.map(|node| &node.state) != new.map(|node| &node.state) {
                overview.changes += 1;
                new.or(old).inspect(|node| namespace_changes::count(&mut overview.namespaces, &node.place));
            }
            self.write_node(graph, id, new, writer)?;
            if id.kind() == Kind::Pod {
                self.note_pod(previous, [old, new], overview, writer)?;
            }
        }
        changes.holders.into_iter().try_for_each(|id| self.write_summary(graph, id, writer))?;
        self.write_usage(&changes.usage, writer)
    }

    fn write_node(
        &mut self,
        graph: &Snapshot,
        id: NodeId,
        node: Option<&Node>,
        writer: &mut Writer<impl Write>,
    ) -> io::Result<()> {
        let part = node.map(|node| self.partitions.of_node(id, &node.place));
        if self.stored.get(&id).is_some_and(|stored| Some(stored.part) != part)
            && let Some(Stored { serial, part: (detail, partition), .. }) = self.stored.remove(&id)
        {
            self.summaries.remove(&id);
            writer.add(Stream::Nodes(detail).at(partition), 4, |tick| tick.removed_nodes.push(serial))?;
        }
        let Some((node, part)) = node.zip(part) else { return Ok(()) };
        let body = encode_node(graph, node);
        let digest = digest(&body);
        let stored = self.stored.entry(id).or_insert_with(|| {
            let serial = self.last_serials.entry(part).or_default();
            *serial += 1;
            Stored { serial: *serial, part, digest: !digest, has_usage: false }
        });
        if std::mem::replace(&mut stored.digest, digest) == digest {
            return Ok(());
        }
        let put = Put { serial: stored.serial, body, id: id_bytes(id), well: node.state.condition == Condition::Ok };
        writer.add(Stream::Nodes(part.0).at(part.1), put.body.len(), |tick| tick.nodes.push(put))
    }

    fn write_summary(&mut self, graph: &Snapshot, id: NodeId, writer: &mut Writer<impl Write>) -> io::Result<()> {
        let Some(&Stored { serial, part: (detail, partition), .. }) = self.stored.get(&id) else { return Ok(()) };
        let summary = encode_summary(graph, id, serial);
        if self.summaries.insert(id, digest(&summary)) == Some(digest(&summary)) {
            return Ok(());
        }
        writer.add(Stream::Nodes(detail).at(partition), 16, |tick| tick.summaries.push(summary))
    }

    fn write_usage(&mut self, usage: &[(NodeId, Option<Usage>)], writer: &mut Writer<impl Write>) -> io::Result<()> {
        let mut tables = BTreeMap::<_, Rows>::new();
        for usage in usage.chunks(FETCHED_AT_ONCE) {
            usage.iter().for_each(|(id, _)| _ = black_box(self.stored.get(id).map(|it| it.serial)));
            for (id, usage) in usage {
                let Some(stored) = self.stored.get_mut(id) else { continue };
                if std::mem::replace(&mut stored.has_usage, usage.is_some()) || usage.is_some() {
                    tables.entry(stored.part).or_default().push(stored.serial, &usage.map_or(NO_USAGE, usage_row));
                }
            }
        }
        tables.into_iter().try_for_each(|((detail, partition), rows)| {
            writer.add(Stream::Usage(detail).at(partition), 0, |tick| tick.tables.push(rows.into_table(0, &USAGE_TAGS)))
        })
    }

    /// Keeps what policies need of a pod.
    fn note_pod(
        &mut self,
        previous: &Snapshot,
        [old, new]: [Option<&Node>; 2],
        overview: &mut Overview,
        writer: &mut Writer<impl Write>,
    ) -> io::Result<()> {
        let addressed = new.into_iter().filter(|pod| !pod.place.host_network).flat_map(|pod| &pod.facts);
        for ip in addressed.flat_map(|fact| fact.record().addresses()) {
            let range = &mut self.pod_addresses[usize::from(ip.addr().is_ipv4())];
            let wider = range.map_or([ip; 2], |(low, high)| [low, high]).into_iter().chain([ip]);
            let wider = wider.clone().min_by_key(|ip| ip.addr()).zip(wider.max_by_key(|ip| ip.addr()));
            overview.pod_addresses.extend((std::mem::replace(range, wider) != wider).then_some(ip));
        }
        let [was, is] = [old, new].map(|pod| pod?.place.template);
        if was == is {
            return Ok(());
        }
        let aliases = old.zip(new).into_iter().flat_map(|(old, new)| stood_in(previous, old, new));
        overview.aliases.extend(aliases.flatten().map(id_bytes));
        if let Some((template, pod)) = is.zip(new) {
            let (serial, pods) = self.templates.entry(template).or_insert((self.last_template + 1, 0));
            *pods += 1;
            if *pods == 1 {
                self.last_template += 1;
                let put = Put { serial: *serial, body: encode_template(pod), id: id_bytes(template), well: true };
                writer.add(Stream::Templates.at(SHARED), put.body.len(), |tick| tick.nodes.push(put))?;
            }
        }
        let Some((template, (serial, pods))) = was.and_then(|id| Some((id, self.templates.get_mut(&id)?))) else {
            return Ok(());
        };
        *pods -= 1;
        let (serial, is_unused) = (*serial, *pods == 0);
        if !is_unused {
            return Ok(());
        }
        self.templates.remove(&template);
        writer.add(Stream::Templates.at(SHARED), 4, |tick| tick.removed_nodes.push(serial))
    }
}

/// The workload and the template that a pod had only until its spec or its owner's was known, with the true ones.
fn stood_in(previous: &Snapshot, old: &Node, new: &Node) -> impl Iterator<Item = [NodeId; 2]> + use<> {
    let [had_spec, has_spec] = [old, new].map(|pod| pod.facts.iter().any(|fact| fact.record().as_pod().is_some()));
    let workload = old.place.workload.and_then(|id| previous.node(id)).filter(|it| it.facts.is_empty());
    let was_vague = has_spec
        && workload.is_some_and(|it| match &*it.subkind {
            "Pod" => !had_spec,
            kind => matches!(kind, "Job" | "ReplicaSet") && old.place.workload != new.place.workload,
        });
    let pairs = [(old.place.workload, new.place.workload), (old.place.template, new.place.template)];
    pairs.into_iter().filter_map(move |(old, new)| Some([old?, new?]).filter(|[old, new]| was_vague && old != new))
}

fn digest(value: impl Hash) -> u64 {
    foldhash::quality::FixedState::default().hash_one(value)
}
