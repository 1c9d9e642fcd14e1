//! Takes back what Toolweir remembers: the user's lasting answers, and what a model has read or written.
//!
//! Each operation logs what it did, and returns the same sentence for the user.

use std::path::Path;

use toolweir_store::audit::AuditEvent;
use toolweir_store::audit::LoggedVerdict;
use toolweir_store::contexts::ContextSummary;

use crate::text::count;
use crate::{Admin, AdminError};

impl Admin {
    /// The context of this name, or without a name the one that was used last.
    pub async fn find_context(&self, name: Option<&str>) -> Result<ContextSummary, AdminError> {
        let mut contexts = self.store.recent_contexts(u32::MAX).await?.into_iter();
        contexts.find(|context| name.is_none_or(|name| name == context.name)).ok_or(AdminError::NoContext)
    }

    /// Forgets what the model of a context has read.
    pub async fn reset_context(&self, name: Option<&str>) -> Result<String, AdminError> {
        let name = self.find_context(name).await?.name;
        self.store.reset_context(&name).await?;
        self.record_change(format!("Reset {name}. Toolweir now assumes that its model has read nothing."))
    }

    /// Declares a context's suspected injections false alarms, so that rules and remembered answers apply again.
    pub async fn dismiss_findings(&self, name: Option<&str>) -> Result<String, AdminError> {
        let name = self.find_context(name).await?.name;
        let dismissed = self.store.dismiss_findings(&name).await?;
        self.record_change(format!("Dismissed {} in {name}.", count(dismissed, "suspected injection")))
    }

    /// Trusts again what a server stored after the model had read untrusted content. `path` must be a real path.
    pub async fn trust_stored_data(&self, server: &str, path: Option<&Path>) -> Result<String, AdminError> {
        let cleared = self.store.clear_untrusted_writes(server, path).await?;
        self.record_change(format!("Cleared {} on what {server} has stored.", count(cleared, "\"untrusted\" mark")))
    }

    /// Takes back the lasting answers about a server: those of one token, or everyone's.
    pub async fn forget_answers(&self, server: &str, token: Option<&str>) -> Result<String, AdminError> {
        let principal = match token {
            Some(token) => Some(self.principal_of(token).await?),
            None => None,
        };
        let forgotten = self.store.forget_grants(principal.as_ref(), server).await?;
        self.record_change(format!("Forgot {} about {server}.", count(forgotten, "answer")))
    }

    fn record_change(&self, done: String) -> Result<String, AdminError> {
        let detail = done.as_str().into();
        self.open_log().append(&AuditEvent {
            verdict: LoggedVerdict::Notice,
            reason: "context".into(),
            detail,
            ..AuditEvent::default()
        })?;
        Ok(done)
    }
}
