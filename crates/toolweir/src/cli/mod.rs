//! The command line's grammar.

pub mod manual;

use std::path::PathBuf;

use clap::{Parser, Subcommand};

use crate::activity::{context, explain, log};
use crate::serve::http;
use crate::setup::{add, init, login, secret};
use crate::{console, review, scan};

/// A security gateway for the Model Context Protocol.
#[derive(Parser)]
#[command(
    name = "toolweir",
    version,
    after_help = "\
Examples:
  toolweir demo
  toolweir init
  toolweir add files -- npx -y @modelcontextprotocol/server-filesystem ~/notes
  toolweir pending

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
    /// Put Toolweir in front of the servers that your clients have
    Init(init::Options),
    /// Add a server to the config, review it, and print the entry for a client
    Add(add::Options),
    /// Show what is new or changed, and pin what you approve
    Review(review::Options),
    /// Be the gateway on stdio: the command that a client starts
    #[command(after_help = "Examples:\n  toolweir run github\n  toolweir run --config ci/toolweir.toml")]
    Run {
        /// One server keeps its tools' names. Several, or none for all, are offered as server__tool
        servers: Vec<String>,
    },
    /// Be the gateway on HTTP: /mcp for all servers, /mcp/SERVER for one
    Serve(http::Options),
    /// Print the bearer token of `serve`, or manage named ones
    #[command(after_help = "Examples:\n  toolweir token\n  toolweir token add robot --server github")]
    Token {
        #[command(subcommand)]
        action: Option<http::TokenAction>,
    },
    /// Sign in to a remote server with OAuth
    Login(login::Options),
    /// Look for newer packages, show what they change, and move the pins that you approve
    #[command(after_help = "Examples:\n  toolweir update\n  toolweir update github --yes")]
    Update(review::UpdateOptions),
    /// Install exactly what the lock says. It never writes the lock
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
    Secret(secret::Action),
    /// Look for poisoned definitions, unpinned packages and plain-text secrets
    Scan(scan::Options),
    /// Say what protects this machine and what does not
    #[command(after_help = "Examples:\n  toolweir doctor")]
    Doctor,
    /// Open the local page for consent, review and the log
    #[command(after_help = "Examples:\n  toolweir console\n  toolweir console --no-open --port 7464")]
    Console(console::Options),
    /// List the questions that wait for you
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
        /// The question's id from `toolweir pending`, or its first digits
        id: String,
        /// For a question about a flow: do not ask again in this context, or ever
        #[arg(long, value_parser = ["context", "always"])]
        remember: Option<String>,
    },
    /// Say no to a waiting question
    #[command(after_help = "Examples:\n  toolweir deny 3f9")]
    Deny {
        /// The question's id from `toolweir pending`, or its first digits
        id: String,
    },
    /// Read or verify the audit log
    Log(log::Options),
    /// Show what a model has read, or reset that
    Context(context::Options),
    /// Say what verdict a call would get, and why
    Explain(explain::Options),
    /// Judge a client's built-in tool: the command that `init` installs as its hook
    #[command(after_help = "Examples:\n  toolweir hook claude-code < event.json")]
    Hook {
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
