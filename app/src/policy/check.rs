//! The observed flows that given policies would block.

use std::collections::{BTreeMap, BTreeSet};

use super::flows::Cluster;
use super::manifest::{self, Way};
use super::{invalid, judge};
use crate::graph::Snapshot;
use crate::schema::{BlockedFlow, PolicyCheck};
use crate::views::Error;

/// Without a limit, a reply would be as large as the file times the number of flows.
const MOST_NAMES: usize = 20;

/// `namespace` is that of the policies that name none.
pub fn check(graph: &Snapshot, text: &str, namespace: &str, cluster: Option<&str>) -> Result<PolicyCheck, Error> {
    let mut policies = manifest::read(text).map_err(invalid)?;
    for policy in &mut policies {
        policy.metadata.namespace.get_or_insert_with(|| namespace.to_owned());
    }
    policies.sort_by(|a, b| a.metadata.name.cmp(&b.metadata.name));
    let namespaces = policies.iter().filter_map(|policy| policy.metadata.namespace.as_deref()).collect();
    let cluster = Cluster::new(graph, super::cluster_of(graph, &namespaces, cluster)?);
    let mut flows = BTreeMap::new();
    for it in cluster.observed().into_iter().filter(|it| namespaces.contains(it.crossing.pod.namespace)) {
        let (pod, crossing) = (cluster.title(it.pod), &it.crossing);
        let peer = if crossing.peer.pod.is_some() {
            cluster.title(it.peer)
        } else {
            format!("{} ({})", cluster.title(it.peer), crossing.peer.address)
        };
        let (client, server) = if crossing.way == Way::Egress { (pod, peer) } else { (peer, pod) };
        let blocked = flows.entry((client, server, crossing.protocol, crossing.port)).or_insert_with(BTreeMap::new);
        let blockers = if it.from_own_node { Vec::new() } else { judge::blockers(&policies, crossing) };
        if !blockers.is_empty() {
            let (connections, names): &mut (u64, BTreeSet<_>) = blocked.entry(crossing.way).or_default();
            *connections += it.connections;
            names.extend(blockers.into_iter().take(MOST_NAMES).map(|policy| &policy.metadata.name));
        }
    }
    let observed = flows.len();
    let blocked =
        flows.into_iter().filter(|(_, ways)| !ways.is_empty()).map(|((client, server, protocol, port), ways)| {
            let names: BTreeSet<_> = ways.values().flat_map(|(_, names)| names).copied().collect();
            BlockedFlow {
                client,
                server,
                protocol: protocol.as_str().to_owned(),
                port,
                connections: ways.values().map(|(connections, _)| *connections).max().unwrap_or(0),
                blocked_at: ways.keys().map(|way| format!("{way:?}").to_lowercase()).collect(),
                policies: names.into_iter().take(MOST_NAMES).cloned().collect(),
            }
        });
    Ok(PolicyCheck { observed, blocked: blocked.collect(), warnings: super::blind_spots(graph, cluster.name) })
}
