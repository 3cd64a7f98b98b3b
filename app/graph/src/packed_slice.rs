//! One slice of a flow's traffic, as bytes.

use heddle_model::report::{COUNTERS, Counts, Slice};

use crate::varint::{put, put_sized, take, take_bytes};
use crate::{PackedOperations, Seen};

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

/// Varints: a mask of the counters that are not 0; those; the times of its attempts; and with their length, its
/// operations. None depends on the slices around it, so it is copied from row to row as it is.
#[derive(Clone, Copy)]
pub(crate) struct PackedSlice<'a> {
    pub start_ms: i64,
    pub bytes: &'a [u8],
    /// A bit for each slot of its flow's names that it uses, and then the rows.
    operations: &'a [u8],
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
        if self.counts.attempts() > 0 {
            put_masked(&self.counts, HAS_ATTEMPTS, out);
            [self.first_after_ms, self.last_after_ms].into_iter().for_each(|it| put(it.into(), out));
        } else {
            put_counts(&self.counts, out);
        }
        put_sized(out, write_operations);
    }
}

impl<'a> PackedSlice<'a> {
    /// Absent at the end of the bytes.
    #[inline]
    pub fn take(start_ms: i64, bytes: &mut &'a [u8]) -> Option<Self> {
        let all = Some(*bytes).filter(|all| !all.is_empty())?;
        let mut mask = take(bytes);
        if mask & HAS_ATTEMPTS != 0 {
            take(bytes);
        }
        while mask != 0 {
            take(bytes);
            mask &= mask - 1;
        }
        let operations = take_bytes(bytes);
        Some(Self { start_ms, bytes: &all[..all.len() - bytes.len()], operations })
    }

    #[inline]
    pub fn unpack(mut self) -> WideSlice {
        let mut counts = [0; COUNTERS];
        let [first_after_ms, last_after_ms] = add_masked(&mut self.bytes, &mut counts);
        WideSlice { start_ms: self.start_ms, first_after_ms, last_after_ms, counts: Counts::from_array(counts) }
    }

    /// Adds its counters to a sum, and gives [`WideSlice::seen`].
    #[inline]
    pub fn add_to(mut self, sum: &mut [u64; COUNTERS]) -> Seen {
        seen(self.start_ms, add_masked(&mut self.bytes, sum))
    }

    #[inline]
    pub fn used_names(mut self) -> u64 {
        take(&mut self.operations)
    }

    #[inline]
    pub fn operations(mut self, names: &'a [u8]) -> PackedOperations<'a> {
        take(&mut self.operations);
        PackedOperations { names: names.into(), rows: self.operations.into() }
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
    add_masked(bytes, &mut counts);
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

/// Gives the times of attempts, or zeros.
#[inline]
fn add_masked(bytes: &mut &[u8], sum: &mut [u64; COUNTERS]) -> [u32; 2] {
    let all = take(bytes);
    let mut mask = all & !HAS_ATTEMPTS;
    while mask != 0 {
        let sum = &mut sum[mask.trailing_zeros() as usize];
        *sum = sum.saturating_add(take(bytes));
        mask &= mask - 1;
    }
    if all & HAS_ATTEMPTS == 0 { [0; 2] } else { [0; 2].map(|_| take(bytes) as u32) }
}
