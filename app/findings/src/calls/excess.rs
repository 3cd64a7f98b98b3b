//! Finds too many bad requests in one series of a call: all its requests, one operation's or one server's.

use heddle_schema::Id;
use serde::{Deserialize, Serialize};

use super::sample::{Periods, Requests, Sample};

/// A verdict rests on the newest periods: at least this many, and as many more as hold this many requests.
pub const RECENT_PERIODS: usize = 5;
pub const RECENT_REQUESTS: u64 = 10;
/// Trouble in fewer periods is a burst, as of a restart.
pub const FEWEST_PERIODS: usize = 3;
/// After this long an excess holds on half the evidence, so that it does not come and go.
const ESTABLISHED_MS: i64 = 15_000;
/// It does so only for this long, since what is usual for the series may be more than that half.
const HELD_MS: i64 = 60_000;

/// Which requests are bad.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Measure {
    Faults,
    Slower,
    Slow,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Series {
    Whole,
    Operation(Vec<u8>),
    Server(Id),
}

/// The bad requests in the newest periods of one series.
#[derive(Clone, Copy, Default)]
pub struct Excess {
    pub bad: u64,
    pub of: u64,
    pub periods: usize,
    pub is_lasting: bool,
}

/// What is remembered of an excess while it goes on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Episode {
    measure: Measure,
    series: Series,
    since_ms: i64,
    under_line_since_ms: Option<i64>,
}

/// One look at a call's series.
pub struct Excesses {
    now_ms: i64,
    /// A large map's figures come late, so the newest period is the newest in which the call has any.
    newest: Option<usize>,
    earlier: Vec<Episode>,
    /// Those that go on, or have begun.
    pub episodes: Vec<Episode>,
}

impl Measure {
    /// How many of a period's requests are bad, and of how many.
    pub fn of(self, requests: &Requests) -> (u64, u64) {
        match self {
            Self::Faults => (requests.faults, requests.count),
            Self::Slower => (requests.slower, requests.timed),
            Self::Slow => (requests.slow, requests.timed),
        }
    }
}

impl Excesses {
    pub fn new(sample: &Sample, earlier: Vec<Episode>, now_ms: i64) -> Self {
        let newest = sample.whole.iter().position(|it| it.count + it.timed > 0);
        Self { now_ms, newest, earlier, episodes: Vec::new() }
    }

    /// `line` is the share of bad requests that is too high.
    pub fn find(&mut self, series: Series, periods: &Periods<Requests>, measure: Measure, line: f64) -> Option<Excess> {
        let (newest, now_ms) = (self.newest?, self.now_ms);
        let (mut excess, mut bad_periods, mut latest) = (Excess::default(), 0, Vec::new());
        for (age, (bad, of)) in periods.iter().map(|it| measure.of(it)).enumerate().skip(newest) {
            if age - newest >= RECENT_PERIODS && (excess.of >= RECENT_REQUESTS || excess.of == 0) {
                break;
            }
            (excess.bad, excess.of, excess.periods) = (excess.bad + bad, excess.of + of, age + 1);
            bad_periods += usize::from(bad > 0);
            latest.extend((of > 0 && latest.len() < 2).then_some((bad, of)));
        }
        let (latest_bad, latest_of) = latest.iter().fold((0, 0), |sum, it| (sum.0 + it.0, sum.1 + it.1));
        let share = excess.bad as f64 / excess.of.max(1) as f64;
        let earlier = self.earlier.iter().find(|it| it.measure == measure && it.series == series);
        let since_ms = earlier.map_or(now_ms, |it| it.since_ms);
        let under_line_since_ms =
            (share < line).then(|| earlier.and_then(|it| it.under_line_since_ms).unwrap_or(now_ms));
        excess.is_lasting = if now_ms - since_ms >= ESTABLISHED_MS {
            let is_held = under_line_since_ms.is_none_or(|at_ms| now_ms - at_ms < HELD_MS);
            is_held && share >= line / 2.0 && bad_periods >= 2 && excess.bad >= 3
        } else {
            share >= line && bad_periods >= FEWEST_PERIODS && latest_bad > 0 && (excess.bad >= 5 || share >= 0.5)
        };
        let has_just_begun = latest_bad >= 2 && latest_bad as f64 >= line.max(0.5) * latest_of as f64;
        (excess.is_lasting || has_just_begun).then(|| {
            self.episodes.push(Episode { measure, series, since_ms, under_line_since_ms });
            excess
        })
    }
}
