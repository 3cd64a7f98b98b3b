//! About how much memory a decoded value takes, which can be a hundred times its size on the wire.

use std::hash::{Hash, Hasher};

/// What a string or a list takes beside its content.
const HEADER_BYTES: usize = 24;

#[derive(Clone, Copy, Default)]
pub struct Weight {
    pub bytes: usize,
    /// Of its longest text.
    pub longest: usize,
}

impl Weight {
    /// `Hash` visits every field of every record, so a field that is added later is weighed too.
    pub fn of<T: Hash>(value: &T) -> Self {
        let mut weight = Self { bytes: size_of::<T>(), longest: 0 };
        value.hash(&mut weight);
        weight
    }
}

impl Hasher for Weight {
    #[inline]
    fn write(&mut self, bytes: &[u8]) {
        self.bytes += bytes.len();
        self.longest = self.longest.max(bytes.len());
    }

    /// Ends each string.
    #[inline]
    fn write_u8(&mut self, _: u8) {
        self.bytes += HEADER_BYTES;
    }

    /// Begins each list and map.
    #[inline]
    fn write_usize(&mut self, _: usize) {
        self.bytes += HEADER_BYTES;
    }

    fn finish(&self) -> u64 {
        self.bytes as u64
    }
}
