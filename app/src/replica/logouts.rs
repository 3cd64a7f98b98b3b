//! Sessions that were logged out of. A login needs no sharing, as every replica can check its cookie.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::Result;
use async_nats::jetstream::stream::{Config, RawMessageErrorKind};
use heddle_model::now_ms;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::timeout;

use super::{BEAT, LastFault, Replica};

/// As many as one app remembers, for as long as a session can last.
const MOST: usize = 100_000;
const LONGEST: Duration = Duration::from_secs(30 * 86_400);

/// When the session would have expired, and its ID.
type Ended = (i64, u64);

#[derive(Default)]
pub struct Logouts {
    /// Not yet in the stream.
    unsent: Mutex<BTreeSet<Ended>>,
    added: Notify,
    read: AtomicBool,
}

impl Logouts {
    pub fn were_read(&self) -> bool {
        self.read.load(Ordering::Relaxed)
    }
}

/// What this replica has read of the stream.
#[derive(Default)]
struct Known {
    created_ns: i128,
    sequence: u64,
    ended: BTreeSet<Ended>,
}

impl Replica {
    pub fn share_logout(&self, ended: Ended) {
        add(&mut self.logouts.unsent.lock(), ended);
        self.logouts.added.notify_one();
    }

    /// `learn` gets every logout, on any replica.
    pub async fn follow_logouts(self: Arc<Self>, learn: impl Fn(Ended)) {
        let (mut known, mut fault) = (Known::default(), LastFault::default());
        loop {
            if self.is_connected() {
                fault.note("share logouts with the other replicas", &self.exchange(&mut known, &learn).await);
            }
            let _ = timeout(BEAT, self.logouts.added.notified()).await;
        }
    }

    async fn exchange(&self, known: &mut Known, learn: impl Fn(Ended)) -> Result<()> {
        let (name, subject) = self.names.logouts();
        let config = Config {
            name,
            subjects: vec![subject.clone()],
            max_messages: MOST as i64,
            max_bytes: 16 << 20,
            max_age: LONGEST,
            num_replicas: self.copies,
            ..Config::default()
        };
        let stream = self.jetstream.get_or_create_stream(config).await?;
        let (created_ns, state) = (stream.cached_info().created.unix_timestamp_nanos(), &stream.cached_info().state);
        if created_ns != known.created_ns || state.last_sequence < known.sequence {
            // The stream was lost, and is refilled from what the replicas remember.
            self.logouts.unsent.lock().append(&mut known.ended);
            (known.created_ns, known.sequence) = (created_ns, 0);
        }
        for sequence in state.first_sequence.max(known.sequence + 1)..=state.last_sequence {
            let payload = match stream.get_raw_message(sequence).await {
                Err(error) if error.kind() == RawMessageErrorKind::NoMessageFound => Default::default(),
                message => message?.payload,
            };
            if let Ok(ended) = serde_json::from_slice(&payload) {
                learn(ended);
                add(&mut known.ended, ended);
                self.logouts.unsent.lock().remove(&ended);
            }
            known.sequence = sequence;
        }
        self.logouts.read.store(true, Ordering::Relaxed);
        let unsent = self.logouts.unsent.lock().clone();
        for ended in unsent {
            self.append(subject.clone(), serde_json::to_vec(&ended)?.into()).await?;
        }
        Ok(())
    }
}

fn add(set: &mut BTreeSet<Ended>, ended: Ended) {
    set.insert(ended);
    while set.len() > MOST || set.first().is_some_and(|(expires_ms, _)| *expires_ms <= now_ms()) {
        set.pop_first();
    }
}
