//! The package store: `npx` and `uvx` launches, resolved once, installed in a sandbox, and run offline from then on.

mod installer;
mod npm;
mod seal;
mod uv;

use std::fs;
use std::path::{Path, PathBuf};

use toolweir_policy::config::ServerConfig;
use toolweir_policy::lock::Definition;
use toolweir_policy::package::{Ecosystem, PackagePin, Request};
use toolweir_store::create_private_folder;
use toolweir_wire::Digest;

use crate::{Host, LaunchError};
use installer::Installer;
use seal::Condition;

/// `None` for a server that is not launched by package. Outside a sandbox, a launch that cannot be pinned runs as written.
pub fn request(settings: &ServerConfig) -> Result<Option<Request>, LaunchError> {
    match Request::read(settings) {
        Some(Err(_)) if settings.sandbox.danger_unconfined => Ok(None),
        request => request.transpose().map_err(LaunchError::Unpinnable),
    }
}

/// Asks the registry what the request means today. No package's code runs.
pub async fn resolve(host: &Host, settings: &ServerConfig, request: &Request) -> Result<PackagePin, LaunchError> {
    let folder = tempfile::Builder::new().prefix("toolweir-resolve-").tempdir()?;
    let installer = Installer::new(host, settings, folder.path()).await?;
    let tree = match request.ecosystem {
        Ecosystem::Npm => npm::resolve(&installer, request).await?,
        Ecosystem::Pypi => uv::resolve(&installer, request).await?,
    };
    let pin = PackagePin {
        ecosystem: request.ecosystem,
        specs: request.specs.clone(),
        python: request.python.clone(),
        tree: Definition::new(&tree.to_string()),
    };
    pin.check().map_err(LaunchError::Unpinnable)?;
    Ok(pin)
}

/// Installs exactly what `pin` says, unless that is there and unchanged. With `may_repair`, a changed install is replaced.
pub async fn install(
    host: &Host,
    settings: &ServerConfig,
    pin: &PackagePin,
    may_repair: bool,
) -> Result<PathBuf, LaunchError> {
    pin.check().map_err(LaunchError::BadLock)?;
    let store = host.places.state.join("packages");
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
    seal::remove(&folder)?;
    create_private_folder(&folder)?;
    let installer = Installer::new(host, settings, &folder).await?;
    match pin.ecosystem {
        Ecosystem::Npm => npm::install(&installer, pin).await?,
        Ecosystem::Pypi => uv::install(&installer, pin).await?,
    }
    seal::apply(&folder).await?;
    Ok(folder)
}

/// The program to run, and the folder that it needs.
pub(crate) async fn program(
    host: &Host,
    settings: &ServerConfig,
    request: &Request,
    pin: &PackagePin,
) -> Result<(PathBuf, PathBuf), LaunchError> {
    let folder = install(host, settings, pin, false).await?;
    let program = match (request.ecosystem, &request.program) {
        (Ecosystem::Npm, _) => npm::program(&folder, request),
        (Ecosystem::Pypi, program) => program.as_ref().map(|program| folder.join("venv/bin").join(program)),
    };
    let missing = || {
        LaunchError::Unpinnable(format!(
            "`{}` has no program of that name, or several and none named after it",
            request.name()
        ))
    };
    Ok((program.filter(|program| program.is_file()).ok_or_else(missing)?, folder))
}

/// The newest copy of a file that a package wrote into its own folder while `npx` ran it.
pub(crate) fn left_by_npx(home: &Path, request: &Request, in_package: &str) -> Option<PathBuf> {
    let copies = fs::read_dir(home.join(".npm/_npx"))
        .ok()?
        .flatten()
        .map(|entry| entry.path().join("node_modules").join(request.name()).join(in_package));
    copies.filter_map(|path| Some((path.metadata().ok()?.modified().ok()?, path))).max().map(|(_, path)| path)
}
