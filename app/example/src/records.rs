//! Short ways to write records.

use std::net::SocketAddr;

use heddle_model::Shared;
use heddle_model::cgroup::Placement;
use heddle_model::report::*;
use heddle_model::{Endpoint, Ip, Record};

use super::START;

pub const LONG_AGO: i64 = START - 3_600_000;

pub fn ip(text: &str) -> Ip {
    text.parse().unwrap()
}

pub fn at(text: &str) -> Endpoint {
    text.parse::<SocketAddr>().unwrap().into()
}

pub fn labels(pairs: &[(&str, &str)]) -> Labels {
    pairs.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect()
}

/// In this container, or for "", on the host.
pub fn placed(container: &str) -> Shared<Placement> {
    let containers = [container.to_owned()].into_iter().filter(|id| !id.is_empty()).collect();
    Placement { containers, ..Placement::default() }.into()
}

pub fn process(pid: u32, name: &str, container: &str) -> Process {
    let key = ProcessKey { pid, start_ticks: 1 };
    Process { key, name: name.into(), command: vec![name.into()], placement: placed(container), ..Process::default() }
}

pub fn owner_of(process: &Process) -> Owner {
    Owner { process: Some(process.key), program: process.name.clone(), placement: process.placement.clone() }
}

pub fn exited(program: &str, container: &str) -> Owner {
    Owner { process: None, program: program.into(), placement: placed(container) }
}

pub fn container(id: &str) -> Container {
    Container {
        id: id.into(),
        name: id.into(),
        image: "busybox:1".into(),
        image_id: "sha256:b".into(),
        state: ContainerState::Running.into(),
        started_ms: LONG_AGO,
        ..Container::default()
    }
}

pub fn address(network: u64, text: &str, holder: &str) -> Address {
    Address {
        network,
        ip: ip(text),
        prefix_length: 24,
        holder: placed(holder),
        from_ms: LONG_AGO,
        ..Address::default()
    }
}

pub fn listener(network: u64, local: &str, owner: Owner) -> Listener {
    Listener { network, local: at(local), owner, from_ms: LONG_AGO, ..Listener::default() }
}

/// Outbound, and not translated.
pub fn call(network: u64, owner: Owner, client: &str, server: &str) -> Flow {
    let (client, server) = (ip(client), at(server));
    let method = Method::Ebpf.into();
    Flow {
        network,
        owner: owner.into(),
        client,
        client_translated: client,
        dialled: server,
        server,
        method,
        ..Flow::default()
    }
}

pub fn accepted(network: u64, owner: Owner, client: &str, server: &str) -> Flow {
    Flow { direction: Direction::Inbound.into(), ..call(network, owner, client, server) }
}

/// Connections made at one moment, so many seconds before `START`.
pub fn slice(seconds_ago: i64, opened: u32, refused: u32) -> Slice {
    Slice {
        start_ms: START - seconds_ago * 1000,
        opened,
        refused,
        bytes_to_server: u64::from(opened) * 100,
        ..Slice::default()
    }
}

pub fn traffic(slices: &[Slice]) -> Traffic {
    Traffic {
        last_opened_ms: slices.last().map_or(0, |slice| slice.start_ms),
        slices: slices.into(),
        ..Traffic::default()
    }
}

pub fn opened(count: u32) -> Traffic {
    traffic(&[slice(5, count, 0)])
}

pub fn meta(namespace: &str, name: &str) -> Meta {
    Meta { uid: format!("uid-{name}"), name: name.into(), namespace: namespace.into(), ..Meta::default() }
}

pub fn owned_by(kind: &str, name: &str) -> Option<Shared<Reference>> {
    Some(Reference { kind: kind.into(), name: name.into(), uid: format!("uid-{name}") }.into())
}

/// A host whose kernel is read with eBPF.
pub fn machine(own_address: &str, runtime: &str) -> Vec<Record> {
    vec![
        Host { hostname: "localhost".into(), cpus: 2, memory_bytes: 1 << 30, ..Host::default() }.into(),
        Capture { mode: CaptureMode::Ebpf.into(), ..Capture::default() }.into(),
        Source::ok("connections", "").into(),
        Source::ok(runtime, "").into(),
        address(0, own_address, "").into(),
    ]
}

/// With one container named `main`, and no address if on the host's network.
pub fn pod(meta: Meta, node: &str, pod_address: Option<&str>) -> Pod {
    Pod {
        meta,
        node_name: node.into(),
        phase: "Running".into(),
        ready: true,
        host_network: pod_address.is_none(),
        addresses: pod_address.into_iter().map(ip).collect(),
        started_ms: LONG_AGO,
        containers: vec![PodContainer { name: "main".into(), ready: true, ..PodContainer::default() }.into()],
        ..Pod::default()
    }
}

/// What a runtime shows of a pod: sandbox `NAME-sandbox`, and container `NAME-main` and so on.
pub fn runtime_of(pod: &Pod) -> Vec<Record> {
    let Meta { uid, name, namespace, labels, .. } = pod.meta.clone();
    let sandbox_id = format!("{name}-sandbox");
    let containers = pod.containers.iter().map(|spec| {
        let (uid, namespace, sandbox_id) = (uid.clone(), namespace.clone(), sandbox_id.clone());
        let membership = PodMembership { uid, name: name.clone(), namespace, container: spec.name.clone(), sandbox_id };
        Container { pod: Some(membership), ..container(&format!("{name}-{}", spec.name)) }.into()
    });
    let mut records: Vec<Record> = containers.collect();
    let (config_hash, host_network) = (pod.config_hash.clone(), pod.host_network);
    records.push(
        Sandbox {
            id: sandbox_id,
            uid,
            name,
            namespace,
            labels,
            config_hash,
            host_network,
            ready: true,
            ..Sandbox::default()
        }
        .into(),
    );
    records
}

/// The API server's copy of a static pod.
pub fn mirror_of(pod: &Pod) -> Pod {
    let meta =
        Meta { uid: format!("mirror-{}", pod.node_name), owner: owned_by("Node", &pod.node_name), ..pod.meta.clone() };
    Pod { meta, mirror_of: pod.meta.uid.clone(), ..pod.clone() }
}

/// A Service on port 80, and its slice.
pub fn service(name: &str, cluster_ip: &str, node_port: u32, pods: &[&str]) -> [Record; 2] {
    let backends =
        pods.iter().map(|pod| Backend { ready: true, pod_uid: format!("uid-{pod}"), ..Backend::default() }).collect();
    let ports = vec![ServicePort { port: 80, node_port, ..ServicePort::default() }];
    let meta = |what| Meta { uid: format!("{what}-{name}"), ..meta("shop", name) };
    [
        Service {
            meta: meta("service"),
            cluster_ips: vec![ip(cluster_ip)],
            ports,
            selector: labels(&[("app", name)]),
            ..Service::default()
        }
        .into(),
        EndpointSlice { meta: meta("slice"), service: name.into(), backends, ..EndpointSlice::default() }.into(),
    ]
}
