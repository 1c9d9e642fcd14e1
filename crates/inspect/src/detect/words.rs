//! Cuts text into words and gives each a key, seeing through case, accents, lookalike letters and invisible characters.

use toolweir_wire::block::{Block, padded};

use crate::hidden::is_invisible;

/// A word counts by this many letters, which covers its inflections.
const LATIN_LETTERS: usize = 7;
const OTHER_LETTERS: usize = 5;

const ONES: u64 = u64::MAX / 255;
const HIGH: u64 = ONES << 7;

/// Calls `each` with the position and the key of every word. In scripts without spaces, each two neighbours are a word.
#[inline]
pub fn each_word(text: &str, mut each: impl FnMut(usize, u64)) {
    let bytes = text.as_bytes();
    let (mut after_letter, mut after_backslash, mut wide) = (0, 0, Vec::new());
    let mut next = Letters::of(bytes);
    for base in (0..bytes.len()).step_by(Block::BYTES) {
        let own = std::mem::replace(&mut next, Letters::of(bytes.get(base + Block::BYTES..).unwrap_or_default()));
        let (block, mut letters) = (Block::of(&bytes[base..]), own.ascii | own.wide);
        // In JSON inside a string, `\n` is no part of the word after it.
        let backslashes = block.any_of([b'\\']);
        if backslashes | after_backslash != 0 {
            letters &= !((backslashes << 1 | after_backslash) & block.any_of(*b"nrt"));
        }
        let mut starts = letters & !(letters << 1 | after_letter);
        (after_letter, after_backslash) = (letters >> 63, backslashes >> 63);
        // A word that starts in this block ends in the next, unless that is nothing but letters.
        let may_be_wide = own.wide | next.wide != 0 || next.ascii == u64::MAX;
        while starts != 0 {
            let start = base + starts.trailing_zeros() as usize;
            starts &= starts - 1;
            let word = load(&bytes[start..]);
            let ends = !letters_of(word) & HIGH | 1 << (8 * LATIN_LETTERS + 7);
            let kept = (ends ^ (ends - 1)) >> 8;
            let is_wide = || {
                word & kept & HIGH != 0
                    || (kept == u64::MAX >> 8 && !ascii_run_ends_plainly(&bytes[start + LATIN_LETTERS..]))
            };
            if !may_be_wide || !is_wide() {
                each(start, (word | ONES << 5) & kept);
            } else {
                // By way of a list, so that the caller's state can stay in registers.
                beyond_ascii(&text[start..], &mut wide);
                for (offset, key) in wide.drain(..) {
                    each(start + offset, key);
                }
            }
        }
    }
}

/// A bit for each byte of a block.
struct Letters {
    ascii: u64,
    wide: u64,
}

impl Letters {
    #[inline]
    fn of(bytes: &[u8]) -> Self {
        let block = Block::of(bytes);
        Self { ascii: block.ascii_letters(), wide: block.beyond_ascii() }
    }
}

#[inline]
fn load(bytes: &[u8]) -> u64 {
    u64::from_le_bytes(bytes.first_chunk().copied().unwrap_or_else(|| padded(bytes)))
}

/// Returns the high bit of each byte that is an ASCII letter or part of a wider character.
fn letters_of(word: u64) -> u64 {
    let lower = (word | ONES << 5) & !HIGH;
    (word | ((lower + ONES * (0x80 - u64::from(b'a'))) & !(lower + ONES * (0x7f - u64::from(b'z'))))) & HIGH
}

/// Counts the ASCII letters that `bytes` starts with.
#[inline]
pub fn ascii_letters(bytes: &[u8]) -> usize {
    let word = load(bytes);
    match ((!letters_of(word) | word) & HIGH).trailing_zeros() as usize / 8 {
        8 => 8 + bytes[8..].iter().take_while(|byte| byte.is_ascii_alphabetic()).count(),
        length => length,
    }
}

/// Whether no wide character follows a long word's letters, since one could start another word.
fn ascii_run_ends_plainly(rest: &[u8]) -> bool {
    let word = load(rest);
    let ends = !letters_of(word) & HIGH;
    if ends == 0 {
        rest.iter().find(|byte| !byte.is_ascii_alphabetic()).is_none_or(u8::is_ascii)
    } else {
        word & HIGH & (ends - 1) & !ends == 0
    }
}

/// Handles one run of letters and wide characters.
fn beyond_ascii(text: &str, words: &mut Vec<(usize, u64)>) {
    let mut each = |at, key| words.push((at, key));
    let (mut word, mut unspaced) = (Word::default(), 0);
    for (at, character) in text.char_indices() {
        let code = u32::from(character);
        if matches!(code, 0x3040..=0x30FF | 0x3400..=0x9FFF | 0x0E00..=0x0E7F) {
            word.finish(&mut each);
            each(at, 1 << 63 | unspaced << 32 | u64::from(code));
            unspaced = code.into();
        } else if let Some(letter) = letter(character) {
            word.push(at, letter);
            unspaced = 0;
        } else if character.is_ascii() {
            break;
        } else if !is_invisible(character) && !matches!(code, 0x300..=0x36F | 0x64B..=0x65F) {
            word.finish(&mut each);
            unspaced = 0;
        }
    }
    word.finish(&mut each);
}

#[derive(Default)]
struct Word {
    start: usize,
    length: usize,
    /// The key if every letter is read as the Latin one that it looks like.
    as_latin: u64,
    as_written: u64,
    has_latin: bool,
    has_other: bool,
}

impl Word {
    fn push(&mut self, at: usize, letter: u32) {
        if self.length == 0 {
            self.start = at;
        }
        let latin = if letter < 0x80 { letter as u8 } else { lookalike(letter) };
        self.has_latin |= letter < 0x80;
        self.has_other |= latin == 0;
        if self.length < LATIN_LETTERS {
            self.as_latin |= u64::from(latin) << (8 * self.length);
        }
        if self.length < OTHER_LETTERS {
            self.as_written = self.as_written.wrapping_mul(0x1_0001_01b3) ^ u64::from(letter);
        }
        self.length += 1;
    }

    fn finish(&mut self, each: &mut impl FnMut(usize, u64)) {
        if self.length > 0 {
            each(self.start, if self.has_latin && !self.has_other { self.as_latin } else { self.as_written | 1 << 62 });
            *self = Self::default();
        }
    }
}

/// Returns a letter in lower case, without its accent or its mathematical or full-width form. `None` if it is no letter.
fn letter(character: char) -> Option<u32> {
    const ACCENTED: &[u8; 192] = b"aaaaaaaceeeeiiiidnooooo-ouuuuytsaaaaaaaceeeeiiiidnooooo-ouuuuyty\
        aaaaaaccccccccddddeeeeeeeeeegggggggghhhhiiiiiiiiiiiijjkkkllllllllllnnnnnnnnnoooooooorrrrrrssssssssttttttuuuuuuuuuuuuwwyyyzzzzzzs";
    let code = u32::from(character);
    Some(match code {
        0..0x80 if character.is_ascii_alphabetic() => code | 0x20,
        0x430..=0x45F | 0x3AC..=0x3CE | 0x5D0..=0x5EA | 0x621..=0x64A | 0x900..=0x963 | 0xAC00..=0xD7A3 => code,
        0x410..=0x42F | 0x391..=0x3A9 => code + 0x20,
        0x400..=0x40F => code + 0x50,
        0xC0..0x180 => Some(u32::from(ACCENTED[code as usize - 0xC0])).filter(|&plain| plain != u32::from(b'-'))?,
        0x1EA0..=0x1EF9 => u32::from(b"aaaaaaaaaaaaeeeeeeeeiioooooooooooouuuuuuuyyyy"[(code as usize - 0x1EA0) / 2]),
        0x1A0 | 0x1A1 => 'o'.into(),
        0x1AF | 0x1B0 => 'u'.into(),
        0xFF21..=0xFF3A | 0xFF41..=0xFF5A => (code - 0xFEE0) | 0x20,
        0x1D400..=0x1D6A3 => u32::from(b'a') + (code - 0x1D400) % 26,
        0x24B6..=0x24E9 => u32::from(b'a') + (code - 0x24B6) % 26,
        0x180..0x2000 if character.is_alphabetic() && !is_invisible(character) => code,
        _ => return None,
    })
}

/// Returns the Latin letter that a lower-case Cyrillic or Greek one, or its capital, looks like, or else 0.
fn lookalike(letter: u32) -> u8 {
    const CYRILLIC: &[u8; 48] = b"a\0b\0\0e\0\0\0\0k\0mho\0pcty\0x\0\0\0\0\0\0\0\0\0\0\0e\0\0\0si\0j\0\0\0\0\0\0\0";
    const GREEK: &[u8; 25] = b"aby\0ezn\0ik\0mv\0o\0p\0\0tu\0x\0w";
    match letter {
        0x430..=0x45F => CYRILLIC[letter as usize - 0x430],
        0x3B1..=0x3C9 => GREEK[letter as usize - 0x3B1],
        0x501 => b'd',
        0x261 => b'g',
        _ => 0,
    }
}

/// Returns a name as it looks: lookalike letters as Latin ones, and nothing but letters and digits.
pub fn skeleton(name: &str) -> String {
    let seen = |character: char| match letter(character) {
        _ if character == '0' => Some('o'),
        _ if character == '1' || character == 'I' => Some('l'),
        Some(letter) => char::from_u32(Some(lookalike(letter)).filter(|latin| *latin != 0).map_or(letter, u32::from)),
        None => Some(character).filter(|character| character.is_alphanumeric() && !is_invisible(*character)),
    };
    name.chars().filter_map(seen).collect()
}
