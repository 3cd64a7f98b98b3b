//! Kubernetes namespaces, workloads, Services and events.

use std::collections::BTreeSet;

use heddle_graph::{Fact, Node, Origin, Place, State};
use heddle_model::report::{Controller, Event, Namespace, Pod, Reference, Service};
use heddle_model::{Kind, NodeId, Record};
use heddle_schema::Condition;

use super::Reader;
use super::pods::Naming;
use crate::Topic;

impl<'a> Reader<'a> {
    pub(super) fn namespace(&self, fact: &'a Fact, namespace: &Namespace) {
        let (id, place) = namespace_place(&fact.origin, &namespace.meta.name);
        let state = if namespace.meta.deleting { State::new("terminating", Condition::Pending) } else { State::ACTIVE };
        let place = Place { stale: fact.origin.stale, ..place };
        self.draft(Node::new(id, &namespace.meta.name, place, state).described_by([fact]));
    }

    /// Gives the place of what is in the namespace.
    pub(super) fn draft_namespace(&self, origin: &Origin, name: &str) -> Place {
        let (id, place) = namespace_place(origin, name);
        self.draft(Node::new(id, name, place.clone(), State::ACTIVE));
        place
    }

    pub(super) fn service(&self, fact: &'a Fact, service: &Service) {
        let (cluster, meta) = (&*fact.origin.cluster, &service.meta);
        let id = NodeId::object(Kind::Service, cluster, &meta.uid);
        let place = Place {
            services: vec![id],
            stale: fact.origin.stale,
            ..self.draft_namespace(&fact.origin, &meta.namespace)
        };
        let slices = self.records(Topic::Slices(cluster, &meta.namespace, &meta.name), Record::as_endpoint_slice);
        let backends = slices.clone().flat_map(|(_, slice)| &slice.backends);
        let state = match (backends.clone().any(|backend| backend.ready), backends.count()) {
            // With no slice at all, either it needs none or the watcher cannot see them.
            _ if slices.clone().next().is_none() => State::ACTIVE,
            (true, _) => State::ACTIVE,
            (false, 0) => State::new("degraded", Condition::Failing).because("no endpoints"),
            (false, _) => State::new("degraded", Condition::Failing).because("no ready endpoints"),
        };
        // The API server's own Service lives in `default`.
        let place =
            Place { system: place.system || (&*meta.namespace, &*meta.name) == ("default", "kubernetes"), ..place };
        let node = Node::new(id, &meta.name, place, state).of_subkind(service.kind.clone()).described_by([fact]);
        let routes = self.filed(Topic::Routes(cluster, &meta.namespace, &meta.name));
        let gateway_routes = routes.iter().filter_map(|route| route.record().as_ingress()?.gateway_route.as_ref());
        let parents: BTreeSet<_> =
            gateway_routes.flat_map(|route| &route.parents).map(|it| (&it.namespace, &it.name)).collect();
        let gateways =
            parents.into_iter().flat_map(|(namespace, name)| self.filed(Topic::Gateway(cluster, namespace, name)));
        self.draft(node.described_by(slices.map(|(slice, _)| slice)).described_by(routes).described_by(gateways));
    }

    pub(super) fn controller(&self, fact: &'a Fact, controller: &Controller) {
        if stands_for_owner(&controller.kind) && controller.meta.owner.is_some() {
            return;
        }
        let meta = &controller.meta;
        let id = NodeId::object(Kind::Workload, &fact.origin.cluster, &meta.uid);
        let place = Place {
            workload: Some(id),
            stale: fact.origin.stale,
            ..self.draft_namespace(&fact.origin, &meta.namespace)
        };
        let node = Node::new(id, &meta.name, place, controller_state(controller));
        self.draft(node.of_subkind(controller.kind.clone()).described_by([fact]));
    }

    /// Every pod has a workload: its static manifest's, its owner's, or else its own.
    pub(super) fn draft_workload(&self, namespace: &Place, naming: &Naming<'_>, spec: Option<&Pod>) -> NodeId {
        let cluster = &*namespace.cluster;
        let (id, kind, name) = if !naming.config_hash.is_empty() {
            let suffix = format!("-{}", naming.node_name.to_lowercase());
            let name = naming.name.strip_suffix(&suffix).unwrap_or(naming.name);
            (NodeId::in_cluster(Kind::Workload, cluster, &["StaticPod", naming.namespace, name]), "StaticPod", name)
        } else if let Some(owner) =
            spec.map_or_else(|| self.owner_of(cluster, naming.uid), |pod| pod.meta.owner.as_deref())
        {
            let top = self.top_owner(cluster, owner);
            (NodeId::object(Kind::Workload, cluster, &top.uid), &*top.kind, &*top.name)
        } else {
            (NodeId::object(Kind::Workload, cluster, naming.uid), "Pod", naming.name)
        };
        let place = Place { workload: Some(id), ..namespace.clone() };
        self.draft(Node::new(id, name, place, State::FROM_MEMBERS).of_subkind(kind.to_owned())).id
    }

    /// Goes no higher than a Deployment, say: an operator's resource may own several different ones.
    pub(super) fn top_owner<'r>(&self, cluster: &str, owner: &'r Reference) -> &'r Reference
    where
        'a: 'r,
    {
        stands_for_owner(&owner.kind).then(|| self.owner_of(cluster, &owner.uid)).flatten().unwrap_or(owner)
    }

    fn owner_of(&self, cluster: &str, uid: &str) -> Option<&'a Reference> {
        self.last_known(cluster, uid)?.meta()?.owner.as_deref()
    }

    /// An object that the API server has, or lately had.
    pub(super) fn last_known(&self, cluster: &str, uid: &str) -> Option<&'a Record> {
        let topic = Topic::Object(cluster, uid);
        self.filed(topic).first().map(Fact::record).or_else(|| self.facts.deleted(topic))
    }

    pub(super) fn event(&self, fact: &'a Fact, event: &Event) {
        let (cluster, subject) = (&*fact.origin.cluster, &event.subject);
        let pod_ids =
            |topic| self.records(topic, Record::as_pod).map(|(pod_fact, pod)| self.pod_id(&pod_fact.origin, pod));
        let nodes: Vec<_> = match &*subject.kind {
            "Node" => vec![self.host_of_node(cluster, &subject.name)],
            "Namespace" => vec![namespace_place(&fact.origin, &subject.name).0],
            "Service" => vec![NodeId::object(Kind::Service, cluster, &subject.uid)],
            "PersistentVolumeClaim" => pod_ids(Topic::Mounts(cluster, &event.namespace, &subject.name)).collect(),
            "Pod" => {
                let as_static =
                    || NodeId::pod(self.host_of_node(cluster, &event.node_name), &subject.uid, &subject.uid);
                vec![pod_ids(Topic::Object(cluster, &subject.uid)).next().unwrap_or_else(as_static)]
            }
            _ => vec![NodeId::object(Kind::Workload, cluster, &self.top_owner(cluster, subject).uid)],
        };
        nodes.into_iter().for_each(|node| self.attach(node));
    }
}

/// The kinds that a Deployment, a CronJob or the like makes anew for each version or run.
fn stands_for_owner(kind: &str) -> bool {
    matches!(kind, "ReplicaSet" | "Job")
}

fn namespace_place(origin: &Origin, name: &str) -> (NodeId, Place) {
    let id = NodeId::in_cluster(Kind::Namespace, &origin.cluster, &["Kubernetes", name]);
    let system = name.starts_with("kube-") || name.ends_with("-system");
    (id, Place { namespace: Some(id), namespace_name: Some(name.into()), system, ..Place::cluster_of(origin) })
}

fn controller_state(controller: &Controller) -> State {
    let ready = controller.ready;
    match (&*controller.outcome, controller.desired) {
        ("Complete", _) => State::new("succeeded", Condition::Stopped),
        ("Failed", _) => State::new("failed", Condition::Failing),
        ("Suspended", _) => State::new("suspended", Condition::Stopped),
        (_, None) => State::ACTIVE,
        (_, Some(0)) => State::new("stopped", Condition::Stopped).because("no replicas wanted"),
        (_, Some(desired)) if ready >= desired => State::RUNNING,
        (_, Some(desired)) => State::new("degraded", Condition::Pending).because(format!("{ready}/{desired} ready")),
    }
}
