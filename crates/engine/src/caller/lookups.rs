//! Answers what the policy looks up while it judges a call.

use std::borrow::Cow;
use std::path::PathBuf;

use toolweir_inspect::secrets::{SIGNED_LINK, is_one_address};
use toolweir_policy::decide::context::Lookups;
use toolweir_policy::decide::provenance::{compared_text, quotable_sources};
use toolweir_policy::decide::restore::Withheld;
use toolweir_policy::{Refusal, RefusalCode};
use toolweir_store::fingerprints::FingerprintSet;

use super::{Caller, Snapshot};
use crate::engine::unavailable;
use crate::vault::{DeferredLookups, VaultLookups};

pub struct ServerLookups<'a> {
    snapshot: &'a Snapshot,
    withheld: VaultLookups<'a>,
}

impl<'a> ServerLookups<'a> {
    /// For a call to `server`.
    pub(crate) fn new(
        caller: &'a Caller,
        snapshot: &'a Snapshot,
        server: &'a str,
        deferred: &'a DeferredLookups,
    ) -> Self {
        let (engine, vault, context) = (&*caller.engine, &caller.vault, &snapshot.context.name);
        Self { snapshot, withheld: VaultLookups { engine, vault, context, server, deferred } }
    }

    /// Loads what the policy asked for and could not be given at once. If there was any, its verdict does not count.
    /// `roots` gives the client's folders, if they are known.
    pub(crate) async fn load_missing(&self, roots: impl FnOnce() -> Option<Vec<PathBuf>>) -> Result<bool, Refusal> {
        Ok(self.withheld.run_deferred(roots).await
            || self.snapshot.fingerprints.stored.catch_up().await.map_err(unavailable)?)
    }

    fn set(&self, set: FingerprintSet<'_>) -> Result<impl Fn(u64) -> bool, Refusal> {
        let lookup = self.snapshot.fingerprints.stored.try_lookup(set).map_err(unavailable)?;
        lookup.ok_or_else(|| Refusal::new(RefusalCode::Unsettled, "what the model has read is still being loaded"))
    }
}

impl Lookups for ServerLookups<'_> {
    fn is_given(&self, address: &str) -> Result<bool, Refusal> {
        Ok(self.set(FingerprintSet::Addresses)?(self.snapshot.fingerprints.of_address(address)))
    }

    fn quoted_in(&self, texts: &[Cow<'_, str>]) -> Result<Vec<String>, Refusal> {
        let (server, fingerprinter) = (self.withheld.server, self.snapshot.fingerprints.fingerprinter);
        let mut quoted = Vec::new();
        for source in quotable_sources(&self.snapshot.context, server) {
            let is_remembered = self.set(FingerprintSet::Private(source))?;
            if texts.iter().any(|text| fingerprinter.quotes(compared_text(text, source, server), &is_remembered)) {
                quoted.push(source.clone());
            }
        }
        Ok(quoted)
    }

    fn secret_in(&self, name: &str, text: &str) -> Option<&'static str> {
        let VaultLookups { engine, vault, server, .. } = self.withheld;
        let found = vault.scanner(engine, server).find_under(name, text);
        found.into_iter().map(|secret| secret.kind).find(|kind| *kind != SIGNED_LINK || !is_one_address(text))
    }

    fn withheld(&self) -> &dyn Withheld {
        &self.withheld
    }
}
