//! Which of the client's folders a server has, and which it may hear of.

use std::path::PathBuf;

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

    pub fn roots_changed(&self) {
        if self.server.settings.sandbox.has_roots() {
            return self.needs_roots.set(true);
        }
        if let Some((link, offer)) = self.connected()
            && offer.client.has(Capability::Roots)
            && !link.revision().is_modern()
            && self.may_see_roots()
        {
            link.notify("notifications/roots/list_changed", "");
        }
    }

    /// Whether any of the client's folders could be this server's business.
    pub fn may_see_roots(&self) -> bool {
        self.sees_every_root() || self.server.settings.sandbox.paths().next().is_some()
    }

    fn sees_every_root(&self) -> bool {
        self.server.settings.forward_roots || self.server.settings.sandbox.danger_unconfined
    }

    /// A root names a folder of the user's, and some servers take it as leave to use that folder.
    pub fn may_see_root(&self, uri: &str) -> bool {
        let (grants, Some(client)) = (&self.server.settings.sandbox, self.client.upgrade()) else { return false };
        let paths = &client.engine.paths;
        let granted = grants.paths().filter_map(|grant| paths.real(&toolweir_sandbox::expand(grant).ok()?));
        let is_granted =
            |root: PathBuf| granted.chain(self.roots.borrow().clone()).any(|grant| root.starts_with(grant));
        self.sees_every_root() || crate::session::ask::roots::folder_at(uri, paths).is_some_and(is_granted)
    }
}
