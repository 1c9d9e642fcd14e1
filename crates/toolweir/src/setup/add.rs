//! `toolweir add`.

use std::path::Path;

use anyhow::Result;
use clap::Args;
use serde_json::json;
use toolweir_admin::config::add_server;
use toolweir_policy::config::{Grants, ServerConfig};
use toolweir_store::Places;

use super::client_command;
use crate::terminal::{bold, out};
use crate::{Status, review};

#[derive(Args)]
#[command(after_help = "\
A local server runs in a sandbox. It gets none of your files and no network, except what you give it here and what \
Toolweir knows that a well-known server needs.

Examples:
  toolweir add time -- uvx mcp-server-time
  toolweir add files --write ~/notes -- npx -y @modelcontextprotocol/server-filesystem ~/notes
  toolweir add tracker --url https://tracker.example/mcp")]
pub struct Options {
    /// A name of your choice, for the config, the questions and the log
    name: String,
    /// The address of a remote server, in place of a command
    #[arg(long, conflicts_with_all = ["command", "env", "read", "write", "net"], required_unless_present = "command")]
    url: Option<String>,
    /// An environment variable for the server. NAME alone passes on the value that Toolweir is started with
    #[arg(long, short, value_name = "NAME[=VALUE]")]
    env: Vec<String>,
    /// A file or folder that the server may read
    #[arg(long, value_name = "PATH")]
    read: Vec<String>,
    /// A file or folder that the server may read and change
    #[arg(long, value_name = "PATH")]
    write: Vec<String>,
    /// A host that the server may connect to, or '*' for any public one
    #[arg(long, value_name = "HOST")]
    net: Vec<String>,
    /// Only write the config. The server cannot be used until `toolweir review`
    #[arg(long)]
    no_review: bool,
    #[command(flatten)]
    answers: review::Answers,
    /// The server's command and its arguments
    #[arg(last = true)]
    command: Vec<String>,
}

pub fn run(places: &Places, options: &Options) -> Result<Status> {
    let name = &options.name;
    let mut settings = settings(places, options)?;
    if let Some(Ok(remote)) = toolweir_clients::remote_behind(&settings) {
        out!("mcp-remote only relays to a remote server, so Toolweir will connect to that itself.");
        settings = remote;
    }
    add_server(places, name, &settings)?;
    out!("Added `{name}` to {}.", places.config.display());
    let status = if options.no_review { Status::Fine } else { review::review_added(places, name, options.answers)? };
    if status == Status::Failed && !places.read_lock()?.servers.contains_key(name) {
        out!(
            "\n`{name}` is in the config, but cannot be used until it is approved. Correct its entry if need be, \
             and run `{}`. To give up on it, delete the entry.",
            places.review_command()
        );
        return Ok(status);
    }

    let line = client_command(places, &["run", name])?;
    out!("\n{}", bold("Next, put this entry among your client's MCP servers, and restart the client."));
    out!("It replaces any entry that starts the server directly. With Codex or Gemini CLI, then run `toolweir init`.");
    out!("{}: {}", json!(name), json!({"command": line[0], "args": line[1..]}));
    Ok(status)
}

fn settings(places: &Places, options: &Options) -> Result<ServerConfig> {
    // A relative file in the command needs a `cwd`, since a client may start the server in any folder. A project's own
    // config is the exception: it is used from the project, and must work on a teammate's machine too.
    let here = std::env::current_dir()?;
    let is_file_here = |word: &String| !word.starts_with('/') && Path::new(word).is_file();
    let needs_cwd = options.command.iter().any(is_file_here) && places.config.parent() != Some(&here);
    let variables = options.env.iter().map(|variable| match variable.split_once('=') {
        Some((name, value)) => (name.into(), value.into()),
        None => (variable.clone(), format!("${{{variable}}}")),
    });
    let net = Some(options.net.clone()).filter(|net| !net.is_empty());
    Ok(ServerConfig {
        cwd: needs_cwd.then(|| here.display().to_string()),
        url: options.url.clone(),
        command: options.command.first().cloned(),
        args: options.command.iter().skip(1).cloned().collect(),
        env: variables.collect(),
        sandbox: Grants { read: options.read.clone(), write: options.write.clone(), net, ..Grants::default() },
        ..ServerConfig::default()
    })
}
