//! A record, who said it, and its live figures.

use std::collections::VecDeque;
use std::sync::Arc;

use heddle_model::report::{Traffic, TrafficUpdate, Usage};
use heddle_model::{Hello, NodeId, Record};
use parking_lot::Mutex;

/// Names a fact for as long as the engine holds it.
pub type FactId = u32;

#[derive(Clone, Debug)]
pub struct Fact {
    pub origin: Arc<Origin>,
    pub stored: Arc<Stored>,
}

impl Fact {
    pub fn record(&self) -> &Record {
        &self.stored.record
    }

    pub fn usage(&self) -> Option<Usage> {
        Some(self.stored.meter.as_ref()?.lock().usage.back()?.1)
    }

    /// Readings by the app's clock, oldest first. A probe sends one only when it changes.
    pub fn usage_history(&self) -> Vec<(i64, Usage)> {
        self.stored.meter.as_ref().map_or_else(Vec::new, |meter| meter.lock().usage.iter().copied().collect())
    }

    /// Reads the figures under their lock, which the engine needs too: keep `read` short, and do not nest.
    pub fn traffic<T>(&self, read: impl FnOnce(&Traffic) -> T) -> T {
        match &self.stored.meter {
            Some(meter) => read(&meter.lock().traffic),
            None => read(&Traffic::default()),
        }
    }
}

impl PartialEq for Fact {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.stored, &other.stored) && Arc::ptr_eq(&self.origin, &other.origin)
    }
}

/// The probe that speaks for a host or a cluster.
#[derive(Debug, PartialEq)]
pub struct Origin {
    pub hello: Arc<Hello>,
    pub cluster: Arc<str>,
    /// Absent for a cluster watcher.
    pub host: Option<NodeId>,
    pub stale: bool,
    /// How far the probe's clock is ahead of the app's.
    pub skew_ms: i64,
}

impl Origin {
    /// A time from this probe, on the app's clock.
    pub fn app_time(&self, probe_ms: i64) -> i64 {
        probe_ms.saturating_sub(self.skew_ms)
    }
}

#[derive(Debug)]
pub struct Stored {
    pub record: Record,
    /// Passed on to each new version of the record.
    pub meter: Option<Arc<Mutex<Meter>>>,
}

impl Stored {
    pub fn new(record: Record, previous: Option<&Self>) -> Self {
        use Record::{Container, FailedLookup, Flow, Host, Process, Translation};
        let measured =
            matches!(record, Host(_) | Process(_) | Container(_) | Flow(_) | Translation(_) | FailedLookup(_));
        let meter = measured.then(|| previous.and_then(|previous| previous.meter.clone()).unwrap_or_default());
        Self { record, meter }
    }
}

#[derive(Debug, Default)]
pub struct Meter {
    usage: VecDeque<(i64, Usage)>,
    traffic: Traffic,
}

impl Meter {
    /// Two minutes or more of readings.
    const READINGS: usize = 40;

    pub fn record_usage(&mut self, at_ms: i64, usage: Usage) {
        if self.usage.back().is_some_and(|(_, last)| *last == usage) {
            return;
        }
        if self.usage.len() == Self::READINGS {
            self.usage.pop_front();
        }
        self.usage.push_back((at_ms, usage));
    }

    pub fn record_traffic(&mut self, update: TrafficUpdate) {
        self.traffic.apply(update);
    }

    pub fn traffic(&self) -> &Traffic {
        &self.traffic
    }
}
