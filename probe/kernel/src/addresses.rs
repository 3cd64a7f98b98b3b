//! Which network namespace holds, or lately held, which address.

use std::net::IpAddr;
use std::ops::RangeInclusive;

use foldhash::HashMap;
use heddle_model::Shared;
use heddle_model::cgroup::Placement;
use heddle_model::outbox::Editor;
use heddle_model::report::Address;
use heddle_model::{Ip, Protocol};

use crate::netlink::addresses::{InterfaceAddress, is_distinct};
use crate::reported_set::{AFTERLIFE_MS, ReportedSet};
use crate::socket::{NamespaceId, Tuple};

const MAX_ADDRESSES: usize = 4096;
/// The most by which we may have noticed an end too late.
const LATE_MS: i64 = 10_000;

#[derive(Default)]
pub struct Addresses {
    records: Vec<Address>,
    holders: HashMap<Ip, NamespaceId>,
    /// The Services' addresses that the host holds for IPVS. They are not reported.
    of_services: HashMap<Ip, NamespaceId>,
    /// When an address got a new holder before we had seen the old one lose it.
    handovers: HashMap<Ip, i64>,
    /// Where the host's private bridges lead.
    private_subnets: Vec<ipnet::IpNet>,
    shown: ReportedSet,
}

/// A namespace, as its addresses name it.
pub struct Holder {
    pub id: NamespaceId,
    pub network: u64,
    pub placement: Shared<Placement>,
}

impl Addresses {
    /// Makes `assigned` all that a namespace holds. What is new it has held since `from_ms`.
    pub fn set(&mut self, holder: &Holder, assigned: &[InterfaceAddress], from_ms: i64, now_ms: i64) {
        let (of_services, assigned): (Vec<InterfaceAddress>, Vec<_>) = assigned.iter().partition(|it| it.of_service);
        let mut new = assigned.clone();
        let mut changed = Vec::new();
        for record in self.records.iter_mut().filter(|record| record.network == holder.network && record.until_ms == 0)
        {
            record.holder.clone_from(&holder.placement);
            if assigned.iter().all(|address| address.ip != record.ip) {
                record.until_ms = now_ms;
                changed.push(record.ip);
            }
            new.retain(|address| address.ip != record.ip);
        }
        for address in new {
            let local = holder.network == 0 && address.private_bridge;
            self.add(Address { prefix_length: address.prefix_length, local, ..record(holder, address.ip, from_ms) });
            changed.push(address.ip);
        }
        changed.into_iter().for_each(|ip| self.trim_overlaps(ip));

        self.holders.retain(|_, id| *id != holder.id);
        self.holders.extend(assigned.iter().map(|address| (address.ip, holder.id)));
        if holder.network == 0 {
            self.of_services = of_services.iter().map(|it| (it.ip, holder.id)).collect();
            let subnet =
                |address: &InterfaceAddress| ipnet::IpNet::new(address.ip.addr(), address.prefix_length as u8).ok();
            self.private_subnets = assigned.iter().filter(|it| it.private_bridge).filter_map(subnet).collect();
        }
        self.shown.outdated = true;
    }

    /// Notes an address in use by a namespace that cannot be read, most often because it is gone.
    pub fn note_in_use(&mut self, holder: &Holder, ip: Ip, from_ms: i64, at_ms: i64) {
        if !is_distinct(ip) {
            return;
        }
        match self.records.iter_mut().rfind(|record| record.network == holder.network && record.ip == ip) {
            Some(record) => record.until_ms = record.until_ms.max(at_ms + 1),
            None => {
                let prefix_length = if matches!(ip.addr(), IpAddr::V4(_)) { 32 } else { 128 };
                self.add(Address { prefix_length, until_ms: at_ms + 1, ..record(holder, ip, from_ms) });
                self.trim_overlaps(ip);
            }
        }
        self.shown.outdated = true;
    }

    fn add(&mut self, record: Address) {
        if self.records.len() >= MAX_ADDRESSES {
            let Some(ended) = self.records.iter().position(|record| record.until_ms != 0) else { return };
            self.records.remove(ended);
        }
        self.records.push(record);
    }

    /// An address was given up before its next holder started, however late we saw that.
    fn trim_overlaps(&mut self, ip: Ip) {
        let starts: Vec<_> = self.records.iter().filter(|it| it.ip == ip).map(|it| it.from_ms).collect();
        for record in self.records.iter_mut().filter(|record| record.ip == ip && record.until_ms != 0) {
            let overlap = record.from_ms.max(record.until_ms - LATE_MS) + 1..record.until_ms;
            if let Some(next_ms) = starts.iter().copied().filter(|it| overlap.contains(it)).min() {
                record.until_ms = next_ms;
                self.handovers.insert(ip, next_ms);
            }
        }
    }

    pub fn holder(&self, ip: Ip) -> Option<NamespaceId> {
        self.holders.get(&ip).copied()
    }

    /// The namespace from which a connection with this source comes.
    pub fn sender(&self, ip: Ip) -> Option<NamespaceId> {
        self.holder(ip).or_else(|| self.of_services.get(&ip).copied())
    }

    /// IPVS sends the host's own datagrams to a Service on without their socket, so eBPF sees only the replies.
    pub fn is_hidden_by_ipvs(&self, sent: Tuple) -> bool {
        sent.protocol == Protocol::Udp && sent.from.ip == sent.to.ip && self.of_services.contains_key(&sent.from.ip)
    }

    pub fn changed_hands(&self, ip: Ip, during: &RangeInclusive<i64>) -> bool {
        self.handovers.get(&ip).is_some_and(|at_ms| during.contains(at_ms))
    }

    /// Whether an address that no namespace is known to hold now is still this host's.
    pub fn was_here(&self, ip: Ip, at_ms: i64) -> bool {
        self.is_bridged(ip) || self.records.iter().any(|record| record.ip == ip && record.until_ms > at_ms - LATE_MS)
    }

    pub fn is_bridged(&self, ip: Ip) -> bool {
        self.private_subnets.iter().any(|subnet| subnet.contains(&ip.addr()))
    }

    pub fn expire(&mut self, now_ms: i64) {
        let before = self.records.len();
        self.records.retain(|record| record.until_ms == 0 || now_ms - record.until_ms < AFTERLIFE_MS);
        self.handovers.retain(|_, at_ms| now_ms - *at_ms < AFTERLIFE_MS);
        self.shown.outdated |= self.records.len() < before;
    }

    pub fn publish(&mut self, editor: &mut Editor) {
        self.shown.publish(editor, self.records.iter().cloned());
    }
}

fn record(holder: &Holder, ip: Ip, from_ms: i64) -> Address {
    Address { network: holder.network, ip, holder: holder.placement.clone(), from_ms, ..Address::default() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reused_address_has_one_holder_at_a_time_whichever_change_is_seen_first() {
        let holder = |id| Holder { id, network: id.into(), placement: Shared::default() };
        let ip = "10.0.0.5".parse().unwrap();
        let assigned = [InterfaceAddress { ip, prefix_length: 24, private_bridge: false, of_service: false }];
        for order in [[1, 2], [2, 1]] {
            let mut addresses = Addresses::default();
            addresses.set(&holder(1), &assigned, 1_000, 1_000);
            for id in order {
                addresses.set(&holder(id), if id == 2 { &assigned } else { &[] }, 5_000, 6_000);
            }
            let times: Vec<_> = addresses.records.iter().map(|it| (it.network, it.from_ms, it.until_ms)).collect();
            assert_eq!((times, addresses.holder(ip)), (vec![(1, 1_000, 5_000), (2, 5_000, 0)], Some(2)));
            assert!(addresses.changed_hands(ip, &(4_000..=6_000)) && !addresses.changed_hands(ip, &(6_000..=7_000)));
            addresses.expire(5_000 + AFTERLIFE_MS);
            assert_eq!(addresses.records.len(), 1);
        }
    }
}
