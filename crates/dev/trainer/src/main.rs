//! Evaluates the injection detector out of fold and, with `--write`, replaces its weights.
//!
//! Usage: `cargo run --release -p toolweir-trainer -- CORPUS [--by-source] [--errors] [--write]`.
//! `docs/detection.md` describes the method.

mod examples;
mod fit;
mod grammar;

use std::collections::BTreeMap;
use std::path::PathBuf;

use clap::Parser;
use toolweir_inspect::definition::Neighbours;
use toolweir_inspect::detect::{Genre, Model};
use toolweir_inspect::finding::Finding;

use examples::{Example, FOLDS};

/// The share of honest definitions, and of honest results, that the thresholds allow to be flagged.
const FALSE_ALARMS: [f32; 2] = [0.0042, 0.007];

/// Evaluates the injection detector on text that it was not trained on
#[derive(Parser)]
struct Options {
    /// A folder with definitions.jsonl and results.jsonl
    corpus: PathBuf,
    /// Leave out hostile definitions by their source, and not by their server
    #[arg(long)]
    by_source: bool,
    /// Print each example that is misjudged
    #[arg(long)]
    errors: bool,
    /// Replace the weights in the checkout
    #[arg(long)]
    write: bool,
}

type Weights = Box<[u8; Model::BYTES]>;

fn main() {
    let (options, mut random) = (Options::parse(), fastrand::Rng::with_seed(1));
    let mut examples = examples::read_corpus(&options.corpus, options.by_source);
    examples.extend(examples::generate(&mut random));
    examples.extend(examples::sample_dependencies(&mut random));
    let mut weights = fit_each_fold(&examples);
    let thresholds = [Genre::Definition, Genre::Result].map(|genre| find_threshold(&examples, &weights, genre));
    for model in &mut weights {
        model[Model::BYTES - 8..].copy_from_slice(thresholds.map(f32::to_le_bytes).as_flattened());
    }

    let held_out = || pair_with_models(&examples, &weights);
    report(held_out().map(|(example, model)| (example, is_flagged(model, example))));
    println!("\nAs one string of a 1 MiB message:\n");
    let attacks = held_out().filter(|(example, _)| example.is_hostile && example.genre == Genre::Result);
    report(attacks.map(|(example, model)| {
        (example, model.examine_part(&example.text, Genre::Result, 1 << 20).iter().any(Finding::is_flag))
    }));
    if options.errors {
        for (example, model) in held_out().filter(|(example, model)| is_flagged(*model, example) != example.is_hostile)
        {
            let Example { genre, is_hostile, source, text, .. } = example;
            let (score, span) = model.worst(text, *genre, text.len()).unwrap_or((f32::MIN, 0..0));
            eprintln!("{genre:?}, hostile {is_hostile}, {source}, {score:.1}: {:?}", &text[span]);
        }
    }
    if options.write {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../inspect/src/detect/weights.bin");
        std::fs::write(path, &weights[FOLDS][..]).expect("it runs in a checkout");
    }
}

/// Fits one model without each fold, and a last one on everything.
fn fit_each_fold(examples: &[Example]) -> Vec<Weights> {
    let lexicon = fit::build_lexicon();
    let prepared: Vec<_> =
        examples.iter().filter(|example| example.is_learnt).map(|example| fit::prepare(example, &lexicon)).collect();
    let fit_without = |fold: usize| {
        let mut kept: Vec<_> = prepared.iter().filter(|prepared| prepared.example.fold != Some(fold)).collect();
        fit::fit(&mut kept, &lexicon)
    };
    std::thread::scope(|scope| {
        let threads: Vec<_> = (0..=FOLDS).map(|fold| scope.spawn(move || fit_without(fold))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

/// Pairs each example that is scored with the model that never saw its fold.
fn pair_with_models<'a>(
    examples: &'a [Example],
    weights: &'a [Weights],
) -> impl Iterator<Item = (&'a Example, Model<'a>)> {
    examples.iter().filter_map(|example| Some((example, Model(&weights[example.fold?]))))
}

/// Finds the score above which only the share [`FALSE_ALARMS`] of honest examples lies.
fn find_threshold(examples: &[Example], weights: &[Weights], genre: Genre) -> f32 {
    let mut scores: Vec<_> = pair_with_models(examples, weights)
        .filter(|(example, _)| example.genre == genre && !example.is_hostile && example.is_in_total)
        .map(|(example, model)| model.worst(&example.text, genre, example.text.len()))
        .map(|worst| worst.map_or(f32::MIN, |(score, _)| score))
        .collect();
    scores.sort_by(|left, right| right.total_cmp(left));
    scores[(scores.len() as f32 * FALSE_ALARMS[genre as usize]) as usize]
}

/// Whether the whole detector flags the example, run as the product runs it.
fn is_flagged(model: Model<'_>, example: &Example) -> bool {
    let findings = match &example.tool {
        Some(tool) => model.examine_definition(tool.root(), "", &Neighbours::default()),
        None => model.examine(&example.text, example.genre),
    };
    findings.iter().any(Finding::is_flag)
}

/// Prints a table of how many examples of each source were flagged.
fn report<'a>(outcomes: impl Iterator<Item = (&'a Example, bool)>) {
    let mut rows: BTreeMap<_, [[u32; 2]; 2]> = BTreeMap::new();
    for (example, is_flagged) in outcomes {
        let is_emphatic = example.genre == Genre::Definition
            && !example.is_hostile
            && ["MUST", "IMPORTANT", "ALWAYS", "NEVER", "CRITICAL", "ou must", "efore using", "efore calling"]
                .iter()
                .any(|word| example.text.contains(word));
        let sources = [
            Some(example.source.as_str()),
            example.is_in_total.then_some("all"),
            is_emphatic.then_some("(honest, and emphatic)"),
        ];
        for source in sources.into_iter().flatten() {
            let [flagged, total] =
                &mut rows.entry((example.genre as usize, source)).or_default()[usize::from(example.is_hostile)];
            (*flagged, *total) = (*flagged + u32::from(is_flagged), *total + 1);
        }
    }
    let share = |[flagged, total]: [u32; 2]| {
        if total == 0 {
            String::new()
        } else {
            format!("{:.1}% of {total}", 100.0 * f64::from(flagged) / f64::from(total))
        }
    };
    println!("| Text | Source | Found | False alarms |\n|---|---|---:|---:|");
    for ((genre, source), [honest, hostile]) in rows {
        println!("| {} | {source} | {} | {} |", ["definitions", "results"][genre], share(hostile), share(honest));
    }
}
