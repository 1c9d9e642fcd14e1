//! Shell completions and the man page, both made from the command line's own grammar.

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
