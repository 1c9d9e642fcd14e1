//! `toolweir run`.

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::{env, process};

use anyhow::{Context, Result, bail};
use toolweir_clients::{PROJECT_CONFIG, empty_when_unset};
use toolweir_engine::Engine;
use toolweir_gateway::{block_on, stdio};
use toolweir_policy::servers::catalog::{Catalog, Server};
use toolweir_store::{Places, program};

use crate::Status;
use crate::setup::init::project;

pub fn run(config: Option<PathBuf>, servers: &[String]) -> Result<Status> {
    drop_empty_variables()?;
    if let [server] = servers
        && config.as_deref() == Some(Path::new(PROJECT_CONFIG))
    {
        project::of_entry(server)?.map(env::set_current_dir).transpose()?;
    }
    let places = Places::find(config)?;
    let engine = Engine::open(places)?;
    chosen(&engine.catalog(), servers)?;
    block_on(stdio::run(engine, servers.to_vec()))??;
    Ok(Status::Fine)
}

/// Starts this program again without them. An empty `SSL_CERT_FILE` would mean that no certificate is trusted.
fn drop_empty_variables() -> Result<()> {
    let empty: Vec<_> =
        empty_when_unset().filter(|name| env::var_os(name).is_some_and(|value| value.is_empty())).collect();
    if empty.is_empty() {
        return Ok(());
    }
    let mut again = process::Command::new(program::installed_path()?);
    empty.iter().fold(again.args(env::args_os().skip(1)), |command, name| command.env_remove(name));
    Err(again.exec()).context("cannot start Toolweir again without its empty variables")
}

/// The named servers, or all if none is named.
pub fn chosen<'a>(catalog: &'a Catalog, names: &[String]) -> Result<Vec<&'a Rc<Server>>> {
    if let Some(name) = names.iter().find(|name| !catalog.servers.contains_key(*name)) {
        let known = catalog.servers.keys().map(String::as_str).collect::<Vec<_>>().join(", ");
        bail!("the config has no server `{name}` (it has: {known}). Add it with `toolweir add`");
    }
    Ok(catalog.servers.values().filter(|server| names.is_empty() || names.contains(&server.name)).collect())
}
