//! The paths that one sandbox is to show: a server's grants, and what it needs in order to run.

use std::ffi::OsString;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use super::view::FileAccess;

/// What databases and lock libraries add to a file's name, for the files that they keep beside it.
const COMPANIONS: [&str; 8] = ["-wal", "-shm", "-journal", "-lock", ".wal", ".lock", ".tmp", ".new"];

/// The kernel's own limit for one path.
const MOST_LINKS: usize = 40;

/// Absolute paths, as the user or the runtime names them.
#[derive(Debug, Clone, Default)]
pub struct SandboxPaths {
    pub grants: Vec<PathGrant>,
    /// Read-only, and may lie inside Toolweir's state.
    pub runtime: Vec<PathBuf>,
    /// Folders whose names the runtime must be able to list.
    pub listed: Vec<PathBuf>,
    /// Parts of the runtime that must also be found under the server's `~`.
    pub linked: Vec<PathBuf>,
    /// Writable, and may lie inside Toolweir's state.
    pub private: Vec<PathBuf>,
    /// Credentials that the user's settings name. Only a grant of such a file's own name shows it.
    pub hidden: Vec<PathBuf>,
    /// What the user's settings have their own programs run or obey.
    pub code: Vec<PathBuf>,
}

/// One path that a server may read or write.
///
/// Its links are followed once, so that another server cannot swap one between the check of a grant and its use.
#[derive(Debug, Clone)]
pub struct PathGrant {
    /// As the config names it.
    pub named: PathBuf,
    pub real: PathBuf,
    pub links: Vec<Symlink>,
    pub access: FileAccess,
}

/// A symbolic link on the way to a path.
#[derive(Debug, Clone)]
pub struct Symlink {
    /// Where it lies, in a real folder.
    pub path: PathBuf,
    pub text: PathBuf,
}

impl PathGrant {
    /// `None` for a path that can lead nowhere, such as a circle of links.
    pub fn new(named: PathBuf, access: FileAccess) -> Option<Self> {
        let (real, links) = follow_links(&named)?;
        // Seatbelt compares paths as the disk spells them, in upper and lower case.
        let real = if cfg!(target_os = "macos") { toolweir_store::resolve_path(&real).ok()? } else { real };
        Some(Self { named, real, links, access })
    }

    /// Whether it is a grant of a name and its companions, and not of the file or folder that has that name now.
    /// A place that does not exist yet may become a data file.
    pub fn is_data_file(&self) -> bool {
        let is_database =
            || self.has_database_ending() || with_companions(&self.real).skip(1).any(|path| path.exists());
        self.real.metadata().map_or(true, |file| file.is_file()) && (self.access == FileAccess::Write || is_database())
    }

    /// Even reading such a file needs its companions.
    pub fn has_database_ending(&self) -> bool {
        toolweir_policy::access::is_database(&self.real)
    }

    /// The path as the config names it, and the companions that it covers.
    pub fn names(&self) -> impl Iterator<Item = PathBuf> {
        with_companions(&self.named).take(if self.is_data_file() { usize::MAX } else { 1 })
    }
}

/// A data file's path, and then those of its companions.
pub fn with_companions(path: &Path) -> impl Iterator<Item = PathBuf> {
    std::iter::once("").chain(COMPANIONS).map(move |ending| {
        let mut name = path.as_os_str().to_owned();
        name.push(ending);
        name.into()
    })
}

/// The real path that an absolute path leads to, which need not exist, and the links on the way.
pub fn follow_links(path: &Path) -> Option<(PathBuf, Vec<Symlink>)> {
    let (mut real, mut links) = (PathBuf::new(), Vec::new());
    let mut names: Vec<OsString> = path.iter().rev().map(Into::into).collect();
    while let Some(name) = names.pop() {
        if name == ".." {
            real = real.is_dir().then(|| real.parent().unwrap_or(&real).into())?;
        } else if name != "." {
            let next = real.join(name);
            match fs::read_link(&next) {
                Ok(text) if links.len() < MOST_LINKS => {
                    names.extend(text.iter().rev().map(Into::into));
                    links.push(Symlink { path: next, text });
                }
                // It is no link, or is not there.
                Err(error) if matches!(error.kind(), ErrorKind::InvalidInput | ErrorKind::NotFound) => real = next,
                _ => return None,
            }
        }
    }
    Some((real, links))
}
