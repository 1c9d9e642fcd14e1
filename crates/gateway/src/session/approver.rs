//! Lets the engine ask the user through the client whose request is waiting.

use std::rc::Rc;

use toolweir_engine::{Approver, Dialog, DialogAnswer, ShownQuestion};
use toolweir_wire::Capability;

use super::exchange::Exchange;
use super::form;
use crate::announce;

pub struct ClientApprover<'a>(pub &'a Rc<Exchange>);

impl Approver for ClientApprover<'_> {
    fn dialog(&self) -> Dialog {
        match self.0.can_ask(Capability::Form) {
            false => Dialog::Unavailable,
            true if self.0.peer().revision.is_modern() => Dialog::BetweenRequests,
            true => Dialog::BesideRequest,
        }
    }

    async fn show_dialog(&self, shown: ShownQuestion<'_>) -> Option<DialogAnswer> {
        form::read_answer(self.0.ask_one(form::request(shown)).await.ok()?.root())
    }

    fn announce(&self) {
        tracing::info!("A call is waiting for your answer. Run `toolweir pending` to see the question.");
        announce::call_waits(self.0.engine());
    }

    fn has_left(&self) -> bool {
        self.0.session.is_closing()
    }
}
