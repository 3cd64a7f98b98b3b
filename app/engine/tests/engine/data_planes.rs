//! Calls whose ends the client's own report does not settle.

use heddle_model::cgroup::Placement;
use heddle_schema::Purpose;

use super::*;

fn from_db(world: &mut World) -> Vec<String> {
    world.edges(Pods).into_iter().filter(|edge| edge.starts_with("db-0")).collect()
}

fn db_calls(server: &str) -> Flow {
    call(30, exited("wget", "db-0-main"), "10.1.2.30", server)
}

fn slice_of(namespace: &str, service: &str, port: u32, addresses: &[&str]) -> EndpointSlice {
    let backend = |text: &&str| Backend { addresses: vec![ip(text)], ready: true, ..Backend::default() };
    EndpointSlice {
        meta: meta(namespace, &format!("{service}-addresses")),
        service: service.into(),
        ports: vec![ServicePort { port, ..ServicePort::default() }],
        backends: addresses.iter().map(backend).collect(),
    }
}

#[test]
fn a_call_that_no_conntrack_entry_follows_is_shared_among_the_backends_that_saw_its_client() {
    let world = &mut World::shop();
    world.put("watcher", slice_of("shop", "api", 8080, &["10.1.1.21", "10.1.2.22"]));
    world.put_traffic("node2", db_calls("10.2.0.30:80"), &opened(10));
    assert_eq!(from_db(world), ["db-0 -> api:80 x10 via shop/api"]);

    world.put_traffic("node1", accepted(21, exited("api", "api-1-main"), "10.1.2.30", "10.1.1.21:8080"), &opened(3));
    world.put_traffic("node2", accepted(22, exited("api", "api-2-main"), "10.1.2.30", "10.1.2.22:8080"), &opened(7));
    let joined = ["db-0 -> api-1:8080 x3 via shop/api Inferred", "db-0 -> api-2:8080 x7 via shop/api Inferred"];
    assert_eq!(from_db(world), joined);

    // What a backend saw is no evidence for the Service, if the client dialled that backend itself.
    world.put_traffic("node2", db_calls("10.1.1.21:8080"), &opened(3));
    assert_eq!(from_db(world), ["db-0 -> api-1:8080 x3", "db-0 -> api-2:8080 x10 via shop/api Inferred"]);
}

#[test]
fn a_pod_of_a_headless_service_is_called_through_it_whatever_is_named_svc() {
    for (namespace, service, name) in [
        ("svc", "api", "api-1.api.svc.svc.cluster.local"),
        ("shop", "svc", "svc.svc.shop.svc.cluster.local"),
        ("shop", "headless", "headless.shop.svc.svc.example"),
    ] {
        let world = &mut World::shop();
        for (namespace, service) in [(namespace, service), ("api", "api-1")] {
            let meta = Meta { uid: format!("service-{namespace}"), ..meta(namespace, service) };
            world.put("watcher", Service { meta, ..Service::default() });
        }
        world.put_traffic("node2", Flow { name: name.into(), ..db_calls("10.1.1.21:8080") }, &opened(1));
        assert_eq!(from_db(world), [format!("db-0 -> api-1:8080 x1 via {namespace}/{service}")]);
    }
}

#[test]
fn an_address_of_several_hosts_is_the_one_that_saw_the_call() {
    let world = &mut docker_hosts();
    world.add_probe(heddle_model::Hello { node_name: "c".into(), ..World::hello("c") });
    world.put_all("c", machine("10.0.0.3", "docker"));
    ["b", "c"].into_iter().for_each(|host| drop(world.put(host, address(0, "10.9.9.9", ""))));
    world.put_traffic("a", call(0, exited("curl", ""), "10.0.0.1", "10.9.9.9:80"), &opened(2));
    assert_eq!(world.edges(Hosts), ["a -> Addresses on several hosts:80 x2 Ambiguous"]);
    world.put_traffic("c", accepted(0, exited("httpd", ""), "10.0.0.1", "10.9.9.9:80"), &opened(2));
    assert_eq!(world.edges(Hosts), ["a -> c:80 x2"]);
}

#[test]
fn another_hosts_link_local_address_takes_a_call_only_if_that_host_saw_it() {
    let world = &mut docker_hosts();
    world.put("b", address(0, "169.254.169.254", ""));
    world.put_traffic("a", call(0, exited("curl", ""), "10.0.0.1", "169.254.169.254:80"), &opened(2));
    assert_eq!(world.edges(Hosts), ["a -> Private addresses:80 x2"]);
}

#[test]
fn an_isolated_pod_holds_the_address_that_it_took_off_its_interface() {
    let world = &mut World::shop();
    let isolated = pod(meta("shop", "isolated"), "node1", Some("10.1.1.40"));
    world.run_pod(&isolated, 40, 40, "runsc");
    world.put("node1", Address { until_ms: LONG_AGO + 50, ..address(40, "10.1.1.40", "isolated-sandbox") });
    let sandbox = runtime_of(&isolated).into_iter().find_map(|it| it.as_sandbox().cloned()).unwrap();
    world.put("node1", Sandbox { isolated: true, addresses: isolated.addresses, ..sandbox });
    world.put_traffic("node2", db_calls("10.1.1.40:80"), &opened(2));
    world.put_traffic("node2", accepted(30, exited("db", "db-0-main"), "10.1.1.40", "10.1.2.30:5432"), &opened(3));
    let edges: Vec<_> = world.edges(Pods).into_iter().filter(|edge| edge.contains("isolated")).collect();
    assert_eq!(edges, ["db-0 -> isolated:80 x2 Inferred", "isolated -> db-0:5432 x3 Inferred"]);
}

#[test]
fn a_call_from_a_pods_network_is_never_exactly_the_hosts_unless_its_process_is_known() {
    let world = &mut World::shop();
    let visitor = process(77, "nsenter", "");
    world.put("node2", visitor.clone());
    world.put_traffic("node2", call(30, exited("wget", ""), "10.1.2.30", "10.1.1.21:8080"), &opened(1));
    world.put_traffic("node2", call(30, owner_of(&visitor), "10.1.2.30", "10.1.2.22:8080"), &opened(1));
    let edges: Vec<_> = world.edges(Pods).into_iter().filter(|edge| edge.starts_with("node2")).collect();
    assert_eq!(edges, ["node2 -> api-1:8080 x1 Inferred", "node2 -> api-2:8080 x1"]);
}

#[test]
fn a_pods_container_is_not_drawn_before_its_runtime_lists_it() {
    let world = &mut World::shop();
    let before = world.view(Containers);
    let early = Process {
        placement: Placement { in_pod: true, ..(*placed("0123456789abcdef")).clone() }.into(),
        ..process(50, "wget", "")
    };
    world.put("node1", early.clone());
    world.put_traffic("node1", call(50, owner_of(&early), "10.1.1.50", "10.1.2.30:5432"), &opened(1));
    let after = world.view(Containers);
    assert_eq!((names(&after), edge_lines(&after)), (names(&before), edge_lines(&before)));
}

#[test]
fn the_platforms_servers_have_names_and_its_traffic_a_purpose() {
    let world = &mut World::shop();
    world.put("watcher", slice_of("default", "kubernetes", 6443, &["10.0.0.9"]));
    world.put("node2", AppAddress { server: at("10.0.0.9:4040") });
    for server in ["10.0.0.9:6443", "10.0.0.9:4040", "10.0.0.9:53", "10.0.0.9:80", "10.0.0.8:80", "203.0.113.1:53"] {
        world.put_traffic("node2", db_calls(server), &opened(1));
    }
    let servers = ["DNS resolver:53", "Heddle:4040", "Internet:53", "Kubernetes API server:6443"];
    assert_eq!(from_db(world)[..4], servers.map(|server| format!("db-0 -> {server} x1")));
    assert_eq!(world.node(Workloads, "Private addresses").addresses, [ip("10.0.0.8").addr(), ip("10.0.0.9").addr()]);

    let mut checked = pod(meta("shop", "checked"), "node2", Some("10.1.2.60"));
    checked.containers[0].checked_ports = vec![8081];
    world.run_pod(&checked, 60, 60, "httpd");
    for port in [8081, 8082] {
        world.put_traffic(
            "node2",
            call(0, exited("kubelet", ""), "10.1.2.1", &format!("10.1.2.60:{port}")),
            &opened(1),
        );
    }
    let purposes = |world: &mut World, view| {
        let mut found: Vec<_> = world.view(view).edges.iter().filter_map(|it| Some((it.port?, it.purpose?))).collect();
        found.sort_unstable();
        found
    };
    for view in [Pods, Workloads] {
        assert_eq!(purposes(world, view), [(53, Purpose::Dns), (53, Purpose::Dns), (8081, Purpose::HealthCheck)]);
    }
    world.put_traffic("node2", call(0, exited("curl", ""), "10.1.2.1", "10.1.2.60:8081"), &opened(1));
    assert_eq!(purposes(world, Pods), [(53, Purpose::Dns); 2]);
}
