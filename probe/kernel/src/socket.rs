//! How sockets and their figures are named, whichever way they were seen.

use std::net::{IpAddr, Ipv4Addr};

use heddle_model::{Endpoint, Ip, Protocol};

/// The inode of a network namespace. The kernel reuses it, so reports use a number of their own.
pub type NamespaceId = u32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Tuple {
    pub protocol: Protocol,
    pub from: Endpoint,
    pub to: Endpoint,
}

impl Tuple {
    pub fn reversed(self) -> Self {
        Self { from: self.to, to: self.from, ..self }
    }

    /// Whether it cannot leave its network namespace.
    pub fn is_loopback(&self) -> bool {
        self.from.ip.addr().is_loopback() || self.to.ip.addr().is_loopback()
    }

    /// Docker's resolver is plumbing inside each container, and a group address is no one peer.
    pub fn is_drawn(&self) -> bool {
        [self.from.ip.addr(), self.to.ip.addr()].iter().all(|ip| {
            !ip.is_multicast() && ![Ipv4Addr::new(127, 0, 0, 11), Ipv4Addr::BROADCAST].map(IpAddr::V4).contains(ip)
        })
    }
}

/// A socket, with `tuple.from` as its own end. A listener's `tuple.to` is the default.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SocketId {
    pub namespace: NamespaceId,
    pub tuple: Tuple,
}

impl SocketId {
    pub fn listener(self) -> Self {
        Self { tuple: Tuple { to: Endpoint::default(), ..self.tuple }, ..self }
    }
}

/// A socket's figures since it was opened. Bytes are payload.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Totals {
    pub sent: u64,
    pub received: u64,
    pub retransmits: u32,
    pub rtt_us: u32,
}

/// An address of 4 or 16 bytes.
pub fn ip(bytes: &[u8]) -> Option<Ip> {
    let v4 = <[u8; 4]>::try_from(bytes).map(IpAddr::from);
    v4.or_else(|_| <[u8; 16]>::try_from(bytes).map(IpAddr::from)).ok().map(Ip::from)
}

/// The `N` bytes at `offset`.
pub fn field<const N: usize>(bytes: &[u8], offset: usize) -> Option<[u8; N]> {
    bytes.get(offset..)?.first_chunk().copied()
}
