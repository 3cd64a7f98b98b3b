//! What outlasts a restart: the open notices, the known edges, and the doctor's recollection.
//!
//! It is stored as JSON, so add fields with defaults, and never rename one.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use heddle_findings::{Mailbox, Recollection};
use heddle_schema::{Id, Severity, Time};
use serde::{Deserialize, Serialize};

use super::edges::KnownEdges;

const VERSION: u32 = 1;
/// After a longer time without an app, trouble that is found again is taken to be new.
const RECALLED_FOR_MS: i64 = 3_600_000;
const REFRESH_EVERY_MS: i64 = 300_000;

#[derive(Default, Serialize, Deserialize)]
pub struct Ledger {
    version: u32,
    saved_ms: i64,
    pub recollection: Recollection,
    /// Oldest first.
    pub notices: Vec<Notice>,
    pub edges: KnownEdges,
    /// By the name of each receiver that fails, how.
    pub faults: BTreeMap<String, String>,
    #[serde(skip)]
    pub has_changed: bool,
}

/// One incident, finding or new edge, from its beginning until every receiver has been told of its end.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Notice {
    /// That of its first subject, and when it was opened.
    pub id: String,
    pub topic: Topic,
    /// The ID of the incident, the finding or the edge that it now stands for.
    pub subject: String,
    /// As it was opened. Alertmanager would take another for another alert.
    pub first_severity: Severity,
    pub cluster: String,
    pub began: Time,
    pub ended: Option<Time>,
    pub link: String,
    pub content: Content,
    /// By the key of each receiver that it is for.
    pub told: BTreeMap<String, Delivered>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Content {
    pub severity: Severity,
    /// The ID and the kind of the finding at its root.
    pub cause: String,
    pub kind: String,
    pub summary: String,
    pub lines: Vec<String>,
    /// The subject, as the API gives it.
    pub detail: serde_json::Value,
    /// Those whose probes show it.
    pub hosts: Vec<Id>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Topic {
    Incident,
    Finding,
    Edge,
    Test,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Delivered {
    Nothing,
    Began,
    Ended,
}

impl Ledger {
    pub fn from_json(json: &[u8]) -> Result<Self> {
        #[derive(Deserialize)]
        struct Head {
            version: u32,
        }
        let Head { version } = serde_json::from_slice(json)?;
        ensure!(version <= VERSION, "it has format version {version}, from a newer release of Heddle");
        Ok(serde_json::from_slice(json)?)
    }

    /// Absent if what was last stored still holds.
    pub fn stamped_json(&mut self, now_ms: i64) -> Result<Option<Vec<u8>>> {
        let is_ageing = self.recollection != Recollection::default() && now_ms - self.saved_ms >= REFRESH_EVERY_MS;
        self.has_changed |= is_ageing;
        if !self.has_changed {
            return Ok(None);
        }
        (self.version, self.saved_ms) = (VERSION, now_ms);
        Ok(Some(serde_json::to_vec(self)?))
    }

    pub fn recall(&self, mailbox: &Mailbox, now_ms: i64) {
        if now_ms - self.saved_ms < RECALLED_FOR_MS {
            mailbox.recall(self.recollection.clone());
        }
    }
}
