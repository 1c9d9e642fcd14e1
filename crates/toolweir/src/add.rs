//! `toolweir add`.

use anyhow::{Context, Result};
use clap::Args;
use serde_json::json;
use toml_edit::{Array, InlineTable, Item, Table, value};
use toolweir_store::Places;

use crate::edit::implicit_table;
use crate::terminal::{bold, out};
use crate::{Status, review};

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
    places.change_config(|config| {
        let servers = config
            .entry("servers")
            .or_insert_with(implicit_table)
            .as_table_like_mut()
            .ok_or("`servers` is not a table")?;
        if servers.contains_key(name) {
            return Err(format!(
                "it has a server `{name}` already. Edit that one and run `toolweir review`, or choose another name"
            ));
        }
        servers.insert(name, Item::Table(entry(options)));
        Ok(())
    })?;
    out!("Added `{name}` to {}.", places.config.display());
    let status = if options.no_review { Status::Fine } else { review::just_added(places, name, options.answers)? };

    let program = std::env::current_exe().context("cannot find Toolweir's own path")?;
    let is_default = Places::default_config(&places.home) == places.config;
    let config = (!is_default).then(|| ["--config".into(), places.config.display().to_string()]);
    let args: Vec<String> = config.into_iter().flatten().chain(["run".into(), name.clone()]).collect();
    out!("\n{}", bold("Give your client this entry, in place of any that starts the server directly:"));
    out!("{}: {}", json!(name), json!({"command": program, "args": args}));
    Ok(status)
}

fn entry(options: &Options) -> Table {
    let list = |items: &[String]| value(items.iter().collect::<Array>());
    let mut entry = Table::new();
    if let Some(url) = &options.url {
        entry["url"] = value(url);
    }
    if let [command, args @ ..] = &options.command[..] {
        entry["command"] = value(command);
        entry.extend((!args.is_empty()).then(|| ("args", list(args))));
    }
    let variables = options.env.iter().map(|variable| match variable.split_once('=') {
        Some((name, value)) => (name, value.to_owned()),
        None => (variable.as_str(), format!("${{{variable}}}")),
    });
    entry.extend((!options.env.is_empty()).then(|| ("env", value(variables.collect::<InlineTable>()))));
    let grants = [("read", &options.read), ("write", &options.write), ("net", &options.net)];
    let grants: Table =
        grants.into_iter().filter(|(_, items)| !items.is_empty()).map(|(key, items)| (key, list(items))).collect();
    entry.extend((!grants.is_empty()).then_some(("sandbox", Item::Table(grants))));
    entry
}
