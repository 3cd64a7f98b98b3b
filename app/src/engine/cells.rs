//! Remembers what each fact derived and what it read, and derives it again when that changes.

use std::collections::BTreeSet;
use std::sync::Arc;

use heddle_model::NodeId;
use ipnet::IpNet;
use smallvec::SmallVec;

use super::derive::{self, Derived, Reader};
use super::drafts::Drafts;
use super::topic::Tag;
use super::{Facts, Topic};
use crate::graph::{FactId, Node, Snapshot};

#[derive(Default)]
pub struct Cells {
    cells: Vec<Cell>,
    /// A topic's tag, and in the low half, a fact that read it.
    readers: BTreeSet<u64>,
    drafts: Drafts,
    /// (stage, fact), so that a fact is derived after the nodes that it reads.
    due: BTreeSet<(u8, FactId)>,
}

#[derive(Default)]
struct Cell {
    /// Sorted.
    read: Box<[Tag]>,
    made: Box<[Made]>,
}

enum Made {
    Draft(Arc<Node>),
    AttachmentTo(NodeId),
}

impl Cells {
    pub fn settle(&mut self, facts: &mut Facts, graph: &mut Snapshot, networks: &[(String, IpNet)]) {
        let mut changes = facts.take_changes();
        changes.signs.into_iter().for_each(|flow| graph.touch_links(flow));
        self.due.extend(changes.facts.into_iter().map(|id| (stage(facts, id), id)));
        changes.topics.sort_unstable();
        changes.topics.dedup();
        for topic in changes.topics {
            self.wake(facts, topic);
        }
        while let Some((_, id)) = self.due.pop_first() {
            let derived = Reader::deriving(facts, &self.drafts, networks).derive(id);
            self.store(id, derived, facts, graph);
        }
    }

    fn wake(&mut self, facts: &Facts, topic: Tag) {
        let readers = self.readers.range(reader(topic, 0)..=reader(topic, FactId::MAX));
        self.due.extend(readers.map(|&reader| (stage(facts, reader as FactId), reader as FactId)));
    }

    fn store(&mut self, id: FactId, derived: Derived, facts: &Facts, graph: &mut Snapshot) {
        if self.cells.len() <= id as usize {
            self.cells.resize_with(id as usize + 1, Cell::default);
        }
        let old = std::mem::take(&mut self.cells[id as usize]);
        for topic in old.read.iter().filter(|topic| derived.read.binary_search(topic).is_err()) {
            self.readers.remove(&reader(*topic, id));
        }
        let newly_read = derived.read.iter().filter(|topic| old.read.binary_search(topic).is_err());
        self.readers.extend(newly_read.map(|topic| reader(*topic, id)));
        graph.set_links(id, derived.links);

        let mut made = Vec::with_capacity(derived.nodes.len() + derived.attached_to.len());
        let mut contested = SmallVec::<[NodeId; 4]>::new();
        for node in derived.nodes {
            let (draft, is_new) = self.drafts.add(node);
            contested.extend(is_new.then_some(draft.id));
            made.push(Made::Draft(draft));
        }
        for old in old.made {
            match old {
                Made::Draft(draft) => contested.extend(self.drafts.remove(&draft).then_some(draft.id)),
                Made::AttachmentTo(node) if derived.attached_to.contains(&node) => {}
                Made::AttachmentTo(node) => graph.attach(node, id, None),
            }
        }
        for node in derived.attached_to {
            graph.attach(node, id, facts.get(id).cloned());
            made.push(Made::AttachmentTo(node));
        }
        contested.into_iter().for_each(|node| self.publish(node, facts, graph));
        self.cells[id as usize] = Cell { read: derived.read.as_slice().into(), made: made.into() };
    }

    fn publish(&mut self, id: NodeId, facts: &Facts, graph: &mut Snapshot) {
        let (old, best) = (graph.node(id), self.drafts.choose(id));
        if old.map(Arc::as_ptr) == best.as_ref().map(Arc::as_ptr) {
            return;
        }
        let moved = old.map(|node| &node.place) != best.as_ref().map(|node| &node.place);
        graph.set_node(id, best);
        if moved {
            self.wake(facts, Topic::Place(id).digest() as Tag);
        }
    }
}

fn reader(topic: Tag, fact: FactId) -> u64 {
    u64::from(topic) << FactId::BITS | u64::from(fact)
}

fn stage(facts: &Facts, id: FactId) -> u8 {
    facts.get(id).map_or(0, |fact| derive::stage(fact.record()))
}
