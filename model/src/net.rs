//! Addresses as reports carry them.

use std::fmt;
use std::net::{IpAddr, Ipv6Addr, SocketAddr};

use prost::bytes::{Buf, BufMut};
use prost::encoding::{DecodeContext, WireType};
use prost::{DecodeError, Message};

/// An IP address. IPv4 is stored in its mapped form, so `::ffff:10.0.0.1` equals `10.0.0.1`.
///
/// It is aligned as a port is, so that an [`Endpoint`] has no padding. That makes each of a map's flows a fifth smaller.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(Rust, packed(4))]
pub struct Ip(Halves);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, prost::Message)]
struct Halves {
    #[prost(uint64, tag = "1")]
    high: u64,
    #[prost(uint64, tag = "2")]
    low: u64,
}

/// That of its halves, which must be copied out to be borrowed.
impl Message for Ip {
    fn encode_raw(&self, buf: &mut impl BufMut) {
        { self.0 }.encode_raw(buf);
    }

    fn merge_field(
        &mut self,
        tag: u32,
        wire_type: WireType,
        buf: &mut impl Buf,
        context: DecodeContext,
    ) -> Result<(), DecodeError> {
        let mut halves = self.0;
        halves.merge_field(tag, wire_type, buf, context).map(|()| self.0 = halves)
    }

    fn encoded_len(&self) -> usize {
        { self.0 }.encoded_len()
    }

    fn clear(&mut self) {
        *self = Self::default();
    }
}

impl Ip {
    pub fn is_private(self) -> bool {
        match self.addr() {
            // 100.64.0.0/10 is carrier-grade NAT, which clusters and VPNs also use.
            IpAddr::V4(ip) => ip.is_private() || ip.is_link_local() || matches!(ip.octets(), [100, 64..128, ..]),
            IpAddr::V6(ip) => ip.is_unique_local() || ip.is_unicast_link_local(),
        }
    }

    /// Such an address is meant for one link, and others may use it too.
    pub fn is_link_local(self) -> bool {
        match self.addr() {
            IpAddr::V4(ip) => ip.is_link_local(),
            IpAddr::V6(ip) => ip.is_unicast_link_local(),
        }
    }

    pub fn addr(self) -> IpAddr {
        Ipv6Addr::from_bits(u128::from(self.0.high) << 64 | u128::from(self.0.low)).to_canonical()
    }
}

impl From<IpAddr> for Ip {
    fn from(addr: IpAddr) -> Self {
        let bits = match addr {
            IpAddr::V4(v4) => v4.to_ipv6_mapped().to_bits(),
            IpAddr::V6(v6) => v6.to_bits(),
        };
        Self(Halves { high: (bits >> 64) as u64, low: bits as u64 })
    }
}

impl std::str::FromStr for Ip {
    type Err = std::net::AddrParseError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.parse::<IpAddr>().map(Self::from)
    }
}

impl fmt::Display for Ip {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.addr(), f)
    }
}

impl fmt::Debug for Ip {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// An address and a port. Port 0 stands for many ports, folded because a table was full.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, prost::Message)]
#[prost(skip_debug)]
pub struct Endpoint {
    #[prost(message, required, tag = "1")]
    pub ip: Ip,
    #[prost(uint32, tag = "2")]
    pub port: u32,
}

impl From<SocketAddr> for Endpoint {
    fn from(addr: SocketAddr) -> Self {
        Self { ip: addr.ip().into(), port: addr.port().into() }
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.ip.addr() {
            IpAddr::V4(ip) => write!(f, "{ip}:{}", self.port),
            IpAddr::V6(ip) => write!(f, "[{ip}]:{}", self.port),
        }
    }
}

impl fmt::Debug for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, prost::Enumeration, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Protocol {
    Tcp = 0,
    Udp = 1,
    /// Only Services and published ports name it; its traffic is not captured.
    Sctp = 2,
}

impl Protocol {
    pub fn as_str(self) -> &'static str {
        self.into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mapped_address_is_its_ipv4_address() {
        let mapped: Ip = "::ffff:10.0.0.1".parse().unwrap();
        assert_eq!(mapped, "10.0.0.1".parse().unwrap());
        assert_eq!(mapped.to_string(), "10.0.0.1");
        assert_eq!("::1".parse::<Ip>().unwrap().to_string(), "::1");
    }
}
