//! The dense form of a histogram, in which it travels, is held by the app, and is stored.
//!
//! It has two bytes, and then the counts of a run of buckets, in half a byte or in a byte each. The first byte is under
//! 4. Its low bit is set for whole bytes, and the rest of the two is the index of the first bucket.

/// In buckets, of which this many span times from 1 ms to a minute.
pub const LONGEST: usize = 128;

/// Of each count.
#[derive(Clone, Copy, PartialEq)]
pub enum Width {
    Nibble = 0,
    Byte = 1,
}

impl Width {
    /// For a run of buckets, of which so many are `filled`. `bits` are those of all their counts together. Absent if
    /// the counts are too large for this form, or too far apart.
    #[inline]
    pub fn of(length: usize, filled: usize, bits: u64) -> Option<Self> {
        match bits {
            _ if length > LONGEST => None,
            1..16 if length <= 3 * filled + 6 => Some(Self::Nibble),
            1..256 if length <= filled + filled / 2 + 2 => Some(Self::Byte),
            _ => None,
        }
    }

    /// What so many counts take.
    #[inline]
    pub fn bytes(self, length: usize) -> usize {
        if self == Self::Byte { length } else { length.div_ceil(2) }
    }

    /// `first` is under 512.
    #[inline]
    pub fn head(self, first: usize) -> [u8; 2] {
        [((first >> 8) as u8) << 1 | self as u8, first as u8]
    }
}

#[derive(Clone, Copy)]
pub struct Dense<'a> {
    pub width: Width,
    /// The index of the first bucket.
    pub first: usize,
    /// Of two in one byte, the first is the low half.
    pub counts: &'a [u8],
}

impl<'a> Dense<'a> {
    /// Absent for bytes of another form.
    #[inline]
    pub fn read(bytes: &'a [u8]) -> Option<Self> {
        let [head @ ..4, first, ref counts @ ..] = *bytes else { return None };
        let width = if head & 1 == 1 { Width::Byte } else { Width::Nibble };
        Some(Self { width, first: usize::from(head >> 1) << 8 | usize::from(first), counts })
    }

    #[inline]
    pub fn write(self, out: &mut Vec<u8>) {
        out.extend_from_slice(&self.width.head(self.first));
        out.extend_from_slice(self.counts);
    }

    /// The index after its last bucket.
    #[inline]
    pub fn end(self) -> usize {
        self.first + if self.width == Width::Byte { self.counts.len() } else { 2 * self.counts.len() }
    }

    /// The count at a place in the run.
    #[inline]
    pub fn get(self, place: usize) -> Option<u8> {
        match self.width {
            Width::Nibble => Some(self.counts.get(place / 2)? >> (place % 2 * 4) & 0xf),
            Width::Byte => self.counts.get(place).copied(),
        }
    }
}
