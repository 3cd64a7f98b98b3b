//! One pod, and its records.

use std::net::{IpAddr, Ipv4Addr};

use heddle_model::cgroup::Placement;
use heddle_model::report::{
    self, Container, ContainerState, Labels, Meta, Owner, PodContainer, PodMembership, Port, Process, ProcessKey,
    Reference, Resources, Sandbox,
};
use heddle_model::{Endpoint, Ip};
use heddle_simulate::Seed;

use crate::world::{DEPLOYMENTS_PER_NAMESPACE, PODS_PER_HOST};

pub const PORT: u32 = 8080;
pub const PROCESSES: usize = 3;
const RESOURCES: Resources =
    Resources { cpu_request: 100, cpu_limit: 500, memory_request: 128 << 20, memory_limit: 512 << 20 };

#[derive(Clone, Copy)]
pub struct Pod {
    pub slot: usize,
    pub deployment: usize,
    pub generation: u32,
    pub born_ms: i64,
    /// 0 while it runs.
    pub ended_ms: i64,
}

/// Digits that compress no better than real IDs do.
pub fn hex(what: &str, index: usize, digits: usize) -> String {
    Seed::new(index as u64).of(what).hex(digits)
}

pub fn uid(what: &str, index: usize) -> String {
    Seed::new(index as u64).of(what).uuid()
}

pub fn ip(base: [u8; 4], offset: usize) -> Ip {
    IpAddr::V4(Ipv4Addr::from_bits(u32::from_be_bytes(base) + offset as u32)).into()
}

pub fn host_name(host: usize) -> String {
    format!("worker-{host}")
}

pub fn deployment_name(deployment: usize) -> String {
    format!("app-{deployment}")
}

pub fn namespace(deployment: usize) -> String {
    format!("team-{}", deployment / DEPLOYMENTS_PER_NAMESPACE)
}

pub fn image(deployment: usize) -> String {
    format!("registry.example/app-{deployment}:1.4.2")
}

pub fn service_endpoint(deployment: usize) -> Endpoint {
    Endpoint { ip: ip([10, 96, 0, 10], deployment), port: 80 }
}

pub fn labels(deployment: usize) -> Labels {
    let (name, hash) = (deployment_name(deployment), hex("template", deployment, 10));
    Labels::from([("app".into(), name), ("pod-template-hash".into(), hash), ("tier".into(), "backend".into())])
}

pub fn owner(kind: &str, deployment: usize) -> Reference {
    Reference { kind: kind.into(), name: deployment_name(deployment), uid: uid(kind, deployment) }
}

impl Pod {
    pub fn host(self) -> usize {
        self.slot / PODS_PER_HOST
    }

    /// Unique in the cluster.
    pub fn serial(self) -> usize {
        (self.generation as usize) << 20 | self.slot
    }

    /// Unique on its host.
    pub fn network(self) -> u64 {
        1 + u64::from(self.generation) * PODS_PER_HOST as u64 + (self.slot % PODS_PER_HOST) as u64
    }

    pub fn uid(self) -> String {
        uid("pod", self.serial())
    }

    pub fn ip(self) -> Ip {
        ip([10, 128, 0, 2], self.host() * 256 + self.network() as usize % 250)
    }

    pub fn sandbox_place(self) -> Placement {
        Placement { containers: vec![hex("sandbox", self.serial(), 64)], ..Placement::default() }
    }

    pub fn owner(self, process: usize) -> Owner {
        let key = ProcessKey {
            pid: 1000 + 4 * self.network() as u32 + process as u32,
            start_ticks: self.born_ms as u64 / 10,
        };
        let placement = Placement { containers: vec![hex("container", self.serial(), 64)], ..Placement::default() };
        Owner {
            process: (self.ended_ms == 0).then_some(key),
            program: format!("server-{process}"),
            placement: placement.into(),
        }
    }

    pub fn process(self, process: usize) -> Process {
        let Owner { process: key, program: name, placement } = self.owner(process);
        let command = vec![format!("/app/{name}"), format!("--listen=:{PORT}"), "--config=/etc/app.yaml".into()];
        Process {
            key: key.unwrap_or_default(),
            parent_pid: 1,
            name,
            command,
            uid: 1000,
            started_ms: self.born_ms,
            placement,
            ..Process::default()
        }
    }

    /// Says which slot it fills, and when it began, from which a viewer tells how long it took to show.
    fn name(self) -> String {
        format!("app-{}-{}-{}", self.deployment, self.slot, self.born_ms)
    }

    pub fn container(self) -> Container {
        let Sandbox { id: sandbox_id, uid, name, namespace, .. } = self.sandbox();
        let process = self.process(0);
        Container {
            id: hex("container", self.serial(), 64),
            name: "main".into(),
            runtime: "containerd".into(),
            image: image(self.deployment),
            image_id: format!("sha256:{}", hex("image", self.deployment, 64)),
            state: ContainerState::Running.into(),
            command: process.command,
            created_ms: self.born_ms,
            started_ms: self.born_ms,
            pid: process.key.pid,
            resources: RESOURCES,
            pod: Some(PodMembership { uid, name, namespace, container: "main".into(), sandbox_id }),
            ..Container::default()
        }
    }

    pub fn sandbox(self) -> Sandbox {
        Sandbox {
            id: hex("sandbox", self.serial(), 64),
            uid: self.uid(),
            name: self.name(),
            namespace: namespace(self.deployment),
            ready: true,
            created_ms: self.born_ms,
            addresses: vec![self.ip()],
            labels: labels(self.deployment).into(),
            ..Sandbox::default()
        }
    }

    pub fn record(self) -> report::Pod {
        let main = PodContainer {
            name: "main".into(),
            image: image(self.deployment),
            resources: RESOURCES,
            ports: vec![Port { port: PORT, ..Port::default() }],
            ready: true,
            ..PodContainer::default()
        };
        report::Pod {
            meta: Meta {
                uid: self.uid(),
                name: self.name(),
                namespace: namespace(self.deployment),
                labels: labels(self.deployment).into(),
                owner: Some(owner("ReplicaSet", self.deployment).into()),
                created_ms: self.born_ms,
                ..Meta::default()
            },
            node_name: host_name(self.host()),
            phase: "Running".into(),
            ready: true,
            addresses: vec![self.ip()],
            started_ms: self.born_ms,
            service_account: "default".into(),
            containers: vec![main.into()],
            ..report::Pod::default()
        }
    }
}
