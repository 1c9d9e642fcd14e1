//! Tells whether the database has changed, without a query or a lock.
//!
//! Each commit rewrites the counter and the checksum in the header of SQLite's WAL index (sqlite.org/walformat.html).
//! `PRAGMA data_version` tells the same, but takes and releases a lock each time.

use std::fs::File;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use toolweir_store::{AtPath, Generation, StoreError};

use super::suspended_writers::{open_for_good, wal_index_path};

/// Any thread may read it, also while the connection is busy.
#[derive(Clone)]
pub struct WalIndex {
    file: Arc<File>,
    path: PathBuf,
}

impl WalIndex {
    /// The database must have been read, since that creates the index.
    pub fn of(database: &Path) -> Result<Self, StoreError> {
        let path = wal_index_path(database);
        Ok(Self { file: open_for_good(&path).at_path("read", &path)?, path })
    }

    pub fn generation(&self) -> Result<Generation, StoreError> {
        let mut header = [0; 48];
        self.file.read_exact_at(&mut header, 0).at_path("read", &self.path)?;
        Ok(Generation(header))
    }

    /// Whether the database's files have been deleted, so that no other process sees what this one writes.
    pub fn is_deleted(&self) -> bool {
        self.file.metadata().is_ok_and(|file| file.nlink() == 0)
    }
}
