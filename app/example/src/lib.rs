//! For tests: probes without sockets, and one small cluster that they describe.

mod load;
mod records;
mod requests;
mod shop;

use std::collections::BTreeMap;

use heddle_model::report::{Key, Traffic};
use heddle_model::wire::Machine;
use heddle_model::{Frame, Hello, Outbox, Record, Section};

pub use heddle_findings::Restrict;
pub use load::*;
pub use records::*;
pub use requests::*;
pub use shop::*;

use heddle_engine::Engine;
use heddle_engine::ingest::{Assembler, Event};
use heddle_findings::{Doctor, HistoryCheck, Mailbox, Mute};
use heddle_graph::Snapshot;
use heddle_graph::roster::KnownProbe;
use heddle_schema::{self as schema, NodeDetails, View, ViewName, ViewParams};
use heddle_views::{self as views, Request};
use ipnet::IpNet;

/// When every world begins. Hosts booted, and pods started, well before.
pub const START: i64 = 1_800_000_000_000;

/// As the app's flags would give them.
#[derive(Default)]
pub struct Settings {
    pub networks: Vec<(String, IpNet)>,
    pub mutes: Vec<Mute>,
    pub history: Option<HistoryCheck>,
    pub mailbox: Mailbox,
    pub known_probes: Vec<KnownProbe>,
    pub retire_after: Option<std::time::Duration>,
}

impl Settings {
    pub fn engine(self) -> Engine {
        let Self { networks, mutes, history, mailbox, known_probes, retire_after } = self;
        let examiner = Some(Box::new(Doctor::new(mutes, history, mailbox)) as _);
        Engine::new(heddle_engine::Settings { networks, examiner, known_probes, retire_after })
    }
}

pub struct World {
    pub engine: Engine,
    pub now: i64,
    pub probes: BTreeMap<String, Reporter>,
}

pub struct Reporter {
    pub outbox: Outbox,
    pub section: Section,
    /// Absent while disconnected.
    pub connection: Option<Assembler>,
    pub silent: bool,
    pub skew_ms: i64,
}

impl World {
    pub fn new(settings: Settings) -> Self {
        Self { engine: settings.engine(), now: START, probes: BTreeMap::new() }
    }

    /// A probe on a machine of its own, in the cluster `default`.
    pub fn hello(name: &str) -> Hello {
        let machine =
            Machine { machine_id: name.into(), boot_id: name.into(), booted_ms: LONG_AGO, ..Machine::default() };
        Hello { probe: name.into(), cluster: "default".into(), machine: Some(machine), ..Hello::default() }
    }

    pub fn add_probe(&mut self, hello: Hello) {
        let (name, outbox) = (hello.probe.clone(), Outbox::new(hello, || {}));
        let section = outbox.section();
        self.probes.insert(name, Reporter { outbox, section, connection: None, silent: false, skew_ms: 0 });
    }

    pub fn put(&self, probe: &str, record: impl Into<Record>) -> Key {
        self.probes[probe].section.edit().put(record)
    }

    pub fn put_all(&self, probe: &str, records: impl IntoIterator<Item = Record>) {
        records.into_iter().for_each(|record| drop(self.put(probe, record)));
    }

    pub fn put_traffic(&self, probe: &str, record: impl Into<Record>, traffic: &Traffic) {
        let key = self.put(probe, record);
        self.probes[probe].section.edit().traffic(&key, traffic);
    }

    pub fn remove(&self, probe: &str, test: impl Fn(&Key) -> bool) {
        self.probes[probe].section.edit().retain(|key| !test(key));
    }

    pub fn probe(&mut self, name: &str) -> &mut Reporter {
        self.probes.get_mut(name).unwrap()
    }

    /// Ends a probe's connection. Unless it is silent, it connects again with its next report.
    pub fn disconnect(&mut self, name: &str) {
        if let Some(event) = self.probe(name).connection.take().and_then(Assembler::closed) {
            self.engine.apply(event);
        }
    }

    /// Starts the app again with the roster that it had stored, and with no other setting.
    pub fn restart(&mut self) {
        let stored = serde_json::to_vec(&Vec::from_iter(self.engine.settle(self.now).roster().entries())).unwrap();
        self.engine =
            Settings { known_probes: serde_json::from_slice(&stored).unwrap(), ..Settings::default() }.engine();
        self.probes.values_mut().for_each(|probe| probe.connection = None);
        self.engine.review(self.now);
    }

    pub fn retire(&mut self, chosen: impl Fn(&KnownProbe) -> bool) {
        let roster = self.graph().roster().clone();
        self.engine
            .apply(Event::Roster(roster.probes().filter(|it| chosen(it)).map(|it| it.retired(self.now)).collect()));
    }

    /// The frames that a probe would send now.
    pub fn frames(&mut self, name: &str) -> Vec<Frame> {
        let (now, probe) = (self.now, self.probe(name));
        let sent_ms = now + probe.skew_ms;
        if probe.connection.is_some() { probe.outbox.heartbeat(sent_ms) } else { probe.outbox.snapshot(sent_ms) }
    }

    /// Passes frames through the wire format and ingest. A refusal is answered with a snapshot.
    pub fn deliver(&mut self, name: &str, frames: Vec<Frame>) {
        self.deliver_held(name, frames, 0);
    }

    /// The same for frames that may have waited so long for a busy app.
    pub fn deliver_held(&mut self, name: &str, frames: Vec<Frame>, held_ms: u32) {
        for frame in frames {
            let (now, probe) = (self.now, self.probe(name));
            let frame = heddle_model::Received::read(&frame.to_bytes().unwrap()).unwrap();
            match probe
                .connection
                .get_or_insert_default()
                .accept(frame, heddle_engine::ingest::Arrival { received_ms: now, held_ms })
            {
                Ok(update) => update.into_iter().for_each(|update| self.engine.apply(Event::Update(update))),
                Err(_) => {
                    let snapshot = probe.outbox.snapshot(now + probe.skew_ms);
                    self.deliver(name, snapshot);
                }
            }
        }
    }

    /// Every probe that is not silent reports, and the engine catches up.
    pub fn graph(&mut self) -> Snapshot {
        let speaking: Vec<_> =
            self.probes.iter().filter(|(_, probe)| !probe.silent).map(|(name, _)| name.clone()).collect();
        for name in speaking {
            let frames = self.frames(&name);
            self.deliver(&name, frames);
        }
        self.engine.review(self.now).clone()
    }

    pub fn wait(&mut self, seconds: i64) -> Snapshot {
        self.graph();
        self.now += seconds * 1000;
        self.graph()
    }

    pub fn view_with(&mut self, view: ViewName, params: ViewParams) -> View {
        views::render(&self.graph(), &Request::parse(view, &params).unwrap()).unwrap()
    }

    pub fn view(&mut self, view: ViewName) -> View {
        self.view_with(view, ViewParams::default())
    }

    /// The one node of a view with this name.
    pub fn node(&mut self, view: ViewName, name: &str) -> schema::Node {
        let found: Vec<_> = self.view(view).nodes.into_iter().filter(|node| node.name == name).collect();
        assert_eq!(found.len(), 1, "nodes named {name}");
        found[0].clone()
    }

    pub fn details(&mut self, view: ViewName, name: &str) -> NodeDetails {
        let id = self.node(view, name).id;
        views::node(&self.graph(), id.0).unwrap()
    }

    /// Of the one edge between the nodes whose names begin so.
    pub fn edge(&mut self, view: ViewName, source: &str, target: &str) -> schema::EdgeDetails {
        edge_between(&self.graph(), view, source, target)
    }

    pub fn edges(&mut self, view: ViewName) -> Vec<String> {
        edge_lines(&self.view(view))
    }
}

pub fn edge_between(graph: &Snapshot, view: ViewName, source: &str, target: &str) -> schema::EdgeDetails {
    let request = Request::parse(view, &ViewParams::default()).unwrap();
    let View { nodes, edges, .. } = views::render(graph, &request).unwrap();
    let is_named = |id, name: &str| nodes.iter().any(|node| node.id == id && node.name.starts_with(name));
    let found: Vec<_> = edges.iter().filter(|it| is_named(it.source, source) && is_named(it.target, target)).collect();
    assert_eq!(found.len(), 1, "edges from {source} to {target}");
    let details = views::edge(graph, &request, &found[0].id).unwrap();
    assert_eq!(details.edge, *found[0]);
    details
}

/// Each operation's name and count.
pub fn operation_counts(details: &schema::EdgeDetails) -> Vec<(&str, u64)> {
    details.operations.iter().map(|it| (&*it.name, it.count)).collect()
}

pub fn names(view: &View) -> Vec<&str> {
    let mut names: Vec<_> = view.nodes.iter().map(|node| &*node.name).collect();
    names.sort_unstable();
    names
}

/// Sorted lines such as `web -> api:8080 x3 via shop/api`, with failures and doubtful evidence noted.
pub fn edge_lines(view: &View) -> Vec<String> {
    let name = |id| &view.nodes.iter().find(|node| node.id == id).expect("an edge dangles").name;
    let line = |edge: &schema::Edge| {
        let port = edge.port.map(|port| format!(":{port}")).unwrap_or_default();
        let mut line = format!("{} -> {}{port} x{}", name(edge.source), name(edge.target), edge.connections);
        line.extend(edge.via.as_ref().map(|via| format!(" via {via}")));
        let failed = edge.metrics.refused + edge.metrics.timed_out;
        line.extend((failed > 0).then(|| format!(" failed {failed}")));
        line.extend((edge.evidence != schema::Evidence::Exact).then(|| format!(" {:?}", edge.evidence)));
        line
    };
    let mut lines: Vec<_> = view.edges.iter().map(line).collect();
    lines.sort();
    lines
}
