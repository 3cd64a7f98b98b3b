//! One probe's records by slot, and the rows that hold their readings.

use std::sync::Arc;

use foldhash::HashMap;
use heddle_graph::{FactId, MeterId, Meters, Reading, Stored, TrafficRow};
use heddle_model::Record;

/// From this slot up, the rows are the engine's own and no probe's.
pub const FIRST_OWN_SLOT: u64 = u64::MAX - (1 << 32);

pub struct Table {
    pub rows: HashMap<u64, Row>,
    /// Its place among a snapshot's meters.
    pub number: u32,
    pub meters: Arc<Meters>,
    /// What `meters` will hold after the next [`Table::commit`].
    readings: Vec<(u32, Reading)>,
    meter_rows: u32,
    free_meter_rows: Vec<u32>,
    released_meter_rows: Vec<u32>,
}

pub struct Row {
    pub stored: Arc<Stored>,
    /// Set while the probe is elected.
    pub fact: Option<FactId>,
}

impl Table {
    pub fn new(number: u32) -> Self {
        let (rows, meters, readings, free_meter_rows, released_meter_rows) = Default::default();
        Self { rows, number, meters, readings, meter_rows: 0, free_meter_rows, released_meter_rows }
    }

    /// A record that replaces one of its own type goes on with that one's readings.
    pub fn store(&mut self, record: Record, replaced: Option<&Stored>) -> Arc<Stored> {
        let same_type = |old: &&Stored| std::mem::discriminant(&old.record) == std::mem::discriminant(&record);
        let meter = replaced.filter(same_type).map(|old| old.meter).unwrap_or_else(|| {
            replaced.inspect(|old| self.release(old));
            if has_usage(&record) || has_traffic(&record) { self.allocate() } else { MeterId::NONE }
        });
        Arc::new(Stored { record, meter })
    }

    pub fn remove(&mut self, slot: u64) -> Option<Row> {
        self.rows.remove(&slot).inspect(|row| self.release(&row.stored))
    }

    pub fn traffic(&self, stored: &Stored) -> TrafficRow<'_> {
        TrafficRow(self.meters.row(stored.meter.row))
    }

    /// Brings these slots' rows and readings into the processor's cache, so that the misses overlap.
    pub fn fetch(&self, slots: impl Iterator<Item = u64>) {
        let rows = Vec::from_iter(slots.filter_map(|slot| Some(&*self.rows.get(&slot)?.stored)));
        let meters = Vec::from_iter(rows.into_iter().map(|stored| stored.meter));
        self.meters.fetch(meters.into_iter().map(|meter| meter.row));
    }

    /// Drops a reading that does not suit its record.
    pub fn note(&mut self, stored: &Stored, reading: Reading) {
        let suits = if matches!(reading, Reading::Usage(..)) { has_usage } else { has_traffic };
        self.readings.extend(suits(&stored.record).then_some((stored.meter.row, reading)));
    }

    pub fn commit(&mut self) {
        // Until now they held their old readings, which may be of another type than the next record's.
        self.free_meter_rows.append(&mut self.released_meter_rows);
        if !self.readings.is_empty() {
            self.meters = Arc::new(self.meters.with(std::mem::take(&mut self.readings)));
        }
    }

    fn allocate(&mut self) -> MeterId {
        let row = self.free_meter_rows.pop().unwrap_or(self.meter_rows);
        self.meter_rows = self.meter_rows.max(row + 1);
        MeterId { table: self.number, row }
    }

    fn release(&mut self, stored: &Stored) {
        if stored.meter != MeterId::NONE {
            self.readings.push((stored.meter.row, Reading::Nothing));
            self.released_meter_rows.push(stored.meter.row);
        }
    }
}

fn has_usage(record: &Record) -> bool {
    matches!(record, Record::Host(_) | Record::Container(_) | Record::Process(_))
}

pub fn has_traffic(record: &Record) -> bool {
    matches!(record, Record::Flow(_) | Record::Translation(_) | Record::FailedLookup(_))
}
