//! Where a secret stood: the file or record that a call names, and the line around it.

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::{Path, PathBuf};

use toolweir_inspect::secrets::placeholders;
use toolweir_wire::{Digest, Json, Kind};

use crate::paths::tidied;
use crate::{Paths, paths_as_written};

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
            return Self::File(Self::resolve(path, paths));
        }
        let naming =
            arguments.members().filter(|(_, value)| value.kind() != Kind::Bool && placeholders(value.raw()).is_empty());
        Self::Record(
            naming.map(|(name, value)| Digest::of(&[name.raw().as_bytes(), &Digest::of_value(value).0]).0).collect(),
        )
    }

    /// Returns the one spelling under which the file at `path` is known.
    pub fn resolve(path: &str, paths: &Paths) -> PathBuf {
        paths.real(path).unwrap_or_else(|| path.strip_prefix("./").unwrap_or(path).into())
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

/// Identifies one line, apart from its layout: indentation, the width of gaps, and the comma that a next entry needs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct LineDigest([u8; 32]);

impl LineDigest {
    /// Stands for any line, in a sighting that only says which file a placeholder was in.
    pub const ANY: Self = Self([0; 32]);

    pub fn new(text: &str) -> Self {
        let text = text.trim();
        let words: Vec<_> =
            text.strip_suffix(',').unwrap_or(text).split([' ', '\t']).filter(|word| !word.is_empty()).collect();
        Self(Digest::of(&[words.join(" ").as_bytes()]).0)
    }

    /// Returns the line as a result has it, and again without a number that the server put before it.
    pub fn readings(text: &str) -> impl Iterator<Item = Self> + use<> {
        let numbered = text.trim_start();
        let rest = numbered.trim_start_matches(|character: char| character.is_ascii_digit());
        let unnumbered =
            rest.trim_start_matches(' ').strip_prefix([':', '\t', '|', '→']).filter(|_| rest.len() < numbered.len());
        [Some(Self::new(text)), unnumbered.map(Self::new)].into_iter().flatten()
    }

    /// Returns a digest of the fact that `placeholder` was in this line at the place with this key.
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

/// Returns the lines of `text` that hold the `spans`, each with its own. The spans are in order.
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
