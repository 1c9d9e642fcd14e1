//! Why a server's packages could not be pinned or installed, whose fault that is, and what the user can do about it.

use std::io;
use std::path::PathBuf;

use toolweir_paths::PathError;
use toolweir_policy::config::package::LauncherError;
use toolweir_policy::pins::package::PackagePinError;
use toolweir_sandbox::LaunchError;
use toolweir_secrets::UnsetVariable;
use toolweir_store::StoreError;

/// Each text continues a sentence about one server, which is what "its" refers to.
#[derive(Debug, Clone, thiserror::Error)]
pub enum PackageError {
    // The user has something to decide or to mend.
    #[error("the versions of its packages have not been approved yet, so it stays stopped until it is reviewed")]
    NotPinned,
    #[error("its packages cannot be pinned to exact versions: {0}")]
    Unpinnable(#[from] PinObstacle),
    #[error(
        "it needs {names}, which must be built from source, and a build runs that package's own code in the sandbox. \
         To allow it, run `toolweir review` in a terminal and say yes, or add {0:?} to the server's `install_scripts` and review again",
        names = .0.join(", ")
    )]
    NeedsBuild(Vec<String>),
    #[error(
        "its packages came from a registry that a project's `.npmrc` names, and that file is not here. Run this in that \
         project. If that file has changed, run `toolweir update`"
    )]
    ProjectSettingsMissing,

    // Something has changed what was approved.
    #[error("its packages in the lock are refused: {0}. Restore the lock, or run `toolweir update`")]
    BadLock(PackagePinError),
    #[error("a file of its installed packages has changed. `toolweir sync` installs them afresh")]
    StoreChanged,

    // An installer, a registry or a package is at fault.
    #[error("{step} failed")]
    InstallerFailed { step: String, output: String },
    #[error("its installer reported success, but left no {}. Try again, or update npm or uv", .0.display())]
    NoInstallerOutput(PathBuf),

    /// The installer could not be started, or the system refused a step.
    #[error(transparent)]
    Launch(#[from] LaunchError),
}

/// Why Toolweir cannot tell, or cannot lock, the code that a server's command would run.
#[derive(Debug, Clone, thiserror::Error)]
pub enum PinObstacle {
    #[error(transparent)]
    Command(LauncherError),
    #[error(transparent)]
    Resolution(PackagePinError),
    #[error(
        "they came from a registry that a project's `.npmrc` names, and that file is not here. Run this in that \
         project, or name the registry in the server's `env`"
    )]
    OtherProject,
    #[error(
        "`{0}` has no program of that name, or several and none named after it. Name the program in the server's \
         `args`, with `npx --package` or `uvx --from`"
    )]
    NoProgram(String),
    #[error("{} is not known to be your own. Put its folder on your PATH", .0.display())]
    UnknownInstaller(PathBuf),
    #[error(
        "{settings} names the registry {host}, and Toolweir does not read that setting of {launcher}. Name it in your .npmrc too"
    )]
    UnreadRegistry { settings: String, host: String, launcher: &'static str },
    #[error("`{0}` names a settings file, which is read only after a review. Add the server and run `toolweir review`")]
    UnapprovedSettingsFile(String),
    #[error("`{0}` is used only after a review. Add the server and run `toolweir review`")]
    UnapprovedSource(String),
    #[error("{repository} has no branch, tag or commit `{revision}`. Correct the address in the server's `args`")]
    NoRevision { repository: String, revision: String },
    #[error("{0} holds no package with a name. Correct the address in the server's `args`")]
    NoPackageInRepository(String),
    #[error("{} is not valid TOML. Correct it", .0.display())]
    BrokenBunConfig(PathBuf),
    #[error("uv's settings file {0} does not exist. Correct `UV_CONFIG_FILE` or `--config-file`")]
    NoUvConfig(String),
    /// The parser's own message would quote the line, which may hold a password.
    #[error("{} is not valid TOML. `uv tool list` shows where", .0.display())]
    BrokenUvConfig(PathBuf),
    #[error("{variable} names {file}, which cannot be read. Correct that variable")]
    UnreadableRequirements { variable: &'static str, file: String },
    #[error("`--python {0}` would run outside the sandbox. Give a version, or see that its folder is on your PATH")]
    UnknownPython(String),
    #[error("`--python {0}` names no Python, and would run outside the sandbox. Give a version, such as 3.12")]
    NotPython(String),
    #[error("uvx would run the tool in {}, which did not come from a registry. Name its program in `command`", .0.display())]
    LocalUvTool(PathBuf),
    #[error(
        "npx would run {}, which is not a package of its registry, or has been changed. Name that program in `command`, \
         or add `@latest` to take the registry's",
        .0.display()
    )]
    LocalNpmPackage(PathBuf),
    #[error(
        "its options forbid a download, and `{0}` is installed neither in the project nor globally. Install it, or leave out `--no-install` or `--offline`"
    )]
    NotInstalled(String),
}

impl PackageError {
    /// What the installer printed. A package's author may have had a hand in it, so it is never for a model.
    pub fn output(&self) -> &str {
        if let Self::InstallerFailed { output, .. } = self { output } else { "" }
    }

    pub fn needs_review(&self) -> bool {
        matches!(self, Self::NotPinned)
    }
}

impl From<io::Error> for PackageError {
    fn from(error: io::Error) -> Self {
        Self::Launch(error.into())
    }
}

impl From<StoreError> for PackageError {
    fn from(error: StoreError) -> Self {
        Self::Launch(error.into())
    }
}

impl From<PathError> for PackageError {
    fn from(error: PathError) -> Self {
        Self::Launch(error.into())
    }
}

impl From<UnsetVariable> for PackageError {
    fn from(error: UnsetVariable) -> Self {
        Self::Launch(error.into())
    }
}
