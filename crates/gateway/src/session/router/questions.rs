//! Finds a request or a session that can carry a legacy server's question to the client.

use std::rc::Rc;

use tokio::task::spawn_local;
use toolweir_policy::decide::disclosure::may_see_roots;
use toolweir_wire::{Capability, Fault};

use super::Router;
use crate::session::server_requests;
use crate::upstream::{ClientAnswer, ServerRequest};

impl Router {
    /// The question does not say which call it belongs to. Any of that client's calls can carry it, since the answer goes
    /// to the question's own id, and the question is judged for the server as a whole.
    pub(super) fn route_request(self: &Rc<Self>, request: ServerRequest) {
        let Some(capability) = Capability::needed_for(&request.message.method(), request.message.params()) else {
            return request.answer(Err(Fault::method_not_found()));
        };
        let is_for_roots = capability == Capability::Roots;
        if is_for_roots && !may_see_roots(&self.upstream.server.settings) {
            return request.answer(Ok(ClientAnswer::Roots(Vec::new())));
        }
        let waiting = self.waiting.borrow().clone();
        let carriers = waiting.iter().filter(|exchange| is_for_roots || exchange.upstream_id.get().is_some());
        let carrier = match carriers.min_by_key(|exchange| (!exchange.can_ask(capability), exchange.is_parked())) {
            Some(exchange) if exchange.peer().revision.is_modern() => return exchange.carry(request),
            // With several calls in flight, nobody knows whose question it is.
            Some(exchange) => exchange.beside(waiting.len() == 1),
            None => self.sessions().iter().find_map(|session| session.exchange_for_question(None)),
        };
        match carrier {
            Some(carrier) => {
                let (router, withdrawn) = (self.clone(), request.withdrawn.clone());
                spawn_local(async move {
                    tokio::select! {
                        () = withdrawn.notified() => {}
                        () = server_requests::answer(&carrier, &router.upstream, request) => {}
                    }
                });
            }
            None if is_for_roots => {
                let mut unrouted = self.unrouted.borrow_mut();
                unrouted.retain(ServerRequest::is_open);
                unrouted.push(request);
            }
            None => request.answer(Err(Fault::method_not_found())),
        }
    }
}
