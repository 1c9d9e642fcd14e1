//! Tells SQLite's errors from the others, so that an operation that found the database busy can be tried again.

use std::time::Duration;

use rusqlite::ErrorCode;
use toolweir_store::StoreError;

/// How long an operation waits for another process's lock before it fails.
pub const BUSY_TIMEOUT: Duration = Duration::from_secs(5);

pub type Result<T> = std::result::Result<T, SqliteError>;

#[derive(Debug, thiserror::Error)]
pub enum SqliteError {
    /// Another connection held a lock that the operation needed.
    #[error(
        "another program has kept state.db locked for {} seconds. Close any that has it open, and try again. `toolweir doctor` shows its folder",
        BUSY_TIMEOUT.as_secs()
    )]
    Busy,
    #[error(
        "cannot use state.db in the state folder, which `toolweir doctor` shows: {0}. Move it aside if it is damaged. Your servers stay approved, but tokens, remembered answers and the record of what models have read are lost with it"
    )]
    Statement(rusqlite::Error),
    #[error("Toolweir's thread for state.db has stopped, which is a fault in Toolweir. Restart the client")]
    WorkerStopped,
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl From<rusqlite::Error> for SqliteError {
    fn from(error: rusqlite::Error) -> Self {
        if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy) { Self::Busy } else { Self::Statement(error) }
    }
}

impl From<SqliteError> for StoreError {
    fn from(error: SqliteError) -> Self {
        match error {
            SqliteError::Store(error) => error,
            other => Self::Database(other.into()),
        }
    }
}
