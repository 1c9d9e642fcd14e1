//! Version managers: finds the program behind a shim, and lets a manager that wraps a server run in its sandbox.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use toolweir_paths::{is_installed, is_program, is_tools_folder};

use crate::error::LaunchError;
use crate::program::invocation::find_program;
use crate::program::runtime::{Runtime, name_of};
use crate::untrusted::read_untrusted;

struct VersionManager {
    name: &'static str,
    /// Moves the folder that holds what it has installed.
    variable: &'static str,
    /// Where that folder may be otherwise, under the home.
    folders: &'static [&'static str],
}

const MANAGERS: [VersionManager; 8] = [
    VersionManager { name: "asdf", variable: "ASDF_DATA_DIR", folders: &[".asdf"] },
    VersionManager {
        name: "fnm",
        variable: "FNM_DIR",
        folders: &[".local/share/fnm", ".fnm", "Library/Application Support/fnm"],
    },
    VersionManager { name: "mise", variable: "MISE_DATA_DIR", folders: &[".local/share/mise"] },
    VersionManager { name: "nodenv", variable: "NODENV_ROOT", folders: &[".nodenv"] },
    VersionManager { name: "nvm", variable: "NVM_DIR", folders: &[".nvm", ".config/nvm"] },
    VersionManager { name: "pyenv", variable: "PYENV_ROOT", folders: &[".pyenv"] },
    VersionManager { name: "rbenv", variable: "RBENV_ROOT", folders: &[".rbenv"] },
    VersionManager { name: "volta", variable: "VOLTA_HOME", folders: &[".volta"] },
];

/// The files at the top of a manager's folder that it needs. Others there, such as rbenv's `vars`, may hold tokens.
const OWN_FILES: [&str; 8] =
    ["version", "nvm.sh", "nvm-exec", "asdf.sh", "fnm", "layout.v3", "layout.v4", "volta.lock"];

const LONGEST_SETTINGS: u64 = 1 << 20;

impl VersionManager {
    fn folder(&self, home: &Path) -> Option<PathBuf> {
        let moved = env::var_os(self.variable).map(PathBuf::from).filter(|folder| !home.starts_with(folder));
        let mut candidates = moved.into_iter().chain(self.folders.iter().map(|folder| home.join(folder)));
        candidates.find(|folder| folder.is_absolute() && folder.is_dir())
    }
}

/// Whether `word`, the last part of a path, names a version manager.
pub fn is_manager(word: &str) -> bool {
    MANAGERS.iter().any(|manager| manager.name == word.trim_end_matches(".sh"))
}

/// Lets the server read what the manager of this name has installed, and which versions are the user's defaults.
pub fn add_to(runtime: &mut Runtime, word: &str, home: &Path) {
    let manager = MANAGERS.iter().find(|manager| manager.name == word.trim_end_matches(".sh"));
    let Some((manager, folder)) = manager.and_then(|manager| Some((manager, manager.folder(home)?))) else { return };
    let is_needed = |entry: &fs::DirEntry| {
        entry.file_type().is_ok_and(|kind| {
            kind.is_dir() || (kind.is_file() && OWN_FILES.iter().any(|name| entry.file_name() == *name))
        })
    };
    runtime.paths.extend(fs::read_dir(&folder).into_iter().flatten().flatten().filter(is_needed).map(|own| own.path()));
    runtime.variables.insert(manager.variable.into(), folder.display().to_string());
    runtime.linked.push(folder);
    let versions = home.join(".tool-versions");
    if versions.symlink_metadata().is_ok_and(|file| file.is_file()) {
        runtime.paths.push(versions.clone());
        runtime.linked.push(versions);
    }
    if manager.name == "mise" {
        runtime.copies.extend(tools_of_mise(home).map(|text| ("MISE_GLOBAL_CONFIG_FILE", "mise.toml", text)));
    }
}

/// The versions in mise's settings, without the rest: its `env` table is a usual place for tokens.
fn tools_of_mise(home: &Path) -> Option<String> {
    let bytes = read_untrusted(&home.join(".config/mise/config.toml").canonicalize().ok()?, LONGEST_SETTINGS)?;
    let mut settings: toml::Table = str::from_utf8(&bytes).ok()?.parse().ok()?;
    settings.retain(|name, _| name == "tools");
    Some(settings.to_string())
}

/// Asks a version manager's shim which program it stands for. That runs outside the sandbox, so in a neutral folder.
pub fn resolve_shim(program: &Path) -> Result<PathBuf, LaunchError> {
    let is_shim = program.parent().is_some_and(|folder| folder.ends_with("shims") || folder.ends_with(".volta/bin"))
        && is_installed(program);
    let question: &[&str] = match name_of(program).filter(|name| is_shim && !is_manager(name)) {
        Some("node") => &["-p", "process.execPath"],
        Some(name) if name.starts_with("python") => &["-I", "-c", "import sys; print(sys.executable)"],
        Some(name) => {
            let interpreters = ["python3", "node"].map(|other| program.with_file_name(other));
            let interpreters = interpreters.into_iter().filter(|other| other.exists());
            let mut beside = interpreters.filter_map(|other| Some(resolve_shim(&other).ok()?.with_file_name(name)));
            let real = beside.find(|path| path.exists()).or_else(|| ask(&manager_of(program)?, &["which", name]));
            return real.ok_or_else(|| LaunchError::UnknownShim(program.into()));
        }
        None => return Ok(program.into()),
    };
    ask(program, question).ok_or_else(|| LaunchError::NotFound(program.display().to_string()))
}

/// The program of the manager that has made `shim`.
fn manager_of(shim: &Path) -> Option<PathBuf> {
    let folder = shim.parent()?.parent()?;
    let name = Some(name_of(folder)?.trim_start_matches('.')).filter(|name| is_manager(name))?;
    let target = shim.canonicalize().ok().filter(|target| target.ends_with(name));
    let mut own = target.into_iter().chain(["bin", "libexec"].map(|inner| folder.join(inner).join(name)));
    // It runs outside the sandbox, so it must lie where no server could have put it.
    own.find(|path| is_program(path) && is_tools_folder(path))
        .or_else(|| find_program(name, &env::var("PATH").ok()?, Path::new("/")).ok())
}

/// The file whose path `program` prints.
fn ask(program: &Path, question: &[&str]) -> Option<PathBuf> {
    let answer = Command::new(program).args(question).current_dir("/").output().ok()?;
    Some(PathBuf::from(String::from_utf8_lossy(&answer.stdout).trim())).filter(|real| real.is_file())
}

#[cfg(test)]
mod tests {
    use toolweir_policy::protected::{HOME_CODE, MOVED_BY};

    /// A server that could change such a folder could choose what runs outside, or what another server reads.
    #[test]
    fn every_managers_folder_is_protected_wherever_it_is() {
        for manager in super::MANAGERS {
            assert!(manager.folders.iter().all(|folder| HOME_CODE.contains(folder)), "{}", manager.name);
            assert!(MOVED_BY.iter().any(|(variable, ..)| *variable == manager.variable), "{}", manager.name);
        }
    }
}
