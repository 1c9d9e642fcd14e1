//! Answers the policy's questions about what was withheld.

use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

use toolweir_policy::decide::restore::{Cleaned, Held, Marked, Place, Withheld, is_under};
use toolweir_policy::servers::catalog::Server;
use toolweir_wire::Digest;

use super::{Vault, disk, peers};
use crate::engine::Engine;

/// For a call to `server`.
pub struct VaultLookups<'a> {
    pub engine: &'a Engine,
    pub vault: &'a Vault,
    /// The name of the caller's context.
    pub context: &'a str,
    pub server: &'a str,
}

impl VaultLookups<'_> {
    fn settings(&self) -> Option<Rc<Server>> {
        self.engine.catalog().servers.get(self.server).cloned()
    }

    /// The config may have made a token of it since it was read.
    fn as_of_now(&self, held: Arc<Held>) -> Arc<Held> {
        match self.vault.injected.include(self.engine, &held) {
            is_injected if is_injected == held.is_injected => held,
            is_injected => Arc::new(Held { is_injected, ..Arc::unwrap_or_clone(held) }),
        }
    }
}

impl Withheld for VaultLookups<'_> {
    fn behind(&self, placeholder: &str) -> Option<Arc<Held>> {
        let Self { engine, vault, .. } = self;
        // A client may run one gateway for each server.
        let elsewhere = || peers::ask(&engine.places.state, Some(self.context), placeholder).map(Arc::new);
        let held = self.as_of_now(vault.shelf.get(placeholder).or_else(elsewhere)?);
        vault.shelf.put(placeholder.into(), held.clone());
        vault.search_for(self.server, &held.quoting.decode(&held.spelling));
        Some(held)
    }

    fn has_seen(&self, sighting: Digest) -> bool {
        self.vault.shelf.has_seen(sighting)
    }

    fn secrets_under(&self, path: &Path) -> Vec<Arc<Held>> {
        let (Self { engine, vault, .. }, Some(server)) = (self, self.settings()) else { return Vec::new() };
        let found = disk::secrets_under(&server, &vault.scanner(engine, self.server), path);
        // The server may see files that this process cannot, as in a container.
        let is_other = |file: &Path| {
            is_under(file, path)
                && !found.iter().any(|held| held.file.as_deref().is_some_and(|own| is_under(own, file)))
        };
        let read = vault.shelf.matching(|held| held.file.as_deref().is_some_and(is_other));
        found.into_iter().chain(read).map(|held| self.as_of_now(held)).collect()
    }

    fn files_with_secrets(&self, path: &Path) -> Vec<Marked> {
        let (Self { engine, vault, .. }, Some(server)) = (self, self.settings()) else { return Vec::new() };
        let mut files = disk::files_with_secrets(&server, &vault.scanner(engine, self.server), path);
        for (_, held) in files.iter_mut().flat_map(|file| &mut file.secrets).take(super::SEARCHED) {
            // An edit answers with a diff, which may show a secret without the line that marks it as one.
            vault.search_for(self.server, &held.spelling);
            *held = self.as_of_now(held.clone());
        }
        files
    }

    fn has_cleaned(&self) -> bool {
        self.vault.servers.borrow().values().any(|known| !known.cleaned.is_empty())
    }

    fn cleaned_at(&self, place: &Place) -> Vec<Rc<Cleaned>> {
        let servers = self.vault.servers.borrow();
        // Servers share files, but not records.
        let known = servers.iter().filter(|(server, _)| *server == self.server || place.path().is_some());
        let cleaned: Vec<_> = known
            .flat_map(|(_, known)| &known.cleaned)
            .filter(|cleaned| cleaned.place.is_changed_by(place))
            .cloned()
            .collect();
        let is_mended =
            || place.path().zip(self.settings()).is_some_and(|(path, server)| disk::is_clean(&server, path));
        if cleaned.is_empty() || is_mended() { Vec::new() } else { cleaned }
    }
}
