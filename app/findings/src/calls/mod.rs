//! Watches the calls between workloads, and judges each against its own past.
//!
//! [`Calls`] inspects one caller at a time: `sample` gathers its last minute, `judge` gives a [`Verdict`] on each call
//! that is in trouble, and otherwise the `baseline` learns. A small map is inspected whole every few seconds. In a
//! large one the callers take turns within a budget, and those whose rollups look wrong go first.

mod baseline;
mod excess;
mod judge;
mod sample;

use std::collections::BTreeMap;

use foldhash::HashMap;
use heddle_graph::{End, Snapshot, Verdicts};
use heddle_model::{Kind, NodeId, Protocol};
use heddle_schema::{Id, Purpose};
use serde::{Deserialize, Serialize};

use self::baseline::Baseline;
use self::excess::Episode;
pub use self::judge::{Fault, Verdict};
use self::judge::{Silence, judge};
use self::sample::Sample;
use crate::Scene;

/// A probe sends figures no more often.
const INSPECT_EVERY_MS: i64 = 3000;
/// The links that one examination reads: of callers that look wrong, and of the others.
const SUSPECT_BUDGET: usize = 12_000;
const ROUTINE_BUDGET: usize = 3000;
const FORGOTTEN_AFTER_MS: i64 = 86_400_000;
/// Trouble that lasts this long is learned as the new usual.
const ACCEPTED_AFTER_MS: i64 = 86_400_000;
const MOST_CALLS: usize = 200_000;
/// A call that the app first meets so soon after its own start is not new.
const FIRST_LOOK_MS: i64 = 90_000;

/// All connections from one party to one port of another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Call {
    pub caller: Id,
    pub server: Id,
    pub port: u32,
    pub is_udp: bool,
}

/// What is remembered of a call.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Past {
    baseline: Baseline,
    silences: Vec<Silence>,
    #[serde(default)]
    episodes: Vec<Episode>,
    troubled_since_ms: Option<i64>,
    #[serde(skip)]
    seen_ms: i64,
}

#[derive(Default)]
pub struct Calls {
    pasts: HashMap<Call, Past>,
    /// By the workload, container, host or outside network whose links are inspected together.
    callers: HashMap<NodeId, Caller>,
    verdicts: BTreeMap<NodeId, Vec<Verdict>>,
    started_ms: Option<i64>,
    surveyed_ms: i64,
    /// The calls that were first made since the last examination, and when.
    pub new: Vec<(Call, i64)>,
}

#[derive(Default)]
struct Caller {
    inspected_ms: i64,
    surveyed_ms: i64,
    looks_wrong: bool,
}

/// The workload or the container that an end lies in. On a bare host, a server and its forks are one party.
pub fn party(graph: &Snapshot, end: &End) -> NodeId {
    let server = || heddle_views::server_of(graph, graph.node(end.id)?);
    end.place.workload.or(end.place.container).or_else(server).unwrap_or(end.id)
}

fn caller_of(end: &End) -> NodeId {
    end.place.lasting(end.id)
}

impl Call {
    fn between(graph: &Snapshot, (source, target): &(End, End), protocol: Protocol, port: u32) -> Self {
        Self {
            caller: Id(party(graph, source)),
            server: Id(party(graph, target)),
            port,
            is_udp: protocol == Protocol::Udp,
        }
    }
}

impl Calls {
    /// Gives the verdicts that stand.
    pub fn update(&mut self, scene: &Scene) -> Vec<Verdict> {
        let now_ms = scene.now_ms;
        self.started_ms.get_or_insert(now_ms);
        if now_ms.abs_diff(self.surveyed_ms) >= INSPECT_EVERY_MS as u64 {
            self.survey(scene.graph, now_ms);
        }
        let due = self.callers.iter().filter(|(_, it)| now_ms.abs_diff(it.inspected_ms) >= INSPECT_EVERY_MS as u64);
        let mut due: Vec<_> =
            due.map(|(id, it)| (it.inspected_ms, *id, it.looks_wrong || self.verdicts.contains_key(id))).collect();
        due.sort_unstable();
        for (urgent, mut budget) in [(true, SUSPECT_BUDGET), (false, ROUTINE_BUDGET)] {
            for (_, caller, _) in due.iter().filter(|(.., is_urgent)| *is_urgent == urgent) {
                budget = budget.saturating_sub(self.inspect(scene, *caller));
                if budget == 0 {
                    break;
                }
            }
        }
        self.verdicts.values().flatten().cloned().collect()
    }

    /// Lists the callers, and marks those whose sums of the last minute look wrong.
    fn survey(&mut self, graph: &Snapshot, now_ms: i64) {
        self.surveyed_ms = now_ms;
        let is_large = graph.flow_count() > ROUTINE_BUDGET;
        for (route, totals, times) in graph.rollups().into_iter().flatten() {
            if route.purpose == Some(Purpose::HealthCheck) {
                continue;
            }
            let caller = self.callers.entry(caller_of(&route.ends.0)).or_default();
            caller.looks_wrong &= std::mem::replace(&mut caller.surveyed_ms, now_ms) == now_ms;
            if is_large && !caller.looks_wrong {
                let past = self.pasts.get(&Call::between(graph, &route.ends, route.protocol, route.server.port));
                let counts = &totals.counts;
                caller.looks_wrong = counts.stalls > 0
                    || counts.short_logins > 0
                    || Verdicts::of(counts.requests, Verdicts::faults(counts)).is_unwell()
                    || past.is_some_and(|it| it.baseline.is_exceeded_by(counts, times));
            }
        }
        self.callers.retain(|_, it| it.surveyed_ms == now_ms);
        self.verdicts.retain(|id, _| self.callers.contains_key(id));
        let kept_ms = if self.pasts.len() < MOST_CALLS { FORGOTTEN_AFTER_MS } else { FORGOTTEN_AFTER_MS / 96 };
        self.pasts.retain(|_, it| now_ms - it.seen_ms < kept_ms);
    }

    /// Gives the number of links that it read.
    fn inspect(&mut self, scene: &Scene, caller: NodeId) -> usize {
        let (graph, now_ms) = (scene.graph, scene.now_ms);
        let (mut samples, mut passed_over) = (BTreeMap::<Call, Sample>::new(), 0);
        for link in graph.links_in([caller]) {
            passed_over += 1;
            for (index, leg) in link.legs.iter().enumerate().filter(|_| !link.flow.origin.stale) {
                let Some(ends @ (source, target)) = &leg.ends else { continue };
                let is_inside_a_pod = source.place.pod.is_some() && source.place.pod == target.place.pod;
                // Port 0 is a scan that was folded.
                let is_judged = leg.purpose != Some(Purpose::HealthCheck) && leg.server.port != 0 && !is_inside_a_pod;
                if is_judged && caller_of(source) == caller {
                    let call = Call::between(graph, ends, link.protocol, leg.server.port);
                    samples.entry(call).or_default().legs.push((link, index));
                }
            }
        }
        let (mut verdicts, mut read) = (Vec::new(), 0);
        for (call, mut sample) in samples {
            if self.pasts.len() >= MOST_CALLS && !self.pasts.contains_key(&call) {
                continue;
            }
            let is_new = !self.pasts.contains_key(&call);
            let past = self.pasts.entry(call).or_default();
            read += sample.legs.len();
            sample.read(graph, &past.baseline, now_ms);
            let found = judge(graph, call, &sample, past, now_ms);
            let is_troubled = found.iter().any(|it| !it.is_faint || it.fault != Fault::Slow);
            past.troubled_since_ms = is_troubled.then(|| past.troubled_since_ms.unwrap_or(now_ms));
            if past.troubled_since_ms.is_none_or(|since_ms| now_ms - since_ms >= ACCEPTED_AFTER_MS) {
                past.baseline.learn(graph, &sample, now_ms);
            } else {
                past.baseline.pass_over(now_ms);
            }
            past.seen_ms = now_ms;
            verdicts.extend(found);
            let watched_from_ms = self.started_ms.unwrap_or(now_ms) + FIRST_LOOK_MS;
            if is_new
                && sample.began_ms().is_some_and(|at_ms| at_ms > watched_from_ms)
                && call.server.0.kind() != Kind::Outside
            {
                self.new.extend(sample.began_ms().map(|at_ms| (call, at_ms)));
            }
        }
        self.callers.entry(caller).or_default().inspected_ms = now_ms;
        if verdicts.is_empty() {
            self.verdicts.remove(&caller);
        } else {
            self.verdicts.insert(caller, verdicts);
        }
        // To pass a link over costs a fraction of reading it.
        read + passed_over / 16 + 1
    }

    /// What is known of the calls that are in trouble. Without it, a new run would take the trouble for usual.
    pub fn troubled(&self, most: usize) -> Vec<(Call, Past)> {
        let mut calls: Vec<_> = self.verdicts.values().flatten().filter(|it| !it.is_faint).map(|it| it.call).collect();
        calls.dedup();
        let past = |call| Some((call, Past { seen_ms: 0, ..self.pasts.get(&call)?.clone() }));
        calls.into_iter().filter_map(past).take(most).collect()
    }

    pub fn recall(&mut self, troubled: Vec<(Call, Past)>, now_ms: i64) {
        self.pasts.extend(troubled.into_iter().map(|(call, past)| (call, Past { seen_ms: now_ms, ..past })));
    }
}
