//! All that one probe has said, and whether it still speaks.

use std::collections::VecDeque;
use std::sync::Arc;

use heddle_graph::Origin;
use heddle_graph::roster::STALE_AFTER_MS;
use heddle_model::report::{Cluster, Host, SourceState};
use heddle_model::{Hello, NodeId, Record};

use super::placement::Placement;
use super::table::{Row, Table};
use crate::ingest::Arrival;

/// Long enough for a probe's upgrade or a quick reboot.
pub const EXPIRE_AFTER_MS: i64 = 180_000;
/// A probe's next frame is read only once its last has reached the engine, and may then wait twice: to be decoded,
/// and to be applied.
const DELAYS_ALLOWED: i64 = 3;
/// With this, a probe is stale within a minute however busy the app is.
const LONGEST_ALLOWANCE_MS: i64 = 45_000;
/// A smaller offset cannot be told from delay on the way.
const SKEW_FLOOR_MS: i64 = 2_000;
const SKEW_WINDOW_MS: i64 = 30_000;
/// Holds a blank `Host`, so that a host has a node even if its probe cannot describe it.
const ANCHOR_SLOT: u64 = u64::MAX;

pub struct Probe {
    pub hello: Arc<Hello>,
    /// Set while it is the one that speaks for its host or cluster.
    pub origin: Option<Arc<Origin>>,
    pub placement: Placement,
    /// Its host's [`NodeId::cloned_host`], by which the roster knows it. Absent for a cluster watcher.
    pub(super) boot: Option<NodeId>,
    pub(super) first_heard_ms: i64,
    pub last_heard_ms: i64,
    /// Its silence counts only from then, since its next report may have been waiting for the app.
    excused_ms: i64,
    /// It has been found stale, and has not been heard since.
    pub(super) is_silent: bool,
    /// The roster has retired it, and it has not been heard since.
    pub(super) retired: bool,
    pub connected: bool,
    /// How far its clock is ahead of the app's; 0 when within two seconds.
    pub skew_ms: i64,
    /// How long its last frame had waited for the app.
    pub late_ms: i64,
    pub(super) epoch: u64,
    pub(super) table: Table,
    /// Until then, its table also holds the last traffic of the run that it replaced.
    pub(super) inherits_until_ms: Option<i64>,
    /// The slots of the records that are read whether or not it is elected: see [`Probe::is_about_itself`].
    pub(super) own_slots: Vec<u64>,
    /// (received, sent minus received), with falling offsets: the first is the least delayed.
    offsets: VecDeque<(i64, i64)>,
}

/// What a probe says of the cluster that it is in.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Claim<'a> {
    None,
    /// It has an account in some cluster, and cannot say in which.
    Pending,
    Uid(&'a str),
}

impl Probe {
    pub(super) fn new(hello: Arc<Hello>, first_heard_ms: i64, mut table: Table) -> Self {
        if hello.machine.is_some() {
            let stored = table.store(Host::default().into(), None);
            table.rows.insert(ANCHOR_SLOT, Row { stored, fact: None });
        }
        Self {
            placement: Placement { cluster: hello.cluster.as_str().into(), uid: None },
            boot: hello.machine.as_ref().map(NodeId::cloned_host),
            hello,
            origin: None,
            first_heard_ms,
            retired: false,
            last_heard_ms: i64::MIN,
            excused_ms: i64::MIN,
            is_silent: false,
            connected: true,
            skew_ms: 0,
            late_ms: 0,
            epoch: 0,
            table,
            inherits_until_ms: None,
            own_slots: Vec::new(),
            offsets: VecDeque::new(),
        }
    }

    pub fn stale(&self, now_ms: i64) -> bool {
        now_ms.saturating_sub(self.last_heard_ms.max(self.excused_ms)) >= STALE_AFTER_MS
    }

    /// Reports take this long to reach the engine.
    pub(super) fn allow_for_delay(&mut self, delay_ms: i64, now_ms: i64) {
        if self.connected && !self.is_silent {
            let allowance_ms = delay_ms.saturating_mul(DELAYS_ALLOWED).min(LONGEST_ALLOWANCE_MS);
            self.excused_ms = self.excused_ms.max(now_ms.min(self.last_heard_ms.saturating_add(allowance_ms)));
        }
    }

    pub(super) fn expired(&self, now_ms: i64) -> bool {
        self.retired || now_ms.saturating_sub(self.last_heard_ms) >= EXPIRE_AFTER_MS
    }

    /// Its `Source` and `Capture` records.
    pub fn health(&self) -> impl Iterator<Item = &Record> {
        self.own_records().filter(|record| matches!(record, Record::Source(_) | Record::Capture(_)))
    }

    /// Whether a record says how a probe is doing, or which cluster it is in.
    pub(super) fn is_about_itself(record: &Record) -> bool {
        match record {
            Record::Source(_) | Record::Capture(_) | Record::Cluster(_) | Record::Kubelet(_) => true,
            Record::Namespace(namespace) => namespace.meta.name == Cluster::NAMESPACE,
            _ => false,
        }
    }

    fn own_records(&self) -> impl Iterator<Item = &Record> {
        self.own_slots.iter().filter_map(|slot| Some(&self.table.rows.get(slot)?.stored.record))
    }

    pub(super) fn claim(&self) -> Claim<'_> {
        let uid = self.own_records().find_map(|record| match record {
            Record::Cluster(cluster) => Some(&*cluster.uid),
            Record::Namespace(namespace) if Self::is_about_itself(record) => Some(&*namespace.meta.uid),
            _ => None,
        });
        uid.map_or(Claim::None, |uid| if uid.is_empty() { Claim::Pending } else { Claim::Uid(uid) })
    }

    /// Its kubelet's name for itself, else its `--node-name`.
    pub(super) fn node_name(&self) -> Option<&str> {
        let of_kubelet = self.own_records().filter_map(Record::as_kubelet).map(|kubelet| &*kubelet.node_name);
        of_kubelet.chain([&*self.hello.node_name]).find(|name| !name.is_empty())
    }

    pub(super) fn working_sources(&self) -> usize {
        self.health().filter_map(Record::as_source).filter(|source| source.state() == SourceState::Ok).count()
    }

    /// When its host booted, on the app's clock.
    pub(super) fn booted_ms(&self) -> i64 {
        self.hello.machine.as_ref().map_or(i64::MIN, |machine| machine.booted_ms.saturating_sub(self.offset_ms()))
    }

    /// Notes a frame's times. Delay only ever lowers the offset, so the highest recent one is the truest.
    pub(super) fn heard(&mut self, sent_ms: i64, Arrival { received_ms, held_ms }: Arrival) {
        // Frames that passed through two replicas may be a little out of order. More than that is a clock set back.
        if received_ms < self.last_heard_ms.saturating_sub(STALE_AFTER_MS) {
            (self.last_heard_ms, self.excused_ms) = (received_ms, i64::MIN);
            self.offsets.clear();
        }
        (self.last_heard_ms, self.retired, self.is_silent) = (self.last_heard_ms.max(received_ms), false, false);
        // The app's own delay must not pass for a slow clock. That would move the probe's traffic in time, to whoever held
        // an address then, and have all its records derived again, which delays the app still more.
        let least = sent_ms.saturating_sub(received_ms);
        let offset = self.skew_ms.clamp(least, least.saturating_add(held_ms.into()));
        self.late_ms = offset - least;
        self.offsets.retain(|&(at, older)| older > offset && received_ms - at < SKEW_WINDOW_MS);
        self.offsets.push_back((received_ms, offset));
        let best = self.offset_ms();
        if best.saturating_abs() < SKEW_FLOOR_MS {
            self.skew_ms = 0;
        } else if best.abs_diff(self.skew_ms) > SKEW_FLOOR_MS.unsigned_abs() / 2 {
            self.skew_ms = best;
        }
    }

    fn offset_ms(&self) -> i64 {
        self.offsets.front().map_or(0, |&(_, offset)| offset)
    }
}
