//! Turns one connection's frames into whole, ordered updates for the engine.

mod admission;
mod grant;
mod holdings;

use std::sync::Arc;

use heddle_model::wire::Entry;
use heddle_model::{EncodedTraffic, Hello, Received, cluster_name};

pub use admission::{Admission, AdmissionQueue};
pub use grant::ProbeGrant;
use heddle_graph::roster::KnownProbe;

use holdings::Holdings;

/// One item of the report log.
#[derive(Clone, Debug)]
pub enum Event {
    Update(Update),
    /// The connection that carried this epoch has ended.
    Disconnected {
        probe: String,
        epoch: u64,
    },
    /// Entries to merge into the roster: another replica's, or those of probes that an admin has retired.
    Roster(Vec<KnownProbe>),
}

/// A whole snapshot or delta.
#[derive(Clone, Debug)]
pub struct Update {
    pub hello: Arc<Hello>,
    pub epoch: u64,
    /// Replaces all that the probe said before.
    pub snapshot: bool,
    pub sent_ms: i64,
    pub arrival: Arrival,
    pub removals: Vec<u64>,
    pub entries: Vec<Entry>,
    /// By slot. The entries have none.
    pub traffic: Vec<(u64, EncodedTraffic)>,
    /// Of a large one.
    pub admission: Option<Arc<Admission>>,
}

/// When a frame came, on the app's clock.
#[derive(Clone, Copy, Debug)]
pub struct Arrival {
    pub received_ms: i64,
    /// How long it may have lain unread before that, because the app was busy.
    pub held_ms: u32,
}

impl From<i64> for Arrival {
    /// Of a frame that was read at once.
    fn from(received_ms: i64) -> Self {
        Self { received_ms, held_ms: 0 }
    }
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refused {
    #[error("frame {got} came where frame {expected} was due")]
    Gap { expected: u64, got: u64 },
    #[error("a delta came before any snapshot")]
    NoSnapshot,
    #[error("the snapshot does not say which probe and cluster it is from")]
    Anonymous,
    #[error("the connection changed from one probe to another")]
    ChangedProbe,
    #[error("the report has more than the limit of {0} records")]
    TooManyRecords(usize),
    #[error("the report takes more than the limit of {0} MiB")]
    TooHeavy(usize),
    #[error("the probe's token speaks only for {0}")]
    Beyond(String),
    #[error(transparent)]
    ClusterName(#[from] cluster_name::Suffixed),
}

#[derive(Default)]
pub struct Assembler {
    hello: Option<Arc<Hello>>,
    epoch: u64,
    state: State,
    grant: ProbeGrant,
    holdings: Holdings,
}

#[derive(Default)]
enum State {
    #[default]
    New,
    Following {
        next: u64,
        partial: Option<Update>,
    },
    /// A resync was asked for; frames already on their way are dropped.
    Waiting,
}

impl Assembler {
    pub fn under(grant: ProbeGrant) -> Self {
        Self { grant, ..Self::default() }
    }

    pub fn is_of_cluster(&self) -> bool {
        self.hello.as_ref().is_some_and(|hello| hello.machine.is_none())
    }

    /// Whether it holds the first frames of an update.
    pub fn is_within_update(&self) -> bool {
        matches!(self.state, State::Following { partial: Some(_), .. })
    }

    /// Who reports, and the epoch and sequence number of the last frame that was taken.
    pub fn position(&self) -> Option<(&Hello, (u64, u64))> {
        let State::Following { next, .. } = self.state else { return None };
        Some((self.hello.as_deref()?, (self.epoch, next.checked_sub(1)?)))
    }

    /// Gives an update once its last frame is in. After an error, the probe must be asked to resync.
    pub fn accept(
        &mut self,
        frame: impl Into<Received>,
        arrival: impl Into<Arrival>,
    ) -> Result<Option<Update>, Refused> {
        let result = self.follow(frame.into(), arrival.into());
        if result.is_err() {
            self.state = State::Waiting;
        }
        result
    }

    pub fn closed(self) -> Option<Event> {
        Some(Event::Disconnected { probe: self.hello?.probe.clone(), epoch: self.epoch })
    }

    fn follow(&mut self, received: Received, arrival: Arrival) -> Result<Option<Update>, Refused> {
        let Received { mut frame, mut traffic, .. } = received;
        let snapshot = frame.sequence == 0 && (self.hello.is_none() || frame.epoch > self.epoch);
        if snapshot || !matches!(self.state, State::Waiting) {
            self.grant.bind(&mut frame)?;
        }
        if snapshot {
            self.holdings = Holdings::default();
            let named = |hello: &Hello| !hello.probe.is_empty() && !hello.cluster.is_empty();
            let hello = frame.hello.take().filter(named).ok_or(Refused::Anonymous)?;
            cluster_name::check(&hello.cluster)?;
            if self.hello.as_ref().is_some_and(|known| known.probe != hello.probe) {
                return Err(Refused::ChangedProbe);
            }
            (self.hello, self.epoch) = (Some(Arc::new(hello)), frame.epoch);
            self.state = State::Following { next: 0, partial: None };
        }
        let (State::Following { next, partial }, Some(hello)) = (&mut self.state, &self.hello) else {
            return if matches!(self.state, State::New) { Err(Refused::NoSnapshot) } else { Ok(None) };
        };
        if (frame.epoch, frame.sequence) < (self.epoch, *next) {
            return Ok(None);
        }
        if (frame.epoch, frame.sequence) > (self.epoch, *next) {
            return Err(Refused::Gap {
                expected: if frame.epoch == self.epoch { *next } else { 0 },
                got: frame.sequence,
            });
        }
        *next += 1;
        self.holdings.add(&frame, &traffic, hello.machine.is_none())?;
        let update = partial.get_or_insert_with(|| Update {
            hello: hello.clone(),
            epoch: frame.epoch,
            snapshot,
            sent_ms: frame.sent_ms,
            arrival,
            removals: Vec::new(),
            entries: Vec::new(),
            traffic: Vec::new(),
            admission: None,
        });
        update.removals.append(&mut frame.removals);
        update.entries.append(&mut frame.entries);
        update.traffic.append(&mut traffic);
        Ok(if frame.more { None } else { partial.take() })
    }
}

#[cfg(test)]
mod tests {
    use heddle_model::Frame;

    use super::*;

    fn frame(epoch: u64, sequence: u64, more: bool) -> Frame {
        let hello = Hello { probe: "p".into(), cluster: "c".into(), ..Hello::default() };
        let hello = (sequence == 0).then_some(hello);
        Frame { epoch, sequence, more, hello, entries: vec![Entry::default()], ..Frame::default() }
    }

    fn feed(assembler: &mut Assembler, frame: Frame) -> Result<Option<(bool, usize)>, Refused> {
        Ok(assembler.accept(frame, 0)?.map(|update| (update.snapshot, update.entries.len())))
    }

    #[test]
    fn a_snapshot_takes_effect_only_when_whole_and_repeats_are_dropped() {
        let assembler = &mut Assembler::default();
        assert_eq!(feed(assembler, frame(1, 0, true)), Ok(None));
        assert_eq!(feed(assembler, frame(1, 1, false)), Ok(Some((true, 2))));
        assert_eq!(feed(assembler, frame(1, 0, true)), Ok(None));
        assert_eq!(feed(assembler, frame(1, 1, false)), Ok(None));
        assert_eq!(feed(assembler, frame(1, 2, false)), Ok(Some((false, 1))));
    }

    #[test]
    fn a_gap_is_refused_once_and_mended_by_a_snapshot() {
        let assembler = &mut Assembler::default();
        assert_eq!(feed(assembler, frame(1, 3, false)), Err(Refused::NoSnapshot));
        assert_eq!(feed(assembler, frame(2, 0, false)), Ok(Some((true, 1))));
        assert_eq!(feed(assembler, frame(2, 2, false)), Err(Refused::Gap { expected: 1, got: 2 }));
        assert_eq!(feed(assembler, frame(2, 3, false)), Ok(None));
        assert_eq!(feed(assembler, frame(3, 0, false)), Ok(Some((true, 1))));
    }
}
