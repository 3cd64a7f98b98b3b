//! One pod, and the names and IDs that all its records share.

use heddle_model::cgroup::Placement;
use heddle_model::report::{
    self, ContainerRole, Exit, Labels, Meta, Owner, PodContainer, Port, ProcessKey, Reference, Resources,
};
use heddle_model::{Endpoint, Protocol};

use crate::catalog::{self, Program, Shape};
use crate::seed::Seed;
use crate::world::{Host, Life, MINUTE_MS, Workload, World};

/// From a pod's creation until its programs run and listen.
pub const STARTUP_MS: i64 = 200;
/// The kubelet's longest back-off.
pub const CRASH_PERIOD_MS: i64 = 5 * MINUTE_MS;

#[derive(Clone, Copy)]
pub struct Pod<'a> {
    pub workload: &'a Workload,
    pub host: &'a Host,
    pub life: Life,
    ordinal: usize,
}

impl World {
    pub fn pod(&self, slot: usize, life: Life) -> Pod<'_> {
        let workload = &self.workloads[self.slots[slot].workload];
        Pod { workload, host: &self.hosts[self.slots[slot].host], life, ordinal: slot - workload.slots.start }
    }

    pub fn current_pod(&self, slot: usize) -> Pod<'_> {
        self.pod(slot, self.slots[slot].current)
    }
}

impl Workload {
    pub fn labels(&self) -> Labels {
        Labels::from([("app".into(), self.component.name.into())])
    }

    pub fn protocol(&self) -> Protocol {
        if self.component.name == catalog::DNS.name { Protocol::Udp } else { Protocol::Tcp }
    }

    pub fn programs(&self) -> impl Iterator<Item = &'static Program> + use<> {
        let exporter = (self.component.shape == Shape::StatefulSet).then_some(&catalog::EXPORTER);
        [&self.component.program].into_iter().chain(exporter)
    }

    pub fn image(&self, program: &Program) -> String {
        if !program.image.is_empty() {
            return program.image.into();
        }
        let name = self.component.name;
        let version = Seed::new(0).of(name);
        format!(
            "registry.example/{name}:{}.{}.{}",
            1 + version.below(3),
            version.at(1).below(30),
            version.at(2).below(8)
        )
    }

    /// The object that users create.
    pub fn controller(&self) -> Reference {
        Reference {
            kind: format!("{:?}", self.component.shape),
            name: self.component.name.into(),
            uid: self.seed.uuid(),
        }
    }

    /// The object that owns the pods.
    pub fn pod_owner(&self) -> Reference {
        let (kind, suffix) = match self.component.shape {
            Shape::Deployment => ("ReplicaSet", self.seed.suffix(9)),
            Shape::CronJob => ("Job", self.seed.within(29_000_000..30_000_000).to_string()),
            _ => return self.controller(),
        };
        Reference {
            kind: kind.into(),
            name: format!("{}-{suffix}", self.component.name),
            uid: self.seed.of(kind).uuid(),
        }
    }
}

impl Pod<'_> {
    pub fn seed(&self) -> Seed {
        self.host.seed.at(self.life.serial.into())
    }

    pub fn name(&self) -> String {
        let name = self.workload.component.name;
        match self.workload.component.shape {
            Shape::StaticPod => format!("{name}-{}", self.host.name),
            Shape::StatefulSet => format!("{name}-{}", self.ordinal),
            _ => format!("{}-{}", self.workload.pod_owner().name, self.seed().suffix(5)),
        }
    }

    /// Empty unless it is static; then it is the same on every host.
    pub fn config_hash(&self) -> String {
        if self.workload.component.shape == Shape::StaticPod { self.workload.seed.hex(32) } else { String::new() }
    }

    pub fn api_uid(&self) -> String {
        self.seed().uuid()
    }

    pub fn kubelet_uid(&self) -> String {
        if self.workload.component.shape == Shape::StaticPod { self.config_hash() } else { self.api_uid() }
    }

    pub fn network(&self) -> u64 {
        if self.workload.on_every_host() { 0 } else { self.life.serial.into() }
    }

    pub fn sandbox_id(&self) -> String {
        self.seed().of("sandbox").hex(64)
    }

    pub fn container_id(&self, container: usize) -> String {
        self.seed().of("container").at(container as u64).hex(64)
    }

    pub fn container_name(&self, container: usize) -> String {
        if container == 0 { self.workload.component.name } else { "exporter" }.into()
    }

    pub fn started_ms(&self) -> i64 {
        self.life.born_ms + STARTUP_MS
    }

    pub fn process_key(&self, container: usize) -> ProcessKey {
        let pid = 2000 + (self.life.serial % 100_000) * 37 + 11 * container as u32;
        ProcessKey { pid, start_ticks: (self.started_ms() - self.host.booted_ms) as u64 / 10 }
    }

    pub fn command(&self, program: &Program) -> Vec<String> {
        program.command.split(' ').map(|word| word.replace("{}", self.workload.component.name)).collect()
    }

    pub fn owner(&self, container: usize) -> Owner {
        let program = self.program(container).command.split(' ').next().and_then(|path| path.rsplit('/').next());
        Owner {
            process: self.life.ended_ms.is_none().then(|| self.process_key(container)),
            program: program.map(|it| if it == "{}" { self.workload.component.name } else { it }).unwrap_or("").into(),
            placement: placement(self.container_id(container)).into(),
        }
    }

    pub fn endpoint(&self, container: usize) -> Endpoint {
        Endpoint { ip: self.life.ip, port: self.program(container).port }
    }

    fn program(&self, container: usize) -> &'static Program {
        if container == 0 { &self.workload.component.program } else { &catalog::EXPORTER }
    }

    pub fn restarts(&self, now_ms: i64) -> u32 {
        if self.workload.crashing { 4 + ((now_ms - self.life.born_ms) / CRASH_PERIOD_MS) as u32 } else { 0 }
    }

    /// How its first container ended, unless that runs.
    pub fn exit(&self, now_ms: i64) -> Option<Exit> {
        if self.workload.crashing {
            let at_ms = now_ms - (now_ms - self.life.born_ms) % CRASH_PERIOD_MS;
            return Some(Exit { code: 137, reason: "OOMKilled".into(), at_ms });
        }
        (!self.workload.running()).then(|| Exit {
            code: 0,
            reason: "Completed".into(),
            at_ms: self.started_ms() + 41_000,
        })
    }

    pub fn labels(&self) -> Labels {
        let component = self.workload.component;
        let tier = match component.shape {
            _ if component.weight == 0 && !component.program.image.is_empty() => "platform",
            Shape::StatefulSet => "data",
            _ if component.public => "frontend",
            _ if component.program.port == 0 => "worker",
            _ => "backend",
        };
        let mut labels = self.workload.labels();
        labels.insert("tier".into(), tier.into());
        labels
    }

    pub fn claim(&self) -> Option<String> {
        (self.workload.component.shape == Shape::StatefulSet).then(|| format!("data-{}", self.name()))
    }

    /// The pod as its kubelet has it.
    pub fn record(&self, now_ms: i64) -> report::Pod {
        let (workload, config_hash) = (self.workload, self.config_hash());
        let container = |(index, program): (usize, &Program)| PodContainer {
            name: self.container_name(index),
            role: ContainerRole::Main.into(),
            image: workload.image(program),
            resources: resources(program),
            ports: Vec::from_iter((program.port != 0).then(|| Port {
                protocol: workload.protocol().into(),
                port: program.port,
                ..Port::default()
            })),
            ready: workload.running(),
            restarts: self.restarts(now_ms),
            waiting: if workload.crashing { "CrashLoopBackOff" } else { "" }.into(),
            last_exit: self.exit(now_ms),
            ..PodContainer::default()
        };
        report::Pod {
            meta: Meta {
                uid: self.kubelet_uid(),
                name: self.name(),
                namespace: workload.namespace.clone(),
                labels: self.labels().into(),
                owner: config_hash.is_empty().then(|| workload.pod_owner().into()),
                created_ms: self.life.born_ms,
                ..Meta::default()
            },
            node_name: self.host.name.clone(),
            config_hash,
            phase: if workload.component.shape == Shape::CronJob { "Succeeded" } else { "Running" }.into(),
            ready: workload.running(),
            host_network: workload.on_every_host(),
            addresses: vec![self.life.ip],
            started_ms: self.life.born_ms,
            containers: workload.programs().enumerate().map(|it| container(it).into()).collect(),
            claims: Vec::from_iter(self.claim()),
            ..report::Pod::default()
        }
    }
}

pub fn placement(container_id: String) -> Placement {
    Placement { containers: vec![container_id], ..Placement::default() }
}

pub fn resources(program: &Program) -> Resources {
    let memory_request = program.memory.next_multiple_of(64) << 20;
    let cpu_request = program.cpu.next_multiple_of(50);
    Resources { cpu_request, cpu_limit: 4 * cpu_request, memory_request, memory_limit: 2 * memory_request }
}
