//! Converts a segment of version 1, by replaying it into snapshots and recording those.
//!
//! Every tick keeps its nodes, edges, findings and figures. Version 1 stored the last minute's figures every five
//! minutes, from which no exact count can be had, so windows over converted time stay as rough as they were.

mod replay;
mod steps;

use anyhow::Result;

use super::block::Blocks;
use super::format::{Index, Layout};
use super::part::Partitions;
use super::record::ticks::{Due, Ticks};
use replay::Replay;

const STEP_MS: i64 = 300_000;

pub struct Converted {
    /// A segment of this version, without its index.
    pub bytes: Vec<u8>,
    pub last_ms: i64,
    /// Why it goes no further, if not because the old one ends.
    pub damage: Option<anyhow::Error>,
}

pub fn convert(blocks: Blocks, first_ms: i64) -> Result<Converted> {
    let (mut replay, mut ticks, mut last_ms) = (Replay::default(), None, i64::MIN);
    let read = steps::each_step(blocks, |at_ms, step, _| {
        let overview = step.overview();
        // All figures were stored together with the findings.
        let usage = overview.findings.is_some() && step.usage.is_some();
        let (graph, measured) = replay.apply(at_ms, step, ticks.is_none())?;
        let due = Due { usage, measured: &measured, traffic: true, tick: true };
        let partitions = Partitions::for_flows(graph.flow_count()).0;
        let layout = Layout { step_ms: STEP_MS, floor_ms: first_ms, partitions, merged: true, has_gauges: true };
        let ticks = match &mut ticks {
            Some(ticks) => ticks,
            None => ticks.insert(Ticks::new(Vec::new(), layout)?),
        };
        ticks.write(graph.clone(), None, overview, due)?;
        last_ms = at_ms;
        Ok(())
    });
    let bytes = ticks.map_or_else(crate::block::header, |ticks| ticks.writer.out);
    Ok(Converted { bytes, last_ms, damage: read.err() })
}

/// For a segment that was not sealed. `length` becomes the end of its last whole step.
pub fn make_index(blocks: Blocks, index: &mut Index, length: &mut u64) -> Result<()> {
    steps::each_step(blocks, |at_ms, step, end| {
        index.note(at_ms, &step.overview());
        *length = end;
        Ok(())
    })
}
