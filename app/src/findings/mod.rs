//! Findings: faults that show where the node's word and the API server's differ, and the map's own
//! blind spots.
//!
//! Each [`Kind`] has a pure check that says what looks wrong now. The [`Doctor`] alone remembers: it
//! holds each suspicion back until it has lasted, applies the mutes, and merges those that share a cause.

mod blind_spots;
mod clue;
mod connections;
mod history;
mod kind;
mod mute;
mod node_names;
mod restarts;
mod restrict;
mod scene;
mod services;
mod static_pods;
#[cfg(test)]
mod tests;
mod variables;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use heddle_model::NodeId;

pub use clue::Clue;
pub use mute::Mute;
pub use restrict::restricted;

use crate::engine::Facts;
use crate::graph::{Origin, Snapshot};
use crate::schema::{Finding, FindingList, Id, Severity, Time};
use kind::{KINDS, Kind};
use scene::Scene;

/// The most lines of evidence in one finding.
const MOST_EVIDENCE: usize = 12;

pub struct Doctor {
    mutes: Vec<Mute>,
    /// When each suspicion of the last examination was first raised.
    since: HashMap<(&'static str, Identity), i64>,
}

impl Doctor {
    pub fn new(mutes: Vec<Mute>) -> Self {
        Self { mutes, since: HashMap::default() }
    }

    pub fn examine(&mut self, facts: &Facts, graph: &Snapshot, now_ms: i64) -> FindingList {
        let scene = Scene::new(facts, graph, now_ms);
        let before = std::mem::take(&mut self.since);
        let mut list = FindingList::default();
        for kind in KINDS {
            let mut shown: BTreeMap<_, Vec<_>> = BTreeMap::new();
            let mut muted = HashSet::default();
            for suspicion in (kind.check)(&scene) {
                let key = (kind.name, suspicion.identity.clone());
                let since_ms = before.get(&key).copied().unwrap_or(now_ms);
                self.since.insert(key, since_ms);
                if now_ms - since_ms < kind.delay_ms {
                    continue;
                }
                let cause = (suspicion.identity.cluster.clone(), suspicion.identity.cause.clone());
                if self.mutes.iter().any(|mute| mute.covers(kind, &suspicion, graph)) {
                    muted.insert(cause);
                } else {
                    shown.entry(cause).or_default().push((since_ms, suspicion));
                }
            }
            list.muted += muted.iter().filter(|cause| !shown.contains_key(cause)).count();
            list.findings.extend(shown.into_values().filter_map(|cases| merge(kind, cases, graph)));
        }
        list.findings.sort_by_key(|finding| Reverse(finding.severity));
        list
    }
}

/// Something that looks wrong at this moment.
struct Suspicion {
    identity: Identity,
    simulated: bool,
    severity: Severity,
    /// What is at fault. Mutes look at these.
    subjects: Vec<NodeId>,
    /// Another name that a mute's query may match, such as a source's.
    alias: Option<String>,
    /// What suffers from it.
    affected: Vec<NodeId>,
    message: String,
    /// The message for several cases, less the number that it starts with.
    plural: String,
    evidence: Vec<String>,
    remedy: String,
}

/// Suspicions of one kind, cluster and cause make one finding; each case waits and is muted alone.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Identity {
    cluster: String,
    cause: String,
    case: Option<NodeId>,
}

impl Suspicion {
    /// A warning about a whole cause.
    fn new(origin: &Origin, cause: impl ToString) -> Self {
        Self {
            identity: Identity { cluster: origin.cluster.to_string(), cause: cause.to_string(), case: None },
            simulated: origin.hello.simulated,
            severity: Severity::Warning,
            subjects: Vec::new(),
            alias: None,
            affected: Vec::new(),
            message: String::new(),
            plural: String::new(),
            evidence: Vec::new(),
            remedy: String::new(),
        }
    }

    /// A warning about one of the nodes that a cause may strike.
    fn case(origin: &Origin, cause: impl ToString, subject: impl Into<Option<NodeId>>) -> Self {
        let mut suspicion = Self::new(origin, cause);
        suspicion.identity.case = subject.into();
        suspicion.subjects.extend(suspicion.identity.case);
        suspicion
    }
}

fn merge(kind: &Kind, mut cases: Vec<(i64, Suspicion)>, graph: &Snapshot) -> Option<Finding> {
    let since_ms = cases.iter().map(|(since_ms, _)| *since_ms).min()?;
    cases.sort_by(|(_, a), (_, b)| (&a.message, &a.identity).cmp(&(&b.message, &b.identity)));
    cases.dedup_by(|(_, a), (_, b)| a.identity == b.identity);
    let cases: Vec<_> = cases.into_iter().map(|(_, case)| case).collect();
    let first = cases.first()?;

    let mut seen = HashSet::default();
    let ids = cases.iter().flat_map(|case| &case.subjects).chain(cases.iter().flat_map(|case| &case.affected));
    let nodes: Vec<_> = ids.filter(|id| seen.insert(**id)).filter_map(|id| graph.node(*id)).collect();

    let mut seen = HashSet::default();
    let mut lines = cases.iter().flat_map(|case| &case.evidence).filter(|line| seen.insert(*line));
    let mut evidence: Vec<_> = lines.by_ref().take(MOST_EVIDENCE).cloned().collect();
    evidence.extend(Some(lines.count()).filter(|more| *more > 0).map(|more| format!("And {more} more.")));

    let Identity { cluster, cause, .. } = &first.identity;
    let digest = blake3::hash(format!("{}:{cluster}{cause}", cluster.len()).as_bytes());
    Some(Finding {
        id: format!("{}-{}", kind.name, &digest.to_hex()[..16]),
        kind: kind.name.to_owned(),
        severity: cases.iter().map(|case| case.severity).max()?,
        cluster: cluster.clone(),
        nodes: nodes.iter().map(|node| Id(node.id)).collect(),
        node_names: nodes.iter().map(|node| node.name.clone()).collect(),
        message: match cases.len() {
            count if count > 1 && !first.plural.is_empty() => format!("{count} {}", first.plural),
            _ => first.message.clone(),
        },
        evidence,
        remedy: first.remedy.clone(),
        since: Time::from_ms(since_ms),
        simulated: first.simulated,
    })
}
