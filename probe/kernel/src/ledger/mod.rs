//! The traffic of each flow, translation and failed lookup: all that leaves the host about connections.

mod requests;

use std::cell::{RefCell, RefMut};
use std::hash::BuildHasher;
use std::ops::RangeInclusive;
use std::rc::Rc;

use foldhash::{HashMap, HashSet};
use heddle_model::outbox::Editor;
use heddle_model::report::{Classification, Direction, Flow, Owner, ProcessKey, Traffic, WINDOW_MS};
use heddle_model::{Endpoint, Ip, Key, Record};
use heddle_requests::TallyId;

pub use self::requests::RequestLedger;
use crate::slices::{self, Outcome};
use crate::socket::Totals;

/// One owner's flows to one address, before their ports are folded.
const MAX_PORTS: u32 = 128;
/// Outbound flows, before they lose their process, then their ports, their addresses and their owner.
const MAX_OUTBOUND: [usize; 4] = [4096, 4608, 5120, 5376];
const MAX_INBOUND: usize = 2048;
const MAX_TRANSLATIONS: usize = 2048;
/// Failed lookups, before they lose their name and then their owner.
const MAX_LOOKUPS: [usize; 2] = [512, 640];
/// A translation or an inbound flow may be all that shows where a client's calls went. It stays this much longer than
/// its traffic, since the client's probe may report those calls a little longer.
const WITNESS_AFTERLIFE_MS: u64 = 25_000;

#[derive(Default)]
pub struct Ledger {
    accounts: HashMap<Rc<Record>, Account>,
    sizes: Sizes,
    /// Accounts that the report must have at once, and keys that it must lose.
    urgent: Vec<Account>,
    withdrawn: Vec<Key>,
    pub overflowed: u64,
    /// Absent unless requests are read.
    pub requests: Option<RequestLedger>,
}

#[derive(Default)]
struct Sizes {
    outbound: usize,
    inbound: usize,
    translations: usize,
    lookups: usize,
    /// By a hash of the owner and the server's address.
    ports: HashMap<u64, u32>,
}

/// Where one record's traffic is counted. It stays valid when the record is folded into another.
#[derive(Clone)]
pub struct Account(Rc<RefCell<Book>>);

struct Book {
    record: Rc<Record>,
    traffic: Traffic,
    folded_into: Option<Account>,
    /// The start of the window when it last had traffic.
    used_ms: i64,
    /// Where its requests gather between two sweeps.
    tally: Option<TallyId>,
    /// What its connections were found to speak in the period of time that has this number.
    newly_classified: Option<Box<Classification>>,
    classified_in: Option<i64>,
    published: bool,
    queued: bool,
    changed: bool,
}

impl Account {
    pub fn flow(&self) -> Option<Flow> {
        self.current().book().record.as_flow().cloned()
    }

    fn current(&self) -> Self {
        self.0.borrow().folded_into.as_ref().map_or_else(|| self.clone(), Self::current)
    }

    fn book(&self) -> RefMut<'_, Book> {
        self.0.borrow_mut()
    }
}

impl Book {
    fn is_empty(&self) -> bool {
        self.traffic.open == 0 && self.traffic.slices.is_empty()
    }
}

impl Ledger {
    /// The account for a record, or for a coarser one if the table is full.
    pub fn account(&mut self, record: impl Into<Record>) -> Option<Account> {
        let mut record = record.into();
        for step in 0.. {
            if let Some(account) = self.accounts.get(&record) {
                return Some(account.clone());
            }
            if self.sizes.has_room(&record, step) {
                break;
            }
            self.overflowed += u64::from(step == 0);
            record = coarser(record, step)?;
        }
        self.sizes.add(&record);
        Some(self.insert(record))
    }

    fn insert(&mut self, record: Record) -> Account {
        let (record, traffic) = (Rc::new(record), Traffic::default());
        let book = Book {
            record: record.clone(),
            traffic,
            folded_into: None,
            used_ms: 0,
            tally: None,
            newly_classified: None,
            classified_in: None,
            published: false,
            queued: false,
            changed: false,
        };
        self.accounts.entry(record).or_insert(Account(Rc::new(RefCell::new(book)))).clone()
    }

    fn edit(&mut self, account: &Account, change: impl FnOnce(&mut Traffic)) {
        let account = account.current();
        let mut book = account.book();
        change(&mut book.traffic);
        book.changed = true;
        if !book.published && !std::mem::replace(&mut book.queued, true) {
            self.urgent.push(account.clone());
        }
    }

    pub fn count(&mut self, account: &Account, at_ms: i64, outcome: Outcome) {
        self.edit(account, |traffic| {
            slices::count(&mut traffic.slices, at_ms, outcome);
            note_opening(traffic, at_ms);
        });
    }

    /// Counts connections that opened and closed within a short time.
    pub fn count_short(&mut self, account: &Account, during_ms: RangeInclusive<i64>, count: u32) {
        let (from_ms, until_ms) = during_ms.into_inner();
        let halves = [(from_ms, count / 2), (until_ms, count - count / 2)];
        for (at_ms, count) in halves.into_iter().filter(|(_, count)| *count > 0) {
            self.count(account, at_ms, Outcome::Opened);
            self.edit(account, |traffic| {
                let slice = slices::at(&mut traffic.slices, at_ms, |_| false);
                (slice.opened, slice.closed) = (slice.opened + count - 1, slice.closed + count);
            });
        }
    }

    /// Counts the end of a connection that was opened or held.
    pub fn close(&mut self, account: &Account, at_ms: i64) {
        self.edit(account, |traffic| slices::at(&mut traffic.slices, at_ms, |_| false).closed += 1);
    }

    /// Takes back an attempt that is about to be counted anew, by another account or with another outcome.
    pub fn uncount(&mut self, account: &Account, at_ms: i64, outcome: Outcome) {
        self.withdraw(&account.current());
        self.edit(account, |traffic| slices::uncount(&mut traffic.slices, at_ms, outcome));
    }

    /// Figures wait for the heartbeat. A record that is put anew takes them along, so both halves of a
    /// move arrive together.
    fn withdraw(&mut self, account: &Account) {
        let mut book = account.book();
        if std::mem::take(&mut book.published) {
            self.withdrawn.push(book.record.key());
        }
    }

    /// Notes an open connection. `counted` says whether a slice in the window has it.
    pub fn hold(&mut self, account: &Account, since_ms: i64, counted: bool) {
        self.edit(account, |traffic| {
            traffic.open += 1;
            traffic.open_from_before += u32::from(!counted);
            note_opening(traffic, since_ms);
        });
    }

    /// Notes that an open connection's slice has left the window.
    pub fn age(&mut self, account: &Account) {
        self.edit(account, |traffic| traffic.open_from_before += 1);
    }

    pub fn release(&mut self, account: &Account, counted: bool) {
        self.edit(account, |traffic| {
            traffic.open -= 1;
            traffic.open_from_before -= u32::from(!counted);
        });
    }

    /// Adds what a client has sent and received since it was last measured.
    pub fn transfer(&mut self, account: &Account, at_ms: i64, more: Totals) {
        self.edit(account, |traffic| {
            if more.sent > 0 || more.received > 0 || more.retransmits > 0 {
                let slice = slices::at(&mut traffic.slices, at_ms, |_| false);
                slice.bytes_to_server += more.sent;
                slice.bytes_to_client += more.received;
                slice.retransmits += more.retransmits;
            }
            traffic.rtt_us = match (traffic.rtt_us, more.rtt_us) {
                (known, 0) | (0, known) => known,
                (mean, sample) => ((7 * u64::from(mean) + u64::from(sample)) / 8) as u32,
            };
        });
    }

    /// Moves the traffic of processes that have exited to their program.
    pub fn fold(&mut self, exited: &HashSet<ProcessKey>) {
        let has_exited = |record: &Record| process(record).is_some_and(|key| exited.contains(&key));
        for (record, account) in self.accounts.extract_if(|record, _| has_exited(record)).collect::<Vec<_>>() {
            let mut record = Record::clone(&record);
            owner_mut(&mut record).into_iter().for_each(|owner| owner.process = None);
            let fold = self.insert(record);
            if account.book().published {
                self.withdraw(&account);
                self.withdraw(&fold);
            }
            let moved = std::mem::take(&mut account.book().traffic);
            moved.classification.as_deref().inspect(|it| _ = fold.book().classify(it));
            self.edit(&fold, |traffic| {
                slices::merge(&mut traffic.slices, &moved.slices);
                traffic.open += moved.open;
                traffic.open_from_before += moved.open_from_before;
                [moved.first_ms, moved.last_opened_ms].into_iter().for_each(|at_ms| note_opening(traffic, at_ms));
                traffic.rtt_us = if moved.rtt_us == 0 { traffic.rtt_us } else { moved.rtt_us };
            });
            account.book().folded_into = Some(fold);
        }
    }

    /// Drops the slices that start before `window_start_ms`, and queues every changed figure. Slices that lie far
    /// ahead were made before the clock was set back, and would otherwise stay until it had caught up.
    pub fn expire(&mut self, window_start_ms: i64) {
        self.take_requests();
        self.sizes = Sizes::default();
        self.accounts.retain(|record, account| {
            let mut book = account.book();
            let (window, held) = (window_start_ms..window_start_ms + 2 * WINDOW_MS, book.traffic.slices.len());
            book.traffic.slices.retain(|slice| window.contains(&slice.start_ms));
            book.age_classification(window_start_ms);
            let old = held - book.traffic.slices.len();
            if !book.is_empty() || old > 0 {
                book.used_ms = window_start_ms;
            }
            let lingers =
                is_witness(record) && book.published && book.used_ms.abs_diff(window_start_ms) < WITNESS_AFTERLIFE_MS;
            let stays = !book.is_empty() || lingers;
            if !stays && std::mem::take(&mut book.published) {
                self.withdrawn.push(record.key());
            } else if stays && (book.changed || old > 0) && !std::mem::replace(&mut book.queued, true) {
                self.urgent.push(account.clone());
            }
            let keep = stays || Rc::strong_count(&account.0) > 1;
            if keep {
                self.sizes.add(record);
            }
            keep
        });
    }

    /// A record whose process is not yet `shown` waits until it is, or has exited.
    pub fn publish(&mut self, editor: &mut Editor, shown: impl Fn(ProcessKey) -> bool) {
        self.withdrawn.drain(..).for_each(|key| editor.remove(&key));
        self.urgent.retain(|account| {
            let mut book = account.book();
            if !book.is_empty() || book.published {
                if !process(&book.record).is_none_or(&shown) {
                    return true;
                }
                let key = if book.published { book.record.key() } else { editor.put(Record::clone(&book.record)) };
                editor.traffic(&key, &book.traffic);
                book.published = true;
            }
            (book.queued, book.changed) = (false, false);
            false
        });
    }
}

/// A time of 0 is unknown.
fn note_opening(traffic: &mut Traffic, at_ms: i64) {
    traffic.last_opened_ms = traffic.last_opened_ms.max(at_ms);
    if at_ms != 0 && (traffic.first_ms == 0 || at_ms < traffic.first_ms) {
        traffic.first_ms = at_ms;
    }
}

impl Sizes {
    fn pair(&self, flow: &Flow) -> u64 {
        self.ports.hasher().hash_one((flow.network, &flow.owner, flow.server.ip))
    }

    fn add(&mut self, record: &Record) {
        match record {
            Record::Flow(flow) if flow.direction() == Direction::Inbound => self.inbound += 1,
            Record::Flow(flow) => {
                self.outbound += 1;
                *self.ports.entry(self.pair(flow)).or_default() += 1;
            }
            Record::Translation(_) => self.translations += 1,
            _ => self.lookups += 1,
        }
    }

    /// Whether a record that has been made coarser `step` times may be added.
    fn has_room(&self, record: &Record, step: usize) -> bool {
        match record {
            Record::Flow(flow) if flow.direction() == Direction::Inbound => self.inbound < MAX_INBOUND,
            Record::Flow(flow) => {
                let scanning = self.ports.get(&self.pair(flow)).is_some_and(|&ports| ports >= MAX_PORTS);
                let crowded = self.outbound >= MAX_OUTBOUND[0];
                let fits = MAX_OUTBOUND.get(step).is_none_or(|&most| self.outbound < most);
                fits && (step > 1 || !scanning && (step == 0 || crowded))
            }
            Record::Translation(_) => self.translations < MAX_TRANSLATIONS,
            _ => MAX_LOOKUPS.get(step).is_none_or(|&most| self.lookups < most),
        }
    }
}

/// Inbound flows and translations have no coarser form that would still be true.
fn coarser(mut record: Record, step: usize) -> Option<Record> {
    match (&mut record, step) {
        (Record::Flow(flow), _) if flow.direction() == Direction::Inbound => return None,
        (Record::Flow(flow), 0) => flow.owner.process = None,
        (Record::Flow(flow), 1) => (flow.dialled.port, flow.server.port) = (0, 0),
        (Record::Flow(flow), 2) => {
            (flow.dialled, flow.server, flow.client_translated) =
                (Endpoint::default(), Endpoint::default(), flow.client);
            flow.name.clear();
        }
        (Record::Flow(flow), _) => {
            (flow.network, flow.owner) = (0, Owner::default().into());
            (flow.client, flow.client_translated) = (Ip::default(), Ip::default());
        }
        (Record::FailedLookup(lookup), 0) => lookup.name.clear(),
        (Record::FailedLookup(lookup), _) => lookup.owner = Owner::default(),
        _ => return None,
    }
    Some(record)
}

fn is_witness(record: &Record) -> bool {
    // A call within a container's network shows that a sidecar took what arrived on that port, and passed it on.
    let stays_inside = |it: &Flow| it.network != 0 && (it.client.addr().is_loopback() || it.client == it.server.ip);
    record.as_translation().is_some()
        || record.as_flow().is_some_and(|flow| flow.direction() == Direction::Inbound || stays_inside(flow))
}

fn process(record: &Record) -> Option<ProcessKey> {
    match record {
        Record::Flow(flow) => flow.owner.process,
        Record::FailedLookup(lookup) => lookup.owner.process,
        _ => None,
    }
}

fn owner_mut(record: &mut Record) -> Option<&mut Owner> {
    match record {
        Record::Flow(flow) => Some(&mut flow.owner),
        Record::FailedLookup(lookup) => Some(&mut lookup.owner),
        _ => None,
    }
}

#[cfg(test)]
mod tests;
