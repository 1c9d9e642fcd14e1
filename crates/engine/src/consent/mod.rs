//! Gets the user's answer to a question, from the client's dialog or the queue, whichever comes first.
//!
//! Every answer goes through [`Engine::answer`](crate::Engine::answer) into the store, and a yes counts only for the call
//! that spends it there. So a dialog, the terminal and the page cannot differ, and one yes never runs two calls.

mod access;
mod questions;

use std::time::Duration;

use tokio::time::{Instant, sleep};
use toolweir_policy::{Refusal, RefusalCode};
use toolweir_store::answers::{AnswerChannel, UserAnswer};
use toolweir_store::audit::AuditEvent;
use toolweir_store::queue::{AnswerState, QueueEntry, Remember, Waiter};
use toolweir_wire::Digest;

use crate::engine::{Engine, unavailable};

/// How often a waiting call looks for an answer.
const POLL: Duration = Duration::from_millis(40);

/// A transport's way to the user.
#[expect(async_fn_in_trait, reason = "the engine runs on one thread, so its futures need not be `Send`")]
pub trait Approver {
    /// The kind of dialog that the client can show now.
    fn dialog(&self) -> Dialog;

    /// Shows the dialog, until the future is dropped. `None` means that it was closed without an answer.
    async fn show_dialog(&self, shown: ShownQuestion<'_>) -> Option<DialogAnswer>;

    /// Gets the user's attention for a question that is only in the queue.
    fn announce(&self);

    /// Whether the client has gone, so that nobody waits for the call.
    fn has_left(&self) -> bool;

    /// How long the client can wait, if that may be less than the config's `approval.wait`.
    fn patience(&self) -> Duration {
        Duration::MAX
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Dialog {
    Unavailable,
    /// The request stays open while the dialog shows, so an answer from the queue can end it.
    BesideRequest,
    /// The request is closed until the client comes back from the dialog, so no result can be delivered before then.
    BetweenRequests,
}

/// A question as the user is shown it.
#[derive(Clone, Copy)]
pub struct ShownQuestion<'a> {
    pub entry: &'a QueueEntry,
    /// The one sentence of its reason to show where there is no room for more.
    pub headline: Option<&'a str>,
}

pub struct DialogAnswer {
    pub allowed: bool,
    pub remember: Option<Remember>,
}

/// How a question ended, if not with a refusal.
#[derive(PartialEq, Eq)]
enum Outcome {
    /// This caller has spent a yes.
    Yes,
    /// The yes went to an identical call, or the question was withdrawn, so the call must be judged again.
    Gone,
}

/// Queues the question, logs it as `asked`, and waits. A no, and no answer in time, are refusals.
///
/// If the future is dropped, as when the call is cancelled, the question is withdrawn and no yes to it is kept.
async fn ask(
    engine: &Engine,
    digest: Digest,
    shown: ShownQuestion<'_>,
    asked: AuditEvent<'_>,
    approver: &impl Approver,
    waiting_since: &mut Instant,
) -> Result<Outcome, Refusal> {
    let wait = Duration::from_secs(engine.catalog().config.approval.wait.into()).min(approver.patience());
    let (entry, waiter) = (shown.entry, enqueue(engine, digest, shown.entry).await?);
    // The user may have answered it already, after an earlier call had stopped waiting.
    if let Some(outcome) = spend_answer(engine, &waiter, entry).await? {
        return Ok(outcome);
    }
    engine.log(&AuditEvent { question: waiter.id.as_str().into(), detail: entry.reason.as_str().into(), ..asked })?;

    let mut dialog = std::pin::pin!(async {
        let Some(DialogAnswer { allowed, remember }) = approver.show_dialog(shown).await else {
            approver.announce();
            return Ok(());
        };
        let answer = UserAnswer { id: &waiter.id, allowed, remember, channel: AnswerChannel::Form };
        engine.answer(answer).await.map(drop).map_err(unavailable)
    });
    let mut is_dialog_open = false;
    match if wait.is_zero() { Dialog::Unavailable } else { approver.dialog() } {
        Dialog::Unavailable => approver.announce(),
        Dialog::BesideRequest => is_dialog_open = true,
        Dialog::BetweenRequests => {
            dialog.as_mut().await?;
            *waiting_since = Instant::now();
        }
    }
    loop {
        let is_late = waiting_since.elapsed() >= wait;
        if approver.has_left() {
            return Err(if is_late { leave_unanswered(&waiter) } else { withdrawn() });
        }
        match spend_answer(engine, &waiter, entry).await? {
            Some(outcome) => return Ok(outcome),
            None if is_late => return Err(leave_unanswered(&waiter)),
            None => tokio::select! {
                stored = dialog.as_mut(), if is_dialog_open => {
                    is_dialog_open = false;
                    stored?;
                }
                () = sleep(POLL) => {}
            },
        }
    }
}

async fn enqueue(engine: &Engine, digest: Digest, entry: &QueueEntry) -> Result<Waiter, Refusal> {
    engine.store.enqueue_and_wait(digest, entry, lifetime(engine, entry)).await.map_err(unavailable)?.ok_or_else(|| {
        Refusal::new(
            RefusalCode::QueueFull,
            "too many questions about this server are waiting for the user, so this call did not run. Make no more such calls until they have answered",
        )
    })
}

/// The seconds for which an answer to `entry` counts.
fn lifetime(engine: &Engine, entry: &QueueEntry) -> u32 {
    if entry.kind.keeps_no() { u32::MAX } else { engine.catalog().config.approval.expires }
}

/// Uses up the answer, if there is one.
async fn spend_answer(engine: &Engine, waiter: &Waiter, entry: &QueueEntry) -> Result<Option<Outcome>, Refusal> {
    let state = engine.store.answer_state(&waiter.id, lifetime(engine, entry)).await.map_err(unavailable)?;
    let is_ours = match state {
        AnswerState::Open => return Ok(None),
        AnswerState::Gone => false,
        AnswerState::Denied if entry.kind.keeps_no() => false,
        AnswerState::Allowed | AnswerState::Denied => {
            engine.store.spend_answer(&waiter.id).await.map_err(unavailable)?
        }
    };
    waiter.release();
    match state {
        AnswerState::Denied => {
            Err(Refusal::new(RefusalCode::Declined, "the user declined this call; do not try it another way"))
        }
        _ => Ok(Some(if is_ours { Outcome::Yes } else { Outcome::Gone })),
    }
}

fn withdrawn() -> Refusal {
    Refusal::new(
        RefusalCode::Withdrawn,
        "the client left before the user had answered, so this call did not run and its question was withdrawn",
    )
}

/// Ends the wait and leaves the question in the queue, where a yes holds for the repeated call.
fn leave_unanswered(waiter: &Waiter) -> Refusal {
    waiter.release();
    Refusal::new(
        RefusalCode::Unanswered,
        "this call needs the user's consent, and they have not answered yet. Tell them that Toolweir is waiting for them, and repeat the call unchanged once they have answered",
    )
}
