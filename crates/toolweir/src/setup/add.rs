//! `toolweir add`.

use std::path::Path;

use anyhow::Result;
use clap::Args;
use serde_json::json;
use toolweir_policy::config::{Grants, ServerConfig};
use toolweir_store::Places;

use crate::terminal::{bold, out};
use crate::{Status, edit, review};

#[derive(Args)]
#[command(after_help = "\
Examples:
  toolweir add time -- uvx mcp-server-time
  toolweir add files --write ~/notes -- npx -y @modelcontextprotocol/server-filesystem ~/notes
  toolweir add tracker --url https://tracker.example/mcp")]
pub struct Options {
    /// What the config, the rules and the log will call it
    name: String,
    /// The address of a remote server, in place of a command
    #[arg(long, conflicts_with_all = ["command", "env", "read", "write", "net"], required_unless_present = "command")]
    url: Option<String>,
    /// A variable for the server. NAME alone passes on Toolweir's own value
    #[arg(long, short, value_name = "NAME[=VALUE]")]
    env: Vec<String>,
    /// A path that it may read
    #[arg(long, value_name = "PATH")]
    read: Vec<String>,
    /// A path that it may read and write
    #[arg(long, value_name = "PATH")]
    write: Vec<String>,
    /// A host that it may reach
    #[arg(long, value_name = "HOST")]
    net: Vec<String>,
    /// Only write the config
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
    edit::add_server(places, name, &settings(places, options)?)?;
    out!("Added `{name}` to {}.", places.config.display());
    let status = if options.no_review {
        Status::Fine
    } else {
        review::just_added(places, std::slice::from_ref(name), options.answers)?
    };
    if status == Status::Failed && !places.read_lock()?.servers.contains_key(name) {
        out!(
            "\nIt stays in the config, held. Mend its entry there or delete it, and run `{}`.",
            places.review_command()
        );
        return Ok(status);
    }

    let line = edit::command_line(places, &["run", name])?;
    out!("\nCodex and Gemini CLI also need variables in the entry. Once it is there, `toolweir init` adds them.");
    out!("{}", bold("Give your client this entry, in place of any that starts the server directly:"));
    out!("{}: {}", json!(name), json!({"command": line[0], "args": line[1..]}));
    Ok(status)
}

fn settings(places: &Places, options: &Options) -> Result<ServerConfig> {
    // A client starts the server from anywhere. A project's own config is used from the project, and must name no path.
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
