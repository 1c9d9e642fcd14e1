//! Keeps an injection finding in the queue for as long as it suspends the standing permissions of a named context.
//!
//! Those are the contexts of tokens and of `TOOLWEIR_CONTEXT`. No person sees their questions as they come, so a
//! finding that had left the queue would stop a job for good, with nothing to show why.

use rusqlite::params;

use crate::queue::{Entry, Kind};
use crate::{Principal, State, StoreError, random_hex};

/// A condition on a row of `questions`. A named context has no client program.
pub(crate) const STILL_SUSPENDS: &str = "(questions.kind = 'finding' AND EXISTS (
    SELECT 1 FROM contexts JOIN labels ON labels.context = contexts.name
    WHERE contexts.client = '' AND contexts.principal = questions.principal
      AND labels.kind = 'finding' AND labels.server = questions.server AND labels.tool = questions.tool))";

impl State {
    /// Makes an entry for each such finding that has none: the queue was full, or the entry had expired before.
    pub(crate) fn list_suspensions(&self) -> Result<(), StoreError> {
        let mut select = self.database.prepare_cached(
            "SELECT principal, server, tool, min(name), min(since) FROM contexts JOIN labels ON labels.context = name
             WHERE client = '' AND kind = 'finding' AND NOT EXISTS (
                 SELECT 1 FROM questions WHERE principal = contexts.principal AND server = labels.server
                   AND kind = 'finding' AND tool = labels.tool AND allowed IS NULL AND spent = 0)
             GROUP BY principal, server, tool",
        )?;
        let rows = select.query_map([], |row| Ok((row.get(0)?, row.get(1)?, row.get(2)?, row.get(3)?, row.get(4)?)))?;
        for row in rows.collect::<Result<Vec<(Principal, String, String, String, i64)>, _>>()? {
            let (principal, server, finding, context, since) = row;
            let reason = format!(
                "A result seemed to hold injected instructions. Standing permissions are suspended in the context {context}."
            );
            let digest = Entry::about(Kind::Finding, &server, &finding, &reason).digest().to_string();
            self.database.execute(
                "INSERT INTO questions (id, digest, kind, server, tool, arguments, reason, context, can_last, asked_at, principal)
                 VALUES (?1, ?2, 'finding', ?3, ?4, '{}', ?5, '', '[]', ?6, ?7)
                 ON CONFLICT (principal, digest) WHERE spent = 0 DO UPDATE SET allowed = NULL, answered_at = NULL",
                params![random_hex(5), digest, server, finding, reason, since, principal],
            )?;
        }
        Ok(())
    }
}
