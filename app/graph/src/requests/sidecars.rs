//! Gives the requests that a sidecar passes on the times that its application waited for them.
//!
//! Only the sidecar's flows say which backend answered, and only the application's include the time in the sidecar.
//! So the two are matched by rank: the quickest that the sidecar saw takes the quickest time that the application saw,
//! and so on. The backends together then have the application's times, and a slow one stays the slow one.

use heddle_model::report::SLICE_MS;

use super::times::TURNS;
use super::{PackedOperation, PackedOperations, Times};
use crate::{Fact, Link, Snapshot};

/// If the two counted more differently than one part in this many, they are not the same requests, as with retries.
const TOLERANCE: i64 = 10;

/// The flows on both sides of a sidecar, for one thing that the application dials.
#[derive(Debug, Default, PartialEq)]
pub struct SidecarFlows {
    /// The application's.
    pub asked: Vec<Fact>,
    /// The sidecar's, the link's own among them.
    pub onward: Vec<Fact>,
}

#[derive(Clone, Copy)]
pub(super) struct Retiming<'a> {
    graph: &'a Snapshot,
    sidecar: &'a SidecarFlows,
    /// That of the link's flow among the onward ones.
    place: usize,
}

impl Snapshot {
    /// Absent in a tunnel whose application can be read, since its requests count there themselves.
    #[inline]
    pub(super) fn retiming<'a>(&'a self, link: &'a Link) -> Option<Retiming<'a>> {
        let sidecar = link.sidecar.as_deref()?;
        let is_clear = |flow: &Fact| self.traffic(flow).totals().protocols.has_clear();
        let place = sidecar.onward.iter().position(|it| it.meter() == link.flow.meter())?;
        (is_clear(&link.flow) || !sidecar.asked.iter().any(is_clear)).then_some(Retiming {
            graph: self,
            sidecar,
            place,
        })
    }
}

impl Retiming<'_> {
    /// For the operations of one of the flow's slices. Absent if they stay as they are.
    pub fn apply<'a>(self, start_ms: i64, own: &PackedOperations<'a>) -> Option<PackedOperations<'a>> {
        let period = start_ms.div_euclid(SLICE_MS);
        let in_period = |flows: &[Fact]| {
            let slices = flows.iter().enumerate().flat_map(|(place, flow)| {
                let all = self.graph.traffic(flow).slices_with_operations(i64::MIN);
                all.map(move |(slice, operations)| ((place, slice.start_ms), operations))
            });
            Vec::from_iter(slices.filter(|((_, at_ms), _)| at_ms.div_euclid(SLICE_MS) == period))
        };
        let asked = Some(in_period(&self.sidecar.asked)).filter(|it| !it.is_empty())?;
        let (onward, mut rows) = (in_period(&self.sidecar.onward), Vec::with_capacity(own.rows.len()));
        for row in own.rows() {
            let sum = |slices: &[(_, PackedOperations<'_>)], before: (usize, i64)| {
                let mut sum = Times::default();
                for (_, slice) in slices.iter().filter(|(key, _)| *key < before) {
                    let same = slice.rows().filter(|it| slice.name(it.slot) == own.name(row.slot));
                    same.for_each(|it| sum.add_packed(it.times, 1));
                }
                sum
            };
            let all = (usize::MAX, 0);
            let ranks = Ranks {
                asked: sum(&asked, all),
                onward: sum(&onward, all),
                earlier: sum(&onward, (self.place, start_ms)),
            };
            let mut times = Times::default();
            row.times.buckets().for_each(|(index, count)| ranks.place(index, count, &mut times));
            PackedOperation::write(
                (row.slot, row.count, row.unanswered),
                row.statuses(),
                |out| times.write(out),
                &mut rows,
            );
        }
        Some(PackedOperations { names: own.names.clone(), rows: rows.into() })
    }
}

/// The times of one operation in one period.
struct Ranks {
    asked: Times,
    onward: Times,
    /// The part of `onward` that goes first within each bucket, being of other slices.
    earlier: Times,
}

impl Ranks {
    /// Adds the requests of one of the sidecar's buckets to `times`, each in the application's bucket of its rank.
    fn place(&self, index: usize, count: i64, times: &mut Times) {
        let kind = if index < TURNS { 0..TURNS } else { TURNS..2 * TURNS };
        let [asked, onward] = [&self.asked, &self.onward].map(|it| it.count_in(kind.clone()) as i64);
        if asked == 0 || (asked - onward).abs() > (onward / TOLERANCE).max(1) {
            return times.add_to(index, count);
        }
        let first = (self.onward.count_in(kind.start..index) + self.earlier.count_in(index..index + 1)) as i64;
        // How many of them rank within the application's quickest so many.
        let within = |quickest: i64| {
            let rank = (i128::from(quickest) * i128::from(onward) + i128::from(asked / 2)) / i128::from(asked);
            if quickest == asked { count } else { (rank as i64 - first).clamp(0, count) }
        };
        let mut quickest = 0;
        for (bucket, more) in self.asked.buckets().filter(|(it, _)| kind.contains(it)) {
            times.add_to(bucket, within(quickest + more) - within(quickest));
            quickest += more;
        }
    }
}
