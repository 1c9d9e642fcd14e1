//! Where Toolweir's files lie, and how they are read, replaced and locked.

pub mod failures;
pub mod locks;
pub mod places;
pub mod ports;
pub mod program;

use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use crate::error::{AtPath, StoreError};

/// `None` if there is no such file.
pub fn read_text(path: &Path) -> Result<Option<String>, StoreError> {
    match fs::read_to_string(path) {
        // UTF-16 without a mark is valid UTF-8, with a NUL after each letter.
        Ok(text) if text.contains('\0') => Err(StoreError::Encoding(path.into())),
        Err(error) if error.kind() == ErrorKind::InvalidData => Err(StoreError::Encoding(path.into())),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some).at_path("read", path),
    }
}

/// Replaces a file whole or not at all. A symbolic link stays one, and permissions stay as they were.
pub fn replace_file(path: &Path, bytes: &[u8]) -> Result<(), StoreError> {
    let replace = || {
        let target = resolve_path(path)?;
        let folder = target.parent().ok_or(ErrorKind::InvalidInput)?;
        fs::create_dir_all(folder)?;
        let mut draft = tempfile::Builder::new().prefix(".toolweir-draft-").tempfile_in(folder)?;
        if let Ok(old) = fs::metadata(&target) {
            draft.as_file().set_permissions(old.permissions())?;
        }
        draft.write_all(bytes)?;
        draft.as_file().sync_all()?;
        draft.persist(&target)?;
        File::open(folder)?.sync_all()
    };
    replace().at_path("write", path)
}

pub fn create_private_folder(path: &Path) -> Result<(), StoreError> {
    DirBuilder::new().recursive(true).mode(0o700).create(path).at_path("create", path)
}

/// Holds other Toolweir processes off a folder until the value is dropped.
pub fn lock_folder(folder: &Path) -> Result<File, StoreError> {
    create_private_folder(folder)?;
    File::open(folder).and_then(|handle| locks::lock(&handle).map(|()| handle)).at_path("lock", folder)
}

/// Where an absolute path leads once every symbolic link is followed, also if its end does not exist.
pub fn resolve_path(path: &Path) -> io::Result<PathBuf> {
    let mut missing = Vec::new();
    let mut existing = path.to_owned();
    // A cycle of links fails in `canonicalize`, so this ends.
    loop {
        match fs::canonicalize(&existing) {
            Ok(real) => return Ok(missing.iter().rev().fold(real, |path, name| path.join(name))),
            Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
            Err(error) => {
                let (Some(parent), Some(name)) = (existing.parent(), existing.file_name()) else { return Err(error) };
                // Writing through a dangling link creates its target.
                let target = fs::read_link(&existing).ok();
                missing.extend(target.is_none().then(|| name.to_owned()));
                existing = target.map_or_else(|| parent.into(), |target| parent.join(target));
            }
        }
    }
}

/// Runs slow file work on one of the runtime's other threads. The work goes on if the future is dropped.
pub(crate) async fn run_blocking<T: Send + 'static>(
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    tokio::task::spawn_blocking(work).await?
}

pub fn random_hex(bytes: usize) -> String {
    let mut random = vec![0; bytes];
    getrandom::fill(&mut random).expect("the operating system supplies randomness");
    hex::encode(random)
}
