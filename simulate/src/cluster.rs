//! What the cluster watcher reports.

use std::collections::BTreeSet;
use std::net::Ipv4Addr;

use heddle_model::outbox::Editor;
use heddle_model::report::{
    self, Backend, Claim, Controller, EndpointSlice, Event, Ingress, Labels, Meta, Namespace, Node, Reference, Route,
    Service, ServicePort, Source,
};

use crate::catalog::Shape;
use crate::node::{OS, machine};
use crate::pod::Pod;
use crate::seed::Seed;
use crate::world::{DAY_MS, Host, KUBELET_VERSION, Workload, World, ip};

pub const LOAD_BALANCER: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 80);
/// The EndpointSlice controller's default.
const BACKENDS_PER_SLICE: usize = 100;
const RESOURCES: &str = "pods nodes namespaces services endpointslices ingresses deployments replicasets statefulsets \
    daemonsets jobs cronjobs persistentvolumeclaims events mutatingwebhookconfigurations \
    validatingwebhookconfigurations";

pub fn service_port(workload: &Workload) -> u32 {
    match workload.component.program.port {
        3000 | 8000 | 8080 => 80,
        port => port,
    }
}

pub fn report(world: &World, now_ms: i64, editor: &mut Editor) {
    for resource in RESOURCES.split(' ') {
        editor.put(Source::ok(format!("kubernetes/{resource}"), "simulated"));
    }
    for name in world.workloads.iter().map(|workload| &workload.namespace).collect::<BTreeSet<_>>() {
        let labels = Labels::from([("kubernetes.io/metadata.name".into(), name.clone())]).into();
        editor.put(Namespace {
            meta: Meta { labels, ..meta(world, world.seed.of("namespace").of(name).uuid(), "", name) },
        });
    }
    for host in &world.hosts {
        editor.put(node(world, host));
    }
    let entrance = world.entrance().map(|workload| workload.slots.start);
    for workload in &world.workloads {
        controllers(world, workload, editor);
        if workload.has_service() {
            service(world, workload, entrance == Some(workload.slots.start), editor);
            workload.slots.clone().step_by(BACKENDS_PER_SLICE).for_each(|slot| endpoints(world, slot, editor));
        }
        workload.slots.clone().for_each(|slot| pod(world, world.current_pod(slot), now_ms, editor));
    }
}

fn meta(world: &World, uid: String, namespace: &str, name: &str) -> Meta {
    let created_ms = world.started_ms - 90 * DAY_MS;
    Meta { uid, name: name.into(), namespace: namespace.into(), created_ms, ..Meta::default() }
}

/// Of an object that is named after a workload.
fn meta_of(world: &World, workload: &Workload, seed: Seed) -> Meta {
    Meta { labels: workload.labels().into(), ..meta(world, seed.uuid(), &workload.namespace, workload.component.name) }
}

fn node(world: &World, host: &Host) -> Node {
    let labels = Labels::from([
        ("kubernetes.io/hostname".into(), host.name.clone()),
        ("topology.kubernetes.io/zone".into(), ["zone-a", "zone-b", "zone-c"][host.seed.below(3)].into()),
    ]);
    Node {
        meta: Meta { labels: labels.into(), ..meta(world, host.seed.uuid(), "", &host.name) },
        addresses: vec![host.ip],
        pod_cidrs: vec![format!("{}/24", host.pod_network)],
        machine_id: machine(host).machine_id,
        kubelet_version: KUBELET_VERSION.into(),
        ready: true,
        os: OS.into(),
        cpus: host.cpus,
        memory_bytes: host.memory_bytes(),
    }
}

fn controllers(world: &World, workload: &Workload, editor: &mut Editor) {
    let (shape, replicas) = (workload.component.shape, workload.slots.len() as u32);
    if shape == Shape::StaticPod {
        return;
    }
    let (top, owner) = (workload.controller(), workload.pod_owner());
    let controller = Controller {
        meta: meta_of(world, workload, workload.seed),
        kind: top.kind.clone(),
        desired: (shape != Shape::CronJob).then_some(replicas),
        ready: if workload.running() { replicas } else { 0 },
        images: workload.programs().map(|program| workload.image(program)).collect(),
        selector: workload.labels(),
        ..Controller::default()
    };
    let if_cron = |text: &str| if shape == Shape::CronJob { text.to_owned() } else { String::new() };
    if owner != top {
        let meta = Meta { uid: owner.uid, name: owner.name, owner: Some(top.into()), ..controller.meta.clone() };
        editor.put(Controller { meta, kind: owner.kind, outcome: if_cron("Complete"), ..controller.clone() });
    }
    editor.put(Controller { schedule: if_cron("0 0 * * *"), ..controller });
}

fn service(world: &World, workload: &Workload, entrance: bool, editor: &mut Editor) {
    let (protocol, node_port) = (workload.protocol().into(), if entrance { 31443 } else { 0 });
    editor.put(Service {
        meta: meta_of(world, workload, workload.seed.of("service")),
        kind: if entrance { "LoadBalancer" } else { "ClusterIP" }.into(),
        cluster_ips: vec![workload.cluster_ip],
        external_ips: Vec::from_iter(entrance.then(|| ip(LOAD_BALANCER))),
        ports: vec![ServicePort { name: String::new(), protocol, port: service_port(workload), node_port }],
        selector: workload.labels(),
        local_policy: entrance,
        ..Service::default()
    });
    if workload.component.public && !entrance {
        let name = workload.component.name;
        let route =
            Route { host: format!("{name}.{}.example", workload.namespace), path: "/".into(), service: name.into() };
        editor.put(Ingress {
            meta: meta_of(world, workload, workload.seed.of("ingress")),
            routes: vec![route],
            ..Ingress::default()
        });
    }
}

/// Reports the EndpointSlice that lists the pod in `slot`.
pub fn endpoints(world: &World, slot: usize, editor: &mut Editor) {
    let workload = &world.workloads[world.slots[slot].workload];
    let index = (slot - workload.slots.start) / BACKENDS_PER_SLICE;
    let (seed, name) = (workload.seed.of("endpoints").at(index as u64), workload.component.name);
    let backend =
        |pod: Pod| Backend { addresses: vec![pod.life.ip], ready: workload.running(), pod_uid: pod.api_uid() };
    let listed = workload.slots.clone().skip(index * BACKENDS_PER_SLICE).take(BACKENDS_PER_SLICE);
    let port = workload.component.program.port;
    editor.put(EndpointSlice {
        meta: Meta { name: format!("{name}-{}", seed.suffix(5)), ..meta_of(world, workload, seed) },
        service: name.into(),
        ports: vec![ServicePort { protocol: workload.protocol().into(), port, ..ServicePort::default() }],
        backends: listed.map(|slot| backend(world.current_pod(slot))).collect(),
    });
}

/// Reports a pod, or a static pod's mirror, with its claim and its warning.
pub fn pod(world: &World, pod: Pod, now_ms: i64, editor: &mut Editor) {
    let mut record: report::Pod = pod.record(now_ms);
    let namespace = &pod.workload.namespace;
    if !record.config_hash.is_empty() {
        record.mirror_of = std::mem::replace(&mut record.meta.uid, pod.api_uid());
        record.meta.owner =
            Some(Reference { kind: "Node".into(), name: pod.host.name.clone(), uid: pod.host.seed.uuid() }.into());
    }
    if let Some(name) = pod.claim() {
        let meta = meta(world, pod.seed().of("claim").uuid(), namespace, &name);
        editor.put(Claim { meta, phase: "Bound".into(), storage_class: "ssd".into(), capacity: "100Gi".into() });
    }
    if let Some(exit) = pod.exit(now_ms).filter(|_| pod.workload.crashing) {
        editor.put(Event {
            uid: pod.seed().of("event").uuid(),
            namespace: namespace.clone(),
            subject: Reference { kind: "Pod".into(), name: pod.name(), uid: pod.kubelet_uid() },
            node_name: pod.host.name.clone(),
            reason: "BackOff".into(),
            message: "Back-off restarting failed container".into(),
            count: 21 * pod.restarts(now_ms),
            last_ms: exit.at_ms,
        });
    }
    editor.put(record);
}
