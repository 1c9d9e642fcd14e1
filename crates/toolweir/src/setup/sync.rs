//! `toolweir sync`.

use anyhow::Result;
use toolweir_admin::config::select_servers;
use toolweir_admin::review::{StartFailure, Step};
use toolweir_gateway::block_on;
use toolweir_inspect::hidden::visible;
use toolweir_packages as packages;
use toolweir_packages::PackageError;
use toolweir_policy::servers::catalog::{ReviewStatus, Server};
use toolweir_sandbox::LocalMachine;
use toolweir_store::Places;

use crate::terminal::{ServerProgress, bad, bold, good, out};
use crate::{Status, review};

pub fn run(places: &Places, names: &[String]) -> Result<Status> {
    let (catalog, machine) = (places.catalog()?, LocalMachine::new(places.clone()));
    let mut status = Status::Fine;
    for server in select_servers(&catalog, names)? {
        let name = bold(visible(&server.name));
        if server.status != ReviewStatus::Approved {
            out!(
                "{name}: {} Whoever changed the config must run `toolweir review`.",
                bad("not installed, since its settings are not the approved ones in the lock.")
            );
            status = Status::Failed;
            continue;
        }
        match block_on(install(&machine, server))? {
            Ok(done) => out!("{name}: {}", good(done)),
            Err(error) => {
                review::show_failure(server, &StartFailure::new(&error.into()), &[])?;
                status = Status::Failed;
            }
        }
    }
    Ok(status)
}

async fn install(machine: &LocalMachine, server: &Server) -> Result<&'static str, PackageError> {
    let Some(request) = packages::request(&server.settings)? else {
        machine.check_program(server)?;
        return Ok("nothing to install.");
    };
    let pin = server.pins.package.as_ref().filter(|pin| request.is_met_by(pin)).ok_or(PackageError::NotPinned)?;
    let progress = ServerProgress::new(1);
    progress.note(&server.name, Step::Installing);
    machine.check_program(server)?;
    packages::install(machine, &server.settings, &request, pin, true).await.map(|_| "installed as the lock says.")
}
