//! Resolves and installs npm packages.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use toolweir_policy::package::{PackagePin, Request};

use super::installer::{Installer, Reach};
use crate::LaunchError;

/// No scripts, and no git, whose dependencies run code while they are only being resolved.
const QUIETLY: [&str; 5] =
    ["--ignore-scripts", "--git=/usr/bin/false", "--no-audit", "--no-fund", "--no-update-notifier"];

pub async fn resolve(installer: &Installer<'_>, request: &Request) -> Result<Value, LaunchError> {
    installer.write("package.json", "{}")?;
    let options = [
        "install",
        "--package-lock-only",
        "--lockfile-version=3",
        "--package-lock",
        "--save-exact",
        "--omit-lockfile-registry-resolved",
    ];
    let args: Vec<_> =
        options.into_iter().chain(QUIETLY).chain(["--"]).chain(request.specs.iter().map(String::as_str)).collect();
    installer.run("npm", &args, Reach::Registry).await?;
    let mut lockfile: Value = serde_json::from_slice(&fs::read(installer.folder.join("package-lock.json"))?)
        .map_err(std::io::Error::other)?;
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

pub async fn install(installer: &Installer<'_>, pin: &PackagePin) -> Result<(), LaunchError> {
    let packages: Value = serde_json::from_str(pin.tree.text()).map_err(std::io::Error::other)?;
    installer.write("package.json", json!({"dependencies": packages[""]["dependencies"]}).to_string())?;
    installer.write(
        "package-lock.json",
        json!({"lockfileVersion": 3, "requires": true, "packages": packages}).to_string(),
    )?;
    installer.run("npm", &[&["ci"][..], &QUIETLY].concat(), Reach::Registry).await?;
    let approved: Vec<_> = installer.settings.install_scripts.iter().map(String::as_str).collect();
    if !approved.is_empty() {
        installer
            .run("npm", &[&["rebuild", "--foreground-scripts", "--"][..], &approved].concat(), Reach::ServersHosts)
            .await?;
    }
    Ok(())
}

/// As `npx` chooses: the program that was named, else the package's only one, else the one named after the package.
pub fn program(folder: &Path, request: &Request) -> Option<PathBuf> {
    let (modules, package) = (folder.join("node_modules"), request.name());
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
    Some(modules.join(".bin").join(request.program.clone().or_else(default)?))
}
