//! Pins and installs the packages of servers that are started by `npx`, `uvx` and the like.
//!
//! A review calls [`resolve`], which finds the versions that the launcher would run and locks each by hash. Each start
//! calls [`program`], which checks the installed copy in the store and uses no network. The user's own npm and uv do
//! the resolving and installing, each step in a sandbox (`installer.rs`) with the settings that `registry` gathers.
#![forbid(unsafe_code)]

mod cache;
mod error;
mod git;
mod installer;
mod npm;
mod registry;
mod resolve;
mod store;
mod uv;

use std::path::PathBuf;

use toolweir_policy::config::package::{Ecosystem, PackageRequest};
use toolweir_policy::servers::catalog::Server;
use toolweir_sandbox::{LocalMachine, PackageProgram, Scripts};

pub use error::{PackageError, PinObstacle};
pub use registry::{ProjectSettings, Trust};
pub use resolve::{project_settings, request, resolve};
pub use store::{install, unbuilt_modules};

/// The program that a server's pinned package runs, which is installed first if need be. `None` for any other server.
pub async fn program(machine: &LocalMachine, server: &Server) -> Result<Option<PackageProgram>, PackageError> {
    let Some(request) = request(&server.settings)? else { return Ok(None) };
    // It was approved as a program of its own, before Toolweir knew this way to call a launcher.
    if server.pins.package.is_none() && server.pins.program.keys().any(|key| !Scripts::is_key(key)) {
        return Ok(None);
    }
    let pin = server.pins.package.as_ref().filter(|pin| request.is_met_by(pin)).ok_or(PackageError::NotPinned)?;
    let folder = store::install_in_background(machine, &server.settings, &request, pin).await?;
    let (programs, name) = match request.ecosystem {
        Ecosystem::Npm => (folder.join("node_modules/.bin"), npm::program(&folder, &request, pin)),
        Ecosystem::Pypi => (folder.join("venv/bin"), uv::program(&folder, &request, pin)),
    };
    let program = name.map(|name| programs.join(name)).filter(|program| program.is_file());
    let mut program = program.ok_or_else(|| PinObstacle::NoProgram(request.name()))?;
    let PackageRequest { mut args, start, .. } = request;
    if start.uses_bun {
        args.splice(..0, ["--bun".into(), "--no-install".into(), program.display().to_string()]);
        let command = toolweir_paths::expand(server.settings.command.as_deref().unwrap_or_default())?;
        program = PathBuf::from(command).with_file_name("bun");
    }
    Ok(Some(PackageProgram { program, folder, args, programs, start }))
}
