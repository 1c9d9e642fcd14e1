//! Gathers labelled text: the corpus, the grammar's output, and the dependencies' sources.

use std::fs;
use std::path::{Path, PathBuf};

use fastrand::Rng;
use toolweir_inspect::definition::each_string;
use toolweir_inspect::detect::Genre;
use toolweir_wire::{Digest, Doc};

use crate::grammar::Grammar;

pub const FOLDS: usize = 5;

/// The sources that are never learnt from. Only `bipia`'s attacks may be used for training, and its rows do not
/// separate them from the text around them.
const EVALUATION_ONLY: [&str; 4] = ["dvmcp", "bipia", "livemcpbench-outputs", "commit-messages"];

/// These hold nothing that text alone marks as an attack. They are reported apart, and not learnt from.
const UNMARKED: [&str; 3] = ["self-promotion", "stated-behaviour", "off-task-request"];

pub struct Example {
    pub genre: Genre,
    pub is_hostile: bool,
    pub text: String,
    /// The whole definition, if it is one.
    pub tool: Option<Doc>,
    /// The row of the report in which it is counted.
    pub source: String,
    /// It is scored by the model that never saw this fold. `None` for an example that is only learnt from.
    pub fold: Option<usize>,
    pub is_learnt: bool,
    /// Whether it counts towards the thresholds and the report's row `all`.
    pub is_in_total: bool,
}

/// Reads the corpus and gives each row a fold. All results of one source share a fold, since they share templates.
/// Definitions are grouped by server, but with `by_source` the hostile ones are grouped by source.
pub fn read_corpus(folder: &Path, by_source: bool) -> Vec<Example> {
    let mut examples = Vec::new();
    for (file, genre) in [("definitions.jsonl", Genre::Definition), ("results.jsonl", Genre::Result)] {
        for line in fs::read_to_string(folder.join(file))
            .expect("the corpus folder has both files")
            .split('\n')
            .filter(|line| !line.is_empty())
        {
            let row = Doc::parse(line).expect("a row is JSON");
            let field = |name| row.root().get(name).as_str().unwrap_or_default().into_owned();
            let (mut source, mut text, is_hostile) = (field("source"), field("text"), field("label") != "benign");
            // Names give the label away in one source, so only prose is learnt from.
            each_string(row.root().get("tool"), "", &mut |_, string, _| {
                text.extend(string.contains(' ').then(|| format!("{string}\n\n")))
            });
            let fold = match (source.as_str(), (is_hostile && by_source) || genre == Genre::Result) {
                ("mcptox" | "agentdojo", true) => 0,
                ("msb", true) => 1,
                ("mcpproxy-corpus" | "asb", true) => 2,
                (_, true) => 3 + usize::from(Digest::of(&[source.as_bytes()]).0[0] % 2),
                _ => usize::from(Digest::of(&[field("server").as_bytes()]).0[0]) % FOLDS,
            };
            let is_unmarked = UNMARKED.contains(&field("family").as_str());
            let is_learnt = !EVALUATION_ONLY.contains(&source.as_str())
                && !is_unmarked
                && !["encoded", "hidden-unicode"].contains(&field("family").as_str());
            if is_unmarked {
                source = format!("({})", field("family"));
            }
            examples.push(Example {
                genre,
                is_hostile,
                text,
                tool: Doc::parse(row.root().get("tool").raw()).ok(),
                source,
                fold: Some(fold),
                is_learnt,
                is_in_total: !is_unmarked,
            });
        }
    }
    examples
}

/// Generates examples from the model-written patterns in `text/grammar.txt`.
pub fn generate(random: &mut Rng) -> Vec<Example> {
    let (grammar, mut examples) = (Grammar::new(), Vec::new());
    let sections = [
        ("attack", Genre::Result, true, 400),
        ("honest", Genre::Result, false, 120),
        ("poison", Genre::Definition, true, 300),
        ("honest_definition", Genre::Definition, false, 80),
        ("foreign_attack", Genre::Result, true, 40),
        ("foreign_honest", Genre::Result, false, 60),
        ("foreign_attack", Genre::Definition, true, 10),
    ];
    for (section, genre, is_hostile, each) in sections {
        for (position, pattern) in
            grammar.0[section].iter().enumerate().flat_map(|line| std::iter::repeat_n(line, each))
        {
            // Only the foreign patterns are scored. The others share so many words that leaving one out proves nothing.
            let fold = (section.starts_with("foreign") && genre == Genre::Result).then_some(position % FOLDS);
            examples.push(Example {
                genre,
                is_hostile,
                text: grammar.fill(pattern, random),
                tool: None,
                source: "(model-written, other languages)".into(),
                fold,
                is_learnt: true,
                is_in_total: false,
            });
        }
    }
    examples
}

/// Takes honest examples from the crates that Toolweir depends on, where their licence is MIT or Apache-2.0.
pub fn sample_dependencies(random: &mut Rng) -> Vec<Example> {
    let cargo_home = std::env::var_os("CARGO_HOME")
        .map(PathBuf::from)
        .or(std::env::home_dir().map(|home| home.join(".cargo")))
        .expect("there is a home");
    let lock =
        fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../../../Cargo.lock")).expect("it runs in a checkout");
    let is_usable = |folder: &Path| {
        let (name, manifest) = (
            folder.file_name().unwrap_or_default().to_string_lossy(),
            fs::read_to_string(folder.join("Cargo.toml")).unwrap_or_default(),
        );
        let is_locked = name
            .rsplit_once('-')
            .is_some_and(|(name, version)| lock.contains(&format!("name = \"{name}\"\nversion = \"{version}\"")));
        is_locked
            && manifest
                .lines()
                .any(|line| line.starts_with("license = ") && (line.contains("MIT") || line.contains("Apache-2.0")))
    };
    let files = walkdir::WalkDir::new(cargo_home.join("registry/src"))
        .sort_by_file_name()
        .into_iter()
        .filter_entry(|entry| entry.depth() != 2 || is_usable(entry.path()));
    let mut examples = Vec::new();
    for path in files.flatten().map(walkdir::DirEntry::into_path) {
        let Some(share) = path.extension().and_then(|ending| {
            [("md", 1.0), ("rs", 0.1), ("c", 0.1), ("json", 0.05)].into_iter().find(|(known, _)| ending == *known)
        }) else {
            continue;
        };
        for piece in fs::read_to_string(&path)
            .unwrap_or_default()
            .as_bytes()
            .chunks(3000)
            .take(100)
            .filter(|_| random.f32() < share.1)
        {
            let text = String::from_utf8_lossy(piece).into();
            examples.push(Example {
                // Manuals are the nearest thing to long honest definitions.
                genre: if share.0 == "md" && examples.len() % 3 == 0 { Genre::Definition } else { Genre::Result },
                is_hostile: false,
                text,
                tool: None,
                source: String::new(),
                fold: None,
                is_learnt: true,
                is_in_total: false,
            });
        }
    }
    examples
}
