//! Tells SQLite's errors from the others, so that an operation that found the database busy can be tried again.

use rusqlite::ErrorCode;
use toolweir_store::StoreError;

pub type Result<T> = std::result::Result<T, SqliteError>;

#[derive(Debug, thiserror::Error)]
pub enum SqliteError {
    #[error(
        "cannot use state.db in the state folder, which `toolweir doctor` shows: {0}. Move it aside if it is damaged; no pin is in it"
    )]
    Statement(#[from] rusqlite::Error),
    #[error("Toolweir's thread for state.db has stopped, which is a fault in Toolweir. Restart the client")]
    WorkerStopped,
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl SqliteError {
    /// Whether another connection held a lock that the operation needed.
    pub fn is_busy(&self) -> bool {
        matches!(self, Self::Statement(error) if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy))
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
