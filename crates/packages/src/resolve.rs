//! Finds the versions that a launcher would run, and makes a pin of them.

use std::collections::BTreeSet;

use toolweir_policy::config::ServerConfig;
use toolweir_policy::config::package::{Ecosystem, PackageRequest, Repository};
use toolweir_policy::pins::package::{PackageOrigin, PackagePin};
use toolweir_sandbox::LocalMachine;

use crate::error::{PackageError, PinObstacle};
use crate::installer::Installer;
use crate::registry::{PackageLauncher, ProjectSettings, RegistrySettings, Trust, check_covers};
use crate::{cache, npm, store, uv};

/// What a server's command asks its launcher for. `None` for a server that is not launched by package.
///
/// Outside a sandbox, a launch that cannot be pinned runs as written.
pub fn request(settings: &ServerConfig) -> Result<Option<PackageRequest>, PackageError> {
    match PackageRequest::read(settings) {
        Some(Err(_)) if settings.sandbox.danger_unconfined => Ok(None),
        request => Ok(request.transpose().map_err(PinObstacle::Command)?),
    }
}

/// What the project in the server's working directory says of registries, if its launcher would read that.
pub fn project_settings(
    machine: &LocalMachine,
    settings: &ServerConfig,
    request: &PackageRequest,
) -> Option<(ProjectSettings, BTreeSet<String>)> {
    let launcher = PackageLauncher::new(machine, settings, request, Trust::Approved);
    let project = launcher.project_settings()?;
    let variables = project.variables(&launcher);
    Some((project, variables))
}

/// Finds what the launcher would run today, and installs that. `earlier` is the pin that it would replace.
pub async fn resolve(
    machine: &LocalMachine,
    settings: &ServerConfig,
    request: &PackageRequest,
    earlier: Option<&PackagePin>,
    trust: Trust,
) -> Result<PackagePin, PackageError> {
    let launcher = PackageLauncher::new(machine, settings, request, trust);
    cache::kept_during(machine, Box::pin(resolve_for(machine, &launcher, earlier))).await
}

async fn resolve_for(
    machine: &LocalMachine,
    launcher: &PackageLauncher<'_>,
    earlier: Option<&PackagePin>,
) -> Result<PackagePin, PackageError> {
    let PackageLauncher { settings, request, .. } = *launcher;
    if launcher.trust == Trust::Unapproved {
        // Each of these would use a file or a login of the user's, or could expose one.
        let mut sources = request.repositories.iter().map(Repository::name).chain(request.installer_args.clone());
        if let Some(source) = sources.next().or(request.start.env_files.first().cloned()) {
            return Err(PinObstacle::UnapprovedSource(source).into());
        }
    }
    let project = launcher.project_settings();
    let mut origin = PackageOrigin {
        entry: request.settings_digest(settings),
        project: project.as_ref().map(ProjectSettings::digest),
        ..PackageOrigin::default()
    };
    // Outside its project, the same name would be looked up in another registry.
    let is_same_package = |pin: &&PackagePin| request.is_met_by(pin) || pin.versions().contains_key(&request.name());
    if earlier.filter(is_same_package).map(PackagePin::origin).is_some_and(|earlier| earlier.is_left_behind_by(&origin))
    {
        return Err(PinObstacle::OtherProject.into());
    }
    let registry = RegistrySettings::of(launcher, project.as_ref())?;
    check_covers(&registry, launcher)?;
    let folder = tempfile::Builder::new().prefix("toolweir-resolve-").tempdir()?;
    let mut installer = Installer::new(machine, launcher, registry, folder.path()).await?;
    let (tree, copies) = match request.ecosystem {
        Ecosystem::Npm => npm::resolve(&installer).await?,
        Ecosystem::Pypi => (uv::resolve(&mut installer, &mut origin).await?, Vec::new()),
    };
    origin.program = origin.program.or(copies.first().and_then(|copy| copy.program.clone()));
    let pin = PackagePin::new(request, tree, &origin);
    let pin = earlier.filter(|earlier| earlier.is_as_good_as(&pin)).cloned().unwrap_or(pin);
    pin.check().map_err(PinObstacle::Resolution)?;
    let store = store::install_for(machine, launcher, &pin, false).await?;
    copies.iter().try_for_each(|copy| copy.check_same_as(&store))?;
    Ok(pin)
}
