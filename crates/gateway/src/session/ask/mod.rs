//! Gets the user's answer to one question, from the queue or the client's form, whichever comes first.

mod form;
pub mod roots;

use std::rc::Rc;
use std::time::Duration;

use tokio::time::{Instant, sleep};
use toolweir_policy::{Call, Consent, Question, Refusal, RefusalCode};
use toolweir_store::answers::{AnswerChannel as Channel, UserAnswer as Answer};
use toolweir_store::audit::LoggedVerdict;
use toolweir_store::audit::{AuditEvent as Event, Durability};
use toolweir_store::queue::Waiter;
use toolweir_store::queue::{AnswerState as Standing, EntryKind as Kind, QueueEntry as Entry};
use toolweir_wire::{Capability, Digest, Doc};

use crate::announce;
use crate::session::calls::authorize;
use crate::session::exchange::Exchange;
use toolweir_engine::Caller;
use toolweir_engine::Engine;

pub const POLL: Duration = Duration::from_millis(40);

/// `None` means that the yes went to an identical call, and this one must be judged again.
pub async fn for_call(
    exchange: &Rc<Exchange>,
    server: &str,
    call: Call<'_>,
    question: Question,
    held_since: &mut Instant,
) -> Result<Option<Consent>, Refusal> {
    let entry = entry(&exchange.session.client.caller, server, call, &question);
    let event = authorize::event(exchange, server, call, LoggedVerdict::Ask, "consent");
    Ok(obtain(exchange, question.digest, &entry, question.headline().as_deref(), event, held_since)
        .await?
        .then_some(Consent(question.digest)))
}

/// A call's question, as the queue and the form show it.
pub fn entry(caller: &Caller, server: &str, call: Call<'_>, question: &Question) -> Entry {
    let arguments = Doc::parse(question.arguments.as_str());
    let reason =
        format!("{}{}", question.reason(), caller.advice_on_old_labels(question.is_due_to_context).unwrap_or_default());
    Entry {
        arguments: arguments.map_or_else(|_| "{}".into(), |arguments| caller.masked(server, arguments.root())),
        principal: caller.principal.clone(),
        context: caller.name(),
        can_last: question.rememberable.clone(),
        ..Entry::about(Kind::Call, server, call.subject(), &reason)
    }
}

/// Whether this caller got the yes. A no, and no answer in time, are refusals.
pub async fn obtain(
    exchange: &Rc<Exchange>,
    digest: Digest,
    entry: &Entry,
    headline: Option<&str>,
    event: Event<'_>,
    held_since: &mut Instant,
) -> Result<bool, Refusal> {
    let (engine, config) = (&exchange.session.client.engine, exchange.session.view().catalog.config.clone());
    let wait = Duration::from_secs(config.approval.wait.into());
    let (waiter, is_open) = enqueue(engine, digest, entry, event)?;
    let mut is_form_open = is_open && !wait.is_zero() && exchange.can_ask(Capability::Form);
    if is_open && !is_form_open {
        announce::call_waits(engine);
    }
    let mut form = std::pin::pin!(async {
        let Some((allowed, remember)) = form::read(&exchange.ask_one(form::ask(entry, headline)).await) else {
            announce::call_waits(engine);
            return Ok(());
        };
        engine.answer(Answer { id: &waiter.id, allowed, remember, channel: Channel::Form }).map(drop)
    });
    if is_form_open && exchange.peer().revision.is_modern() {
        // No request is open until the client comes back, so there is nothing to deliver a result to before then.
        form.as_mut().await?;
        (is_form_open, *held_since) = (false, Instant::now());
    }
    loop {
        if exchange.session.is_closing() {
            return Err(if held_since.elapsed() >= wait { unanswered(&waiter) } else { withdrawn() });
        }
        match outcome(engine, &waiter)? {
            Some(is_ours) => return Ok(is_ours),
            None if held_since.elapsed() >= wait => return Err(unanswered(&waiter)),
            None => tokio::select! {
                recorded = form.as_mut(), if is_form_open => {
                    is_form_open = false;
                    recorded?;
                }
                () = sleep(POLL) => {}
            },
        }
    }
}

/// The call's claim on its question, and whether that still lacks an answer. If the claim is dropped before `outcome`
/// or `unanswered` has ended it, as when the call is cancelled, the question is withdrawn and no yes to it is kept.
pub fn enqueue(engine: &Engine, digest: Digest, entry: &Entry, event: Event<'_>) -> Result<(Waiter, bool), Refusal> {
    let expires = engine.catalog().config.approval.expires;
    let Some(waiter) = engine.with_state(|state| state.ask_and_wait(digest, entry, expires))? else {
        return Err(Refusal::new(
            RefusalCode::QueueFull,
            "too many questions about this server are waiting for the user; make no more such calls for now",
        ));
    };
    let is_open = engine.with_state(|state| state.standing(&waiter.id, expires))? == Standing::Open;
    if is_open {
        let event = Event { question: waiter.id.as_str().into(), detail: entry.reason.as_str().into(), ..event };
        engine.record(&event, Durability::Written)?;
    }
    Ok((waiter, is_open))
}

/// Uses up the answer, if there is one, and says whether this caller got the yes.
pub fn outcome(engine: &Engine, waiter: &Waiter) -> Result<Option<bool>, Refusal> {
    let spend = || engine.with_state(|state| state.spend(&waiter.id));
    let outcome = match engine
        .with_state(|state| state.standing(&waiter.id, engine.catalog().config.approval.expires))?
    {
        Standing::Open => return Ok(None),
        Standing::Gone => Ok(Some(false)),
        Standing::Allowed => Ok(Some(spend()?)),
        Standing::Denied => spend()
            .and(Err(Refusal::new(RefusalCode::Declined, "the user declined this call; do not try it another way"))),
    };
    waiter.release();
    outcome
}

fn withdrawn() -> Refusal {
    Refusal::new(
        RefusalCode::Withdrawn,
        "the client left before the user had answered, so this call did not run and its question was withdrawn",
    )
}

/// Ends the wait and leaves the question in the queue, where a yes holds for the repeated call.
pub fn unanswered(waiter: &Waiter) -> Refusal {
    waiter.release();
    Refusal::new(
        RefusalCode::Unanswered,
        "this call needs the user's consent, and they have not answered yet. Tell them that Toolweir is waiting for them, and repeat the call unchanged once they have answered",
    )
}
