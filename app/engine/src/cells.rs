//! Remembers what each fact derived and what it read, and derives it again when that changes.

use std::cmp::Reverse;
use std::panic::resume_unwind;
use std::sync::{Arc, LazyLock};
use std::thread::available_parallelism;
use std::time::Instant;

use foldhash::HashSet;
use heddle_graph::{FactId, Node, Snapshot, Via, grown};
use heddle_model::NodeId;
use heddle_model::report::Direction;
use ipnet::IpNet;
use smallvec::SmallVec;

use super::derive::{self, Derived, Reader};
use super::drafts::Drafts;
use super::readers::Readers;
use super::topic::Tag;
use super::{Facts, Topic};

/// The facts of one stage do not read what each other derive, so this many are derived before any is stored.
const BATCH: usize = 2048;
/// With more, storing what they derive would take most of the time anyway.
const MOST_THREADS: usize = 4;

#[derive(Default)]
pub struct Cells {
    /// By fact.
    made: Vec<Box<[Made]>>,
    readers: Readers,
    drafts: Drafts,
    /// Each Service that links name, held once.
    vias: HashSet<Arc<Via>>,
    /// Topics that have changed, and whose readers are not yet due.
    changed: Vec<Tag>,
    /// By stage, so that a fact is derived after the nodes that it reads.
    due: [Due; derive::STAGES],
}

#[derive(Default)]
struct Due {
    /// Sorted with the next one last, unless `mixed`.
    facts: Vec<FactId>,
    mixed: bool,
}

enum Made {
    Draft(Arc<Node>),
    AttachmentTo(NodeId),
}

impl Cells {
    /// False if the deadline came first.
    pub fn settle(
        &mut self,
        facts: &mut Facts,
        graph: &mut Snapshot,
        networks: &[(String, IpNet)],
        deadline: Option<Instant>,
    ) -> bool {
        let mut changes = facts.take_changes();
        for flow in changes.flows {
            graph.set_links(flow, Vec::new());
            graph.set_inbound(flow, None);
        }
        self.changed.extend(self.drafts.expire(graph.at_ms).into_iter().map(place_tag));
        changes.facts.into_iter().for_each(|id| make_due(&mut self.due, facts, id));
        self.changed.append(&mut changes.topics);
        loop {
            self.wake(facts);
            let Some(stage) = self.due.iter().position(|due| !due.facts.is_empty()) else { return true };
            let due = &mut self.due[stage];
            if std::mem::take(&mut due.mixed) {
                due.facts.sort_by_key(|id| Reverse(*id));
                due.facts.dedup();
            }
            while !self.due[stage].facts.is_empty() {
                let due = &mut self.due[stage].facts;
                let batch: Vec<_> = due.drain(due.len().saturating_sub(BATCH)..).rev().collect();
                let all = derive_all(&batch, facts, &self.drafts, networks);
                facts.set_read_elsewhere(all.iter().map(|(id, derived)| (*id, derived.is_read_elsewhere)));
                all.into_iter().for_each(|(id, derived)| self.store(id, derived, facts, graph));
                if batch.len() == BATCH && deadline.is_some_and(|it| Instant::now() >= it) {
                    return false;
                }
            }
            self.due[stage] = Due::default();
        }
    }

    fn wake(&mut self, facts: &Facts) {
        let mut topics = std::mem::take(&mut self.changed);
        topics.sort_unstable();
        topics.dedup();
        topics.into_iter().flat_map(|topic| self.readers.of(topic)).for_each(|id| make_due(&mut self.due, facts, id));
    }

    fn store(&mut self, id: FactId, mut derived: Derived, facts: &Facts, graph: &mut Snapshot) {
        self.readers.set(id, &derived.read);
        if let Some(fact) = facts.get(id) {
            derived.links.iter_mut().filter_map(|link| link.via.as_mut()).for_each(|via| self.share(via));
            graph.set_links(fact.meter(), derived.links);
            if fact.record().as_flow().is_some_and(|flow| flow.direction() == Direction::Inbound) {
                graph.set_inbound(fact.meter(), Some(fact.stored.clone()));
            }
        }

        let mut made = Vec::with_capacity(derived.nodes.len() + derived.attached_to.len());
        let mut contested = SmallVec::<[NodeId; 4]>::new();
        for node in derived.nodes {
            let (draft, is_new) = self.drafts.add(node);
            contested.extend(is_new.then_some(draft.id));
            made.push(Made::Draft(draft));
        }
        for old in std::mem::take(grown(&mut self.made, id)) {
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
        contested.into_iter().for_each(|node| self.publish(node, graph));
        self.made[id as usize] = made.into();
    }

    fn share(&mut self, via: &mut Arc<Via>) {
        if self.vias.len() == self.vias.capacity() {
            self.vias.retain(|held| Arc::strong_count(held) > 1);
            self.vias.reserve(self.vias.len());
        }
        match self.vias.get(via) {
            Some(held) => *via = held.clone(),
            None => _ = self.vias.insert(via.clone()),
        }
    }

    fn publish(&mut self, id: NodeId, graph: &mut Snapshot) {
        let (old, best) = (graph.node(id), self.drafts.choose(id));
        if old.map(Arc::as_ptr) == best.as_ref().map(Arc::as_ptr) {
            return;
        }
        let moved = old.map(|node| (&node.place, node.stage)) != best.as_ref().map(|node| (&node.place, node.stage));
        let departed = self.drafts.note_change(old, best.as_ref());
        graph.set_node(id, best);
        self.changed.extend(departed.into_iter().chain(moved.then_some(id)).map(place_tag));
    }
}

/// Shares a whole batch out among the processors.
fn derive_all(
    batch: &[FactId],
    facts: &Facts,
    drafts: &Drafts,
    networks: &[(String, IpNet)],
) -> Vec<(FactId, Derived)> {
    static THREADS: LazyLock<usize> =
        LazyLock::new(|| available_parallelism().map_or(1, usize::from).min(MOST_THREADS));
    let derive = |ids: &[FactId]| {
        Vec::from_iter(ids.iter().map(|id| (*id, Reader::deriving(facts, drafts, networks).derive(*id))))
    };
    if batch.len() < BATCH {
        return derive(batch);
    }
    std::thread::scope(|scope| {
        let mut shares = batch.chunks(BATCH.div_ceil(*THREADS));
        let own = shares.next().unwrap_or_default();
        let others: Vec<_> =
            shares.map(|ids| (ids, std::thread::Builder::new().spawn_scoped(scope, move || derive(ids)))).collect();
        let mut all = derive(own);
        for (ids, thread) in others {
            // Where no thread can be had, this one does the work.
            all.extend(
                thread.map_or_else(|_| derive(ids), |it| it.join().unwrap_or_else(|panic| resume_unwind(panic))),
            );
        }
        all
    })
}

fn make_due(due: &mut [Due], facts: &Facts, id: FactId) {
    let due = &mut due[facts.stage(id)];
    due.facts.push(id);
    due.mixed = true;
}

fn place_tag(id: NodeId) -> Tag {
    Topic::Place(id).digest() as Tag
}
