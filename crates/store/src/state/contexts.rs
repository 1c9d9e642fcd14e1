//! A context is the record of what one model has read. All gateways and hooks under one client share one.

use async_trait::async_trait;
use jiff::Timestamp;
use toolweir_policy::Principal;
use toolweir_policy::decide::context::{Charge, ContextState, Renewal};

use super::Generation;
use crate::error::StoreError;

/// After a rest this long, the next question says how to start a new conversation.
pub const LONG_REST_SECONDS: i64 = 6 * 60 * 60;

/// How long the fingerprints of an idle conversation are kept. Its labels stay, in case it is resumed.
pub const FINGERPRINTS_KEPT_SECONDS: i64 = 30 * 24 * 60 * 60;

#[async_trait(?Send)]
pub trait ContextStore {
    /// Finds or makes the client's context, and notes that it is in use.
    ///
    /// If the client's process, relays and conversation lead to different contexts, those are merged: the labels of
    /// both stay, and what the user allowed in the absorbed one goes. A client that names no conversation goes on in
    /// its program's last context, unless that has been idle for `idle_hours`.
    ///
    /// A gateway repeats this every minute, in the course of a call. So if only the time of use is new and another
    /// connection is writing, it may return at once and store that time afterwards.
    async fn enter_context(&self, client: &ClientIdentity, idle_hours: Option<u32>) -> Result<(), StoreError>;

    /// Reads the client's context in one piece. It fails if the client has not entered one.
    async fn load_context(&self, client: &ClientIdentity) -> Result<ContextSnapshot, StoreError>;

    /// Reads a context by its name, with the grants of the principal that owns it.
    async fn context_state(&self, name: &str) -> Result<Option<ContextState>, StoreError>;

    /// Records what the model is about to read from `server`. It fails if the client has not entered a context.
    ///
    /// It takes the client and not a name, so that no label lands in a context that has just been merged into another.
    /// Past [`MAX_OPEN_PER_SERVER`](super::queue::MAX_OPEN_PER_SERVER) findings from one server, the rest share a label.
    async fn add_labels(
        &self,
        client: &ClientIdentity,
        kinds: &[LabelKind],
        server: &str,
        tool: &str,
    ) -> Result<(), StoreError>;

    /// Takes what a call costs, and returns whether that was to be had. If two connections want the last of a budget, or
    /// want to enter rival servers, only one succeeds. After `false`, load the context and judge the call again.
    async fn charge(&self, name: &str, server: &str, charge: &Charge) -> Result<bool, StoreError>;

    /// Fills a budget up again, after the user's yes.
    async fn renew(&self, name: &str, server: &str, renewal: &Renewal) -> Result<(), StoreError>;

    /// Returns `true` once each time that the context is entered after a long rest.
    async fn take_long_rest(&self, name: &str) -> Result<bool, StoreError>;

    /// Whether the context has a label that is older than a long rest. [`LabelKind::Used`] counts only if `counts_use`.
    async fn has_old_label(&self, name: &str, counts_use: bool) -> Result<bool, StoreError>;

    /// Forgets all that a context has read, and all that was asked and allowed in it. It gets a new epoch.
    async fn reset_context(&self, name: &str) -> Result<(), StoreError>;

    /// Removes the context's findings and no other label. Returns how many there were.
    async fn dismiss_findings(&self, name: &str) -> Result<usize, StoreError>;

    /// The most recently used first.
    async fn recent_contexts(&self, most: u32) -> Result<Vec<ContextSummary>, StoreError>;
}

/// How a gateway or a hook knows its client.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ClientIdentity {
    /// By `TOOLWEIR_CONTEXT`, or by the default token.
    Named(String),
    /// By a named token, which has one context.
    Token(Principal),
    /// By the name of a context that exists, as `toolweir context` shows it.
    Existing(String),
    /// By looking at the processes that started this one.
    Found {
        /// Tells the client's process from every other that there has been.
        process: String,
        /// The processes on the way that seem to relay the client's messages, and could be the client themselves.
        relays: Vec<String>,
        program: String,
        conversation: Option<String>,
    },
}

impl ClientIdentity {
    pub fn principal(&self) -> &Principal {
        match self {
            Self::Token(principal) => principal,
            _ => &Principal::Local,
        }
    }
}

/// What a call is judged against. It is current for as long as the state is unchanged since `generation`.
#[derive(Debug, Clone)]
pub struct ContextSnapshot {
    pub generation: Generation,
    pub state: ContextState,
    /// Whether any server has an untrusted write on record. If none has, no call needs to look for one.
    pub has_untrusted_writes: bool,
}

/// A context as `toolweir context` lists it.
#[derive(Debug, Clone)]
pub struct ContextSummary {
    pub name: String,
    /// The client's program. It is empty for a named context and for a token's.
    pub client: String,
    pub touched_at: Timestamp,
    pub labels: Vec<Label>,
}

/// One thing that a model has read.
#[derive(Debug, Clone)]
pub struct Label {
    pub kind: LabelKind,
    pub server: String,
    /// For a finding, this is the finding's id.
    pub tool: String,
    pub since: Timestamp,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LabelKind {
    /// The model has been in touch with the server.
    Used,
    Private,
    Untrusted,
    /// A result seemed to hold injected instructions.
    Finding,
}

impl LabelKind {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Used => "used",
            Self::Private => "private",
            Self::Untrusted => "untrusted",
            Self::Finding => "finding",
        }
    }

    pub fn parse(word: &str) -> Option<Self> {
        [Self::Used, Self::Private, Self::Untrusted, Self::Finding].into_iter().find(|kind| kind.as_str() == word)
    }
}
