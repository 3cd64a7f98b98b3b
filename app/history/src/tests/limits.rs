//! What history keeps under its limits and a wrong clock, and what a reply has besides counts.

use heddle_schema::{Detail, Time};

use super::traffic::Batch;
use super::*;

const DAY_MS: i64 = 86_400_000;

/// A Job that makes one connection every five seconds, for so many minutes. Its segments are of 100 s.
fn steady(minutes: i64) -> Batch {
    let mut batch = Batch::new(Retention { age: Duration::from_secs(800), ..Retention::default() }, 0);
    batch.start(1);
    for _ in 0..minutes * 12 {
        batch.connect(1, 100);
        batch.close(1);
        batch.tick(5);
    }
    batch.tick(10);
    batch
}

fn read(store: &Store, from_ms: i64, until_ms: i64, view: ViewName) -> View {
    let request = Request::parse(view, &ViewParams::default()).unwrap();
    views::render(&store.window(from_ms, until_ms, &views::selection::of_view(&request)).unwrap(), &request).unwrap()
}

fn ms(time: Time) -> i64 {
    time.0.as_millisecond()
}

#[test]
fn the_size_limit_takes_processes_then_pods_then_time_and_says_so() {
    let mut batch = steady(6);
    let end_ms = batch.now() + 200_000;
    let mut stages = Vec::new();
    while batch.run.store.timeline(None, end_ms, 1).first == Some(Time::from_ms(START)) {
        let held = batch.run.store.timeline(None, end_ms, 1);
        let [workloads, processes] = [Workloads, Processes].map(|view| read(&batch.run.store, START, end_ms, view));
        assert_eq!(edge_lines(&workloads), ["nightly -> db:5432 x72"]);
        assert_eq!(processes.edges.iter().map(|edge| edge.connections).sum::<u64>(), 72);
        assert_eq!(workloads.summary.covered.unwrap().detail, None);
        stages.push((
            processes.summary.covered.unwrap().detail,
            held.processes_from.is_some(),
            held.pods_from.is_some(),
        ));
        batch = batch.reopened(Retention { bytes: held.bytes - 1, ..Retention::default() }, end_ms);
    }
    stages.dedup();
    assert_eq!(
        stages,
        [(None, false, false), (Some(Detail::Pods), true, false), (Some(Detail::Workloads), true, true)]
    );
    assert!(batch.run.store.stored().iter().all(|segment| segment.detail() == Detail::Workloads));
}

#[test]
fn a_clock_that_leaps_a_year_ahead_and_back_loses_nothing_and_pauses_nothing() {
    let folder = TempDir::new().unwrap();
    let mut run = Run::new(&folder);
    let before = (0..3).map(|_| run.tick(2)).last().unwrap();
    run.tick(365 * 86_400);
    let ahead = (0..3).map(|_| run.tick(2).at_ms).last().unwrap();
    assert_eq!(run.store.moment(ahead, ALL).unwrap().at_ms, ahead);
    run.tick(-365 * 86_400);
    let after = (0..3).map(|_| run.tick(2)).last().unwrap();
    for live in [&before, &after] {
        assert_eq!(structure(&run.store.moment(live.at_ms, ALL).unwrap()), structure(live));
    }
    assert_eq!(
        (run.store.troubles(), ms(run.store.timeline(None, after.at_ms, 1).last.unwrap())),
        (Troubles::default(), after.at_ms)
    );
    // A probe that falls silent is still noticed.
    run.world.probe("node2").silent = true;
    assert_eq!((0..2).map(|_| run.tick(10).gaps(None).len()).last(), Some(1));
}

#[test]
fn after_a_long_stop_history_ages_once_the_clock_has_held_for_a_day() {
    let (batch, restarted_ms) = (steady(1), START + 30 * DAY_MS);
    let store = batch.reopened(Retention::default(), START + 100_000);
    let is_kept_at = |at_ms| {
        while store.run.store.tend(at_ms) {}
        !store.run.store.stored().is_empty()
    };
    assert!((restarted_ms..restarted_ms + DAY_MS).step_by(1_800_000).all(is_kept_at));
    assert!(!is_kept_at(restarted_ms + DAY_MS));
}

#[test]
fn an_edge_and_a_node_have_series_over_a_window_and_the_edge_its_first_and_last_time() {
    let mut batch = steady(2);
    for cpu in [100, 300] {
        batch.run.world.probes["node2"]
            .section
            .edit()
            .usage(&Key::Container("db-0-main".into()), Usage { cpu, memory_bytes: 4096 });
        (0..12).for_each(|_| drop(batch.tick(5)));
    }
    let (store, end_ms) = (&batch.run.store, batch.now());
    let (pods, request) = (read(store, START, end_ms, Pods), Request::parse(Pods, &ViewParams::default()).unwrap());
    let graph = store.window(START, end_ms, &views::selection::of_edge(&request, &pods.edges[0].id)).unwrap();
    let details = views::edge(&graph, &request, &pods.edges[0].id).unwrap();
    let opened: Vec<_> = details.metrics.iter().map(|point| point.opened).collect();
    assert_eq!((details.step_seconds, &opened[..24], opened[24..].iter().sum::<u64>()), (5, &[1; 24][..], 0));
    assert_eq!([details.edge.first_seen, details.edge.last_seen].map(ms), [START, START + 115_000]);

    for (view, name) in [(Pods, "db-0"), (Workloads, "db"), (Namespaces, "shop")] {
        let id = read(store, START, end_ms, view).nodes.into_iter().find(|node| node.name == name).unwrap().id.0;
        let details = views::node(&store.window(START, end_ms, &views::selection::of_node(id)).unwrap(), id).unwrap();
        let cpu: Vec<_> = details.metrics.iter().map(|point| point.cpu).collect();
        assert_eq!((cpu, details.edges[0].connections), ([[10.0; 12], [30.0; 12]].concat(), 24), "{name}");
    }
}

#[test]
fn a_moment_has_the_timeouts_and_the_failed_lookups_that_the_live_map_had_and_no_bytes_that_nobody_saw() {
    let folder = TempDir::new().unwrap();
    let mut run = Run::new(&folder);
    let web = || exited("wget", "web-1-main");
    let flow = Flow { method: Method::Conntrack.into(), ..call(10, web(), "10.1.1.10", "10.1.2.30:6379") };
    let lookup = FailedLookup { owner: web(), name: "dbb.shop".into(), reason: "NXDOMAIN".into() };
    let mut seen = Vec::new();
    for second in (5..=150_i64).step_by(5) {
        let slices = (5..=second).step_by(5).filter(|at| *at >= second - 60).map(|at| slice(-at, 0, 2));
        let timeouts = slices.clone().map(|it| Slice { timed_out: 5, refused: 0, ..it });
        run.world.put_traffic("node1", flow.clone(), &traffic(&Vec::from_iter(timeouts)));
        run.world.put_traffic("node1", lookup.clone(), &traffic(&Vec::from_iter(slices)));
        seen.push(run.tick(5));
    }
    let read = |graph: &Snapshot| {
        let view = render(graph, Workloads);
        let edge = view.edges.iter().find(|edge| edge.port == Some(6379)).unwrap();
        (
            edge.metrics.timed_out,
            edge.metrics.bytes_sent,
            views::node(graph, edge.source.0).unwrap().failed_lookups[0].count,
        )
    };
    for live in &seen {
        let web = render(live, Workloads).nodes.into_iter().find(|node| node.name == "web").unwrap().id.0;
        assert_eq!(read(&run.store.moment(live.at_ms, &views::selection::of_node(web)).unwrap()), read(live));
    }
    assert_eq!(read(&seen[29]), (65, None, 26));
    assert_eq!(read(&run.store.window(START, START + 140_000, ALL).unwrap()), (135, None, 54));
}

#[test]
fn a_read_of_one_namespace_gives_what_a_read_of_all_does_and_holds_less() {
    let folder = TempDir::new().unwrap();
    let mut run = Run::new(&folder);
    // Enough flows for two partitions, in which `shop` and `batch-2` lie apart.
    for port in 0..16_000 {
        let flow = call(30, exited("db", "db-0-main"), "10.1.2.30", &format!("10.1.2.30:{}", 10_000 + port));
        run.world.put_traffic("node2", flow, &opened(1));
    }
    let other = pod(
        Meta { labels: labels(&[("app", "report")]).into(), ..meta("batch-2", "report") },
        "node1",
        Some("10.1.1.77"),
    );
    let owner = run.world.run_pod(&other, 77, 77, "report");
    for server in ["10.1.2.30:5432", "203.0.113.7:443"] {
        run.world.put_traffic("node1", call(77, owner.clone(), "10.1.1.77", server), &opened(4));
    }
    let live = run.tick(0);
    // The third route leads to `kube-system`, which lies in the same partition.
    for (view, flows) in [(Processes, 2), (Pods, 2), (Workloads, 3)] {
        let request =
            Request::parse(view, &ViewParams { namespace: Some("batch-2".into()), ..ViewParams::default() }).unwrap();
        let graph = run.store.moment(START, &views::selection::of_view(&request)).unwrap();
        let [past, then] = [&graph, &live].map(|graph| views::render(graph, &request).unwrap());
        assert_eq!((edge_lines(&past), past.summary.total), (edge_lines(&then), then.summary.total));
        assert_eq!((past.nodes, graph.flow_count()), (then.nodes, flows));
    }
    // The call from `batch-2` is kept with its caller, whose call to the internet is not read for `shop`.
    for view in [Processes, Pods, Workloads] {
        let params = ViewParams { namespace: Some("shop".into()), ..ViewParams::default() };
        let request = Request::parse(view, &params).unwrap();
        let selection = views::selection::of_view(&request);
        let [moment, window] =
            [run.store.moment(START, &selection), run.store.window(START - 30_000, START, &selection)];
        let [past, window, then] = [&moment.unwrap(), &window.unwrap(), &live].map(|graph| {
            let view = views::render(graph, &request).unwrap();
            let is_caller = |it: &&heddle_schema::Node| it.namespace.as_deref() == Some("batch-2");
            let caller = view.context.nodes.iter().find(is_caller).unwrap().id;
            let calls = view.context.edges.iter().filter(|it| it.source == caller).map(|it| it.connections);
            (
                Vec::from_iter(calls),
                graph
                    .links()
                    .any(|link| link.legs[0].server.port == 443 && link.legs[0].server.ip == ip("203.0.113.7")),
            )
        });
        assert_eq!((past, window.0.len(), then), ((vec![4], false), 1, (vec![4], true)), "{view:?}");
    }
    // A policy's read is as small as the routes are few, however many flows there are.
    let graph = run.store.window(START - 30_000, START, &views::policy::selection_for("shop")).unwrap();
    assert!(
        graph.flow_count() < 10 && views::policy::generate(&graph, "shop", None).unwrap().yaml.contains("app: report")
    );
}

#[test]
fn a_moment_counts_its_nodes_without_reading_them() {
    let folder = TempDir::new().unwrap();
    let mut run = Run::new(&folder);
    let live = run.tick(0);
    let past = run.store.moment(START, &views::selection::of_list(true)).unwrap();
    assert_eq!((views::list(&past).views, past.nodes(heddle_model::Kind::Pod).count()), (views::list(&live).views, 0));
}
