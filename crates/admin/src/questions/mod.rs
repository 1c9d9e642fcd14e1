//! Lists the questions that wait for the user, and takes the answers.

mod rules;
mod trial;
mod wording;

use toolweir_store::answers::{AnswerChannel as Channel, AnswerOutcome as Outcome, UserAnswer as Answer};
use toolweir_store::queue::{PendingEntry as Pending, Remember};

pub use rules::{OfferedRule, RuleOffers};
pub use trial::with_facts;
pub use wording::{Choice, call_status, choices, headline};

use crate::{Admin, AdminError};

/// A shorter start of an id could name a question by a slip of the finger.
const SHORTEST_ID: usize = 3;

/// What the user says to a question.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Reply {
    Yes,
    /// Also to later calls like this one. For a question whose answer cannot last, it is a plain yes.
    YesAndRemember(Remember),
    /// Also adds the rule that was offered under this [`OfferedRule::id`].
    YesAndAddRule(String),
    No,
}

impl Admin {
    /// The open questions, oldest first.
    pub async fn questions(&self) -> Result<Vec<Pending>, AdminError> {
        Ok(self.store.pending()?)
    }

    /// The one open question whose id starts with `id`.
    pub async fn find_question(&self, id: &str) -> Result<Pending, AdminError> {
        let questions = self.questions().await?.into_iter();
        let mut matches = questions.filter(|pending| id.len() >= SHORTEST_ID && pending.id.starts_with(id));
        match (matches.next(), matches.next()) {
            (Some(pending), None) => Ok(pending),
            (Some(_), Some(_)) => Err(AdminError::AmbiguousId(id.into())),
            (None, _) => Err(AdminError::NoQuestion(id.into())),
        }
    }

    /// Answers the question whose id starts with `id`, and returns what to tell the user about the effect.
    pub async fn answer(&self, id: &str, reply: &Reply, channel: Channel) -> Result<String, AdminError> {
        let pending = self.find_question(id).await?;
        let Reply::YesAndAddRule(shown) = reply else { return self.record_answer(&pending, reply, channel).await };

        let offered = RuleOffers::new(self).rule_for(&pending).await;
        let offered = offered.filter(|offered| offered.id == *shown).ok_or(AdminError::RuleNotOffered)?;
        let effect = self.record_answer(&pending, reply, channel).await?;
        Ok(match self.add_offered_rule(&pending.entry, &offered).await {
            Ok(()) => {
                format!("{effect} The rule was added to {}: {}", self.places.config.display(), offered.rule.words)
            }
            Err(error) => format!("{effect} But adding the rule failed: {error}."),
        })
    }

    async fn record_answer(&self, pending: &Pending, reply: &Reply, channel: Channel) -> Result<String, AdminError> {
        let remember = if let Reply::YesAndRemember(span) = reply { Some(*span) } else { None };
        let answer = Answer { id: &pending.id, allowed: *reply != Reply::No, remember, channel };
        let log = self.open_log();
        match self.store.answer(&self.places, answer, &log)? {
            Outcome::Settled { entry, summary, is_awaited } => Ok(match wording::how_to_repeat(&self.places, &entry) {
                Some(advice) if answer.allowed && !is_awaited => format!("{summary} Nothing has run yet: {advice}."),
                _ => summary,
            }),
            Outcome::NotWaiting => Err(AdminError::NoQuestion(pending.id.clone())),
            Outcome::NeedsReview { server } => Err(AdminError::NeedsReview { server }),
        }
    }
}
