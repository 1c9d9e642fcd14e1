//! Builds the Python packages that have no wheel. A build runs the package's own code, so it gets none of the user's
//! logins.

use std::fs;

use toolweir_policy::config::package::{Ecosystem, Repository, normal_name};

use super::python::Python;
use crate::error::PackageError;
use crate::installer::{Installer, NO_PYTHON, StepAccess};

/// A package that uv stopped at, since it would have had to build it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Unbuilt {
    pub name: String,
    /// `NAME==VERSION`, or a git address.
    pub requirement: String,
}

impl Unbuilt {
    pub fn of<T>(outcome: &Result<T, PackageError>) -> Option<Self> {
        let output = outcome.as_ref().err()?.output();
        let (_, rest) = output.split_once(" build `").filter(|_| output.contains(NO_PYTHON.0))?;
        let requirement = rest.split_once('`')?.0;
        let is_plain = |text: &str| text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.+!".contains(&byte));
        let released = requirement.split_once("==").filter(|(name, version)| is_plain(name) && is_plain(version));
        let released = released.map(|(name, _)| Self { name: name.into(), requirement: requirement.into() });
        released.or_else(|| Self::from_git(requirement).filter(|package| is_plain(&package.name)))
    }

    /// Until it has been built, a package whose address gives no name goes by that of its repository.
    pub fn from_git(requirement: &str) -> Option<Self> {
        let repository = Repository::read(Ecosystem::Pypi, requirement)?;
        let name = normal_name(&repository.package.clone().unwrap_or_else(|| repository.short_name()));
        Some(Self { name, requirement: requirement.into() })
    }

    pub fn is_approved(&self, installer: &Installer<'_>) -> bool {
        let (launcher, source) = (installer.launcher, Repository::read(Ecosystem::Pypi, &self.requirement));
        let source = source.map(|source| source.name());
        let own = launcher.request.repositories.iter().find(|own| Some(own.name()) == source);
        let names = [Some(self.name.clone()), own.map(|own| normal_name(&own.short_name()))];
        launcher.settings.install_scripts.iter().any(|approved| names.contains(&Some(normal_name(approved))))
    }

    pub fn is_in(&self, requirement: &str) -> bool {
        requirement.split_once("==").is_some_and(|(name, _)| name == self.name)
    }

    /// Its `METADATA` for uv, with the needs of the `built` one. It speaks for itself alone.
    pub fn metadata(&self, built: &str) -> String {
        let released = self.requirement.strip_prefix(&format!("{}==", self.name));
        let version = released.or(field_in(built, "Version")).unwrap_or("0");
        let needs = built.lines().filter(|line| !line.starts_with("Name:") && !line.starts_with("Version:"));
        format!("Name: {}\nVersion: {version}\n{}", self.name, needs.collect::<Vec<_>>().join("\n"))
    }
}

pub fn field_in<'a>(metadata: &'a str, name: &str) -> Option<&'a str> {
    metadata.lines().find_map(|line| Some(line.strip_prefix(name)?.strip_prefix(':')?.trim()))
}

/// The package's `METADATA`. It is built in a folder of its own, so that it can leave nothing for a step that has
/// logins.
pub async fn metadata(installer: &Installer<'_>, python: &Python, package: &Unbuilt) -> Result<String, PackageError> {
    let ((installer, _folder), requirement) = (installer.in_new_folder()?, &package.requirement);
    let options = ["pip", "install", "--no-deps", "--target=built", "--quiet", "--python", &python.path, requirement];
    build(&installer, python, std::slice::from_ref(requirement), &[&options]).await?;
    let mut entries = fs::read_dir(installer.folder.join("built"))?.flatten().map(|entry| entry.path());
    let about = entries.find(|path| path.extension().is_some_and(|ending| ending == "dist-info"));
    installer.read(about.unwrap_or_default().join("METADATA"))
}

/// Runs the uv `commands`, which build `requirements`.
pub async fn build(
    installer: &Installer<'_>,
    python: &Python,
    requirements: &[String],
    commands: &[&[&str]],
) -> Result<(), PackageError> {
    let run_all = async |access| {
        for command in commands {
            installer.run("uv", command, access).await?;
        }
        Ok::<_, PackageError>(())
    };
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
        let offline = run_all(StepAccess::Nothing).await;
        // Some builds ask for more tools only once they run.
        if offline.as_ref().err().is_none_or(|error| !error.output().contains("network was disabled")) {
            return offline;
        }
    }
    run_all(StepAccess::RegistryWithoutLogins).await
}
