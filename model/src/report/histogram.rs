//! Response times, in buckets that grow by a fixed ratio.

use prost::bytes::{Buf, BufMut};
use prost::encoding::{self, DecodeContext, WireType};
use prost::{DecodeError, Message};

use crate::dense::{self, Dense, Width};

const SPARSE_TAG: u32 = 1;
const DENSE_TAG: u32 = 2;

/// Buckets for each doubling of time, so that a bucket's middle is within 4.5% of all that it holds.
const PER_DOUBLING: u32 = 8;
const INDEX_BITS: u32 = 8;
/// Where each bucket of a doubling ends, as a multiple of its start with 16 binary places: 2^(n/8).
const STEPS: [u64; PER_DOUBLING as usize] = [71_468, 77_936, 84_990, 92_682, 101_070, 110_218, 120_194, 131_072];

/// Bucket `i` holds the times from 2^(i/8) µs to 2^((i+1)/8) µs. The first and the last also hold all beyond them.
///
/// It travels as [`Dense`] bytes in field 2 if that form suits it, and otherwise as its list of buckets in field 1.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Histogram {
    /// For each bucket that holds anything, the quickest first: its count times 256, plus its index.
    buckets: Vec<u64>,
}

impl Histogram {
    pub fn bucket_of(time_ns: u64) -> u8 {
        let scaled_us = (time_ns.min(1 << 44) << 16) / 1000;
        let Some(doublings) = (scaled_us >> 16).checked_ilog2() else { return 0 };
        let within = STEPS.iter().filter(|end| **end <= scaled_us >> doublings).count() as u32;
        (doublings * PER_DOUBLING + within).min(u8::MAX.into()) as u8
    }

    /// The time at a place on the scale of indexes: `i` is where bucket `i` starts, and `i + 0.5` its middle.
    pub fn ms_at(place: f64) -> f64 {
        (place / f64::from(PER_DOUBLING)).exp2() / 1000.0
    }

    pub fn record(&mut self, time_ns: u64, count: u64) {
        self.add_to(Self::bucket_of(time_ns), count);
    }

    pub fn add_to(&mut self, index: u8, count: u64) {
        let more = count.min(u64::MAX >> INDEX_BITS) << INDEX_BITS;
        match self.buckets.binary_search_by_key(&index, |bucket| *bucket as u8) {
            Ok(at) => self.buckets[at] = self.buckets[at].checked_add(more).unwrap_or(self.buckets[at]),
            Err(at) if count > 0 => self.buckets.insert(at, more | u64::from(index)),
            Err(_) => {}
        }
    }

    pub fn add(&mut self, other: &Self) {
        other.buckets().for_each(|(index, count)| self.add_to(index, count));
    }

    /// Each index with its count, the quickest first.
    pub fn buckets(&self) -> impl Iterator<Item = (u8, u64)> + Clone {
        self.buckets.iter().map(|bucket| (*bucket as u8, bucket >> INDEX_BITS))
    }

    pub fn count(&self) -> u64 {
        self.buckets().fold(0, |sum, (_, count)| sum.saturating_add(count))
    }

    pub fn is_empty(&self) -> bool {
        self.buckets.is_empty()
    }

    /// The time that this share of all, from 0 to 1, did not exceed: the middle of its bucket.
    pub fn quantile_ms(&self, share: f64) -> Option<f64> {
        let (rank, mut below) = ((self.count() as f64 * share).ceil().max(1.0) as u64, 0_u64);
        let (index, _) = self.buckets().find(|(_, count)| {
            below = below.saturating_add(*count);
            below >= rank
        })?;
        Some(Self::ms_at(f64::from(index) + 0.5))
    }

    /// If the dense form suits it: the width of its counts, its first index, and the bytes that the counts take.
    #[inline]
    fn shape(&self) -> Option<(Width, u8, usize)> {
        let [first, last] = [*self.buckets.first()? as u8, *self.buckets.last()? as u8];
        let (length, bits) = (usize::from(last - first) + 1, self.buckets.iter().fold(0, |bits, it| bits | it));
        let width = Width::of(length, self.buckets.len(), bits >> INDEX_BITS)?;
        Some((width, first, width.bytes(length)))
    }
}

impl Message for Histogram {
    fn encode_raw(&self, buf: &mut impl BufMut) {
        let Some((width, first, bytes)) = self.shape() else {
            return encoding::uint64::encode_packed(SPARSE_TAG, &self.buckets, buf);
        };
        let mut counts = [0; dense::LONGEST];
        for (place, count) in self.buckets().map(|(index, count)| (usize::from(index - first), count as u8)) {
            match width {
                Width::Nibble => counts[place / 2] |= count << (place % 2 * 4),
                Width::Byte => counts[place] = count,
            }
        }
        encoding::encode_key(DENSE_TAG, WireType::LengthDelimited, buf);
        encoding::encode_varint(2 + bytes as u64, buf);
        buf.put_slice(&width.head(first.into()));
        buf.put_slice(&counts[..bytes]);
    }

    /// Buckets may come in any order, and twice.
    fn merge_field(
        &mut self,
        tag: u32,
        wire_type: WireType,
        buf: &mut impl Buf,
        context: DecodeContext,
    ) -> Result<(), DecodeError> {
        match tag {
            SPARSE_TAG => {
                let mut buckets = Vec::new();
                encoding::uint64::merge_repeated(wire_type, &mut buckets, buf, context)?;
                buckets.into_iter().for_each(|bucket| self.add_to(bucket as u8, bucket >> INDEX_BITS));
            }
            DENSE_TAG => {
                let mut bytes = Vec::new();
                encoding::bytes::merge(wire_type, &mut bytes, buf, context)?;
                let Some(dense) = Dense::read(&bytes) else { return Ok(()) };
                let counts = (0..).map_while(|place| dense.get(place));
                let indexes = (0..=u8::MAX).skip(dense.first);
                indexes.zip(counts).for_each(|(index, count)| self.add_to(index, count.into()));
            }
            _ => encoding::skip_field(wire_type, tag, buf, context)?,
        }
        Ok(())
    }

    #[inline]
    fn encoded_len(&self) -> usize {
        match self.shape() {
            Some((.., bytes)) => encoding::key_len(DENSE_TAG) + prost::length_delimiter_len(2 + bytes) + 2 + bytes,
            None => encoding::uint64::encoded_len_packed(SPARSE_TAG, &self.buckets),
        }
    }

    fn clear(&mut self) {
        self.buckets.clear();
    }
}

impl FromIterator<(u8, u64)> for Histogram {
    fn from_iter<T: IntoIterator<Item = (u8, u64)>>(buckets: T) -> Self {
        let mut histogram = Self::default();
        buckets.into_iter().for_each(|(index, count)| histogram.add_to(index, count));
        histogram
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_time_from_a_microsecond_to_an_hour_reads_back_within_5_percent() {
        for time_ns in std::iter::successors(Some(1000_u64), |ns| Some(ns + ns / 53)).take_while(|ns| *ns < 3 << 40) {
            let read_ms = Histogram::from_iter([(Histogram::bucket_of(time_ns), 1)]).quantile_ms(0.5).unwrap();
            assert!((read_ms * 1e6 / time_ns as f64 - 1.0).abs() < 0.045, "{time_ns} ns reads as {read_ms} ms");
        }
        assert_eq!([0, u64::MAX].map(Histogram::bucket_of), [0, u8::MAX]);
    }

    #[test]
    fn each_form_survives_the_wire() {
        let run = |first: u8, length: usize, count: u64| (first..=u8::MAX).take(length).map(move |it| (it, count));
        let sizes = [
            (Histogram::default(), 0),
            (run(255, 1, 15).collect(), 5),
            (run(80, 21, 15).collect(), 15),
            (run(80, 21, 255).collect(), 25),
            (run(128, 128, 16).collect(), 133),
            (run(80, 2, 256).collect(), 8),
            (run(0, 1, 1).chain(run(200, 1, 1)).collect(), 6),
        ];
        for (histogram, size) in sizes {
            let bytes = histogram.encode_to_vec();
            assert_eq!((bytes.len(), histogram.encoded_len()), (size, size));
            assert_eq!(Histogram::decode(&*bytes).unwrap(), histogram);
        }
    }

    #[test]
    fn dense_counts_past_the_last_bucket_are_dropped() {
        let read = |bytes: &[u8]| Vec::from_iter(Histogram::decode(bytes).unwrap().buckets());
        assert_eq!(read(&[2 << 3 | 2, 5, 1, 254, 7, 8, 9]), [(254, 7), (255, 8)]);
        assert_eq!(read(&[2 << 3 | 2, 3, 3, 0, 7]), []);
    }

    #[test]
    fn a_quantile_is_the_bucket_of_its_rank() {
        let histogram = Histogram::from_iter([(160, 1), (80, 98), (120, 1)]);
        let middle = |index: f64| Some(Histogram::ms_at(index + 0.5));
        assert_eq!([0.0, 0.98, 0.99, 1.0].map(|it| histogram.quantile_ms(it)), [80.0, 80.0, 120.0, 160.0].map(middle));
        assert_eq!(Histogram::default().quantile_ms(0.5), None);
    }
}
