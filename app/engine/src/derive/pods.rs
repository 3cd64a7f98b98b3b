//! Pods: the runtime's, the kubelet's and the API server's accounts joined on (host, uid, config.hash).

use std::collections::BTreeMap;

use heddle_graph::{Fact, Node, Origin, Place};
use heddle_model::report::{Container, ContainerRole, ContainerState, Pod, Resources, Service, SourceState};
use heddle_model::{Kind, NodeId, Record};
use heddle_schema::{Condition, PodIdentity};

use super::{Reader, pod_state};
use crate::Topic;

/// What a pod is called, whichever source said so.
pub(super) struct Naming<'a> {
    pub uid: &'a str,
    pub config_hash: &'a str,
    pub name: &'a str,
    pub namespace: &'a str,
    pub node_name: &'a str,
}

impl<'a> Reader<'a> {
    /// Each sandbox and kubelet entry of a pod comes here, and the first of them speaks for all.
    pub(super) fn probed_pod(&self, host: NodeId, fact: &'a Fact, uid: &'a str, config_hash: &'a str) {
        let parts = self.filed(Topic::PodParts(host, uid)).iter();
        let parts: Vec<_> = parts.filter(|part| config_hash_of(part) == Some(config_hash)).collect();
        if parts.first() != Some(&fact) {
            return;
        }
        let sandboxes = parts.iter().filter_map(|part| Some((*part, part.record().as_sandbox()?)));
        let sandbox = sandboxes.max_by_key(|(_, sandbox)| (sandbox.ready, sandbox.created_ms));
        let listed = parts.iter().find_map(|part| Some((*part, part.record().as_pod()?)));
        let api = self.api_twin(host, &fact.origin.cluster, uid, config_hash);
        let (name, namespace) = match (sandbox, listed) {
            (Some((_, sandbox)), _) => (&sandbox.name, &sandbox.namespace),
            (None, Some((_, pod))) => (&pod.meta.name, &pod.meta.namespace),
            (None, None) => return,
        };
        let node_name = self.node_name(host).or(listed.or(api).map(|(_, pod)| &*pod.node_name)).unwrap_or_default();
        let naming = Naming { uid, config_hash, name, namespace, node_name };
        // The kubelet keeps its own status only for static pods; for the rest it repeats the API server's.
        let api_first = config_hash.is_empty() && api.is_some_and(|(api, _)| !api.origin.stale);
        let accounts = if api_first { [api, listed] } else { [listed, api] };
        let spec = accounts.into_iter().flatten().next().map(|(_, pod)| pod);

        let id = NodeId::pod(host, uid, config_hash);
        let containers = self.latest_containers(host, uid, config_hash);
        let latest: Vec<_> = containers.iter().map(|(_, container)| *container).collect();
        let mut state = pod_state::on_node(sandbox.map(|(_, sandbox)| sandbox), &latest, spec, listed.is_some());
        if spec.is_none() && config_hash.is_empty() && self.would_be_listed(host, &fact.origin.cluster) {
            // It was deleted, and the runtime has yet to collect it.
            if state == pod_state::TERMINATED {
                return;
            }
            state.condition = state.condition.max(Condition::Pending);
        }
        let place = self.pod_place(id, Place::of(&fact.origin), &fact.origin, &naming, spec, api.map(|(_, pod)| pod));
        let running = containers.iter().filter(|(_, container)| container.state() != ContainerState::Exited);
        let mut node = pod_node(Node::new(id, name, place, state), &naming, spec, api.map(|(_, pod)| pod))
            .described_by(accounts.into_iter().flatten().map(|(fact, _)| fact))
            .described_by(sandbox.map(|(fact, _)| fact))
            .described_by(self.filed(Topic::Kubelet(host)).iter().filter(|_| !config_hash.is_empty()))
            .described_by(self.claims(&fact.origin.cluster, spec))
            .described_by(running.map(|(fact, _)| *fact));
        let attempts = latest.iter().map(|container| container.restarts).fold(0, u32::saturating_add);
        node.restarts = node.restarts.max(Some(attempts));
        let deleted_spec = spec.is_none().then(|| self.last_known(&fact.origin.cluster, uid)?.as_pod()).flatten();
        self.draft(node.with_template(deleted_spec));
    }

    /// A pod that only the API server knows, where no probe could have seen it.
    pub(super) fn unprobed_pod(&self, fact: &'a Fact, pod: &'a Pod) {
        let (cluster, uid) = (&*fact.origin.cluster, pod.kubelet_uid());
        let mut place = Place::of(&fact.origin);
        if !pod.node_name.is_empty() {
            let hosts = self.hosts_named(cluster, &pod.node_name);
            let reported = |host: &NodeId| {
                self.filed(Topic::PodParts(*host, uid)).iter().any(|part| config_hash_of(part).is_some())
            };
            // A runtime knows nothing of a pod that has not started.
            let waiting = pod.phase == "Pending" && pod.mirror_of.is_empty() && !pod.meta.deleting;
            if hosts.iter().any(reported) || !waiting && hosts.iter().any(|host| self.sees_pods(*host)) {
                return;
            }
            if hosts.len() != 1 {
                self.draft_unprobed_host(&fact.origin, &pod.node_name);
            }
            place.host = Some(self.host_of_node(cluster, &pod.node_name));
        }
        let (name, namespace, node_name) = (&*pod.meta.name, &*pod.meta.namespace, &*pod.node_name);
        let naming = Naming { uid, config_hash: &pod.config_hash, name, namespace, node_name };
        let id = self.pod_id(&fact.origin, pod);
        let place = self.pod_place(id, place, &fact.origin, &naming, Some(pod), Some(pod));
        let node = pod_node(Node::new(id, name, place, pod_state::from_status(pod)), &naming, Some(pod), Some(pod));
        let node = node.described_by([fact]).described_by(self.claims(cluster, Some(pod)));
        self.draft(Node { unprobed: true, ..node.with_template(None) });
    }

    /// The ID of a pod from the kubelet or the API server, with a mirror resolved to its static pod.
    pub fn pod_id(&self, origin: &Origin, pod: &Pod) -> NodeId {
        match origin.host {
            Some(host) => NodeId::pod(host, pod.kubelet_uid(), &pod.config_hash),
            None if pod.node_name.is_empty() => NodeId::unscheduled_pod(&origin.cluster, &pod.meta.uid),
            None => {
                NodeId::pod(self.host_of_node(&origin.cluster, &pod.node_name), pod.kubelet_uid(), &pod.config_hash)
            }
        }
    }

    /// The API server's account of a pod that runs on a host: the pod itself, or its mirror.
    pub fn api_twin(&self, host: NodeId, cluster: &str, uid: &str, config_hash: &str) -> Option<(&'a Fact, &'a Pod)> {
        let node_name = if config_hash.is_empty() { "" } else { self.node_name(host)? };
        self.records(Topic::ApiPod(cluster, uid, node_name), Record::as_pod).min_by_key(|(_, pod)| pod.meta.deleting)
    }

    /// The config hash of a container's pod: its sandbox's, or if that is gone, the newest under its UID.
    pub(super) fn config_hash_for(&self, host: NodeId, container: &Container) -> Option<&'a str> {
        let membership = container.pod.as_ref()?;
        let parts = self.filed(Topic::PodParts(host, &membership.uid)).iter();
        let rank = |part: &&Fact| match part.record().as_sandbox() {
            Some(sandbox) => (sandbox.id == membership.sandbox_id, sandbox.created_ms),
            None => (false, i64::MAX),
        };
        parts.filter(|part| config_hash_of(part).is_some()).max_by_key(rank).and_then(config_hash_of)
    }

    /// The newest attempt of each of a pod's containers.
    pub(super) fn latest_containers(
        &self,
        host: NodeId,
        uid: &str,
        config_hash: &str,
    ) -> Vec<(&'a Fact, &'a Container)> {
        let mut all: Vec<_> = self.records(Topic::PodParts(host, uid), Record::as_container).collect();
        all.retain(|(_, container)| self.config_hash_for(host, container) == Some(config_hash));
        all.sort_by_key(|(_, container)| (container.created_ms, container.restarts));
        let name = |container: &'a Container| container.pod.as_ref().map(|pod| &pod.container);
        all.into_iter().map(|entry| (name(entry.1), entry)).collect::<BTreeMap<_, _>>().into_values().collect()
    }

    fn would_be_listed(&self, host: NodeId, cluster: &str) -> bool {
        let mut watch = self.records(Topic::Watch(cluster, "kubernetes/pods"), Record::as_source);
        self.source_works(host, "kubelet")
            || watch.any(|(fact, it)| !fact.origin.stale && it.state() == SourceState::Ok)
    }

    fn sees_pods(&self, host: NodeId) -> bool {
        self.source_works(host, "kubelet")
            || self.source_works(host, "cri")
            || !self.filed(Topic::Sandboxes(host)).is_empty()
    }

    fn claims(&self, cluster: &str, pod: Option<&Pod>) -> Vec<&'a Fact> {
        let names = pod.into_iter().flat_map(|pod| pod.claims.iter().map(|claim| (&pod.meta.namespace, claim)));
        names.flat_map(|(namespace, claim)| self.filed(Topic::Claim(cluster, namespace, claim))).collect()
    }

    /// Those whose endpoints list a pod, by the API server's UID. One may come twice.
    pub(super) fn services_of(&self, cluster: &str, uid: &str) -> impl Iterator<Item = &'a Service> {
        let slices = self.records(Topic::Backend(cluster, uid), Record::as_endpoint_slice);
        let services = slices.flat_map(move |(_, slice)| {
            self.records(Topic::Service(cluster, &slice.meta.namespace, &slice.service), Record::as_service)
        });
        services.map(|(_, service)| service)
    }

    fn pod_place(
        &self,
        id: NodeId,
        on: Place,
        origin: &Origin,
        naming: &Naming<'_>,
        spec: Option<&Pod>,
        api: Option<&Pod>,
    ) -> Place {
        let namespace = self.draft_namespace(origin, naming.namespace);
        let workload = self.draft_workload(&namespace, naming, spec);
        let services = api.into_iter().flat_map(|pod| self.services_of(&origin.cluster, &pod.meta.uid));
        let mut services: Vec<_> =
            services.map(|service| NodeId::object(Kind::Service, &origin.cluster, &service.meta.uid)).collect();
        services.sort_unstable();
        services.dedup();
        Place { pod: Some(id), workload: Some(workload), services, host: on.host, stale: on.stale, ..namespace }
    }
}

/// `None` for a container, which does not say.
fn config_hash_of(part: &Fact) -> Option<&str> {
    match part.record() {
        Record::Sandbox(sandbox) => Some(&sandbox.config_hash),
        Record::Pod(pod) => Some(&pod.config_hash),
        _ => None,
    }
}

fn pod_node(node: Node, naming: &Naming<'_>, spec: Option<&Pod>, api: Option<&Pod>) -> Node {
    let is_static = !naming.config_hash.is_empty();
    let identity = PodIdentity {
        node: naming.node_name.to_owned(),
        uid: naming.uid.to_owned(),
        config_hash: is_static.then(|| naming.config_hash.to_owned()),
        mirror_uid: api.filter(|pod| !pod.mirror_of.is_empty()).map(|mirror| mirror.meta.uid.clone()),
    };
    Node {
        pod: Some(Box::new(identity)),
        restarts: spec
            .map(|pod| pod.containers.iter().map(|container| container.restarts).fold(0, u32::saturating_add)),
        resources: spec.map(steady_resources).unwrap_or_default(),
        ..node.of_subkind(if is_static { "StaticPod" } else { "" })
    }
}

/// Of the containers that run side by side. One without a limit leaves the pod without one.
fn steady_resources(pod: &Pod) -> Resources {
    let steady = pod.containers.iter().filter(|it| matches!(it.role(), ContainerRole::Main | ContainerRole::Sidecar));
    let total = steady.map(|container| container.resources).reduce(|a, b| Resources {
        cpu_request: a.cpu_request.saturating_add(b.cpu_request),
        memory_request: a.memory_request.saturating_add(b.memory_request),
        cpu_limit: if a.cpu_limit == 0 || b.cpu_limit == 0 { 0 } else { a.cpu_limit.saturating_add(b.cpu_limit) },
        memory_limit: if a.memory_limit == 0 || b.memory_limit == 0 {
            0
        } else {
            a.memory_limit.saturating_add(b.memory_limit)
        },
    });
    total.unwrap_or_default()
}
