//! One connection: puts its segments in order, finds its protocol, and hands them to a reader or times its turns.

use heddle_model::report::{Application, Encryption};

use crate::protocol::Next;
use crate::protocols::dns::Datagrams;
use crate::protocols::{self, tls};
use crate::reader::{End, Piece, Reader};
use crate::turns::Turns;
use crate::{SECOND, Sink, Turn};

/// No segment is sent again from further back than this. One that seems to be is far ahead instead.
const MAX_REWIND: u32 = 1 << 26;
/// A protocol that is not found within so many of the server's turns is unknown.
const TRIAL_TURNS: u16 = 8;
/// The same in segments: while none looks like a protocol, and in all.
const TRIAL_STRAY_SEGMENTS: u16 = 64;
const TRIAL_SEGMENTS: u16 = u16::MAX;
/// The most that a database's login takes, as with SCRAM. A client that is let in has a query and a goodbye too.
const LOGIN_TURNS: u8 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Client,
    Server,
}

#[derive(Clone, Copy)]
pub struct Segment<'a> {
    pub from: Side,
    pub at_ns: u64,
    /// TCP's, or 0 for a datagram.
    pub sequence: u32,
    /// Of the whole payload.
    pub length: u32,
    /// The prefix of the payload that was copied. It may be shorter than `length`, or empty.
    pub bytes: &'a [u8],
}

/// What a conversation has a use for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wanted {
    Bytes,
    /// Only the first bytes after each change of direction.
    Heads,
    Turns,
    Nothing,
}

/// One TCP connection or UDP exchange.
pub struct Conversation {
    state: State,
    /// For each side, the sequence number that should come next.
    expected: [Option<u32>; 2],
    last_from: Option<Side>,
    /// What it was found to speak.
    known: Option<(Application, Encryption)>,
    /// The application that switched to TLS midway.
    wrapped: Option<Application>,
    /// Sampling has left some of it out.
    has_holes: bool,
    /// When its first segment was seen, or 0.
    began_ns: u64,
    server_name: String,
    turns: Turns,
}

enum State {
    Trial(Trial),
    Reading(Box<Reader>),
    /// Only turns can be timed. Where the protocol is unknown, a new trial may yet find it.
    Unreadable,
    Datagrams(Datagrams),
}

/// The search for a connection's protocol.
#[derive(Default)]
struct Trial {
    /// Boxed, since the one that wins moves on in its box.
    #[expect(clippy::vec_box)]
    candidates: Vec<Box<Reader>>,
    from_start: bool,
    /// An earlier trial found nothing.
    is_retry: bool,
    began_ns: u64,
    segments: u16,
    stray_segments: u16,
    turns: u16,
}

impl Conversation {
    /// `from_start` is false for a connection whose first bytes were not seen.
    pub fn tcp(from_start: bool) -> Self {
        Self::new(State::Trial(Trial { from_start, ..Trial::default() }))
    }

    /// An exchange of DNS messages, one in each segment.
    pub fn udp() -> Self {
        Self::new(State::Datagrams(Datagrams::default()))
    }

    fn new(state: State) -> Self {
        let (expected, server_name) = ([None; 2], String::new());
        let (last_from, known, wrapped, turns) = Default::default();
        Self { state, expected, last_from, known, wrapped, has_holes: false, began_ns: 0, server_name, turns }
    }

    pub fn read(&mut self, segment: Segment, sink: &mut Sink) {
        sink.touch(segment.at_ns);
        if self.began_ns == 0 {
            self.began_ns = segment.at_ns;
        }
        if let State::Datagrams(datagrams) = &mut self.state {
            if datagrams.read(segment, sink) {
                self.known = Some((Application::Dns, Encryption::None));
            }
        } else {
            let mut next = self.place(segment);
            while let Some(piece) = next {
                next = self.read_piece(piece, sink);
            }
        }
        if let Some((application, encryption)) = self.known {
            sink.classify(application, encryption);
        }
    }

    /// What of a segment has not been seen before.
    fn place<'a>(&mut self, segment: Segment<'a>) -> Option<Piece<'a>> {
        let Segment { from, at_ns, sequence, length, bytes } = segment;
        let expected = &mut self.expected[from as usize];
        let ahead = expected.map_or(0, |expected| sequence.wrapping_sub(expected));
        let (missing, repeated) =
            if ahead.wrapping_neg() <= MAX_REWIND { (0, ahead.wrapping_neg()) } else { (ahead, 0) };
        if repeated >= length {
            return None;
        }
        *expected = Some(sequence.wrapping_add(length));
        let bytes = bytes.get(repeated as usize..bytes.len().min(length as usize)).unwrap_or_default();
        let is_turn = self.last_from.replace(from) != Some(from);
        Some(Piece { from, at_ns, is_turn, missing, bytes, uncopied: length - repeated - bytes.len() as u32 })
    }

    /// Gives back the end of the piece if that belongs to another protocol.
    fn read_piece<'a>(&mut self, piece: Piece<'a>, sink: &mut Sink) -> Option<Piece<'a>> {
        let (reader, result) = match &mut self.state {
            State::Reading(reader) => {
                let result = reader.read(piece, sink);
                self.known = reader.application().map(|it| (it, Encryption::None));
                (None, result)
            }
            State::Trial(trial) => {
                let (is_first, is_retry) = (trial.from_start && trial.segments == 0, trial.is_retry);
                let Some((reader, result)) = trial.read(piece, sink) else {
                    let is_over = trial.is_over();
                    if is_first && piece.from == Side::Server && self.known.is_none() {
                        self.turns.rule_out();
                    }
                    if is_over {
                        self.state = State::Unreadable;
                        self.turns.count_undecided(sink);
                    }
                    self.turns.watch(piece, is_over || is_retry, sink);
                    return None;
                };
                (Some(reader), result)
            }
            State::Unreadable | State::Datagrams(_) => {
                self.turns.watch(piece, true, sink);
                return None;
            }
        };
        if let Some(reader) = reader {
            self.turns = Turns::default();
            if reader.is_confirmed() {
                self.known = reader.application().map(|it| (it, Encryption::None));
            }
            self.state = State::Reading(reader);
        }
        let Err(End::Switch(left, next)) = result else { return None };
        self.switch(next, sink);
        let bytes = &piece.bytes[piece.bytes.len() - left..];
        (left > 0).then_some(Piece { missing: 0, bytes, ..piece })
    }

    fn switch(&mut self, next: Next, sink: &mut Sink) {
        let application = self.known.map(|(application, _)| application);
        self.state = match next {
            Next::Protocol(kind) => {
                let mut reader = Box::new(Reader::new(kind, true));
                reader.confirm();
                State::Reading(reader)
            }
            Next::Anything => {
                self.classify(sink);
                self.known = None;
                State::Trial(Trial { from_start: true, ..Trial::default() })
            }
            Next::Handshake => {
                // The version is still to come, and the connection is not to be reported as read in the clear.
                self.known = None;
                self.wrapped = application;
                let candidates = vec![Box::new(Reader::new(&tls::KIND, true))];
                State::Trial(Trial { candidates, from_start: true, segments: 1, ..Trial::default() })
            }
            Next::Encrypted { encryption, server_name, is_multiplexed } => {
                self.known = Some((self.wrapped.unwrap_or(Application::Tls), encryption));
                (self.server_name, self.turns) = (server_name, Turns::encrypted(encryption));
                if is_multiplexed {
                    self.turns.rule_out();
                }
                self.classify(sink);
                State::Unreadable
            }
            Next::Turns => State::Unreadable,
            Next::Nothing => {
                self.turns.rule_out();
                State::Unreadable
            }
        };
    }

    fn classify(&mut self, sink: &mut Sink) {
        // A connection that agreed on TLS is encrypted, even if its handshake could not be read.
        if let (None, Some(application), State::Unreadable) = (self.known, self.wrapped, &self.state) {
            self.known = Some((application, Encryption::Tls));
        }
        if let Some((application, encryption)) = self.known {
            sink.classify(application, encryption);
            sink.name_server(&self.server_name);
        }
    }

    pub fn turn(&mut self, turn: Turn, sink: &mut Sink) {
        if matches!(self.state, State::Unreadable | State::Trial(Trial { is_retry: true, .. })) {
            sink.touch(turn.answered_ns);
            self.turns.reported(turn, sink);
            self.classify(sink);
        }
    }

    /// Bytes were left out on purpose. Counts what is pending, with an unknown status and no time, and looks for the
    /// start of the next message.
    pub fn resume(&mut self, sink: &mut Sink) {
        (self.expected, self.last_from, self.has_holes) = ([None; 2], None, true);
        self.turns.resume();
        let is_unknown = self.is_unknown();
        match &mut self.state {
            State::Trial(trial) => *trial = Trial { is_retry: trial.is_retry, ..Trial::default() },
            State::Reading(reader) => reader.resume(sink),
            State::Unreadable if is_unknown => self.state = State::Trial(Trial { is_retry: true, ..Trial::default() }),
            State::Unreadable => {}
            State::Datagrams(datagrams) => datagrams.resume(sink),
        }
    }

    /// Counts the requests that have waited too long, and says again what the connection speaks.
    pub fn expire(&mut self, now_ns: u64, sink: &mut Sink) {
        self.accept_certain(now_ns.saturating_sub(2 * SECOND));
        match &mut self.state {
            State::Trial(_) => {}
            State::Reading(reader) => reader.expire(now_ns, sink),
            State::Unreadable => self.turns.expire(now_ns, sink),
            State::Datagrams(datagrams) => datagrams.expire(now_ns, sink),
        }
        self.classify(sink);
    }

    pub fn close(mut self, at_ns: u64, sink: &mut Sink) {
        self.accept_certain(u64::MAX);
        match &mut self.state {
            State::Trial(_) => self.turns.count_undecided(sink),
            State::Reading(reader) => reader.close(at_ns, sink),
            State::Unreadable => self.turns.close(at_ns, sink),
            State::Datagrams(datagrams) => datagrams.expire(u64::MAX, sink),
        }
        let is_database = matches!(self.wrapped, Some(Application::Postgres | Application::Mysql));
        let is_whole = !self.has_holes && sink.has_seen_all_since(self.began_ns);
        if is_database && is_whole && self.turns.asked() <= LOGIN_TURNS {
            sink.short_login();
        }
        sink.touch(at_ns);
        self.classify(sink);
    }

    /// Ends a trial that began before this time, if the client's bytes alone prove a protocol.
    fn accept_certain(&mut self, before_ns: u64) {
        if let State::Trial(trial) = &mut self.state
            && trial.began_ns < before_ns
            && let Some(at) = trial.candidates.iter().position(|reader| reader.is_certain())
        {
            let mut reader = trial.candidates.swap_remove(at);
            reader.confirm();
            self.known = reader.application().map(|it| (it, Encryption::None));
            self.state = State::Reading(reader);
        }
    }

    pub fn wanted(&self) -> Wanted {
        match &self.state {
            State::Unreadable => self.turns.wanted(),
            State::Reading(reader) if reader.wants_only_heads() => Wanted::Heads,
            _ => Wanted::Bytes,
        }
    }

    /// Whether its protocol was not found, so that a new try is worth while: `resume`, then `read`.
    pub fn is_unknown(&self) -> bool {
        matches!(self.state, State::Unreadable) && self.known.is_none() && self.wrapped.is_none()
    }

    /// Heap bytes.
    pub fn memory(&self) -> usize {
        self.server_name.capacity()
            + match &self.state {
                State::Trial(trial) => trial.candidates.iter().map(|reader| reader.memory()).sum(),
                State::Reading(reader) => reader.memory(),
                State::Unreadable => 0,
                State::Datagrams(datagrams) => datagrams.memory(),
            }
    }
}

impl Trial {
    /// Gives the reader that has won, if one has, with what it made of the piece.
    fn read(&mut self, piece: Piece, sink: &mut Sink) -> Option<(Box<Reader>, Result<(), End>)> {
        if self.segments == 0 || !self.from_start && (piece.is_turn || self.candidates.is_empty()) {
            if self.candidates.is_empty() {
                self.began_ns = piece.at_ns;
            }
            for kind in protocols::candidates(piece.from, piece.bytes, self.from_start) {
                if !self.candidates.iter().any(|reader| std::ptr::eq(reader.kind, kind)) {
                    self.candidates.push(Box::new(Reader::new(kind, self.from_start)));
                }
            }
        }
        let mut at = 0;
        while let Some(reader) = self.candidates.get_mut(at) {
            match reader.read(piece, sink) {
                Err(End::Refuted) => drop(self.candidates.remove(at)),
                Ok(()) if !reader.is_confirmed() => at += 1,
                result => return Some((self.candidates.swap_remove(at), result)),
            }
        }
        self.segments += 1;
        self.stray_segments += u16::from(self.candidates.is_empty());
        self.turns += u16::from(piece.is_turn && piece.from == Side::Server);
        None
    }

    fn is_over(&self) -> bool {
        self.from_start && self.candidates.is_empty()
            || self.turns >= TRIAL_TURNS
            || self.stray_segments >= TRIAL_STRAY_SEGMENTS
            || self.segments == TRIAL_SEGMENTS
    }
}
