//! Paths that Toolweir remembers from one start to the next.

use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use toolweir_store::{Places, StoreError, create_private_folder, replace_file};
use toolweir_wire::Digest;

/// A map from paths to paths, in a folder of the state. Each entry is a file, so that gateways need not take turns.
pub struct PathRecords(PathBuf);

impl PathRecords {
    pub fn new(places: &Places, name: &str) -> Self {
        Self(places.state.join("paths").join(name))
    }

    pub fn get(&self, key: &Path) -> Option<PathBuf> {
        read_path(&self.file_for(key))
    }

    /// An entry that stays the same keeps its time.
    pub fn set(&self, key: &Path, value: &Path) -> Result<(), StoreError> {
        if self.get(key).is_some_and(|known| known == value) {
            return Ok(());
        }
        create_private_folder(&self.0)?;
        replace_file(&self.file_for(key), value.as_os_str().as_encoded_bytes())
    }

    /// Each value, with the time when it was set.
    pub fn values(&self) -> Vec<(PathBuf, SystemTime)> {
        let read = |entry: fs::DirEntry| Some((read_path(&entry.path())?, entry.metadata().ok()?.modified().ok()?));
        fs::read_dir(&self.0).into_iter().flatten().flatten().filter_map(read).collect()
    }

    fn file_for(&self, key: &Path) -> PathBuf {
        self.0.join(Digest::of(&[key.as_os_str().as_encoded_bytes()]).short(32))
    }
}

/// A draft that another gateway has only begun is empty, and so is no absolute path.
fn read_path(file: &Path) -> Option<PathBuf> {
    Some(PathBuf::from(OsString::from_vec(fs::read(file).ok()?))).filter(|path| path.is_absolute())
}
