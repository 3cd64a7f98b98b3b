//! What a caller who is limited to one namespace is told.

use heddle_graph::{Scope, Snapshot};
use heddle_schema::grounds::to_stored;
use heddle_views as views;

use super::workloads::{Calling, REFUSED};
use super::*;

fn part(graph: &Snapshot, namespace: &str) -> Snapshot {
    graph.restricted(&Scope::of([namespace.to_owned()]))
}

fn told(graph: &Snapshot, namespace: &str, kind: &str) -> Vec<Finding> {
    part(graph, namespace).findings().findings.into_iter().filter(|finding| finding.kind == kind).collect()
}

#[track_caller]
fn assert_never_names(reply: &impl serde::Serialize, word: &str) {
    let text = serde_json::to_string(reply).unwrap();
    assert!(!text.contains(word), "\"{word}\" in: {text}");
}

/// The graph with its findings as they come back from history, with or without their grounds.
fn recalled(graph: &Snapshot, with_grounds: bool) -> Snapshot {
    let (mut graph, list) = (graph.clone(), graph.findings());
    let stored = if with_grounds { to_stored(&list) } else { serde_json::to_vec(&list) };
    graph.set_findings(serde_json::from_slice(&stored.unwrap()).unwrap());
    graph
}

/// One owner with a pod in each of `alpha` and `bravo`, which crashes and has an unexpanded variable.
fn fleet() -> World {
    let world = World::shop();
    for (namespace, number) in [("alpha", 51), ("bravo", 52)] {
        let meta = Meta { owner: owned_by("Fleet", "fleet"), ..meta(namespace, &format!("{namespace}-pod")) };
        let pod = pod(meta, "node1", Some(&format!("10.1.1.{number}")));
        world.run_pod(&pod, number, number as u32, "worker");
        let main = runtime_of(&pod)[0].as_container().unwrap().clone();
        let command = vec!["worker".into(), "--peer=${PEER}".into()];
        world.put("node1", Container { state: ContainerState::Restarting.into(), restarts: 9, command, ..main });
    }
    world
}

#[test]
fn each_namespace_of_one_owner_gets_its_own_finding_live_and_from_any_history() {
    let live = fleet().wait(WHILE);
    for (own, other) in [("alpha", "bravo"), ("bravo", "alpha")] {
        for (kind, detail) in [("container-restarting", "9 times"), ("unexpanded-variable", "${PEER}")] {
            for (graph, detail) in [(&live, detail), (&recalled(&live, true), detail), (&recalled(&live, false), "")] {
                let [finding] = &told(graph, own, kind)[..] else { panic!("{own}: {kind}") };
                assert_says(finding, &[&format!("{own}/{own}-pod"), detail]);
                assert_never_names(finding, other);
            }
        }
    }
    assert_never_names(&live.findings(), "grounds");
}

#[test]
fn a_stored_finding_that_spans_two_namespaces_tells_each_only_of_its_own() {
    let mut graph = recalled(&fleet().wait(WHILE), false);
    let mut list = graph.findings();
    list.findings.retain(|finding| finding.kind == "container-restarting");
    let second = list.findings.pop().unwrap();
    list.findings[0].nodes.extend(second.nodes);
    list.findings[0].node_names.extend(second.node_names);
    list.findings[0].evidence.extend(second.evidence);
    graph.set_findings(list);
    for (own, other) in [("alpha", "bravo"), ("bravo", "alpha")] {
        let findings = told(&graph, own, "container-restarting");
        assert_eq!(findings[0].message, format!("A container keeps restarting: {own}/{own}-pod."));
        assert_never_names(&findings, other);
    }
}

#[test]
fn an_owner_in_no_namespace_is_a_workload_of_each_without_its_events() {
    let mut world = fleet();
    let subject = owned_by("Fleet", "fleet").unwrap();
    world.put(
        "watcher",
        Event {
            uid: "e".into(),
            subject: (*subject).clone(),
            message: "alpha-pod, bravo-pod".into(),
            ..Event::default()
        },
    );
    let fleet = world.details(ViewName::Workloads, "fleet");
    assert_eq!((fleet.children.len(), fleet.events.len()), (2, 1));
    for (own, other) in [("alpha", "bravo"), ("bravo", "alpha")] {
        let details = views::node(&part(&world.graph(), own), fleet.node.id.0).unwrap();
        assert_eq!((details.node.namespace.as_deref(), details.children.len()), (Some(own), 1));
        assert_never_names(&details, other);
    }
}

#[test]
fn clients_of_several_namespaces_each_read_of_their_own_failures() {
    let mut world = fleet();
    world.put_all("watcher", service("cache", "10.2.0.40", 0, &[]));
    let from = |name: &str, network| {
        call(network, exited("curl", &format!("{name}-main")), &format!("10.1.1.{network}"), "10.2.0.40:80")
    };
    let calls = [from("web-1", 10), from("alpha-pod", 51), from("bravo-pod", 52)];
    world.keep_calling(&calls.each_ref().map(|flow| (flow, REFUSED)));
    let graph = world.graph();

    let between = |name| format!("Connections keep failing between {name} and something outside your namespaces.");
    assert_eq!(told(&graph, "alpha", "connections-failing")[0].message, between("alpha/alpha-pod"));
    assert_eq!(told(&graph, "alpha", "service-without-endpoints"), []);
    ["bravo", "cache", "web-1"].iter().for_each(|name| assert_never_names(&part(&graph, "alpha").findings(), name));

    let failing = &told(&graph, "shop", "connections-failing")[0];
    assert_says(failing, &["shop/web-1 cannot connect to shop/cache", &between("shop/cache")]);
    let unserved = &told(&graph, "shop", "service-without-endpoints")[0];
    assert_says(unserved, &["Clients affected: shop/web-1 and something outside your namespaces."]);
    for graph in [&graph, &recalled(&graph, false)] {
        ["alpha", "bravo"].iter().for_each(|name| assert_never_names(&part(graph, "shop").findings(), name));
    }
}

#[test]
fn a_blind_spot_reaches_those_whose_map_it_affects() {
    let mut world = fleet();
    world.put("node2", Source::degraded("docker", "cannot inspect db-0", "Restart it."));
    let graph = world.wait(WHILE);
    assert_says(&told(&graph, "shop", "source-degraded")[0], &["The probe of node2 has a degraded source"]);
    assert_never_names(&told(&graph, "shop", "source-degraded"), "db-0");
    assert_eq!(told(&graph, "alpha", "source-degraded"), []);

    world.probe("watcher").silent = true;
    world.wait(20);
    let graph = world.wait(20);
    assert_says(&told(&graph, "alpha", "probe-silent")[0], &["The probe of a host or the cluster is silent"]);
    assert_eq!(told(&graph, "other/alpha", "probe-silent"), []);
}

#[test]
fn a_grant_that_a_shared_cluster_name_empties_is_no_all_clear() {
    let (mut graph, kind) = (World::shop().graph(), "cluster-name-shared");
    let message = "It has the host node1.".into();
    let finding = Finding { kind: kind.into(), cluster: "prod~1a2b3c4d".into(), message, ..Finding::default() };
    graph.set_findings(heddle_schema::FindingList { findings: vec![finding], ..Default::default() });
    assert_eq!(
        told(&graph, "prod/shop", kind)[0].message,
        "Several clusters are named prod, so your grants for it cover none."
    );
    assert_eq!(["shop", "prod~1a2b3c4d/shop", "test/shop"].map(|grant| told(&graph, grant, kind).len()), [0; 3]);
}

#[test]
fn an_incident_of_an_owner_in_two_namespaces_has_its_changes_only_for_one_who_may_see_both() {
    let mut world = fleet();
    world.graph();
    let meta = Meta { owner: owned_by("Fleet", "fleet"), ..meta("bravo", "bravo-new") };
    let pod = pod(meta, "node2", Some("10.1.2.53"));
    world.run_pod(&pod, 53, 53, "worker");
    let main = runtime_of(&pod)[0].as_container().unwrap().clone();
    world.put("node2", Container { image: "bravo-image".into(), created_ms: world.now, ..main });
    let graph = world.wait(WHILE);
    let seen_from = |namespaces: &[&str]| {
        let part = graph.restricted(&Scope::of(namespaces.iter().map(|it| it.to_string())));
        heddle_findings::incidents(&part, None, None).incidents
    };
    assert!(seen_from(&["alpha", "bravo"])[0].changes.iter().any(|it| it.message.contains("bravo-image")));
    assert_eq!(seen_from(&["alpha"])[0].changes, []);
    assert_never_names(&seen_from(&["alpha"]), "bravo");
    assert_never_names(&seen_from(&["bravo"]), "alpha");
}
