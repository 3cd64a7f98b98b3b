//! The traffic of an earlier snapshot, in little room.
//!
//! To keep that snapshot would hold a second minute of every flow. But a later row repeats all of the earlier one that
//! still matters, except its totals and its last slice. So only those are kept, with where to find the rest.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use crate::{CORRECTABLE_MS, Fact, Link, MeterId, Meters, Snapshot, TrafficRow};

#[derive(Default)]
pub struct EarlierTraffic {
    /// Its links, and the meters that are not kept as differences.
    graph: Snapshot,
    /// Each table's links and meters, as in the last snapshot in which that table was followed.
    later: Snapshot,
    /// By table. A row is empty if its flow had no links, or is the same in `later`.
    differences: HashMap<u32, Meters>,
    /// These are kept whole, as their rows are read for the flows of other tables.
    shared_tables: HashSet<u32>,
    /// The one table of `differences` that `graph` has too.
    restored_table: Option<u32>,
}

impl EarlierTraffic {
    pub fn of(graph: &Snapshot) -> Self {
        let links = graph.spread.iter().flat_map(|flow| graph.links_of(*flow));
        let shared = links.flat_map(|link| link.sharers().chain([&link.flow])).map(Fact::meter);
        Self {
            graph: traffic_of(graph),
            later: traffic_of(graph),
            shared_tables: shared.map(|meter| meter.table).collect(),
            ..Self::default()
        }
    }

    pub fn at_ms(&self) -> i64 {
        self.graph.at_ms
    }

    /// The flows whose figures depend on the traffic of other records.
    pub fn flows_with_sharers(&self) -> impl Iterator<Item = MeterId> {
        self.graph.spread.iter().copied()
    }

    /// Lets go of what a later snapshot has too, and of the slices that its probes have forgotten and cannot correct.
    pub fn follow(&mut self, later: &Snapshot) {
        self.follow_up_to(u32::MAX, later);
    }

    /// For one who reads the earlier snapshot itself table by table, and has come to `end`. It follows the tables
    /// before that, and takes their readings out of `earlier`.
    pub fn take_over(&mut self, earlier: &mut Snapshot, end: u32, later: &Snapshot) {
        self.follow_up_to(end, later);
        let is_held = |table: &u32| earlier.meters.get(*table).is_some_and(|it| !it.is_empty());
        let passed = Vec::from_iter((0..end).filter(|table| !self.shared_tables.contains(table)).filter(is_held));
        passed.into_iter().for_each(|table| *earlier.meters.get_mut(table) = Arc::default());
    }

    fn follow_up_to(&mut self, end: u32, later: &Snapshot) {
        self.put_restored_away();
        let (tables, mut earlier) = (later.changed_tables(&self.later), Vec::new());
        for table in tables.into_iter().filter(|table| *table < end && !self.shared_tables.contains(table)) {
            let changed = Vec::from_iter(linked_flows(&self.graph, table).filter_map(|(flow, link)| {
                let (was, is) = (linked_row(&self.later, flow), linked_row(later, flow));
                (!std::ptr::eq(was, is) && was != is).then_some((flow.row, (was, is, link)))
            }));
            let differences = self.differences.entry(table).or_default();
            *differences = differences.rewritten(&changed, |&(was, is, link), difference, _, out| {
                earlier.clear();
                restore(was, difference, &mut earlier);
                // A flow that has lost its links may get new ones, and then has all its slices again.
                let expired_ms =
                    if is.is_empty() { i64::MIN } else { link.flow.origin.probe_time(later.at_ms - CORRECTABLE_MS) };
                out.push(DIFFERS);
                TrafficRow(&earlier).write_difference(TrafficRow(is), expired_ms, out);
            });
            *self.graph.meters.get_mut(table) = Arc::default();
            *self.later.meters.get_mut(table) = later.meters.get(table).cloned().unwrap_or_default();
            *self.later.links.get_mut(table) = later.links.get(table).cloned().unwrap_or_default();
        }
    }

    /// The earlier snapshot, in which the links of this flow can be read. It is quickest table by table.
    pub fn with_readings_of(&mut self, MeterId { table, .. }: MeterId) -> &Snapshot {
        if self.restored_table != Some(table) {
            self.put_restored_away();
            if let Some(differences) = self.differences.get(&table) {
                let flows = Vec::from_iter(linked_flows(&self.graph, table).map(|(flow, _)| (flow.row, flow)));
                let restored = Meters::default().rewritten(&flows, |flow, _, _, out| {
                    restore(linked_row(&self.later, *flow), differences.row(flow.row), out);
                });
                (*self.graph.meters.get_mut(table), self.restored_table) = (restored.into(), Some(table));
            }
        }
        &self.graph
    }

    /// Lets go of one probe's readings.
    pub fn forget(&mut self, table: u32) {
        self.differences.remove(&table);
        [&mut self.graph, &mut self.later].into_iter().for_each(|it| *it.meters.get_mut(table) = Arc::default());
    }

    fn put_restored_away(&mut self) {
        self.restored_table.take().into_iter().for_each(|table| *self.graph.meters.get_mut(table) = Arc::default());
    }
}

/// Begins each difference, as that of an empty row would be empty too.
const DIFFERS: u8 = 1;

fn restore(later: &[u8], difference: &[u8], out: &mut Vec<u8>) {
    match difference.split_first() {
        Some((_, difference)) => TrafficRow(later).write_earlier(difference, out),
        None => out.extend_from_slice(later),
    }
}

fn traffic_of(graph: &Snapshot) -> Snapshot {
    let (meters, links, spread) = (graph.meters.clone(), graph.links.clone(), graph.spread.clone());
    Snapshot { at_ms: graph.at_ms, meters, links, spread, ..Snapshot::default() }
}

/// A row with no links may have gone to a record that has no traffic.
fn linked_row(graph: &Snapshot, flow: MeterId) -> &[u8] {
    if graph.links_of(flow).is_empty() { &[] } else { graph.row(flow) }
}

/// Each with one of its links.
fn linked_flows(graph: &Snapshot, table: u32) -> impl Iterator<Item = (MeterId, &Link)> {
    graph.flows_of(table).filter_map(|(flow, links)| Some((flow, links.first()?)))
}
