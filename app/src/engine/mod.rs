//! The one owner of the graph.
//!
//! Updates change each probe's table. For every host and cluster one probe is elected, and its
//! records become facts, filed under [`Topic`]s. Each fact derives nodes and links by a pure function
//! that notes the topics it reads, and is derived again when one of them changes. So work follows
//! what changed, and the order of arrival cannot show in the result.

mod cells;
pub(crate) mod derive;
mod drafts;
mod election;
mod facts;
mod filed;
mod probe;
mod status;
#[cfg(test)]
mod tests;
mod topic;

use std::sync::Arc;
use std::time::{Duration, Instant};

use heddle_model::now_ms;
use ipnet::IpNet;
use tokio::sync::{mpsc, watch};

pub use facts::Facts;
pub use probe::{EXPIRE_AFTER_MS, Probe, STALE_AFTER_MS};
pub use topic::Topic;

use crate::findings::{Doctor, Mute};
use crate::graph::{Snapshot, Speaker};
use crate::history::Store;
use crate::ingest::Event;
use cells::Cells;

/// When the log is full, ingest waits, and so do the probes' sockets.
const LOG_CAPACITY: usize = 1024;
const PUBLISH_EVERY: Duration = Duration::from_millis(100);
/// How often silence, findings and the status page are looked at.
const REVIEW_EVERY: Duration = Duration::from_secs(1);
/// A large map is reviewed less often, to hold that to this part of the time.
const REVIEW_SHARE: u32 = 25;
const SLOWEST_REVIEW: Duration = Duration::from_secs(5);
/// Events that come this close together are taken in one waking.
const GATHER: Duration = Duration::from_millis(20);
/// After work this long, probes may have waited to be heard, and for a while their silence is not held against them.
const STALL: Duration = Duration::from_secs(2);
const GRACE_MS: i64 = 6_000;
/// An engine that stalls again and again must still notice a probe that has gone.
const LONGEST_DOUBT_MS: i64 = 60_000;

#[derive(Default)]
pub struct Settings {
    /// Names for outside addresses. The narrowest match wins.
    pub networks: Vec<(String, IpNet)>,
    pub mutes: Vec<Mute>,
    /// Its troubles become findings.
    pub history: Option<Arc<Store>>,
}

pub struct Engine {
    facts: Facts,
    cells: Cells,
    graph: Snapshot,
    networks: Vec<(String, IpNet)>,
    doctor: Doctor,
    history: Option<Arc<Store>>,
    /// From when and until when the probes' silence may be the engine's own fault.
    doubt: std::ops::Range<i64>,
}

impl Engine {
    pub fn new(settings: Settings) -> Self {
        Self {
            facts: Facts::default(),
            cells: Cells::default(),
            graph: Snapshot::default(),
            networks: settings.networks,
            doctor: Doctor::new(settings.mutes),
            history: settings.history,
            doubt: 0..0,
        }
    }

    pub fn apply(&mut self, event: Event) {
        self.facts.apply(event);
    }

    /// Brings the graph up to date with every event so far.
    pub fn settle(&mut self, now_ms: i64) -> &Snapshot {
        self.facts.elect(self.heard_until(now_ms));
        self.cells.settle(&mut self.facts, &mut self.graph, &self.networks);
        self.graph.at_ms = now_ms;
        &self.graph
    }

    /// As [`Engine::settle`], and also does what the passing of time calls for.
    pub fn review(&mut self, now_ms: i64) -> &Snapshot {
        self.facts.note_silence(self.heard_until(now_ms));
        self.settle(now_ms);
        self.facts.history = self.history.as_deref().map(Store::troubles).unwrap_or_default();
        let speaker =
            |probe: &Probe| Some(Speaker { origin: probe.origin.clone()?, last_heard_ms: probe.last_heard_ms });
        self.graph.set_speakers(self.facts.probes().filter_map(speaker).collect());
        let findings = self.doctor.examine(&self.facts, &self.graph, now_ms);
        self.graph.set_findings(findings);
        self.graph.set_status(status::of(&self.facts, &self.graph, self.heard_until(now_ms)));
        &self.graph
    }

    /// Says that no event was taken between these times.
    fn note_stall(&mut self, from_ms: i64, until_ms: i64) {
        self.doubt = if self.doubt.contains(&from_ms) { self.doubt.start } else { from_ms }..until_ms + GRACE_MS;
    }

    /// The time by which silence is judged.
    fn heard_until(&self, now_ms: i64) -> i64 {
        if self.doubt.contains(&now_ms) { self.doubt.start.max(now_ms - LONGEST_DOUBT_MS) } else { now_ms }
    }

    async fn run(mut self, mut log: mpsc::Receiver<Event>, published: watch::Sender<Arc<Snapshot>>) {
        let mut next_review = Instant::now();
        loop {
            let (started, started_ms) = (Instant::now(), now_ms());
            self.settle(started_ms);
            if started.elapsed() >= STALL {
                self.note_stall(started_ms, now_ms());
            }
            let reviewing = Instant::now();
            if reviewing >= next_review {
                self.review(now_ms());
                next_review = reviewing + (reviewing.elapsed() * REVIEW_SHARE).clamp(REVIEW_EVERY, SLOWEST_REVIEW);
            }
            published.send_replace(Arc::new(self.graph.clone()));

            let Ok(first) = tokio::time::timeout_at(next_review.into(), log.recv()).await else { continue };
            let Some(first) = first else { return };
            self.apply(first);
            let publish_at = Instant::now() + PUBLISH_EVERY;
            // A backlog is worked off first, or the probes at the end of it would seem silent.
            while Instant::now() < publish_at + REVIEW_EVERY {
                match log.try_recv() {
                    Ok(event) => self.apply(event),
                    Err(_) if Instant::now() < publish_at => std::thread::sleep(GATHER),
                    Err(_) => break,
                }
            }
        }
    }
}

/// Runs an engine on a thread of its own, until every sender is dropped.
pub fn spawn(settings: Settings) -> (mpsc::Sender<Event>, watch::Receiver<Arc<Snapshot>>) {
    let (log, events) = mpsc::channel(LOG_CAPACITY);
    let mut engine = Engine::new(settings);
    let (published, snapshots) = watch::channel(Arc::new(engine.review(now_ms()).clone()));
    let run = move || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build();
        runtime.expect("a runtime without I/O needs no resources").block_on(engine.run(events, published));
    };
    std::thread::Builder::new().name("engine".into()).spawn(run).expect("cannot start the engine's thread");
    (log, snapshots)
}
