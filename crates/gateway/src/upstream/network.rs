//! Lets the engine decide for the egress of a client's server.

use std::rc::Rc;

use futures_util::future::LocalBoxFuture;
use toolweir_egress::{EgressEvent, EgressPolicy, Hold};
use toolweir_policy::decide::network::{ConnectionPermit, ConnectionRequest, LookupRequest, LookupVerdict};

use super::Owner;
use super::access::Access;
use super::link::{Listener, ServerEvent};

pub struct EngineEgress {
    pub owner: Rc<Owner>,
    pub listener: Listener,
    pub access: Rc<Access>,
}

impl EgressPolicy for EngineEgress {
    fn admit_lookup<'a>(&'a self, request: LookupRequest<'a>) -> LocalBoxFuture<'a, LookupVerdict> {
        Box::pin(self.owner.caller.authorize_lookup(request))
    }

    fn admit_connection<'a>(&'a self, request: ConnectionRequest<'a>) -> LocalBoxFuture<'a, Option<ConnectionPermit>> {
        Box::pin(self.owner.caller.authorize_connection(request))
    }

    fn may_grant_later(&self) -> bool {
        true
    }

    fn hold(&self, grant: &str) -> Option<Hold> {
        // The process that waited for such a host may have stopped since.
        let has_gained = || self.access.gained().iter().any(|gained| gained.starts_with(grant));
        self.access.hold().or_else(|| has_gained().then_some(Hold::InConnect))
    }

    fn wait_for_grant<'a>(&'a self, grant: &'a str) -> LocalBoxFuture<'a, bool> {
        Box::pin(self.access.wait_for_grant(grant))
    }

    fn handle_event(&self, event: EgressEvent) {
        (self.listener)(ServerEvent::Network(event));
    }
}
