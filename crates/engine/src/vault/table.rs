//! Keeps one caller's secrets by their placeholders, in bounded memory. The thread that answers other processes reads
//! them too.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use toolweir_policy::decide::restore::WithheldSecret;
use toolweir_wire::Digest;

/// Past this, a new generation starts and the one before last is forgotten. Whatever is read or used again moves to
/// the new one, and a result is never split, so reading a file again always makes it writable.
const GENERATION_BYTES: usize = 16 << 20;

/// Roughly what an entry takes beside its secret.
const ENTRY_BYTES: usize = 256;

#[derive(Default)]
pub struct SecretTable(Mutex<TableContents>);

#[derive(Default)]
struct TableContents {
    context: String,
    /// The newer is first.
    generations: [SecretGeneration; 2],
}

#[derive(Default)]
struct SecretGeneration {
    secrets: HashMap<String, Arc<WithheldSecret>>,
    sightings: HashSet<[u8; 32]>,
    bytes: usize,
}

impl SecretTable {
    /// Starts a new generation if the present one is full.
    pub fn begin_result(&self, context: String) {
        let mut contents = self.lock();
        contents.context = context;
        if contents.generations[0].bytes > GENERATION_BYTES {
            contents.generations[1] = std::mem::take(&mut contents.generations[0]);
        }
    }

    /// Adds or renews a secret. One that turns up outside any file, as in an error, keeps the file that it is known from.
    pub fn put(&self, placeholder: String, secret: Arc<WithheldSecret>) {
        let secret =
            self.get(&placeholder).filter(|known| known.file.is_some() && secret.file.is_none()).unwrap_or(secret);
        let (newer, bytes) = (&mut self.lock().generations[0], secret.spelling.len() + ENTRY_BYTES);
        if newer.secrets.insert(placeholder, secret).is_none() {
            newer.bytes += bytes;
        }
    }

    pub fn get(&self, placeholder: &str) -> Option<Arc<WithheldSecret>> {
        self.lock().generations.iter().find_map(|generation| generation.secrets.get(placeholder)).cloned()
    }

    pub fn matching(&self, test: impl Fn(&WithheldSecret) -> bool) -> Vec<Arc<WithheldSecret>> {
        let contents = self.lock();
        contents
            .generations
            .iter()
            .flat_map(|generation| generation.secrets.values())
            .filter(|secret| test(secret))
            .cloned()
            .collect()
    }

    pub fn note_sightings(&self, sightings: Vec<Digest>) {
        let newer = &mut self.lock().generations[0];
        for sighting in sightings {
            newer.bytes += usize::from(newer.sightings.insert(sighting.0)) * size_of::<Digest>();
        }
    }

    pub fn has_seen(&self, sighting: Digest) -> bool {
        self.lock().generations.iter().any(|generation| generation.sightings.contains(&sighting.0))
    }

    pub fn belongs_to(&self, context: &str) -> bool {
        self.lock().context == context
    }

    fn lock(&self) -> MutexGuard<'_, TableContents> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
