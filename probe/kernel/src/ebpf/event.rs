//! Decodes `struct event` of `bpf/capture.c`.

use std::net::IpAddr;

use heddle_model::cgroup::Placement;
use heddle_model::report::ProcessKey;
use heddle_model::{Endpoint, Protocol};

use crate::clock::tick_ns;
use crate::names::Answer;
use crate::socket::{SocketId, Totals, Tuple, field, ip};

const EVENT_BYTES: usize = 128;
const CGROUP_NAME_BYTES: usize = 160;

pub enum Message {
    Event(Event),
    /// Comes before any event that names this cgroup.
    Cgroup(u64, Placement),
}

pub struct Event {
    pub kind: Kind,
    /// Since boot.
    pub at_ns: u64,
    pub began_ns: u64,
    pub socket: SocketId,
    pub task: Option<Task>,
    pub totals: Totals,
}

pub enum Kind {
    /// A SYN was sent again.
    Connecting,
    Connected,
    Refused,
    Unanswered,
    Accepted,
    /// Has a task only if `Connected` was lost.
    Closed,
    Listening {
        inode: u32,
    },
    Unlistened {
        inode: u32,
    },
    Datagrams(Exchange),
    Answer(Box<Answer>),
}

/// What the kernel knows of a UDP socket and one peer.
#[derive(Clone, Copy)]
pub struct Exchange {
    /// The first packet seen came from the peer, or conntrack says that the peer began.
    pub inbound: bool,
    /// Conntrack gave the direction.
    pub certain: bool,
    /// The socket chose its own port, as servers do.
    pub bound: bool,
    /// Further packets may pass without an event.
    pub busy: bool,
}

/// The process that used a socket, as it was then.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Task {
    pub key: ProcessKey,
    pub cgroup: u64,
    name: [u8; 16],
}

impl Task {
    pub fn name(&self) -> String {
        text(&self.name)
    }
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next().unwrap_or_default()).into_owned()
}

pub fn parse(bytes: &[u8]) -> Option<Message> {
    let (head, tail) = bytes.split_at_checked(EVENT_BYTES)?;
    let short = |offset| field(head, offset).map_or(0, u16::from_ne_bytes);
    let word = |offset| field(head, offset).map_or(0, u32::from_ne_bytes);
    let long = |offset| field(head, offset).map_or(0, u64::from_ne_bytes);
    let flag = |bit: u8| head[1] & bit != 0;
    let kind = match head[0] {
        0 => Kind::Connecting,
        1 => Kind::Connected,
        2 => Kind::Refused,
        3 => Kind::Unanswered,
        4 => Kind::Accepted,
        5 => Kind::Closed,
        6 => Kind::Listening { inode: word(4) },
        7 => Kind::Unlistened { inode: word(4) },
        8 => Kind::Datagrams(Exchange { inbound: flag(1), certain: flag(2), bound: flag(4), busy: flag(8) }),
        9 => Kind::Answer(Box::new(Answer::parse(tail.get(..short(2).into())?)?)),
        _ => {
            let path: Vec<_> = tail.chunks(CGROUP_NAME_BYTES).rev().map(text).collect();
            return Some(Message::Cgroup(long(72), Placement::from_paths([path.join("/").as_str()])));
        }
    };
    let protocol = if matches!(kind, Kind::Datagrams(_) | Kind::Answer(_)) { Protocol::Udp } else { Protocol::Tcp };
    let end = |port, address: usize| Some(Endpoint { ip: ip(&head[address..address + 16])?, port: short(port).into() });
    let key = ProcessKey { pid: long(80) as u32, start_ticks: long(64) / tick_ns() };
    Some(Message::Event(Event {
        kind,
        at_ns: long(8),
        began_ns: long(16),
        socket: SocketId { namespace: word(24), tuple: Tuple { protocol, from: end(28, 32)?, to: end(30, 48)? } },
        task: (key.pid != 0).then_some(Task { key, cgroup: long(72), name: field(head, 88)? }),
        totals: Totals { sent: long(104), received: long(112), rtt_us: word(120), retransmits: word(124) },
    }))
}

/// Encodes `struct socket_id`.
pub fn socket_key(socket: SocketId) -> [u8; 40] {
    let mut key = [0; 40];
    key[..4].copy_from_slice(&socket.namespace.to_ne_bytes());
    for (end, port, address) in [(socket.tuple.from, 4, 8), (socket.tuple.to, 6, 24)] {
        key[port..port + 2].copy_from_slice(&(end.port as u16).to_ne_bytes());
        key[address..address + 16].copy_from_slice(&match end.ip.addr() {
            IpAddr::V4(ip) => ip.to_ipv6_mapped().octets(),
            IpAddr::V6(ip) => ip.octets(),
        });
    }
    key
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzz_events() {
        let seeds: Vec<_> = (0..=10).map(|kind| [&[kind; EVENT_BYTES][..], b"system.slice\0"].concat()).collect();
        heddle_fuzz::bytes(&seeds, 5000, |bytes| _ = parse(bytes));
    }
}
