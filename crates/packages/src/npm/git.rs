//! Packs the npm packages that come from git. npm's own way would run their scripts while it has the user's logins.

use std::fs;

use serde_json::Value;
use toolweir_policy::config::package::{Ecosystem, Repository};
use toolweir_policy::pins::package::PackagePinError;

use super::{QUIETLY, read_archive};
use crate::error::{PackageError, PinObstacle};
use crate::installer::{Installer, StepAccess};
use crate::registry::RegistrySettings;

#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    /// The package's manifest is all that matters.
    Resolving,
    Installing,
}

/// Replaces each git address among `specs` by an archive, and returns the commits that these were made from.
pub async fn stand_in(installer: &Installer<'_>, specs: &mut [String]) -> Result<Vec<String>, PackageError> {
    let Some(mirrors) = installer.mirrors else { return Ok(Vec::new()) };
    let addresses = specs.iter_mut().filter(|spec| Repository::read(Ecosystem::Npm, spec).is_some());
    let mut commits = Vec::new();
    for (number, (spec, repository)) in addresses.zip(&installer.launcher.request.repositories).enumerate() {
        let commit = mirrors.commit(number, repository, repository.revision.as_deref().unwrap_or("HEAD")).await?;
        pack(installer, number, &commit, Purpose::Resolving).await?;
        *spec = repository.package.as_ref().map(|name| format!("{name}@")).unwrap_or_default() + &spec_of(number);
        commits.push(commit);
    }
    Ok(commits)
}

/// Puts each archive's commit in its place among a lockfile's `packages`. A build may differ from run to run.
pub fn record(installer: &Installer<'_>, commits: &[String], packages: &mut Value) {
    let entries = packages.as_object_mut().into_iter().flat_map(|packages| packages.values_mut());
    for entry in entries.filter_map(Value::as_object_mut) {
        let is_from = |number: &usize| entry.get("resolved").is_some_and(|source| *source == spec_of(*number));
        let Some(number) = (0..commits.len()).find(is_from) else { continue };
        entry.retain(|key, _| key != "resolved" && key != "integrity");
        entry.insert("repository".into(), installer.launcher.request.repositories[number].name().into());
        entry.insert("commit".into(), commits[number].as_str().into());
    }
}

/// Makes an archive of each commit among a pin's `packages`, and points its entry there.
pub async fn provide(installer: &Installer<'_>, packages: &mut Value) -> Result<(), PackageError> {
    let repositories = &installer.launcher.request.repositories;
    for (key, entry) in packages.as_object_mut().into_iter().flatten() {
        let Some(commit) = entry["commit"].as_str() else { continue };
        // Left as it is, the entry would have npm fetch that name from the registry, with no hash.
        let number = repositories.iter().position(|repository| entry["repository"] == repository.name());
        let foreign = || PackageError::BadLock(PackagePinError::NotFromRegistry(key.clone()));
        let (number, mirrors) = number.zip(installer.mirrors).ok_or_else(foreign)?;
        let commit = mirrors.commit(number, &repositories[number], commit).await?;
        pack(installer, number, &commit, Purpose::Installing).await?;
        entry["resolved"] = spec_of(number).into();
    }
    Ok(())
}

pub fn remove_archives(installer: &Installer<'_>) {
    for number in 0..installer.launcher.request.repositories.len() {
        let _ = fs::remove_file(installer.folder.join(archive_of(number)));
    }
}

/// Leaves the archive in the installer's folder. The work is done in another, so that a build leaves nothing else.
async fn pack(installer: &Installer<'_>, number: usize, commit: &str, purpose: Purpose) -> Result<(), PackageError> {
    let (builder, _folder) = installer.in_new_folder()?;
    check_out(&builder, number, commit).await?;
    let manifest: Value =
        builder.read("source/package.json").ok().and_then(|text| text.parse().ok()).unwrap_or_default();
    let repository = &installer.launcher.request.repositories[number];
    let name = manifest["name"].as_str().ok_or_else(|| PinObstacle::NoPackageInRepository(repository.name()))?;
    if purpose == Purpose::Installing && manifest["scripts"]["prepare"].is_string() {
        if !installer.launcher.settings.install_scripts.iter().any(|approved| approved == name) {
            return Err(PackageError::NeedsBuild(vec![name.into()]));
        }
        // With a prefix, npm would take the repository's `etc/npmrc` for the machine's own settings.
        let global = installer.registry.npm_setting("globalconfig").unwrap_or("/dev/null".into());
        let global = format!("--globalconfig={global}");
        let tools = [&["install", "--prefix=source", "--include=dev", &global][..], &QUIETLY].concat();
        builder.run("npm", &tools, StepAccess::Registry).await?;
        builder.run("npm", &["run", "prepare", "--prefix=source"], StepAccess::ServersHosts).await?;
    }
    builder.run("npm", &[&["pack", "./source", "--quiet"][..], &QUIETLY].concat(), StepAccess::ServersHosts).await?;
    let mut files = fs::read_dir(&builder.folder)?.flatten().map(|entry| entry.path());
    let archive = files.find(|file| file.extension().is_some_and(|ending| ending == "tgz"));
    let archive = archive.ok_or_else(|| PackageError::NoInstallerOutput("archive".into()))?;
    installer.write(&archive_of(number), read_archive(&archive)?)
}

async fn check_out(builder: &Installer<'_>, number: usize, commit: &str) -> Result<(), PackageError> {
    let mut anonymous = builder.clone();
    anonymous.registry = RegistrySettings::default();
    let git = async |args: &[&str]| anonymous.run("git", args, StepAccess::RegistryWithoutLogins).await;
    let copy = builder.mirrors.map(|mirrors| mirrors.copy(number)).unwrap_or_default();
    git(&["clone", "--quiet", "--shared", "--no-checkout", "--", &copy.to_string_lossy(), "source"]).await?;
    git(&["-C", "source", "checkout", "--quiet", "--detach", commit]).await?;
    if builder.folder.join("source/.gitmodules").exists() {
        git(&["-C", "source", "submodule", "update", "--quiet", "--init", "--recursive"]).await?;
    }
    // It could name a proxy for the step that has logins.
    match fs::remove_file(builder.folder.join("source/.npmrc")) {
        Err(error) if error.kind() != std::io::ErrorKind::NotFound => Err(error.into()),
        _ => Ok(()),
    }
}

fn archive_of(number: usize) -> String {
    format!("git-{number}.tgz")
}

fn spec_of(number: usize) -> String {
    format!("file:{}", archive_of(number))
}
