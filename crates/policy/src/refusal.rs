//! Why a call was not carried out, or its result not passed on.

use std::fmt;

/// A "no" from any part of Toolweir.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Refusal {
    pub code: RefusalCode,
    /// The explanation for the model. It says why, never how to approve, and quotes no text that nobody approved.
    pub text: String,
}

impl Refusal {
    pub fn new(code: RefusalCode, text: impl Into<String>) -> Self {
        Self { code, text: text.into() }
    }
}

/// Whose doing a refusal is, and so who can put it right.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cause {
    /// The user's config, review or answer does not allow the call. Nothing is broken.
    UserPolicy,
    /// The client or its model sent something wrong, or left.
    Caller,
    /// The server failed, changed or misbehaved.
    Server,
    /// Toolweir could not do its own work.
    Toolweir,
}

/// Declares the codes from one table, so that none can lack its word, its cause or its place in `ALL`.
macro_rules! refusal_codes {
    ($($(#[$doc:meta])* $name:ident = $word:literal, $cause:ident;)*) => {
        /// The kind of a refusal. Code that reacts to a refusal matches on this, never on the text.
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        pub enum RefusalCode {
            $($(#[$doc])* $name,)*
        }

        impl RefusalCode {
            pub const ALL: &[Self] = &[$(Self::$name),*];

            /// The word in the audit log's `reason`. Users search for these words, so they do not change.
            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$name => $word,)*
                }
            }

            pub fn cause(self) -> Cause {
                match self {
                    $(Self::$name => Cause::$cause,)*
                }
            }
        }
    };
}

refusal_codes! {
    /// A `deny` rule applies to the call.
    Rule = "rule", UserPolicy;
    /// `context.apart` keeps the server from one that the model has used already.
    Apart = "apart", UserPolicy;
    /// The user has not reviewed the server.
    Unreviewed = "unreviewed", UserPolicy;
    /// The server's command, variables or sandbox settings go beyond those that the user approved.
    LaunchChanged = "launch-changed", UserPolicy;
    /// The call would change a protected file, or touch Toolweir's own files.
    ProtectedPath = "protected-path", UserPolicy;
    /// The server was kept from a host that it is not granted.
    Host = "host", UserPolicy;
    /// The server was kept from a file or a folder that it is not granted.
    Path = "path", UserPolicy;
    /// The user said no.
    Declined = "declined", UserPolicy;
    /// The user has been asked and has not answered yet.
    Unanswered = "unanswered", UserPolicy;
    /// The config or the lock cannot be read.
    BrokenConfig = "broken-config", UserPolicy;

    /// No approved server, tool or prompt has the name.
    Unknown = "unknown", Caller;
    /// The arguments do not fit the approved schema.
    InvalidArguments = "invalid-arguments", Caller;
    /// The call would lose a secret, since its placeholder is damaged, unknown or cannot be swapped back.
    Placeholder = "placeholder", Caller;
    /// The write would drop invisible characters that were kept from the model.
    RemovedCharacters = "removed-characters", Caller;
    /// The call would move a token that Toolweir adds to a server's requests.
    InjectedToken = "injected-token", Caller;
    /// Too many of the caller's questions are waiting for the user.
    QueueFull = "queue-full", Caller;
    /// The client left before the user answered.
    Withdrawn = "withdrawn", Caller;
    /// The client has gone, its token was revoked, or the gateway is stopping.
    Closed = "closed", Caller;
    /// The client could not answer the server's question.
    QuestionFailed = "question-failed", Caller;

    /// The definition differs from the approved one.
    Changed = "changed", Server;
    /// The server no longer offers the tool or prompt.
    Removed = "removed", Server;
    /// The server did not list its definitions, so they could not be compared with the approved ones.
    Unverified = "unverified", Server;
    /// The tool's schema cannot be used to check a call.
    UnusableSchema = "unusable-schema", Server;
    /// The result is malformed, or does not fit the approved schema.
    BadResult = "bad-result", Server;
    /// The server's question to the client is malformed.
    BadQuestion = "bad-question", Server;
    /// The result seems to hold injected instructions, and the config says to withhold such results.
    Injection = "injection", Server;
    /// The resource is an MCP App's page, which could send data anywhere.
    AppPage = "app-page", Server;
    /// The server needs the user to finish a step in their browser.
    NeedsVisit = "needs-visit", Server;
    /// The server must restart, and is still finishing a write.
    ServerBusy = "server-busy", Server;
    /// The server could not be started, or did not answer.
    ServerFailed = "server-failed", Server;
    /// The connection or session ended during the call.
    Disconnected = "disconnected", Server;
    /// The server kept changing or stopping while the call was checked.
    Unsettled = "unsettled", Server;

    /// Toolweir cannot read or write its own state.
    StateUnavailable = "state-unavailable", Toolweir;
}

impl fmt::Display for RefusalCode {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.as_str())
    }
}
