//! Decides on the lookups and connections of a caller's sandboxes, and keeps track of what they mean for results.

use std::cell::Cell;
use std::rc::Rc;

use toolweir_policy::decide::network::{
    ConnectionPermit, ConnectionRequest, LookupRequest, LookupVerdict, judge_connection, judge_lookup,
};

use crate::caller::Caller;

impl Caller {
    /// Decides whether one of this caller's sandboxes may look a name up. A server gets what its grants cover.
    pub async fn authorize_lookup(&self, request: LookupRequest<'_>) -> LookupVerdict {
        judge_lookup(request)
    }

    /// Decides whether one of this caller's sandboxes may connect. A server gets what its grants cover, and more only
    /// through [`Caller::confirm_access`].
    pub async fn authorize_connection(&self, request: ConnectionRequest<'_>) -> Option<ConnectionPermit> {
        judge_connection(request)
    }
}

/// Counts one server's connections to local services, whose data is private whatever address led to them.
///
/// A server can keep what it has fetched and return it later. So a connection counts until a result has been labelled
/// private for it, even if it was made between calls or during a call that was cancelled.
#[derive(Default)]
pub struct LocalConnections {
    opened: Cell<u64>,
    closed: Cell<u64>,
    /// How many had been opened when a result was last labelled for them.
    labelled: Cell<u64>,
}

/// One call's view of its server's local connections.
pub struct LocalWatch {
    connections: Rc<LocalConnections>,
    /// How many were both closed and labelled when the call began. Those say nothing about its result.
    settled_before: u64,
}

/// What a watch had seen at one moment. The default has seen nothing.
#[derive(Default)]
pub struct LocalSighting(Option<(Rc<LocalConnections>, u64)>);

impl LocalConnections {
    pub fn note_opened(&self) {
        self.opened.update(|count| count + 1);
    }

    pub fn note_closed(&self) {
        self.closed.update(|count| count + 1);
    }

    /// Call it just before a call is sent.
    pub fn watch(self: &Rc<Self>) -> LocalWatch {
        LocalWatch { connections: self.clone(), settled_before: self.labelled.get().min(self.closed.get()) }
    }
}

impl LocalWatch {
    pub fn look(&self) -> LocalSighting {
        let opened = self.connections.opened.get();
        LocalSighting((opened > self.settled_before).then(|| (self.connections.clone(), opened)))
    }
}

impl LocalSighting {
    /// Whether what the server sends at that moment could hold a local service's data.
    pub fn is_private(&self) -> bool {
        self.0.is_some()
    }

    /// Call it once the context has been labelled for the call's last word, its result or its error. Nothing else lets
    /// later calls disregard these connections.
    pub fn mark_as_labelled(self) {
        if let Some((connections, opened)) = self.0 {
            connections.labelled.update(|labelled| labelled.max(opened));
        }
    }
}
