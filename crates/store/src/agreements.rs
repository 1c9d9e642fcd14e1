//! Personal answers that last. They stay out of the lock, which may be shared.

use crate::{State, StoreError};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Agreement {
    /// The server may have this project folder as one of its `$roots`.
    Root,
    /// The server's reads may follow private data from this other server.
    Accepts,
    /// The server's reads may go to this host after private data.
    Host,
    /// This finding in the server's results is a false alarm.
    Dismissed,
}

impl Agreement {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Root => "root",
            Self::Accepts => "accepts",
            Self::Host => "host",
            Self::Dismissed => "dismissed",
        }
    }
}

impl State {
    pub fn agree(&self, kind: Agreement, server: &str, subject: &str) -> Result<(), StoreError> {
        self.agree_within("", kind, server, subject)
    }

    pub(crate) fn agree_within(
        &self,
        context: &str,
        kind: Agreement,
        server: &str,
        subject: &str,
    ) -> Result<(), StoreError> {
        self.database.execute(
            "INSERT OR IGNORE INTO agreements VALUES (?1, ?2, ?3, ?4)",
            [context, kind.as_str(), server, subject],
        )?;
        Ok(())
    }

    /// Lifts the finding from every context, and keeps it from being raised again.
    pub fn dismiss_for_good(&self, server: &str, finding: &str) -> Result<(), StoreError> {
        self.database
            .execute("DELETE FROM labels WHERE kind = 'finding' AND server = ?1 AND tool = ?2", [server, finding])?;
        self.agree(Agreement::Dismissed, server, finding)
    }

    pub fn has_agreed(&self, kind: Agreement, server: &str, subject: &str) -> Result<bool, StoreError> {
        let mut select = self.database.prepare_cached(
            "SELECT 1 FROM agreements WHERE context = '' AND kind = ?1 AND server = ?2 AND subject = ?3",
        )?;
        Ok(select.exists([kind.as_str(), server, subject])?)
    }

    /// Each agreement of one context, or those for good: its kind, its server and its subject.
    pub fn agreements(&self, context: &str) -> Result<Vec<[String; 3]>, StoreError> {
        let mut select =
            self.database.prepare_cached("SELECT kind, server, subject FROM agreements WHERE context = ?1")?;
        Ok(select.query_map([context], |row| Ok([row.get(0)?, row.get(1)?, row.get(2)?]))?.collect::<Result<_, _>>()?)
    }

    /// Returns how many there were.
    pub fn forget_agreements(&self, server: &str) -> Result<usize, StoreError> {
        Ok(self.database.execute("DELETE FROM agreements WHERE server = ?1", [server])?)
    }
}
