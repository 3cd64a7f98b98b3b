//! The connections that are open now. Each is here once, whichever methods have seen it, so that it is
//! counted once.

use foldhash::HashMap;
use heddle_model::report::{Flow, WINDOW_MS, window_start};
use heddle_requests::Wanted;

use crate::ebpf::event::raw::{self, DNS_IDLE_SECONDS, DNS_PORT, IDLE_SECONDS};
use crate::ledger::{Account, Ledger};
use crate::requests::Reading;
use crate::slices::Outcome;
use crate::socket::{NamespaceId, SocketId, Totals};

pub const MAX_CONNECTIONS: usize = 114_000;

#[derive(Default)]
pub struct Connections {
    pub table: HashMap<SocketId, Connection>,
    pub ledger: Ledger,
}

pub struct Connection {
    /// Absent if the ledger had no room.
    account: Option<Account>,
    inbound: bool,
    pub since_ms: i64,
    /// Whether a slice in the window counts it.
    pub counted: bool,
    /// Whether it shows as open.
    held: bool,
    /// How long its SYN had gone unanswered when it was counted as timed out, or 0.
    overdue_ms: u32,
    totals: Totals,
    pub life: Liveness,
    /// Absent until the kernel has reported some of its data.
    reading: Option<Box<Reading>>,
}

/// How we learn that a connection has ended.
#[derive(Clone, Copy, PartialEq)]
pub enum Liveness {
    /// Its SYN is unanswered so far. An event will tell.
    Connecting,
    /// By an event, or by its absence from the socket table. It is `read` once the table has given its figures.
    Socket { seen_ms: i64, missed: u8, read: bool },
    /// By silence. A `busy` exchange's figures must be fetched.
    Datagrams { began_ns: u64, last_ms: i64, busy: bool },
    /// By asking the conntrack of `namespace`.
    Conntrack { namespace: NamespaceId, ask_ms: i64 },
}

/// How long a UDP socket and its peer may be silent and still be one exchange.
pub fn idle_ms(socket: SocketId) -> i64 {
    let is_dns = [socket.tuple.from.port, socket.tuple.to.port].contains(&DNS_PORT);
    1000 * if is_dns { DNS_IDLE_SECONDS } else { IDLE_SECONDS } as i64
}

impl Connection {
    pub fn new(account: Option<Account>, inbound: bool, since_ms: i64, life: Liveness) -> Self {
        let (counted, held, overdue_ms, totals, reading) = Default::default();
        Self { account, inbound, since_ms, counted, held, overdue_ms, totals, life, reading }
    }

    /// For a connection older than the probe, whose earlier bytes belong to no known time.
    pub fn starting_from(self, totals: Totals) -> Self {
        Self { totals, ..self }
    }

    pub fn count(&mut self, ledger: &mut Ledger, at_ms: i64, outcome: Outcome) {
        (self.since_ms, self.counted) = (at_ms, true);
        self.account.iter().for_each(|account| ledger.count(account, at_ms, outcome));
    }

    /// Counts a connect as timed out, once. The client may still be waiting.
    pub fn time_out(&mut self, ledger: &mut Ledger, at_ms: i64) {
        if self.overdue_ms == 0 {
            self.overdue_ms = u32::try_from(at_ms - self.since_ms).unwrap_or(0).max(1);
            self.account.iter().for_each(|account| ledger.count(account, at_ms, Outcome::TimedOut));
        }
    }

    /// Takes back its timeout, since an answer has come after all.
    pub fn note_answer(&mut self, ledger: &mut Ledger) {
        let overdue_ms = std::mem::take(&mut self.overdue_ms);
        if let Some(account) = self.account.as_ref().filter(|_| overdue_ms > 0) {
            ledger.uncount(account, self.since_ms + i64::from(overdue_ms), Outcome::TimedOut);
        }
    }

    pub fn hold(&mut self, ledger: &mut Ledger) {
        if !std::mem::replace(&mut self.held, true) {
            self.account.iter().for_each(|account| ledger.hold(account, self.since_ms, self.counted));
        }
    }

    pub fn measure(&mut self, ledger: &mut Ledger, at_ms: i64, now: Totals) {
        let known = &mut self.totals;
        let (sent, received) = (now.sent.saturating_sub(known.sent), now.received.saturating_sub(known.received));
        let retransmits = now.retransmits.saturating_sub(known.retransmits);
        if (sent, received, retransmits, now.rtt_us) == (0, 0, 0, known.rtt_us) {
            return;
        }
        known.sent += sent;
        known.received += received;
        known.retransmits += retransmits;
        known.rtt_us = now.rtt_us;
        let (sent, received) = if self.inbound { (received, sent) } else { (sent, received) };
        let more = Totals { sent, received, retransmits, rtt_us: now.rtt_us };
        self.account.iter().for_each(|account| ledger.transfer(account, self.within_life(at_ms), more));
    }

    /// A step reads the clock first, so on a busy host it can meet a connection that is younger than its own time.
    fn within_life(&self, at_ms: i64) -> i64 {
        if self.since_ms.abs_diff(at_ms) < WINDOW_MS as u64 { at_ms.max(self.since_ms) } else { at_ms }
    }

    /// Ends it and takes back its count, since better evidence is about to replace it.
    pub fn retract(self, ledger: &mut Ledger) {
        if let Some(account) = &self.account {
            ledger.uncount(account, if self.counted { self.since_ms } else { i64::MIN }, Outcome::Opened);
        }
        self.release(ledger);
    }

    pub fn flow(&self) -> Option<Flow> {
        self.account.as_ref()?.flow()
    }

    /// Moves it, with its count, to the flow that later evidence shows it to belong to.
    pub fn move_to(&mut self, ledger: &mut Ledger, flow: Flow) {
        let moved = Self { account: ledger.account(flow), held: false, reading: self.reading.take(), ..*self };
        let (was_held, since_ms) = (self.held, self.since_ms);
        std::mem::replace(self, moved).retract(ledger);
        if self.counted {
            self.count(ledger, since_ms, Outcome::Opened);
        }
        if was_held {
            self.hold(ledger);
        }
    }

    /// Takes in a record of its data. Says whether [`Self::take_order`] has become due.
    pub fn read(&mut self, ledger: &mut Ledger, head: &raw::Segment, tail: &[u8]) -> bool {
        let (Some(account), Some(books)) = (&self.account, &mut ledger.requests) else { return false };
        let before = self.reading.as_ref().map_or(0, |reading| reading.memory());
        let reading = self.reading.get_or_insert_with(|| Box::new(Reading::new(head)));
        let is_due = reading.read(head, tail, self.inbound, &mut books.sink(account, head.group, head.weight));
        let after = reading.memory();
        books.memory = (books.memory + after).saturating_sub(before);
        if after > before && books.is_full() {
            (books.memory, self.reading) = (books.memory.saturating_sub(after), None);
            books.sink(account, head.group, 1).gap();
        }
        is_due
    }

    /// Once in a sweep. Says whether [`Self::take_order`] has become due.
    pub fn review_reading(&mut self, ledger: &mut Ledger, now_ns: u64) -> bool {
        let (Some(reading), Some(account), Some(books)) = (&mut self.reading, &self.account, &mut ledger.requests)
        else {
            return false;
        };
        let is_due = reading.review(now_ns, &mut books.sink(account, reading.group, reading.weight));
        books.memory += reading.memory();
        is_due
    }

    /// What the kernel is to report of it from now on.
    pub fn take_order(&mut self) -> Option<Wanted> {
        self.reading.as_mut().map(|reading| reading.take_order())
    }

    pub fn end(&mut self, ledger: &mut Ledger, at_ms: i64) {
        if let (Some(reading), Some(account), Some(books)) = (self.reading.take(), &self.account, &mut ledger.requests)
        {
            books.memory = books.memory.saturating_sub(reading.memory());
            let (at_ns, mut sink) =
                (books.clock.since_boot_ns(at_ms), books.sink(account, reading.group, reading.weight));
            reading.close(at_ns, &mut sink);
        }
        let at_ms = self.within_life(at_ms);
        self.account.iter().filter(|_| self.held || self.counted).for_each(|account| ledger.close(account, at_ms));
        self.release(ledger);
    }

    fn release(&self, ledger: &mut Ledger) {
        self.account.iter().filter(|_| self.held).for_each(|account| ledger.release(account, self.counted));
    }
}

impl Connections {
    pub fn is_full(&self) -> bool {
        self.table.len() >= MAX_CONNECTIONS
    }

    /// Follows a connection, in place of any earlier one between the same ports.
    pub fn insert(&mut self, socket: SocketId, connection: Connection) {
        let at_ms = connection.since_ms;
        let ended = if self.is_full() && !self.table.contains_key(&socket) {
            self.ledger.overflowed += 1;
            Some(connection)
        } else {
            self.table.insert(socket, connection)
        };
        ended.into_iter().for_each(|mut ended| ended.end(&mut self.ledger, at_ms));
    }

    /// Ends the connections that are not `alive`, and moves the window.
    pub fn expire(&mut self, now_ms: i64, mut alive: impl FnMut(SocketId, &mut Connection, &mut Ledger) -> bool) {
        let window_start_ms = window_start(now_ms);
        self.table.retain(|socket, connection| {
            if !alive(*socket, connection, &mut self.ledger) {
                // What ends by silence or by a lookup is dated by its last sign of life, so that it keeps no flow listed.
                let last_ms = match connection.life {
                    Liveness::Datagrams { last_ms, .. } => last_ms,
                    _ if connection.held => now_ms,
                    _ => connection.since_ms,
                };
                connection.end(&mut self.ledger, last_ms);
                return false;
            }
            if connection.since_ms < window_start_ms && std::mem::take(&mut connection.counted) && connection.held {
                connection.account.iter().for_each(|account| self.ledger.age(account));
            }
            true
        });
        self.table.shrink_to(2 * self.table.len());
        self.ledger.expire(window_start_ms);
    }
}
