//! The readings of one probe's records, packed into one block that never changes.
//!
//! A large map has millions of readings, and every one is replaced every few seconds. So each frame makes a new
//! block in one pass over the old, and a snapshot holds the blocks of its moment with no lock.

use heddle_model::report::{TrafficUpdate, Usage};

use crate::TrafficRow;
use crate::traffic_row::Scratch;
use crate::varint::{put_signed, take_signed};

/// Once one probe's block is this large, new slices keep only the counts of their requests. A busy host has 1 MiB.
const MOST_BYTES_WITH_OPERATIONS: usize = 32 << 20;
/// How far back a node's charts reach.
const CHART_SECONDS: u64 = 120;
const MOST_READINGS: usize = 42;

/// Where a record's readings are: in which [`Meters`] of a snapshot, and in which row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct MeterId {
    pub table: u32,
    pub row: u32,
}

impl MeterId {
    /// Of a record that has no readings.
    pub const NONE: Self = Self { table: u32::MAX, row: u32::MAX };
    pub(crate) const FIRST: Self = Self { table: 0, row: 0 };
}

/// What a row is to hold from now on.
pub enum Reading {
    /// With when it was received.
    Usage(i64, Usage),
    Traffic(TrafficUpdate),
    /// The bytes of a [`TrafficRow`].
    Packed(Vec<u8>),
    Nothing,
}

#[derive(Default)]
pub struct Meters {
    /// Where each row ends in `bytes`.
    ends: Box<[u32]>,
    bytes: Box<[u8]>,
}

impl Meters {
    #[inline]
    pub fn row(&self, row: u32) -> &[u8] {
        let Some(&end) = self.ends.get(row as usize) else { return &[] };
        &self.bytes[row.checked_sub(1).map_or(0, |before| self.ends[before as usize]) as usize..end as usize]
    }

    pub fn rows(&self) -> u32 {
        self.ends.len() as u32
    }

    /// Several readings for one row are applied in their order.
    pub fn with(&self, mut readings: Vec<(u32, Reading)>) -> Self {
        readings.sort_by_key(|(row, _)| *row);
        let rows = readings.last().map_or(0, |(row, _)| row + 1).max(self.rows());
        let (mut ends, mut bytes) = (Vec::with_capacity(rows as usize), Vec::with_capacity(self.bytes.len() * 9 / 8));
        let (mut readings, mut scratch) = (readings.iter().peekable(), Scratch::default());
        for row in 0..rows {
            let (start, mut old, mut copy) = (bytes.len(), Some(self.row(row)), Vec::new());
            while let Some((_, reading)) = readings.next_if(|(next, _)| *next == row) {
                if old.is_none() {
                    copy = bytes.split_off(start);
                }
                let old = old.take().unwrap_or(&copy);
                match reading {
                    Reading::Usage(at_ms, usage) => UsageRow(old).write_with(*at_ms, *usage, &mut bytes),
                    Reading::Traffic(update) => {
                        let later = self.ends.get(row as usize).map_or(0, |end| self.bytes.len() - *end as usize);
                        let has_room = bytes.len() + old.len() + later < MOST_BYTES_WITH_OPERATIONS;
                        TrafficRow(old).write_with(update, has_room, &mut scratch, &mut bytes);
                    }
                    Reading::Packed(packed) => bytes.extend_from_slice(packed),
                    Reading::Nothing => {}
                }
            }
            bytes.extend_from_slice(old.unwrap_or_default());
            ends.push(bytes.len() as u32);
        }
        Self { ends: ends.into(), bytes: bytes.as_slice().into() }
    }
}

/// Varints, newest first: CPU, memory and Unix seconds, each less that of the reading before it in the row.
#[derive(Clone, Copy)]
pub struct UsageRow<'a>(pub &'a [u8]);

impl UsageRow<'_> {
    #[inline]
    pub fn latest(self) -> Option<Usage> {
        self.newest_first().next().map(|(_, usage)| usage)
    }

    /// With their times on the app's clock. A probe sends a reading only when it changes.
    pub fn newest_first(self) -> impl Iterator<Item = (i64, Usage)> {
        self.values()
            .map(|[cpu, memory_bytes, seconds]| (seconds as i64 * 1000, Usage { cpu: cpu as u32, memory_bytes }))
    }

    #[inline]
    fn values(mut self) -> impl Iterator<Item = [u64; 3]> {
        let mut values = [0_u64; 3];
        std::iter::from_fn(move || {
            self.0.first()?;
            values = values.map(|value| value.wrapping_add_signed(take_signed(&mut self.0)));
            Some(values)
        })
    }

    fn write_with(self, at_ms: i64, usage: Usage, out: &mut Vec<u8>) {
        if self.latest() == Some(usage) {
            return out.extend_from_slice(self.0);
        }
        let (now, mut newer) = (at_ms.max(0) as u64 / 1000, [0_u64; 3]);
        for values in [[usage.cpu.into(), usage.memory_bytes, now]].into_iter().chain(self.values()).take(MOST_READINGS)
        {
            values.iter().zip(newer).for_each(|(value, newer)| put_signed(value.wrapping_sub(newer) as i64, out));
            newer = values;
            // A reading holds until the next, so the last one from before the chart begins is kept.
            if values[2] + CHART_SECONDS <= now {
                break;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn readings_cover_the_chart_and_no_more() {
        let reading = |step: u32| (0, Reading::Usage(i64::from(step) * 15_000, Usage { cpu: step, memory_bytes: 1 }));
        let meters = Meters::default().with((0..100).map(reading).collect());
        let kept = UsageRow(meters.row(0)).newest_first().map(|(_, usage)| usage.cpu);
        assert_eq!(Vec::from_iter(kept), Vec::from_iter((91..100).rev()));
    }
}
