//! Brings the requests that connections have counted into their flows' slices.

use std::hash::BuildHasher;

use foldhash::{HashMap, HashSet};
use heddle_model::report::{Classification, Counts, SLICE_MS, WINDOW_MS};
use heddle_requests::{Detail, Sink, Tallies, TallyId};

use super::{Account, Book, Ledger};
use crate::clock::Clock;
use crate::ebpf::event::raw::GROUPS;
use crate::slices;

/// What all connections' readings may hold together.
const MAX_READING_BYTES: usize = 16 << 20;
/// Longer than a slice stays in the window.
const KEPT_MS: i64 = WINDOW_MS + 2 * SLICE_MS;

pub struct RequestLedger {
    pub clock: Clock,
    /// What the connections' readings hold.
    pub memory: usize,
    /// By group, when the kernel last had to drop a record.
    pub dropped_ns: Box<[u64; GROUPS]>,
    tallies: Tallies,
    open: HashMap<TallyId, Tallied>,
}

struct Tallied {
    account: Account,
    /// The group in which the kernel samples its sockets.
    group: u16,
    news_ms: i64,
}

impl RequestLedger {
    pub fn new(detail: Detail, clock: Clock) -> Self {
        let dropped_ns = Box::new([0; GROUPS]);
        Self { clock, memory: 0, dropped_ns, tallies: Tallies::new(detail), open: HashMap::default() }
    }

    pub fn is_full(&self) -> bool {
        self.memory > MAX_READING_BYTES
    }

    /// Where a connection of this account counts.
    pub fn sink(&mut self, account: &Account, group: u16, weight: u16) -> Sink<'_> {
        let account = account.current();
        let mut book = account.book();
        let id = book.tally.unwrap_or_else(|| {
            // Each network namespace has a loopback of its own.
            let server =
                book.record.as_flow().map(|it| (it.dialled, it.dialled.ip.addr().is_loopback().then_some(it.network)));
            let id = self.tallies.open(self.open.hasher().hash_one(server));
            self.open.insert(id, Tallied { account: account.clone(), group, news_ms: self.clock.now_ms });
            id
        });
        book.tally = Some(id);
        self.tallies.sink(id, weight.into()).after_drop(self.dropped_ns[usize::from(group) % GROUPS])
    }

    /// Begins a new sum of `memory`, and owns to a gap in each flow of the groups that have lost records. A short
    /// connection may have lost all of its own, so that nothing else would show it.
    pub fn recount(&mut self, lossy: &HashSet<u16>) {
        self.memory = 0;
        for (id, _) in self.open.iter().filter(|(_, it)| lossy.contains(&it.group)) {
            self.tallies.sink(*id, 1).gap();
        }
    }
}

impl Ledger {
    pub(super) fn take_requests(&mut self) {
        let Some(mut books) = self.requests.take() else { return };
        let RequestLedger { clock, tallies, open, .. } = &mut books;
        tallies.take(clock.since_boot_ns(clock.now_ms), |id, taken| {
            let Some(tallied) = open.get_mut(&id) else { return };
            tallied.news_ms = clock.now_ms;
            let account = tallied.account.current();
            if account.book().classify(&taken.classification) {
                self.edit(&account, |_| {});
            }
            if taken.counts != Counts::default() || taken.breakdown.is_some() {
                // What is given up on long after it was asked must still fall within the window.
                let at_ms = clock.wall_ms(taken.last_ns).clamp(clock.now_ms - SLICE_MS, clock.now_ms);
                self.edit(&account, |traffic| {
                    slices::add(
                        slices::at(&mut traffic.slices, at_ms, |_| false),
                        taken.counts,
                        taken.breakdown.as_ref(),
                    );
                });
            }
        });
        for (id, idle) in open.extract_if(|_, it| clock.now_ms.abs_diff(it.news_ms) > KEPT_MS as u64) {
            idle.account.book().tally = None;
            tallies.release(id);
        }
        self.requests = Some(books);
    }
}

impl Book {
    /// Says whether the flow's classification has changed.
    pub(super) fn classify(&mut self, more: &Classification) -> bool {
        if *more == Classification::default() {
            return false;
        }
        self.newly_classified.get_or_insert_default().add(more);
        let mut all = self.traffic.classification.as_deref().cloned().unwrap_or_default();
        all.add(more);
        let is_new = self.traffic.classification.as_deref() != Some(&all);
        if is_new {
            self.traffic.classification = Some(all.into());
        }
        is_new
    }

    /// Once in a while, keeps only what has been found again since the last time.
    pub(super) fn age_classification(&mut self, window_start_ms: i64) {
        let period = window_start_ms.div_euclid(KEPT_MS);
        if self.classified_in.replace(period).is_some_and(|last| last != period) {
            let recent = self.newly_classified.take().map(|it| (*it).into());
            self.changed |= recent != self.traffic.classification;
            self.traffic.classification = recent;
        }
    }
}
