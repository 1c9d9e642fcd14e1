//! What can go wrong with Toolweir's files, each with its cause and the next step.

use std::io;
use std::path::{Path, PathBuf};

use toolweir_policy::config::ConfigError;
use toolweir_policy::pins::lock::LockError;

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("cannot {operation} {}: {cause}", path.display())]
    Io { operation: &'static str, path: PathBuf, cause: io::Error },
    #[error("there is no config at {}. Run `toolweir add NAME -- COMMAND` to start one", .0.display())]
    NoConfig(PathBuf),
    #[error("{} is not UTF-8 text. Save it as UTF-8", .0.display())]
    Encoding(PathBuf),
    #[error("{}, {}", .0.display(), .1)]
    Config(PathBuf, ConfigError),
    #[error("cannot read the lock {}: {}", .0.display(), .1)]
    Lock(PathBuf, LockError),
    #[error("cannot change {}: {}", .0.display(), .1)]
    Edit(PathBuf, String),
    /// The database failed. Its own error says what to do.
    #[error(transparent)]
    Database(Box<dyn std::error::Error + Send + Sync>),
    #[error("the state in {} has format version {}, which this Toolweir cannot read. Upgrade Toolweir", .0.display(), .1)]
    NewerState(PathBuf, u32),
    #[error("the state in {} was deleted while this gateway used it. Restart the client", .0.display())]
    Removed(PathBuf),
    #[error("there is no such context. `toolweir context` lists the recent ones")]
    NoContext,
    #[error("there is no token `{0}`. See `toolweir token list`")]
    NoToken(String),
    #[error("cannot find the home directory. Set HOME")]
    NoHome,
}

/// Adds the operation and the path to an I/O error.
pub trait AtPath<T> {
    fn at_path(self, operation: &'static str, path: &Path) -> Result<T, StoreError>;
}

impl<T> AtPath<T> for io::Result<T> {
    fn at_path(self, operation: &'static str, path: &Path) -> Result<T, StoreError> {
        self.map_err(|cause| StoreError::Io { operation, path: path.into(), cause })
    }
}
