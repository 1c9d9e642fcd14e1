//! Lets the engine decide for the egress of a client's server.

use std::rc::Rc;

use futures_util::future::LocalBoxFuture;
use toolweir_egress::{EgressEvent, EgressPolicy};
use toolweir_policy::decide::network::{ConnectionPermit, ConnectionRequest, LookupRequest, LookupVerdict};

use super::Owner;
use super::link::{Listener, ServerEvent};

pub struct EngineEgress {
    pub owner: Rc<Owner>,
    pub listener: Listener,
}

impl EgressPolicy for EngineEgress {
    fn admit_lookup<'a>(&'a self, request: LookupRequest<'a>) -> LocalBoxFuture<'a, LookupVerdict> {
        Box::pin(self.owner.caller.authorize_lookup(request))
    }

    fn admit_connection<'a>(&'a self, request: ConnectionRequest<'a>) -> LocalBoxFuture<'a, Option<ConnectionPermit>> {
        Box::pin(self.owner.caller.authorize_connection(request))
    }

    fn handle_event(&self, event: EgressEvent) {
        (self.listener)(ServerEvent::Network(event));
    }
}
