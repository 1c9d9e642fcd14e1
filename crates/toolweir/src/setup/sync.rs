//! `toolweir sync`.

use anyhow::Result;
use toolweir_gateway::block_on;
use toolweir_inspect::hidden::visible;
use toolweir_packages as packages;
use toolweir_policy::servers::catalog::{ReviewStatus, Server};
use toolweir_sandbox::{Host, LaunchError};
use toolweir_store::Places;

use crate::serve::stdio;
use crate::terminal::{bad, bold, good, out, progress};
use crate::{Status, review};

pub fn run(places: &Places, names: &[String]) -> Result<Status> {
    let (catalog, host) = (places.catalog()?, Host::new(places.clone()));
    let mut status = Status::Fine;
    for server in stdio::chosen(&catalog, names)? {
        let name = bold(visible(&server.name));
        if server.status != ReviewStatus::Approved {
            out!(
                "{name}: {} Whoever changed the config must run `toolweir review`.",
                bad("the lock does not cover its settings.")
            );
            status = Status::Failed;
            continue;
        }
        match block_on(install(&host, server))? {
            Ok(done) => out!("{name}: {}", good(done)),
            Err(error) => status = review::show_failure(server, &error.into()).map(|()| Status::Failed)?,
        }
    }
    Ok(status)
}

async fn install(host: &Host, server: &Server) -> Result<&'static str, LaunchError> {
    let Some(request) = packages::request(&server.settings)? else {
        return host.check_program(server).map(|()| "nothing to install.");
    };
    let pin = server.pins.package.as_ref().filter(|pin| request.is_met_by(pin)).ok_or(LaunchError::Unpinned)?;
    progress(&server.name, "installing");
    host.check_program(server)?;
    packages::install(host, &server.settings, &request, pin, true).await.map(|_| "installed as the lock says.")
}
