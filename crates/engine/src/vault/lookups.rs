//! Answers the policy's questions about what was withheld.

use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

use toolweir_policy::decide::restore::{CleanedLines, FileSecrets, Place, SearchScope, Withheld, WithheldSecret};
use toolweir_policy::servers::catalog::Server;
use toolweir_wire::Digest;

use super::{DeferredLookups, Vault, disk};
use crate::engine::Engine;

/// The vault, as the policy sees it while it judges a call to `server`.
pub struct VaultLookups<'a> {
    pub engine: &'a Engine,
    pub vault: &'a Vault,
    /// The name of the caller's context.
    pub context: &'a str,
    pub server: &'a str,
    pub deferred: &'a DeferredLookups,
}

impl VaultLookups<'_> {
    pub(super) fn settings(&self) -> Option<Rc<Server>> {
        self.engine.catalog().servers.get(self.server).cloned()
    }

    /// Returns the secret with `is_injected` brought up to date, since the config may have changed after it was read.
    pub(super) fn with_current_injection(&self, secret: Arc<WithheldSecret>) -> Arc<WithheldSecret> {
        match self.vault.injected.include(self.engine, &secret) {
            is_injected if is_injected == secret.is_injected => secret,
            is_injected => Arc::new(WithheldSecret { is_injected, ..Arc::unwrap_or_clone(secret) }),
        }
    }
}

impl Withheld for VaultLookups<'_> {
    fn secret_behind(&self, placeholder: &str) -> Option<Arc<WithheldSecret>> {
        let vault = self.vault;
        let Some(secret) = vault.secrets.get(placeholder) else {
            // A client may run one gateway for each server.
            self.deferred.request_from_peers(placeholder);
            return None;
        };
        let secret = self.with_current_injection(secret);
        vault.secrets.put(placeholder.into(), secret.clone());
        vault.remember_value(self.server, &secret.quoting.decode(&secret.spelling));
        Some(secret)
    }

    fn has_seen(&self, sighting: Digest) -> bool {
        self.vault.secrets.has_seen(sighting)
    }

    fn search_files(&self, scope: SearchScope) -> Rc<FileSecrets> {
        self.deferred.get_or_request_search(scope)
    }

    fn hidden_text_in(&self, file: &Path) -> Option<Vec<String>> {
        disk::hidden_text_in(&*self.settings()?, file)
    }

    fn has_cleaned_lines(&self) -> bool {
        self.vault.servers.borrow().values().any(|known| !known.cleaned.is_empty())
    }

    fn cleaned_lines_at(&self, place: &Place) -> Vec<Rc<CleanedLines>> {
        let servers = self.vault.servers.borrow();
        // Servers share files, but not records.
        let known = servers.iter().filter(|(server, _)| *server == self.server || place.path().is_some());
        let cleaned = known.flat_map(|(_, known)| &known.cleaned);
        cleaned.filter(|cleaned| cleaned.place.is_changed_by(place)).cloned().collect()
    }
}
