//! Keeps a running server compared with its pins.

use std::rc::Rc;
use std::time::Duration;

use tokio::task::spawn_local;
use toolweir_policy::pins::changes::{Change, changes};
use toolweir_policy::pins::offer::Offer;
use toolweir_policy::servers::catalog::Server;

use super::Upstream;

/// How many changes of one listing get an entry in the queue. Review shows them all.
const MOST_NOTICES: usize = 50;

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
                    upstream.begin_attempt(None);
                }
            });
        }
    }

    /// New pins may come from a later list than ours, and comparing them with that would report changes that are none.
    pub fn follow_pins(self: &Rc<Self>) {
        if self.server.settings.danger_unpinned { self.adopt_offer() } else { self.recheck() }
    }

    /// Tells the user of each difference. The calls themselves are held by the policy.
    pub(super) async fn compare_with_pins(&self) {
        let Some((server, offer)) = self.pins_and_offer() else { return };
        if server.settings.danger_unpinned {
            return self.adopt_offer();
        }
        let changes = changes(&server.pins, &offer);
        for change in changes.iter().filter(|change| !change.is_tolerated(&server.settings)).take(MOST_NOTICES) {
            if let Some((item, reason)) = change.notice(&server.pins) {
                self.owner.caller.engine.request_review(&server.name, item, &reason).await;
            }
        }
    }

    /// Takes what a `danger_unpinned` server offers in place of its pins.
    fn adopt_offer(&self) {
        let is_of_an_item =
            |change: &Change| matches!(change, Change::New(..) | Change::Changed(..) | Change::Removed(..));
        if let Some((server, offer)) = self.pins_and_offer()
            && changes(&server.pins, &offer).iter().any(is_of_an_item)
        {
            self.owner.caller.engine.adopt_offer(&server.name, &offer);
        }
    }

    /// The server as it is configured now, and what it offers, unless it is being listed.
    fn pins_and_offer(&self) -> Option<(Rc<Server>, Rc<Offer>)> {
        let (_, offer) = self.connected().filter(|_| self.attempt.borrow().is_none())?;
        Some((self.owner.caller.engine.catalog().servers.get(&self.server.name)?.clone(), offer))
    }
}
