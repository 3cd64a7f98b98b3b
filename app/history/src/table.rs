//! Between rows of numbers and a stored [`Table`].

use heddle_model::report::{COUNTER_TAGS, COUNTERS, Counts, Usage};
use heddle_model::varint;

use super::format::{Column, Table};

/// What one step adds to one edge: the counters, and then these six.
pub type TrafficRow = [i64; COUNTERS + 6];
/// How many connections were open when the step began.
pub const OPEN_BEFORE: usize = COUNTERS;
/// And when it ended.
pub const OPEN_AFTER: usize = COUNTERS + 1;
/// Those that a probe found open as it started, less those that the probe before it had counted.
pub const FOUND_OPEN: usize = COUNTERS + 2;
/// Only in the newest step, and taken back after it: those that are open now, and older than the last minute.
pub const OPEN_OLD: usize = COUNTERS + 3;
pub const RTT_SUM_US: usize = COUNTERS + 4;
pub const RTT_SAMPLES: usize = COUNTERS + 5;

pub const TRAFFIC_TAGS: [u32; COUNTERS + 6] = {
    let (mut tags, mut column) = ([0; COUNTERS + 6], 0);
    while column < tags.len() {
        tags[column] = if column < COUNTERS { COUNTER_TAGS[column] } else { (1000 + column - COUNTERS) as u32 };
        column += 1;
    }
    tags
};

/// CPU in thousandths of a core, and memory in KiB.
pub type UsageRow = [i64; 2];
pub const USAGE_TAGS: [u32; 2] = [1100, 1101];

/// So large a count is no true one, and sums of many still fit.
const LARGEST: u64 = 1 << 56;

pub fn signed(count: u64) -> i64 {
    count.min(LARGEST) as i64
}

pub fn traffic_row(counts: Counts) -> TrafficRow {
    let counts = counts.to_array();
    std::array::from_fn(|column| counts.get(column).map_or(0, |count| signed(*count)))
}

pub fn counts_of(row: &TrafficRow) -> Counts {
    Counts::from_array(std::array::from_fn(|column| row[column].max(0) as u64))
}

/// For a node that had usage and has none now, such as a workload whose last container has stopped.
pub const NO_USAGE: UsageRow = [-1; 2];

pub fn usage_row(usage: Usage) -> UsageRow {
    [usage.cpu.into(), signed(usage.memory_bytes >> 10)]
}

pub fn usage_of([cpu, kib]: UsageRow) -> Usage {
    Usage { cpu: cpu.clamp(0, u32::MAX.into()) as u32, memory_bytes: (kib.max(0) as u64).saturating_mul(1024) }
}

#[inline]
pub fn add<const N: usize>(sum: &mut [i64; N], row: &[i64; N]) {
    sum.iter_mut().zip(row).for_each(|(sum, value)| *sum = sum.wrapping_add(*value));
}

/// Held as varints, because one step can have a row for every edge.
#[derive(Default)]
pub struct Rows {
    /// Each row's serial, and where it begins.
    starts: Vec<(u32, u32)>,
    /// Of each row, a mask of its columns that are not 0, and then those.
    values: Vec<u8>,
    /// All the masks together.
    used: u64,
}

impl Rows {
    pub fn push(&mut self, serial: u32, row: &[i64]) {
        let mask = row.iter().rev().fold(0, |mask, value| mask << 1 | u64::from(*value != 0));
        self.starts.push((serial, self.values.len() as u32));
        self.used |= mask;
        varint::put(mask, &mut self.values);
        columns_in(mask).for_each(|column| varint::put_signed(row[column], &mut self.values));
    }

    pub fn into_table(mut self, step_ms: i64, tags: &[u32]) -> Table {
        self.starts.sort_unstable();
        let mut columns = Vec::from_iter(columns_in(self.used).map(|column| (column, Vec::new())));
        let (mut serials, mut last) = (Vec::new(), 0);
        for (serial, start) in self.starts {
            varint::put((serial - std::mem::replace(&mut last, serial)).into(), &mut serials);
            let mut row = &self.values[start as usize..];
            let mask = varint::take(&mut row);
            for (column, values) in &mut columns {
                varint::put(if mask >> *column & 1 == 1 { varint::take(&mut row) } else { 0 }, values);
            }
        }
        let columns = columns.into_iter().map(|(column, values)| Column { tag: tags[column], values: values.into() });
        Table { serials: serials.into(), step_ms, columns: columns.collect() }
    }
}

fn columns_in(mut mask: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let column = (mask != 0).then(|| mask.trailing_zeros() as usize)?;
        mask &= mask - 1;
        Some(column)
    })
}

impl Table {
    /// A column that it does not have reads as 0.
    #[inline]
    pub fn rows<const N: usize>(&self, tags: &[u32; N]) -> impl Iterator<Item = (u32, [i64; N])> {
        let column = |tag: u32| self.columns.iter().find(|it| it.tag == tag).map_or(&[][..], |it| &it.values);
        let (mut columns, mut serials, mut serial) = (tags.map(column), &self.serials[..], 0_u32);
        std::iter::from_fn(move || {
            serials.first()?;
            serial = serial.wrapping_add(varint::take(&mut serials) as u32);
            Some((serial, std::array::from_fn(|place| varint::take_signed(&mut columns[place]))))
        })
    }
}
