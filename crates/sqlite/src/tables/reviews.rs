//! The table `unapproved`.

use std::collections::HashSet;

use rusqlite::params;
use toolweir_store::reviews::ItemDecision;
use toolweir_wire::Digest;

use crate::database::Database;
use crate::database::columns::parse_column;
use crate::error::Result;

impl Database {
    pub fn record_review(&self, server: &str, decisions: &[(Digest, ItemDecision)]) -> Result<()> {
        let transaction = self.begin_write()?;
        transaction.execute("UPDATE unapproved SET is_current = 0 WHERE server = ?1", [server])?;
        for (item, decision) in decisions {
            let item = item.to_string();
            match decision {
                ItemDecision::Approved => transaction
                    .prepare_cached("DELETE FROM unapproved WHERE server = ?1 AND item = ?2")?
                    .execute([server, &item])?,
                ItemDecision::Skipped | ItemDecision::Declined => transaction
                    .prepare_cached(
                        "INSERT INTO unapproved (server, item, is_current, is_declined) VALUES (?1, ?2, 1, ?3)
                         ON CONFLICT DO UPDATE SET is_current = 1, is_declined = is_declined OR ?3",
                    )?
                    .execute(params![server, item, *decision == ItemDecision::Declined])?,
            };
        }
        transaction
            .execute("DELETE FROM unapproved WHERE server = ?1 AND NOT is_current AND NOT is_declined", [server])?;
        Ok(transaction.commit()?)
    }

    pub fn declined_items(&self, server: &str) -> Result<HashSet<Digest>> {
        let mut select =
            self.connection.prepare_cached("SELECT item FROM unapproved WHERE server = ?1 AND is_declined")?;
        let items = select.query_map([server], |row| parse_column(row, 0, |item| item.parse().ok()))?;
        Ok(items.collect::<rusqlite::Result<_>>()?)
    }

    pub fn count_unapproved(&self, server: &str) -> Result<u32> {
        let mut select =
            self.connection.prepare_cached("SELECT count(*) FROM unapproved WHERE server = ?1 AND is_current")?;
        Ok(select.query_row([server], |row| row.get(0))?)
    }
}
