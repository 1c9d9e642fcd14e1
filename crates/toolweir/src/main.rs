//! The `toolweir` command.
#![forbid(unsafe_code)]

mod activity;
mod cli;
mod console;
mod demo;
mod desktop;
mod edit;
mod leaves;
mod question;
mod review;
mod scan;
mod serve;
mod setup;
mod terminal;

use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use toolweir_inspect::hidden::visible_lines;
use toolweir_store::Places;

use activity::{context, explain, log, questions};
use cli::{Cli, Command, manual};
use serve::{hook, http, stdio};
use setup::{add, doctor, init, login, secret, sync};

/// How a command ended, short of an error in its usage or config, which is status 2.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Status {
    Fine,
    Failed,
}

impl Status {
    pub fn failed_if(failed: bool) -> Self {
        if failed { Self::Failed } else { Self::Fine }
    }
}

fn main() -> ExitCode {
    match std::env::args_os().nth(1) {
        Some(role) if role == toolweir_sandbox::MONITOR_ARGUMENT => return toolweir_sandbox::run_monitor(),
        Some(role) if role == toolweir_sandbox::SELF_TEST_ARGUMENT => return toolweir_sandbox::self_test(),
        _ => {}
    }
    toolweir_gateway::diagnostics::install();
    match dispatch(Cli::parse()) {
        Ok(status) => ExitCode::from(status as u8),
        Err(error)
            if error
                .downcast_ref::<std::io::Error>()
                .is_some_and(|error| error.kind() == std::io::ErrorKind::BrokenPipe) =>
        {
            ExitCode::SUCCESS
        }
        Err(error) => {
            anstream::eprintln!("{} {}", terminal::bad("error:"), visible_lines(&format!("{error:#}")));
            ExitCode::from(2)
        }
    }
}

fn dispatch(cli: Cli) -> Result<Status> {
    let places = || Places::find(cli.config.clone());
    match &cli.command {
        Command::Run { servers } => stdio::run(cli.config.clone(), servers),
        Command::Serve(options) => http::run(&places()?, options),
        Command::Token { action } => http::token(&places()?, action.as_ref()),
        Command::Login(options) => login::run(&places()?, options),
        Command::Add(options) => add::run(&places()?, options),
        Command::Review(options) => review::run(&places()?, options),
        Command::Update(options) => review::update(&places()?, options),
        Command::Sync { servers } => sync::run(&places()?, servers),
        Command::Secret(action) => secret::run(&places()?, action),
        Command::Scan(options) => scan::run(&places()?, options),
        Command::Doctor => doctor::run(&places()?),
        Command::Init(options) => init::run(&places()?, options),
        Command::Console(options) => console::run(&places()?, options),
        Command::Hook { client } => hook::run(places()?, client),
        Command::Completions { shell } => manual::completions(*shell),
        Command::Schema => manual::config_schema(),
        Command::Man => manual::man_page(),
        Command::Pending { watch: true, .. } => questions::watch(&places()?),
        Command::Pending { json, .. } => questions::list(&places()?, *json),
        Command::Allow { id, remember } => questions::answer(&places()?, id, true, remember.as_deref()),
        Command::Deny { id } => questions::answer(&places()?, id, false, None),
        Command::Log(options) => log::run(&places()?, options),
        Command::Context(options) => context::run(&places()?, options),
        Command::Explain(options) => explain::run(&places()?, options),
        Command::Demo => demo::run(),
        Command::DemoServer { name, folder } => demo::serve(name, folder),
    }
}
