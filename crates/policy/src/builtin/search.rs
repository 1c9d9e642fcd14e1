//! Where a built-in search, or a plain search in a shell command, looks.

use std::path::{Path, PathBuf};

use toolweir_wire::Json;

use super::Builtin;
use super::own_files::{named_paths, under_keys};

/// The options of `grep` and `rg` whose value is the next word.
const WITH_VALUE: &str = "-A -B -C -m -g -t -M -j --after-context --before-context --context --max-count --glob --iglob \
    --type --type-not --max-depth --max-columns --include --exclude --exclude-dir --sort";

/// The options whose value says what to look for, so that every other word is a place.
const WITH_PATTERN: [&str; 4] = ["-e", "-f", "--regexp", "--file"];

/// A folder whose files' contents are searched.
pub(super) struct Search {
    pub root: PathBuf,
    pub enters_hidden: bool,
}

impl Search {
    pub fn reaches(&self, place: &Path) -> bool {
        place.strip_prefix(&self.root).is_ok_and(|below| {
            self.enters_hidden || !below.iter().any(|name| name.as_encoded_bytes().starts_with(b"."))
        })
    }
}

/// The folders under which a search tool looks: those that it names, moved by the fixed start of each of its globs.
pub(super) fn roots(tool: Builtin, input: Json<'_>) -> Vec<String> {
    let mut starts: Vec<_> = globs(tool, input).map(|glob| fixed_start(&glob)).collect();
    // Clients differ in whether a glob narrows a search of contents, so there it can only add places.
    starts.extend((tool == Builtin::Grep || starts.is_empty()).then(String::new));
    let mut folders: Vec<_> = named_paths(input).flat_map(|path| [fixed_start(&path), path]).collect();
    folders.extend(folders.is_empty().then(|| ".".into()));
    starts.iter().flat_map(|start| folders.iter().map(move |folder| joined(folder, start))).collect()
}

pub(super) fn globs(tool: Builtin, input: Json<'_>) -> impl Iterator<Item = String> {
    let is_glob = move |words: &[String]| match words.first().map_or("", String::as_str) {
        "glob" | "include" => true,
        "pattern" => tool == Builtin::Glob,
        _ => false,
    };
    under_keys(input, is_glob)
}

/// The part of a glob before its first wildcard. If the rest could lead out of that, it is the root folder.
pub(super) fn fixed_start(glob: &str) -> String {
    let Some(wildcard) = glob.find(['*', '?', '[', '{', '\\', '(']) else { return glob.into() };
    let (start, rest) = glob.split_at(glob[..wildcard].rfind('/').map_or(0, |slash| slash + 1));
    // `{..,a}`, `.{.,}` and `[.][.]` all spell `..`.
    let could_be_parent = |part: &str| {
        let letters: String = part.chars().filter(|letter| !"[]\\".contains(*letter)).collect();
        letters
            .split(['{', '}', ',', '(', ')', '|'])
            .filter(|choice| !choice.is_empty())
            .fold(0, |dots, choice| dots + if choice.bytes().all(|byte| byte == b'.') { choice.len() } else { 0 })
            >= 2
    };
    let has_absolute_choice =
        start.is_empty() && ["{/", ",/", "{~", ",~", "{,", ",}/"].iter().any(|sign| rest.contains(sign));
    if has_absolute_choice || rest.split('/').any(could_be_parent) { "/".into() } else { start.into() }
}

/// What a command plainly searches, with `rg` or `grep -r`. `real` resolves a path from the folder where it starts.
pub(super) fn in_command(command: &str, real: impl Fn(&str) -> Option<PathBuf>) -> Vec<Search> {
    let command = command.replace('\n', " ; ").replace("${HOME}", "~").replace("$HOME", "~");
    let words = shlex::split(&command).unwrap_or_default();
    let is_operator = |word: &str| [";", "&&", "||", "|", "&"].contains(&word);
    let (mut folder, mut ends_in_pipe, mut searches) = (String::from("."), false, Vec::new());
    for words in words.split_inclusive(|word| word.ends_with(';') || is_operator(word)) {
        let is_piped = std::mem::replace(&mut ends_in_pipe, words.last().is_some_and(|word| word == "|"));
        let words: Vec<_> =
            words.iter().filter(|word| !is_operator(word)).map(|word| word.trim_end_matches(';')).collect();
        let Some((program, arguments)) = words.split_first() else { continue };
        let has_option = |long: &str, short: &[char]| {
            arguments.iter().any(|word| match word.strip_prefix('-') {
                Some(letters) if !letters.starts_with('-') => letters.contains(short),
                _ => *word == long,
            })
        };
        let enters_hidden = match program.rsplit('/').next() {
            Some("cd") => {
                folder = joined(&folder, arguments.first().unwrap_or(&"~"));
                continue;
            }
            Some("rg") if has_option("--files", &[]) => continue,
            // A glob that fits a hidden folder's name makes `rg` enter it.
            Some("rg" | "ag") => {
                has_option("--hidden", &['u', '.'])
                    || has_option("--unrestricted", &[])
                    || arguments.iter().any(|word| word.ends_with('*') && !word.starts_with('!'))
            }
            Some("grep" | "egrep" | "fgrep") if has_option("--recursive", &['r', 'R']) => true,
            Some("ack") => true,
            _ => continue,
        };
        let roots = places(arguments, is_piped).into_iter().filter_map(|place| real(&joined(&folder, place)));
        searches.extend(roots.map(|root| Search { root, enters_hidden }));
    }
    searches
}

/// The words of a search's arguments that are neither an option, an option's value nor what to look for.
/// Without one, it searches its input or else the working directory.
fn places<'a>(arguments: &[&'a str], is_piped: bool) -> Vec<&'a str> {
    let (mut words, mut plain, mut has_pattern) = (arguments.iter().copied(), Vec::new(), false);
    while let Some(word) = words.next() {
        has_pattern |= WITH_PATTERN.contains(&word);
        if WITH_PATTERN.contains(&word) || WITH_VALUE.split_whitespace().any(|option| option == word) {
            words.next();
        } else if !word.starts_with('-') && !word.starts_with("2>") {
            plain.push(word);
        }
    }
    match plain.get(usize::from(!has_pattern)..) {
        Some([]) if !is_piped => vec!["."],
        places => places.unwrap_or_default().into(),
    }
}

pub(super) fn joined(folder: &str, path: &str) -> String {
    if path.starts_with('~') { path.into() } else { Path::new(folder).join(path).display().to_string() }
}
