//! `toolweir run`.

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::{env, process};

use anyhow::{Context, Result};
use toolweir_admin::config::select_servers;
use toolweir_clients::{PROJECT_CONFIG, empty_when_unset};
use toolweir_engine::Engine;
use toolweir_gateway::{block_on, stdio};
use toolweir_store::{Places, program};

use crate::setup::init::project;
use crate::{Status, state};

pub fn run(config: Option<PathBuf>, servers: &[String]) -> Result<Status> {
    drop_empty_variables()?;
    if let [server] = servers
        && config.as_deref() == Some(Path::new(PROJECT_CONFIG))
        && let Some(folder) = project::of_entry(server)?
    {
        env::set_current_dir(folder)?;
    }
    let places = Places::find(config)?;
    let store = state::store_for_server(&places.state);
    let engine = Engine::open(places, store)?;
    select_servers(&engine.catalog(), servers)?;
    block_on(stdio::run(engine, servers.to_vec()))??;
    Ok(Status::Fine)
}

/// Starts this program again without the variables that a client passed on as empty because they were unset. An empty
/// `SSL_CERT_FILE`, for one, would mean that no certificate is trusted.
fn drop_empty_variables() -> Result<()> {
    let empty: Vec<_> =
        empty_when_unset().filter(|name| env::var_os(name).is_some_and(|value| value.is_empty())).collect();
    if empty.is_empty() {
        return Ok(());
    }
    let mut again = process::Command::new(program::installed_path()?);
    again.args(env::args_os().skip(1));
    for name in empty {
        again.env_remove(name);
    }
    Err(again.exec()).context("cannot start Toolweir again without its empty variables")
}
