//! What a server may do with the file system, for whichever mode will enforce it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use toolweir_policy::protected::ProtectedPlace;

use super::mounts;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct FileView {
    /// Real paths, each after its ancestors.
    pub rules: Vec<PathRule>,
    /// The symbolic links on the way to those paths, with their targets.
    pub links: BTreeMap<PathBuf, PathBuf>,
    /// What a root of its own is built from. Empty without one.
    pub mounts: BTreeMap<PathBuf, mounts::MountKind>,
    /// The server's `HOME`.
    pub home: PathBuf,
    /// The links in a private home that lead to grants, with their targets.
    pub home_links: BTreeMap<PathBuf, PathBuf>,
    /// Without a root of its own: the files and folders that the supervisor opens in place of those of the system.
    pub stand_ins: BTreeMap<PathBuf, PathBuf>,
    /// Without a root of its own: the folders whose own names it may list, and none below them.
    pub passed: BTreeSet<PathBuf>,
    /// The protected places that have a fixed path. The others are known by their names.
    pub protected: Vec<ProtectedPlace>,
    /// The real path of each grant and companion, whether or not it exists.
    pub granted: Vec<PathBuf>,
    /// The granted files that may be replaced by a draft.
    pub data_files: Vec<PathBuf>,
    pub mediation: Mediation,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct PathRule {
    pub path: PathBuf,
    pub access: FileAccess,
    pub origin: RuleOrigin,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum FileAccess {
    /// A real folder that is there only to hold a granted name.
    Lookup,
    /// The names in a folder, where the sandbox has no root of its own to show them in.
    List,
    Read,
    Write,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum RuleOrigin {
    /// The root, `/tmp` and shared memory of full mode, which hold nothing of the user's.
    Sandbox,
    /// The system's programs, and the server's own.
    Runtime,
    /// The server's home and temporary folder.
    Private,
    Grant,
}

/// The system calls on files that the supervisor makes in the server's place, from none to all.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Mediation {
    #[default]
    None,
    /// Every change, and every opening of a file.
    Files,
    /// The opening of folders too, where some are visible and not granted, or granted and not there yet.
    Folders,
}

impl FileView {
    /// The deepest rule that gives `needed` at a real path.
    pub fn rule_for(&self, path: &Path, needed: FileAccess) -> Option<&PathRule> {
        let mut is_deepest = true;
        for rule in self.rules.iter().rev().filter(|rule| is_within(path, &rule.path)) {
            // A real folder that is mounted under `/tmp` is not scratch space.
            if rule.access >= needed && (is_deepest || rule.origin != RuleOrigin::Sandbox) {
                return Some(rule);
            }
            // A server's own program stays as it was approved, also inside a write grant.
            if rule.origin == RuleOrigin::Runtime && rule.access == FileAccess::Read {
                return None;
            }
            is_deepest = false;
        }
        None
    }

    pub fn grants(&self) -> impl Iterator<Item = &PathRule> {
        self.rules.iter().filter(|rule| rule.origin == RuleOrigin::Grant && rule.access >= FileAccess::Read)
    }
}

/// `Path::starts_with` for real paths, several times as fast.
pub fn is_within(path: &Path, folder: &Path) -> bool {
    let folder = folder.as_os_str().as_encoded_bytes();
    let rest = path.as_os_str().as_encoded_bytes().strip_prefix(folder);
    rest.is_some_and(|rest| rest.first().is_none_or(|next| *next == b'/') || folder == b"/")
}
