//! Keeps the secrets behind placeholders, and where each one stood. They live in memory and nowhere else.
//!
//! `results` puts secrets in, and the policy reads them through `lookups`. `disk` finds those that are only in files so
//! far, and `peers` those that another gateway has read.

mod deferred;
mod disk;
mod injected;
mod lookups;
mod peers;
mod table;

use std::cell::RefCell;
use std::collections::{HashMap, VecDeque};
use std::rc::Rc;
use std::sync::Arc;

use toolweir_inspect::secrets::{LONGEST_WORD, Scanner, TAG_DIGITS, has_shape, placeholder};
use toolweir_policy::decide::restore::{CleanedLines, WithheldSecret};
use toolweir_store::DigestKey;
use toolweir_wire::Digest;

use crate::engine::Engine;
pub use deferred::DeferredLookups;
pub use disk::{Excerpt, ServerFiles, is_folder};
pub use lookups::VaultLookups;
pub use peers::reveal;
use table::SecretTable;

/// How many of a server's latest secrets are searched for by their values.
const MOST_KNOWN_VALUES: usize = 512;

/// How many places with removed characters are remembered for a server, and roughly how many lines of each.
const MOST_CLEANED: usize = 4096;

/// What has been kept from one caller.
#[derive(Default)]
pub struct Vault {
    secrets: Arc<SecretTable>,
    servers: RefCell<HashMap<String, ServerMemory>>,
    injected: injected::InjectedTokens,
}

/// What one server has shown or been given.
#[derive(Default)]
struct ServerMemory {
    /// The values of its latest secrets, the oldest first.
    values: VecDeque<String>,
    /// A scanner that knows them, with the configured secrets that it was built on.
    scanner: Option<(Arc<Scanner>, Rc<Vec<String>>)>,
    cleaned: VecDeque<Rc<CleanedLines>>,
}

impl Vault {
    /// Returns a scanner that knows the configured secrets, and those that this server has shown or been given.
    /// Otherwise a model could have one written back where nothing marks it as a secret, and read it from there.
    pub fn scanner(&self, engine: &Engine, server: &str) -> Arc<Scanner> {
        let configured = engine.configured_secrets();
        self.with_memory(server, |known| {
            let current = known.scanner.take().filter(|(_, built_on)| Rc::ptr_eq(built_on, &configured));
            let build = || Scanner::new(configured.iter().map(String::as_str), known.values.iter().map(String::as_str));
            let scanner = current.map_or_else(|| build().into(), |(scanner, _)| scanner);
            known.scanner = Some((scanner.clone(), configured));
            scanner
        })
    }

    /// Keeps a secret and returns its placeholder, which is the same in every gateway of this user's.
    pub fn put(&self, engine: &Engine, key: DigestKey, secret: WithheldSecret) -> String {
        let tag = key.digest(&[b"secret", secret.spelling.as_bytes()]).short(TAG_DIGITS);
        self.remember_value(&secret.server, &secret.quoting.decode(&secret.spelling));
        let is_injected = self.injected.include(engine, &secret);
        self.secrets.put(placeholder(&tag), Arc::new(WithheldSecret { is_injected, ..secret }));
        placeholder(&tag)
    }

    /// Makes room for a result's secrets, and lets the user and the other gateways of this `context` ask for them.
    /// This must come before the first of them is put in.
    pub fn open(&self, engine: &Engine, context: String) {
        self.secrets.begin_result(context);
        peers::offer(&engine.places.state, &self.secrets);
    }

    /// Remembers which placeholder stood in which line of which file.
    pub fn note_sightings(&self, sightings: Vec<Digest>) {
        self.secrets.note_sightings(sightings);
    }

    /// Remembers the lines from which invisible characters were removed.
    pub fn note_cleaned(&self, server: &str, cleaned: CleanedLines) {
        self.with_memory(server, |known| {
            let position = known.cleaned.iter().position(|earlier| earlier.place == cleaned.place);
            let mut merged = position.and_then(|position| known.cleaned.remove(position)).map(Rc::unwrap_or_clone);
            if let Some(earlier) = merged.as_mut().filter(|earlier| earlier.lines.len() < MOST_CLEANED) {
                earlier.lines.extend(&cleaned.lines);
            }
            known.cleaned.push_back(merged.unwrap_or(cleaned).into());
            known.cleaned.drain(..known.cleaned.len().saturating_sub(MOST_CLEANED));
        });
    }

    /// Has `value` withheld from now on, wherever it stands in this server's results.
    pub fn remember_value(&self, server: &str, value: &str) {
        self.with_memory(server, |known| {
            // Those with a shape of their own, which may come in floods, leave room for the others.
            let has_room = || known.values.len() < MOST_KNOWN_VALUES / 2 || !has_shape(value);
            if value.len() <= LONGEST_WORD && !known.values.iter().any(|other| other == value) && has_room() {
                known.values.push_back(value.into());
                known.values.drain(..known.values.len().saturating_sub(MOST_KNOWN_VALUES));
                known.scanner = None;
            }
        });
    }

    fn with_memory<T>(&self, server: &str, work: impl FnOnce(&mut ServerMemory) -> T) -> T {
        let mut servers = self.servers.borrow_mut();
        work(match servers.get_mut(server) {
            Some(known) => known,
            None => servers.entry(server.into()).or_default(),
        })
    }
}
