//! The answers that the policy can give.

use std::rc::Rc;

use toolweir_wire::{Digest, Json, Object};

use crate::class::Class;
use crate::decide::context::{Charge, Renewal, StandingGrant};
use crate::schema::Undeclared;
use crate::servers::catalog::Tool;
use crate::{Method, Refusal};

#[must_use]
pub enum Verdict {
    Pass(Permit),
    Ask(Question),
    Refuse(Refusal),
    /// Nothing speaks against the call so far, but the server must be running and compared with its pins.
    NeedsServer,
    /// It passes if this can be taken from the shared state.
    Costs(Charge),
}

/// Proof that one call passed every check, holding the very bytes that were checked.
/// Only this crate can make one, and it cannot be copied.
pub struct Permit {
    pub(crate) method: Method,
    pub(crate) params: Object,
    pub(crate) class: Class,
    pub(crate) grounds: &'static str,
    pub(crate) tool: Option<Rc<Tool>>,
    pub(crate) renewal: Option<Renewal>,
}

impl Permit {
    pub fn method(&self) -> Method {
        self.method
    }

    pub fn params(&self) -> Object {
        self.params.clone()
    }

    pub fn tool(&self) -> Option<&Rc<Tool>> {
        self.tool.as_ref()
    }

    pub fn class(&self) -> Class {
        self.class
    }

    /// Why the call passed, for the log.
    pub fn grounds(&self) -> &'static str {
        self.grounds
    }

    /// What the user's yes gives beyond this call.
    pub fn renewal(&self) -> Option<&Renewal> {
        self.renewal.as_ref()
    }

    pub fn has_consent(&self) -> bool {
        self.grounds == "consent"
    }

    /// Whether it is a visit to a given address, whose own addresses are then given too.
    pub fn is_visit(&self) -> bool {
        self.grounds == "given-address"
    }

    /// Holds a tool's result to its pinned output schema.
    pub fn check_result(&self, result: Json<'_>) -> Result<(), Refusal> {
        let Some(output) = self.tool.as_ref().and_then(|tool| tool.output.as_ref()) else { return Ok(()) };
        let structured = result.get("structuredContent");
        let conforms = || output.as_ref().is_ok_and(|schema| schema.check(structured, Undeclared::Allow).is_ok());
        // Before 2026-07-28 a null is no value, but what some serialisers write for none.
        let is_unset =
            !structured.is_present() || (structured.raw() == "null" && !result.get("resultType").is_present());
        if is_unset || result.get("isError").is_true() || conforms() {
            return Ok(());
        }
        // The details would quote the result's own keys, which is text that nobody approved.
        Err(Refusal::new(
            "bad-result",
            "the call ran, but its result does not match the tool's approved output schema and was withheld",
        ))
    }
}

/// What the user must agree to.
#[derive(Debug, Clone)]
pub struct Question {
    /// Of the server, the pinned definition, the exact arguments, the context and the reasons.
    pub digest: Digest,
    pub reason: String,
    pub arguments: String,
    /// What the user may say to remember.
    pub rememberable: Vec<StandingGrant>,
    /// It is asked only for what the context has read.
    pub is_due_to_context: bool,
}

/// The user's yes to the question with this digest.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Consent(pub Digest);
