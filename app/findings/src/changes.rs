//! What has lately changed in each workload, for an incident to point to.

use std::collections::{BTreeSet, VecDeque};

use foldhash::{HashMap, HashSet};
use heddle_graph::{Node, Snapshot};
use heddle_model::report::HIDDEN;
use heddle_model::{Kind, NodeId, Record};
use heddle_schema::{ChangeKind, Condition, Id, RecentChange, Time, words};

use super::Scene;
use super::calls::Call;

/// How long before a fault a change may have caused it. One that is noticed a little after it may have, too.
const BEFORE_MS: i64 = 600_000;
const AFTER_MS: i64 = 20_000;
const MOST_KEPT: usize = 20_000;
const MOST_ATTACHED: usize = 8;
/// An older container is no change: it has only just been reported.
const NEW_FOR_MS: i64 = 120_000;
/// The labels in which orchestrators keep a hash of all that they make a container from.
const HASH_LABELS: [&str; 3] = ["pod-template-hash", "controller-revision-hash", "com.docker.compose.config-hash"];

#[derive(Default)]
pub struct Changes {
    previous: Snapshot,
    profiles: HashMap<NodeId, Profile>,
    /// Oldest first.
    recent: VecDeque<RecentChange>,
}

/// What a workload is made of.
#[derive(Default)]
struct Profile {
    /// Each with its ID, since a tag may move.
    images: BTreeSet<(String, String)>,
    hashes: BTreeSet<String>,
    hosts: BTreeSet<NodeId>,
    /// An owner that is in no namespace may have pods in several.
    namespaces: BTreeSet<NodeId>,
    replicas: Option<usize>,
    newest_ms: i64,
    /// Since when nothing of it has run, as between a container's removal and its replacement.
    empty_since_ms: Option<i64>,
}

impl Changes {
    pub fn update(&mut self, scene: &Scene, new_calls: Vec<(Call, i64)>) {
        let (graph, now_ms) = (scene.graph, scene.now_ms);
        let namespace_of = |Id(id)| graph.node(id)?.place.namespace;
        let changed = graph.changed_since(&self.previous);
        let changed = changed.iter().filter(|id| matches!(id.kind(), Kind::Container | Kind::Workload));
        let workloads: HashSet<_> =
            changed.filter_map(|id| graph.node(*id).or(self.previous.node(*id))?.place.workload).collect();
        for workload in workloads {
            let mut profile = Profile::of(graph, workload);
            let Some(before) = self.profiles.get_mut(&workload) else {
                self.profiles.extend((!profile.images.is_empty()).then_some((workload, profile)));
                continue;
            };
            let found = profile.changes_from(before, scene, workload);
            let namespaces = profile.namespaces.union(&before.namespaces).copied().chain(namespace_of(Id(workload)));
            let nodes = Vec::from_iter([workload].into_iter().chain(BTreeSet::from_iter(namespaces)).map(Id));
            if profile.images.is_empty() {
                let since_ms = Some(before.empty_since_ms.unwrap_or(now_ms));
                profile = Profile {
                    replicas: profile.replicas.or(before.replicas),
                    empty_since_ms: since_ms,
                    ..std::mem::take(before)
                };
            }
            *before = profile;
            let change =
                |(kind, message)| RecentChange { kind, at: Time::from_ms(now_ms), nodes: nodes.clone(), message };
            self.recent.extend(found.into_iter().map(change));
        }
        self.recent.extend(new_calls.into_iter().map(|(Call { caller, server, port, .. }, at_ms)| {
            RecentChange {
                kind: ChangeKind::NewCaller,
                at: Time::from_ms(at_ms),
                nodes: [server, caller]
                    .into_iter()
                    .chain(
                        BTreeSet::from_iter([server, caller].into_iter().filter_map(namespace_of)).into_iter().map(Id),
                    )
                    .collect(),
                message: format!("{} began to call {} on port {port}.", scene.name(caller.0), scene.name(server.0)),
            }
        }));
        self.profiles.retain(|_, it| it.empty_since_ms.is_none_or(|since_ms| now_ms - since_ms < BEFORE_MS));
        while self.recent.len() > MOST_KEPT
            || self.recent.front().is_some_and(|it| now_ms - it.at.0.as_millisecond() > 2 * BEFORE_MS)
        {
            self.recent.pop_front();
        }
        self.previous = graph.with_nodes_alone();
    }

    /// Those at a place just before a time, and the new versions of its callers. The latest first.
    pub fn before(&self, since_ms: i64, place: Option<NodeId>, callers: &[NodeId]) -> Vec<RecentChange> {
        let concerns = |change: &&RecentChange| {
            let is_version = matches!(change.kind, ChangeKind::Image | ChangeKind::Configuration);
            (-AFTER_MS..=BEFORE_MS).contains(&(since_ms - change.at.0.as_millisecond()))
                && change.nodes.first().is_some_and(|Id(id)| Some(*id) == place || is_version && callers.contains(id))
        };
        self.recent.iter().rev().filter(concerns).take(MOST_ATTACHED).cloned().collect()
    }
}

impl Profile {
    fn of(graph: &Snapshot, workload: NodeId) -> Self {
        let (mut profile, mut running) = (Self::default(), 0);
        let members = graph.descendants_down_to([workload], Kind::Container);
        for node in
            members.iter().filter(|it| it.id.kind() == Kind::Container && it.state.condition != Condition::Stopped)
        {
            let Some((fact, container)) = node.facts.iter().find_map(|it| Some((it, it.record().as_container()?)))
            else {
                continue;
            };
            profile.images.insert((container.image.clone(), container.image_id.clone()));
            profile.hashes.extend(hash_of(node.place.pod.and_then(|pod| graph.node(pod)).unwrap_or(node)));
            profile.hosts.extend(node.place.host);
            profile.namespaces.extend(node.place.namespace);
            profile.newest_ms = profile.newest_ms.max(fact.origin.app_time(container.created_ms));
            running += usize::from(node.place.pod.is_none());
        }
        let facts = graph.node(workload).into_iter().flat_map(|it| &it.facts);
        let wanted = facts.map(|fact| fact.record()).find_map(Record::as_controller).and_then(|it| it.desired);
        Self { replicas: wanted.map(|it| it as usize).or(Some(running).filter(|it| *it > 0)), ..profile }
    }

    fn changes_from(&self, before: &Self, scene: &Scene, workload: NodeId) -> Vec<(ChangeKind, String)> {
        let (name, mut found) = (scene.name(workload), Vec::new());
        if let Some((was, is)) = before.replicas.zip(self.replicas).filter(|(was, is)| was != is) {
            found.push((ChangeKind::Replicas, format!("{name} went from {was} to {is} replicas.")));
        }
        if scene.now_ms.saturating_sub(self.newest_ms) > NEW_FOR_MS || self.newest_ms <= before.newest_ms {
            return found;
        }
        let images = |images: BTreeSet<&(String, String)>| {
            words::list(images.into_iter().map(|(name, _)| words::shortened(name)))
        };
        let [new_images, old_images] =
            [self.images.difference(&before.images).collect(), before.images.iter().collect()].map(images);
        let hashes = |hashes: Vec<&String>| words::list(hashes.into_iter().map(|hash| format!("{hash:.12}")));
        let [new_hashes, old_hashes] =
            [self.hashes.difference(&before.hashes).collect(), before.hashes.iter().collect()].map(hashes);
        // A new image makes a new hash too. A pod's containers start one by one, with no new hash.
        let is_new_version = !new_hashes.is_empty() || self.hashes.is_empty();
        if !new_images.is_empty() && is_new_version {
            let from = if new_images == old_images { "an earlier build".into() } else { old_images };
            found.push((ChangeKind::Image, format!("{name} began to run {new_images}, after {from}.")));
        } else if !new_hashes.is_empty() {
            let message = format!("{name} got a new configuration: its hash went from {old_hashes} to {new_hashes}.");
            found.push((ChangeKind::Configuration, message));
        }
        let hosts = scene.names(self.hosts.difference(&before.hosts).copied());
        found.extend((!hosts.is_empty()).then(|| (ChangeKind::Node, format!("{name} began to run on {hosts}."))));
        found
    }
}

fn hash_of(node: &Node) -> Option<String> {
    let of_static_pod = node.pod.as_ref().and_then(|pod| pod.config_hash.as_ref());
    let of_labels = || HASH_LABELS.iter().find_map(|key| node.labels().get(*key));
    let hash = of_static_pod.or_else(of_labels).filter(|hash| !hash.contains(HIDDEN))?;
    // A StatefulSet's begins with its name.
    hash.rsplit('-').next().map(String::from)
}
