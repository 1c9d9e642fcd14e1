//! Asks the user about a call, a project folder or a protected file, while a request waits.

use tokio::time::Instant;
use toolweir_policy::{Consent, Question, Refusal, RefusalCode};
use toolweir_store::audit::{AuditEvent, LoggedVerdict};
use toolweir_store::grants::GrantKind;
use toolweir_store::queue::{EntryKind, QueueEntry};
use toolweir_wire::{Digest, Doc, Object};

use super::{Approver, Outcome, ShownQuestion, ask};
use crate::caller::{Caller, Request};
use crate::engine::unavailable;

impl Caller {
    /// Asks the policy's question about a call. `None` means that the call must be judged again without a yes.
    ///
    /// This is the only place that makes a [`Consent`], and the engine takes none from outside.
    pub(crate) async fn ask_about_call(
        &self,
        request: Request<'_>,
        question: Question,
        approver: &impl Approver,
        waiting_since: &mut Instant,
    ) -> Result<Option<Consent>, Refusal> {
        let advice = self.advice_on_old_labels(question.is_due_to_context).await.unwrap_or_default();
        let reason = format!("{}{advice}", question.reason());
        let arguments = Doc::parse(question.arguments.as_str());
        let entry = QueueEntry {
            arguments: arguments.map_or_else(|_| "{}".into(), |shown| self.mask_json(request.server, shown.root())),
            can_last: question.rememberable.clone(),
            ..self.entry(EntryKind::Call, request, &reason)
        };
        let asked = self.event(request, LoggedVerdict::Ask, "consent");
        let headline = question.headline();
        let shown = ShownQuestion { entry: &entry, headline: headline.as_deref() };
        let outcome = ask(&self.engine, question.digest(), shown, asked, approver, waiting_since).await?;
        #[expect(clippy::disallowed_methods, reason = "the user's yes to this very question has just been spent")]
        Ok((outcome == Outcome::Yes).then(|| question.into_consent()))
    }

    /// Whether a server that is granted the client's project folders may use `folder`. The user is asked once.
    pub async fn confirm_folder(&self, server: &str, folder: &str, approver: &impl Approver) -> Result<bool, Refusal> {
        let is_granted = async || {
            self.engine.store.has_grant(self.principal(), GrantKind::Root, server, folder).await.map_err(unavailable)
        };
        if is_granted().await? {
            return Ok(true);
        }
        let reason = format!(
            "The server may use the project that you have open, and {folder} is new to it. Credentials there, and files that can run code outside the sandbox, stay protected."
        );
        let entry = QueueEntry {
            principal: self.principal().clone(),
            arguments: Object::new().string("folder", folder).finish(),
            ..QueueEntry::about(EntryKind::Root, server, folder, &reason)
        };
        let asked = AuditEvent {
            server: server.into(),
            tool: folder.into(),
            reason: EntryKind::Root.as_str().into(),
            verdict: LoggedVerdict::Ask,
            ..AuditEvent::by(self.principal())
        };
        let shown = ShownQuestion { entry: &entry, headline: None };
        match ask(&self.engine, entry.digest(), shown, asked, approver, &mut Instant::now()).await {
            Err(refusal) if refusal.code != RefusalCode::Declined => Err(refusal),
            _ => is_granted().await,
        }
    }

    /// Whether a call that is running may change `path`, which is the protected `place` or lies in it.
    pub async fn confirm_protected_change(
        &self,
        request: Request<'_>,
        (path, place): (&str, &str),
        approver: &impl Approver,
    ) -> Result<bool, Refusal> {
        let is_in_folder = path.strip_prefix(place).is_some_and(|rest| rest.starts_with('/'));
        let (path, place) = (self.mask(request.server, path), self.mask(request.server, place));
        let (file, covered) =
            if is_in_folder { (&path, format!("all of {place}")) } else { (&place, "this file".into()) };
        let reason = format!(
            "While it runs `{}`, the server wants to change {file}, which can run code outside the sandbox or hold credentials. A yes covers {covered}, for this call only. After a no the call fails, and may be half done.",
            request.call.subject()
        );
        let entry = QueueEntry {
            arguments: Object::new().string("file", file).finish(),
            ..self.entry(EntryKind::File, request, &reason)
        };
        let digest = Digest::of(&[&entry.digest().0, &Digest::of_value(request.call.arguments).0]);
        let asked = self.event(request, LoggedVerdict::Ask, EntryKind::File.as_str());
        let shown = ShownQuestion { entry: &entry, headline: None };
        Ok(ask(&self.engine, digest, shown, asked, approver, &mut Instant::now()).await? == Outcome::Yes)
    }

    /// Says how to start afresh when `context.apart` refuses a call because of what the model read long ago.
    pub(crate) async fn advise_on_apart(&self, server: &str) {
        let context = self.context_name();
        if self.engine.store.has_old_label(&context, true).await.is_ok_and(|is_old| is_old) {
            let reason =
                format!("Your config keeps it apart from a server that the model has used.{}", self.reset_advice());
            self.notify(QueueEntry { context, ..QueueEntry::about(EntryKind::Notice, server, "", &reason) }).await;
        }
    }

    /// The same for the first question after a long rest, and for each that only old reading has caused. Labels do not
    /// lapse by themselves, since the old conversation may have been resumed.
    async fn advice_on_old_labels(&self, is_due_to_context: bool) -> Option<String> {
        let (store, context) = (&self.engine.store, self.context_name());
        let is_due = store.has_old_label(&context, false).await.ok()?
            && (store.take_long_rest(&context).await.ok()? || is_due_to_context);
        is_due.then(|| self.reset_advice())
    }

    fn reset_advice(&self) -> String {
        format!(
            " Some of what the model read is more than six hours old. When you start a new conversation, run `toolweir context reset {}`.",
            self.context_name()
        )
    }

    fn entry(&self, kind: EntryKind, request: Request<'_>, reason: &str) -> QueueEntry {
        QueueEntry {
            principal: self.principal().clone(),
            context: self.context_name(),
            ..QueueEntry::about(kind, request.server, request.call.subject(), reason)
        }
    }
}
