//! Asks the user whether a server may have hosts or paths that it was refused.

use tokio::time::Instant;
use toolweir_policy::access::{AccessAnswer, AccessQuestion, PathOffer, PathScope};
use toolweir_policy::servers::catalog::Server;
use toolweir_policy::{Refusal, RefusalCode};
use toolweir_store::audit::{AuditEvent, LoggedVerdict};
use toolweir_store::grants::GrantKind;
use toolweir_store::queue::{EntryKind, QueueEntry};

use super::{Approver, ShownQuestion, ask};
use crate::caller::Caller;
use crate::engine::unavailable;

impl Caller {
    /// Asks `question`, unless all that it is about has been granted meanwhile. `server` is as it runs now.
    ///
    /// The config and the context say whether it was allowed, so a yes to another call's question counts too.
    pub async fn confirm_access(
        &self,
        server: &Server,
        question: &AccessQuestion,
        approver: &impl Approver,
    ) -> AccessAnswer {
        if self.has_access(&server.name, question).await == Ok(true) {
            return AccessAnswer::Allowed;
        }
        // The question says what else the server has, and that includes what this very call was just granted.
        let catalog = self.engine.catalog();
        let server = catalog.servers.get(&server.name).map_or(server, |now| now);
        let entry = self.entry_about_access(server, question);
        let headline = self.mask(&server.name, &question.headline(&server.settings));
        let shown = ShownQuestion { entry: &entry, headline: Some(&headline) };
        let asked = self.access_event(&server.name, &entry.tool, entry.kind.as_str(), LoggedVerdict::Ask);
        let outcome = ask(&self.engine, entry.digest(), shown, asked, approver, &mut Instant::now()).await;
        match outcome.map_err(|refusal| refusal.code) {
            _ if self.has_access(&server.name, question).await == Ok(true) => AccessAnswer::Allowed,
            Err(RefusalCode::Declined) => AccessAnswer::Declined,
            Err(RefusalCode::Unanswered) => AccessAnswer::Unanswered,
            _ => AccessAnswer::Unasked,
        }
    }

    /// The question as the queue holds it.
    pub fn entry_about_access(&self, server: &Server, question: &AccessQuestion) -> QueueEntry {
        let mut reason = self.mask(&server.name, &question.reason(&server.settings));
        if self.principal().token_name().is_some() {
            reason.push_str(
                " What goes into the config holds for everyone who uses this gateway, not only for this token.",
            );
        }
        let (kind, context) = match question {
            AccessQuestion::Hosts(_) => (EntryKind::Host, String::new()),
            AccessQuestion::Paths(_) => (EntryKind::Path, self.context_name()),
        };
        QueueEntry {
            principal: self.principal().clone(),
            arguments: question.arguments(),
            context,
            ..QueueEntry::about(kind, &server.name, &question.subject(), &reason)
        }
    }

    /// Logs that `server` had to do without the hosts or paths in `subject`.
    pub fn log_refused_access(&self, server: &str, subject: &str, refusal: &Refusal) {
        let subject = self.mask(server, subject);
        let event = self.access_event(server, &subject, refusal.code.as_str(), LoggedVerdict::Deny);
        // The server was refused whether or not that can be written down.
        let _ = self.engine.log(&AuditEvent { detail: self.mask(server, &refusal.text).into(), ..event });
    }

    async fn has_access(&self, server: &str, question: &AccessQuestion) -> Result<bool, Refusal> {
        self.engine.reload()?;
        let Some(configured) = self.engine.catalog().servers.get(server).cloned() else { return Ok(false) };
        let grants = &configured.settings.sandbox;
        let offers = match question {
            AccessQuestion::Hosts(hosts) => return Ok(hosts.iter().all(|host| grants.hosts().contains(host))),
            AccessQuestion::Paths(offers) => offers,
        };
        let for_context = self.context().await?.paths_of(server);
        for offer @ PathOffer { path, is_write, scope, .. } in offers {
            let mut listed = grants.write.iter().chain(grants.read.iter().filter(|_| !is_write));
            let is_confirmed =
                async || self.engine.store.has_grant(self.principal(), GrantKind::Root, server, path).await;
            if !(offer.config_entry().is_none_or(|entry| listed.any(|known| known == entry))
                && offer.standing_grant().is_none_or(|grant| for_context.contains(&grant))
                && (*scope != PathScope::Project || is_confirmed().await.map_err(unavailable)?))
            {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn access_event<'a>(
        &self,
        server: &'a str,
        subject: &'a str,
        reason: &'a str,
        verdict: LoggedVerdict,
    ) -> AuditEvent<'a> {
        AuditEvent {
            server: server.into(),
            tool: subject.into(),
            reason: reason.into(),
            context: self.context_name().into(),
            verdict,
            ..AuditEvent::by(self.principal())
        }
    }
}
