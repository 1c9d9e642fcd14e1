//! Opens the database, and brings its schema up to date.

pub mod columns;
pub mod wait_files;
pub mod wal_index;

mod suspended_writers;

use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::{Connection, Transaction, TransactionBehavior};
use toolweir_store::{DigestKey, StoreError, create_private_folder, lock_folder};

use crate::error::{BUSY_TIMEOUT, Result};
use wait_files::WaitFiles;
use wal_index::WalIndex;

/// Each entry takes the database from the version that is its position to the next.
const MIGRATIONS: [&str; 2] = [include_str!("schema-1.sql"), include_str!("schema-2.sql")];

/// One open connection. Its methods in `tables/` block.
pub struct Database {
    pub connection: Connection,
    /// The state folder.
    pub folder: PathBuf,
    pub wal_index: WalIndex,
    pub wait_files: WaitFiles,
    /// How long a statement waits for a lock.
    patience: Duration,
}

impl Database {
    pub fn open(folder: &Path, patience: Duration) -> Result<Self> {
        create_private_folder(folder)?;
        let path = folder.join("state.db");
        let connection = Connection::open(&path)?;
        suspended_writers::watch(&path);
        connection.busy_timeout(BUSY_TIMEOUT)?;
        connection.set_prepared_statement_cache_capacity(32);
        if schema_version(&connection)? as usize != MIGRATIONS.len() {
            // Switching the journal mode does not wait for a busy database, so processes take turns.
            let _turn = lock_folder(folder)?;
            migrate(&connection, path.clone())?;
        }
        connection.execute_batch(
            "PRAGMA synchronous = NORMAL; PRAGMA cache_size = -512; PRAGMA journal_size_limit = 4194304; PRAGMA secure_delete = ON",
        )?;
        connection.busy_timeout(patience)?;
        let (wal_index, wait_files) = (WalIndex::of(&path)?, WaitFiles::new(folder));
        Ok(Self { connection, folder: folder.into(), wal_index, wait_files, patience })
    }

    pub fn digest_key(&self) -> Result<DigestKey> {
        Ok(DigestKey::new(self.connection.query_row("SELECT key FROM installation", [], |row| row.get(0))?))
    }

    /// Takes the write lock at once, so that what is read inside stays true until the commit.
    pub fn begin_write(&self) -> rusqlite::Result<Transaction<'_>> {
        Transaction::new_unchecked(&self.connection, TransactionBehavior::Immediate)
    }

    /// Until the value is dropped, all statements see the same state.
    pub fn begin_read(&self) -> rusqlite::Result<Transaction<'_>> {
        self.connection.unchecked_transaction()
    }

    /// Takes a closed question's arguments off the disk, since they may be long or show part of a password. If another
    /// process is in the way, a later checkpoint does it.
    pub fn erase_deleted_rows(&self) {
        let _ = self.connection.busy_timeout(Duration::ZERO);
        let _ = self.connection.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |_| Ok(()));
        let _ = self.connection.busy_timeout(self.patience);
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        suspended_writers::finish_resuming();
    }
}

fn migrate(connection: &Connection, path: PathBuf) -> Result<()> {
    let version = schema_version(connection)?;
    let remaining = MIGRATIONS.get(version as usize..).ok_or(StoreError::NewerState(path, version))?;
    // The file is to shrink when a question's long arguments go. An existing one must be rebuilt for that.
    connection.pragma_update(None, "auto_vacuum", "full")?;
    if version == 1 {
        connection.execute_batch("VACUUM")?;
    }
    connection.pragma_update(None, "journal_mode", "wal")?;
    let transaction = Transaction::new_unchecked(connection, TransactionBehavior::Immediate)?;
    for migration in remaining {
        transaction.execute_batch(migration)?;
    }
    transaction.pragma_update(None, "user_version", MIGRATIONS.len() as u32)?;
    Ok(transaction.commit()?)
}

fn schema_version(connection: &Connection) -> rusqlite::Result<u32> {
    connection.pragma_query_value(None, "user_version", |row| row.get(0))
}
