//! A record, and who said it.

use std::sync::Arc;

use heddle_model::{Hello, NodeId, Record};

use crate::MeterId;

/// Names a fact for as long as the engine holds it.
pub type FactId = u32;

#[derive(Clone, Debug)]
pub struct Fact {
    pub origin: Arc<Origin>,
    pub stored: Arc<Stored>,
}

impl Fact {
    pub fn new(origin: Arc<Origin>, record: Record, meter: MeterId) -> Self {
        Self { origin, stored: Arc::new(Stored { record, meter }) }
    }

    pub fn record(&self) -> &Record {
        &self.stored.record
    }

    pub fn meter(&self) -> MeterId {
        self.stored.meter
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

    /// The reverse of [`Origin::app_time`].
    pub fn probe_time(&self, app_ms: i64) -> i64 {
        app_ms.saturating_add(self.skew_ms)
    }
}

#[derive(Debug)]
pub struct Stored {
    pub record: Record,
    /// Good for the snapshots that hold this record. A later one may have given the row to another.
    pub meter: MeterId,
}
