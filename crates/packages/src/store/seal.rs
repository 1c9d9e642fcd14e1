//! Tells whether an installed folder is still as it was installed.
//!
//! Reading every file at each start would cost more than the store saves. No program can set a file's change time,
//! so a file is read again only when that has moved.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use sha2::{Digest as _, Sha256};
use toolweir_sandbox::program::digest_of_file;
use toolweir_store::replace_file;
use toolweir_wire::Digest;

use super::inventory::{ChangeStamp, FileRecord, Inventory};

const VERSION: &str = "1";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum InstallState {
    Whole,
    /// Never installed, installed in part, or built on an interpreter that has gone.
    Missing,
    Changed,
}

/// A folder as it was at one moment.
pub struct Seal {
    times: Digest,
    contents: Digest,
    pub inventory: Inventory,
}

pub fn examine(folder: &Path) -> io::Result<InstallState> {
    let python = folder.join("venv/bin/python");
    let text = fs::read_to_string(seal_of(folder)).unwrap_or_default();
    match text.split(' ').collect::<Vec<_>>()[..] {
        _ if !folder.exists() || (python.is_symlink() && !python.exists()) => Ok(InstallState::Missing),
        [VERSION, times, _] if times == times_of(folder)?.to_string() => Ok(InstallState::Whole),
        // Sharing a file with a newer folder moves its change time too.
        [VERSION, _, contents] => {
            let known = Inventory::read(folder);
            let seal = Seal::of(folder, known.as_ref().unwrap_or(&Inventory::default()))?;
            if contents != seal.contents.to_string() {
                return Ok(InstallState::Changed);
            }
            known.map(|_| seal.inventory.write(folder)).transpose()?;
            seal.write(folder).map(|()| InstallState::Whole)
        }
        _ => Ok(InstallState::Missing),
    }
}

/// Removes the folder, its seal and its inventory.
pub fn remove(folder: &Path) -> io::Result<()> {
    let unless_gone = |outcome: io::Result<()>| {
        outcome.or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
    };
    unless_gone(fs::remove_file(Inventory::file_of(folder)))?;
    unless_gone(fs::remove_file(seal_of(folder)))?;
    unless_gone(fs::remove_dir_all(folder))
}

impl Seal {
    /// Reads the files that have changed since `known` was made.
    pub fn of(folder: &Path, known: &Inventory) -> io::Result<Self> {
        let (known, mut inventory) = (known.digests(), Inventory::default());
        let (mut times, mut contents) = (Sha256::new(), Sha256::new());
        walk(folder, |name, entry| {
            times.update(name);
            contents.update(name);
            let Some(entry) = entry else { return Ok(()) };
            let (file, path) = (entry.metadata()?, entry.path());
            let stamp = ChangeStamp::of(&file);
            times.update(stamp.bytes().as_flattened());
            if file.is_symlink() {
                contents.update(Digest::of(&[fs::read_link(path)?.as_os_str().as_encoded_bytes()]).0);
            } else if file.is_file() {
                let digest = known.get(&stamp).map_or_else(|| digest_of_file(&path), |digest| Ok(*digest))?;
                contents.update(digest.0);
                let path = path.strip_prefix(folder).ok().and_then(Path::to_str);
                inventory.0.extend(path.map(|path| FileRecord { path: path.into(), mode: file.mode(), stamp, digest }));
            }
            Ok(())
        })?;
        Ok(Self { times: Digest(times.finalize().into()), contents: Digest(contents.finalize().into()), inventory })
    }

    pub fn write(&self, folder: &Path) -> io::Result<()> {
        let text = format!("{VERSION} {} {}", self.times, self.contents);
        replace_file(&seal_of(folder), text.as_bytes()).map_err(io::Error::other)
    }
}

fn seal_of(folder: &Path) -> PathBuf {
    folder.with_extension("seal")
}

fn times_of(folder: &Path) -> io::Result<Digest> {
    let mut times = Sha256::new();
    walk(folder, |name, entry| {
        times.update(name);
        if let Some(entry) = entry {
            times.update(ChangeStamp::of(&entry.metadata()?).bytes().as_flattened());
        }
        Ok(())
    })?;
    Ok(Digest(times.finalize().into()))
}

/// Gives `visit` bytes that spell out the folder's names and shape, each with its entry unless that is a folder.
fn walk(folder: &Path, mut visit: impl FnMut(&[u8], Option<&fs::DirEntry>) -> io::Result<()>) -> io::Result<()> {
    let mut folders = vec![folder.to_owned()];
    while let Some(next) = folders.pop() {
        let mut entries = fs::read_dir(&next)?.collect::<Result<Vec<_>, _>>()?;
        entries.sort_by_cached_key(fs::DirEntry::file_name);
        visit(&entries.len().to_le_bytes(), None)?;
        for entry in entries {
            let kind = entry.file_type()?;
            let marks = [0, u8::from(kind.is_dir()), u8::from(kind.is_symlink())];
            visit(&[entry.file_name().as_encoded_bytes(), &marks].concat(), (!kind.is_dir()).then_some(&entry))?;
            folders.extend(kind.is_dir().then(|| entry.path()));
        }
    }
    Ok(())
}
