//! Gives each leg of a link its part of the flow's requests.
//!
//! Nearly always a slice belongs to one leg whole. Where it is shared, each operation, status and bucket is cut by
//! itself and the counters are the sums of the pieces, so a leg's operations still add up to its counts.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use heddle_model::report::{Counts, SLICE_MS};

use super::operations::counts_of;
use super::{Operations, PackedOperation, PackedOperations, PackedTimes, Protocols, Times, request_counts};
use crate::traffic::{leg_at, legs_of_successes};
use crate::{Fact, Leg, Link, Snapshot, Totals};

/// Marks a link that counts only requests, for connections that another link counts but cannot read. It has that
/// one's ends, so the two add up on one edge. In the past it is the default, as its share has been taken.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Borrowed {
    /// Its place among the groups.
    pub group: usize,
    pub carriers: Arc<Carriers>,
}

/// What else is known of the connections whose requests one flow has read.
#[derive(Debug, Default, PartialEq)]
pub struct Carriers {
    /// The flows and translations that count them, by their ends. The requests are shared out among the groups.
    pub groups: Vec<Vec<Fact>>,
    /// Those whose own probes read them, and whose requests are therefore taken off first. Only their traffic is used.
    pub readers: Vec<Link>,
    /// The flow is an application's, and the groups are its sidecar's. One that can be read itself gets nothing.
    pub are_sidecars: bool,
}

impl Snapshot {
    /// Gives the place of a leg, the start of a slice on the app's clock, and that leg's part of its requests.
    #[inline]
    pub fn each_request_slice<'a>(&'a self, link: &Link, take: impl FnMut(usize, i64, Counts, PackedOperations<'a>)) {
        self.request_slices(link, i64::MIN, true, take);
    }

    /// The same, for the slices from a time on.
    #[inline]
    pub fn each_request_slice_from<'a>(
        &'a self,
        link: &Link,
        from_ms: i64,
        take: impl FnMut(usize, i64, Counts, PackedOperations<'a>),
    ) {
        self.request_slices(link, from_ms, true, take);
    }

    /// Without `with_times`, what is cut has none.
    pub(crate) fn request_slices<'a>(
        &'a self,
        link: &Link,
        from_ms: i64,
        with_times: bool,
        mut take: impl FnMut(usize, i64, Counts, PackedOperations<'a>),
    ) {
        let (row, origin) = (self.traffic(&link.flow), &link.flow.origin);
        let slices = row.slices_with_operations(origin.probe_time(from_ms));
        let slices = slices.filter(|(it, operations)| !operations.is_empty() || it.counts.gaps > 0);
        let retiming = self.retiming(link).filter(|_| with_times);
        let slices =
            slices.map(|(it, rows)| (it, retiming.and_then(|by| by.apply(it.start_ms, &rows)).unwrap_or(rows)));
        if link.is_plain() {
            return slices
                .for_each(|(it, rows)| take(0, origin.app_time(it.start_ms), request_counts(it.counts), rows));
        }
        let mut slices = slices.peekable();
        let Some(share) = slices.peek().map(|_| self.request_share(link)).filter(|it| !it.is_empty()) else { return };
        let (read_by_others, newest) = (self.read_by_others(link), leg_at(link, row.last_opened_ms()));
        for (slice, mut operations) in slices {
            let (at_ms, whole) = (origin.app_time(slice.start_ms), request_counts(slice.counts));
            let mut others = read_by_others.iter().filter(|(step, _)| *step == at_ms.div_euclid(SLICE_MS)).peekable();
            let (has_others, changes_hands) = (others.peek().is_some(), changes_namespace(link, at_ms));
            if has_others || changes_hands {
                let [mut own, mut theirs] = [(); 2].map(|()| Operations::default());
                own.add_packed(&operations, 1);
                others.for_each(|(_, it)| theirs.add_packed(it, 1));
                own.take_away(theirs);
                if changes_hands {
                    own.forget_names();
                }
                operations = own.packed();
            }
            for (leg, half) in legs_of_successes(link, &slice, newest).filter(|(leg, _)| !link.legs[*leg].vacant) {
                let at = |it: f64| if it == 1.0 { share.end } else { share.start + it * (share.end - share.start) };
                let stretch = at(half.start)..at(half.end);
                let is_whole = stretch == (0.0..1.0);
                let part =
                    if is_whole { operations.clone() } else { cut(&operations, &stretch, slice.start_ms, with_times) };
                take(leg, at_ms, if is_whole && !has_others { whole } else { counts_of(&part, whole) }, part);
            }
        }
    }

    /// Adds to the totals of each leg, which must have no requests yet.
    pub(crate) fn add_requests(&self, link: &Link, legs: &mut [Totals]) {
        let mut protocols = self.traffic(&link.flow).totals().protocols;
        if link.borrowed.as_ref().is_some_and(|it| it.carriers.are_sidecars) {
            protocols = protocols.before_sidecar();
        }
        self.request_slices(link, i64::MIN, link.borrowed.is_some(), |leg, at_ms, counts, operations| {
            let mut more = Totals { counts, ..Totals::default() };
            if link.borrowed.is_some() {
                more.timed = operations.rows().map(|row| row.times.count()).sum();
                more.seen = Some(crate::Seen::at(at_ms)).filter(|_| more.signs().active).unwrap_or_default();
            }
            legs[leg].add(&more);
        });
        for totals in legs {
            // What was only refused has spoken nothing.
            let has_spoken = Totals { counts: totals.counts.less(totals.counts.failures()), ..*totals }.signs().active;
            totals.protocols = if has_spoken { protocols } else { Protocols::default() };
        }
    }

    /// The sum of one leg's times, packed.
    #[inline]
    pub fn times(&self, link: &Link, leg: &Leg) -> Cow<'_, [u8]> {
        let PackedTimes(whole) = self.traffic(&link.flow).times();
        if whole.is_empty() || link.is_plain() && self.retiming(link).is_none() {
            return whole.into();
        }
        let (mut sum, mut packed) = (Times::default(), Vec::new());
        self.each_request_slice(link, |index, _, _, operations| {
            if std::ptr::eq(&link.legs[index], leg) {
                operations.rows().for_each(|row| sum.add_packed(row.times, 1));
            }
        });
        sum.write(&mut packed);
        packed.into()
    }

    pub fn add_operations(&self, link: &Link, leg: &Leg, sum: &mut Operations) {
        sum.add_packed(&self.traffic(&link.flow).summed_operations(), 1);
        if self.past.is_none() {
            self.each_request_slice(link, |index, _, _, operations| {
                if std::ptr::eq(&link.legs[index], leg) {
                    sum.add_packed(&operations, 1);
                }
            });
        }
    }

    /// From a TLS handshake, in UTF-8. Empty if it may have been meant for another namespace's pod.
    pub fn server_name(&self, link: &Link) -> &[u8] {
        let (name, borrowed) = (self.traffic(&link.flow).server_name(), link.borrowed.as_ref());
        let is_shared = borrowed.is_some_and(|it| it.carriers.groups.len() + it.carriers.readers.len() > 1);
        if name.is_empty() || is_shared || namespaces_differ(link.legs.iter()) { &[] } else { name }
    }

    /// The stretch of the flow's requests, from 0 to 1, that is this link's.
    fn request_share(&self, link: &Link) -> Range<f64> {
        let Some(Borrowed { group, carriers }) = link.borrowed.as_deref() else { return self.share(link) };
        let totals = |fact: &Fact| self.traffic(fact).totals();
        let is_read = |fact: &Fact| totals(fact).protocols.has_clear();
        if carriers.are_sidecars && (!is_read(&link.flow) || carriers.groups[*group].iter().any(is_read)) {
            return 0.0..0.0;
        }
        // A sidecar keeps its connections for many requests, so their bytes say more than their number.
        let weight = |fact: &Fact| match totals(fact) {
            Totals { counts, .. } if carriers.are_sidecars => counts.bytes_to_server,
            totals => totals.connections().max(totals.counts.closed),
        };
        if carriers.groups.len() < 2 {
            return 0.0..1.0;
        }
        let weights = carriers.groups.iter().map(|facts| facts.iter().map(weight).fold(0, u64::saturating_add));
        crate::traffic::stretch(weights, *group)
    }

    /// By the 5 s that each lies in.
    fn read_by_others(&self, link: &Link) -> Vec<(i64, PackedOperations<'_>)> {
        let mut all = Vec::new();
        for reader in link.borrowed.iter().flat_map(|it| &it.carriers.readers) {
            self.each_request_slice(reader, |_, at_ms, _, rows| all.push((at_ms.div_euclid(SLICE_MS), rows)));
        }
        all
    }
}

/// Whether an address passed from one namespace to another during a slice. Nothing says whose each request was, and
/// neither may see the other's.
fn changes_namespace(link: &Link, at_ms: i64) -> bool {
    let place = |at_ms: i64| link.legs.iter().rposition(|leg| leg.from_ms <= at_ms).unwrap_or(0);
    namespaces_differ(link.legs[place(at_ms)..=place(at_ms.saturating_add(SLICE_MS)).max(place(at_ms))].iter())
}

fn namespaces_differ<'a>(legs: impl Iterator<Item = &'a Leg>) -> bool {
    let of_ends = |leg: &Leg| leg.ends.as_ref().map(|(source, target)| [source, target].map(|it| it.place.namespace));
    let mut all = legs.filter(|leg| leg.serving).map(of_ends);
    all.next().is_some_and(|first| all.any(|other| other != first))
}

/// The part of each count between two fractions. Parts that meet end to end add up to the whole.
fn cut<'a>(whole: &PackedOperations<'a>, stretch: &Range<f64>, seed: i64, with_times: bool) -> PackedOperations<'a> {
    let [mut counts, mut times] = [0, 1].map(|turn| Dither((seed as u64 ^ turn).wrapping_mul(GOLDEN).rotate_left(32)));
    let mut rows = Vec::with_capacity(whole.rows.len());
    for row in whole.rows() {
        let plain = row.statuses().fold(row.count - row.unanswered, |left, (.., count)| left - count).max(0);
        let [plain, unanswered] = [plain, row.unanswered].map(|count| counts.part(count, stretch));
        let statuses: smallvec::SmallVec<[_; 4]> =
            row.statuses().map(|(code, is_error, count)| (code, is_error, counts.part(count, stretch))).collect();
        let count = statuses.iter().fold(plain + unanswered, |sum, (.., count)| sum + count);
        let buckets = if with_times { row.times } else { PackedTimes::default() }.buckets();
        let buckets = buckets.map(|(index, count)| (index, times.part(count, stretch)));
        let times = |out: &mut _| PackedTimes::write_sparse(buckets, out);
        PackedOperation::write((row.slot, count, unanswered), statuses.into_iter(), times, &mut rows);
    }
    PackedOperations { names: whole.names.clone(), rows: rows.into() }
}

/// 2^64 divided by the golden ratio, whose multiples lie evenly.
const GOLDEN: u64 = 0x9e37_79b9_7f4a_7c15;

/// Rounds each count at another point. Plain rounding would give every count of 1 to the same part.
struct Dither(u64);

impl Dither {
    fn part(&mut self, count: i64, stretch: &Range<f64>) -> i64 {
        self.0 = self.0.wrapping_add(GOLDEN);
        let offset = (self.0 >> 48) as f64 / 65_536.0;
        let up_to = |it: f64| if it == 1.0 { count } else { (count as f64 * it + offset) as i64 };
        up_to(stretch.end) - up_to(stretch.start)
    }
}
