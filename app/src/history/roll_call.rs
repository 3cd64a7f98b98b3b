//! Which probes report and which are missed, so that a silence is stored as a gap.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use heddle_model::{Kind, NodeId};

use super::codec::id_bytes;
use super::format::{Index, Reporter};
use crate::graph::{Snapshot, Speaker};

/// A host that stays away longer is taken to be retired.
const MISSED_FOR_MS: i64 = 24 * 3_600_000;
/// After a restart, how long to wait for the probes of the last recorded moment. They retry every 5 s.
const GATHER_MS: i64 = 10_000;
/// Thousands take longer, so the wait goes on while they pour in.
const POURING: usize = 20;
const LONGEST_GATHER_MS: i64 = 120_000;

type Seat = (String, Bytes);

#[derive(Default)]
pub struct Roll {
    pub present: Vec<Reporter>,
    pub absent: Vec<Reporter>,
}

#[derive(Default)]
pub struct RollCall {
    present: BTreeMap<Seat, Reporter>,
    absent: BTreeMap<Seat, Reporter>,
    /// Until then, an incomplete map is not recorded.
    gathering_until_ms: i64,
    started_ms: i64,
    /// The last answer, and the speakers that it was made from.
    known: Option<(Arc<[Speaker]>, Arc<Roll>)>,
    gathered: usize,
    last_ms: i64,
}

impl RollCall {
    pub fn resume(last: Index, now_ms: i64) -> Self {
        let seated = |it: Reporter| ((it.cluster.clone(), it.host.clone()), Reporter { until_ms: 0, ..it });
        Self {
            present: last.present.into_iter().map(seated).collect(),
            absent: last.absences.into_iter().filter(|it| it.until_ms == last.last_ms).map(seated).collect(),
            gathering_until_ms: now_ms + GATHER_MS,
            started_ms: now_ms,
            last_ms: last.last_ms,
            ..Self::default()
        }
    }

    /// Nothing while there is no map worth recording.
    pub fn take(&mut self, graph: &Snapshot) -> Option<Arc<Roll>> {
        if let Some((_, roll)) = self.known.as_ref().filter(|(speakers, _)| Arc::ptr_eq(speakers, graph.speakers())) {
            self.last_ms = graph.at_ms;
            return Some(roll.clone());
        }
        let seat = |it: &Speaker| (it.origin.cluster.to_string(), it.origin.host.map(id_bytes).unwrap_or_default());
        let speakers: BTreeMap<_, _> = graph.speakers().iter().map(|it| (seat(it), it)).collect();
        if self.known.is_none() && speakers.len() >= self.gathered + POURING {
            self.gathered = speakers.len();
            self.gathering_until_ms = (graph.at_ms + GATHER_MS).min(self.started_ms + LONGEST_GATHER_MS);
        }
        // With no earlier moment, nothing says how many are to come.
        let expected = self.present.keys().any(|seat| !speakers.contains_key(seat))
            || self.present.is_empty() && self.gathered > 10 * POURING;
        let waiting = graph.at_ms < self.gathering_until_ms && expected;
        if speakers.is_empty() || waiting {
            return None;
        }
        self.gathering_until_ms = 0;
        let before = std::mem::take(&mut self.present);
        for (seat, speaker) in &speakers {
            let name =
                speaker.origin.host.and_then(|host| graph.node(host)).map(|host| host.name.clone()).unwrap_or_default();
            let reporter = Reporter { cluster: seat.0.clone(), host: seat.1.clone(), name, ..Reporter::default() };
            if speaker.origin.stale {
                self.absent.entry(seat.clone()).or_insert(Reporter { from_ms: speaker.last_heard_ms, ..reporter });
            } else {
                self.absent.remove(seat);
                self.present.insert(seat.clone(), reporter);
            }
        }
        // A host's ID changes when a clone of it appears or goes, but its name stays.
        let renamed = |it: &Reporter| {
            self.present.values().any(|now| {
                (&now.cluster, &now.name) == (&it.cluster, &it.name)
                    && !before.contains_key(&(now.cluster.clone(), now.host.clone()))
            })
        };
        for (seat, gone) in before.iter().filter(|(seat, it)| !speakers.contains_key(*seat) && !renamed(it)) {
            self.absent.insert(seat.clone(), Reporter { from_ms: self.last_ms, ..gone.clone() });
        }
        self.absent.retain(|seat, it| {
            speakers.contains_key(seat)
                || graph.at_ms - it.from_ms < MISSED_FOR_MS && !left_its_cluster(graph, it, &self.present)
        });
        self.last_ms = graph.at_ms;
        let [present, absent] = [&self.present, &self.absent].map(|seats| seats.values().cloned().collect());
        Some(self.known.insert((graph.speakers().clone(), Arc::new(Roll { present, absent }))).1.clone())
    }
}

/// A cluster that is watched, and has Nodes but none of this name, was scaled down.
fn left_its_cluster(graph: &Snapshot, it: &Reporter, present: &BTreeMap<Seat, Reporter>) -> bool {
    let is_node = |host: &&Arc<crate::graph::Node>| {
        *host.place.cluster == it.cluster && host.facts.iter().any(|fact| fact.record().as_node().is_some())
    };
    !it.host.is_empty()
        && present.contains_key(&(it.cluster.clone(), Bytes::new()))
        && graph.node(NodeId::unprobed_host(&it.cluster, &it.name)).is_none()
        && graph.nodes(Kind::Host).any(|host| is_node(&host))
}
