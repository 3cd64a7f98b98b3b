//! Keeps the sum of each [`Route`]'s legs, by applying what changed from one snapshot to the next.

use std::borrow::Cow;
use std::sync::Arc;

use foldhash::HashMap;
use smallvec::SmallVec;

use crate::{
    End, FlowChange, Leg, Link, MeterId, Multiset, PackedTimes, Protocols, Route, Seen, Snapshot, Times, Totals,
};

/// Stands for a leg that has no route.
const NO_SLOT: u32 = u32::MAX;

/// The engine's side. Readers get the sums from [`Snapshot::rollups`].
#[derive(Default)]
pub struct Rollups {
    previous: Snapshot,
    slots: HashMap<Arc<Route>, u32>,
    /// By slot.
    members: Vec<Members>,
    free: Vec<u32>,
    /// The slots whose times have changed in this update.
    retimed: Vec<u32>,
}

/// The legs of one route.
#[derive(Default)]
struct Members {
    /// Active or not.
    legs: u32,
    /// The earliest and the latest of several times cannot be found by subtraction, so each time is counted.
    firsts: Multiset<i64>,
    lasts: Multiset<i64>,
    protocols: Multiset<Protocols>,
    times: Times,
}

/// What one leg adds to its route: its totals, and its packed times.
type Figures<'a> = (Totals, Cow<'a, [u8]>);

impl Rollups {
    /// The graph must be wholly derived.
    pub fn update(&mut self, graph: &mut Snapshot) {
        let (previous, current) = (std::mem::take(&mut self.previous), graph.clone());
        let (mut released, none) = (Vec::new(), Figures::default());
        current.each_changed_flow(&previous, |FlowChange { flow, old, new, relinked }| {
            let [before, after] = [(&previous, old), (&current, new)].map(|(graph, links)| {
                let mut figures = SmallVec::<[Figures<'_>; 1]>::new();
                for link in links {
                    let legs = link.legs.iter().zip(graph.totals_by_leg(link));
                    figures.extend(legs.map(|(leg, totals)| (totals, graph.times(link, leg))));
                }
                figures
            });
            if relinked {
                for (place, totals) in before.iter().enumerate() {
                    let slot = self.slot(&previous, flow, old, place);
                    self.replace(graph, slot, totals, &none);
                    released.extend((slot != NO_SLOT).then_some(slot));
                }
                self.enter(graph, flow, new);
            }
            for (place, totals) in after.iter().enumerate() {
                let slot = self.slot(graph, flow, new, place);
                self.replace(graph, slot, if relinked { &none } else { &before[place] }, totals);
            }
            let signs = |(totals, _): &Figures<'_>| totals.signs();
            if relinked || !before.iter().map(signs).eq(after.iter().map(signs)) {
                graph.note_signs(flow, new, after.iter().any(|it| signs(it).failed));
            }
        });
        self.retimed.sort_unstable();
        self.retimed.dedup();
        let mut packed = Vec::new();
        for slot in self.retimed.drain(..) {
            packed.clear();
            self.members[slot as usize].times.write(&mut packed);
            *graph.route_times.get_mut(slot) = packed.as_slice().into();
        }
        for slot in released {
            self.members[slot as usize].legs -= 1;
            if self.members[slot as usize].legs == 0 {
                graph.routes.get_mut(slot).take().and_then(|route| self.slots.remove(&route));
                self.members[slot as usize] = Members::default();
                self.free.push(slot);
            }
        }
        graph.has_rollups = true;
        self.previous = graph.clone();
    }

    fn slot(&self, graph: &Snapshot, flow: MeterId, links: &[Link], place: usize) -> u32 {
        if place == 0 {
            return graph.first_slot(flow);
        }
        legs(links).nth(place).and_then(route).map_or(NO_SLOT, |route| self.slots[&route])
    }

    fn enter(&mut self, graph: &mut Snapshot, flow: MeterId, links: &[Link]) {
        for (place, leg) in legs(links).enumerate() {
            let slot = route(leg).map_or(NO_SLOT, |route| {
                let slot = self.slots.get(&route).copied().unwrap_or_else(|| self.open(graph, Arc::new(route)));
                self.members[slot as usize].legs += 1;
                slot
            });
            if place == 0 {
                *grown(Arc::make_mut(graph.first_slots.get_mut(flow.table)), flow.row) = slot;
            }
        }
    }

    fn open(&mut self, graph: &mut Snapshot, route: Arc<Route>) -> u32 {
        let slot = self.free.pop().unwrap_or(self.members.len() as u32);
        grown(&mut self.members, slot);
        *graph.routes.get_mut(slot) = Some(route.clone());
        self.slots.insert(route, slot);
        slot
    }

    fn replace(&mut self, graph: &mut Snapshot, slot: u32, old: &Figures<'_>, new: &Figures<'_>) {
        let [(old, old_times), (new, new_times)] = [old, new]
            .map(|(totals, times)| if totals.signs().active { (*totals, &**times) } else { Default::default() });
        if slot == NO_SLOT || (old, old_times) == (new, new_times) {
            return;
        }
        let Members { firsts, lasts, protocols, times, .. } = &mut self.members[slot as usize];
        if old_times != new_times {
            times.add_packed(PackedTimes(old_times), -1);
            times.add_packed(PackedTimes(new_times), 1);
            self.retimed.push(slot);
        }
        let [spoke, speaks] = [old.protocols, new.protocols].map(|it| Some(it).filter(|it| !it.is_empty()));
        protocols.replace(spoke, speaks);
        let protocols = protocols.values().fold(Protocols::default(), Protocols::or);
        let [was, is] =
            [old, new].map(|totals| Some(totals.seen).filter(|seen| !seen.is_never()).map(Seen::in_seconds));
        firsts.replace(was.map(|seen| seen.first_ms), is.map(|seen| seen.first_ms));
        lasts.replace(was.map(|seen| seen.last_ms), is.map(|seen| seen.last_ms));
        let seen = firsts.values().next().zip(lasts.values().next_back());
        let seen = seen.map(|(first_ms, last_ms)| Seen { first_ms, last_ms }).unwrap_or_default();
        // Wrapping keeps the sum true when one leg with absurd counts comes and goes.
        let sum = graph.route_totals.get_mut(slot);
        *sum = Totals { seen, protocols, ..sum.zip(&old, u64::wrapping_sub).zip(&new, u64::wrapping_add) };
    }
}

impl Snapshot {
    fn first_slot(&self, flow: MeterId) -> u32 {
        self.first_slots.get(flow.table).and_then(|rows| rows.get(flow.row as usize)).copied().unwrap_or(NO_SLOT)
    }

    /// The route of the leg at this place among those of a flow's links. The rollups' own, where they know it.
    pub fn route(&self, flow: MeterId, place: usize) -> Option<Arc<Route>> {
        if self.has_rollups && place == 0 {
            return self.routes.get(self.first_slot(flow))?.clone();
        }
        legs(self.links_of(flow)).nth(place).and_then(route).map(Arc::new)
    }
}

fn legs(links: &[Link]) -> impl Iterator<Item = (&Link, &Leg)> {
    links.iter().flat_map(|link| link.legs.iter().map(move |leg| (link, leg)))
}

fn route((link, leg): (&Link, &Leg)) -> Option<Route> {
    leg.ends.as_ref().and_then(|ends: &(End, End)| Route::of(link, leg, ends))
}

/// The item at an index, in a list that is made long enough to have it.
pub fn grown<T: Default>(list: &mut Vec<T>, index: u32) -> &mut T {
    if list.len() <= index as usize {
        // To double would leave a third of a large map's lists unused.
        if list.capacity() <= index as usize {
            list.reserve_exact(index as usize + 1 - list.len() + index as usize / 8);
        }
        list.resize_with(index as usize + 1, T::default);
    }
    &mut list[index as usize]
}
