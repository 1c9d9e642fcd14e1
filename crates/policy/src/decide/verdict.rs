//! The answers that the policy can give.

use std::fmt;
use std::rc::Rc;

use toolweir_wire::{Digest, Json, Object};

use super::reason::Reason;
use crate::class::{Class, Effect};
use crate::decide::context::{Charge, Renewal};
use crate::schema::Schema;
use crate::servers::StandingGrant;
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
    pub(crate) grounds: Grounds,
    pub(crate) tool: Option<Rc<Tool>>,
    pub(crate) renewal: Option<Renewal>,
    pub(crate) consented: Option<Vec<String>>,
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
    pub fn grounds(&self) -> Grounds {
        self.grounds
    }

    /// What the user's yes gives beyond this call.
    pub fn renewal(&self) -> Option<&Renewal> {
        self.renewal.as_ref()
    }

    /// If the user said yes to this call: the servers whose private data the model had read by then.
    pub fn consented_sources(&self) -> Option<&[String]> {
        self.consented.as_deref()
    }

    /// Whether it is a visit to a given address, whose own addresses are then given too.
    pub fn is_visit(&self) -> bool {
        self.grounds == Grounds::GivenAddress
    }

    /// The tool's pinned output schema, if `result` breaks it.
    pub fn schema_broken_by(&self, result: Json<'_>) -> Option<&Schema> {
        self.tool.as_ref()?.output.as_ref().filter(|schema| !schema.admits_result(result))
    }
}

/// Why a call may pass.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Grounds {
    /// It is a read, and no private data is new to where it goes.
    Read,
    /// An `allow` rule covers it.
    Rule,
    /// It is a read, and the server's `accepts` or a remembered yes covers each private source.
    Accepts,
    /// It is a read that fits in the bytes which a recent yes left for its server.
    Allowance,
    /// It is a visit to a host that the user has allowed.
    AllowedHost,
    /// It is a visit to an address that the model did not make up.
    GivenAddress,
    /// The user said yes to this very call.
    Consent,
}

impl Grounds {
    /// The word in the audit log's `reason`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::Rule => "rule",
            Self::Accepts => "accepts",
            Self::Allowance => "allowance",
            Self::AllowedHost => "allowed-host",
            Self::GivenAddress => "given-address",
            Self::Consent => "consent",
        }
    }
}

impl fmt::Display for Grounds {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.as_str())
    }
}

/// What the user must agree to.
#[derive(Debug, Clone)]
pub struct Question {
    pub(crate) digest: Digest,
    pub effect: Effect,
    /// Why the user is asked, with the gravest reason first.
    pub reasons: Vec<Reason>,
    /// The arguments as JSON text, without the secrets that were kept from the model.
    pub arguments: String,
    /// What the user may say to remember.
    pub rememberable: Vec<StandingGrant>,
    /// The call would run unasked if the model had read nothing.
    pub is_due_to_context: bool,
}

impl Question {
    /// Covers the principal, the server, the pinned definition, the exact arguments, the context and what is at stake.
    pub fn digest(&self) -> Digest {
        self.digest
    }

    /// Turns the question into its yes. Only the engine may, once it has spent the user's answer; a lint holds it to that.
    pub fn into_consent(self) -> Consent {
        Consent(self.digest)
    }

    /// All the reasons, in words.
    pub fn reason(&self) -> String {
        self.reasons.iter().flat_map(Reason::sentences).collect::<Vec<_>>().join(" ")
    }

    /// The one sentence to show where there is room for no more. A write with nothing else against it needs none.
    pub fn headline(&self) -> Option<String> {
        self.reasons.first().filter(|reason| **reason != Reason::Writes)?.sentences().into_iter().next()
    }
}

/// The user's yes to one question. It cannot be copied, and it comes only from a question that the policy has asked:
///
/// ```
/// # use toolweir_policy::{Consent, Question};
/// fn consent(question: Question) -> Consent {
///     question.into_consent()
/// }
/// ```
/// ```compile_fail
/// # use toolweir_policy::{Consent, Question};
/// fn consent(question: Question) -> Consent {
///     Consent(question.digest())
/// }
/// ```
#[derive(Debug)]
pub struct Consent(pub(crate) Digest);
