//! The SQLite database that all of a user's Toolweir processes share.

use std::path::Path;
use std::time::Duration;

use rusqlite::{Connection, Transaction, TransactionBehavior};

use crate::StoreError;
use crate::files::{create_private_folder, take_turn};

/// Each entry takes the database from the version that is its position to the next.
const MIGRATIONS: [&str; 1] = [include_str!("schema-1.sql")];

pub struct State {
    pub(crate) database: Connection,
}

impl State {
    pub fn open(folder: &Path) -> Result<Self, StoreError> {
        create_private_folder(folder)?;
        let path = folder.join("state.db");
        let database = Connection::open(&path)?;
        database.busy_timeout(Duration::from_secs(5))?;
        let state = Self { database };
        if state.version()? as usize != MIGRATIONS.len() {
            // Switching the journal mode does not wait for a busy database.
            let _turn = take_turn(folder)?;
            let version = state.version()?;
            let remaining = MIGRATIONS.get(version as usize..).ok_or(StoreError::NewerState(path, version))?;
            state.database.pragma_update(None, "journal_mode", "wal")?;
            let transaction = state.begin()?;
            remaining.iter().try_for_each(|migration| transaction.execute_batch(migration))?;
            transaction.pragma_update(None, "user_version", MIGRATIONS.len() as u32)?;
            transaction.commit()?;
        }
        state
            .database
            .execute_batch("PRAGMA synchronous = NORMAL; PRAGMA cache_size = -512; PRAGMA foreign_keys = ON")?;
        Ok(state)
    }

    /// Takes the write lock at once, so that what is read inside stays true until the commit.
    pub(crate) fn begin(&self) -> rusqlite::Result<Transaction<'_>> {
        Transaction::new_unchecked(&self.database, TransactionBehavior::Immediate)
    }

    fn version(&self) -> rusqlite::Result<u32> {
        self.database.pragma_query_value(None, "user_version", |row| row.get(0))
    }
}

pub(crate) fn now() -> i64 {
    jiff::Timestamp::now().as_second()
}
