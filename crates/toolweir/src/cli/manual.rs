//! What other programs can read about Toolweir: shell completions, the man page, and the config's schema.

use anyhow::Result;
use clap::CommandFactory;
use clap_complete::Shell;

use crate::Status;
use crate::cli::Cli;
use crate::terminal::out;

pub fn completions(shell: Shell) -> Result<Status> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "toolweir", &mut script);
    out!("{}", String::from_utf8(script)?);
    Ok(Status::Fine)
}

pub fn man_page() -> Result<Status> {
    clap_mangen::Man::new(Cli::command()).render(&mut std::io::stdout())?;
    Ok(Status::Fine)
}

pub fn config_schema() -> Result<Status> {
    out!("{}", toolweir_policy::config::JSON_SCHEMA.trim_end());
    Ok(Status::Fine)
}
