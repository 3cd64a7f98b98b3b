//! Turns what Docker says of a container into a record.

use bollard::models::{ContainerInspectResponse, ContainerStateStatusEnum, HealthStatusEnum, PortMap};
use heddle_model::Record;
use heddle_model::report::{Attachment, Container, ContainerState, Health, Port, Resources, Sandbox};

use super::client::{Client, Error};
use crate::json::{protocol, time_ms};
use crate::mask;
use crate::runtime::kubernetes::{Marks, Strings, masked};
use crate::runtime::{bytes, cpu_limit};

const KIND: &str = "io.kubernetes.docker.type";
const SANDBOX_ID: &str = "io.kubernetes.sandbox.id";

/// The record of a container, with what only its image, its networks and its network's owner can tell.
pub async fn inspect(client: &Client, id: String, allow_env: &[String]) -> Result<Record, Error> {
    let reply = client.inspect(&id).await?;
    let owner = network_mode(&reply).strip_prefix("container:").map(str::to_owned);
    let networks = reply.network_settings.as_ref().and_then(|settings| settings.networks.clone()).unwrap_or_default();
    let mut record = record(reply, allow_env);
    let Record::Container(container) = &mut record else { return Ok(record) };
    if let Some(owner) = owner {
        container.host_network = match client.inspect(&owner).await {
            Err(Error::NotFound) => false,
            owner => network_mode(&owner?) == "host",
        };
    }
    for attachment in container.networks.iter_mut().filter(|attachment| !attachment.addresses.is_empty()) {
        let id = networks.get(&attachment.network).and_then(|network| network.network_id.as_deref());
        let driver = client.network_driver(id.unwrap_or(&attachment.network)).await?;
        attachment.shared = matches!(driver.as_str(), "overlay" | "macvlan" | "ipvlan");
    }
    // A kubelet runs an image by its digest, which says nothing to a reader.
    if container.pod.is_some() && container.image.contains("sha256:") {
        let tags = client.image_tags(&container.image_id).await?;
        let repository = container.image.split_once('@').map_or("", |(repository, _)| repository);
        if let Some(tag) = tags.into_iter().filter(|tag| tag.starts_with(repository)).min() {
            container.image = tag;
        }
    }
    Ok(record)
}

fn network_mode(reply: &ContainerInspectResponse) -> &str {
    reply.host_config.as_ref().and_then(|host| host.network_mode.as_deref()).unwrap_or_default()
}

fn record(reply: ContainerInspectResponse, allow_env: &[String]) -> Record {
    let host_network = network_mode(&reply) == "host";
    let (config, host) = (reply.config.unwrap_or_default(), reply.host_config.unwrap_or_default());
    let (state, network) = (reply.state.unwrap_or_default(), reply.network_settings.unwrap_or_default());
    let (id, created_ms) = (reply.id.unwrap_or_default(), time_ms(&reply.created.unwrap_or_default()));
    let status = status(state.status);

    let mut networks: Vec<_> = (network.networks.into_iter().flatten())
        .map(|(network, endpoint)| {
            let addresses = [endpoint.ip_address, endpoint.global_ipv6_address].into_iter().flatten();
            Attachment { network, addresses: addresses.filter_map(|ip| ip.parse().ok()).collect(), shared: false }
        })
        .collect();
    networks.sort();

    // Docker has no annotations, so a kubelet's become labels with a prefix.
    let mut labels = config.labels.unwrap_or_default();
    let by_kubelet = labels.contains_key(KIND);
    let annotations = labels.extract_if(|key, _| by_kubelet && key.starts_with("annotation."));
    let annotations: Strings = annotations.map(|(key, value)| (key["annotation.".len()..].to_owned(), value)).collect();
    let marks = Marks { labels: &labels, annotations: &annotations };
    if marks.by_kubelet() && labels.get(KIND).is_some_and(|kind| kind == "podsandbox") {
        let addresses = networks.into_iter().flat_map(|network| network.addresses).collect();
        let ready = status == ContainerState::Running;
        return Sandbox { id, ready, created_ms, host_network, addresses, ..marks.sandbox() }.into();
    }

    let environment = config.env.unwrap_or_default();
    let command = reply.path.into_iter().chain(reply.args.into_iter().flatten()).collect();
    let live = matches!(status, ContainerState::Running | ContainerState::Paused);
    // While it runs, this is the end of the run before, which shows that its log holds one.
    let finished_ms = time_ms(&state.finished_at.unwrap_or_default());
    let exit_code = state.exit_code.filter(|&code| !live && (finished_ms > 0 || code != 0));
    let mut container = Container {
        id,
        name: reply.name.unwrap_or_default().trim_start_matches('/').to_owned(),
        runtime: "docker".into(),
        image: config.image.unwrap_or_default(),
        image_id: reply.image.unwrap_or_default(),
        state: status.into(),
        // Docker calls every stopped container that has a check unhealthy.
        health: health(state.health.filter(|_| status == ContainerState::Running).and_then(|it| it.status)).into(),
        command: mask::command(command, &environment),
        labels: masked(&labels, |key| !matches!(key, KIND | SANDBOX_ID | "io.kubernetes.container.logpath")).into(),
        environment: mask::environment(&environment, allow_env),
        created_ms,
        started_ms: time_ms(&state.started_at.unwrap_or_default()),
        finished_ms,
        exit_code: exit_code.map(|code| code as i32),
        oom_killed: state.oom_killed == Some(true),
        restarts: reply.restart_count.unwrap_or(0).try_into().unwrap_or(0),
        pid: state.pid.filter(|_| live).unwrap_or(0).try_into().unwrap_or(0),
        host_network,
        networks,
        ports: ports(network.ports.unwrap_or_default(), config.exposed_ports.unwrap_or_default()),
        resources: Resources {
            cpu_request: 0,
            cpu_limit: match host.nano_cpus.unwrap_or(0) {
                0 => cpu_limit(host.cpu_quota.unwrap_or(0), host.cpu_period.unwrap_or(0)),
                nano_cpus => cpu_limit(nano_cpus, 1_000_000_000),
            },
            memory_request: bytes(host.memory_reservation.unwrap_or(0)),
            memory_limit: bytes(host.memory.unwrap_or(0)),
        },
        pod: None,
    };
    if marks.by_kubelet() {
        marks.enrol(&mut container, labels.get(SANDBOX_ID).cloned().unwrap_or_default(), host.cpu_shares.unwrap_or(0));
    }
    container.into()
}

fn status(status: Option<ContainerStateStatusEnum>) -> ContainerState {
    use ContainerStateStatusEnum as Docker;
    match status {
        Some(Docker::CREATED) => ContainerState::Created,
        Some(Docker::RUNNING | Docker::STOPPING) => ContainerState::Running,
        Some(Docker::PAUSED) => ContainerState::Paused,
        Some(Docker::RESTARTING) => ContainerState::Restarting,
        Some(Docker::REMOVING) => ContainerState::Removing,
        Some(Docker::EXITED) => ContainerState::Exited,
        Some(Docker::DEAD) => ContainerState::Dead,
        Some(Docker::EMPTY) | None => ContainerState::Unknown,
    }
}

fn health(health: Option<HealthStatusEnum>) -> Health {
    match health {
        Some(HealthStatusEnum::STARTING) => Health::Starting,
        Some(HealthStatusEnum::HEALTHY) => Health::Healthy,
        Some(HealthStatusEnum::UNHEALTHY) => Health::Unhealthy,
        _ => Health::Unchecked,
    }
}

/// Each binding of each published port, and the ports that are only exposed.
fn ports(mut published: PortMap, exposed: Vec<String>) -> Vec<Port> {
    for name in exposed {
        published.entry(name).or_default();
    }
    let mut ports = Vec::new();
    for (name, bindings) in published {
        let (number, kind) = name.split_once('/').unwrap_or((&name, "tcp"));
        let Ok(port) = number.parse() else { continue };
        let port = Port { protocol: protocol(kind).into(), port, ..Port::default() };
        let bindings = bindings.unwrap_or_default();
        ports.extend(bindings.is_empty().then_some(port));
        ports.extend(bindings.into_iter().map(|binding| {
            Port {
                // Docker lists `0.0.0.0` and `::` apart, and they mean one thing here.
                host_ip: binding
                    .host_ip
                    .and_then(|ip| ip.parse::<heddle_model::Ip>().ok())
                    .filter(|ip| !ip.addr().is_unspecified()),
                host_port: binding.host_port.and_then(|port| port.parse().ok()).unwrap_or(0),
                ..port
            }
        }));
    }
    ports.sort();
    ports.dedup();
    ports
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::source::testing::fixture;

    fn read(reply: serde_json::Value) -> Record {
        record(serde_json::from_value(reply).unwrap(), &[])
    }

    #[test]
    fn a_static_pod_is_known_from_its_labels_alone() {
        let replies = fixture("legacy/node2-docker-inspect.json");
        let records: Vec<_> = replies.as_array().unwrap().iter().cloned().map(read).collect();
        let sandboxes = records.iter().filter_map(|it| if let Record::Sandbox(it) = it { Some(it) } else { None });
        let statics: Vec<_> = sandboxes.filter(|sandbox| !sandbox.config_hash.is_empty()).collect();
        let [agent] = statics[..] else { panic!("{statics:?}") };
        assert_eq!((&*agent.name, &agent.uid, agent.host_network), ("node-agent-node2", &agent.config_hash, true));
        assert_eq!(agent.labels.keys().collect::<Vec<_>>(), ["component"]);
        let member =
            |it: &&Record| matches!(it, Record::Container(it) if it.pod.as_ref().unwrap().sandbox_id == agent.id);
        let members: Vec<_> = records.iter().filter(member).collect();
        assert!(matches!(members[..], [Record::Container(it)] if it.name == "node-agent"));

        let secret = "must-never-leave-the-node";
        assert!(replies.to_string().contains(secret) && !format!("{records:?}").contains(secret));
    }

    #[test]
    fn states_that_a_healthy_daemon_never_holds_are_read_too() {
        for word in ["removing", "dead"] {
            let Record::Container(container) = read(json!({"Id": "a", "State": {"Status": word}})) else { panic!() };
            assert_eq!(container.state().as_str(), word);
        }
    }
}
