//! The map at any past moment, and its traffic over any window.
//!
//! History stores the graph, not the reports, so a later release that joins reports differently still shows what
//! was shown then. A [`Recorder`] writes what changed from one snapshot to the next as a *tick*. Traffic is kept apart
//! from that, as what each edge gained in each *step* of time, so a window is a plain sum. A [`Store`] holds
//! *segments* of up to an hour, reads any selection of them back into an ordinary snapshot, and rewrites old ones in
//! less room. A [`Mirror`] keeps a store and a [`Bucket`] alike.
//!
//! This crate knows nothing of probes, nor of who may see what.

mod block;
mod bucket;
mod codec;
mod format;
mod index;
mod merge;
mod migrate;
mod mirror;
mod namespace_changes;
mod part;
mod read;
mod record;
mod request_table;
mod segment;
mod store;
mod table;
#[cfg(test)]
mod tests;
mod timeline;

use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use tokio::sync::watch;

pub use bucket::Bucket;
pub use bucket::BucketUrl;
pub use mirror::Mirror;
pub use read::Error;
pub use record::Recorder;
pub use store::{Retention, Store};

use heddle_graph::Snapshot;

const TICK: Duration = Duration::from_secs(1);
/// With the time that a tick takes, this keeps a crash from losing more than 5 s.
const LONGEST_REST: Duration = Duration::from_secs(2);

/// Work on a thread of its own, so that a slow disk never holds up the live map.
pub struct Worker {
    stop: mpsc::Sender<()>,
    thread: JoinHandle<()>,
}

impl Worker {
    /// `turn` does some work, and says how long to rest.
    fn spawn<T: FnMut() -> Duration>(name: &str, start: impl FnOnce() -> T + Send + 'static) -> std::io::Result<Self> {
        let (stop, stopped) = mpsc::channel();
        let work = move || {
            let mut turn = start();
            while stopped.recv_timeout(turn()) == Err(mpsc::RecvTimeoutError::Timeout) {}
        };
        Ok(Self { stop, thread: std::thread::Builder::new().name(name.into()).spawn(work)? })
    }

    /// Blocks until its turn is over. A recorder then seals its segment.
    pub fn stop(self) {
        drop(self.stop);
        let _ = self.thread.join();
    }
}

pub fn spawn_recorder(store: Arc<Store>, snapshots: watch::Receiver<Arc<Snapshot>>) -> std::io::Result<Worker> {
    Worker::spawn("history", move || {
        let mut recorder = Recorder::new(store, heddle_model::now_ms());
        move || {
            let started = Instant::now();
            recorder.record_live(&|| snapshots.borrow().clone());
            // A large map is recorded less often, to hold this to about a tenth of a core.
            (started.elapsed() * 10).clamp(TICK, LONGEST_REST)
        }
    })
}

/// Keeps the store within its limits. It can be cut off at any moment, so nothing need wait for it to stop.
pub fn spawn_upkeep(store: Arc<Store>) -> std::io::Result<Worker> {
    Worker::spawn("upkeep", move || {
        yield_to_live_map();
        move || {
            let started = Instant::now();
            // What fails, as on a full disk, is tried again less often the longer it took.
            if store.tend(heddle_model::now_ms()) { Duration::ZERO } else { TICK.max(started.elapsed() * 20) }
        }
    })
}

/// Has the calling thread give way to the live map. It cannot be undone.
pub fn yield_to_live_map() {
    // Elsewhere a priority is the whole process's.
    #[cfg(target_os = "linux")]
    let _ = rustix::process::setpriority_process(Some(rustix::thread::gettid()), 10);
}
