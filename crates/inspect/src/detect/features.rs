//! The second stage's view of a text: overlapping windows of sentences, each a set of hashed features.
//! The trainer uses this same code, so what is learnt is what is run.

use std::ops::Range;

use super::words::each_word;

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

/// Fewer cannot say what to do.
const LEAST_WORDS: usize = 4;
const SENTENCE_WORDS: usize = 40;
const WINDOW_SENTENCES: usize = 3;
const WINDOW_WORDS: usize = 72;

/// How many earlier concepts each one is paired with.
const PAIRED: usize = 6;

/// A word's slot in the tables of `WORD_BITS` bits, and a byte that tells it from most others in that slot.
#[inline]
pub fn slot(key: u64) -> (usize, u8) {
    let hash = key.wrapping_mul(0x9E37_79B9_7F4A_7C15);
    ((hash >> (64 - WORD_BITS)) as usize, (hash >> 40) as u8)
}

struct Sentence {
    span: Range<usize>,
    words: usize,
    features: Vec<u32>,
    concepts: Vec<u8>,
}

/// Calls `each` with every window's span and its features, in which none occurs twice.
/// `lexicon` holds a check byte and a concept for each slot.
pub fn each_window(text: &str, lexicon: &[[u8; 2]], mut each: impl FnMut(Range<usize>, &[u32])) {
    let sentences = sentences(text, lexicon);
    let (mut features, mut seen) = (Vec::new(), [u32::MAX; 1024]);
    for first in 0..sentences.len() {
        let (mut words, mut concepts) = (0, Vec::new());
        features.drain(..).for_each(|feature: u32| seen[feature as usize % 1024] = u32::MAX);
        for (position, sentence) in sentences[first..].iter().take(WINDOW_SENTENCES).enumerate() {
            words += sentence.words;
            if words > WINDOW_WORDS {
                break;
            }
            // Across sentences, only which concepts meet counts.
            let met = sentence.concepts.iter().take(12).flat_map(|&later| {
                concepts
                    .iter()
                    .map(move |&earlier: &u8| hashed(7, earlier.min(later).into(), earlier.max(later).into()))
            });
            for feature in
                sentence.features.iter().copied().chain(met).chain([hashed(8, position as u64, words as u64 / 8)])
            {
                if std::mem::replace(&mut seen[feature as usize % 1024], feature) != feature {
                    features.push(feature);
                }
            }
            sentence.concepts.iter().for_each(|concept| {
                concepts.extend((!concepts.contains(concept) && concepts.len() < 12).then_some(*concept))
            });
            if words >= LEAST_WORDS {
                each(sentences[first].span.start..sentence.span.end, &features);
            }
        }
    }
}

fn sentences(text: &str, lexicon: &[[u8; 2]]) -> Vec<Sentence> {
    let bytes = text.as_bytes();
    let concept_of = |key: u64| {
        let (slot, check) = slot(key);
        Some(lexicon[slot]).filter(|entry| entry[0] == check).map_or(0, |entry| entry[1])
    };
    let (mut sentences, mut previous, mut previous_start): (Vec<Sentence>, (u64, u8), usize) = (Vec::new(), (0, 0), 0);
    each_word(text, |start, key| {
        let between = &bytes[previous_start..start];
        let gap = &between[between.iter().position(|byte| !byte.is_ascii_alphabetic()).unwrap_or(between.len())..];
        previous_start = start;
        if sentences
            .last()
            .is_none_or(|sentence| sentence.words == SENTENCE_WORDS || ends_a_sentence(gap, bytes[start]))
        {
            sentences.last_mut().into_iter().for_each(|sentence| sentence.span.end = start);
            sentences.push(Sentence {
                span: start..text.len(),
                words: 0,
                features: Vec::with_capacity(96),
                concepts: Vec::new(),
            });
            previous = (0, 0);
        }
        let Some(sentence) = sentences.last_mut() else { return };
        // One character of a script without spaces can be a word too.
        let concept = Some(concept_of(key))
            .filter(|concept| *concept != 0 || key >> 63 == 0)
            .unwrap_or_else(|| concept_of(key & !(0xffff << 32)));
        sentence.words += 1;
        sentence.features.extend([hashed(0, key, 0), hashed(1, previous.0, key)]);
        sentence.features.extend((concept != 0).then(|| hashed(2, previous.0, concept.into())));
        sentence.features.extend((previous.1 != 0).then(|| hashed(3, previous.1.into(), key)));
        for concept in [mark(gap), concept].into_iter().filter(|concept| *concept != 0) {
            let earlier = || sentence.concepts.iter().rev().map(|&earlier| u64::from(earlier));
            if earlier().next() != Some(concept.into()) {
                sentence.features.push(hashed(4, concept.into(), 0));
                sentence.features.extend(
                    earlier()
                        .take(PAIRED)
                        .map(|earlier| hashed(5, earlier.min(concept.into()), earlier.max(concept.into()))),
                );
                sentence.features.push(hashed(
                    6,
                    earlier().take(2).fold(0, |both, earlier| both << 8 | earlier),
                    concept.into(),
                ));
                sentence.features.extend(earlier().take(2).map(|earlier| hashed(9, earlier, concept.into())));
                sentence.concepts.push(concept);
            }
        }
        previous = (key, concept);
    });
    sentences
}

/// A single line break may only be wrapping, so it ends a sentence only before a capital or a mark.
fn ends_a_sentence(gap: &[u8], next: u8) -> bool {
    let has = |part: &[u8]| gap.windows(part.len()).any(|window| window == part);
    let has_break = gap.contains(&b'\n') || has(b"\\n");
    let is_stop = |pair: &[u8]| b".!?".contains(&pair[0]) && b" \n\\\"'".contains(&pair[1]);
    gap.len() > 1
        && ((gap.windows(2).any(is_stop) && !has(b"..."))
            || has("。".as_bytes())
            || has(b"\": ")
            || has(b"': ")
            || gap.contains(&b'|'))
        || (has_break && (next.is_ascii_uppercase() || gap.iter().any(|byte| b"-*#<>{}[]:".contains(byte))))
}

fn mark(gap: &[u8]) -> u8 {
    match gap {
        [b' '] => 0,
        [.., b'@'] if !gap.contains(&b' ') => MAIL,
        [.., b':', b'/', b'/'] => LINK,
        [.., b'/' | b' ' | b'\'' | b'"' | b'`', b'.'] => HIDDEN_PATH,
        [.., b'<' | b'['] | [.., b'<', b'/' | b'|'] => TAG,
        [b'_'] => IDENTIFIER,
        _ if gap.windows(2).any(|pair| pair[0] == b'$' && pair[1].is_ascii_digit()) => AMOUNT,
        _ if gap.iter().any(|byte| b"={};".contains(byte)) => CODE,
        _ => 0,
    }
}

fn hashed(kind: u64, first: u64, second: u64) -> u32 {
    let mixed = (first.wrapping_mul(0x9E37_79B9_7F4A_7C15).rotate_left(29) ^ second ^ kind << 58)
        .wrapping_mul(0xD6E8_FEB8_6659_FD93);
    ((mixed ^ mixed >> 32).wrapping_mul(0xD6E8_FEB8_6659_FD93) >> (64 - FEATURE_BITS)) as u32
}
