//! Who holds which address, who listens, and who talks to whom.
//!
//! `network` names a network namespace: 0 is the host's own, and any other number is never reused
//! while the probe runs. A record with `until_ms` set has ended, and stays in the report for as long
//! as traffic from its time does.

use super::ProcessKey;
use crate::cgroup::Placement;
use crate::{Endpoint, Ip, Protocol, Shared};

/// How this host's connections are captured, and what was missed.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, prost::Message)]
pub struct Capture {
    #[prost(enumeration = "CaptureMode", tag = "1")]
    pub mode: i32,
    /// Events that the kernel could not hand over, since the probe started.
    #[prost(uint64, tag = "2")]
    pub lost_events: u64,
    /// Connections folded into a coarser key because a table was full, since the probe started.
    #[prost(uint64, tag = "3")]
    pub overflowed: u64,
    /// When either count last rose.
    #[prost(int64, tag = "4")]
    pub last_loss_ms: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, prost::Enumeration, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum CaptureMode {
    None = 0,
    /// Socket tables alone: short connections are missed.
    Polling = 1,
    /// Socket tables and conntrack events: short connections are known by network namespace.
    Conntrack = 2,
    Ebpf = 3,
}

impl CaptureMode {
    pub fn as_str(self) -> &'static str {
        self.into()
    }
}

/// An address of one network namespace, for the time it held it. Loopback is not reported.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, prost::Message)]
pub struct Address {
    #[prost(uint64, tag = "1")]
    pub network: u64,
    #[prost(message, required, tag = "2")]
    pub ip: Ip,
    #[prost(uint32, tag = "3")]
    pub prefix_length: u32,
    /// Of the host's namespace only: an address that means nothing elsewhere, as `docker0`'s.
    #[prost(bool, tag = "4")]
    pub local: bool,
    /// Where the namespace's oldest process runs: its container or pod sandbox. Empty for the host's.
    #[prost(message, required, tag = "5")]
    pub holder: Shared<Placement>,
    /// When the namespace took the address; if that is unknown, when its oldest process started.
    #[prost(int64, tag = "6")]
    pub from_ms: i64,
    #[prost(int64, tag = "7")]
    pub until_ms: i64,
}

/// Whose socket it is, as far as the evidence goes.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, prost::Message)]
pub struct Owner {
    /// Set only while the report holds that `Process`. Once it exits, its traffic folds by `program`.
    #[prost(message, optional, tag = "1")]
    pub process: Option<ProcessKey>,
    /// The short name of the program; empty when only the network namespace is known.
    #[prost(string, tag = "2")]
    pub program: String,
    /// Where the program ran, or without one, the holder of the network namespace.
    #[prost(message, required, tag = "3")]
    pub placement: Shared<Placement>,
}

/// A listening TCP socket, or a UDP socket that serves.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, prost::Message)]
pub struct Listener {
    #[prost(uint64, tag = "1")]
    pub network: u64,
    #[prost(enumeration = "Protocol", tag = "2")]
    pub protocol: i32,
    /// An unspecified address listens on all.
    #[prost(message, required, tag = "3")]
    pub local: Endpoint,
    /// Of a socket that several processes share, the oldest of the program that serves it.
    #[prost(message, required, tag = "4")]
    pub owner: Owner,
    /// When it began to listen; if that is unknown, when its owner started.
    #[prost(int64, tag = "5")]
    pub from_ms: i64,
    #[prost(int64, tag = "6")]
    pub until_ms: i64,
    /// Where a `docker-proxy` takes its connections. Docker forgets that when the container stops.
    #[prost(message, optional, tag = "7")]
    pub relays_to: Option<Endpoint>,
}

/// All connections of one owner to one server, or from one client address. Every field is identity;
/// the counts travel as [`super::Traffic`].
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, prost::Message)]
pub struct Flow {
    #[prost(uint64, tag = "1")]
    pub network: u64,
    #[prost(enumeration = "Protocol", tag = "2")]
    pub protocol: i32,
    #[prost(enumeration = "Direction", tag = "3")]
    pub direction: i32,
    #[prost(message, required, tag = "4")]
    pub owner: Shared<Owner>,
    /// The client's address as its socket has it (outbound), or as the server sees it (inbound).
    #[prost(message, required, tag = "5")]
    pub client: Ip,
    /// The client's address after this host's NAT; equal to `client` without one.
    #[prost(message, required, tag = "6")]
    pub client_translated: Ip,
    /// What the client asked for (outbound), or where it was bound as it entered the server's namespace (inbound).
    #[prost(message, required, tag = "7")]
    pub dialled: Endpoint,
    /// `dialled` after this host's NAT; equal to it without one. Unspecified, with port 0, for
    /// connections to many addresses that were folded because a table was full.
    #[prost(message, required, tag = "8")]
    pub server: Endpoint,
    /// The name that this client looked up to get `dialled`; of several that fit, all, with [`NAME_SEPARATOR`] between.
    #[prost(string, tag = "9")]
    pub name: String,
    #[prost(enumeration = "Method", tag = "10")]
    pub method: i32,
    /// It was handed to a proxy that serves the whole node, whose own connections are not reported.
    #[prost(bool, tag = "11")]
    pub proxied: bool,
}

pub const NAME_SEPARATOR: &str = " or ";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, prost::Enumeration)]
pub enum Direction {
    Outbound = 0,
    Inbound = 1,
}

/// How a flow was seen.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, prost::Enumeration, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Method {
    #[strum(serialize = "sock_diag")]
    SocketTable = 0,
    Conntrack = 1,
    Ebpf = 2,
}

impl Method {
    pub fn as_str(self) -> &'static str {
        self.into()
    }
}

/// Connections from another machine whose destination this host rewrote: a NodePort, a hostPort or
/// a published port. Every field is identity; the counts travel as [`super::Traffic`].
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, prost::Message)]
pub struct Translation {
    #[prost(enumeration = "Protocol", tag = "1")]
    pub protocol: i32,
    #[prost(message, required, tag = "2")]
    pub client: Ip,
    /// The client's address after masquerading; equal to `client` without it.
    #[prost(message, required, tag = "3")]
    pub client_translated: Ip,
    #[prost(message, required, tag = "4")]
    pub dialled: Endpoint,
    #[prost(message, required, tag = "5")]
    pub server: Endpoint,
}

/// Where this host's probe reaches the app.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, prost::Message)]
pub struct AppAddress {
    #[prost(message, required, tag = "1")]
    pub server: Endpoint,
}

/// One client's failed lookups of one name. They are counted as [`super::Slice::refused`].
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, prost::Message)]
pub struct FailedLookup {
    #[prost(message, required, tag = "1")]
    pub owner: Owner,
    /// Empty for names folded because a table was full.
    #[prost(string, tag = "2")]
    pub name: String,
    /// `NXDOMAIN`, `SERVFAIL`, ...
    #[prost(string, tag = "3")]
    pub reason: String,
}
