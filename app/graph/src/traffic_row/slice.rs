//! One slice of a flow's traffic, as bytes.

use heddle_model::report::{COUNTERS, Counts, Slice};
use heddle_model::varint::{put, put_sized, take, take_bytes};

use crate::Seen;

/// In the mask of a slice: the times of its first and last attempt to connect follow its counters.
const HAS_ATTEMPTS: u64 = 1 << COUNTERS;

/// A [`Slice`] whose counters cannot overflow, as it may stand for days.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct WideSlice {
    pub start_ms: i64,
    pub first_after_ms: u32,
    pub last_after_ms: u32,
    pub counts: Counts,
}

/// Varints: its length; a mask of the counters that are not 0; those; and the times of its attempts. Then, if it has
/// to do with requests, a bit for each slot of its flow's names that it uses, and the rows of its operations.
/// Nothing depends on the slices around it, so it is copied from row to row as it is.
#[derive(Clone, Copy)]
pub(crate) struct PackedSlice<'a> {
    pub start_ms: i64,
    pub bytes: &'a [u8],
}

/// The operations of a [`PackedSlice`].
#[derive(Clone, Copy)]
pub(crate) struct SliceOperations<'a> {
    pub used_names: u64,
    /// Empty if all its requests count in the row of the rest, with no times.
    pub rows: &'a [u8],
}

impl From<&Slice> for WideSlice {
    #[inline]
    fn from(it: &Slice) -> Self {
        let Slice { start_ms, first_after_ms, last_after_ms, .. } = *it;
        Self { start_ms, first_after_ms, last_after_ms, counts: it.counts() }
    }
}

impl WideSlice {
    pub(crate) fn seen(&self) -> Seen {
        seen(self.start_ms, [self.first_after_ms, self.last_after_ms])
    }

    /// All but its start.
    #[inline]
    pub(crate) fn write(&self, write_operations: impl FnOnce(&mut Vec<u8>), out: &mut Vec<u8>) {
        put_sized(out, |out| {
            if self.counts.attempts() > 0 {
                put_masked(&self.counts, HAS_ATTEMPTS, out);
                [self.first_after_ms, self.last_after_ms].into_iter().for_each(|it| put(it.into(), out));
            } else {
                put_counts(&self.counts, out);
            }
            write_operations(out);
        });
    }
}

impl<'a> PackedSlice<'a> {
    /// Absent at the end of the bytes.
    #[inline(always)]
    pub fn take(start_ms: i64, bytes: &mut &'a [u8]) -> Option<Self> {
        let all = Some(*bytes).filter(|all| !all.is_empty())?;
        take_bytes(bytes);
        Some(Self { start_ms, bytes: &all[..all.len() - bytes.len()] })
    }

    #[inline]
    pub fn unpack(self) -> (WideSlice, SliceOperations<'a>) {
        let mut counts = [0; COUNTERS];
        let ([first_after_ms, last_after_ms], operations) = self.read(|place, count| counts[place] = count);
        let counts = Counts::from_array(counts);
        (WideSlice { start_ms: self.start_ms, first_after_ms, last_after_ms, counts }, operations)
    }

    /// Adds its counters to a sum, and gives [`WideSlice::seen`].
    #[inline]
    pub fn add_to(self, sum: &mut [u64; COUNTERS]) -> (Seen, SliceOperations<'a>) {
        let (after_ms, operations) = self.read(|place, count| sum[place] = sum[place].saturating_add(count));
        (seen(self.start_ms, after_ms), operations)
    }

    #[inline]
    pub fn operations(self) -> SliceOperations<'a> {
        self.read(|_, _| {}).1
    }

    #[inline(always)]
    fn read(mut self, take_count: impl FnMut(usize, u64)) -> ([u32; 2], SliceOperations<'a>) {
        let mut bytes = take_bytes(&mut self.bytes);
        let has_attempts = take_masked(&mut bytes, take_count) & HAS_ATTEMPTS != 0;
        let after_ms = if has_attempts { [take(&mut bytes) as u32, take(&mut bytes) as u32] } else { [0; 2] };
        let used_names = if bytes.is_empty() { 0 } else { take(&mut bytes) };
        (after_ms, SliceOperations { used_names, rows: bytes })
    }
}

#[inline]
fn seen(start_ms: i64, after_ms: [u32; 2]) -> Seen {
    let [first_ms, last_ms] = after_ms.map(|ms| start_ms.saturating_add(ms.into()));
    Seen { first_ms, last_ms }
}

/// A mask of the counters that are not 0, and then those.
#[inline]
pub(crate) fn put_counts(counts: &Counts, out: &mut Vec<u8>) {
    put_masked(counts, 0, out);
}

#[inline]
pub(crate) fn take_counts(bytes: &mut &[u8]) -> Counts {
    let mut counts = [0; COUNTERS];
    take_masked(bytes, |place, count| counts[place] = count);
    Counts::from_array(counts)
}

#[inline]
fn put_masked(counts: &Counts, flags: u64, out: &mut Vec<u8>) {
    let values = counts.to_array();
    let mut mask = values.iter().rev().fold(0, |mask, value| mask << 1 | u64::from(*value != 0));
    put(mask | flags, out);
    while mask != 0 {
        put(values[mask.trailing_zeros() as usize], out);
        mask &= mask - 1;
    }
}

/// Gives the mask.
#[inline(always)]
fn take_masked(bytes: &mut &[u8], mut take_count: impl FnMut(usize, u64)) -> u64 {
    let all = take(bytes);
    let mut mask = all & (HAS_ATTEMPTS - 1);
    while mask != 0 {
        take_count(mask.trailing_zeros() as usize, take(bytes));
        mask &= mask - 1;
    }
    all
}
