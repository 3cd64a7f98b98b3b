use super::*;

#[test]
fn the_shop_has_its_true_edges_in_every_view_each_counted_once() {
    let world = &mut World::shop();
    assert_eq!(
        world.edges(Pods),
        [
            "api-1 -> db-0:5432 x1 via shop/db",
            "api-2 -> db-0:5432 x1 via shop/db",
            "web-1 -> api-1:8080 x3 via shop/api",
            "web-1 -> api-2:8080 x3 via shop/api",
            "web-1 -> node-agent-node2:9100 x6",
        ]
    );
    let by_workload = ["api -> db:5432 x2 via shop/db", "web -> api:8080 x6 via shop/api", "web -> node-agent:9100 x6"];
    assert_eq!(world.edges(Workloads), by_workload);
    assert_eq!(world.edges(Services), by_workload[..2]);
    assert_eq!(world.edges(Namespaces), ["shop -> kube-system:9100 x6"]);
    assert_eq!(world.edges(Images), [""; 0]);
    assert_eq!(
        world.edges(Hosts),
        ["node1 -> node2:5432 x1 via shop/db", "node1 -> node2:8080 x3 via shop/api", "node1 -> node2:9100 x6"]
    );
    assert!(world.edges(Processes).contains(&"wget -> httpd:9100 x6".to_owned()));
}

#[test]
fn an_exited_program_shows_for_as_long_as_its_edges() {
    let world = &mut World::shop();
    assert_eq!(world.node(Processes, "wget").state, "exited");
    world.remove("node1", |key| matches!(key, Key::Flow(_)));
    assert!(!names(&world.view(Processes)).contains(&"wget"));
}

#[test]
fn loopback_belongs_to_a_namespace_and_a_bridge_address_to_its_host() {
    let world = &mut docker_hosts();
    for (host, name, n) in [("a", "one", 2), ("a", "two", 3), ("b", "three", 2), ("b", "four", 4)] {
        run(world, host, container(name), n);
        world.put_traffic(host, call(n.into(), exited("wget", name), "127.0.0.1", "127.0.0.1:80"), &opened(1));
    }
    world.put_traffic("a", call(3, exited("wget", "two"), "172.17.0.3", "172.17.0.2:80"), &opened(1));
    world.put_traffic("a", call(3, exited("wget", "two"), "172.17.0.3", "172.17.0.4:80"), &traffic(&[slice(5, 0, 1)]));
    assert_eq!(world.edges(Containers), ["two -> Private addresses:80 x0 failed 1", "two -> one:80 x1"]);
}

#[test]
fn the_edge_goes_to_the_sockets_owner_or_stops_at_what_holds_all_candidates() {
    let world = &mut World::shop();
    let mut meshed = pod(meta("shop", "meshed"), "node1", Some("10.1.1.40"));
    meshed.containers.push(PodContainer { name: "proxy".into(), ..PodContainer::default() }.into());
    let app = world.run_pod(&meshed, 40, 40, "app");
    let proxy = process(41, "envoy", "meshed-proxy");
    world.put("node1", proxy.clone());
    for (local, owner) in
        [("0.0.0.0:1", app.clone()), ("[::]:2", owner_of(&proxy)), ("0.0.0.0:3", app), ("0.0.0.0:3", owner_of(&proxy))]
    {
        world.put("node1", listener(40, local, owner));
    }
    for port in 1..=4 {
        world.put_traffic("node2", call(0, exited("curl", ""), "10.0.0.2", &format!("10.1.1.40:{port}")), &opened(1));
    }
    let mut edges = world.edges(Processes);
    edges.retain(|edge| edge.starts_with("curl"));
    assert_eq!(
        edges,
        ["curl -> app:1 x1", "curl -> envoy:2 x1", "curl -> meshed:3 x1 Ambiguous", "curl -> meshed:4 x1"]
    );
}

/// `old` held 172.17.0.3 until 30 s ago, and `new` has since 20 s ago.
fn reused_address(skew_ms: i64) -> World {
    let mut world = docker_hosts();
    world.probe("a").skew_ms = skew_ms;
    run(&world, "a", container("client"), 2);
    let ago = |seconds: i64| START + skew_ms - seconds * 1000;
    for (name, n, from_ms, until_ms) in [("old", 3, LONG_AGO, ago(30)), ("new", 4, ago(20), 0)] {
        world.put("a", container(name));
        world.put("a", Address { from_ms, until_ms, ..address(n, "172.17.0.3", name) });
        world.put("a", Listener { from_ms, until_ms, ..listener(n, "0.0.0.0:80", exited("httpd", name)) });
    }
    world
}

#[test]
fn an_app_that_falls_behind_takes_no_clock_for_slow_and_still_sees_one_that_is() {
    for (skew_ms, held_ms, told_ms) in [(0, 9_000, 0), (-9_000, 0, -9_000), (-600_000, 9_000, -600_000)] {
        let world = &mut reused_address(0);
        world.graph();
        for _ in 0..20 {
            world.now += 3_000;
            world.probe("a").skew_ms = skew_ms - i64::from(held_ms);
            let frames = world.frames("a");
            world.deliver_held("a", frames, held_ms);
        }
        world.probe("a").silent = true;
        let graph = world.graph();
        assert_eq!(graph.status().probes.iter().map(|probe| probe.clock_skew_ms).min(), Some(told_ms));
    }
}

#[test]
fn traffic_goes_to_whoever_held_the_address_at_the_time_whatever_the_probes_clock() {
    for skew_ms in [0, 600_000] {
        let world = &mut reused_address(skew_ms);
        let slices = [slice(40, 5, 0), slice(25, 0, 2), slice(10, 7, 0)]
            .map(|it| Slice { start_ms: it.start_ms + skew_ms, ..it });
        world.put_traffic("a", call(2, exited("wget", "client"), "172.17.0.2", "172.17.0.3:80"), &traffic(&slices));
        assert_eq!(
            world.edges(Containers),
            ["client -> Vacated addresses:80 x0 failed 2", "client -> new:80 x7", "client -> old:80 x5"]
        );
    }
}

#[test]
fn the_new_holder_of_an_address_inherits_no_edge() {
    let world = &mut reused_address(0);
    let flow = call(2, exited("wget", "client"), "172.17.0.2", "172.17.0.3:80");
    let across_the_end = Slice { last_after_ms: 4_000, ..slice(32, 5, 1) };
    world.put_traffic("a", flow, &traffic(&[across_the_end]));
    assert_eq!(world.edges(Containers), ["client -> Vacated addresses:80 x0 failed 1", "client -> old:80 x5"]);
    world.remove("a", |key| *key == Key::Container("old".into()));
    assert_eq!(world.edges(Containers), ["client -> Vacated addresses:80 x0 failed 1", "client -> old:80 x5"]);
    assert_eq!(world.node(Containers, "old").state, "gone");
    world.wait(100);
    assert_eq!(world.edges(Containers)[0], "client -> Removed pods and containers:80 x5");
}

#[test]
fn a_finished_pod_holds_no_address() {
    let world = &mut World::shop();
    for (name, phase) in [("done", "Succeeded"), ("busy", "Running")] {
        world.put("watcher", Pod { phase: phase.into(), ..pod(meta("shop", name), "node3", Some("10.1.3.5")) });
    }
    world.put_traffic("node1", call(10, exited("wget", "web-1-main"), "10.1.1.10", "10.1.3.5:80"), &opened(1));
    world.put_traffic("node2", accepted(30, exited("db", "db-0-main"), "10.1.3.5", "10.1.2.30:5432"), &opened(2));
    let mut edges = world.edges(Pods);
    edges.retain(|edge| edge.contains("Inferred"));
    assert_eq!(edges, ["busy -> db-0:5432 x2 Inferred", "web-1 -> busy:80 x1 Inferred"]);
}

#[test]
fn a_new_pod_is_never_taken_for_the_outside_whoever_reports_first() {
    let named_by_range = [("10.1.2.0/24", "10.1.2.77"), ("10.1.0.0/20", "10.1.9.77"), ("10.1.2.64/26", "10.1.2.77")];
    for (range, held) in named_by_range.into_iter().chain([("2001:db8:2::/64", "2001:db8:2::77"), ("", "10.9.9.9")]) {
        let (world, new) = (&mut World::shop(), pod(meta("shop", "new"), "node2", Some(held)));
        world.put("watcher", Node { pod_cidrs: vec![range.into()], ..api_node("node2", "10.0.0.2") });
        if range.is_empty() {
            world.put("watcher", new.clone());
        }
        let (before, server) = (world.edges(Pods), std::net::SocketAddr::new(ip(held).addr(), 80).to_string());
        world.put_traffic("node1", call(10, exited("wget", "web-1-main"), "10.1.1.10", &server), &opened(1));
        world.put_traffic("node1", accepted(21, exited("api", "api-1-main"), held, "10.1.1.21:8080"), &opened(1));
        assert_eq!(world.edges(Pods), before, "{range}");
        world.run_pod(&new, 77, 77, "new");
        assert!(world.edges(Pods).contains(&"web-1 -> new:80 x1".to_owned()), "{range}");
    }
}

#[test]
fn a_pod_range_hides_neither_failures_nor_what_no_probe_will_name() {
    let world = &mut World::shop();
    world.put("watcher", Node { pod_cidrs: vec!["10.1.2.0/25".into()], ..api_node("node2", "10.0.0.2") });
    world.put("watcher", Node { pod_cidrs: vec!["10.1.3.0/24".into()], ..api_node("node3", "10.0.0.3") });
    for (server, opened, refused) in [("10.1.2.99:1", 0, 2), ("10.1.2.200:2", 1, 0), ("10.1.3.1:3", 1, 0)] {
        let flow = call(10, exited("wget", "web-1-main"), "10.1.1.10", server);
        world.put_traffic("node1", flow, &traffic(&[slice(5, opened, refused)]));
    }
    let mut edges = world.edges(Pods);
    edges.retain(|edge| edge.contains("addresses"));
    assert_eq!(
        edges,
        [
            "web-1 -> Private addresses:2 x1",
            "web-1 -> Private addresses:3 x1",
            "web-1 -> Vacated addresses:1 x0 failed 2"
        ]
    );
}

#[test]
fn a_call_through_a_service_stops_there_until_its_pod_is_reported_and_is_outside_only_without_a_selector() {
    let world = &mut World::shop();
    let [Record::Service(legacy), _] = service("legacy", "10.2.0.40", 0, &[]) else { unreachable!() };
    world.put("watcher", Service { selector: labels(&[]), ..*legacy });
    for (dialled, server) in [("10.2.0.30:80", "10.1.2.99:1"), ("10.2.0.40:80", "10.9.9.9:2")] {
        let flow = Flow { dialled: at(dialled), ..call(10, exited("wget", "web-1-main"), "10.1.1.10", server) };
        world.put_traffic("node1", flow, &opened(1));
    }
    let edge_to = |world: &mut World, port: &str| world.edges(Pods).into_iter().find(|it| it.contains(port));
    assert_eq!(edge_to(world, ":1 ").unwrap(), "web-1 -> api:1 x1 via shop/api");
    assert_eq!(edge_to(world, ":2 ").unwrap(), "web-1 -> Private addresses:2 x1 via shop/legacy");
    world.run_pod(&pod(meta("shop", "api-3"), "node2", Some("10.1.2.99")), 99, 99, "api");
    assert_eq!(edge_to(world, ":1 ").unwrap(), "web-1 -> api-3:1 x1 via shop/api");
}

fn edges_on(world: &mut World, port: &str) -> Vec<String> {
    world.edges(Pods).into_iter().filter(|it| it.contains(port)).collect()
}

#[test]
fn a_new_pod_is_never_outside_though_its_peer_reports_first() {
    let world = &mut World::shop();
    world.graph();
    world.probe("node2").silent = true;
    let (wget, now) = (exited("wget", "web-1-main"), traffic(&[slice(0, 1, 0)]));
    for server in ["10.1.2.99:1", "10.9.9.9:2", "203.0.113.9:3"] {
        world.put_traffic("node1", call(10, wget.clone(), "10.1.1.10", server), &now);
    }
    world.put_traffic("node1", accepted(10, wget, "10.1.2.99", "10.1.1.10:4"), &now);
    world.wait(10);
    let all = |world: &mut World| [":1 ", ":2 ", ":3 ", ":4 "].map(|port| edges_on(world, port)).concat();
    assert_eq!(all(world), ["web-1 -> Internet:3 x1"]);

    world.run_pod(&pod(meta("shop", "new"), "node2", Some("10.1.2.99")), 99, 99, "api");
    world.probe("node2").silent = false;
    assert_eq!(all(world), ["web-1 -> new:1 x1", "web-1 -> Private addresses:2 x1", "web-1 -> Internet:3 x1"]);
}

#[test]
fn an_outside_edge_waits_for_the_nodes_that_are_awaited_after_a_restart_and_for_none_that_is_silent() {
    let world = &mut World::shop();
    for server in ["10.9.9.9:2", "10.1.2.30:5"] {
        world.put_traffic("node1", call(10, exited("wget", "web-1-main"), "10.1.1.10", server), &opened(1));
    }
    let before = [edges_on(world, ":2 "), edges_on(world, ":5 ")].concat();
    assert_eq!(before, ["web-1 -> Private addresses:2 x1", "web-1 -> db-0:5 x1"]);
    world.restart();
    ["node2", "watcher"].into_iter().for_each(|name| world.probe(name).silent = true);
    assert_eq!(edges_on(world, "addresses"), [""; 0]);
    world.wait(16);
    assert_eq!(edges_on(world, ":2 "), before[..1]);
}

#[test]
fn outside_addresses_go_by_name_then_network_then_class_with_callers_apart() {
    let networks = [("office", "192.168.0.0/16"), ("printers", "192.168.7.0/24")];
    let networks = networks.map(|(name, network)| (name.to_owned(), network.parse().unwrap())).into();
    let world = &mut World::shop_with(Settings { networks, ..Settings::default() });
    let curl = exited("curl", "");
    for (server, name) in [
        ("192.168.7.1:1", "wiki.example"),
        ("192.168.7.1:2", ""),
        ("192.168.1.1:3", ""),
        ("[fd00::1]:4", ""),
        ("203.0.113.9:5", ""),
    ] {
        world.put_traffic("node1", Flow { name: name.into(), ..call(0, curl.clone(), "10.0.0.1", server) }, &opened(1));
    }
    world.put_traffic("node1", accepted(0, exited("sshd", ""), "203.0.113.9", "10.0.0.1:22"), &opened(1));
    let mut edges = world.edges(Hosts);
    edges.retain(|edge| !edge.contains("node2"));
    assert_eq!(
        edges,
        [
            "Internet (inbound) -> node1:22 x1",
            "node1 -> Internet:5 x1",
            "node1 -> Private addresses:4 x1",
            "node1 -> office:3 x1",
            "node1 -> printers:2 x1",
            "node1 -> wiki.example:1 x1",
        ]
    );
}

#[test]
fn a_removed_container_stays_for_its_own_calls() {
    let world = &mut docker_hosts();
    run(world, "a", container("server"), 2);
    world.put_traffic("a", call(9, exited("backup", "0123456789abcdef"), "172.17.0.9", "172.17.0.2:80"), &opened(1));
    assert_eq!(world.edges(Containers), ["0123456789ab -> server:80 x1"]);
}

#[test]
fn a_flow_that_comes_as_a_process_goes_gets_none_of_its_readings() {
    let world = &mut World::shop();
    let key = world.put("node1", process(77, "busy", "web-1-main"));
    world.probes["node1"].section.edit().usage(&key, Usage { cpu: 999, memory_bytes: 1 << 40 });
    world.graph();
    world.remove("node1", |it| *it == key);
    world.put_traffic("node1", call(10, exited("wget", "web-1-main"), "10.1.1.10", "10.1.2.30:5432"), &opened(2));
    assert!(world.edges(Workloads).contains(&"web -> db:5432 x2".to_owned()));
}

#[test]
fn the_traffic_of_a_pod_that_left_before_the_watcher_spoke_is_its_deployments() {
    let world = &mut World::shop();
    world.probe("watcher").silent = true;
    world.graph();
    let of_web = |key: &Key| !matches!(key, Key::Flow(_) | Key::Address { .. }) && format!("{key:?}").contains("web-1");
    for probe in ["node1", "watcher"] {
        world.remove(probe, |key| of_web(key) || *key == Key::Process(process(10, "", "").key));
    }
    world.graph();
    world.probe("watcher").silent = false;
    let edges = world.edges(Workloads);
    assert!(edges.contains(&"web -> api:8080 x6 via shop/api".into()), "{edges:?}");
}
