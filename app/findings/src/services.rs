//! Services that have nowhere to send traffic.

use std::collections::BTreeSet;

use heddle_engine::Topic;
use heddle_graph::Fact;
use heddle_model::report::{Labels, Pod, Service};
use heddle_model::{Kind, NodeId, Record};
use heddle_schema::Severity;
use heddle_schema::words;

use super::diagnosis::{Effect, Role};
use super::failures::instance;
use super::{Clue, Scene, Suspicion};

/// While nobody calls, pods may take this long to pull their images and turn ready.
const STARTUP_MS: i64 = 180_000;

pub fn without_endpoints(scene: &Scene) -> Vec<Suspicion> {
    let services = scene.clues(Clue::Service, Record::as_service).filter(|(fact, service)| {
        let watched = ["services", "endpointslices"].iter().all(|it| scene.watches(&fact.origin.cluster, it));
        watched && service.kind != "ExternalName" && !service.meta.deleting
    });
    services.filter_map(|(fact, service)| examine(scene, fact, service)).collect()
}

/// The workload of a Service's pods, ready or not, or the one that is scaled to none; or else the Service.
pub fn workload_behind(scene: &Scene, service: NodeId) -> NodeId {
    let idle = || {
        let (fact, record) =
            scene.graph.node(service)?.facts.iter().find_map(|it| Some((it, it.record().as_service()?)))?;
        let idle = scene.clues(Clue::Idle, Record::as_controller);
        let mut selected = idle.filter(|(of, it)| selects((fact, record), of, &it.meta.namespace, &it.selector));
        selected.find_map(|(of, it)| {
            Some(scene.graph.node(NodeId::object(Kind::Workload, &of.origin.cluster, &it.meta.uid))?.id)
        })
    };
    scene.graph.members(service).find_map(|member| member.place.workload).or_else(idle).unwrap_or(service)
}

fn selects((fact, service): (&Fact, &Service), of: &Fact, namespace: &str, labels: &Labels) -> bool {
    (&of.origin.cluster, namespace) == (&fact.origin.cluster, &service.meta.namespace) && service.selects(labels)
}

fn examine(scene: &Scene, fact: &Fact, service: &Service) -> Option<Suspicion> {
    let (cluster, namespace) = (&*fact.origin.cluster, &service.meta.namespace);
    let slices = scene.reader.records(Topic::Slices(cluster, namespace, &service.meta.name), Record::as_endpoint_slice);
    let backends = slices.flat_map(|(_, slice)| &slice.backends);
    if backends.clone().any(|backend| backend.ready) {
        return None;
    }
    let id = NodeId::object(Kind::Service, cluster, &service.meta.uid);
    let failures = scene.failures.iter().filter(|failure| failure.service() == Some(id));
    let clients: BTreeSet<_> = failures.map(|failure| instance(&failure.client)).collect();

    let selects = |of, namespace: &str, labels: &Labels| selects((fact, service), of, namespace, labels);
    let listed = backends.flat_map(|it| scene.reader.records(Topic::Object(cluster, &it.pod_uid), Record::as_pod));
    // A pod is in no EndpointSlice until it has an address.
    let pending =
        scene.clues(Clue::Pending, Record::as_pod).filter(|(of, it)| selects(of, &it.meta.namespace, &it.meta.labels));
    let pods: Vec<(&Fact, &Pod)> = listed.chain(pending).collect();
    let idle =
        scene.clues(Clue::Idle, Record::as_controller).find(|(of, it)| selects(of, &it.meta.namespace, &it.selector));

    let young =
        |(_, pod): &(&Fact, &Pod)| scene.now_ms.saturating_sub(fact.origin.app_time(pod.meta.created_ms)) < STARTUP_MS;
    let intended = if pods.is_empty() { service.selector.is_empty() || idle.is_some() } else { pods.iter().all(young) };
    if clients.is_empty() && intended {
        return None;
    }
    // An EndpointSlice may list a pod of any namespace.
    let pod_ids: Vec<_> = pods.iter().map(|(of, pod)| scene.reader.pod_id(&of.origin, pod)).collect();
    let (cause, remedy) = match idle {
        _ if !pods.is_empty() => (
            format!("None of its pods is ready: {}.", scene.names(pod_ids.iter().copied())),
            "Find out why its pods are not ready; their details give their state and events.",
        ),
        Some((_, it)) => {
            (format!("The {} {} wants no replicas.", it.kind, it.meta.name), "Scale it up, or stop the clients.")
        }
        None if service.selector.is_empty() => (
            "It has no selector, and no EndpointSlice gives it a ready address.".into(),
            "Give it a selector or an EndpointSlice.",
        ),
        None => (
            format!(
                "No pod in {namespace} has the labels {}.",
                words::list(service.selector.iter().map(|(k, v)| format!("{k}={v}")))
            ),
            "Make the Service's selector and the pods' labels agree, or delete the Service if nothing needs it.",
        ),
    };
    Some(Suspicion {
        severity: if clients.is_empty() { Severity::Warning } else { Severity::Error },
        role: Some(Role::at(workload_behind(scene, id), Effect::NoEndpoints)),
        affected: clients.iter().copied().collect(),
        clients: clients.into_iter().collect(),
        mentions: pod_ids.into_iter().filter(|pod| scene.graph.node(*pod).is_some()).chain([id]).collect(),
        message: format!("The Service {} has no ready endpoint.", scene.name(id)),
        evidence: vec![cause],
        remedy: remedy.into(),
        ..Suspicion::case(&fact.origin, id, id)
    })
}
