//! Answers to the rows of `questions`.

use rusqlite::params;
use toolweir_policy::decide::narrow_rule::NarrowRule;
use toolweir_store::Places;
use toolweir_store::answers::{AnswerEffects, AnswerOutcome, UserAnswer};
use toolweir_store::audit::AuditLog;
use toolweir_store::queue::QUESTION_KEPT_SECONDS;

use super::suspensions::STILL_SUSPENDS;
use crate::database::Database;
use crate::database::columns::now;
use crate::error::Result;

impl Database {
    pub fn take_answer(&self, answer: UserAnswer<'_>, places: &Places, log: &AuditLog) -> Result<AnswerOutcome> {
        let is_awaited = self.withdraw_abandoned()?.contains(answer.id);
        let transaction = self.begin_write()?;
        let Some(entry) = self.open_question(answer.id)? else { return Ok(AnswerOutcome::NotWaiting) };
        let Some(effects) = AnswerEffects::of(answer, &entry) else {
            return Ok(AnswerOutcome::NeedsReview { server: entry.server });
        };
        let targets = effects.counted_rule(places).map(|rule| self.digest_targets(&rule)).transpose()?;
        let close = format!(
            "UPDATE questions SET allowed = ?2, answered_at = ?3, arguments = '{{}}', targets = ?4
             WHERE id = ?1 AND (?2 OR NOT {STILL_SUSPENDS})"
        );
        transaction.execute(&close, params![answer.id, answer.allowed, now(), targets])?;
        if effects.withdraws_projects() {
            self.forget_projects(&entry.server)?;
        }
        for grant in effects.grants() {
            self.add_grant(&grant, effects.context_of(&grant))?;
        }
        for subject in effects.settled_subjects() {
            let withdraw = "DELETE FROM questions WHERE server = ?1 AND kind = 'host' AND tool = ?2";
            transaction.execute(withdraw, [&entry.server, &subject])?;
        }
        let summary = effects.publish(places, log)?;
        transaction.commit()?;
        self.erase_deleted_rows();
        Ok(AnswerOutcome::Settled { entry: entry.into(), summary, is_awaited })
    }

    pub fn count_yeses(&self, rule: &NarrowRule) -> Result<u32> {
        let mut select = self
            .connection
            .prepare_cached("SELECT count(*) FROM questions WHERE targets = ?1 AND abs(?2 - asked_at) <= ?3")?;
        Ok(select.query_row(params![self.digest_targets(rule)?, now(), QUESTION_KEPT_SECONDS], |row| row.get(0))?)
    }

    /// Only a keyed digest of an allowed call's targets is kept, since they are part of its arguments.
    fn digest_targets(&self, rule: &NarrowRule) -> Result<String> {
        Ok(self.digest_key()?.digest(&[rule.tool.as_bytes(), rule.when.as_bytes()]).to_string())
    }
}
