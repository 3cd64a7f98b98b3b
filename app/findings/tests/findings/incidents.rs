//! What goes wrong after the handshake, and which finding is named as the cause.

use heddle_graph::{Scope, Snapshot};
use heddle_schema::grounds::to_stored;
use heddle_schema::{Certainty, ChangeKind, Incident};

use super::*;

const CART: &str = "GET /cart";
const QUERY: &str = "SELECT * FROM carts";

fn shop() -> (World, Load) {
    World::shop_under_load(Settings::default())
}

fn all(graph: &Snapshot) -> Vec<Incident> {
    heddle_findings::incidents(graph, None, None).incidents
}

/// The kind and the place of its cause, and then of each symptom.
fn trail(incident: &Incident) -> Vec<String> {
    let findings = [&incident.cause].into_iter().chain(incident.symptoms.iter().map(|it| &it.finding));
    findings.map(|it| format!("{} {}", it.kind, it.node_names[0])).collect()
}

#[track_caller]
fn only(graph: &Snapshot) -> Incident {
    let [incident] = &all(graph)[..] else { panic!("{:#?}", graph.findings()) };
    incident.clone()
}

fn carts(load: &mut Load, status: &'static str, ms: u64) {
    load.web_to_api.fill(Period::of(&[(CART, status, ms, 50), ("GET /menu", "200", 2, 50)]));
}

fn alarm(world: &World, probe: &str, kind: AlarmKind, container: &str, subject: &str) {
    let first = Alarm::new(kind, (*placed(container)).clone(), subject, world.now - 20_000);
    world.put(probe, Alarm { last_ms: world.now, count: 90, backlog: 8, ..first });
}

#[test]
fn errors_of_one_route_start_at_its_server_and_end_with_them() {
    let (mut world, mut load) = shop();
    carts(&mut load, "500", 12);
    let incident = only(&world.play(&mut load, 45));
    assert_eq!((trail(&incident), incident.certainty), (vec!["requests-failing api".into()], Certainty::Unknown));
    assert_says(&incident.cause, &["`GET /cart` with 500", "Before, 0.0% did"]);
    // However long it lasts, it does not become the usual.
    assert_eq!(only(&world.play(&mut load, 900)).id, incident.id);
    carts(&mut load, "200", 12);
    assert_eq!(all(&world.play(&mut load, 40)), []);
}

#[test]
fn what_is_usual_or_brief_or_the_clients_own_fault_is_no_incident() {
    let (mut world, mut load) = (World::shop(), Load::healthy());
    let usual = |times: u32| {
        Period::of(&[(CART, "200", 900, 9 * times), (CART, "503", 5, times), ("GET /x", "404", 1, 20 * times)])
    };
    let burst = Period::of(&[(CART, "502", 5000, 50)]);
    for (period, seconds) in [(usual(2), 120), (usual(20), 60), (burst, 5), (usual(2), 60)] {
        load.web_to_api.fill(period);
        (0..seconds / 5).for_each(|_| assert_eq!(all(&world.play(&mut load, 5)), []));
    }
}

#[test]
fn an_incident_ends_beside_a_route_that_always_fails_a_little() {
    let period = |cart_status, failed_payments: u32| {
        let payments = [("POST /pay", "200", 5, 50 - failed_payments), ("POST /pay", "500", 5, failed_payments)];
        Period::of(&[(CART, cart_status, 5, 50), ("GET /menu", "200", 2, 50), payments[0], payments[1]])
    };
    // The seconds of a healthy past, how many of 50 payments fail usually and in the incident, and the seconds to its end.
    for (past, usual, during, end) in [(0, 10, 10, 40), (120, 12, 12, 40), (0, 10, 50, 100), (120, 12, 50, 100)] {
        let (mut world, mut load) = (World::shop(), Load::healthy());
        load.web_to_api.fill(period("200", usual));
        assert_eq!(all(&world.play(&mut load, past)), []);
        load.web_to_api.fill(period("503", during));
        let incident = only(&world.play(&mut load, 60));
        assert_eq!(incident.cause.message.contains("/pay"), during > usual, "{}", incident.cause.message);
        load.web_to_api.fill(period("200", usual));
        assert_eq!(all(&world.play(&mut load, end)), [], "{past} s, {usual}, {during}");
    }
}

#[test]
fn a_few_requests_without_an_error_do_not_show_that_none_is_usual() {
    for (earlier_requests, incidents) in [(6, 0), (600, 1)] {
        let (mut world, mut load) = (World::shop(), Load::healthy());
        load.web_to_api.fill(Period::of(&[(CART, "200", 5, earlier_requests)]));
        world.play(&mut load, 5);
        load.web_to_api.fill(Period::default());
        world.play(&mut load, 40);
        load.web_to_api.fill(Period::of(&[(CART, "200", 5, 45), (CART, "500", 5, 5)]));
        assert_eq!(all(&world.play(&mut load, 30)).len(), incidents, "after {earlier_requests} requests");
    }
}

#[test]
fn a_slow_query_is_the_cause_of_a_slow_route() {
    let (mut world, mut load) = shop();
    load.api_to_db = Period::of(&[(QUERY, "", 800, 50)]);
    carts(&mut load, "200", 810);
    let incident = only(&world.play(&mut load, 50));
    assert_eq!(trail(&incident), ["requests-slow db", "requests-slow api"]);
    assert_eq!(incident.symptoms[0].caused_by, incident.cause.id);
    let [web, api, db] = ["web", "api", "db"].map(|name| world.node(ViewName::Workloads, name).id);
    for ends in [(web, api), (api, db)] {
        assert!(incident.path.iter().any(|call| (call.source, call.target) == ends));
    }
}

#[test]
fn one_slow_replica_is_named() {
    let (mut world, mut load) = shop();
    load.web_to_api[1] = Period::of(&[(CART, "200", 900, 50), ("GET /menu", "200", 2, 50)]);
    assert_says(&only(&world.play(&mut load, 50)).cause, &["1 of the 2 replicas", "api-2"]);
}

#[test]
fn a_server_that_is_stuck_is_told_from_packets_that_are_dropped() {
    for (stalls, retransmits, words) in [(9, 0, "stuck or waiting"), (0, 3, "being dropped")] {
        let (mut world, mut load) = shop();
        load.api_to_db = Period { stalls, retransmits, ..Period::default() };
        carts(&mut load, "504", 5000);
        let incident = only(&world.play(&mut load, 50));
        assert_eq!(trail(&incident)[..2], ["no-reply db", "requests-failing api"]);
        assert_says(&incident.cause, &[words]);
    }
}

#[test]
fn a_connection_that_hangs_on_a_replica_is_a_fault_unless_that_has_gone_and_others_serve() {
    for (has_gone, expected) in [(false, vec!["no-reply api"]), (true, vec![])] {
        let (mut world, mut load) = shop();
        load.web_to_api[1] = Period { retransmits: 1, ..Period::default() };
        if has_gone {
            let meta = Meta { owner: owned_by("DaemonSet", "api"), ..meta("shop", "api-2") };
            let records = runtime_of(&pod(meta.clone(), "node2", None));
            let is_its = |key: &Key| *key == Key::Object(meta.uid.clone()) || records.iter().any(|it| it.key() == *key);
            ["node2", "watcher"].into_iter().for_each(|probe| world.remove(probe, is_its));
        }
        assert_eq!(Vec::from_iter(all(&world.play(&mut load, 45)).iter().flat_map(trail)), expected);
    }
}

#[test]
fn a_database_that_says_it_is_full_is_a_certain_cause_also_without_a_past() {
    let (mut world, mut load) = (World::shop(), Load::healthy());
    load.api_to_db = Period::of(&[("connect", "53300", 1, 50)]);
    carts(&mut load, "500", 3);
    let incident = only(&world.play(&mut load, 45));
    assert_eq!((trail(&incident)[0].as_str(), incident.certainty), ("requests-failing db", Certainty::Certain));
    assert_says(&incident.cause, &["too many clients", "shop/api holds 4"]);
}

#[test]
fn a_database_is_full_only_if_that_is_much_of_why_it_fails() {
    for (refused, certainty, words) in [
        (1, Certainty::Unknown, "with 57014 (query cancelled)"),
        (30, Certainty::Certain, "refuses new ones with 53300 (too many clients)"),
    ] {
        let (mut world, mut load) = shop();
        load.api_to_db = Period::of(&[(QUERY, "57014", 1, 50), ("connect", "53300", 1, refused)]);
        let incident = only(&world.play(&mut load, 45));
        assert!(incident.cause.message.contains(words), "{}", incident.cause.message);
        assert_eq!(incident.certainty, certainty);
    }
}

#[test]
fn logins_that_tls_cuts_short_are_a_fault_beside_a_busy_pool_but_not_for_a_monitor() {
    for (usual, expected) in [(0, vec!["requests-failing db"]), (9, vec![])] {
        let (mut world, mut load) = (World::shop(), Load::healthy());
        (load.api_to_db.opened, load.api_to_db.short_logins) = (9, usual);
        world.play(&mut load, 120);
        load.api_to_db.short_logins = 9;
        assert_eq!(Vec::from_iter(all(&world.play(&mut load, 45)).iter().flat_map(trail)), expected);
    }
}

#[test]
fn connections_that_get_through_only_when_retried_name_the_replica_that_gets_none() {
    let (mut world, mut load) = (World::shop(), Load::healthy());
    load.web_to_api.iter_mut().for_each(|it| it.opened = 20);
    world.play(&mut load, 120);
    (load.web_to_api[0].opened, load.web_to_api[0].retransmits, load.web_to_api[1].opened) = (40, 40, 0);
    let incident = only(&world.play(&mut load, 45));
    assert_eq!(trail(&incident), ["connections-failing api"]);
    assert_says(&incident.cause, &["must retry", "these ready replicas: shop/api-2."]);
}

#[test]
fn the_kernels_word_explains_the_calls_that_fail() {
    for (kind, subject, found) in [
        (AlarmKind::OomKill, "", "process-oom-killed"),
        (AlarmKind::CpuThrottling, "", "cpu-throttled"),
        (AlarmKind::AcceptQueueOverflow, "0.0.0.0:8080", "accept-queue-full"),
    ] {
        let (mut world, mut load) = shop();
        carts(&mut load, "200", 2000);
        for _ in 0..10 {
            alarm(&world, "node1", kind, "api-1-main", subject);
            world.play(&mut load, 5);
        }
        assert_eq!(trail(&only(&world.graph())), [format!("{found} api-1"), "requests-slow api".into()]);
    }
}

#[test]
fn two_causes_that_fit_are_both_given_and_neither_as_certain() {
    let (mut world, mut load) = shop();
    load.api_to_db = Period::of(&[("connect", "53300", 1, 50)]);
    carts(&mut load, "500", 3);
    world.play(&mut load, 20);
    alarm(&world, "node1", AlarmKind::OomKill, "api-1-main", "");
    let incidents = all(&world.play(&mut load, 25));
    assert_eq!(incidents.len(), 2);
    for (own, other) in [(0, 1), (1, 0)] {
        assert_eq!(incidents[own].other_causes, [incidents[other].cause.clone()]);
        assert_eq!(incidents[own].certainty, Certainty::Likely);
    }
}

#[test]
fn a_new_image_just_before_is_attached() {
    let (mut world, mut load) = shop();
    let running = pod(Meta { owner: owned_by("DaemonSet", "api"), ..meta("shop", "api-1") }, "node1", None);
    let main = runtime_of(&running)[0].as_container().unwrap().clone();
    world.put("node1", Container { image: "api:2".into(), created_ms: world.now, ..main });
    carts(&mut load, "500", 3);
    let incident = only(&world.play(&mut load, 45));
    assert_eq!((incident.changes[0].kind, incident.certainty), (ChangeKind::Image, Certainty::Likely));
    assert!(incident.changes[0].message.contains("shop/api began to run api:2"), "{:?}", incident.changes);
}

#[test]
fn a_new_revision_is_told_by_its_hash_however_long_its_name() {
    let (mut world, mut load) = shop();
    for revision in ["orders-database-5c8f7b9d64", "orders-database-865ddfdfd5"] {
        let labels = labels(&[("app", "db"), ("controller-revision-hash", revision)]).into();
        let meta = Meta { owner: owned_by("Database", "db"), labels, ..meta("shop", "db-0") };
        let running = pod(meta, "node2", Some("10.1.2.30"));
        let main = runtime_of(&running)[0].as_container().unwrap().clone();
        world.put("watcher", running);
        world.put("node2", Container { created_ms: world.now, ..main });
        world.play(&mut load, 10);
    }
    load.api_to_db = Period::of(&[(QUERY, "57014", 1, 50)]);
    let change = only(&world.play(&mut load, 45)).changes.remove(0);
    assert_eq!(change.message, "shop/db got a new configuration: its hash went from 5c8f7b9d64 to 865ddfdfd5.");
}

#[test]
fn a_muted_finding_is_part_of_no_incident() {
    let mutes = vec![Mute::new("requests-failing", Some("name:api")).unwrap()];
    let (mut world, mut load) = World::shop_under_load(Settings { mutes, ..Settings::default() });
    carts(&mut load, "500", 3);
    let graph = world.play(&mut load, 45);
    assert_eq!((all(&graph), graph.findings().muted), (vec![], 1));
}

#[test]
fn history_keeps_an_incident_whole_and_another_namespace_sees_none() {
    let (mut world, mut load) = shop();
    load.api_to_db = Period::of(&[(QUERY, "57014", 1, 50)]);
    carts(&mut load, "500", 3);
    let live = world.play(&mut load, 45);
    let mut recalled = live.clone();
    recalled.set_findings(serde_json::from_slice(&to_stored(&live.findings()).unwrap()).unwrap());
    let [from_history, as_it_was] = [&recalled, &live].map(|graph| serde_json::to_value(only(graph)).unwrap());
    assert_eq!(from_history, as_it_was);
    let seen_from = |namespace: &str| all(&live.restricted(&Scope::of([namespace.to_owned()])));
    assert_eq!(trail(&seen_from("shop")[0]), ["requests-failing db", "requests-failing api"]);
    assert_eq!(seen_from("kube-system"), []);
}
