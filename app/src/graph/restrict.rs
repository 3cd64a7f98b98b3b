//! A snapshot cut down to a scope, so that no view needs to know of limits.
//!
//! It holds the scope's own nodes whole; the hosts and images that they use, by name alone; and one nameless
//! node for whatever else they talk to.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use heddle_model::report::Flow;
use heddle_model::{Kind, NodeId};
use parking_lot::Mutex;

use super::{End, Fact, FactId, Link, Node, Place, Scope, Snapshot, State, Stored};
use crate::schema::{ProbeStatus, Status};

const ELSEWHERE: &str = "Outside your namespaces";

impl Snapshot {
    /// The work is in proportion to what the scope holds.
    pub fn restricted(&self, scope: &Scope) -> Self {
        if !scope.is_limited() {
            return self.clone();
        }
        let mut cut = Cut { whole: self, scope, part: Self::default() };
        let namespaces = self.nodes(Kind::Namespace).filter(|node| scope.holds(node)).map(|node| node.id);
        let mut own = self.with_descendants(namespaces);
        own.retain(|node| scope.holds(node));
        for node in &own {
            cut.part.set_node(node.id, Some(Arc::clone(node)));
            let attached = self.attached.range((node.id, 0)..=(node.id, FactId::MAX));
            cut.part.attached.extend(attached.map(|(key, fact)| (*key, fact.clone())));
        }
        own.iter().flat_map(|node| node.parents()).for_each(|parent| cut.name_only(parent, false));
        for flow in self.flows_at(own.iter().map(|node| node.id)) {
            let links = self.links_of(flow).iter().filter_map(|link| cut.link(link)).collect();
            cut.part.set_links(flow, links);
        }
        let mut part = cut.part;
        part.set_findings(crate::findings::restricted(&self.findings, self, scope));
        part.set_status(status(&self.status, &part));
        Self { version: self.version, stamps: self.stamps.clone(), at_ms: self.at_ms, stale: self.stale, ..part }
    }
}

/// The restricted forms of the latest snapshot, which the callers of one scope share.
#[derive(Default)]
pub struct Restrictions(Mutex<HashMap<Scope, Snapshot>>);

impl Restrictions {
    pub fn of(&self, latest: &Snapshot, scope: &Scope) -> Snapshot {
        let current = |part: &Snapshot| (part.version, part.at_ms) == (latest.version, latest.at_ms);
        if !scope.is_limited() {
            return latest.clone();
        }
        if let Some(part) = self.0.lock().get(scope).filter(|part| current(part)) {
            return part.clone();
        }
        let part = latest.restricted(scope);
        let mut parts = self.0.lock();
        parts.retain(|_, part| current(part));
        parts.insert(scope.clone(), part.clone());
        part
    }
}

struct Cut<'a> {
    whole: &'a Snapshot,
    scope: &'a Scope,
    part: Snapshot,
}

impl Cut<'_> {
    /// Adds a node that namespaces share, without its records, labels and figures.
    fn name_only(&mut self, id: NodeId, transient: bool) {
        let shared = matches!(id.kind(), Kind::Host | Kind::Image | Kind::Outside) && self.part.node(id).is_none();
        if let Some(node) = self.whole.node(id).filter(|_| shared) {
            let bare = Node::new(id, &node.name, node.place.clone(), node.state.clone());
            let (transient, unprobed) = (transient || node.transient, node.unprobed);
            self.part
                .set_node(id, Some(Arc::new(Node { transient, unprobed, ..bare.of_subkind(node.subkind.clone()) })));
        }
    }

    fn link(&mut self, link: &Link) -> Option<Link> {
        let (mut link, scope) = (link.clone(), self.scope);
        let mut foreign = false;
        for leg in &mut link.legs {
            let own = |end: &End| scope.holds_place(&end.place);
            leg.ends = leg.ends.take().filter(|(source, target)| own(source) || own(target));
            let Some((source, target)) = &mut leg.ends else { continue };
            for (end, inbound) in [(source, true), (target, false)] {
                if own(end) || end.id.kind() == Kind::Outside {
                    end.place.ids().chain([end.id]).for_each(|id| self.name_only(id, true));
                } else {
                    (*end, foreign) = (self.elsewhere(&end.place, inbound), true);
                }
            }
        }
        link.ends().next()?;
        foreign |= link.via.take_if(|via| self.part.node(via.service).is_none()).is_some();
        if foreign {
            link.flow = nameless(&link.flow);
        }
        // An edge's evidence names the hosts that saw it.
        let witnesses = [Some(&link.flow), link.hop.as_ref().map(|hop| &hop.translation)].into_iter().flatten();
        witnesses.filter_map(|fact| fact.origin.host).for_each(|host| self.name_only(host, true));
        Some(link)
    }

    fn elsewhere(&mut self, of: &Place, inbound: bool) -> End {
        let name = if inbound { format!("{ELSEWHERE} (inbound)") } else { ELSEWHERE.to_owned() };
        let id = NodeId::in_cluster(Kind::Outside, &of.cluster, &["elsewhere", &name]);
        let place = Arc::new(Place { cluster: of.cluster.clone(), simulated: of.simulated, ..Place::default() });
        if self.part.node(id).is_none() {
            let node = Node::new(id, name, place.clone(), State::ACTIVE).of_subkind("hidden");
            self.part.set_node(id, Some(Arc::new(Node { transient: true, ..node })));
        }
        End { id, place }
    }
}

/// The same flow with the same figures, less the name that was looked up, which may be another namespace's.
fn nameless(fact: &Fact) -> Fact {
    let Some(flow) = fact.record().as_flow().filter(|flow| !flow.name.is_empty()) else { return fact.clone() };
    let record = Flow { name: String::new(), ..flow.clone() }.into();
    Fact { origin: fact.origin.clone(), stored: Arc::new(Stored::new(record, Some(&fact.stored))) }
}

/// The probes that the part's nodes come from, and whether their sources work. Why one does not may name anything.
fn status(whole: &Status, part: &Snapshot) -> Status {
    let clusters: HashSet<_> = part.nodes(Kind::Namespace).map(|node| &*node.place.cluster).collect();
    let concerns = |probe: &&ProbeStatus| match probe.host {
        Some(host) => part.node(host.0).is_some_and(|host| !host.transient),
        None => probe.role == "cluster" && clusters.contains(&*probe.cluster),
    };
    let mut probes: Vec<_> = whole.probes.iter().filter(concerns).cloned().collect();
    for source in probes.iter_mut().flat_map(|probe| &mut probe.sources) {
        (source.detail, source.cause, source.remedy) = (None, None, None);
    }
    let simulated = part.nodes(Kind::Namespace).any(|node| node.place.simulated);
    Status { version: whole.version.clone(), simulated, probe_count: probes.len(), probes, ..Status::default() }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::example::{World, edge_lines, names};
    use crate::schema::{ViewName, ViewParams};
    use crate::views::{self, Request};

    fn view(graph: &Snapshot, name: ViewName) -> crate::schema::View {
        views::render(graph, &Request::parse(name, &ViewParams::default()).unwrap()).unwrap()
    }

    #[test]
    fn a_scope_keeps_all_of_its_own_and_folds_the_rest_into_one_nameless_node() {
        let (whole, scope) = (World::shop().graph(), Scope::of(["shop".to_owned()]));
        let part = whole.restricted(&scope);
        for node in Kind::ALL.into_iter().flat_map(|kind| whole.nodes(kind)).filter(|node| scope.holds(node)) {
            assert_eq!(part.node(node.id), Some(node));
        }
        let pods = view(&part, ViewName::Pods);
        assert_eq!(names(&pods), [ELSEWHERE, "api-1", "api-2", "db-0", "web-1"]);
        let mut expected = edge_lines(&view(&whole, ViewName::Pods));
        expected.iter_mut().for_each(|line| *line = line.replace("node-agent-node2", ELSEWHERE));
        expected.sort();
        assert_eq!(edge_lines(&pods), expected);
    }

    #[test]
    fn nothing_that_a_scope_shows_names_another_namespace() {
        let part = World::shop().graph().restricted(&Scope::of(["default/kube-system".to_owned()]));
        let nodes = Kind::ALL.into_iter().flat_map(|kind| part.nodes(kind));
        let shown = serde_json::to_string(&nodes.map(|node| views::node(&part, node.id)).collect::<Vec<_>>()).unwrap();
        assert!(shown.contains("node-agent-node2") && shown.contains(ELSEWHERE));
        assert_eq!(["shop", "web-", "wget", "api-", "db-"].into_iter().find(|name| shown.contains(name)), None);
    }

    #[test]
    fn a_namespace_of_another_cluster_is_not_held() {
        let part = World::shop().graph().restricted(&Scope::of(["other/shop".to_owned()]));
        assert_eq!(Kind::ALL.into_iter().flat_map(|kind| part.nodes(kind)).count(), 0);
    }
}
