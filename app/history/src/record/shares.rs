//! What a flow's readings give to each of its legs in each step.
//!
//! A probe repeats and corrects the last minute, so history stores the difference between two such lists.

use heddle_graph::{Link, Operations, PackedOperations, Snapshot, Totals};
use smallvec::SmallVec;

use crate::format::{GAUGES, Layout};
use crate::segment::round_up;
use crate::table::{
    FOUND_OPEN, OPEN_AFTER, OPEN_BEFORE, OPEN_OLD, RTT_SAMPLES, RTT_SUM_US, TrafficRow, signed, traffic_row,
};

#[derive(Clone, Copy)]
pub struct Share {
    /// Its place among the legs of all the flow's links.
    pub leg: u32,
    /// When it happened, which says whether a probe could still correct it.
    pub at_ms: i64,
    pub step_ms: i64,
    pub row: TrafficRow,
}

/// The operations behind the request counters of one [`Share`].
#[derive(PartialEq)]
pub struct RequestShare<'a> {
    pub leg: u32,
    pub at_ms: i64,
    pub operations: PackedOperations<'a>,
}

pub type RequestShares<'a> = SmallVec<[RequestShare<'a>; 16]>;

/// The part of the last minute that is looked at.
#[derive(Clone, Copy)]
pub struct Span {
    pub from_ms: i64,
    /// The same, unless a flow that moves takes more along. What a probe found open moves only with what the
    /// probe before it had, and so never from earlier than this.
    pub correctable_from_ms: i64,
    /// The last step for which open connections are counted. They count as they are now, though it may have ended.
    pub last_step_ms: i64,
}

impl Span {
    pub fn holds(&self, share: &Share) -> bool {
        share.at_ms >= if share.row[FOUND_OPEN] == 0 { self.from_ms } else { self.correctable_from_ms }
    }
}

pub fn collect(graph: &Snapshot, links: &[Link], layout: &Layout, span: Span, shares: &mut Vec<Share>) {
    let first_ms = round_up(span.from_ms.max(layout.floor_ms), layout.step_ms);
    let boundaries = (0..).map(|step| first_ms + step * layout.step_ms).take_while(|ms| *ms <= span.last_step_ms);
    let times: SmallVec<[i64; 16]> = boundaries.chain([i64::MAX]).filter(|_| !layout.has_gauges).collect();
    let mut first_leg = 0;
    for link in links {
        let mut give =
            |leg: usize, at_ms, step_ms, row| shares.push(Share { leg: first_leg + leg as u32, at_ms, step_ms, row });
        graph.each_slice_from(link, span.from_ms, |leg, at_ms, counts| {
            give(leg, at_ms, layout.step_of(at_ms), traffic_row(counts));
        });
        for (&at_ms, (leg, open)) in times.iter().zip(graph.open_at(link, &times)).filter(|(_, (_, open))| *open > 0) {
            if at_ms == i64::MAX {
                give(leg, at_ms, span.last_step_ms, only(OPEN_AFTER, open));
            } else {
                give(leg, at_ms, at_ms, only(OPEN_BEFORE, open));
                give(leg, at_ms, layout.step_of(at_ms - 1), only(OPEN_AFTER, open));
            }
        }
        if let Some((at_ms, leg, found)) = graph.found_open(link, span.correctable_from_ms) {
            give(leg, at_ms, layout.step_of(at_ms), only(FOUND_OPEN, 1).map(|one| one * found));
        }
        for (leg, totals) in graph.totals_by_leg(link).into_iter().enumerate() {
            if layout.has_gauges {
                give(leg, i64::MAX, GAUGES, gauges(&totals));
            } else if totals.open_from_before != totals.handed_on {
                let old = signed(totals.open_from_before) - signed(totals.handed_on);
                give(leg, i64::MAX, span.last_step_ms, only(OPEN_OLD, 1).map(|one| one * old));
            }
        }
        first_leg += link.legs.len() as u32;
    }
}

pub fn collect_requests<'a>(graph: &'a Snapshot, links: &[Link], from_ms: i64, shares: &mut RequestShares<'a>) {
    let mut first_leg = 0;
    for link in links {
        graph.each_request_slice_from(link, from_ms, |leg, at_ms, _, operations| {
            shares.push(RequestShare { leg: first_leg + leg as u32, at_ms, operations });
        });
        first_leg += link.legs.len() as u32;
    }
}

/// As [`difference`]. It gives each leg, step and sum, which it makes in `sum`.
pub fn request_difference(
    [added, taken]: [&[RequestShare<'_>]; 2],
    layout: &Layout,
    sum: &mut Operations,
    mut take: impl FnMut(u32, i64, &Operations),
) {
    let mut left: SmallVec<[_; 16]> = taken.iter().map(|share| (share, -1)).collect();
    for share in added {
        // Most slices are as they were, and need not be unpacked.
        match left.iter().position(|(other, sign)| *sign < 0 && *other == share) {
            Some(place) => drop(left.swap_remove(place)),
            None => left.push((share, 1)),
        }
    }
    left.sort_unstable_by_key(|(share, sign)| (share.leg, share.at_ms, *sign));
    let place = |(share, _): &(&RequestShare<'_>, i64)| (share.leg, layout.step_of(share.at_ms));
    for shares in left.chunk_by(|a, b| place(a) == place(b)) {
        sum.clear();
        shares.iter().for_each(|(share, sign)| sum.add_packed(&share.operations, *sign));
        let (leg, step_ms) = place(&shares[0]);
        take(leg, step_ms, sum);
    }
}

fn gauges(totals: &Totals) -> TrafficRow {
    let mut row = traffic_row(totals.counts);
    let open = [(OPEN_BEFORE, totals.open_from_before), (OPEN_AFTER, totals.open)];
    let rtt = [(RTT_SUM_US, totals.rtt_sum_us), (RTT_SAMPLES, totals.rtt_samples)];
    open.into_iter().chain(rtt).for_each(|(column, value)| row[column] = signed(value));
    row
}

fn only(column: usize, value: u64) -> TrafficRow {
    std::array::from_fn(|place| if place == column { signed(value) } else { 0 })
}

/// Adds up what is added and what is taken away for each leg and step. Gives those that change, in order.
pub fn difference(added: &[Share], taken: &[Share]) -> SmallVec<[Share; 4]> {
    let mut sums = SmallVec::<[Share; 4]>::new();
    for (share, sign) in added.iter().map(|it| (it, 1)).chain(taken.iter().map(|it| (it, -1))) {
        let place = sums.iter().rposition(|sum| (sum.leg, sum.step_ms) == (share.leg, share.step_ms));
        let place = place.unwrap_or_else(|| {
            sums.push(Share { row: TrafficRow::default(), ..*share });
            sums.len() - 1
        });
        let columns = sums[place].row.iter_mut().zip(&share.row);
        columns.for_each(|(sum, value)| *sum = sum.wrapping_add(value.wrapping_mul(sign)));
    }
    sums.retain(|sum| sum.row != TrafficRow::default());
    sums.sort_unstable_by_key(|sum| (sum.leg, sum.step_ms));
    sums
}
