//! The last minute of one flow, as it is packed in its probe's [`Meters`](crate::Meters).

mod difference;
mod slice;
#[cfg(test)]
mod tests;

use std::ops::Range;

use heddle_model::EncodedTraffic;
use heddle_model::report::{COUNTERS, Counts, MAX_SLICES, SLICE_MS, Traffic};
use heddle_model::varint::{put, put_bytes, put_signed, put_sized, take, take_bytes, take_signed, unzigzag};
use smallvec::SmallVec;

pub use self::slice::WideSlice;
use self::slice::{PackedSlice, SliceOperations, put_counts, take_counts};
use crate::requests::{Names, pack_slice, rest_row};
use crate::{PackedOperation, PackedOperations, PackedTimes, Protocols, Reading, Seen, Times, Totals};

/// The longest name that DNS allows.
const MAX_SERVER_NAME_BYTES: usize = 253;

/// Varints: the last sign of life; when the newest connection began; with their lengths, the rest of the totals,
/// which most readers want alone, and the [`Requests`]; and each [`PackedSlice`], after the time from the start of the
/// one before. Times are on the probe's clock.
#[derive(Clone, Copy, PartialEq)]
pub struct TrafficRow<'a>(pub &'a [u8]);

/// What a row has of requests, beside its counters and its slices.
#[derive(Clone, Copy, Default)]
struct Requests<'a> {
    /// The sum of its slices'.
    times: &'a [u8],
    /// Of the operations of its slices, or of `summed`.
    names: &'a [u8],
    server_name: &'a [u8],
    /// In the past, the operations of the whole time. The slices then have only their times.
    summed: &'a [u8],
}

/// Kept from row to row for its memory.
#[derive(Default)]
pub(crate) struct Scratch {
    times: Times,
    names: Names,
    slices: Vec<u8>,
    head: Vec<u8>,
}

impl<'a> TrafficRow<'a> {
    #[inline]
    pub fn totals(mut self) -> Totals {
        if self.0.is_empty() {
            return Totals::default();
        }
        let (last_ms, _, mut bytes) = self.take_head();
        let (counts, mut next) = (take_counts(&mut bytes), || take(&mut bytes));
        let [open, open_from_before, handed_on, rtt_sum_us, rtt_samples] = [next(), next(), next(), next(), next()];
        let (protocols, first_ms) = (Protocols(next() as u32), last_ms.wrapping_sub(unzigzag(next())));
        let seen = Seen { first_ms, last_ms };
        Totals { counts, open, open_from_before, handed_on, rtt_sum_us, rtt_samples, timed: 0, seen, protocols }
    }

    /// When the newest connection began; 0 if unknown.
    pub fn last_opened_ms(mut self) -> i64 {
        self.take_head().1
    }

    /// No connection that it counts is placed before this time.
    pub fn earliest_ms(self) -> i64 {
        let newest = Some(self.last_opened_ms()).filter(|at| *at != 0);
        self.packed_slices().next().map(|slice| slice.start_ms).into_iter().chain(newest).min().unwrap_or(i64::MAX)
    }

    #[inline]
    pub fn slices(self) -> impl Iterator<Item = WideSlice> {
        self.packed_slices().map(|slice| slice.unpack().0)
    }

    #[inline]
    pub(crate) fn packed_slices(self) -> impl Iterator<Item = PackedSlice<'a>> {
        self.unpack().1
    }

    /// Those that start at this time or later.
    #[inline]
    pub(crate) fn slices_with_operations(
        self,
        from_ms: i64,
    ) -> impl Iterator<Item = (WideSlice, PackedOperations<'a>)> {
        let (Requests { names, .. }, slices) = self.unpack();
        slices.filter(move |slice| slice.start_ms >= from_ms).map(move |slice| {
            let (slice, SliceOperations { used_names, rows }) = slice.unpack();
            let rows = if used_names != 0 && rows.is_empty() { rest_row(&slice.counts).into() } else { rows.into() };
            (slice, PackedOperations { names: names.into(), rows })
        })
    }

    /// Whether it has more of any request than its counters.
    pub fn has_operations(self) -> bool {
        let Requests { times, names, .. } = self.unpack().0;
        !times.is_empty() || !names.is_empty()
    }

    /// Of all its slices.
    #[inline]
    pub fn times(self) -> PackedTimes<'a> {
        PackedTimes(self.unpack().0.times)
    }

    pub(crate) fn server_name(self) -> &'a [u8] {
        self.unpack().0.server_name
    }

    pub(crate) fn summed_operations(self) -> PackedOperations<'a> {
        let Requests { names, summed, .. } = self.unpack().0;
        PackedOperations { names: names.into(), rows: summed.into() }
    }

    /// What a probe leaves when it is replaced: the slices that start in a span, at whose end all connections close.
    pub fn ended(self, span: Range<i64>) -> Reading {
        let Totals { open, open_from_before, handed_on, rtt_sum_us, seen, protocols, .. } = self.totals();
        let closing = WideSlice {
            start_ms: span.end - 1,
            counts: Counts { closed: open, ..Counts::default() },
            ..WideSlice::default()
        };
        let (requests, all) = self.unpack();
        let mut packed = Vec::new();
        if open > 0 {
            closing.write(|_| {}, &mut packed);
        }
        let kept = all.filter(|slice| span.contains(&slice.start_ms));
        let slices: Vec<_> = kept.chain(PackedSlice::take(closing.start_ms, &mut &*packed)).collect();
        if slices.is_empty() {
            return Reading::Nothing;
        }
        let aged = self.slices().filter(|slice| slice.start_ms < span.start);
        let aged = aged.fold(Counts::default(), |sum, slice| sum.plus(slice.counts));
        let handed_on =
            (handed_on + open.saturating_sub(open_from_before)).saturating_sub(aged.opened.saturating_sub(aged.closed));
        let mut sum = Sum::default();
        slices.iter().for_each(|slice| _ = sum.add(slice));
        let mut totals = Totals { handed_on, protocols, ..sum.totals().with_rtt(rtt_sum_us) };
        totals.seen.first_ms = totals.seen.first_ms.min(seen.first_ms);
        let (mut sum, mut times, mut row) = (Times::default(), Vec::new(), Vec::new());
        slices.iter().for_each(|slice| add_times(&mut sum, slice.operations(), 1));
        sum.write(&mut times);
        write(&totals, totals.seen.last_ms, Requests { times: &times, ..requests }, &slices, &mut row);
        Reading::Packed(row)
    }

    /// Its last sign of life, when its newest connection began, and the rest of its totals.
    #[inline(always)]
    fn take_head(&mut self) -> (i64, i64, &'a [u8]) {
        let last_ms = take_signed(&mut self.0);
        (last_ms, last_ms.wrapping_sub(take_signed(&mut self.0)), take_bytes(&mut self.0))
    }

    #[inline(always)]
    fn unpack(mut self) -> (Requests<'a>, PackedSlices<'a>) {
        let start_ms = self.take_head().0;
        let mut parts = take_bytes(&mut self.0);
        let mut next = || if parts.is_empty() { parts } else { take_bytes(&mut parts) };
        let [times, names, server_name, summed] = [next(), next(), next(), next()];
        let slices = PackedSlices { start_ms, bytes: self.0 };
        (Requests { times, names, server_name, summed }, slices)
    }

    /// What [`Traffic::apply`] would make of it. Without `has_room`, the new slices' operations are only counted.
    pub(crate) fn write_with(self, update: &EncodedTraffic, has_room: bool, scratch: &mut Scratch, out: &mut Vec<u8>) {
        let (mut new, mut first_new_ms) = (SmallVec::<[(WideSlice, &[u8]); 8]>::new(), None);
        let (traffic, classification) = update.read(|slice, breakdown| {
            first_new_ms.get_or_insert(slice.start_ms);
            if new.len() == MAX_SLICES {
                new.remove(0);
            }
            new.push((slice.into(), if has_room { breakdown } else { &[] }));
        });
        let Traffic { open, open_from_before, last_opened_ms, rtt_us, first_ms, .. } = traffic;
        let kept = update.keep_from_ms.unwrap_or(i64::MAX)..first_new_ms.unwrap_or(i64::MAX);
        let (Scratch { times, names, slices: packed, head }, (requests, old)) = (scratch, self.unpack());
        times.clear();
        times.add_packed(PackedTimes(requests.times), 1);
        let mut slices = SmallVec::<[PackedSlice<'_>; 16]>::new();
        for slice in old {
            if kept.contains(&slice.start_ms) { slices.push(slice) } else { add_times(times, slice.operations(), -1) }
        }
        let surplus = (slices.len() + new.len()).saturating_sub(MAX_SLICES);
        slices.drain(..surplus).for_each(|dropped| add_times(times, dropped.operations(), -1));

        let mut sum = Sum::default();
        names.keep(requests.names, slices.iter().fold(0, |used, it| used | sum.add(it).used_names));
        packed.clear();
        for (slice, breakdown) in &new {
            slice.write(|out| pack_slice(&slice.counts, breakdown, names, out), packed);
        }
        let mut packed = &packed[..];
        slices.extend(new.iter().filter_map(|(slice, _)| PackedSlice::take(slice.start_ms, &mut packed)));
        slices[slices.len() - new.len()..].iter().for_each(|added| add_times(times, sum.add(added), 1));

        head.clear();
        times.write(head);
        let times_end = head.len();
        names.write(head);
        let (times, names) = head.split_at(times_end);
        let server_name = Some(classification.server_name.as_bytes());
        let server_name = server_name.filter(|name| name.len() <= MAX_SERVER_NAME_BYTES).unwrap_or_default();
        let (open, open_from_before) = (open.into(), open_from_before.into());
        let protocols = Protocols::from(&classification);
        let mut totals = Totals { open, open_from_before, protocols, ..sum.totals() }.with_rtt(rtt_us.into());
        let seen = [first_ms, last_opened_ms].into_iter().filter(|at_ms| *at_ms != 0);
        totals.seen = seen.map(Seen::at).fold(totals.seen, Seen::or);
        write(&totals, last_opened_ms, Requests { times, names, server_name, summed: &[] }, &slices, out);
    }

    /// With all its requests in the row of the rest, and no times.
    pub(crate) fn write_without_operations(mut self, out: &mut Vec<u8>) {
        let (whole, (requests, slices), mut before_ms) = (self.0, self.unpack(), self.take_head().0);
        out.extend_from_slice(&whole[..whole.len() - self.0.len()]);
        Requests { server_name: requests.server_name, ..Requests::default() }.write(out);
        for (slice, _) in slices.map(PackedSlice::unpack) {
            put_start(slice.start_ms, &mut before_ms, out);
            slice.write(|out| pack_slice(&slice.counts, &[], &mut Names::default(), out), out);
        }
    }
}

/// The slices of a row that follow the one that starts at this time.
struct PackedSlices<'a> {
    start_ms: i64,
    bytes: &'a [u8],
}

impl<'a> Iterator for PackedSlices<'a> {
    type Item = PackedSlice<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        self.bytes.first()?;
        self.start_ms = self.start_ms.wrapping_add(take_signed(&mut self.bytes)).wrapping_add(SLICE_MS);
        PackedSlice::take(self.start_ms, &mut self.bytes)
    }
}

impl Requests<'_> {
    fn write(self, out: &mut Vec<u8>) {
        let parts = [self.times, self.names, self.server_name, self.summed];
        let given = parts.iter().rposition(|part| !part.is_empty()).map_or(0, |last| last + 1);
        put_sized(out, |out| parts[..given].iter().for_each(|part| put_bytes(part, out)));
    }
}

/// What history has added up of an edge's requests.
#[derive(Default)]
pub struct SummedRequests<'a> {
    pub times: Times,
    pub operations: PackedOperations<'a>,
    pub server_name: &'a [u8],
}

impl Reading {
    /// Traffic that has been added up already, with the points of its series.
    pub fn summed<'a>(
        totals: &Totals,
        requests: &SummedRequests<'_>,
        points: impl Iterator<Item = (WideSlice, Option<&'a Times>)>,
    ) -> Self {
        let (mut starts, mut packed) = (Vec::new(), Vec::new());
        for (slice, times) in points {
            let write = |times: &Times, out: &mut Vec<u8>| {
                put(1, out);
                PackedOperation::write((0, 0, 0), std::iter::empty(), |out| times.write(out), out);
            };
            slice.write(|out| times.into_iter().for_each(|times| write(times, out)), &mut packed);
            starts.push(slice.start_ms);
        }
        let mut packed = &packed[..];
        let slices = Vec::from_iter(starts.into_iter().filter_map(|start_ms| PackedSlice::take(start_ms, &mut packed)));
        let (mut times, mut row) = (Vec::new(), Vec::new());
        requests.times.write(&mut times);
        let SummedRequests { operations: PackedOperations { names, rows: summed }, server_name, .. } = requests;
        write(totals, totals.seen.last_ms, Requests { times: &times, names, server_name, summed }, &slices, &mut row);
        Self::Packed(row)
    }
}

#[inline]
fn add_times(sum: &mut Times, operations: SliceOperations<'_>, sign: i64) {
    PackedOperation::all_in(operations.rows).for_each(|row| sum.add_packed(row.times, sign));
}

/// Of the counters of some slices.
#[derive(Default)]
struct Sum([u64; COUNTERS], Seen);

impl Sum {
    #[inline]
    fn add<'a>(&mut self, slice: &PackedSlice<'a>) -> SliceOperations<'a> {
        let (seen, operations) = slice.add_to(&mut self.0);
        self.1 = self.1.or(seen);
        operations
    }

    fn totals(&self) -> Totals {
        Totals { counts: Counts::from_array(self.0), seen: self.1, ..Totals::default() }
    }
}

/// Where slices follow one another with no gap, it takes one byte.
#[inline]
fn put_start(start_ms: i64, before_ms: &mut i64, out: &mut Vec<u8>) {
    put_signed(start_ms.wrapping_sub(std::mem::replace(before_ms, start_ms)).wrapping_sub(SLICE_MS), out);
}

fn write(totals: &Totals, last_opened_ms: i64, requests: Requests<'_>, slices: &[PackedSlice<'_>], out: &mut Vec<u8>) {
    let Totals { counts, open, open_from_before, handed_on, rtt_sum_us, rtt_samples, seen, protocols, .. } = *totals;
    let mut before_ms = seen.last_ms;
    put_signed(before_ms, out);
    put_signed(before_ms.wrapping_sub(last_opened_ms), out);
    put_sized(out, |out| {
        put_counts(&counts, out);
        for value in [open, open_from_before, handed_on, rtt_sum_us, rtt_samples, protocols.0.into()] {
            put(value, out);
        }
        put_signed(before_ms.wrapping_sub(seen.first_ms), out);
    });
    requests.write(out);
    for slice in slices {
        put_start(slice.start_ms, &mut before_ms, out);
        out.extend_from_slice(slice.bytes);
    }
}
