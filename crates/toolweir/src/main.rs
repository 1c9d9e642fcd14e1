//! The `toolweir` command and its local page. This crate reads input and presents results; it decides nothing.
//!
//! Start at `dispatch`, which names the module of each command. `serve` hands clients to the gateway. `review`,
//! `activity` and `console` are the terminal's and the page's two views of `toolweir_admin`.
#![forbid(unsafe_code)]

mod activity;
mod cli;
mod console;
mod demo;
mod desktop;
mod review;
mod scan;
mod serve;
mod setup;
mod state;
mod terminal;

use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use toolweir_admin::questions::UserReply;
use toolweir_gateway::block_on;
use toolweir_inspect::hidden::visible_lines;
use toolweir_store::Places;

use activity::{context, explain, log, questions};
use cli::{Cli, Command, manual};
use serve::{hook, http, stdio, token};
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
    let cli = Cli::parse();
    let only_prints = cli.command.only_prints();
    match dispatch(cli) {
        Ok(status) => ExitCode::from(status as u8),
        Err(error)
            if error
                .downcast_ref::<std::io::Error>()
                .is_some_and(|error| error.kind() == std::io::ErrorKind::BrokenPipe) =>
        {
            // A check that was cut short, as by `| head`, has not passed.
            ExitCode::from(Status::failed_if(!only_prints) as u8)
        }
        Err(error) => {
            anstream::eprintln!("{} {}", terminal::bad("error:"), visible_lines(&format!("{error:#}")));
            ExitCode::from(2)
        }
    }
}

fn dispatch(cli: Cli) -> Result<Status> {
    let places = || Places::find(cli.config.clone());
    let admin = || places().map(|places| state::open_admin(&places));
    match &cli.command {
        Command::Init(options) => init::run(&places()?, options),
        Command::Add(options) => add::run(&places()?, options),
        Command::Login(options) => block_on(login::run(&admin()?, options))?,
        Command::Secret(action) => secret::run(&places()?, action),
        Command::Sync { servers } => sync::run(&places()?, servers),
        Command::Doctor => block_on(doctor::run(&places()?))?,

        Command::Review(options) => review::run(&places()?, options),
        Command::Update(options) => review::update(&places()?, options),
        Command::Scan(options) => scan::run(&places()?, options),

        Command::Run { servers } => stdio::run(cli.config.clone(), servers),
        Command::Serve(options) => http::run(&places()?, options),
        Command::Token { action } => block_on(token::run(&admin()?, action.as_ref()))?,
        Command::Hook { client } => hook::run(places()?, client),

        Command::Pending { watch: true, .. } => block_on(questions::watch(&admin()?))?,
        Command::Pending { json, .. } => block_on(questions::list(&admin()?, *json))?,
        Command::Allow { id, remember } => {
            block_on(questions::answer(&admin()?, id, &remember.map_or(UserReply::Yes, UserReply::YesAndRemember)))?
        }
        Command::Deny { id } => block_on(questions::answer(&admin()?, id, &UserReply::No))?,
        Command::Context(options) => block_on(context::run(&admin()?, options))?,
        Command::Explain(options) => block_on(explain::run(&admin()?, options))?,
        Command::Log(options) => log::run(&places()?, options),
        Command::Console(options) => console::run(&places()?, options),

        Command::Completions { shell } => manual::completions(*shell),
        Command::Schema => manual::config_schema(),
        Command::Man => manual::man_page(),
        Command::Demo => demo::run(),
        Command::DemoServer { name, folder } => demo::serve(name, folder),
    }
}
