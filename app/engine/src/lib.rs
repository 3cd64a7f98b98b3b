//! The one owner of the graph.
//!
//! Updates change each probe's table. For every host and cluster one probe is elected, and its
//! records become facts, filed under [`Topic`]s. Each fact derives nodes and links by a pure function
//! that notes the topics it reads, and is derived again when one of them changes. So work follows
//! what changed, and the order of arrival cannot show in the result.
//!
//! Readings take no part in that. Each frame's go into its probe's meters, and from there into the rollups.
//! Only three things depend on the past, each for a few minutes, so that traffic outlives what made it: the nodes
//! that have left, the objects that were deleted, and the last minute of a probe that was restarted.

mod attendance;
mod cells;
mod clue;
mod deleted;
pub mod derive;
mod drafts;
mod election;
mod facts;
mod filed;
mod index;
pub mod ingest;
mod placement;
mod probe;
mod readers;
mod recent;
mod runner;
mod status;
mod table;
mod topic;
mod watchdog;
mod watermarks;

use std::time::{Duration, Instant};

use ipnet::IpNet;

pub use clue::{Clue, MANY_RESTARTS};
pub use facts::Facts;
pub use probe::{EXPIRE_AFTER_MS, Probe};
pub use runner::spawn;
pub use topic::Topic;
pub use watchdog::ended;

use heddle_graph::roster::{self, Arrivals, KnownProbe};
use heddle_graph::{Rollups, Snapshot, Speaker};
use heddle_schema::FindingList;

use crate::ingest::Event;
use cells::Cells;

/// Looks for what is wrong, at each review of the map.
pub trait Examiner: Send {
    fn note_arrivals(&mut self, arrivals: Arrivals, now_ms: i64);
    fn examine(&mut self, facts: &Facts, graph: &Snapshot, now_ms: i64) -> FindingList;
}

#[derive(Default)]
pub struct Settings {
    /// Names for outside addresses. The narrowest match wins.
    pub networks: Vec<(String, IpNet)>,
    /// Without one, the map has no findings.
    pub examiner: Option<Box<dyn Examiner>>,
    /// The roster that an earlier run left.
    pub known_probes: Vec<KnownProbe>,
    /// How long a silent host outside Kubernetes stays on the roster; by default a day.
    pub retire_after: Option<Duration>,
}

pub struct Engine {
    facts: Facts,
    cells: Cells,
    graph: Snapshot,
    rollups: Rollups,
    networks: Vec<(String, IpNet)>,
    examiner: Option<Box<dyn Examiner>>,
    retire_after: Duration,
}

impl Engine {
    pub fn new(settings: Settings) -> Self {
        let mut facts = Facts::default();
        facts.apply(Event::Roster(settings.known_probes));
        Self {
            facts,
            cells: Cells::default(),
            graph: Snapshot::default(),
            rollups: Rollups::default(),
            networks: settings.networks,
            examiner: settings.examiner,
            retire_after: settings.retire_after.unwrap_or(roster::DEFAULT_RETIRE_AFTER),
        }
    }

    pub fn apply(&mut self, event: Event) {
        self.facts.apply(event);
    }

    /// The last events had waited this long to be applied, so the next report of any probe may be waiting too. To take
    /// such a probe for silent would be false, and would have all its records derived again, twice.
    pub fn allow_for_delay(&mut self, delay_ms: i64, now_ms: i64) {
        self.facts.allow_for_delay(delay_ms, now_ms);
    }

    /// Brings the graph up to date with every event so far.
    pub fn settle(&mut self, now_ms: i64) -> &Snapshot {
        self.settle_until(now_ms, None);
        &self.graph
    }

    /// False if the deadline came first. The graph is then partly derived, and not to be shown.
    fn settle_until(&mut self, now_ms: i64, deadline: Option<Instant>) -> bool {
        self.facts.elect(now_ms);
        self.graph.at_ms = now_ms;
        let settled = self.cells.settle(&mut self.facts, &mut self.graph, &self.networks, deadline);
        if settled {
            self.graph.set_meters(self.facts.meters.clone());
            self.rollups.update(&mut self.graph);
        }
        settled
    }

    /// As [`Engine::settle`], and also does what the passing of time calls for.
    pub fn review(&mut self, now_ms: i64) -> &Snapshot {
        self.facts.note_silence(now_ms);
        self.settle(now_ms);
        self.call_roster(now_ms);
        self.settle(now_ms);
        self.examine(now_ms);
        &self.graph
    }

    /// Needs a settled graph. What it retires leaves the graph when that is next settled.
    fn call_roster(&mut self, now_ms: i64) {
        let heard = attendance::heard(&self.facts, &self.graph);
        let mut roster = std::mem::take(&mut self.facts.roster);
        let revision = roster.revision();
        let arrivals = roster.call(heard, now_ms);
        self.examiner.iter_mut().for_each(|examiner| examiner.note_arrivals(arrivals, now_ms));
        roster.retire_gone(&self.facts, self.retire_after, now_ms);
        self.facts.roster = roster;
        self.facts.move_watermarks();
        if self.facts.roster.revision() != revision {
            self.facts.drop_retired();
        }
    }

    fn examine(&mut self, now_ms: i64) {
        let speaker =
            |probe: &Probe| Some(Speaker { origin: probe.origin.clone()?, last_heard_ms: probe.last_heard_ms });
        self.graph.set_speakers(self.facts.probes().filter_map(speaker).collect());
        self.graph.late_ms = Some(self.facts.late_ms()).filter(|ms| *ms >= roster::STALE_AFTER_MS).unwrap_or(0);
        self.graph.stale = self.graph.late_ms > 0;
        self.graph.set_roster(self.facts.roster.clone());
        if let Some(examiner) = &mut self.examiner {
            let findings = examiner.examine(&self.facts, &self.graph, now_ms);
            self.graph.set_findings(findings);
        }
        self.graph.set_status(status::of(&self.facts, &self.graph, now_ms));
    }
}
