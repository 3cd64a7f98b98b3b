//! Generated traffic has one count, however it is read.

use std::collections::BTreeMap;

use heddle_schema::{Covered, Detail, Edge, Requests};
use heddle_views::policy::Proposal;

use super::traffic::Batch;
use super::*;

const DENY_ALL: &str = "{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: deny, namespace: shop}, \
                        spec: {podSelector: {}, policyTypes: [Ingress]}}";
const HOUR_MS: i64 = 3_600_000;

/// Every view, and every grouping in which the Jobs and the database lie apart.
fn ways() -> Vec<Request> {
    let plain =
        [Processes, Containers, Images, Pods, Workloads, Services, Namespaces, Hosts].map(|view| (view, "none"));
    let grouped = [Processes, Pods, Workloads, Services].map(|view| [(view, "namespace"), (view, "workload")]);
    let request = |(view, group): (ViewName, &str)| {
        Request::parse(view, &ViewParams { group: Some(group.into()), ..ViewParams::default() }).unwrap()
    };
    plain.into_iter().chain(grouped.into_iter().flatten()).map(request).collect()
}

/// Opened, refused, bytes and connections. The ballast's edges lead from the database to itself.
fn sum(view: &View) -> [u64; 4] {
    let counted = view.edges.iter().filter(|edge| edge.port.is_none_or(|port| port == 5432));
    let row = |it: &Edge| [it.metrics.opened, it.metrics.refused, it.metrics.bytes_sent.unwrap(), it.connections];
    counted.map(row).fold([0; 4], |sum, row| std::array::from_fn(|it| sum[it] + row[it]))
}

fn expected(batch: &Batch, from_ms: i64, until_ms: i64) -> [u64; 4] {
    let (counts, before) = batch.truth(from_ms, until_ms);
    [counts.opened, counts.refused, counts.bytes_to_server, counts.opened + before]
}

/// On the edges, and as served by the nodes: their counts, and the percentiles of the one node that serves.
fn check_requests(view: &View, asked: &[Asked<'_>], what: &str) {
    let count = |wanted: fn(&str) -> bool| asked.iter().filter(|it| wanted(it.1)).map(|it| u64::from(it.3)).sum();
    let truth: [u64; 3] = [count(|_| true), count(|it| it.starts_with('5')), count(|it| it == "-")];
    let sum = |all: &mut dyn Iterator<Item = Requests>| {
        all.fold([0; 3], |sum, it| [sum[0] + it.count, sum[1] + it.errors, sum[2] + it.unanswered])
    };
    assert_eq!(sum(&mut view.edges.iter().filter_map(|edge| edge.requests)), truth, "{what}");
    let is_known = |edge: &Edge| edge.application == Some(heddle_schema::Application::Postgres);
    assert!(view.edges.iter().all(|edge| edge.requests.is_none() || is_known(edge)), "{what}");
    if view.summary.covered.is_some_and(|it| it.detail.is_some()) {
        return;
    }
    assert_eq!(sum(&mut view.nodes.iter().filter_map(|node| node.metrics.requests)), truth, "served {what}");
    let answered = asked.iter().filter(|it| it.1 != "-");
    let mut times = Vec::from_iter(answered.flat_map(|it| std::iter::repeat_n(it.2, it.3 as usize)));
    times.sort_unstable();
    let read = view.nodes.iter().find_map(|node| node.metrics.response_ms);
    assert_eq!(read.is_none(), times.is_empty(), "{what}");
    for (read_ms, percent) in read.into_iter().flat_map(|it| [(it.p50, 50), (it.p95, 95), (it.p99, 99)]) {
        let true_ms = times[(times.len() * percent).div_ceil(100) - 1] as f64;
        assert!((read_ms / true_ms - 1.0).abs() < 0.05, "p{percent} is {read_ms} for {true_ms} {what}");
    }
}

/// Of every edge of a view: the operations with their statuses, and the series.
fn check_details(
    view: &View,
    request: &Request,
    read: impl Fn(&Selection) -> Snapshot,
    asked: &[Asked<'_>],
    what: &str,
) {
    let (mut truth, mut found, mut in_series) = (BTreeMap::<_, u64>::new(), BTreeMap::<_, u64>::new(), 0);
    for &(name, status, _, count) in asked {
        *truth.entry((name.to_owned(), status.to_owned())).or_default() += u64::from(count);
    }
    for edge in view.edges.iter().filter(|edge| edge.requests.is_some()) {
        let details = views::edge(&read(&views::selection::of_edge(request, &edge.id)), request, &edge.id).unwrap();
        // A route that is idle in a window still has the application of the minute before, and its flows may not.
        let counted = |it: &Edge| (it.requests.filter(|it| it.count > 0), it.response_ms);
        assert_eq!(counted(&details.edge), counted(edge), "{what}");
        in_series += details.metrics.iter().map(|point| point.requests.unwrap_or(0)).sum::<u64>();
        let is_answered = |it: &heddle_schema::TrafficPoint| it.requests > it.unanswered;
        assert!(details.metrics.iter().all(|point| point.response_ms.is_some() == is_answered(point)), "{what}");
        for it in details.operations {
            let plain = it.count - it.unanswered - it.statuses.iter().map(|status| status.count).sum::<u64>();
            let statuses = it.statuses.into_iter().map(|status| (status.code, status.count));
            for (status, count) in statuses.chain([(String::new(), plain), ("-".into(), it.unanswered)]) {
                *found.entry((it.name.clone(), status)).or_default() += count;
            }
        }
    }
    found.retain(|_, count| *count > 0);
    assert_eq!((&found, in_series), (&truth, truth.values().sum()), "{what}");
}

/// What a Job asks, by any number.
fn asked(number: i64) -> Asked<'static> {
    let name = ["SELECT orders", "INSERT orders", ""][number as usize % 3];
    let status = ["", "53300", "", "-", "", "02000", ""][number as usize % 7];
    (name, status, 1 + (number * number) as u64, 1 + number as u32 % 5)
}

fn bounds(covered: Covered) -> (i64, i64) {
    (covered.from.0.as_millisecond(), covered.until.0.as_millisecond())
}

fn check_live(batch: &Batch, graph: &Snapshot) {
    let truth = expected(batch, window_start(graph.at_ms), i64::MAX);
    let asked = batch.asked(window_start(graph.at_ms), i64::MAX);
    for (way, request) in ways().iter().enumerate() {
        let (view, what) = (views::render(graph, request).unwrap(), format!("way {way} at {}", graph.at_ms - START));
        assert_eq!(sum(&view)[..3], truth[..3], "{what}");
        check_requests(&view, &asked, &what);
        if way == 4 {
            check_details(&view, request, |_| graph.clone(), &asked, &what);
        }
    }
}

fn check_window(batch: &Batch, from_ms: i64, until_ms: i64) {
    let store = &batch.run.store;
    let what = format!("from {} to {}", from_ms - START, until_ms - START);
    if matches!(store.window(from_ms, until_ms, &views::selection::FINDINGS), Err(Error::Gap { .. })) {
        return;
    }
    for (way, request) in ways().iter().enumerate() {
        let view =
            views::render(&store.window(from_ms, until_ms, &views::selection::of_view(request)).unwrap(), request)
                .unwrap();
        let covered = view.summary.covered.unwrap();
        // Without pods, nothing says on which host or from which image a workload called.
        if covered.detail != Some(Detail::Workloads) || ![2, 7].contains(&way) {
            let (first_ms, end_ms) = bounds(covered);
            let truth = if first_ms < end_ms { expected(batch, first_ms, end_ms) } else { [0; 4] };
            assert_eq!(sum(&view), truth, "way {way} {what}, {covered:?}: {:?}", edge_lines(&view));
            let (asked, what) = (batch.asked(first_ms, end_ms), format!("way {way} {what}"));
            check_requests(&view, &asked, &what);
            if way == 4 {
                check_details(&view, request, |it| store.window(from_ms, until_ms, it).unwrap(), &asked, &what);
            }
        }
    }
    let proposal = Proposal::read(DENY_ALL, None).unwrap();
    let graph = store.window(from_ms, until_ms, &proposal.selection()).unwrap();
    let (first_ms, end_ms) = bounds(graph.past.as_ref().unwrap().covered);
    let blocked: u64 = proposal.check(&graph, None).unwrap().blocked.iter().map(|flow| flow.connections).sum();
    assert_eq!(blocked, if first_ms < end_ms { expected(batch, first_ms, end_ms)[3] } else { 0 }, "the policy {what}");
    let workloads = render(&graph, Workloads).nodes.into_iter().filter(|it| it.namespace.as_deref() == Some("batch"));
    assert_eq!(Vec::from_iter(workloads.map(|it| it.name)), ["nightly"], "{what}");
}

fn check_moment(batch: &Batch, live: &Snapshot) {
    for (way, request) in ways().iter().enumerate() {
        let graph = batch.run.store.moment(live.at_ms, &views::selection::of_view(request)).unwrap();
        let [past, then] = [&graph, live].map(|graph| views::render(graph, request).unwrap());
        let states =
            |view: &View| Vec::from_iter(view.edges.iter().map(|edge| (edge.id.clone(), edge.state, edge.application)));
        assert_eq!(states(&past), states(&then), "way {way} at {}", live.at_ms - START);
        if past.summary.covered.unwrap().step_seconds == 5 {
            assert_eq!(sum(&past), sum(&then), "way {way} at {}", live.at_ms - START);
            let figures = |it: &Edge| (it.requests.map(|it| Requests { rate: 0.0, ..it }), it.response_ms);
            let [past, then] = [&past, &then].map(|view| Vec::from_iter(view.edges.iter().map(figures)));
            assert_eq!(past, then, "way {way} at {}", live.at_ms - START);
        }
    }
}

/// What is stored does not depend on how far the live map has moved on while a tick was written.
fn check_beside_a_moving_map(graphs: &[Snapshot]) {
    let [still, moving] = [false, true].map(|moves| {
        let folder = TempDir::new().unwrap();
        let store = Arc::new(Store::open(folder.path(), Retention::default()).unwrap());
        let mut recorder = Recorder::new(store.clone(), START);
        for (place, graph) in graphs.iter().enumerate() {
            let next = std::cell::Cell::new(graph);
            let live = || next.replace(graphs.get(place + 1).unwrap_or(graph)).clone().into();
            if moves { recorder.record_live(&live) } else { recorder.record(graph) }
        }
        drop(recorder);
        let moments = graphs.iter().step_by(3).map(|graph| store.moment(graph.at_ms, ALL));
        let all = moments.chain([store.window(START, graphs[graphs.len() - 1].at_ms, ALL)]);
        Vec::from_iter(all.map(|graph| render(&graph.unwrap(), Processes)))
    });
    assert_eq!(still, moving);
}

fn check(actions: Vec<(u8, u32, i64)>, windows: Vec<(u16, u16)>, ballast: u32) {
    // Segments of 100 s, so that most runs cross several.
    let mut batch = Batch::new(Retention { age: Duration::from_secs(800), ..Retention::default() }, ballast);
    let (mut moments, mut restarted_ms) = (Vec::new(), i64::MIN);
    for (action, job, seconds) in actions {
        let runs = batch.start(job);
        match action {
            0..=2 if runs => (0..seconds).for_each(|bytes| {
                batch.connect(job, 1000 + bytes as u64);
                batch.ask(job, asked(bytes + seconds));
                batch.close(job);
            }),
            3 | 4 if runs => batch.connect(job, 10),
            5 if batch.has_open(job) => {
                batch.note(job, Counts { bytes_to_server: 70_000, ..Counts::default() });
                batch.ask(job, asked(seconds));
            }
            6 => drop(batch.close(job)),
            7 if runs => batch.note(job, Counts { refused: 3, ..Counts::default() }),
            8 if runs => batch.replace_process(job),
            9 if runs => batch.delete(job),
            10 => batch.restart_probe(),
            11 => {
                batch.restart_app(job % 2 == 0, seconds / 2);
                restarted_ms = batch.now();
            }
            _ => {}
        }
        let live = batch.tick(seconds);
        // The live map forgets with the app what became of deleted pods and earlier probes.
        if live.at_ms > restarted_ms + 65_000 {
            check_live(&batch, &live);
        }
        moments.push(live);
    }
    (0..4).for_each(|_| drop(batch.tick(10)));
    moments.iter().step_by(3).for_each(|live| check_moment(&batch, live));
    check_beside_a_moving_map(&moments);
    let end_ms = batch.now();
    let at = |part: u16| START + (end_ms - START) * i64::from(part) / 1000;
    let check_windows = |batch: &Batch| {
        check_window(batch, START, end_ms);
        windows.iter().for_each(|&(a, b)| check_window(batch, at(a.min(b)), at(a.max(b))));
    };
    check_windows(&batch);

    for (hours, step_seconds) in [(7, 300), (49, 3600)] {
        batch = batch.reopened(Retention::default(), end_ms + hours * HOUR_MS);
        let graph = batch.run.store.window(START, end_ms, ALL).unwrap();
        assert_eq!(graph.past.unwrap().covered.step_seconds, step_seconds);
        check_windows(&batch);
    }
    for detail in [Detail::Pods, Detail::Workloads] {
        let bytes = batch.run.store.timeline(None, end_ms, 1).bytes - 1;
        batch = batch.reopened(Retention { bytes, ..Retention::default() }, end_ms);
        while batch.run.store.stored().iter().all(|it| it.detail() > detail) {
            let bytes = batch.run.store.timeline(None, end_ms, 1).bytes - 1;
            batch = batch.reopened(Retention { bytes, ..Retention::default() }, end_ms);
        }
        assert_eq!(batch.run.store.window(START, end_ms, ALL).unwrap().past.unwrap().covered.detail, Some(detail));
        check_windows(&batch);
    }
}

#[test]
fn an_old_connection_keeps_its_first_bytes_when_its_pod_is_deleted() {
    for (ballast, seconds) in [(0, 1), (0, 2), (0, 3), (0, 4), (0, 5), (1_001, 20)] {
        let mut batch = Batch::new(Retention::default(), ballast);
        batch.start(1);
        batch.connect(1, 10);
        for seconds in [5; 16].into_iter().chain([seconds]) {
            batch.note(1, Counts { bytes_to_server: 70_000, ..Counts::default() });
            batch.tick(seconds);
        }
        batch.delete(1);
        (0..6).for_each(|_| drop(batch.tick(10)));
        let view = render(&batch.run.store.window(START, batch.now(), ALL).unwrap(), Workloads);
        assert_eq!(sum(&view)[..3], [1, 0, 10 + 17 * 70_000], "{ballast} more flows, {seconds} s");
    }
}

fn actions(most: usize) -> impl Strategy<Value = Vec<(u8, u32, i64)>> {
    prop::collection::vec((0..12_u8, 1..5_u32, 1..20_i64), 1..most)
}

fn windows(count: usize) -> impl Strategy<Value = Vec<(u16, u16)>> {
    prop::collection::vec((0..1000_u16, 0..1000_u16), count)
}

proptest! {
    #![proptest_config(Config { cases: 16, rng_seed: RngSeed::Fixed(17), failure_persistence: None, max_shrink_iters: 0, ..Config::default() })]

    #[test]
    fn a_small_map_has_one_count_live_at_moments_and_over_windows(actions in actions(36), windows in windows(3)) {
        check(actions, windows, 0);
    }
}

proptest! {
    #![proptest_config(Config { cases: 2, rng_seed: RngSeed::Fixed(18), failure_persistence: None, max_shrink_iters: 0, ..Config::default() })]

    #[test]
    fn a_map_with_long_steps_has_one_count_too(actions in actions(24), windows in windows(2)) {
        check(actions, windows, 1_001);
    }
}
