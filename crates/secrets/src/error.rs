//! Why a secret or a setting could not be read, and what the user can do about it.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

/// Each text continues a sentence about one server, which is what "its" refers to.
#[derive(Debug, Clone, thiserror::Error)]
pub enum SecretError {
    // The user's set-up is at fault.
    #[error(transparent)]
    Variable(#[from] UnsetVariable),
    #[error(
        "its secret `{secret}` cannot be read: the variable `{variable}` is not set where the client starts Toolweir. \
         Set it there, or change the secret's `from` in the config"
    )]
    NotInEnvironment { secret: String, variable: String },
    #[error(
        "its secret `{secret}` cannot be read: {}: {cause}. Mend that file, or change the secret's `from` in the config",
        path.display()
    )]
    UnreadableFile { secret: String, path: PathBuf, cause: Arc<io::Error> },
    #[error(
        "its secret `{secret}` cannot be read: the keyring has no `{entry}`. Store it with `toolweir secret set {entry}`"
    )]
    NotInKeyring { secret: String, entry: String },
    #[error("its `url` is not an address that starts with https:// or http://. Correct it in the config")]
    BadUrl,

    // The system is at fault.
    #[error("its secret `{secret}` cannot be read: {cause}")]
    Keyring { secret: String, cause: KeyringError },
}

pub use toolweir_policy::config::variables::UnsetVariable;

/// The operating system's keyring is missing, is locked, or refused.
#[derive(Debug, Clone, thiserror::Error)]
#[error(
    "the keyring cannot be used ({0}). Unlock it if it is locked. On a machine without one, keep the secret in a file \
     and write `from = \"file:PATH\"`"
)]
pub struct KeyringError(pub(crate) Arc<keyring::Error>);
