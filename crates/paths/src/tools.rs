//! Tells the user's own tools from other files that a config names.
//!
//! Only the former may run outside the sandbox or see registry settings. The config may be a cloned repository's, and
//! `scan` reads those unapproved.

use std::env;
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

use toolweir_policy::protected::HOME_CODE;

const SYSTEM_TOOLS: [&str; 7] =
    ["/bin", "/usr/bin", "/usr/local/bin", "/snap/bin", "/nix/store", "/opt/homebrew", "/home/linuxbrew/.linuxbrew"];

/// Whether it lies on the gateway's own `PATH`, or where tools are installed.
pub fn is_installed(program: &Path) -> bool {
    let is_on_path =
        || env::split_paths(&env::var_os("PATH").unwrap_or_default()).any(|folder| program.parent() == Some(&folder));
    program.is_absolute()
        && !program.components().any(|part| part == Component::ParentDir)
        && (is_tools_folder(program) || is_on_path())
}

/// Whether it lies where the system or the user installs tools, and not in a project that some server could write.
pub fn is_tools_folder(path: &Path) -> bool {
    SYSTEM_TOOLS.iter().any(|place| path.starts_with(place)) || protected_code_around(path).is_some()
}

/// The place in the user's home, such as `~/.local/bin`, that holds `path` and that a server changes only with consent.
pub fn protected_code_around(path: &Path) -> Option<PathBuf> {
    let home = env::home_dir()?;
    HOME_CODE.iter().map(|place| home.join(place)).find(|place| path.starts_with(place))
}

/// Whether it is a file that can be executed.
pub fn is_program(path: &Path) -> bool {
    path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
}
