//! Personal answers that last. They stay out of the lock, which may be shared.

use crate::{State, StoreError};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Agreement {
    /// The server may have this project folder as one of its `$roots`.
    Root,
}

impl Agreement {
    fn as_str(self) -> &'static str {
        match self {
            Self::Root => "root",
        }
    }
}

impl State {
    pub fn agree(&self, kind: Agreement, server: &str, subject: &str) -> Result<(), StoreError> {
        self.database
            .execute("INSERT OR IGNORE INTO agreements VALUES (?1, ?2, ?3)", [kind.as_str(), server, subject])?;
        Ok(())
    }

    pub fn agreed(&self, kind: Agreement, server: &str) -> Result<Vec<String>, StoreError> {
        let mut select =
            self.database.prepare_cached("SELECT subject FROM agreements WHERE kind = ?1 AND server = ?2")?;
        Ok(select.query_map([kind.as_str(), server], |row| row.get(0))?.collect::<Result<_, _>>()?)
    }
}
