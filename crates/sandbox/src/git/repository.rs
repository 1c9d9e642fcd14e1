//! Finds the repositories that a server will most likely work on: those around its grants, and those directly inside.

use std::fs;
use std::path::{Path, PathBuf};

use crate::repository::common_folder;

const FOLDERS_SEARCHED: usize = 128;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Repository {
    pub top: PathBuf,
    /// The folder with its config and hooks, which all its worktrees share.
    pub common: PathBuf,
    /// Whether it holds a whole grant, and is not one of several in a grant.
    pub is_around_grant: bool,
}

impl Repository {
    pub fn near(grant: &Path) -> Vec<Self> {
        if let Some(around) = grant.ancestors().find_map(|top| Self::at(top, true)) {
            return vec![around];
        }
        let entries = fs::read_dir(grant).into_iter().flatten().flatten().take(FOLDERS_SEARCHED);
        let folders = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
        folders.filter_map(|entry| Self::at(&entry.path(), false)).collect()
    }

    fn at(top: &Path, is_around_grant: bool) -> Option<Self> {
        Some(Self { top: top.into(), common: common_folder(top)?, is_around_grant })
    }
}
