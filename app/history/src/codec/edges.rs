//! The stored form of a leg or a route. Either reads back as a link with one leg.

use std::sync::Arc;

use anyhow::{Context, Result};
use bytes::Bytes;
use heddle_graph::{End, Fact, Hop, Leg, Link, MeterId, Place, Protocols, Route, Signs, Verdicts, Via};
use heddle_model::report::{FailedLookup, Flow, Method};
use heddle_model::{NodeId, Protocol, Record};
use heddle_schema::{Evidence, Purpose};
use prost::Message;
use smallvec::smallvec;

use super::{Decoder, entry, id_bytes, number, numbered};
use crate::format;

const EVIDENCE: [Evidence; 3] = [Evidence::Exact, Evidence::Inferred, Evidence::Ambiguous];
const PURPOSES: [Option<Purpose>; 3] = [None, Some(Purpose::HealthCheck), Some(Purpose::Dns)];

impl format::Mark {
    pub fn of(serial: u32, signs: Signs) -> Self {
        let Signs { active, failed, connected, verdicts: Verdicts(verdicts), protocols: Protocols(protocols) } = signs;
        let signs = u32::from(active) | u32::from(failed) << 1 | u32::from(connected) << 2;
        Self { serial, signs, protocols, verdicts: verdicts.into(), ..Self::default() }
    }

    pub fn signs(&self) -> Signs {
        let [active, failed, connected] = [1, 2, 4].map(|bit| self.signs & bit != 0);
        Signs {
            active,
            failed,
            connected,
            verdicts: Verdicts(self.verdicts as u8),
            protocols: Protocols(self.protocols),
        }
    }
}

pub fn encode_leg(link: &Link, leg: &Leg, ends: &(End, End)) -> Bytes {
    let sighting = |fact: &Fact| format::Sighting {
        host: fact.origin.host.map(id_bytes).unwrap_or_default(),
        // The edge's ends say who the owner was.
        entry: entry(match fact.record() {
            Record::Flow(flow) => {
                Flow { owner: Default::default(), network: 0, name: flow.name.clone(), ..**flow }.into()
            }
            Record::FailedLookup(it) => lookup(&it.name, &it.reason),
            other => other.clone(),
        }),
    };
    let stored = format::Edge {
        server: leg.server,
        evidence: number(&EVIDENCE, leg.evidence),
        purpose: number(&PURPOSES, leg.purpose),
        crosses_zones: leg.crosses_zones,
        relayed: leg.relayed,
        borrows: link.borrowed.is_some(),
        sightings: [&link.flow]
            .into_iter()
            .chain(link.hop.as_ref().map(|hop| &hop.translation))
            .map(sighting)
            .collect(),
        ..between(ends, link.via.as_deref())
    };
    stored.encode_to_vec().into()
}

pub fn encode_route(route: &Route) -> Bytes {
    let flow = Flow {
        protocol: route.protocol.into(),
        client: route.addresses.client,
        client_translated: route.addresses.arrived_from,
        dialled: route.addresses.left_for,
        server: route.addresses.left_for,
        method: if route.measures_bytes { Method::Ebpf } else { Method::Conntrack }.into(),
        proxied: route.proxied,
        ..Flow::default()
    };
    let record = route.failed_lookup.as_deref().map_or_else(|| flow.into(), |(name, reason)| lookup(name, reason));
    let stored = format::Edge {
        server: route.server,
        evidence: number(&EVIDENCE, route.evidence),
        purpose: number(&PURPOSES, route.purpose),
        crosses_zones: route.crosses_zones,
        borrows: route.borrows,
        sightings: vec![format::Sighting { host: Bytes::new(), entry: entry(record) }],
        ..between(&route.ends, route.via.as_deref())
    };
    stored.encode_to_vec().into()
}

fn between((source, target): &(End, End), via: Option<&Via>) -> format::Edge {
    format::Edge {
        source: id_bytes(source.id),
        target: id_bytes(target.id),
        via: via.map(|via| id_bytes(via.service)).unwrap_or_default(),
        via_name: via.map(|via| via.name.to_string()).unwrap_or_default(),
        ..format::Edge::default()
    }
}

fn lookup(name: &str, reason: &str) -> Record {
    FailedLookup { name: name.into(), reason: reason.into(), ..FailedLookup::default() }.into()
}

impl Decoder {
    /// `place_of` is asked for the client's place, and then for the server's.
    pub fn link(
        &mut self,
        body: Bytes,
        meter: MeterId,
        stale: bool,
        mut place_of: impl FnMut(NodeId) -> Option<Arc<Place>>,
    ) -> Result<Link> {
        let it = format::Edge::decode(body)?;
        let mut end = |bytes: &Bytes| -> Result<End> {
            let id = NodeId::from_bytes(bytes)?;
            Ok(End { id, place: place_of(id).context("an edge ends at a node that is not stored")? })
        };
        let ends = Some((end(&it.source)?, end(&it.target)?));
        let via = NodeId::from_bytes(&it.via).ok().map(|service| Arc::new(Via { service, name: it.via_name.into() }));
        let mut sightings = it.sightings.into_iter().zip([meter, MeterId::NONE]).filter_map(|(seen, meter)| {
            Some(Fact::new(self.origin(NodeId::from_bytes(&seen.host).ok(), stale), seen.entry.record?, meter))
        });
        let flow = sightings.next().context("an edge has no flow")?;
        let hop = sightings
            .next()
            .map(|translation| Box::new(Hop { translation, spread: Vec::new(), carried: Default::default() }));
        let protocol = match flow.record() {
            Record::Translation(it) => it.protocol(),
            other => other.as_flow().map_or(Protocol::Udp, Flow::protocol),
        };
        let leg = Leg {
            from_ms: i64::MIN,
            ends,
            server: it.server,
            serving: true,
            vacant: false,
            relayed: it.relayed,
            evidence: numbered(&EVIDENCE, it.evidence),
            purpose: numbered(&PURPOSES, it.purpose),
            crosses_zones: it.crosses_zones,
            recorded_signs: None,
        };
        Ok(Link { via, hop, borrowed: it.borrows.then(Box::default), ..Link::new(flow, protocol, smallvec![leg]) })
    }
}
