//! The order in which one client's calls reach one server.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use tokio::sync::{Mutex, OwnedMutexGuard};

/// Calls take their turn between their arrival and their sending, so that the server gets them in their order.
///
/// A call that waits for the user leaves the line, or one open question would stop the whole server.
#[derive(Default)]
pub struct Line {
    turn: Arc<Mutex<()>>,
    /// The tools of the writes that have left the line to wait for the user, oldest first.
    waiting_writes: Rc<RefCell<Vec<Rc<str>>>>,
}

impl Line {
    pub async fn take_turn(&self) -> OwnedMutexGuard<()> {
        self.turn.clone().lock_owned().await
    }

    /// Notes that a write waits for the user, until the returned value is dropped.
    pub fn note_waiting_write(&self, tool: &str) -> WaitingWrite {
        let tool = Rc::<str>::from(tool);
        self.waiting_writes.borrow_mut().push(tool.clone());
        WaitingWrite { tool, all: self.waiting_writes.clone() }
    }

    /// What to tell the model about a call that is sent now, if that overtakes a write.
    pub fn overtaking_notice(&self) -> Option<String> {
        let tool = self.waiting_writes.borrow().first()?.clone();
        Some(format!(
            "Toolweir: this call ran before your call of `{tool}`, which was still waiting for the user's answer. The result does not show what that call would change."
        ))
    }
}

pub struct WaitingWrite {
    tool: Rc<str>,
    all: Rc<RefCell<Vec<Rc<str>>>>,
}

impl Drop for WaitingWrite {
    fn drop(&mut self) {
        self.all.borrow_mut().retain(|other| !Rc::ptr_eq(other, &self.tool));
    }
}
