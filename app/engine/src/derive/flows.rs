//! Which report counts a connection, so that each is counted once.
//!
//! The client's probe does, wherever there is one. Otherwise the host that masqueraded it does,
//! since the server saw only that host's address; otherwise the server's probe.

use std::sync::Arc;

use heddle_graph::{End, Fact, Hop, Leg, Link};
use heddle_model::report::{CaptureMode, Direction, FailedLookup, Flow, Translation};
use heddle_model::{Ip, NodeId, Protocol, Record};
use heddle_schema::Evidence;
use smallvec::{SmallVec, smallvec};

use super::Reader;
use super::holders::{Holders, Span, Vantage};
use super::routes::{Arrival, Call, is_docker_proxy};
use crate::Topic;
use crate::topic::is_redirected;

impl<'a> Reader<'a> {
    pub(super) fn flow(&self, host: NodeId, fact: &'a Fact, flow: &'a Flow) {
        let from = Vantage { origin: &fact.origin, host, network: flow.network };
        match flow.direction() {
            // The relay's second connection is already part of its client's edge.
            Direction::Outbound if is_docker_proxy(&flow.owner) => {}
            Direction::Outbound if is_redirected(flow) => {
                self.outbound(from, fact, flow).into_iter().for_each(|link| self.link(link));
                self.lend_to_sidecar(from, fact, flow);
            }
            Direction::Outbound => {
                let sidecar = (flow.network != 0).then(|| self.sidecar_flows(from, fact, flow)).flatten().map(Arc::new);
                let links = self.outbound(from, fact, flow).into_iter();
                links.for_each(|link| self.link(Link { sidecar: sidecar.clone(), ..link }));
            }
            Direction::Inbound => self.inbound(from, fact, flow),
        }
    }

    /// For one that masquerades. The server's own flow counts the others.
    pub(super) fn translated(&self, host: NodeId, fact: &'a Fact, it: &'a Translation) -> Link {
        let from = Vantage { origin: &fact.origin, host, network: 0 };
        let call = Call {
            from,
            protocol: it.protocol,
            client: it.client_translated,
            server: it.server,
            dialled: it.dialled,
            name: "",
        };
        let sent_it = |host| !self.filed(Topic::Outbound(host, it.protocol, it.client, it.dialled)).is_empty();
        let clients = (it.client, &self.holders(from, it.client, &sent_it));
        let legs = self.unreported_legs(from, clients, it.server.port, self.window(fact), &sent_it, &|span| {
            self.arrivals(call, &self.servers(call), span)
        });
        let via = self.via(&fact.origin, it.protocol, it.dialled, true, "");
        Link { via, ..Link::new(fact.clone(), it.protocol(), legs) }
    }

    pub(super) fn failed_lookup(&self, host: NodeId, fact: &'a Fact, lookup: &FailedLookup) {
        let asker = self.owner(host, &fact.origin, &lookup.owner, false);
        let leg =
            Arrival::at(Span::ALWAYS, asker.clone(), Default::default(), Evidence::Exact).from(asker, Evidence::Exact);
        self.link(Link::new(fact.clone(), Protocol::Udp, smallvec![leg]));
    }

    pub(super) fn outbound(&self, from: Vantage<'a>, fact: &'a Fact, flow: &'a Flow) -> SmallVec<[Link; 1]> {
        let removed = || self.has_ended(from).then(|| self.removed(from.origin, true));
        let Some(source) = self.owner(from.host, from.origin, &flow.owner, true).or_else(removed) else {
            return SmallVec::new();
        };
        let call = Call {
            from,
            protocol: flow.protocol,
            client: flow.client_translated,
            server: flow.server,
            dialled: flow.dialled,
            name: &flow.name,
        };
        let link = |call: Call<'a>, servers: &Holders<'a>, hop: Option<Box<Hop>>, source: Option<End>, evidence| {
            let translated = hop.is_some() || flow.server != flow.dialled;
            let via = self.via(from.origin, flow.protocol, flow.dialled, translated, &flow.name);
            let arrivals = self.arrivals(call, servers, self.window(fact)).into_iter();
            let legs = arrivals.map(|arrival| arrival.from(source.clone(), evidence)).collect();
            Link { via, hop, ..Link::new(fact.clone(), flow.protocol(), legs) }
        };
        let servers = self.servers(call);
        let (mut onward, mut evidence) = (self.passed_on(call, &servers), self.evidence_for(from, flow, &source));
        if onward.is_empty() {
            onward = self.seen_by_backends(call);
            if onward.is_empty() || self.is_answered_here(call) {
                return smallvec![link(call, &servers, None, Some(source), evidence)];
            }
            evidence = Evidence::Inferred;
        }
        let mut source = Some(source);
        let rivals = || self.records(Topic::flow(from.host, flow), Record::as_flow);
        if onward.iter().any(|(_, next)| next.server != onward[0].1.server) {
            // This address's connections were spread, and nothing says whose went where.
            let owners: Vec<_> =
                rivals().filter_map(|(_, it)| self.owner(from.host, from.origin, &it.owner, true)).collect();
            if owners.iter().any(|owner| owner.id != owners[0].id) {
                (source, evidence) = (self.common_end(&owners), Evidence::Ambiguous);
            }
        }
        let (mut spread, mut carried) = (Vec::new(), Arc::<[Fact]>::default());
        if onward.len() > 1 {
            carried = rivals().map(|(fact, _)| fact.clone()).collect();
            spread = onward.iter().map(|(translation, _)| (*translation).clone()).collect();
        }
        let through = |(translation, next): (&Fact, Call<'a>)| {
            let hop = Hop { translation: translation.clone(), spread: spread.clone(), carried: carried.clone() };
            link(next, &self.servers(next), Some(Box::new(hop)), source.clone(), evidence)
        };
        onward.into_iter().map(through).collect()
    }

    /// A process that is gone was placed by its cgroup alone. That is no proof of a call by the host from within a pod.
    fn evidence_for(&self, from: Vantage<'a>, flow: &Flow, source: &End) -> Evidence {
        let is_on_host = source.place.host.is_some() && source.place.container.or(source.place.pod).is_none();
        let in_pods_network = || self.own_namespace(from).is_some_and(|end| end.place.pod.is_some());
        let is_doubtful =
            || flow.owner.placement.in_pod || flow.owner.process.is_none() && from.network != 0 && in_pods_network();
        if is_on_host && is_doubtful() { Evidence::Inferred } else { Evidence::Exact }
    }

    fn inbound(&self, at: Vantage<'a>, fact: &'a Fact, flow: &'a Flow) {
        if flow.client.addr().is_loopback() {
            return;
        }
        let translations = || {
            self.records(Topic::TranslatedTo(at.host, flow.protocol, flow.client, flow.dialled), Record::as_translation)
        };
        let sent_it = |host| {
            let dialled = translations().map(|(_, it)| it.dialled).chain([flow.dialled]);
            dialled
                .into_iter()
                .any(|server| !self.filed(Topic::Outbound(host, flow.protocol, flow.client, server)).is_empty())
        };
        let arrive = |span| {
            let call = Call {
                from: at,
                protocol: flow.protocol,
                client: flow.client,
                server: flow.dialled,
                dialled: flow.dialled,
                name: "",
            };
            if is_docker_proxy(&flow.owner) {
                return self.published(call, at, span).unwrap_or_default();
            }
            let target = self.owner(at.host, at.origin, &flow.owner, false);
            vec![Arrival { serving: true, ..Arrival::at(span, target, flow.dialled, Evidence::Exact) }]
        };
        let clients = self.holders(at, flow.client, &sent_it);
        let legs =
            self.unreported_legs(at, (flow.client, &clients), flow.dialled.port, self.window(fact), &sent_it, &arrive);
        if legs.iter().any(|leg| leg.ends.is_some()) {
            let hop = translations().next();
            let via = hop.and_then(|(_, it)| self.via(at.origin, it.protocol, it.dialled, true, ""));
            let hop = hop.map(|(translation, _)| {
                Box::new(Hop { translation: translation.clone(), spread: Vec::new(), carried: Default::default() })
            });
            self.link(Link { via, hop, ..Link::new(fact.clone(), flow.protocol(), legs) });
        } else {
            let mut callers: SmallVec<[_; 2]> = clients.iter().filter_map(|(_, holder)| holder.inside).collect();
            callers.dedup_by_key(|from| from.host);
            self.lend_to_callers(fact, flow, &callers, &|| translations().map(|(_, it)| it.dialled).collect());
        }
    }

    /// Legs from a client's address, with ends only for the times when no probe of its own counts them.
    fn unreported_legs(
        &self,
        at: Vantage<'a>,
        (client, holders): (Ip, &Holders<'a>),
        port: u32,
        during: Span,
        sent_it: &dyn Fn(NodeId) -> bool,
        arrive: &dyn Fn(Span) -> Vec<Arrival>,
    ) -> SmallVec<[Leg; 1]> {
        let mut legs = SmallVec::new();
        for (span, present) in during.eras(holders) {
            let source = match self.one_holder(&present) {
                None if holders.is_empty() => self.outside_client(at.origin, client, port).zip(Some(Evidence::Exact)),
                None => None,
                Some(holder) => {
                    let mut probes = present.iter().filter_map(|holder| holder.inside);
                    // Polling misses short connections. A host's own address is no proof of who called,
                    // because it may have masqueraded for others.
                    let missed = |inside: Vantage<'_>| {
                        inside.network != 0
                            && self.capture_mode(inside.host) == CaptureMode::Polling
                            && !sent_it(inside.host)
                    };
                    holder.end.filter(|_| probes.all(missed)).map(|end| (end, holder.evidence.max(Evidence::Inferred)))
                }
            };
            let arrivals = source.as_ref().map_or_else(Vec::new, |_| arrive(span));
            if arrivals.is_empty() {
                legs.push(Arrival::at(span, None, Default::default(), Evidence::Exact).from(None, Evidence::Exact));
            }
            let (source, evidence) = source.unzip();
            legs.extend(arrivals.into_iter().map(|arrival| arrival.from(source.clone(), evidence.unwrap_or_default())));
        }
        legs
    }

    /// All the time that a flow's readings can speak of, from now on.
    fn window(&self, fact: &Fact) -> Span {
        Span { from: fact.origin.app_time(self.facts.traffic(fact).earliest_ms()).min(i64::MAX - 1), ..Span::ALWAYS }
    }
}
