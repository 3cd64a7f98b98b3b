//! What would be lost, and what only weakened, if a node went.
//!
//! A dependency is a call that the map shows, other than a health check or a scrape of metrics. Whether the caller
//! could do without it is not known.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use foldhash::{HashMap, HashSet};
use heddle_graph::{End, Leg, Link, Node, Operations, Place, Snapshot, Totals, Via};
use heddle_model::report::WINDOW_MS;
use heddle_model::{Kind, NodeId};
use heddle_schema::{Affected, Condition, Id, Impact, Purpose};

use super::{Error, describe};

/// Of each list.
const MOST_LISTED: usize = 500;

/// How something is affected, and by which dependency.
type Harm = (NodeId, Option<NodeId>, String);

pub fn impact(graph: &Snapshot, id: NodeId) -> Result<Impact, Error> {
    let node = graph.node(id).ok_or_else(|| Error::no_node(id))?;
    if !matches!(id.kind(), Kind::Host | Kind::Workload | Kind::Pod | Kind::Container) {
        let detail =
            format!("impact is for a host, a workload, a pod or a container, and not for a {}", id.kind().as_str());
        return Err(Error::Invalid { detail, span: None });
    }
    let mut study = Study { graph, gone: node, lost: Vec::new(), weakened: Vec::new(), is_lost: HashSet::default() };
    study.count_replicas();
    study.find_pinned_callers();
    study.follow_callers();

    let Study { lost, mut weakened, mut is_lost, .. } = study;
    weakened.retain(|(party, ..)| is_lost.insert(*party));
    let omitted = [&lost, &weakened].map(|all| all.len().saturating_sub(MOST_LISTED)).iter().sum();
    let [lost, weakened] = [lost, weakened].map(|all| {
        let affected = |(party, dependency, reason): Harm| {
            Some(Affected { node: describe(graph, graph.node(party)?), dependency: dependency.map(Id), reason })
        };
        all.into_iter().take(MOST_LISTED).filter_map(affected).collect()
    });
    Ok(Impact { node: describe(graph, node), lost, weakened, omitted, gaps: graph.gaps(Some(&node.place.cluster)) })
}

struct Study<'a> {
    graph: &'a Snapshot,
    gone: &'a Node,
    lost: Vec<Harm>,
    weakened: Vec<Harm>,
    is_lost: HashSet<NodeId>,
}

impl Study<'_> {
    /// A pod is no use without any one of its containers.
    fn goes(&self, place: &Place) -> bool {
        let whole = self.gone.place.pod.unwrap_or(self.gone.id);
        place.ids().any(|id| id == whole)
    }

    fn lose(&mut self, harm: Harm) {
        if self.is_lost.insert(harm.0) {
            self.lost.push(harm);
        }
    }

    fn name(&self, id: NodeId) -> String {
        let Some(node) = self.graph.node(id) else { return String::new() };
        heddle_schema::words::title(node.place.namespace_name.as_deref(), &node.name)
    }

    /// The members that are ready, and how many of them would go. A unit's processes are one replica.
    fn replicas(&self, id: NodeId) -> (usize, usize) {
        let ready = self.graph.counted_members(id).filter(|it| it.state.condition == Condition::Ok);
        let replicas: BTreeMap<_, _> =
            ready.map(|it| (it.place.pod.or(it.place.container), self.goes(&it.place))).collect();
        (replicas.len(), replicas.values().filter(|goes| **goes).count())
    }

    fn count_replicas(&mut self) {
        let inside = self.graph.descendants_down_to([self.gone.id], Kind::Pod);
        let running = inside.iter().filter(|it| it.state.condition != Condition::Stopped && !it.transient);
        let parties: BTreeSet<_> = running.map(|it| it.place.lasting(it.id)).map(|id| (self.name(id), id)).collect();
        for (_, id) in parties {
            match self.replicas(id) {
                _ if id == self.gone.id => drop(self.is_lost.insert(id)),
                _ if id.kind() == Kind::Container => self.lose((id, None, "It runs only there.".into())),
                (0, _) => self.lose((id, None, "It has no ready replica even now.".into())),
                (_, 0) => {}
                (1, _) => self.lose((id, None, "Its only ready replica would go.".into())),
                (all, going) if all == going => self.lose((id, None, format!("All {all} ready replicas would go."))),
                (all, going) => self.weakened.push((id, None, format!("{going} of {all} ready replicas would go."))),
            }
        }
        if matches!(self.gone.id.kind(), Kind::Host | Kind::Workload) {
            self.is_lost.insert(self.gone.id);
        }
    }

    /// Of what is only weakened, a caller may still depend on the very replicas that go: it dials them by their own
    /// addresses, or through a Service that has no others.
    fn find_pinned_callers(&mut self) {
        for target in Vec::from_iter(self.weakened.iter().map(|(id, ..)| *id)) {
            let mut callers: BTreeMap<NodeId, [bool; 2]> = BTreeMap::new();
            for link in self.graph.links_in([target]) {
                for (leg, (source, server), _) in self.graph.active_legs(link) {
                    let caller = source.place.lasting(source.id);
                    let counts = self.is_needed(link, leg) && caller != target && !self.goes(&source.place);
                    if counts && server.place.lasting(server.id) == target {
                        let has_others = !self.goes(&server.place) || self.has_other_backends(link.via.as_deref());
                        let [is_touched, survives] = callers.entry(caller).or_default();
                        *is_touched |= self.goes(&server.place) || link.via.is_some();
                        *survives |= has_others;
                    }
                }
            }
            for (caller, [_, survives]) in callers.into_iter().filter(|(_, [is_touched, _])| *is_touched) {
                let name = self.name(target);
                if survives {
                    self.weakened.push((
                        caller,
                        Some(target),
                        format!("It calls {name}, which would have fewer replicas."),
                    ));
                } else {
                    self.lose((caller, Some(target), format!("It calls only the replicas of {name} that would go.")));
                }
            }
        }
    }

    fn is_needed(&self, link: &Link, leg: &Leg) -> bool {
        let is_scrape = || {
            let mut operations = Operations::default();
            self.graph.add_operations(link, leg, &mut operations);
            let mut names = operations.rows().iter().map(|it| &it.name).peekable();
            names.peek().is_some() && names.all(|name| name.starts_with(b"GET /") && name.ends_with(b"/metrics"))
        };
        let requests = self.graph.traffic(&link.flow).totals().counts.requests;
        leg.purpose != Some(Purpose::HealthCheck) && !(may_be_scrapes(self.graph, requests, 1) && is_scrape())
    }

    /// Those whose every call that reached it is a scrape.
    fn scrapers(&self, target: NodeId) -> HashSet<NodeId> {
        let mut needs = HashMap::<_, bool>::default();
        for link in self.graph.links_in([target]) {
            for (leg, (source, server), _) in self.graph.active_legs(link) {
                if server.place.lasting(server.id) == target {
                    let needs = needs.entry(source.place.lasting(source.id)).or_default();
                    *needs = *needs || self.is_needed(link, leg);
                }
            }
        }
        needs.into_iter().filter_map(|(caller, needs)| (!needs).then_some(caller)).collect()
    }

    fn has_other_backends(&self, via: Option<&Via>) -> bool {
        let mut backends = via.into_iter().flat_map(|via| self.graph.counted_members(via.service));
        backends.any(|it| {
            it.state.condition == Condition::Ok
                && !self.goes(&it.place)
                && !self.is_lost.contains(&it.place.lasting(it.id))
        })
    }

    fn follow_callers(&mut self) {
        let mut callers: HashMap<NodeId, BTreeMap<NodeId, Vec<Option<&Via>>>> = HashMap::default();
        let graph = self.graph;
        let (mut perhaps_scraped, mut unserved) = (HashSet::default(), HashSet::default());
        let mut note = |(source, target): &(End, End), via, purpose, totals: &Totals| {
            if may_be_scrapes(graph, totals.counts.requests, totals.connections()) {
                perhaps_scraped.insert(target.place.lasting(target.id));
            }
            // A call that found no backend ends at its Service, and is meant for the pods behind that.
            let unready = (target.id.kind() == Kind::Service).then(|| graph.counted_members(target.id));
            let servers = unready.into_iter().flatten().map(|it| it.place.lasting(it.id));
            for server in
                servers.chain([target.place.lasting(target.id)]).filter(|_| purpose != Some(Purpose::HealthCheck))
            {
                let caller = source.place.lasting(source.id);
                callers.entry(server).or_default().entry(caller).or_default().push(via);
                unserved.extend((target.id.kind() == Kind::Service).then_some((caller, server)));
            }
        };
        match graph.rollups() {
            Some(routes) => {
                routes.for_each(|(route, sum, _)| note(&route.ends, route.via.as_deref(), route.purpose, sum))
            }
            None => graph.links().for_each(|link| {
                graph.active_legs(link).for_each(|(leg, ends, sum)| note(ends, link.via.as_deref(), leg.purpose, &sum));
            }),
        }
        let own = Some(self.gone.id).filter(|id| self.is_lost.contains(id));
        let mut waiting: VecDeque<_> = own.into_iter().chain(self.lost.iter().map(|(id, ..)| *id)).collect();
        while let Some(target) = waiting.pop_front() {
            let scrapers = if perhaps_scraped.contains(&target) { self.scrapers(target) } else { HashSet::default() };
            let depends = |caller: NodeId| !scrapers.contains(&caller) || unserved.contains(&(caller, target));
            for (caller, ways) in callers.remove(&target).into_iter().flatten().filter(|it| depends(it.0)) {
                let name = self.name(target);
                if ways.into_iter().all(|via| self.has_other_backends(via)) {
                    self.weakened.push((
                        caller,
                        Some(target),
                        format!("It calls {name} through a Service that has other backends."),
                    ));
                } else if !self.is_lost.contains(&caller) {
                    self.lose((caller, Some(target), format!("It calls {name}.")));
                    // One program of a host has lost a dependency, which says nothing of those who call another.
                    waiting.extend(Some(caller).filter(|it| !matches!(it.kind(), Kind::Host | Kind::Outside)));
                }
            }
        }
    }
}

/// Spares a look at the operations of busy calls. Nothing scrapes more than once a second.
fn may_be_scrapes(graph: &Snapshot, requests: u64, connections: u64) -> bool {
    let is_window = graph.past.as_ref().is_some_and(|past| past.since.is_some());
    requests > 0 && (is_window || requests / connections.max(1) <= 2 * WINDOW_MS as u64 / 1000)
}

#[cfg(test)]
mod tests {
    use heddle_example::{World, call, exited, http, slice, traffic};
    use heddle_schema::ViewName::{self, *};

    /// The names of what is lost, and of what is weakened.
    fn without(view: ViewName, name: &str) -> [String; 2] {
        without_in(World::shop(), view, name)
    }

    fn without_in(mut world: World, view: ViewName, name: &str) -> [String; 2] {
        let id = world.node(view, name).id.0;
        let impact = super::impact(&world.graph(), id).unwrap();
        [impact.lost, impact.weakened].map(|all| Vec::from_iter(all.into_iter().map(|it| it.node.name)).join(" "))
    }

    #[test]
    fn the_last_replica_takes_its_callers_and_theirs_with_it() {
        assert_eq!(without(Pods, "db-0"), ["db api web", ""]);
        assert_eq!(without(Workloads, "api"), ["web", ""]);
    }

    #[test]
    fn a_scraper_does_not_depend_on_what_it_scrapes() {
        for (operation, lost) in [("GET /metrics", "db api web"), ("GET /orders", "db api node1 web")] {
            let world = World::shop();
            let flow = call(0, exited("prometheus", ""), "10.0.0.1", "10.1.2.30:9187");
            world.put_traffic("node1", flow, &http(&[(operation, "", 1, 4)]));
            let [found, _] = without_in(world, Pods, "db-0");
            assert_eq!(found, lost);
        }
    }

    #[test]
    fn a_scraper_depends_on_a_service_that_it_calls_in_vain() {
        let world = World::shop();
        let from_host = |server| call(0, exited("prometheus", ""), "10.0.0.1", server);
        world.put_traffic("node1", from_host("10.1.2.30:9187"), &http(&[("GET /metrics", "", 1, 4)]));
        world.put_traffic("node1", from_host("10.2.0.20:80"), &traffic(&[slice(5, 0, 3)]));
        assert_eq!(without_in(world, Pods, "db-0")[0], "db api node1 web");
    }

    #[test]
    fn one_replica_of_two_only_weakens() {
        assert_eq!(without(Pods, "api-1"), ["", "api web"]);
    }

    #[test]
    fn a_caller_that_dials_one_replica_is_lost_with_that_one_alone() {
        assert_eq!(without(Pods, "node-agent-node2"), ["web", "node-agent"]);
        assert_eq!(without(Pods, "node-agent-node1"), ["", "node-agent"]);
    }

    #[test]
    fn a_host_takes_what_runs_only_there() {
        assert_eq!(without(Hosts, "node1"), ["web", "node-agent api"]);
        assert_eq!(without(Hosts, "node2"), ["db web api", "node-agent"]);
    }
}
