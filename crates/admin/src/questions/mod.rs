//! Lists the questions that wait for the user, and takes the answers.

mod rules;
mod wording;

use toolweir_engine::Engine;
use toolweir_store::answers::{AnswerChannel, AnswerOutcome, UserAnswer};
use toolweir_store::queue::{EntryKind, PendingEntry, Remember};

pub use rules::{OfferedRule, RuleOffers};
pub use wording::{Choice, call_status, choices, headline};

use crate::{Admin, AdminError};

/// A shorter start of an id could name a question by a slip of the finger.
const SHORTEST_ID: usize = 3;

/// What the user says to a question.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum UserReply {
    Yes,
    /// Also to later calls like this one. For a question whose answer cannot last, it is a plain yes.
    YesAndRemember(Remember),
    /// Also adds the rule that was offered under this [`OfferedRule::id`].
    YesAndAddRule(String),
    No,
}

impl Admin {
    /// The open questions, oldest first.
    pub async fn questions(&self) -> Result<Vec<PendingEntry>, AdminError> {
        Ok(self.store.pending().await?)
    }

    /// The one open question whose id starts with `id`.
    pub async fn find_question(&self, id: &str) -> Result<PendingEntry, AdminError> {
        let questions = self.questions().await?.into_iter();
        let mut matches = questions.filter(|pending| id.len() >= SHORTEST_ID && pending.id.starts_with(id));
        match (matches.next(), matches.next()) {
            (Some(pending), None) => Ok(pending),
            (Some(_), Some(_)) => Err(AdminError::AmbiguousId(id.into())),
            (None, _) => Err(AdminError::NoQuestion(id.into())),
        }
    }

    /// Answers the question whose id starts with `id`, and returns what to tell the user about the effect.
    pub async fn answer(&self, id: &str, reply: &UserReply, channel: AnswerChannel) -> Result<String, AdminError> {
        let pending = self.find_question(id).await?;
        let UserReply::YesAndAddRule(shown) = reply else { return self.record_answer(&pending, reply, channel).await };

        let offered = RuleOffers::new(self).rule_for(&pending).await;
        let offered = offered.filter(|offered| offered.id == *shown).ok_or(AdminError::RuleNotOffered)?;
        let effect = self.record_answer(&pending, reply, channel).await?;
        Ok(match self.add_offered_rule(&pending.entry, &offered) {
            Ok(()) => {
                format!("{effect} The rule was added to {}: {}", self.places.config.display(), offered.rule.words)
            }
            Err(error) => format!("{effect} But adding the rule failed: {error}."),
        })
    }

    async fn record_answer(
        &self,
        pending: &PendingEntry,
        reply: &UserReply,
        channel: AnswerChannel,
    ) -> Result<String, AdminError> {
        let remember = if let UserReply::YesAndRemember(span) = reply { Some(*span) } else { None };
        let answer = UserAnswer { id: &pending.id, allowed: *reply != UserReply::No, remember, channel };
        let engine = Engine::open_for_answers(self.places.clone(), self.store.clone())?;
        match engine.answer(answer).await? {
            AnswerOutcome::Settled { entry, mut summary, is_awaited } => {
                if remember.is_some()
                    && entry.can_last.is_empty()
                    && [EntryKind::Call, EntryKind::File].contains(&entry.kind)
                {
                    summary += " An answer to this question cannot be remembered, so the next such call asks again.";
                }
                if let Some(advice) =
                    wording::how_to_repeat(&self.places, &entry).filter(|_| answer.allowed && !is_awaited)
                {
                    summary += &format!(" Nothing has run yet: {advice}.");
                }
                Ok(summary)
            }
            AnswerOutcome::NotWaiting => Err(AdminError::NoQuestion(pending.id.clone())),
            AnswerOutcome::NeedsReview { server } => Err(AdminError::NeedsReview { server }),
        }
    }
}
