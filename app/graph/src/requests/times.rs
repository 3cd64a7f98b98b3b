//! Histograms of response times.

use std::ops::Range;
use std::sync::LazyLock;

use heddle_model::report::Histogram;
use heddle_schema::ResponseTimes;

use heddle_model::varint::{put, take, unzigzag, zigzag};

/// The buckets of a [`Histogram`] of requests come first, and from here those of one of turns.
pub(crate) const TURNS: usize = 256;
const BUCKETS: usize = 2 * TURNS;
/// In buckets, of which this many span times from 1 ms to a minute.
const LONGEST_DENSE: usize = 128;
/// A sum makes room for this many buckets at a time.
const GROWTH: usize = 32;

static MIDDLES_MS: LazyLock<[f64; TURNS]> =
    LazyLock::new(|| std::array::from_fn(|index| heddle_schema::three_digits(Histogram::ms_at(index as f64 + 0.5))));

/// A histogram as bytes, in whichever of two forms suits it.
///
/// - Sparse: a varint for each bucket that holds anything. It has the count, and in the two lowest bits how many
///   buckets were passed over. If those are 3, that number follows.
/// - Dense: two bytes, and then the counts of a run of buckets, in half a byte or in a byte each. The first byte is
///   under 4, as no sparse one is. Its low bit is set for whole bytes, and the rest of the two is the first index.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct PackedTimes<'a>(pub &'a [u8]);

/// Of each count in a dense histogram.
#[derive(Clone, Copy, PartialEq)]
enum Width {
    Nibble = 0,
    Byte = 1,
}

impl Width {
    /// For a run of buckets, of which so many are `filled`. `bits` are those of all their counts together.
    #[inline]
    fn of(length: usize, filled: usize, bits: i64) -> Option<Self> {
        match bits {
            _ if length > LONGEST_DENSE => None,
            1..16 if length <= 2 * filled + 2 => Some(Self::Nibble),
            1..256 if length <= filled + filled / 4 => Some(Self::Byte),
            _ => None,
        }
    }

    #[inline]
    fn head(self, first: usize) -> [u8; 2] {
        [((first / TURNS) as u8) << 1 | self as u8, (first % TURNS) as u8]
    }
}

impl<'a> PackedTimes<'a> {
    /// The buckets must be in order.
    #[inline]
    pub(crate) fn write(buckets: impl Iterator<Item = (usize, i64)> + Clone, out: &mut Vec<u8>) {
        let Some((first, _)) = buckets.clone().next() else { return };
        let (mut counts, mut length, mut filled, mut bits) = ([0_u8; LONGEST_DENSE], 0, 0, 0);
        buckets.clone().for_each(|(index, count)| {
            counts[(index - first) % LONGEST_DENSE] = count as u8;
            (length, filled, bits) = (index - first + 1, filled + 1, bits | count);
        });
        let Some(width) = Width::of(length, filled, bits) else { return Self::write_sparse(buckets, out) };
        out.extend_from_slice(&width.head(first));
        match width {
            Width::Byte => out.extend_from_slice(&counts[..length]),
            Width::Nibble => {
                out.extend(counts.as_chunks().0[..length.div_ceil(2)].iter().map(|[low, high]| low | high << 4))
            }
        }
    }

    /// The buckets must be in order.
    pub(crate) fn write_sparse(buckets: impl Iterator<Item = (usize, i64)>, out: &mut Vec<u8>) {
        let mut next = 0;
        for (index, count) in buckets.filter(|(_, count)| *count != 0) {
            let gap = (index - std::mem::replace(&mut next, index + 1)) as u64;
            put(zigzag(count) << 2 | gap.min(3), out);
            if gap >= 3 {
                put(gap, out);
            }
        }
    }

    /// With the index of its first count.
    #[inline]
    fn dense(self) -> Option<(Width, usize, &'a [u8])> {
        let [head @ ..4, first, ref counts @ ..] = *self.0 else { return None };
        let width = if head & 1 == 1 { Width::Byte } else { Width::Nibble };
        Some((width, usize::from(head >> 1) * TURNS + usize::from(first), counts))
    }

    /// Those that hold anything.
    #[inline]
    pub(crate) fn buckets(mut self) -> impl Iterator<Item = (usize, i64)> + Clone {
        let (dense, mut next) = (self.dense(), 0_usize);
        std::iter::from_fn(move || {
            let Some((width, first, counts)) = dense else {
                self.0.first()?;
                let value = take(&mut self.0);
                let gap = if value & 3 == 3 { take(&mut self.0) } else { value & 3 };
                let index = next.wrapping_add(gap as usize) % BUCKETS;
                next = index + 1;
                return Some((index, unzigzag(value >> 2)));
            };
            loop {
                let count = match width {
                    Width::Nibble => counts.get(next / 2)? >> (next % 2 * 4) & 0xf,
                    Width::Byte => *counts.get(next)?,
                };
                next += 1;
                if count != 0 {
                    return Some(((first + next - 1) % BUCKETS, count.into()));
                }
            }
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
        let add = |sum: &mut i64, count: u8| *sum = sum.wrapping_add(i64::from(count) * sign);
        match times.dense() {
            Some((Width::Nibble, first, counts)) if first + 2 * counts.len() <= BUCKETS => {
                for ([low, high], pair) in self.run(first, 2 * counts.len()).as_chunks_mut().0.iter_mut().zip(counts) {
                    add(low, pair & 0xf);
                    add(high, pair >> 4);
                }
            }
            Some((Width::Byte, first, counts)) if first + counts.len() <= BUCKETS => {
                self.run(first, counts.len()).iter_mut().zip(counts).for_each(|(sum, count)| add(sum, *count));
            }
            _ => times.buckets().for_each(|(index, count)| self.add_to(index, count.wrapping_mul(sign))),
        }
    }

    pub fn add(&mut self, other: &Self) {
        let (first, counts) = other.trimmed();
        self.run(first, counts.len()).iter_mut().zip(counts).for_each(|(sum, count)| *sum = sum.wrapping_add(*count));
    }

    /// So many buckets from this index on.
    #[inline]
    fn run(&mut self, first: usize, length: usize) -> &mut [i64] {
        if length == 0 {
            return &mut [];
        }
        for index in [first, first + length - 1] {
            if index.wrapping_sub(self.first) >= self.counts.len() {
                self.make_room(index);
            }
        }
        &mut self.counts[first - self.first..][..length]
    }

    /// From the first bucket that holds anything to the last, with the index of that first.
    #[inline]
    fn trimmed(&self) -> (usize, &[i64]) {
        let end = self.counts.iter().rposition(|count| *count != 0).map_or(0, |last| last + 1);
        let start = self.counts[..end].iter().position(|count| *count != 0).unwrap_or(0);
        (self.first + start, &self.counts[start..end])
    }

    #[inline]
    pub(crate) fn add_to(&mut self, index: usize, count: i64) {
        let sum = &mut self.run(index, 1)[0];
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
        // The next sum is most often of the same buckets.
        self.counts.truncate(if self.counts.len() <= 3 * GROWTH { usize::MAX } else { 0 });
        self.counts.fill(0);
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
        let (first, counts) = self.trimmed();
        let (filled, bits) =
            counts.iter().fold((0, 0), |(filled, bits), it| (filled + usize::from(*it != 0), bits | it));
        let Some(width) = Width::of(counts.len(), filled, bits) else {
            return PackedTimes::write_sparse(self.buckets(), out);
        };
        out.extend_from_slice(&width.head(first));
        match (width, counts.as_chunks()) {
            (Width::Byte, _) => out.extend(counts.iter().map(|count| *count as u8)),
            (Width::Nibble, (pairs, odd)) => {
                out.extend(pairs.iter().map(|[low, high]| (low | high << 4) as u8));
                out.extend(odd.iter().map(|low| *low as u8));
            }
        }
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

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    fn histogram() -> impl Strategy<Value = Vec<(usize, i64)>> {
        let of = |counts: Range<i64>| prop::collection::vec(counts, 0..40);
        let counts = prop_oneof![of(0..16), of(0..256), of(0..2), of(-3..300)];
        (prop_oneof![0..BUCKETS, BUCKETS - 9..BUCKETS], counts)
            .prop_map(|(first, counts)| (first..BUCKETS).zip(counts).filter(|(_, count)| *count != 0).collect())
    }

    proptest! {
        #![proptest_config(Config { cases: 512, rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..Config::default() })]

        #[test]
        fn each_form_reads_back_and_adds_up(buckets in histogram(), other in histogram()) {
            let [mut packed, mut again, mut more] = [(); 3].map(|()| Vec::new());
            PackedTimes::write(buckets.iter().copied(), &mut packed);
            prop_assert_eq!(&Vec::from_iter(PackedTimes(&packed).buckets()), &buckets);

            PackedTimes::write(other.iter().copied(), &mut more);
            let (mut sum, mut copy) = (Times::default(), Times::default());
            [(&more, 1), (&packed, 1), (&more, -1)].into_iter().for_each(|(it, sign)| sum.add_packed(PackedTimes(it), sign));
            copy.add(&sum);
            copy.write(&mut again);
            prop_assert_eq!((Vec::from_iter(copy.buckets()), again), (buckets, packed));
        }
    }
}
