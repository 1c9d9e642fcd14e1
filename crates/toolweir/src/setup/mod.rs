//! The commands that put servers behind Toolweir and keep them working.

pub mod add;
pub mod doctor;
pub mod init;
pub mod login;
pub mod secret;
pub mod sync;

use anyhow::{Context, Result};
use toolweir_store::{Places, program};

/// The command with which a client starts this very binary, so that it finds this config.
fn client_command(places: &Places, args: &[&str]) -> Result<Vec<String>> {
    let program = program::installed_path().context("cannot find Toolweir's own path")?.display().to_string();
    Ok([program].into_iter().chain(args.iter().map(|&arg| arg.into())).chain(places.config_arguments()).collect())
}
