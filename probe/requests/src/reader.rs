//! Feeds one protocol the two streams of a connection: joins what segments cut, skips bodies, and finds the next
//! message after bytes were lost.

use heddle_model::report::Application;

use crate::protocol::{Context, Findings, Hole, Input, Kind, Next, Protocol, Step, WINDOW};
use crate::request::{Outcome, Request};
use crate::{SECOND, Side, Sink};

/// An answer whose end was not seen is over when the server has been silent for this long.
const SILENCE_NS: u64 = 2 * SECOND;

/// What is new in a segment.
#[derive(Clone, Copy)]
pub struct Piece<'a> {
    pub from: Side,
    pub at_ns: u64,
    /// The other side spoke last, or neither has.
    pub is_turn: bool,
    /// Bytes that were left out before `bytes`.
    pub missing: u32,
    pub bytes: &'a [u8],
    /// Bytes that were left out after `bytes`.
    pub uncopied: u32,
}

/// Why a reader is of no more use.
pub enum End {
    /// It was on trial, and the connection is not its protocol's.
    Refuted,
    /// With how many of the piece's last bytes belong to what comes next.
    Switch(usize, Next),
}

pub struct Reader {
    pub kind: &'static Kind,
    protocol: Box<dyn Protocol>,
    findings: Findings,
    streams: [Stream; 2],
    /// When the server last sent anything.
    answered_ns: u64,
    /// The server's bytes are taken for the rest of `findings.ending`, until the client speaks.
    is_coasting: bool,
    has_had_gap: bool,
}

#[derive(Default)]
struct Stream {
    /// The start of a message, which waits for the next segment.
    held: Vec<u8>,
    held_since_ns: u64,
    /// Bytes to pass over before the next step.
    skip: u64,
    /// Where the next message starts is not known.
    is_lost: bool,
}

impl Reader {
    pub fn new(kind: &'static Kind, from_start: bool) -> Self {
        let application = kind.application;
        Self {
            kind,
            protocol: (kind.new)(),
            findings: Findings { application, is_confirmed: false, ending: None, has_assumed: false, early: vec![] },
            streams: [(); 2].map(|()| Stream { is_lost: !from_start, ..Stream::default() }),
            answered_ns: 0,
            is_coasting: false,
            has_had_gap: false,
        }
    }

    pub fn application(&self) -> Option<Application> {
        self.findings.application
    }

    pub fn is_confirmed(&self) -> bool {
        self.findings.is_confirmed
    }

    pub fn confirm(&mut self) {
        self.findings.is_confirmed = true;
    }

    pub fn is_certain(&self) -> bool {
        self.protocol.is_certain()
    }

    pub fn wants_only_heads(&self) -> bool {
        !self.has_had_gap && self.protocol.wants_only_heads()
    }

    pub fn memory(&self) -> usize {
        let held: usize = self.streams.iter().map(|stream| stream.held.capacity()).sum();
        let early = self.findings.early.capacity() * size_of::<Request>();
        size_of::<Self>() + size_of_val(&*self.protocol) + self.protocol.memory() + held + early
    }

    pub fn read(&mut self, piece: Piece, sink: &mut Sink) -> Result<(), End> {
        if piece.missing > 0 {
            self.feed(Piece { bytes: &[], uncopied: piece.missing, ..piece }, sink)?;
            self.pass_over(piece.from, piece.missing, sink)?;
        }
        if self.is_coasting && (piece.from == Side::Client || piece.is_turn) {
            self.finish_answer(sink);
        }
        if piece.from == Side::Server {
            self.answered_ns = piece.at_ns;
        }
        if self.streams[piece.from as usize].is_lost && !self.find_place(piece, sink) {
            return Ok(());
        }
        self.feed(piece, sink)?;
        if piece.uncopied > 0 { self.pass_over(piece.from, piece.uncopied, sink) } else { Ok(()) }
    }

    /// Whether a lost stream can be read again from this piece on.
    fn find_place(&mut self, piece: Piece, sink: &mut Sink) -> bool {
        let is_answer = self.kind.pairs_in_order && piece.from == Side::Server;
        if (piece.is_turn || !is_answer) && (self.kind.begins)(piece.from, piece.bytes) {
            self.streams[piece.from as usize].is_lost = false;
            return true;
        }
        // Answers may be passing unread, and their requests must not look unanswered.
        if piece.from == Side::Server && !self.is_coasting {
            let mut is_awaited = false;
            self.each_pending(|request| is_awaited |= request.is_due);
            if is_awaited {
                if std::mem::take(&mut self.findings.has_assumed) {
                    sink.gap();
                }
                self.lose(Side::Server, sink);
            }
        }
        false
    }

    fn feed(&mut self, piece: Piece, sink: &mut Sink) -> Result<(), End> {
        let (from, at_ns, mut rest) = (piece.from, piece.at_ns, piece.bytes);
        loop {
            let stream = &mut self.streams[from as usize];
            let skipped = stream.skip.min(rest.len() as u64);
            (stream.skip, rest) = (stream.skip - skipped, &rest[skipped as usize..]);
            if stream.skip > 0 || stream.is_lost {
                return Ok(());
            }
            if from == Side::Server
                && let Some((request, outcome)) = self.findings.ending.take()
            {
                sink.request(&request, outcome, self.answered_ns);
            }
            let held = stream.held.len();
            if rest.is_empty() && (held == 0 || piece.uncopied == 0) {
                return Ok(());
            }
            let fresh = &rest[..rest.len().min(WINDOW - held)];
            let (bytes, began_ns) = if held == 0 {
                (fresh, at_ns)
            } else {
                stream.held.extend_from_slice(fresh);
                (&stream.held[..], stream.held_since_ns)
            };
            let is_full = bytes.len() == WINDOW;
            let input = Input { from, bytes, is_cut: is_full || piece.uncopied > 0 };
            let mut context = Context { sink, findings: &mut self.findings, from, began_ns, at_ns };
            match self.protocol.read(input, &mut context) {
                Some(Step::Took(count)) if count < held as u64 => {
                    stream.held.truncate(held);
                    stream.held.drain(..count as usize);
                }
                Some(Step::Took(count)) => {
                    stream.held.clear();
                    stream.skip = count - held as u64;
                }
                Some(Step::More) if !is_full => {
                    if held == 0 {
                        stream.held.extend_from_slice(fresh);
                        stream.held_since_ns = at_ns;
                    }
                    return Ok(());
                }
                Some(Step::Switch(count, next)) => {
                    self.finish_answer(sink);
                    return Err(End::Switch((held + rest.len()).saturating_sub(count).min(rest.len()), next));
                }
                Some(Step::More) | None => return self.gap(from, sink),
            }
        }
    }

    /// Accounts for bytes that were not copied.
    fn pass_over(&mut self, from: Side, count: u32, sink: &mut Sink) -> Result<(), End> {
        let stream = &mut self.streams[from as usize];
        if stream.is_lost {
            return Ok(());
        }
        let left = stream.skip.checked_sub(count.into());
        stream.skip = left.unwrap_or(0);
        if from == Side::Server && stream.skip == 0 {
            self.finish_answer(sink);
        }
        if left.is_some() {
            return Ok(());
        }
        match self.protocol.hole(from, self.answered_ns) {
            Hole::Gap => return self.gap(from, sink),
            Hole::Harmless => {}

            Hole::RestOf(request, outcome) => {
                self.confirm();
                (self.findings.ending, self.is_coasting) = (Some((request, outcome)), true);
            }
        }
        self.findings.has_assumed = true;
        self.streams[from as usize] = Stream { is_lost: true, ..Stream::default() };
        Ok(())
    }

    fn gap(&mut self, from: Side, sink: &mut Sink) -> Result<(), End> {
        if !self.is_confirmed() {
            return Err(End::Refuted);
        }
        sink.gap();
        (self.findings.has_assumed, self.has_had_gap) = (false, true);
        if from == Side::Server || self.kind.pairs_in_order {
            self.take_begun(u64::MAX, false, sink);
        }
        self.lose(from, sink);
        Ok(())
    }

    fn lose(&mut self, from: Side, sink: &mut Sink) {
        for side in [Side::Client, Side::Server] {
            if side == from || self.kind.pairs_in_order {
                if side == Side::Server {
                    self.finish_answer(sink);
                }
                self.forget(side);
            }
        }
    }

    fn forget(&mut self, side: Side) {
        self.protocol.forget(side);
        self.streams[side as usize] = Stream { is_lost: true, ..Stream::default() };
    }

    pub fn resume(&mut self, sink: &mut Sink) {
        self.finish_answer(sink);
        self.take_begun(u64::MAX, true, sink);
        self.each_pending(|request| sink.request(&std::mem::take(request).waiting(true), Outcome::UnknownStatus, 0));
        self.findings.has_assumed = false;
        [Side::Client, Side::Server].into_iter().for_each(|side| self.forget(side));
    }

    fn finish_answer(&mut self, sink: &mut Sink) {
        self.is_coasting = false;
        if let Some((request, outcome)) = self.findings.ending.take() {
            sink.request(&request, outcome, self.answered_ns);
        }
    }

    /// Counts the requests from before this time whose answers have begun, with a time if those are over.
    fn take_begun(&mut self, before_ns: u64, is_over: bool, sink: &mut Sink) {
        while let Some((mut request, outcome)) = self.protocol.take_begun(before_ns) {
            request.waits |= !is_over;
            sink.request(&request, outcome, self.answered_ns);
        }
    }

    fn each_pending(&mut self, mut visit: impl FnMut(&mut Request)) {
        if let Some(pending) = self.protocol.pending() {
            pending.each(&mut visit);
        }
    }

    pub fn expire(&mut self, now_ns: u64, sink: &mut Sink) {
        let overdue_ns = now_ns.saturating_sub(self.protocol.patience_ns());
        let is_silent = now_ns.saturating_sub(self.answered_ns) >= SILENCE_NS;
        if is_silent {
            self.finish_answer(sink);
        } else if let Some((request, outcome)) = self.findings.ending.take_if(|(it, _)| it.asked_ns < overdue_ns) {
            sink.request(&request.waiting(true), outcome, now_ns);
        }
        if is_silent && self.wants_only_heads() {
            self.take_begun(u64::MAX, true, sink);
        }
        self.take_begun(overdue_ns, false, sink);
        let (in_order, mut is_held_up) = (self.kind.pairs_in_order, false);
        self.each_pending(|request| {
            is_held_up |= in_order && request.waits;
            if !request.is_due || request.waits || is_held_up {
                return;
            }
            if request.asked_ns < overdue_ns {
                sink.request(request, Outcome::Unanswered, now_ns);
                request.is_due = false;
            } else if request.asked_ns + SECOND <= now_ns && sink.has_seen_all_since(request.asked_ns) {
                sink.stall(now_ns);
            }
        });
        self.protocol.pending().into_iter().for_each(|pending| pending.shrink());
        self.streams.iter_mut().filter(|it| it.held.is_empty()).for_each(|stream| stream.held = Vec::new());
    }

    pub fn close(&mut self, at_ns: u64, sink: &mut Sink) {
        self.finish_answer(sink);
        self.take_begun(u64::MAX, true, sink);
        self.each_pending(|request| {
            sink.request(request, if request.waits { Outcome::Success } else { Outcome::Unanswered }, at_ns);
        });
    }
}
