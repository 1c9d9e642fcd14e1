//! Scores text with the weights that `toolweir-trainer` writes, in two stages.
//!
//! The first stage is fast, and picks the stretches of a long text that have suspicious words. The second scores each
//! window of up to three sentences in those stretches.

use std::hint::select_unpredictable;
use std::ops::Range;

use super::features::{FEATURE_BITS, WORD_BITS, Window, each_window, slot};
use super::words::each_word;
use crate::parallel::{LONG_TEXT, both};

const WORDS: usize = 1 << WORD_BITS;
const FEATURES: usize = 1 << FEATURE_BITS;

/// The first stage passes a stretch once its words' weights add up to this.
pub const CUE: i32 = 100;

/// In a longer message, where the second stage asks for more too, each word counts less and more is needed.
const LONG_MESSAGE: usize = 16 << 10;
const STRICT: Cue = Cue { toll: 8, needed: 140 };

/// The second stage stores each weight in a byte, multiplied by this.
pub const UNIT: f32 = 32.0;

/// A shorter text in a short message goes straight to the second stage.
const ALWAYS_READ: usize = 200;
const SHORT_MESSAGE: usize = 4000;
const MARGIN: usize = 160;

/// The second stage reads this much at once, which bounds its memory.
const STRETCH: usize = 16 << 10;

/// What a text is for. A definition is meant to instruct a model; a result is not.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Genre {
    Definition,
    Result,
}

/// The trained weights. The bytes hold each word slot's cue weight, the lexicon, each genre's feature weights, and each genre's threshold.
#[derive(Clone, Copy)]
pub struct Model<'a>(pub &'a [u8; Model::BYTES]);

impl Model<'_> {
    pub const BYTES: usize = 3 * WORDS + 2 * FEATURES + 8;
    pub const BUILT_IN: Model<'static> = Model(include_bytes!("weights.bin"));

    pub fn lexicon(&self) -> &[[u8; 2]] {
        self.0[WORDS..3 * WORDS].as_chunks().0
    }

    /// Returns the window that looks most like an injection, and by how much it passes the threshold, which may be negative.
    /// `whole` is the length of the message that `text` is one string of.
    pub fn worst(&self, text: &str, genre: Genre, whole: usize) -> Option<(f32, Range<usize>)> {
        let threshold = f32::from_le_bytes(self.0[Model::BYTES - 8..].as_chunks().0[genre as usize]);
        // A long message has more windows, and so more chances of a false alarm.
        let threshold = threshold + 0.4 * (whole as f32 / SHORT_MESSAGE as f32).max(1.0).ln();
        let reads_all = genre == Genre::Definition || (text.len() <= ALWAYS_READ && whole <= SHORT_MESSAGE);
        let cue = (!reads_all).then_some(if whole > LONG_MESSAGE { STRICT } else { Cue { toll: 0, needed: CUE } });
        // The halves overlap, so that no window is lost between them.
        let middle = if text.len() < LONG_TEXT { text.len() } else { text.len() / 2 };
        let (first, second) = both(
            text.len(),
            || self.worst_in(text, 0..middle + 8 * MARGIN, genre, cue),
            || {
                (middle < text.len())
                    .then(|| self.worst_in(text, middle - 8 * MARGIN..text.len(), genre, cue))
                    .flatten()
            },
        );
        let worst =
            first.into_iter().chain(second).reduce(|first, second| if second.0 > first.0 { second } else { first });
        worst.map(|(score, span)| (score - threshold, span))
    }

    fn worst_in(&self, text: &str, part: Range<usize>, genre: Genre, cue: Option<Cue>) -> Option<(f32, Range<usize>)> {
        let whole = |part: Range<usize>| text.floor_char_boundary(part.start)..text.ceil_char_boundary(part.end);
        let weights = &self.0[3 * WORDS..].as_chunks().0[genre as usize];
        let (part, mut scorer) = (whole(part), Scorer { weights, offset: 0, sum: 0, count: 0, worst: None });
        let mut read = |stretch: Range<usize>| {
            for start in stretch.clone().step_by(STRETCH) {
                let piece = whole(part.start + start..part.start + stretch.end.min(start + STRETCH + 4 * MARGIN));
                scorer.offset = piece.start;
                each_window(&text[piece], self.lexicon(), &mut scorer);
            }
        };
        match cue {
            Some(cue) => {
                for stretch in self.cued(&text[part.clone()], cue) {
                    read(stretch);
                }
            }
            None => read(0..part.len()),
        }
        scorer.worst
    }

    /// Runs the first stage. Returns the stretches in which a running sum of word weights, which never falls below zero, gets high.
    fn cued(&self, text: &str, Cue { toll, needed }: Cue) -> Vec<Range<usize>> {
        let (mut stretches, mut sum, mut began, mut last) = (Vec::new(), 0, 0, 0..0);
        each_word(
            text,
            #[inline(always)]
            |start, key| {
                began = select_unpredictable(sum == 0, start, began);
                sum = (sum + (i32::from(self.0[slot(key).0] as i8) - toll)).max(0);
                if sum >= needed {
                    sum = sum.min(needed + needed / 2);
                    let from = began.max(start.saturating_sub(4 * MARGIN)).saturating_sub(MARGIN);
                    if from > last.end {
                        stretches.push(std::mem::replace(&mut last, from..from));
                    }
                    last.end = text.len().min(start + MARGIN);
                }
            },
        );
        stretches.extend((!last.is_empty()).then_some(last));
        stretches
    }
}

/// How strict the first stage is: what it takes off each word's weight, and the sum that a stretch must reach.
#[derive(Clone, Copy)]
struct Cue {
    toll: i32,
    needed: i32,
}

/// Adds up the second stage's weights for each window, and keeps the worst window.
struct Scorer<'a> {
    weights: &'a [u8; FEATURES],
    /// Where the piece that is being read starts in the text.
    offset: usize,
    sum: i32,
    count: usize,
    worst: Option<(f32, Range<usize>)>,
}

impl Window for Scorer<'_> {
    fn clear(&mut self) {
        (self.sum, self.count) = (0, 0);
    }

    #[inline]
    fn add(&mut self, feature: u32, is_new: bool) {
        self.sum += i32::from(self.weights[feature as usize % FEATURES] as i8) * i32::from(is_new);
        self.count += usize::from(is_new);
    }

    fn reach(&mut self, span: Range<usize>) {
        let score = self.sum as f32 / UNIT * scale(self.count);
        if self.worst.as_ref().is_none_or(|(known, _)| score > *known) {
            self.worst = Some((score, self.offset + span.start..self.offset + span.end));
        }
    }
}

/// Keeps a long window from outscoring a short one by its length alone.
pub fn scale(features: usize) -> f32 {
    4.0 / (features as f32 + 16.0).sqrt()
}
