//! Gives each probe its share of the app, and no more. One that wants more waits, with its socket unread.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use heddle_engine::ingest::Event;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, sleep_until};

/// What the smallest frame costs.
const LEAST: Duration = Duration::from_millis(4);
/// Thousands of probes may be waiting for the engine at once, so each looks ever less often.
const LONGEST_PAUSE: Duration = Duration::from_millis(250);
/// Each probe may keep a decoder busy for one part in this many.
const DECODER_SHARE: u32 = 4;
/// Under a probe's patience with a silent app.
const LONGEST_WAIT: Duration = Duration::from_secs(10);
/// How much unused time a probe may save up, which is what lets its snapshot through at once.
const CREDIT: Duration = Duration::from_secs(20);
/// Bytes of records in memory, each second.
const HOST_RATE: f64 = (4 << 20) as f64;
const CLUSTER_RATE: f64 = (64 << 20) as f64;

/// Counts what was put in the report log.
#[derive(Default)]
pub(crate) struct Tickets(AtomicU64);

pub(crate) struct Pace {
    /// When all that the probe has sent is paid for.
    paid_at: Instant,
    /// Of its last update.
    ticket: u64,
}

impl Pace {
    pub fn new() -> Self {
        Self { paid_at: Instant::now(), ticket: 0 }
    }

    pub fn charge(&mut self, weight: usize, decoding: Duration, for_cluster: bool) {
        let records = Duration::from_secs_f64(weight as f64 / if for_cluster { CLUSTER_RATE } else { HOST_RATE });
        let (now, cost) = (Instant::now(), records.max(decoding * DECODER_SHARE).max(LEAST));
        self.paid_at = (self.paid_at.max(now) + cost).min(now + CREDIT + LONGEST_WAIT);
    }

    pub fn is_overdrawn(&self) -> bool {
        self.paid_at > Instant::now() + CREDIT
    }

    pub async fn wait(&self) {
        if self.is_overdrawn() {
            sleep_until(self.paid_at - CREDIT).await;
        }
    }

    /// Waits until the engine has taken this probe's last update, so that no probe fills the log ahead of the
    /// others. False if the engine has ended.
    pub async fn submit(&mut self, log: &mpsc::Sender<Event>, tickets: &Tickets, event: Event) -> bool {
        let queued = || (log.max_capacity() - log.capacity()) as u64;
        let mut pause = LEAST;
        while tickets.0.load(Ordering::Relaxed) - self.ticket < queued() && self.ticket > 0 && !log.is_closed() {
            sleep(pause).await;
            pause = (pause * 2).min(LONGEST_PAUSE);
        }
        self.submit_at_once(log, tickets, event).await
    }

    /// Waits only for room in the log.
    pub async fn submit_at_once(&mut self, log: &mpsc::Sender<Event>, tickets: &Tickets, event: Event) -> bool {
        let sent = log.send(event).await.is_ok();
        self.ticket = tickets.0.fetch_add(1, Ordering::Relaxed) + 1;
        sent
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[tokio::test]
    async fn a_probe_has_one_update_in_the_log_and_does_not_hold_up_another() {
        let ((log, mut engine), tickets) = (mpsc::channel(8), Tickets::default());
        let passes = |pace: &mut Pace| {
            let event = Event::Disconnected { probe: String::new(), epoch: 0 };
            pace.submit(&log, &tickets, event).now_or_never().is_some()
        };
        let (flooder, other) = (&mut Pace::new(), &mut Pace::new());
        assert_eq!([passes(flooder), passes(flooder), passes(other), passes(flooder)], [true, false, true, false]);
        engine.recv().await;
        assert_eq!([passes(other), passes(flooder)], [false, true]);
    }

    #[tokio::test]
    async fn a_probe_waits_only_once_its_credit_is_spent() {
        let mut pace = Pace::new();
        pace.charge(64 << 20, Duration::ZERO, false);
        assert!(pace.wait().now_or_never().is_some());
        pace.charge(64 << 20, Duration::ZERO, false);
        assert!(pace.wait().now_or_never().is_none());
    }
}
