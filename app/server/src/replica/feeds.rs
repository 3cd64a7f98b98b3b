//! Each probe's place in the log, and whose snapshot this replica lacks. It does no I/O.

use bytes::Bytes;
use foldhash::HashMap;
use heddle_engine::ingest::{Assembler, Event};
use heddle_graph::roster::STALE_AFTER_MS;
use heddle_model::Received;
use heddle_model::wire::MAX_FRAME_BYTES;

use super::envelope::{Closed, Piece};

/// A replica that is killed cannot say that its probes have gone. This is as long as it would have waited itself.
const SILENCE_MS: i64 = 60_000;
/// Over a probe's longest pause before a snapshot.
const ASK_AGAIN_MS: i64 = 6_000;
/// Every replica must read each snapshot that one asks for, so they are asked for no faster than they come.
const MOST_ASKED: usize = 128;
/// A probe that cannot get a snapshot through must not keep the others off the map.
const MOST_ASKS: u32 = 5;

#[derive(Default)]
pub struct Feeds(HashMap<String, Feed>);

#[derive(Default)]
struct Feed {
    epoch: u64,
    /// Absent while the start of the epoch, or a frame since, is missing.
    assembler: Option<Assembler>,
    /// Whether the engine has the probe's report as of its latest frame.
    whole: bool,
    /// A frame's sequence number, and its pieces so far.
    pieces: (u64, Vec<u8>),
    heard_ms: i64,
    asked_ms: i64,
    /// Snapshots that were asked for, or began, since the last that came whole.
    asks: u32,
}

/// What a replica that is catching up waits for.
#[derive(Debug, Default, PartialEq)]
pub struct Awaited {
    /// Probes that report, and whose snapshot is yet to come.
    pub snapshots: usize,
    /// Probes that have not been heard since it began to wait.
    pub silent: usize,
}

impl Feeds {
    /// Gives the frame once it is complete, if it can be of use.
    pub fn gather(&mut self, piece: &Piece) -> Option<Bytes> {
        if !self.0.contains_key(&piece.probe) {
            self.0.insert(piece.probe.clone(), Feed::default());
        }
        // A probe's old connection, through another replica, can write after its new one.
        let feed = self.0.get_mut(&piece.probe).filter(|feed| piece.epoch >= feed.epoch)?;
        feed.heard_ms = feed.heard_ms.max(piece.received_ms());
        if piece.epoch > feed.epoch {
            (feed.epoch, feed.assembler, feed.whole, feed.pieces) = (piece.epoch, None, false, Default::default());
        }
        if feed.assembler.is_none() {
            feed.asks += u32::from(piece.grant.is_some());
            feed.assembler = Some(Assembler::under(piece.grant.clone()?.into()));
        }
        if !feed.whole {
            // A snapshot is on its way, and another is asked for only if it stalls.
            feed.asked_ms = feed.asked_ms.max(piece.received_ms());
        }
        if piece.offset == 0 && !piece.more {
            return Some(piece.bytes.clone());
        }
        if piece.offset == 0 {
            feed.pieces = (piece.sequence, Vec::new());
        }
        // A repeated piece is passed over. After a lost one, the next frame shows the gap.
        let (sequence, so_far) = &mut feed.pieces;
        if (*sequence, so_far.len() as u64) != (piece.sequence, piece.offset) || so_far.len() > MAX_FRAME_BYTES {
            return None;
        }
        so_far.extend(&piece.bytes);
        (!piece.more).then(|| std::mem::take(so_far).into())
    }

    /// Takes what [`Feeds::gather`] gave, decoded; `None` if it could not be.
    pub fn accept(&mut self, piece: &Piece, frame: Option<Received>) -> Option<Event> {
        let feed = self.0.get_mut(&piece.probe)?;
        let assembler = feed.assembler.as_mut()?;
        let Some(update) = frame.and_then(|frame| assembler.accept(frame, piece.arrival()).ok()) else {
            (feed.assembler, feed.whole, feed.asked_ms) = (None, false, 0);
            return None;
        };
        let update = update?;
        (feed.whole, feed.asks, feed.asked_ms) = (true, 0, 0);
        Some(Event::Update(update))
    }

    /// Gives nothing if the probe has connected anew.
    pub fn close(&mut self, Closed { probe, epoch }: Closed) -> Option<Event> {
        self.0.get(&probe).filter(|feed| feed.epoch <= epoch)?;
        self.0.remove(&probe);
        Some(Event::Disconnected { probe, epoch })
    }

    pub fn silent(&self, now_ms: i64) -> Vec<Closed> {
        let silent = self.0.iter().filter(|(_, feed)| now_ms - feed.heard_ms > SILENCE_MS);
        silent.map(|(probe, feed)| Closed { probe: probe.clone(), epoch: feed.epoch }).collect()
    }

    /// The probes to ask for a snapshot now.
    pub fn ask(&mut self, now_ms: i64) -> Vec<String> {
        let due = |feed: &Feed| now_ms - feed.asked_ms >= ASK_AGAIN_MS;
        let open = self.0.values().filter(|feed| !feed.whole && !due(feed)).count();
        let lacking = |feed: &Feed| !feed.whole && due(feed);
        let mut wanted: Vec<_> = self.0.iter_mut().filter(|(_, feed)| lacking(feed)).collect();
        wanted.sort_unstable_by_key(|(_, feed)| (feed.asks, -feed.heard_ms));
        wanted.truncate(MOST_ASKED.saturating_sub(open));
        let note = |(probe, feed): (&String, &mut Feed)| {
            (feed.asked_ms, feed.asks) = (now_ms, feed.asks + 1);
            probe.clone()
        };
        wanted.into_iter().map(note).collect()
    }

    pub fn awaited(&self, since_ms: i64, now_ms: i64) -> Awaited {
        let mut awaited = Awaited::default();
        for feed in self.0.values() {
            let coming = feed.asks < MOST_ASKS && now_ms - feed.heard_ms < STALE_AFTER_MS;
            awaited.silent += usize::from(feed.heard_ms < since_ms);
            awaited.snapshots += usize::from(!feed.whole && coming);
        }
        awaited
    }
}

#[cfg(test)]
mod tests {
    use heddle_engine::ingest::ProbeGrant;
    use heddle_model::report::Source;
    use heddle_model::{Hello, Outbox};

    use super::*;

    const NOW_MS: i64 = 1_800_000_000_000;

    fn outbox() -> Outbox {
        let outbox = Outbox::new(Hello { probe: "p".into(), cluster: "c".into(), ..Hello::default() }, || {});
        outbox.section().edit().put(Source::ok("docker", "a detail that makes the frame longer than one piece"));
        outbox
    }

    fn pieces(frames: Vec<heddle_model::Frame>) -> Vec<Piece> {
        let whole = |frame: heddle_model::Frame| Piece {
            probe: "c/p".into(),
            epoch: frame.epoch,
            sequence: frame.sequence,
            received_us: NOW_MS * 1000,
            grant: (frame.sequence == 0)
                .then(|| ProbeGrant { cluster: Some("c".into()), ..ProbeGrant::default() }.into()),
            bytes: frame.to_bytes().unwrap().into(),
            ..Piece::default()
        };
        frames.into_iter().flat_map(|frame| whole(frame).cut(16)).collect()
    }

    /// The epoch of each update, and whether it is a snapshot.
    fn read<'a>(feeds: &mut Feeds, pieces: impl IntoIterator<Item = &'a Piece>) -> Vec<(u64, bool)> {
        let mut take = |piece| {
            let frame = Received::read(&feeds.gather(piece)?).ok();
            let Event::Update(update) = feeds.accept(piece, frame)? else { return None };
            assert_eq!((&*update.hello.probe, update.arrival.received_ms), ("c/p", NOW_MS));
            Some((update.epoch, update.snapshot))
        };
        pieces.into_iter().filter_map(&mut take).collect()
    }

    #[test]
    fn pieces_that_were_published_twice_count_once() {
        let (feeds, probe) = (&mut Feeds::default(), outbox());
        let log = [pieces(probe.snapshot(0)), pieces(probe.heartbeat(0))].concat();
        assert!(log.len() > 4);
        assert_eq!(read(feeds, log.iter().flat_map(|piece| [piece, piece])), [(1, true), (1, false)]);
        assert_eq!(read(feeds, &log), []);
        assert_eq!((feeds.ask(NOW_MS).len(), feeds.awaited(NOW_MS, NOW_MS)), (0, Awaited::default()));
    }

    #[test]
    fn whichever_piece_is_lost_no_delta_follows_until_a_snapshot_has() {
        for lost in 0.. {
            let (feeds, probe) = (&mut Feeds::default(), outbox());
            let mut log = [pieces(probe.snapshot(0)), pieces(probe.heartbeat(0))].concat();
            if lost == log.len() {
                break;
            }
            log.remove(lost);
            read(feeds, &log);
            assert_eq!(read(feeds, &pieces(probe.heartbeat(0))), []);
            assert_eq!(feeds.awaited(NOW_MS, NOW_MS).snapshots, 1);
            assert_eq!([feeds.ask(NOW_MS).len(), feeds.ask(NOW_MS + 1).len()], [1, 0]);
            assert_eq!(read(feeds, &pieces(probe.snapshot(0))), [(2, true)]);
            assert_eq!(feeds.awaited(NOW_MS, NOW_MS), Awaited::default());
        }
    }

    #[test]
    fn an_old_connection_cannot_disturb_or_close_a_new_one() {
        let (feeds, probe) = (&mut Feeds::default(), outbox());
        let old = [pieces(probe.snapshot(0)), pieces(probe.heartbeat(0))].concat();
        assert_eq!(read(feeds, pieces(probe.snapshot(0)).iter().chain(&old)), [(2, true)]);
        assert!(feeds.close(Closed { probe: "c/p".into(), epoch: 1 }).is_none());
        assert_eq!(read(feeds, &pieces(probe.heartbeat(0))), [(2, false)]);
        assert_eq!(feeds.silent(NOW_MS + SILENCE_MS), []);
        assert!(feeds.silent(NOW_MS + SILENCE_MS + 1).into_iter().any(|closed| feeds.close(closed).is_some()));
    }

    #[test]
    fn snapshots_are_asked_for_a_few_at_a_time_and_not_waited_on_for_ever() {
        let feeds = &mut Feeds::default();
        let mut rounds = 0;
        loop {
            let now_ms = NOW_MS + rounds * ASK_AGAIN_MS;
            for probe in (0..2 * MOST_ASKED).map(|number| number.to_string()) {
                feeds.gather(&Piece { probe, epoch: 1, sequence: 9, received_us: now_ms * 1000, ..Piece::default() });
            }
            if feeds.awaited(NOW_MS, now_ms).snapshots == 0 {
                break;
            }
            assert_eq!([feeds.ask(now_ms).len(), feeds.ask(now_ms).len()], [MOST_ASKED, 0]);
            rounds += 1;
        }
        assert_eq!(rounds, i64::from(2 * MOST_ASKS));
    }
}
