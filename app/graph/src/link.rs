//! A flow joined to its two ends. Views fold links into edges.

use std::sync::Arc;

use heddle_model::report::{Direction, FailedLookup, Flow, Method};
use heddle_model::{Endpoint, Ip, NodeId, Protocol, Record};
use heddle_schema::{Evidence, Purpose};
use smallvec::SmallVec;

use crate::{Borrowed, Fact, Level, Place, SidecarFlows, Signs, Totals};

/// A failed lookup is a link too, with its asker at both ends, so that it is counted and stored as traffic is.
#[derive(Clone, Debug, PartialEq)]
pub struct Link {
    /// The one flow or translation whose figures count, so that no connection counts twice.
    pub flow: Fact,
    pub protocol: Protocol,
    pub via: Option<Arc<Via>>,
    pub hop: Option<Box<Hop>>,
    /// Set if it counts only the requests of its flow, whose connections another link counts.
    pub borrowed: Option<Box<Borrowed>>,
    /// Set if it is a sidecar's, whose requests take the times that the application saw.
    pub sidecar: Option<Arc<SidecarFlows>>,
    /// Who the ends were over time, in order. There is more than one when an address or a port changed hands.
    pub legs: SmallVec<[Leg; 1]>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Via {
    pub service: NodeId,
    pub name: Box<str>,
}

/// A translation by a host other than the one that reported the flow. Where it left no trace in conntrack, the
/// backend's inbound flow stands for it.
#[derive(Clone, Debug, PartialEq)]
pub struct Hop {
    pub translation: Fact,
    /// All translations that this flow's connections are spread over, when there is more than this one.
    pub spread: Vec<Fact>,
    /// With a spread, all flows that those translations carry, this link's among them.
    pub carried: Arc<[Fact]>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Leg {
    /// On the app's clock; it lasts until the next leg begins.
    pub from_ms: i64,
    /// Client and server. Absent when one of them has left the map.
    pub ends: Option<(End, End)>,
    /// Where the connections finally arrived.
    pub server: Endpoint,
    /// False while nothing was known to listen there.
    pub serving: bool,
    /// True while nothing held an address that is otherwise on the map: only failures are believed.
    pub vacant: bool,
    /// Whether Docker relayed it from a published port.
    pub relayed: bool,
    pub evidence: Evidence,
    pub purpose: Option<Purpose>,
    /// Absent unless the zones of both ends are known.
    pub crosses_zones: Option<bool>,
    /// In the past, as they were recorded, since counts are kept in coarser steps than states are.
    pub recorded_signs: Option<Signs>,
}

impl Leg {
    #[inline]
    pub fn signs(&self, totals: &Totals) -> Signs {
        self.recorded_signs.unwrap_or_else(|| totals.signs())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct End {
    /// On the map, unless [`Place::finest`] says otherwise.
    pub id: NodeId,
    pub place: Arc<Place>,
}

/// The addresses that a connection's packets bear where network policies meet them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Addresses {
    pub client: Ip,
    /// Where they were bound as they left the client's host.
    pub left_for: Endpoint,
    /// The client's address as the server saw it.
    pub arrived_from: Ip,
}

impl End {
    pub fn container(&self) -> Option<&NodeId> {
        self.place.container.as_ref().filter(|_| self.place.finest <= Level::Container)
    }

    pub fn pod(&self) -> Option<&NodeId> {
        self.place.pod.as_ref().filter(|_| self.place.finest <= Level::Pod)
    }

    /// The finest node on the map that stands for it.
    pub fn shown(&self) -> &NodeId {
        let holder = || self.container().or(self.pod()).or(self.place.workload.as_ref()).or(self.place.host.as_ref());
        if self.place.finest == Level::Process { &self.id } else { holder().unwrap_or(&self.id) }
    }

    /// Itself and all that it lies in, whether or not they are still on the map.
    pub fn lineage(&self) -> impl Iterator<Item = NodeId> {
        [self.id].into_iter().chain(self.place.ids().filter(|id| *id != self.id))
    }

    /// The nodes under which a snapshot lists its links. A pod's are found through the pod, which keeps that list short.
    pub(crate) fn anchors(&self) -> impl Iterator<Item = NodeId> {
        let pod = self.pod().copied();
        pod.into_iter().chain(self.lineage().take(if pod.is_some() { 0 } else { usize::MAX }))
    }
}

impl Link {
    pub fn new(flow: Fact, protocol: Protocol, legs: SmallVec<[Leg; 1]>) -> Self {
        Self { flow, protocol, via: None, hop: None, borrowed: None, sidecar: None, legs }
    }

    pub fn ends(&self) -> impl Iterator<Item = &End> + Clone {
        self.legs.iter().filter_map(|leg| leg.ends.as_ref()).flat_map(|(source, target)| [source, target])
    }

    pub fn failed_lookup(&self) -> Option<&FailedLookup> {
        // The protocol is at hand, and a large map's records are seldom in the processor's cache.
        (self.protocol == Protocol::Udp).then(|| self.flow.record().as_failed_lookup()).flatten()
    }

    /// Whether all of its flow's traffic belongs to its one leg.
    #[inline]
    pub fn is_plain(&self) -> bool {
        matches!(&self.legs[..], [only] if !only.vacant) && !self.is_spread()
    }

    /// Whether its share of its flow depends on the traffic of other records.
    #[inline]
    pub(crate) fn is_spread(&self) -> bool {
        self.hop.as_ref().is_some_and(|hop| !hop.spread.is_empty())
            || self.borrowed.as_ref().is_some_and(|it| !it.carriers.groups.is_empty())
    }

    /// Whether it has [`Link::sharers`].
    pub(crate) fn has_sharers(&self) -> bool {
        self.is_spread() || self.sidecar.is_some()
    }

    /// The other records on whose traffic its share or its times depend.
    pub(crate) fn sharers(&self) -> impl Iterator<Item = &Fact> {
        fn of_hop(link: &Link) -> impl Iterator<Item = &Fact> {
            link.hop.iter().flat_map(|hop| hop.spread.iter().chain(&*hop.carried))
        }
        let carriers = self.borrowed.iter().flat_map(|it| {
            let readers = it.carriers.readers.iter().flat_map(|link| of_hop(link).chain([&link.flow]));
            it.carriers.groups.iter().flatten().chain(readers)
        });
        of_hop(self).chain(carriers).chain(self.sidecar.iter().flat_map(|it| it.asked.iter().chain(&it.onward)))
    }

    /// Conntrack counts no bytes, and a socket table counts only TCP's.
    pub fn measures_bytes(&self) -> bool {
        self.flow.record().as_flow().is_some_and(|flow| match flow.method() {
            Method::Ebpf => true,
            Method::SocketTable => self.protocol == Protocol::Tcp,
            Method::Conntrack => false,
        })
    }

    /// Whether a proxy for the whole node carried it, between ports of its own.
    pub fn is_proxied(&self) -> bool {
        self.flow.record().as_flow().is_some_and(|flow| flow.proxied)
    }

    /// What a backend saw arrive, if only that shows where a call to a Service went.
    pub fn backend_sighting(&self) -> Option<(&Fact, &Flow)> {
        self.hop.as_ref().and_then(|hop| Some((&hop.translation, hop.translation.record().as_flow()?)))
    }

    pub fn addresses(&self) -> Addresses {
        if let Some((_, seen)) = self.backend_sighting() {
            let client = self.flow.record().as_flow().map_or(seen.client, |flow| flow.client);
            return Addresses { client, left_for: seen.dialled, arrived_from: seen.client };
        }
        let hop = self.hop.as_ref().map_or(&self.flow, |hop| &hop.translation).record().as_translation();
        let (client, left_for, arrived_from) = match (self.flow.record(), hop) {
            (Record::Flow(flow), _) if flow.direction() == Direction::Outbound => {
                (flow.client, flow.server, hop.map_or(flow.client_translated, |it| it.client_translated))
            }
            (_, Some(it)) => (it.client, it.dialled, it.client_translated),
            (other, None) => other.as_flow().map(|flow| (flow.client, flow.dialled, flow.client)).unwrap_or_default(),
        };
        Addresses { client, left_for, arrived_from }
    }
}
