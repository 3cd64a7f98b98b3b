//! One network namespace's connection tracking table, by ctnetlink.

use std::net::IpAddr;
use std::{fs, io};

use heddle_model::{Endpoint, Protocol};
use rustix::net::netlink::NETFILTER;
use rustix::net::sockopt;
use socket2::SockRef;

use super::filter::translated_only;
use super::{DUMP, Drained, NESTED, Netlink, attribute, encode};
use crate::socket::{Tuple, field, ip};

const IPCTNL_MSG_CT_GET: u16 = 1;
const GET: u16 = (libc::NFNL_SUBSYS_CTNETLINK as u16) << 8 | IPCTNL_MSG_CT_GET;
const NEW_ENTRIES: u32 = 1 << (libc::NFNLGRP_CONNTRACK_NEW - 1);
/// The size of an `nfgenmsg`.
const MESSAGE_HEADER: usize = 4;

const CTA_TUPLE_ORIG: u16 = 1;
const CTA_TUPLE_REPLY: u16 = 2;
const CTA_STATUS: u16 = 3;
const CTA_PROTOINFO: u16 = 4;
const CTA_ZONE: u16 = 18;
const CTA_TUPLE_IP: u16 = 1;
const CTA_TUPLE_PROTO: u16 = 2;
const CTA_TUPLE_ZONE: u16 = 3;
/// Each pair is the source's, then the destination's.
const CTA_IP_V4: [u16; 2] = [1, 2];
const CTA_IP_V6: [u16; 2] = [3, 4];
const CTA_PROTO_PORT: [u16; 2] = [2, 3];
const CTA_PROTO_NUM: u16 = 1;
const CTA_PROTOINFO_TCP: u16 = 1;
const CTA_PROTOINFO_TCP_STATE: u16 = 1;
const CTA_PROTOINFO_TCP_FLAGS_ORIGINAL: u16 = 4;
const TCP_CONNTRACK_SYN_SENT: u8 = 1;
const TCP_CONNTRACK_TIME_WAIT: u8 = 7;

/// The kernel doubles this, which then holds some 12,000 events.
const QUEUE_BYTES: usize = 8 << 20;

/// A part of the table with entries of its own. Most hosts use only zone 0; OVN takes a connection through several.
pub type Zone = u16;

/// Which new entries are heard of.
#[derive(Clone, Copy, PartialEq)]
pub enum Subscription {
    All,
    /// Those that translate their connection, or are in a zone. That is enough where eBPF shows every connection.
    Translations,
}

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
    pub zone: Zone,
    tcp_state: u8,
}

impl Entry {
    /// For an event: false for a TCP connection that is older than its entry.
    pub fn is_starting(&self) -> bool {
        self.original.protocol == Protocol::Udp || self.tcp_state == TCP_CONNTRACK_SYN_SENT
    }

    /// Neither TIME_WAIT nor CLOSE.
    pub fn is_open(&self) -> bool {
        self.tcp_state < TCP_CONNTRACK_TIME_WAIT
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
    pub fn open(heard: Subscription) -> io::Result<Self> {
        let (requests, events) = (Netlink::open(Some(NETFILTER), 0)?, subscribe(NEW_ENTRIES)?);
        if heard == Subscription::Translations {
            SockRef::from(&events).attach_filter(&translated_only(CTA_ZONE))?;
        }
        let setting = fs::read_to_string("/proc/sys/net/netfilter/nf_conntrack_events").unwrap_or_default();
        let mut conntrack = Self { requests, events, announces: setting.trim() != "0", dropped: 0 };
        // Subscribing succeeds even where the kernel has no conntrack; a request does not.
        conntrack.find(Tuple { protocol: Protocol::Tcp, from: nowhere(), to: nowhere() }, 0)?;
        Ok(conntrack)
    }

    /// The entry that has this tuple in either direction.
    pub fn find(&mut self, tuple: Tuple, zone: Zone) -> io::Result<Option<Entry>> {
        let mut entry = None;
        match self.requests.ask(GET, 0, &request(tuple, zone), |reply| entry = parse(reply)) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
            _ => Ok(entry),
        }
    }

    pub fn list(&mut self, mut visit: impl FnMut(Entry)) -> io::Result<()> {
        self.requests.ask(GET, DUMP, &[0; MESSAGE_HEADER], |reply| parse(reply).into_iter().for_each(&mut visit))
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

fn request(tuple: Tuple, zone: Zone) -> Vec<u8> {
    let (ends, is_ipv4) = ([tuple.from, tuple.to], tuple.from.ip.addr().is_ipv4() && tuple.to.ip.addr().is_ipv4());
    let address = |side: usize| match ends[side].ip.addr() {
        IpAddr::V4(ip) if is_ipv4 => encode(CTA_IP_V4[side], &ip.octets()),
        IpAddr::V4(ip) => encode(CTA_IP_V6[side], &ip.to_ipv6_mapped().octets()),
        IpAddr::V6(ip) => encode(CTA_IP_V6[side], &ip.octets()),
    };
    let number = if tuple.protocol == Protocol::Tcp { libc::IPPROTO_TCP } else { libc::IPPROTO_UDP };
    let port = |side: usize| encode(CTA_PROTO_PORT[side], &(ends[side].port as u16).to_be_bytes());
    let halves = [
        encode(NESTED | CTA_TUPLE_IP, &[address(0), address(1)].concat()),
        encode(NESTED | CTA_TUPLE_PROTO, &[encode(CTA_PROTO_NUM, &[number as u8]), port(0), port(1)].concat()),
    ];
    let family = if is_ipv4 { libc::AF_INET } else { libc::AF_INET6 };
    // A kernel without zones refuses the attribute.
    let zone = if zone == 0 { Vec::new() } else { encode(CTA_ZONE, &zone.to_be_bytes()) };
    [vec![family as u8, 0, 0, 0], encode(NESTED | CTA_TUPLE_ORIG, &halves.concat()), zone].concat()
}

fn parse(message: &[u8]) -> Option<Entry> {
    const ASSURED: u32 = 4;
    // Only a SYN gives the window's scale. Having seen none, conntrack stops checking the window.
    const SCALED: u8 = 1;
    const LIBERAL: u8 = 8;
    let attributes = message.get(MESSAGE_HEADER..)?;
    let tcp =
        |kind| attribute(attribute(attribute(attributes, CTA_PROTOINFO)?, CTA_PROTOINFO_TCP)?, kind)?.first().copied();
    let original = attribute(attributes, CTA_TUPLE_ORIG)?;
    let zone = attribute(attributes, CTA_ZONE).or_else(|| attribute(original, CTA_TUPLE_ZONE));
    Some(Entry {
        original: tuple(original)?,
        translated: tuple(attribute(attributes, CTA_TUPLE_REPLY)?)?.reversed(),
        assured: u32::from_be_bytes(field(attribute(attributes, CTA_STATUS)?, 0)?) & ASSURED != 0,
        met_midway: tcp(CTA_PROTOINFO_TCP_FLAGS_ORIGINAL).is_some_and(|flags| flags & (SCALED | LIBERAL) == LIBERAL),
        zone: zone.and_then(|bytes| field(bytes, 0)).map_or(0, u16::from_be_bytes),
        tcp_state: tcp(CTA_PROTOINFO_TCP_STATE).unwrap_or(0),
    })
}

fn tuple(attributes: &[u8]) -> Option<Tuple> {
    let (addresses, ports) = (attribute(attributes, CTA_TUPLE_IP)?, attribute(attributes, CTA_TUPLE_PROTO)?);
    let protocol = match i32::from(*attribute(ports, CTA_PROTO_NUM)?.first()?) {
        libc::IPPROTO_TCP => Protocol::Tcp,
        libc::IPPROTO_UDP => Protocol::Udp,
        _ => return None,
    };
    let end = |side: usize| {
        let address = attribute(addresses, CTA_IP_V4[side]).or_else(|| attribute(addresses, CTA_IP_V6[side]))?;
        Some(Endpoint {
            ip: ip(address)?,
            port: u16::from_be_bytes(field(attribute(ports, CTA_PROTO_PORT[side])?, 0)?).into(),
        })
    };
    Some(Tuple { protocol, from: end(0)?, to: end(1)? })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_kernel_filters_out_only_entries_that_translate_nothing_and_have_no_zone() {
        let (sender, receiver) = std::os::unix::net::UnixDatagram::pair().unwrap();
        SockRef::from(&receiver).attach_filter(&translated_only(CTA_ZONE)).unwrap();
        receiver.set_nonblocking(true).unwrap();
        let passes = |original: Tuple, translated: Tuple, zone: Zone| {
            let tuple = |kind, tuple| {
                encode(NESTED | kind, attribute(&request(tuple, 0)[MESSAGE_HEADER..], CTA_TUPLE_ORIG).unwrap())
            };
            let zone = if zone == 0 { Vec::new() } else { encode(CTA_ZONE, &zone.to_be_bytes()) };
            let parts =
                [vec![0; 20], tuple(CTA_TUPLE_ORIG, original), tuple(CTA_TUPLE_REPLY, translated.reversed()), zone];
            sender.send(&parts.concat()).unwrap();
            receiver.recv(&mut [0; 512]).is_ok()
        };
        for ips in [
            ["192.0.2.1", "192.0.2.2", "192.0.2.3"],
            ["fd00::1", "fd00::2", "fd01::2"],
            ["fd00::1", "fd00::2", "fd00::3"],
        ] {
            let end = |ip: usize, port| Endpoint { ip: ips[ip].parse().unwrap(), port };
            let sent = Tuple { protocol: Protocol::Tcp, from: end(0, 4000), to: end(1, 80) };
            assert_eq!([passes(sent, sent, 0), passes(sent, sent, 7)], [false, true]);
            for (from, to) in
                [(end(2, 4000), sent.to), (end(0, 4001), sent.to), (sent.from, end(2, 80)), (sent.from, end(1, 81))]
            {
                assert!(passes(sent, Tuple { from, to, ..sent }, 0), "{from:?} {to:?}");
            }
        }
    }

    #[test]
    fn fuzz_conntrack_entries() {
        let seeds = ["192.0.2.1", "fd00::1"].map(|ip| {
            let end = Endpoint { ip: ip.parse().unwrap(), port: 80 };
            let original = request(Tuple { protocol: Protocol::Tcp, from: end, to: end }, 7);
            let reply =
                encode(NESTED | CTA_TUPLE_REPLY, attribute(&original[MESSAGE_HEADER..], CTA_TUPLE_ORIG).unwrap());
            let state = encode(CTA_PROTOINFO_TCP, &encode(CTA_PROTOINFO_TCP_STATE, &[3]));
            [original, reply, encode(CTA_STATUS, &[0, 0, 0, 4]), encode(CTA_PROTOINFO, &state)].concat()
        });
        assert!(seeds.iter().all(|seed| parse(seed).is_some_and(|entry| entry.zone == 7)));
        heddle_fuzz::bytes(&seeds, 5000, |bytes| _ = parse(bytes));
    }
}
