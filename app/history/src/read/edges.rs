//! Adds up the traffic of each edge of a moment or a window, and puts the edges in a snapshot.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use foldhash::{HashMap, HashSet};
use heddle_graph::{End, Level, Place, Selection, Snapshot, grown};
use heddle_model::NodeId;
use prost::Message;

use super::aliases::Aliases;
use super::nodes::Times;
use super::sum::{Counting, Sum};
use super::tables::Tables;
use crate::codec::Decoder;
use crate::format::{self, GAUGES, Mark, PutEdge};
use crate::part::{Layer, Stream};
use crate::record::ticks::LONG_STEP_MS;
use crate::segment::{Reader, round_down};
use crate::table::{self, OPEN_AFTER, OPEN_BEFORE, OPEN_OLD, TRAFFIC_TAGS, TrafficRow};

/// No segment has nearly so many edges in one part.
const MOST_SERIALS: u32 = 1 << 27;

/// The steps of one segment that a read adds up.
#[derive(Clone)]
pub struct Steps {
    pub counted: Range<i64>,
    /// Steps from the end of those until this time are not whole yet. They say which edges there are, and count nothing.
    pub noticed_until_ms: i64,
    /// The step that the read begins with, and the one that it ends with, if in this segment.
    pub first_ms: Option<i64>,
    pub last_ms: Option<i64>,
}

pub struct Edges {
    pub is_moment: bool,
    counting: Counting,
    /// Only the edges with an end in this node are kept.
    around: Option<NodeId>,
    namespaces: Vec<String>,
    series_step_ms: Option<i64>,
    /// Whether to read what lies behind the counts of requests.
    with_times: bool,
    decoder: Decoder,
    place_numbers: HashMap<Bytes, u32>,
    places: Vec<Arc<Place>>,
    /// By body and places, as serials mean nothing across segments.
    numbers: HashMap<(Bytes, [u32; 2]), u32>,
    sums: Vec<Sum>,
}

impl Edges {
    pub fn new(is_moment: bool, selection: &Selection, series_step_ms: Option<i64>) -> Self {
        let (decoder, place_numbers, places, numbers, sums) = Default::default();
        Self {
            is_moment,
            counting: Counting::OpenAtStart,
            around: selection.around,
            namespaces: selection.namespaces.clone(),
            series_step_ms,
            with_times: !selection.for_policies,
            decoder,
            place_numbers,
            places,
            numbers,
            sums,
        }
    }

    pub fn len(&self) -> usize {
        self.sums.len()
    }

    /// A flow is stored with its client alone, and its route with both ends. So the routes in the partitions of the
    /// selected namespaces say which others hold their callers.
    pub fn partitions_of_callers(&self, reader: &mut Reader, own: &[u8], times: &Times) -> Result<BTreeSet<u8>> {
        let mut found = BTreeSet::new();
        for partition in own {
            let mut selected = HashSet::default();
            reader.each_tick(Stream::Edges(Layer::Routes).at(*partition), ..=times.read_until_ms, |tick| {
                for put in tick.places {
                    selected.extend(self.is_selected(&put.body)?.then_some(put.serial));
                }
                let calls = tick.edges.iter().filter(|put| selected.contains(&put.target_place));
                found.extend(calls.filter_map(|put| u8::try_from(put.copy_of?).ok()).filter(|it| !own.contains(it)));
                Ok(())
            })?;
        }
        Ok(found)
    }

    fn is_selected(&self, place: &Bytes) -> Result<bool> {
        Ok(format::Place::decode(place.clone())?.namespace.is_some_and(|name| self.namespaces.contains(&name)))
    }

    /// `all` are the partitions of the selected namespaces, in one of which a route with two is skipped. Of any other
    /// partition, it takes only the calls into those namespaces.
    pub fn read(
        &mut self,
        reader: &mut Reader,
        layer: Layer,
        partition: u8,
        all: &[u8],
        times: &Times,
        steps: &Steps,
    ) -> Result<()> {
        if self.is_moment && !reader.layout.merged {
            self.counting = if reader.layout.step_ms < LONG_STEP_MS { Counting::StillOpen } else { Counting::Both };
        }
        // By serial, each edge's number plus 1.
        let (mut numbers, mut places) = (Vec::<u32>::new(), HashMap::default());
        let (is_own, mut selected) = (all.contains(&partition), HashSet::default());
        let mut marks = HashMap::<u32, (i64, Mark)>::default();
        let (gauged, mut earlier_marks) = (reader.layout.has_gauges, Vec::new());
        reader.each_tick(Stream::Edges(layer).at(partition), ..=times.read_until_ms, |tick| {
            for put in tick.places {
                selected.extend((!is_own && self.is_selected(&put.body)?).then_some(put.serial));
                // A copy, or it would keep its whole frame in memory.
                places.insert(put.serial, Bytes::copy_from_slice(&put.body));
            }
            let is_wanted = |put: &PutEdge| match put.copy_of {
                Some(first) => !all.iter().any(|it| u32::from(*it) == first),
                None => is_own || selected.contains(&put.target_place),
            };
            for put in tick.edges.into_iter().filter(is_wanted) {
                ensure!(put.serial < MOST_SERIALS, "an edge has the serial {}", put.serial);
                let serial = put.serial;
                self.edge(put, &places)?.inspect(|number| *grown(&mut numbers, serial) = number + 1);
            }
            for mark in tick.marks {
                let number = numbers.get(mark.serial as usize).and_then(|number| number.checked_sub(1));
                let Some(sum) = number.map(|number| &mut self.sums[number as usize]) else { continue };
                if tick.at_ms > *times.shown.end() {
                    if !self.is_moment {
                        sum.note_protocols(&mark, true);
                    }
                    continue;
                }
                let replaced =
                    marks.insert(mark.serial, (tick.at_ms, mark)).filter(|_| tick.at_ms > *times.shown.start());
                replaced.iter().for_each(|(_, mark)| sum.note_protocols(mark, false));
                earlier_marks.extend(replaced.filter(|_| gauged));
            }
            Ok(())
        })?;
        let current = marks.into_values().map(|it| (it, times.is_last));
        let mut shown = vec![0; if gauged && !self.is_moment { numbers.len() } else { 0 }];
        for ((at_ms, mark), is_at_end) in current.chain(earlier_marks.into_iter().map(|it| (it, false))) {
            let number = numbers.get(mark.serial as usize).and_then(|number| number.checked_sub(1));
            let Some(sum) = number.filter(|_| mark.signs().active).map(|it| &mut self.sums[it as usize]) else {
                continue;
            };
            sum.note_protocols(&mark, false);
            shown.get_mut(mark.serial as usize).into_iter().for_each(|it| *it = numbers[mark.serial as usize]);
            sum.stale = if is_at_end { Some(mark.stale && sum.stale != Some(false)) } else { sum.stale };
            // Converted counts are not exact, so there a window has every edge that was on the map in it.
            if self.is_moment || gauged {
                let first_ms = round_down(at_ms, 1000).saturating_sub((mark.age_seconds as i64).saturating_mul(1000));
                sum.signs = sum.signs.or(mark.signs());
                sum.first_ms =
                    sum.first_ms.min(if self.is_moment { first_ms } else { first_ms.max(steps.counted.start) });
            }
        }
        // And no other, though its long first step may begin well before it.
        let numbers = if gauged && !self.is_moment { shown } else { numbers };
        if numbers.is_empty() {
            return Ok(());
        }
        // No row is older than its step, but for the few seconds that a probe's clock may be ahead.
        let from_ms = if gauged { i64::MIN } else { steps.counted.start.saturating_sub(5_000) };
        reader.each_tick(Stream::Traffic(layer).at(partition), from_ms..=times.read_until_ms, |tick| {
            tick.tables.iter().for_each(|table| self.add_table(table, &numbers, (tick.at_ms, gauged), times, steps));
            Ok(())
        })?;
        if !self.with_times {
            return Ok(());
        }
        reader.each_tick(Stream::Requests(layer).at(partition), from_ms..=times.read_until_ms, |tick| {
            for table in tick.requests.iter().filter(|table| steps.counted.contains(&table.step_ms)) {
                let point_ms = self.series_step_ms.map(|length_ms| round_down(table.step_ms, length_ms));
                for (serial, operations) in table.rows() {
                    let number = numbers.get(serial as usize).and_then(|number| number.checked_sub(1));
                    number.inspect(|it| self.sums[*it as usize].add_requests(table.step_ms, point_ms, &operations));
                }
            }
            Ok(())
        })
    }

    fn add_table(
        &mut self,
        table: &format::Table,
        numbers: &[u32],
        (at_ms, gauged): (i64, bool),
        times: &Times,
        steps: &Steps,
    ) {
        let step_ms = table.step_ms;
        let is_counted = if gauged && self.is_moment { step_ms == GAUGES } else { steps.counted.contains(&step_ms) };
        let is_late = (steps.counted.end..steps.noticed_until_ms).contains(&step_ms);
        if !is_counted && !is_late && step_ms != GAUGES {
            return;
        }
        let (is_first, is_last) = (steps.first_ms == Some(step_ms), steps.last_ms == Some(step_ms));
        for (serial, mut row) in table.rows(&TRAFFIC_TAGS) {
            let Some(number) = numbers.get(serial as usize).and_then(|number| number.checked_sub(1)) else { continue };
            let sum = &mut self.sums[number as usize];
            if step_ms == GAUGES {
                let mut levels = TrafficRow::default();
                if !self.is_moment {
                    sum.note_gauge(steps.counted.start, at_ms.max(*times.shown.start()), &row);
                }
                levels[OPEN_AFTER] = if times.is_last && at_ms <= *times.shown.end() { row[OPEN_AFTER] } else { 0 };
                table::add(&mut sum.row, if is_counted { &row } else { &levels });
            } else if is_late {
                table::add(sum.late.get_or_insert_default(), &row);
            } else {
                sum.note_signs(step_ms, &row);
                row[OPEN_BEFORE] *= i64::from(is_first);
                row[OPEN_AFTER] *= i64::from(is_last);
                row[OPEN_OLD] *= i64::from(is_last);
                sum.add(self.series_step_ms.map(|length_ms| round_down(step_ms, length_ms)), &row);
            }
        }
    }

    fn place(&mut self, body: &Bytes) -> Result<u32> {
        if let Some(number) = self.place_numbers.get(body) {
            return Ok(*number);
        }
        self.place_numbers.insert(Bytes::copy_from_slice(body), self.places.len() as u32);
        self.places.push(Arc::new(self.decoder.place(body.clone())?));
        Ok(self.places.len() as u32 - 1)
    }

    /// Its number, unless it is not wanted.
    fn edge(&mut self, put: PutEdge, places: &HashMap<u32, Bytes>) -> Result<Option<u32>> {
        let mut place = |serial| self.place(places.get(&serial).context("an edge ends at a place that is not stored")?);
        let ends = [place(put.source_place)?, place(put.target_place)?];
        if let Some(around) = self.around {
            let lies_inside = ends.iter().any(|end| self.places[*end as usize].ids().any(|id| id == around));
            if !lies_inside && !put.body.windows(16).take(40).any(|id| id == around.to_bytes()) {
                return Ok(None);
            }
        }
        let key = (put.body, ends);
        Ok(self.numbers.get(&key).copied().or_else(|| {
            self.numbers.insert((Bytes::copy_from_slice(&key.0), ends), self.sums.len() as u32);
            self.sums.push(Sum::default());
            Some(self.sums.len() as u32 - 1)
        }))
    }

    /// What a probe found open counts, unless an earlier probe had connections between the same two ends. To it they
    /// were other edges, if it saw them open and this one found them in a socket table.
    fn count_found(&mut self) -> Result<()> {
        if self.sums.iter().all(|sum| sum.found.is_none()) {
            return Ok(());
        }
        let mut twins = HashMap::<_, Vec<u32>>::default();
        for ((body, _), number) in &self.numbers {
            let format::Edge { source, target, server, .. } = Message::decode(body.clone())?;
            twins.entry((source, target, server.port)).or_default().push(*number);
        }
        for numbers in twins.into_values() {
            let sums = || numbers.iter().map(|number| (*number as usize, &self.sums[*number as usize]));
            let connected_ms = sums().map(|(_, sum)| sum.connected_ms).min().unwrap_or(i64::MAX);
            let Some(first_ms) = sums().filter_map(|(_, sum)| Some(sum.found?.0)).min() else { continue };
            let found = sums().filter_map(|(number, sum)| {
                sum.found.filter(|(ms, _)| *ms == first_ms).map(|(_, count)| (count, number))
            });
            let (count, finder) =
                (found.clone().map(|(count, _)| count).sum::<i64>(), found.max().map_or(0, |(_, number)| number));
            self.sums[finder].counted_found = if first_ms < connected_ms { count.max(0) } else { 0 };
        }
        Ok(())
    }

    /// Drops those that have nothing to show. Gives all the nodes at or around the ends of the rest.
    pub fn settle(&mut self) -> Result<HashSet<NodeId>> {
        self.count_found()?;
        self.sums.iter_mut().filter(|_| !self.is_moment).for_each(Sum::take_signs_from_counts);
        self.numbers.retain(|_, number| self.sums[*number as usize].signs.active);
        let (mut ids, mut met) = (HashSet::default(), vec![false; self.places.len()]);
        for (body, ends) in self.numbers.keys() {
            let format::Edge { source, target, via, .. } = Message::decode(body.clone())?;
            ids.extend([source, target, via].iter().filter_map(|id| NodeId::from_bytes(id).ok()));
            let new_places = ends.iter().filter(|end| !std::mem::replace(&mut met[**end as usize], true));
            ids.extend(new_places.flat_map(|end| self.places[*end as usize].ids()));
        }
        Ok(ids)
    }

    /// `is_unread` says whether the pod of a place was left out of the snapshot only because nobody asked for it.
    pub fn add_to(
        mut self,
        graph: &mut Snapshot,
        aliases: &Aliases,
        tables: &mut Tables,
        is_unread: impl Fn(&Place) -> bool,
    ) -> Result<()> {
        self.places.iter_mut().for_each(|place| aliases.apply(place));
        let mut coarser = HashMap::default();
        let mut edges = Vec::from_iter(self.numbers);
        edges.sort_unstable_by_key(|(_, number)| *number);
        for ((body, ends), number) in edges {
            let sum = std::mem::take(&mut self.sums[number as usize]);
            let (signs, stale) = (sum.signs, sum.stale == Some(true));
            let meter = tables.add(sum.into_reading(self.counting, graph.at_ms));
            let mut ends = ends.into_iter();
            let mut link = self.decoder.link(body, meter, stale, |id| {
                let number = ends.next()?;
                let place = &self.places[number as usize];
                Some(match finest(graph, aliases.of(id), place, &is_unread) {
                    Level::Process => place.clone(),
                    finest => Arc::clone(
                        coarser
                            .entry((number, finest))
                            .or_insert_with(|| Arc::new(Place { finest, ..Place::clone(place) })),
                    ),
                })
            })?;
            link.legs[0].recorded_signs = Some(signs);
            link.legs[0]
                .ends
                .iter_mut()
                .flat_map(|(source, target)| [source, target])
                .for_each(|end: &mut End| end.id = aliases.of(end.id));
            graph.set_links(meter, vec![link]);
        }
        Ok(())
    }
}

fn finest(graph: &Snapshot, id: NodeId, place: &Place, is_unread: impl Fn(&Place) -> bool) -> Level {
    let has = |id: Option<NodeId>| id.is_some_and(|id| graph.node(id).is_some());
    match place.pod {
        _ if has(Some(id)) || is_unread(place) => Level::Process,
        _ if has(place.container) => Level::Container,
        pod if pod.is_none() || has(pod) => Level::Pod,
        _ => Level::Workload,
    }
}
