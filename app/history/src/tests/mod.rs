mod lapses;
mod limits;
mod oracle;
mod released;
mod requests;
mod stand_ins;
mod traffic;
mod upgrade;

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use heddle_example::*;
use heddle_graph::{Selection, Troubles};
use heddle_model::report::*;
use heddle_model::{Key, Record};
use heddle_schema::ViewName::{self, *};
use heddle_schema::{Diff, GapCause, NodeEventKind, View, ViewParams};
use heddle_views::{self as views, Request};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use tempfile::TempDir;

use super::*;

const ALL: &Selection = &Selection::EVERYTHING;

struct Run {
    world: World,
    recorder: Recorder,
    store: Arc<Store>,
}

impl Run {
    fn start(folder: &Path, retention: Retention, now: i64) -> Self {
        let store = Arc::new(Store::open(folder, retention).unwrap());
        let known_probes = store.last_probes();
        let checked = store.clone();
        let mut world = World::shop_with(Settings {
            history: Some(Box::new(move || checked.troubles())),
            known_probes,
            ..Settings::default()
        });
        world.now = now;
        Self { world, recorder: Recorder::new(store.clone(), now), store }
    }

    fn new(folder: &TempDir) -> Self {
        Self::start(folder.path(), Retention::default(), START)
    }

    /// Records so many seconds on, and gives the live graph of that moment.
    fn tick(&mut self, seconds: i64) -> Snapshot {
        self.world.now += seconds * 1000;
        let graph = self.world.graph();
        self.recorder.record_live(&|| graph.clone().into());
        while self.store.tend(graph.at_ms) {}
        graph
    }

    /// Runs or ends pod `job-N`, which calls `db`.
    fn job(&self, n: u32, owner: &str, running: bool) {
        let (name, own) = (format!("job-{n}"), format!("10.1.1.{}", 100 + n));
        if running {
            let pod = pod(Meta { owner: owned_by("Job", owner), ..meta("shop", &name) }, "node1", Some(&own));
            let process = self.world.run_pod(&pod, (100 + n).into(), 100 + n, "backup");
            self.world.put_traffic("node1", call((100 + n).into(), process, &own, "10.1.2.30:5432"), &opened(2));
        } else {
            let mine = |key: &Key| {
                format!("{key:?}").contains(&format!("{name}-")) || *key == Key::Object(format!("uid-{name}"))
            };
            self.world.remove("node1", |key| mine(key) || *key == Key::Process(process(100 + n, "", "").key));
            self.world.remove("watcher", mine);
        }
    }
}

fn render(graph: &Snapshot, view: ViewName) -> View {
    views::render(graph, &Request::parse(view, &ViewParams::default()).unwrap()).unwrap()
}

/// Every view, less the figures, which history keeps at a coarser step.
fn structure(graph: &Snapshot) -> Vec<View> {
    let bare = |view| {
        let mut view = render(graph, view);
        view.nodes.iter_mut().for_each(|node| (node.metrics.cpu, node.metrics.memory) = (None, None));
        view.edges
            .iter_mut()
            .for_each(|edge| (edge.connections, edge.metrics, edge.first_seen, edge.last_seen) = Default::default());
        View { summary: Default::default(), ..view }
    };
    [Processes, Containers, Images, Pods, Workloads, Services, Namespaces, Hosts].map(bare).into()
}

fn segment_files(folder: &Path) -> Vec<PathBuf> {
    let mut files: Vec<_> = fs::read_dir(folder.join("history")).unwrap().map(|entry| entry.unwrap().path()).collect();
    files.retain(|path| path.extension().is_some_and(|it| it == "seg" || it == "open"));
    files.sort();
    files
}

fn kinds(graph: &Snapshot) -> Vec<String> {
    graph.findings().findings.into_iter().map(|it| it.kind).filter(|kind| kind.starts_with("history")).collect()
}

proptest! {
    #![proptest_config(Config { cases: 12, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() })]

    #[test]
    fn replay_at_any_moment_has_the_nodes_and_edges_that_the_live_graph_had(
        steps in prop::collection::vec((0..6u8, 0..4u32, any::<bool>(), 1..25i64), 1..30),
    ) {
        let folder = TempDir::new().unwrap();
        // Segments of 100 s, so that most runs cross several.
        let mut run = Run::start(folder.path(), Retention { age: Duration::from_secs(800), ..Retention::default() }, START);
        let mut seen = Vec::new();
        for (action, n, on, seconds) in steps {
            let flow = call(10, exited("wget", "web-1-main"), "10.1.1.10", &format!("203.0.113.{n}:443"));
            match action {
                0 | 1 => run.job(n, "nightly", on),
                2 => run.world.put_traffic("node1", flow, &traffic(&[slice(5, n % 2, u32::from(on))])),
                3 => run.world.probe("node2").silent = on,
                4 => drop(run.world.put("node1", Container { health: n as i32, ..container("loose") })),
                _ => run.world.remove("node2", |key| matches!(key, Key::Listener(_)) && on),
            }
            let live = run.tick(seconds);
            seen.push((live.at_ms, structure(&live), live.findings().findings.len()));
        }
        for (at_ms, live, findings) in seen {
            let replayed = run.store.moment(at_ms + 999, ALL).unwrap();
            prop_assert_eq!(structure(&replayed), live);
            prop_assert_eq!(replayed.findings().findings.len(), findings);
        }
    }
}

#[test]
fn a_window_finds_the_edge_of_a_job_that_has_gone_and_adds_up_its_connections() {
    let folder = TempDir::new().unwrap();
    let mut run = Run::new(&folder);
    run.tick(0);
    run.job(1, "nightly", true);
    for round in 0..40 {
        // Ten connections every 20 s, of which the probe reports the last minute's.
        let slices: Vec<_> = ((round - 2).max(0)..=round).map(|round| slice(-20 * round - 10, 10, 0)).collect();
        let flow = call(101, owner_of(&process(101, "backup", "job-1-main")), "10.1.1.101", "10.1.2.30:5432");
        run.world.put_traffic("node1", flow, &traffic(&slices));
        run.tick(20);
    }
    (0..2).for_each(|_| drop(run.tick(20)));
    run.job(1, "nightly", false);
    let now = run.tick(20).at_ms;
    assert!(!names(&render(&run.store.moment(now, ALL).unwrap(), Workloads)).contains(&"nightly"));

    let window = render(&run.store.window(START - 5_000, now, ALL).unwrap(), Workloads);
    assert!(edge_lines(&window).contains(&"nightly -> db:5432 x400".to_owned()), "{:?}", edge_lines(&window));
    assert_eq!(window.nodes.iter().find(|node| node.name == "nightly").unwrap().state, "gone");
    assert_eq!(window.summary.gaps.iter().map(|gap| gap.cause).collect::<Vec<_>>(), [GapCause::Retention]);
    assert!(!names(&render(&run.store.window(now, now, ALL).unwrap(), Workloads)).contains(&"nightly"));

    let pod = render(&run.store.moment(START + 30_000, ALL).unwrap(), Pods)
        .nodes
        .into_iter()
        .find(|it| it.name == "job-1")
        .unwrap();
    let events: Vec<_> =
        run.store.node_history(pod.id.0, START, now, |_| true).events.iter().map(|it| it.event).collect();
    assert_eq!(events, [NodeEventKind::Removed, NodeEventKind::Added]);
    assert_eq!(run.store.node_history(pod.id.0, START, now, |_| false).events, []);
    assert!(run.store.timeline(None, now, 100).changes.len() == 2);
}

#[test]
fn a_past_edge_has_its_totals_and_no_made_up_steps() {
    let folder = TempDir::new().unwrap();
    let mut run = Run::new(&folder);
    let live = run.tick(0);
    let (request, id) = (Request::parse(Pods, &ViewParams::default()).unwrap(), &render(&live, Pods).edges[0].id);
    let [live, past] =
        [live, run.store.moment(START, ALL).unwrap()].map(|graph| views::edge(&graph, &request, id).unwrap());
    assert_eq!((past.edge.connections, past.metrics.len()), (live.edge.connections, 0));
    assert!(live.metrics.iter().any(|point| point.opened > 0));
}

#[test]
fn a_long_quiet_time_reads_back() {
    let folder = TempDir::new().unwrap();
    let mut run = Run::new(&folder);
    let live = (0..60).map(|_| run.tick(2)).last().unwrap();
    assert_eq!(structure(&run.store.moment(live.at_ms, ALL).unwrap()), structure(&live));
}

#[test]
fn a_step_that_is_written_in_parts_reads_back_whole() {
    let folder = TempDir::new().unwrap();
    let mut run = Run::new(&folder);
    run.world.put_all("node1", (1000..6000).map(|pid| process(pid, "worker", "web-1-main").into()));
    let live = run.tick(0);
    assert_eq!(render(&run.store.moment(START, ALL).unwrap(), Processes).nodes, render(&live, Processes).nodes);
}

fn diff(run: &mut Run, from_ms: i64, view: ViewName, expand: bool) -> Diff {
    let (before, after) = (run.store.moment(from_ms, ALL).unwrap(), run.tick(1));
    views::compare(&before, &after, &Request::parse(view, &ViewParams::default()).unwrap(), expand).unwrap()
}

fn sizes(diff: &Diff) -> [usize; 5] {
    [
        diff.added.nodes.len(),
        diff.added.edges.len(),
        diff.removed.nodes.len(),
        diff.removed.edges.len(),
        diff.changed.len(),
    ]
}

#[test]
fn a_new_client_is_one_workload_and_one_edge_and_a_rollout_one_changed_workload() {
    let folder = TempDir::new().unwrap();
    let mut run = Run::new(&folder);
    run.tick(0);
    for view in [Processes, Containers, Images, Pods, Workloads, Services, Namespaces, Hosts] {
        assert_eq!(sizes(&diff(&mut run, START, view, false)), [0; 5], "{view:?}");
    }
    let deployment = |image: &str| Controller {
        meta: meta("shop", "report"),
        kind: "Job".into(),
        images: vec![image.into()],
        ..Controller::default()
    };
    run.world.put("watcher", deployment("report:1"));
    (0..3).for_each(|n| run.job(n, "report", true));
    assert_eq!(sizes(&diff(&mut run, START, Workloads, false)), [1, 1, 0, 0, 0]);

    let rolled_from = run.world.now;
    run.world.put("watcher", deployment("report:2"));
    (0..6).for_each(|n| run.job(n, "report", n >= 3));
    let rollout = diff(&mut run, rolled_from, Pods, false);
    assert_eq!(sizes(&rollout), [0, 0, 0, 0, 1]);
    let changes: Vec<_> =
        rollout.changed[0].changes.iter().map(|it| format!("{} {} {}", it.field, it.from, it.to)).collect();
    assert_eq!(changes, ["image report:1 report:2", "replaced 3 3"]);
    assert_eq!(sizes(&diff(&mut run, rolled_from, Pods, true)), [3, 3, 3, 3, 0]);
}

#[test]
fn downtime_of_the_app_or_a_probe_is_a_gap_and_never_an_empty_map() {
    let folder = TempDir::new().unwrap();
    Run::new(&folder).tick(0);

    let mut run = Run::start(folder.path(), Retention::default(), START + 60_000);
    run.world.probe("node2").silent = true;
    run.tick(1);
    assert!(
        matches!(run.store.moment(START + 61_000, ALL), Err(Error::Outside { .. })),
        "a half-gathered map was recorded"
    );
    let resumed = run.tick(10).at_ms;
    assert!(matches!(run.store.moment(START + 30_000, ALL), Err(Error::Gap { .. })));
    let gaps = render(&run.store.moment(resumed, ALL).unwrap(), Hosts).summary.gaps;
    assert_eq!(
        gaps.iter().map(|gap| (gap.cause, gap.name.as_deref())).collect::<Vec<_>>(),
        [(GapCause::Probe, Some("node2"))]
    );

    run.world.probe("node2").silent = false;
    let back = run.tick(5).at_ms;
    assert_eq!(render(&run.store.moment(back, ALL).unwrap(), Hosts).summary.gaps, []);
    run.world.probes.values_mut().for_each(|probe| probe.silent = true);
    let emptied = (0..12).map(|_| run.tick(20).at_ms).last().unwrap();
    assert!(run.store.moment(emptied, ALL).is_err());
    let refusal = run.store.moment(START - 1000, ALL).err().unwrap().to_string();
    assert!(refusal.contains("runs from 2027-01-15T08:00:00Z to 2027-01-15T08:03:56Z"), "{refusal}");
}

#[test]
fn the_gap_of_a_probe_that_is_silent_through_a_restart_ends_when_it_returns() {
    for returns_after in [0, 4, 600] {
        let folder = TempDir::new().unwrap();
        let mut run = Run::new(&folder);
        let heard = run.tick(0).at_ms;
        run.world.probe("node2").silent = true;
        let stopped = (0..3).map(|_| run.tick(10).at_ms).last().unwrap();
        drop(run);

        let mut run = Run::start(folder.path(), Retention::default(), stopped + 60_000);
        run.world.probe("node2").silent = true;
        (0..returns_after / 4).for_each(|_| drop(run.tick(4)));
        run.world.probe("node2").silent = false;
        let back = run.tick(1).at_ms;
        run.tick(5);
        let node2 = render(&run.store.moment(heard, ALL).unwrap(), Hosts).nodes[1].id;
        for gaps in [
            run.store.moment(stopped, ALL).unwrap().gaps(None),
            run.store.window(heard, back + 5_000, ALL).unwrap().gaps(None),
            run.store.gaps(stopped + 20_000, stopped + 30_000),
            run.store.node_history(node2.0, heard, back, |_| true).gaps,
        ] {
            let silences: Vec<_> = gaps.iter().filter(|gap| gap.cause == GapCause::Probe).collect();
            let [gap] = silences[..] else { panic!("after {returns_after} s: {gaps:?}") };
            assert_eq!((gap.host, gap.from.0.as_millisecond()), (Some(node2), heard));
            assert!((back - 1000..back).contains(&gap.until.0.as_millisecond()), "after {returns_after} s: {gap:?}");
        }
        assert_eq!(run.store.moment(back, ALL).unwrap().gaps(None), []);
    }
}

#[test]
fn a_diff_names_a_probe_that_is_silent_now_and_only_for_its_own_cluster() {
    let folder = TempDir::new().unwrap();
    let mut run = Run::new(&folder);
    run.tick(0);
    run.world.probe("watcher").silent = true;
    let live = run.tick(20);
    let gaps = |cluster: &str| {
        let request = Request::parse(Pods, &ViewParams { cluster: Some(cluster.into()), ..ViewParams::default() });
        views::compare(&run.store.moment(START, ALL).unwrap(), &live, &request.unwrap(), false).unwrap().gaps
    };
    assert_eq!(
        gaps("default").iter().map(|gap| gap.name.as_deref()).collect::<Vec<_>>(),
        [Some("the cluster watcher")]
    );
    assert_eq!(gaps("other"), []);
}

#[test]
fn retention_deletes_the_oldest_by_age_and_by_size() {
    for retention in [
        Retention { age: Duration::from_secs(400), bytes: u64::MAX },
        Retention { bytes: 12_000, ..Retention::default() },
    ] {
        let folder = TempDir::new().unwrap();
        let mut run = Run::start(folder.path(), retention, START);
        let now = (0..60).map(|_| run.tick(25).at_ms).last().unwrap();
        let held = run.store.timeline(None, now, 10);
        let on_disk: u64 = segment_files(folder.path()).iter().map(|path| fs::metadata(path).unwrap().len()).sum();
        let age_ms = now - held.first.unwrap().0.as_millisecond();
        assert!(on_disk == held.bytes && on_disk <= retention.bytes, "{on_disk}");
        assert!(
            (100_000..1_000_000).contains(&age_ms) && age_ms <= retention.age.as_millis() as i64 + 50_000,
            "{age_ms}"
        );
        assert_eq!(held.gaps, []);
    }
}

#[test]
fn a_damaged_segment_is_reported_and_skipped_and_the_others_open() {
    let damages: [fn(&mut Vec<u8>); 3] = [|bytes| bytes[100] ^= 1, |bytes| bytes.truncate(500), |bytes| bytes[0] = 0];
    for damage in damages {
        let folder = TempDir::new().unwrap();
        for round in 0..3 {
            let mut run = Run::start(folder.path(), Retention::default(), START + round * 10_000);
            (0..3).for_each(|_| drop(run.tick(2)));
        }
        let victim = &segment_files(folder.path())[1];
        let mut bytes = fs::read(victim).unwrap();
        damage(&mut bytes);
        fs::write(victim, bytes).unwrap();

        let mut run = Run::start(folder.path(), Retention::default(), START + 40_000);
        assert!(matches!(run.store.moment(START + 14_000, ALL), Err(Error::Damaged { .. })));
        assert!(run.store.moment(START + 4_000, ALL).is_ok() && run.store.moment(START + 24_000, ALL).is_ok());
        let gaps = render(&run.store.window(START + 2_000, START + 26_000, ALL).unwrap(), Pods).summary.gaps;
        assert_eq!(gaps.iter().filter(|gap| gap.cause == GapCause::Damaged).count(), 1);
        assert_eq!(kinds(&run.tick(1)), ["history-damaged"]);
        fs::remove_file(victim).unwrap();
        run.tick(1);
        assert_eq!(kinds(&run.tick(1)), [""; 0]);
    }
}

#[test]
fn a_newer_store_is_refused_untouched_and_so_is_a_second_app() {
    let folder = TempDir::new().unwrap();
    let refusal = || Store::open(folder.path(), Retention::default()).err().unwrap().to_string();
    let first = Store::open(folder.path(), Retention::default()).unwrap();
    assert!(refusal().contains("another app is using"));
    drop(first);

    fs::remove_file(folder.path().join("history/lock")).unwrap();
    fs::write(folder.path().join("history/format"), "heddle history 3\n").unwrap();
    fs::write(folder.path().join("history/0000000000001.open"), "").unwrap();
    assert!(refusal().contains("format version 3"));
    assert_eq!(fs::read_dir(folder.path().join("history")).unwrap().count(), 2);
}

/// The test runs itself as the victim, which records as fast as it can and says how far it has got.
#[test]
fn after_each_of_100_kills_the_store_opens_and_has_lost_at_most_5_seconds() {
    const VICTIM: &str = "HISTORY_VICTIM";
    let retention = Retention { age: Duration::from_secs(80), ..Retention::default() };
    let marker = |at_ms: i64| Record::from(container(&format!("at-{}", at_ms / 3000)));
    if let Ok(task) = std::env::var(VICTIM) {
        let (now, folder) = task.split_once(' ').unwrap();
        let mut run = Run::start(Path::new(folder), retention, now.parse().unwrap());
        let section = run.world.probes["node1"].outbox.section();
        for _ in 0..10_000 {
            section.edit().replace([marker(run.world.now + 1000)]);
            println!("\nlive {}", run.tick(1).at_ms);
        }
        return;
    }
    let (folder, mut random, mut now) = (TempDir::new().unwrap(), StdRng::seed_from_u64(9), START);
    for _ in 0..100 {
        let mut victim = Command::new(std::env::current_exe().unwrap());
        victim
            .args(["after_each_of_100_kills", "--nocapture"])
            .env(VICTIM, format!("{now} {}", folder.path().display()));
        let mut victim = victim.stdout(Stdio::piped()).spawn().unwrap();
        let lines = BufReader::new(victim.stdout.take().unwrap()).lines();
        let mut reached = lines.filter_map(|line| line.unwrap().strip_prefix("live ")?.parse::<i64>().ok());
        let early = reached.nth(random.random_range(0..12)).expect("the victim records");
        std::thread::sleep(Duration::from_micros(random.random_range(0..8000)));
        victim.kill().unwrap();
        victim.wait().unwrap();
        let killed_at = reached.last().unwrap_or(early) + 1000;

        let store = Store::open(folder.path(), retention).unwrap();
        let last = store.moment(killed_at, ALL).unwrap();
        assert!(killed_at - last.at_ms <= 5000 && store.troubles() == Troubles::default());
        assert!(names(&render(&last, Containers)).contains(&&*marker(last.at_ms).as_container().unwrap().name));
        now = killed_at + 1000;
    }
}

#[test]
fn the_past_has_zones_and_the_bytes_that_crossed_them() {
    let folder = TempDir::new().unwrap();
    let mut run = Run::new(&folder);
    for (name, address) in [("node1", "10.0.0.1"), ("node2", "10.0.0.2")] {
        let meta = Meta { labels: labels(&[("topology.kubernetes.io/zone", name)]).into(), ..meta("", name) };
        run.world.put("watcher", Node { meta, ..api_node(name, address) });
    }
    let live = run.tick(0);
    for _ in 0..4 {
        run.tick(10);
    }
    let past = run.store.window(START - 60_000, START + 40_000, ALL).unwrap();
    for graph in [&live, &past] {
        let edge = edge_between(graph, Workloads, "api", "db").edge;
        assert_eq!((edge.metrics.bytes(), edge.metrics.cross_zone_bytes), (Some(200), Some(100)));
        let request = Request::parse(Pods, &ViewParams { q: Some("ns:shop zone:node2".into()), ..Default::default() });
        assert_eq!(names(&views::render(graph, &request.unwrap()).unwrap()), ["api-2", "db-0"]);
    }
}
