//! One network namespace's addresses, by rtnetlink(7).

use std::io;

use foldhash::HashMap;
use heddle_model::Ip;
use libc::{IFA_ADDRESS, IFA_LOCAL, IFLA_IFNAME, IFLA_INFO_KIND, IFLA_LINKINFO, RTM_GETADDR, RTM_GETLINK};

use super::{DUMP, Netlink, attribute};
use crate::socket::{field, ip};

const ADDRESS_CHANGES: u32 = (libc::RTMGRP_IPV4_IFADDR | libc::RTMGRP_IPV6_IFADDR) as u32;
/// The sizes of an `ifinfomsg` and an `ifaddrmsg`, the place of the interface's index in both, and of the prefix's length.
const LINK_HEADER: usize = 16;
const ADDRESS_HEADER: usize = 8;
const INDEX: usize = 4;
const PREFIX_LENGTH: usize = 1;
/// kube-proxy's IPVS mode puts every Service's address on this interface of every node.
const SERVICES_INTERFACE: &str = "kube-ipvs0";

pub struct Interfaces {
    requests: Netlink,
    pub changes: Netlink,
}

#[derive(Clone, Copy)]
pub struct InterfaceAddress {
    pub ip: Ip,
    pub prefix_length: u32,
    /// On a bridge that a container runtime makes alike on every host.
    pub private_bridge: bool,
    /// A Service's, which names no host. This host's own calls to that Service come from it.
    pub of_service: bool,
}

impl Interfaces {
    pub fn open() -> io::Result<Self> {
        Ok(Self { requests: Netlink::open(None, 0)?, changes: Netlink::open(None, ADDRESS_CHANGES)? })
    }

    /// The addresses that tell this namespace from others.
    pub fn list(&mut self) -> io::Result<Vec<InterfaceAddress>> {
        self.changes.drain(4096, |_| {});
        let mut links = HashMap::default();
        self.requests.ask(RTM_GETLINK, DUMP, &[0; LINK_HEADER], |reply| links.extend(link(reply)))?;
        let mut addresses = Vec::new();
        self.requests.ask(RTM_GETADDR, DUMP, &[0; ADDRESS_HEADER], |reply| addresses.extend(address(reply, &links)))?;
        Ok(addresses)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum InterfaceKind {
    Services,
    PrivateBridge,
    Veth,
}

fn link(reply: &[u8]) -> Option<(u32, InterfaceKind)> {
    let attributes = reply.get(LINK_HEADER..)?;
    let text = |value| str::from_utf8(value).unwrap_or_default().trim_end_matches('\0');
    let name = text(attribute(attributes, IFLA_IFNAME)?);
    let link = match text(attribute(attribute(attributes, IFLA_LINKINFO)?, IFLA_INFO_KIND)?) {
        _ if name == SERVICES_INTERFACE => InterfaceKind::Services,
        "bridge" if is_private_bridge(name) => InterfaceKind::PrivateBridge,
        "veth" => InterfaceKind::Veth,
        _ => return None,
    };
    Some((u32::from_ne_bytes(field(reply, INDEX)?), link))
}

fn is_private_bridge(name: &str) -> bool {
    let docker_network = |id: &str| id.len() == 12 && id.bytes().all(|digit| digit.is_ascii_hexdigit());
    name.strip_prefix("br-").is_some_and(docker_network)
        || ["docker", "podman", "cni-podman", "nerdctl", "virbr", "lxcbr", "lxdbr"]
            .iter()
            .any(|it| name.starts_with(it))
}

fn address(reply: &[u8], links: &HashMap<u32, InterfaceKind>) -> Option<InterfaceAddress> {
    let attributes = reply.get(ADDRESS_HEADER..)?;
    // On a point-to-point link, IFA_ADDRESS is the peer's.
    let ip = ip(attribute(attributes, IFA_LOCAL).or_else(|| attribute(attributes, IFA_ADDRESS))?)?;
    let link = links.get(&u32::from_ne_bytes(field(reply, INDEX)?)).copied();
    let private_bridge = link == Some(InterfaceKind::PrivateBridge);
    // Each end of each container's link has one of these, and some CNIs make them all alike.
    let is_plumbing = link.is_some() && ip.addr().is_ipv6() && ip.is_link_local();
    let assigned = InterfaceAddress {
        ip,
        prefix_length: reply[PREFIX_LENGTH].into(),
        private_bridge,
        of_service: link == Some(InterfaceKind::Services),
    };
    (is_distinct(ip) && !is_plumbing).then_some(assigned)
}

/// Whether an address can stand for one namespace.
pub fn is_distinct(ip: Ip) -> bool {
    !ip.addr().is_loopback() && !ip.addr().is_unspecified()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::netlink::encode;

    fn interface(kind: &str, name: &str) -> Vec<u8> {
        let kind = encode(IFLA_LINKINFO, &encode(IFLA_INFO_KIND, kind.as_bytes()));
        [vec![0; LINK_HEADER], kind, encode(IFLA_IFNAME, name.as_bytes())].concat()
    }

    #[test]
    fn every_address_counts_but_those_of_services_and_of_containers_links() {
        let (ipv4, ipv6): (&[u8], &[u8]) = (&[169, 254, 20, 10], &(0xfe80_u128 << 112 | 1).to_be_bytes());
        for (kind, name, ip, counts) in [
            ("dummy", "nodelocaldns", ipv4, true),
            ("dummy", "kube-ipvs0", ipv4, false),
            ("vlan", "eth0.7", ipv6, true),
            ("veth", "cali1", ipv6, false),
            ("veth", "eth0", ipv4, true),
        ] {
            let assigned = [vec![0; ADDRESS_HEADER], encode(IFA_LOCAL, ip)].concat();
            assert_eq!(
                address(&assigned, &link(&interface(kind, name)).into_iter().collect())
                    .is_some_and(|it| !it.of_service),
                counts,
                "{name}"
            );
        }
    }

    #[test]
    fn fuzz_links_and_addresses() {
        let bridge = interface("bridge", "docker0");
        let assigned = [vec![0; ADDRESS_HEADER], encode(IFA_LOCAL, &[192, 0, 2, 1])].concat();
        assert!(link(&bridge).is_some() && address(&assigned, &HashMap::default()).is_some());
        heddle_fuzz::bytes(&[bridge, assigned], 5000, |bytes| _ = address(bytes, &link(bytes).into_iter().collect()));
    }
}
