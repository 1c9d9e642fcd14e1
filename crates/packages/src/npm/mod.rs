//! Resolves and installs npm packages.

mod git;
mod hashes;
mod installed;
mod lockfile;

use std::fs;
use std::path::Path;

use serde_json::{Value, json};
use toolweir_policy::config::package::{PackageRequest, npm_name_and_range};
use toolweir_policy::pins::package::PackagePin;
use toolweir_sandbox::read_untrusted;

use super::installer::{Installer, StepAccess};
use crate::error::{PackageError, PinObstacle};
use installed::InstalledPackage;

/// No scripts and no git. npm runs the `prepare` script of a git address or a folder while it only resolves that, and in
/// some versions despite `--ignore-scripts`.
const QUIETLY: [&str; 6] = [
    "--ignore-scripts",
    "--script-shell=/usr/bin/true",
    "--git=/usr/bin/false",
    "--no-audit",
    "--no-fund",
    "--no-update-notifier",
];

const LONGEST_ARCHIVE: u64 = 1 << 30;

/// The versions that `npx` would run here, and the installed copies that they were taken from.
pub async fn resolve(installer: &Installer<'_>) -> Result<(Value, Vec<InstalledPackage>), PackageError> {
    let request = installer.launcher.request;
    let (mut specs, mut copies) = (request.specs.clone(), Vec::new());
    for spec in specs.iter_mut().filter(|_| request.prefers_installed || request.needs_installed) {
        let (name, range) = npm_name_and_range(spec);
        let is_tag = range.trim_start_matches(['v', 'x']).starts_with(|first: char| first.is_ascii_alphabetic());
        let Some(copy) = (!is_tag).then(|| InstalledPackage::find(installer, name, range)).transpose()?.flatten()
        else {
            continue;
        };
        // npm knows best what a range admits: this one admits the copy's version, or nothing.
        let both: Vec<_> = range.split("||").map(|range| format!("{} {}", copy.version, range.trim())).collect();
        let narrowed = format!("{}@{}", copy.name, both.join(" || ").trim_end());
        match lock(installer, std::slice::from_ref(&narrowed), Value::Null).await {
            Ok(_) => {
                *spec = format!("{}@{}", copy.name, copy.version);
                copies.push(copy);
            }
            Err(error) if error.output().contains("ETARGET") && !range.is_empty() => {}
            Err(error) if ["ETARGET", "E404"].iter().any(|code| error.output().contains(code)) => {
                return Err(installed::not_from_registry(&copy.folder));
            }
            Err(error) => return Err(error),
        }
    }
    // The registry's package of that name may be a stranger's.
    if request.needs_installed && copies.len() + request.repositories.len() < specs.len() {
        return Err(PinObstacle::NotInstalled(request.name()).into());
    }
    let neighbours = copies.first().map(InstalledPackage::neighbours).unwrap_or_default();
    let commits = git::stand_in(installer, &mut specs).await?;
    let mut packages = lock(installer, &specs, neighbours).await?;
    git::record(installer, &commits, &mut packages);
    hashes::strengthen(installer, &mut packages).await?;
    Ok((packages, copies))
}

/// The `packages` of a lockfile for `specs`. npm keeps the versions in `preferred` where they fit, and drops the rest.
async fn lock(installer: &Installer<'_>, specs: &[String], preferred: Value) -> Result<Value, PackageError> {
    installer.write("package.json", "{}")?;
    let packages = if preferred.is_object() { preferred } else { json!({}) };
    installer.write("package-lock.json", json!({"lockfileVersion": 3, "packages": packages}).to_string())?;
    let options = [
        "install",
        "--package-lock-only",
        "--lockfile-version=3",
        "--package-lock",
        "--save",
        "--save-exact",
        "--omit-lockfile-registry-resolved",
    ];
    let args: Vec<_> =
        options.into_iter().chain(QUIETLY).chain(["--"]).chain(specs.iter().map(String::as_str)).collect();
    installer.run("npm", &args, StepAccess::Registry).await?;
    let mut lockfile: Value =
        serde_json::from_str(&installer.read("package-lock.json")?).map_err(std::io::Error::other)?;
    for entry in lockfile["packages"]
        .as_object_mut()
        .into_iter()
        .flat_map(|packages| packages.values_mut())
        .filter_map(Value::as_object_mut)
    {
        entry.retain(|key, _| !["license", "funding", "deprecated", "engines"].contains(&key.as_str()));
    }
    Ok(lockfile["packages"].take())
}

pub async fn install(installer: &Installer<'_>, pin: &PackagePin) -> Result<(), PackageError> {
    let mut packages: Value = serde_json::from_str(pin.tree.text()).map_err(std::io::Error::other)?;
    packages.as_object_mut().map(lockfile::settle);
    git::provide(installer, &mut packages).await?;
    installer.write("package.json", json!({"dependencies": packages[""]["dependencies"]}).to_string())?;
    installer.write(
        "package-lock.json",
        json!({"lockfileVersion": 3, "requires": true, "packages": packages}).to_string(),
    )?;
    installer.run("npm", &[&["ci", "--prefer-offline"][..], &QUIETLY].concat(), StepAccess::Registry).await?;
    git::remove_archives(installer);
    let approved: Vec<_> = installer.launcher.settings.install_scripts.iter().map(String::as_str).collect();
    if !approved.is_empty() {
        installer
            .run("npm", &[&["rebuild", "--foreground-scripts", "--"][..], &approved].concat(), StepAccess::ServersHosts)
            .await?;
    }
    Ok(())
}

/// The program that `npx` would run: the one that was named, else the package's only one, else the one named after the
/// package.
pub fn program(folder: &Path, request: &PackageRequest, pin: &PackagePin) -> Option<String> {
    let package = request.own_repository().map_or_else(|| request.name(), |_| pin.own_name(request));
    let modules = folder.join("node_modules");
    let default = || {
        let manifest: Value =
            serde_json::from_slice(&fs::read(modules.join(&package).join("package.json")).ok()?).ok()?;
        let programs = manifest["bin"]
            .as_object()
            .filter(|programs| programs.values().all(|file| Some(file) == programs.values().next()));
        programs
            .and_then(|programs| programs.keys().next().map(String::as_str))
            .or(Some(&package))?
            .rsplit('/')
            .next()
            .map(String::from)
    };
    request.program.clone().or(pin.origin().program).or_else(default)
}

pub fn is_unbuilt_module(package: &Path) -> bool {
    let is_binary = |entry: walkdir::DirEntry| entry.path().extension().is_some_and(|ending| ending == "node");
    // Many keep each platform's binary in an optional package.
    package.join("binding.gyp").is_file()
        && installed::json(&package.join("package.json"))["optionalDependencies"]
            .as_object()
            .is_none_or(|all| all.is_empty())
        && !walkdir::WalkDir::new(package).into_iter().flatten().any(is_binary)
}

fn read_archive(file: &Path) -> Result<Vec<u8>, PackageError> {
    read_untrusted(file, LONGEST_ARCHIVE).ok_or_else(|| PackageError::NoInstallerOutput(file.into()))
}
