//! Decides whether a call is in trouble. It says what it found in numbers, and leaves the words to others.

use std::collections::BTreeSet;
use std::sync::Arc;

use heddle_graph::{Operations, Origin, Snapshot};
use heddle_model::report::{Application, Counts, Histogram, SLICE_MS};
use heddle_model::{Kind, NodeId};
use heddle_schema::{Condition, Id, Purpose};
use serde::{Deserialize, Serialize};

use super::excess::{Excesses, FEWEST_PERIODS, Measure, RECENT_PERIODS, RECENT_REQUESTS, Series};
use super::sample::{PERIODS, Pair, Periods, Requests, Sample};
use super::{Call, Past};

/// Errors rose if their share passes the least, and this many times the usual share and a little more.
const LEAST_FAULT_SHARE: f64 = 0.05;
const FAULT_FACTOR: f64 = 3.0;
/// So nearly half is always too many.
const HIGHEST_USUAL_SHARE: f64 = 0.15;
const FAULT_SHARE_WITHOUT_A_PAST: f64 = 0.25;
const SLOW_SHARE: f64 = 0.3;
/// A client that has had no reply for this long is waiting, and after the longer time it is being ignored.
const WAITING_MS: i64 = 4000;
const IGNORED_MS: i64 = 10_000;
/// The stalls of one request in a period.
const MOST_STALLS_OF_ONE: u64 = 3;
/// A client that holds this many connections is no monitor, whose logins are short by design.
const HELD_BY_NO_MONITOR: u64 = 5;
/// Connections must be retried if they resend this many packets each, and this many times the usual.
const RETRANSMITS_OF_RETRIES: f64 = 0.25;
const RETRANSMIT_FACTOR: f64 = 10.0;
/// One that carries more has enough packets to lose some of its data.
const SMALL_CONNECTION_BYTES: u64 = 16_384;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    Errors,
    /// Encrypted connections to a database end as soon as they have tried to log in.
    HiddenRefusals,
    Slow,
    NoReply,
    /// Connections get through, but only after their packets are sent again.
    Retries,
}

#[derive(Clone)]
pub struct Verdict {
    pub call: Call,
    pub fault: Fault,
    /// It is too slight to stand alone, but may explain its caller's trouble.
    pub is_faint: bool,
    pub origin: Arc<Origin>,
    pub application: Option<Application>,
    pub is_dns: bool,
    /// The clients' and the servers' pods or containers that it strikes, and how many servers are called in all.
    pub pairs: Vec<(NodeId, NodeId)>,
    pub servers_called: usize,
    /// The operations that it strikes, unless it strikes all.
    pub operations: Vec<String>,
    /// How many were bad, of how many, in how long.
    pub bad: u64,
    pub of: u64,
    pub span_ms: i64,
    /// The usual share of faults, time in milliseconds, or retransmits of a connection.
    pub usual: Option<f64>,
    /// The most frequent first. An empty code stands for no answer.
    pub statuses: Vec<(String, u64)>,
    /// The median of the slow ones.
    pub typical_ms: f64,
    /// The time that callers lose to it, in seconds each second.
    pub delay: f64,
    pub retransmits: u64,
}

/// A client that waits in vain for one server.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Silence {
    client: Id,
    server: Id,
    since_ms: i64,
    /// It is more than one slow request: several wait, or the client keeps sending.
    is_plain: bool,
    is_resending: bool,
}

pub fn judge(graph: &Snapshot, call: Call, sample: &Sample, past: &mut Past, now_ms: i64) -> Vec<Verdict> {
    let Some((link, leg, _)) = sample.ends().next() else { return Vec::new() };
    let blank = |fault| Verdict {
        call,
        fault,
        is_faint: false,
        origin: link.flow.origin.clone(),
        application: sample.protocols.applications().next(),
        is_dns: leg.purpose == Some(Purpose::Dns),
        pairs: Vec::new(),
        servers_called: BTreeSet::from_iter(sample.pairs.keys().map(|(_, server)| server)).len(),
        operations: Vec::new(),
        bad: 0,
        of: 0,
        span_ms: 0,
        usual: None,
        statuses: Vec::new(),
        typical_ms: 0.0,
        delay: 0.0,
        retransmits: 0,
    };
    past.silences = silences(call, sample, past, now_ms);
    let excesses = Excesses::new(sample, std::mem::take(&mut past.episodes), now_ms);
    let mut judge = Judge { graph, sample, past, excesses, blank: &blank };
    let failing = judge.errors().or_else(|| judge.hidden_refusals());
    let verdicts = [failing, judge.slowness(), judge.no_reply(now_ms), judge.retries()];
    past.episodes = judge.excesses.episodes;
    verdicts.into_iter().flatten().collect()
}

struct Judge<'a> {
    graph: &'a Snapshot,
    sample: &'a Sample<'a>,
    past: &'a Past,
    excesses: Excesses,
    blank: &'a dyn Fn(Fault) -> Verdict,
}

impl Judge<'_> {
    /// Judges the whole call, each operation and each server. `line` is given the operation, if it is one.
    fn worst(&mut self, fault: Fault, measure: Measure, line: impl Fn(Option<&[u8]>) -> f64) -> Option<Verdict> {
        let (sample, excesses) = (self.sample, &mut self.excesses);
        let mut operations = Vec::from_iter(sample.by_operation.iter().filter_map(|(name, it)| {
            Some((name, excesses.find(Series::Operation(name.clone()), it, measure, line(Some(name)))?))
        }));
        // One that has left the map, as in a rollout, can do no more harm.
        let servers = sample.by_server.iter().filter(|(id, _)| self.graph.node(**id).is_some());
        let mut servers = Vec::from_iter(
            servers
                .filter_map(|(id, it)| Some((*id, excesses.find(Series::Server(Id(*id)), it, measure, line(None))?))),
        );
        let whole = excesses.find(Series::Whole, &sample.whole, measure, line(None));
        let found = || whole.iter().chain(operations.iter().map(|it| &it.1)).chain(servers.iter().map(|it| &it.1));
        let (is_lasting, periods) = (found().any(|it| it.is_lasting), found().map(|it| it.periods).max()?);
        operations.retain(|(_, it)| it.is_lasting == is_lasting);
        servers.retain(|(_, it)| it.is_lasting == is_lasting);
        operations.sort_by_key(|(_, it)| std::cmp::Reverse(it.bad));

        let sum = |series: &Periods<Requests>| {
            series[..periods].iter().map(|it| measure.of(it)).fold((0, 0), |sum, it| (sum.0 + it.0, sum.1 + it.1))
        };
        let in_use = sample.by_operation.values().filter(|it| sum(it).1 > 0).count();
        let strikes_all = operations.is_empty() || operations.len() == in_use && in_use > 1;
        let struck: Vec<_> = operations.iter().map(|(name, _)| &name[..]).filter(|_| !strikes_all).collect();
        let sums = sample.by_operation.iter().filter(|(name, _)| strikes_all || struck.contains(&&name[..]));
        let (bad, of) = sums.map(|(_, it)| sum(it)).fold((0, 0), |sum, it| (sum.0 + it.0, sum.1 + it.1));
        let is_struck = |server: &NodeId| {
            sample.by_server.get(server).is_some_and(|it| {
                let (own_bad, own) = sum(it);
                let (all_bad, all) = sum(&sample.whole);
                own_bad > 0 && own_bad as f64 / own as f64 >= 0.25 * all_bad as f64 / all as f64
            })
        };
        let mut verdict = Verdict {
            is_faint: !is_lasting,
            pairs: sample.pairs.keys().copied().filter(|(_, server)| is_struck(server)).collect(),
            operations: struck
                .iter()
                .filter(|it| !it.is_empty())
                .map(|it| String::from_utf8_lossy(it).into_owned())
                .collect(),
            bad,
            of,
            span_ms: periods as i64 * SLICE_MS,
            ..(self.blank)(fault)
        };
        let recent = sample.operations(self.graph, |age| age < periods);
        if fault == Fault::Errors {
            verdict.usual = self.past.baseline.fault_share(struck.first().copied());
            verdict.statuses = statuses(&recent, |name| strikes_all || struck.contains(&name));
        } else {
            self.add_times(&mut verdict, &recent, |name| strikes_all || struck.contains(&name));
        }
        Some(verdict)
    }

    fn errors(&mut self) -> Option<Verdict> {
        let baseline = &self.past.baseline;
        let above = |usual: f64| LEAST_FAULT_SHARE.max(FAULT_FACTOR * usual.min(HIGHEST_USUAL_SHARE) + 0.02);
        // An operation that is too rare to have a past may always have failed like this, so it gets the higher line.
        // A short past lowers that line only as far as it shows that less is usual.
        let past =
            |operation: Option<&[u8]>| baseline.fault_share(operation).zip(baseline.plausible_fault_share(operation));
        let line = |operation: Option<&[u8]>| match past(operation) {
            Some((usual, plausible)) => above(usual).max(above(plausible).min(FAULT_SHARE_WITHOUT_A_PAST)),
            None => FAULT_SHARE_WITHOUT_A_PAST
                .max(FAULT_FACTOR * baseline.fault_share(None).unwrap_or(0.0).min(HIGHEST_USUAL_SHARE)),
        };
        self.sample.whole.iter().any(|it| it.faults > 0).then(|| self.worst(Fault::Errors, Measure::Faults, line))?
    }

    fn slowness(&mut self) -> Option<Verdict> {
        self.sample.whole.iter().find(|it| it.slower > 0)?;
        let slower = self.worst(Fault::Slow, Measure::Slower, |_| SLOW_SHARE);
        let slow = self.worst(Fault::Slow, Measure::Slow, |_| SLOW_SHARE);
        slow.filter(|it| !it.is_faint).or(slower.map(|it| Verdict { is_faint: true, ..it }))
    }

    fn add_times(&self, verdict: &mut Verdict, recent: &Operations, is_struck: impl Fn(&[u8]) -> bool) {
        let mut slow = Histogram::default();
        for operation in recent.rows().iter().filter(|it| is_struck(&it.name)) {
            let Some(lines) = self.past.baseline.lines(&operation.name) else { continue };
            verdict.usual = Some(f64::from(lines.usual_ms).max(verdict.usual.unwrap_or(0.0)));
            for (index, count) in operation.times.by_index().filter(|(index, _)| *index >= lines.slower) {
                slow.add_to(index, count);
                verdict.delay += count as f64 * Histogram::ms_at(f64::from(index) + 0.5) / verdict.span_ms as f64;
            }
        }
        verdict.typical_ms = slow.quantile_ms(0.5).unwrap_or(0.0);
    }

    /// The sum of the recent periods, and in how many of them a counter rose.
    fn recent(&self, counter: fn(&Counts) -> u64) -> (Counts, usize) {
        let recent = &self.sample.counts[..RECENT_PERIODS];
        (
            recent.iter().fold(Counts::default(), |sum, it| sum.plus(*it)),
            recent.iter().filter(|it| counter(it) > 0).count(),
        )
    }

    fn hidden_refusals(&self) -> Option<Verdict> {
        let (pairs, (sum, periods)) = (&self.sample.pairs, self.recent(|it| it.short_logins));
        let is_unusual = match self.past.baseline.short_login_share() {
            Some(usual) => usual < HIGHEST_USUAL_SHARE,
            None => pairs.values().any(|it| it.open >= HELD_BY_NO_MONITOR),
        };
        (is_unusual && periods >= 2 && sum.short_logins >= 5.max(sum.opened / 2)).then(|| Verdict {
            is_faint: periods < FEWEST_PERIODS,
            pairs: pairs.keys().copied().collect(),
            bad: sum.short_logins,
            of: sum.opened.max(sum.short_logins),
            span_ms: RECENT_PERIODS as i64 * SLICE_MS,
            ..(self.blank)(Fault::HiddenRefusals)
        })
    }

    /// Where a Service picks a backend anew for each try, one that is cut off fails no connection, and only delays.
    fn retries(&self) -> Option<Verdict> {
        let (usual, (sum, periods)) =
            (self.past.baseline.retransmits_per_connection()?, self.recent(|it| it.retransmits));
        let line = RETRANSMITS_OF_RETRIES.max(RETRANSMIT_FACTOR * usual) * sum.opened as f64;
        let are_small =
            sum.bytes_to_server.saturating_add(sum.bytes_to_client) / sum.opened.max(1) <= SMALL_CONNECTION_BYTES;
        let is_used = |pair: &Pair| pair.counts[..FEWEST_PERIODS].iter().any(|it| it.opened > 0);
        (are_small && periods >= 2 && sum.opened >= RECENT_REQUESTS && sum.retransmits as f64 >= line).then(|| {
            Verdict {
                is_faint: periods < RECENT_PERIODS - 1,
                pairs: self.sample.pairs.iter().filter(|(_, pair)| is_used(pair)).map(|(ends, _)| *ends).collect(),
                bad: sum.retransmits,
                of: sum.opened,
                span_ms: RECENT_PERIODS as i64 * SLICE_MS,
                usual: Some(usual),
                ..(self.blank)(Fault::Retries)
            }
        })
    }

    fn no_reply(&self, now_ms: i64) -> Option<Verdict> {
        let (silences, counts) = (&self.past.silences, &self.sample.counts);
        let waiting = counts[..3].iter().map(|it| it.stalls.div_ceil(MOST_STALLS_OF_ONE)).max().unwrap_or(0);
        let Some(since_ms) = silences.iter().map(|it| it.since_ms).min() else {
            // Some requests hang while others get their answers, as behind a lock on one table.
            let is_unusual = self.past.baseline.expects_replies() && self.past.baseline.longest_ms() < 2000.0;
            let hangs = is_unusual && counts[..4].iter().filter(|it| it.stalls > 0).count() >= 3;
            let stalled = self.sample.pairs.iter().filter(|(_, pair)| pair.counts[..3].iter().any(|it| it.stalls > 0));
            return hangs.then(|| Verdict {
                is_faint: true,
                pairs: stalled.map(|(ends, _)| *ends).collect(),
                bad: waiting,
                ..(self.blank)(Fault::NoReply)
            });
        };
        // A replica that goes, as in a rollout, may leave a connection hanging while the others serve on.
        let is_served = counts[..FEWEST_PERIODS].iter().any(|it| it.bytes_to_client > 0);
        let is_left_behind = |it: &Silence| {
            let server = self.graph.node(it.server.0).filter(|node| node.id.kind() != Kind::Workload);
            is_served && server.is_none_or(|node| node.transient || node.state.condition == Condition::Stopped)
        };
        let resent = |it: &Silence| {
            let counts = self.sample.pairs.get(&(it.client.0, it.server.0)).into_iter().flat_map(|pair| &pair.counts);
            if it.is_resending { counts.fold(0, |sum: u64, it| sum.saturating_add(it.retransmits)).max(1) } else { 0 }
        };
        Some(Verdict {
            is_faint: !silences.iter().any(|it| it.is_plain && !is_left_behind(it)),
            pairs: silences.iter().map(|it| (it.client.0, it.server.0)).collect(),
            bad: waiting,
            span_ms: now_ms - since_ms,
            retransmits: silences.iter().map(resent).fold(0, u64::saturating_add),
            ..(self.blank)(Fault::NoReply)
        })
    }
}

/// A client that is blocked sends nothing more, so a silence is remembered until a reply or a close ends it.
fn silences(call: Call, sample: &Sample, past: &Past, now_ms: i64) -> Vec<Silence> {
    let is_sign = |it: &Counts| it.bytes_to_server > 0 || it.retransmits > 0 || it.stalls > 0;
    let silence = |(&(client, server), pair): (&(NodeId, NodeId), &Pair)| {
        let replied = pair.counts.iter().position(|it| it.bytes_to_client > 0).unwrap_or(PERIODS);
        let (unanswered, known) =
            (&pair.counts[..replied], past.silences.iter().find(|it| (it.client.0, it.server.0) == (client, server)));
        let known = known.filter(|it| replied == PERIODS || sample.start_ms(replied) < it.since_ms);
        let since_ms =
            known.map(|it| it.since_ms).or_else(|| Some(sample.start_ms(unanswered.iter().rposition(is_sign)?)))?;
        let last_sign = unanswered.iter().position(is_sign).unwrap_or(PERIODS);
        let has_closed = pair.open == 0 || pair.counts.iter().take(last_sign + 1).any(|it| it.closed > 0);
        if has_closed && last_sign >= FEWEST_PERIODS {
            return None;
        }
        let periods = |test: fn(&Counts) -> bool| unanswered.iter().filter(|it| test(it)).count();
        let is_resending = known.is_some_and(|it| it.is_resending) || periods(|it| it.retransmits > 0) >= 2;
        // It began at some time in its first period.
        let waited_ms = now_ms - since_ms - SLICE_MS;
        let is_due =
            past.baseline.expects_replies() && waited_ms >= WAITING_MS.max(2 * past.baseline.longest_ms() as i64);
        let is_plain = known.is_some_and(|it| it.is_plain)
            || waited_ms >= IGNORED_MS
                && (is_resending
                    || periods(|it| it.bytes_to_server > 0) >= FEWEST_PERIODS
                    || periods(|it| it.stalls > MOST_STALLS_OF_ONE) > 0);
        (known.is_some() || is_due || is_resending && sample.protocols.reads_requests()).then_some(Silence {
            client: Id(client),
            server: Id(server),
            since_ms,
            is_plain,
            is_resending,
        })
    };
    // What outsiders send without a reply is not the cluster's fault.
    sample.pairs.iter().filter(|_| call.caller.0.kind() != Kind::Outside).filter_map(silence).collect()
}

fn statuses(recent: &Operations, is_struck: impl Fn(&[u8]) -> bool) -> Vec<(String, u64)> {
    let mut sums = std::collections::BTreeMap::<String, u64>::new();
    for operation in recent.rows().iter().filter(|it| is_struck(&it.name)) {
        let errors = operation.statuses.iter().filter(|it| it.is_error).map(|it| (&it.code[..], it.count));
        for (code, count) in errors.chain([(&[][..], operation.unanswered)]).filter(|(_, count)| *count > 0) {
            let sum = sums.entry(String::from_utf8_lossy(code).into_owned()).or_default();
            *sum = sum.saturating_add(count as u64);
        }
    }
    let mut sorted = Vec::from_iter(sums);
    sorted.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
    sorted
}
