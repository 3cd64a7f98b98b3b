//! One least-privilege policy for each workload of a namespace.

use std::collections::{BTreeMap, BTreeSet};

use heddle_model::report::Labels;
use heddle_model::{Kind, NodeId, Protocol};
use ipnet::IpNet;

use super::flows::{Cluster, NAME_LABEL, Observed};
use super::manifest::{Block, Metadata, Peer, Policy, Port, PortName, Rule, Selector, Spec, Way};
use super::yaml;
use crate::graph::{Node, Snapshot};
use crate::schema::Policies;
use crate::views::Error;

/// Labels that differ from one pod, run or revision to the next.
const PASSING: [&str; 7] = [
    "pod-template-hash",
    "pod-template-generation",
    "controller-revision-hash",
    "controller-uid",
    "job-name",
    "statefulset.kubernetes.io/pod-name",
    "apps.kubernetes.io/pod-index",
];

type Allowed = BTreeMap<Way, BTreeMap<Option<Peer>, BTreeSet<Port>>>;

struct Author<'a> {
    cluster: &'a Cluster<'a>,
    namespace: &'a str,
    selectors: BTreeMap<NodeId, Labels>,
    warnings: BTreeSet<String>,
}

pub fn generate(graph: &Snapshot, namespace: &str, cluster: Option<&str>) -> Result<Policies, Error> {
    let cluster = &Cluster::new(graph, super::cluster_of(graph, &[namespace].into(), cluster)?);
    let mut author = Author { cluster, namespace, selectors: BTreeMap::new(), warnings: BTreeSet::new() };
    let everywhere = || graph.nodes(Kind::Pod).filter(|pod| *pod.place.cluster == *cluster.name);
    let pods: Vec<_> = everywhere().filter(|pod| pod.place.namespace_name.as_deref() == Some(namespace)).collect();

    let has_kube_dns = everywhere().any(|pod| {
        pod.place.namespace_name.as_deref() == Some("kube-system")
            && pod.labels().get("k8s-app").is_some_and(|it| it == "kube-dns")
    });
    let dns = has_kube_dns.then(|| Peer {
        namespace_selector: selector([(NAME_LABEL, "kube-system")]),
        pod_selector: selector([("k8s-app", "kube-dns")]),
        ip_block: None,
    });
    let mut allowed = BTreeMap::<NodeId, Allowed>::new();
    for pod in &pods {
        if cluster.pod_view(pod).is_some() {
            let lookups = [Protocol::Tcp, Protocol::Udp].map(|protocol| port(protocol, 53));
            allowed
                .entry(cluster.workload(pod).id)
                .or_default()
                .entry(Way::Egress)
                .or_default()
                .insert(dns.clone(), lookups.into());
        } else {
            author
                .warnings
                .insert(format!("{} is on its host's network, where policies do not apply.", cluster.title(pod)));
        }
    }
    for it in cluster.observed().iter().filter(|it| it.crossing.pod.namespace == namespace && !it.from_own_node) {
        let rules = allowed.entry(cluster.workload(it.pod).id).or_default().entry(it.crossing.way).or_default();
        rules.entry(Some(author.peer(it))).or_default().insert(port(it.crossing.protocol, it.crossing.port));
    }

    let (mut policies, mut names) = (Vec::new(), BTreeSet::new());
    for (workload, allowed) in allowed.into_iter().filter_map(|(id, allowed)| Some((graph.node(id)?, allowed))) {
        let (labels, title) = (author.labels_of(workload), cluster.title(workload));
        if labels.is_empty() {
            author.warnings.insert(format!("{title} has no stable labels, so it gets no policy."));
            continue;
        }
        let selected =
            |pod: &&&std::sync::Arc<Node>| labels.iter().all(|(key, value)| pod.labels().get(key) == Some(value));
        if let Some(other) = pods.iter().filter(selected).map(|pod| cluster.title(pod)).find(|other| *other != title) {
            author.warnings.insert(format!("The labels of {title} also select {other}, which gets its rights too."));
        }
        policies.push((&workload.name, &workload.subkind, labels, allowed));
    }
    policies.sort();
    let policies: Vec<_> = policies
        .into_iter()
        .map(|(name, _, labels, allowed)| {
            let mut spellings =
                (1..).map(|n| if n == 1 { format!("heddle-{name}") } else { format!("heddle-{name}-{n}") });
            policy(spellings.find(|name| names.insert(name.clone())).unwrap_or_default(), namespace, labels, allowed)
        })
        .collect();
    let warnings = super::blind_spots(graph, cluster.name).into_iter().chain(author.warnings).collect();
    Ok(Policies { cluster: cluster.name.to_owned(), count: policies.len(), yaml: yaml::write(&policies), warnings })
}

impl<'a> Author<'a> {
    fn peer(&mut self, it: &Observed<'a>) -> Peer {
        let (title, address) = (self.cluster.title(it.peer), it.crossing.peer.address);
        if let Some(pod) = &it.crossing.peer.pod {
            let (labels, foreign) = (self.labels_of(self.cluster.workload(it.peer)), pod.namespace != self.namespace);
            if labels.is_empty() {
                self.warnings
                    .insert(format!("{title} has no stable labels, so its whole namespace is allowed in its place."));
            }
            if foreign && !pod.namespace_labels.contains_key(NAME_LABEL) {
                self.warnings.insert(format!(
                    "Give the namespace {0} the label {NAME_LABEL}={0}, as Kubernetes does from 1.21.",
                    pod.namespace
                ));
            }
            let pod_selector = selector(labels.iter().map(|(key, value)| (&**key, &**value)));
            return Peer {
                namespace_selector: selector([(NAME_LABEL, pod.namespace)]).filter(|_| foreign),
                pod_selector,
                ip_block: None,
            };
        }
        let anyone = it.crossing.way == Way::Ingress && it.peer.subkind == "internet" && !it.translated;
        self.warnings.extend(match it.peer.id.kind() {
            _ if it.translated => Some(format!("{title} is reached, or arrives, through a node's address, so that address is allowed.")),
            Kind::Pod => Some(format!("{title} is on its host's network, so it is allowed by the node's address, which every process there shares.")),
            Kind::Outside if it.peer.subkind == "dns" => Some(format!("{title} is allowed by the addresses that it had, which may change.")),
            _ => None,
        });
        let range = if anyone { IpNet::new_assert(address, 0).trunc() } else { IpNet::from(address) };
        Peer { ip_block: Some(Block { cidr: range.to_string(), except: None }), ..Peer::default() }
    }

    /// Its controller's selector, or else the lasting labels that all its pods share.
    fn labels_of(&mut self, workload: &Node) -> Labels {
        let lasting = |labels: &Labels| -> Labels {
            let lasts = |key: &str| !PASSING.contains(&key) && !key.starts_with("batch.kubernetes.io/");
            labels
                .iter()
                .filter(|(key, value)| lasts(key) && !value.contains("***"))
                .map(|(key, value)| (key.clone(), value.clone()))
                .collect()
        };
        let shared = || {
            let pods = self.cluster.graph.members(workload.id).map(|pod| lasting(pod.labels()));
            pods.reduce(|mut a, b| {
                a.retain(|key, value| b.get(key) == Some(value));
                a
            })
        };
        let own = workload.facts.iter().find_map(|fact| fact.record().as_controller()).map(|it| lasting(&it.selector));
        self.selectors
            .entry(workload.id)
            .or_insert_with(|| own.filter(|labels| !labels.is_empty()).or_else(shared).unwrap_or_default())
            .clone()
    }
}

fn policy(name: String, namespace: &str, labels: Labels, mut allowed: Allowed) -> Policy {
    let mut rules = |way| {
        let rule = |(peer, ports): (Option<Peer>, BTreeSet<Port>)| {
            let (peers, ports) = (peer.map(|peer| vec![peer]), Some(ports.into_iter().collect()));
            if way == Way::Ingress {
                Rule { from: peers, to: None, ports }
            } else {
                Rule { from: None, to: peers, ports }
            }
        };
        Some(allowed.remove(&way).unwrap_or_default().into_iter().map(rule).collect())
    };
    Policy {
        api_version: "networking.k8s.io/v1".into(),
        kind: "NetworkPolicy".into(),
        metadata: Metadata { name, namespace: Some(namespace.into()) },
        spec: Spec {
            pod_selector: Some(Selector { match_labels: Some(labels), match_expressions: None }),
            policy_types: Some(vec![Way::Ingress, Way::Egress]),
            ingress: rules(Way::Ingress),
            egress: rules(Way::Egress),
        },
    }
}

fn selector<'l>(labels: impl IntoIterator<Item = (&'l str, &'l str)>) -> Option<Selector> {
    let labels: Labels = labels.into_iter().map(|(key, value)| (key.to_owned(), value.to_owned())).collect();
    Some(Selector { match_labels: Some(labels).filter(|labels| !labels.is_empty()), match_expressions: None })
}

fn port(protocol: Protocol, number: u32) -> Port {
    Port { port: Some(PortName::Number(number)), end_port: None, protocol: Some(protocol.as_str().to_uppercase()) }
}
