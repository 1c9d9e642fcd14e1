//! Takes the user's answer to a question. The client's form, the terminal and the page all come here.
//!
//! [`AnswerEffects`] works out what an answer does, so that every database does the same.

use async_trait::async_trait;
use toolweir_policy::access::{AccessQuestion, PathOffer, PathScope};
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
            EntryKind::Path if PathOffer::all_in(&entry.arguments).iter().all(|path| path.config_entry().is_none()) => {
                Some(Remember::Context)
            }
            EntryKind::Host | EntryKind::Path | EntryKind::Root | EntryKind::Finding => Some(Remember::Always),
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
            (EntryKind::Path, Some(_)) => {
                let stored = |offer: &PathOffer| match offer.standing_grant() {
                    Some(standing) => Some(grant(GrantKind::of_standing(&standing))),
                    None => (offer.scope == PathScope::Project).then(|| grant((GrantKind::Root, &offer.path))),
                };
                self.granted_paths().iter().filter_map(stored).collect()
            }
            _ => Vec::new(),
        }
    }

    /// Whether the database first forgets every project that anyone has confirmed for the server. Those were confirmed
    /// for reading, and this answer makes `$roots` writable.
    pub fn withdraws_projects(&self) -> bool {
        self.granted_paths().iter().any(|offer| offer.is_write && offer.scope == PathScope::Project)
    }

    /// The context that one of the grants lasts for, or `None` if it lasts for good.
    pub fn context_of(&self, grant: &StoredGrant) -> Option<&'a str> {
        if matches!(grant.kind, GrantKind::Read | GrantKind::Write) {
            Some(&self.entry.context)
        } else {
            self.context()
        }
    }

    fn context(&self) -> Option<&'a str> {
        (self.remembered == Some(Remember::Context)).then_some(&self.entry.context)
    }

    /// The subjects of the questions about hosts that this answer settles. A host is granted for everyone, so the database
    /// withdraws every principal's: a no to one of them would deny nothing.
    pub fn settled_subjects(&self) -> Vec<String> {
        let mut subjects = self.granted_hosts();
        subjects.extend((subjects.len() > 1).then(|| self.entry.tool.clone()));
        subjects
    }

    fn granted_hosts(&self) -> Vec<String> {
        let is_granted = self.answer.allowed && self.entry.kind == EntryKind::Host;
        if is_granted { AccessQuestion::hosts_in(&self.entry.tool) } else { Vec::new() }
    }

    fn granted_paths(&self) -> Vec<PathOffer> {
        let is_granted = self.answer.allowed && self.entry.kind == EntryKind::Path;
        if is_granted { PathOffer::all_in(&self.entry.arguments) } else { Vec::new() }
    }

    /// The rule under which [`AnswerStore::count_yeses`] is to count this answer.
    pub fn counted_rule(&self, places: &Places) -> Option<NarrowRule> {
        if self.answer.allowed { self.entry.narrow_rule(places) } else { None }
    }

    /// Does what lies outside the database: logs the answer, and adds granted hosts and paths to the config. Returns a sentence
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
        // This comes after the log's line, since a rollback would not take a grant out of the config again.
        let edited = edits::grant_hosts(places, &entry.server, &self.granted_hosts())
            .and_then(|()| edits::grant_paths(places, &entry.server, &self.granted_paths()));
        if let Err(error) = edited {
            let detail = format!("The grant could not be written, and the question stays open: {error}").into();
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
                "`{server}` may now reach {subject}, whoever calls it. To take that back, remove it from the server's `sandbox.net` in the config."
            ),
            (EntryKind::Path, _) => {
                let granted: Vec<_> = self.granted_paths().iter().map(PathOffer::describe).collect();
                let undo = match self.context() {
                    Some(context) => format!("run `toolweir context reset {context}`"),
                    None => "edit the server's `sandbox` in the config".into(),
                };
                format!("`{server}` may now {}. To take that back, {undo}.", granted.join(", and "))
            }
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
            EntryKind::Call | EntryKind::Host | EntryKind::Path | EntryKind::Root | EntryKind::File => {
                format!("Denied: {}.", self.entry.title())
            }
        }
    }
}
