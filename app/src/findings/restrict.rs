//! Findings for a caller who is limited to some namespaces. A finding's words may name anything, so a kind is
//! hidden until it is listed here with what it may say.

use heddle_model::Kind;

use crate::graph::{Scope, Snapshot};
use crate::schema::{Finding, FindingList, Id};
use crate::words;

/// Begins the last sentence of a message, which names callers from anywhere.
const CLIENTS: &str = " Clients affected:";

pub fn restricted(list: &FindingList, whole: &Snapshot, scope: &Scope) -> FindingList {
    let own = |id: &Id| whole.node(id.0).is_some_and(|node| scope.holds(node));
    let concerning = list.findings.iter().filter(|finding| finding.nodes.iter().any(own));
    FindingList { findings: concerning.filter_map(|finding| reworded(finding.clone(), own)).collect(), muted: 0 }
}

/// The sentence that ends a message, in the one form that is taken out again for such a caller.
pub(super) fn clients_affected(names: &str) -> String {
    if names.is_empty() { String::new() } else { format!("{CLIENTS} {names}.") }
}

fn reworded(mut finding: Finding, own: impl Fn(&Id) -> bool) -> Option<Finding> {
    let shown = |id: &Id| own(id) || id.0.kind() == Kind::Outside;
    let (subject_is_own, all_shown) = (own(finding.nodes.first()?), finding.nodes.iter().all(shown));
    let named = finding.nodes.into_iter().zip(finding.node_names);
    (finding.nodes, finding.node_names) = named.filter(|(id, _)| shown(id)).unzip();
    match &*finding.kind {
        "container-restarting" | "service-without-endpoints" if subject_is_own => {
            finding.message.truncate(finding.message.find(CLIENTS).unwrap_or(finding.message.len()));
        }
        "unexpanded-variable"
        | "static-pod-uid-shared"
        | "mirror-pod-missing"
        | "mirror-pod-stale"
        | "connections-failing"
            if all_shown => {}
        "connections-failing" => {
            let names = words::list(&finding.node_names);
            finding.message =
                format!("Connections keep failing between {names} and something outside your namespaces.");
            finding.evidence.clear();
        }
        _ => return None,
    }
    Some(finding)
}
