//! Gives git inside a sandbox the user's own settings, without their credentials.
//!
//! Git passes over an ignore file, a hooks folder or a filter that it cannot see, and reports success. So a server that
//! is granted a folder gets a copy of the settings, and read access to the hooks and programs that they name.

mod config;
mod credentials;
mod programs;
pub mod repository;
mod search;
mod snapshot;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rustix::fs::{AtFlags, Mode, OFlags};

use snapshot::{MAIN_FILE, Snapshot, Sources};

/// Variables that git prefers to its config files.
const VARIABLES: [&str; 5] =
    ["GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL", "EMAIL"];

/// How often the settings are checked for a server in whose grants no repository was found.
const RARELY: Duration = Duration::from_secs(1);

/// The same for any other. A call that runs git takes longer than this, so the next one is always checked.
const OFTEN: Duration = Duration::from_millis(1);

/// The user's git settings, as one running server has them.
pub struct GitSettings {
    sources: Sources,
    /// Where the copies are. It is held open, so that no link can redirect a later write.
    folder: (PathBuf, File),
    snapshot: Snapshot,
    /// The files that the sandbox was opened for when it started, with their inodes.
    opened: Vec<(PathBuf, u64)>,
    /// Whether the settings name no file but those.
    is_complete: bool,
    stamps: Vec<Option<Stamp>>,
    checked: Instant,
}

/// A file's inode, size and change time.
type Stamp = (u64, u64, i64, i64);

/// Settings that have been found, and not yet copied.
pub(crate) struct Found(Sources);

/// `None` if no grant is a folder, or the user has neither git settings nor a repository there.
pub(crate) fn find<'a>(grants: impl IntoIterator<Item = &'a PathBuf>, home: &Path, search_path: &str) -> Option<Found> {
    Sources::find(grants, home, search_path).map(Found)
}

impl Found {
    /// Copies the settings into `folder`, which is new and which the server cannot write.
    pub fn copy_to(self, folder: PathBuf) -> io::Result<GitSettings> {
        fs::create_dir(&folder)?;
        let snapshot = Snapshot::take(&self.0, &folder);
        let settings = GitSettings {
            opened: identities(&snapshot.read_only),
            is_complete: true,
            stamps: stamps(&snapshot.watched),
            checked: Instant::now(),
            sources: self.0,
            folder: (folder.clone(), File::open(folder)?),
            snapshot,
        };
        settings.write().map(|()| settings)
    }
}

impl GitSettings {
    /// The one file that stands for the system's config and the user's.
    pub(crate) fn config(&self) -> PathBuf {
        self.folder.0.join(MAIN_FILE)
    }

    /// For the server's environment. Those that its own entry sets come first.
    pub(crate) fn variables(&self) -> BTreeMap<String, String> {
        let passed = VARIABLES.iter().filter_map(|&name| Some((name.into(), std::env::var(name).ok()?)));
        let config = self.config().display().to_string();
        passed.chain([("GIT_CONFIG_GLOBAL".into(), config)]).collect()
    }

    /// The copies, hooks and programs. Those under the user's home must also be found under the server's `~`.
    pub(crate) fn read_only(&self) -> impl Iterator<Item = PathBuf> {
        self.snapshot.read_only.iter().chain([&self.folder.0]).cloned()
    }

    /// The files that hold credentials, which a broad grant must not show.
    pub(crate) fn hidden(&self) -> &[PathBuf] {
        &self.snapshot.hidden
    }

    /// The user's configs and hooks, which a server may change only with the user's consent.
    pub(crate) fn code(&self) -> &[PathBuf] {
        &self.snapshot.code
    }

    /// Copies the settings again if the user has changed them. Returns false if the server needs a new start to follow them.
    pub fn refresh(&mut self) -> bool {
        if self.checked.elapsed() > if self.sources.has_repository() { OFTEN } else { RARELY } {
            self.checked = Instant::now();
            if stamps(&self.snapshot.watched) != self.stamps {
                let old = std::mem::replace(&mut self.snapshot, Snapshot::take(&self.sources, &self.folder.0));
                for name in old.files.keys().filter(|name| !self.snapshot.files.contains_key(*name)) {
                    let _ = rustix::fs::unlinkat(&self.folder.1, name, AtFlags::empty());
                }
                if self.write().is_err() {
                    return false;
                }
                self.stamps = stamps(&self.snapshot.watched);
                // A file that was saved by rename is a new one, for which the sandbox has no rule.
                self.is_complete &= identities(&self.snapshot.read_only).iter().all(|file| self.opened.contains(file));
            }
        }
        self.is_complete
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

fn stamps(paths: &[PathBuf]) -> Vec<Option<Stamp>> {
    let stamp = |file: fs::Metadata| (file.ino(), file.len(), file.ctime(), file.ctime_nsec());
    paths.iter().map(|path| path.metadata().ok().map(stamp)).collect()
}

fn identities(paths: &[PathBuf]) -> Vec<(PathBuf, u64)> {
    paths.iter().filter_map(|path| Some((path.clone(), path.metadata().ok()?.ino()))).collect()
}
