//! The items that reviews left unapproved, so that a later review remembers a no and the page can count them.

use std::collections::HashSet;

use rusqlite::params;
use toolweir_wire::Digest;

use crate::{State, StoreError};

/// What one review made of an item.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Decision {
    Approved,
    /// Left out by a review that asked nobody.
    Skipped,
    /// A person said no.
    Declined,
}

impl State {
    /// `decisions` has each item of the server's latest review, by its key. A no lasts until that item is approved.
    pub fn note_review(&self, server: &str, decisions: &[(Digest, Decision)]) -> Result<(), StoreError> {
        let transaction = self.begin()?;
        transaction.execute("UPDATE unapproved SET is_current = 0 WHERE server = ?1", [server])?;
        for (item, decision) in decisions {
            let item = item.to_string();
            match decision {
                Decision::Approved => transaction
                    .prepare_cached("DELETE FROM unapproved WHERE server = ?1 AND item = ?2")?
                    .execute([server, &item])?,
                Decision::Skipped | Decision::Declined => transaction
                    .prepare_cached(
                        "INSERT INTO unapproved (server, item, is_current, is_declined) VALUES (?1, ?2, 1, ?3)
                         ON CONFLICT DO UPDATE SET is_current = 1, is_declined = is_declined OR ?3",
                    )?
                    .execute(params![server, item, *decision == Decision::Declined])?,
            };
        }
        transaction
            .execute("DELETE FROM unapproved WHERE server = ?1 AND NOT is_current AND NOT is_declined", [server])?;
        Ok(transaction.commit()?)
    }

    /// The keys of the items that a person has said no to, as text.
    pub fn declined(&self, server: &str) -> Result<HashSet<String>, StoreError> {
        let mut select =
            self.database.prepare_cached("SELECT item FROM unapproved WHERE server = ?1 AND is_declined")?;
        Ok(select.query_map([server], |row| row.get(0))?.collect::<Result<_, _>>()?)
    }

    /// How many items the server's latest review left unapproved.
    pub fn left_unapproved(&self, server: &str) -> Result<u32, StoreError> {
        let mut select =
            self.database.prepare_cached("SELECT count(*) FROM unapproved WHERE server = ?1 AND is_current")?;
        Ok(select.query_row([server], |row| row.get(0))?)
    }
}
