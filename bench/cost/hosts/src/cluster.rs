//! What the cluster watcher reports.

use heddle_model::report::{
    Backend, Controller, EndpointSlice, Labels, Meta, Namespace, Node, Service, ServicePort, Source,
};
use heddle_model::wire::Entry;
use heddle_model::{Frame, Hello, Record};

use crate::host;
use crate::pod::{self, PORT, Pod, deployment_name, hex, host_name, namespace, uid};
use crate::reporting::Report;
use crate::world::{DEPLOYMENTS_PER_NAMESPACE, World};

const RESOURCES: [&str; 7] =
    ["pods", "nodes", "namespaces", "services", "endpointslices", "deployments", "replicasets"];

#[derive(Default)]
pub struct Watcher {
    /// How many of the world's replacements it has reported; absent before a snapshot.
    reported: Option<usize>,
}

impl Report for Watcher {
    fn restart(&mut self, _: &World) -> Hello {
        self.reported = None;
        Hello { node_name: "watcher".into(), ..Hello::default() }
    }

    fn changes(&mut self, world: &World, _: i64, _: bool) -> Frame {
        let mut frame = Frame::default();
        match self.reported.replace(world.replaced.len()) {
            None => {
                let deployments = 0..world.deployments();
                frame.entries.extend((0..).zip(lasting(world)).map(|(index, record)| entry(3 * index, record)));
                frame.entries.extend(deployments.clone().map(|deployment| endpoints(world, deployment)));
                frame.entries.extend(deployments.flat_map(|it| world.slots_of(it)).map(|slot| listed(world.pod(slot))));
            }
            Some(reported) => {
                for &(slot, generation) in &world.replaced[reported..] {
                    let pod = world.pod(slot);
                    frame.removals.push(listed(Pod { generation: generation - 1, ..pod }).slot);
                    frame.entries.extend([listed(pod), endpoints(world, pod.deployment)]);
                }
            }
        }
        frame
    }
}

fn entry(slot: usize, record: Record) -> Entry {
    Entry { slot: slot as u64, record: Some(record), ..Entry::default() }
}

fn listed(pod: Pod) -> Entry {
    entry(3 * pod.serial() + 1, pod.record().into())
}

fn endpoints(world: &World, deployment: usize) -> Entry {
    let backend = |pod: Pod| Backend { addresses: vec![pod.ip()], ready: true, pod_uid: pod.uid() };
    let slice = EndpointSlice {
        meta: meta("EndpointSlice", deployment),
        service: deployment_name(deployment),
        ports: vec![ServicePort { port: PORT, ..ServicePort::default() }],
        backends: world.slots_of(deployment).map(|slot| backend(world.pod(slot))).collect(),
    };
    entry(3 * deployment + 2, slice.into())
}

fn meta(kind: &str, deployment: usize) -> Meta {
    let (name, namespace) = (deployment_name(deployment), namespace(deployment));
    Meta { uid: uid(kind, deployment), name, namespace, labels: pod::labels(deployment).into(), ..Meta::default() }
}

/// The records that churn leaves alone.
fn lasting(world: &World) -> Vec<Record> {
    let mut records =
        Vec::from(RESOURCES.map(|resource| Source::ok(format!("kubernetes/{resource}"), "made up").into()));
    for host in 0..world.hosts {
        let meta = Meta { uid: uid("Node", host), name: host_name(host), ..Meta::default() };
        let (addresses, machine_id) = (vec![host::address(host)], hex("machine", host, 32));
        records.push(Node { meta, addresses, machine_id, ready: true, ..Node::default() }.into());
    }
    for deployment in 0..world.deployments() {
        if deployment.is_multiple_of(DEPLOYMENTS_PER_NAMESPACE) {
            let meta = Meta { uid: uid("Namespace", deployment), name: namespace(deployment), ..Meta::default() };
            records.push(Namespace { meta }.into());
        }
        let (selector, replicas) = (Labels::from([("app".into(), deployment_name(deployment))]), world.cell() as u32);
        for (kind, owner) in [("Deployment", None), ("ReplicaSet", Some(pod::owner("Deployment", deployment)))] {
            let controller = Controller {
                meta: Meta { owner: owner.map(Into::into), ..meta(kind, deployment) },
                kind: kind.into(),
                desired: Some(replicas),
                ready: replicas,
                images: vec![pod::image(deployment)],
                selector: selector.clone(),
                ..Controller::default()
            };
            records.push(controller.into());
        }
        let at = pod::service_endpoint(deployment);
        let (meta, ports) =
            (meta("Service", deployment), vec![ServicePort { port: at.port, ..ServicePort::default() }]);
        records.push(
            Service { meta, kind: "ClusterIP".into(), cluster_ips: vec![at.ip], ports, selector, ..Service::default() }
                .into(),
        );
    }
    records
}
