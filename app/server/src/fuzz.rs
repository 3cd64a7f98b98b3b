//! Fuzz targets for what the app takes from probes, viewers and files.

use heddle_engine::ingest::{Assembler, Event};
use heddle_example::{Restrict, World, call, exited, http, tls};
use heddle_graph::{Scope, Snapshot};
use heddle_model::{Frame, Kind, Received};
use heddle_schema::{ViewName, ViewParams};
use heddle_views::query::Query;
use heddle_views::{self as views, Request};
use prost::Message;

const VIEWS: [ViewName; 4] = [ViewName::Processes, ViewName::Pods, ViewName::Services, ViewName::Hosts];

fn snapshots() -> Vec<Frame> {
    let mut world = World::shop();
    let asked = [("GET /", "", 3, 40), ("POST /pay", "503", 90, 4), ("", "-", 0, 1)];
    for (server, traffic) in [("10.1.2.22:8080", http(&asked)), ("198.51.100.7:443", tls("cards.example", 20))] {
        world.put_traffic("node1", call(10, exited("curl", "web-1-main"), "10.1.1.10", server), &traffic);
    }
    ["watcher", "node1", "node2"].into_iter().flat_map(|probe| world.frames(probe)).collect()
}

/// Reads all that the API would, and checks that no edge dangles.
fn read(graph: &Snapshot) {
    for name in VIEWS {
        let request = Request::parse(name, &ViewParams::default()).unwrap();
        let view = views::render(graph, &request).unwrap();
        heddle_example::edge_lines(&view);
        view.edges.iter().take(2).for_each(|edge| drop(views::edge(graph, &request, &edge.id).unwrap()));
    }
    for node in Kind::ALL.into_iter().flat_map(|kind| graph.nodes(kind)) {
        views::node(graph, node.id).unwrap();
    }
}

#[test]
fn fuzz_the_frame_decoder() {
    let compressed: Vec<_> = snapshots().iter().map(|frame| frame.to_bytes().unwrap()).collect();
    heddle_fuzz::bytes(&compressed, 1000, |bytes| drop(Received::read(bytes)));
    let plain: Vec<_> = snapshots().iter().map(Frame::encode_to_vec).collect();
    heddle_fuzz::bytes(&plain, 1000, |bytes| {
        let compressed = zstd::bulk::compress(bytes, 1).unwrap();
        let frames = [Frame::from_bytes(&compressed), Received::read(&compressed).map(|it| it.frame)];
        frames.into_iter().flatten().for_each(|it| assert_eq!(Frame::decode(&*it.encode_to_vec()).unwrap(), it));
    });
}

#[test]
fn fuzz_frames_through_the_engine_and_the_views() {
    let good = snapshots();
    let mut decoded = 0;
    heddle_fuzz::protobuf(&good.iter().map(Frame::encode_to_vec).collect::<Vec<_>>(), 200, |bytes| {
        let Ok(read_frame) = Received::read(&zstd::bulk::compress(bytes, 1).unwrap()) else { return };
        decoded += 1;
        let mut world = World::new(Default::default());
        // First, so that it stands in for its original.
        let others = good
            .iter()
            .filter(|it| it.hello != read_frame.frame.hello)
            .cloned()
            .map(Received::from)
            .collect::<Vec<_>>();
        for frame in [read_frame].into_iter().chain(others) {
            if let Ok(Some(update)) = Assembler::default().accept(frame, world.now) {
                world.engine.apply(Event::Update(update));
            }
        }
        let graph = world.engine.review(world.now).clone();
        read(&graph);
        read(&graph.restricted(&Scope::of(["shop".to_owned()])));
        assert_eq!(world.engine.review(world.now + 3_600_000).count(Kind::Pod), 0);
    });
    assert!(decoded > 100, "only {decoded} frames reached the engine");
}

#[test]
fn fuzz_queries_and_their_completion() {
    let graph = World::shop().graph();
    let pod = views::describe(&graph, graph.nodes(Kind::Pod).next().unwrap());
    let seeds = [
        r#"ns:shop -name:db (cpu>50% OR memory<=1.5Gi) "two \" words""#,
        "label:app=web ip:10.1.0.0/16 restarts>3 NOT is:stale image:/^a.*b$/",
        r"command: foo(bar|baz) cpu > 4% memory < 10 mb (a|b)-\d+ app:web",
    ];
    heddle_fuzz::text(&seeds, 500, |text| {
        match Query::parse(text) {
            Ok(query) => _ = query.matches(&pod, &Default::default(), &graph),
            Err(error) => assert!(error.span.start <= error.span.end && error.span.end <= text.chars().count()),
        }
        views::complete(&graph, ViewName::Hosts, text, text.chars().count() * 2 / 3);
    });
}

#[test]
fn fuzz_times() {
    let seeds = ["1h 30m", "2027-01-15T08:00:00+01:00", "yesterday 03:45", "now-1m"];
    let now = heddle_schema::time::in_utc(1);
    heddle_fuzz::text(&seeds, 2000, |text| drop(heddle_schema::time::parse(text, &now)));
}

#[test]
fn fuzz_network_policies() {
    let graph = World::shop().graph();
    let seed = "apiVersion: networking.k8s.io/v1\nkind: NetworkPolicy\nmetadata: {name: a, namespace: shop}\nspec:\n  \
                podSelector: {matchLabels: {app: api}}\n  ingress: [{ports: [{port: 80, endPort: 90}], \
                from: [{ipBlock: {cidr: 10.0.0.0/8, except: [10.1.0.0/16]}}]}]";
    assert!(heddle_views::policy::Proposal::read(seed, None).and_then(|it| it.check(&graph, None)).is_ok());
    heddle_fuzz::text(&[seed], 500, |text| {
        drop(heddle_views::policy::Proposal::read(text, None).and_then(|it| it.check(&graph, None)))
    });
}

#[test]
fn fuzz_the_access_file() {
    let seed = "[[token]]\nname = 'a'\ntoken = \"0123456789abcdef\"\nrole = 'viewer'\nnamespaces = ['a/b']\n\
                [[probe]]\ntoken = 'fedcba9876543210'\ncluster = 'c'\nnode = 'n'\n[[group]]\nname = '*'\nrole = 'admin'";
    crate::check_access_file(seed).unwrap();
    heddle_fuzz::text(&[seed], 2000, |text| drop(crate::check_access_file(text)));
}
