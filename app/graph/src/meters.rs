//! The readings of one probe's records, packed into pages that never change.
//!
//! A large map has millions of readings, and every one is replaced every few seconds. So a frame makes each page that
//! it touches anew, in one pass over the old, and a snapshot holds the pages of its moment with no lock.

use std::hint::black_box;
use std::sync::Arc;

use heddle_model::EncodedTraffic;
use heddle_model::report::Usage;
use heddle_model::varint::{put_signed, take_signed};

use crate::TrafficRow;
use crate::traffic_row::Scratch;

/// Once one probe's pages are this large, new slices keep only the counts of their requests. A busy host has 1 MiB.
const MOST_BYTES_WITH_OPERATIONS: usize = 32 << 20;
/// How far back a node's charts reach.
const CHART_SECONDS: u64 = 120;
const MOST_READINGS: usize = 42;
const PAGE_ROWS: usize = 16;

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
    Traffic(EncodedTraffic),
    /// Its traffic, less the names, statuses and times of its requests.
    CountsAlone,
    /// The bytes of a [`TrafficRow`].
    Packed(Vec<u8>),
    Nothing,
}

#[derive(Clone, Default)]
pub struct Meters {
    /// Each begins with [`Ends`].
    pages: Vec<Option<Arc<[u8]>>>,
    /// Of all rows.
    bytes: usize,
}

/// Where each row of a page ends, counted from the start of the first.
type Ends = [[u8; 4]; PAGE_ROWS];

impl Meters {
    #[inline]
    pub fn row(&self, row: u32) -> &[u8] {
        let Some(page) = self.page(row) else { return &[] };
        let (ends, rows) = page.split_at(size_of::<Ends>());
        let (place, end) = (row as usize % PAGE_ROWS, |place: usize| u32::from_ne_bytes(ends.as_chunks().0[place]));
        &rows[place.checked_sub(1).map_or(0, end) as usize..end(place) as usize]
    }

    #[inline]
    pub(crate) fn page(&self, row: u32) -> Option<&[u8]> {
        self.pages.get(row as usize / PAGE_ROWS)?.as_deref()
    }

    /// Brings the start of these rows into the processor's cache. In so short a pass the misses overlap.
    #[inline]
    pub fn fetch(&self, rows: impl Iterator<Item = u32>) {
        let heads = rows.map(|row| self.row(row)).map(|row| [0, 64, 128].map(|at| row.get(at).copied().unwrap_or(0)));
        black_box(heads.fold(0, |all, [a, b, c]| all | a | b | c));
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.bytes == 0
    }

    /// It reads neither row if the two share its page.
    #[inline]
    pub(crate) fn differs_from(&self, other: &Self, row: u32) -> bool {
        self.page(row).map(<[u8]>::as_ptr) != other.page(row).map(<[u8]>::as_ptr) && self.row(row) != other.row(row)
    }

    /// Several readings for one row are applied in their order.
    pub fn with(&self, readings: Vec<(u32, Reading)>) -> Self {
        let mut order = Vec::from_iter(readings.iter().map(|(row, reading)| (*row, reading)));
        order.sort_by_key(|(row, _)| *row);
        let mut scratch = Scratch::default();
        self.rewritten(&order, |reading, old, all_bytes, out| match reading {
            Reading::Usage(at_ms, usage) => UsageRow(old).write_with(*at_ms, *usage, out),
            Reading::Traffic(update) => {
                TrafficRow(old).write_with(update, all_bytes < MOST_BYTES_WITH_OPERATIONS, &mut scratch, out);
            }
            Reading::CountsAlone => TrafficRow(old).write_without_operations(out),
            Reading::Packed(packed) => out.extend_from_slice(packed),
            Reading::Nothing => {}
        })
    }

    /// `changes` are sorted by row. `write` gets each with what its row holds and the size of all rows, and appends
    /// what the row is to hold.
    pub(crate) fn rewritten<T>(
        &self,
        changes: &[(u32, T)],
        mut write: impl FnMut(&T, &[u8], usize, &mut Vec<u8>),
    ) -> Self {
        let pages = changes.last().map_or(0, |(row, _)| *row as usize / PAGE_ROWS + 1).max(self.pages.len());
        let mut new = Self { pages: Vec::with_capacity(pages), bytes: self.bytes };
        new.pages.extend_from_slice(&self.pages);
        new.pages.resize(pages, None);
        let (mut page, mut copy) = (Vec::new(), Vec::new());
        for changes in changes.chunk_by(|a, b| a.0 as usize / PAGE_ROWS == b.0 as usize / PAGE_ROWS) {
            let (number, mut changes) = (changes[0].0 as usize / PAGE_ROWS, changes.iter().peekable());
            page.clear();
            page.extend_from_slice(Ends::default().as_flattened());
            for (place, row) in (0..PAGE_ROWS).zip((number * PAGE_ROWS) as u32..) {
                let (start, mut old) = (page.len(), Some(self.row(row)));
                while let Some((_, change)) = changes.next_if(|(next, _)| *next == row) {
                    copy.clear();
                    copy.extend(page.drain(start..));
                    let old = old.take().unwrap_or(&copy);
                    write(change, old, new.bytes, &mut page);
                    new.bytes = new.bytes + page.len() - start - old.len();
                }
                page.extend_from_slice(old.unwrap_or_default());
                let end = (page.len() - size_of::<Ends>()) as u32;
                page.as_chunks_mut().0[place] = end.to_ne_bytes();
            }
            new.pages[number] = (page.len() > size_of::<Ends>()).then(|| page.as_slice().into());
        }
        new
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
