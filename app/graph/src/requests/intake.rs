//! Packs the breakdown of a slice as it arrives. Whatever a probe sent, what is kept lies within the model's caps, and
//! adds up to the slice's counters.
//!
//! A large map gets 200,000 breakdowns a second, so a well-formed one is read straight from its protobuf. Any other
//! is first decoded and made regular by the model's own code.

use std::ops::Range;

use heddle_model::dense::Dense;
use heddle_model::report::{Breakdown, Counts, MAX_OPERATION_BYTES, MAX_OPERATIONS, MAX_STATUSES, OTHER_STATUS};
use heddle_model::varint::{Value, each_field, put, put_bytes, take, take_bytes};
use prost::Message;
use smallvec::SmallVec;

use super::times::TURNS;
use super::{PackedOperation, PackedTimes};

/// Kafka's names of errors are the longest.
const MAX_STATUS_BYTES: usize = 64;

/// The names of one flow's operations.
#[derive(Default)]
pub struct Names {
    /// Where each is in `bytes`, by its slot less 1. An empty one is free.
    slots: Vec<Range<usize>>,
    bytes: Vec<u8>,
}

impl Names {
    /// Starts again from those of some packed names that have their slot's bit in `used`.
    pub fn keep(&mut self, mut names: &[u8], used: u64) {
        self.slots.clear();
        self.bytes.clear();
        for slot in 1..u64::BITS - used.leading_zeros() {
            let name = take_bytes(&mut names);
            let name = self.store(if used >> slot & 1 == 1 { name } else { &[] });
            self.slots.push(name);
        }
    }

    fn store(&mut self, name: &[u8]) -> Range<usize> {
        self.bytes.extend_from_slice(name);
        self.bytes.len() - name.len()..self.bytes.len()
    }

    fn slot(&mut self, name: &[u8]) -> u64 {
        let find = |name: &[u8]| self.slots.iter().position(|held| self.bytes[held.clone()] == *name);
        let place = match (name, find(name)) {
            ([], _) => return 0,
            (_, Some(place)) => return place as u64 + 1,
            _ => find(&[]).unwrap_or(self.slots.len()),
        };
        if place == MAX_OPERATIONS {
            return 0;
        }
        *crate::grown(&mut self.slots, place as u32) = self.store(name);
        place as u64 + 1
    }

    pub fn write(&self, out: &mut Vec<u8>) {
        self.slots.iter().for_each(|name| put_bytes(&self.bytes[name.clone()], out));
    }
}

/// Writes a bit for each slot that it uses, and then its rows; or nothing, if it has nothing to do with requests.
/// What `breakdown` does not account for, which is all if it is empty or malformed, counts in the row of the rest.
pub fn pack_slice(counts: &Counts, breakdown: &[u8], names: &mut Names, out: &mut Vec<u8>) {
    let mut try_pack = |bytes: &[u8]| {
        let mut encoded = Encoded::default();
        encoded.read(bytes)?;
        encoded.pack(counted(counts), names, out)
    };
    let packed = Some(breakdown).filter(|it| !it.is_empty()).and_then(|breakdown| {
        try_pack(breakdown).or_else(|| try_pack(&regular(&Breakdown::decode(breakdown).ok()?).encode_to_vec()))
    });
    if packed.is_none() && counted(counts) != [0; 3] {
        put(1, out);
    }
}

/// The one row of a slice that [`pack_slice`] gave no rows, though it has requests.
pub fn rest_row(counts: &Counts) -> Vec<u8> {
    let mut row = Vec::new();
    write_rest(counted(counts), Buckets::default(), &mut row);
    row
}

/// Requests and messages, unanswered requests, and errors.
#[inline]
fn counted(counts: &Counts) -> [u64; 3] {
    [counts.requests + counts.messages, counts.unanswered, counts.request_errors]
}

fn write_rest([all, unanswered, errors]: [u64; 3], turns: Buckets<'_>, out: &mut Vec<u8>) {
    let errors = [(OTHER_STATUS.as_bytes(), true, errors as i64)].into_iter();
    PackedOperation::write((0, all as i64, unanswered as i64), errors, |out| turns.write(TURNS, out), out);
}

fn regular(given: &Breakdown) -> Breakdown {
    let mut all = Breakdown::default();
    for row in &given.operations {
        let sum = all.row(if row.name.len() <= MAX_OPERATION_BYTES { &row.name } else { "" });
        (sum.count, sum.unanswered) =
            (sum.count.saturating_add(row.count), sum.unanswered.saturating_add(row.unanswered));
        for it in &row.statuses {
            sum.add_status(
                if it.code.len() <= MAX_STATUS_BYTES { &it.code } else { OTHER_STATUS },
                it.is_error,
                it.count,
            );
        }
        sum.times.add(&row.times);
    }
    all.turns.add(&given.turns);
    all
}

/// A [`Breakdown`] within the caps, whose parts are still in its protobuf.
#[derive(Default)]
struct Encoded<'a> {
    operations: SmallVec<[Row<'a>; 4]>,
    turns: Buckets<'a>,
}

#[derive(Default)]
struct Row<'a> {
    name: &'a [u8],
    count: u64,
    unanswered: u64,
    statuses: SmallVec<[(&'a [u8], bool, u64); 2]>,
    times: Buckets<'a>,
}

/// A histogram in either of the forms that it travels in.
#[derive(Clone, Copy, Default)]
enum Buckets<'a> {
    #[default]
    None,
    Dense(Dense<'a>),
    /// Varints, in order.
    Sparse(&'a [u8]),
}

#[inline]
fn text(bytes: &[u8], most: usize) -> Option<&[u8]> {
    (bytes.len() <= most && (bytes.is_ascii() || str::from_utf8(bytes).is_ok())).then_some(bytes)
}

impl<'a> Encoded<'a> {
    /// It and its parts are filled in where they lie, as to move them would take longer than to read them.
    #[inline]
    fn read(&mut self, bytes: &'a [u8]) -> Option<()> {
        each_field(bytes, |tag, value| match (tag, value) {
            (1, Value::Bytes(row)) if self.operations.len() <= MAX_OPERATIONS => {
                self.operations.push(Row::default());
                self.operations.last_mut()?.read(row)
            }
            (2, Value::Bytes(turns)) => self.turns.read(turns),
            _ => None,
        })
    }

    /// It writes nothing if it has more than was [`counted`].
    fn pack(&self, counted: [u64; 3], names: &mut Names, out: &mut Vec<u8>) -> Option<()> {
        let [mut all, mut unanswered, mut errors] = counted;
        for row in &self.operations {
            (all, unanswered) = (all.checked_sub(row.count)?, unanswered.checked_sub(row.unanswered)?);
            errors = row.statuses.iter().filter(|it| it.1).try_fold(errors, |left, it| left.checked_sub(it.2))?;
        }
        let has_rest = all > 0 || unanswered > 0 || errors > 0 || !matches!(self.turns, Buckets::None);
        if self.operations.is_empty() && !has_rest {
            return Some(());
        }
        let slots: SmallVec<[u64; 8]> = self.operations.iter().map(|row| names.slot(row.name)).collect();
        put(slots.iter().fold(1, |used, slot| used | 1 << slot), out);
        for (row, slot) in self.operations.iter().zip(slots) {
            let statuses = row.statuses.iter().map(|&(code, is_error, count)| (code, is_error, clamped(count)));
            let times = |out: &mut _| row.times.write(0, out);
            PackedOperation::write((slot, row.count as i64, row.unanswered as i64), statuses, times, out);
        }
        if has_rest {
            write_rest([all, unanswered, errors], self.turns, out);
        }
        Some(())
    }
}

impl<'a> Row<'a> {
    #[inline]
    fn read(&mut self, bytes: &'a [u8]) -> Option<()> {
        each_field(bytes, |tag, value| {
            match (tag, value) {
                (1, Value::Bytes(name)) => self.name = text(name, MAX_OPERATION_BYTES)?,
                (2, Value::Number(count)) => self.count = count,
                (3, Value::Number(count)) => self.unanswered = count,
                (4, Value::Bytes(status)) if self.statuses.len() < MAX_STATUSES => {
                    self.statuses.push(Self::status(status)?)
                }
                (5, Value::Bytes(times)) => self.times.read(times)?,
                _ => return None,
            }
            Some(())
        })
    }

    fn status(bytes: &'a [u8]) -> Option<(&'a [u8], bool, u64)> {
        let mut status = (&[][..], false, 0);
        each_field(bytes, |tag, value| {
            match (tag, value) {
                (1, Value::Bytes(code)) => status.0 = text(code, MAX_STATUS_BYTES)?,
                (2, Value::Number(is_error)) => status.1 = is_error != 0,
                (3, Value::Number(count)) => status.2 = count,
                _ => return None,
            }
            Some(())
        })?;
        Some(status)
    }
}

impl<'a> Buckets<'a> {
    /// Only a histogram in one piece, with its buckets in order and within the scale.
    #[inline(always)]
    fn read(&mut self, bytes: &'a [u8]) -> Option<()> {
        each_field(bytes, |tag, value| {
            *self = match (&self, tag, value) {
                (Self::None, 1, Value::Bytes(it)) if sparse(it).is_sorted_by(|a, b| a.0 < b.0) => Self::Sparse(it),
                (Self::None, 2, Value::Bytes(it)) => Self::Dense(Dense::read(it).filter(|it| is_on_scale(*it))?),
                _ => return None,
            };
            Some(())
        })
    }

    /// `offset` is added to each index.
    #[inline]
    fn write(self, offset: usize, out: &mut Vec<u8>) {
        match self {
            Self::None => {}
            Self::Dense(dense) => Dense { first: dense.first + offset, ..dense }.write(out),
            Self::Sparse(it) => PackedTimes::write_sparse(sparse(it).map(|(at, count)| (at + offset, count)), out),
        }
    }
}

/// The half byte that fills up a run may lie past the last bucket.
#[inline]
fn is_on_scale(dense: Dense<'_>) -> bool {
    dense.end() <= TURNS || dense.first < TURNS && dense.end() == TURNS + 1 && dense.get(TURNS - dense.first) == Some(0)
}

#[inline]
fn sparse(mut bytes: &[u8]) -> impl Iterator<Item = (usize, i64)> {
    std::iter::from_fn(move || {
        bytes.first()?;
        let bucket = take(&mut bytes);
        Some(((bucket & 0xff) as usize, clamped(bucket >> 8)))
    })
}

/// No counter of a slice is larger, and so no sum overflows.
fn clamped(count: u64) -> i64 {
    count.min(u32::MAX.into()) as i64
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The buckets that are kept of a histogram with these fields, sent as an operation's times and as the turns.
    fn kept(histogram: &[u8]) -> Vec<(usize, i64)> {
        let field = |tag: u8, content: &[u8]| [&[tag << 3 | 2, content.len() as u8], content].concat();
        let breakdown = [field(1, &field(5, histogram)), field(2, histogram)].concat();
        let mut packed = Vec::new();
        pack_slice(&Counts::default(), &breakdown, &mut Names::default(), &mut packed);
        PackedOperation::all_in(&packed[1..]).flat_map(|row| row.times.buckets()).collect()
    }

    #[test]
    fn a_histogram_of_either_form_stays_on_its_own_scale_and_in_order() {
        const SPARSE: u8 = 1 << 3 | 2;
        const DENSE: u8 = 2 << 3 | 2;
        let cases: [(&[u8], &[_]); 7] = [
            (&[DENSE, 4, 0, 80, 0x02, 0x31], &[(80, 2), (82, 1), (83, 3)]),
            (&[DENSE, 3, 0, 255, 0x07], &[(255, 7)]),
            (&[DENSE, 3, 0, 255, 0x17], &[(255, 7)]),
            (&[DENSE, 5, 1, 254, 20, 21, 22], &[(254, 20), (255, 21)]),
            (&[DENSE, 3, 3, 0, 9], &[]),
            (&[SPARSE, 6, 0x80 | 90, 2, 0x80 | 80, 2, 0x80 | 90, 4], &[(80, 1), (90, 3)]),
            (&[DENSE, 3, 1, 90, 5, SPARSE, 2, 0x80 | 90, 2], &[(90, 6)]),
        ];
        for (histogram, buckets) in cases {
            let turns = buckets.iter().map(|(index, count)| (index + TURNS, *count));
            assert_eq!(kept(histogram), Vec::from_iter(buckets.iter().copied().chain(turns)), "{histogram:?}");
        }
    }
}
