//! Every probe's table, and which of them are elected and so count as facts.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use heddle_graph::roster::Roster;
use heddle_graph::{Column, Fact, FactId, Meters, Reading, TrafficRow};
use heddle_model::Record;

use super::election::{self, ElectionKey};
use super::index::{Changes, Index};
use super::placement::ClusterUids;
use super::probe::Probe;
use super::table::{FIRST_OWN_SLOT, Table};
use super::topic::{Tag, Topic};
use super::watermarks::Watermarks;
use crate::Clue;
use crate::ingest::{Event, Update};

/// In probes.
const LARGE_MAP: usize = 500;

#[derive(Default)]
pub struct Facts {
    probes: HashMap<String, Probe>,
    candidates: HashMap<ElectionKey, Vec<String>>,
    contested: HashSet<ElectionKey>,
    pub(super) roster: Roster,
    cluster_uids: ClusterUids,
    pub(super) watermarks: Watermarks,
    /// Whether something has changed that may put a probe in another cluster.
    unplaced: bool,
    index: Index,
    /// Each probe's, by the number of its table.
    pub(super) meters: Column<Arc<Meters>>,
    free_tables: Vec<u32>,
}

impl Facts {
    /// Every probe, elected or not.
    pub fn probes(&self) -> impl Iterator<Item = &Probe> {
        self.probes.values()
    }

    /// How late the reports of most probes are read. One that sends more than its share is late alone.
    pub(super) fn late_ms(&self) -> i64 {
        let heard = self.probes().filter(|probe| probe.origin.as_ref().is_some_and(|origin| !origin.stale));
        let mut all = Vec::from_iter(heard.map(|probe| probe.late_ms));
        all.sort_unstable();
        all.get(all.len().saturating_sub(1) / 2).copied().unwrap_or(0)
    }

    pub fn probe(&self, id: &str) -> Option<&Probe> {
        self.probes.get(id)
    }

    pub fn roster(&self) -> &Roster {
        &self.roster
    }

    pub fn cluster_uids(&self) -> &ClusterUids {
        &self.cluster_uids
    }

    pub fn get(&self, id: FactId) -> Option<&Fact> {
        self.index.facts.get(id as usize)?.as_ref()
    }

    /// The facts filed under a topic, sorted by host and then by content.
    pub fn filed(&self, topic: Topic<'_>) -> &[Fact] {
        self.filed_under(topic.digest())
    }

    pub(super) fn traffic(&self, flow: &Fact) -> TrafficRow<'_> {
        TrafficRow(self.meters.get(flow.meter().table).map_or(&[], |table| table.row(flow.meter().row)))
    }

    pub(super) fn deleted(&self, object: Topic<'_>) -> Option<&Record> {
        self.index.deleted.get(object.digest())
    }

    /// The facts that a kind of finding starts from, in no particular order.
    pub fn clues(&self, clue: Clue) -> impl Iterator<Item = &Fact> {
        self.index.clues.range((clue, 0)..=(clue, FactId::MAX)).filter_map(|&(_, id)| self.get(id))
    }

    pub(super) fn stage(&self, id: FactId) -> usize {
        self.index.stages[id as usize].into()
    }

    /// Takes facts as they were derived, each with whether its requests are read elsewhere. On a large map, those that
    /// are give up the operations that came before that was known, as a whole minute of them does with a snapshot.
    pub(super) fn set_read_elsewhere(&mut self, derived: impl Iterator<Item = (FactId, bool)>) {
        let (mut flows, is_large) = (Vec::new(), self.probes.len() > LARGE_MAP);
        for (id, is_read_elsewhere) in derived {
            let was = std::mem::replace(&mut self.index.read_elsewhere[id as usize], is_read_elsewhere);
            if is_large && is_read_elsewhere && !was {
                flows.extend(self.get(id).filter(|flow| self.traffic(flow).has_operations()).cloned());
            }
        }
        flows.sort_unstable_by_key(Fact::meter);
        for flows in flows.chunk_by(|a, b| a.meter().table == b.meter().table) {
            if let Some(probe) = self.probes.get_mut(&flows[0].origin.hello.probe) {
                flows.iter().for_each(|flow| probe.table.note(&flow.stored, Reading::CountsAlone));
                publish_meters(&mut self.meters, probe);
            }
        }
    }

    pub(super) fn filed_under(&self, digest: u128) -> &[Fact] {
        self.index.filed.get(digest)
    }

    pub(super) fn take_changes(&mut self) -> Changes {
        std::mem::take(&mut self.index.changes)
    }

    pub(super) fn apply(&mut self, event: Event) {
        match event {
            Event::Update(update) => self.update(update),
            Event::Disconnected { probe, epoch } => {
                if let Some(probe) = self.probes.get_mut(&probe).filter(|probe| probe.epoch <= epoch) {
                    probe.connected = false;
                    self.contested.insert(ElectionKey::of(&probe.hello));
                }
            }
            Event::Roster(entries) => {
                self.roster.merge(entries);
                self.drop_retired();
            }
        }
    }

    fn update(&mut self, mut update: Update) {
        let (id, key) = (&update.hello.probe, ElectionKey::of(&update.hello));
        if update.snapshot && !self.probes.contains_key(id) {
            let table = Table::new(self.free_tables.pop().unwrap_or(self.probes.len() as u32));
            self.probes.insert(id.clone(), Probe::new(update.hello.clone(), update.arrival.received_ms, table));
            self.candidates.entry(key.clone()).or_default().push(id.clone());
        }
        // An old connection's last frames can arrive after the new one's snapshot.
        let current = |probe: &&mut Probe| {
            probe.hello == update.hello
                && (update.epoch == probe.epoch || update.snapshot && update.epoch > probe.epoch)
        };
        let Some(probe) = self.probes.get_mut(id).filter(current) else { return };
        probe.heard(update.sent_ms, update.arrival);
        let mut removals = update.removals;
        if update.snapshot {
            (probe.epoch, probe.connected) = (update.epoch, true);
            probe.table.rows.reserve(update.entries.len().saturating_sub(probe.table.rows.len()));
            let kept: HashSet<u64> = update.entries.iter().map(|entry| entry.slot).collect();
            update.traffic.iter_mut().for_each(|(_, traffic)| traffic.keep_from_ms = None);
            removals = probe.table.rows.keys().copied().filter(|slot| !kept.contains(slot)).collect();
        }
        for slot in removals.into_iter().filter(|slot| *slot < FIRST_OWN_SLOT) {
            self.index.remove_slot(probe, slot);
        }
        let mut records = update.entries.iter().filter_map(|entry| entry.record.as_ref());
        self.unplaced |= update.snapshot
            || records.any(|it| matches!(it, Record::Cluster(_) | Record::Kubelet(_) | Record::Namespace(_)));
        probe.table.fetch(update.entries.iter().map(|it| it.slot).chain(update.traffic.iter().map(|(slot, _)| *slot)));
        for entry in update.entries.into_iter().filter(|entry| entry.slot < FIRST_OWN_SLOT) {
            self.index.enter(probe, entry, update.arrival.received_ms);
        }
        for (slot, traffic) in update.traffic.into_iter().filter(|(slot, _)| *slot < FIRST_OWN_SLOT) {
            self.index.enter_traffic(probe, slot, traffic);
        }
        publish_meters(&mut self.meters, probe);
        probe.own_slots.retain(|slot| probe.table.rows.contains_key(slot));
        let settled = probe.origin.as_ref().is_some_and(|origin| !origin.stale && origin.skew_ms == probe.skew_ms);
        if !settled || self.candidates.get(&key).is_some_and(|rivals| rivals.len() > 1) {
            self.contested.insert(key);
        }
    }

    pub(super) fn allow_for_delay(&mut self, delay_ms: i64, now_ms: i64) {
        self.probes.values_mut().for_each(|probe| probe.allow_for_delay(delay_ms, now_ms));
    }

    pub(super) fn note_silence(&mut self, now_ms: i64) {
        for heir in self.probes.values_mut().filter(|probe| probe.inherits_until_ms.is_some()) {
            self.index.age_inherited(heir, now_ms);
            publish_meters(&mut self.meters, heir);
        }
        for silent in self.probes.values_mut().filter(|probe| probe.stale(now_ms)) {
            silent.is_silent = true;
            self.contested.insert(ElectionKey::of(&silent.hello));
        }
        // Nodes come and go, and probes expire, without a word from the hosts that this moves.
        self.unplaced = true;
    }

    pub(super) fn move_watermarks(&mut self) {
        let watermarks = self.watermarks.after(self);
        let moved = watermarks.changed_since(&self.watermarks);
        self.index.changes.topics.extend(moved.map(|cluster| Topic::Watermark(cluster).digest() as Tag));
        self.watermarks = watermarks;
    }

    /// Takes off the map, at the next election, what the probes that the roster has retired last reported.
    pub(super) fn drop_retired(&mut self) {
        let running: HashSet<_> = self.roster.probes().map(|known| &*known.probe).collect();
        for known in self.roster.entries().filter(|known| !running.contains(&*known.probe)) {
            let unheard = |probe: &&mut Probe| !probe.retired && Some(probe.last_heard_ms) <= known.retired_ms;
            if let Some(probe) = self.probes.get_mut(&*known.probe).filter(unheard) {
                // If it is still connected it may speak again, so its records stay.
                probe.retired = true;
                self.contested.insert(ElectionKey::of(&probe.hello));
            }
        }
        self.unplaced = true;
    }

    /// Settles which cluster each probe is in, and who speaks for each host and cluster.
    pub(super) fn elect(&mut self, now_ms: i64) {
        self.index.changes.topics.extend(self.index.deleted.expire(now_ms));
        if std::mem::take(&mut self.unplaced) {
            self.cluster_uids = ClusterUids::of(self, now_ms);
            self.place(|probe| probe.boot.is_none());
            let watched = self.contested.extract_if(|key| matches!(key, ElectionKey::Cluster(_))).collect();
            self.hold_elections(watched, now_ms);
            self.place(|probe| probe.boot.is_some());
            self.roster.rename_clusters(|it| self.cluster_uids.name(it.given_cluster(), it.cluster_uid.as_deref()));
        }
        let keys = std::mem::take(&mut self.contested);
        self.hold_elections(keys, now_ms);
    }

    fn place(&mut self, chosen: fn(&Probe) -> bool) {
        let placed =
            self.probes.values().filter(|probe| chosen(probe)).map(|it| (it, self.cluster_uids.place(it, self)));
        let moved = placed.filter(|(probe, placement)| probe.placement != *placement);
        for (id, placement) in moved.map(|(probe, to)| (probe.hello.probe.clone(), to)).collect::<Vec<_>>() {
            if let Some(probe) = self.probes.get_mut(&id) {
                probe.placement = placement;
                self.contested.insert(ElectionKey::of(&probe.hello));
            }
        }
    }

    /// Settles who speaks for each of these hosts and clusters, and forgets the losers that have hung up.
    fn hold_elections(&mut self, keys: HashSet<ElectionKey>, now_ms: i64) {
        for key in keys {
            let Some(mut ids) = self.candidates.remove(&key) else { continue };
            let rivals: Vec<_> = ids.iter().filter_map(|id| self.probes.get(id)).collect();
            let mut winners = election::winners(&rivals, now_ms);
            for [heir, earlier] in election::successions(&rivals, &winners) {
                if let [Some(heir), Some(earlier)] = self.probes.get_disjoint_mut([&heir, &earlier]) {
                    self.index.inherit(heir, earlier, now_ms);
                    publish_meters(&mut self.meters, heir);
                }
            }
            ids.retain(|id| {
                let Some(probe) = self.probes.get_mut(id) else { return false };
                let origin = winners.extract_if(.., |origin| origin.hello.probe == *id).next();
                self.index.set_origin(probe, origin);
                let kept = probe.connected || probe.origin.is_some();
                if !kept {
                    *self.meters.get_mut(probe.table.number) = Arc::default();
                    self.free_tables.push(probe.table.number);
                    self.probes.remove(id);
                }
                kept
            });
            if !ids.is_empty() {
                self.candidates.insert(key, ids);
            }
        }
    }
}

fn publish_meters(all: &mut Column<Arc<Meters>>, probe: &mut Probe) {
    probe.table.commit();
    if all.get(probe.table.number).is_none_or(|known| !Arc::ptr_eq(known, &probe.table.meters)) {
        *all.get_mut(probe.table.number) = probe.table.meters.clone();
    }
}
