//! What the probe reads from the Linux kernel: the host, its processes and their connections.
//!
//! [`start`] gives one thread to the `collector`, which owns all state and writes to one section of the outbox until
//! [`Running`] is dropped. [`machine()`] reads what identifies the host.
//!
//! Connections come from three sources. eBPF sees each one begin and end, with its process. sock_diag lists the
//! sockets that are open now, so it finds those older than the probe and misses short ones. conntrack shows address
//! translation, and short connections where eBPF cannot load. The modules `ebpf` and `netlink` speak to the kernel,
//! and the collector's `ebpf`, `sock_diag` and `conntrack` interpret what they bring.
//!
//! `connections` holds each live connection, whereas `ledger` sums them into the flows that are reported.
//! `requests` adds what was asked over each. [`Alarms`] holds what the kernel says is going wrong.
//!
//! This crate asks no runtime and no API server: a process is placed by its cgroup alone, and the caller's [`Mask`]
//! hides the secrets in its command line.

mod accept_queues;
mod addresses;
mod alarms;
mod clock;
mod collector;
mod connections;
mod descriptors;
mod ebpf;
mod host;
mod ledger;
mod listeners;
mod machine;
mod names;
mod namespaces;
mod nat;
mod netlink;
pub mod proc;
mod processes;
mod programs;
mod reported_set;
mod requests;
mod slices;
mod socket;
mod system;

use std::fs::File;
use std::io::PipeWriter;
use std::os::fd::AsFd;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::thread::JoinHandle;

use anyhow::bail;
use heddle_model::report::{Source, SourceState};
use heddle_model::{Key, Outbox};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

pub use crate::alarms::Alarms;
use crate::collector::Collector;
use crate::ebpf::Tracer;
use crate::ebpf::obstacle::Obstacle;
pub use crate::machine::machine;
pub use crate::requests::Detail;

#[derive(Clone, Copy, Debug)]
pub struct Settings {
    pub ebpf: Ebpf,
    /// How much of requests is reported, if they are read at all.
    pub requests: Option<Detail>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Ebpf {
    /// Use it wherever it loads.
    #[default]
    Auto,
    /// Refuse to start without it.
    On,
    Off,
}

/// Hides the secrets in the command line of the process with this PID.
pub type Mask = fn(u32, Vec<String>) -> Vec<String>;

/// Reads the kernel until it is dropped.
pub struct Running {
    /// Closing it wakes the thread.
    stop: Option<PipeWriter>,
    thread: Option<JoinHandle<()>>,
}

impl Drop for Running {
    fn drop(&mut self) {
        self.stop = None;
        // It fails only if the thread has already ended.
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

/// Starts reporting to `outbox`. Fails only if eBPF is required and cannot load.
pub fn start(outbox: &Outbox, settings: Settings, mask: Mask) -> anyhow::Result<Running> {
    let (tracer, source) = load_tracer(settings)?;
    // Each network namespace takes five sockets.
    raise_limit(Resource::Nofile);
    let section = outbox.section();
    let (stopped, stop) = std::io::pipe()?;
    let thread = std::thread::Builder::new().name("kernel".into()).spawn(move || {
        join_cgroup_namespace_of_host();
        let collect = || {
            Collector::new(section.clone(), mask, tracer, source, settings.requests).map(|it| it.run(stopped.as_fd()))
        };
        // What was last reported would otherwise pass for current.
        let (cause, remedy) = match catch_unwind(AssertUnwindSafe(collect)) {
            Ok(Ok(())) => return,
            Ok(Err(error)) => (format!("cannot wait for events: {error}"), "Raise the probe's limit on open files."),
            Err(_) => (
                "a fault in the probe stopped its reading of processes and connections".into(),
                "Restart the probe, and report the panic in its log as a bug.",
            ),
        };
        section.edit().retain(|key| *key == Key::Host);
        section.edit().put(Source::degraded("connections", cause, remedy));
        section.ready();
    })?;
    Ok(Running { stop: Some(stop), thread: Some(thread) })
}

fn load_tracer(Settings { ebpf: wanted, requests }: Settings) -> anyhow::Result<(Option<Tracer>, Source)> {
    if wanted == Ebpf::Off {
        let detail = "turned off, so short connections have no process, bytes or names";
        return Ok((None, Source { state: SourceState::Unused.into(), ..Source::ok("ebpf", detail) }));
    }
    match Tracer::load(requests.is_some()) {
        Ok(tracer) => {
            let source = tracer.source();
            Ok((Some(tracer), source))
        }
        Err(error) => {
            let cause = format!("cannot load eBPF: {}", ebpf::brief(&error));
            let remedy = Obstacle::find().remedy();
            if wanted == Ebpf::On {
                bail!("{cause}. {remedy}");
            }
            Ok((None, Source::degraded("ebpf", cause, remedy)))
        }
    }
}

fn raise_limit(resource: Resource) {
    let maximum = getrlimit(resource).maximum;
    // Only CAP_SYS_RESOURCE may pass the hard limit, and open files never. If it stays low, whatever runs out says so.
    let _ = setrlimit(resource, Rlimit { current: None, maximum: None })
        .or_else(|_| setrlimit(resource, Rlimit { current: maximum, maximum }));
}

/// In a cgroup namespace of its own, as a pod has by default, this thread would read other processes' cgroups as
/// paths such as `/../../pod1/ID`, and its own as `/`.
fn join_cgroup_namespace_of_host() {
    // Without the privilege, the end of a path still names a container and its pod.
    let _ = File::open("/proc/1/ns/cgroup").map(|file| rustix::thread::move_into_link_name_space(file.as_fd(), None));
}
