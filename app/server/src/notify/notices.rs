//! Opens a notice for what has begun on the map, and closes that of what has ended.

use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};
use heddle_findings::{NEW_EDGE, any_matches};
use heddle_graph::{Node, Snapshot};
use heddle_model::NodeId;
use heddle_schema::{Certainty, Finding, Id, Incident, Severity, Time};
use serde_json::json;

use super::edges::{self, Edge};
use super::ledger::{Content, Delivered, Ledger, Notice, Topic};
use super::{Notifier, Receiver};

/// Something must stand this long before it is told, so that its message has its deepest cause and history holds it.
const SETTLING_MS: i64 = 10_000;
/// It must be gone this long before it has ended, so that a flicker makes no second message.
const GONE_MS: i64 = 15_000;
/// An app that has just taken over may not have found everything again.
const FIRST_LOOK_MS: i64 = 60_000;
const EDGES_EVERY_MS: i64 = 5000;
/// An edge that stays is new for this long.
const NEW_FOR_MS: i64 = 3_600_000;
/// More new edges at once are one message.
const MOST_NEW_EDGES: usize = 20;
/// An ended notice that cannot be delivered is given up after this long, or to make room.
const GIVEN_UP_AFTER_MS: i64 = 86_400_000;
const MOST_NOTICES: usize = 500;
const MOST_SYMPTOMS: usize = 10;
const MOST_HOSTS: usize = 20;

pub struct Reporter {
    started_ms: i64,
    /// By subject: since when it has stood without a notice, and since when that of an open notice has been gone.
    standing_ms: HashMap<String, i64>,
    gone_ms: HashMap<String, i64>,
    edges_ms: i64,
    /// The subjects of the edges that were on the map then.
    edges: HashSet<String>,
}

/// Something on the map that may deserve a notice.
struct Subject {
    id: String,
    topic: Topic,
    cluster: String,
    began: Time,
    content: Content,
    /// The IDs of its findings, and the nodes that a receiver's query is tried on.
    findings: Vec<String>,
    nodes: Vec<NodeId>,
    /// The page that shows it, as a query string.
    page: String,
}

impl Reporter {
    pub fn new(now_ms: i64) -> Self {
        let (standing_ms, gone_ms, edges) = Default::default();
        Self { started_ms: now_ms, standing_ms, gone_ms, edges_ms: 0, edges }
    }

    pub fn update(&mut self, notifier: &Notifier, graph: &Snapshot, ledger: &mut Ledger, now_ms: i64) {
        let recollection = notifier.mailbox.recollection();
        if recollection != ledger.recollection {
            (ledger.recollection, ledger.has_changed) = (recollection, true);
        }
        let keys: Vec<_> = notifier.receivers.iter().map(Receiver::key).collect();
        let before = ledger.notices.len();
        ledger.notices.retain(|notice| {
            let is_owed = || keys.iter().any(|key| notice.told.get(key).is_some_and(|told| *told < Delivered::Ended));
            is_owed() && notice.ended.is_none_or(|ended| now_ms - ended.0.as_millisecond() < GIVEN_UP_AFTER_MS)
        });
        ledger.has_changed |= ledger.notices.len() != before;
        if keys.is_empty() || graph.stale {
            return;
        }
        let incidents =
            heddle_findings::incidents(graph, None, None).incidents.into_iter().map(|it| of_incident(it, graph));
        let findings = heddle_findings::unattached(graph.findings_shared()).map(|it| of_finding(it, graph));
        let subjects: Vec<_> = incidents.chain(findings).collect();
        let present: HashSet<_> = subjects.iter().map(|it| it.id.clone()).collect();
        self.standing_ms.retain(|id, _| present.contains(id));
        for subject in subjects {
            let open = || ledger.notices.iter().enumerate().filter(|(_, it)| it.ended.is_none());
            // An incident whose cause has turned out to lie deeper is still the one that was told.
            let is_outgrown = |it: &Notice| {
                it.topic == Topic::Incident
                    && !present.contains(&it.subject)
                    && subject.findings.contains(&it.content.cause)
            };
            let own =
                open().find(|(_, it)| it.subject == subject.id).or_else(|| open().find(|(_, it)| is_outgrown(it)));
            let own = own.map(|(index, _)| index);
            if own.is_some() || now_ms - *self.standing_ms.entry(subject.id.clone()).or_insert(now_ms) >= SETTLING_MS {
                note(notifier, graph, ledger, own, subject, now_ms);
            }
        }
        if notifier.receivers.iter().any(wants_edges) && now_ms - self.edges_ms >= EDGES_EVERY_MS {
            self.note_edges(notifier, graph, ledger, now_ms);
        }
        self.close(graph, ledger, &present, now_ms);
    }

    fn note_edges(&mut self, notifier: &Notifier, graph: &Snapshot, ledger: &mut Ledger, now_ms: i64) {
        let all = edges::on_the_map(graph);
        let (mut new, has_learned) = ledger.edges.learn(&all, now_ms);
        new.retain(|edge| !notifier.mutes.iter().any(|mute| mute.covers_new_edge(edge.ends.map(|it| it.id), graph)));
        let groups: Vec<_> = new.chunks(if new.len() > MOST_NEW_EDGES { new.len() } else { 1 }).collect();
        for group in groups {
            note(notifier, graph, ledger, None, of_edges(group, now_ms), now_ms);
        }
        ledger.has_changed |= has_learned;
        let told = ledger.notices.iter().filter(|it| it.topic == Topic::Edge).map(|it| &it.subject);
        let key = |subject: &str| u64::from_str_radix(subject.rsplit('-').next()?, 16).ok();
        self.edges = told.filter(|it| key(it).is_some_and(|key| all.contains_key(&key))).cloned().collect();
        self.edges_ms = now_ms;
    }

    /// Silence is not health: nothing ends while the app, or a probe that showed it, cannot see.
    fn close(&mut self, graph: &Snapshot, ledger: &mut Ledger, present: &HashSet<String>, now_ms: i64) {
        let list = graph.findings_shared();
        let can_tell = list.doubts.is_empty() && now_ms - self.started_ms >= FIRST_LOOK_MS;
        let silent: HashSet<_> = graph.roster().silent().filter_map(|it| Some(it.host.as_ref()?.id)).collect();
        let before = std::mem::take(&mut self.gone_ms);
        for notice in ledger.notices.iter_mut().filter(|it| it.ended.is_none()) {
            let goes_on = present.contains(&notice.subject)
                || list.findings.iter().any(|it| it.id == notice.content.cause)
                || self.edges.contains(&notice.subject) && now_ms - notice.began.0.as_millisecond() < NEW_FOR_MS
                || notice.content.hosts.iter().any(|host| silent.contains(host));
            if !goes_on {
                let gone_ms =
                    *self.gone_ms.entry(notice.id.clone()).or_insert(before.get(&notice.id).copied().unwrap_or(now_ms));
                if can_tell && now_ms - gone_ms >= GONE_MS {
                    (notice.ended, ledger.has_changed) = (Some(Time::from_ms(gone_ms)), true);
                }
            }
        }
    }
}

fn wants_edges(receiver: &Receiver) -> bool {
    receiver.wants_edges && receiver.severity < Severity::Error
}

/// Brings the notice at a place up to date, or opens one if any receiver wants it.
fn note(
    notifier: &Notifier,
    graph: &Snapshot,
    ledger: &mut Ledger,
    place: Option<usize>,
    subject: Subject,
    now_ms: i64,
) {
    let known = place.map(|place| &ledger.notices[place].told);
    let wants = |receiver: &&Receiver| {
        let is_wanted = if subject.topic == Topic::Edge {
            wants_edges(receiver)
        } else {
            subject.content.severity >= receiver.severity
        };
        is_wanted
            && !known.is_some_and(|told| told.contains_key(&receiver.key()))
            && any_matches(&receiver.query, subject.nodes.iter().copied(), graph)
    };
    let more: Vec<_> = notifier.receivers.iter().filter(wants).map(|it| (it.key(), Delivered::Nothing)).collect();
    let Subject { id, topic, cluster, began, content, page, .. } = subject;
    let moment = if notifier.keeps_history { format!("&at={:.0}", Time::from_ms(now_ms).0) } else { String::new() };
    let in_cluster = url::form_urlencoded::byte_serialize(cluster.as_bytes()).collect::<String>();
    let link = format!("{}/?{page}&cluster={in_cluster}{moment}", notifier.url);
    if let Some(notice) = place.map(|place| &mut ledger.notices[place]) {
        if !more.is_empty()
            || (&notice.subject, &notice.content.cause, notice.content.severity)
                != (&id, &content.cause, content.severity)
        {
            (notice.subject, notice.content, notice.link, ledger.has_changed) = (id, content, link, true);
            notice.told.extend(more);
        }
    } else if !more.is_empty() && make_room(ledger, topic) {
        ledger.has_changed = true;
        ledger.notices.push(Notice {
            id: format!("{id}-{}", now_ms / 1000),
            topic,
            subject: id,
            first_severity: content.severity,
            cluster,
            began,
            ended: None,
            link,
            content,
            told: more.into_iter().collect(),
        });
    }
}

/// In a full ledger, an incident or a finding takes the place of the oldest that has ended, or of an edge.
fn make_room(ledger: &mut Ledger, topic: Topic) -> bool {
    let notices = &mut ledger.notices;
    if notices.len() >= MOST_NOTICES && topic != Topic::Edge {
        let oldest = notices
            .iter()
            .position(|it| it.ended.is_some())
            .or_else(|| notices.iter().position(|it| it.topic == Topic::Edge));
        oldest.inspect(|place| {
            tracing::warn!("giving up the notification {}, for want of room", notices.remove(*place).id)
        });
    }
    notices.len() < MOST_NOTICES
}

fn content_of(finding: &Finding, nodes: &[NodeId], graph: &Snapshot) -> Content {
    let hosts: BTreeSet<_> = nodes.iter().filter_map(|id| graph.node(*id)?.place.host).map(Id).collect();
    Content {
        severity: finding.severity,
        cause: finding.id.clone(),
        kind: finding.kind.clone(),
        summary: finding.message.clone(),
        lines: finding.evidence.iter().cloned().chain([format!("What to do: {}", finding.remedy)]).collect(),
        detail: json!(finding),
        hosts: hosts.into_iter().take(MOST_HOSTS).collect(),
    }
}

fn of_finding(finding: &Finding, graph: &Snapshot) -> Subject {
    let nodes: Vec<_> = finding.nodes.iter().map(|id| id.0).collect();
    Subject {
        id: finding.id.clone(),
        topic: Topic::Finding,
        cluster: finding.cluster.clone(),
        began: finding.since,
        content: content_of(finding, &nodes, graph),
        findings: Vec::new(),
        nodes,
        page: "page=findings".into(),
    }
}

fn of_incident(mut incident: Incident, graph: &Snapshot) -> Subject {
    let all = || [&incident.cause].into_iter().chain(incident.symptoms.iter().map(|it| &it.finding));
    let ends = incident.path.iter().flat_map(|call| [call.source, call.target]);
    let nodes: Vec<_> = all().flat_map(|it| it.nodes.iter().copied()).chain(ends).map(|id| id.0).collect();
    let findings = all().map(|it| it.id.clone()).collect();
    incident.symptoms_omitted += incident.symptoms.len().saturating_sub(MOST_SYMPTOMS);
    incident.symptoms.truncate(MOST_SYMPTOMS);
    incident.path.clear();

    let mut content = content_of(&incident.cause, &nodes, graph);
    let doubt = (incident.certainty != Certainty::Certain).then(|| incident.explanation.clone());
    let others = incident.other_causes.iter().map(|it| format!("Other cause: {}", it.message));
    let changes = incident.changes.iter().map(|it| format!("Changed at {:.0}: {}", it.at.0, it.message));
    let symptoms = incident.symptoms.iter().map(|it| format!("Symptom: {}", it.finding.message));
    let rest = (incident.symptoms_omitted > 0).then(|| format!("And {} more symptoms.", incident.symptoms_omitted));
    content.lines.extend(doubt.into_iter().chain(others).chain(changes).chain(symptoms).chain(rest));
    Subject {
        page: format!("page=incidents&incident={}", incident.id),
        content: Content { severity: incident.severity, detail: json!(incident), ..content },
        id: incident.id,
        topic: Topic::Incident,
        cluster: incident.cluster,
        began: incident.since,
        findings,
        nodes,
    }
}

/// There must be at least one. Several go by the first.
fn of_edges(edges: &[&Edge], now_ms: i64) -> Subject {
    let name =
        |node: &Node| node.place.namespace_name.as_ref().map_or(node.name.clone(), |it| format!("{it}/{}", node.name));
    let line = |Edge { ends: [source, target], protocol, port, .. }: &Edge| {
        format!("{} calls {} on {} port {port}.", name(source), name(target), protocol.as_str())
    };
    let detail = |Edge { ends: [source, target], protocol, port, .. }: &Edge| {
        let (source_name, target_name, protocol) = (name(source), name(target), protocol.as_str());
        json!({"source": Id(source.id), "source_name": source_name, "target": Id(target.id), "target_name": target_name, "protocol": protocol, "port": port})
    };
    let (first, listed) = (edges[0], &edges[..edges.len().min(10 * MOST_NEW_EDGES)]);
    let (summary, lines) = match edges {
        [_] => (format!("New edge: {}", line(first)), Vec::new()),
        _ => (format!("{} new edges between workloads.", edges.len()), listed.iter().map(|it| line(it)).collect()),
    };
    let detail = listed.iter().map(|it| detail(it)).collect();
    Subject {
        id: format!("{NEW_EDGE}-{:012x}", first.key),
        topic: Topic::Edge,
        cluster: first.ends[0].place.cluster.to_string(),
        began: Time::from_ms(now_ms),
        content: Content { kind: NEW_EDGE.into(), summary, lines, detail, ..Content::default() },
        findings: Vec::new(),
        nodes: edges.iter().flat_map(|edge| edge.ends.map(|it| it.id)).collect(),
        page: format!("view=workloads&focus={}", first.ends[0].id),
    }
}
