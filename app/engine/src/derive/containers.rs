//! Containers, their images, and the Compose and Swarm services that they make up.

use std::sync::Arc;

use heddle_graph::{Fact, Node, Origin, Place, State};
use heddle_model::report::{Container, ContainerRole, ContainerState, Health, PodContainer};
use heddle_model::{Kind, NodeId, Record};
use heddle_schema::Condition;

use super::{Reader, pod_state};
use crate::Topic;

/// A set of containers or processes that fills the workload, Service and namespace views at once.
pub(super) struct Grouping<'a> {
    /// Makes the ID of a kind from a path, on a host or in a cluster.
    pub identify: &'a dyn Fn(Kind, &[&str]) -> NodeId,
    pub subkind: &'static str,
    pub name: &'a str,
    pub namespace_subkind: &'static str,
    /// Empty for none.
    pub namespace: &'a str,
    pub transient: bool,
}

impl<'a> Reader<'a> {
    pub(super) fn container(&self, host: NodeId, fact: &'a Fact, container: &Container) {
        let (id, origin) = (NodeId::container(host, &container.id), &*fact.origin);
        let mut node = Node::new(id, &container.name, Place::default(), state_of(container)).described_by([fact]);
        (node.restarts, node.resources) = (Some(container.restarts), container.resources);
        let pod = container.pod.as_ref().zip(self.config_hash_for(host, container));
        let place = match pod.and_then(|(pod, hash)| Some((pod, hash, self.end(NodeId::pod(host, &pod.uid, hash))?))) {
            Some((membership, config_hash, pod)) => {
                let listed = self.records(Topic::PodParts(host, &membership.uid), Record::as_pod).next();
                let account = self
                    .api_twin(host, &origin.cluster, &membership.uid, config_hash)
                    .filter(|(api, _)| !api.origin.stale)
                    .or(listed);
                let spec =
                    account.and_then(|(_, pod)| pod.containers.iter().find(|it| it.name == membership.container));
                let latest =
                    self.latest_containers(host, &membership.uid, config_hash).iter().any(|(it, _)| *it == fact);
                node =
                    in_pod(node, container, spec.map(|it| &**it), latest).described_by(account.map(|(fact, _)| fact));
                (*pod.place).clone()
            }
            // Its pod was deleted.
            None if pod.is_some() => return,
            None => match &container.pod {
                Some(orphan) => {
                    Place { host: Some(host), stale: origin.stale, ..self.draft_namespace(origin, &orphan.namespace) }
                }
                None => self.orchestrated(host, origin, container),
            },
        };
        let image = NodeId::image(&origin.cluster, &container.image_id, &container.image);
        let image_place = Place { image: Some(image), ..Place::cluster_of(origin) };
        self.draft(Node::new(image, &container.image, image_place, State::FROM_MEMBERS));
        self.draft(Node { place: Arc::new(Place { container: Some(id), image: Some(image), ..place }), ..node });
    }

    /// A Compose project belongs to its host, since two hosts' projects share only a name.
    fn orchestrated(&self, host: NodeId, origin: &Origin, container: &Container) -> Place {
        let label = |key: &str| container.labels.get(key).map(String::as_str);
        let on_host = Place::of(origin);
        let grouped = if let (Some(id), Some(name)) =
            (label("com.docker.swarm.service.id"), label("com.docker.swarm.service.name"))
        {
            let identify = &|kind, path: &[&str]| match kind {
                Kind::Namespace => NodeId::in_cluster(kind, &origin.cluster, path),
                _ => NodeId::object(kind, &origin.cluster, id),
            };
            let namespace = label("com.docker.stack.namespace").unwrap_or_default();
            let swarm = Grouping {
                identify,
                subkind: "SwarmService",
                name,
                namespace_subkind: "SwarmStack",
                namespace,
                transient: false,
            };
            self.draft_grouping(Place::cluster_of(origin), &swarm)
        } else if let (Some(namespace), Some(name)) =
            (label("com.docker.compose.project"), label("com.docker.compose.service"))
        {
            let identify = &|kind, path: &[&str]| NodeId::on_host(kind, host, path);
            let compose = Grouping {
                identify,
                subkind: "ComposeService",
                name,
                namespace_subkind: "ComposeProject",
                namespace,
                transient: false,
            };
            self.draft_grouping(on_host.clone(), &compose)
        } else {
            return on_host;
        };
        Place { host: on_host.host, stale: on_host.stale, ..grouped }
    }

    /// Gives the place of the grouping's members.
    pub(super) fn draft_grouping(&self, mut place: Place, grouping: &Grouping<'_>) -> Place {
        let draft = |id, name: &str, subkind, place: Place| {
            let node = Node::new(id, name, place, State::FROM_MEMBERS).of_subkind(subkind);
            self.draft(Node { transient: grouping.transient, ..node });
        };
        if !grouping.namespace.is_empty() {
            let id = (grouping.identify)(Kind::Namespace, &[grouping.namespace_subkind, grouping.namespace]);
            (place.namespace, place.namespace_name) = (Some(id), Some(grouping.namespace.into()));
            draft(id, grouping.namespace, grouping.namespace_subkind, Place { system: false, ..place.clone() });
        }
        let path = [grouping.subkind, grouping.namespace, grouping.name];
        let (workload, service) =
            ((grouping.identify)(Kind::Workload, &path), (grouping.identify)(Kind::Service, &path));
        draft(workload, grouping.name, grouping.subkind, Place { workload: Some(workload), ..place.clone() });
        draft(service, grouping.name, grouping.subkind, Place { services: vec![service], ..place.clone() });
        Place { workload: Some(workload), services: vec![service], ..place }
    }
}

fn in_pod(mut node: Node, container: &Container, spec: Option<&PodContainer>, latest: bool) -> Node {
    if !latest && container.state() == ContainerState::Exited {
        node.state.condition = Condition::Stopped;
    }
    let Some(spec) = spec else { return node };
    if let Some(fault) =
        pod_state::waiting_fault(spec).filter(|_| latest && container.state() != ContainerState::Running)
    {
        node.state = State::new(node.state.word, Condition::Failing).because(if container.oom_killed {
            "OOMKilled".into()
        } else {
            fault
        });
    }
    node.resources = spec.resources;
    node.of_subkind(match spec.role() {
        ContainerRole::Main => "",
        ContainerRole::Init => "init",
        ContainerRole::Sidecar => "sidecar",
        ContainerRole::Ephemeral => "ephemeral",
    })
}

fn state_of(container: &Container) -> State {
    let state = |condition| State::new(container.state().as_str(), condition);
    match (container.state(), container.health()) {
        (ContainerState::Running, Health::Unhealthy) => state(Condition::Failing).because("unhealthy"),
        (ContainerState::Running, Health::Starting) => state(Condition::Pending).because("health: starting"),
        (ContainerState::Running, _) => state(Condition::Ok),
        (ContainerState::Restarting | ContainerState::Dead, _) => state(Condition::Failing),
        (ContainerState::Paused | ContainerState::Removing | ContainerState::Created, _) => state(Condition::Stopped),
        (ContainerState::Unknown, _) => state(Condition::Pending),
        (ContainerState::Exited, _) => match exit_fault(container) {
            Some(fault) => state(Condition::Failing).because(fault),
            None => state(Condition::Stopped),
        },
    }
}

/// Why an exit was a fault. SIGINT, SIGKILL and SIGTERM are how containers are stopped on purpose.
pub(super) fn exit_fault(container: &Container) -> Option<String> {
    match container.exit_code.filter(|_| container.state() == ContainerState::Exited)? {
        _ if container.oom_killed => Some("OOMKilled".into()),
        0 | 130 | 137 | 143 => None,
        code => Some(format!("exit code {code}")),
    }
}
