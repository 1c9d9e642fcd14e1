//! Answers that last, each for one principal. They stay out of the lock, which may be shared.

use rusqlite::params;

use crate::{Principal, State, StoreError};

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

/// One stored agreement.
#[derive(Debug, Clone)]
pub struct Agreed {
    pub principal: Principal,
    pub kind: String,
    pub server: String,
    pub subject: String,
}

impl State {
    /// Agrees for good.
    pub fn agree(&self, principal: &Principal, kind: Agreement, server: &str, subject: &str) -> Result<(), StoreError> {
        self.agree_within(principal, "", kind, server, subject)
    }

    pub(crate) fn agree_within(
        &self,
        principal: &Principal,
        context: &str,
        kind: Agreement,
        server: &str,
        subject: &str,
    ) -> Result<(), StoreError> {
        self.database.execute(
            "INSERT OR IGNORE INTO agreements (principal, context, kind, server, subject) VALUES (?1, ?2, ?3, ?4, ?5)",
            params![principal, context, kind.as_str(), server, subject],
        )?;
        Ok(())
    }

    /// Lifts the finding from the principal's contexts, and keeps it from being raised there again.
    pub(crate) fn dismiss_for_good(
        &self,
        principal: &Principal,
        server: &str,
        finding: &str,
    ) -> Result<(), StoreError> {
        self.database.execute(
            "DELETE FROM labels WHERE kind = 'finding' AND server = ?1 AND tool = ?2
             AND context IN (SELECT name FROM contexts WHERE principal = ?3)",
            params![server, finding, principal],
        )?;
        self.agree(principal, Agreement::Dismissed, server, finding)
    }

    pub fn has_agreed(
        &self,
        principal: &Principal,
        kind: Agreement,
        server: &str,
        subject: &str,
    ) -> Result<bool, StoreError> {
        let mut select = self.database.prepare_cached(
            "SELECT 1 FROM agreements WHERE principal = ?1 AND context = '' AND kind = ?2 AND server = ?3 AND subject = ?4",
        )?;
        Ok(select.exists(params![principal, kind.as_str(), server, subject])?)
    }

    /// Every principal's agreements in one context, or those for good if `context` is empty.
    pub fn agreements(&self, context: &str) -> Result<Vec<Agreed>, StoreError> {
        let mut select = self
            .database
            .prepare_cached("SELECT principal, kind, server, subject FROM agreements WHERE context = ?1")?;
        let rows = select.query_map([context], |row| {
            Ok(Agreed { principal: row.get(0)?, kind: row.get(1)?, server: row.get(2)?, subject: row.get(3)? })
        })?;
        Ok(rows.collect::<Result<_, _>>()?)
    }

    /// Takes back one principal's agreements about a server, or everyone's. Returns how many there were.
    pub fn forget_agreements(&self, principal: Option<&Principal>, server: &str) -> Result<usize, StoreError> {
        let delete = "DELETE FROM agreements WHERE server = ?1 AND (?2 IS NULL OR principal = ?2)";
        Ok(self.database.execute(delete, params![server, principal])?)
    }
}
