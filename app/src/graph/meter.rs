//! A record's live figures. A large map has millions, so they are kept small.

use std::collections::VecDeque;

use heddle_model::report::{Slice, Traffic, TrafficUpdate, Usage};
use prost::encoding::{decode_varint, encode_varint};

use super::Counts;

/// How far back a node's charts reach.
const CHART_SECONDS: u32 = 120;
const MOST_READINGS: usize = 42;

#[derive(Clone, Debug)]
pub(super) enum Meter {
    Usage(Readings),
    Traffic(Packed),
}

impl Default for Meter {
    fn default() -> Self {
        Self::Usage(Readings::default())
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct Readings {
    /// The last of `all`, where a view finds it without following a pointer.
    latest: Option<Usage>,
    /// (Unix seconds, CPU, memory), oldest first.
    all: VecDeque<(u32, u32, u64)>,
}

impl Readings {
    pub fn latest(&self) -> Option<Usage> {
        self.latest
    }

    pub fn all(&self) -> Vec<(i64, Usage)> {
        self.all.iter().map(|&(at, cpu, memory_bytes)| (i64::from(at) * 1000, Usage { cpu, memory_bytes })).collect()
    }

    pub fn record(&mut self, at_ms: i64, usage: Usage) {
        if self.latest.replace(usage) == Some(usage) {
            return;
        }
        let at = u32::try_from(at_ms / 1000).unwrap_or(0);
        // A reading holds until the next, so the last one from before the chart begins is kept.
        while self.all.len() >= MOST_READINGS
            || self.all.get(1).is_some_and(|next| next.0.saturating_add(CHART_SECONDS) <= at)
        {
            self.all.pop_front();
        }
        if self.all.len() == self.all.capacity() {
            self.all.reserve_exact(1 + self.all.len() / 4);
        }
        self.all.push_back((at, usage.cpu, usage.memory_bytes));
    }
}

/// A [`Traffic`] at a fifth of its size, with the sums that most readers want.
#[derive(Clone, Debug)]
pub(super) struct Packed {
    open: u32,
    open_from_before: u32,
    rtt_us: u32,
    opened: u32,
    refused: u32,
    timed_out: u32,
    retransmits: u32,
    bytes_to_server: u64,
    bytes_to_client: u64,
    earliest_ms: i64,
    /// Varints: `last_opened_ms`, then for each slice its start less the one before, a mask of the fields that are
    /// not 0, and those fields.
    rest: Box<[u8]>,
}

impl Packed {
    pub fn of(traffic: &Traffic) -> Self {
        let mut rest = Vec::with_capacity(256);
        encode_varint(traffic.last_opened_ms as u64, &mut rest);
        let (mut sums, mut before_ms) = ([0_u64; 8], 0);
        for slice in &traffic.slices {
            encode_varint(slice.start_ms.wrapping_sub(before_ms) as u64, &mut rest);
            before_ms = slice.start_ms;
            let mask = rest.len();
            rest.push(0);
            for (bit, field) in fields(slice).into_iter().enumerate().filter(|(_, field)| *field != 0) {
                rest[mask] |= 1 << bit;
                encode_varint(field, &mut rest);
                sums[bit] = sums[bit].saturating_add(field);
            }
        }
        let Slice { opened, refused, timed_out, retransmits, bytes_to_server, bytes_to_client, .. } = slice(0, sums);
        let Traffic { open, open_from_before, rtt_us, .. } = *traffic;
        let (earliest_ms, rest) = (traffic.earliest_ms(), rest.as_slice().into());
        Self {
            open,
            open_from_before,
            rtt_us,
            opened,
            refused,
            timed_out,
            retransmits,
            bytes_to_server,
            bytes_to_client,
            earliest_ms,
            rest,
        }
    }

    pub fn unpack(&self) -> Traffic {
        let (mut rest, mut slices, mut start_ms) = (&*self.rest, Vec::with_capacity(16), 0_i64);
        let number = |rest: &mut &[u8]| decode_varint(rest).unwrap_or(0);
        let last_opened_ms = number(&mut rest) as i64;
        while !rest.is_empty() {
            start_ms = start_ms.wrapping_add(number(&mut rest) as i64);
            let mask = rest.split_off_first().copied().unwrap_or(0);
            slices.push(slice(
                start_ms,
                std::array::from_fn(|bit| if mask >> bit & 1 == 1 { number(&mut rest) } else { 0 }),
            ));
        }
        Traffic {
            open: self.open,
            open_from_before: self.open_from_before,
            last_opened_ms,
            rtt_us: self.rtt_us,
            slices,
        }
    }

    pub fn earliest_ms(&self) -> i64 {
        self.earliest_ms
    }

    pub fn counts(&self) -> Counts {
        Counts {
            opened: self.opened.into(),
            refused: self.refused.into(),
            timed_out: self.timed_out.into(),
            retransmits: self.retransmits.into(),
            bytes_to_server: self.bytes_to_server,
            bytes_to_client: self.bytes_to_client,
            ..Counts::open_now(self.open, self.open_from_before, self.rtt_us)
        }
    }
}

impl Meter {
    pub fn packed(&self) -> Option<&Packed> {
        if let Self::Traffic(packed) = self { Some(packed) } else { None }
    }

    pub fn readings(&self) -> Option<&Readings> {
        if let Self::Usage(readings) = self { Some(readings) } else { None }
    }

    pub fn record_traffic(&mut self, update: TrafficUpdate) {
        let mut traffic = self.packed().map(Packed::unpack).unwrap_or_default();
        traffic.apply(update);
        *self = Self::Traffic(Packed::of(&traffic));
    }
}

fn fields(it: &Slice) -> [u64; 8] {
    let [first, last, opened, refused, timed_out, retransmits] =
        [it.first_after_ms, it.last_after_ms, it.opened, it.refused, it.timed_out, it.retransmits].map(u64::from);
    [first, last, opened, refused, timed_out, retransmits, it.bytes_to_server, it.bytes_to_client]
}

fn slice(start_ms: i64, [small @ .., bytes_to_server, bytes_to_client]: [u64; 8]) -> Slice {
    let [first_after_ms, last_after_ms, opened, refused, timed_out, retransmits] =
        small.map(|field| field.try_into().unwrap_or(u32::MAX));
    Slice {
        start_ms,
        first_after_ms,
        last_after_ms,
        opened,
        refused,
        timed_out,
        bytes_to_server,
        bytes_to_client,
        retransmits,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..Config::default() })]

        #[test]
        fn packing_loses_nothing(
            (open, open_from_before, last_opened_ms, rtt_us) in any::<(u32, u32, i64, u32)>(),
            slices in prop::collection::vec((any::<i64>(), prop::array::uniform8(prop_oneof![Just(0), 0..999_u64, any::<u64>()])), 0..14),
        ) {
            let slices = slices.into_iter().map(|(start_ms, fields)| slice(start_ms, fields)).collect();
            let traffic = Traffic { open, open_from_before, last_opened_ms, rtt_us, slices };
            let packed = Packed::of(&traffic);
            let bytes = traffic.slices.iter().fold(0_u64, |sum, slice| sum.saturating_add(slice.bytes_to_client));
            prop_assert_eq!(packed.counts().bytes_to_client, bytes);
            prop_assert_eq!(packed.unpack(), traffic);
        }
    }

    #[test]
    fn readings_cover_the_chart_and_no_more() {
        let mut readings = Readings::default();
        (0..100).for_each(|step| readings.record(i64::from(step) * 15_000, Usage { cpu: step, memory_bytes: 1 }));
        assert_eq!(readings.all().iter().map(|(_, usage)| usage.cpu).collect::<Vec<_>>(), Vec::from_iter(91..100));
    }
}
