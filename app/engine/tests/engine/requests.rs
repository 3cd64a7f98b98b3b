//! Requests on edges and nodes of the live map.

use heddle_graph::Scope;
use heddle_schema::{self as schema, EdgeState, Requests, Unreadable, ViewName, ViewParams};
use heddle_views::{self as views, Request};

use super::*;

const ORDERS: [Asked<'_>; 4] =
    [("GET /orders/*", "", 4, 90), ("GET /orders/*", "503", 60, 6), ("POST /pay", "404", 900, 3), ("", "-", 0, 1)];

fn web_to(backend: &str) -> Flow {
    Flow { dialled: at("10.2.0.30:80"), ..call(10, exited("wget", "web-1-main"), "10.1.1.10", backend) }
}

fn with_calls(to_first: Traffic, to_second: Traffic) -> World {
    let world = World::shop();
    world.put_traffic("node1", web_to("10.1.1.21:8080"), &to_first);
    world.put_traffic("node1", web_to("10.1.2.22:8080"), &to_second);
    world
}

fn served(node: &schema::Node) -> Option<u64> {
    node.metrics.requests.map(|it| it.count)
}

fn is_near(read_ms: f64, true_ms: f64) -> bool {
    (read_ms / true_ms - 1.0).abs() < 0.05
}

#[test]
fn an_edge_has_its_requests_once_though_both_ends_read_them() {
    let world = &mut with_calls(opened(1), http(&ORDERS));
    world.put_traffic(
        "node2",
        accepted(22, exited("api", "api-2-main"), "10.1.1.10", "10.1.2.22:8080"),
        &http(&ORDERS),
    );
    for (view, source, target) in [(Pods, "web-1", "api-2"), (Workloads, "web", "api"), (Services, "web", "api")] {
        let details = world.edge(view, source, target);
        let (edge, times) = (&details.edge, details.edge.response_ms.unwrap());
        let requests = Requests { count: 100, rate: 20.0, errors: 6, unanswered: 1, ..Requests::default() };
        assert_eq!((edge.requests, edge.state), (Some(requests), EdgeState::Degraded));
        assert_eq!((edge.application, edge.encrypted), (Some(schema::Application::Http), Some(false)));
        assert!(is_near(times.p50, 4.0) && is_near(times.p95, 60.0) && is_near(times.p99, 900.0), "{times:?}");
        assert_eq!(operation_counts(&details), [("GET /orders/*", 96), ("POST /pay", 3), ("", 1)]);
        let statuses = Vec::from_iter(details.statuses.iter().map(|it| (&*it.code, it.error, it.count)));
        assert_eq!(statuses, [("503", true, 6), ("404", false, 3)]);
        let busy = Vec::from_iter(details.metrics.iter().filter(|it| it.requests != Some(0)));
        assert_eq!((busy.len(), busy[0].requests, busy[0].errors), (1, Some(100), Some(6)));
        assert_eq!(busy[0].response_ms, Some(times));
    }
    let unknown = world.edge(Pods, "web-1", "api-1");
    assert_eq!((unknown.edge.application, unknown.edge.encrypted, unknown.edge.requests), (None, None, None));
    assert!(unknown.metrics.iter().all(|it| it.requests.is_none()));
}

#[test]
fn tls_is_timed_and_says_that_its_requests_cannot_be_read() {
    let world = &mut with_calls(http(&ORDERS[..1]), tls("api.example", 20));
    let secure = world.edge(Pods, "web-1", "api-2");
    let (edge, times) = (secure.edge, secure.tls.unwrap());
    assert_eq!((edge.encrypted, edge.unreadable, edge.requests), (Some(true), Some(Unreadable::Tls), None));
    assert!(edge.response_ms.is_some_and(|it| it.turns && is_near(it.p50, 20.0)));
    assert_eq!((times.versions, times.server_names), (vec!["1.3".to_owned()], vec!["api.example".to_owned()]));

    let both = world.edge(Workloads, "web", "api");
    assert_eq!((both.edge.application, both.edge.applications.len()), (None, 2));
    assert_eq!((both.edge.encrypted, both.edge.partly_encrypted), (Some(false), true));
    assert!(both.edge.response_ms.is_some_and(|it| !it.turns && is_near(it.p99, 4.0)));
    assert!(both.target.metrics.requests.is_some_and(|it| it.count == 90 && it.incomplete));
}

#[test]
fn a_stray_error_leaves_an_edge_ok_and_watchers_hear_of_a_change() {
    let world = &mut World::shop();
    let (mut version, mut last) = (world.graph().version_in(["shop"]), None);
    for (good, status, bad, state) in [
        (0, "500", 2, EdgeState::Ok),
        (400, "500", 3, EdgeState::Ok),
        (400, "404", 400, EdgeState::Ok),
        (297, "500", 3, EdgeState::Degraded),
        (3, "-", 3, EdgeState::Failing),
        (1000, "-", 3, EdgeState::Ok),
    ] {
        world.put_traffic("node1", web_to("10.1.2.22:8080"), &http(&[("a", "", 1, good), ("a", status, 1, bad)]));
        assert_eq!(world.edge(Workloads, "web", "api").edge.state, state, "{good} and {bad} of {status}");
        let problems = world.view_with(Pods, ViewParams { problems: Some(true), ..ViewParams::default() });
        assert_eq!(problems.edges.is_empty(), state != EdgeState::Failing);
        let before = std::mem::replace(&mut version, world.graph().version_in(["shop"]));
        assert!(last.replace(state) == Some(state) || before != version);
    }
}

#[test]
fn a_node_serves_what_comes_from_outside_it_whatever_the_filter() {
    let world = &mut with_calls(http(&ORDERS[..1]), http(&ORDERS));
    world.put_traffic(
        "node1",
        call(21, exited("wget", "api-1-main"), "10.1.1.21", "10.1.2.22:8080"),
        &http(&ORDERS[1..2]),
    );
    let all: [(ViewName, _, _); 6] = [
        (Pods, "api-2", Some(106)),
        (Workloads, "api", Some(190)),
        (Services, "api", Some(190)),
        (Hosts, "node2", Some(106)),
        (Hosts, "node1", None),
        (Namespaces, "shop", None),
    ];
    for (view, name, count) in all {
        let (node, details) = (world.node(view, name), world.details(view, name));
        assert_eq!((served(&node), &details.node.metrics), (count, &node.metrics), "{name}");
        assert_eq!(details.served.iter().map(|it| it.requests.unwrap()).reduce(|a, b| a + b), count);
    }
    let mut shown = |q: &str, group: &str| {
        let params = ViewParams { q: Some(q.into()), group: Some(group.into()), ..ViewParams::default() };
        let nodes = world.view_with(Pods, params).nodes.into_iter();
        Vec::from_iter(nodes.filter_map(|node| Some(format!("{} {}", node.name, served(&node)?))))
    };
    assert_eq!(shown("name:api-2", "none"), ["api-2 106"]);
    assert_eq!(shown("errors>5%", "none"), ["api-2 106"]);
    assert_eq!(shown("p99<5ms requests>1", "none"), ["api-1 90"]);
    assert_eq!(shown("", "workload"), ["api 190"]);
    assert_eq!(shown("name:api", "workload"), ["api 190"]);
    assert_eq!(shown("", "namespace"), [""; 0]);
}

#[test]
fn a_diff_tells_of_errors_and_of_another_application() {
    let world = &mut with_calls(http(&ORDERS[..1]), http(&ORDERS[..1]));
    let before = world.graph();
    world.put_traffic("node1", web_to("10.1.1.21:8080"), &tls("", 1));
    world.put_traffic("node1", web_to("10.1.2.22:8080"), &http(&ORDERS));
    let request = Request::parse(Pods, &ViewParams::default()).unwrap();
    let diff = views::compare(&before, &world.graph(), &request, false).unwrap();
    let changes = diff.changed.iter().flat_map(|it| &it.changes);
    let mut lines = Vec::from_iter(changes.map(|it| format!("{} {} {}", it.field, it.from, it.to)));
    lines.sort();
    assert_eq!(lines, ["application http tls", "encrypted no yes", "errors 0% 7%", "state ok degraded"]);
}

#[test]
fn an_address_that_passes_to_another_namespace_shows_neither_the_others_operations() {
    let world = &mut World::shop();
    let (shared, handed_on_ms) = ("10.1.2.30", START - 22_000);
    world.remove("node2", |key| matches!(key, Key::Address { network: 30, .. }));
    world.put("node2", Address { until_ms: handed_on_ms, ..address(30, shared, "db-0-sandbox") });
    let heir = world.run_pod(&pod(meta("other", "heir"), "node2", None), 31, 31, "httpd");
    world.put("node2", Address { from_ms: handed_on_ms, ..address(31, shared, "heir-sandbox") });
    world.put("node2", listener(31, "0.0.0.0:5432", heir));
    let slices = [
        with_requests(slice(50, 1, 0), &[("GET /shop", "", 1, 5)]),
        with_requests(slice(40, 0, 0), &[("GET /shop", "", 1, 5)]),
        with_requests(
            Slice { last_after_ms: 4000, ..slice(25, 2, 0) },
            &[("GET /shop", "", 1, 4), ("GET /other", "", 1, 4)],
        ),
        with_requests(slice(10, 1, 0), &[("GET /other", "", 1, 5)]),
    ];
    let traffic = Traffic { classification: tls("shop.example", 1).classification, ..traffic(&slices) };
    world.put_traffic("node1", call(0, exited("curl", ""), "10.0.0.1", "10.1.2.30:5432"), &traffic);
    for (namespace, pod, own) in [("shop", "db-0", ("GET /shop", 10)), ("other", "heir", ("GET /other", 5))] {
        let details = edge_between(&world.graph().restricted(&Scope::of([namespace.to_owned()])), Pods, "Outside", pod);
        assert_eq!(operation_counts(&details), [own, ("", 4)]);
        assert_eq!(details.tls.unwrap().server_names, [""; 0]);
    }
}

#[test]
fn whatever_a_probe_sends_is_held_to_the_caps_and_adds_up() {
    let times = Histogram::from_iter([(80, 1), (90, 4), (u8::MAX, u64::MAX)]);
    let statuses =
        Vec::from_iter((0..20).map(|n| Status { code: "9".repeat(75 - n), is_error: false, count: u64::MAX }));
    let row =
        |name: String| Operation { name, count: 5, unanswered: 0, statuses: statuses.clone(), times: times.clone() };
    let names = (0..300).rev().map(|n| if n % 10 == 0 { "x".repeat(n) } else { format!("GET /{}", n % 150) });
    let breakdown = Breakdown { operations: names.map(row).collect(), turns: times.clone() };
    let said =
        |requests| Slice { requests, request_errors: 7, breakdown: Some(breakdown.clone().into()), ..slice(5, 1, 0) };
    for (requests, rows) in [(1500, MAX_OPERATIONS + 1), (u32::MAX, MAX_OPERATIONS + 1), (20, 1)] {
        let world = &mut with_calls(traffic(&[said(requests)]), traffic(&[said(requests)]));
        let details = world.edge(Workloads, "web", "api");
        let all = &details.operations;
        assert_eq!(all.len(), rows);
        assert!(all.iter().all(|it| it.name.len() <= MAX_OPERATION_BYTES && it.statuses.len() <= MAX_STATUSES));
        assert!(all.iter().flat_map(|it| &it.statuses).all(|it| it.code.len() <= 64));
        let sums = all.iter().fold((0, 0), |sums, it| (sums.0 + it.count, sums.1 + it.errors));
        assert_eq!((sums, details.edge.requests.unwrap().count), ((2 * u64::from(requests), 14), sums.0));
    }
}

#[test]
fn one_probe_cannot_fill_the_app_with_operations() {
    use heddle_graph::{Meters, Reading, TrafficRow};

    let long = Vec::from_iter((0..MAX_OPERATIONS).map(|n| format!("{n:0>MAX_OPERATION_BYTES$}")));
    let asked = Vec::from_iter(long.iter().map(|name| (&**name, "", 1, 1)));
    let update = heddle_model::EncodedTraffic::from(&TrafficUpdate { traffic: http(&asked), keep_from_ms: None });
    let mut meters = Meters::default();
    for rows in [2000..4000, 0..2000] {
        meters = meters.with(rows.map(|row| (row, Reading::Traffic(update.clone()))).collect());
    }
    let rows = || (0..4000).map(|row| meters.row(row));
    assert!((32 << 20..33 << 20).contains(&rows().map(<[u8]>::len).sum::<usize>()));
    assert!(rows().all(|row| TrafficRow(row).totals().counts.requests == MAX_OPERATIONS as u64));
}

#[test]
fn a_large_map_that_is_behind_loses_no_times() {
    let mut world = World::shop();
    (0..500).for_each(|number| world.add_probe(World::hello(&format!("idle-{number}"))));
    world.graph();
    world.put_traffic("node1", web_to("10.1.1.21:8080"), &http(&ORDERS));
    (world.probe("node1").skew_ms, world.probe("node1").silent) = (-6_000, true);
    let frames = world.frames("node1");
    world.deliver_held("node1", frames, 6_000);
    let edges = world.view(ViewName::Pods).edges;
    let edge = edges.iter().find(|edge| edge.requests.is_some()).unwrap();
    let Requests { count, errors, unanswered, .. } = edge.requests.unwrap();
    assert_eq!(((count, errors, unanswered), edge.response_ms.is_some()), ((100, 6, 1), true));
}
