//! Findings: faults that show where the node's word and the API server's differ.

use crate::engine::Facts;
use crate::graph::Snapshot;
use crate::schema::FindingList;

/// A rule that hides known findings.
#[derive(Clone, Debug)]
pub struct Mute;

impl Mute {
    pub fn new(kind: &str, _query: Option<&str>) -> Result<Self, String> {
        Err(format!("no finding is of the kind '{kind}'"))
    }
}

pub struct Doctor;

impl Doctor {
    pub fn new(_mutes: Vec<Mute>) -> Self {
        Self
    }

    pub fn examine(&mut self, _facts: &Facts, _graph: &Snapshot, _now_ms: i64) -> FindingList {
        FindingList::default()
    }
}
