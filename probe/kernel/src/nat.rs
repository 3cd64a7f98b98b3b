//! What one network namespace's NAT did to a connection.
//!
//! The kernel announces an entry before its first packet goes on. So once the events have been read, a
//! connection that was seen earlier and has none is known to be untranslated, with no waiting.

use std::io;

use foldhash::{HashMap, HashSet};
use heddle_model::{Endpoint, Protocol, now_ms};

use crate::netlink::conntrack::{Conntrack, Entry};
use crate::socket::Tuple;

const MAX_REMEMBERED: usize = 14_000;
const MAX_VIRTUAL_ADDRESSES: usize = 4096;

pub struct Nat {
    pub conntrack: Conntrack,
    /// Translations announced since the last call of `forget_old`, and in the period before.
    recent: [HashMap<Tuple, Tuple>; 2],
    forgot_ms: i64,
    /// `recent` has every translation of a connection that began after this.
    complete_since_ms: i64,
    /// Events from before this were lost.
    lost_until_ms: i64,
    /// Destinations that have been redirected. Conntrack can reuse an entry without announcing it.
    virtual_addresses: HashSet<Endpoint>,
}

/// A connection's start, as far as it is known.
#[derive(Clone, Copy, Default)]
pub struct Attempt {
    pub began_ms: i64,
    /// A reset removes the entry at once.
    pub refused: bool,
}

impl Nat {
    pub fn open() -> io::Result<Self> {
        let (conntrack, now) = (Conntrack::open()?, now_ms());
        let (recent, virtual_addresses) = Default::default();
        Ok(Self { conntrack, recent, forgot_ms: now, complete_since_ms: now, lost_until_ms: 0, virtual_addresses })
    }

    /// Reads the events, and gives the number lost.
    pub fn drain(&mut self, mut visit: impl FnMut(Entry)) -> u64 {
        let mut incomplete = false;
        let missed = self.conntrack.drain(|entry| {
            let [current, previous] = &mut self.recent;
            if entry.original == entry.translated {
                current.remove(&entry.original);
                previous.remove(&entry.original);
            } else if current.len() < MAX_REMEMBERED {
                current.insert(entry.original, entry.translated);
            } else {
                incomplete = true;
            }
            if entry.is_redirected() && self.virtual_addresses.len() < MAX_VIRTUAL_ADDRESSES {
                self.virtual_addresses.insert(entry.original.to);
            }
            visit(entry);
        });
        if incomplete || missed.lost > 0 || missed.still_waiting {
            // What is remembered may be about an earlier use of the same ports.
            self.recent = Default::default();
            self.lost_until_ms = now_ms();
            self.complete_since_ms = self.lost_until_ms;
        }
        missed.lost
    }

    pub fn forget_old(&mut self) {
        self.recent = [HashMap::default(), std::mem::take(&mut self.recent[0])];
        self.complete_since_ms = self.complete_since_ms.max(std::mem::replace(&mut self.forgot_ms, now_ms()));
        if self.virtual_addresses.len() >= MAX_VIRTUAL_ADDRESSES {
            self.virtual_addresses.clear();
        }
    }

    /// The tuple as it leaves this namespace's NAT, or nothing if that can no longer be known.
    pub fn translate(&mut self, tuple: Tuple, attempt: Attempt) -> Option<Tuple> {
        if let Some(translated) = self.recent.iter().find_map(|period| period.get(&tuple)) {
            return Some(*translated);
        }
        // A UDP socket may take up an entry of any age.
        let announced = self.conntrack.announces && tuple.protocol == Protocol::Tcp;
        if announced && attempt.began_ms > self.complete_since_ms && !self.virtual_addresses.contains(&tuple.to) {
            return Some(tuple);
        }
        match self.conntrack.find(tuple).ok()? {
            Some(entry) if entry.original == tuple => Some(entry.translated),
            Some(entry) => Some(entry.original.reversed()),
            None if attempt.refused && !announced => None,
            None if attempt.began_ms != 0 && attempt.began_ms <= self.lost_until_ms => {
                (!attempt.refused && !self.virtual_addresses.contains(&tuple.to)).then_some(tuple)
            }
            None => Some(tuple),
        }
    }
}
