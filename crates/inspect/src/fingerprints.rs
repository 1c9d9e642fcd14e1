//! Recognises a long passage of one text in another, without keeping the first text.

use crate::encoded;

/// A text is cut into pieces of this length, and each two neighbours make a fingerprint.
const PIECE: usize = 24;

/// A shorter passage is never recognised. One of three pieces' length always holds two whole pieces, and so is.
pub const SHORTEST: usize = 2 * PIECE;

/// Makes fingerprints with a key, so that nobody without the key can test guesses against them.
#[derive(Debug, Clone, Copy)]
pub struct Fingerprinter(pub [u64; 4]);

impl Fingerprinter {
    /// Adds the fingerprints of `text` to `out`.
    pub fn fingerprints(self, text: &str, out: &mut Vec<u64>) {
        let mut pieces = text.as_bytes().as_chunks().0.iter().map(|piece| self.hash(piece));
        let Some(mut previous) = pieces.next() else { return };
        out.extend(pieces.map(|piece| self.join(std::mem::replace(&mut previous, piece), piece)));
    }

    /// Whether `text`, as it stands or decoded, holds a passage with a remembered fingerprint.
    pub fn quotes(self, text: &str, is_remembered: impl Fn(u64) -> bool) -> bool {
        let holds_one = |bytes: &[u8]| {
            let pieces: Vec<_> = bytes.array_windows().map(|piece| self.hash(piece)).collect();
            let mut windows = bytes.windows(SHORTEST).zip(pieces.iter().zip(pieces.iter().skip(PIECE)));
            windows.any(|(window, (first, second))| is_remembered(self.join(*first, *second)) && is_varied(window))
        };
        let mut found = holds_one(text.as_bytes());
        encoded::each_decoding(text.as_bytes(), |_, decoded| found = found || holds_one(decoded));
        found
    }

    fn hash(self, piece: &[u8; PIECE]) -> u64 {
        let [first, second, third] = std::array::from_fn(|position| u64::from_le_bytes(piece.as_chunks().0[position]));
        fold(fold(first ^ self.0[0], second ^ self.0[1]), third ^ self.0[2])
    }

    fn join(self, first: u64, second: u64) -> u64 {
        fold(first, second ^ self.0[3])
    }
}

fn fold(left: u64, right: u64) -> u64 {
    let product = u128::from(left) * u128::from(right);
    product as u64 ^ (product >> 64) as u64
}

/// Whether it has many different characters. Indentation and rules of dashes are in everybody's text.
fn is_varied(window: &[u8]) -> bool {
    window.iter().fold(0_u128, |seen, byte| seen | 1 << (byte & 0x7f)).count_ones() >= 10
}
