//! Tells whether an installed folder is still as it was installed.
//!
//! Reading every file at each start would cost more than the store saves. No program can set a file's change time,
//! so the contents are read again only when one of those has moved.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use sha2::{Digest as _, Sha256};
use toolweir_sandbox::program::digest_of_file;
use toolweir_store::replace_file;
use toolweir_wire::Digest;

const VERSION: &str = "1";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum InstallState {
    Whole,
    /// Never installed, installed in part, or built on an interpreter that has gone.
    Missing,
    Changed,
}

pub fn examine(folder: &Path) -> io::Result<InstallState> {
    let python = folder.join("venv/bin/python");
    let seal = fs::read_to_string(seal_of(folder)).unwrap_or_default();
    match seal.split(' ').collect::<Vec<_>>()[..] {
        _ if !folder.exists() || (python.is_symlink() && !python.exists()) => Ok(InstallState::Missing),
        [VERSION, times, _] if times == digest(folder, false)?.to_string() => Ok(InstallState::Whole),
        [VERSION, _, contents] if contents == digest(folder, true)?.to_string() => {
            write(folder).map(|()| InstallState::Whole)
        }
        [VERSION, _, _] => Ok(InstallState::Changed),
        _ => Ok(InstallState::Missing),
    }
}

/// Removes the folder and its seal.
pub fn remove(folder: &Path) -> io::Result<()> {
    let unless_gone = |outcome: io::Result<()>| {
        outcome.or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
    };
    unless_gone(fs::remove_file(seal_of(folder)))?;
    unless_gone(fs::remove_dir_all(folder))
}

/// Records the folder as it is now.
pub fn write(folder: &Path) -> io::Result<()> {
    let seal = format!("{VERSION} {} {}", digest(folder, false)?, digest(folder, true)?);
    replace_file(&seal_of(folder), seal.as_bytes()).map_err(io::Error::other)
}

fn seal_of(folder: &Path) -> PathBuf {
    folder.with_extension("seal")
}

fn digest(folder: &Path, of_contents: bool) -> io::Result<Digest> {
    let (mut hasher, mut folders) = (Sha256::new(), vec![folder.to_owned()]);
    while let Some(next) = folders.pop() {
        let mut entries = fs::read_dir(&next)?.collect::<Result<Vec<_>, _>>()?;
        entries.sort_by_cached_key(fs::DirEntry::file_name);
        hasher.update(entries.len().to_le_bytes());
        for entry in entries {
            let kind = entry.file_type()?;
            hasher.update(
                [entry.file_name().as_encoded_bytes(), &[0, u8::from(kind.is_dir()), u8::from(kind.is_symlink())]]
                    .concat(),
            );
            if kind.is_dir() {
                folders.push(entry.path());
            } else if !of_contents {
                let file = entry.metadata()?;
                hasher
                    .update([file.ino() as i64, file.ctime(), file.ctime_nsec()].map(i64::to_le_bytes).as_flattened());
            } else if kind.is_symlink() {
                hasher.update(Digest::of(&[fs::read_link(entry.path())?.as_os_str().as_encoded_bytes()]).0);
            } else if kind.is_file() {
                hasher.update(digest_of_file(&entry.path())?.0);
            }
        }
    }
    Ok(Digest(hasher.finalize().into()))
}
