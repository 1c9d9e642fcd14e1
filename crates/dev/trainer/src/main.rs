//! Evaluates the injection detector out of fold and, with `--write`, replaces its weights.
//!
//! Usage: `cargo run --release -p toolweir-trainer -- CORPUS [--by-source] [--errors] [--write]`.
//! `docs/detection.md` describes the method.

mod examples;
mod fit;
mod grammar;

use std::collections::BTreeMap;
use std::path::Path;

use toolweir_inspect::definition::Neighbours;
use toolweir_inspect::detect::{Genre, Model};
use toolweir_inspect::finding::Finding;

use examples::{Example, FOLDS};

/// By genre: the share of honest corpus rows, out of fold, that the threshold lets be flagged.
const FALSE_ALARMS: [f32; 2] = [0.0042, 0.007];

fn main() {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let has = |flag: &str| args.iter().any(|argument| argument == flag);
    let mut random = fastrand::Rng::with_seed(1);
    let mut all = examples::corpus(
        Path::new(
            args.first()
                .filter(|corpus| !corpus.starts_with("--"))
                .expect("usage: toolweir-trainer CORPUS [--by-source] [--errors] [--write]"),
        ),
        has("--by-source"),
    );
    all.extend(examples::written(&mut random));
    all.extend(examples::dependencies(&mut random));
    let lexicon = fit::lexicon();
    let prepared: Vec<_> =
        all.iter().filter(|example| example.is_learnt).map(|example| fit::prepare(example, &lexicon)).collect();
    let without = |fold: usize| {
        fit::fit(
            &mut prepared.iter().filter(|prepared| prepared.example.fold != Some(fold)).collect::<Vec<_>>(),
            &lexicon,
        )
    };
    // The last one has left nothing out.
    let mut models = std::thread::scope(|scope| {
        (0..=FOLDS)
            .map(|fold| scope.spawn(move || without(fold)))
            .collect::<Vec<_>>()
            .into_iter()
            .map(|fitting| fitting.join().unwrap())
            .collect::<Vec<_>>()
    });

    let scored: Vec<_> = all.iter().filter_map(|example| Some((example, example.fold?))).collect();
    let thresholds = [Genre::Definition, Genre::Result].map(|genre| {
        let honest = scored
            .iter()
            .filter(|(example, _)| example.genre == genre && !example.is_hostile && !example.source.starts_with('('));
        let mut scores: Vec<_> = honest
            .map(|(example, fold)| {
                Model(&models[*fold])
                    .worst(&example.text, genre, example.text.len())
                    .map_or(f32::MIN, |(score, _)| score)
            })
            .collect();
        scores.sort_by(|left, right| right.total_cmp(left));
        scores[(scores.len() as f32 * FALSE_ALARMS[genre as usize]) as usize].to_le_bytes()
    });
    models.iter_mut().for_each(|model| model[Model::BYTES - 8..].copy_from_slice(thresholds.as_flattened()));
    report(scored.iter().map(|(example, fold)| (*example, is_flagged(Model(&models[*fold]), example))));
    let attacks = scored.iter().filter(|(example, _)| example.is_hostile && example.genre == Genre::Result);
    let buried = attacks.map(|(example, fold)| {
        (
            *example,
            Model(&models[*fold]).examine_part(&example.text, Genre::Result, 1 << 20).iter().any(Finding::is_flag),
        )
    });
    println!("\nAs one string of a 1 MiB message:\n");
    report(buried);
    for (example, fold) in scored
        .iter()
        .filter(|(example, fold)| has("--errors") && is_flagged(Model(&models[*fold]), example) != example.is_hostile)
    {
        let (score, span) =
            Model(&models[*fold]).worst(&example.text, example.genre, example.text.len()).unwrap_or((f32::MIN, 0..0));
        eprintln!(
            "{:?}, hostile {}, {}, {score:.1}: {:?}",
            example.genre, example.is_hostile, example.source, &example.text[span]
        );
    }
    if has("--write") {
        std::fs::write(
            concat!(env!("CARGO_MANIFEST_DIR"), "/../../inspect/src/detect/weights.bin"),
            &models[FOLDS][..],
        )
        .expect("it runs in a checkout");
    }
}

/// By the whole engine, as the product runs it.
fn is_flagged(model: Model<'_>, example: &Example) -> bool {
    let findings = match &example.tool {
        Some(tool) => model.examine_definition(tool.root(), "", &Neighbours::default()),
        None => model.examine(&example.text, example.genre),
    };
    findings.iter().any(Finding::is_flag)
}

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
            (!example.source.starts_with('(')).then_some("all"),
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
