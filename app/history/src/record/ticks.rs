//! Turns a series of snapshots into the ticks of one segment.

use std::io::{self, Write};

use heddle_graph::{CORRECTABLE_MS, Snapshot};
use heddle_model::report::SLICE_MS;
use heddle_model::wire::figures_every;
use heddle_model::{Kind, NodeId};

use super::edges::{Edges, Live};
use super::nodes::{Changes, Nodes};
use crate::format::{Layout, Overview};
use crate::part::{Partitions, SHARED, Stream};
use crate::segment::{Writer, round_down, round_up};

/// A map with up to this many flows has steps as fine as a probe's slices, and is flushed at every tick.
const SMALL_MAP: usize = 1_000;
pub const LONG_STEP_MS: i64 = 30_000;
/// Beyond the time between a probe's figures, for their way to the map.
const DELAY_MS: i64 = 1_500;
/// An empty tick only says that the app is up.
const QUIET_MS: i64 = 2_000;

pub struct Ticks<W> {
    pub writer: Writer<W>,
    pub layout: Layout,
    /// If its tick was a flush, it may lack readings.
    pub previous: Snapshot,
    nodes: Nodes,
    edges: Edges,
    counts: Vec<u64>,
    settled_ms: Option<i64>,
    written_ms: Option<i64>,
}

/// What a tick must store, beside what has changed.
#[derive(Clone, Copy, Default)]
pub struct Due<'a> {
    pub traffic: bool,
    pub usage: bool,
    /// Without `usage`, that of these nodes.
    pub measured: &'a [NodeId],
    /// The tick itself, even if it is empty.
    pub tick: bool,
}

impl Layout {
    pub fn starting_with(graph: &Snapshot) -> Self {
        let step_ms = if graph.flow_count() <= SMALL_MAP { SLICE_MS } else { LONG_STEP_MS };
        let (floor_ms, partitions) =
            (round_up(graph.at_ms - CORRECTABLE_MS, step_ms), Partitions::for_flows(graph.flow_count()).0);
        Self { step_ms, floor_ms, partitions, ..Self::default() }
    }

    /// Whether the map has outgrown it so far that recording or reading would cost too much.
    pub fn is_outgrown_by(&self, graph: &Snapshot) -> bool {
        self.step_ms < LONG_STEP_MS && graph.flow_count() > 2 * SMALL_MAP
            || Partitions::for_flows(graph.flow_count()).0 >= 4 * self.partitions
    }
}

impl<W: Write> Ticks<W> {
    pub fn new(out: W, layout: Layout) -> io::Result<Self> {
        let (writer, previous) = (Writer::new(out, layout)?, Snapshot::default());
        let (nodes, edges) = (Nodes::new(Partitions(layout.partitions)), Edges::new(layout));
        Ok(Self { writer, layout, previous, nodes, edges, counts: Vec::new(), settled_ms: None, written_ms: None })
    }

    /// Gives the tick's overview, unless there was nothing to write.
    pub fn write(
        &mut self,
        mut graph: Snapshot,
        live: Option<Live<'_>>,
        mut overview: Overview,
        due: Due<'_>,
    ) -> io::Result<Option<Overview>> {
        let (now_ms, step_ms) = (graph.at_ms, self.layout.step_ms);
        let lag_ms = figures_every(graph.speakers().len()).as_millis() as i64 + DELAY_MS;
        let settled_ms =
            if self.layout.merged { self.layout.step_of(now_ms) } else { round_down(now_ms - lag_ms, step_ms) };
        let is_new_step = self.settled_ms.is_none_or(|before_ms| before_ms < settled_ms);

        self.writer.begin(now_ms);
        let all_usage =
            due.usage || self.written_ms.is_none_or(|ms| self.layout.step_of(ms) < self.layout.step_of(now_ms));
        let changes = Changes::between([&self.previous, &graph], all_usage, due.measured);
        // Edges go first, so that no readings are held while a large map's nodes are written.
        let flush = due.traffic || is_new_step || step_ms < LONG_STEP_MS;
        let flushed = self.edges.write([&mut self.previous, &mut graph], live, flush, &mut self.writer)?;
        let keep_up = || live.filter(|_| flushed).into_iter().for_each(|live| self.edges.follow(&live()));
        self.nodes.write([&self.previous, &graph], changes, &mut overview, &mut self.writer, keep_up)?;
        self.previous = graph;
        self.settled_ms = if flushed { Some(settled_ms) } else { self.settled_ms };

        let counts = Kind::ALL.map(|kind| self.previous.count(kind) as u64);
        if self.counts != counts {
            (self.counts, overview.counts) = (counts.into(), counts.into());
        }
        if self.written_ms.is_none() {
            (overview.changes, overview.namespaces) = Default::default();
        }
        let is_empty = self.writer.is_idle() && overview == Overview::default() && !due.tick && !is_new_step;
        if is_empty && self.written_ms.is_some_and(|written_ms| now_ms - written_ms < QUIET_MS) {
            return Ok(None);
        }
        self.written_ms = Some(now_ms);
        let stored = Some(Box::new(overview.clone()));
        self.writer.add(Stream::Overview.at(SHARED), 0, |tick| tick.overview = stored)?;
        // Nothing comes late to a converted segment.
        self.writer.commit(flushed.then_some(if self.layout.merged { now_ms } else { settled_ms }))?;
        Ok(Some(overview))
    }
}
