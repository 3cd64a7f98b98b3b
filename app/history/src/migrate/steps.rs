//! Reads a segment of version 1: one zstd stream, flushed after each block, with one [`Step`] in each.
//!
//! The bodies of its nodes and edges, and its index, are otherwise those of version 2.

use std::io::Write;

use anyhow::Result;
use bytes::Bytes;
use heddle_model::varint;
use prost::Message;
use zstd::stream::write::Decoder;

use crate::block::{Blocks, INDEX_TIME};
use crate::format::{Overview, Put, Reporters};

/// What changed in one tick. A segment's first step holds everything.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Step {
    #[prost(message, repeated, tag = "1")]
    pub nodes: Vec<Put>,
    #[prost(message, repeated, tag = "2")]
    pub edges: Vec<Put>,
    /// For nodes: CPU in thousandths of a core, and memory in KiB.
    #[prost(message, optional, tag = "3")]
    pub usage: Option<Table>,
    /// For edges: the last minute's opened, refused, timed out, bytes each way and retransmits; open, open from
    /// before, and round-trip time; then the first six again, as accrued since the edge's previous row.
    #[prost(message, optional, tag = "4")]
    pub traffic: Option<Table>,
    #[prost(uint32, repeated, tag = "5")]
    pub removed_nodes: Vec<u32>,
    #[prost(uint32, repeated, tag = "6")]
    pub removed_edges: Vec<u32>,
    #[prost(bytes = "bytes", optional, tag = "7")]
    findings: Option<Bytes>,
    #[prost(message, optional, tag = "8")]
    absent: Option<Reporters>,
    #[prost(message, optional, tag = "9")]
    present: Option<Reporters>,
    #[prost(uint32, tag = "10")]
    changes: u32,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct Table {
    /// Each row's serial, less the one before.
    #[prost(uint32, repeated, tag = "1")]
    gaps: Vec<u32>,
    /// Varints, column by column.
    #[prost(bytes = "bytes", tag = "2")]
    values: Bytes,
}

/// What an edge's body has in version 1 alone.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Staleness {
    #[prost(bool, tag = "5")]
    pub stale: bool,
}

impl Step {
    pub fn overview(&self) -> Overview {
        let (findings, absent, present) = (self.findings.clone(), self.absent.clone(), self.present.clone());
        Overview { findings, absent, present, changes: self.changes, ..Overview::default() }
    }
}

impl Table {
    pub fn rows<const N: usize>(&self) -> Vec<(u32, [u64; N])> {
        let rows = self.gaps.iter().scan(0_u32, |last, gap| {
            *last = last.wrapping_add(*gap);
            Some((*last, [0; N]))
        });
        let (mut rows, mut values): (Vec<_>, _) = (rows.collect(), &*self.values);
        for column in 0..N {
            rows.iter_mut().for_each(|(_, row)| row[column] = varint::take(&mut values));
        }
        rows
    }
}

/// `take` is also given where the step ends in the file.
pub fn each_step(mut blocks: Blocks, mut take: impl FnMut(i64, Step, u64) -> Result<()>) -> Result<()> {
    let mut stream = Decoder::new(Vec::new())?;
    while let Some((at_ms, payload)) = blocks.next_block()?.filter(|(at_ms, _)| *at_ms != INDEX_TIME) {
        // zstd takes many flushes in a row with nothing to do for a stream that is stuck.
        if !payload.is_empty() {
            stream.write_all(&payload)?;
            stream.flush()?;
        }
        take(at_ms, Step::decode(Bytes::from(std::mem::take(stream.get_mut())))?, blocks.position)?;
    }
    Ok(())
}
