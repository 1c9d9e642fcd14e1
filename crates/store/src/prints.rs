//! A context's fingerprints of private text and of given addresses.
//!
//! There are too many for the database, so they are appended to files `prints/EPOCH/1-SHELF-PART`, where 1 is the
//! format's version, as little-endian 64-bit numbers. Only a gateway that has to check a call reads them.
//!
//! A hook is a process that adds to a shelf once. So that a long context does not become thousands of files, a process
//! first appends to the shared part, which the link `shared-1-SHELF-` names. Only a busy one starts a part of its own.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::fs::{self, File};
use std::hash::{BuildHasherDefault, Hasher};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use toolweir_wire::Digest;

use crate::error::Doing;
use crate::files::create_private_folder;
use crate::{StoreError, random_hex};

/// A shelf keeps this many parts of this size, and forgets older ones: about 24 MB of text.
const PART_BYTES: u64 = 2 << 20;
const PARTS: usize = 4;

/// How many times a process adds to a shelf's shared part before it starts its own, which takes fewer system calls.
const SHARED_WRITES: u32 = 64;

/// After this long without a write, other processes may have filled the shelf and deleted a process's own part.
const IDLE: Duration = Duration::from_millis(100);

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
    /// By each shelf's prefix.
    writers: HashMap<String, Writer>,
    readers: HashMap<String, Reader>,
}

#[derive(Default)]
struct Writer {
    shared_writes: u32,
    own: Option<OwnPart>,
}

struct OwnPart {
    file: File,
    size: u64,
    written: Instant,
}

/// All of a shelf's parts in one set, so that a lookup costs the same however many there are.
#[derive(Default)]
struct Reader {
    /// By file name: how many bytes are in the set.
    offsets: HashMap<OsString, u64>,
    set: HashSet<u64, BuildHasherDefault<Unchanged>>,
}

impl Prints {
    pub fn new(state: &Path, epoch: &str) -> Self {
        Self { folder: folder_of(state, epoch), writers: HashMap::new(), readers: HashMap::new() }
    }

    pub fn add(&mut self, shelf: Shelf<'_>, prints: &[u64]) -> Result<(), StoreError> {
        let (prefix, folder) = (shelf.prefix(), &self.folder);
        let writer = self.writers.entry(prefix.clone()).or_default();
        for chunk in prints.chunks(PART_BYTES as usize / 8) {
            let bytes: Vec<_> = chunk.iter().map(|print| print.to_le_bytes()).collect();
            writer.append(folder, &prefix, bytes.as_flattened()).doing("write in", folder)?;
        }
        Ok(())
    }

    /// Takes in what any process has added, and returns a test for membership.
    pub fn shelf(&mut self, shelf: Shelf<'_>) -> Result<impl Fn(u64) -> bool, StoreError> {
        let prefix = shelf.prefix();
        let parts = parts(&self.folder, &prefix).doing("read", &self.folder)?;
        let reader = self.readers.entry(prefix).or_default();
        reader.catch_up(&parts).doing("read", &self.folder)?;
        let set = &reader.set;
        Ok(move |print| set.contains(&print))
    }
}

impl Writer {
    fn append(&mut self, folder: &Path, prefix: &str, bytes: &[u8]) -> io::Result<()> {
        if self.shared_writes < SHARED_WRITES {
            self.shared_writes += 1;
            return append_shared(folder, prefix, bytes);
        }
        let is_usable = |part: &OwnPart| {
            part.size < PART_BYTES
                && (part.written.elapsed() < IDLE || part.file.metadata().is_ok_and(|file| file.nlink() > 0))
        };
        let (mut file, size) = match self.own.take().filter(is_usable) {
            Some(part) => (part.file, part.size),
            None => (start_part(folder, prefix)?.1, 0),
        };
        // A part whose write failed may end in half a number, and is not added to again.
        file.write_all(bytes)?;
        self.own = Some(OwnPart { file, size: size + bytes.len() as u64, written: Instant::now() });
        Ok(())
    }
}

/// Takes no lock: the kernel keeps each write to a file in append mode in one piece.
fn append_shared(folder: &Path, prefix: &str, bytes: &[u8]) -> io::Result<()> {
    let link = folder.join(format!("shared-{prefix}"));
    if let Ok(mut file) = File::options().append(true).open(&link)
        && file.metadata()?.len() < PART_BYTES
        && file.write(bytes)? == bytes.len()
        // After another process's write was cut short, ours would not be read as the same numbers.
        && file.stream_position()? % 8 == 0
    {
        return Ok(());
    }
    let (name, mut file) = start_part(folder, prefix)?;
    file.write_all(bytes)?;
    let draft = folder.join(format!("draft-{name}"));
    symlink(name, &draft)?;
    fs::rename(draft, link)
}

/// Makes room by deleting the oldest parts. Returns the new part with its name.
fn start_part(folder: &Path, prefix: &str) -> io::Result<(String, File)> {
    create_private_folder(folder).map_err(io::Error::other)?;
    let mut parts = parts(folder, prefix)?;
    parts.sort_by_key(|(_, file)| std::cmp::Reverse(file.modified().ok()));
    let mut kept = 0;
    for (entry, file) in parts {
        kept += file.len();
        if kept > PART_BYTES * PARTS as u64 {
            // Another process may have been quicker.
            let _ = fs::remove_file(entry.path());
        }
    }
    let name = format!("{prefix}{}", random_hex(6));
    let file = File::options().append(true).create_new(true).open(folder.join(&name))?;
    Ok((name, file))
}

impl Reader {
    fn catch_up(&mut self, parts: &[(fs::DirEntry, fs::Metadata)]) -> io::Result<()> {
        let remaining = parts.iter().filter(|(entry, _)| self.offsets.contains_key(&entry.file_name())).count();
        if remaining < self.offsets.len() {
            self.offsets.clear();
            self.set.clear();
        }
        for (entry, metadata) in parts {
            let offset = self.offsets.entry(entry.file_name()).or_default();
            if metadata.len() <= *offset {
                continue;
            }
            let mut file = match File::open(entry.path()) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                file => file?,
            };
            let mut bytes = Vec::new();
            file.seek(SeekFrom::Start(*offset))?;
            file.read_to_end(&mut bytes)?;
            self.set.extend(bytes.as_chunks().0.iter().map(|print| u64::from_le_bytes(*print)));
            *offset += bytes.len() as u64 / 8 * 8;
        }
        Ok(())
    }
}

fn parts(folder: &Path, prefix: &str) -> io::Result<Vec<(fs::DirEntry, fs::Metadata)>> {
    let on_shelf = entries(folder)?
        .into_iter()
        .filter(|entry| entry.file_name().as_encoded_bytes().starts_with(prefix.as_bytes()));
    Ok(on_shelf.filter_map(|entry| entry.metadata().ok().map(|file| (entry, file))).collect())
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
