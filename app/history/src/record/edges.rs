//! The traffic of each tick: the difference between what the live map has and what has been stored.
//!
//! A flow that comes, goes, moves to other ends or changes its state is stored at once. The growth of the rest waits
//! for a flush, which a large map has once a step.

use std::io::{self, Write};
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use heddle_graph::{
    CORRECTABLE_MS, EarlierTraffic, Link, MeterId, Operations, PackedOperations, Signs, Snapshot, Totals, grown,
};
use heddle_model::report::WINDOW_MS;
use smallvec::{SmallVec, smallvec};

use super::ledger::{Account, Ledger, Standing};
use super::shares::{self, RequestShare, RequestShares, Share, Span};
use crate::format::{GAUGES, Layout};
use crate::part::Partitions;
use crate::segment::Writer;
use crate::table::{RTT_SAMPLES, RTT_SUM_US, counts_of, signed};

/// If more flows change in one tick, to flush is cheaper than to remember what was stored of each.
const MOST_APART: usize = 20_000;

/// A flush looks at the live map after each so many.
const TABLES_AT_ONCE: u32 = 32;

/// Gives the live map as it is at the time.
pub type Live<'a> = &'a dyn Fn() -> Arc<Snapshot>;
type Shares = (Box<[Share]>, Box<[RequestShare<'static>]>);

pub struct Edges {
    layout: Layout,
    ledger: Ledger,
    /// For each leg of each flow, by its table and row.
    accounts: Vec<HashMap<u32, SmallVec<[Account; 1]>>>,
    /// What is stored of most flows: the map at the last flush, and the step that it was in.
    flushed: EarlierTraffic,
    last_step_ms: Option<i64>,
    /// And of those that have been stored since.
    apart: HashMap<MeterId, Shares>,
    /// Kept for their room.
    scratch: [Vec<Share>; 2],
    operations: Operations,
}

/// What one tick does to each flow.
#[derive(Clone, Copy)]
struct Pass<'a> {
    /// For its links alone.
    previous: &'a Snapshot,
    graph: &'a Snapshot,
    span: Span,
    flushing: bool,
}

impl Edges {
    pub fn new(layout: Layout) -> Self {
        let (accounts, flushed, apart, scratch, operations) = Default::default();
        let ledger = Ledger::new(Partitions(layout.partitions));
        Self { layout, ledger, accounts, flushed, last_step_ms: None, apart, scratch, operations }
    }

    /// Says whether it flushed, which it may do unasked. It takes the readings out of `previous`, and if the map is
    /// live, it may take those of `graph` too.
    pub fn write(
        &mut self,
        [previous, graph]: [&mut Snapshot; 2],
        live: Option<Live<'_>>,
        flush: bool,
        writer: &mut Writer<impl Write>,
    ) -> io::Result<bool> {
        let mut changed = Vec::new();
        let step_ms = self.layout.step_of(graph.at_ms);
        // A tick that follows a flush in the same step meets all that differs.
        let meets_all = flush && self.flushed.at_ms() == previous.at_ms && self.last_step_ms == Some(step_ms);
        let mut is_whole = !meets_all && (flush || self.last_step_ms.is_none());
        if meets_all {
            graph.each_changed_flow(previous, |change| changed.push(change.flow));
        } else if !is_whole {
            graph.each_notably_changed_flow(previous, |change| {
                if change.relinked || !self.has_signs(graph, change.flow, change.new) {
                    changed.push(change.flow);
                }
            });
            is_whole = self.apart.len() + changed.len() > MOST_APART;
        }
        previous.set_meters(Default::default());
        let flushing = flush || is_whole;
        let last_step_ms = self.last_step_ms.filter(|_| !flushing).unwrap_or(step_ms);
        let from_ms = graph.at_ms - if self.last_step_ms.is_some() { CORRECTABLE_MS } else { 2 * WINDOW_MS };
        let span = Span { from_ms, correctable_from_ms: from_ms, last_step_ms };
        if is_whole {
            changed = self.flushed.flows_with_sharers().collect();
        }
        for &flow in &changed {
            self.update(flow, Pass { previous, graph, span, flushing }, writer)?;
        }
        if flushing {
            let mut flushed = EarlierTraffic::of(graph);
            if is_whole {
                let (done, heir) = (changed.into_iter().collect(), live.zip(Some(&mut flushed)));
                self.flush_all_but(&done, previous, graph, span, heir, writer)?;
            }
            (self.flushed, self.last_step_ms, self.apart) = (flushed, Some(last_step_ms), HashMap::default());
        } else {
            self.flushed.follow(graph);
        }
        self.ledger.finish(graph.at_ms, writer)?;
        Ok(flushing)
    }

    /// The flows that are not `done` read only their own probe's old readings, which go as they are passed. On a large
    /// map this takes so long that the live one replaces all of `graph`'s too, so those are handed over as it goes.
    fn flush_all_but(
        &mut self,
        done: &HashSet<MeterId>,
        previous: &Snapshot,
        graph: &mut Snapshot,
        span: Span,
        mut heir: Option<(Live<'_>, &mut EarlierTraffic)>,
        writer: &mut Writer<impl Write>,
    ) -> io::Result<()> {
        for table in 0..graph.tables().end.max(previous.tables().end) {
            graph.fetch_flows_of(table);
            let gone = previous.flows_of(table).filter(|(flow, _)| graph.links_of(*flow).is_empty());
            for (flow, _) in graph.flows_of(table).chain(gone).filter(|(flow, _)| !done.contains(flow)) {
                self.update(flow, Pass { previous, graph, span, flushing: true }, writer)?;
            }
            self.flushed.forget(table);
            if let Some((live, heir)) = heir.as_mut().filter(|_| (table + 1) % TABLES_AT_ONCE == 0) {
                heir.take_over(graph, table + 1, &live());
            }
        }
        Ok(())
    }

    /// Lets go of the readings that the live map has replaced since the last flush.
    pub fn follow(&mut self, live: &Snapshot) {
        self.flushed.follow(live);
    }

    fn has_signs(&self, graph: &Snapshot, flow: MeterId, links: &[Link]) -> bool {
        let signs = links.iter().flat_map(|link| link.legs.iter().zip(graph.totals_by_leg(link)));
        let signs = signs.map(|(leg, totals)| if leg.ends.is_some() { totals.signs() } else { Signs::default() });
        let accounts = self.accounts.get(flow.table as usize).and_then(|rows| rows.get(&flow.row));
        accounts.is_some_and(|accounts| accounts.iter().map(|it| it.signs).eq(signs))
    }

    fn update(&mut self, flow: MeterId, mut pass: Pass<'_>, writer: &mut Writer<impl Write>) -> io::Result<()> {
        let (graph, links) = (pass.graph, pass.graph.links_of(flow));
        let replaced = Some(pass.previous.links_of(flow)).filter(|old| !std::ptr::eq(*old, links));
        // A flow that only moves takes all that it still has along. What its probe has forgotten stays where it was.
        if let Some((old, new)) = replaced.and_then(<[Link]>::first).zip(links.first())
            && old.flow.record() == new.flow.record()
        {
            let first_ms = graph.traffic(&new.flow).slices().next().map_or(i64::MAX, |slice| slice.start_ms);
            pass.span.from_ms =
                new.flow.origin.app_time(first_ms).clamp(graph.at_ms - 2 * WINDOW_MS, pass.span.from_ms);
        }
        let [mut stored, mut held] = std::mem::take(&mut self.scratch);
        let (mut stored_requests, mut held_requests) = (RequestShares::new(), RequestShares::new());
        match self.apart.remove(&flow) {
            Some((shares, requests)) => {
                stored.extend(shares.iter().filter(|share| pass.span.holds(share)));
                stored_requests.extend(requests.into_iter().filter(|share| share.at_ms >= pass.span.from_ms));
            }
            None => {
                let span = Span { last_step_ms: self.last_step_ms.unwrap_or(i64::MIN), ..pass.span };
                let flushed = self.flushed.with_readings_of(flow);
                shares::collect(flushed, flushed.links_of(flow), &self.layout, span, &mut stored);
                shares::collect_requests(flushed, flushed.links_of(flow), span.from_ms, &mut stored_requests);
            }
        }
        shares::collect(graph, links, &self.layout, pass.span, &mut held);
        shares::collect_requests(graph, links, pass.span.from_ms, &mut held_requests);

        let mut accounts = grown(&mut self.accounts, flow.table).remove(&flow.row).unwrap_or_default();
        if replaced.is_some() {
            for share in shares::difference(&[], &stored) {
                let account = accounts.get(share.leg as usize).filter(|account| account.edge != 0);
                account.inspect(|account| self.ledger.post(account, share.step_ms, &share.row));
            }
            let changes = [&[][..], &stored_requests];
            shares::request_difference(changes, &self.layout, &mut self.operations, |leg, step_ms, sum| {
                accounts.get(leg as usize).inspect(|account| self.ledger.post_requests(account, step_ms, sum));
            });
            let gone = Standing { totals: &Totals::default(), server_name: &[], now_ms: graph.at_ms };
            accounts.iter_mut().try_for_each(|account| self.ledger.mark(account, gone, writer))?;
            accounts = smallvec![Account::default(); links.iter().map(|link| link.legs.len()).sum()];
            stored.clear();
            stored_requests.clear();
        }
        let mut changes = shares::difference(&held, &stored);
        Self::post(&mut self.ledger, graph, links, &mut accounts, &mut changes, writer)?;
        let changes = [&held_requests[..], &stored_requests];
        shares::request_difference(changes, &self.layout, &mut self.operations, |leg, step_ms, sum| {
            accounts.get(leg as usize).inspect(|account| self.ledger.post_requests(account, step_ms, sum));
        });
        self.ledger.spill(writer)?;
        if !accounts.is_empty() {
            self.accounts[flow.table as usize].insert(flow.row, accounts);
        }
        if !pass.flushing {
            // A flow that moves later takes along what is older than this tick's span, too.
            held.clear();
            shares::collect(
                graph,
                links,
                &self.layout,
                Span { from_ms: graph.at_ms - 2 * WINDOW_MS, ..pass.span },
                &mut held,
            );
            held_requests.clear();
            shares::collect_requests(graph, links, graph.at_ms - 2 * WINDOW_MS, &mut held_requests);
            let owned = |it: RequestShare<'_>| RequestShare {
                operations: PackedOperations::into_owned(it.operations),
                leg: it.leg,
                at_ms: it.at_ms,
            };
            self.apart.insert(flow, (held.as_slice().into(), held_requests.into_iter().map(owned).collect()));
        }
        stored.clear();
        held.clear();
        self.scratch = [stored, held];
        Ok(())
    }

    fn post(
        ledger: &mut Ledger,
        graph: &Snapshot,
        links: &[Link],
        accounts: &mut [Account],
        shares: &mut [Share],
        writer: &mut Writer<impl Write>,
    ) -> io::Result<()> {
        let legs =
            links.iter().flat_map(|link| link.legs.iter().zip(graph.totals_by_leg(link)).map(move |it| (link, it)));
        for (place, ((link, (leg, totals)), account)) in (0..).zip(legs.zip(accounts)) {
            let Some(ends) = &leg.ends else { continue };
            let own = shares.partition_point(|it| it.leg < place)..shares.partition_point(|it| it.leg <= place);
            if account.edge == 0 && (totals.signs().active || !own.is_empty()) {
                *account = ledger.open(link, leg, ends, graph.route(link.flow.meter(), place as usize), writer)?;
            }
            note_rtt(&mut shares[own.clone()], &totals);
            shares[own].iter().for_each(|share| ledger.post(account, share.step_ms, &share.row));
            let server_name = if totals.protocols.has_tls() { graph.server_name(link) } else { &[] };
            ledger.mark(account, Standing { totals: &totals, server_name, now_ms: graph.at_ms }, writer)?;
        }
        Ok(())
    }
}

/// The round-trip time is sampled in the last step that gains traffic.
fn note_rtt(shares: &mut [Share], totals: &Totals) {
    let gains = |share: &&mut Share| share.step_ms != GAUGES && counts_of(&share.row).has_traffic();
    if let Some((share, rtt_us)) = shares.iter_mut().rfind(gains).zip(totals.rtt_us()) {
        (share.row[RTT_SUM_US], share.row[RTT_SAMPLES]) = (signed(rtt_us), 1);
    }
}
