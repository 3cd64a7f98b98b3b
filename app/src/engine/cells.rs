//! Remembers what each fact derived and what it read, and derives it again when that changes.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;
use heddle_model::NodeId;
use ipnet::IpNet;
use smallvec::SmallVec;

use super::derive::{self, Derived, Reader};
use super::{Facts, Topic};
use crate::graph::{FactId, Node, Snapshot};

#[derive(Default)]
pub struct Cells {
    cells: Vec<Cell>,
    /// (topic, fact that read it). Half a digest will do: a clash costs one needless derivation.
    readers: BTreeSet<(u64, FactId)>,
    /// Many facts can describe one node, as each pod does its namespace. Equal drafts are counted.
    drafts: HashMap<NodeId, Drafts>,
    /// (stage, fact), so that a fact is derived after the nodes that it reads.
    due: BTreeSet<(u8, FactId)>,
}

type Drafts = SmallVec<[(Arc<Node>, u32); 1]>;

#[derive(Default)]
struct Cell {
    read: Box<[u64]>,
    drafts: Box<[Arc<Node>]>,
    attached_to: Box<[NodeId]>,
}

impl Cells {
    pub fn settle(&mut self, facts: &mut Facts, graph: &mut Snapshot, networks: &[(String, IpNet)]) {
        let changes = facts.take_changes();
        self.due.extend(changes.facts.into_iter().map(|id| (stage(facts, id), id)));
        for topic in changes.topics {
            self.wake(facts, topic);
        }
        while let Some((_, id)) = self.due.pop_first() {
            let reader = Reader::new(facts, graph).with_networks(networks);
            let derived = reader.derive(id);
            self.store(id, derived, facts, graph);
        }
    }

    fn wake(&mut self, facts: &Facts, topic: u64) {
        let readers = self.readers.range((topic, 0)..=(topic, FactId::MAX));
        self.due.extend(readers.map(|&(_, id)| (stage(facts, id), id)));
    }

    fn store(&mut self, id: FactId, derived: Derived, facts: &Facts, graph: &mut Snapshot) {
        if self.cells.len() <= id as usize {
            self.cells.resize_with(id as usize + 1, Cell::default);
        }
        let old = std::mem::take(&mut self.cells[id as usize]);
        for topic in old.read.iter().filter(|topic| derived.read.binary_search(topic).is_err()) {
            self.readers.remove(&(*topic, id));
        }
        let newly_read = derived.read.iter().filter(|topic| old.read.binary_search(topic).is_err());
        self.readers.extend(newly_read.map(|topic| (*topic, id)));

        old.attached_to.iter().for_each(|node| graph.attach(*node, id, None));
        derived.attached_to.iter().for_each(|node| graph.attach(*node, id, facts.get(id).cloned()));
        graph.set_links(id, derived.links);

        let drafts: Box<[_]> = derived.nodes.into_iter().map(|node| self.add_draft(node)).collect();
        old.drafts.iter().for_each(|draft| self.remove_draft(draft));
        for draft in drafts.iter().chain(&old.drafts) {
            self.publish(draft.id, facts, graph);
        }
        self.cells[id as usize] = Cell { read: derived.read.into(), drafts, attached_to: derived.attached_to.into() };
    }

    fn add_draft(&mut self, node: Node) -> Arc<Node> {
        let drafts = self.drafts.entry(node.id).or_default();
        let index = drafts.iter().position(|(draft, _)| **draft == node).unwrap_or_else(|| {
            drafts.push((Arc::new(node), 0));
            drafts.len() - 1
        });
        drafts[index].1 += 1;
        drafts[index].0.clone()
    }

    fn remove_draft(&mut self, node: &Arc<Node>) {
        let Some(drafts) = self.drafts.get_mut(&node.id) else { return };
        drafts.retain(|(draft, count)| {
            *count -= u32::from(Arc::ptr_eq(draft, node));
            *count > 0
        });
        if drafts.is_empty() {
            self.drafts.remove(&node.id);
        }
    }

    /// Puts the best informed draft of a node in the graph.
    fn publish(&mut self, id: NodeId, facts: &Facts, graph: &mut Snapshot) {
        let drafts = self.drafts.get(&id).into_iter().flatten().map(|(draft, _)| draft);
        let best = drafts.max_by_key(|node| {
            (!node.unprobed, !node.transient, node.facts.len(), &node.name, &node.subkind, &node.state, &node.place)
        });
        let old = graph.node(id);
        if old.map(Arc::as_ptr) == best.map(Arc::as_ptr) {
            return;
        }
        let moved = old.map(|node| &node.place) != best.map(|node| &node.place);
        graph.set_node(id, best.cloned());
        if moved {
            self.wake(facts, Topic::Place(id).digest() as u64);
        }
    }
}

fn stage(facts: &Facts, id: FactId) -> u8 {
    facts.get(id).map_or(0, |fact| derive::stage(fact.record()))
}
