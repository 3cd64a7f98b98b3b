//! Writes the live graph to the store, tick by tick, and says when a segment ends.

pub mod edges;
mod ledger;
mod nodes;
mod roll_call;
mod shares;
pub mod ticks;

use std::fs::File;
use std::io;
use std::sync::Arc;
use std::time::Instant;

use heddle_graph::Snapshot;
use heddle_schema::Finding;

use super::format::{Index, Layout, Overview, Reporter, Reporters};
use super::store::{Segment, Store};
use edges::Live;
use roll_call::{Roll, RollCall};
use ticks::{Due, Ticks};

pub const SEGMENT_MS: i64 = 3_600_000;
/// The age limit deletes whole segments, so the history is cut into at least this many.
const LEAST_SEGMENTS: i64 = 8;
/// The segment that is being written cannot lose detail, so it takes no more than one part in this many of the size limit.
const LARGEST_SHARE: u64 = 2;
/// A longer silence of the recorder's own, such as a laptop's sleep, is a gap.
const LONGEST_TICK_MS: i64 = 30_000;
/// A finding's evidence holds ages and counts that change each second, so it is stored only this often.
const EVIDENCE_EVERY_MS: i64 = 300_000;
const SYNC_EVERY_MS: i64 = 3_000;
const RETRY_MS: i64 = 5_000;

pub struct Recorder {
    store: Arc<Store>,
    roll_call: RollCall,
    open: Option<Open>,
    /// When writing last failed.
    failed_ms: Option<i64>,
    /// How long the last tick took to write. To start a segment again for that would only take longer.
    busy_ms: u64,
}

struct Open {
    ticks: Ticks<File>,
    index: Index,
    roll: Arc<Roll>,
    /// The length of the file after its last whole tick.
    bytes: u64,
    findings_ms: i64,
    synced_ms: i64,
}

impl Recorder {
    pub fn new(store: Arc<Store>, now_ms: i64) -> Self {
        store.set_clock(now_ms);
        let last = store.segments().pop();
        let roll_call = RollCall::resume(last.as_ref().map(|last| store.index(last)).unwrap_or_default(), now_ms);
        Self { store, roll_call, open: None, failed_ms: None, busy_ms: 0 }
    }

    pub fn record(&mut self, graph: &Snapshot) {
        self.record_beside(graph.clone(), None);
    }

    /// For a map that goes on changing while a tick is written.
    pub fn record_live(&mut self, live: Live<'_>) {
        let graph = Arc::unwrap_or_clone(live());
        self.record_beside(graph, Some(live));
    }

    fn record_beside(&mut self, graph: Snapshot, live: Option<Live<'_>>) {
        let now_ms = graph.at_ms;
        self.store.set_clock(now_ms);
        let last_ms = self.open.as_ref().map(|open| open.ticks.previous.at_ms);
        if last_ms.is_some_and(|last_ms| last_ms.abs_diff(now_ms) > LONGEST_TICK_MS as u64 + self.busy_ms) {
            self.close();
        } else if last_ms >= Some(now_ms) || self.failed_ms.is_some_and(|ms| (ms..ms + RETRY_MS).contains(&now_ms)) {
            return;
        }
        if let Some(until_ms) = self.store.recorded_until(now_ms) {
            self.close();
            if until_ms - now_ms > LONGEST_TICK_MS {
                let cause =
                    "the clock is at a time that was recorded already, and history goes on when that has passed";
                self.store.set_paused(Some(io::Error::other(cause)));
            }
            return;
        }
        let Some(roll) = self.roll_call.take(&graph) else { return self.close() };
        let started = Instant::now();
        let failure = self.write(graph, live, roll).err();
        self.busy_ms = started.elapsed().as_secs() * 1000;
        if failure.is_some() {
            self.failed_ms = Some(now_ms);
            self.open.take().inspect(|open| self.store.seal(open.segment()));
        }
        self.store.set_paused(failure);
    }

    fn write(&mut self, graph: Snapshot, live: Option<Live<'_>>, roll: Arc<Roll>) -> io::Result<()> {
        let now_ms = graph.at_ms;
        if let Some(open) = &mut self.open {
            let (retention, length_ms) = (self.store.retention, now_ms - open.index.first_ms);
            let closing = length_ms >= SEGMENT_MS.min(retention.age_ms() / LEAST_SEGMENTS)
                || open.bytes > retention.bytes / LARGEST_SHARE && length_ms > 60_000
                || open.ticks.layout.is_outgrown_by(&graph);
            if !closing {
                open.append(graph, live, roll, false)?;
                self.store.note(open.segment());
                return Ok(());
            }
            open.append(graph.clone(), None, roll.clone(), true)?;
            self.store.note(open.segment());
            self.open.take().inspect(|open| self.store.seal(open.segment()));
        }
        // It starts at the moment that the last one ended, which tells a reader that there is no gap.
        let (index, layout) = (Index::starting(now_ms), Layout::starting_with(&graph));
        let path = self.store.path(&Segment::unsealed(index.clone(), 0));
        self.store.write_format()?;
        let file = File::create_new(&path)?;
        let opened = Ticks::new(file, layout).and_then(|ticks| {
            let mut open = Open { ticks, index, roll: Arc::default(), bytes: 0, findings_ms: 0, synced_ms: 0 };
            open.append(graph, live, roll, false).map(|()| open)
        });
        let open = opened.inspect_err(|_| drop(std::fs::remove_file(&path)))?;
        self.store.note(open.segment());
        self.open = Some(open);
        Ok(())
    }

    /// Ends as it would if the app were killed.
    #[cfg(test)]
    pub(crate) fn abandon(mut self) {
        self.open = None;
    }

    /// Stores the traffic that waits for a flush, and seals the segment.
    fn close(&mut self) {
        if let Some(mut open) = self.open.take() {
            if let Err(error) = open.append(open.ticks.previous.clone(), None, open.roll.clone(), true) {
                tracing::warn!("the last seconds of history are lost: {error}");
            }
            self.store.seal(open.segment());
        }
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        self.close();
    }
}

impl Open {
    fn append(&mut self, graph: Snapshot, live: Option<Live<'_>>, roll: Arc<Roll>, closing: bool) -> io::Result<()> {
        let (now_ms, mut overview) = (graph.at_ms, Overview::default());
        fn gist(it: &Finding) -> impl PartialEq {
            (&it.id, it.severity, &it.nodes)
        }
        let (findings, before) = (graph.findings_shared(), self.ticks.previous.findings_shared());
        let same = findings.findings.iter().map(gist).eq(before.findings.iter().map(gist))
            && (&findings.doubts, &findings.diagnoses) == (&before.doubts, &before.diagnoses);
        if !same || now_ms - self.findings_ms >= EVIDENCE_EVERY_MS {
            self.findings_ms = now_ms;
            overview.findings = heddle_schema::grounds::to_stored(findings).ok().map(Into::into);
        }
        if !Arc::ptr_eq(&roll, &self.roll) {
            let renewed =
                |held: &[Reporter], list: &[Reporter]| (held != list).then(|| Reporters { list: list.to_vec() });
            overview.present = renewed(&self.roll.present, &roll.present);
            overview.absent = renewed(&self.roll.absent, &roll.absent);
            self.roll = roll;
        }
        let due = Due { traffic: closing, tick: closing, ..Due::default() };
        let Some(overview) = self.ticks.write(graph, live, overview, due)? else { return Ok(()) };
        self.index.note(now_ms, &overview);
        self.bytes = self.ticks.writer.bytes;
        if now_ms - self.synced_ms >= SYNC_EVERY_MS {
            self.synced_ms = now_ms;
            self.ticks.writer.out.sync_data()?;
        }
        Ok(())
    }

    fn segment(&self) -> Segment {
        Segment::unsealed(self.index.clone(), self.bytes)
    }
}
