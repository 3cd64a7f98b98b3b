//! The requests of a slice: their counters, and the operations and response times behind those.

use std::cell::RefCell;
use std::ptr;

use foldhash::HashMap;
use heddle_model::Shared;
use heddle_model::report::{Breakdown, Classification, Counts, Histogram, Slice};

use crate::apis::{Api, HEALTHY, Trouble};
use crate::seed::Seed;

/// How many speeds a server has, from idle to busy.
pub const PACES: u8 = 6;
/// Response times as multiples of the usual one, each with its percentage of the answers.
const SPREAD: [(f64, u32); 8] = [(0.5, 14), (0.75, 22), (1.0, 26), (1.35, 18), (1.8, 11), (2.6, 5), (4.0, 3), (8.0, 1)];

/// What a flow's connections say to each other.
#[derive(Clone, Copy)]
pub struct Dialogue {
    pub api: &'static Api,
    pub trouble: &'static Trouble,
}

/// The addresses of a dialogue's parts, a number of requests and a pace.
type Recipe = (usize, usize, u32, u8);

/// Makes each classification and each breakdown once. A million flows then share a few thousand of them.
#[derive(Default)]
pub struct Requests {
    classifications: RefCell<HashMap<usize, Shared<Classification>>>,
    breakdowns: RefCell<HashMap<Recipe, (Counts, Shared<Breakdown>)>>,
}

/// Keeps five binary digits, so that few numbers of requests occur.
pub fn coarse(count: u32) -> u32 {
    let dropped = count.max(1).ilog2().saturating_sub(4);
    count >> dropped << dropped
}

impl Requests {
    pub fn classification(&self, api: &'static Api) -> Option<Shared<Classification>> {
        let application = api.application?;
        let make = || Classification {
            server_name: api.server_name.into(),
            ..Classification::of(application, api.encryption)
        };
        Some(
            self.classifications.borrow_mut().entry(ptr::from_ref(api).addr()).or_insert_with(|| make().into()).clone(),
        )
    }

    /// Adds `count` requests to a slice that has none. `count` should be [`coarse`], and `pace` below [`PACES`].
    pub fn fill(&self, slice: Slice, dialogue: Dialogue, count: u32, pace: u8) -> Slice {
        let Dialogue { api, trouble } = dialogue;
        if api.operations.is_empty() && api.turn_ms.is_none() {
            return slice;
        }
        let mut breakdowns = self.breakdowns.borrow_mut();
        let recipe = (ptr::from_ref(api).addr(), ptr::from_ref(trouble).addr(), count, pace);
        let (counts, breakdown) = breakdowns.entry(recipe).or_insert_with(|| dialogue.play(count.into(), pace));
        let counts = slice.counts().plus(*counts);
        Slice { breakdown: Some(breakdown.clone()), ..slice }.with_counts(counts)
    }
}

impl Dialogue {
    fn play(self, count: u64, pace: u8) -> (Counts, Shared<Breakdown>) {
        let Self { api, trouble } = self;
        let (seed, speed) = (Seed::new(count).at(pace.into()), 0.8 + 0.09 * f64::from(pace));
        let (mut counts, mut breakdown) = (Counts::default(), Breakdown::default());
        if let Some(ms) = api.turn_ms {
            breakdown.turns = times(count, ms * speed, seed);
        }
        let weights = api.operations.iter().map(|operation| operation.weight);
        for (operation, count) in api.operations.iter().zip(split(count, weights, seed)).filter(|(_, n)| *n > 0) {
            let Some(ms) = operation.ms else {
                counts.messages += count;
                breakdown.row(operation.name).count += count;
                continue;
            };
            let seed = seed.of(operation.name);
            counts.requests += count;
            let unknown = part(count, trouble.unknown, seed.of("unknown"));
            if unknown > 0 {
                counts.unknown_status += unknown;
                let rest = breakdown.row("");
                rest.count += unknown;
                rest.times.add(&times(unknown, ms * speed, seed));
            }
            if unknown == count {
                continue;
            }

            let trouble = if operation.name.starts_with(trouble.operations) { trouble } else { &HEALTHY };
            let unanswered = part(count - unknown, trouble.unanswered, seed.of("unanswered"));
            let answered = count - unknown - unanswered;
            let row = breakdown.row(operation.name);
            row.count += count - unknown;
            row.unanswered += unanswered;
            row.times.add(&times(answered, ms * speed * trouble.slowdown, seed));
            counts.unanswered += unanswered;
            let errors = trouble.errors.iter().map(|status| (*status, true));
            let mut left = answered;
            for ((code, share), is_error) in errors.chain(operation.harmless.map(|status| (status, false))) {
                let given = part(answered, share, seed.of(code)).min(left);
                if given > 0 {
                    row.add_status(code, is_error, given);
                }
                left -= given;
                counts.request_errors += if is_error { given } else { 0 };
            }
        }
        counts.sampled = if trouble.sampled { count } else { 0 };
        counts.gaps = u64::from(trouble.has_gaps && pace.is_multiple_of(2));
        (counts, breakdown.into())
    }
}

/// A share of `total`, rounded up or down by chance so that it is right on average.
fn part(total: u64, share: f64, seed: Seed) -> u64 {
    (total as f64 * share + seed.below(1000) as f64 / 1000.0) as u64
}

/// Whole shares of `total` that add up to it.
fn split(total: u64, weights: impl Iterator<Item = u32> + Clone, seed: Seed) -> impl Iterator<Item = u64> {
    let whole = f64::from(weights.clone().sum::<u32>());
    let (mut weighed, mut given) = (0, 0);
    weights.map(move |weight| {
        weighed += weight;
        let share = part(total, f64::from(weighed) / whole, seed) - given;
        given += share;
        share
    })
}

fn times(count: u64, usual_ms: f64, seed: Seed) -> Histogram {
    let counts = split(count, SPREAD.iter().map(|(_, weight)| *weight), seed.of("times"));
    SPREAD.iter().map(|(factor, _)| Histogram::bucket_of((usual_ms * factor * 1e6) as u64)).zip(counts).collect()
}
