//! Histograms of response times.

use std::ops::Range;
use std::sync::LazyLock;

use heddle_model::dense::{Dense, Width};
use heddle_model::report::Histogram;
use heddle_model::varint::{put, take, unzigzag, zigzag};
use heddle_schema::ResponseTimes;

/// The buckets of a [`Histogram`] of requests come first, and from here those of one of turns.
pub(crate) const TURNS: usize = 256;
const BUCKETS: usize = 2 * TURNS;
/// A sum makes room for this many buckets at a time.
const GROWTH: usize = 4 * STRIDE;
const STRIDE: usize = 8;

static MIDDLES_MS: LazyLock<[f64; TURNS]> =
    LazyLock::new(|| std::array::from_fn(|index| heddle_schema::three_digits(Histogram::ms_at(index as f64 + 0.5))));

/// A histogram as bytes, in whichever of two forms suits it.
///
/// - Sparse: a varint for each bucket that holds anything. It has the count, and in the two lowest bits how many
///   buckets were passed over. If those are 3, that number follows.
/// - [`Dense`], whose first byte is under 4, as no sparse one is.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct PackedTimes<'a>(pub &'a [u8]);

/// The two counts in each byte of a dense histogram. To add them from here takes one vector instruction.
static NIBBLES: [[i64; 2]; 256] = {
    let (mut all, mut byte) = ([[0; 2]; 256], 0);
    while byte < all.len() {
        all[byte] = [byte as i64 & 0xf, byte as i64 >> 4];
        byte += 1;
    }
    all
};

impl PackedTimes<'_> {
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

    /// Those that hold anything.
    #[inline]
    pub(crate) fn buckets(mut self) -> impl Iterator<Item = (usize, i64)> + Clone {
        let (dense, mut next) = (Dense::read(self.0), 0_usize);
        std::iter::from_fn(move || {
            let Some(dense) = dense else {
                self.0.first()?;
                let value = take(&mut self.0);
                let gap = if value & 3 == 3 { take(&mut self.0) } else { value & 3 };
                let index = next.wrapping_add(gap as usize) % BUCKETS;
                next = index + 1;
                return Some((index, unzigzag(value >> 2)));
            };
            loop {
                let count = dense.get(next)?;
                next += 1;
                if count != 0 {
                    return Some(((dense.first + next - 1) % BUCKETS, count.into()));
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
        match Dense::read(times.0).filter(|dense| dense.end() <= BUCKETS) {
            Some(dense) if sign < 0 => self.add_dense(dense, i64::wrapping_sub),
            Some(dense) => self.add_dense(dense, i64::wrapping_add),
            None => times.buckets().for_each(|(index, count)| self.add_to(index, count.wrapping_mul(sign))),
        }
    }

    #[inline(always)]
    fn add_dense(&mut self, dense: Dense<'_>, join: impl Fn(i64, i64) -> i64) {
        let sums = self.run(dense.first, dense.end() - dense.first);
        match dense.width {
            Width::Nibble => {
                for (sums, byte) in sums.as_chunks_mut::<2>().0.iter_mut().zip(dense.counts) {
                    let [low, high] = NIBBLES[usize::from(*byte)];
                    *sums = [join(sums[0], low), join(sums[1], high)];
                }
            }
            Width::Byte => sums.iter_mut().zip(dense.counts).for_each(|(sum, it)| *sum = join(*sum, (*it).into())),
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
        // Most of its room is empty, and that is passed over several buckets at a time.
        let is_filled = |some: &[i64; STRIDE]| some.iter().fold(0, |bits, it| bits | it) != 0;
        let strides = self.counts.as_chunks().0;
        let end = strides.iter().rposition(is_filled).map_or(0, |last| (last + 1) * STRIDE);
        let end = self.counts[..end].iter().rposition(|count| *count != 0).map_or(0, |last| last + 1);
        let start = strides.iter().position(is_filled).unwrap_or(0) * STRIDE;
        let start = start + self.counts[start..end].iter().position(|count| *count != 0).unwrap_or(0);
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
        let Some(width) = Width::of(counts.len(), filled, bits as u64) else {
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
            let [packed, more] = [&buckets, &other].map(|buckets| {
                let (mut times, mut packed) = (Times::default(), Vec::new());
                buckets.iter().for_each(|(index, count)| times.add_to(*index, *count));
                times.write(&mut packed);
                packed
            });
            prop_assert_eq!(&Vec::from_iter(PackedTimes(&packed).buckets()), &buckets);

            let mut again = Vec::new();
            let (mut sum, mut copy) = (Times::default(), Times::default());
            [(&more, 1), (&packed, 1), (&more, -1)].into_iter().for_each(|(it, sign)| sum.add_packed(PackedTimes(it), sign));
            copy.add(&sum);
            copy.write(&mut again);
            prop_assert_eq!((Vec::from_iter(copy.buckets()), again), (buckets, packed));
        }
    }
}
