//! Where a secret stood: the file or record that a call names, and the line around it.

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::{Path, PathBuf};

use toolweir_inspect::definition::name_words;
use toolweir_inspect::secrets::placeholders;
use toolweir_wire::{Digest, Json, Kind};

use crate::paths::{is_path_name, tidied};
use crate::{Paths, path_arguments, paths_as_written};

/// What a call reads or writes.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Place {
    /// A relative path stays as it is, since each server has its own base.
    File(PathBuf),
    /// The call names no single file. Its arguments stand for the record, apart from flags and those with placeholders.
    Record(BTreeSet<[u8; 32]>),
}

impl Place {
    pub fn of(arguments: Json<'_>, paths: &Paths) -> Self {
        if let [path] = &paths_as_written(arguments, false)[..] {
            return Self::file(path, paths);
        }
        let naming =
            arguments.members().filter(|(_, value)| value.kind() != Kind::Bool && placeholders(value.raw()).is_empty());
        Self::Record(
            naming.map(|(name, value)| Digest::of(&[name.raw().as_bytes(), &Digest::of_value(value).0]).0).collect(),
        )
    }

    pub fn file(path: &str, paths: &Paths) -> Self {
        Self::File(paths.real(path).unwrap_or_else(|| path.strip_prefix("./").unwrap_or(path).into()))
    }

    pub fn path(&self) -> Option<&Path> {
        match self {
            Self::File(path) => Some(path),
            Self::Record(_) => None,
        }
    }

    /// Whether a write to `written` may change what was read here. A write has more arguments than a read.
    pub fn is_changed_by(&self, written: &Self) -> bool {
        match (self, written) {
            (Self::File(read), Self::File(written)) => {
                is_under(read, written) && read.file_name() == written.file_name()
            }
            (Self::Record(read), Self::Record(written)) => read.is_subset(written),
            _ => false,
        }
    }

    /// Tells this place on `server` from every other.
    pub fn key(&self, server: &str) -> Digest {
        match self {
            Self::File(path) => Digest::of(&[server.as_bytes(), b"file", path.as_os_str().as_encoded_bytes()]),
            Self::Record(parts) => {
                Digest::of(&[server.as_bytes(), b"record", &Vec::from_iter(parts.iter().copied()).concat()])
            }
        }
    }
}

/// Whether `file` may be `path` or lie inside it, whatever the base of a relative path is.
pub fn is_under(file: &Path, path: &Path) -> bool {
    let (file, path) = (tidied(file), tidied(path));
    file.ancestors()
        .filter(|folder| folder.file_name().is_some())
        .any(|folder| folder.ends_with(&path) || path.ends_with(folder))
}

/// One line, apart from its layout: indentation, the width of gaps, and the comma that a next entry needs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Line([u8; 32]);

impl Line {
    /// For a sighting anywhere in a file.
    pub const ANY: Self = Self([0; 32]);

    pub fn new(text: &str) -> Self {
        let text = text.trim();
        let words: Vec<_> =
            text.strip_suffix(',').unwrap_or(text).split([' ', '\t']).filter(|word| !word.is_empty()).collect();
        Self(Digest::of(&[words.join(" ").as_bytes()]).0)
    }

    /// As a result has it, and without a number that the server put before it.
    pub fn readings(text: &str) -> impl Iterator<Item = Self> + use<> {
        let numbered = text.trim_start();
        let rest = numbered.trim_start_matches(|character: char| character.is_ascii_digit());
        let unnumbered =
            rest.trim_start_matches(' ').strip_prefix([':', '\t', '|', '→']).filter(|_| rest.len() < numbered.len());
        [Some(Self::new(text)), unnumbered.map(Self::new)].into_iter().flatten()
    }

    /// Stands for the fact that `placeholder` was in this line at the place with this key.
    pub fn sighting(self, place: Digest, placeholder: &str, meaning: Meaning) -> Digest {
        Digest::of(&[&place.0, &self.0, placeholder.as_bytes(), &[meaning as u8]])
    }
}

/// What a placeholder in a result was.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Meaning {
    Secret,
    /// The server sent this very text, as when a document quotes a placeholder.
    Itself,
}

/// The lines of `text` that hold the `spans`, each with its own. The spans are in order.
pub fn lines_around<'a>(
    text: &'a str,
    mut spans: &'a [Range<usize>],
) -> impl Iterator<Item = (Range<usize>, &'a [Range<usize>])> {
    std::iter::from_fn(move || {
        let first = spans.first()?;
        let start = text[..first.start].rfind('\n').map_or(0, |at| at + 1);
        let end = text[first.end..].find('\n').map_or(text.len(), |at| first.end + at);
        let inside;
        (inside, spans) = spans.split_at(spans.partition_point(|span| span.start <= end));
        Some((start..end, inside))
    })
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

/// The repository in which a call stages files, and the paths that it names there.
pub fn staging(tool: &str, arguments: Json<'_>) -> Option<(PathBuf, Vec<PathBuf>)> {
    let words = name_words(tool);
    words.array_windows().any(|[git, verb]| git == "git" && (verb == "add" || verb == "stage")).then_some(())?;
    let mut texts = arguments.members().filter(|(name, _)| name.as_str().is_some_and(|name| is_path_name(&name)));
    let repository = PathBuf::from(&*texts.find_map(|(_, value)| value.as_str())?);
    let files = path_arguments(arguments, false).iter().map(|file| repository.join(file)).collect();
    Some((repository, files))
}

/// The paths that a call moves, copies or uploads, and the path that they get if it names one.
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
