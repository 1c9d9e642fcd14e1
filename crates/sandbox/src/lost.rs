//! In full mode, a path outside the grants may lie in the sandbox's own memory, where a write succeeds and is lost.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// The sandbox's root, as the gateway reaches it.
#[derive(Debug, Clone)]
pub struct OwnRoot(PathBuf);

impl OwnRoot {
    pub(crate) fn of(keeper: u32) -> Self {
        Self(format!("/proc/{keeper}/root").into())
    }

    /// Whether something stands at this absolute path that the user will not find there.
    pub fn alone_holds(&self, path: &Path) -> bool {
        let inside = self.0.join(path.strip_prefix("/").unwrap_or(path)).metadata();
        let files = inside.ok().zip(self.0.metadata().ok());
        files.is_some_and(|(file, root)| file.dev() == root.dev() && !(file.is_dir() && path.is_dir()))
    }
}
