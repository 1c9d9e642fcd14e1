//! What one server has been kept from, and its connections that wait for the user's answer.
//!
//! A sandbox cannot tell which call a try belongs to, so each running call hears of all of them. One that comes between
//! calls goes to the next.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::rc::Rc;
use std::time::Instant;

use tokio::sync::{Mutex, MutexGuard, Notify, oneshot};
use toolweir_egress::Hold;
use toolweir_policy::access::{Disturbance, PathOffer, PathTry};

/// The most hosts and paths that are kept for one call, and the most answers that are remembered.
const HOSTS: usize = 32;
const PATHS: usize = 1024;
const ANSWERS: usize = 256;

#[derive(Default)]
pub struct Access {
    calls: RefCell<Vec<Rc<WatchedCall>>>,
    between_calls: RefCell<Tries>,
    /// Each waiting connection's host, and the way to let it go on.
    held: RefCell<Vec<(String, oneshot::Sender<()>)>>,
    has_held: Notify,
    /// The hosts that the user has granted while a connection waited, and that it has without a new start.
    gained: RefCell<Vec<String>>,
    /// One dialog at a time.
    turn: Mutex<()>,
    /// The paths that the running process tried as it started. It may have taken them for missing for good.
    pub missed_at_start: RefCell<Vec<PathOffer>>,
    /// The same for the user's files that no question offers.
    pub unoffered_at_start: RefCell<Vec<String>>,
    declined: RefCell<BTreeSet<String>>,
    /// The subject of each question that got no yes, and when.
    unwelcome: RefCell<Vec<(String, Instant)>>,
}

struct WatchedCall {
    hold: Cell<Option<Hold>>,
    tries: RefCell<Tries>,
}

/// What a server tried during one call.
#[derive(Default)]
pub struct Tries {
    /// Those that were refused.
    pub hosts: Vec<String>,
    pub paths: BTreeSet<PathTry>,
    /// The user has granted a host that a connection waited for.
    pub has_gained: bool,
    /// The server had stopped waiting by then.
    pub gave_up: bool,
}

impl Access {
    /// Follows the tries until the watch is dropped. `hold` says whether the call can ask about a waiting connection.
    pub fn watch(&self, hold: Option<Hold>) -> AccessWatch<'_> {
        let call = Rc::new(WatchedCall { hold: hold.into(), tries: self.between_calls.take().into() });
        self.calls.borrow_mut().push(call.clone());
        AccessWatch { access: self, call }
    }

    pub fn is_watched(&self) -> bool {
        !self.calls.borrow().is_empty()
    }

    /// How a connection may wait now. A write cannot be repeated, so its connection must not time out.
    pub(super) fn hold(&self) -> Option<Hold> {
        self.calls.borrow().iter().filter_map(|call| call.hold.get()).min()
    }

    /// Whether the connection may go on. Otherwise the running calls have been told that it was refused.
    pub(super) async fn wait_for_grant(&self, host: &str) -> bool {
        if self.has_gained(host) {
            return true;
        } else if self.hold().is_none() {
            self.note_host(host);
            return false;
        }
        let (allow, allowed) = oneshot::channel();
        self.held.borrow_mut().push((host.into(), allow));
        self.has_held.notify_waiters();
        allowed.await.is_ok()
    }

    pub fn has_gained(&self, host: &str) -> bool {
        self.gained.borrow().iter().any(|gained| gained == host)
    }

    pub(super) fn gained(&self) -> Vec<String> {
        self.gained.borrow().clone()
    }

    /// The hosts of the waiting connections, each once.
    pub fn held(&self) -> Vec<String> {
        BTreeSet::from_iter(self.held.borrow().iter().map(|(host, _)| host.clone())).into_iter().collect()
    }

    /// Gives the running server a host that is now in its config.
    pub fn gain(&self, host: &str) {
        if !self.has_gained(host) {
            self.gained.borrow_mut().push(host.into());
            self.note(|tries| tries.has_gained = true);
        }
    }

    /// Ends the wait of the connections to `host`.
    pub fn release(&self, host: &str, is_allowed: bool) {
        let released: Vec<_> = self.held.borrow_mut().extract_if(.., |(held, _)| held == host).collect();
        if is_allowed {
            released.into_iter().for_each(|(_, allow)| _ = allow.send(()));
        } else {
            self.note_host(host);
        }
    }

    pub fn note_host(&self, host: &str) {
        self.note(|tries| tries.add_host(host));
    }

    pub fn note_path(&self, tried: &PathTry) {
        self.note(|tries| tries.add_path(tried));
    }

    pub fn note_giving_up(&self) {
        self.note(|tries| tries.gave_up = true);
    }

    fn note(&self, add: impl Fn(&mut Tries)) {
        match &self.calls.borrow()[..] {
            [] => add(&mut self.between_calls.borrow_mut()),
            calls => calls.iter().for_each(|call| add(&mut call.tries.borrow_mut())),
        }
    }

    pub async fn take_turn(&self) -> MutexGuard<'_, ()> {
        self.turn.lock().await
    }

    /// Whether the user has said no to a host, or to a path as [`PathOffer::describe`] words it.
    pub fn is_declined(&self, item: &str) -> bool {
        self.declined.borrow().contains(item)
    }

    pub fn note_declined(&self, items: Vec<String>) {
        let mut declined = self.declined.borrow_mut();
        let room = ANSWERS.saturating_sub(declined.len());
        declined.extend(items.into_iter().take(room));
    }

    /// How far a question may disturb the user, after the others that got no yes.
    pub fn disturbance(&self, subject: &str) -> Disturbance {
        let mut unwelcome = self.unwelcome.borrow_mut();
        unwelcome.retain(|(_, asked)| asked.elapsed() < Disturbance::COUNTED_FOR);
        Disturbance::after_unwelcome(unwelcome.iter().filter(|(other, _)| other != subject).count())
    }

    pub fn was_unwelcome_since(&self, subject: &str, time: Instant) -> bool {
        self.unwelcome.borrow().iter().any(|(other, asked)| other == subject && *asked >= time)
    }

    pub fn note_answer(&self, subject: String, is_allowed: bool) {
        let mut unwelcome = self.unwelcome.borrow_mut();
        unwelcome.retain(|(other, _)| *other != subject);
        unwelcome.extend((!is_allowed).then(|| (subject, Instant::now())));
    }
}

impl Tries {
    pub fn add_host(&mut self, host: &str) {
        if self.hosts.len() < HOSTS && !self.hosts.iter().any(|known| known == host) {
            self.hosts.push(host.into());
        }
    }

    pub fn add_path(&mut self, tried: &PathTry) {
        if self.paths.len() < PATHS {
            self.paths.insert(tried.clone());
        }
    }
}

/// One call's view of its server's tries.
pub struct AccessWatch<'a> {
    access: &'a Access,
    call: Rc<WatchedCall>,
}

impl AccessWatch<'_> {
    /// Ends once a connection waits, if this call can ask about it.
    pub async fn has_held(&self) {
        while self.call.hold.get().is_none() || self.access.held.borrow().is_empty() {
            self.access.has_held.notified().await;
        }
    }

    /// Refuses the waiting connections, unless another call can ask about them.
    pub fn stop_holding(&self) {
        self.call.hold.set(None);
        if self.access.hold().is_none() {
            self.access.held().iter().for_each(|host| self.access.release(host, false));
        }
    }

    /// Once the server has answered. It has done without the hosts that it is still waiting for.
    pub fn finish(self) -> Tries {
        let mut tries = self.call.tries.take();
        self.access.held().iter().for_each(|host| tries.add_host(host));
        tries
    }
}

impl Drop for AccessWatch<'_> {
    fn drop(&mut self) {
        self.stop_holding();
        self.access.calls.borrow_mut().retain(|call| !Rc::ptr_eq(call, &self.call));
    }
}
