use heddle_model::wire::Machine;
use heddle_model::{Hello, Record};
use heddle_schema::{Condition, Id, Node, ProbeState};

use super::*;

fn agents(world: &mut World) -> Vec<Node> {
    world.view(Pods).nodes.into_iter().filter(|pod| pod.name.starts_with("node-agent")).collect()
}

fn stop(world: &World, pod: &Pod) {
    for record in runtime_of(pod) {
        match record {
            Record::Container(it) => world.put("node1", Container { state: ContainerState::Exited.into(), ..*it }),
            other => world.put("node1", Sandbox { ready: false, ..other.as_sandbox().unwrap().clone() }),
        };
    }
}

fn ids(nodes: &[Node]) -> Vec<Id> {
    nodes.iter().map(|node| node.id).collect()
}

#[test]
fn static_pods_with_one_uid_are_apart_each_with_its_own_mirror_and_container() {
    let world = &mut World::shop();
    let pods = agents(world);
    let identities: Vec<_> =
        pods.iter().map(|pod| pod.pod.clone().unwrap()).map(|it| (it.node, it.uid, it.mirror_uid)).collect();
    let expected =
        ["node1", "node2"].map(|node| (node.to_owned(), STATIC_UID.to_owned(), Some(format!("mirror-{node}"))));
    assert_eq!(identities, expected);
    for pod in pods {
        let children = world.details(Pods, &pod.name).children;
        assert_eq!(children.iter().map(|child| child.host).collect::<Vec<_>>(), [pod.host]);
    }
    assert_eq!(world.node(Workloads, "node-agent").members, Some(2));
}

#[test]
fn a_pod_has_one_id_whichever_sources_speak() {
    let before = ids(&agents(&mut World::shop()));
    let silenced: [fn(&Key) -> bool; 2] =
        [|key| matches!(key, Key::Object(_) | Key::Kubelet), |key| matches!(key, Key::Container(_) | Key::Sandbox(_))];
    for source in silenced {
        for with_watcher in [true, false] {
            let world = &mut World::shop();
            world.probe("watcher").silent = !with_watcher;
            ["node1", "node2"].into_iter().for_each(|node| world.remove(node, source));
            let pods = agents(world);
            assert_eq!(ids(&pods), before);
            assert_eq!(pods[0].pod.as_ref().unwrap().mirror_uid.is_some(), with_watcher);
        }
    }
}

#[test]
fn a_container_whose_sandbox_is_gone_joins_by_host_and_uid() {
    let world = &mut World::shop();
    world.remove("node1", |key| *key == Key::Sandbox("node-agent-node1-sandbox".into()));
    assert_eq!(world.details(Pods, "node-agent-node1").children.len(), 1);
}

#[test]
fn pods_on_a_node_without_a_probe_are_marked_and_a_probe_overrules_the_api_server() {
    let world = &mut World::shop();
    world.put("watcher", api_node("node3", "10.0.0.3"));
    world.put("watcher", mirror_of(&static_pod("node3")));
    world.put("watcher", pod(meta("shop", "imagined"), "node1", Some("10.1.1.99")));
    world.put("watcher", Pod { phase: "Pending".into(), ..pod(meta("shop", "waiting"), "", None) });
    let view = world.view(Pods);
    let unprobed: Vec<_> = view.nodes.iter().filter(|pod| pod.unprobed).map(|pod| &*pod.name).collect();
    assert_eq!(unprobed, ["node-agent-node3", "waiting"]);
    assert!(!names(&view).contains(&"imagined"));
    assert!(world.node(Hosts, "node3").unprobed);
}

#[test]
fn the_runtime_says_whether_a_pod_lives() {
    let world = &mut World::shop();
    world.put("node1", Pod { phase: "Pending".into(), ready: false, ..static_pod("node1") });
    let stuck = world.node(Pods, "node-agent-node1");
    assert_eq!((&*stuck.state, stuck.condition), ("running", Condition::Ok));

    world.remove("node1", |key| *key == Key::Object(STATIC_UID.into()));
    stop(world, &static_pod("node1"));
    assert_eq!(world.node(Pods, "node-agent-node1").state, "terminated");
}

#[test]
fn a_deleted_pod_leaves_the_map_before_the_runtime_collects_it_and_its_workload_keeps_its_edges() {
    let world = &mut World::shop();
    let edges = world.edges(Workloads);
    ["node1", "watcher"]
        .into_iter()
        .for_each(|probe| world.remove(probe, |key| *key == Key::Object("uid-web-1".into())));
    assert_eq!(world.node(Pods, "web-1").condition, Condition::Pending);
    stop(world, &pod(meta("shop", "web-1"), "node1", None));
    world.remove("node1", |key| *key == Key::Process(process(10, "", "").key));
    for view in [Containers, Pods] {
        assert!(names(&world.view(view)).iter().all(|name| !name.starts_with("web-1")), "{view:?}");
    }
    assert_eq!(world.edges(Workloads), edges);
    assert!(world.edges(Pods).contains(&"web -> api-2:8080 x3 via shop/api".to_owned()));
}

#[test]
fn owners_become_workloads() {
    let view = World::shop().view(Workloads);
    let kinds: Vec<_> =
        view.nodes.iter().map(|node| format!("{} {}", node.subkind.as_ref().unwrap(), node.name)).collect();
    assert_eq!(kinds, ["StaticPod node-agent", "DaemonSet api", "Database db", "Deployment web"]);
}

#[test]
fn compose_projects_and_units_of_two_hosts_stay_apart() {
    let world = &mut docker_hosts();
    for host in ["a", "b"] {
        let labels = labels(&[("com.docker.compose.project", "blog"), ("com.docker.compose.service", "web")]);
        run(world, host, Container { labels: labels.into(), ..container("blog-web-1") }, 2);
        let placement = heddle_model::cgroup::Placement::from_proc("0::/system.slice/cron.service");
        world.put(host, Process { placement: placement.into(), ..process(50, "cron", "") });
    }
    assert_eq!(names(&world.view(Workloads)), ["cron.service", "cron.service", "web", "web"]);
    assert_eq!(names(&world.view(Services)), ["cron.service", "cron.service", "web", "web"]);
    assert_eq!(names(&world.view(Namespaces)), ["blog", "blog", "system.slice", "system.slice"]);
    assert_eq!(world.node(Images, "busybox:1").members, Some(2));
}

#[test]
fn a_reused_pid_is_a_new_process() {
    let world = &mut docker_hosts();
    let first = world.put("a", process(7, "job", ""));
    let before = world.node(Processes, "job").id;
    world.remove("a", |key| *key == first);
    world.put("a", Process { key: ProcessKey { pid: 7, start_ticks: 2 }, ..process(7, "job", "") });
    assert_ne!(world.node(Processes, "job").id, before);
}

fn twin_of_a(probe: &str, boot_id: &str, booted_ms: i64) -> Hello {
    let machine = Machine { boot_id: boot_id.into(), booted_ms, ..World::hello("a").machine.unwrap() };
    Hello { probe: probe.into(), machine: Some(machine), node_name: "a".into(), started_ms: START, ..World::hello("a") }
}

#[test]
fn a_second_probe_a_restarted_one_and_a_reboot_are_the_same_host() {
    let world = &mut docker_hosts();
    let id = world.node(Hosts, "a").id;

    world.add_probe(twin_of_a("second", "a", LONG_AGO));
    assert_eq!(world.node(Hosts, "a").id, id);
    let states = |world: &mut World| world.graph().status().probes.iter().map(|probe| probe.state).collect::<Vec<_>>();
    assert_eq!(states(world), [ProbeState::Live, ProbeState::Standby, ProbeState::Live]);

    world.probe("a").silent = true;
    world.disconnect("a");
    assert_eq!(world.node(Hosts, "a").id, id);
    assert_eq!(states(world), [ProbeState::Live; 2]);

    // The machine loses power, so its connection is not even closed.
    world.probe("second").silent = true;
    world.wait(5);
    world.add_probe(twin_of_a("rebooted", "next boot", world.now - 1000));
    assert_eq!(world.node(Hosts, "a").id, id);
}

#[test]
fn perfect_clones_are_two_hosts_even_when_one_falls_silent() {
    let world = &mut docker_hosts();
    world.add_probe(twin_of_a("clone", "its own boot", LONG_AGO + 5));
    let hosts = ids(&world.view(Hosts).nodes);
    assert_eq!(hosts.len(), 3);
    world.probe("clone").silent = true;
    world.wait(60);
    assert_eq!(ids(&world.view(Hosts).nodes), hosts);
}

#[test]
fn a_silent_probes_nodes_turn_stale_and_only_later_go() {
    let world = &mut World::shop();
    let before = world.edges(Pods);
    world.probe("node2").silent = true;
    world.wait(14);
    assert!(!world.node(Pods, "db-0").stale);
    world.wait(2);
    assert!(world.node(Pods, "db-0").stale && !world.node(Pods, "web-1").stale);
    assert_eq!(world.edges(Pods), before);
    world.wait(180);
    assert!(world.node(Pods, "db-0").unprobed);
    world.probe("node2").silent = false;
    assert_eq!(world.edges(Pods), before);
}

#[test]
fn a_probe_is_not_stale_while_its_report_may_be_waiting_for_a_busy_app() {
    // How long reports wait, and after how many seconds of silence it is stale.
    for (delay_ms, due) in [(0, 15), (2_000, 21), (10_000, 45), (600_000, 60)] {
        let world = &mut World::shop();
        world.graph();
        world.probe("node2").silent = true;
        let mut is_stale_after = |seconds: i64, delay_ms| {
            world.now = START + seconds * 1000;
            world.engine.allow_for_delay(delay_ms, world.now);
            world.node(Pods, "db-0").stale
        };
        assert_eq!((1..=60).find(|seconds| is_stale_after(*seconds, delay_ms)), Some(due));
        assert!(is_stale_after(due + 1, 600_000), "a delay brings no probe back");
    }
}

#[test]
fn clusters_with_the_same_addresses_never_mix() {
    let world = &mut World::shop();
    let alone = world.edges(Pods);
    world.add_probe(Hello { cluster: "other".into(), ..World::hello("far") });
    world.put_all("far", machine("10.0.0.1", "docker"));
    world.put("far", Kubelet { node_name: "node1".into(), ..Kubelet::default() });
    world.put_traffic("far", call(0, exited("curl", ""), "10.0.0.1", "10.1.2.30:5432"), &opened(1));
    assert_eq!(world.edges(Pods), alone);
    assert!(world.edges(Processes).contains(&"curl -> Private addresses:5432 x1".to_owned()));
}

/// A deleted pod's sources let go of it one by one, in any order.
#[test]
fn derivation_ends_whichever_parts_of_a_deleted_pod_are_left() {
    for gone in 0..32 {
        let (world, doomed) = (&mut World::shop(), pod(meta("shop", "doomed"), "node1", Some("10.1.1.50")));
        let owner = world.run_pod(&doomed, 50, 50, "lingering");
        world.put_traffic("node1", call(50, owner, "10.1.1.50", "10.1.2.30:5432"), &opened(1));
        world.graph();
        let key = Record::from(doomed.clone()).key();
        for (bit, probe) in [(1, "watcher"), (2, "node1")] {
            world.remove(probe, |it| gone & bit != 0 && *it == key);
        }
        world.remove("node1", |it| gone & 4 != 0 && *it == Record::from(process(50, "", "")).key());
        for record in runtime_of(&doomed) {
            match record {
                Record::Sandbox(it) if gone & 8 != 0 => _ = world.put("node1", Sandbox { ready: false, ..*it }),
                Record::Container(it) if gone & 16 != 0 => {
                    world.put("node1", Container { state: ContainerState::Exited.into(), exit_code: Some(0), ..*it });
                }
                _ => {}
            }
        }
        assert_eq!(names(&world.view(Processes)).contains(&"lingering"), gone & 4 == 0 || gone & 27 != 27, "{gone}");
        let is_a_pod = world.view(Pods).nodes.iter().any(|node| node.name == "doomed" && node.pod.is_some());
        assert_eq!(is_a_pod, gone & 27 != 27, "{gone}");
        assert!(
            world.edges(Workloads).contains(&"doomed -> db:5432 x1".to_owned()),
            "{gone}: {:?}",
            world.edges(Workloads)
        );
    }
}

#[test]
fn a_deleted_pods_calls_start_at_its_service_whenever_the_endpoints_drop_it() {
    for is_dropped_first in [false, true] {
        let (world, mut doomed) = (&mut World::shop(), pod(meta("shop", "doomed"), "node1", Some("10.1.1.50")));
        doomed.meta.labels = labels(&[("app", "front")]).into();
        let owner = world.run_pod(&doomed, 50, 50, "lingering");
        world.put_traffic("node1", call(50, owner, "10.1.1.50", "10.1.2.30:5432"), &opened(1));
        world.put_all("watcher", service("front", "10.96.0.77", 0, &["doomed"]));
        let before = world.edges(Services);
        assert!(before.iter().any(|edge| edge.starts_with("front -> ")), "{before:?}");

        world.put_all("watcher", service("front", "10.96.0.77", 0, &[]));
        if is_dropped_first {
            world.graph();
        }
        let keys = [Record::from(doomed.clone()).key(), Record::from(process(50, "", "")).key()];
        ["watcher", "node1"].into_iter().for_each(|probe| world.remove(probe, |it| keys.contains(it)));
        stop(world, &doomed);
        assert!(!world.view(Pods).nodes.iter().any(|node| node.name == "doomed" && node.pod.is_some()));
        assert_eq!(world.edges(Services), before, "{is_dropped_first}");
    }
}
