//! A flow joined to its two ends. Views fold links into edges.

use std::sync::Arc;

use heddle_model::report::{Slice, Traffic};
use heddle_model::{Endpoint, NodeId, Protocol};
use smallvec::{SmallVec, smallvec};

use super::{Fact, Place};
use crate::schema::{EdgeMetrics, Evidence};

#[derive(Clone, Debug, PartialEq)]
pub struct Link {
    /// The one flow or translation whose figures count, so that no connection counts twice.
    pub flow: Fact,
    pub protocol: Protocol,
    pub via: Option<Via>,
    pub hop: Option<Box<Hop>>,
    /// Who the ends were over time, in order. There is more than one when an address or a port changed hands.
    pub legs: SmallVec<[Leg; 1]>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Via {
    pub service: NodeId,
    pub name: Arc<str>,
}

/// A translation by a host other than the one that reported the flow.
#[derive(Clone, Debug, PartialEq)]
pub struct Hop {
    pub translation: Fact,
    /// All translations that this flow's connections are spread over, when there is more than this one.
    pub spread: Vec<Fact>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Leg {
    /// On the app's clock; it lasts until the next leg begins.
    pub from_ms: i64,
    /// Client and server. Absent when one of them has left the map.
    pub ends: Option<(End, End)>,
    /// Where the connections finally arrived.
    pub server: Endpoint,
    /// False while nothing was known to listen there.
    pub serving: bool,
    /// True while nothing held an address that is otherwise on the map: only failures are believed.
    pub vacant: bool,
    /// Whether Docker relayed it from a published port.
    pub relayed: bool,
    pub evidence: Evidence,
}

#[derive(Clone, Debug, PartialEq)]
pub struct End {
    pub id: NodeId,
    pub place: Arc<Place>,
}

impl Link {
    pub fn ends(&self) -> impl Iterator<Item = NodeId> {
        self.legs.iter().filter_map(|leg| leg.ends.as_ref()).flat_map(|(source, target)| [source.id, target.id])
    }

    /// The figures of each leg that has both its ends and saw traffic in the window.
    pub fn active_legs(&self) -> impl Iterator<Item = (&Leg, &(End, End), Counts)> {
        let share = self.share();
        let mut counts: SmallVec<[Counts; 2]> = smallvec![Counts::default(); self.legs.len()];
        self.flow.traffic(|traffic| {
            self.apportion(traffic, |leg, _, part| counts[leg].add(&part));
        });
        self.legs.iter().zip(counts).filter_map(move |(leg, counts)| {
            let counts = counts.scaled(share);
            Some((leg, leg.ends.as_ref()?, counts)).filter(|_| counts.active())
        })
    }

    /// One leg's figures slice by slice, with each slice's start on the app's clock.
    pub fn series(&self, leg: &Leg) -> Vec<(i64, Counts)> {
        let (share, mut series) = (self.share(), Vec::new());
        self.flow.traffic(|traffic| {
            self.apportion(traffic, |index, slice, part| {
                if let Some(slice) = slice.filter(|_| std::ptr::eq(&self.legs[index], leg)) {
                    series.push((self.flow.origin.app_time(slice.start_ms), part.scaled(share)));
                }
            });
        });
        series
    }

    /// The part of the flow that took this link's hop, by the translating host's counts.
    fn share(&self) -> f64 {
        let weight = |translation: &Fact| {
            translation.traffic(|traffic| {
                traffic.slices.iter().map(Slice::attempts).sum::<u64>() + u64::from(traffic.open_from_before)
            })
        };
        match &self.hop {
            Some(hop) if !hop.spread.is_empty() => {
                weight(&hop.translation) as f64 / hop.spread.iter().map(weight).sum::<u64>().max(1) as f64
            }
            _ => 1.0,
        }
    }

    fn apportion(&self, traffic: &Traffic, mut give: impl FnMut(usize, Option<&Slice>, Counts)) {
        let leg_at = |probe_ms: i64| {
            let at = self.flow.origin.app_time(probe_ms);
            self.legs.iter().rposition(|leg| leg.from_ms <= at).unwrap_or(0)
        };
        let mut give = |leg: usize, slice, part: Counts| {
            if !self.legs[leg].vacant || part.failed() > 0 {
                give(leg, slice, part);
            }
        };
        let newest = leg_at(traffic.last_opened_ms);
        give(newest, None, Counts::open_now(traffic));
        for slice in &traffic.slices {
            let at = |after: u32| leg_at(slice.start_ms.saturating_add(after.into()));
            let (first, last) = (at(slice.first_after_ms), at(slice.last_after_ms));
            // A slice that spans a change: connections were made while something served, and failed while nothing did.
            let (served_first, served_last) = (self.legs[first].serving, self.legs[last].serving);
            give(if served_first && !served_last { last } else { first }, Some(slice), Counts::failures(slice));
            let successes = Counts::successes(slice);
            if slice.opened == 0 {
                give(newest, Some(slice), successes);
            } else if first != last && served_first && served_last {
                let half = successes.scaled(0.5);
                give(first, Some(slice), half);
                give(last, Some(slice), successes.less(&half));
            } else {
                give(if served_first || self.legs[last].vacant { first } else { last }, Some(slice), successes);
            }
        }
    }
}

/// Figures that add up across links.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Counts {
    pub opened: u64,
    pub open: u64,
    pub open_from_before: u64,
    pub refused: u64,
    pub timed_out: u64,
    pub bytes_to_server: u64,
    pub bytes_to_client: u64,
    pub retransmits: u64,
    rtt_sum_us: u64,
    rtt_samples: u64,
}

impl Counts {
    pub fn connections(&self) -> u64 {
        self.opened + self.open_from_before
    }

    pub fn failed(&self) -> u64 {
        self.refused + self.timed_out
    }

    pub fn rtt_us(&self) -> Option<u64> {
        self.rtt_sum_us.checked_div(self.rtt_samples)
    }

    pub fn add(&mut self, other: &Self) {
        *self = self.zip(other, u64::saturating_add);
    }

    pub fn metrics(&self) -> EdgeMetrics {
        EdgeMetrics {
            opened: self.opened,
            open: self.open,
            refused: self.refused,
            timed_out: self.timed_out,
            bytes_sent: self.bytes_to_server,
            bytes_received: self.bytes_to_client,
            retransmits: self.retransmits,
            rtt_ms: self.rtt_us().map(|us| us as f64 / 1000.0),
        }
    }

    fn active(&self) -> bool {
        self.connections() > 0
            || self.open > 0
            || self.failed() > 0
            || self.bytes_to_server > 0
            || self.bytes_to_client > 0
    }

    fn open_now(traffic: &Traffic) -> Self {
        Self {
            open: traffic.open.into(),
            open_from_before: traffic.open_from_before.into(),
            rtt_sum_us: traffic.rtt_us.into(),
            rtt_samples: (traffic.rtt_us > 0).into(),
            ..Self::default()
        }
    }

    fn successes(slice: &Slice) -> Self {
        Self {
            opened: slice.opened.into(),
            bytes_to_server: slice.bytes_to_server,
            bytes_to_client: slice.bytes_to_client,
            retransmits: slice.retransmits.into(),
            ..Self::default()
        }
    }

    fn failures(slice: &Slice) -> Self {
        Self { refused: slice.refused.into(), timed_out: slice.timed_out.into(), ..Self::default() }
    }

    fn less(&self, other: &Self) -> Self {
        self.zip(other, u64::saturating_sub)
    }

    fn scaled(self, share: f64) -> Self {
        if share == 1.0 {
            return self;
        }
        let scaled = self.zip(&self, |value, _| (value as f64 * share).round() as u64);
        Self { rtt_sum_us: self.rtt_sum_us, rtt_samples: self.rtt_samples, ..scaled }
    }

    fn zip(&self, other: &Self, join: impl Fn(u64, u64) -> u64) -> Self {
        Self {
            opened: join(self.opened, other.opened),
            open: join(self.open, other.open),
            open_from_before: join(self.open_from_before, other.open_from_before),
            refused: join(self.refused, other.refused),
            timed_out: join(self.timed_out, other.timed_out),
            bytes_to_server: join(self.bytes_to_server, other.bytes_to_server),
            bytes_to_client: join(self.bytes_to_client, other.bytes_to_client),
            retransmits: join(self.retransmits, other.retransmits),
            rtt_sum_us: join(self.rtt_sum_us, other.rtt_sum_us),
            rtt_samples: join(self.rtt_samples, other.rtt_samples),
        }
    }
}
