//! `toolweir secret`.

use std::io::{self, IsTerminal};

use anyhow::{Context, Error, Result, ensure};
use clap::Subcommand;
use toolweir_inspect::hidden::visible_lines;
use toolweir_inspect::secrets::plain_placeholder;
use toolweir_secrets as secrets;
use toolweir_store::Places;

use crate::Status;
use crate::terminal::out;

#[derive(Subcommand)]
pub enum SecretCommand {
    /// Store a secret, typed unseen or piped in. The config names it as keyring:NAME
    Set {
        /// What the config will call it
        name: String,
    },
    /// Remove a secret
    Remove {
        /// The name that it was stored under
        name: String,
    },
    /// Show the secret that Toolweir replaced with a placeholder before the model read it
    Show {
        /// TOOLWEIR_SECRET_ and the 16 digits after it
        placeholder: String,
    },
}

pub fn run(places: &Places, action: &SecretCommand) -> Result<Status> {
    match action {
        SecretCommand::Set { name } => {
            // The value is never an argument, which every user of the machine could read.
            let value = if io::stdin().is_terminal() {
                rpassword::prompt_password("Value (not shown): ")?
            } else {
                io::read_to_string(io::stdin())?
            };
            let value = value.trim_end_matches(['\r', '\n']);
            ensure!(!value.is_empty(), "the value is empty, and nothing was stored");
            secrets::keyring_set(name, value).map_err(Error::msg)?;
            out!(
                "Stored in the keyring. To give it to a server, write in that server's `secrets`: from = \"keyring:{name}\""
            );
        }
        SecretCommand::Remove { name } => {
            secrets::keyring_remove(name).map_err(Error::msg)?;
            out!("Removed from the keyring.");
        }
        SecretCommand::Show { placeholder } => show(places, placeholder)?,
    }
    Ok(Status::Fine)
}

fn show(places: &Places, placeholder: &str) -> Result<()> {
    // A model that runs this through its client's shell has no terminal.
    ensure!(io::stdin().is_terminal(), "a withheld value is shown only to a person, so run this in your own terminal");
    let placeholder = plain_placeholder(placeholder.trim())
        .context("that is not a whole placeholder. One is TOOLWEIR_SECRET_ followed by 16 hexadecimal digits")?;
    let value = toolweir_engine::reveal(&places.state, &placeholder).context(
        "no running gateway knows this placeholder. Values are kept in memory only, until the client that read \
         them exits",
    )?;
    out!("{}", if io::stdout().is_terminal() { visible_lines(&value) } else { value.as_str().into() });
    Ok(())
}
