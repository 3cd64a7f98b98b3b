//! Requests by their kind.

use std::borrow::Cow;
use std::cmp::Reverse;

use heddle_model::report::{Counts, OTHER_STATUS};
use heddle_model::varint::{put, put_bytes, put_signed, put_sized, take, take_bytes, take_signed};
use smallvec::SmallVec;

use super::{PackedTimes, Times};

/// The most names in one sum. Later ones count in the row of the rest.
const MOST_NAMES: usize = 200;
/// The same for the statuses of one operation.
const MOST_STATUSES: usize = 60;

/// The operations of one slice, or of one step of history. A name may be in several rows.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PackedOperations<'a> {
    /// Each with its length first. The slices of a flow share them.
    pub names: Cow<'a, [u8]>,
    /// See [`PackedOperation::write`].
    pub rows: Cow<'a, [u8]>,
}

#[derive(Clone, Copy)]
pub struct PackedOperation<'a> {
    /// The place of its name among the names, from 1; or 0 for the rest.
    pub(super) slot: u64,
    pub count: i64,
    pub unanswered: i64,
    statuses: &'a [u8],
    pub times: PackedTimes<'a>,
}

impl PackedOperations<'_> {
    #[inline]
    pub fn rows(&self) -> impl Iterator<Item = PackedOperation<'_>> {
        PackedOperation::all_in(&self.rows)
    }

    #[inline]
    pub(super) fn name(&self, slot: u64) -> &[u8] {
        let mut names = &*self.names;
        (0..slot.min(names.len() as u64)).fold(&[], |_, _| take_bytes(&mut names))
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    pub fn into_owned(self) -> PackedOperations<'static> {
        PackedOperations { names: self.names.into_owned().into(), rows: self.rows.into_owned().into() }
    }
}

impl<'a> PackedOperation<'a> {
    #[inline]
    pub(crate) fn all_in(mut bytes: &'a [u8]) -> impl Iterator<Item = Self> {
        std::iter::from_fn(move || {
            bytes.first()?;
            let (head, count) = (take(&mut bytes), take_signed(&mut bytes));
            let (unanswered, statuses) =
                if head & 1 == 1 { (take_signed(&mut bytes), take_bytes(&mut bytes)) } else { (0, &[][..]) };
            Some(Self { slot: head >> 1, count, unanswered, statuses, times: PackedTimes(take_bytes(&mut bytes)) })
        })
    }

    /// Varints: the slot, with a bit for whether all went well; the count; unless all went well, the unanswered and
    /// the statuses; and the times.
    #[inline]
    pub(crate) fn write<'s>(
        (slot, count, unanswered): (u64, i64, i64),
        statuses: impl Iterator<Item = (&'s [u8], bool, i64)>,
        write_times: impl FnOnce(&mut Vec<u8>),
        out: &mut Vec<u8>,
    ) {
        let mut statuses = statuses.filter(|(.., count)| *count != 0).peekable();
        let has_more = unanswered != 0 || statuses.peek().is_some();
        put(slot << 1 | u64::from(has_more), out);
        put_signed(count, out);
        if has_more {
            put_signed(unanswered, out);
            put_sized(out, |out| {
                for (code, is_error, count) in statuses {
                    put_bytes(code, out);
                    out.push(is_error.into());
                    put_signed(count, out);
                }
            });
        }
        put_sized(out, write_times);
    }

    /// Each code, whether it is an error, and its count.
    #[inline]
    pub(super) fn statuses(&self) -> impl Iterator<Item = (&'a [u8], bool, i64)> + Clone + use<'a> {
        let mut bytes = self.statuses;
        std::iter::from_fn(move || {
            bytes.first()?;
            Some((take_bytes(&mut bytes), take(&mut bytes) != 0, take_signed(&mut bytes)))
        })
    }
}

/// A sum of operations, in the order in which they were first met. As in [`Times`], counts may be negative.
#[derive(Clone, Debug, Default)]
pub struct Operations {
    rows: Vec<Operation>,
    /// The rows after these are kept for their memory.
    used: usize,
}

#[derive(Clone, Debug, Default)]
pub struct Operation {
    /// UTF-8; empty for the rest.
    pub name: SmallVec<[u8; 32]>,
    pub count: i64,
    pub unanswered: i64,
    pub statuses: Vec<Status>,
    pub times: Times,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Status {
    /// UTF-8.
    pub code: SmallVec<[u8; 16]>,
    pub is_error: bool,
    pub count: i64,
}

impl Operations {
    pub fn rows(&self) -> &[Operation] {
        &self.rows[..self.used]
    }

    /// Keeps its memory.
    pub fn clear(&mut self) {
        self.used = 0;
    }

    /// `sign` is 1 to add, and -1 to take away.
    #[inline]
    pub fn add_packed(&mut self, packed: &PackedOperations<'_>, sign: i64) {
        for it in packed.rows() {
            let count = it.count.wrapping_mul(sign);
            let row = self.row(packed.name(it.slot), count < 0);
            row.count = row.count.wrapping_add(count);
            row.unanswered = row.unanswered.wrapping_add(it.unanswered.wrapping_mul(sign));
            it.statuses().for_each(|(code, is_error, count)| row.add_status(code, is_error, count.wrapping_mul(sign)));
            row.times.add_packed(it.times, sign);
        }
    }

    pub fn add(&mut self, other: &Self) {
        other.rows().iter().for_each(|it| self.row(&it.name, it.count < 0).add(it));
    }

    /// What is taken back may have been added under its name in another sum, so it gets room beyond the limit.
    #[inline]
    fn row(&mut self, name: &[u8], takes_back: bool) -> &mut Operation {
        if let Some(place) = self.rows().iter().position(|row| *row.name == *name) {
            return &mut self.rows[place];
        }
        if !name.is_empty() && self.used >= MOST_NAMES << u8::from(takes_back) {
            return self.row(&[], takes_back);
        }
        if self.used == self.rows.len() {
            self.rows.push(Operation::default());
        }
        self.used += 1;
        let row = &mut self.rows[self.used - 1];
        (row.name, row.count, row.unanswered) = (SmallVec::from_slice(name), 0, 0);
        row.statuses.clear();
        row.times.clear();
        row
    }

    /// Leaves out the rows that add up to nothing.
    pub fn write(&self, names: &mut Vec<u8>, rows: &mut Vec<u8>) {
        let mut last_slot = 0;
        for row in self.rows().iter().filter(|row| !row.is_empty()) {
            if !row.name.is_empty() {
                last_slot += 1;
                put_bytes(&row.name, names);
            }
            let head = (if row.name.is_empty() { 0 } else { last_slot }, row.count, row.unanswered);
            let statuses = row.statuses.iter().map(|it| (&*it.code, it.is_error, it.count));
            PackedOperation::write(head, statuses, |out| row.times.write(out), rows);
        }
    }

    pub fn packed(&self) -> PackedOperations<'static> {
        let mut packed = PackedOperations::default();
        self.write(packed.names.to_mut(), packed.rows.to_mut());
        packed
    }

    /// Keeps the names of the busiest, in that order, and last has the rest. Each keeps its most frequent statuses.
    pub fn trim(&mut self, most_names: usize, most_statuses: usize) {
        self.rows.truncate(self.used);
        self.rows.retain(|row| !row.is_empty());
        let is_named = |row: &Operation| !row.name.is_empty() && row.count > 0;
        self.rows.sort_by(|a, b| (is_named(b), b.count, &a.name).cmp(&(is_named(a), a.count, &b.name)));
        let others = self.rows.split_off(self.rows.partition_point(is_named).min(most_names));
        self.used = self.rows.len();
        others.iter().for_each(|it| self.row(&[], false).add(it));
        self.rows.iter_mut().for_each(|row| row.trim_statuses(most_statuses));
    }

    /// The sum of all rows.
    pub fn total(&self) -> Operation {
        let mut total = Operation::default();
        self.rows().iter().for_each(|row| total.add(row));
        total
    }

    /// Takes away, as far as it has them, the requests that another end has seen. That one may name them otherwise,
    /// and has other times, so the times here are only thinned.
    pub(super) fn take_away(&mut self, mut other: Self) {
        let answered = |row: &Operation| (row.count - row.unanswered).max(0) as u64;
        let before: Vec<_> = self.rows().iter().map(answered).collect();
        let other_turns = other.total().times.turns();
        let rounds: [fn(&Operation, &Operation) -> bool; 3] =
            [|own, other| own.name == other.name, |own, _| own.name.is_empty(), |_, _| true];
        for matches in rounds {
            for other in &mut other.rows[..other.used] {
                for own in self.rows[..self.used].iter_mut() {
                    if matches(own, other) {
                        own.cancel(other);
                    }
                }
            }
        }
        for (row, before) in self.rows.iter_mut().zip(before) {
            let (kept, turns) = (answered(row), row.times.turns());
            row.times.thin(false, kept, before);
            row.times.thin(true, turns.saturating_sub(other_turns), turns);
        }
    }

    /// Moves all to the row of the rest, and leaves of their statuses only whether they were errors.
    pub(super) fn forget_names(&mut self) {
        let mut rest = self.total();
        rest.trim_statuses(0);
        *self = Self { rows: vec![rest], used: 1 };
    }
}

impl Operation {
    pub fn errors(&self) -> i64 {
        self.statuses.iter().filter(|it| it.is_error).fold(0, |sum, it| sum.wrapping_add(it.count))
    }

    fn is_empty(&self) -> bool {
        (self.count, self.unanswered) == (0, 0) && self.statuses.iter().all(|it| it.count == 0) && self.times.is_empty()
    }

    /// All but the name.
    fn add(&mut self, other: &Self) {
        self.count = self.count.wrapping_add(other.count);
        self.unanswered = self.unanswered.wrapping_add(other.unanswered);
        other.statuses.iter().for_each(|it| self.add_status(&it.code, it.is_error, it.count));
        self.times.add(&other.times);
    }

    fn add_status(&mut self, code: &[u8], is_error: bool, count: i64) {
        let (other, is_full) = (OTHER_STATUS.as_bytes(), self.statuses.len() >= MOST_STATUSES);
        match self.statuses.iter_mut().find(|it| (&*it.code, it.is_error) == (code, is_error)) {
            Some(status) => status.count = status.count.wrapping_add(count),
            None if is_full && code != other => self.add_status(other, is_error, count),
            None => self.statuses.push(Status { code: SmallVec::from_slice(code), is_error, count }),
        }
    }

    /// Keeps the codes of the most frequent, in that order, and last has the others.
    pub fn trim_statuses(&mut self, most: usize) {
        let is_named = |it: &Status| *it.code != *OTHER_STATUS.as_bytes() && it.count > 0;
        self.statuses.sort_by_key(|it| (!is_named(it), Reverse(it.count), it.code.clone(), it.is_error));
        let others = self.statuses.split_off(self.statuses.partition_point(is_named).min(most));
        others.iter().for_each(|it| self.add_status(OTHER_STATUS.as_bytes(), it.is_error, it.count));
        self.statuses.retain(|it| it.count > 0);
    }

    /// Those that were answered with a plain success, or with an unknown status.
    fn plain(&self) -> i64 {
        self.statuses.iter().fold(self.count - self.unanswered, |left, it| left - it.count)
    }

    /// Takes from both what they have in common.
    fn cancel(&mut self, other: &mut Self) {
        let (plain, unanswered) = (self.plain().min(other.plain()).max(0), self.unanswered.min(other.unanswered));
        let mut common = plain + unanswered;
        for own in &mut self.statuses {
            for theirs in other.statuses.iter_mut().filter(|it| it.code == own.code && it.is_error == own.is_error) {
                let count = own.count.min(theirs.count);
                (own.count, theirs.count, common) = (own.count - count, theirs.count - count, common + count);
            }
        }
        for row in [self, other] {
            (row.count, row.unanswered) = (row.count - common, row.unanswered - unanswered);
        }
    }
}

/// The counters of some part of a slice's operations. `whole` are the slice's own.
pub(super) fn counts_of(part: &PackedOperations<'_>, whole: Counts) -> Counts {
    let [mut all, mut unanswered, mut request_errors] = [0_u64; 3];
    for row in part.rows() {
        all += row.count.max(0) as u64;
        unanswered += row.unanswered.max(0) as u64;
        request_errors += row.statuses().filter(|it| it.1).map(|(.., count)| count.max(0) as u64).sum::<u64>();
    }
    let of_whole = u128::from((whole.requests + whole.messages).max(1));
    let scaled = |count: u64| (u128::from(count) * u128::from(all)).div_ceil(of_whole) as u64;
    let messages = scaled(whole.messages).min(all);
    let [unknown_status, sampled] = [whole.unknown_status, whole.sampled].map(scaled);
    let (requests, gaps) = (all - messages, whole.gaps);
    Counts { requests, request_errors, unanswered, unknown_status, messages, sampled, gaps, ..Counts::default() }
}
