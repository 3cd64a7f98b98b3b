//! Up to when all the nodes of each Kubernetes cluster have reported.
//!
//! A pod's peer may report their connection before the pod's own node reports the pod. Until then, an address that
//! nothing holds cannot be told from one outside.

use std::sync::Arc;

use foldhash::HashMap;
use heddle_graph::roster::KnownProbe;

use super::Facts;

/// On the app's clock. A cluster with one node has none, as its probe reports a pod together with its connections.
#[derive(Default)]
pub struct Watermarks(HashMap<Arc<str>, i64>);

impl Watermarks {
    /// Needs a roster that is up to date. No watermark goes back, and none waits for a probe that is silent.
    pub fn after(&self, facts: &Facts) -> Self {
        let is_node = |known: &&KnownProbe| known.host.as_ref().is_some_and(|host| host.node.is_some());
        let mut clusters = HashMap::<_, (usize, i64)>::default();
        for known in facts.roster().probes().filter(is_node).filter(|known| known.silent_ms.is_none()) {
            let probe = facts.probe(&known.probe).filter(|_| known.presence.is_heard());
            let reported_ms = probe.map_or(i64::MIN, |probe| probe.last_heard_ms.saturating_sub(probe.late_ms));
            let (nodes, earliest_ms) = clusters.entry(&known.cluster).or_insert((0, i64::MAX));
            (*nodes, *earliest_ms) = (*nodes + 1, reported_ms.min(*earliest_ms));
        }
        let clusters = clusters.into_iter().filter(|(_, (nodes, _))| *nodes > 1);
        Self(clusters.map(|(name, (_, ms))| (name.clone(), self.of(name).map_or(ms, |old| old.max(ms)))).collect())
    }

    pub fn of(&self, cluster: &str) -> Option<i64> {
        self.0.get(cluster).copied()
    }

    /// The clusters whose watermarks differ, some of them twice.
    pub fn changed_since<'a>(&'a self, earlier: &'a Self) -> impl Iterator<Item = &'a str> {
        self.0.keys().chain(earlier.0.keys()).map(|name| &**name).filter(|name| self.of(name) != earlier.of(name))
    }
}
