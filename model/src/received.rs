//! A frame as the app reads it: within limits, with its records made small and its traffic left encoded.

use prost::Message;
use prost::bytes::Bytes;
use prost::encoding::{DecodeContext, WireType, decode_key, decode_varint};

use crate::encoded_traffic::{decode_but, split_content};
use crate::shared::Pool;
use crate::weight::Weight;
use crate::wire::{Entry, FrameError, MAX_FRAME_WEIGHT, MAX_RECORD_BYTES, MAX_TEXT_BYTES, VERSION};
use crate::{EncodedTraffic, Frame};

const MAX_HELLO_TEXT_BYTES: usize = 1 << 10;
const MAX_REMOVAL_BYTES: usize = 4 << 20;

const REMOVALS_OF_FRAME: u32 = 7;
const ENTRIES_OF_FRAME: u32 = 8;
const TRAFFIC_OF_ENTRY: u32 = 101;

#[derive(Default)]
pub struct Received {
    /// Its entries have no traffic, and those that had nothing else are gone.
    pub frame: Frame,
    /// By slot.
    pub traffic: Vec<(u64, EncodedTraffic)>,
    /// About how much memory it takes.
    pub weight: usize,
    /// Whether a record was over a limit, and so became a removal. Refusing the whole frame would let any
    /// workload with a huge name take its host or its cluster off the map.
    pub left_out: bool,
}

impl Received {
    pub fn read(bytes: &[u8]) -> Result<Self, FrameError> {
        let whole = Bytes::from(Frame::decompress(bytes)?);
        let (mut received, mut plain, mut pool) = (Self::default(), &whole[..], Pool::default());
        // Taking the fields singly stops a small frame from unfolding into gigabytes.
        while !plain.is_empty() {
            let ((tag, wire_type), removals) = (decode_key(&mut plain)?, received.frame.removals.len());
            match (tag, split_content(wire_type, plain)) {
                (ENTRIES_OF_FRAME, Some((entry, rest))) => {
                    received.take_entry(entry, &whole, &mut pool)?;
                    plain = rest;
                }
                (REMOVALS_OF_FRAME, Some((slots, _))) if slots.len() > MAX_REMOVAL_BYTES => {
                    return Err(FrameError::TooHeavy);
                }
                _ => received.frame.merge_field(tag, wire_type, &mut plain, DecodeContext::default())?,
            }
            received.weight += size_of_val(&received.frame.removals[removals..]);
            if received.weight > MAX_FRAME_WEIGHT {
                return Err(FrameError::TooHeavy);
            }
        }
        if received.frame.version != VERSION {
            return Err(FrameError::Version(received.frame.version));
        }
        if Weight::of(&received.frame.hello).longest > MAX_HELLO_TEXT_BYTES {
            return Err(FrameError::TooHeavy);
        }
        Ok(received)
    }

    fn take_entry(&mut self, mut bytes: &[u8], frame: &Bytes, pool: &mut Pool) -> Result<(), FrameError> {
        if bytes.len() > MAX_RECORD_BYTES {
            // The slot comes first, unless it is 0.
            let has_slot = decode_key(&mut bytes)? == (1, WireType::Varint);
            self.leave_out(if has_slot { decode_varint(&mut bytes)? } else { 0 });
            return Ok(());
        }
        let mut traffic = None;
        let mut entry: Entry = decode_but(bytes, [TRAFFIC_OF_ENTRY], |_, update| {
            traffic = Some(EncodedTraffic::check(update, frame)?);
            Ok(())
        })?;
        self.weight += traffic.as_ref().map_or(0, EncodedTraffic::weight);
        let slot = entry.slot;
        if traffic.is_none() || entry.record.is_some() || entry.usage.is_some() {
            let weight = Weight::of(&entry);
            self.weight += weight.bytes;
            if weight.longest > MAX_TEXT_BYTES {
                self.leave_out(slot);
                return Ok(());
            }
            entry.record.iter_mut().for_each(|record| pool.compact(record));
            self.frame.entries.push(entry);
        }
        self.traffic.extend(traffic.map(|traffic| (slot, traffic)));
        Ok(())
    }

    fn leave_out(&mut self, slot: u64) {
        self.left_out = true;
        self.frame.removals.push(slot);
    }
}

/// For a frame that has not come over the wire. It is held to no limit.
impl From<Frame> for Received {
    fn from(mut frame: Frame) -> Self {
        let mut traffic = Vec::new();
        frame.entries.retain_mut(|entry| {
            let Some(update) = entry.traffic.take() else { return true };
            traffic.push((entry.slot, EncodedTraffic::from(&update)));
            entry.record.is_some() || entry.usage.is_some()
        });
        Self { frame, traffic, ..Self::default() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::{Slice, Traffic, TrafficUpdate};

    #[test]
    fn a_frame_of_countless_empty_slices_is_too_heavy() {
        let read = |count| {
            let traffic = Traffic { slices: vec![Slice::default(); count], ..Traffic::default() };
            let entries =
                vec![Entry { traffic: Some(TrafficUpdate { traffic, keep_from_ms: None }), ..Entry::default() }];
            Received::read(&Frame { version: VERSION, entries, ..Frame::default() }.to_bytes().unwrap())
        };
        assert!(read(64).is_ok_and(|it| it.traffic.len() == 1 && it.frame.entries.is_empty()));
        assert!(matches!(read(400_000), Err(FrameError::TooHeavy)));
    }
}
