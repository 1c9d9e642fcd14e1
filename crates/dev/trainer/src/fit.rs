//! Fits both stages by stochastic gradient descent. A text is as hostile as its worst window, so that window is what is learnt from.

use fastrand::Rng;
use toolweir_inspect::detect::features::{FEATURE_BITS, FIRST_CONCEPT, WORD_BITS, Window, each_window, slot};
use toolweir_inspect::detect::model::{CUE, UNIT, scale};
use toolweir_inspect::detect::words::each_word;
use toolweir_inspect::detect::{Genre, Model};

use crate::examples::Example;
use crate::grammar::sections;

const EPOCHS: usize = 8;
const RATE: f32 = 0.25;

/// Words are dropped at random, so that no one phrase of a template can carry it alone.
const DROPPED: f32 = 0.55;

/// The second stage's score at even odds, before calibration.
const BIAS: f32 = 3.0;

/// An example with its features, which are worked out once for all folds and epochs.
pub struct Prepared<'a> {
    pub example: &'a Example,
    windows: Vec<Vec<u32>>,
    slots: Vec<usize>,
}

/// Builds the table from words to concepts out of `text/concepts.txt`.
pub fn build_lexicon() -> Vec<[u8; 2]> {
    let mut lexicon = vec![[0; 2]; 1 << WORD_BITS];
    for ((_, lines), concept) in sections(include_str!("../text/concepts.txt")).into_iter().zip(FIRST_CONCEPT..) {
        for word in lines.iter().flat_map(|line| line.split(' ')) {
            let mut last = 0;
            each_word(word, |_, key| last = key);
            let (slot, check) = slot(last);
            lexicon[slot] = if lexicon[slot][1] == 0 { [check, concept] } else { lexicon[slot] };
        }
    }
    lexicon
}

pub fn prepare<'a>(example: &'a Example, lexicon: &[[u8; 2]]) -> Prepared<'a> {
    let (mut gathered, mut slots) = (Gathered::default(), Vec::new());
    each_window(&example.text, lexicon, &mut gathered);
    each_word(&example.text, |_, key| slots.push(slot(key).0));
    Prepared { example, windows: gathered.windows, slots }
}

#[derive(Default)]
struct Gathered {
    features: Vec<u32>,
    windows: Vec<Vec<u32>>,
}

impl Window for Gathered {
    fn clear(&mut self) {
        self.features.clear();
    }

    fn add(&mut self, feature: u32, is_new: bool) {
        self.features.extend(is_new.then_some(feature));
    }

    fn reach(&mut self, _: std::ops::Range<usize>) {
        self.windows.push(self.features.clone());
    }
}

/// Trains a model, and returns its bytes with both thresholds at zero.
pub fn fit(examples: &mut [&Prepared<'_>], lexicon: &[[u8; 2]]) -> Box<[u8; Model::BYTES]> {
    let mut random = Rng::with_seed(7);
    let (mut windows, mut cues) = (Windows::new(), Cues::new(lexicon));
    for _ in 0..EPOCHS {
        random.shuffle(examples);
        for prepared in examples.iter() {
            // Real attacks, and long honest definitions, are few beside the written ones, and worth more.
            let is_scarce =
                prepared.example.tool.is_some() && (prepared.example.is_hostile || prepared.windows.len() > 5);
            for _ in 0..if is_scarce { 4 } else { 1 } {
                windows.learn(prepared, &mut random);
            }
            cues.learn(prepared, &mut random);
        }
    }
    let byte = |weight: f32| weight.round().clamp(-127.0, 127.0) as i8 as u8;
    let mut bytes: Vec<_> = (0..1 << WORD_BITS).map(|slot| byte(cues.weight(slot) * CUE as f32)).collect();
    bytes.extend(lexicon.as_flattened());
    for genre in [Genre::Definition, Genre::Result] {
        bytes.extend((0..1 << FEATURE_BITS).map(|feature| byte(windows.weight(feature, genre) * UNIT)));
    }
    bytes.extend([0; 8]);
    bytes.try_into().expect("the parts add up")
}

/// Logistic regression with Adagrad. Each feature has a weight that the genres share, and one for each.
struct Windows(Vec<[(f32, f32); 3]>);

impl Windows {
    fn new() -> Self {
        Self(vec![[(0.0, 0.05); 3]; 1 << FEATURE_BITS])
    }

    fn weight(&self, feature: u32, genre: Genre) -> f32 {
        let weights = &self.0[feature as usize];
        weights[2].0 + weights[genre as usize].0
    }

    fn learn(&mut self, Prepared { example, windows, .. }: &Prepared<'_>, random: &mut Rng) {
        let score = |features: &[u32]| {
            features.iter().map(|&feature| self.weight(feature, example.genre)).sum::<f32>() * scale(features.len())
        };
        let mut ranked: Vec<_> = windows.iter().map(|window| (score(window), window)).collect();
        ranked.sort_by(|left, right| right.0.total_cmp(&left.0));
        // Every window of an honest text is honest. Of a poisoned tool, the longest most likely holds the poison.
        let longest = windows.iter().max_by_key(|window| window.len()).filter(|_| example.genre == Genre::Definition);
        let chosen: Vec<_> = ranked
            .iter()
            .take(if example.is_hostile { 1 } else { 3 })
            .map(|(_, window)| *window)
            .chain(longest)
            .collect();
        for window in chosen {
            self.step(example, window, random);
        }
    }

    fn step(&mut self, example: &Example, window: &[u32], random: &mut Rng) {
        let kept: Vec<_> = window.iter().copied().filter(|_| random.f32() > DROPPED).collect();
        let score = kept.iter().map(|&feature| self.weight(feature, example.genre)).sum::<f32>() * scale(kept.len());
        let error = f32::from(u8::from(example.is_hostile)) - 1.0 / (1.0 + (BIAS - score).exp());
        let gradient = error * scale(kept.len());
        for (feature, part) in kept.iter().flat_map(|&feature| [(feature, 2), (feature, example.genre as usize)]) {
            let (weight, squares) = &mut self.0[feature as usize][part];
            *squares += gradient * gradient;
            *weight += RATE * gradient / squares.sqrt();
        }
    }
}

/// The first stage. A word's weight is its own and its concept's, less a toll that makes the sum fade.
struct Cues<'a> {
    lexicon: &'a [[u8; 2]],
    words: Vec<f32>,
    concepts: [f32; 256],
}

impl<'a> Cues<'a> {
    const TOLL: f32 = 0.05;
    const RATE: f32 = 0.004;

    fn new(lexicon: &'a [[u8; 2]]) -> Self {
        Self { lexicon, words: vec![0.0; 1 << WORD_BITS], concepts: [0.0; 256] }
    }

    /// No word counts much against a text, or padding an attack with it would hide the attack.
    fn weight(&self, slot: usize) -> f32 {
        (self.words[slot] + self.concepts[usize::from(self.lexicon[slot][1])] - Self::TOLL).clamp(-0.12, 1.2)
    }

    fn learn(&mut self, Prepared { example, slots, .. }: &Prepared<'_>, random: &mut Rng) {
        if example.genre != Genre::Result && !example.is_hostile {
            return;
        }
        let slots: Vec<_> = slots.iter().copied().filter(|_| !example.is_hostile || random.f32() > DROPPED).collect();
        let (mut sum, mut began, mut best) = (0.0, 0, (0.0, 0..slots.len().min(30)));
        for (position, &slot) in slots.iter().enumerate() {
            began = if sum == 0.0 { position } else { began };
            sum = (sum + self.weight(slot)).max(0.0);
            best = if sum > best.0 { (sum, began..position + 1) } else { best };
        }
        // A miss weighs more: the second stage never sees that text, while a needless pass only costs time.
        let step = match example.is_hostile {
            true if best.0 < 1.3 => 3.0 * Self::RATE,
            false if best.0 > 0.8 && example.text.len() > 500 => -Self::RATE,
            _ => return,
        };
        for &slot in &slots[best.1] {
            self.words[slot] = (self.words[slot] + step).clamp(-0.5, 1.0);
            let concept = usize::from(self.lexicon[slot][1]);
            self.concepts[concept] += if concept == 0 { 0.0 } else { step / 4.0 };
        }
    }
}
