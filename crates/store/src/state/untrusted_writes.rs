//! What a model wrote after it had read untrusted content. A stranger may have dictated it, so whoever reads it back
//! reads untrusted content too.

use std::path::{Path, PathBuf};

use async_trait::async_trait;

use crate::error::StoreError;

#[async_trait(?Send)]
pub trait UntrustedWriteStore {
    async fn mark_untrusted_write(&self, server: &str, extent: &StorageExtent) -> Result<(), StoreError>;

    /// Whether `extent` is marked, holds a marked path, or lies inside one.
    ///
    /// A marked file counts for every server that reads it. A marked folder, such as a repository that got a commit,
    /// counts only for the server that wrote it, and so does a mark on a server's whole storage.
    async fn touches_untrusted_write(&self, server: &str, extent: &StorageExtent) -> Result<bool, StoreError>;

    /// In order of server and path.
    async fn untrusted_writes(&self) -> Result<Vec<UntrustedWrite>, StoreError>;

    /// Clears the server's mark on one path, or with `None` all its marks. Returns how many there were.
    async fn clear_untrusted_writes(&self, server: &str, path: Option<&Path>) -> Result<usize, StoreError>;
}

/// What a call reads or writes of a server's storage.
#[derive(Debug, Clone)]
pub enum StorageExtent {
    Whole,
    /// Real, absolute paths.
    Paths(Vec<PathBuf>),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct UntrustedWrite {
    pub server: String,
    /// `None` stands for the server's whole storage.
    pub path: Option<PathBuf>,
}
