//! The elected probes' records as facts, and what has changed among them.

use std::collections::BTreeSet;
use std::sync::Arc;

use heddle_graph::{Fact, FactId, MeterId, Origin, Reading, grown};
use heddle_model::report::WINDOW_MS;
use heddle_model::wire::Entry;
use heddle_model::{EncodedTraffic, Record};

use super::deleted::Deleted;
use super::filed::Filed;
use super::probe::Probe;
use super::table::{FIRST_OWN_SLOT, Row, has_traffic};
use super::topic::{self, Tag};
use super::{Clue, derive};

/// What has changed since the graph was last derived.
#[derive(Default)]
pub struct Changes {
    pub facts: Vec<FactId>,
    pub topics: Vec<Tag>,
    /// The flows that have gone. Their links must go before any are derived, as another flow may have their meter.
    pub flows: Vec<MeterId>,
}

#[derive(Default)]
pub struct Index {
    pub facts: Vec<Option<Fact>>,
    /// Beside `facts`, to spare a look at each record. A free place is in the first stage.
    pub stages: Vec<u8>,
    /// Beside them too, as last derived: see [`derive::Derived::is_read_elsewhere`].
    pub read_elsewhere: Vec<bool>,
    free: Vec<FactId>,
    pub filed: Filed,
    pub clues: BTreeSet<(Clue, FactId)>,
    pub deleted: Deleted,
    pub changes: Changes,
}

impl Index {
    /// Files all of a probe's records anew if its standing has changed.
    pub fn set_origin(&mut self, probe: &mut Probe, origin: Option<Origin>) {
        if probe.origin.as_deref() == origin.as_ref() {
            return;
        }
        probe.origin = origin.map(Arc::new);
        // In the order in which they were stored, so that a walk over the facts is one through memory.
        let mut rows: Vec<_> = probe.table.rows.iter_mut().collect();
        rows.sort_unstable_by_key(|(slot, _)| **slot);
        rows.into_iter().for_each(|(_, row)| self.refile(row, probe.origin.as_ref()));
    }

    pub fn enter(&mut self, probe: &mut Probe, entry: Entry, received_ms: i64) {
        if let Some(record) = entry.record {
            if Probe::is_about_itself(&record) && !probe.own_slots.contains(&entry.slot) {
                probe.own_slots.push(entry.slot);
            }
            self.put(probe, entry.slot, record);
        }
        if let Some((usage, row)) = entry.usage.zip(probe.table.rows.get(&entry.slot)) {
            probe.table.note(&row.stored.clone(), Reading::Usage(received_ms, usage));
        }
    }

    pub fn enter_traffic(&mut self, probe: &mut Probe, slot: u64, mut update: EncodedTraffic) {
        let Some(row) = probe.table.rows.get(&slot).filter(|row| has_traffic(&row.stored.record)) else { return };
        let (stored, fact) = (row.stored.clone(), row.fact);
        update.has_breakdowns &= !fact.is_some_and(|id| self.read_elsewhere[id as usize]);
        // Links leave out the time before a flow's readings begin.
        let reaches_back = update.earliest_ms() < probe.table.traffic(&stored).earliest_ms();
        self.changes.facts.extend(fact.filter(|_| reaches_back));
        probe.table.note(&stored, Reading::Traffic(update));
    }

    fn put(&mut self, probe: &mut Probe, slot: u64, record: Record) {
        if probe.table.rows.get(&slot).is_some_and(|old| old.stored.record == record) {
            return;
        }
        let old = probe.table.rows.remove(&slot);
        let stored = probe.table.store(record, old.as_ref().map(|old| &*old.stored));
        let mut row = Row { stored, fact: old.and_then(|old| old.fact) };
        self.refile(&mut row, probe.origin.as_ref());
        probe.table.rows.insert(slot, row);
    }

    pub fn remove_slot(&mut self, probe: &mut Probe, slot: u64) {
        if let Some(fact) = probe.table.remove(slot).and_then(|row| row.fact) {
            self.remove(fact);
        }
    }

    /// A probe that starts knows nothing of the last minute. This gives it what its host's last probe saw until
    /// then: the traffic, and the addresses and listeners that have ended, by which others' traffic is placed.
    pub fn inherit(&mut self, heir: &mut Probe, earlier: &Probe, now_ms: i64) {
        self.disinherit(heir);
        let span = heir.hello.started_ms.saturating_sub(2 * WINDOW_MS)..heir.hello.started_ms;
        let mut rows: Vec<_> = earlier.table.rows.iter().collect();
        rows.sort_unstable_by_key(|(slot, _)| **slot);
        for (slot, (_, Row { stored, .. })) in (FIRST_OWN_SLOT..).zip(rows) {
            let reading = has_traffic(&stored.record).then(|| earlier.table.traffic(stored).ended(span.clone()));
            let has_ended = match &stored.record {
                Record::Address(it) => span.contains(&it.until_ms),
                Record::Listener(it) => span.contains(&it.until_ms),
                _ => false,
            };
            if has_ended || matches!(reading, Some(Reading::Packed(_))) {
                self.put(heir, slot, stored.record.clone());
                let stored = heir.table.rows[&slot].stored.clone();
                reading.into_iter().for_each(|reading| heir.table.note(&stored, reading));
                heir.inherits_until_ms = Some(now_ms + WINDOW_MS);
            }
        }
    }

    /// Moves the window of what a probe has inherited, as the probe that saw it would have.
    pub fn age_inherited(&mut self, heir: &mut Probe, now_ms: i64) {
        if heir
            .inherits_until_ms
            .is_some_and(|until_ms| until_ms.abs_diff(now_ms) > WINDOW_MS as u64 || until_ms <= now_ms)
        {
            return self.disinherit(heir);
        }
        let from_ms = heddle_model::report::window_start(now_ms + heir.skew_ms);
        let inherited =
            heir.table.rows.iter().filter(|(slot, row)| **slot >= FIRST_OWN_SLOT && has_traffic(&row.stored.record));
        for stored in Vec::from_iter(inherited.map(|(_, row)| row.stored.clone())) {
            heir.table.note(&stored, heir.table.traffic(&stored).ended(from_ms..i64::MAX));
        }
    }

    fn disinherit(&mut self, heir: &mut Probe) {
        if heir.inherits_until_ms.take().is_some() {
            let slots = heir.table.rows.keys().copied().filter(|slot| (FIRST_OWN_SLOT..u64::MAX).contains(slot));
            Vec::from_iter(slots).into_iter().for_each(|slot| self.remove_slot(heir, slot));
        }
    }

    fn refile(&mut self, row: &mut Row, origin: Option<&Arc<Origin>>) {
        if let Some(old) = row.fact.take() {
            self.remove(old);
        }
        row.fact = origin.map(|origin| self.add(Fact { origin: origin.clone(), stored: row.stored.clone() }));
    }

    fn add(&mut self, fact: Fact) -> FactId {
        let id = self.free.pop().unwrap_or(self.facts.len() as FactId);
        for digest in topic::digests_of(&fact) {
            self.filed.insert(digest, fact.clone());
            self.changes.topics.push(digest as Tag);
        }
        self.deleted.note_added(&fact);
        self.clues.extend(Clue::all_in(&fact).map(|clue| (clue, id)));
        *grown(&mut self.stages, id) = derive::stage(fact.record());
        *grown(&mut self.read_elsewhere, id) = false;
        *grown(&mut self.facts, id) = Some(fact);
        self.changes.facts.push(id);
        id
    }

    fn remove(&mut self, id: FactId) {
        let Some(fact) = self.facts[id as usize].take() else { return };
        for digest in topic::digests_of(&fact) {
            self.filed.remove(digest, &fact);
            self.changes.topics.push(digest as Tag);
        }
        for clue in Clue::all_in(&fact) {
            self.clues.remove(&(clue, id));
        }
        self.deleted.note_removed(&fact);
        self.changes.flows.extend(has_traffic(fact.record()).then(|| fact.meter()));
        self.stages[id as usize] = 0;
        self.free.push(id);
        self.changes.facts.push(id);
    }
}
