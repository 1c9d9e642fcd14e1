//! A server's own requests, and the answers that it may get.

use std::rc::Rc;

use tokio::sync::Notify;
use toolweir_engine::Authorized;
use toolweir_wire::{Fault, Id, Message, Object, array, code, response};

use super::Link;

/// A legacy server's request. It always gets an answer, if only an error when it is dropped.
pub struct ServerRequest {
    pub(super) link: Rc<Link>,
    pub(super) id: Id,
    pub message: Message,
    pub withdrawn: Rc<Notify>,
}

impl ServerRequest {
    /// Neither answered nor withdrawn. A later question may have taken its id.
    pub fn is_open(&self) -> bool {
        self.link.questions.borrow().get(&self.id).is_some_and(|open| Rc::ptr_eq(open, &self.withdrawn))
    }

    pub fn answer(&self, outcome: Result<ClientAnswer, Fault>) {
        if self.is_open() {
            self.link.questions.borrow_mut().remove(&self.id);
            // A legacy server does not know the modern code.
            let translate =
                |fault: Fault| if fault.code == code::MISSING_CAPABILITY { Fault::method_not_found() } else { fault };
            let outcome = outcome.map(ClientAnswer::into_json).map_err(translate);
            self.link.outbox.send_if_room(response(Some(&self.id), outcome.as_deref()));
        }
    }
}

impl Drop for ServerRequest {
    fn drop(&mut self) {
        self.answer(Err(no_answer()));
    }
}

/// What a server gets of the client's answer to its question.
pub enum ClientAnswer {
    /// An answer with content, which is judged like a call.
    Authorized(Box<Authorized>),
    /// "accept", "decline" or "cancel", and nothing else.
    Action(&'static str),
    /// The project folders that the server may hear of, each as JSON text.
    Roots(Vec<String>),
}

impl ClientAnswer {
    pub(super) fn into_json(self) -> String {
        let answer = match self {
            Self::Authorized(authorized) => authorized.permit().params(),
            Self::Action(action) => Object::new().string("action", action),
            Self::Roots(roots) => Object::new().raw("roots", array(roots)),
        };
        answer.finish()
    }
}

pub fn no_answer() -> Fault {
    Fault::new(code::INTERNAL, "The client did not answer")
}
