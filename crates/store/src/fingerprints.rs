//! A context's fingerprints: short keyed hashes of the private text that its model has read, and of the web addresses
//! that the model was shown. They let Toolweir recognise either in a later call without keeping it.
//!
//! There are too many for the database, so they are appended to files `prints/EPOCH/1-SET-PART`, where 1 is the
//! format's version, as little-endian 64-bit numbers. Only a gateway that has to check a call reads them.
//!
//! A hook is a process that adds to a set once. So that a long context does not become thousands of files, a process
//! first appends to the shared part, which the link `shared-1-SET-` names. Only a busy one starts a part of its own.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::fs::{self, File};
use std::hash::{BuildHasherDefault, Hasher};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use toolweir_wire::Digest;

use crate::error::{AtPath, StoreError};
use crate::files::{create_private_folder, random_hex, run_blocking};

/// A set keeps this many parts of this size, and forgets older ones. That covers about 24 MB of text.
const PART_BYTES: u64 = 2 << 20;
const PARTS: usize = 4;

/// How many times a process adds to a set's shared part before it starts its own, which takes fewer system calls.
const SHARED_WRITES: u32 = 64;

/// After this long without a write, other processes may have filled the set and deleted a process's own part.
const IDLE: Duration = Duration::from_millis(100);

/// The most fingerprints that [`Fingerprints::try_lookup`] reads, or moves to a larger table, on its caller's thread.
const QUICK_LOAD: u64 = 32 << 10;

/// Which fingerprints: those of one server's private text, or the given addresses.
#[derive(Debug, Clone, Copy)]
pub enum FingerprintSet<'a> {
    Private(&'a str),
    Addresses,
}

impl FingerprintSet<'_> {
    fn prefix(self) -> String {
        match self {
            Self::Private(server) => format!("1-{}-", Digest::of(&[server.as_bytes()]).short(16)),
            Self::Addresses => "1-addresses-".into(),
        }
    }
}

/// One process's handle on one context's fingerprints.
pub struct Fingerprints {
    folder: PathBuf,
    /// These three go by each set's prefix.
    writers: RefCell<HashMap<String, SetWriter>>,
    loaded: RefCell<HashMap<String, Arc<LoadedSet>>>,
    behind: RefCell<HashSet<String>>,
    /// Held during `catch_up`, so that calls that need the same set do not each read it.
    loading_turn: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct SetWriter {
    shared_writes: u32,
    own: Option<OwnPart>,
}

/// One of a set's files.
type Part = (fs::DirEntry, fs::Metadata);

struct OwnPart {
    file: File,
    size: u64,
    written: Instant,
}

/// All of a set's parts in one set, so that a lookup costs the same however many there are.
#[derive(Default, Clone)]
struct LoadedSet {
    /// By file name: how many bytes are in the set.
    offsets: HashMap<OsString, u64>,
    set: HashSet<u64, BuildHasherDefault<Unchanged>>,
}

impl Fingerprints {
    pub fn new(state: &Path, epoch: &str) -> Self {
        Self {
            folder: folder_of(state, epoch),
            writers: RefCell::default(),
            loaded: RefCell::default(),
            behind: RefCell::default(),
            loading_turn: tokio::sync::Mutex::default(),
        }
    }

    /// Appends to a file. It takes no lock, and does not wait for the disk.
    pub fn add(&self, set: FingerprintSet<'_>, fingerprints: &[u64]) -> Result<(), StoreError> {
        let (prefix, folder, mut writers) = (set.prefix(), &self.folder, self.writers.borrow_mut());
        let writer = writers.entry(prefix.clone()).or_default();
        for chunk in fingerprints.chunks(PART_BYTES as usize / 8) {
            let bytes: Vec<_> = chunk.iter().map(|fingerprint| fingerprint.to_le_bytes()).collect();
            writer.append(folder, &prefix, bytes.as_flattened()).at_path("write in", folder)?;
        }
        Ok(())
    }

    /// Reads what any process has added, and returns a test for membership.
    ///
    /// It returns `None` if there is so much to read that other calls would be held up. Call
    /// [`catch_up`](Self::catch_up) then, and try again.
    pub fn try_lookup(&self, set: FingerprintSet<'_>) -> Result<Option<impl Fn(u64) -> bool + use<>>, StoreError> {
        let prefix = set.prefix();
        let parts = parts(&self.folder, &prefix).at_path("read", &self.folder)?;
        let mut sets = self.loaded.borrow_mut();
        let loaded = sets.entry(prefix.clone()).or_default();
        if loaded.cost_of_reading(&parts) > QUICK_LOAD {
            self.behind.borrow_mut().insert(prefix);
            return Ok(None);
        }
        Arc::make_mut(loaded).read_new(&parts).at_path("read", &self.folder)?;
        let loaded = loaded.clone();
        Ok(Some(move |fingerprint| loaded.set.contains(&fingerprint)))
    }

    /// Reads, on another thread, the sets that `try_lookup` gave up on. Returns whether there were any.
    pub async fn catch_up(&self) -> Result<bool, StoreError> {
        if self.behind.borrow().is_empty() {
            return Ok(false);
        }
        let _turn = self.loading_turn.lock().await;
        for prefix in self.behind.take() {
            let mut loaded = self.loaded.borrow_mut().remove(&prefix).unwrap_or_default();
            let folder = self.folder.clone();
            let read = move || {
                Arc::make_mut(&mut loaded).read_new(&parts(&folder, &prefix)?)?;
                Ok((prefix, loaded))
            };
            let (prefix, loaded) = run_blocking(read).await.at_path("read", &self.folder)?;
            self.loaded.borrow_mut().insert(prefix, loaded);
        }
        Ok(true)
    }
}

impl SetWriter {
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

impl LoadedSet {
    /// How many fingerprints `read_new` would have to put in the table.
    fn cost_of_reading(&self, parts: &[Part]) -> u64 {
        let all = parts.iter().map(|(_, file)| file.len() / 8).sum::<u64>();
        let new = all.saturating_sub(self.offsets.values().sum::<u64>() / 8);
        let must_grow = new > (self.set.capacity() - self.set.len()) as u64;
        if must_grow || self.has_deleted_part(parts) { all } else { new }
    }

    fn has_deleted_part(&self, parts: &[Part]) -> bool {
        parts.iter().filter(|(entry, _)| self.offsets.contains_key(&entry.file_name())).count() < self.offsets.len()
    }

    fn read_new(&mut self, parts: &[Part]) -> io::Result<()> {
        if self.has_deleted_part(parts) {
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

fn parts(folder: &Path, prefix: &str) -> io::Result<Vec<Part>> {
    let of_set = entries(folder)?
        .into_iter()
        .filter(|entry| entry.file_name().as_encoded_bytes().starts_with(prefix.as_bytes()));
    Ok(of_set.filter_map(|entry| entry.metadata().ok().map(|file| (entry, file))).collect())
}

/// Moves one context's fingerprints to another.
///
/// A process that has one of the parts open goes on appending to it in its new place.
pub fn merge_epochs(state: &Path, from: &str, into: &str) -> Result<(), StoreError> {
    let (from, into) = (folder_of(state, from), folder_of(state, into));
    create_private_folder(&into)?;
    entries(&from)
        .and_then(|parts| parts.iter().try_for_each(|part| fs::rename(part.path(), into.join(part.file_name()))))
        .at_path("move", &from)
}

/// Deletes a context's fingerprints. Files that cannot be deleted only take up room.
pub fn remove_epoch(state: &Path, epoch: &str) {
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

/// Uses a fingerprint as its own hash, since it is a keyed hash already.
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
