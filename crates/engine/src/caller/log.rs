//! A caller's request, and its lines in the audit log.

use toolweir_policy::{Call, Refusal};
use toolweir_store::audit::{AuditEvent, LoggedVerdict};

use super::Caller;

/// A call as its transport has routed it.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub server: &'a str,
    pub call: Call<'a>,
    /// The tool's name in the log. Clients have names of their own for their built-in tools.
    pub logged_as: &'a str,
}

impl<'a> Request<'a> {
    pub fn new(server: &'a str, call: Call<'a>) -> Self {
        Self { server, call, logged_as: call.subject() }
    }
}

impl Caller {
    /// Logs that a request was refused (`Deny`), got no answer (`Failed`), or is sent again (`Retry`).
    pub async fn log_failure(&self, request: Request<'_>, verdict: LoggedVerdict, refusal: &Refusal) {
        self.engine.read_secret_files().await;
        let event = self.event(request, verdict, refusal.code.as_str()).await;
        // The call has failed whether or not that can be written down.
        let _ = self.engine.log(&AuditEvent { detail: self.mask(request.server, &refusal.text).into(), ..event });
    }

    pub(crate) async fn event<'a>(
        &self,
        request: Request<'a>,
        verdict: LoggedVerdict,
        reason: &'a str,
    ) -> AuditEvent<'a> {
        // The digest is keyed, since a short password could be found again from a plain one.
        let arguments = request.call.arguments;
        let key = if arguments.is_present() { self.engine.digest_key().await.ok() } else { None };
        AuditEvent {
            server: request.server.into(),
            tool: request.logged_as.into(),
            reason: reason.into(),
            context: self.context_name().into(),
            arguments: key.map(|key| key.digest(&[arguments.raw().as_bytes()]).short(16)).unwrap_or_default().into(),
            verdict,
            ..AuditEvent::by(&self.principal)
        }
    }
}
