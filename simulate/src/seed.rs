//! Randomness by name. A value depends on the path that leads to it and on nothing drawn before, so
//! any record can be made again at any time instead of being stored.

use std::ops::Range;

#[derive(Clone, Copy, Debug)]
pub struct Seed(u64);

impl Seed {
    pub fn new(seed: u64) -> Self {
        Self(0).at(seed)
    }

    /// One step of SplitMix64.
    pub fn at(self, index: u64) -> Self {
        let mut bits = (self.0 ^ index.wrapping_mul(0xd6e8_feb8_6659_fd93)).wrapping_add(0x9e37_79b9_7f4a_7c15);
        bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        Self(bits ^ (bits >> 31))
    }

    pub fn of(self, name: &str) -> Self {
        name.bytes().fold(self, |seed, byte| seed.at(byte.into()))
    }

    pub fn below(self, bound: usize) -> usize {
        (self.0 % bound as u64) as usize
    }

    pub fn within(self, range: Range<i64>) -> i64 {
        range.start + (self.0 % range.end.abs_diff(range.start)) as i64
    }

    /// A factor that is within `spread` of 1.
    pub fn factor(self, spread: f64) -> f64 {
        1.0 + spread * ((self.0 >> 11) as f64 / (1_u64 << 52) as f64 - 1.0)
    }

    pub fn hex(self, digits: usize) -> String {
        let mut text = String::with_capacity(digits);
        for word in 0..digits.div_ceil(16) {
            let bits = self.at(word as u64).0;
            let nibbles = (0..16.min(digits - 16 * word)).map(|place| (bits >> (4 * place)) as usize & 15);
            text.extend(nibbles.map(|nibble| char::from(b"0123456789abcdef"[nibble])));
        }
        text
    }

    pub fn uuid(self) -> String {
        let hex = self.hex(30);
        format!("{}-{}-4{}-a{}-{}", &hex[..8], &hex[8..12], &hex[12..15], &hex[15..18], &hex[18..])
    }

    /// The tail of a generated name, in the alphabet that Kubernetes uses.
    pub fn suffix(self, length: u64) -> String {
        const ALPHABET: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";
        (0..length).map(|place| char::from(ALPHABET[self.at(place).below(ALPHABET.len())])).collect()
    }
}
