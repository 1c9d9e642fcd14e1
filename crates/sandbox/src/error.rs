//! Why a server was not started, whose fault that is, and what the user can do about it.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use toolweir_paths::PathError;
use toolweir_policy::config::package::env_file::EnvFileError;
use toolweir_secrets::{SecretError, UnsetVariable};
use toolweir_store::StoreError;

/// Each text continues a sentence about one server, which is what "its" refers to.
#[derive(Debug, Clone, thiserror::Error)]
pub enum LaunchError {
    // The user's set-up is at fault.
    #[error("its command `{0}` was not found or is not executable. Install it, or correct `command` in the config")]
    NotFound(String),
    #[error(
        "{} only stands in for a program that a version manager chooses, and Toolweir cannot tell which. Put the real \
         program's path in the server's `command`",
        .0.display()
    )]
    UnknownShim(PathBuf),
    #[error(transparent)]
    Variable(#[from] UnsetVariable),
    #[error("its file of variables, {}, {problem}", file.display())]
    EnvFile { file: PathBuf, problem: EnvFileError },
    #[error(transparent)]
    Secret(#[from] SecretError),
    #[error(
        "`{0}` is among the hosts that it may reach, but does not give a host. Correct it in the config, as in \
         `api.example.com` or `localhost:5432`"
    )]
    NotAHost(String),
    #[error(transparent)]
    Path(#[from] PathError),
    #[error(
        "it is to use {}, which lies in {}. No server may use Toolweir's own files or a client's config, so remove that \
         path from its `sandbox.read` and `sandbox.write`",
        grant.display(), closed.display()
    )]
    GrantOfClosedPlace { grant: PathBuf, closed: PathBuf },
    #[error(
        "{} describes its private home, and is damaged or from a later release. Upgrade Toolweir, or delete that file",
        .0.display()
    )]
    UnreadableHomeRecord(PathBuf),

    // A server may be at fault.
    #[error("its program {} is not the one that was approved, so it stays stopped until it is reviewed", .0.display())]
    ProgramChanged(PathBuf),
    #[error(
        "it may use {}, but that path now leads elsewhere, through a link that a server could have made. The user must \
         look at that link first, and `toolweir doctor` shows it",
        grant.display()
    )]
    GrantRedirected { grant: PathBuf, details: String },

    // The system or Toolweir is at fault.
    #[error(
        "no sandbox works on this machine, and a server never runs without one unless its config says so. \
         `toolweir doctor` gives the cause and the remedy"
    )]
    NoSandbox,
    /// What the test's program printed.
    #[error("the self-test failed: {0}")]
    SelfTest(String),
    /// What the monitor printed before any of the server's code ran.
    #[error("{0}")]
    Monitor(String),
    #[error("the system refused a step of its start: {0}. `toolweir doctor` may give the cause")]
    System(Arc<io::Error>),
    #[error(transparent)]
    State(Arc<StoreError>),
}

impl LaunchError {
    /// More about it, for the user and never for a model, since a server may have chosen some of the text.
    pub fn details(&self) -> &str {
        if let Self::GrantRedirected { details, .. } = self { details } else { "" }
    }

    /// `link` makes `grant` lead to `target`.
    pub(crate) fn redirected(grant: &Path, link: &Path, target: &Path) -> Self {
        let details = format!(
            "The link {link:?} makes it lead to {target:?}.\nIf you did not make that link, remove it.\n\
             If you did, add {target:?} to the same list in the server's `sandbox` settings."
        );
        Self::GrantRedirected { grant: grant.into(), details }
    }

    pub fn needs_review(&self) -> bool {
        matches!(self, Self::ProgramChanged(_))
    }
}

impl From<io::Error> for LaunchError {
    fn from(error: io::Error) -> Self {
        Self::System(error.into())
    }
}

impl From<StoreError> for LaunchError {
    fn from(error: StoreError) -> Self {
        Self::State(error.into())
    }
}
