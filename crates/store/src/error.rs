//! What can go wrong with Toolweir's files and state, each with its cause and the next step.

use std::io;
use std::path::{Path, PathBuf};

use toolweir_policy::config::ConfigError;
use toolweir_policy::pins::lock::LockError;

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    // The user's set-up.
    #[error("cannot find your home folder. Set HOME to its absolute path")]
    NoHome,
    #[error("there is no config at {}. Run `toolweir add NAME -- COMMAND` to start one", .0.display())]
    NoConfig(PathBuf),
    #[error("there is no profile file at {}. Restore it, or take it out of `profiles.files` in the config", .0.display())]
    NoProfile(PathBuf),
    #[error("{} is not UTF-8 text. Save it as UTF-8", .0.display())]
    Encoding(PathBuf),
    #[error("{}, {}", .0.display(), .1)]
    Config(PathBuf, ConfigError),
    #[error("cannot read {}, which lists what you have approved: {}", .0.display(), .1)]
    Lock(PathBuf, LockError),
    #[error("cannot change {}: {}", .0.display(), .1)]
    Edit(PathBuf, EditError),
    #[error("{} was written by a newer Toolweir, in format version {}. Upgrade Toolweir", .0.display(), .1)]
    NewerState(PathBuf, u32),
    #[error(
        "the state folder {} was deleted while Toolweir was using it, so calls cannot be checked. Restart your AI client, or `toolweir serve`",
        .0.display()
    )]
    Removed(PathBuf),

    // What was asked for does not exist.
    #[error("Toolweir has no record of that conversation. `toolweir context` lists the recent ones")]
    NoContext,
    #[error("there is no token `{0}`. See `toolweir token list`")]
    NoToken(String),

    // The system.
    #[error("cannot {operation} {}: {cause}", path.display())]
    Io { operation: &'static str, path: PathBuf, cause: io::Error },
    /// The database's own error says what to do.
    #[error(transparent)]
    Database(Box<dyn std::error::Error + Send + Sync>),
}

/// Why a change to the config was not made. In each message, "it" is the config file.
#[derive(Debug, thiserror::Error)]
pub enum EditError {
    // The config as the user wrote it.
    #[error("its `{0}` is not a table. Make it one, and try again")]
    NotATable(String),
    #[error("its `{0}` is not a list. Make it one, and try again")]
    NotAList(String),
    #[error("it has no server `{0}`")]
    NoServer(String),
    #[error("it has a server `{0}` already. Edit that one and run `toolweir review`, or choose another name")]
    ServerExists(String),
    #[error("{}", .0.message())]
    Syntax(Box<toml_edit::TomlError>),

    // The change that was asked for.
    #[error("a new value cannot be written in TOML: {0}")]
    NotToml(#[from] toml_edit::ser::Error),
    #[error("it would not load after the change, so it was left as it was: {0}")]
    WouldNotLoad(ConfigError),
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
