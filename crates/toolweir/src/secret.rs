//! `toolweir secret`.

use std::io::{self, IsTerminal};

use anyhow::{Error, Result, ensure};
use clap::Subcommand;
use toolweir_sandbox::secrets;

use crate::Status;
use crate::terminal::out;

#[derive(Subcommand)]
pub enum Action {
    /// Store a secret, typed unseen or piped in. The config names it as keyring:NAME
    Set { name: String },
    /// Remove a secret
    Remove { name: String },
}

pub fn run(action: &Action) -> Result<Status> {
    match action {
        Action::Set { name } => {
            // Never an argument, which every user of the machine could read.
            let value = if io::stdin().is_terminal() {
                rpassword::prompt_password("Value (not shown): ")?
            } else {
                io::read_to_string(io::stdin())?
            };
            let value = value.trim_end_matches(['\r', '\n']);
            ensure!(!value.is_empty(), "the value is empty, and nothing was stored");
            secrets::keyring_set(name, value).map_err(Error::msg)?;
            out!("Stored. In the config, write: from = \"keyring:{name}\"");
        }
        Action::Remove { name } => {
            secrets::keyring_remove(name).map_err(Error::msg)?;
            out!("Removed.");
        }
    }
    Ok(Status::Fine)
}
