//! Links lifted to the nodes of one view, and folded into its edges.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use heddle_model::{Kind, NodeId, Protocol};
use smallvec::{SmallVec, smallvec};

use crate::graph::{Counts, End, Leg, Link};
use crate::schema::{Edge, EdgeState, Evidence, Id, ViewName};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct EdgeKey {
    pub source: NodeId,
    pub target: NodeId,
    /// Absent on the edge of a folded group, which stands for every protocol and port.
    pub port: Option<(Protocol, u32)>,
}

impl EdgeKey {
    pub fn id(&self) -> String {
        match self.port {
            Some((protocol, port)) => format!("{}~{}~{}~{port}", self.source, self.target, protocol.as_str()),
            None => format!("{}~{}", self.source, self.target),
        }
    }

    /// Each edge of a view that one leg counts towards. Traffic inside a node makes none.
    pub fn all_of(
        view: ViewName,
        link: &Link,
        leg: &Leg,
        (source, target): &(End, End),
    ) -> SmallVec<[(Self, Evidence); 1]> {
        let (sources, mut targets) = (lift(view, source), lift(view, target));
        if let Some(via) = link.via.as_ref().filter(|via| targets.contains(&via.service)) {
            targets = smallvec![via.service];
        }
        // A pod behind several Services does not say on whose behalf it calls.
        let evidence = if sources.len() * targets.len() > 1 { Evidence::Ambiguous } else { leg.evidence };
        let port = Some((link.protocol, leg.server.port));
        let pairs = sources.iter().flat_map(|&source| targets.iter().map(move |&target| Self { source, target, port }));
        let inside = view == ViewName::Services
            && source.place.workload.is_some()
            && source.place.workload == target.place.workload;
        pairs.filter(|key| key.source != key.target && !inside).map(|key| (key, evidence)).collect()
    }
}

/// The node that stands for an end in a view: one of the view's kind, or else the nearest that is known.
fn lift(view: ViewName, end: &End) -> SmallVec<[NodeId; 1]> {
    let place = &end.place;
    if view == ViewName::Services && !place.services.is_empty() {
        return place.services.iter().copied().collect();
    }
    let nearest = match view {
        ViewName::Processes => Some(end.id),
        ViewName::Containers => place.container.or(place.pod),
        ViewName::Images => place.image.or(place.container).or(place.pod),
        ViewName::Pods => place.pod.or(place.container),
        ViewName::Workloads | ViewName::Services => place.workload.or(place.container),
        ViewName::Namespaces => place.namespace,
        ViewName::Hosts => None,
    };
    smallvec![nearest.or(place.host).unwrap_or(end.id)]
}

#[derive(Clone)]
pub struct Tally {
    pub counts: Counts,
    /// The best: one sure sighting proves an edge.
    evidence: Evidence,
    stale: bool,
    protocol: Option<Protocol>,
    port: Option<u32>,
    /// Of several Services, the first by name.
    via: Option<Arc<str>>,
}

impl Tally {
    fn add(&mut self, other: Self) {
        self.counts.add(&other.counts);
        self.evidence = self.evidence.min(other.evidence);
        self.stale &= other.stale;
        self.protocol = self.protocol.filter(|protocol| other.protocol == Some(*protocol));
        self.port = self.port.filter(|port| other.port == Some(*port));
        self.via = self.via.take().into_iter().chain(other.via).min();
    }

    pub fn state(&self) -> EdgeState {
        match (self.counts.failed(), self.counts.connections().max(self.counts.open)) {
            (0, _) => EdgeState::Ok,
            (_, 0) => EdgeState::Failing,
            _ => EdgeState::Degraded,
        }
    }

    pub fn describe(&self, key: &EdgeKey) -> Edge {
        Edge {
            id: key.id(),
            source: Id(key.source),
            target: Id(key.target),
            protocol: self.protocol.map_or("mixed", Protocol::as_str).to_owned(),
            port: self.port,
            via: self.via.as_deref().filter(|_| self.port.is_some()).map(str::to_owned),
            connections: self.counts.connections(),
            evidence: self.evidence,
            state: self.state(),
            stale: self.stale,
            metrics: self.counts.metrics(),
        }
    }
}

#[derive(Default)]
pub struct Edges(HashMap<EdgeKey, Tally>);

impl Edges {
    pub fn of<'a>(view: ViewName, links: impl Iterator<Item = &'a Link>) -> Self {
        let mut edges = Self::default();
        for link in links {
            for (leg, ends, counts) in link.active_legs() {
                for (key, evidence) in EdgeKey::all_of(view, link, leg, ends) {
                    let port = Some(leg.server.port).filter(|port| *port != 0);
                    let via = link.via.as_ref().map(|via| via.name.clone());
                    let (stale, protocol) = (link.flow.origin.stale, Some(link.protocol));
                    edges.add(key, Tally { counts, evidence, stale, protocol, port, via });
                }
            }
        }
        edges
    }

    pub fn iter(&self) -> impl Iterator<Item = (&EdgeKey, &Tally)> {
        self.0.iter()
    }

    pub fn retain(&mut self, keep: impl Fn(&EdgeKey) -> bool) {
        self.0.retain(|key, _| keep(key));
    }

    pub fn ends(&self) -> HashSet<NodeId> {
        self.0.keys().flat_map(|key| [key.source, key.target]).collect()
    }

    /// Moves each end that is in a folded group to the group.
    pub fn fold(self, groups: &HashMap<NodeId, NodeId>) -> Self {
        let mut folded = Self::default();
        for (key, tally) in self.0 {
            if let Some(key) = fold_key(key, groups) {
                folded.add(key, tally);
            }
        }
        folded
    }

    pub fn describe(&self) -> Vec<Edge> {
        let mut edges: Vec<_> = self.0.iter().collect();
        edges.sort_unstable_by_key(|(key, _)| **key);
        edges.into_iter().map(|(key, tally)| tally.describe(key)).collect()
    }

    fn add(&mut self, key: EdgeKey, tally: Tally) {
        match self.0.entry(key) {
            std::collections::hash_map::Entry::Occupied(known) => known.into_mut().add(tally),
            std::collections::hash_map::Entry::Vacant(new) => drop(new.insert(tally)),
        }
    }
}

/// `None` for an edge inside one group.
pub fn fold_key(key: EdgeKey, groups: &HashMap<NodeId, NodeId>) -> Option<EdgeKey> {
    let [source, target] = [key.source, key.target].map(|end| groups.get(&end).copied().unwrap_or(end));
    let port = key.port.filter(|_| source.kind() != Kind::Group && target.kind() != Kind::Group);
    (source != target).then_some(EdgeKey { source, target, port })
}
