//! The second stage's view of a text: overlapping windows of sentences, each a set of hashed features.
//! The trainer uses this same code, so what is learnt is what is run.

use std::ops::Range;

use super::words::{ascii_letters, each_word};

pub const FEATURE_BITS: u32 = 18;
pub const WORD_BITS: u32 = 16;

/// Concepts that punctuation gives. The lexicon's own are numbered from `FIRST_CONCEPT`.
const MAIL: u8 = 1;
const LINK: u8 = 2;
const HIDDEN_PATH: u8 = 3;
const TAG: u8 = 4;
const AMOUNT: u8 = 5;
const IDENTIFIER: u8 = 6;
const CODE: u8 = 7;
pub const FIRST_CONCEPT: u8 = 8;

/// A window of fewer words cannot give an order, and is not scored.
const LEAST_WORDS: usize = 4;
const SENTENCE_WORDS: usize = 40;
const WINDOW_SENTENCES: usize = 3;
const WINDOW_WORDS: usize = 72;

/// How many earlier concepts each one is paired with.
const PAIRED: usize = 6;

/// The most features that one word adds: its own four, and those of two concepts.
const WORD_FEATURES: usize = 4 + 2 * (PAIRED + 4);

/// Returns a word's slot in the tables of `WORD_BITS` bits, and a byte that tells it from most others in that slot.
#[inline]
pub fn slot(key: u64) -> (usize, u8) {
    let hash = key.wrapping_mul(0x9E37_79B9_7F4A_7C15);
    ((hash >> (64 - WORD_BITS)) as usize, (hash >> 40) as u8)
}

/// How many concepts of a sentence are paired with how many of the sentences before it.
const MEETING: usize = 12;

/// A text's sentences. Each ends where the next starts, in the text and in both lists.
struct Sentences {
    starts: Vec<SentenceStart>,
    /// Longer than `count`, by the most that a word can add.
    features: Vec<u32>,
    count: usize,
    concepts: Vec<u8>,
    /// The last concepts of the present sentence, a byte each, the latest lowest.
    recent: u64,
}

#[derive(Clone, Copy)]
struct SentenceStart {
    byte: usize,
    word: usize,
    feature: usize,
    concept: usize,
}

/// Gathers the features of a window, which grows by a sentence at a time.
pub trait Window {
    fn clear(&mut self);

    /// `is_new` is false for a feature that the window has already.
    fn add(&mut self, feature: u32, is_new: bool);

    /// The window is long enough to judge, and now spans this much of the text.
    fn reach(&mut self, span: Range<usize>);
}

/// Shows `window` every window of `text`. `lexicon` holds a check byte and a concept for each slot.
#[inline]
pub fn each_window(text: &str, lexicon: &[[u8; 2]], window: &mut impl Window) {
    let Sentences { starts, features, concepts, .. } = Sentences::of(text, lexicon);
    if starts.last().is_none_or(|end| end.word < LEAST_WORDS) {
        return;
    }
    // Each entry carries its window's number, so that none needs clearing.
    let mut seen = [0_u32; 1024];
    for (number, first) in starts.iter().enumerate() {
        let (mut met, mut met_count) = ([0; MEETING], 0);
        window.clear();
        for (position, [start, end]) in starts[number..].array_windows().take(WINDOW_SENTENCES).enumerate() {
            let words = end.word - first.word;
            if words > WINDOW_WORDS {
                break;
            }
            let mut add = |feature: u32| {
                let entry = feature | (number as u32 + 1) << FEATURE_BITS;
                window.add(feature, std::mem::replace(&mut seen[feature as usize % 1024], entry) != entry);
            };
            for &feature in &features[start.feature..end.feature] {
                add(feature);
            }
            // Across sentences, only which concepts meet counts.
            let own = &concepts[start.concept..end.concept];
            for &later in own.iter().take(MEETING) {
                for &earlier in &met[..met_count] {
                    add(pair(7, earlier, later));
                }
            }
            add(hashed(8, position as u64, words as u64 / 8));
            for &concept in own.iter().filter(|_| position + 1 < WINDOW_SENTENCES) {
                if met_count < MEETING && met.iter().fold(true, |is_new, &known| is_new & (known != concept)) {
                    (met[met_count], met_count) = (concept, met_count + 1);
                }
            }
            if words >= LEAST_WORDS {
                window.reach(first.byte..end.byte);
            }
        }
    }
}

impl Sentences {
    fn of(text: &str, lexicon: &[[u8; 2]]) -> Self {
        let bytes = text.as_bytes();
        let concept_of = |key: u64| {
            let (slot, check) = slot(key);
            if lexicon[slot][0] == check { lexicon[slot][1] } else { 0 }
        };
        let mut all = Self {
            starts: Vec::with_capacity(text.len() / 32 + 4),
            features: vec![0; text.len() + WORD_FEATURES],
            count: 0,
            concepts: Vec::with_capacity(text.len() / 4),
            recent: 0,
        };
        let (mut words, mut previous, mut previous_start) = (0, (0, 0), 0);
        each_word(
            text,
            #[inline(always)]
            |start, key| {
                let gap = &bytes[start.min(previous_start + ascii_letters(&bytes[previous_start..]))..start];
                let is_plain = matches!(gap, [b' ']);
                previous_start = start;
                if all.starts.last().is_none_or(|sentence| {
                    words - sentence.word == SENTENCE_WORDS || (!is_plain && ends_a_sentence(gap, bytes[start]))
                }) {
                    all.start(start, words);
                    previous = (0, 0);
                }
                let concept = match concept_of(key) {
                    // One character of a script without spaces can be a word too.
                    0 if key >> 63 == 1 => concept_of(key & !(0xffff << 32)),
                    concept => concept,
                };
                let features = [
                    (hashed(0, key, 0), true),
                    (hashed(1, previous.0, key), true),
                    (hashed(2, previous.0, concept.into()), concept != 0),
                    (hashed(3, previous.1.into(), key), previous.1 != 0),
                ];
                if all.count + WORD_FEATURES > all.features.len() {
                    all.features.resize(2 * all.features.len(), 0);
                }
                all.add(features);
                if !is_plain {
                    all.add_concept(mark(gap));
                }
                all.add_concept(concept);
                (words, previous) = (words + 1, (key, concept));
            },
        );
        all.start(text.len(), words);
        all
    }

    fn start(&mut self, byte: usize, word: usize) {
        self.starts.push(SentenceStart { byte, word, feature: self.count, concept: self.concepts.len() });
        self.recent = 0;
    }

    /// Adds those that apply, without a branch for each, which no processor could predict.
    #[inline(always)]
    fn add<const COUNT: usize>(&mut self, features: [(u32, bool); COUNT]) {
        let (room, mut kept) = (&mut self.features[self.count..self.count + COUNT], 0);
        for (feature, applies) in features {
            room[kept] = feature;
            kept += usize::from(applies);
        }
        self.count += kept;
    }

    #[inline(always)]
    fn add_concept(&mut self, concept: u8) {
        if (concept != 0) & (concept != self.recent as u8) {
            self.add_new_concept(concept);
        }
    }

    fn add_new_concept(&mut self, concept: u8) {
        let earlier: [u8; PAIRED] = std::array::from_fn(|back| (self.recent >> (8 * back)) as u8);
        let [last, second, ..] = earlier.map(u64::from);
        self.add([(hashed(4, concept.into(), 0), true)]);
        self.add(earlier.map(|earlier| (pair(5, earlier, concept), earlier != 0)));
        self.add([
            (hashed(6, if second == 0 { last } else { last << 8 | second }, concept.into()), true),
            (hashed(9, last, concept.into()), last != 0),
            (hashed(9, second, concept.into()), second != 0),
        ]);
        self.concepts.push(concept);
        self.recent = self.recent << 8 | u64::from(concept);
    }
}

/// A single line break may only be wrapping, so it ends a sentence only before a capital or a mark.
fn ends_a_sentence(gap: &[u8], next: u8) -> bool {
    let has = |part: &[u8]| gap.windows(part.len()).any(|window| window == part);
    let (mut has_break, mut has_stop, mut has_divider, mut has_markup) = (false, false, false, false);
    for at in 0..gap.len() {
        match gap[at..] {
            [b'\n', ..] | [b'\\', b'n', ..] => has_break = true,
            [b'.' | b'!' | b'?', b' ' | b'\n' | b'\\' | b'"' | b'\'', ..] => has_stop = true,
            // The last is the full stop of Chinese and Japanese.
            [b'|', ..] | [b'"' | b'\'', b':', b' ', ..] | [0xE3, 0x80, 0x82, ..] => has_divider = true,
            [b'-' | b'*' | b'#' | b'<' | b'>' | b'{' | b'}' | b'[' | b']' | b':', ..] => has_markup = true,
            _ => {}
        }
    }
    (gap.len() > 1 && (has_divider || (has_stop && !has(b"..."))))
        || (has_break && (has_markup || next.is_ascii_uppercase()))
}

fn mark(gap: &[u8]) -> u8 {
    match gap {
        [.., b'@'] if !gap.contains(&b' ') => MAIL,
        [.., b':', b'/', b'/'] => LINK,
        [.., b'/' | b' ' | b'\'' | b'"' | b'`', b'.'] => HIDDEN_PATH,
        [.., b'<' | b'['] | [.., b'<', b'/' | b'|'] => TAG,
        [b'_'] => IDENTIFIER,
        _ if gap.windows(2).any(|pair| pair[0] == b'$' && pair[1].is_ascii_digit()) => AMOUNT,
        _ if gap.iter().any(|byte| matches!(byte, b'=' | b'{' | b'}' | b';')) => CODE,
        _ => 0,
    }
}

/// Hashes two concepts, to the same feature in either order.
#[inline]
fn pair(kind: u64, first: u8, second: u8) -> u32 {
    hashed(kind, first.min(second).into(), first.max(second).into())
}

#[inline]
fn hashed(kind: u64, first: u64, second: u64) -> u32 {
    let mixed = (first.wrapping_mul(0x9E37_79B9_7F4A_7C15).rotate_left(29) ^ second ^ kind << 58)
        .wrapping_mul(0xD6E8_FEB8_6659_FD93);
    ((mixed ^ mixed >> 32).wrapping_mul(0xD6E8_FEB8_6659_FD93) >> (64 - FEATURE_BITS)) as u32
}
