//! Compares Toolweir with baselines and other gateways, interleaved in one run. Each of these is a contender.
//! `docs/performance.md` has the method.

mod files;
mod fixture;
mod http;
mod ports;
mod report;
mod scale;
mod start;
mod stdio;
mod text;

use std::io;
use std::path::PathBuf;

use clap::{Parser, Subcommand};
#[cfg(target_os = "linux")]
use rustix::thread::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};

#[derive(Parser)]
struct Cli {
    #[command(subcommand)]
    suite: Suite,
}

#[derive(Subcommand)]
enum Suite {
    /// Stdio and HTTP, across all cores and on one, and then `scale`
    All(Common),
    /// Round trips, launch and memory on stdio
    Stdio(Common),
    /// Round trips and calls a second on HTTP, beside nginx
    Http(Common),
    /// Calls, commands and the page, at the usual size and at ten times that
    Scale(Common),
    /// Many HTTP sessions for a long time
    Soak(http::SoakOptions),
    /// The cost of confinement, and launches from the package store
    Start(Common),
    /// What guarding files costs real servers, in both sandbox modes
    Files(files::Options),
    /// What a server's connections to its own listeners cost, in both sandbox modes
    Ports(Common),
    /// The speed and the false hits of the scanners, on the files in a folder
    Text(text::Options),
    /// The server behind every contender
    #[command(hide = true)]
    Serve,
}

#[derive(clap::Args)]
struct Common {
    /// How often each contender is measured
    #[arg(long, default_value_t = 5)]
    rounds: usize,
    /// A folder with `servers/*.json` captures to pin, in place of made-up tools
    #[arg(long)]
    data: Option<PathBuf>,
    /// Another gateway on stdio, as a shell command in which "$@" is the server's command
    #[arg(long, value_name = "NAME=COMMAND", value_parser = peer)]
    peer: Vec<(String, String)>,
    /// Another gateway that listens on 127.0.0.1:$PORT/mcp. Its server is "$@" or at $UPSTREAM
    #[arg(long, value_name = "NAME=COMMAND", value_parser = peer)]
    http_peer: Vec<(String, String)>,
}

fn peer(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(name, command)| (name.into(), command.into())).ok_or("write NAME=COMMAND")
}

#[cfg(not(target_os = "linux"))]
fn all(_: &Common) -> io::Result<()> {
    Err(io::Error::new(io::ErrorKind::Unsupported, "the whole comparison chooses its cores, which needs Linux"))
}

#[cfg(target_os = "linux")]
fn all(options: &Common) -> io::Result<()> {
    let (every, mut one) = (sched_getaffinity(None)?, CpuSet::new());
    one.set(sched_getcpu());
    for cores in [every, one] {
        // Every thread and process that is started from here inherits it.
        sched_setaffinity(None, &cores)?;
        println!("\nCores: {}", cores.count());
        stdio::run(options)?;
        http::run(options)?;
    }
    sched_setaffinity(None, &every)?;
    scale::run(options)
}

fn main() -> io::Result<()> {
    match Cli::parse().suite {
        Suite::All(options) => all(&options),
        Suite::Scale(options) => scale::run(&options),
        Suite::Stdio(options) => stdio::run(&options),
        Suite::Http(options) => http::run(&options),
        Suite::Soak(options) => http::soak(&options),
        Suite::Start(options) => start::run(&options),
        Suite::Files(options) => files::run(&options),
        Suite::Ports(options) => ports::run(&options),
        Suite::Text(options) => text::run(&options),
        Suite::Serve => fixture::serve(),
    }
}
