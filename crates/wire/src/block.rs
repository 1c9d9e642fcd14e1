//! Tests 64 bytes at once, for the loops that every byte of a large result goes through.

use std::ops::RangeInclusive;

use wide::u8x64;

/// 64 bytes of text. Each test returns a mask with one bit for each byte, where the lowest bit is the first byte's.
#[derive(Clone, Copy)]
pub struct Block(u8x64);

impl Block {
    pub const BYTES: usize = 64;

    /// Takes the start of `bytes`, padded with spaces if it is shorter than a block.
    #[inline]
    pub fn of(bytes: &[u8]) -> Self {
        Self(u8x64::from_array(bytes.first_chunk().copied().unwrap_or_else(|| padded(bytes))))
    }

    #[inline]
    pub fn any_of<const COUNT: usize>(self, bytes: [u8; COUNT]) -> u64 {
        bytes.into_iter().fold(u8x64::splat(0), |found, byte| found | self.0.simd_eq(byte)).to_bitmask()
    }

    #[inline]
    pub fn within(self, range: RangeInclusive<u8>) -> u64 {
        (self.0 - u8x64::splat(*range.start())).simd_le(range.end() - range.start()).to_bitmask()
    }

    #[inline]
    pub fn ascii_letters(self) -> u64 {
        Self(self.0 | u8x64::splat(0x20)).within(b'a'..=b'z')
    }

    #[inline]
    pub fn beyond_ascii(self) -> u64 {
        self.0.simd_ge(0x80).to_bitmask()
    }
}

/// Pads `bytes`, which must be no longer than `LENGTH`, with spaces.
#[cold]
pub fn padded<const LENGTH: usize>(bytes: &[u8]) -> [u8; LENGTH] {
    let mut padded = [b' '; LENGTH];
    padded[..bytes.len()].copy_from_slice(bytes);
    padded
}
