//! Which probe speaks for a host or a cluster, and which host that is.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use heddle_model::{Hello, NodeId};

use super::Probe;
use crate::graph::Origin;

/// What a probe claims to describe. Probes with one seat are rivals, or on cloned machines.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Seat {
    Host(NodeId),
    Cluster(String),
}

impl Seat {
    pub fn of(hello: &Hello) -> Self {
        match &hello.machine {
            Some(machine) => Self::Host(NodeId::host(machine)),
            None => Self::Cluster(hello.cluster.clone()),
        }
    }
}

/// One winner for each machine, or for the cluster, among the probes of a seat.
pub fn winners(rivals: &[&Probe], now_ms: i64) -> Vec<Origin> {
    let mut boots: BTreeMap<_, Vec<&Probe>> = BTreeMap::new();
    for probe in rivals.iter().filter(|probe| !probe.expired(now_ms)) {
        let boot = probe.hello.machine.as_ref().map(|machine| (&machine.boot_id, machine.pid_namespace));
        boots.entry(boot).or_default().push(probe);
    }
    // A boot that was last heard before another began is the same machine, since rebooted.
    let superseded = |boot, probes: &[&Probe]| {
        let mut others = boots.iter().filter(|(other, _)| **other != boot).flat_map(|(_, others)| others);
        others.any(|other| probes.iter().all(|probe| probe.last_heard_ms < other.booted_ms()))
    };
    let alive: Vec<_> = boots.iter().filter(|(boot, probes)| !superseded(**boot, probes)).collect();
    let identify = if alive.len() > 1 { NodeId::cloned_host } else { NodeId::host };
    let best = alive.iter().filter_map(|(_, probes)| {
        probes.iter().max_by_key(|probe| {
            let freshness = if probe.connected && !probe.stale(now_ms) { i64::MAX } else { probe.last_heard_ms };
            (freshness, probe.working_sources(), Reverse(probe.hello.started_ms), &probe.hello.probe)
        })
    });
    best.map(|probe| Origin {
        hello: probe.hello.clone(),
        cluster: Arc::from(probe.hello.cluster.as_str()),
        host: probe.hello.machine.as_ref().map(identify),
        stale: probe.stale(now_ms),
        skew_ms: probe.skew_ms,
    })
    .collect()
}
