//! Finds a git that Toolweir may run outside any sandbox.

use std::env;
use std::path::PathBuf;

use crate::granted::GrantedPaths;
use crate::tools::{is_program, is_tools_folder};

/// Finds a git that no server with the `granted` paths can have put there.
///
/// The `PATH` may hold a folder of any server's project, such as `.venv/bin`, so only folders of tools count.
pub fn find_trusted_git(granted: &[PathBuf]) -> Option<PathBuf> {
    let grants = GrantedPaths(granted.iter().filter_map(|grant| grant.canonicalize().ok()).collect());
    let search_path = env::var_os("PATH").unwrap_or_default();
    // A profile, as Nix makes them, is a link to a tools folder.
    let folders = env::split_paths(&search_path)
        .filter_map(|folder| if is_tools_folder(&folder) { Some(folder) } else { folder.canonicalize().ok() })
        .filter(|folder| is_tools_folder(folder));
    let mut on_path = folders.map(|folder| folder.join("git"));
    let own = on_path.find(|git| is_program(git) && !grants.may_have_changed(git));
    own.or_else(|| Some("/usr/bin/git".into()).filter(|git: &PathBuf| is_program(git)))
}
