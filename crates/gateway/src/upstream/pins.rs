//! Keeps a running server compared with its pins.

use std::rc::Rc;
use std::time::Duration;

use tokio::task::spawn_local;
use toolweir_policy::pins::changes::{Change, changes};

use super::Upstream;

/// Gathers a burst of announcements into one listing.
const RECHECK_DELAY: Duration = Duration::from_millis(50);

impl Upstream {
    pub fn mark_stale(&self) {
        self.is_stale.set(true);
    }

    /// Has a running server listed again soon, and holds its calls until then.
    pub fn recheck(self: &Rc<Self>) {
        self.mark_stale();
        if self.connected().is_some() && !self.is_recheck_due.replace(true) {
            let upstream = self.clone();
            spawn_local(async move {
                tokio::time::sleep(RECHECK_DELAY).await;
                upstream.is_recheck_due.set(false);
                if upstream.is_stale.get() {
                    upstream.attempt(None);
                }
            });
        }
    }

    /// New pins may come from a later list than ours, and comparing them with that would report changes that are none.
    pub fn follow_pins(self: &Rc<Self>) {
        if self.server.settings.danger_unpinned { self.compare_with_pins() } else { self.recheck() }
    }

    /// Tells the user of each difference. The calls themselves are held by the policy.
    pub(super) fn compare_with_pins(&self) {
        let (Some(client), Some((_, offer))) =
            (self.client.upgrade(), self.connected().filter(|_| self.attempt.borrow().is_none()))
        else {
            return;
        };
        let engine = &client.engine;
        let Some(server) = engine.catalog().servers.get(&self.server.name).cloned() else { return };
        let changes = changes(&server.pins, &offer);
        if server.settings.danger_unpinned {
            if changes
                .iter()
                .any(|change| matches!(change, Change::New(..) | Change::Changed(..) | Change::Removed(..)))
            {
                engine.adopt(&server.name, &offer);
            }
            return;
        }
        for change in changes.iter().filter(|change| !change.is_tolerated(&server.settings)).take(50) {
            let Some((item, reason)) = change.notice(&server.pins) else { continue };
            engine.request_review(&server.name, item, &reason);
        }
    }
}
