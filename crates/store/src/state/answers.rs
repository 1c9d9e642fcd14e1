//! Takes the user's answer to a question. The client's form, the terminal and the page all come here.
//!
//! [`AnswerEffects`] works out what an answer does, so that every database does the same.

use async_trait::async_trait;
use toolweir_policy::decide::narrow_rule::NarrowRule;

use super::grants::{GrantKind, StoredGrant};
use super::queue::{EntryKind, QueueEntry, Remember};
use crate::audit::{AuditEvent, AuditLog, LoggedVerdict};
use crate::error::StoreError;
use crate::files::places::Places;
use crate::settings::edits;

#[async_trait(?Send)]
pub trait AnswerStore {
    /// Closes the question, stores its [`AnswerEffects`], and logs the answer. The first answer to a question wins.
    ///
    /// If any of that fails, the question stays open, so no answer counts without being in the log.
    async fn take_answer(
        &self,
        answer: UserAnswer<'_>,
        places: &Places,
        log: &AuditLog,
    ) -> Result<AnswerOutcome, StoreError>;

    /// How many calls with the tool and targets of `rule` the user has allowed in the last day.
    async fn count_yeses(&self, rule: &NarrowRule) -> Result<u32, StoreError>;
}

#[derive(Debug, Clone, Copy)]
pub struct UserAnswer<'a> {
    /// The question's whole id.
    pub id: &'a str,
    pub allowed: bool,
    pub remember: Option<Remember>,
    pub channel: AnswerChannel,
}

/// Where the user answered.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum AnswerChannel {
    Form,
    CommandLine,
    Console,
}

impl AnswerChannel {
    fn as_str(self) -> &'static str {
        match self {
            Self::Form => "form",
            Self::CommandLine => "command-line",
            Self::Console => "console",
        }
    }
}

#[derive(Debug, Clone)]
#[must_use]
pub enum AnswerOutcome {
    /// The answer counted. `summary` tells the user what it did, and `is_awaited` whether a call was waiting for it.
    Settled { entry: Box<QueueEntry>, summary: String, is_awaited: bool },
    /// The question has an answer already, has expired, or its call was cancelled.
    NotWaiting,
    /// A yes cannot approve a change to this server; only a review can.
    NeedsReview { server: String },
}

/// What one answer does. A database stores it in one transaction, and calls [`publish`](Self::publish) before the commit.
pub struct AnswerEffects<'a> {
    answer: UserAnswer<'a>,
    entry: &'a QueueEntry,
    /// How long the answer lasts beyond its own call.
    remembered: Option<Remember>,
}

impl<'a> AnswerEffects<'a> {
    /// `None` for a yes that only a review can give. A wish to remember what cannot last is ignored.
    pub fn of(answer: UserAnswer<'a>, entry: &'a QueueEntry) -> Option<Self> {
        let remembered = match entry.kind {
            _ if !answer.allowed => None,
            EntryKind::Review => return None,
            EntryKind::Host | EntryKind::Root | EntryKind::Finding => Some(Remember::Always),
            EntryKind::Call => answer.remember.filter(|_| !entry.can_last.is_empty()),
            EntryKind::File | EntryKind::Notice => None,
        };
        Some(Self { answer, entry, remembered })
    }

    /// The grants to store. A [`GrantKind::Dismissed`] also lifts its finding from all of the principal's contexts.
    pub fn grants(&self) -> Vec<StoredGrant> {
        let QueueEntry { principal, server, tool, can_last, .. } = self.entry;
        let grant = |(kind, subject): (GrantKind, &str)| StoredGrant {
            principal: principal.clone(),
            kind,
            server: server.clone(),
            subject: subject.into(),
        };
        match (self.entry.kind, self.remembered) {
            (EntryKind::Root, Some(_)) => vec![grant((GrantKind::Root, tool))],
            (EntryKind::Finding, Some(_)) => vec![grant((GrantKind::Dismissed, tool))],
            (EntryKind::Call, Some(_)) => can_last.iter().map(GrantKind::of_standing).map(grant).collect(),
            _ => Vec::new(),
        }
    }

    /// The context that the grants last for, or `None` if they last for good.
    pub fn context(&self) -> Option<&'a str> {
        (self.remembered == Some(Remember::Context)).then_some(&self.entry.context)
    }

    /// The host that the server may now reach. That holds for everyone, so the database withdraws every principal's
    /// questions about it: a no to one of them would deny nothing.
    pub fn granted_host(&self) -> Option<&'a str> {
        (self.answer.allowed && self.entry.kind == EntryKind::Host).then_some(&self.entry.tool)
    }

    /// The rule under which [`AnswerStore::count_yeses`] is to count this answer.
    pub fn counted_rule(&self, places: &Places) -> Option<NarrowRule> {
        if self.answer.allowed { self.entry.narrow_rule(places) } else { None }
    }

    /// Does what lies outside the database: logs the answer, and adds a granted host to the config. Returns a sentence
    /// that tells the user what the answer did.
    pub fn publish(&self, places: &Places, log: &AuditLog) -> Result<String, StoreError> {
        let (UserAnswer { id, allowed, channel, .. }, entry) = (self.answer, self.entry);
        let summary = if allowed { self.describe_yes() } else { self.describe_no() };
        let event = AuditEvent {
            server: entry.server.as_str().into(),
            tool: entry.tool.as_str().into(),
            verdict: if allowed { LoggedVerdict::Approved } else { LoggedVerdict::Declined },
            reason: channel.as_str().into(),
            detail: summary.as_str().into(),
            context: entry.context.as_str().into(),
            question: id.into(),
            remembered: self.remembered.map_or("", Remember::as_str).into(),
            ..AuditEvent::by(&entry.principal)
        };
        log.append(&event)?;
        // This comes after the log's line, since a rollback would not take the host out of the config again.
        if let Some(host) = self.granted_host()
            && let Err(error) = edits::grant_host(places, &entry.server, host)
        {
            let detail =
                format!("The server may not reach the host after all, and the question stays open: {error}").into();
            log.append(&AuditEvent { verdict: LoggedVerdict::Notice, detail, remembered: "".into(), ..event })?;
            return Err(error);
        }
        Ok(summary)
    }

    fn describe_yes(&self) -> String {
        let QueueEntry { principal, server, tool: subject, .. } = self.entry;
        let whose = principal.token_name().map(|name| format!(" for the token {name}")).unwrap_or_default();
        match (self.entry.kind, self.remembered) {
            (EntryKind::Host, _) => format!(
                "`{server}` may now reach {subject}, for every client and token. To take that back, remove the host from the server's `sandbox.net` in the config."
            ),
            (EntryKind::Root, _) => {
                format!("`{server}` may now use the folder {subject}{whose}, in every conversation.")
            }
            (EntryKind::Finding, _) => format!(
                "Dismissed as a false alarm{whose}. This warning will not come again, and no longer suspends your rules and remembered answers."
            ),
            (EntryKind::Notice | EntryKind::Review, _) => "Dismissed.".into(),
            (EntryKind::Call, None) | (EntryKind::File, _) => format!("Allowed, once: {}.", self.entry.title()),
            (EntryKind::Call, Some(_)) => {
                let span =
                    self.context().map_or("from now on".into(), |context| format!("in the conversation `{context}`"));
                format!("Allowed, and remembered {span}{whose}: {}.", self.entry.describe_remembering())
            }
        }
    }

    fn describe_no(&self) -> String {
        match self.entry.kind {
            EntryKind::Finding => {
                "Not dismissed. If the model has read that result, your rules and remembered answers stay suspended in its conversation. Once that is over, run `toolweir context reset`."
                    .into()
            }
            EntryKind::Notice | EntryKind::Review => "Dismissed.".into(),
            EntryKind::Call | EntryKind::Host | EntryKind::Root | EntryKind::File => {
                format!("Denied: {}.", self.entry.title())
            }
        }
    }
}
