//! A context's fingerprints of private text and of given addresses.
//!
//! There are too many for the database, so they are appended to files `prints/EPOCH/1-SHELF-PART`, where 1 is the
//! format's version, as little-endian 64-bit numbers. Only a gateway that has to check a call reads them.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::fs::{self, File};
use std::hash::{BuildHasherDefault, Hasher};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use toolweir_wire::Digest;

use crate::error::Doing;
use crate::files::create_private_folder;
use crate::{StoreError, random_hex};

/// A shelf keeps this many parts of this size, and forgets older ones: about 24 MB of text.
const PART_BYTES: u64 = 2 << 20;
const PARTS: usize = 4;

/// Which fingerprints: those of one server's private text, or the given addresses.
#[derive(Debug, Clone, Copy)]
pub enum Shelf<'a> {
    Private(&'a str),
    Addresses,
}

impl Shelf<'_> {
    fn prefix(self) -> String {
        match self {
            Self::Private(server) => format!("1-{}-", Digest::of(&[server.as_bytes()]).short(16)),
            Self::Addresses => "1-addresses-".into(),
        }
    }
}

/// One process's handle on one context's fingerprints.
pub struct Prints {
    folder: PathBuf,
    /// By shelf: the part that this process appends to, and its size.
    writing: HashMap<String, (File, u64)>,
    /// By file name: what has been read of it.
    read: HashMap<OsString, (u64, Set)>,
}

type Set = HashSet<u64, BuildHasherDefault<Unchanged>>;

impl Prints {
    pub fn new(state: &Path, epoch: &str) -> Self {
        Self { folder: folder_of(state, epoch), writing: HashMap::new(), read: HashMap::new() }
    }

    pub fn add(&mut self, shelf: Shelf<'_>, prints: &[u64]) -> Result<(), StoreError> {
        let prefix = shelf.prefix();
        for chunk in prints.chunks(PART_BYTES as usize / 8) {
            let (mut file, size) = match self.writing.remove(&prefix).filter(|(_, size)| *size < PART_BYTES) {
                Some(part) => part,
                None => (self.start_part(&prefix)?, 0),
            };
            let bytes: Vec<_> = chunk.iter().map(|print| print.to_le_bytes()).collect();
            // A part whose write failed may end in half a number, and is not added to again.
            file.write_all(bytes.as_flattened()).doing("write in", &self.folder)?;
            self.writing.insert(prefix.clone(), (file, size + 8 * chunk.len() as u64));
        }
        Ok(())
    }

    fn start_part(&self, prefix: &str) -> Result<File, StoreError> {
        create_private_folder(&self.folder)?;
        let mut parts: Vec<_> =
            self.parts(prefix)?.into_iter().filter_map(|entry| Some((entry.metadata().ok()?, entry.path()))).collect();
        parts.sort_by_key(|(file, _)| std::cmp::Reverse(file.modified().ok()));
        let mut kept = 0;
        for (file, path) in parts {
            kept += file.len();
            let _ = (kept > PART_BYTES * PARTS as u64).then(|| fs::remove_file(path));
        }
        File::options()
            .append(true)
            .create_new(true)
            .open(self.folder.join(format!("{prefix}{}", random_hex(6))))
            .doing("write in", &self.folder)
    }

    /// Takes in what any process has added, and returns a test for membership.
    pub fn shelf(&mut self, shelf: Shelf<'_>) -> Result<impl Fn(u64) -> bool, StoreError> {
        let prefix = shelf.prefix();
        let parts = self.parts(&prefix)?;
        let is_on_shelf = move |name: &OsString| name.as_encoded_bytes().starts_with(prefix.as_bytes());
        self.read.retain(|name, _| !is_on_shelf(name) || parts.iter().any(|part| part.file_name() == *name));
        for part in parts {
            let (offset, set) = self.read.entry(part.file_name()).or_default();
            if part.metadata().is_ok_and(|file| file.len() > *offset) {
                let mut bytes = Vec::new();
                File::open(part.path())
                    .and_then(|mut file| file.seek(SeekFrom::Start(*offset)).and_then(|_| file.read_to_end(&mut bytes)))
                    .doing("read", &part.path())?;
                set.extend(bytes.as_chunks().0.iter().map(|print| u64::from_le_bytes(*print)));
                *offset += bytes.len() as u64 / 8 * 8;
            }
        }
        let sets: Vec<_> = self.read.iter().filter(|(name, _)| is_on_shelf(name)).map(|(_, (_, set))| set).collect();
        Ok(move |print| sets.iter().any(|set| set.contains(&print)))
    }

    fn parts(&self, prefix: &str) -> Result<Vec<fs::DirEntry>, StoreError> {
        let mut entries = entries(&self.folder).doing("read", &self.folder)?;
        entries.retain(|entry| entry.file_name().as_encoded_bytes().starts_with(prefix.as_bytes()));
        Ok(entries)
    }
}

/// A process that has one of the parts open goes on appending to it in its new place.
pub(crate) fn merge(state: &Path, from: &str, into: &str) -> Result<(), StoreError> {
    let (from, into) = (folder_of(state, from), folder_of(state, into));
    create_private_folder(&into)?;
    entries(&from)
        .and_then(|parts| parts.iter().try_for_each(|part| fs::rename(part.path(), into.join(part.file_name()))))
        .doing("move", &from)
}

pub(crate) fn remove(state: &Path, epoch: &str) {
    let _ = fs::remove_dir_all(folder_of(state, epoch));
}

fn folder_of(state: &Path, epoch: &str) -> PathBuf {
    state.join("prints").join(epoch)
}

fn entries(folder: &Path) -> io::Result<Vec<fs::DirEntry>> {
    match fs::read_dir(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
        entries => entries?.collect(),
    }
}

/// Fingerprints are keyed hashes already.
#[derive(Default)]
struct Unchanged(u64);

impl Hasher for Unchanged {
    fn finish(&self) -> u64 {
        self.0
    }

    fn write(&mut self, bytes: &[u8]) {
        self.0 = bytes.iter().fold(self.0, |hash, &byte| hash << 8 | u64::from(byte));
    }

    fn write_u64(&mut self, print: u64) {
        self.0 = print;
    }
}
