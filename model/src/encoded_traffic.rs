//! Traffic as the app takes it from a frame.
//!
//! Nearly all that a large map is sent is slices, and the app keeps those as bytes. So they stay in their frame until
//! they are packed, and none is ever an allocation of its own.

use prost::bytes::Bytes;
use prost::encoding::{DecodeContext, WireType, decode_key, decode_varint};
use prost::{DecodeError, Message};

use crate::report::{Classification, Slice, Traffic, TrafficUpdate};
use crate::varint::{Value, each_field};

const TRAFFIC_OF_UPDATE: u32 = 1;
const SLICES_OF_TRAFFIC: u32 = 5;
const CLASSIFICATION_OF_TRAFFIC: u32 = 7;
const BREAKDOWN_OF_SLICE: u32 = 11;

/// A [`TrafficUpdate`] that is known to be well formed, but for its breakdowns.
#[derive(Clone, Debug)]
pub struct EncodedTraffic {
    /// Its [`Traffic`].
    bytes: Bytes,
    pub keep_from_ms: Option<i64>,
    /// Whether [`EncodedTraffic::read`] gives any. Clearing it leaves them out.
    pub has_breakdowns: bool,
    earliest_ms: i64,
    slices: u32,
}

impl EncodedTraffic {
    /// `update` must be a part of `frame`.
    pub(crate) fn check(update: &[u8], frame: &Bytes) -> Result<Self, DecodeError> {
        let mut traffic = &update[..0];
        let TrafficUpdate { keep_from_ms, .. } = decode_but(update, [TRAFFIC_OF_UPDATE], |_, it| {
            traffic = it;
            Ok(())
        })?;
        let (mut first_ms, mut has_breakdowns, mut slices) = (None, false, 0);
        let (head, _) = read(traffic, |slice, breakdown| {
            first_ms.get_or_insert(slice.start_ms);
            slices += 1;
            has_breakdowns |= !breakdown.is_empty();
        })?;
        let earliest_ms = head.earliest_ms().min(first_ms.unwrap_or(i64::MAX));
        Ok(Self { bytes: frame.slice_ref(traffic), keep_from_ms, has_breakdowns, earliest_ms, slices })
    }

    /// As [`Traffic::earliest_ms`].
    pub fn earliest_ms(&self) -> i64 {
        self.earliest_ms
    }

    /// About how much memory it would take decoded. A slice is work for the app however short it is on the wire.
    pub fn weight(&self) -> usize {
        size_of::<Self>() + self.bytes.len() + self.slices as usize * size_of::<Slice>()
    }

    /// Gives each slice apart from its encoded breakdown, which may be empty or malformed, and then all the rest,
    /// with its classification apart.
    #[inline]
    pub fn read<'a>(&'a self, mut take: impl FnMut(&Slice, &'a [u8])) -> (Traffic, Classification) {
        let take = |slice: &Slice, breakdown| take(slice, if self.has_breakdowns { breakdown } else { &[] });
        read(&self.bytes, take).expect("it was read when it was checked")
    }
}

impl From<&TrafficUpdate> for EncodedTraffic {
    fn from(update: &TrafficUpdate) -> Self {
        let bytes = Bytes::from(update.encode_to_vec());
        Self::check(&bytes, &bytes).expect("prost reads what it writes")
    }
}

#[inline]
fn read<'a>(
    traffic: &'a [u8],
    mut take: impl FnMut(&Slice, &'a [u8]),
) -> Result<(Traffic, Classification), DecodeError> {
    let mut classification = Classification::default();
    let traffic = decode_but(traffic, [SLICES_OF_TRAFFIC, CLASSIFICATION_OF_TRAFFIC], |tag, bytes| {
        if tag == CLASSIFICATION_OF_TRAFFIC {
            return classification.merge(bytes);
        }
        let (mut slice, mut breakdown) = (Slice::default(), &[][..]);
        if read_usual(bytes, &mut slice, &mut breakdown).is_none() {
            slice = decode_but(bytes, [BREAKDOWN_OF_SLICE], |_, it| {
                breakdown = it;
                Ok(())
            })?;
        }
        take(&slice, breakdown);
        Ok(())
    })?;
    Ok((traffic, classification))
}

/// Quicker than prost, for a slice that has no field but those known here. Absent for any other.
#[inline]
fn read_usual<'a>(bytes: &'a [u8], slice: &mut Slice, breakdown: &mut &'a [u8]) -> Option<()> {
    each_field(bytes, |tag, value| match value {
        Value::Number(number) => slice.set_number(tag, number),
        Value::Bytes(bytes) => (tag == u64::from(BREAKDOWN_OF_SLICE)).then(|| *breakdown = bytes),
    })
}

/// Decodes a message but for some fields, which hold messages. Each of those goes to `take` as it is, with its tag.
#[inline]
pub(crate) fn decode_but<'a, M: Message + Default, const N: usize>(
    mut bytes: &'a [u8],
    left_out: [u32; N],
    mut take: impl FnMut(u32, &'a [u8]) -> Result<(), DecodeError>,
) -> Result<M, DecodeError> {
    let mut message = M::default();
    while !bytes.is_empty() {
        let (tag, wire_type) = decode_key(&mut bytes)?;
        match left_out.contains(&tag).then(|| split_content(wire_type, bytes)).flatten() {
            Some((content, rest)) => {
                take(tag, content)?;
                bytes = rest;
            }
            None => message.merge_field(tag, wire_type, &mut bytes, DecodeContext::default())?,
        }
    }
    Ok(message)
}

/// The content of a field that states its length, and what follows. Absent if it states none, or is cut short.
#[inline]
pub(crate) fn split_content(wire_type: WireType, mut bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let length = decode_varint(&mut bytes).ok().filter(|_| wire_type == WireType::LengthDelimited)?;
    bytes.split_at_checked(length.try_into().ok()?)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::{Application, Breakdown, Classification, Encryption};

    fn update() -> TrafficUpdate {
        let mut breakdown = Breakdown::default();
        breakdown.row("GET /").count = 3;
        let asked = Slice { start_ms: 7, breakdown: Some(breakdown.into()), requests: 3, ..Slice::default() };
        let slices = vec![asked, Slice { start_ms: 12, opened: 1, ..Slice::default() }];
        let classification = Some(Classification::of(Application::Http, Encryption::None).into());
        let traffic = Traffic { open: 2, last_opened_ms: 12, slices, classification, ..Traffic::default() };
        TrafficUpdate { traffic, keep_from_ms: Some(2) }
    }

    #[test]
    fn it_reads_as_the_update_that_was_sent() {
        let (encoded, mut slices) = (EncodedTraffic::from(&update()), Vec::new());
        let (head, classification) = encoded.read(|slice, breakdown| {
            let breakdown = (!breakdown.is_empty()).then(|| Breakdown::decode(breakdown).unwrap().into());
            slices.push(Slice { breakdown, ..slice.clone() });
        });
        let traffic = Traffic { slices, classification: Some(classification.into()), ..head };
        let read = TrafficUpdate { traffic, keep_from_ms: encoded.keep_from_ms };
        assert_eq!((read, encoded.earliest_ms(), encoded.has_breakdowns), (update(), 7, true));
    }

    #[test]
    fn a_counter_that_is_newer_than_the_app_is_passed_over() {
        let frame = Bytes::from_static(&[1 << 3 | 2, 9, 5 << 3 | 2, 7, 1 << 3, 9, 0xf8, 0x01, 1, 4 << 3, 2]);
        let mut slices = Vec::new();
        EncodedTraffic::check(&frame, &frame).unwrap().read(|slice, _| slices.push(slice.clone()));
        assert_eq!(slices, [Slice { start_ms: 9, opened: 2, ..Slice::default() }]);
    }

    #[test]
    fn one_that_is_cut_short_or_mistyped_is_refused() {
        let whole = update().encode_to_vec();
        for broken in [
            &whole[..whole.len() - 5],
            &[1 << 3 | 2, 2, 5 << 3, 1],
            &[1 << 3 | 2, 4, 5 << 3 | 2, 2, 11 << 3, 1],
            &[1 << 3 | 2, 4, 5 << 3 | 2, 2, 4 << 3, 0x80],
        ] {
            let frame = Bytes::copy_from_slice(broken);
            assert!(EncodedTraffic::check(&frame, &frame).is_err(), "{broken:?}");
        }
    }
}
