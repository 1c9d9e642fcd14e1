//! RefusalReason a server was not started, and what the user can do about it.

use std::io;
use std::path::PathBuf;

#[derive(Debug, Clone, thiserror::Error)]
pub enum LaunchError {
    #[error("its command `{0}` was not found or is not executable. Install it, or correct `command` in the config")]
    NotFound(String),
    #[error(transparent)]
    Variable(#[from] toolweir_secrets::UnsetVariable),
    #[error(transparent)]
    Secret(#[from] toolweir_secrets::SecretError),
    #[error(
        "no sandbox works on this machine, and a server never runs without one unless its config says so. `toolweir doctor` gives the cause and the remedy"
    )]
    NoSandbox,
    #[error(
        "its grant of {} lies in {}. No grant reaches Toolweir's own files or a client's config: remove that grant",
        grant.display(), exposed.display()
    )]
    Exposes { grant: PathBuf, exposed: PathBuf },
    #[error("its program {} is not the one that was approved, and is held until it is reviewed", .0.display())]
    ProgramChanged(PathBuf),
    #[error("its packages are not pinned yet, and it is held until it is reviewed")]
    Unpinned,
    #[error("its packages cannot be pinned: {0}")]
    Unpinnable(String),
    #[error(
        "it needs {names}, which must be built from source, and a build runs that package's own code in the sandbox. \
         To allow it, run `toolweir review` in a terminal and say yes, or add {0:?} to the server's `install_scripts` and review again",
        names = .0.join(", ")
    )]
    NeedsBuild(Vec<String>),
    #[error("its packages in the lock are refused: {0}. Restore the lock, or run `toolweir update`")]
    BadLock(String),
    #[error("a file of its installed packages has changed. `toolweir sync` installs them afresh")]
    StoreChanged,
    #[error("{step} failed")]
    Installer { step: String, output: String },
    #[error("{0}")]
    Other(String),
}

impl LaunchError {
    /// Text that a package's author may have had a hand in: for the user, never for a model.
    pub fn output(&self) -> &str {
        if let Self::Installer { output, .. } = self { output } else { "" }
    }

    pub fn needs_review(&self) -> bool {
        matches!(self, Self::ProgramChanged(_) | Self::Unpinned)
    }
}

impl From<io::Error> for LaunchError {
    fn from(error: io::Error) -> Self {
        Self::Other(error.to_string())
    }
}

impl From<toolweir_store::StoreError> for LaunchError {
    fn from(error: toolweir_store::StoreError) -> Self {
        Self::Other(error.to_string())
    }
}
