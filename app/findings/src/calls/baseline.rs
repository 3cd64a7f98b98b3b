//! What is usual for one call.

use heddle_graph::{PackedTimes, Snapshot};
use heddle_model::report::{Counts, Histogram, MAX_OPERATIONS, SLICE_MS};
use serde::{Deserialize, Serialize};

use super::sample::{PERIODS, Sample};

/// A period is learned once it is this old. By then trouble that began in it has shown.
const LEARNED_AT_AGE: usize = 6;
/// What is left of the past after each period with traffic. It halves in an hour.
const KEPT: f32 = 0.999;
/// Fewer requests are no past to judge by.
const FEWEST_REQUESTS: f32 = 10.0;
const FEWEST_PERIODS: f32 = 2.9;
/// By chance alone, a past may lack this many of the faults that are usual.
const UNSEEN_FAULTS: f32 = 2.0;

/// A [`Histogram`] has this many buckets for each doubling of time.
const PER_DOUBLING: usize = 8;
/// Times are learned by doubling, from under 0.25 ms to over a minute.
const FIRST_DOUBLING: usize = 7;
const DOUBLINGS: usize = 20;

/// A request is slower from this many times the usual, and slow if that also adds the longer of these times.
const SLOWER_FACTOR: f64 = 3.0;
const SLOWER_BY_MS: f64 = 5.0;
const SLOW_BY_MS: f64 = 100.0;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Baseline {
    operations: Vec<Usual>,
    /// The periods in which the client sent anything, and those of them in which the server did too.
    sending: f32,
    replying: f32,
    opened: f32,
    timed: f32,
    short_logins: f32,
    retransmits: f32,
    /// The number of the newest period that has been learned or passed over.
    #[serde(skip)]
    learned_until: i64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Usual {
    name: Box<[u8]>,
    count: f32,
    faults: f32,
    times: [f32; DOUBLINGS],
    #[serde(default, skip_serializing_if = "Option::is_none")]
    lines: Option<Lines>,
}

/// For one operation, the first bucket of a [`Histogram`] that is slower than usual, and the first that is slow.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Lines {
    /// What 95% stay under.
    pub usual_ms: f32,
    pub slower: u8,
    pub slow: u8,
}

impl Baseline {
    fn usual(&self, operation: &[u8]) -> Option<&Usual> {
        self.operations.iter().find(|it| *it.name == *operation)
    }

    pub fn lines(&self, operation: &[u8]) -> Option<Lines> {
        self.usual(operation)?.lines
    }

    /// The share of requests that fail: of one operation, or else of the whole call.
    pub fn fault_share(&self, operation: Option<&[u8]>) -> Option<f64> {
        self.faults(operation).map(|(faults, count)| f64::from(faults / count))
    }

    /// The highest that [`Self::fault_share`] may well be, given how few requests it was learned from.
    pub fn plausible_fault_share(&self, operation: Option<&[u8]>) -> Option<f64> {
        self.faults(operation).map(|(faults, count)| f64::from((faults + UNSEEN_FAULTS) / (count + UNSEEN_FAULTS)))
    }

    /// Among how many requests. Absent if those are too few.
    fn faults(&self, operation: Option<&[u8]>) -> Option<(f32, f32)> {
        let sums = match operation {
            Some(name) => self.usual(name).map(|it| (it.faults, it.count))?,
            None => self.operations.iter().fold((0.0, 0.0), |sum, it| (sum.0 + it.faults, sum.1 + it.count)),
        };
        Some(sums).filter(|(_, count)| *count >= FEWEST_REQUESTS)
    }

    pub fn expects_replies(&self) -> bool {
        self.sending >= FEWEST_PERIODS && self.replying >= 0.8 * self.sending
    }

    /// What the slowest replies take, as those of long polls.
    pub fn longest_ms(&self) -> f64 {
        let longest = self.operations.iter().filter_map(|it| it.times.iter().rposition(|weight| *weight >= 0.5));
        longest.max().map_or(0.0, end_ms)
    }

    /// The share of connections that end within a login, as all those of a monitor do.
    pub fn short_login_share(&self) -> Option<f64> {
        (self.timed >= FEWEST_REQUESTS).then(|| f64::from(self.short_logins / self.opened.max(1.0)))
    }

    pub fn retransmits_per_connection(&self) -> Option<f64> {
        (self.opened >= FEWEST_REQUESTS).then(|| f64::from(self.retransmits / self.opened))
    }

    /// Whether a minute's sums are worth a closer look.
    pub fn is_exceeded_by(&self, counts: &Counts, times: PackedTimes<'_>) -> bool {
        let line = self.operations.iter().filter_map(|it| Some(it.lines?.slow)).min();
        let slow = line.map_or(0, |line| {
            times.by_index().filter(|(index, _)| *index >= line).fold(0, |sum: u64, it| sum.saturating_add(it.1))
        });
        let is_unanswered = counts.retransmits > 0 || counts.bytes_to_server > 0 && counts.bytes_to_client == 0;
        slow.saturating_mul(20) > times.count() || is_unanswered && self.expects_replies()
    }

    /// Takes in the periods that have come of age since the last time.
    pub fn learn(&mut self, graph: &Snapshot, sample: &Sample, now_ms: i64) {
        let ages = LEARNED_AT_AGE..(sample.newest - self.learned_until).clamp(0, PERIODS as i64) as usize;
        self.learned_until = self.learned_until.max(now_ms.div_euclid(SLICE_MS) - LEARNED_AT_AGE as i64);
        let busy = ages.clone().filter(|age| sample.counts[*age].has_traffic() || sample.whole[*age].timed > 0);
        let kept = KEPT.powi(busy.clone().count() as i32);
        if kept == 1.0 {
            return;
        }
        [
            &mut self.sending,
            &mut self.replying,
            &mut self.opened,
            &mut self.timed,
            &mut self.short_logins,
            &mut self.retransmits,
        ]
        .into_iter()
        .for_each(|it| *it *= kept);
        for age in busy {
            let counts = sample.counts[age];
            self.sending += f32::from(counts.bytes_to_server > 0);
            self.replying += f32::from(counts.bytes_to_server > 0 && counts.bytes_to_client > 0);
            self.opened += counts.opened as f32;
            self.short_logins += counts.short_logins as f32;
            self.retransmits += counts.retransmits as f32;
            self.timed += sample.whole[age].timed as f32;
        }
        for usual in &mut self.operations {
            usual.times.iter_mut().chain([&mut usual.count, &mut usual.faults]).for_each(|it| *it *= kept);
        }
        // What is no longer asked for makes room.
        self.operations.retain(|it| it.count.max(it.times.iter().sum()) >= 0.25);
        for operation in sample.operations(graph, |age| ages.contains(&age)).rows() {
            if self.usual(&operation.name).is_none() && self.operations.len() <= MAX_OPERATIONS {
                self.operations.reserve_exact(1);
                self.operations.push(Usual { name: (*operation.name).into(), ..Usual::default() });
            }
            let Some(usual) = self.operations.iter_mut().find(|it| *it.name == *operation.name) else { continue };
            usual.count += operation.count.max(0) as f32;
            usual.faults += operation.errors().saturating_add(operation.unanswered).max(0) as f32;
            for (index, count) in operation.times.by_index() {
                let doubling = (usize::from(index) / PER_DOUBLING).saturating_sub(FIRST_DOUBLING).min(DOUBLINGS - 1);
                usual.times[doubling] += count as f32;
            }
            usual.lines = Lines::of(&usual.times);
        }
    }

    /// Nothing that has happened until now is to be learned.
    pub fn pass_over(&mut self, now_ms: i64) {
        self.learned_until = now_ms.div_euclid(SLICE_MS);
    }
}

impl Lines {
    fn of(times: &[f32; DOUBLINGS]) -> Option<Self> {
        let (all, mut below) = (times.iter().sum::<f32>(), 0.0);
        let doubling = times.iter().position(|weight| {
            below += weight;
            all >= FEWEST_REQUESTS && below >= 0.95 * all
        })?;
        let usual_ms = end_ms(doubling);
        let line = |by_ms: f64| Histogram::bucket_of(((SLOWER_FACTOR * usual_ms).max(usual_ms + by_ms) * 1e6) as u64);
        Some(Self { usual_ms: usual_ms as f32, slower: line(SLOWER_BY_MS), slow: line(SLOW_BY_MS) })
    }
}

fn end_ms(doubling: usize) -> f64 {
    Histogram::ms_at(((FIRST_DOUBLING + doubling + 1) * PER_DOUBLING) as f64)
}
