//! The package store: `npx` and `uvx` launches, resolved once, installed in a sandbox, and run offline from then on.

mod installer;
mod npm;
mod registry;
mod seal;
mod uv;

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use toolweir_policy::config::ServerConfig;
use toolweir_policy::config::package::{Ecosystem, PackageRequest};
use toolweir_policy::pins::package::{PackageOrigin, PackagePin};
use toolweir_policy::servers::catalog::Server;
use toolweir_sandbox::{Host, LaunchError, PackageProgram};
use toolweir_store::create_private_folder;
use toolweir_wire::Digest;

use installer::Installer;
use registry::{Launcher, Registry};
pub use registry::{ProjectSettings, Trust};
use seal::Condition;

const OTHER_PROJECT: &str = "its packages came from a registry that a project's `.npmrc` names, and that file is not here. Run this in that project";

/// `None` for a server that is not launched by package. Outside a sandbox, a launch that cannot be pinned runs as written.
pub fn request(settings: &ServerConfig) -> Result<Option<PackageRequest>, LaunchError> {
    match PackageRequest::read(settings) {
        Some(Err(_)) if settings.sandbox.danger_unconfined => Ok(None),
        request => request.transpose().map_err(|error| LaunchError::Unpinnable(error.to_string())),
    }
}

/// What the project in the server's working directory says of registries, if its launcher would read that.
pub fn project_settings(
    host: &Host,
    settings: &ServerConfig,
    request: &PackageRequest,
) -> Option<(ProjectSettings, BTreeSet<String>)> {
    let launcher = Launcher { settings, request, trust: Trust::Approved, home: &host.places().home };
    let project = project_of(&launcher)?;
    let variables = project.variables(&launcher);
    Some((project, variables))
}

fn project_of(launcher: &Launcher<'_>) -> Option<ProjectSettings> {
    (launcher.request.ecosystem == Ecosystem::Npm).then(|| ProjectSettings::find(launcher))?
}

/// Finds what the launcher would run today, and installs that. `earlier` is the pin that it would replace.
pub async fn resolve(
    host: &Host,
    settings: &ServerConfig,
    request: &PackageRequest,
    earlier: Option<&PackagePin>,
    trust: Trust,
) -> Result<PackagePin, LaunchError> {
    let launcher = Launcher { settings, request, trust, home: &host.places().home };
    let project = project_of(&launcher);
    let mut origin = PackageOrigin {
        entry: request.settings_digest(settings),
        project: project.as_ref().map(ProjectSettings::digest),
        ..PackageOrigin::default()
    };
    // Outside its project, the same name would be looked up in another registry.
    let is_same_package = |pin: &&PackagePin| request.is_met_by(pin) || pin.versions().contains_key(&request.name());
    if earlier.filter(is_same_package).map(PackagePin::origin).is_some_and(|earlier| earlier.is_left_behind_by(&origin))
    {
        return Err(LaunchError::Unpinnable(format!("{OTHER_PROJECT}, or name its registry in its `env`")));
    }
    let registry = Registry::of(&launcher, project.as_ref())?;
    registry.check_covers(&launcher)?;
    let folder = tempfile::Builder::new().prefix("toolweir-resolve-").tempdir()?;
    let mut installer = Installer::new(host, &launcher, registry, folder.path()).await?;
    let (tree, copies) = match request.ecosystem {
        Ecosystem::Npm => npm::resolve(&installer).await?,
        Ecosystem::Pypi => (uv::resolve(&mut installer, &mut origin).await?, Vec::new()),
    };
    origin.program = copies.first().and_then(|copy| copy.program.clone());
    let pin = PackagePin::new(request, tree, &origin);
    let pin = earlier.filter(|earlier| earlier.is_as_good_as(&pin)).cloned().unwrap_or(pin);
    pin.check().map_err(|error| LaunchError::Unpinnable(error.to_string()))?;
    let store = install_for(host, &launcher, &pin, false).await?;
    copies.iter().try_for_each(|copy| copy.check_same_as(&store))?;
    Ok(pin)
}

/// Installs exactly what `pin` says, unless that is there and unchanged. With `may_repair`, a changed install is replaced.
pub async fn install(
    host: &Host,
    settings: &ServerConfig,
    request: &PackageRequest,
    pin: &PackagePin,
    may_repair: bool,
) -> Result<PathBuf, LaunchError> {
    let launcher = Launcher { settings, request, trust: Trust::Approved, home: &host.places().home };
    install_for(host, &launcher, pin, may_repair).await
}

async fn install_for(
    host: &Host,
    launcher: &Launcher<'_>,
    pin: &PackagePin,
    may_repair: bool,
) -> Result<PathBuf, LaunchError> {
    let settings = launcher.settings;
    pin.check().map_err(|error| LaunchError::BadLock(error.to_string()))?;
    let store = host.places().state.join("packages");
    create_private_folder(&store)?;
    let terms = format!("{:?}", (std::env::consts::OS, std::env::consts::ARCH, &pin.python, &settings.install_scripts));
    let folder = store.canonicalize()?.join(Digest::of(&[&pin.tree.digest().0, terms.as_bytes()]).short(20));
    let is_ready = |condition| match condition {
        Condition::Changed if !may_repair => Err(LaunchError::StoreChanged),
        condition => Ok(condition == Condition::Whole),
    };
    if is_ready(seal::examine(&folder).await?)? {
        return Ok(folder);
    }
    let turn = fs::File::create(folder.with_extension("turn"))?;
    let lock = move || toolweir_store::locks::lock(&turn).map(|()| turn);
    let _turn = tokio::task::spawn_blocking(lock).await.map_err(std::io::Error::other)??;
    if is_ready(seal::examine(&folder).await?)? {
        return Ok(folder);
    }
    // A project's settings count only as they were at the review.
    let approved = pin.origin().project;
    let project = project_of(launcher).filter(|project| Some(project.digest()) == approved);
    if approved.is_some() && project.is_none() {
        return Err(LaunchError::Other(format!("{OTHER_PROJECT}. If that file has changed, run `toolweir update`")));
    }
    let registry = Registry::of(launcher, project.as_ref())?;
    seal::remove(&folder)?;
    create_private_folder(&folder)?;
    let mut installer = Installer::new(host, launcher, registry, &folder).await?;
    let outcome = match pin.ecosystem {
        Ecosystem::Npm => npm::install(&installer, pin).await,
        Ecosystem::Pypi => Box::pin(uv::install(&mut installer, pin)).await,
    };
    installer.remove_cache();
    outcome.inspect_err(|_| _ = seal::remove(&folder))?;
    seal::apply(&folder).await?;
    Ok(folder)
}

/// The program that a server's pinned package runs, which is installed first if need be. `None` for any other server.
pub async fn program(host: &Host, server: &Server) -> Result<Option<PackageProgram>, LaunchError> {
    let Some(request) = request(&server.settings)? else { return Ok(None) };
    let pin = server.pins.package.as_ref().filter(|pin| request.is_met_by(pin)).ok_or(LaunchError::Unpinned)?;
    let folder = Box::pin(install(host, &server.settings, &request, pin, false)).await?;
    let program = match (request.ecosystem, &request.program) {
        (Ecosystem::Npm, _) => npm::program(&folder, &request, pin),
        (Ecosystem::Pypi, program) => program.as_ref().map(|program| folder.join("venv/bin").join(program)),
    };
    let missing = || {
        LaunchError::Unpinnable(format!(
            "`{}` has no program of that name, or several and none named after it",
            request.name()
        ))
    };
    let program = program.filter(|program| program.is_file()).ok_or_else(missing)?;
    Ok(Some(PackageProgram { program, folder, args: request.args }))
}
