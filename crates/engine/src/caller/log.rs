//! A caller's request, and its lines in the audit log.

use toolweir_policy::{Call, Refusal, RefusalCode};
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
    pub fn log_failure(&self, request: Request<'_>, verdict: LoggedVerdict, refusal: &Refusal) {
        let event = self.event(request, verdict, refusal.code.as_str());
        // The call has failed whether or not that can be written down.
        let _ = self.engine.log(&AuditEvent { detail: self.mask(request.server, &refusal.text).into(), ..event });
    }

    /// Logs that a call which had been permitted was cancelled before it could be sent.
    pub fn log_unsent(&self, request: Request<'_>) {
        let event = self.event(request, LoggedVerdict::Failed, RefusalCode::Withdrawn.as_str());
        let _ = self.engine.log(&AuditEvent { detail: "the call was cancelled before it was sent".into(), ..event });
    }

    pub(crate) fn event<'a>(&self, request: Request<'a>, verdict: LoggedVerdict, reason: &'a str) -> AuditEvent<'a> {
        // The digest is keyed, since a short password could be found again from a plain one.
        let arguments = request.call.arguments;
        let key = self.snapshot.borrow().as_ref().map(|snapshot| snapshot.key).filter(|_| arguments.is_present());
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
