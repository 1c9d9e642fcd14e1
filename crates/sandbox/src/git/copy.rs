//! The copy of the git settings that one sandbox has, in a folder that its server can only read.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, Mode, OFlags};

use super::snapshot::{GitSnapshot, MAIN_FILE};
use super::sources::GitSources;

/// Variables that git prefers to its config files.
const VARIABLES: [&str; 5] =
    ["GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL", "EMAIL"];

pub struct SettingsCopy {
    /// Where the copies are. It is held open, so that no link can redirect a later write.
    folder: (PathBuf, File),
    pub(super) snapshot: GitSnapshot,
    /// The files that the sandbox was opened for when it started, with their inodes.
    opened: Vec<(PathBuf, u64)>,
    watched: WatchedFiles,
}

/// Files as they were at one moment.
pub struct WatchedFiles(Vec<(PathBuf, Option<Stamp>)>);

/// A file's inode, size and change time.
type Stamp = (u64, u64, i64, i64);

impl SettingsCopy {
    /// Copies the settings into `folder`, which is new and which the server cannot write.
    pub fn new(sources: &GitSources, folder: PathBuf) -> io::Result<Self> {
        fs::create_dir(&folder)?;
        let snapshot = GitSnapshot::take(sources, &folder);
        let copy = Self {
            opened: identities(&snapshot.read_only),
            watched: WatchedFiles::new(&snapshot.watched),
            folder: (folder.clone(), File::open(folder)?),
            snapshot,
        };
        copy.write().map(|()| copy)
    }

    pub(super) fn folder(&self) -> &Path {
        &self.folder.0
    }

    /// The one file that stands for the system's config and the user's.
    pub fn config(&self) -> PathBuf {
        self.folder.0.join(MAIN_FILE)
    }

    /// For the server's environment. Those that its own entry sets come first.
    pub fn variables(&self) -> BTreeMap<String, String> {
        let passed = VARIABLES.iter().filter_map(|&name| Some((name.into(), std::env::var(name).ok()?)));
        let config = self.config().display().to_string();
        passed.chain([("GIT_CONFIG_GLOBAL".into(), config)]).collect()
    }

    /// The copies, hooks and programs. Those under the user's home must also be found under the server's `~`.
    pub fn read_only(&self) -> impl Iterator<Item = PathBuf> {
        self.snapshot.read_only.iter().chain([&self.folder.0]).cloned()
    }

    /// The files that hold credentials, which a broad grant must not show.
    pub fn hidden(&self) -> &[PathBuf] {
        &self.snapshot.hidden
    }

    /// The user's configs and hooks, which a server may change only with the user's consent.
    pub fn code(&self) -> &[PathBuf] {
        &self.snapshot.code
    }

    /// Whether the user has changed a setting since the copy was made.
    pub(super) fn is_outdated(&self) -> bool {
        self.watched.have_changed()
    }

    /// Copies the settings again. Returns false if the server needs a new start to follow them.
    pub(super) fn renew(&mut self, sources: &GitSources) -> bool {
        let old = std::mem::replace(&mut self.snapshot, GitSnapshot::take(sources, &self.folder.0));
        for name in old.files.keys().filter(|name| !self.snapshot.files.contains_key(*name)) {
            let _ = rustix::fs::unlinkat(&self.folder.1, name, AtFlags::empty());
        }
        self.watched = WatchedFiles::new(&self.snapshot.watched);
        self.write().is_ok() && self.shows(&self.snapshot.read_only)
    }

    /// Whether the sandbox was opened for each of these files. One that was saved by rename since is a new file.
    pub(super) fn shows(&self, paths: &[PathBuf]) -> bool {
        identities(paths).iter().all(|file| self.opened.contains(file))
    }

    fn write(&self) -> io::Result<()> {
        const DRAFT: &str = "draft";
        let folder = &self.folder.1;
        for (name, bytes) in &self.snapshot.files {
            let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
            File::from(rustix::fs::openat(folder, DRAFT, flags, Mode::RUSR | Mode::WUSR)?).write_all(bytes)?;
            rustix::fs::renameat(folder, DRAFT, folder, name)?;
        }
        Ok(())
    }
}

impl WatchedFiles {
    pub fn new(paths: &[PathBuf]) -> Self {
        Self(paths.iter().map(|path| (path.clone(), stamp_of(path))).collect())
    }

    pub fn have_changed(&self) -> bool {
        self.0.iter().any(|(path, stamp)| stamp_of(path) != *stamp)
    }
}

fn stamp_of(path: &Path) -> Option<Stamp> {
    path.metadata().ok().map(|file| (file.ino(), file.len(), file.ctime(), file.ctime_nsec()))
}

fn identities(paths: &[PathBuf]) -> Vec<(PathBuf, u64)> {
    paths.iter().filter_map(|path| Some((path.clone(), path.metadata().ok()?.ino()))).collect()
}
