//! Pins and installs the packages of servers that are started by `npx`, `uvx` and the like.
//!
//! A review calls [`resolve`], which finds the versions that the launcher would run and locks each by hash. Each start
//! calls [`program`], which checks the installed copy in the store and uses no network. The user's own npm and uv do
//! the resolving and installing, each step in a sandbox (`installer.rs`) with the settings that `registry` gathers.
#![forbid(unsafe_code)]

mod cache;
mod error;
mod installer;
mod npm;
mod registry;
mod resolve;
mod store;
mod uv;

use toolweir_policy::config::package::Ecosystem;
use toolweir_policy::servers::catalog::Server;
use toolweir_sandbox::{LocalMachine, PackageProgram};

pub use error::{PackageError, PinObstacle};
pub use registry::{ProjectSettings, Trust};
pub use resolve::{project_settings, request, resolve};
pub use store::install;

/// The program that a server's pinned package runs, which is installed first if need be. `None` for any other server.
pub async fn program(machine: &LocalMachine, server: &Server) -> Result<Option<PackageProgram>, PackageError> {
    let Some(request) = request(&server.settings)? else { return Ok(None) };
    let pin = server.pins.package.as_ref().filter(|pin| request.is_met_by(pin)).ok_or(PackageError::NotPinned)?;
    let folder = store::install_in_background(machine, &server.settings, &request, pin).await?;
    let program = match (request.ecosystem, &request.program) {
        (Ecosystem::Npm, _) => npm::program(&folder, &request, pin),
        (Ecosystem::Pypi, program) => program.as_ref().map(|program| folder.join("venv/bin").join(program)),
    };
    let program = program.filter(|program| program.is_file()).ok_or_else(|| PinObstacle::NoProgram(request.name()))?;
    Ok(Some(PackageProgram { program, folder, args: request.args }))
}
