//! The secrets behind placeholders, and where each one stood. They live in memory and nowhere else.

mod disk;
mod injected;
mod lookups;
mod peers;
mod shelf;

use std::cell::RefCell;
use std::collections::{HashMap, VecDeque};
use std::rc::Rc;
use std::sync::Arc;

use toolweir_inspect::secrets::{LONGEST_WORD, Scanner, TAG_DIGITS, has_shape, placeholder};
use toolweir_policy::decide::restore::{Cleaned, Held};
use toolweir_store::DigestKey;
use toolweir_wire::Digest;

use crate::engine::Engine;
pub use disk::{is_folder, secrets_in_part};
pub use lookups::VaultLookups;
pub use peers::reveal;
use shelf::Shelf;

/// How many of a server's latest secrets are searched for by their values.
const SEARCHED: usize = 512;

/// How many places with removed characters are remembered for a server, and roughly how many lines of each.
const CLEANED: usize = 4096;

#[derive(Default)]
pub struct Vault {
    shelf: Arc<Shelf>,
    servers: RefCell<HashMap<String, Known>>,
    injected: injected::Tokens,
}

#[derive(Default)]
struct Known {
    /// The oldest is first.
    values: VecDeque<String>,
    /// With the configured secrets that it was built on.
    scanner: Option<(Arc<Scanner>, Rc<Vec<String>>)>,
    cleaned: VecDeque<Rc<Cleaned>>,
}

impl Vault {
    /// It knows the configured secrets, and those that this server has shown or been given. Otherwise a model could
    /// have one written back where nothing marks it as a secret, and read it from there.
    pub fn scanner(&self, engine: &Engine, server: &str) -> Arc<Scanner> {
        let configured = engine.configured_secrets();
        self.with_known(server, |known| {
            let current = known.scanner.take().filter(|(_, built_on)| Rc::ptr_eq(built_on, &configured));
            let build = || Scanner::new(configured.iter().map(String::as_str), known.values.iter().map(String::as_str));
            let scanner = current.map_or_else(|| build().into(), |(scanner, _)| scanner);
            known.scanner = Some((scanner.clone(), configured));
            scanner
        })
    }

    /// Returns its placeholder. The same secret always gets the same one, in every gateway of this user's.
    pub fn put(&self, engine: &Engine, key: DigestKey, held: Held) -> String {
        let tag = key.digest(&[b"secret", held.spelling.as_bytes()]).short(TAG_DIGITS);
        self.search_for(&held.server, &held.quoting.decode(&held.spelling));
        let is_injected = self.injected.include(engine, &held);
        self.shelf.put(placeholder(&tag), Arc::new(Held { is_injected, ..held }));
        placeholder(&tag)
    }

    /// Before a result's first secret is put in. It makes room, and lets the user and the other gateways of the
    /// context of this name ask for the secrets.
    pub fn open(&self, engine: &Engine, context: String) {
        self.shelf.begin_result(context);
        peers::offer(&engine.places.state, &self.shelf);
    }

    pub fn note_sightings(&self, sightings: Vec<Digest>) {
        self.shelf.note(sightings);
    }

    pub fn note_cleaned(&self, server: &str, cleaned: Cleaned) {
        self.with_known(server, |known| {
            let position = known.cleaned.iter().position(|earlier| earlier.place == cleaned.place);
            let mut merged = position.and_then(|position| known.cleaned.remove(position)).map(Rc::unwrap_or_clone);
            merged
                .iter_mut()
                .filter(|earlier| earlier.lines.len() < CLEANED)
                .for_each(|earlier| earlier.lines.extend(&cleaned.lines));
            known.cleaned.push_back(merged.unwrap_or(cleaned).into());
            known.cleaned.drain(..known.cleaned.len().saturating_sub(CLEANED));
        });
    }

    /// From now on, `value` is withheld wherever it stands in this server's results.
    pub fn search_for(&self, server: &str, value: &str) {
        self.with_known(server, |known| {
            // Those with a shape of their own, which may come in floods, leave room for the others.
            let has_room = || known.values.len() < SEARCHED / 2 || !has_shape(value);
            if value.len() <= LONGEST_WORD && !known.values.iter().any(|other| other == value) && has_room() {
                known.values.push_back(value.into());
                known.values.drain(..known.values.len().saturating_sub(SEARCHED));
                known.scanner = None;
            }
        });
    }

    fn with_known<T>(&self, server: &str, work: impl FnOnce(&mut Known) -> T) -> T {
        let mut servers = self.servers.borrow_mut();
        work(match servers.get_mut(server) {
            Some(known) => known,
            None => servers.entry(server.into()).or_default(),
        })
    }
}
