//! The questions that wait for the user, shared by every gateway, the command line and the page.

use std::path::Path;

use async_trait::async_trait;
use toolweir_policy::Principal;
use toolweir_policy::decide::narrow_rule::{NarrowRule, UserFiles};
use toolweir_policy::servers::StandingGrant;
use toolweir_wire::{Digest, Doc};

use super::grants::GrantKind;
use crate::error::StoreError;
use crate::files::places::Places;

/// The most open questions of one kind about one server, from one context of one principal. More would bury the user.
pub const MAX_OPEN_PER_SERVER: u32 = 100;

/// The bytes that the arguments of those questions may take up together.
pub const MAX_OPEN_BYTES: u32 = 128 << 20;

/// How long a question stays in the queue.
pub const QUESTION_KEPT_SECONDS: i64 = 24 * 60 * 60;

/// Wherever `expires` stands, an answer that is older than that many seconds counts for nothing.
#[async_trait(?Send)]
pub trait QueueStore {
    /// Puts a question in the queue, unless its principal has one with this digest whose answer has not been spent.
    async fn enqueue(&self, digest: Digest, entry: &QueueEntry, expires: u32) -> Result<Enqueued, StoreError>;

    /// Like `enqueue`, for a call that waits for the answer. It returns `None` if the queue is full.
    async fn enqueue_and_wait(
        &self,
        digest: Digest,
        entry: &QueueEntry,
        expires: u32,
    ) -> Result<Option<Waiter>, StoreError>;

    async fn answer_state(&self, id: &str, expires: u32) -> Result<AnswerState, StoreError>;

    /// Uses an answer up. Of all the connections that try, exactly one gets `true`.
    async fn spend_answer(&self, id: &str) -> Result<bool, StoreError>;

    /// Every principal's open questions, oldest first.
    ///
    /// A finding is always among them while it is a label of a named context or a token's. No person sees the questions
    /// of those as they come, so a finding that had left the queue would stop a job with nothing to show why.
    async fn pending(&self) -> Result<Vec<PendingEntry>, StoreError>;

    /// Takes a server's questions of one kind out of the queue, but for those to `keep`.
    async fn withdraw(
        &self,
        server: &str,
        kind: EntryKind,
        keep: &dyn for<'e> Fn(&'e QueueEntry) -> bool,
    ) -> Result<(), StoreError>;

    /// Whether the question `id` was put in the queue with `digest`.
    async fn was_asked_with(&self, id: &str, digest: Digest) -> Result<bool, StoreError>;
}

/// A question or a notice for the user.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct QueueEntry {
    /// Whose question it is. Its answer holds for nobody else.
    pub principal: Principal,
    pub kind: EntryKind,
    pub server: String,
    /// The tool that is called, or the other subject that `kind` names.
    pub tool: String,
    /// JSON text, with secrets masked.
    pub arguments: String,
    pub reason: String,
    pub context: String,
    /// The grants that a yes gives if the user asks to remember it.
    pub can_last: Vec<StandingGrant>,
}

impl QueueEntry {
    /// An entry that is about a server, not about one call in one context. It starts as the local user's.
    pub fn about(kind: EntryKind, server: &str, subject: &str, reason: &str) -> Self {
        Self {
            principal: Principal::Local,
            kind,
            server: server.into(),
            tool: subject.into(),
            arguments: "{}".into(),
            reason: reason.into(),
            context: String::new(),
            can_last: Vec::new(),
        }
    }

    /// The entry that [`QueueStore::pending`] makes for a finding that has none.
    pub fn for_unlisted_finding(principal: Principal, server: &str, finding: &str, context: &str) -> Self {
        let reason = format!(
            "A result seemed to give the model orders. The model has read it, so your rules and remembered answers are suspended in the conversation `{context}` until you dismiss this."
        );
        Self { principal, ..Self::about(EntryKind::Finding, server, finding, &reason) }
    }

    /// Names the server, and the tool or other subject.
    pub fn title(&self) -> String {
        match self.kind {
            _ if self.tool.is_empty() => self.server.clone(),
            EntryKind::Call | EntryKind::File => format!("{}/{}", self.server, self.tool),
            _ => format!("{}: {}", self.server, self.tool),
        }
    }

    /// What remembering a yes would mean, in words.
    pub fn describe_remembering(&self) -> String {
        let meanings = self
            .can_last
            .iter()
            .map(GrantKind::of_standing)
            .map(|(kind, subject)| kind.describe(&self.server, subject));
        meanings.collect::<Vec<_>>().join("; ")
    }

    /// A digest that is the same for two entries that say the same.
    pub fn digest(&self) -> Digest {
        Digest::of(
            &[self.kind.as_str(), &self.server, &self.tool, &self.arguments, &self.reason, &self.context]
                .map(str::as_bytes),
        )
    }

    /// The rule that would cover this call and its like, if all its targets can be bound. Only the local user's calls
    /// have one, since a rule holds for every caller.
    pub fn narrow_rule(&self, places: &Places) -> Option<NarrowRule> {
        if self.kind != EntryKind::Call || self.principal != Principal::Local {
            return None;
        }
        let (arguments, files) =
            (Doc::parse(self.arguments.as_str()).ok()?, UserFiles { home: &places.home, is_folder: Path::is_dir });
        NarrowRule::for_call(&self.server, &self.tool, arguments.root(), files)
    }
}

/// An entry that waits in the queue.
#[derive(Debug, Clone)]
pub struct PendingEntry {
    pub id: String,
    pub asked_at: jiff::Timestamp,
    pub entry: QueueEntry,
    /// Whether a call is waiting for its answer right now.
    pub is_awaited: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum EntryKind {
    Call,
    /// Something to look at with `review`. A yes cannot settle it.
    Review,
    /// The hosts that a server was refused. They stand in `tool`, and a yes grants them.
    Host,
    /// The files and folders that a server was refused. A yes grants those in `arguments`.
    Path,
    /// A project folder of the client's that a server is to get, for good.
    Root,
    /// A protected file that a running call is waiting to change. A yes holds for that call.
    File,
    /// Something to know. Either answer dismisses it.
    Notice,
    /// A suspected injection, whose id stands in `tool`. A yes dismisses it for good.
    Finding,
}

impl EntryKind {
    const ALL: [Self; 8] =
        [Self::Call, Self::Review, Self::Host, Self::Path, Self::Root, Self::File, Self::Notice, Self::Finding];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Call => "call",
            Self::Review => "review",
            Self::Host => "host",
            Self::Path => "path",
            Self::Root => "root",
            Self::File => "file",
            Self::Notice => "notice",
            Self::Finding => "finding",
        }
    }

    /// Whether a no stands for as long as the question is kept. A server could otherwise ask again at every call.
    pub fn keeps_no(self) -> bool {
        matches!(self, Self::Host | Self::Path)
    }

    pub fn parse(word: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.as_str() == word)
    }
}

/// How long a yes is to last beyond its own call.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Remember {
    Context,
    Always,
}

impl Remember {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Context => "context",
            Self::Always => "always",
        }
    }

    pub fn parse(word: &str) -> Option<Self> {
        [Self::Context, Self::Always].into_iter().find(|span| span.as_str() == word)
    }
}

/// What became of a question that was put in the queue. The text is its id.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Enqueued {
    New(String),
    /// The same question was there already.
    Merged(String),
    QueueFull,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum AnswerState {
    Open,
    Allowed,
    Denied,
    /// The question was withdrawn, or its yes has expired or gone to an identical call.
    Gone,
}

/// Shows that a call is waiting for an answer.
///
/// If it is dropped without [`release`](Self::release), or its process dies, the call was cancelled. The question is then
/// withdrawn with any yes that it has, unless another call waits on it too.
pub struct Waiter {
    /// The question's id.
    pub id: String,
    claim: Box<dyn WaitClaim>,
}

/// How one database tells other processes that a call is waiting.
pub trait WaitClaim: Send {
    /// Ends the claim in good order. It must not wait, and a second call does nothing.
    fn release(&self);
}

impl Waiter {
    pub fn new(id: String, claim: impl WaitClaim + 'static) -> Self {
        Self { id, claim: Box::new(claim) }
    }

    /// Stops waiting and leaves the question alone: it has been acted on, or the model was told to repeat the call.
    pub fn release(&self) {
        self.claim.release();
    }
}
