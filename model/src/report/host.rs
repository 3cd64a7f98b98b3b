//! The host, its processes, and the state of the probe's own sources.

use crate::Shared;
use crate::cgroup::Placement;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, prost::Message)]
pub struct Host {
    #[prost(string, tag = "1")]
    pub hostname: String,
    #[prost(string, tag = "2")]
    pub os: String,
    #[prost(string, tag = "3")]
    pub kernel: String,
    #[prost(string, tag = "4")]
    pub architecture: String,
    #[prost(uint32, tag = "5")]
    pub cpus: u32,
    #[prost(uint64, tag = "6")]
    pub memory_bytes: u64,
}

/// A PID and a start time, both as the host's own PID namespace shows them.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, prost::Message)]
pub struct ProcessKey {
    #[prost(uint32, tag = "1")]
    pub pid: u32,
    /// Clock ticks from boot to the start of the process.
    #[prost(uint64, tag = "2")]
    pub start_ticks: u64,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, prost::Message)]
pub struct Process {
    #[prost(message, required, tag = "1")]
    pub key: ProcessKey,
    #[prost(uint32, tag = "2")]
    pub parent_pid: u32,
    /// The whole name of the program, or for an interpreter, of what it runs.
    #[prost(string, tag = "3")]
    pub name: String,
    /// The command line, secrets masked.
    #[prost(string, repeated, tag = "4")]
    pub command: Vec<String>,
    #[prost(uint32, tag = "5")]
    pub uid: u32,
    #[prost(int64, tag = "6")]
    pub started_ms: i64,
    #[prost(message, required, tag = "7")]
    pub placement: Shared<Placement>,
    /// Its parent, if it is a fork that still runs the parent's program.
    #[prost(message, optional, tag = "8")]
    pub forked_from: Option<ProcessKey>,
    /// The kernel's name for it, where that is not `name`. It is all that is known of a process that exits at once.
    #[prost(string, tag = "9")]
    pub comm: String,
}

impl Process {
    /// The kernel's name for it.
    pub fn comm(&self) -> &str {
        if self.comm.is_empty() { &self.name } else { &self.comm }
    }
}

/// How one source is doing. A source that is neither there nor asked for has no record.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, prost::Message)]
pub struct Source {
    /// `processes`, `connections`, `conntrack`, `ebpf`, `docker`, `cri`, `kubelet`, `cluster`, or
    /// `kubernetes/<resource>`.
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(enumeration = "SourceState", tag = "2")]
    pub state: i32,
    /// What it reads, and how: a socket and a version, say.
    #[prost(string, tag = "3")]
    pub detail: String,
    /// Why it is degraded.
    #[prost(string, tag = "4")]
    pub cause: String,
    #[prost(string, tag = "5")]
    pub remedy: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, prost::Enumeration)]
pub enum SourceState {
    Ok = 0,
    Degraded = 1,
    /// Off by the user's choice or for want of a right that is optional. Shown, but no fault.
    Unused = 2,
}

impl Source {
    pub fn ok(name: impl Into<String>, detail: impl Into<String>) -> Self {
        Self { name: name.into(), detail: detail.into(), ..Self::default() }
    }

    pub fn degraded(name: impl Into<String>, cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        let state = SourceState::Degraded.into();
        Self { name: name.into(), state, detail: String::new(), cause: cause.into(), remedy: remedy.into() }
    }
}

/// The kubelet of this host, as the host itself shows it.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, prost::Message)]
pub struct Kubelet {
    /// The name it registers under; never taken from the hostname unless the kubelet does so itself.
    #[prost(string, tag = "1")]
    pub node_name: String,
    /// Where the name was read: "its --hostname-override flag", say.
    #[prost(string, tag = "2")]
    pub name_origin: String,
    #[prost(string, tag = "3")]
    pub version: String,
    /// The folder of static pod manifests.
    #[prost(string, tag = "4")]
    pub static_pod_path: String,
}

/// The Kubernetes cluster in which a host's probe has an account.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, prost::Message)]
pub struct Cluster {
    /// The UID of its [`Cluster::NAMESPACE`]. Empty until the API server has answered.
    #[prost(string, tag = "1")]
    pub uid: String,
}

impl Cluster {
    /// Every cluster has this namespace, and cannot delete it.
    pub const NAMESPACE: &str = "kube-system";
}

/// A running kube-proxy and the node name it acts for.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, prost::Message)]
pub struct KubeProxy {
    #[prost(message, required, tag = "1")]
    pub process: ProcessKey,
    #[prost(string, tag = "2")]
    pub node_name: String,
    /// Where the name was read: its flag, its config file or the hostname.
    #[prost(string, tag = "3")]
    pub name_origin: String,
}
