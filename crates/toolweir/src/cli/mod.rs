//! The command line's grammar.

pub mod manual;

use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Parser, Subcommand};
use toolweir_store::queue::Remember;

use crate::activity::{context, explain, log};
use crate::serve::{http, token};
use crate::setup::{add, init, login, secret};
use crate::{console, review, scan};

/// A security gateway between your AI clients and their MCP servers. It runs each server in a sandbox, shows the model
/// only the tools that you approved, and asks you before a call changes something or could leak private data.
#[derive(Parser)]
#[command(
    name = "toolweir",
    version,
    after_help = "\
Examples:
  toolweir demo       see what it stops, on decoy files
  toolweir init       guard the servers that your clients already have
  toolweir add files -- npx -y @modelcontextprotocol/server-filesystem ~/notes
  toolweir pending    see why a call is waiting, and answer it

Exit status: 0 fine, 1 findings or a failed check, 2 wrong usage or config."
)]
pub struct Cli {
    /// The config file [default: $TOOLWEIR_CONFIG, else ~/.config/toolweir/toolweir.toml]
    #[arg(long, global = true, value_name = "FILE")]
    pub config: Option<PathBuf>,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Watch attacks succeed without Toolweir and fail with it
    #[command(after_help = "Examples:\n  toolweir demo")]
    Demo,
    /// Find the MCP servers of your clients, and run them through Toolweir
    Init(init::Options),
    /// Add one server, approve its tools, and print the entry to give your client
    Add(add::Options),
    /// See what is new or has changed in your servers, and approve it
    Review(review::Options),
    /// Serve one client on stdio. Your client starts this, in place of the server
    #[command(after_help = "Examples:\n  toolweir run github\n  toolweir run --config ci/toolweir.toml")]
    Run {
        /// The servers to offer [default: all]. With more than one, each tool is named server__tool
        servers: Vec<String>,
    },
    /// Serve clients over HTTP: /mcp for all servers, /mcp/SERVER for one
    Serve(http::Options),
    /// Print the token that clients of `serve` must send, or manage one for each caller
    #[command(after_help = "Examples:\n  toolweir token\n  toolweir token add robot --server github")]
    Token {
        #[command(subcommand)]
        action: Option<token::TokenCommand>,
    },
    /// Sign in to a remote server with OAuth
    Login(login::Options),
    /// Look for newer versions of your servers, show what changes, and switch if you approve
    #[command(after_help = "Examples:\n  toolweir update\n  toolweir update github --yes")]
    Update(review::UpdateOptions),
    /// Install exactly the approved packages that toolweir.lock lists, as on a new machine
    #[command(after_help = "Examples:\n  toolweir sync")]
    Sync {
        /// The servers to install [default: all]
        servers: Vec<String>,
    },
    /// Keep a secret in the operating system's keyring
    #[command(subcommand)]
    #[command(
        after_help = "Examples:\n  toolweir secret set github\n  gh auth token | toolweir secret set github\n  toolweir secret show TOOLWEIR_SECRET_…"
    )]
    Secret(secret::SecretCommand),
    /// Check servers for hidden instructions, packages with no fixed version and plain-text secrets
    Scan(scan::Options),
    /// Check the set-up, and say what to fix
    #[command(after_help = "Examples:\n  toolweir doctor")]
    Doctor,
    /// Open a page in your browser to answer questions, review servers and read the log
    #[command(after_help = "Examples:\n  toolweir console\n  toolweir console --no-open --port 7464")]
    Console(console::Options),
    /// List the calls and other questions that wait for your answer
    #[command(after_help = "Examples:\n  toolweir pending\n  toolweir pending --watch")]
    Pending {
        /// Print an array of {id, server, tool, arguments, reason}
        #[arg(long)]
        json: bool,
        /// Keep waiting, and answer each question as it comes
        #[arg(long, conflicts_with = "json")]
        watch: bool,
    },
    /// Say yes to a waiting question
    #[command(after_help = "Examples:\n  toolweir allow 3f9\n  toolweir allow 3f9 --remember always")]
    Allow {
        /// The question's id from `toolweir pending`, or at least its first three characters
        id: String,
        /// Do not ask this again in this conversation (context), or ever (always). Only where `pending` offers it
        #[arg(long, value_parser = PossibleValuesParser::new(["context", "always"]).try_map(parse_span))]
        remember: Option<Remember>,
    },
    /// Say no to a waiting question
    #[command(after_help = "Examples:\n  toolweir deny 3f9")]
    Deny {
        /// The question's id from `toolweir pending`, or at least its first three characters
        id: String,
    },
    /// Show which calls were allowed, asked about or refused
    Log(log::Options),
    /// Show what each conversation has read, and take back lasting answers
    Context(context::Options),
    /// Say whether a call would be allowed, asked about or refused, and why
    Explain(explain::Options),
    /// Check a call of a client's own tool. `init` sets your client up to run this
    #[command(after_help = "Examples:\n  toolweir hook claude-code < event.json")]
    Hook {
        /// The client whose event is on stdin
        #[arg(value_parser = ["claude-code", "codex", "gemini-cli"])]
        client: String,
    },
    /// Print the completions for a shell
    #[command(after_help = "Examples:\n  toolweir completions fish > ~/.config/fish/completions/toolweir.fish")]
    Completions { shell: clap_complete::Shell },
    /// Print the JSON Schema of the config, for editors
    #[command(after_help = "Examples:\n  toolweir schema > ~/.config/toolweir/schema.json")]
    Schema,
    /// Print the man page
    #[command(after_help = "Examples:\n  toolweir man | man -l -")]
    Man,
    #[command(hide = true)]
    DemoServer { name: String, folder: PathBuf },
}

impl Command {
    /// Whether the command does nothing but print, so that a reader who stops early loses nothing.
    pub fn only_prints(&self) -> bool {
        match self {
            Self::Log(options) => !options.verify,
            Self::Pending { .. } | Self::Completions { .. } | Self::Schema | Self::Man => true,
            _ => false,
        }
    }
}

fn parse_span(word: String) -> Result<Remember, &'static str> {
    Remember::parse(&word).ok_or("write `context` or `always`")
}
