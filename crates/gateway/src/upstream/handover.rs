//! Replaces a running server without losing a write.
//!
//! A retired link takes no new call, and closes once its own are done. The next process starts only when the old one has
//! gone: many servers keep their store in memory and write it out whole, so two at once would undo each other's work.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use tokio::sync::{Mutex, OwnedMutexGuard};
use tokio::task::spawn_local;
use tokio::time::{sleep, timeout};
use toolweir_policy::class::Effect;
use toolweir_policy::{Refusal, RefusalCode};
use toolweir_store::Principal;

use super::Link;
use super::link::Phase;
use crate::limits;

const POLL: Duration = Duration::from_millis(20);

/// The client's calls that a link carries. One call may take several requests.
#[derive(Default)]
pub struct Calls {
    reads: Cell<usize>,
    writes: Cell<usize>,
    has_had_any: Cell<bool>,
    is_retired: Cell<bool>,
}

impl Calls {
    fn count_of(&self, effect: Effect) -> &Cell<usize> {
        if effect == Effect::Read { &self.reads } else { &self.writes }
    }

    pub fn has_had_any(&self) -> bool {
        self.has_had_any.get()
    }

    pub fn is_retired(&self) -> bool {
        self.is_retired.get()
    }

    /// A read that is cut off is sent again, so it is not waited for as long as a write.
    fn are_worth_waiting_for(&self, waited: Duration) -> bool {
        (self.writes.get() > 0 && waited < limits::RETIRED_WRITE)
            || (self.reads.get() > 0 && waited < limits::RETIRED_READ)
    }
}

/// Keeps a retired link open for one call, until this is dropped.
pub struct Reservation(Rc<Link>, Effect);

impl Drop for Reservation {
    fn drop(&mut self) {
        self.0.calls.count_of(self.1).update(|count| count - 1);
    }
}

impl Link {
    pub fn reserve(self: &Rc<Self>, effect: Effect) -> Reservation {
        self.calls.has_had_any.set(true);
        self.calls.count_of(effect).update(|count| count + 1);
        Reservation(self.clone(), effect)
    }

    pub(super) fn retire(self: &Rc<Self>) {
        if self.calls.is_retired.replace(true) {
            return;
        }
        let (link, since) = (self.clone(), Instant::now());
        spawn_local(async move {
            while link.is_open() && link.calls.are_worth_waiting_for(since.elapsed()) {
                sleep(POLL).await;
            }
            link.enter(Phase::Closed);
        });
    }
}

/// Lets each principal run one process of a server at a time.
#[derive(Default)]
pub struct ProcessSlots(RefCell<HashMap<SlotKey, Weak<Mutex<()>>>>);

/// A principal, and a server's name.
type SlotKey = (Principal, String);

pub struct ProcessSlot(OwnedMutexGuard<()>);

impl ProcessSlots {
    /// Waits until the earlier process has gone.
    pub(super) async fn take(&self, principal: &Principal, server: &str) -> Result<ProcessSlot, Refusal> {
        let slot = {
            let (mut slots, key) = (self.0.borrow_mut(), (principal.clone(), server.to_owned()));
            slots.retain(|_, slot| slot.strong_count() > 0);
            let slot = slots.get(&key).and_then(Weak::upgrade).unwrap_or_default();
            slots.insert(key, Arc::downgrade(&slot));
            slot
        };
        timeout(limits::HANDOVER, slot.lock_owned()).await.map(ProcessSlot).map_err(|_| {
            Refusal::new(
                RefusalCode::ServerBusy,
                format!(
                    "the server `{server}` must restart, and is still finishing an earlier write. This call was not sent; repeat it once that write has ended"
                ),
            )
        })
    }
}

impl ProcessSlot {
    pub(super) fn keep_until_ended(self, link: Rc<Link>) {
        spawn_local(async move {
            link.reached(Phase::Ended).await;
            drop(self.0);
        });
    }
}
