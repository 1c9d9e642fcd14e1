//! Puts one question about access before the user, in the loudest way that its call and its server have left.

use std::rc::Rc;
use std::time::{Duration, Instant};

use toolweir_engine::{Approver, Dialog, DialogAnswer, ShownQuestion};
use toolweir_policy::access::{AccessAnswer, AccessKind, AccessQuestion, Disturbance, may_grant_in_dialog};
use toolweir_policy::class::Returns;
use toolweir_policy::servers::catalog::Server;
use toolweir_policy::{Call, Refusal};

use super::has_time_to_ask;
use crate::session::approver::ClientApprover;
use crate::session::exchange::Exchange;
use crate::upstream::Upstream;

pub struct Asker<'a> {
    pub exchange: &'a Rc<Exchange>,
    pub upstream: &'a Upstream,
    pub server: &'a Server,
    /// `None` while the server starts.
    pub call: Option<Call<'a>>,
}

impl Asker<'_> {
    pub(super) async fn ask(&self, question: &AccessQuestion) -> AccessAnswer {
        let (exchange, access, subject) = (self.exchange, &self.upstream.access, question.subject());
        let (since, wait) = (Instant::now(), exchange.engine().catalog().config.approval.wait);
        let turn = match self.may_wait_for(question.kind()) {
            true => tokio::time::timeout(Duration::from_secs(wait.into()), access.take_turn()).await.ok(),
            false => None,
        };
        let disturbance = access.disturbance(&subject);
        if disturbance == Disturbance::None || exchange.access_budget.get().was_declined {
            exchange.access_budget.update(|budget| budget.after(question.kind(), AccessAnswer::Unasked));
            return AccessAnswer::Unasked;
        }
        // Another call may have shown this very question meanwhile.
        let waits =
            turn.is_some() && disturbance == Disturbance::Dialog && !access.was_unwelcome_since(&subject, since);
        let approver = AccessApprover { client: ClientApprover(exchange), waits };
        let answer = exchange.caller().confirm_access(self.server, question, &approver).await;
        exchange.access_budget.update(|budget| budget.after(question.kind(), answer));
        access.note_answer(subject, answer == AccessAnswer::Allowed);
        if answer == AccessAnswer::Declined {
            access.note_declined(question.items());
        }
        answer
    }

    pub(super) fn may_hold(&self) -> bool {
        self.may_wait_for(AccessKind::Hosts)
    }

    /// A list that a client fetches by itself waits for nobody, and a parked call is showing another dialog.
    fn may_wait_for(&self, kind: AccessKind) -> bool {
        let exchange = self.exchange;
        exchange.access_budget.get().has(kind)
            && exchange.is_call()
            && !exchange.is_parked()
            && has_time_to_ask(exchange)
    }

    /// What the call returns under the grants of this moment, which may be more than it was judged with.
    pub fn returns_as_granted(&self) -> Option<Returns> {
        let (catalog, call) = (self.exchange.engine().catalog(), self.call?);
        let server = catalog.servers.get(&self.server.name)?;
        Some(server.tool(call.name).map_or_else(|| server.widest(), |tool| tool.class).returns)
    }

    /// Before a connection goes on: whatever the server says from then on may come from the new host.
    pub(super) async fn label_as_granted(&self) -> Result<(), Refusal> {
        let Some((returns, call)) = self.returns_as_granted().zip(self.call) else { return Ok(()) };
        self.exchange.caller().label(&self.server.name, call.subject(), returns).await
    }
}

struct AccessApprover<'a> {
    client: ClientApprover<'a>,
    /// Otherwise the question only goes into the queue.
    waits: bool,
}

impl Approver for AccessApprover<'_> {
    fn dialog(&self) -> Dialog {
        if may_grant_in_dialog(self.client.0.caller().principal()) { self.client.dialog() } else { Dialog::Unavailable }
    }

    async fn show_dialog(&self, shown: ShownQuestion<'_>) -> Option<DialogAnswer> {
        self.client.show_dialog(shown).await
    }

    fn announce(&self) {
        if self.waits {
            self.client.announce();
        }
    }

    fn has_left(&self) -> bool {
        self.client.has_left()
    }

    fn patience(&self) -> Duration {
        if self.waits { Duration::MAX } else { Duration::ZERO }
    }
}
