//! Reads the log into the engine, and works out when the engine has caught up.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use bytes::Bytes;
use heddle_engine::ingest::Event;
use heddle_model::{Received, now_ms};
use heddle_schema::ReplicaState;
use tokio::sync::mpsc;
use tokio::time::{MissedTickBehavior, interval, sleep};

use super::envelope::{Closed, Content, Piece, Pulse, now_us};
use super::feeds::Feeds;
use super::log::{LogConsumer, Position};
use super::{BEAT, Replica, Snapshots};

const TICK: Duration = Duration::from_millis(250);
/// Pulses come every second, so a consumer that hears nothing for this long has lost its server.
const DEAF_AFTER: Duration = Duration::from_secs(3);
/// A new replica cannot know of probes that are between connections, and they try every 5 s.
const GATHER: Duration = Duration::from_secs(6);
/// How long after the last probe came back the others are waited for.
const STRAGGLE: Duration = Duration::from_secs(12);
/// Larger frames are decoded off the threads that serve requests.
const INLINE_BYTES: usize = 4 << 10;

struct Follower {
    replica: Arc<Replica>,
    events: mpsc::Sender<Event>,
    engine: Snapshots,
    began: Instant,
    feeds: Feeds,
    position: Position,
    catching_up: Option<CatchingUp>,
}

/// Begins once the replica has read to the end of the log.
struct CatchingUp {
    since: Instant,
    since_ms: i64,
    /// The fewest probes that were silent, and since when.
    fewest: (usize, Instant),
}

pub async fn run(replica: Arc<Replica>, events: mpsc::Sender<Event>, engine: Snapshots) {
    let began = Instant::now();
    replica.spawn(pulse(replica.clone(), began));
    let (feeds, position) = Default::default();
    let mut follower = Follower { replica, events, engine, began, feeds, position, catching_up: None };
    loop {
        let Err(error) = follower.read().await;
        let fault = format!("{error:#}");
        if follower.replica.log_health.lock().fault.replace(fault.clone()).as_ref() != Some(&fault) {
            tracing::warn!("this replica is not reading the report log: {fault}");
        }
        sleep(2 * TICK).await;
    }
}

async fn pulse(replica: Arc<Replica>, began: Instant) {
    loop {
        let sent = Instant::now();
        let pulse = Content::Pulse(Pulse { replica: replica.id, sent_ms: (sent - began).as_millis() as u64 });
        if replica.append(replica.names.pulse(&replica.shard.name), pulse.into_bytes()).await.is_ok() {
            replica.log_health.lock().written = Some(sent);
        }
        sleep(BEAT.saturating_sub(sent.elapsed())).await;
    }
}

impl Follower {
    async fn read(&mut self) -> Result<Infallible> {
        ensure!(self.replica.is_connected(), "it cannot reach NATS");
        let (mut consumer, starts_over) = LogConsumer::open(&self.replica, &mut self.position).await?;
        if starts_over {
            let mut log_health = self.replica.log_health.lock();
            (log_health.read, log_health.caught_up, self.catching_up) = (None, false, None);
        }
        let (mut ticks, mut idle) = (interval(TICK), Duration::ZERO);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                message = consumer.next(&mut self.position) => {
                    idle = Duration::ZERO;
                    self.take(message?).await;
                }
                _ = ticks.tick() => {
                    idle += TICK;
                    ensure!(idle <= DEAF_AFTER, "NATS delivers nothing");
                    self.review().await;
                }
            }
        }
    }

    async fn take(&mut self, message: Bytes) {
        match Content::from_bytes(message) {
            Some(Content::Piece(piece)) => self.take_piece(piece).await,
            Some(Content::Closed(closed)) => self.close(closed).await,
            Some(Content::Pulse(pulse)) if pulse.replica == self.replica.id => {
                let mut log_health = self.replica.log_health.lock();
                if !log_health.is_fresh() {
                    self.catching_up = None;
                }
                log_health.read = log_health.read.max(self.began.checked_add(Duration::from_millis(pulse.sent_ms)));
                log_health.fault = None;
            }
            Some(Content::Pulse(_)) | None => {}
        }
    }

    async fn take_piece(&mut self, piece: Piece) {
        let Some(bytes) = self.feeds.gather(&piece) else { return };
        if self.replica.state() == ReplicaState::Current {
            self.replica.delay.observe((now_us() - piece.received_us).max(0) as f64 / 1e6);
        }
        let frame = if bytes.len() <= INLINE_BYTES {
            Received::read(&bytes).ok()
        } else {
            tokio::task::spawn_blocking(move || Received::read(&bytes).ok()).await.ok().flatten()
        };
        let Some(event) = self.feeds.accept(&piece, frame) else { return };
        if matches!(&event, Event::Update(update) if update.snapshot) {
            self.replica.probes.insert(piece.probe);
        }
        // Fails only once the engine has ended, which stops the app.
        let _ = self.events.send(event).await;
    }

    async fn close(&mut self, closed: Closed) {
        let probe = closed.probe.clone();
        if let Some(event) = self.feeds.close(closed) {
            self.replica.probes.remove(&probe);
            let _ = self.events.send(event).await;
        }
    }

    async fn review(&mut self) {
        let (fresh, caught_up) = {
            let mut log_health = self.replica.log_health.lock();
            (log_health.is_fresh(), log_health.caught_up)
        };
        // Short of the end of the log, a probe that seems silent or out of step may be neither.
        if !fresh {
            return;
        }
        for probe in self.feeds.ask(now_ms()) {
            let _ = self.replica.client.publish(self.replica.names.probe(&probe), Bytes::new()).await;
        }
        if caught_up {
            for closed in self.feeds.silent(now_ms()) {
                self.close(closed).await;
            }
        } else if self.has_all_reports()
            && self.replica.logouts.were_read()
            && self.replica.has_read_roster.load(Ordering::Relaxed)
        {
            // The next snapshot after the engine has taken the last event has all of them in it.
            while self.events.capacity() < self.events.max_capacity() && !self.events.is_closed() {
                sleep(Duration::from_millis(10)).await;
            }
            self.engine.mark_unchanged();
            let _ = self.engine.changed().await;
            self.catching_up = None;
            self.replica.log_health.lock().caught_up = true;
        }
    }

    fn has_all_reports(&mut self) -> bool {
        let (now, now_ms) = (Instant::now(), now_ms());
        let wait =
            self.catching_up.get_or_insert(CatchingUp { since: now, since_ms: now_ms, fewest: (usize::MAX, now) });
        let awaited = self.feeds.awaited(wait.since_ms, now_ms);
        if awaited.silent < wait.fewest.0 {
            wait.fewest = (awaited.silent, now);
        }
        awaited.snapshots == 0
            && (awaited.silent == 0 || now - wait.fewest.1 > STRAGGLE)
            && (self.replica.state() != ReplicaState::Starting || now - wait.since > GATHER)
    }
}
