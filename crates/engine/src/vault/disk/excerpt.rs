//! Compares a result with the files that it shows parts of. It blocks, so it runs off the engine's thread.

use std::collections::{BTreeSet, HashSet};
use std::io::Read;
use std::path::{Path, PathBuf};

use toolweir_inspect::secrets::{LONGEST_WORD, PRIVATE_KEY, Scanner, SecretFile, is_weak};

use super::locate::ServerFiles;
use super::search::{find_secrets, open_plain_file, read_short_file};
use crate::vault::MOST_KNOWN_VALUES;

/// A shorter piece of a secret could be in any text by chance.
const SHORTEST_PIECE: usize = 8;

pub struct Excerpt {
    pub text: String,
    /// The files that the call or a diff names.
    pub named: Vec<PathBuf>,
    /// What could be files that a search has found. At most `most_found` of them are read.
    pub found: BTreeSet<PathBuf>,
    pub most_found: usize,
}

impl Excerpt {
    /// Returns the files' secrets, and the pieces of them, that are in the text. Also returns the first named file that
    /// is a CSV or TSV table, of any length, with a secret column.
    pub fn secrets(&self, files: &ServerFiles, scanner: &Scanner) -> (Vec<String>, Option<SecretFile>) {
        let is_shown = files.shown_files();
        let locate = |path: &PathBuf| files.locate(path).into_iter().map(|file| file.local);
        let named: Vec<_> = self.named.iter().flat_map(locate).collect();
        // The model sees what is withheld. A server could use that to spell out a file that the sandbox hides from it.
        let is_granted = |file: &PathBuf| file.is_file() && is_shown(file);
        let found = self.found.iter().flat_map(locate).filter(is_granted).take(self.most_found);
        let (mut values, mut cut) = (Vec::new(), Vec::new());
        for file in named.iter().cloned().chain(found).collect::<BTreeSet<_>>() {
            let (whole, others): (Vec<_>, _) =
                secret_lines(scanner, &file).into_iter().partition(|line| self.text.contains(line));
            values.extend(whole);
            if !others.is_empty() && is_granted(&file) {
                cut.extend(others);
            }
        }
        values.extend(pieces_in(&self.text, &cut));
        (values, named.iter().find_map(|file| table_with_secrets(file)))
    }
}

/// Returns the secrets of a short file, each line of one apart.
fn secret_lines(scanner: &Scanner, file: &Path) -> Vec<String> {
    let bytes = read_short_file(file).unwrap_or_default();
    let text = String::from_utf8_lossy(&bytes);
    let secrets = find_secrets(scanner, file, &text);
    // A part is usually the start or the end of its file.
    let (first, rest) = secrets.split_at(secrets.len().min(MOST_KNOWN_VALUES / 2));
    let lines = first.iter().chain(rest.iter().rev().take(first.len())).flat_map(|secret| {
        let lines = text[secret.span.clone()].lines().map(str::trim);
        lines.filter(|line| secret.kind != PRIVATE_KEY || !line.contains(' '))
    });
    lines.map(String::from).collect()
}

/// Returns the stretches of `text` that are pieces of `secrets`, as when a search shows some characters around a match.
fn pieces_in(text: &str, secrets: &[String]) -> Vec<String> {
    let secrets = secrets.iter().map(String::as_bytes);
    let unbroken = secrets.filter(|secret| secret.iter().all(u8::is_ascii_graphic) && !is_weak(secret));
    let known: HashSet<_> = unbroken.flat_map(|secret| secret.windows(SHORTEST_PIECE)).collect();
    if known.is_empty() {
        return Vec::new();
    }
    let windows = text.as_bytes().windows(SHORTEST_PIECE).enumerate();
    let starts: Vec<_> = windows.filter(|(_, window)| known.contains(window)).map(|(at, _)| at).collect();
    let runs = starts.chunk_by(|first, second| first + 1 == *second);
    let runs = runs.flat_map(|run| run.chunks(LONGEST_WORD - SHORTEST_PIECE)).take(MOST_KNOWN_VALUES / 2);
    runs.map(|run| text[run[0]..run[run.len() - 1] + SHORTEST_PIECE].into()).collect()
}

fn table_with_secrets(file: &Path) -> Option<SecretFile> {
    let mut start = Vec::new();
    open_plain_file(file).ok()?.take(4096).read_to_end(&mut start).ok()?;
    SecretFile::starting_with(&start)
}
