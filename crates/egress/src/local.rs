//! Counts a sandbox's connections to local services, whose data is private whatever address led to them.

use std::cell::Cell;
use std::rc::Rc;

#[derive(Default)]
pub struct LocalConnections {
    opened: Cell<u64>,
    closed: Cell<u64>,
    /// How many had been opened when the last watch ended. One that came and went since has brought data too.
    reported: Cell<u64>,
}

/// Counts as an open connection until it is dropped.
pub(crate) struct OpenConnection(Rc<LocalConnections>);

/// Tells whether a connection has been open at any time since the last watch ended.
pub struct LocalWatch {
    connections: Rc<LocalConnections>,
    closed_before: u64,
}

impl LocalConnections {
    pub(crate) fn open(self: &Rc<Self>) -> OpenConnection {
        self.opened.update(|count| count + 1);
        OpenConnection(self.clone())
    }

    pub fn watch(self: &Rc<Self>) -> LocalWatch {
        LocalWatch { connections: self.clone(), closed_before: self.reported.get().min(self.closed.get()) }
    }
}

impl Drop for OpenConnection {
    fn drop(&mut self) {
        self.0.closed.update(|count| count + 1);
    }
}

impl Drop for LocalWatch {
    fn drop(&mut self) {
        self.connections.reported.set(self.connections.opened.get());
    }
}

impl LocalWatch {
    pub fn has_seen_any(&self) -> bool {
        self.connections.opened.get() > self.closed_before
    }
}
