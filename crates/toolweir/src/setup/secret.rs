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
pub enum Action {
    /// Store a secret, typed unseen or piped in. The config names it as keyring:NAME
    Set { name: String },
    /// Remove a secret
    Remove { name: String },
    /// Show the value behind a placeholder that a running gateway gave the model
    Show { placeholder: String },
}

pub fn run(places: &Places, action: &Action) -> Result<Status> {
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
        Action::Show { placeholder } => show(places, placeholder)?,
    }
    Ok(Status::Fine)
}

fn show(places: &Places, placeholder: &str) -> Result<()> {
    // The shell of a client's model has none.
    ensure!(io::stdin().is_terminal(), "a withheld value is shown only to a person, so run this in your own terminal");
    let placeholder = plain_placeholder(placeholder.trim())
        .context("that is not a whole placeholder. One is TOOLWEIR_SECRET_ followed by 16 hexadecimal digits")?;
    let value = toolweir_engine::reveal(&places.state, &placeholder).context(
        "no running gateway knows this placeholder. Values are kept in memory only, until the client that read them exits",
    )?;
    out!("{}", if io::stdout().is_terminal() { visible_lines(&value) } else { value.as_str().into() });
    Ok(())
}
