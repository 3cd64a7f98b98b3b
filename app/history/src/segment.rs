//! Writes and reads the parts of one segment.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::ops::RangeBounds;

use anyhow::{Context, Result};
use bytes::Bytes;
use foldhash::HashMap;
use heddle_graph::CORRECTABLE_MS;
use prost::Message;
use zstd::bulk::{Compressor, Decompressor};
use zstd::zstd_safe::CParameter;

use super::block::{self, Blocks, HEADER_BYTES, INDEX_TIME};
use super::format::{Batch, Directory, Index, Layout, Tick};
use super::part::{Layer, Part, Partitions, SHARED, Stream};

const LEVEL: i32 = 3;
/// Most of what a large map writes is the histograms of its flows, in which a longer search finds little more.
const LEVEL_OF_FLOWS_REQUESTS: i32 = 1;
/// Of one part, and of one block, the most that waits in memory to be written.
pub const FRAME_BYTES: usize = 256 << 10;
const BLOCK_BYTES: usize = 2 << 20;

pub struct Writer<W> {
    pub out: W,
    /// Written so far.
    pub bytes: u64,
    compressor: Compressor<'static>,
    at_ms: i64,
    /// Each with about how many bytes it holds.
    ticks: HashMap<Part, (Tick, usize)>,
    directory: Directory,
    frames: Vec<u8>,
}

impl<W: Write> Writer<W> {
    pub fn new(mut out: W, layout: Layout) -> io::Result<Self> {
        let mut compressor = Compressor::new(LEVEL)?;
        compressor.include_checksum(true)?;
        out.write_all(&block::header())?;
        let directory = Directory { layout: Some(layout), ..Directory::default() };
        Ok(Self {
            out,
            bytes: HEADER_BYTES,
            compressor,
            at_ms: 0,
            ticks: HashMap::default(),
            directory,
            frames: Vec::new(),
        })
    }

    pub fn begin(&mut self, at_ms: i64) {
        self.at_ms = at_ms;
    }

    /// Whether nothing has been added since the last commit.
    pub fn is_idle(&self) -> bool {
        self.ticks.is_empty()
    }

    /// `edit` adds about so many bytes to this tick of a part.
    pub fn add(&mut self, part: Part, bytes: usize, edit: impl FnOnce(&mut Tick)) -> io::Result<()> {
        let (tick, held) = self.ticks.entry(part).or_default();
        edit(tick);
        *held += bytes;
        if *held < FRAME_BYTES {
            return Ok(());
        }
        let tick = std::mem::take(tick);
        *held = 0;
        self.add_tick(part, tick)
    }

    fn add_tick(&mut self, part: Part, tick: Tick) -> io::Result<()> {
        self.add_batch(part, &Batch { ticks: vec![Tick { at_ms: self.at_ms, ..tick }] }.encode_to_vec())
    }

    /// Writes an encoded [`Batch`] as a block of its own. The tick that has begun must be its first.
    pub fn add_block(&mut self, part: Part, batch: &[u8]) -> io::Result<()> {
        self.add_batch(part, batch)?;
        self.write_block(true)
    }

    fn add_batch(&mut self, part: Part, batch: &[u8]) -> io::Result<()> {
        let level = if part.stream == Stream::Requests(Layer::Flows) { LEVEL_OF_FLOWS_REQUESTS } else { LEVEL };
        self.compressor.set_parameter(CParameter::CompressionLevel(level))?;
        let frame = self.compressor.compress(batch)?;
        self.directory.parts.push(part.number());
        self.directory.lengths.push(frame.len().try_into().map_err(io::Error::other)?);
        self.frames.extend(frame);
        if self.frames.len() < BLOCK_BYTES { Ok(()) } else { self.write_block(true) }
    }

    /// Ends the tick. After an error the file may hold part of a block, so the writer must be dropped.
    pub fn commit(&mut self, settled_ms: Option<i64>) -> io::Result<()> {
        let mut ticks = Vec::from_iter(std::mem::take(&mut self.ticks));
        ticks.sort_unstable_by_key(|(part, _)| *part);
        ticks.into_iter().try_for_each(|(part, (tick, _))| self.add_tick(part, tick))?;
        self.directory.settled_ms = settled_ms;
        self.write_block(false)
    }

    fn write_block(&mut self, more: bool) -> io::Result<()> {
        let directory = Directory { more, ..std::mem::take(&mut self.directory) };
        let mut bytes = block::block(self.at_ms, &directory.encode_to_vec());
        bytes.extend(std::mem::take(&mut self.frames));
        self.bytes += bytes.len() as u64;
        self.out.write_all(&bytes)
    }
}

#[derive(Clone, Copy)]
pub struct Frame {
    /// Of its first tick.
    pub at_ms: i64,
    start: u64,
    length: u32,
}

/// Knows where every frame is, and reads only those that it is asked for.
pub struct Reader {
    blocks: Blocks,
    decompressor: Decompressor<'static>,
    pub layout: Layout,
    frames: BTreeMap<Part, Vec<Frame>>,
    /// Each tick at which all counts were brought up to date, with the end of the steps that were then whole.
    flushes: Vec<(i64, i64)>,
    /// The end of the last whole tick, and its time.
    pub length: u64,
    pub last_ms: i64,
    /// Why nothing after that can be read, if not because the file ends.
    pub damage: Option<anyhow::Error>,
}

impl Reader {
    pub fn open(blocks: Blocks) -> Result<Self> {
        let (layout, frames, flushes, decompressor) =
            (Layout::default(), BTreeMap::new(), Vec::new(), Decompressor::new()?);
        let mut reader =
            Self { blocks, decompressor, layout, frames, flushes, length: 0, last_ms: i64::MIN, damage: None };
        reader.damage = reader.scan().err();
        Ok(reader)
    }

    fn scan(&mut self) -> Result<()> {
        let mut pending = Vec::new();
        while let Some((at_ms, payload)) = self.blocks.next_block()?.filter(|(at_ms, _)| *at_ms != INDEX_TIME) {
            let directory = Directory::decode(&payload[..])?;
            let mut start = self.blocks.position;
            for (part, length) in directory.parts.into_iter().zip(directory.lengths) {
                pending.extend(Part::numbered(part).map(|part| (part, Frame { at_ms, start, length })));
                start += u64::from(length);
            }
            if !self.blocks.has(start - self.blocks.position) {
                break;
            }
            self.blocks.go_to(start)?;
            self.layout = directory.layout.unwrap_or(self.layout);
            if !directory.more {
                pending.drain(..).for_each(|(part, frame)| self.frames.entry(part).or_default().push(frame));
                self.flushes.extend(directory.settled_ms.map(|settled_ms| (at_ms, settled_ms)));
                (self.length, self.last_ms) = (start, at_ms);
            }
        }
        Ok(())
    }

    pub fn partitions(&self) -> Partitions {
        Partitions(self.layout.partitions)
    }

    pub fn parts(&self) -> Vec<Part> {
        self.frames.keys().copied().collect()
    }

    pub fn frames(&self, part: Part) -> Vec<Frame> {
        self.frames.get(&part).cloned().unwrap_or_default()
    }

    /// The last tick up to this time at which all counts were up to date, and the end of the steps that were whole.
    pub fn last_flush(&self, until_ms: i64) -> (i64, i64) {
        let flush = self.flushes.iter().rfind(|(at_ms, _)| *at_ms <= until_ms);
        flush.copied().unwrap_or((self.layout.floor_ms, self.layout.floor_ms))
    }

    /// The times of which probes may have forgotten some traffic before the next flush came.
    pub fn late_flushes(&self) -> Vec<(i64, i64)> {
        let pairs = self.flushes.windows(2).filter(|_| !self.layout.merged);
        pairs
            .map(|pair| (pair[0].1, pair[1].0 - CORRECTABLE_MS))
            .filter(|(from_ms, until_ms)| from_ms < until_ms)
            .collect()
    }

    /// The start of the step that a time is in.
    pub fn step_of(&self, at_ms: i64) -> i64 {
        self.layout.step_of(at_ms)
    }

    /// An encoded [`Batch`].
    pub fn batch(&mut self, frame: Frame) -> Result<Vec<u8>> {
        self.blocks.go_to(frame.start)?;
        let packed = self.blocks.take(frame.length.into())?;
        let size =
            zstd::zstd_safe::get_frame_content_size(&packed).ok().flatten().and_then(|it| u32::try_from(it).ok());
        let batch = size.map(|size| self.decompressor.decompress(&packed, size as usize).ok());
        batch.flatten().with_context(|| format!("the frame at byte {} fails its checksum", frame.start))
    }

    /// Gives the ticks of a part that lie in a span. Only tables may be asked for from later than the first tick.
    pub fn each_tick(
        &mut self,
        part: Part,
        span: impl RangeBounds<i64>,
        mut take: impl FnMut(Tick) -> Result<()>,
    ) -> Result<()> {
        for frame in self.frames(part).into_iter().filter(|frame| span.contains(&frame.at_ms)) {
            let ticks = Batch::decode(Bytes::from(self.batch(frame)?))?.ticks;
            ticks.into_iter().filter(|tick| span.contains(&tick.at_ms)).try_for_each(&mut take)?;
        }
        Ok(())
    }

    /// For a segment that was not sealed.
    pub fn make_index(&mut self, index: &mut Index) -> Result<()> {
        self.each_tick(Stream::Overview.at(SHARED), .., |tick| {
            index.note(tick.at_ms, &tick.overview.unwrap_or_default());
            Ok(())
        })
    }
}

impl Layout {
    /// The start of the step that a time is in. A merged segment's first step may be a short one.
    pub fn step_of(&self, at_ms: i64) -> i64 {
        let start_ms = round_down(at_ms, self.step_ms);
        if self.merged { start_ms.max(self.floor_ms) } else { start_ms }
    }
}

pub fn round_down(at_ms: i64, step_ms: i64) -> i64 {
    at_ms.saturating_sub(at_ms.rem_euclid(step_ms.max(1)))
}

pub fn round_up(at_ms: i64, step_ms: i64) -> i64 {
    round_down(at_ms.saturating_add(step_ms - 1), step_ms)
}
