//! The SQLite database that all of a user's Toolweir processes share.

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::fs::File;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Weak;
use std::time::Duration;

use rusqlite::{Connection, Transaction, TransactionBehavior};

use toolweir_wire::Digest;

use crate::error::Doing;
use crate::files::{create_private_folder, take_turn};
use crate::waiters::LockedFile;
use crate::{StoreError, locks};

const BUSY_TIMEOUT: Duration = Duration::from_secs(5);

/// Each entry takes the database from the version that is its position to the next.
const MIGRATIONS: [&str; 2] = [include_str!("schema-1.sql"), include_str!("schema-2.sql")];

pub struct State {
    pub(crate) database: Connection,
    pub(crate) folder: PathBuf,
    /// By the id of each question that this process's calls wait on.
    pub(crate) waiting_files: RefCell<HashMap<String, Weak<LockedFile>>>,
    key: OnceCell<[u8; 32]>,
    /// After `database`, since closing it ends this process's locks on the file.
    wal_index: OnceCell<File>,
}

/// Differs whenever any process, this one too, has changed the database. It is the header of SQLite's WAL index,
/// whose counter and checksum each commit rewrites (sqlite.org/walformat.html).
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Generation([u8; 48]);

impl State {
    pub fn open(folder: &Path) -> Result<Self, StoreError> {
        create_private_folder(folder)?;
        let path = folder.join("state.db");
        let database = Connection::open(&path)?;
        locks::watch_database(&path);
        database.busy_timeout(BUSY_TIMEOUT)?;
        database.set_prepared_statement_cache_capacity(32);
        let state = Self {
            database,
            folder: folder.into(),
            waiting_files: RefCell::default(),
            key: OnceCell::new(),
            wal_index: OnceCell::new(),
        };
        if state.version()? as usize != MIGRATIONS.len() {
            // Switching the journal mode does not wait for a busy database.
            let _turn = take_turn(folder)?;
            let version = state.version()?;
            let remaining = MIGRATIONS.get(version as usize..).ok_or(StoreError::NewerState(path, version))?;
            // The file is to shrink when a question's long arguments go. An existing one must be rebuilt for that.
            state.database.pragma_update(None, "auto_vacuum", "full")?;
            if version == 1 {
                state.database.execute_batch("VACUUM")?;
            }
            state.database.pragma_update(None, "journal_mode", "wal")?;
            let transaction = state.begin()?;
            remaining.iter().try_for_each(|migration| transaction.execute_batch(migration))?;
            transaction.pragma_update(None, "user_version", MIGRATIONS.len() as u32)?;
            transaction.commit()?;
        }
        state.database.execute_batch(
            "PRAGMA synchronous = NORMAL; PRAGMA cache_size = -512; PRAGMA journal_size_limit = 4194304; PRAGMA secure_delete = ON",
        )?;
        Ok(state)
    }

    /// Every call asks for this several times, and `PRAGMA data_version` would take and release a lock each time.
    pub fn generation(&self) -> Result<Generation, StoreError> {
        let mut header = [0; 48];
        let index = match self.wal_index.get() {
            Some(index) => index,
            None => {
                let opened = File::open(self.folder.join("state.db-shm")).doing("read", &self.folder)?;
                self.wal_index.get_or_init(|| opened)
            }
        };
        index.read_exact_at(&mut header, 0).doing("read", &self.folder)?;
        Ok(Generation(header))
    }

    /// Whether its files have been deleted, so that no other process sees what this one writes.
    pub fn is_removed(&self) -> bool {
        self.wal_index.get().is_some_and(|index| index.metadata().is_ok_and(|file| file.nlink() == 0))
    }

    /// A digest that only this user's Toolweir can make, so that it cannot be tested against guesses.
    pub fn keyed(&self, parts: &[&[u8]]) -> Result<Digest, StoreError> {
        let key = match self.key.get() {
            Some(key) => key,
            None => {
                let key = self.database.query_row("SELECT key FROM installation", [], |row| row.get(0))?;
                self.key.get_or_init(|| key)
            }
        };
        Ok(Digest::of(&[key, &Digest::of(parts).0]))
    }

    /// Takes the write lock at once, so that what is read inside stays true until the commit.
    pub(crate) fn begin(&self) -> rusqlite::Result<Transaction<'_>> {
        Transaction::new_unchecked(&self.database, TransactionBehavior::Immediate)
    }

    /// Takes a closed question's arguments off the disk, since they may be long or show part of a password. If another
    /// process is in the way, a later checkpoint does it.
    pub(crate) fn shrink(&self) {
        let _ = self.database.busy_timeout(Duration::ZERO);
        let _ = self.database.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |_| Ok(()));
        let _ = self.database.busy_timeout(BUSY_TIMEOUT);
    }

    fn version(&self) -> rusqlite::Result<u32> {
        self.database.pragma_query_value(None, "user_version", |row| row.get(0))
    }
}

impl Drop for State {
    fn drop(&mut self) {
        locks::finish_resuming();
    }
}

pub(crate) fn now() -> i64 {
    jiff::Timestamp::now().as_second()
}
