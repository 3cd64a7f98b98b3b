//! Requests that another record reads than the one that counts their connections.

use std::collections::BTreeSet;

use heddle_model::report::Backend;
use heddle_schema::{self as schema, EdgeDetails, ViewName};

use super::*;

const PAGE: Asked<'_> = ("GET /", "", 10, 60);
const FAULT: Asked<'_> = ("GET /", "500", 10, 4);
const CHECK: Asked<'_> = ("GET /healthz", "", 1, 6);
const API_2: &str = "10.1.2.22:8080";

fn counts(details: &EdgeDetails) -> (u64, Option<(u64, u64)>) {
    (details.edge.connections, details.edge.requests.map(|it| (it.count, it.errors)))
}

fn served(world: &mut World, view: ViewName, name: &str) -> Option<u64> {
    world.node(view, name).metrics.requests.map(|it| it.count)
}

/// node1 passes a client's calls to its node port on to a backend, under its own address.
fn node_port(world: &World, client: &str, backend: &str, count: u32) {
    let (client, client_translated, dialled) = (ip(client), ip("10.0.0.1"), at("10.0.0.1:30080"));
    let translation = Translation { protocol: 0, client, client_translated, dialled, server: at(backend) };
    world.put_traffic("node1", translation, &opened(count));
}

fn arrives_from(world: &World, client: &str, traffic: &Traffic) {
    world.put_traffic("node2", accepted(22, exited("api", "api-2-main"), client, API_2), traffic);
}

#[test]
fn callers_from_outside_get_what_the_server_read_less_what_others_counted() {
    let world = &mut World::shop();
    ["203.0.113.9", "203.0.113.10"].into_iter().for_each(|client| node_port(world, client, API_2, 2));
    arrives_from(world, "10.0.0.1", &http(&[PAGE, FAULT]));
    for (view, target) in [(Pods, "api-2"), (Workloads, "api")] {
        let details = world.edge(view, "Internet", target);
        assert_eq!((counts(&details), details.observations.len()), ((4, Some((64, 4))), 2));
        assert_eq!((details.edge.metrics.bytes_sent, details.source.addresses.len()), (None, 2));
    }

    // A kubelet and a pod that dials the node port arrive from the same address, and are read by their own probes.
    world.put_traffic("node1", call(0, exited("kubelet", ""), "10.0.0.1", API_2), &http(&[CHECK]));
    let own = http(&[("GET /", "", 11, 20)]);
    world.put_traffic("node2", call(30, exited("wget", "db-0-main"), "10.1.2.30", "10.0.0.1:30080"), &own);
    node_port(world, "10.1.2.30", API_2, 1);
    arrives_from(world, "10.0.0.1", &http(&[PAGE, FAULT, CHECK]));
    let details = world.edge(Workloads, "Internet", "api");
    assert_eq!((counts(&details), operation_counts(&details)), ((4, Some((44, 4))), vec![("GET /", 44)]));
    assert!(details.edge.response_ms.is_some_and(|it| it.p50 > 9.0));
    assert_eq!(served(world, Pods, "api-2"), Some(70));
}

#[test]
fn requests_that_are_shared_out_keep_their_total_and_each_edge_adds_up() {
    let world = &mut World::shop();
    for (client, count) in [("203.0.113.9", 3), ("192.168.7.7", 1)] {
        node_port(world, client, API_2, count);
    }
    let names = Vec::from_iter((0..40).map(|n| format!("GET /{n}")));
    let asked = Vec::from_iter(names.iter().zip(1..).map(|(name, ms)| (&**name, "500", ms, 1)));
    arrives_from(world, "10.0.0.1", &http(&asked));
    let shares = ["Internet", "Private"].map(|source| {
        let details = world.edge(Pods, source, "api-2");
        let requests = details.edge.requests.unwrap();
        assert_eq!((requests.errors, details.operations.len() as u64), (requests.count, requests.count));
        assert!(details.edge.response_ms.is_some());
        requests.count
    });
    assert!(shares[0] + shares[1] == 40 && (8..=12).contains(&shares[1]), "{shares:?}");
}

#[test]
fn tls_through_a_node_port_has_its_times() {
    let world = &mut World::shop();
    node_port(world, "203.0.113.9", API_2, 1);
    arrives_from(world, "10.0.0.1", &tls("shop.example", 30));
    let details = world.edge(Workloads, "Internet", "api");
    assert_eq!((details.edge.encrypted, details.edge.response_ms.map(|it| it.turns)), (Some(true), Some(true)));
    assert_eq!(details.tls.unwrap().server_names, ["shop.example"]);
}

#[test]
fn the_server_reads_for_a_client_whose_probe_does_not() {
    let polling = Capture { mode: CaptureMode::Conntrack.into(), ..Capture::default() };
    let off = Source { state: SourceState::Unused.into(), ..Source::ok("requests", "") };
    for record in [heddle_model::Record::from(polling), off.into()] {
        let world = &mut World::shop();
        world.remove("node2", |key| matches!(key, Key::Flow(_)));
        arrives_from(world, "10.1.1.10", &http(&[PAGE]));
        assert_eq!(counts(&world.edge(Pods, "web-1", "api-2")), (3, None));
        world.put("node1", record);
        let details = world.edge(Pods, "web-1", "api-2");
        assert_eq!((counts(&details), operation_counts(&details)), ((3, Some((60, 0))), vec![("GET /", 60)]));
        assert_eq!(served(world, Workloads, "api"), Some(60));
    }
}

#[test]
fn a_large_map_keeps_only_the_counts_of_what_a_clients_probe_reads() {
    let world = &mut World::shop();
    (0..500).for_each(|number| world.add_probe(World::hello(&format!("idle-{number}"))));
    world.remove("node2", |key| matches!(key, Key::Flow(_)));
    arrives_from(world, "10.1.1.10", &http(&[PAGE]));
    assert_eq!(counts(&world.edge(Pods, "web-1", "api-2")), (3, None));
    world.put("node1", Source { state: SourceState::Unused.into(), ..Source::ok("requests", "") });
    let details = world.edge(Pods, "web-1", "api-2");
    assert_eq!((counts(&details), operation_counts(&details)), ((3, Some((60, 0))), vec![("", 60)]));
}

#[test]
fn a_published_port_counts_each_request_once_by_nat_or_by_docker_proxy() {
    let world = &mut docker_hosts();
    let ports = vec![Port { port: 80, host_port: 8080, ..Port::default() }];
    let server = run(world, "b", Container { ports, ..container("server") }, 2);
    let proxy = exited("docker-proxy", "");
    world.put("b", listener(0, "0.0.0.0:8080", proxy.clone()));
    let asked = |count| http(&[("GET /", "", 1, count)]);
    world.put_traffic("b", call(0, exited("curl", ""), "127.0.0.1", "127.0.0.1:8080"), &asked(1));
    world.put_traffic("b", accepted(0, proxy.clone(), "203.0.113.9", "10.0.0.2:8080"), &asked(10));
    world.put_traffic("b", call(0, proxy, "172.17.0.1", "172.17.0.2:80"), &asked(11));
    let (client, client_translated, dialled) = (ip("192.168.7.7"), ip("172.17.0.1"), at("10.0.0.2:8080"));
    let masqueraded = Translation { protocol: 0, client, client_translated, dialled, server: at("172.17.0.2:80") };
    world.put_traffic("b", masqueraded, &opened(1));
    world.put_traffic("b", accepted(2, server, "172.17.0.1", "172.17.0.2:80"), &asked(111));
    let each = ["b", "Internet", "Private"].map(|source| counts(&world.edge(Containers, source, "server")).1);
    assert_eq!(each, [1, 10, 100].map(|count| Some((count, 0))));
    assert_eq!(served(world, Containers, "server"), Some(111));
}

/// `front` calls the Service `back`, and rules take both pods' calls through their sidecars. `front` asks for
/// [`PAGE`] and [`FAULT`].
fn mesh(between_sidecars: &Traffic) -> World {
    let world = World::shop();
    let run = |name: &str, node, address, network: u64| {
        let mut pod = pod(meta("shop", name), node, Some(address));
        pod.containers.push(PodContainer { name: "proxy".into(), ..(*pod.containers[0]).clone() }.into());
        let application = world.run_pod(&pod, network, network as u32, name);
        let proxy = process(100 + network as u32, "envoy", &format!("{name}-proxy"));
        world.put(node, proxy.clone());
        world.put(node, listener(network, "0.0.0.0:15001", owner_of(&proxy)));
        (application, owner_of(&proxy))
    };
    let ((front, front_proxy), (back, back_proxy)) =
        (run("front", "node1", "10.1.1.40", 40), run("back", "node2", "10.1.2.41", 41));
    world.put("node2", listener(41, "0.0.0.0:8080", back));
    let [service, heddle_model::Record::EndpointSlice(mut slice)] = service("back", "10.2.0.40", 0, &["back"]) else {
        unreachable!()
    };
    slice.backends[0].addresses = vec![ip("10.1.2.41")];
    slice.backends.push(Backend { addresses: vec![at(API_2).ip], pod_uid: "uid-api-2".into(), ..Backend::default() });
    slice.ports = vec![ServicePort { port: 8080, ..ServicePort::default() }];
    world.put_all("watcher", [service, (*slice).into()]);

    let redirected = Flow { dialled: at("10.2.0.40:80"), ..call(40, front, "10.1.1.40", "127.0.0.1:15001") };
    world.put_traffic("node1", redirected, &http(&[PAGE, FAULT]));
    world.put_traffic("node1", call(40, front_proxy, "10.1.1.40", "10.1.2.41:8080"), between_sidecars);
    world.put_traffic("node2", accepted(41, back_proxy.clone(), "10.1.1.40", "10.1.2.41:8080"), between_sidecars);
    world.put_traffic("node2", call(41, back_proxy, "127.0.0.6", "10.1.2.41:8080"), &http(&[PAGE, FAULT]));
    world
}

#[test]
fn behind_sidecars_the_applications_requests_count_once_with_or_without_tls() {
    for (between_sidecars, encrypted) in [(http(&[PAGE, FAULT]), false), (tls("back.shop", 9), true)] {
        let world = &mut mesh(&between_sidecars);
        for view in [Pods, Workloads] {
            let details = world.edge(view, "front", "back");
            let edge = &details.edge;
            assert_eq!((counts(&details), operation_counts(&details)), ((1, Some((64, 4))), vec![("GET /", 64)]));
            assert_eq!((edge.application, edge.unreadable), (Some(schema::Application::Http), None));
            assert_eq!(
                (edge.encrypted, edge.partly_encrypted, edge.metrics.bytes_partial),
                (Some(encrypted), false, false)
            );
            assert_eq!([served(world, view, "front"), served(world, view, "back")], [None, Some(64)]);
        }
        let processes =
            world.view(Processes).nodes.into_iter().filter_map(|it| Some((it.name, it.metrics.requests?.count)));
        assert_eq!(Vec::from_iter(processes), ["back", "envoy", "envoy"].map(|name| (name.to_owned(), 64)));
    }
}

#[test]
fn a_sidecars_requests_take_the_applications_times_and_a_slow_backend_stays_the_slow_one() {
    let median = |world: &mut World, target| {
        let details = world.edge(Pods, "front", target);
        let ms = details.edge.response_ms.unwrap().p50;
        assert_eq!(details.operations[0].response_ms.unwrap().p50, ms);
        (details.edge.requests.unwrap().count, ms.round() as u64)
    };
    let [front, sidecar] = [(40, "front", "front-main"), (140, "envoy", "front-proxy")]
        .map(|(pid, name, container)| owner_of(&process(pid, name, container)));
    let world = &mut mesh(&http(&[("GET /", "", 2, 40)]));
    world.put_traffic("node1", call(40, sidecar, "10.1.1.40", API_2), &http(&[("GET /", "", 8, 20)]));
    let redirected = Flow { dialled: at("10.2.0.40:80"), ..call(40, front, "10.1.1.40", "127.0.0.1:15001") };
    let mut after = |asked: &[Asked<'_>]| {
        world.put_traffic("node1", redirected.clone(), &http(asked));
        let workloads = world.view(Workloads).edges.into_iter().filter_map(|it| it.response_ms);
        let by_pods = ["back", "api-2"].map(|target| median(world, target));
        assert_eq!(BTreeSet::from_iter(workloads.map(|it| it.p50.round() as u64)), by_pods.map(|it| it.1).into());
        by_pods
    };
    assert_eq!(after(&[("GET /", "", 4, 40), ("GET /", "", 11, 20)]), [(40, 4), (20, 11)]);
    // One answer is still on its way through the sidecar.
    assert_eq!(after(&[("GET /", "", 5, 40), ("GET /", "", 12, 19)]), [(40, 5), (20, 12)]);
    // The sidecar tries each twice, so its requests are not the application's.
    assert_eq!(after(&[("GET /", "", 30, 30)]), [(40, 2), (20, 8)]);
}
