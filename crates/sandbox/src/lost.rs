//! In full mode, a path outside the grants may lie in the sandbox's own memory, where a write succeeds and is lost.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use walkdir::{DirEntry, WalkDir};

const SEARCHED: usize = 500;
const TICK: Duration = Duration::from_millis(10);

/// The sandbox's root, as the gateway reaches it.
#[derive(Debug, Clone)]
pub struct OwnRoot(PathBuf);

impl OwnRoot {
    pub(crate) fn of(keeper: u32) -> Self {
        Self(format!("/proc/{keeper}/root").into())
    }

    /// Whether something stands at this absolute path that the user will not find there.
    pub fn alone_holds(&self, path: &Path) -> bool {
        let files = self.inside(path).metadata().ok().zip(self.0.metadata().ok());
        files.is_some_and(|(file, root)| file.dev() == root.dev() && !(file.is_dir() && path.is_dir()))
    }

    /// A file in the temporary `home` that has been written since then, and is no cache or log.
    pub fn stored_in(&self, home: &Path, since: SystemTime) -> Option<PathBuf> {
        let is_data = |entry: &DirEntry| {
            let name = entry.file_name().to_string_lossy().to_lowercase();
            entry.depth() == 0
                || !(name.contains("cache") || name.ends_with(".log") || ["log", "logs"].contains(&&*name))
        };
        // A file's time comes from a coarser clock.
        let is_new = |file: Metadata| file.is_file() && file.modified().is_ok_and(|time| time + TICK >= since);
        let start = self.inside(home);
        start.metadata().ok().zip(self.0.metadata().ok()).filter(|(home, root)| home.dev() == root.dev())?;
        let entries = WalkDir::new(&start).same_file_system(true).into_iter().filter_entry(is_data);
        let mut written = entries.take(SEARCHED).flatten().filter(|entry| entry.metadata().is_ok_and(is_new));
        written.find_map(|entry| {
            Some(home.join(entry.path().strip_prefix(&start).ok()?)).filter(|path| self.alone_holds(path))
        })
    }

    fn inside(&self, path: &Path) -> PathBuf {
        self.0.join(path.strip_prefix("/").unwrap_or(path))
    }
}
