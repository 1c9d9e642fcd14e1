//! The folder that a server starts in, and the paths that its grants name.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::{env, io};

use toolweir_policy::config::variables::UnsetVariable;
use toolweir_policy::config::{Grants, ServerConfig};

use crate::variables::{absolute, expand};

/// Why a path in a server's settings leads nowhere. The user's set-up is at fault.
#[derive(Debug, Clone, thiserror::Error)]
pub enum PathError {
    #[error(transparent)]
    Variable(#[from] UnsetVariable),
    #[error("the folder that Toolweir was started in is gone ({0}). Start the client again in a folder that exists")]
    NoWorkingDirectory(Arc<io::Error>),
}

/// The folder that a server starts in: the one that its settings name, or else the one that Toolweir was started in.
pub fn working_directory(settings: &ServerConfig) -> Result<PathBuf, PathError> {
    folder_after(settings.folder_changes())
}

/// The folder that its command line is read from, before an option such as `--directory` has changed it.
pub fn command_directory(settings: &ServerConfig) -> Result<PathBuf, PathError> {
    folder_after(settings.cwd.iter().cloned())
}

fn folder_after(mut changes: impl Iterator<Item = String>) -> Result<PathBuf, PathError> {
    // By its first name: after `mv shop shop.old`, a grant of `.` means the new `shop`.
    static FIRST: OnceLock<Option<PathBuf>> = OnceLock::new();
    let first = FIRST.get_or_init(|| env::current_dir().ok()).clone().filter(|first| first.is_dir());
    let here = first.map_or_else(env::current_dir, Ok);
    let here = here.map_err(|error| PathError::NoWorkingDirectory(error.into()))?;
    changes.try_fold(here, |from, folder| Ok(absolute(&expand(&folder)?, &from)))
}

/// The absolute paths that a server may read or write, when `roots` are the client's folders.
pub fn granted_paths(settings: &ServerConfig, roots: &[PathBuf]) -> Result<Vec<PathBuf>, PathError> {
    absolute_grants(settings.sandbox.paths(), &working_directory(settings)?, roots)
}

/// Fills in the entries of a `sandbox.read` or `sandbox.write` list, and makes them absolute.
pub fn absolute_grants<'a>(
    granted: impl IntoIterator<Item = &'a String>,
    cwd: &Path,
    roots: &[PathBuf],
) -> Result<Vec<PathBuf>, PathError> {
    let each = granted.into_iter().map(|path| {
        Ok(if path == Grants::ROOTS {
            roots.to_vec()
        } else {
            Vec::from_iter(Some(expand(path)?).filter(|path| !path.is_empty()).map(|path| absolute(&path, cwd)))
        })
    });
    Ok(each.collect::<Result<Vec<_>, PathError>>()?.concat())
}
