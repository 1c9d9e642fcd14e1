//! Finds the repositories that a server will most likely work on: those around its grants, and those near their tops.

use std::collections::VecDeque;
use std::fs;
use std::path::{Path, PathBuf};

use toolweir_policy::protected::is_in_packages;

use crate::git::repository::{checkout_of, common_folder};

/// These bound what the search adds to a start.
const FOLDERS_LISTED: usize = 256;
const ENTRIES_PER_FOLDER: usize = 4096;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Repository {
    pub top: PathBuf,
    /// The folder with its config and hooks, which all its worktrees share.
    pub common: PathBuf,
    /// Whether it holds a whole grant, and is not one of several in a grant.
    pub is_around_grant: bool,
    /// Whether a server needs consent to change its config and hooks. If not, they must open no file to a server.
    pub is_protected: bool,
}

impl Repository {
    /// The repository whose config lies in `common`, wherever that is.
    pub fn with_folder(common: &Path) -> Self {
        let top = checkout_of(common);
        let usual = Self::at(&top, false).filter(|repository| repository.common == common);
        usual.unwrap_or(Self { top, common: common.into(), is_around_grant: false, is_protected: false })
    }

    pub fn near(grant: &Path) -> Vec<Self> {
        let mut found = Vec::from_iter(grant.ancestors().find_map(|top| Self::at(top, true)));
        // The search does not go into a repository, whose many folders would use it up.
        let is_top = found.first().is_some_and(|around| around.top == grant);
        let (mut folders, mut room) = (VecDeque::from_iter((!is_top).then(|| grant.to_owned())), FOLDERS_LISTED);
        while let Some(folder) = folders.pop_front().filter(|_| room > 0) {
            room -= 1;
            for entry in fs::read_dir(folder).into_iter().flatten().flatten().take(ENTRIES_PER_FOLDER) {
                if entry.file_type().is_ok_and(|kind| kind.is_dir())
                    && !entry.file_name().as_encoded_bytes().starts_with(b".")
                    && !is_in_packages(entry.file_name().as_ref())
                {
                    match Self::at(&entry.path(), false) {
                        Some(repository) => found.push(repository),
                        None => folders.push_back(entry.path()),
                    }
                }
            }
        }
        found
    }

    /// The repository at `top`, unless it lies among installed packages, where a server may write hooks unasked.
    fn at(top: &Path, is_around_grant: bool) -> Option<Self> {
        let common = common_folder(top).filter(|common| !is_in_packages(common))?;
        Some(Self { top: top.into(), common, is_around_grant, is_protected: true })
    }
}
