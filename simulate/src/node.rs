//! What a host's probe reports of the machine, the kubelet and the runtime.

use heddle_model::cgroup::Placement;
use heddle_model::outbox::Editor;
use heddle_model::report::{
    self, Capture, CaptureMode, Container, ContainerState, KubeProxy, Kubelet, PodMembership, Process, ProcessKey,
    Sandbox, Source, Usage,
};
use heddle_model::wire::Machine;
use heddle_model::{Key, Record};

use crate::catalog::{self, Program, Shape};
use crate::pod::{Pod, resources};
use crate::seed::Seed;
use crate::traffic::load;
use crate::world::{Host, KUBELET_VERSION, World};

pub const OS: &str = "Debian GNU/Linux 12 (bookworm)";

/// The services of every host: PID, command, and typical use in thousandths of a core and MiB.
const DAEMONS: [(u32, &str, u32, u64); 4] = [
    (1, "/lib/systemd/systemd", 2, 12),
    (612, "/usr/sbin/sshd", 1, 8),
    (655, "/usr/bin/containerd", 30, 85),
    (871, "/usr/bin/kubelet", 65, 130),
];

pub fn machine(host: &Host) -> Machine {
    let mac: Vec<_> = (0..5).map(|octet| host.seed.of("mac").at(octet).hex(2)).collect();
    Machine {
        machine_id: host.seed.of("machine").hex(32),
        dmi_uuid: host.seed.of("dmi").uuid(),
        uplink_mac: format!("02:{}", mac.join(":")),
        boot_id: host.seed.of("boot").uuid(),
        // What the kernel gives its first PID namespace.
        pid_namespace: 0xefff_fffc,
        booted_ms: host.booted_ms,
        ..Machine::default()
    }
}

pub fn records(world: &World, host: &Host, now_ms: i64) -> Vec<Record> {
    let mut records: Vec<Record> = vec![
        report::Host {
            hostname: host.name.clone(),
            os: OS.into(),
            kernel: "6.1.0-26-amd64".into(),
            architecture: "x86_64".into(),
            cpus: host.cpus,
            memory_bytes: host.memory_bytes(),
        }
        .into(),
        Kubelet {
            node_name: host.name.clone(),
            name_origin: "the hostname".into(),
            version: KUBELET_VERSION.into(),
            static_pod_path: "/etc/kubernetes/manifests".into(),
        }
        .into(),
        Capture { mode: CaptureMode::Ebpf.into(), ..Capture::default() }.into(),
    ];
    let sources = ["processes", "connections", "conntrack", "ebpf", "cri", "kubelet"];
    records.extend(sources.map(|name| Source::ok(name, "simulated").into()));
    records.extend(DAEMONS.map(|(pid, command, ..)| daemon(host, pid, command).into()));
    host.slots.iter().for_each(|&slot| pod_records(world.current_pod(slot), now_ms, &mut records));
    records
}

fn daemon_key(pid: u32) -> ProcessKey {
    ProcessKey { pid, start_ticks: (pid - 1).into() }
}

fn daemon(host: &Host, pid: u32, command: &str) -> Process {
    let (key, name) = (daemon_key(pid), command.rsplit('/').next().unwrap_or(command));
    let unit = Placement { unit: format!("{name}.service"), slice: "system.slice".into(), ..Placement::default() };
    Process {
        key,
        parent_pid: u32::from(pid != 1),
        name: name.into(),
        command: vec![command.into()],
        uid: 0,
        started_ms: host.booted_ms + 10 * key.start_ticks as i64,
        placement: if pid == 1 { Placement::default().into() } else { unit.into() },
        ..Process::default()
    }
}

fn pod_records(pod: Pod, now_ms: i64, records: &mut Vec<Record>) {
    let (workload, spec) = (pod.workload, pod.record(now_ms));
    let sandbox = Sandbox {
        id: pod.sandbox_id(),
        uid: spec.meta.uid.clone(),
        name: spec.meta.name.clone(),
        namespace: spec.meta.namespace.clone(),
        config_hash: spec.config_hash.clone(),
        ready: workload.component.shape != Shape::CronJob,
        created_ms: pod.life.born_ms,
        host_network: spec.host_network,
        addresses: if spec.host_network || spec.finished() { Vec::new() } else { spec.addresses.clone() },
        labels: spec.meta.labels.clone(),
        ..Sandbox::default()
    };
    for (index, (program, status)) in workload.programs().zip(&spec.containers).enumerate() {
        let (exit, key) = (status.last_exit.as_ref(), pod.process_key(index));
        let started_ms = exit.map_or(pod.started_ms(), |exit| exit.at_ms - 41_000);
        let container = Container {
            id: pod.container_id(index),
            name: status.name.clone(),
            runtime: "containerd".into(),
            image: status.image.clone(),
            image_id: format!("sha256:{}", Seed::new(0).of(&status.image).hex(64)),
            state: if exit.is_some() { ContainerState::Exited } else { ContainerState::Running }.into(),
            command: pod.command(program),
            created_ms: started_ms,
            started_ms,
            finished_ms: exit.map_or(0, |exit| exit.at_ms),
            exit_code: exit.map(|exit| exit.code),
            oom_killed: workload.crashing,
            restarts: status.restarts,
            pid: if exit.is_some() { 0 } else { key.pid },
            host_network: spec.host_network,
            resources: resources(program),
            pod: Some(PodMembership {
                uid: sandbox.uid.clone(),
                name: sandbox.name.clone(),
                namespace: sandbox.namespace.clone(),
                container: status.name.clone(),
                sandbox_id: sandbox.id.clone(),
            }),
            ..Container::default()
        };
        if exit.is_none() {
            let (owner, command) = (pod.owner(index), container.command.clone());
            let (name, placement, uid) = (owner.program, owner.placement, if spec.host_network { 0 } else { 1000 });
            records.push(
                Process { key, parent_pid: 1, name, command, uid, started_ms, placement, ..Process::default() }.into(),
            );
        }
        records.push(container.into());
    }
    if workload.component.name == catalog::KUBE_PROXY.name {
        let (node_name, name_origin) = (pod.host.name.clone(), "the hostname".into());
        records.push(KubeProxy { process: pod.process_key(0), node_name, name_origin }.into());
    }
    records.extend([sandbox.into(), spec.into()]);
}

/// Sets the use of each process and container, and of the host as their sum.
pub fn measure(world: &World, host: &Host, now_ms: i64, editor: &mut Editor) {
    let mut total = Usage { cpu: 40, memory_bytes: 600 << 20 };
    let mut usage = |seed: Seed, busy: f64, cpu: u32, mebibytes: u64| {
        let cpu = (f64::from(cpu) * busy * seed.factor(0.45) * seed.at(now_ms as u64).factor(0.12)) as u32;
        let memory = (mebibytes << 20) as f64 * seed.at(1).factor(0.25) * (0.94 + 0.06 * busy);
        let usage = Usage { cpu, memory_bytes: memory as u64 & !0xfff };
        (total.cpu, total.memory_bytes) = (total.cpu + usage.cpu, total.memory_bytes + usage.memory_bytes);
        usage
    };
    for (pid, command, cpu, memory) in DAEMONS {
        editor.usage(&Key::Process(daemon_key(pid)), usage(host.seed.of(command), 1.0, cpu, memory));
    }
    for pod in host.slots.iter().map(|&slot| world.current_pod(slot)).filter(|pod| pod.workload.running()) {
        for (index, &Program { cpu, memory, .. }) in pod.workload.programs().enumerate() {
            let usage = usage(pod.seed().at(index as u64), load(pod.workload.seed, now_ms), cpu, memory);
            editor.usage(&Key::Process(pod.process_key(index)), usage);
            editor.usage(&Key::Container(pod.container_id(index)), usage);
        }
    }
    let (cpu, memory_bytes) = (total.cpu.min(host.cpus * 1000), total.memory_bytes.min(host.memory_bytes()));
    editor.usage(&Key::Host, Usage { cpu, memory_bytes });
}
