//! Pins the code that a server is made of, which is its packages or its own files, and says how that would change.

use std::collections::BTreeSet;

use toolweir_packages as packages;
use toolweir_packages::PackageError;
use toolweir_packages::Trust;
use toolweir_policy::config::package::PackageRequest;
use toolweir_policy::pins::lock::Pins;
use toolweir_policy::pins::package::PackagePin;
use toolweir_policy::servers::catalog::{ReviewStatus, Server};
use toolweir_sandbox::{LocalMachine, Scripts};

use super::reviewer::Reviewer;
use crate::status::Coverage;

/// How the code that was just tried differs from the code that is pinned.
pub struct CodeChanges {
    pub packages: Option<PackageChange>,
    pub notes: Vec<String>,
}

pub enum PackageChange {
    /// No package was pinned before. `total` counts the server's own package and its dependencies.
    First { name: String, version: String, total: usize },
    /// The list is empty if only files or hashes differ.
    Moved(Vec<VersionChange>),
}

/// A tree may hold several versions of one package, for other platforms or other dependents, or none.
pub struct VersionChange {
    pub package: String,
    pub before: Vec<String>,
    pub after: Vec<String>,
}

impl Reviewer {
    /// Whether the registry is asked: at an update, or if the packages were pinned for another request or registry.
    pub(super) fn looks_up_packages(&self, server: &Server) -> bool {
        let is_current = |request: PackageRequest| {
            let pin = server.pins.package.as_ref().filter(|pin| request.is_met_by(pin));
            pin.is_some_and(|pin| pin.origin().entry == request.settings_digest(&server.settings))
        };
        self.updates_packages || !PackageRequest::read(&server.settings).and_then(Result::ok).is_some_and(is_current)
    }
}

/// The server's pins, with those of its packages, its own file and its scripts as they are now. Packages are looked up
/// and installed only if `look_up` says how far the server is trusted.
pub(crate) async fn pin_code(
    machine: &LocalMachine,
    server: &Server,
    look_up: Option<Trust>,
) -> Result<Pins, PackageError> {
    let (settings, mut pins) = (&server.settings, (*server.pins).clone());
    let mut files = Vec::from_iter(Scripts::of(settings).pin()?);
    match (packages::request(settings)?, look_up) {
        (Some(request), Some(trust)) => {
            let earlier = server.pins.package.as_ref();
            pins.package = Some(Box::pin(packages::resolve(machine, settings, &request, earlier, trust)).await?);
        }
        (Some(_), None) => {}
        (None, _) => {
            pins.package = None;
            files.extend(settings.command.as_ref().map(|_| machine.program_digest(settings)).transpose()?.flatten());
        }
    }
    // Of the earlier digests, only a binary's on other platforms still mean something.
    let kind = |key: &str| (Scripts::is_key(key), key.contains('-'));
    pins.program.retain(|key, _| files.iter().any(|(new, _)| kind(new) == kind(key)));
    pins.program.extend(files);
    Ok(pins)
}

impl CodeChanges {
    pub(super) fn between(server: &Server, candidate: &Server) -> Self {
        let mut notes = Vec::new();
        let has_scripts = |server: &Server| server.pins.program.keys().any(|key| Scripts::is_key(key));
        if server.status == ReviewStatus::Approved && has_scripts(candidate) && !has_scripts(server) {
            notes.push(format!("From now on its scripts are checked. {}", Coverage::of_scripts(&server.settings)));
        }
        let old = server.pins.package.as_ref();
        let Some(new) = candidate.pins.package.as_ref().filter(|new| old != Some(new)) else {
            return Self { packages: None, notes };
        };
        let packages =
            old.map_or_else(|| first_pin(server, new), |old| PackageChange::Moved(version_changes(old, new)));
        if matches!(&packages, PackageChange::Moved(versions) if versions.is_empty()) {
            notes.push("The packages' versions are the same, but their files or hashes are not.".into());
        }
        let skipped = skipped_scripts(candidate);
        if !skipped.is_empty() {
            notes.push(format!(
                "For safety, the install scripts of {} were not run. If the server needs one, add that package to its \
                 `install_scripts` in the config.",
                skipped.join(", ")
            ));
        }
        Self { packages: Some(packages), notes }
    }
}

/// The pinned packages whose install scripts are not run.
pub(super) fn skipped_scripts(server: &Server) -> Vec<String> {
    let scripted = server.pins.package.iter().flat_map(|pin| pin.with_install_scripts());
    let skipped: BTreeSet<_> = scripted.filter(|package| !server.settings.install_scripts.contains(package)).collect();
    skipped.into_iter().collect()
}

fn first_pin(server: &Server, pin: &PackagePin) -> PackageChange {
    let versions = pin.versions();
    let name =
        packages::request(&server.settings).ok().flatten().map(|request| pin.own_name(&request)).unwrap_or_default();
    let version = versions.get(&name).map(|versions| versions.join(", ")).unwrap_or_default();
    PackageChange::First { name, version, total: versions.len() }
}

fn version_changes(old: &PackagePin, new: &PackagePin) -> Vec<VersionChange> {
    let (before, after) = (old.versions(), new.versions());
    let packages: BTreeSet<_> = before.keys().chain(after.keys()).collect();
    let changes = packages.into_iter().map(|package| VersionChange {
        package: package.clone(),
        before: before.get(package).cloned().unwrap_or_default(),
        after: after.get(package).cloned().unwrap_or_default(),
    });
    changes.filter(|change| change.before != change.after).collect()
}
