//! One least-privilege policy for each workload of some namespaces.

use std::collections::{BTreeMap, BTreeSet};

use heddle_graph::{Node, Selection, Snapshot, State};
use heddle_model::report::Labels;
use heddle_model::{Kind, NodeId, Protocol};
use heddle_schema::Policies;
use heddle_schema::words;
use ipnet::IpNet;

use super::flows::{Cluster, DNS_PORT, Observed, TUNNEL_PORT};
use super::judge::Crossing;
use super::manifest::{Block, Cidr, Metadata, Peer, Policy, PolicyType, Port, PortName, Rule, Selector, Spec};
use super::select::{Labelled, NAME_LABEL, is_masked};
use super::syntax::{LABEL_KEY, LABEL_VALUE};
use super::target::Target;
use super::truth::{Doubt, Truth};
use super::{backends, invalid, yaml};
use crate::{Error, selection};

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

/// Leaves room for `heddle-` and a number in the 253 characters that a name may have.
const LONGEST_NAME: usize = 240;

type Allowed = BTreeMap<PolicyType, BTreeMap<Option<Peer>, BTreeSet<Port>>>;

struct Author<'a> {
    cluster: &'a Cluster<'a>,
    selectors: BTreeMap<NodeId, Selector>,
    warnings: BTreeSet<String>,
}

fn names(namespaces: &str) -> impl Iterator<Item = &str> {
    namespaces.split(',').map(str::trim).filter(|name| !name.is_empty())
}

/// What [`generate`] looks at.
pub fn selection_for(namespaces: &str) -> Selection {
    selection::of_policies(names(namespaces).map(str::to_owned).collect())
}

/// `namespaces` are separated by commas.
pub fn generate(graph: &Snapshot, namespaces: &str, cluster: Option<&str>) -> Result<Policies, Error> {
    let namespaces: BTreeSet<_> = names(namespaces).collect();
    if namespaces.is_empty() {
        return Err(invalid("`namespace` is required"));
    }
    let target = Target::find(graph, &namespaces, cluster)?;
    let cluster = &Cluster::new(graph, target.cluster);
    let mut author = Author { cluster, selectors: BTreeMap::new(), warnings: BTreeSet::new() };

    let mut drafts = Vec::new();
    for (id, allowed) in author.allowed(&namespaces) {
        let Some(workload) = graph.node(id) else { continue };
        let selector = author.selector_of(workload, "it gets no policy");
        if !selector.match_labels.is_empty() {
            let namespace = workload.place.namespace_name.as_deref().unwrap_or_default();
            drafts.push((namespace, &workload.name, &workload.subkind, selector, allowed));
        }
    }
    drafts.sort();
    let (mut policies, mut taken) = (Vec::new(), BTreeSet::new());
    for (namespace, name, _, selector, allowed) in drafts {
        let name = name[..name.floor_char_boundary(LONGEST_NAME)].trim_end_matches(['-', '.']);
        let mut spellings = (1..).map(|n| if n == 1 { format!("heddle-{name}") } else { format!("heddle-{name}-{n}") });
        let name = spellings.find(|name| taken.insert((namespace, name.clone()))).unwrap_or_default();
        policies.push(policy(Metadata { name, namespace: namespace.into() }, selector, allowed));
    }

    let mut warnings = target.warnings(&namespaces);
    warnings.extend(crate::blind_spots::warnings(graph, cluster.name, None));
    warnings.extend(cluster.folded(&namespaces).into_iter().chain(author.warnings));
    Ok(Policies { cluster: cluster.name.to_owned(), count: policies.len(), yaml: yaml::write(&policies), warnings })
}

impl<'a> Author<'a> {
    /// What each workload of these namespaces needs.
    fn allowed(&mut self, namespaces: &BTreeSet<&str>) -> BTreeMap<NodeId, Allowed> {
        let cluster = self.cluster;
        let has_kube_dns = cluster.pods().any(|pod| {
            pod.place.namespace_name.as_deref() == Some("kube-system")
                && pod.labels().get("k8s-app").is_some_and(|it| it == "kube-dns")
        });
        let dns = has_kube_dns.then(|| Peer {
            namespace_selector: Some(label(NAME_LABEL, "kube-system")),
            pod_selector: Some(label("k8s-app", "kube-dns")),
            ip_block: None,
        });
        let observed = cluster.observed();
        // A pod that made no lookup in this time will make its first through the same cache as the others.
        let caches =
            observed.iter().filter(|it| it.to_dns_cache).map(|it| Some(block(it.crossing.peer.address.into())));
        let resolvers: BTreeSet<_> = caches.chain([dns]).collect();
        let mut allowed = BTreeMap::<NodeId, Allowed>::new();
        let inside = |pod: &&Node| pod.place.namespace_name.as_deref().is_some_and(|it| namespaces.contains(it));
        for pod in cluster.pods().filter(inside) {
            if cluster.pod_view(pod).is_some() {
                let rules = allowed.entry(cluster.workload(pod).id).or_default().entry(PolicyType::Egress).or_default();
                rules.extend(resolvers.iter().map(|resolver| (resolver.clone(), dns_ports())));
            } else {
                let title = cluster.title(pod);
                self.warnings.insert(format!("{title} is on its host's network, where policies do not apply."));
            }
        }
        for it in observed.iter().filter(|it| inside(&it.pod) && !it.from_own_node) {
            if it.crossing.peer.is_removed {
                let (title, port) = (cluster.title(it.pod), it.crossing.port);
                self.warnings.insert(format!(
                    "{title} had connections on port {port} with a pod that was deleted before the app saw it. Add a rule for it."
                ));
                continue;
            }
            let Some(peer) = self.peer_behind_service(it).or_else(|| self.peer(it)) else { continue };
            let rules = allowed.entry(cluster.workload(it.pod).id).or_default().entry(it.crossing.way).or_default();
            rules.entry(Some(peer)).or_default().extend(self.ports(it));
        }
        allowed
    }

    fn ports(&mut self, it: &Observed<'a>) -> BTreeSet<Port> {
        let Crossing { protocol, port: number, .. } = it.crossing;
        if it.doubt == Some(Doubt::Tunnel) {
            self.warnings.insert(format!(
                "{} has connections through a node's proxy, so Istio's port {TUNNEL_PORT} is allowed too. \
                 That port leads to all of a pod's others: limit them with an AuthorizationPolicy.",
                self.cluster.title(it.pod)
            ));
        }
        match it.service.filter(|_| it.crossing.backend_unknown) {
            Some(service) => {
                let (title, name) = (self.cluster.title(service), protocol.as_str().to_uppercase());
                self.warnings.insert(format!(
                    "The target of port {number} of the Service {title} is unknown, so every {name} port of its pods is allowed."
                ));
                [Port { port: None, ..port(protocol, number) }].into()
            }
            // A client asks again by TCP when an answer is too long for UDP.
            None if number == DNS_PORT => dns_ports(),
            None => [port(protocol, number)].into(),
        }
    }

    /// What a Service selects, for a call that was seen only as far as that Service.
    fn peer_behind_service(&mut self, it: &Observed<'a>) -> Option<Peer> {
        let leads_to_pods = it.crossing.peer.pod.is_some() || it.crossing.backend_unknown;
        let service = it.service.filter(|_| it.crossing.way == PolicyType::Egress && leads_to_pods)?;
        let selector = &backends::spec(service)?.selector;
        let lasts =
            |(key, value): (&String, &String)| !PASSING.contains(&&**key) && !is_masked(key) && !is_masked(value);
        let on_hosts = backends::pods(self.cluster.graph, service).any(|pod| pod.place.host_network);
        if selector.is_empty() || !selector.iter().all(lasts) || on_hosts {
            return None;
        }
        Some(self.pods_in(it, service, selector.clone().into()))
    }

    /// The pods that a selector matches in the namespace of `node`.
    fn pods_in(&mut self, it: &Observed<'a>, node: &Node, selector: Selector) -> Peer {
        let name = node.place.namespace_name.as_deref().unwrap_or_default();
        let foreign = name != it.crossing.pod.namespace;
        let namespace = node.place.namespace.and_then(|id| self.cluster.namespace(id));
        if foreign && namespace.is_some_and(|it| !it.labels.contains_key(NAME_LABEL)) {
            self.warnings.insert(format!(
                "Give the namespace {name} the label {NAME_LABEL}={name}, as Kubernetes does from 1.21."
            ));
        }
        Peer {
            namespace_selector: foreign.then(|| label(NAME_LABEL, name)),
            pod_selector: Some(selector),
            ip_block: None,
        }
    }

    /// Nothing for a Service that says nothing of its backends. Its own address is none that a CNI ever sees.
    fn peer(&mut self, it: &Observed<'a>) -> Option<Peer> {
        let (title, address) = (self.cluster.title(it.peer), it.crossing.peer.address);
        if it.crossing.peer.pod.is_some() {
            let selector =
                self.selector_of(self.cluster.workload(it.peer), "its whole namespace is allowed in its place");
            return Some(self.pods_in(it, it.peer, selector));
        }
        if it.crossing.backend_unknown && it.crossing.way == PolicyType::Egress {
            let (client, port) = (self.cluster.title(it.pod), it.crossing.port);
            self.warnings.insert(format!(
                "{client} called port {port} of the Service {title}, whose backends are unknown. Add a rule for them."
            ));
            return None;
        }
        let anyone = it.crossing.way == PolicyType::Ingress && it.peer.subkind == "internet" && !it.translated;
        let caveat = match it.peer.id.kind() {
            _ if it.to_dns_cache => None,
            _ if it.translated => Some("is reached, or arrives, through a node's address, so that address is allowed"),
            Kind::Pod if *it.peer.place.cluster != *self.cluster.name => {
                Some("is in another cluster, so it is allowed by the addresses that it had")
            }
            Kind::Pod => Some(
                "is on its host's network, so it is allowed by the node's address, which every process there shares",
            ),
            Kind::Service => Some("is a Service without pods to select, so the addresses of its endpoints are allowed"),
            Kind::Outside if it.peer.subkind == "dns" => {
                Some("is allowed by the addresses that it had, which may change")
            }
            _ => None,
        };
        self.warnings.extend(caveat.map(|caveat| format!("{title} {caveat}.")));
        let range = if anyone { IpNet::new_assert(address, 0).trunc() } else { IpNet::from(address) };
        Some(block(range))
    }

    /// `otherwise` says what follows if the workload has no label to select it by.
    fn selector_of(&mut self, workload: &'a Node, otherwise: &str) -> Selector {
        let (cluster, title) = (self.cluster, self.cluster.title(workload));
        let selector = self.selectors.entry(workload.id).or_insert_with(|| {
            let selector = Selector::from(labels_of(cluster.graph, workload));
            self.warnings.extend(overlap(cluster, workload, &selector));
            selector
        });
        if selector.match_labels.is_empty() {
            let mut labels = cluster.graph.members(workload.id).flat_map(|pod| pod.labels());
            let masked = labels.any(|(key, value)| is_masked(key) || is_masked(value));
            let but = if masked { " but those that are masked as possible secrets" } else { "" };
            self.warnings.insert(format!(
                "{title} has no stable labels{but}, so {otherwise}. Give its pods a plain label, such as `app`."
            ));
        }
        selector.clone()
    }
}

/// Its controller's selector, or else the lasting labels that all its pods share. None of them is masked.
fn labels_of(graph: &Snapshot, workload: &Node) -> Labels {
    let usable = |labels: &Labels| -> Labels {
        let lasts = |key: &str| !PASSING.contains(&key) && !key.starts_with("batch.kubernetes.io/");
        // A masked key or value is not valid.
        let fits = |(key, value): &(&String, &String)| lasts(key) && LABEL_KEY.allows(key) && LABEL_VALUE.allows(value);
        labels.iter().filter(fits).map(|(key, value)| (key.clone(), value.clone())).collect()
    };
    let given = workload.facts.iter().find_map(|fact| fact.record().as_controller()).map(|it| &it.selector);
    let mut own = given.map(usable).unwrap_or_default();
    if own.is_empty() || given.into_iter().flatten().any(|(key, value)| is_masked(key) || is_masked(value)) {
        // In a window, a label that a selector has since named was masked at first.
        let agrees = |pod: &Node, (key, value): &(String, String)| {
            pod.labels().get(key).is_some_and(|it| it == value || is_masked(it) && pod.state == State::GONE)
        };
        let seen = graph.members(workload.id).flat_map(|pod| usable(pod.labels()));
        let shared = BTreeSet::from_iter(seen).into_iter();
        own.extend(shared.filter(|label| graph.members(workload.id).all(|pod| agrees(pod, label))));
    }
    own
}

/// Warns if a workload's selector matches the pods of others too.
fn overlap<'a>(cluster: &'a Cluster<'a>, workload: &'a Node, selector: &Selector) -> Option<String> {
    let namespace = workload.place.namespace.filter(|_| !selector.match_labels.is_empty())?;
    let (title, mut others, mut surely) = (cluster.title(workload), BTreeSet::new(), true);
    for pod in cluster.graph.members(namespace).filter(|it| it.id.kind() == Kind::Pod) {
        let selected = Labelled::pod(pod.labels()).matches(selector);
        if selected != Truth::No && cluster.pod_view(pod).is_some() && cluster.title(pod) != title {
            others.insert(cluster.title(pod));
            surely &= selected == Truth::Yes;
        }
    }
    let may = if surely { "" } else { "may " };
    let warning = |others| format!("The labels of {title} {may}also select {others}, which gets its rights too.");
    (!others.is_empty()).then(|| warning(words::list(others)))
}

fn policy(metadata: Metadata, pod_selector: Selector, mut allowed: Allowed) -> Policy {
    let [ingress, egress] = PolicyType::BOTH.map(|way| {
        let rules = allowed.remove(&way).unwrap_or_default().into_iter();
        rules.map(|(peer, ports)| Rule::new(way, Vec::from_iter(peer), Vec::from_iter(ports))).collect()
    });
    Policy::new(metadata, Spec { pod_selector, policy_types: PolicyType::BOTH.into(), ingress, egress })
}

fn block(range: IpNet) -> Peer {
    Peer { ip_block: Some(Block { cidr: Cidr(range), except: Vec::new() }), ..Peer::default() }
}

fn dns_ports() -> BTreeSet<Port> {
    [Protocol::Tcp, Protocol::Udp].map(|protocol| port(protocol, DNS_PORT)).into()
}

fn label(key: &str, value: &str) -> Selector {
    Labels::from([(key.to_owned(), value.to_owned())]).into()
}

fn port(protocol: Protocol, number: u32) -> Port {
    Port { port: Some(PortName::Number(number)), end_port: None, protocol: protocol.as_str().to_uppercase() }
}
