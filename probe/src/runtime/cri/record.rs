//! Turns CRI's replies into records.

use heddle_model::report::{Container, ContainerState, Resources, Sandbox};

use super::api;
use crate::runtime::kubernetes::{Marks, masked};
use crate::runtime::{bytes, cpu_limit};
use crate::{json, mask};

const NS_PER_MS: i64 = 1_000_000;

pub fn sandbox(listed: &api::Sandbox, status: api::SandboxStatus) -> Sandbox {
    let ready = listed.state == api::SANDBOX_READY;
    let host_network = status.linux.namespaces.options.network == api::NAMESPACE_OF_NODE;
    let others = status.network.additional_ips.into_iter().map(|address| address.ip);
    let addresses = [status.network.ip].into_iter().chain(others).filter(|_| ready && !host_network);
    Sandbox {
        id: listed.id.clone(),
        uid: listed.metadata.uid.clone(),
        name: listed.metadata.name.clone(),
        namespace: listed.metadata.namespace.clone(),
        ready,
        created_ms: listed.created_ns / NS_PER_MS,
        host_network,
        addresses: addresses.filter_map(|ip| ip.parse().ok()).collect(),
        ..Marks { labels: &listed.labels, annotations: &listed.annotations }.sandbox()
    }
}

/// What the verbose status adds. CRI does not specify it, so a runtime may give none of it.
#[derive(Default)]
struct Info {
    pid: u32,
    command: Vec<String>,
    environment: Vec<String>,
    resources: api::LinuxResources,
}

fn info(text: &str) -> Info {
    let read = |info: json::Field| {
        let limits = info.at("runtimeSpec.linux.resources");
        Info {
            pid: info.at("pid").count(),
            command: info.at("runtimeSpec.process.args").strings(),
            environment: info.at("runtimeSpec.process.env").strings(),
            resources: api::LinuxResources {
                cpu_period: limits.at("cpu.period").integer(),
                cpu_quota: limits.at("cpu.quota").integer(),
                cpu_shares: limits.at("cpu.shares").integer(),
                memory_limit: limits.at("memory.limit").integer(),
            },
        }
    };
    json::read(&serde_json::from_str(text).unwrap_or_default(), read).unwrap_or_default()
}

pub fn container(listed: &api::Container, reply: api::ContainerReply, allow_env: &[String]) -> Container {
    let (status, info) = (reply.status, info(reply.info.get("info").map_or("", String::as_str)));
    let state = match status.state {
        api::CONTAINER_CREATED => ContainerState::Created,
        api::CONTAINER_RUNNING => ContainerState::Running,
        api::CONTAINER_EXITED => ContainerState::Exited,
        _ => ContainerState::Unknown,
    };
    let first = |choices: &[&String]| choices.iter().find(|it| !it.is_empty()).map(|it| it.to_string());
    let limits = status.resources.linux.unwrap_or(info.resources);
    let mut container = Container {
        id: listed.id.clone(),
        name: listed.metadata.name.clone(),
        image: first(&[&listed.image.user_specified_image, &status.image.image, &listed.image.image])
            .unwrap_or_default(),
        image_id: first(&[&listed.image_id, &listed.image_ref]).unwrap_or_default(),
        state: state.into(),
        command: mask::command(info.command, &info.environment),
        labels: masked(&listed.labels, |_| true).into(),
        environment: mask::environment(&info.environment, allow_env),
        created_ms: listed.created_ns / NS_PER_MS,
        started_ms: status.started_ns.max(0) / NS_PER_MS,
        finished_ms: status.finished_ns.max(0) / NS_PER_MS,
        exit_code: (state == ContainerState::Exited).then_some(status.exit_code),
        oom_killed: status.reason == "OOMKilled",
        pid: if state == ContainerState::Running { info.pid } else { 0 },
        resources: Resources {
            cpu_limit: cpu_limit(limits.cpu_quota, limits.cpu_period),
            memory_limit: bytes(limits.memory_limit),
            ..Resources::default()
        },
        ..Container::default()
    };
    let marks = Marks { labels: &listed.labels, annotations: &listed.annotations };
    if marks.by_kubelet() {
        marks.enrol(&mut container, listed.sandbox_id.clone(), limits.cpu_shares);
    }
    container
}
