//! Builds the Python packages that have no wheel. A build runs the package's own code, so it gets none of the user's
//! logins.

use std::fs;

use toolweir_policy::config::package::normal_name;

use super::python::Python;
use crate::error::PackageError;
use crate::installer::{Installer, NO_PYTHON, StepAccess};

/// A package that uv stopped at, since it would have had to build it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Unbuilt {
    pub name: String,
    pub version: String,
}

impl Unbuilt {
    pub fn of<T>(outcome: &Result<T, PackageError>) -> Option<Self> {
        let output = outcome.as_ref().err()?.output();
        let (_, rest) = output.split_once(" build `").filter(|_| output.contains(NO_PYTHON.0))?;
        let (name, version) = rest.split_once('`')?.0.split_once("==")?;
        let is_plain = |text: &str| text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.+!".contains(&byte));
        (is_plain(name) && is_plain(version)).then(|| Self { name: name.into(), version: version.into() })
    }

    pub fn is_approved(&self, installer: &Installer<'_>) -> bool {
        installer.launcher.settings.install_scripts.iter().any(|approved| normal_name(approved) == self.name)
    }

    pub fn is_in(&self, requirement: &str) -> bool {
        requirement.split_once("==").is_some_and(|(name, _)| name == self.name)
    }
}

/// The package's `METADATA`. It is built in a folder of its own, so that it can leave nothing for a step that has
/// logins.
pub async fn metadata(installer: &Installer<'_>, python: &Python, package: &Unbuilt) -> Result<String, PackageError> {
    let folder = tempfile::Builder::new().prefix("toolweir-build-").tempdir()?;
    let mut installer = installer.clone();
    installer.folder = folder.path().canonicalize()?;
    let requirement = format!("{}=={}", package.name, package.version);
    let options = ["pip", "install", "--no-deps", "--target=built", "--quiet", "--python", &python.path, &requirement];
    build(&installer, python, std::slice::from_ref(&requirement), &options).await?;
    let mut entries = fs::read_dir(installer.folder.join("built"))?.flatten().map(|entry| entry.path());
    let about = entries.find(|path| path.extension().is_some_and(|ending| ending == "dist-info"));
    let metadata = installer.read(about.unwrap_or_default().join("METADATA"))?;
    // It speaks for itself alone.
    let needs = metadata.lines().filter(|line| !line.starts_with("Name:") && !line.starts_with("Version:"));
    Ok(format!("Name: {}\nVersion: {}\n{}", package.name, package.version, needs.collect::<Vec<_>>().join("\n")))
}

/// Runs the uv command `options`, which builds `requirements`.
pub async fn build(
    installer: &Installer<'_>,
    python: &Python,
    requirements: &[String],
    options: &[&str],
) -> Result<(), PackageError> {
    if installer.registry.has_logins() {
        // The build can read only its own cache.
        let mut installer = installer.clone();
        installer.shared_cache = None;
        for requirement in requirements {
            // This fetches the source and its build tools, and fails where the build would begin.
            installer.write("source.txt", requirement)?;
            let fetch =
                ["pip", "install", "--no-deps", "--target=.cache/unused", "-r", "source.txt", "--python", &python.path];
            let _ = installer.run("uv", &fetch, StepAccess::Registry).await;
        }
        let offline = installer.run("uv", options, StepAccess::Nothing).await;
        // Some builds ask for more tools only once they run.
        if offline.as_ref().err().is_none_or(|error| !error.output().contains("network was disabled")) {
            return offline;
        }
    }
    installer.run("uv", options, StepAccess::RegistryWithoutLogins).await
}
