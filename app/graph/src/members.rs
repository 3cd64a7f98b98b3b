//! What a node's members add up to: their states, and what they use.

use std::hint::black_box;
use std::sync::Arc;

use heddle_model::report::Usage;
use heddle_model::{Kind, NodeId};
use heddle_schema::{Condition, Severity};
use smallvec::SmallVec;

use crate::{MeterId, Node, Snapshot, UsageRow};

/// How many nodes to give [`Snapshot::fetch_meters`].
pub const FETCHED_AT_ONCE: usize = 64;

/// The states of a node's [counted members](Snapshot::counted_members).
#[derive(Clone, Debug, Default, PartialEq, Hash)]
pub struct Members {
    pub all: u32,
    pub ok: u32,
    pub pending: u32,
    pub failing: u32,
    pub stale: u32,
    pub system: u32,
    pub pods: u32,
    /// The reason of the first that is failing.
    pub fault: Option<String>,
}

/// What history keeps of a node's members, so that it can be shown without reading them.
#[derive(Clone, Debug, Default)]
pub struct Summary {
    pub members: Members,
    pub usage: Option<Usage>,
    pub severity: Option<Severity>,
}

pub fn has_members(kind: Kind) -> bool {
    matches!(kind, Kind::Image | Kind::Workload | Kind::Service | Kind::Namespace | Kind::Host)
}

impl Snapshot {
    /// The members that a node's metrics add up: none of them is inside another.
    pub fn counted_members(&self, id: NodeId) -> impl Iterator<Item = &Arc<Node>> {
        self.members_that_may_count(id).filter(move |it| {
            !it.transient && (id.kind() != Kind::Host || it.id.kind() == Kind::Pod || it.place.pod.is_none())
        })
    }

    /// It reads none of them.
    fn members_that_may_count(&self, id: NodeId) -> impl Iterator<Item = &Arc<Node>> {
        let kinds: &[Kind] = match id.kind() {
            Kind::Host => &[Kind::Container, Kind::Pod],
            kind if has_members(kind) => &[Kind::Process, Kind::Container, Kind::Pod],
            _ => &[],
        };
        kinds.iter().flat_map(move |of| self.members_of_kind(id, *of)).map(|(_, member)| member)
    }

    pub fn member_states(&self, id: NodeId) -> Members {
        if let Some(summary) = self.summary(id) {
            return summary.members.clone();
        }
        let mut sum = Members::default();
        for member in self.counted_members(id) {
            let is = |condition| u32::from(member.state.condition == condition);
            if sum.failing == 0 && is(Condition::Failing) == 1 {
                sum.fault.clone_from(&member.state.reason);
            }
            sum.all += 1;
            sum.ok += is(Condition::Ok);
            sum.pending += is(Condition::Pending);
            sum.failing += is(Condition::Failing);
            sum.pods += u32::from(member.id.kind() == Kind::Pod);
            sum.stale += u32::from(member.place.stale);
            sum.system += u32::from(member.place.system);
        }
        sum
    }

    /// The meters that add up to a node's usage. A host has its own, which includes what runs on it.
    pub fn meters_of<'a>(&'a self, node: &'a Node) -> impl Iterator<Item = UsageRow<'a>> {
        let members = (node.id.kind() != Kind::Host).then(|| self.counted_members(node.id)).into_iter().flatten();
        node.meters.iter().chain(members.flat_map(|member| &member.meters)).map(|meter| UsageRow(self.row(*meter)))
    }

    /// Brings these nodes' meters into the processor's cache, which a large map does not fit in. In each short pass
    /// the misses overlap, where the real work would wait for each in turn.
    pub fn fetch_meters(&self, nodes: &[&Arc<Node>]) {
        let meters = SmallVec::<[MeterId; FETCHED_AT_ONCE]>::from_iter(nodes.iter().flat_map(|it| &it.meters).copied());
        let tables = || meters.iter().filter_map(|meter| Some((self.meters.get(meter.table)?, meter.row)));
        tables().for_each(|(table, row)| _ = black_box(table.page(row).is_some()));
        tables().for_each(|(table, row)| _ = black_box(table.row(row).len()));
        tables().for_each(|(table, row)| _ = black_box(table.row(row).first().copied()));
    }

    #[inline]
    pub fn usage(&self, node: &Node) -> Option<Usage> {
        let latest = |meter: &MeterId| UsageRow(self.row(*meter)).latest();
        if node.id.kind() == Kind::Host || !has_members(node.id.kind()) {
            return node.meters.iter().filter_map(latest).reduce(Usage::plus);
        }
        if let Some(summary) = self.summary(node.id) {
            return summary.usage;
        }
        let members = Vec::from_iter(self.members_that_may_count(node.id));
        let batches = members.chunks(FETCHED_AT_ONCE).inspect(|batch| self.fetch_meters(batch));
        let meters = batches.flatten().filter(|it| !it.transient).flat_map(|member| &member.meters);
        node.meters.iter().chain(meters).filter_map(latest).reduce(Usage::plus)
    }

    #[inline]
    pub(crate) fn summary(&self, id: NodeId) -> Option<&Summary> {
        self.summaries.get(&id)
    }
}
