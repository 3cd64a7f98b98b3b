//! Words the verdicts on calls: requests that fail, that are slow, or that get no reply.

use std::collections::{BTreeMap, BTreeSet};

use heddle_model::NodeId;
use heddle_model::report::Application;
use heddle_schema::{Condition, Severity, words};

use super::calls::{Fault, Verdict, party};
use super::diagnosis::{Effect, Role};
use super::{Scene, Suspicion, alarms};

const MOST_STATUSES: usize = 4;
const MOST_HOLDERS: usize = 3;
/// A server is out of connections only if it says so for one in this many of the requests that fail.
const LEAST_REFUSALS_ONE_IN: u64 = 4;
/// The operation that stands for a login.
const LOGIN: &str = "connect";

/// What a status means, and whether it says that the server has no room for another connection.
const MEANINGS: &[(Application, &str, &str, bool)] = &[
    (Application::Postgres, "53300", "too many clients", true),
    (Application::Postgres, "53100", "disk full", false),
    (Application::Postgres, "53200", "out of memory", false),
    (Application::Postgres, "55P03", "lock not available", false),
    (Application::Postgres, "57014", "query cancelled", false),
    (Application::Postgres, "57P01", "shutting down", false),
    (Application::Postgres, "57P03", "cannot connect now", false),
    (Application::Postgres, "40P01", "deadlock", false),
    (Application::Postgres, "42P01", "no such table", false),
    (Application::Postgres, "42703", "no such column", false),
    (Application::Postgres, "42501", "permission denied", false),
    (Application::Postgres, "25006", "read-only", false),
    (Application::Postgres, "28P01", "wrong password", false),
    (Application::Postgres, "23505", "duplicate key", false),
    (Application::Mysql, "1040", "too many connections", true),
    (Application::Mysql, "1203", "too many connections of one user", true),
    (Application::Mysql, "1045", "access denied", false),
    (Application::Mysql, "1146", "no such table", false),
    (Application::Mysql, "1205", "lock wait timeout", false),
    (Application::Mysql, "1213", "deadlock", false),
    (Application::Redis, "OOM", "out of memory", false),
];

pub fn failing(scene: &Scene) -> Vec<Suspicion> {
    let verdicts = scene.verdicts.iter().filter(|it| !it.is_dns);
    let suspicions = verdicts.filter_map(|verdict| match verdict.fault {
        Fault::Errors => Some(errors(scene, verdict)),
        Fault::HiddenRefusals => Some(hidden_refusals(scene, verdict)),
        Fault::Slow | Fault::NoReply | Fault::Retries => None,
    });
    suspicions.collect()
}

pub fn slow(scene: &Scene) -> Vec<Suspicion> {
    let suspicion = |verdict: &Verdict| {
        let [caller, server] = names(scene, verdict);
        let times = format!(
            "about {}, where 95% used to take under {}",
            words::milliseconds(verdict.typical_ms),
            words::milliseconds(verdict.usual.unwrap_or_default())
        );
        let base = about(scene, verdict, Effect::Slow);
        Suspicion {
            message: format!("{server} is slow to answer {}. They take {times}.", asked(verdict, &caller)),
            plural: format!("clients get slow answers from {server}."),
            evidence: [format!("{} took {times}.", tally(verdict, &caller))]
                .into_iter()
                .chain(base.evidence.clone())
                .collect(),
            remedy: format!("Look at the load, the limits and the latest changes of {server}."),
            ..base
        }
    };
    scene.verdicts.iter().filter(|it| it.fault == Fault::Slow).map(suspicion).collect()
}

pub fn no_reply(scene: &Scene) -> Vec<Suspicion> {
    let suspicion = |verdict: &Verdict| {
        let ([caller, server], port) = (names(scene, verdict), verdict.call.port);
        let (effect, seen, remedy) = match (verdict.call.is_udp, verdict.retransmits) {
            (true, _) => (
                Effect::NoReply,
                "It sends over UDP, where it used to be answered.".to_owned(),
                "Check that the server runs, and look for a firewall rule or a NetworkPolicy on the way.",
            ),
            (false, 0) => (
                Effect::NoReply,
                "What it sends on its open connections arrives, so the server is stuck or waiting.".to_owned(),
                "Find what the server waits for. In a database, look for a lock and for the transaction that holds it.",
            ),
            (false, resent) => (
                Effect::Dropped,
                format!(
                    "It has sent packets again {resent} times on open connections, so they or the replies are being dropped."
                ),
                "Look for a new firewall rule or NetworkPolicy, a broken route, or a host that is down.",
            ),
        };
        let what = match verdict.span_ms {
            0 => "Some of its requests hang, while others are answered.".to_owned(),
            span_ms => format!("It has had nothing back for {}.", words::duration(span_ms)),
        };
        let waiting = Some(verdict.bad).filter(|it| *it > 1).map(|it| format!(" About {it} requests are waiting."));
        let base = about(scene, verdict, effect);
        let how = if effect == Effect::Dropped { " Packets are being dropped." } else { "" };
        Suspicion {
            severity: if verdict.is_faint { Severity::Warning } else { Severity::Error },
            message: format!("{caller} gets no reply from {server} on port {port}.{how}"),
            plural: format!("clients get no reply from {server} on port {port}.{how}"),
            evidence: [format!("{caller}: {what} {seen}{}", waiting.unwrap_or_default())]
                .into_iter()
                .chain(base.evidence.clone())
                .collect(),
            remedy: remedy.into(),
            ..base
        }
    };
    scene.verdicts.iter().filter(|it| it.fault == Fault::NoReply && !it.is_dns).map(suspicion).collect()
}

/// Connections that get through only when they are tried again.
pub fn retried(scene: &Scene) -> Vec<Suspicion> {
    let suspicion = |verdict: &Verdict| {
        let ([caller, server], port) = (names(scene, verdict), verdict.call.port);
        let reached: BTreeSet<_> = verdict.pairs.iter().map(|(_, server)| *server).collect();
        let replicas =
            scene.graph.counted_members(verdict.call.server.0).filter(|it| it.state.condition == Condition::Ok);
        let missed: BTreeSet<_> =
            replicas.filter_map(|it| it.place.pod.or(it.place.container)).filter(|id| !reached.contains(id)).collect();
        let mut evidence = vec![format!(
            "In the last {}, {caller} sent packets again {} times for {} new connections. It used to for {:.1}% of them.",
            words::duration(verdict.span_ms),
            verdict.bad,
            verdict.of,
            100.0 * verdict.usual.unwrap_or_default()
        )];
        let names = scene.names(missed.iter().copied());
        evidence.extend(
            (!missed.is_empty()).then(|| format!("None of them has lately reached these ready replicas: {names}.")),
        );
        let mut base = about(scene, &Verdict { pairs: Vec::new(), ..verdict.clone() }, Effect::Dropped);
        base.subjects.extend(&missed);
        base.mentions.extend(&missed);
        let how = format!("must retry to connect to {server} on port {port}. Packets are being dropped.");
        Suspicion {
            message: format!("{caller} {how}"),
            plural: format!("clients {how}"),
            evidence,
            remedy:
                "Look for a firewall rule, a NetworkPolicy or a broken route in front of one replica, or a lossy link."
                    .into(),
            ..base
        }
    };
    let overflows = |verdict: &Verdict| {
        alarms::overflows(scene, |node| node.place.ids().any(|id| id == verdict.call.server.0), verdict.call.port)
    };
    scene.verdicts.iter().filter(|it| it.fault == Fault::Retries && !overflows(it)).map(suspicion).collect()
}

/// Lookups that a resolver fails, or does not answer.
pub fn resolver_failing(scene: &Scene) -> Vec<Suspicion> {
    let mut verdicts: Vec<_> =
        scene.verdicts.iter().filter(|it| it.is_dns && matches!(it.fault, Fault::Errors | Fault::NoReply)).collect();
    // Where a call has both, its errors say more than its silence.
    verdicts.sort_by_key(|it| (it.call, it.is_faint, it.fault != Fault::Errors));
    verdicts.dedup_by_key(|it| it.call);
    let suspicion = |verdict: &Verdict| {
        let [caller, server] = names(scene, verdict);
        let is_silent = verdict.statuses.first().is_none_or(|(code, _)| code.is_empty());
        let (outcome, remedy) = if is_silent {
            ("get no answer from", "Check that the resolver runs, and that no NetworkPolicy or firewall drops port 53.")
        } else {
            ("fail at", "Read the resolver's log, and check the servers that it forwards to.")
        };
        let evidence = match verdict.fault {
            Fault::Errors => format!("{} failed: {}.", tally(verdict, &caller), statuses(verdict)),
            _ => format!("{caller} keeps asking, and has had nothing back."),
        };
        Suspicion {
            message: format!("The DNS lookups of {caller} {outcome} {server}."),
            plural: format!("clients' DNS lookups {outcome} {server}."),
            evidence: vec![evidence],
            remedy: remedy.into(),
            ..about(scene, verdict, if is_silent { Effect::Dropped } else { Effect::Failing })
        }
    };
    verdicts.into_iter().map(suspicion).collect()
}

fn errors(scene: &Scene, verdict: &Verdict) -> Suspicion {
    let [caller, server] = names(scene, verdict);
    let refusals = verdict.statuses.iter().find(|(code, count)| {
        meaning(verdict, code).is_some_and(|(_, is_full)| is_full) && *count >= verdict.bad / LEAST_REFUSALS_ONE_IN
    });
    let is_exhausted = refusals.is_some();
    let mut suspicion = about(scene, verdict, if is_exhausted { Effect::Exhausted } else { Effect::Failing });
    let before = match verdict.usual {
        Some(usual) => format!("Before, {:.1}% did.", 100.0 * usual),
        None => "There is no healthy past to compare with.".into(),
    };
    suspicion.evidence.insert(0, format!("{} failed: {}. {before}", tally(verdict, &caller), statuses(verdict)));
    let how = refusals.or(verdict.statuses.first()).map_or_else(String::new, |(code, _)| match &**code {
        "" => ": they get no answer".into(),
        code => format!(" with {}", status(verdict, code)),
    });
    let only = if verdict.operations.is_empty() { String::new() } else { format!(" for {}", operations(verdict)) };
    suspicion.message = format!("{server} fails {}{how}.", asked(verdict, &caller));
    suspicion.plural = format!("clients' requests{only} fail at {server}{how}.");
    suspicion.remedy = format!("Read the log of {server}. If it changed just before, roll that back.");
    if verdict.bad >= verdict.of.div_ceil(2) && !verdict.is_faint {
        suspicion.severity = Severity::Error;
    }
    if is_exhausted {
        let refuses = format!("{server} is out of connections, and refuses new ones{how}.");
        (suspicion.message, suspicion.plural) = (refuses.clone(), format!("clients are refused: {refuses}"));
        suspicion.role.iter_mut().for_each(|role| role.is_certain = true);
    }
    if is_exhausted || verdict.operations.iter().any(|it| it == LOGIN) {
        add_holders(scene, verdict, is_exhausted, &mut suspicion);
    }
    suspicion
}

fn hidden_refusals(scene: &Scene, verdict: &Verdict) -> Suspicion {
    let [caller, server] = names(scene, verdict);
    let seems = "It seems to refuse logins, and TLS hides why.";
    let mut suspicion = Suspicion {
        message: format!("{server} ends the new connections of {caller} at once. {seems}"),
        plural: format!("clients' new connections to {server} end at once. {seems}"),
        remedy: format!("Read the log of {server}. It may be out of connections, or the password may be wrong."),
        ..about(scene, verdict, Effect::Exhausted)
    };
    let evidence = format!(
        "{} of the {} connections that {caller} opened in {} ended within a login.",
        verdict.bad,
        verdict.of,
        words::duration(verdict.span_ms)
    );
    suspicion.evidence.insert(0, evidence);
    add_holders(scene, verdict, true, &mut suspicion);
    suspicion
}

/// Says who holds the server's connections. With `may_blame`, the message names one that holds most of them.
fn add_holders(scene: &Scene, verdict: &Verdict, may_blame: bool, suspicion: &mut Suspicion) {
    let (graph, mut open) = (scene.graph, BTreeMap::<NodeId, u64>::new());
    let servers: BTreeSet<_> = verdict.pairs.iter().map(|(_, server)| *server).collect();
    for (leg, (source, target), totals) in graph.links_in(servers.iter().copied()).flat_map(|it| graph.active_legs(it))
    {
        if leg.server.port == verdict.call.port && totals.open > 0 && target.lineage().any(|id| servers.contains(&id)) {
            let sum = open.entry(party(graph, source)).or_default();
            *sum = sum.saturating_add(totals.open);
        }
    }
    let all = open.values().copied().fold(0, u64::saturating_add);
    let mut holders = Vec::from_iter(open);
    holders.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
    holders.truncate(MOST_HOLDERS);
    let Some(&(first, most)) = holders.first() else { return };
    let held: Vec<_> = holders.iter().map(|(id, count)| format!("{} holds {count}", scene.name(*id))).collect();
    suspicion.evidence.push(format!("Of its {all} open connections, {}.", held.join(", ")));
    suspicion.mentions.extend(holders.iter().map(|(id, _)| *id));
    if may_blame && most > all / 2 && most >= 5 {
        let (holder, blame) = (scene.name(first), format!("holds {most} of its {all} connections"));
        [&mut suspicion.message, &mut suspicion.plural]
            .into_iter()
            .for_each(|it| *it += &format!(" {holder} {blame}."));
        suspicion.remedy =
            format!("See whether {holder} leaks connections. Restart it or cap its pool, or raise the server's limit.");
        suspicion.subjects.insert(1, first);
        suspicion.role.iter_mut().for_each(|role| role.callers.push(first));
    }
}

/// All of a suspicion but its words. The callers of one port of one server share a cause.
fn about(scene: &Scene, verdict: &Verdict, effect: Effect) -> Suspicion {
    let (caller, server) = (verdict.call.caller.0, verdict.call.server.0);
    let struck: BTreeSet<_> = verdict.pairs.iter().map(|(_, server)| *server).collect();
    let is_some = !struck.is_empty() && struck.len() < verdict.servers_called;
    let replicas = is_some.then(|| {
        let names = scene.names(struck.iter().copied());
        format!("It strikes {} of the {} replicas that are called: {names}.", struck.len(), verdict.servers_called)
    });
    let nodes: Vec<_> = [server].into_iter().chain(struck.iter().copied()).chain([caller]).collect();
    let role = Role {
        callers: vec![caller],
        calls: [(caller, server)].into_iter().chain(verdict.pairs.iter().copied()).collect(),
        hosts: struck.iter().filter_map(|id| scene.graph.node(*id)?.place.host).collect(),
        delay: verdict.delay,
        is_long: verdict.typical_ms >= 1000.0,
        ..Role::at(server, effect)
    };
    Suspicion {
        is_faint: verdict.is_faint,
        role: Some(role),
        mentions: nodes.iter().copied().filter(|id| scene.graph.node(*id).is_some()).collect(),
        subjects: nodes,
        evidence: replicas.into_iter().collect(),
        ..Suspicion::case(&verdict.origin, format!("{server} {} {}", verdict.call.port, verdict.call.is_udp), caller)
    }
}

fn names(scene: &Scene, verdict: &Verdict) -> [String; 2] {
    [verdict.call.caller, verdict.call.server].map(|id| scene.name(id.0))
}

fn operations(verdict: &Verdict) -> String {
    let names: Vec<_> = verdict.operations.iter().map(|name| format!("`{}`", words::shortened(name))).collect();
    words::some_of(names.iter(), 3)
}

/// As in "shop/web's requests for `GET /cart`".
fn asked(verdict: &Verdict, caller: &str) -> String {
    let which = if verdict.operations.is_empty() { String::new() } else { format!(" for {}", operations(verdict)) };
    format!("the requests of {caller}{which}")
}

fn tally(verdict: &Verdict, caller: &str) -> String {
    let (Verdict { bad, of, .. }, span) = (verdict, words::duration(verdict.span_ms));
    format!("In the last {span}, {bad} of {}", asked(verdict, caller).replacen("the", &format!("the {of}"), 1))
}

fn meaning(verdict: &Verdict, code: &str) -> Option<(&'static str, bool)> {
    MEANINGS.iter().find(|it| (Some(it.0), it.1) == (verdict.application, code)).map(|it| (it.2, it.3))
}

fn status(verdict: &Verdict, code: &str) -> String {
    match meaning(verdict, code) {
        Some((meaning, _)) => format!("{code} ({meaning})"),
        None if code.is_empty() => "no answer".into(),
        None => code.into(),
    }
}

fn statuses(verdict: &Verdict) -> String {
    let all: Vec<_> =
        verdict.statuses.iter().map(|(code, count)| format!("{count} with {}", status(verdict, code))).collect();
    words::some_of(all.iter(), MOST_STATUSES)
}
