//! Compares Toolweir with floors and other gateways, interleaved in one run. `docs/performance.md` has the method.

mod fixture;
mod http;
mod report;
mod start;
mod stdio;
mod text;

use std::io;
use std::path::PathBuf;

use clap::{Parser, Subcommand};

#[derive(Parser)]
struct Cli {
    #[command(subcommand)]
    suite: Suite,
}

#[derive(Subcommand)]
enum Suite {
    /// Round trips, launch and memory on stdio
    Stdio(stdio::Options),
    /// Round trips and calls a second from HTTP to HTTP, beside nginx
    Http(Common),
    /// Many HTTP sessions for a long time
    Soak(http::SoakOptions),
    /// The cost of confinement, and launches from the package store
    Start(Common),
    /// The speed and the false hits of the scanners, on the files in a folder
    Text(text::Options),
    /// The server behind every contender
    #[command(hide = true)]
    Serve,
}

#[derive(clap::Args)]
struct Common {
    /// How often each contender is measured
    #[arg(long, default_value_t = 7)]
    rounds: usize,
    /// A folder with `servers/*.json` captures to pin, in place of made-up tools
    #[arg(long)]
    data: Option<PathBuf>,
}

fn main() -> io::Result<()> {
    match Cli::parse().suite {
        Suite::Stdio(options) => stdio::run(&options),
        Suite::Http(options) => http::run(&options),
        Suite::Soak(options) => http::soak(&options),
        Suite::Start(options) => start::run(&options),
        Suite::Text(options) => text::run(&options),
        Suite::Serve => fixture::serve(),
    }
}
