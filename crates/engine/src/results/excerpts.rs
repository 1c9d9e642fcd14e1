//! Finds the secrets in a result that shows only parts of files, where what marks a secret may be cut off.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use toolweir_inspect::definition::name_words;
use toolweir_inspect::secrets::SecretFile;
use toolweir_policy::decide::restore::Place;
use toolweir_policy::path_arguments;
use toolweir_secrets::run_blocking;
use toolweir_wire::{Json, Kind};

use crate::caller::Caller;
use crate::vault::{Excerpt, ServerFiles};

/// How many of the files that a call, a diff or a search names are read for their secrets.
pub const MOST_FILES: usize = 256;

/// How many pieces of a search's result are tried as the names of files.
const MOST_NAMES: usize = 4096;

/// An argument with one of these words in its name says what to search for.
const SEARCH_WORDS: [&str; 9] = ["query", "q", "pattern", "regex", "regexp", "search", "keyword", "keywords", "term"];

impl Caller {
    /// Reads the local files of which `result` shows parts, and has their secrets withheld from now on. `changed` are
    /// the files of its diffs. Returns the named file that is a table of secrets, which may have too many to remember.
    pub(super) async fn learn_from_whole_files(
        &self,
        server: &str,
        arguments: Json<'_>,
        changed: BTreeSet<&str>,
        result: Json<'_>,
    ) -> Option<SecretFile> {
        let files =
            ServerFiles::of(self.engine.catalog().servers.get(server).filter(|server| server.settings.url.is_none())?);
        let named = path_arguments(arguments, false);
        let mut named: Vec<_> =
            named.iter().take(MOST_FILES).map(|path| Place::resolve(path, &self.engine.paths)).collect();
        let folder = named.first().cloned().unwrap_or_default();
        let diffed = changed.into_iter().flat_map(|name| [Some(name), name.strip_prefix("b/")]).flatten();
        named.extend(diffed.map(|name| folder.join(name.trim_start_matches('/'))));
        let searches_files = is_search(arguments) && !files.folders().is_empty();
        let found = if searches_files { names_in(result, &folder) } else { BTreeSet::new() };
        if named.is_empty() && found.is_empty() {
            return None;
        }
        let excerpt = Excerpt { text: result.raw().into(), named, found, most_found: MOST_FILES };
        let scanner = self.vault.scanner(&self.engine, server);
        let (values, table) = run_blocking(move || excerpt.secrets(&files, &scanner)).await;
        values.iter().for_each(|value| self.vault.remember_value(server, value));
        table
    }
}

/// Whether a call may show part of a file: a search, or one with more than a path, such as a `tail` or a range of lines.
pub fn may_ask_for_excerpt(is_write: bool, arguments: Json<'_>) -> bool {
    let has_more = arguments.members().nth(1).is_some()
        && (!is_write || arguments.members().any(|(_, value)| value.kind() == Kind::Number));
    has_more || is_search(arguments)
}

fn is_search(arguments: Json<'_>) -> bool {
    // Every call gets here, so only a name that could have such a word is taken apart.
    let names = arguments.members().filter_map(|(name, _)| name.escaped());
    let mut names = names.filter(|name| name.contains(['q', 'Q', 'r']));
    names.any(|name| name_words(name).iter().any(|word| SEARCH_WORDS.contains(&word.as_str())))
}

/// Returns what could be the path of a file in the result of a search of `folder`: before a colon as `grep` writes it,
/// alone in a line, between quotes, at a line's end, or as a word.
fn names_in(result: Json<'_>, folder: &Path) -> BTreeSet<PathBuf> {
    let mut names = BTreeSet::new();
    for text in result.strings().filter_map(Json::as_str) {
        // A list of nothing but paths shows no file's text.
        if text.contains('\n') && text.lines().all(|line| line.starts_with('/') && !line.contains(':')) {
            continue;
        }
        let pieces = text.split(['\n', ':', '"', '\'', '`', '*', '[', ']', '(', ')']).map(str::trim);
        let pieces = pieces.flat_map(|piece| {
            let absolute = piece.find(" /").map(|at| &piece[at + 1..]);
            std::iter::once(piece).chain(absolute).chain(piece.split(' '))
        });
        for name in pieces.filter(|piece| could_name_a_file(piece)) {
            if names.len() >= MOST_NAMES {
                return names;
            }
            names.extend([folder.join(name), name.into()]);
        }
    }
    names
}

fn could_name_a_file(text: &str) -> bool {
    let last = text.rsplit_once(['.', '/']).map_or("", |(_, last)| last);
    text.len() <= 1024
        && !last.is_empty()
        && last.chars().all(|letter| letter.is_alphanumeric() || "_-".contains(letter))
}
