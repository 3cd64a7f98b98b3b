//! What one network namespace's NAT did to a connection.
//!
//! The kernel announces an entry before its first packet goes on. So once the events have been read, a
//! connection that was seen earlier and has none is known to be untranslated, with no waiting.

use std::io;

use foldhash::{HashMap, HashSet};
use heddle_model::{Endpoint, Ip, Protocol, now_ms};

use crate::netlink::conntrack::{Conntrack, Entry, Subscription, Zone};
use crate::socket::Tuple;

const MAX_REMEMBERED: usize = 14_000;
/// Times from two clocks may be rounded differently.
const CLOCK_SLACK_MS: i64 = 2;
const MAX_VIRTUAL_ADDRESSES: usize = 4096;
const MAX_ZONED_ADDRESSES: usize = 4096;
/// The most zones that one client's connections are followed through.
const MAX_ZONES: usize = 4;

pub struct Nat {
    pub conntrack: Conntrack,
    /// Translations announced since the last call of `forget_old`, and in the period before.
    recent: [HashMap<Tuple, Remembered>; 2],
    forgot_ms: i64,
    /// `recent` has every translation of a connection that began after this.
    complete_since_ms: i64,
    /// Events from before this were lost.
    lost_until_ms: i64,
    /// Destinations that have been redirected. Conntrack can reuse an entry without announcing it.
    virtual_addresses: HashSet<Endpoint>,
    /// The ports to which connections have been redirected from another port of the same address.
    redirected_ports: HashSet<u32>,
    zones: Zones,
}

#[derive(Clone, Copy)]
struct Remembered {
    translated: Tuple,
    zone: Zone,
    /// When its announcement was read.
    at_ms: i64,
}

/// The zones other than 0 in which each client has had entries, the latest first. A lookup must name its zone.
#[derive(Default)]
struct Zones(HashMap<Ip, Vec<Zone>>);

impl Zones {
    fn note(&mut self, entry: &Entry) {
        if entry.zone == 0 {
            return;
        }
        if self.0.len() >= MAX_ZONED_ADDRESSES {
            self.0.clear();
        }
        for client in [entry.original.from.ip, entry.translated.from.ip] {
            let zones = self.0.entry(client).or_default();
            zones.retain(|zone| *zone != entry.zone);
            zones.insert(0, entry.zone);
            zones.truncate(MAX_ZONES);
        }
    }

    fn of(&self, tuple: Tuple) -> impl Iterator<Item = Zone> {
        [tuple.from.ip, tuple.to.ip].into_iter().filter_map(|ip| self.0.get(&ip)).flatten().copied()
    }
}

/// A connection's start, as far as it is known.
#[derive(Clone, Copy, Default)]
pub struct Attempt {
    pub began_ms: i64,
    /// A reset removes the entry at once.
    pub refused: bool,
}

impl Nat {
    pub fn open(heard: Subscription) -> io::Result<Self> {
        let (conntrack, now) = (Conntrack::open(heard)?, now_ms());
        let (recent, virtual_addresses, redirected_ports, zones) = Default::default();
        let (forgot_ms, complete_since_ms) = (now, now);
        Ok(Self {
            conntrack,
            recent,
            forgot_ms,
            complete_since_ms,
            lost_until_ms: 0,
            virtual_addresses,
            redirected_ports,
            zones,
        })
    }

    /// Finds the zones of the connections that are open already.
    pub fn survey_zones(&mut self) -> io::Result<()> {
        self.conntrack.list(|entry| self.zones.note(&entry))
    }

    /// The entry that has this tuple in either direction; of those in several zones, one that translates it.
    pub fn find(&mut self, tuple: Tuple) -> io::Result<Option<Entry>> {
        let mut found = self.conntrack.find(tuple, 0)?;
        for zone in self.zones.of(tuple) {
            if found.is_none_or(|entry| entry.original == entry.translated) {
                found = self.conntrack.find(tuple, zone)?.or(found);
            }
        }
        Ok(found)
    }

    /// Whether no connection to this address has been redirected, and any would be heard of.
    pub fn leaves_alone(&self, dialled: Endpoint) -> bool {
        self.conntrack.announces && !self.virtual_addresses.contains(&dialled)
    }

    pub fn redirects_ports(&self) -> bool {
        !self.redirected_ports.is_empty()
    }

    fn has_zones(&self) -> bool {
        !self.zones.0.is_empty()
    }

    /// Where an accepted connection was bound before a rule here took it to another port, as for a sidecar.
    /// Of one that `is_new`, conntrack's announcement has been read.
    pub fn dialled_before(&mut self, socket: Tuple, is_new: bool) -> Option<Endpoint> {
        if is_new && self.conntrack.announces && !self.redirected_ports.contains(&socket.from.port) {
            return None;
        }
        let entry = self.find(socket).ok()??;
        Some(entry.original.to).filter(|dialled| entry.translated.to == socket.from && dialled.ip == socket.from.ip)
    }

    /// Reads conntrack's announcements, and gives the number lost.
    pub fn drain(&mut self, mut visit: impl FnMut(Entry)) -> u64 {
        let mut entries = Vec::new();
        let missed = self.conntrack.drain(|entry| entries.push(entry));
        let read_ms = now_ms();
        for entry in entries {
            self.note(entry, read_ms);
            visit(entry);
        }
        if missed.lost > 0 || missed.still_waiting {
            self.note_loss();
        }
        missed.lost
    }

    fn note(&mut self, entry: Entry, at_ms: i64) {
        if entry.original == entry.translated {
            for period in &mut self.recent {
                if period.get(&entry.original).is_some_and(|it| it.zone == entry.zone) {
                    period.remove(&entry.original);
                }
            }
        } else {
            if self.recent[0].len() >= MAX_REMEMBERED {
                self.note_loss();
            }
            self.recent[0].insert(entry.original, Remembered { translated: entry.translated, zone: entry.zone, at_ms });
        }
        if entry.is_redirected() && self.virtual_addresses.len() < MAX_VIRTUAL_ADDRESSES {
            self.virtual_addresses.insert(entry.original.to);
        }
        if entry.is_redirected() && entry.original.to.ip == entry.translated.to.ip {
            self.redirected_ports.insert(entry.translated.to.port);
        }
        self.zones.note(&entry);
    }

    /// Some entries have been missed, so what is remembered may be about an earlier use of the same ports.
    fn note_loss(&mut self) {
        self.recent = Default::default();
        self.lost_until_ms = now_ms();
        self.complete_since_ms = self.lost_until_ms;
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
        let (mut tuple, mut zone) = self.translate_once(tuple, attempt)?;
        // One zone may choose the backend, and the next masquerade.
        for _ in 1..if self.has_zones() { MAX_ZONES } else { 0 } {
            let Some(next) = self.translate_once(tuple, attempt).filter(|next| next.1.is_some() && next.1 != zone)
            else {
                break;
            };
            (tuple, zone) = next;
        }
        Some(tuple)
    }

    /// Also gives the zone, if one changed the tuple.
    fn translate_once(&mut self, tuple: Tuple, attempt: Attempt) -> Option<(Tuple, Option<Zone>)> {
        let remembered = self.recent.iter().find_map(|period| period.get(&tuple)).copied();
        // One from before the attempt may be of an earlier use of the same ports, under other rules.
        if let Some(known) = remembered.filter(|it| it.at_ms >= attempt.began_ms - CLOCK_SLACK_MS) {
            return Some((known.translated, Some(known.zone)));
        }
        // A UDP socket may take up an entry of any age.
        let announced = self.conntrack.announces && tuple.protocol == Protocol::Tcp;
        let may_reuse = remembered.is_some() || self.virtual_addresses.contains(&tuple.to);
        if announced && attempt.began_ms > self.complete_since_ms && !may_reuse {
            return Some((tuple, None));
        }
        match self.find(tuple).ok()? {
            Some(entry) => {
                let translated = if entry.original == tuple { entry.translated } else { entry.original.reversed() };
                Some((translated, (translated != tuple).then_some(entry.zone)))
            }
            // A reset has removed the entry, which the attempt may have taken up.
            None if remembered.is_some() => remembered.map(|known| (known.translated, Some(known.zone))),
            None if attempt.refused && !announced => None,
            None if attempt.began_ms != 0 && attempt.began_ms <= self.lost_until_ms => {
                (!attempt.refused && !self.virtual_addresses.contains(&tuple.to)).then_some((tuple, None))
            }
            None => Some((tuple, None)),
        }
    }
}
