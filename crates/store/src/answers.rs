//! Takes the user's answer to a question. The client's form, the terminal and the page all come here.

use toolweir_policy::decide::context::StandingGrant;

use crate::audit::Event;
use crate::queue::{Entry, Kind, Pending, Remember};
use crate::{Agreement, Places, State, StoreError, edits};

#[derive(Debug, Clone, Copy)]
pub struct Answer<'a> {
    /// The question's whole id.
    pub id: &'a str,
    pub allowed: bool,
    pub remember: Option<Remember>,
    pub channel: Channel,
}

/// Where the user answered.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Channel {
    Form,
    CommandLine,
    Console,
}

impl Channel {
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
pub enum Outcome {
    /// The answer counted. `summary` tells the user what it did, and `is_awaited` whether a call was waiting for it.
    Settled { entry: Box<Entry>, summary: String, is_awaited: bool },
    /// The question has an answer already, has expired, or its call was cancelled. The first answer wins.
    NotWaiting,
    /// A yes cannot approve a change to this server; only a review can.
    NeedsReview { server: String },
}

impl State {
    /// Records the answer, does what it entails for the question's principal, and hands `log` its line.
    /// If any of that fails, the question stays open, so no answer counts without being in the log.
    pub fn answer(
        &self,
        places: &Places,
        answer: Answer<'_>,
        mut log: impl FnMut(&Event<'_>) -> Result<(), StoreError>,
    ) -> Result<Outcome, StoreError> {
        let is_awaited = self.awaited()?.contains(answer.id);
        let transaction = self.begin()?;
        let Some(Pending { entry, .. }) = self.close_question(answer.id, answer.allowed)? else {
            return Ok(Outcome::NotWaiting);
        };
        if answer.allowed && entry.kind == Kind::Review {
            return Ok(Outcome::NeedsReview { server: entry.server });
        }
        let remembered = duration_of(&entry, answer);
        let summary = if answer.allowed { self.apply_yes(&entry, remembered)? } else { no(&entry) };
        if let Some(rule) = entry.narrow_rule(places).filter(|_| answer.allowed) {
            self.note_yes(answer.id, &rule)?;
        }
        let event = Event {
            server: entry.server.as_str().into(),
            tool: entry.tool.as_str().into(),
            verdict: if answer.allowed { "approved" } else { "declined" }.into(),
            reason: answer.channel.as_str().into(),
            detail: summary.as_str().into(),
            context: entry.context.as_str().into(),
            question: answer.id.into(),
            remembered: remembered.map_or("", Remember::as_str).into(),
            ..Event::by(&entry.principal)
        };
        log(&event)?;
        // After the log's line, since a rollback would not take the host out of the config again.
        if answer.allowed
            && entry.kind == Kind::Host
            && let Err(error) = edits::grant_host(places, &entry.server, &entry.tool)
        {
            let detail = format!("The host was not granted after all: {error}").into();
            log(&Event { verdict: "notice".into(), detail, remembered: "".into(), ..event })?;
            return Err(error);
        }
        drop(event);
        transaction.commit()?;
        self.shrink();
        Ok(Outcome::Settled { entry: entry.into(), summary, is_awaited })
    }

    /// Stores what a yes changes in the state, and returns a sentence about all that it does.
    fn apply_yes(&self, entry: &Entry, remembered: Option<Remember>) -> Result<String, StoreError> {
        let Entry { principal, server, tool: subject, .. } = entry;
        let whose = principal.token_name().map(|name| format!(" for the token {name}")).unwrap_or_default();
        Ok(match (entry.kind, remembered) {
            (Kind::Host, _) => {
                // The grant holds for everyone, so a no to another caller's question about it would deny nothing.
                self.withdraw(server, Kind::Host, |other| other.tool != *subject)?;
                format!(
                    "{server} may now reach {subject}, for every client and token. That was added to its `sandbox.net` in the config."
                )
            }
            (Kind::Root, _) => {
                self.agree(principal, Agreement::Root, server, subject)?;
                format!("{server} may now use {subject}{whose}, in every context.")
            }
            (Kind::Finding, _) => {
                self.dismiss_for_good(principal, server, subject)?;
                format!("Dismissed for good{whose}. It suspends nothing any more.")
            }
            (Kind::Notice | Kind::Review, _) => "Dismissed.".into(),
            (Kind::Call, None) | (Kind::File, _) => format!("Allowed, once: {}.", entry.title()),
            (Kind::Call, Some(remembered)) => {
                let context = if remembered == Remember::Always { "" } else { &entry.context };
                for lasting in &entry.can_last {
                    let (kind, subject) = match lasting {
                        StandingGrant::Accepts(source) => (Agreement::Accepts, source),
                        StandingGrant::Host(host) => (Agreement::Host, host),
                    };
                    self.agree_within(principal, context, kind, server, subject)?;
                }
                let span = if context.is_empty() { "from now on".into() } else { format!("in the context {context}") };
                format!("Allowed, and remembered {span}{whose}: {}.", entry.lasting())
            }
        })
    }
}

/// How long the answer lasts beyond its own call. A wish to remember what cannot last is ignored.
fn duration_of(entry: &Entry, answer: Answer<'_>) -> Option<Remember> {
    match entry.kind {
        _ if !answer.allowed => None,
        Kind::Host | Kind::Root | Kind::Finding => Some(Remember::Always),
        Kind::Call => answer.remember.filter(|_| !entry.can_last.is_empty()),
        Kind::File | Kind::Notice | Kind::Review => None,
    }
}

fn no(entry: &Entry) -> String {
    match entry.kind {
        Kind::Finding => {
            "Noted. Standing permissions stay suspended until the finding is dismissed or the context is reset.".into()
        }
        Kind::Notice | Kind::Review => "Dismissed.".into(),
        Kind::Call | Kind::Host | Kind::Root | Kind::File => format!("Denied: {}.", entry.title()),
    }
}
