//! Keeps built-in tools from Toolweir's own files and commands, and from writing a placeholder.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;
use toolweir_inspect::definition::name_words;
use toolweir_inspect::secrets::placeholders;
use toolweir_wire::Json;

use super::{Builtin, command_of, prompt};
use crate::{Paths, Refusal};

static APPROVAL: LazyLock<Regex> = LazyLock::new(|| {
    let verbs = "allow|deny|review|update|add|init|token|console|context|pending|secret|login|hook";
    Regex::new(&format!(r#"toolweir['"]? +(--config[ =]+[^ ]+ +)?['"]?({verbs})([^a-z-]|$)"#))
        .expect("the tests use it")
});

impl Builtin {
    /// A shell can disguise anything, so this stops a blunt attempt and no more. `settings` are the config and the lock.
    /// `folder` is where the client works. Returns the real paths that the call names or searches.
    pub fn check(
        self,
        input: Json<'_>,
        folder: &Path,
        paths: &Paths,
        state: &Path,
        settings: [&Path; 2],
    ) -> Result<Vec<PathBuf>, Refusal> {
        let (command, may_change) = (command_of(input), matches!(self, Self::Write | Self::Shell));
        let real = |path: &String| paths.real_from(folder, path.trim());
        let is_search = matches!(self, Self::Grep | Self::Glob);
        let named: Vec<_> = if is_search { search_roots(self, input) } else { named_paths(input).collect() };
        let mut named: Vec<_> =
            named.iter().map(real).collect::<Option<_>>().ok_or_else(|| {
                protected("it cannot be told where this path leads. Check it, and write it without `..`")
            })?;
        if matches!(self, Self::Skill | Self::Prompt) {
            let texts = input.strings().filter_map(Json::as_str);
            named.extend(texts.flat_map(|text| prompt::mentions(&text)).filter_map(|path| real(&path)));
        }
        let searched = match self {
            _ if is_search => named.clone(),
            Self::Shell => searched_by(&command).iter().filter_map(real).collect(),
            _ => Vec::new(),
        };

        let resolved = |own: &Path| paths.real(&own.to_string_lossy());
        let is_touched = |own: &Path| {
            is_spelled_in(&command, own, paths)
                || resolved(own).is_some_and(|own| named.iter().chain(&searched).any(|path| path.starts_with(&own)))
        };
        let is_changed =
            |own: &Path| is_spelled_in(&command, own, paths) || resolved(own).is_some_and(|own| named.contains(&own));
        if is_touched(state)
            || (may_change && settings.into_iter().any(is_changed))
            || (self == Self::Shell && command.contains("toolweir") && APPROVAL.is_match(&command))
        {
            return Err(protected("only the user may answer Toolweir's questions or touch its files"));
        }
        if resolved(state).is_some_and(|state| searched.iter().any(|root| state.starts_with(root))) {
            return Err(protected(
                "this search would go through Toolweir's own state, which only the user may read. Search a narrower folder",
            ));
        }
        if may_change && input.strings().any(|text| !placeholders(text.raw()).is_empty()) {
            return Err(Refusal::new(
                "placeholder",
                "this holds a placeholder for a secret, and writing it would destroy the real value. Use the server that it came from",
            ));
        }
        Ok(named)
    }
}

fn protected(text: &str) -> Refusal {
    Refusal::new("protected-path", text)
}

fn is_spelled_in(command: &str, path: &Path, paths: &Paths) -> bool {
    let inner = path.strip_prefix(&paths.home).unwrap_or(path).display().to_string();
    // By itself, a name such as `state` is too common to refuse.
    let bare = inner.contains("toolweir").then(|| inner.clone());
    let mut spellings =
        [path.display().to_string(), format!("~/{inner}"), format!("HOME/{inner}")].into_iter().chain(bare);
    spellings.any(|spelling| command.contains(&spelling))
}

/// Those under keys such as `file_path`, and those in the headings of a Codex patch.
pub(super) fn named_paths(input: Json<'_>) -> impl Iterator<Item = String> {
    const HEADINGS: [&str; 4] = ["*** Add File:", "*** Update File:", "*** Delete File:", "*** Move to:"];
    let command = input.get("command").as_str().unwrap_or_default();
    let in_heading = |line: &str| HEADINGS.iter().find_map(|start| Some(line.trim().strip_prefix(start)?.to_owned()));
    let in_patch: Vec<_> = command.lines().filter_map(in_heading).collect();
    under_keys(input, |words| words.last().is_some_and(|last| last == "path" || last == "paths")).chain(in_patch)
}

fn under_keys(input: Json<'_>, is_wanted: impl Fn(&[String]) -> bool) -> impl Iterator<Item = String> {
    let wanted = input.members().filter(move |(key, _)| is_wanted(&name_words(&key.as_str().unwrap_or_default())));
    wanted.flat_map(|(_, value)| value.strings()).filter_map(|text| Some(text.as_str()?.into_owned()))
}

/// The folders under which a search tool looks: those that it names, moved by the fixed start of each of its globs.
fn search_roots(tool: Builtin, input: Json<'_>) -> Vec<String> {
    let is_glob = |words: &[String]| match words.first().map_or("", String::as_str) {
        "glob" | "include" => true,
        "pattern" => tool == Builtin::Glob,
        _ => false,
    };
    let mut starts: Vec<_> = under_keys(input, is_glob).map(|glob| fixed_start(&glob)).collect();
    // Clients differ in whether a glob narrows a search of contents, so there it can only add places.
    starts.extend((tool == Builtin::Grep || starts.is_empty()).then(String::new));
    let mut folders: Vec<_> = named_paths(input).flat_map(|path| [fixed_start(&path), path]).collect();
    folders.extend(folders.is_empty().then(|| ".".into()));
    let joined = |folder: &String, start: &String| {
        if start.starts_with('~') { start.clone() } else { Path::new(folder).join(start).display().to_string() }
    };
    starts.iter().flat_map(|start| folders.iter().map(move |folder| joined(folder, start))).collect()
}

/// The part of a glob before its first wildcard. If the rest could lead out of that, it is the root folder.
fn fixed_start(glob: &str) -> String {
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

/// The folders whose files a command plainly searches, with `rg` or `grep -r`.
fn searched_by(command: &str) -> Vec<String> {
    let is_recursive = |word: &String| {
        word == "--recursive" || (word.starts_with('-') && !word.starts_with("--") && word.contains(['r', 'R']))
    };
    let words = shlex::split(&command.replace('\n', " ; ")).unwrap_or_default();
    let commands = words.split_inclusive(|word| word.ends_with(';') || ["&&", "||", "|", "&"].contains(&word.as_str()));
    let searches = commands.filter(|words| match words[0].rsplit('/').next() {
        Some("rg" | "ag" | "ack") => true,
        Some("grep" | "egrep" | "fgrep") => words.iter().any(is_recursive),
        _ => false,
    });
    // The program and what to look for come first.
    let places = searches.flat_map(|words| words.iter().filter(|word| !word.starts_with('-')).skip(2));
    let places = places.map(|word| word.trim_end_matches(';').replace("${HOME}", "~").replace("$HOME", "~"));
    places.filter(|place| !place.is_empty()).collect()
}
