//! Where a connection to an address and port arrived: the Service, the holder, the listener.

use std::sync::Arc;

use heddle_graph::{End, Fact, Leg, Origin, Via};
use heddle_model::report::{ContainerState, Listener, NAME_SEPARATOR, Owner, Service};
use heddle_model::{Endpoint, Ip, Kind, NodeId, Record};
use heddle_schema::Evidence;

use super::Reader;
use super::holders::{Holder, Holders, Span, Vantage};
use crate::Topic;

/// The default range, which kube-proxy before 1.24 holds open with sockets that never accept.
const NODE_PORTS: std::ops::RangeInclusive<u32> = 30_000..=32_767;

/// A client's packets as they leave a namespace.
#[derive(Clone, Copy)]
pub(super) struct Call<'a> {
    pub from: Vantage<'a>,
    pub protocol: i32,
    pub client: Ip,
    pub server: Endpoint,
    /// What the client asked for.
    pub dialled: Endpoint,
    /// The DNS name that was dialled, those that may have been, or empty.
    pub name: &'a str,
}

/// The server's half of a [`Leg`].
#[derive(Clone)]
pub(super) struct Arrival {
    pub from_ms: i64,
    pub target: Option<End>,
    pub server: Endpoint,
    pub serving: bool,
    pub vacant: bool,
    pub relayed: bool,
    pub evidence: Evidence,
}

impl Arrival {
    pub fn at(span: Span, target: Option<End>, server: Endpoint, evidence: Evidence) -> Self {
        Self { from_ms: span.from, target, server, serving: false, vacant: false, relayed: false, evidence }
    }

    pub fn from(self, source: Option<End>, evidence: Evidence) -> Leg {
        let Self { from_ms, target, server, serving, vacant, relayed, .. } = self;
        Leg {
            from_ms,
            ends: source.zip(target),
            server,
            serving,
            vacant,
            relayed,
            evidence: evidence.max(self.evidence),
            purpose: None,
            crosses_zones: None,
            recorded_signs: None,
        }
    }
}

impl<'a> Reader<'a> {
    pub(super) fn arrivals(&self, call: Call<'a>, holders: &Holders<'a>, during: Span) -> Vec<Arrival> {
        let (origin, server) = (call.from.origin, call.server);
        // No NAT took it to a backend, so the evidence stops at the Service.
        if let Some(service) = self.service_at(origin, call.protocol, server).filter(|_| !self.is_answered_here(call)) {
            return vec![Arrival::at(during, self.end(via(origin, service).service), server, Evidence::Exact)];
        }
        if holders.is_empty() && self.is_outside(&origin.cluster, server.ip) {
            // Only pods are behind a Service with a selector, though no report may have this one yet.
            let dialled = self.service_at(origin, call.protocol, call.dialled).filter(|_| call.dialled != server);
            if let Some(service) = dialled.filter(|it| !it.selector.is_empty()) {
                let at_service = Arrival::at(during, self.end(via(origin, service).service), server, Evidence::Exact);
                return vec![Arrival { serving: true, ..at_service }];
            }
            let evidence = if call.name.contains(NAME_SEPARATOR) { Evidence::Ambiguous } else { Evidence::Exact };
            return vec![Arrival::at(during, Some(self.outside_server(call)), server, evidence)];
        }
        let era = |(span, present): (Span, Vec<&Holder<'a>>)| match self.one_holder(&present) {
            Some(Holder { end: None, evidence: Evidence::Ambiguous, .. })
                if present.iter().all(|it| it.end.is_some()) =>
            {
                let several = self.draft_outside(origin, "anycast", "Addresses on several hosts", false);
                vec![Arrival { serving: true, ..Arrival::at(span, Some(several), server, Evidence::Ambiguous) }]
            }
            Some(holder) => self.arrivals_at(call, holder, span),
            None => {
                let nobody = self.draft_outside(origin, "vacant", "Vacated addresses", false);
                vec![Arrival { vacant: true, ..Arrival::at(span, Some(nobody), server, Evidence::Exact) }]
            }
        };
        during.eras(holders).into_iter().flat_map(era).collect()
    }

    /// Whether a program on the client's own host listens on a Service's address, as NodeLocal DNSCache does.
    pub(super) fn is_answered_here(&self, Call { from, protocol, server, .. }: Call<'a>) -> bool {
        let mut held = self.records(Topic::LocalAddress(from.host, server.ip), Record::as_address);
        let listeners = || self.records(Topic::Listener(from.host, 0, protocol, server.port), Record::as_listener);
        held.any(|(_, it)| it.network == 0)
            && listeners().any(|(_, it)| it.local == server && it.owner.program != "kube-proxy")
    }

    /// The translations with which another host passed a call on, each with the call that it became.
    pub(super) fn passed_on(&self, call: Call<'a>, servers: &Holders<'a>) -> Vec<(&'a Fact, Call<'a>)> {
        let hosts = servers.iter().filter_map(|(_, holder)| holder.inside).filter(|at| at.network == 0);
        let mut hosts: Vec<_> = hosts.collect();
        hosts.dedup_by_key(|at| at.host);
        let through = |at: Vantage<'a>| {
            let translations = self.records(
                Topic::TranslatedFrom(at.host, call.protocol, call.client, call.server),
                Record::as_translation,
            );
            translations.map(move |(fact, it)| {
                (fact, Call { from: at, client: it.client_translated, server: it.server, ..call })
            })
        };
        hosts.into_iter().flat_map(through).collect()
    }

    /// The Service that was dialled: by its address, by a node port that was translated, or by its DNS name.
    pub(super) fn via(
        &self,
        origin: &Origin,
        protocol: i32,
        dialled: Endpoint,
        translated: bool,
        name: &str,
    ) -> Option<Arc<Via>> {
        let by_node_port = || self.node_port(origin, protocol, dialled.port).filter(|_| translated);
        let by_name = || {
            let labels: Vec<_> = name.split('.').take_while(|_| !name.contains(NAME_SEPARATOR)).collect();
            // A namespace, a Service and a pod may be named `svc` too, and each of those comes before the true label.
            labels.split_last()?.1.windows(3).rev().filter(|it| it[2] == "svc").find_map(|it| {
                let mut services = self.records(Topic::Service(&origin.cluster, it[1], it[0]), Record::as_service);
                services.next().map(|(_, it)| via(origin, it))
            })
        };
        let by_address = self.service_at(origin, protocol, dialled).map(|it| via(origin, it));
        by_address.or_else(by_node_port).or_else(by_name).map(Arc::new)
    }

    /// Where Docker's relay for a published port takes connections, and where those that have ended took theirs.
    pub(super) fn published(&self, call: Call<'a>, at: Vantage<'a>, during: Span) -> Option<Vec<Arrival>> {
        let listeners = self.records(Topic::Listener(at.host, 0, call.protocol, call.server.port), Record::as_listener);
        let relays = listeners.filter(|(_, it)| closeness(it, call.server.ip).is_some());
        let relays: Vec<_> = relays
            .filter_map(|(_, it)| Some((Span::reported(at.origin, it.from_ms, it.until_ms), it.relays_to?)))
            .collect();
        let era = |(span, targets): (Span, Vec<&Endpoint>)| {
            let relayed_to = |server: &&Endpoint| {
                let inner = Call { from: at, server: **server, ..call };
                let holders = self.holders(at, server.ip, &|_| false);
                (!holders.is_empty()).then(|| self.arrivals(inner, &holders, span))
            };
            let by_relay = || targets.first().and_then(relayed_to);
            let by_container = || self.published_now(call, at, span);
            if span.until == i64::MAX { by_container().or_else(by_relay) } else { by_relay().or_else(by_container) }
        };
        let eras: Vec<_> = during.eras(&relays).into_iter().map(|it| (it.0, era(it))).collect();
        eras.iter().find(|(_, arrivals)| arrivals.is_some())?;
        let unknown = |span| vec![Arrival::at(span, None, call.server, Evidence::Exact)];
        let arrivals = eras.into_iter().flat_map(|(span, arrivals)| arrivals.unwrap_or_else(|| unknown(span)));
        Some(arrivals.map(|arrival| Arrival { relayed: true, ..arrival }).collect())
    }

    /// By the container that Docker lists with the port.
    fn published_now(&self, call: Call<'a>, at: Vantage<'a>, during: Span) -> Option<Vec<Arrival>> {
        let containers = self.records(Topic::Published(at.host, call.protocol, call.server.port), Record::as_container);
        let live = containers.filter(|(_, it)| matches!(it.state(), ContainerState::Running | ContainerState::Paused));
        let (container, port) =
            live.flat_map(|(_, it)| it.ports.iter().map(move |port| (it, port))).find(|(_, port)| {
                let bound = port.host_ip.is_none_or(|ip| ip.addr().is_unspecified() || ip == call.server.ip);
                bound && (port.protocol, port.host_port) == (call.protocol, call.server.port)
            })?;
        let addresses = container.networks.iter().flat_map(|network| &network.addresses);
        let ip = *addresses.min_by_key(|ip| ip.addr().is_ipv4() != call.server.ip.addr().is_ipv4())?;
        let inner = Call { from: at, server: Endpoint { ip, port: port.port }, ..call };
        let id = NodeId::container(at.host, &container.id);
        let holders = self.holders(at, ip, &|_| false);
        let holder = holders
            .into_iter()
            .map(|(_, holder)| holder)
            .rfind(|holder| holder.end.as_ref().is_some_and(|end| end.id == id));
        let holder = holder.filter(|holder| holder.inside.is_none_or(|inside| inside.network != 0));
        let holder = holder.unwrap_or_else(|| Holder { end: self.end(id), inside: None, evidence: Evidence::Exact });
        // Before it started, the port may have been another container's.
        let started = at.origin.app_time(container.started_ms);
        let before = (during.from < started).then(|| Arrival::at(during, None, inner.server, Evidence::Exact));
        let since = Span { from: during.from.max(started), ..during };
        let arrivals = if since.from < since.until { self.arrivals_at(inner, holder, since) } else { Vec::new() };
        Some(before.into_iter().chain(arrivals).collect())
    }

    pub(super) fn servers(&self, call: Call<'a>) -> Holders<'a> {
        let saw_it = |host| !self.filed(Topic::Inbound(host, call.protocol, call.client, call.server)).is_empty();
        self.holders(call.from, call.server.ip, &saw_it)
    }

    fn arrivals_at(&self, call: Call<'a>, holder: Holder<'a>, during: Span) -> Vec<Arrival> {
        if holder.end.is_none() && holder.inside.is_some_and(|at| self.has_ended(at)) {
            let removed = Some(self.removed(call.from.origin, false));
            return vec![Arrival { serving: true, ..Arrival::at(during, removed, call.server, Evidence::Exact) }];
        }
        let at_holder = |span| Arrival::at(span, holder.end.clone(), call.server, holder.evidence);
        let Some(at) = holder.inside else { return vec![Arrival { serving: true, ..at_holder(during) }] };
        let on_port = self.filed(Topic::Listener(at.host, at.network, call.protocol, call.server.port));
        let sidecar = self.intercepting_sidecar(call, at, on_port);
        let listeners = on_port.iter().filter_map(|fact| Some((fact, fact.record().as_listener()?)));
        let listeners = listeners.filter(|(_, it)| closeness(it, call.server.ip).is_some());
        let listeners =
            listeners.filter(|(_, it)| !(it.owner.program == "kube-proxy" && NODE_PORTS.contains(&it.local.port)));
        let listeners: Vec<_> =
            listeners.map(|(_, it)| (Span::reported(at.origin, it.from_ms, it.until_ms), it)).collect();
        let era = |(span, mut present): (Span, Vec<&&Listener>)| {
            let closest = present.iter().filter_map(|it| closeness(it, call.server.ip)).max();
            present.retain(|it| closeness(it, call.server.ip) == closest);
            let placeholder = |it: &&&Listener| is_docker_proxy(&it.owner) || it.owner.program == "dockerd";
            if at.network == 0 && present.iter().all(placeholder) {
                if let Some(relayed) = self.published(call, at, span) {
                    let unanswered = |it: Arrival| Arrival { from_ms: it.from_ms, ..at_holder(span) };
                    return relayed
                        .into_iter()
                        .map(|it| if it.target.is_none() && present.is_empty() { unanswered(it) } else { it })
                        .collect();
                }
                if present.iter().any(|it| is_docker_proxy(&it.owner)) {
                    return vec![Arrival { target: None, serving: true, ..at_holder(span) }];
                }
                if let Some(service) = self.node_port(at.origin, call.protocol, call.server.port) {
                    return vec![Arrival { target: self.end(service.service), ..at_holder(span) }];
                }
            }
            if sidecar.is_some() {
                return vec![Arrival { target: sidecar.clone(), serving: true, ..at_holder(span) }];
            }
            if present.is_empty() {
                return vec![at_holder(span)];
            }
            if present.len() > 1 {
                self.keep_those_that_read(call, at, &mut present);
            }
            let owners: Vec<_> =
                present.iter().filter_map(|it| self.owner(at.host, at.origin, &it.owner, false)).collect();
            let target = self.common_end(&owners);
            let split = owners.iter().any(|owner| owner.place.container != owners[0].place.container);
            let evidence = if split { Evidence::Ambiguous } else { holder.evidence };
            vec![Arrival { target, serving: true, evidence, ..at_holder(span) }]
        };
        during.eras(&listeners).into_iter().flat_map(era).collect()
    }

    /// The sidecar that a rule gave a call to, if it passes such calls on to the same port. `on_port` has those.
    fn intercepting_sidecar(&self, call: Call<'a>, at: Vantage<'a>, on_port: &[Fact]) -> Option<End> {
        let passed_on = || on_port.iter().filter_map(|fact| fact.record().as_flow());
        passed_on().next().filter(|_| (call.from.host, call.from.network) != (at.host, at.network))?;
        let seen = self.records(Topic::Inbound(at.host, call.protocol, call.client, call.server), Record::as_flow);
        let mut owners = seen.filter(|(_, it)| it.network == at.network).map(|(_, it)| &*it.owner);
        let is_like = |a: &Owner, b: &Owner| (&a.program, &a.placement) == (&b.program, &b.placement);
        let listens = |owner: &Owner| {
            on_port.iter().filter_map(|it| it.record().as_listener()).any(|it| is_like(&it.owner, owner))
        };
        let sidecar = owners.rfind(|owner| !listens(owner) && passed_on().any(|it| is_like(&it.owner, owner)))?;
        self.owner(at.host, at.origin, sidecar, false)
    }

    /// Of several programs that share a port, keeps those that are known to have served this client, if any are.
    fn keep_those_that_read(&self, call: Call<'a>, at: Vantage<'a>, listeners: &mut Vec<&&Listener>) {
        let seen = self.records(Topic::Inbound(at.host, call.protocol, call.client, call.server), Record::as_flow);
        let has_read =
            |it: &&&Listener| seen.clone().any(|(_, flow)| flow.network == at.network && *flow.owner == it.owner);
        if listeners.iter().any(has_read) {
            listeners.retain(has_read);
        }
    }

    pub(super) fn service_at(&self, origin: &Origin, protocol: i32, at: Endpoint) -> Option<&'a Service> {
        // An external address may be a node's own, so there the port decides.
        let mut services = self.records(Topic::ServiceAddress(&origin.cluster, at.ip), Record::as_service);
        let serves = |it: &Service| it.ports.iter().any(|port| (port.protocol, port.port) == (protocol, at.port));
        services.find(|(_, it)| it.cluster_ips.contains(&at.ip) || serves(it)).map(|(_, it)| it)
    }

    fn node_port(&self, origin: &Origin, protocol: i32, port: u32) -> Option<Via> {
        self.records(Topic::NodePort(&origin.cluster, protocol, port), Record::as_service)
            .next()
            .map(|(_, it)| via(origin, it))
    }
}

pub(super) fn is_docker_proxy(owner: &Owner) -> bool {
    owner.program == "docker-proxy" && owner.placement.containers.is_empty()
}

/// The kernel prefers the exact address, then its family's wildcard, then the dual-stack one.
fn closeness(listener: &Listener, ip: Ip) -> Option<u8> {
    let bound = listener.local.ip.addr();
    match (bound.is_unspecified(), bound.is_ipv4(), ip.addr().is_ipv4()) {
        (false, ..) => (bound == ip.addr()).then_some(2),
        (true, true, true) | (true, false, false) => Some(1),
        (true, false, true) => Some(0),
        (true, true, false) => None,
    }
}

fn via(origin: &Origin, service: &Service) -> Via {
    let name = format!("{}/{}", service.meta.namespace, service.meta.name).into();
    Via { service: NodeId::object(Kind::Service, &origin.cluster, &service.meta.uid), name }
}
