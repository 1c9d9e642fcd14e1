//! Keeps an injection finding in the queue for as long as it is a label of a named context or a token's.

use rusqlite::params;
use toolweir_store::queue::QueueEntry;
use toolweir_store::random_hex;

use crate::database::Database;
use crate::database::columns::{read_principal, spell_principal};
use crate::error::Result;

/// Holds for a row of `questions` that is such a finding. Those contexts are the ones with no client program.
pub const STILL_SUSPENDS: &str = "(questions.kind = 'finding' AND EXISTS (
    SELECT 1 FROM contexts JOIN labels ON labels.context = contexts.name
    WHERE contexts.client = '' AND contexts.principal = questions.principal
      AND labels.kind = 'finding' AND labels.server = questions.server AND labels.tool = questions.tool))";

impl Database {
    /// Makes an entry for each such finding that has none: the queue was full, or the entry had expired before.
    pub(super) fn list_suspensions(&self) -> Result<()> {
        let mut select = self.connection.prepare_cached(
            "SELECT principal, server, tool, min(name), min(since) FROM contexts JOIN labels ON labels.context = name
             WHERE client = '' AND kind = 'finding' AND NOT EXISTS (
                 SELECT 1 FROM questions WHERE principal = contexts.principal AND server = labels.server
                   AND kind = 'finding' AND tool = labels.tool AND allowed IS NULL AND spent = 0)
             GROUP BY principal, server, tool",
        )?;
        let rows = select.query_map([], |row| {
            let (server, finding, context): (String, String, String) = (row.get(1)?, row.get(2)?, row.get(3)?);
            Ok((QueueEntry::for_unlisted_finding(read_principal(row, 0)?, &server, &finding, &context), row.get(4)?))
        })?;
        for (entry, since) in rows.collect::<rusqlite::Result<Vec<(QueueEntry, i64)>>>()? {
            let (digest, principal) = (entry.digest().to_string(), spell_principal(&entry.principal));
            self.connection.execute(
                "INSERT INTO questions (id, digest, kind, server, tool, arguments, reason, context, can_last, asked_at, principal)
                 VALUES (?1, ?2, 'finding', ?3, ?4, '{}', ?5, '', '[]', ?6, ?7)
                 ON CONFLICT (principal, digest) WHERE spent = 0 DO UPDATE SET allowed = NULL, answered_at = NULL",
                params![random_hex(5), digest, entry.server, entry.tool, entry.reason, since, principal],
            )?;
        }
        Ok(())
    }
}
