//! Remembers a context's private text and given addresses as keyed hashes, from which neither can be read back.

use std::cell::RefCell;
use std::collections::HashSet;
use std::path::Path;

use toolweir_inspect::fingerprints::Fingerprinter;
use toolweir_policy::Refusal;
use toolweir_store::DigestKey;
use toolweir_store::fingerprints::{FingerprintSet, Fingerprints};

use super::Caller;
use crate::engine::unavailable;

const RECENT_TEXTS: usize = 4096;

pub struct ContextFingerprints {
    pub stored: Fingerprints,
    pub fingerprinter: Fingerprinter,
    key: DigestKey,
    /// A hash of each text that was stored lately. Results often come twice, as from a repeated call.
    recent_texts: RefCell<HashSet<u64>>,
}

impl ContextFingerprints {
    pub fn new(state: &Path, epoch: &str, key: DigestKey) -> Self {
        let words = key.digest(&[b"runs"]).0;
        let fingerprinter =
            Fingerprinter(std::array::from_fn(|position| u64::from_le_bytes(words.as_chunks().0[position])));
        Self { stored: Fingerprints::new(state, epoch), fingerprinter, key, recent_texts: RefCell::default() }
    }

    pub fn add_private(&self, server: &str, fingerprints: &[u64]) -> Result<(), Refusal> {
        let seed = self.fingerprinter.0[0] ^ server.len() as u64;
        let whole = fingerprints.iter().fold(seed, |whole, fingerprint| whole.rotate_left(7) ^ fingerprint);
        let whole = server.bytes().fold(whole, |whole, byte| whole.rotate_left(8) ^ u64::from(byte));
        let mut recent = self.recent_texts.borrow_mut();
        if fingerprints.is_empty() || recent.contains(&whole) {
            return Ok(());
        }
        self.stored.add(FingerprintSet::Private(server), fingerprints).map_err(unavailable)?;
        if recent.len() >= RECENT_TEXTS || fingerprints.len() > RECENT_TEXTS * 16 {
            recent.clear();
        }
        recent.insert(whole);
        Ok(())
    }

    /// `addresses` are in their plain spelling.
    pub fn add_given<'a>(&self, addresses: impl IntoIterator<Item = &'a str>) -> Result<(), Refusal> {
        let fingerprints: Vec<_> = addresses.into_iter().map(|address| self.of_address(address)).collect();
        if fingerprints.is_empty() {
            return Ok(());
        }
        self.stored.add(FingerprintSet::Addresses, &fingerprints).map_err(unavailable)
    }

    pub fn of_address(&self, address: &str) -> u64 {
        u64::from_le_bytes(self.key.digest(&[address.as_bytes()]).0.as_chunks().0[0])
    }
}

impl Caller {
    /// Lets the model visit the addresses in a text that the user typed.
    pub async fn note_typed(&self, text: &str) -> Result<(), Refusal> {
        self.snapshot().await?.fingerprints.add_given(toolweir_inspect::addresses::find(text))
    }
}
