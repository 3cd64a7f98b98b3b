//! One network namespace's connection tracking table, by ctnetlink.

use std::net::IpAddr;
use std::{fs, io};

use heddle_model::{Endpoint, Protocol};
use rustix::net::netlink::NETFILTER;
use rustix::net::sockopt;

use super::{DUMP, Drained, Netlink, attribute, encode};
use crate::socket::{Tuple, field, ip};

const GET: u16 = 0x101;
const NEW_ENTRIES: u32 = 1;
const NESTED: u16 = 0x8000;
/// The kernel doubles this, which then holds some 12,000 events.
const QUEUE_BYTES: usize = 8 << 20;

pub struct Conntrack {
    requests: Netlink,
    pub events: Netlink,
    /// False where `nf_conntrack_events` is 0.
    pub announces: bool,
    dropped: u64,
}

#[derive(Clone, Copy, Debug)]
pub struct Entry {
    /// As the client sent it.
    pub original: Tuple,
    /// As the server receives it.
    pub translated: Tuple,
    /// TCP has finished its handshake, or UDP has gone both ways for a while.
    pub assured: bool,
    /// Conntrack met this TCP connection after its handshake, and took whoever spoke first for the client.
    pub met_midway: bool,
    tcp_state: u8,
}

impl Entry {
    /// For an event: false for a TCP connection that is older than its entry.
    pub fn is_starting(&self) -> bool {
        self.original.protocol == Protocol::Udp || self.tcp_state == 1
    }

    /// Neither TIME_WAIT nor CLOSE.
    pub fn is_open(&self) -> bool {
        self.tcp_state < 7
    }

    pub fn is_redirected(&self) -> bool {
        self.original.to != self.translated.to
    }
}

/// What a reading of the events did not get.
pub struct Missed {
    pub lost: u64,
    pub still_waiting: bool,
}

impl Conntrack {
    pub fn open() -> io::Result<Self> {
        let (requests, events) = (Netlink::open(Some(NETFILTER), 0)?, subscribe(NEW_ENTRIES)?);
        let setting = fs::read_to_string("/proc/sys/net/netfilter/nf_conntrack_events").unwrap_or_default();
        let mut conntrack = Self { requests, events, announces: setting.trim() != "0", dropped: 0 };
        // Subscribing succeeds even where the kernel has no conntrack; a request does not.
        conntrack.find(Tuple { protocol: Protocol::Tcp, from: nowhere(), to: nowhere() })?;
        Ok(conntrack)
    }

    /// The entry that has this tuple in either direction.
    pub fn find(&mut self, tuple: Tuple) -> io::Result<Option<Entry>> {
        let mut entry = None;
        match self.requests.ask(GET, 0, &request(tuple), |reply| entry = parse(reply)) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
            _ => Ok(entry),
        }
    }

    pub fn list(&mut self, mut visit: impl FnMut(Entry)) -> io::Result<()> {
        self.requests.ask(GET, DUMP, &[0; 4], |reply| parse(reply).into_iter().for_each(&mut visit))
    }

    /// Visits the entries made since the last call.
    pub fn drain(&mut self, visit: impl FnMut(Entry)) -> Missed {
        let drained = read(&self.events, visit);
        let mut lost = 0;
        if drained.overflowed {
            let dropped = self.count_dropped().unwrap_or(0).max(self.dropped + 1);
            lost = dropped - std::mem::replace(&mut self.dropped, dropped);
        }
        Missed { lost, still_waiting: !drained.emptied }
    }

    /// The kernel's own count, which it shows only for the host's namespace.
    fn count_dropped(&self) -> Option<u64> {
        let inode = rustix::fs::fstat(&self.events).ok()?.st_ino.to_string();
        fs::read_to_string("/proc/1/net/netlink").ok()?.lines().find_map(|row| {
            let mut columns = row.split_whitespace().rev();
            (columns.next()? == inode).then(|| columns.next()?.parse().ok())?
        })
    }
}

pub(super) fn subscribe(groups: u32) -> io::Result<Netlink> {
    let events = Netlink::open(Some(NETFILTER), groups)?;
    sockopt::set_socket_recv_buffer_size_force(&events, QUEUE_BYTES)
        .or_else(|_| sockopt::set_socket_recv_buffer_size(&events, QUEUE_BYTES))?;
    Ok(events)
}

pub(super) fn read(events: &Netlink, mut visit: impl FnMut(Entry)) -> Drained {
    events.drain(32_768, |event| parse(event).into_iter().for_each(&mut visit))
}

fn nowhere() -> Endpoint {
    Endpoint { ip: IpAddr::from([0; 4]).into(), port: 0 }
}

fn request(tuple: Tuple) -> Vec<u8> {
    let (family, addresses) = match (tuple.from.ip.addr(), tuple.to.ip.addr()) {
        (IpAddr::V4(from), IpAddr::V4(to)) => (libc::AF_INET, [encode(1, &from.octets()), encode(2, &to.octets())]),
        (from, to) => {
            let octets = |ip| match ip {
                IpAddr::V4(ip) => ip.to_ipv6_mapped().octets(),
                IpAddr::V6(ip) => ip.octets(),
            };
            (libc::AF_INET6, [encode(3, &octets(from)), encode(4, &octets(to))])
        }
    };
    let number = if tuple.protocol == Protocol::Tcp { libc::IPPROTO_TCP } else { libc::IPPROTO_UDP };
    let port = |kind, end: Endpoint| encode(kind, &(end.port as u16).to_be_bytes());
    let ports = [encode(1, &[number as u8]), port(2, tuple.from), port(3, tuple.to)];
    let halves = [encode(NESTED | 1, &addresses.concat()), encode(NESTED | 2, &ports.concat())];
    [vec![family as u8, 0, 0, 0], encode(NESTED | 1, &halves.concat())].concat()
}

fn parse(message: &[u8]) -> Option<Entry> {
    const ASSURED: u32 = 4;
    // Only a SYN gives the window's scale. Having seen none, conntrack stops checking the window.
    const SCALED: u8 = 1;
    const LIBERAL: u8 = 8;
    let attributes = message.get(4..)?;
    let tcp = |kind| attribute(attribute(attribute(attributes, 4)?, 1)?, kind)?.first().copied();
    Some(Entry {
        original: tuple(attribute(attributes, 1)?)?,
        translated: tuple(attribute(attributes, 2)?)?.reversed(),
        assured: u32::from_be_bytes(field(attribute(attributes, 3)?, 0)?) & ASSURED != 0,
        met_midway: tcp(4).is_some_and(|flags| flags & (SCALED | LIBERAL) == LIBERAL),
        tcp_state: tcp(1).unwrap_or(0),
    })
}

fn tuple(attributes: &[u8]) -> Option<Tuple> {
    let (addresses, ports) = (attribute(attributes, 1)?, attribute(attributes, 2)?);
    let protocol = match i32::from(*attribute(ports, 1)?.first()?) {
        libc::IPPROTO_TCP => Protocol::Tcp,
        libc::IPPROTO_UDP => Protocol::Udp,
        _ => return None,
    };
    let end = |side: u16| {
        let address = attribute(addresses, 1 + side).or_else(|| attribute(addresses, 3 + side))?;
        Some(Endpoint { ip: ip(address)?, port: u16::from_be_bytes(field(attribute(ports, 2 + side)?, 0)?).into() })
    };
    Some(Tuple { protocol, from: end(0)?, to: end(1)? })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzz_conntrack_entries() {
        let seeds = ["192.0.2.1", "fd00::1"].map(|ip| {
            let end = Endpoint { ip: ip.parse().unwrap(), port: 80 };
            let original = request(Tuple { protocol: Protocol::Tcp, from: end, to: end });
            let reply = encode(NESTED | 2, attribute(&original[4..], 1).unwrap());
            [original, reply, encode(3, &[0, 0, 0, 4]), encode(4, &encode(1, &encode(1, &[3])))].concat()
        });
        assert!(seeds.iter().all(|seed| parse(seed).is_some()));
        heddle_fuzz::bytes(&seeds, 5000, |bytes| _ = parse(bytes));
    }
}
