//! Histograms of response times.

use std::ops::Range;
use std::sync::LazyLock;

use heddle_model::report::Histogram;
use heddle_schema::ResponseTimes;

use crate::varint::{put, take, unzigzag, zigzag};

/// The buckets of a [`Histogram`] of requests come first, and from here those of one of turns.
pub(crate) const TURNS: usize = 256;
const BUCKETS: usize = 2 * TURNS;
/// A sum makes room for this many buckets at a time.
const GROWTH: usize = 32;

static MIDDLES_MS: LazyLock<[f64; TURNS]> =
    LazyLock::new(|| std::array::from_fn(|index| heddle_schema::three_digits(Histogram::ms_at(index as f64 + 0.5))));

/// A varint for each bucket that holds anything: its count, and in the two lowest bits how many buckets were passed
/// over. If those are 3, that number follows. Most buckets so take one byte.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct PackedTimes<'a>(pub &'a [u8]);

impl PackedTimes<'_> {
    /// The buckets must be in order.
    #[inline]
    pub(crate) fn write(buckets: impl Iterator<Item = (usize, i64)>, out: &mut Vec<u8>) {
        let mut next = 0;
        for (index, count) in buckets.filter(|(_, count)| *count != 0) {
            let gap = (index - std::mem::replace(&mut next, index + 1)) as u64;
            put(zigzag(count) << 2 | gap.min(3), out);
            if gap >= 3 {
                put(gap, out);
            }
        }
    }

    #[inline]
    pub(crate) fn buckets(mut self) -> impl Iterator<Item = (usize, i64)> + Clone {
        let mut next = 0_usize;
        std::iter::from_fn(move || {
            self.0.first()?;
            let value = take(&mut self.0);
            let gap = if value & 3 == 3 { take(&mut self.0) } else { value & 3 };
            let index = next.wrapping_add(gap as usize) % BUCKETS;
            next = index + 1;
            Some((index, unzigzag(value >> 2)))
        })
    }

    /// The buckets of requests, each with its index in a [`Histogram`].
    pub fn of_requests(self) -> impl Iterator<Item = (u8, i64)> {
        self.buckets().map_while(|(index, count)| Some((u8::try_from(index).ok()?, count)))
    }

    /// The buckets of requests and of turns, each with its index in a [`Histogram`].
    pub fn by_index(self) -> impl Iterator<Item = (u8, u64)> {
        by_index(self.buckets())
    }

    /// How many requests and turns were timed.
    pub fn count(self) -> u64 {
        total(self.buckets(), 0..BUCKETS)
    }

    pub fn percentiles(self) -> Option<ResponseTimes> {
        percentiles(self.buckets())
    }
}

/// A sum of histograms. A count is negative where more was taken away than added, as in a correction.
#[derive(Clone, Debug, Default)]
pub struct Times {
    /// The index of the first of `counts`.
    first: usize,
    counts: Vec<i64>,
}

impl Times {
    /// `sign` is 1 to add, and -1 to take away.
    #[inline]
    pub fn add_packed(&mut self, times: PackedTimes<'_>, sign: i64) {
        times.buckets().for_each(|(index, count)| self.add_to(index, count.wrapping_mul(sign)));
    }

    pub fn add(&mut self, other: &Self) {
        other.buckets().for_each(|(index, count)| self.add_to(index, count));
    }

    #[inline]
    pub(crate) fn add_to(&mut self, index: usize, count: i64) {
        if index.wrapping_sub(self.first) >= self.counts.len() {
            self.make_room(index);
        }
        let sum = &mut self.counts[index - self.first];
        *sum = sum.wrapping_add(count);
    }

    #[cold]
    fn make_room(&mut self, index: usize) {
        let start = index - index % GROWTH;
        if self.counts.is_empty() {
            self.first = start;
        }
        if start < self.first {
            self.counts.reserve_exact(self.first - start);
            self.counts.splice(..0, std::iter::repeat_n(0, self.first - start));
            self.first = start;
        } else {
            self.counts.reserve_exact(start + GROWTH - self.first - self.counts.len());
            self.counts.resize(start + GROWTH - self.first, 0);
        }
    }

    /// Keeps its memory.
    pub fn clear(&mut self) {
        self.counts.clear();
    }

    pub fn is_empty(&self) -> bool {
        self.counts.iter().all(|count| *count == 0)
    }

    #[inline]
    pub(crate) fn buckets(&self) -> impl Iterator<Item = (usize, i64)> + Clone {
        (self.first..).zip(self.counts.iter().copied()).filter(|(_, count)| *count != 0)
    }

    /// As [`PackedTimes::by_index`].
    pub fn by_index(&self) -> impl Iterator<Item = (u8, u64)> {
        by_index(self.buckets())
    }

    pub fn write(&self, out: &mut Vec<u8>) {
        PackedTimes::write(self.buckets(), out);
    }

    /// How many requests and turns were timed.
    pub fn count(&self) -> u64 {
        self.count_in(0..BUCKETS)
    }

    pub(crate) fn turns(&self) -> u64 {
        self.count_in(TURNS..BUCKETS)
    }

    pub(super) fn count_in(&self, indexes: Range<usize>) -> u64 {
        total(self.buckets(), indexes)
    }

    /// Leaves `kept` of every `all` requests, or turns, evenly over the buckets.
    pub(crate) fn thin(&mut self, of_turns: bool, kept: u64, all: u64) {
        let (share, mut before) = (kept as f64 / all.max(1) as f64, 0_i64);
        let up_to = |count: i64| (count as f64 * share).round() as i64;
        for (_, count) in (self.first..).zip(&mut self.counts).filter(|(index, _)| (*index >= TURNS) == of_turns) {
            let after = before.saturating_add(*count);
            *count = up_to(after).saturating_sub(up_to(std::mem::replace(&mut before, after)));
        }
    }

    pub fn percentiles(&self) -> Option<ResponseTimes> {
        percentiles(self.buckets())
    }
}

fn by_index(buckets: impl Iterator<Item = (usize, i64)>) -> impl Iterator<Item = (u8, u64)> {
    buckets.filter_map(|(index, count)| Some(((index % TURNS) as u8, count.try_into().ok()?)))
}

fn total(buckets: impl Iterator<Item = (usize, i64)>, indexes: Range<usize>) -> u64 {
    buckets.filter(|(index, _)| indexes.contains(index)).fold(0, |sum, (_, it)| sum.saturating_add(it.max(0) as u64))
}

/// Those of the requests, or if none was timed, those of the turns. Each is the middle of its bucket.
fn percentiles(buckets: impl Iterator<Item = (usize, i64)> + Clone) -> Option<ResponseTimes> {
    let mut buckets = buckets.filter(|(_, count)| *count > 0).peekable();
    let turns = buckets.peek()?.0 >= TURNS;
    let all = total(buckets.clone(), if turns { TURNS..BUCKETS } else { 0..TURNS });
    let (mut index, mut below) = (0, 0_u64);
    let [p50, p95, p99] = [50, 95, 99].map(|percent| {
        while u128::from(below) * 100 < u128::from(all) * percent
            && let Some((next, count)) = buckets.next()
        {
            (index, below) = (next, below.saturating_add(count as u64));
        }
        MIDDLES_MS[index % TURNS]
    });
    Some(ResponseTimes { p50, p95, p99, turns })
}
