//! Gives each leg of a link its part of the flow's readings.

use std::ops::Range;

use heddle_model::report::{Counts, WINDOW_MS};
use smallvec::{SmallVec, smallvec};

use crate::requests::request_counts;
use crate::totals::part;
use crate::{End, Fact, Leg, Link, Seen, Snapshot, Totals, TrafficRow, WideSlice};

/// A younger slice that is missing has been taken back. An older one may just have left its probe's window, by a
/// clock that is a little ahead.
pub const CORRECTABLE_MS: i64 = WINDOW_MS - 3_000;
/// On a busy host, a probe may take this long to load its programs and find the connections that are open.
pub const FIRST_READING_MS: i64 = 30_000;

impl Snapshot {
    #[inline]
    pub fn traffic(&self, flow: &Fact) -> TrafficRow<'_> {
        TrafficRow(self.row(flow.meter()))
    }

    /// The totals of each leg that has both its ends, and traffic or an open connection.
    pub fn active_legs<'a>(&self, link: &'a Link) -> impl Iterator<Item = (&'a Leg, &'a (End, End), Totals)> + use<'a> {
        let legs = link.legs.iter().zip(self.totals_by_leg(link)).filter(|(leg, totals)| leg.signs(totals).active);
        legs.filter_map(|(leg, totals)| Some((leg, leg.ends.as_ref()?, totals)))
    }

    /// In the order of the legs.
    #[inline]
    pub fn totals_by_leg(&self, link: &Link) -> SmallVec<[Totals; 1]> {
        let (row, origin) = (self.traffic(&link.flow), &link.flow.origin);
        let mut whole = row.totals();
        if !whole.seen.is_never() {
            whole.seen =
                Seen { first_ms: origin.app_time(whole.seen.first_ms), last_ms: origin.app_time(whole.seen.last_ms) };
        }
        if link.is_plain() {
            return smallvec![whole];
        }
        let (mut legs, newest) = (vec![Totals::default(); link.legs.len()], leg_at(link, row.last_opened_ms()));
        if link.borrowed.is_some() {
            self.add_requests(link, &mut legs);
            return legs.into();
        }
        if !link.legs[newest].vacant {
            let seen = if whole.open > 0 { Seen::at(origin.app_time(row.last_opened_ms())) } else { Seen::default() };
            legs[newest] = Totals { counts: Counts::default(), seen, ..whole };
        }
        apportion(link, row, |leg, slice, counts| {
            let seen = WideSlice { start_ms: origin.app_time(slice.start_ms), ..*slice }.seen();
            legs[leg].add(&Totals { counts, seen, ..Totals::default() });
        });
        let share = self.share(link);
        legs.iter_mut().for_each(|totals| *totals = totals.part(&share));
        self.add_requests(link, &mut legs);
        legs.into()
    }

    /// Gives the place of a leg among the link's, the start of a slice on the app's clock, and what that leg has of it.
    /// A leg's part of one slice may come in several pieces.
    #[inline]
    pub fn each_slice(&self, link: &Link, take: impl FnMut(usize, i64, Counts)) {
        self.each_slice_from(link, i64::MIN, take);
    }

    /// The same, for the slices from a time on.
    #[inline]
    pub fn each_slice_from(&self, link: &Link, from_ms: i64, mut take: impl FnMut(usize, i64, Counts)) {
        let (row, origin) = (self.traffic(&link.flow), &link.flow.origin);
        let is_wanted = |start_ms: i64| start_ms >= origin.probe_time(from_ms);
        if link.is_plain() {
            let slices = row.packed_slices().filter(|slice| is_wanted(slice.start_ms));
            return slices.for_each(|slice| take(0, origin.app_time(slice.start_ms), slice.unpack().0.counts));
        }
        if link.borrowed.is_none() {
            let share = self.share(link);
            apportion(link, row, |leg, slice, counts| {
                if is_wanted(slice.start_ms) {
                    take(leg, origin.app_time(slice.start_ms), counts.zip(counts, |value, _| part(value, &share)));
                }
            });
        }
        self.request_slices(link, from_ms, false, |leg, at_ms, counts, _| take(leg, at_ms, counts));
    }

    /// One leg's counts slice by slice, with each slice's start on the app's clock.
    pub fn series(&self, link: &Link, leg: &Leg) -> Vec<(i64, Counts)> {
        let mut series = Vec::new();
        self.each_slice(link, |index, at_ms, counts| {
            series.extend(std::ptr::eq(&link.legs[index], leg).then_some((at_ms, counts)));
        });
        series
    }

    /// For each of some times in the last minute, the place of a leg and how many connections it had open then.
    pub fn open_at(&self, link: &Link, times_ms: &[i64]) -> SmallVec<[(usize, u64); 4]> {
        if link.borrowed.is_some() {
            return smallvec![(0, 0); times_ms.len()];
        }
        let (row, origin) = (self.traffic(&link.flow), &link.flow.origin);
        let Totals { counts, open, seen, .. } = row.totals();
        let mut open: SmallVec<[i64; 4]> = smallvec![open as i64; times_ms.len()];
        let slices = (counts.opened > 0 || counts.closed > 0).then(|| row.slices()).into_iter().flatten();
        for slice in slices.filter(|slice| slice.counts.opened != slice.counts.closed) {
            let (start_ms, net) =
                (origin.app_time(slice.start_ms), slice.counts.closed.wrapping_sub(slice.counts.opened));
            let earlier = open.iter_mut().zip(times_ms).filter(|(_, at_ms)| **at_ms <= start_ms);
            earlier.for_each(|(open, _)| *open = open.saturating_add(net as i64));
        }
        let (share, last_opened_ms) = (self.share(link), row.last_opened_ms());
        // Connections that a probe found open as it started are the earlier probe's until then.
        let (first_ms, started_ms) = (seen.first_ms, origin.hello.started_ms);
        let was_found = (0..FIRST_READING_MS).contains(&first_ms.saturating_sub(started_ms));
        let known_from_ms = if first_ms == i64::MAX {
            i64::MIN
        } else if was_found {
            started_ms
        } else {
            first_ms
        };
        let is_known = |at_ms: i64| origin.app_time(known_from_ms) <= at_ms;
        let on_leg = |(open, at_ms): (i64, &i64)| {
            let leg = leg_at(link, last_opened_ms.min(origin.probe_time(*at_ms)));
            (leg, if link.legs[leg].vacant || !is_known(*at_ms) { 0 } else { part(open.max(0) as u64, &share) })
        };
        open.into_iter().zip(times_ms).map(on_leg).collect()
    }

    /// If its probe started after a time: when, and the place of a leg with how many connections the probe found open.
    /// The count is negative for those that an earlier probe left open.
    pub fn found_open(&self, link: &Link, since_ms: i64) -> Option<(i64, usize, i64)> {
        let (row, origin) = (self.traffic(&link.flow), &link.flow.origin);
        let (started_ms, at_ms) = (origin.hello.started_ms, origin.app_time(origin.hello.started_ms));
        if at_ms < since_ms {
            return None;
        }
        let is_inherited = row.totals().seen.first_ms < started_ms;
        let (leg, open) = self.open_at(link, &[at_ms - i64::from(is_inherited)])[0];
        (open > 0).then(|| (at_ms, leg, if is_inherited { -(open as i64) } else { open as i64 }))
    }

    /// The stretch of the flow, from 0 to 1, that took this link's hop.
    ///
    /// The flows lie end to end on one line, and so do the translations, each as long as its share of the attempts.
    /// A link gets the overlap of its two, which keeps the total of each flow and of each backend.
    pub(crate) fn share(&self, link: &Link) -> Range<f64> {
        let Some(hop) = link.hop.as_ref().filter(|_| link.is_spread()) else { return 0.0..1.0 };
        let flow = Some(self.stretch(&link.flow, &hop.carried)).filter(|flow| !flow.is_empty()).unwrap_or(0.0..1.0);
        let within_flow = |point: f64| ((point - flow.start) / (flow.end - flow.start)).clamp(0.0, 1.0);
        let backend = self.stretch(&hop.translation, &hop.spread);
        within_flow(backend.start)..within_flow(backend.end)
    }

    /// Where a fact lies between 0 and 1, when all lie end to end, each as long as its share of their attempts.
    fn stretch(&self, fact: &Fact, all: &[Fact]) -> Range<f64> {
        let attempts = |other: &Fact| {
            let totals @ Totals { counts, .. } = self.traffic(other).totals();
            // An old connection that has just closed still has its last bytes in the minute.
            totals.connections().max(counts.closed).saturating_add(counts.failed())
        };
        let own = all.iter().rposition(|other| other.meter() == fact.meter());
        stretch(all.iter().map(attempts), own.unwrap_or(usize::MAX))
    }
}

/// Where the one at a place lies between 0 and 1, when all lie end to end, each as long as its share of the weight.
pub(crate) fn stretch(weights: impl Iterator<Item = u64>, place: usize) -> Range<f64> {
    let weights: SmallVec<[u64; 8]> = weights.collect();
    // With nothing to go by, they are equal, which at least keeps the total.
    let least = u64::from(weights.iter().all(|weight| *weight == 0));
    let up_to = |end: usize| weights[..end].iter().fold(0, |sum: u64, it| sum.saturating_add(least.max(*it))) as f64;
    if place >= weights.len() {
        return 0.0..0.0;
    }
    up_to(place) / up_to(weights.len())..up_to(place + 1) / up_to(weights.len())
}

pub(crate) fn leg_at(link: &Link, probe_ms: i64) -> usize {
    let at_ms = link.flow.origin.app_time(probe_ms);
    link.legs.iter().rposition(|leg| leg.from_ms <= at_ms).unwrap_or(0)
}

/// Gives out all but the counts of requests.
fn apportion(link: &Link, row: TrafficRow<'_>, mut take: impl FnMut(usize, &WideSlice, Counts)) {
    let (legs, newest) = (&link.legs, leg_at(link, row.last_opened_ms()));
    for slice in row.slices() {
        let mut give = |leg: usize, counts: Counts| {
            if counts != Counts::default() && (!legs[leg].vacant || counts.failed() > 0) {
                take(leg, &slice, counts);
            }
        };
        // A slice that spans a change: connections were made while something served, and failed while nothing did.
        let [first, last] = legs_during(link, &slice);
        give(if legs[first].serving && !legs[last].serving { last } else { first }, slice.counts.failures());
        let successes = slice.counts.less(slice.counts.failures()).less(request_counts(slice.counts));
        for (leg, half) in legs_of_successes(link, &slice, newest) {
            give(leg, successes.zip(successes, |value, _| part(value, &half)));
        }
    }
}

/// Those of its first and its last attempt to connect.
fn legs_during(link: &Link, slice: &WideSlice) -> [usize; 2] {
    let Seen { first_ms, last_ms } = slice.seen();
    [first_ms, last_ms].map(|probe_ms| leg_at(link, probe_ms))
}

/// The legs that share all of a slice but its failures, each with its stretch. `newest` has the newest connection.
pub(crate) fn legs_of_successes(
    link: &Link,
    slice: &WideSlice,
    newest: usize,
) -> impl Iterator<Item = (usize, Range<f64>)> + use<> {
    let (legs, [first, last]) = (&link.legs, legs_during(link, slice));
    let whole = |leg| [Some((leg, 0.0..1.0)), None];
    let shares = if slice.counts.opened == 0 {
        // Before the newest connection's leg began, it was an older connection's.
        let older = legs[..=first].iter().rposition(|leg| leg.serving).filter(|_| first < newest);
        whole(older.unwrap_or(newest))
    } else if first != last && legs[first].serving && legs[last].serving {
        [Some((first, 0.0..0.5)), Some((last, 0.5..1.0))]
    } else {
        whole(if legs[first].serving || legs[last].vacant { first } else { last })
    };
    shares.into_iter().flatten()
}
