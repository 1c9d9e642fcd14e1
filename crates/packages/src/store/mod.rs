//! The store in Toolweir's state, which has one folder for each pinned set of packages.

mod inventory;
mod seal;
mod sharing;

use std::env::consts::{ARCH, OS};
use std::path::{Path, PathBuf};
use std::{fs, io};

use toolweir_policy::config::ServerConfig;
use toolweir_policy::config::package::{Ecosystem, PackageRequest};
use toolweir_policy::pins::package::PackagePin;
use toolweir_sandbox::LocalMachine;
use toolweir_secrets::run_blocking;
use toolweir_store::{create_private_folder, locks};
use toolweir_wire::{Digest, quote};

use crate::error::PackageError;
use crate::installer::Installer;
use crate::registry::{PackageLauncher, RegistrySettings, Trust};
use crate::{cache, npm, uv};
use inventory::Inventory;
use seal::{InstallState, Seal};

/// Installs exactly what `pin` says, unless that is there and unchanged. With `may_repair`, a changed install is
/// replaced.
///
/// An install blocks its thread at times: it reads the keyring, and asks a version manager.
pub async fn install(
    machine: &LocalMachine,
    settings: &ServerConfig,
    request: &PackageRequest,
    pin: &PackagePin,
    may_repair: bool,
) -> Result<PathBuf, PackageError> {
    let launcher = PackageLauncher::new(machine, settings, request, Trust::Approved);
    install_for(machine, &launcher, pin, may_repair).await
}

pub async fn install_for(
    machine: &LocalMachine,
    launcher: &PackageLauncher<'_>,
    pin: &PackagePin,
    may_repair: bool,
) -> Result<PathBuf, PackageError> {
    let folder = folder_for(machine, launcher.settings, pin)?;
    if is_installed(&folder, may_repair).await? {
        return Ok(folder);
    }
    let turn = fs::File::create(folder.with_extension("turn"))?;
    let _turn = run_blocking(move || locks::lock(&turn).map(|()| turn)).await?;
    if is_installed(&folder, may_repair).await? {
        return Ok(folder);
    }
    // A project's settings count only as they were at the review.
    let approved = pin.origin().project;
    let project = launcher.project_settings().filter(|project| Some(project.digest()) == approved);
    if approved.is_some() && project.is_none() {
        return Err(PackageError::ProjectSettingsMissing);
    }
    let registry = RegistrySettings::of(launcher, project.as_ref())?;
    remove(&folder).await?;
    create_private_folder(&folder)?;
    let mut installer = Installer::new(machine, launcher, registry, &folder).await?;
    let steps = async {
        match pin.ecosystem {
            Ecosystem::Npm => npm::install(&installer, pin).await,
            Ecosystem::Pypi => uv::install(&mut installer, pin).await,
        }
    };
    if let Err(error) = cache::kept_during(machine, Box::pin(steps)).await {
        let _ = remove(&folder).await;
        return Err(error);
    }
    installer.remove_own_cache().await;
    // Outside a sandbox a server can write to its files, so those stay its own.
    let may_share = !launcher.settings.sandbox.danger_unconfined;
    Ok(run_blocking(move || finish(&folder, may_share).map(|()| folder)).await?)
}

/// Those of the installed npm `packages` that are a native module with no binary, which only their scripts would make.
pub fn unbuilt_modules(
    machine: &LocalMachine,
    settings: &ServerConfig,
    pin: &PackagePin,
    packages: &[String],
) -> Vec<String> {
    let Ok(folder) = folder_for(machine, settings, pin) else { return Vec::new() };
    packages.iter().filter(|name| npm::is_unbuilt_module(&folder.join("node_modules").join(name))).cloned().collect()
}

/// Seals a folder that no step will write to again.
fn finish(folder: &Path, may_share: bool) -> io::Result<()> {
    let mut seal = Seal::of(folder, &Inventory::default())?;
    if may_share {
        sharing::share(folder, &mut seal.inventory)?;
        seal = Seal::of(folder, &seal.inventory)?;
        seal.inventory.write(folder)?;
    }
    seal.write(folder)
}

async fn remove(folder: &Path) -> io::Result<()> {
    let folder = folder.to_owned();
    run_blocking(move || seal::remove(&folder)).await
}

/// The same as `install` for a gateway, which must go on serving calls. The install gets a thread and a runtime of its
/// own, and ends if this future is dropped.
pub async fn install_in_background(
    machine: &LocalMachine,
    settings: &ServerConfig,
    request: &PackageRequest,
    pin: &PackagePin,
) -> Result<PathBuf, PackageError> {
    let folder = folder_for(machine, settings, pin)?;
    if is_installed(&folder, false).await? {
        return Ok(folder);
    }
    let (places, settings, request) = (machine.places().clone(), settings.clone(), request.clone());
    // A pin shares its text with the catalog, which stays on this thread.
    let pin = serde_json::to_string(pin).map_err(io::Error::other)?;
    let (_is_wanted, given_up) = tokio::sync::oneshot::channel::<()>();
    run_blocking(move || {
        let (machine, pin) = (LocalMachine::new(places), serde_json::from_str(&pin).map_err(io::Error::other)?);
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build_local(Default::default())?;
        let outcome = runtime.block_on(async {
            tokio::select! {
                outcome = Box::pin(install(&machine, &settings, &request, &pin, false)) => outcome,
                _ = given_up => Err(io::Error::from(io::ErrorKind::Interrupted).into()),
            }
        });
        // A name lookup or a wait for a lock cannot be interrupted.
        runtime.shutdown_background();
        outcome
    })
    .await
}

/// Where the packages of `pin` belong on this platform.
fn folder_for(machine: &LocalMachine, settings: &ServerConfig, pin: &PackagePin) -> Result<PathBuf, PackageError> {
    pin.check().map_err(PackageError::BadLock)?;
    let store = machine.places().state.join("packages");
    create_private_folder(&store)?;
    // This text must stay as it is, or an upgrade would need the network to install every package again.
    let python = pin.python.as_deref().map_or("None".into(), |python| format!("Some({})", quote(python)));
    let scripts: Vec<_> = settings.install_scripts.iter().map(|package| quote(package)).collect();
    let variant = format!("({}, {}, {python}, [{}])", quote(OS), quote(ARCH), scripts.join(", "));
    Ok(store.canonicalize()?.join(Digest::of(&[&pin.tree.digest().0, variant.as_bytes()]).short(20)))
}

/// Fails if a file there has changed, unless the install may be repaired.
async fn is_installed(folder: &Path, may_repair: bool) -> Result<bool, PackageError> {
    let folder = folder.to_owned();
    match run_blocking(move || seal::examine(&folder)).await? {
        InstallState::Changed if !may_repair => Err(PackageError::StoreChanged),
        state => Ok(state == InstallState::Whole),
    }
}
