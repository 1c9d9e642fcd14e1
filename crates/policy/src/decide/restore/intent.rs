//! Reads from a tool's name and arguments what a call would do to files: change, move or stage them.

use std::path::PathBuf;

use toolweir_inspect::definition::name_words;
use toolweir_wire::{Json, Kind};

use super::withheld::Staging;
use crate::path_arguments;
use crate::paths::is_path_name;

/// The text that an edit looks for, and what it puts there.
pub type Edit<'a> = [Json<'a>; 2];

/// How a call changes the text of a file.
pub enum TextChange<'a> {
    /// It replaces plain text, in this order.
    Edits(Vec<Edit<'a>>),
    /// It replaces the whole file with this string.
    Overwrite(Json<'a>),
    Append(Json<'a>),
    /// It works by a regular expression, line numbers, a patch or some way that is unknown.
    Other,
}

const CONTENT_NAMES: [&str; 6] = ["content", "contents", "text", "data", "body", "file_text"];
const PATTERN_WORDS: [&str; 3] = ["regex", "regexp", "wildcards"];
const POSITION_WORDS: [&str; 10] =
    ["line", "lines", "range", "offset", "position", "patch", "patches", "diff", "edits", "replacement"];

/// In a tool's name or its mode, these say that it changes a part of a file.
const PARTIAL_VERBS: [&str; 6] = ["replace", "patch", "insert", "prepend", "substitute", "sed"];

/// These say so only together with a pattern or a position.
const WRITING_VERBS: [&str; 7] = ["edit", "modify", "update", "write", "append", "delete", "remove"];

impl<'a> TextChange<'a> {
    /// Returns `None` for a write that leaves a file's text alone, or deletes it.
    pub fn of(tool: &str, arguments: Json<'a>) -> Option<Self> {
        let modes = ["mode", "command", "operation"].map(|name| arguments.get(name).as_str().unwrap_or_default());
        let modes = modes.iter().filter(|mode| !mode.contains(' '));
        // A tool with several commands is named for only one of them, as `str_replace_editor` is.
        let tool = if arguments.get("command").is("create") { "" } else { tool };
        let verbs: Vec<_> = modes.flat_map(|mode| name_words(mode)).chain(name_words(tool)).collect();
        let options = arguments.members().filter(|(_, value)| value.kind() != Kind::Null && value.raw() != "false");
        let options: Vec<_> = options.flat_map(|(name, _)| name_words(&name.as_str().unwrap_or_default())).collect();
        let says = |words: &[&str]| has_any(&verbs, words) || has_any(&options, words);

        let edits = edits_in(arguments);
        if !edits.is_empty() {
            let is_plain = !says(&PATTERN_WORDS) && !edits.iter().any(|[old, _]| may_be_pattern(*old));
            return Some(if is_plain { Self::Edits(edits) } else { Self::Other });
        }
        // A review comment has a path and a line too, and a search has a path and a pattern.
        let is_about_part = has_any(&verbs, &WRITING_VERBS) && (says(&PATTERN_WORDS) || says(&POSITION_WORDS));
        if is_about_part || has_any(&verbs, &PARTIAL_VERBS) {
            return Some(Self::Other);
        }
        match CONTENT_NAMES.iter().map(|name| arguments.get(name)).find(|content| content.escaped().is_some()) {
            Some(content) if says(&["append"]) => Some(Self::Append(content)),
            Some(content) => Some(Self::Overwrite(content)),
            None => has_any(&verbs, &["edit", "modify", "append"]).then_some(Self::Other),
        }
    }
}

fn has_any(words: &[String], wanted: &[&str]) -> bool {
    words.iter().any(|word| wanted.contains(&word.as_str()))
}

/// Many servers read a `search` or `find` as a regular expression without saying so. None reads an `oldText` that way.
fn may_be_pattern(sought: Json<'_>) -> bool {
    let is_old = sought.key().and_then(Json::as_str).is_some_and(|name| name.to_ascii_lowercase().starts_with("old"));
    !is_old
        && sought.as_str().is_some_and(|text| text.contains(['.', '*', '+', '?', '[', '(', '{', '|', '^', '$', '\\']))
}

/// Returns the edits among a call's arguments, in order.
fn edits_in(arguments: Json<'_>) -> Vec<Edit<'_>> {
    let is_replacement = |name: &str| {
        name_words(name).first().is_some_and(|word| ["new", "replace", "replacement"].contains(&word.as_str()))
    };
    let (mut edits, mut pending) = (Vec::new(), vec![arguments]);
    while let Some(json) = pending.pop() {
        let texts = || json.members().filter(|(_, value)| value.escaped().is_some());
        if let Some(old) = texts().map(|(_, value)| value).find(|value| is_sought(*value))
            && let Some((_, new)) = texts().find(|(name, _)| name.as_str().is_some_and(|name| is_replacement(&name)))
        {
            edits.push([old, new]);
        }
        pending.extend(json.items().chain(json.members().map(|(_, value)| value)));
    }
    edits.sort_by_key(|[old, _]| old.raw().as_ptr());
    edits
}

/// Whether an argument is the text that an edit looks for, such as `oldText`.
pub fn is_sought(string: Json<'_>) -> bool {
    // Every string of every call gets here.
    let could_be = |name: &str| {
        ["old", "search", "find"]
            .iter()
            .any(|word| name.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word)))
    };
    let Some(name) = string.key().and_then(Json::as_str).filter(|name| could_be(name)) else { return false };
    let words = name_words(&name);
    matches!(
        words.iter().map(String::as_str).collect::<Vec<_>>()[..],
        ["old" | "search" | "find", "text" | "string" | "str" | "content"] | ["search" | "find"]
    )
}

/// Returns what a call stages in git, if it is an `add`, or a `commit` that adds files on the way.
pub fn staging(tool: &str, arguments: Json<'_>) -> Option<Staging> {
    let words = name_words(tool);
    let [_, verb] = words.array_windows().find(|[git, _]| git == "git")?;
    let is_set = |names: &[&str]| names.iter().any(|name| arguments.get(name).is_true());
    let is_folder_name = |name: &str| is_path_name(name) && !has_any(&name_words(name), &["file", "files"]);
    let repository = arguments
        .members()
        .filter(|(name, _)| name.as_str().is_some_and(|name| is_folder_name(&name)))
        .find_map(|(_, value)| value.as_str());
    let mut pathspecs = path_arguments(arguments, false);
    if let Some(position) = pathspecs.iter().position(|path| Some(path.as_str()) == repository.as_deref()) {
        pathspecs.remove(position);
    }
    let includes_untracked = match verb.as_str() {
        "add" | "stage" => !is_set(&["update"]),
        "commit" if is_set(&["all"]) || !pathspecs.is_empty() => !pathspecs.is_empty(),
        _ => return None,
    };
    if is_set(&["all"]) {
        pathspecs.clear();
    }
    let repository = PathBuf::from(repository.as_deref().unwrap_or("."));
    Some(Staging { repository, pathspecs, includes_untracked, includes_ignored: is_set(&["force"]) })
}

/// Returns the paths that a call moves, copies or uploads, and the path that they get if it names one.
pub fn transfer(tool: &str, arguments: Json<'_>) -> Option<(Vec<String>, Option<String>)> {
    // `source`, `old_path` and `new_name`, but not `source_branch` or `old_text`.
    let under = |starts: &[&str]| {
        let is_named = |name: &str| match &name_words(name)[..] {
            [first, rest @ ..] => {
                starts.contains(&first.as_str()) && (rest.is_empty() || rest == ["name"] || is_path_name(name))
            }
            [] => false,
        };
        let members = arguments.members().filter(|(name, _)| name.as_str().is_some_and(|name| is_named(&name)));
        let values = members.flat_map(|(_, value)| value.strings()).filter_map(Json::as_str);
        values.filter(|path| !path.is_empty()).map(String::from).collect::<Vec<_>>()
    };
    let says = |verbs: &[&str]| name_words(tool).iter().any(|word| verbs.contains(&word.as_str()));
    let sources = under(&["source", "sources", "src", "from", "old"]);
    let destination = under(&["destination", "dest", "dst", "to", "new", "target", "output"]).pop();
    if !sources.is_empty() && destination.is_some() {
        return Some((sources, destination));
    } else if says(&["upload", "attach"]) {
        return Some((path_arguments(arguments, true), None));
    } else if !says(&["move", "mv", "copy", "cp", "rename", "link", "symlink", "duplicate", "zip", "compress"]) {
        return None;
    }
    let mut sources = path_arguments(arguments, true);
    // The order of arguments is the model's choice, so any path that is not named as the destination may be a source.
    let destination =
        destination.or_else(|| under(&["folder", "directory", "dir"]).pop().filter(|_| sources.len() > 1));
    sources.retain(|source| Some(source) != destination.as_ref());
    Some((sources, destination))
}
