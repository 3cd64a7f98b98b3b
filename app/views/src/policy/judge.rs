//! Whether policies let a connection pass, by the rules of Kubernetes.

use std::net::IpAddr;
use std::ops::RangeInclusive;

use heddle_model::Protocol;
use heddle_model::Shared;
use heddle_model::report::{ContainerRole, PodContainer};

use super::manifest::{Block, Cidr, Peer, Policy, PolicyType, Port, PortName, Rule};
use super::select::Labelled;
use super::truth::{Doubt, Truth};

/// One end of a connection as a policy sees it.
#[derive(Clone)]
pub struct Party<'a> {
    /// Unspecified for a template, whose pods had some of `pod_addresses`.
    pub address: IpAddr,
    /// It was a pod or a container, of which nothing else is known.
    pub is_removed: bool,
    pub pod_addresses: &'a [RangeInclusive<IpAddr>],
    /// Absent for a host, a pod on a host's network, and anything behind a translated address.
    pub pod: Option<PodView<'a>>,
}

#[derive(Clone, Copy)]
pub struct PodView<'a> {
    pub namespace: &'a str,
    pub namespace_labels: Labelled<'a>,
    pub labels: Labelled<'a>,
    /// Absent if only the container runtime spoke of the pod.
    pub containers: Option<&'a [Shared<PodContainer>]>,
}

/// A connection where it leaves or enters a pod.
pub struct Crossing<'a> {
    pub way: PolicyType,
    pub pod: PodView<'a>,
    pub peer: Party<'a>,
    pub protocol: Protocol,
    pub port: u32,
    /// It was seen only as far as a Service. `port` is the Service's, and on ingress `pod` is one of its backends.
    pub backend_unknown: bool,
}

pub enum Verdict<'p> {
    Allowed,
    Undecided(Doubt<'p>),
    /// With the policies that isolate the pod.
    Blocked(Vec<&'p Policy>),
}

pub fn verdict<'p>(policies: &'p [Policy], crossing: &Crossing<'_>) -> Verdict<'p> {
    let (mut isolating, mut refused, mut allowed) = (Vec::new(), Truth::No, Truth::No);
    for policy in policies {
        let isolates = isolates(policy, crossing);
        if isolates == Truth::No {
            continue;
        }
        let allows = Truth::any(policy.rules(crossing.way).iter().map(|rule| allows(rule, crossing)));
        (refused, allowed) = (refused.max(isolates.min(!allows)), allowed.max(isolates.min(allows)));
        isolating.extend((isolates == Truth::Yes).then_some(policy));
    }
    match refused.min(!allowed) {
        Truth::No => Verdict::Allowed,
        Truth::Unknown(doubt) => Verdict::Undecided(doubt),
        Truth::Yes if crossing.backend_unknown && crossing.way == PolicyType::Ingress => {
            Verdict::Undecided(Doubt::Backend)
        }
        Truth::Yes => Verdict::Blocked(isolating),
    }
}

fn isolates<'p>(Policy { metadata, spec, .. }: &'p Policy, crossing: &Crossing<'_>) -> Truth<'p> {
    let applies = spec.policy_types.contains(&crossing.way) && metadata.namespace == crossing.pod.namespace;
    if applies { crossing.pod.labels.matches(&spec.pod_selector) } else { Truth::No }
}

fn allows<'p>(rule: &'p Rule, crossing: &Crossing<'_>) -> Truth<'p> {
    let peer = Truth::any(rule.peers().iter().map(|peer| is_peer(peer, crossing)));
    let port = Truth::any(rule.ports.iter().map(|port| is_port(port, crossing)));
    peer.max(rule.peers().is_empty().into()).min(port.max(rule.ports.is_empty().into()))
}

fn is_peer<'p>(peer: &'p Peer, crossing: &Crossing<'_>) -> Truth<'p> {
    if crossing.backend_unknown && crossing.way == PolicyType::Egress {
        return Truth::Unknown(Doubt::Backend);
    }
    if crossing.peer.is_removed {
        return Truth::Unknown(Doubt::RemovedPod);
    }
    match (&peer.ip_block, &crossing.peer.pod) {
        (Some(block), Some(_)) if crossing.peer.address.is_unspecified() => {
            let of_family =
                |range: &&RangeInclusive<IpAddr>| range.start().is_ipv4() == crossing.peer.address.is_ipv4();
            let may_hold = crossing.peer.pod_addresses.iter().filter(of_family).any(|range| may_hold(block, range));
            Truth::from(may_hold).min(Truth::Unknown(Doubt::PodInBlock))
        }
        (Some(Block { cidr, except }), pod) => {
            let holds = |range: &Cidr| range.0.contains(&crossing.peer.address);
            let inside = Truth::from(holds(cidr) && !except.iter().any(holds));
            if pod.is_some() { inside.min(Truth::Unknown(Doubt::PodInBlock)) } else { inside }
        }
        (None, Some(pod)) => selects(peer, crossing.pod.namespace, pod),
        (None, None) => Truth::No,
    }
}

fn may_hold(Block { cidr, except }: &Block, range: &RangeInclusive<IpAddr>) -> bool {
    let (first, last) = (cidr.0.network().max(*range.start()), cidr.0.broadcast().min(*range.end()));
    first <= last && !except.iter().any(|hole| hole.0.contains(&first) && hole.0.contains(&last))
}

/// Whether a peer's selectors, in a policy of this namespace, select a pod.
pub fn selects<'p>(peer: &'p Peer, namespace: &str, pod: &PodView<'_>) -> Truth<'p> {
    let in_namespace = match &peer.namespace_selector {
        Some(selector) => pod.namespace_labels.matches(selector),
        None => (pod.namespace == namespace).into(),
    };
    Truth::all(std::iter::once(in_namespace).chain(peer.pod_selector.iter().map(|it| pod.labels.matches(it))))
}

fn is_port<'p>(port: &'p Port, crossing: &Crossing<'_>) -> Truth<'p> {
    let server = if crossing.way == PolicyType::Ingress { Some(&crossing.pod) } else { crossing.peer.pod.as_ref() };
    match &port.port {
        _ if !port.protocol.eq_ignore_ascii_case(crossing.protocol.as_str()) => Truth::No,
        None => Truth::Yes,
        Some(_) if crossing.backend_unknown => Truth::Unknown(Doubt::Backend),
        Some(PortName::Number(first)) => (*first..=port.end_port.unwrap_or(*first)).contains(&crossing.port).into(),
        Some(PortName::Name(name)) => {
            server.map_or(Truth::No, |pod| pod.names_port(name, &port.protocol, Some(crossing.port)))
        }
    }
}

impl PodView<'_> {
    /// Whether it gives the name to a port of this protocol, and if one is given, of this number.
    pub fn names_port<'p>(&self, name: &'p str, protocol: &str, number: Option<u32>) -> Truth<'p> {
        let unknown = Truth::Unknown(Doubt::PortName(name));
        let Some(containers) = self.containers else { return unknown };
        let serving = containers.iter().filter(|it| matches!(it.role(), ContainerRole::Main | ContainerRole::Sidecar));
        Truth::any(serving.map(|container| {
            let named = container.port_names.get(name).filter(|named| number.is_none_or(|it| it == **named));
            let declared = container.ports.iter().filter(|port| Some(&port.port) == named);
            let mut fits = declared.map(|port| port.protocol().as_str().eq_ignore_ascii_case(protocol));
            // A name is reported with its number alone, which a container may declare for two protocols.
            match (fits.clone().any(|it| it), fits.all(|it| it)) {
                (false, _) => Truth::No,
                (true, false) => unknown,
                (true, true) => Truth::Yes,
            }
        }))
    }
}
