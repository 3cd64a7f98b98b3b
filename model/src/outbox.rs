//! A probe's current report, and the frames that bring an app up to date with it.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use prost::Message;

use crate::report::{Key, Record, Traffic, Usage};
use crate::wire::{Entry, Frame, Hello, VERSION};

/// A snapshot or delta is cut into frames of about this size before compression.
const FRAME_BYTES: usize = 512 << 10;

/// Holds the report, not a queue of changes, so its size does not grow while the app is away.
#[derive(Clone)]
pub struct Outbox(Arc<Shared>);

struct Shared {
    hello: Hello,
    table: Mutex<Table>,
    wake: Box<dyn Fn() + Send + Sync>,
}

#[derive(Default)]
struct Table {
    /// For each section, the slots of its records.
    sections: Vec<HashMap<Key, u64>>,
    /// Sections that have not finished their first reading.
    starting: HashSet<usize>,
    rows: BTreeMap<u64, Row>,
    next_slot: u64,
    /// Slots below this one have been sent in this epoch.
    first_unsent: u64,
    changed: BTreeSet<u64>,
    measured: BTreeSet<u64>,
    removed: Vec<u64>,
    epoch: u64,
    sequence: u64,
}

struct Row {
    record: Record,
    usage: Option<Usage>,
    /// The current figures, and those last sent.
    traffic: Option<Box<(Traffic, Traffic)>>,
}

impl Row {
    fn entry(&mut self, slot: u64, with_record: bool) -> Entry {
        let traffic = self.traffic.as_deref_mut().map(|(current, sent)| {
            let update = current.update_from(sent);
            sent.clone_from(current);
            update
        });
        Entry { slot, record: with_record.then(|| self.record.clone()), usage: self.usage, traffic }
    }
}

impl Outbox {
    /// `wake` is called when there is a change of structure to send, or a section becomes ready.
    pub fn new(hello: Hello, wake: impl Fn() + Send + Sync + 'static) -> Self {
        Self(Arc::new(Shared { hello, table: Mutex::default(), wake: Box::new(wake) }))
    }

    pub fn hello(&self) -> &Hello {
        &self.0.hello
    }

    /// A part of the report for one source. No two sections may hold the same key.
    pub fn section(&self) -> Section {
        let mut table = self.table();
        let index = table.sections.len();
        table.sections.push(HashMap::new());
        table.starting.insert(index);
        Section { outbox: self.clone(), index }
    }

    /// Whether every section is ready. A restarted probe waits for this, so that nothing flickers.
    pub fn ready(&self) -> bool {
        self.table().starting.is_empty()
    }

    /// What `pick` takes from the report's records, so that one source need not read what another has.
    pub fn select<T>(&self, pick: impl FnMut(&Record) -> Option<T>) -> Vec<T> {
        self.table().rows.values().map(|row| &row.record).filter_map(pick).collect()
    }

    /// Starts a new epoch with the whole report.
    pub fn snapshot(&self, now_ms: i64) -> Vec<Frame> {
        let table = &mut *self.table();
        table.epoch += 1;
        table.sequence = 0;
        table.changed.clear();
        table.measured.clear();
        table.removed.clear();
        let entries = table.rows.iter_mut().map(|(&slot, row)| {
            if let Some((_, sent)) = row.traffic.as_deref_mut() {
                *sent = Traffic::default();
            }
            row.entry(slot, true)
        });
        let entries = entries.collect();
        let mut frames = table.frames(now_ms, Vec::new(), entries);
        frames[0].hello = Some(self.0.hello.clone());
        frames
    }

    /// Records added, changed or removed since the last frame, with their figures. Empty if none.
    pub fn changes(&self, now_ms: i64) -> Vec<Frame> {
        let table = &mut *self.table();
        if table.changed.is_empty() && table.removed.is_empty() { Vec::new() } else { table.delta(now_ms, |_| false) }
    }

    /// Every change since the last frame, figures included. Never empty.
    pub fn heartbeat(&self, now_ms: i64) -> Vec<Frame> {
        self.table().delta(now_ms, |_| true)
    }

    /// A heartbeat for an app that wants figures less often: only those with failures go. Never empty.
    pub fn light_heartbeat(&self, now_ms: i64) -> Vec<Frame> {
        let fails = |traffic: &Traffic| traffic.slices.iter().any(|slice| slice.refused > 0 || slice.timed_out > 0);
        self.table().delta(now_ms, |row| row.traffic.as_deref().is_some_and(|(now, sent)| fails(now) || fails(sent)))
    }

    fn table(&self) -> MutexGuard<'_, Table> {
        // A source that panics leaves whole rows behind, and the others must go on.
        self.0.table.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Table {
    fn delta(&mut self, now_ms: i64, with_figures: impl Fn(&Row) -> bool) -> Vec<Frame> {
        let changed = std::mem::take(&mut self.changed);
        self.measured.retain(|slot| !changed.contains(slot));
        let measured: Vec<_> =
            self.measured.extract_if(.., |slot| self.rows.get(slot).is_none_or(&with_figures)).collect();
        let slots = changed.into_iter().map(|slot| (slot, true)).chain(measured.into_iter().map(|slot| (slot, false)));
        let entries = slots.filter_map(|(slot, whole)| Some(self.rows.get_mut(&slot)?.entry(slot, whole))).collect();
        let removals = std::mem::take(&mut self.removed);
        self.frames(now_ms, removals, entries)
    }

    fn frames(&mut self, sent_ms: i64, removals: Vec<u64>, entries: Vec<Entry>) -> Vec<Frame> {
        self.first_unsent = self.next_slot;
        let mut frames = cut(removals, entries);
        for frame in &mut frames {
            (frame.version, frame.epoch, frame.sequence, frame.sent_ms) = (VERSION, self.epoch, self.sequence, sent_ms);
            self.sequence += 1;
        }
        frames
    }

    fn release(&mut self, slot: u64) {
        self.rows.remove(&slot);
        self.changed.remove(&slot);
        self.measured.remove(&slot);
        if slot < self.first_unsent {
            self.removed.push(slot);
        }
    }
}

/// The parts of one snapshot or delta, of which there is at least one. They are yet to be numbered.
pub fn cut(removals: Vec<u64>, entries: Vec<Entry>) -> Vec<Frame> {
    let mut frames = Vec::new();
    let mut frame = Frame { removals, ..Frame::default() };
    let mut bytes = 0;
    for entry in entries {
        if bytes >= FRAME_BYTES {
            frames.push(Frame { more: true, ..std::mem::take(&mut frame) });
            bytes = 0;
        }
        bytes += entry.encoded_len();
        frame.entries.push(entry);
    }
    frames.push(frame);
    frames
}

/// One source's part of a report.
#[derive(Clone)]
pub struct Section {
    outbox: Outbox,
    index: usize,
}

impl Section {
    /// Changes made through one editor reach the app together. It locks the report: keep it briefly.
    pub fn edit(&self) -> Editor<'_> {
        Editor { table: self.outbox.table(), section: self, wake: false }
    }

    /// Says that the first reading is in, or has failed, or that the source is absent.
    pub fn ready(&self) {
        let mut editor = self.edit();
        editor.wake = editor.table.starting.remove(&self.index);
    }
}

pub struct Editor<'a> {
    table: MutexGuard<'a, Table>,
    section: &'a Section,
    wake: bool,
}

impl Editor<'_> {
    /// Adds or changes a record, and gives its key. An equal record sends nothing.
    pub fn put(&mut self, record: impl Into<Record>) -> Key {
        let record = record.into();
        let key = record.key();
        let table = &mut *self.table;
        let slots = &mut table.sections[self.section.index];
        let slot = slots.get(&key).copied().unwrap_or_else(|| {
            slots.insert(key.clone(), table.next_slot);
            table.next_slot += 1;
            table.next_slot - 1
        });
        match table.rows.get_mut(&slot) {
            Some(row) if row.record == record => return key,
            Some(row) => row.record = record,
            None => drop(table.rows.insert(slot, Row { record, usage: None, traffic: None })),
        }
        table.changed.insert(slot);
        self.wake = true;
        key
    }

    pub fn remove(&mut self, key: &Key) {
        if let Some(slot) = self.table.sections[self.section.index].remove(key) {
            self.table.release(slot);
            self.wake = true;
        }
    }

    /// Removes each record of this section whose key fails the test.
    pub fn retain(&mut self, mut keep: impl FnMut(&Key) -> bool) {
        let slots = &mut self.table.sections[self.section.index];
        let gone: Vec<u64> = slots.extract_if(|key, _| !keep(key)).map(|(_, slot)| slot).collect();
        self.wake |= !gone.is_empty();
        gone.into_iter().for_each(|slot| self.table.release(slot));
    }

    /// Makes these the section's only records.
    pub fn replace(&mut self, records: impl IntoIterator<Item = Record>) {
        let keys: HashSet<Key> = records.into_iter().map(|record| self.put(record)).collect();
        self.retain(|key| keys.contains(key));
    }

    /// Sets the figures of a host, container or process. Without such a record it does nothing.
    pub fn usage(&mut self, key: &Key, usage: Usage) {
        self.measure(key, |row| row.usage.replace(usage) != Some(usage));
    }

    /// Sets the figures of a flow, translation or failed lookup. Without such a record it does nothing.
    pub fn traffic(&mut self, key: &Key, traffic: &Traffic) {
        self.measure(key, |row| {
            let (current, _) = &mut **row.traffic.get_or_insert_default();
            let changed = current != traffic;
            if changed {
                current.clone_from(traffic);
            }
            changed
        });
    }

    fn measure(&mut self, key: &Key, set: impl FnOnce(&mut Row) -> bool) {
        let table = &mut *self.table;
        if let Some(&slot) = table.sections[self.section.index].get(key)
            && table.rows.get_mut(&slot).is_some_and(set)
        {
            table.measured.insert(slot);
        }
    }
}

impl Drop for Editor<'_> {
    fn drop(&mut self) {
        if self.wake {
            (self.section.outbox.0.wake)();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::{Flow, Host, Slice, Source};

    #[test]
    fn structure_goes_at_once_and_figures_with_the_heartbeat() {
        let outbox = Outbox::new(Hello::default(), || {});
        let section = outbox.section();
        section.edit().put(Host::default());
        assert_eq!(outbox.snapshot(0)[0].entries.len(), 1);

        section.edit().put(Host::default());
        section.edit().usage(&Key::Host, Usage { cpu: 5, memory_bytes: 1 });
        assert_eq!(outbox.changes(0), []);
        let beat = &outbox.heartbeat(0)[0];
        assert_eq!((beat.sequence, &beat.entries[0].record, beat.entries[0].usage.unwrap().cpu), (1, &None, 5));

        section.edit().replace([]);
        assert_eq!(outbox.changes(0)[0].removals, [0]);
    }

    #[test]
    fn a_light_heartbeat_carries_failures_and_leaves_other_figures_for_the_next_full_one() {
        let outbox = Outbox::new(Hello::default(), || {});
        let section = outbox.section();
        let keys = [0, 1].map(|network| section.edit().put(Flow { network, ..Flow::default() }));
        outbox.snapshot(0);
        for (refused, key) in (0..).zip(&keys) {
            let slices = vec![Slice { opened: 1, refused, ..Slice::default() }];
            section.edit().traffic(key, &Traffic { slices, ..Traffic::default() });
        }
        let slots = |frames: Vec<Frame>| frames[0].entries.iter().map(|entry| entry.slot).collect::<Vec<_>>();
        assert_eq!([slots(outbox.light_heartbeat(0)), slots(outbox.heartbeat(0))], [[1], [0]]);
    }

    #[test]
    fn churn_while_disconnected_leaves_nothing_behind() {
        let outbox = Outbox::new(Hello::default(), || {});
        let section = outbox.section();
        outbox.snapshot(0);
        for n in 0..100 {
            section.edit().replace([Source::ok(n.to_string(), "").into()]);
        }
        let frame = &outbox.changes(0)[0];
        assert_eq!((frame.entries.len(), frame.removals.len()), (1, 0));
    }

    #[test]
    fn a_large_snapshot_spans_frames() {
        let outbox = Outbox::new(Hello::default(), || {});
        outbox.section().edit().replace((0..3).map(|n| Source::ok(n.to_string(), "x".repeat(FRAME_BYTES)).into()));
        let frames = outbox.snapshot(0);
        let shape: Vec<_> = frames.iter().map(|frame| (frame.sequence, frame.more, frame.hello.is_some())).collect();
        assert_eq!(shape, [(0, true, true), (1, true, false), (2, false, false)]);
    }
}
