//! Runs an engine against the clock: when to take events, to derive, to review and to publish.

use std::sync::Arc;
use std::time::{Duration, Instant};

use heddle_graph::Snapshot;
use heddle_model::now_ms;
use tokio::sync::{mpsc, watch};

use super::{Engine, Settings};
use crate::ingest::Event;

/// When the log is full, ingest waits, and so do the probes' sockets.
const LOG_CAPACITY: usize = 1024;
const PUBLISH_EVERY: Duration = Duration::from_millis(100);
/// Events that come this close together are taken in one waking.
const GATHER: Duration = Duration::from_millis(25);
/// How often silence, findings and the status page are looked at. A large map is reviewed less often, to hold that
/// to one part in `REVIEW_SHARE` of the time.
const REVIEW_EVERY: Duration = Duration::from_secs(1);
const SLOWEST_REVIEW: Duration = Duration::from_secs(5);
const REVIEW_SHARE: u32 = 25;
/// Neither taking events nor deriving keeps the other waiting for longer, so that no probe seems silent.
const TURN: Duration = Duration::from_millis(500);
/// While this many snapshots come in each `TURN`, derivation waits: most of what it found would be out of date.
const POURING: usize = 25;
const LONGEST_POUR: Duration = Duration::from_secs(30);
/// After this long with no map published, events wait until there is one.
const LONGEST_ROUND: Duration = Duration::from_secs(120);

struct Runner {
    engine: Engine,
    log: mpsc::Receiver<Event>,
    /// The longest that an update had waited, of those taken in this turn.
    delay_ms: i64,
}

/// Runs an engine on a thread of its own, until every sender is dropped.
pub fn spawn(settings: Settings) -> (mpsc::Sender<Event>, watch::Receiver<Arc<Snapshot>>) {
    let (events, log) = mpsc::channel(LOG_CAPACITY);
    let mut engine = Engine::new(settings);
    let (published, snapshots) = watch::channel(Arc::new(engine.review(now_ms()).clone()));
    let run = move || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build();
        runtime
            .expect("a runtime without I/O needs no resources")
            .block_on(Runner { engine, log, delay_ms: 0 }.run(published));
    };
    std::thread::Builder::new().name("engine".into()).spawn(run).expect("cannot start the engine's thread");
    (events, snapshots)
}

impl Runner {
    async fn run(mut self, published: watch::Sender<Arc<Snapshot>>) {
        let mut next_review = Instant::now();
        loop {
            match tokio::time::timeout_at(next_review.into(), self.log.recv()).await {
                Ok(None) => return,
                Ok(Some(event)) => self.gather(event),
                Err(_) => {}
            }
            let reviewing = Instant::now() >= next_review;
            if reviewing {
                self.engine.facts.note_silence(now_ms());
            }
            self.settle();
            if reviewing {
                let started = Instant::now();
                self.engine.call_roster(now_ms());
                self.settle();
                self.engine.examine(now_ms());
                next_review = started + (started.elapsed() * REVIEW_SHARE).clamp(REVIEW_EVERY, SLOWEST_REVIEW);
            }
            published.send_replace(Arc::new(self.engine.graph.clone()));
        }
    }

    fn gather(&mut self, first: Event) {
        let began = Instant::now();
        self.take(first);
        let mut pouring = self.take_for(PUBLISH_EVERY) >= POURING / 3;
        while pouring && began.elapsed() < LONGEST_POUR {
            self.engine.facts.elect(now_ms());
            pouring = self.take_for(TURN) >= POURING;
        }
    }

    /// A graph that is partly derived may hold false edges, so this returns only with a whole one.
    fn settle(&mut self) {
        let began = Instant::now();
        while !self.engine.settle_until(now_ms(), Some(Instant::now() + TURN)) {
            if began.elapsed() < LONGEST_ROUND {
                self.take_for(Duration::ZERO);
            }
        }
    }

    /// Takes events for this long, and then any backlog. Gives the number of snapshots among them.
    fn take_for(&mut self, time: Duration) -> usize {
        let (until, mut snapshots) = (Instant::now() + time, 0);
        while Instant::now() < until + TURN {
            match self.log.try_recv() {
                Ok(event) => {
                    snapshots += usize::from(matches!(&event, Event::Update(update) if update.snapshot));
                    self.take(event);
                }
                Err(_) if Instant::now() < until => std::thread::sleep(GATHER),
                Err(_) => break,
            }
        }
        self.engine.allow_for_delay(std::mem::take(&mut self.delay_ms), now_ms());
        snapshots
    }

    fn take(&mut self, event: Event) {
        if let Event::Update(update) = &event {
            let unadmitted_ms = update.admission.as_ref().map_or(0, |it| it.waited.as_millis() as i64);
            self.delay_ms = self.delay_ms.max(now_ms() - update.arrival.received_ms + unadmitted_ms);
        }
        self.engine.apply(event);
    }
}
