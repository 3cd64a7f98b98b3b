//! Whether policies let a connection pass, by the rules of Kubernetes.

use std::net::IpAddr;

use heddle_model::Protocol;
use heddle_model::report::{Labels, Requirement};

use super::manifest::{Block, Peer, Policy, Port, PortName, Rule, Selector, Way};

/// One end of a connection as a policy sees it.
#[derive(Clone)]
pub struct Party<'a> {
    pub address: IpAddr,
    /// Absent for a host, a pod on a host's network, and anything behind a translated address.
    pub pod: Option<PodView<'a>>,
}

#[derive(Clone)]
pub struct PodView<'a> {
    pub namespace: &'a str,
    pub namespace_labels: &'a Labels,
    pub labels: &'a Labels,
    pub port_names: Vec<(&'a str, u32)>,
}

/// A connection where it leaves or enters a pod.
pub struct Crossing<'a> {
    pub way: Way,
    pub pod: PodView<'a>,
    pub peer: Party<'a>,
    pub protocol: Protocol,
    pub port: u32,
}

/// The policies that isolate the pod, if none of them allows the crossing; otherwise none.
pub fn blockers<'p>(policies: &'p [Policy], crossing: &Crossing<'_>) -> Vec<&'p Policy> {
    let isolating: Vec<_> = policies.iter().filter(|policy| isolates(policy, crossing)).collect();
    let allows = |policy: &&Policy| {
        let rules = if crossing.way == Way::Ingress { &policy.spec.ingress } else { &policy.spec.egress };
        rules.iter().flatten().any(|rule| allows(rule, crossing))
    };
    if isolating.iter().any(allows) { Vec::new() } else { isolating }
}

fn isolates(Policy { metadata, spec, .. }: &Policy, crossing: &Crossing<'_>) -> bool {
    let covers = match spec.policy_types.as_deref() {
        None | Some([]) => crossing.way == Way::Ingress || spec.egress.as_ref().is_some_and(|rules| !rules.is_empty()),
        Some(ways) => ways.contains(&crossing.way),
    };
    covers
        && metadata.namespace.as_deref() == Some(crossing.pod.namespace)
        && selects(&spec.pod_selector, crossing.pod.labels)
}

/// A list that is missing or empty matches everything.
fn allows(rule: &Rule, crossing: &Crossing<'_>) -> bool {
    let peers = rule.from.as_deref().or(rule.to.as_deref()).unwrap_or_default();
    let ports = rule.ports.as_deref().unwrap_or_default();
    (peers.is_empty() || peers.iter().any(|peer| is_peer(peer, crossing)))
        && (ports.is_empty() || ports.iter().any(|port| is_port(port, crossing)))
}

fn is_peer(peer: &Peer, crossing: &Crossing<'_>) -> bool {
    if let Some(Block { cidr, except }) = &peer.ip_block {
        let holds =
            |range: &String| range.parse::<ipnet::IpNet>().is_ok_and(|range| range.contains(&crossing.peer.address));
        return holds(cidr) && !except.iter().flatten().any(holds);
    }
    crossing.peer.pod.as_ref().is_some_and(|pod| {
        let in_namespace = match peer.namespace_selector {
            Some(_) => selects(&peer.namespace_selector, pod.namespace_labels),
            None => pod.namespace == crossing.pod.namespace,
        };
        in_namespace && selects(&peer.pod_selector, pod.labels)
    })
}

fn is_port(port: &Port, crossing: &Crossing<'_>) -> bool {
    let server = if crossing.way == Way::Ingress { Some(&crossing.pod) } else { crossing.peer.pod.as_ref() };
    port.protocol.as_deref().unwrap_or("TCP").eq_ignore_ascii_case(crossing.protocol.as_str())
        && match &port.port {
            None => true,
            Some(PortName::Number(first)) => (*first..=port.end_port.unwrap_or(*first)).contains(&crossing.port),
            Some(PortName::Name(name)) => server.is_some_and(|pod| pod.port_names.contains(&(name, crossing.port))),
        }
}

fn selects(selector: &Option<Selector>, labels: &Labels) -> bool {
    selector.iter().all(|selector| {
        let mut expressions = selector.match_expressions.iter().flatten().cloned();
        selector.match_labels.iter().flatten().all(|(key, value)| labels.get(key) == Some(value))
            && expressions.all(|it| {
                Requirement { key: it.key, operator: it.operator, values: it.values.unwrap_or_default() }
                    .matches(labels)
            })
    })
}
