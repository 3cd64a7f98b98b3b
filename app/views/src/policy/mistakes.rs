//! The parts of valid policies that match nothing or have no effect, which is how most slips of the pen show.

use std::collections::{BTreeMap, BTreeSet};

use heddle_schema::words;

use super::flows::Cluster;
use super::judge::{self, PodView};
use super::manifest::{Operator, Peer, Policy, PolicyType, PortName, Rule, Selector};
use super::select::Labelled;
use super::truth::Truth;

pub struct Linter<'a> {
    /// One of each workload's pods that are alike, by namespace.
    pods: BTreeMap<&'a str, Vec<PodView<'a>>>,
    namespaces: Vec<Labelled<'a>>,
}

impl<'a> Linter<'a> {
    pub fn new(cluster: &'a Cluster<'a>) -> Self {
        let (mut pods, mut seen) = (BTreeMap::<_, Vec<_>>::new(), BTreeSet::new());
        for (node, pod) in cluster.pods().filter_map(|node| Some((node, cluster.pod_view(node)?))) {
            if seen.insert((node.place.workload, pod.labels)) {
                pods.entry(pod.namespace).or_default().push(pod);
            }
        }
        Self { pods, namespaces: cluster.namespaces().collect() }
    }

    pub fn warnings(&self, policy: &Policy) -> Vec<String> {
        let (spec, namespace) = (&policy.spec, &*policy.metadata.namespace);
        let own = self.pods.get(namespace).map_or(&[][..], Vec::as_slice);
        let mut found = unmatched("spec.podSelector", &spec.pod_selector, "pod", own.iter().map(|pod| pod.labels));
        let selected: Vec<_> = own.iter().filter(|pod| pod.labels.matches(&spec.pod_selector) != Truth::No).collect();
        for way in PolicyType::BOTH.into_iter().filter(|way| !policy.rules(*way).is_empty()) {
            if !spec.policy_types.contains(&way) {
                found.push(format!("spec.{} has no effect, as policyTypes lacks {way:?}", way.field()));
                continue;
            }
            for (index, rule) in policy.rules(way).iter().enumerate() {
                let path = format!("spec.{}[{index}]", way.field());
                for (index, peer) in rule.peers().iter().enumerate() {
                    found.extend(self.peer(&format!("{path}.{}[{index}]", way.peers_field()), peer, namespace));
                }
                found.extend(match way {
                    PolicyType::Ingress => unnamed_ports(&path, rule, selected.iter().copied()),
                    PolicyType::Egress => {
                        unnamed_ports(&path, rule, self.all().filter(|pod| is_peer(rule, namespace, pod)))
                    }
                });
            }
        }
        found.into_iter().map(|mistake| format!("In {}, {mistake}.", policy.title())).collect()
    }

    fn all(&self) -> impl Iterator<Item = &PodView<'a>> + Clone {
        self.pods.values().flatten()
    }

    fn peer(&self, path: &str, peer: &Peer, namespace: &str) -> Vec<String> {
        let mut found = Vec::new();
        if let Some(selector) = &peer.namespace_selector {
            found =
                unmatched(&format!("{path}.namespaceSelector"), selector, "namespace", self.namespaces.iter().copied());
        }
        if let Some(selector) = peer.pod_selector.as_ref().filter(|_| found.is_empty()) {
            let within = self.pods.iter().filter(|(name, pods)| match &peer.namespace_selector {
                Some(selector) => pods[0].namespace_labels.matches(selector) != Truth::No,
                None => **name == namespace,
            });
            let pods = within.flat_map(|(_, pods)| pods).map(|pod| pod.labels);
            found = unmatched(&format!("{path}.podSelector"), selector, "pod", pods);
        }
        found
    }
}

fn is_peer(rule: &Rule, namespace: &str, pod: &PodView) -> bool {
    let may_be = |peer: &Peer| peer.ip_block.is_some() || judge::selects(peer, namespace, pod) != Truth::No;
    rule.peers().is_empty() || rule.peers().iter().any(may_be)
}

/// Says if a selector matches none of these, or else which of the values that it lists none of them has.
fn unmatched<'a>(
    path: &str,
    selector: &Selector,
    noun: &str,
    among: impl Iterator<Item = Labelled<'a>> + Clone,
) -> Vec<String> {
    if among.clone().all(|it| it.matches(selector) == Truth::No) {
        return vec![format!("{path} ({}) matches no {noun} that was seen", in_words(selector))];
    }
    let unused = selector.match_expressions.iter().filter_map(|expression| {
        let key = &expression.key;
        let lacked =
            |value: &&String| among.clone().all(|it| it.has(key, Some(std::slice::from_ref(value))) == Truth::No);
        let values: Vec<_> = expression.values.iter().filter(lacked).collect();
        (!values.is_empty()).then(|| format!("{path} lists {} for {key}, which no {noun} has", words::list(values)))
    });
    unused.collect()
}

fn unnamed_ports<'a>(path: &str, rule: &Rule, servers: impl Iterator<Item = &'a PodView<'a>> + Clone) -> Vec<String> {
    let unnamed = rule.ports.iter().enumerate().filter_map(|(index, port)| {
        let (Some(PortName::Name(name)), protocol) = (&port.port, &port.protocol) else { return None };
        let lacked = servers.clone().all(|pod| pod.names_port(name, protocol, None) == Truth::No);
        lacked.then(|| {
            format!("{path}.ports[{index}] allows nothing, as no pod it leads to has a {protocol} port named {name}")
        })
    });
    unnamed.collect()
}

/// As `kubectl get --selector` takes it.
fn in_words(selector: &Selector) -> String {
    let labels = selector.match_labels.iter().map(|(key, value)| format!("{key}={value}"));
    let expressions = selector.match_expressions.iter().map(|it| match it.operator {
        Operator::In => format!("{} in ({})", it.key, it.values.join(",")),
        Operator::NotIn => format!("{} notin ({})", it.key, it.values.join(",")),
        Operator::Exists => it.key.clone(),
        Operator::DoesNotExist => format!("!{}", it.key),
    });
    let terms: Vec<_> = labels.chain(expressions).collect();
    if terms.is_empty() { "empty".to_owned() } else { words::shortened(&terms.join(",")) }
}
