//! Each flow's figures since they were last taken, and the caps on them that hold for the whole host.

use std::io::Write;
use std::sync::Arc;

use heddle_model::report::{Application, Breakdown, Classification, Counts, Encryption, Histogram, Operation};

use crate::names::{Dialect, Name, Names, Writer};
use crate::request::{Code, Outcome, Request};

/// The most named rows of all flows between two takes.
const MAX_ROWS: usize = 2048;
/// The most of one flow. More than are reported, since some become one when their names are folded.
const MAX_ROWS_OF_FLOW: usize = 128;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Detail {
    Routes,
    /// No operation has a name.
    Totals,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TallyId(u32);

/// One flow's news.
pub struct Taken {
    pub counts: Counts,
    pub breakdown: Option<Breakdown>,
    pub classification: Classification,
    /// When the last of it happened.
    pub last_ns: u64,
}

pub struct Tallies {
    detail: Detail,
    tallies: Vec<Tally>,
    /// The places in `tallies` that were released.
    free: Vec<TallyId>,
    names: Names,
    named_rows: usize,
}

#[derive(Default)]
struct Tally {
    server: u64,
    last_ns: u64,
    applications: u32,
    encryptions: u32,
    /// Boxed, so that a flow with nothing to count stays small.
    figures: Option<Box<Figures>>,
}

#[derive(Default)]
struct Figures {
    counts: Counts,
    rows: Vec<(Name, Operation)>,
    turns: Histogram,
    server_name: String,
}

/// Where the conversations of one flow write.
pub struct Sink<'a> {
    tally: &'a mut Tally,
    names: Option<&'a mut Names>,
    named_rows: &'a mut usize,
    weight: u64,
    dropped_ns: u64,
}

impl Tallies {
    pub fn new(detail: Detail) -> Self {
        Self { detail, tallies: Vec::new(), free: Vec::new(), names: Names::default(), named_rows: 0 }
    }

    /// `server` is a hash of the dialled address and port. What is learned of its routes outlives the tally.
    pub fn open(&mut self, server: u64) -> TallyId {
        let id = self.free.pop().unwrap_or_else(|| {
            self.tallies.push(Tally::default());
            TallyId(self.tallies.len() as u32 - 1)
        });
        self.tallies[id.0 as usize] = Tally { server, ..Tally::default() };
        id
    }

    /// Drops what was not taken. The ID may be given out again.
    pub fn release(&mut self, id: TallyId) {
        self.tallies[id.0 as usize] = Tally::default();
        self.free.push(id);
    }

    /// With a weight above 1, each request stands for that many and counts as sampled.
    pub fn sink(&mut self, id: TallyId, weight: u32) -> Sink<'_> {
        Sink {
            tally: &mut self.tallies[id.0 as usize],
            names: (self.detail == Detail::Routes).then_some(&mut self.names),
            named_rows: &mut self.named_rows,
            weight: weight.max(1).into(),
            dropped_ns: 0,
        }
    }

    /// Hands over each tally that has news, and starts it afresh.
    pub fn take(&mut self, now_ns: u64, mut each: impl FnMut(TallyId, Taken)) {
        for (index, tally) in self.tallies.iter_mut().enumerate() {
            if tally.applications == 0 && tally.figures.is_none() {
                continue;
            }
            let Tally { server, last_ns, applications, encryptions, figures } =
                std::mem::replace(tally, Tally { server: tally.server, ..Tally::default() });
            let Figures { counts, mut rows, turns, server_name } = figures.map(|it| *it).unwrap_or_default();
            let mut breakdown = Breakdown { operations: Vec::new(), turns };
            // The busiest come first, and so keep their names.
            rows.sort_by_key(|(_, row)| std::cmp::Reverse(row.count));
            for (name, row) in &rows {
                let found =
                    row.count - row.statuses.iter().filter(|it| it.code == "404").map(|it| it.count).sum::<u64>();
                breakdown.row(self.names.publish(name, server, found)).add(row);
            }
            let breakdown = (!rows.is_empty() || !breakdown.turns.is_empty()).then_some(breakdown);
            let classification = Classification { applications, encryptions, server_name };
            let last_ns = if last_ns == 0 { now_ns } else { last_ns };
            each(TallyId(index as u32), Taken { counts, breakdown, classification, last_ns });
        }
        self.named_rows = 0;
        self.names.end_round();
    }

    /// Heap bytes, roughly, of all that is kept between takes.
    pub fn memory(&self) -> usize {
        let figures = self.tallies.iter().flat_map(|tally| &tally.figures);
        let rows: usize = figures.map(|it| size_of::<Figures>() + size_of_val(&it.rows[..])).sum();
        self.tallies.capacity() * size_of::<Tally>() + rows + self.names.memory()
    }
}

impl Sink<'_> {
    /// A segment was dropped at this time, and may have been this conversation's. So silence proves nothing about what
    /// began before.
    pub fn after_drop(self, dropped_ns: u64) -> Self {
        Self { dropped_ns, ..self }
    }

    pub(crate) fn has_seen_all_since(&self, since_ns: u64) -> bool {
        self.dropped_ns <= since_ns
    }

    /// Counts a loss of place in a connection, after which requests may be missing.
    pub fn gap(&mut self) {
        self.figures().counts.gaps += 1;
    }

    pub(crate) fn stall(&mut self, now_ns: u64) {
        self.touch(now_ns);
        self.figures().counts.stalls += 1;
    }

    pub(crate) fn short_login(&mut self) {
        self.figures().counts.short_logins += self.weight;
    }

    fn figures(&mut self) -> &mut Figures {
        self.tally.figures.get_or_insert_default()
    }

    pub(crate) fn touch(&mut self, at_ns: u64) {
        self.tally.last_ns = self.tally.last_ns.max(at_ns);
    }

    pub(crate) fn classify(&mut self, application: Application, encryption: Encryption) {
        self.tally.applications |= 1 << application as u32;
        self.tally.encryptions |= 1 << encryption as u32;
    }

    pub(crate) fn name_server(&mut self, name: &str) {
        if !name.is_empty() {
            let known = &mut self.figures().server_name;
            if known.is_empty() || name < known.as_str() {
                name.clone_into(known);
            }
        }
    }

    pub(crate) fn name(&mut self, write: impl FnOnce(&mut Writer)) -> Name {
        self.names.as_mut().map(|names| names.make(self.tally.server, write)).unwrap_or_default()
    }

    pub(crate) fn statement(&mut self, text: &[u8], is_whole: bool, dialect: Dialect) -> Name {
        self.names.as_mut().map(|names| names.statement(self.tally.server, text, is_whole, dialect)).unwrap_or_default()
    }

    pub(crate) fn topic(&self, id: u128) -> Option<Arc<[u8]>> {
        self.names.as_ref()?.topics.get(&id).cloned()
    }

    pub(crate) fn learn_topic(&mut self, id: u128, name: &[u8]) {
        if let Some(names) = &mut self.names {
            names.learn_topic(id, name);
        }
    }

    pub(crate) fn request(&mut self, request: &Request, outcome: Outcome, answered_ns: u64) {
        if !request.is_due {
            return;
        }
        let (weight, is_proven) = (self.weight, self.has_seen_all_since(request.asked_ns));
        let (counts, row) = self.count(&request.name);
        counts.requests += weight;
        match outcome {
            Outcome::Success => {}
            Outcome::Status(code) => add_status(row, code, false, weight),
            Outcome::Error(code) => {
                counts.request_errors += weight;
                add_status(row, code, true, weight);
            }
            Outcome::UnknownStatus => counts.unknown_status += weight,
            Outcome::Unanswered if !is_proven => counts.unknown_status += weight,
            Outcome::Unanswered => {
                counts.unanswered += weight;
                row.unanswered += weight;
            }
        }
        if outcome != Outcome::Unanswered && !request.waits {
            row.times.record(answered_ns.saturating_sub(request.asked_ns), weight);
        }
    }

    pub(crate) fn message(&mut self, name: &Name) {
        let weight = self.weight;
        self.count(name).0.messages += weight;
    }

    pub(crate) fn turn(&mut self, asked_ns: u64, answered_ns: u64) {
        let weight = self.weight;
        self.figures().turns.record(answered_ns.saturating_sub(asked_ns), weight);
    }

    /// Counts a request or a message in its row, or where that finds no room in the row without a name.
    fn count(&mut self, name: &Name) -> (&mut Counts, &mut Operation) {
        let Figures { counts, rows, .. } = &mut **self.tally.figures.get_or_insert_default();
        let find = |name: &Name| rows.iter().position(|(known, _)| known.is(name));
        let (unnamed, has_room) = (Name::default(), rows.len() < MAX_ROWS_OF_FLOW && *self.named_rows < MAX_ROWS);
        let (name, place) = match find(name) {
            None if !has_room => (&unnamed, find(&unnamed)),
            place => (name, place),
        };
        let at = place.unwrap_or_else(|| {
            *self.named_rows += usize::from(!name.is(&unnamed));
            rows.reserve_exact(rows.len().clamp(1, 8) * usize::from(rows.len() == rows.capacity()));
            rows.push((name.clone(), Operation::default()));
            rows.len() - 1
        });
        rows[at].1.count += self.weight;
        if self.weight > 1 {
            counts.sampled += self.weight;
        }
        (counts, &mut rows[at].1)
    }
}

fn add_status(row: &mut Operation, code: Code, is_error: bool, count: u64) {
    let mut digits = std::io::Cursor::new([0; 11]);
    let text = match &code {
        Code::Word(word) => word.as_bytes(),
        Code::SqlState(state) => state,
        Code::Number(number) => {
            write!(digits, "{number}").expect("any i32 fits");
            &digits.get_ref()[..digits.position() as usize]
        }
    };
    row.add_status(str::from_utf8(text).unwrap_or_default(), is_error, count);
}
