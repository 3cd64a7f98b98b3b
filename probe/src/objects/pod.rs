//! Pods. Commands and environments in a spec are never read.

use std::collections::BTreeSet;

use heddle_model::Record;
use heddle_model::report::{ContainerRole, Exit, Pod, PodContainer, Port, Resources};

use super::{condition, holds, meta, quantity};
use crate::json::Field;

pub fn pod(object: Field) -> Record {
    let (spec, status, annotations) = (object.at("spec"), object.at("status"), object.at("metadata.annotations"));
    let meta = meta(object);
    let mut addresses: Vec<_> = status.at("podIPs").items().filter_map(|it| it.at("ip").ip()).collect();
    if addresses.is_empty() {
        addresses.extend(status.at("podIP").ip());
    }
    let unscheduled = condition(object, "PodScheduled").map_or(status.at("reason"), |it| it.at("reason"));
    let lists = [
        ("initContainers", "initContainerStatuses", ContainerRole::Init),
        ("containers", "containerStatuses", ContainerRole::Main),
        ("ephemeralContainers", "ephemeralContainerStatuses", ContainerRole::Ephemeral),
    ];
    let containers = lists.into_iter().flat_map(|(specs, statuses, role)| {
        spec.at(specs).items().map(move |spec| container(spec, status.at(statuses), role))
    });
    let claims = spec.at("volumes").items().filter_map(|volume| {
        let (claim, inline) = (volume.at("persistentVolumeClaim.claimName"), volume.at("ephemeral").exists());
        // An inline claim is named after its pod and its volume.
        claim.exists().then(|| claim.string()).or(inline.then(|| format!("{}-{}", meta.name, volume.at("name").str())))
    });
    let mirror_of = annotations.entry("kubernetes.io/config.mirror");
    // An ordinary pod made from a copy of a static pod's manifest carries its annotations, but not its identity.
    let is_static =
        !mirror_of.is_empty() || matches!(annotations.entry("kubernetes.io/config.source"), "file" | "http");
    Pod {
        node_name: spec.at("nodeName").string(),
        config_hash: if is_static { annotations.entry("kubernetes.io/config.hash").into() } else { String::new() },
        mirror_of: mirror_of.into(),
        phase: if status.at("phase").exists() { status.at("phase").string() } else { "Pending".into() },
        reason: status.at("reason").or(unscheduled).string(),
        ready: holds(object, "Ready"),
        host_network: spec.at("hostNetwork").is_true(),
        addresses,
        started_ms: status.at("startTime").time_ms(),
        service_account: spec.at("serviceAccountName").string(),
        containers: containers.map(Into::into).collect(),
        claims: claims.collect(),
        meta,
    }
    .into()
}

fn container(spec: Field, statuses: Field, role: ContainerRole) -> PodContainer {
    let name = spec.at("name").required();
    let sidecar = role == ContainerRole::Init && spec.at("restartPolicy").str() == "Always";
    let amount = |path, scale| quantity(spec.at(path).str(), scale);
    let mut container = PodContainer {
        role: if sidecar { ContainerRole::Sidecar } else { role }.into(),
        image: spec.at("image").string(),
        resources: Resources {
            cpu_request: amount("resources.requests.cpu", 1000.0).try_into().unwrap_or(u32::MAX),
            cpu_limit: amount("resources.limits.cpu", 1000.0).try_into().unwrap_or(u32::MAX),
            memory_request: amount("resources.requests.memory", 1.0),
            memory_limit: amount("resources.limits.memory", 1.0),
        },
        ports: spec.at("ports").items().map(port).collect(),
        port_names: (spec.at("ports").items())
            .map(|port| (port.at("name").string(), port.at("containerPort").count()))
            .filter(|(name, _)| !name.is_empty())
            .collect(),
        name,
        ..PodContainer::default()
    };
    let checks = ["livenessProbe", "readinessProbe", "startupProbe"].map(|check| spec.at(check));
    let ports =
        checks.into_iter().flat_map(|check| ["httpGet.port", "tcpSocket.port", "grpc.port"].map(|path| check.at(path)));
    let numbers = ports.map(|port| match port.if_str() {
        Some(name) => container.port_names.get(name).copied().unwrap_or(0),
        None => port.count(),
    });
    container.checked_ports = BTreeSet::from_iter(numbers.filter(|port| *port != 0)).into_iter().collect();
    if let Some(status) = statuses.items().find(|status| status.at("name").str() == container.name) {
        let exit = status.at("state.terminated").or(status.at("lastState.terminated"));
        container.ready = status.at("ready").is_true();
        container.restarts = status.at("restartCount").count();
        container.waiting = status.at("state.waiting.reason").string();
        container.last_exit = exit.exists().then(|| Exit {
            code: exit.at("exitCode").integer() as i32,
            reason: exit.at("reason").string(),
            at_ms: exit.at("finishedAt").time_ms(),
        });
    }
    container
}

/// One entry of a container's `ports`.
pub fn port(port: Field) -> Port {
    Port {
        protocol: port.at("protocol").protocol(),
        port: port.at("containerPort").count(),
        host_ip: port.at("hostIP").ip(),
        host_port: port.at("hostPort").count(),
    }
}
