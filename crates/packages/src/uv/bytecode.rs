//! Compiles an environment's modules, since a server cannot save bytecode in the read-only store.

use std::num::NonZero;
use std::path::Path;
use std::thread::available_parallelism;

use futures_util::future::try_join_all;
use toolweir_secrets::run_blocking;
use walkdir::WalkDir;

use super::python::Python;
use crate::error::PackageError;
use crate::installer::{Installer, StepAccess};

/// Fewer modules than this are not worth another process.
const SMALLEST_SHARE: usize = 300;

/// Without `site`, no package's `.pth` file runs. Bytecode that names neither a time nor a full path is the same in
/// every folder, and so can be shared.
const COMPILE: [&str; 8] = ["-I", "-S", "-m", "compileall", "-qq", "-f", "--invalidation-mode=unchecked-hash", "-i"];

pub async fn compile(installer: &Installer<'_>, python: &Python) -> Result<(), PackageError> {
    let folder = installer.folder.clone();
    // Outside a sandbox, Python would save what is missing, and so change the store.
    let with_tests = installer.launcher.settings.sandbox.danger_unconfined;
    let modules = run_blocking(move || modules_in(&folder, with_tests)).await;
    let share = modules.len().div_ceil(available_parallelism().map_or(1, NonZero::get)).max(SMALLEST_SHARE);
    let steps = modules.chunks(share).enumerate().map(async |(number, modules)| {
        let list = format!("modules-{number}.txt");
        installer.write(&list, modules.join("\n"))?;
        let args = [&COMPILE[..], &[&list]].concat();
        let outcome = installer.run_program(python.path.as_ref(), &args, StepAccess::Nothing).await;
        std::fs::remove_file(installer.folder.join(list))?;
        match outcome {
            // It fails without a word over a file that is no valid Python. Packages ship those as templates.
            Err(PackageError::InstallerFailed { output, .. }) if !output.contains("Traceback") => Ok(()),
            outcome => outcome,
        }
    });
    try_join_all(steps).await.map(drop)
}

/// Packages' own tests are large, and servers seldom import them.
fn modules_in(folder: &Path, with_tests: bool) -> Vec<String> {
    let entries = WalkDir::new(folder.join("venv/lib"))
        .into_iter()
        .filter_entry(|entry| with_tests || entry.file_name() != "tests");
    let files = entries.flatten().filter(|entry| entry.file_type().is_file());
    let names = files.filter_map(|file| Some(file.path().strip_prefix(folder).ok()?.to_str()?.to_owned()));
    names.filter(|name| name.ends_with(".py") && !name.contains(['\n', '\r'])).collect()
}
