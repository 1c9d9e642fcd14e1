//! What the policy can learn about withheld secrets, and about the files that a call names. The engine answers.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use toolweir_inspect::secrets::Quoting;
use toolweir_wire::Digest;

use super::place::{LineDigest, Place};
use super::text::TextWithSecrets;

/// What was kept from the model, as seen from a call to one server.
pub trait Withheld {
    /// Returns the secret behind a plain placeholder, whichever server it came from.
    fn secret_behind(&self, placeholder: &str) -> Option<Arc<WithheldSecret>>;

    /// Whether a result had what [`LineDigest::sighting`] describes.
    fn has_seen(&self, sighting: Digest) -> bool;

    /// Returns the secrets in the files that a call would change, move or stage.
    fn search_files(&self, scope: SearchScope) -> Rc<FileSecrets>;

    /// Returns the runs of invisible characters that a read of this local file would remove, if it can be read.
    fn hidden_text_in(&self, file: &Path) -> Option<Vec<String>>;

    /// Whether invisible characters have been removed from any result.
    fn has_cleaned_lines(&self) -> bool;

    /// Returns the lines that lost such characters, in whatever a write to `place` could change.
    fn cleaned_lines_at(&self, place: &Place) -> Vec<Rc<CleanedLines>>;
}

/// A secret that was kept from the model, or would be if the model read its file.
#[derive(Debug, Clone)]
pub struct WithheldSecret {
    /// The value as it stood, escapes included.
    pub spelling: String,
    pub quoting: Quoting,
    /// Which secret it is, for people: `API_KEY (GitHub token)`.
    pub label: String,
    pub server: String,
    pub file: Option<PathBuf>,
    /// It is a token that Toolweir itself puts into a server's requests.
    pub is_injected: bool,
}

/// The lines of one file or record from which invisible characters were removed, as the model saw them.
#[derive(Debug, Clone)]
pub struct CleanedLines {
    pub place: Place,
    pub lines: HashSet<LineDigest>,
}

/// Which files to search for secrets. Paths are as the server would get them.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum SearchScope {
    /// A file or folder that the call would change. Other such calls wait until this one has ended.
    Changed(PathBuf),
    /// A file or folder that the call would move, copy or upload.
    Moved(PathBuf),
    /// What git would stage. Only secrets that its index does not yet have in the same file count.
    Staged(Staging),
}

impl SearchScope {
    /// The file, folder or repository.
    pub fn path(&self) -> &Path {
        match self {
            Self::Changed(path) | Self::Moved(path) => path,
            Self::Staged(staging) => &staging.repository,
        }
    }
}

/// What a call asks git to stage.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Staging {
    pub repository: PathBuf,
    /// Files, folders and patterns, in git's syntax. With none, it is everything.
    pub pathspecs: Vec<String>,
    pub includes_untracked: bool,
    pub includes_ignored: bool,
}

/// What a search of files has found.
#[derive(Default)]
pub struct FileSecrets {
    pub secrets: Vec<Arc<WithheldSecret>>,
    /// For a changed file: the text of each local file that its path may mean, to try an edit on.
    pub texts: Vec<TextWithSecrets>,
    pub obstacle: Option<EditObstacle>,
    pub gap: Option<SearchGap>,
}

/// Why an edit cannot be tried before it is sent.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum EditObstacle {
    /// It is no plain replacement of text in one file.
    NotPlain,
    /// The text that it looks for is in the file only with other spacing.
    LooseMatch,
    /// Only the server can open the file. The secrets are those that the model's reads have shown.
    OutOfReach,
    LongFile,
    /// Another call has been changing the file for too long to wait for.
    OtherCall,
}

/// Why some files were not searched, so that they may hold secrets that nobody knows of.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum SearchGap {
    TooLarge,
    Unreadable,
    GitFailed,
}
