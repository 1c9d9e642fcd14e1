//! Which of the client's folders a server has, and which it may hear of.

use std::path::PathBuf;

use toolweir_policy::Paths;
use toolweir_policy::decide::disclosure;
use toolweir_wire::Capability;

use super::Upstream;

impl Upstream {
    /// A sandbox's folders are fixed at its start, so other roots mean a new start.
    pub fn set_roots(&self, roots: Vec<PathBuf>) {
        self.needs_roots.set(false);
        if *self.roots.borrow() != roots
            && let Some((link, _)) = self.connected()
        {
            link.retire();
        }
        self.roots.replace(roots);
    }

    /// Returns `None` while the client has yet to name them.
    pub fn roots(&self) -> Option<Vec<PathBuf>> {
        (!self.needs_roots.get()).then(|| self.roots.borrow().clone())
    }

    pub fn roots_changed(&self) {
        if self.server.settings.sandbox.has_roots() {
            return self.needs_roots.set(true);
        }
        if let Some((link, offer)) = self.connected()
            && offer.client.has(Capability::Roots)
            && !link.revision().is_modern()
            && disclosure::may_see_roots(&self.server.settings)
        {
            link.notify("notifications/roots/list_changed", "");
        }
    }

    /// Whether the server may hear of the client's folder at `uri`.
    pub fn may_see_root(&self, uri: &str) -> bool {
        let (settings, paths) = (&self.server.settings, &self.owner.caller.engine.paths);
        let granted = settings.sandbox.paths().filter_map(|grant| paths.real(&toolweir_paths::expand(grant).ok()?));
        let grants: Vec<_> = granted.chain(self.roots.borrow().clone()).collect();
        disclosure::may_see_root(settings, folder_at(uri, paths).as_deref(), &grants)
    }
}

/// The real path of a `file:` address.
pub fn folder_at(uri: &str, paths: &Paths) -> Option<PathBuf> {
    paths.real(url::Url::parse(uri).ok()?.to_file_path().ok()?.to_str()?)
}
