//! An earlier row, as what it does not share with a later one.

use heddle_model::varint::{put, put_bytes, put_sized, take, take_bytes};

use super::{PackedSlice, Requests, TrafficRow, put_start};

impl<'a> TrafficRow<'a> {
    /// Appends what, with `later`, gives this row back: less the sum of its times, and less those of its first slices
    /// that start before `expired_ms` and that `later` no longer has.
    ///
    /// That is its totals; its names, if they differ; the slices before the first that `later` has too; where the bytes
    /// that the two share lie in `later`, and how many they are; and the rest.
    pub(crate) fn write_difference(self, later: Self, expired_ms: i64, out: &mut Vec<u8>) {
        if self.0.is_empty() {
            return;
        }
        let mut after_head = self;
        let mut before_ms = after_head.take_head().0;
        put_bytes(&self.0[..self.0.len() - after_head.0.len()], out);
        let ((requests, slices), (later_requests, mut later_slices)) = (self.unpack(), later.unpack());
        let has_own_names = requests.names != later_requests.names;
        put(has_own_names.into(), out);
        if has_own_names {
            put_bytes(requests.names, out);
        }

        let later_first = later_slices.next();
        let later_ms = later_first.map_or(i64::MAX, |it| it.start_ms);
        let mut slices = slices.skip_while(|slice| slice.start_ms < expired_ms.min(later_ms));
        let mut rest = &[][..];
        put_sized(out, |out| {
            for slice in slices.by_ref() {
                put_start(slice.start_ms, &mut before_ms, out);
                if slice.start_ms >= later_ms {
                    rest = self.bytes_from(slice);
                    break;
                }
                out.extend_from_slice(slice.bytes);
            }
        });
        let twin = later_first.into_iter().chain(later_slices).find(|slice| slice.start_ms >= before_ms);
        let other = twin.map_or(&[][..], |twin| later.bytes_from(twin));
        let common = common_prefix(rest, other);
        [later.0.len() - other.len(), common].into_iter().for_each(|it| put(it as u64, out));
        out.extend_from_slice(&rest[common..]);
    }

    /// Appends the row for which [`TrafficRow::write_difference`] gave this, when it was compared with this one.
    pub(crate) fn write_earlier(self, mut difference: &[u8], out: &mut Vec<u8>) {
        if difference.is_empty() {
            return;
        }
        out.extend_from_slice(take_bytes(&mut difference));
        let names = if take(&mut difference) == 1 { take_bytes(&mut difference) } else { self.unpack().0.names };
        Requests { names, ..Requests::default() }.write(out);
        out.extend_from_slice(take_bytes(&mut difference));
        let [start, common] = [0; 2].map(|_| take(&mut difference) as usize);
        out.extend_from_slice(&self.0[start..][..common]);
        out.extend_from_slice(difference);
    }

    fn bytes_from(self, slice: PackedSlice<'a>) -> &'a [u8] {
        &self.0[slice.bytes.as_ptr().addr() - self.0.as_ptr().addr()..]
    }
}

/// In whole words, which is near enough.
fn common_prefix(a: &[u8], b: &[u8]) -> usize {
    8 * a.as_chunks::<8>().0.iter().zip(b.as_chunks::<8>().0).take_while(|(a, b)| a == b).count()
}
