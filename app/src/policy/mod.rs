//! Kubernetes NetworkPolicies: made from observed traffic, and checked against it.

mod check;
mod flows;
mod generate;
mod judge;
mod manifest;
#[cfg(test)]
mod tests;
mod yaml;

use std::collections::BTreeSet;

use heddle_model::report::CaptureMode;
use heddle_model::{Kind, NodeId};

pub use check::check;
pub use generate::generate;

use crate::graph::Snapshot;
use crate::schema::GapCause;
use crate::views::Error;
use crate::words;

fn invalid(detail: impl Into<String>) -> Error {
    Error::Invalid { detail: detail.into(), span: None }
}

/// The one cluster with pods in any of these namespaces.
fn cluster_of<'a>(graph: &'a Snapshot, namespaces: &BTreeSet<&str>, given: Option<&str>) -> Result<&'a str, Error> {
    let pods = graph.nodes(Kind::Pod).map(|pod| &pod.place);
    let inside = pods.filter(|place| place.namespace_name.as_deref().is_some_and(|name| namespaces.contains(name)));
    let clusters: BTreeSet<_> =
        inside.map(|place| &*place.cluster).filter(|it| given.is_none_or(|given| given == *it)).collect();
    match (clusters.first(), clusters.len()) {
        (Some(only), 1) => Ok(only),
        (None, _) => Err(Error::NotFound(format!(
            "no pod was seen in the namespace {}",
            words::list(namespaces.iter().copied())
        ))),
        _ => Err(invalid(format!(
            "the clusters {} all have such a namespace; name one with `cluster`",
            words::list(clusters.iter().copied())
        ))),
    }
}

/// Why traffic may have gone unseen.
fn blind_spots(graph: &Snapshot, cluster: &str) -> Vec<String> {
    let mut warnings = Vec::new();
    match graph.past.as_deref() {
        None => warnings.push("Only the last minute was looked at, as the app keeps no history.".to_owned()),
        Some(past) => {
            let relevant = past.gaps.iter().filter(|gap| gap.cluster.as_ref().is_none_or(|it| it == cluster));
            warnings.extend(relevant.map(|gap| {
                let (from, until) = (gap.from.0, gap.until.0);
                match (gap.cause, &gap.name) {
                    (GapCause::Retention, _) => format!("History begins at {until:.0}, so earlier traffic is unknown."),
                    (_, Some(name)) => format!("Nothing was heard from {name} between {from:.0} and {until:.0}."),
                    _ => format!("History has a gap from {from:.0} to {until:.0}."),
                }
            }));
        }
    }
    let running: BTreeSet<NodeId> =
        graph.nodes(Kind::Pod).filter(|pod| &*pod.place.cluster == cluster).filter_map(|pod| pod.place.host).collect();
    let (mut partial, mut lossy) = (BTreeSet::new(), BTreeSet::new());
    for host in running.into_iter().filter_map(|id| graph.node(id)) {
        match host.facts.iter().find_map(|fact| fact.record().as_capture()) {
            Some(capture) if capture.lost_events > 0 || capture.overflowed > 0 => drop(lossy.insert(&*host.name)),
            Some(capture) if capture.mode() == CaptureMode::Ebpf => {}
            _ => drop(partial.insert(&*host.name)),
        }
    }
    let about = |hosts: BTreeSet<&str>, what| {
        (!hosts.is_empty()).then(|| format!("{what} {}, so connections may be missing.", words::list(hosts)))
    };
    // A window holds a Node as it was before its probe came, too.
    let unseen = match graph.past {
        Some(_) => "For some or all of the time, no probe with eBPF reported from",
        None => "No probe with eBPF reports from",
    };
    warnings.extend(about(partial, unseen).into_iter().chain(about(lossy, "Events were lost on")));
    warnings
}
