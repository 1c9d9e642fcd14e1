//! The list of an installed folder's files, which lies beside it. It only saves work: a folder may have none.

use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use serde::{Deserialize, Serialize};
use toolweir_store::replace_file;
use toolweir_wire::Digest;

pub const ENDING: &str = "files";

#[derive(Default, Serialize, Deserialize)]
pub struct Inventory(pub Vec<FileRecord>);

#[derive(Serialize, Deserialize)]
pub struct FileRecord {
    /// Relative to the folder.
    pub path: String,
    pub mode: u32,
    pub stamp: ChangeStamp,
    pub digest: Digest,
}

/// A file's inode and change time. While these stay the same, so do its contents.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ChangeStamp([i64; 3]);

impl Inventory {
    pub fn read(folder: &Path) -> Option<Self> {
        serde_json::from_slice(&fs::read(Self::file_of(folder)).ok()?).ok()
    }

    pub fn write(&self, folder: &Path) -> io::Result<()> {
        replace_file(&Self::file_of(folder), &serde_json::to_vec(self)?).map_err(io::Error::other)
    }

    pub fn file_of(folder: &Path) -> PathBuf {
        folder.with_extension(ENDING)
    }

    pub fn digests(&self) -> HashMap<ChangeStamp, Digest> {
        self.0.iter().map(|file| (file.stamp, file.digest)).collect()
    }
}

impl ChangeStamp {
    pub fn of(file: &fs::Metadata) -> Self {
        Self([file.ino() as i64, file.ctime(), file.ctime_nsec()])
    }

    pub fn bytes(self) -> [[u8; 8]; 3] {
        self.0.map(i64::to_le_bytes)
    }
}
