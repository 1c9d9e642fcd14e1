//! What one line of the log says.

use std::borrow::Cow;
use std::fmt;

use serde::{Deserialize, Serialize};
use toolweir_policy::Principal;

/// One decision. It holds no argument and no result, only a digest of the arguments.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct AuditEvent<'a> {
    #[serde(borrow)]
    pub server: Cow<'a, str>,
    #[serde(borrow)]
    pub tool: Cow<'a, str>,
    pub verdict: LoggedVerdict,
    #[serde(borrow)]
    pub reason: Cow<'a, str>,
    #[serde(borrow, skip_serializing_if = "str::is_empty")]
    pub detail: Cow<'a, str>,
    #[serde(borrow, skip_serializing_if = "str::is_empty")]
    pub context: Cow<'a, str>,
    #[serde(borrow, skip_serializing_if = "str::is_empty")]
    pub question: Cow<'a, str>,
    #[serde(borrow, skip_serializing_if = "str::is_empty")]
    pub arguments: Cow<'a, str>,
    /// Who made the call. It is empty for the local user.
    #[serde(borrow, skip_serializing_if = "str::is_empty")]
    pub principal: Cow<'a, str>,
    /// How long an answer lasts beyond its own call: `context` or `always`.
    #[serde(borrow, skip_serializing_if = "str::is_empty")]
    pub remembered: Cow<'a, str>,
}

impl AuditEvent<'_> {
    /// An event with nothing but its principal, to be filled in.
    pub fn by(principal: &Principal) -> Self {
        let principal = if *principal == Principal::Local { "".into() } else { principal.to_string().into() };
        Self { principal, ..Self::default() }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LoggedVerdict {
    /// A call may leave.
    Allow,
    /// A call needs the user's answer.
    Ask,
    /// A call or a connection was refused.
    Deny,
    /// An allowed read got no answer, and is sent again.
    Retry,
    /// An allowed call got no answer.
    Failed,
    /// The user said yes.
    Approved,
    /// The user said no.
    Declined,
    /// A change to a server awaits review.
    Hold,
    /// A review approved a server's definitions.
    Pinned,
    /// Anything else that the user should know.
    Notice,
    /// What a damaged line reads as, or one with a newer Toolweir's word. It is never written.
    #[default]
    #[serde(other)]
    Unknown,
}

impl LoggedVerdict {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Allow => "allow",
            Self::Ask => "ask",
            Self::Deny => "deny",
            Self::Retry => "retry",
            Self::Failed => "failed",
            Self::Approved => "approved",
            Self::Declined => "declined",
            Self::Hold => "hold",
            Self::Pinned => "pinned",
            Self::Notice => "notice",
            Self::Unknown => "unknown",
        }
    }
}

impl fmt::Display for LoggedVerdict {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.as_str())
    }
}
