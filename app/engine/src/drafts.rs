//! Many facts can describe one node, as each pod does its namespace. The best informed draft is shown.
//!
//! The earliest stage's drafts rank first, so that no stage can change what it reads, or what an earlier one does.

use std::cmp::Reverse;
use std::sync::Arc;

use foldhash::HashMap;
use heddle_graph::{Node, State};
use heddle_model::{Kind, NodeId};
use smallvec::SmallVec;

use super::recent::Recent;

/// Equal drafts are counted. After [`Drafts::choose`], the best comes first.
#[derive(Default)]
pub struct Drafts {
    rivals: HashMap<NodeId, Rivals>,
    /// What has lately left the map, with no fact but a pod's spec. A pod is also here under the container ID of its sandbox.
    departed: Recent<NodeId, Arc<Node>, DEPARTED_MS>,
}

/// Longer than a probe reports any traffic.
const DEPARTED_MS: u64 = 90_000;

type Rivals = SmallVec<[(Arc<Node>, u32); 1]>;

impl Drafts {
    pub fn best(&self, id: NodeId) -> Option<&Arc<Node>> {
        Some(&self.rivals.get(&id)?.first()?.0)
    }

    pub fn departed(&self, id: NodeId) -> Option<&Arc<Node>> {
        self.departed.get(id)
    }

    /// Takes note that the map shows `new` in place of `old`. Gives the IDs under which a node has departed by that.
    pub fn note_change(&mut self, old: Option<&Arc<Node>>, new: Option<&Arc<Node>>) -> Vec<NodeId> {
        let old = match [old, new].map(|node| node.filter(|node| is_reported(node))) {
            [Some(old), None] if !old.place.stale => old,
            [None, Some(new)] => {
                ids_of(new).for_each(|id| self.departed.remove(id));
                return Vec::new();
            }
            _ => return Vec::new(),
        };
        let gone = Node::new(old.id, &old.name, old.place.clone(), State::GONE).of_subkind(old.subkind.clone());
        let spec = old.facts.iter().find(|fact| fact.record().as_pod().is_some());
        let gone = Arc::new(Node { transient: true, pod: old.pod.clone(), ..gone.described_by(spec) });
        ids_of(old).inspect(|id| self.departed.insert(*id, gone.clone())).collect()
    }

    /// Gives the IDs that it forgets.
    pub fn expire(&mut self, now_ms: i64) -> Vec<NodeId> {
        self.departed.expire(now_ms)
    }

    /// Also says whether it is the first of its content.
    pub fn add(&mut self, node: Node) -> (Arc<Node>, bool) {
        let rivals = self.rivals.entry(node.id).or_default();
        let index = rivals.iter().position(|(draft, _)| **draft == node).unwrap_or_else(|| {
            rivals.push((Arc::new(node), 0));
            rivals.len() - 1
        });
        let (draft, count) = &mut rivals[index];
        *count += 1;
        (draft.clone(), *count == 1)
    }

    /// Says whether it was the last of its content.
    pub fn remove(&mut self, node: &Arc<Node>) -> bool {
        let Some(rivals) = self.rivals.get_mut(&node.id) else { return false };
        let before = rivals.len();
        rivals.retain(|(draft, count)| {
            *count -= u32::from(Arc::ptr_eq(draft, node));
            *count > 0
        });
        rivals.len() < before
    }

    pub fn choose(&mut self, id: NodeId) -> Option<Arc<Node>> {
        let rivals = self.rivals.get_mut(&id)?;
        let best = (0..rivals.len()).max_by_key(|&index| {
            let node = &rivals[index].0;
            let informed = (!node.unprobed, !node.transient, node.facts.len());
            (Reverse(node.stage), informed, &node.name, &node.subkind, &node.state, &node.place)
        });
        let Some(best) = best else {
            self.rivals.remove(&id);
            return None;
        };
        rivals.swap(0, best);
        rivals.shrink_to_fit();
        Some(rivals[0].0.clone())
    }
}

/// Whether it can hold processes, and is on the map for its own sake and not for some traffic's.
fn is_reported(node: &Node) -> bool {
    match node.id.kind() {
        Kind::Container => !node.facts.is_empty(),
        Kind::Pod | Kind::Image | Kind::Workload | Kind::Service | Kind::Namespace => !node.transient,
        Kind::Process | Kind::Host | Kind::Outside | Kind::Group => false,
    }
}

fn ids_of(node: &Node) -> impl Iterator<Item = NodeId> {
    let sandboxes = node.facts.iter().filter_map(|fact| fact.origin.host.zip(fact.record().as_sandbox()));
    sandboxes.map(|(host, sandbox)| NodeId::container(host, &sandbox.id)).chain([node.id])
}
