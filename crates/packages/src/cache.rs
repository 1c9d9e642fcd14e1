//! The download cache of the installs that run at one time, so that each file is fetched once.
//!
//! Only steps that run no package's code can reach it, since uv does not check what it finds there again. The last
//! install to end removes it.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use toolweir_sandbox::LocalMachine;
use toolweir_secrets::run_blocking;
use toolweir_store::{create_private_folder, locks};

use crate::error::PackageError;

pub fn folder(machine: &LocalMachine) -> PathBuf {
    machine.places().state.join("packages/downloads")
}

/// Keeps the cache in place while `work` runs.
pub async fn kept_during<T>(
    machine: &LocalMachine,
    work: impl Future<Output = Result<T, PackageError>>,
) -> Result<T, PackageError> {
    let (cache, same) = (folder(machine), folder(machine));
    let users = run_blocking(move || join(&cache)).await?;
    let outcome = work.await;
    run_blocking(move || remove_if_unused(&same, &users)).await?;
    outcome
}

/// Returns the file on which each user of the cache holds a shared lock.
fn join(cache: &Path) -> Result<File, PackageError> {
    cache.parent().map(create_private_folder).transpose()?;
    let users = File::create(cache.with_extension("turn"))?;
    // An install that was killed has left answers that are out of date by now.
    remove_if_unused(cache, &users)?;
    locks::lock_shared(&users)?;
    create_private_folder(cache)?;
    Ok(users)
}

fn remove_if_unused(cache: &Path, users: &File) -> io::Result<()> {
    users.unlock()?;
    if users.try_lock().is_ok() {
        let _ = fs::remove_dir_all(cache);
    }
    users.unlock()
}
