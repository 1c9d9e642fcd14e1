//! `toolweir init`: imports clients' servers and points each entry at the gateway.

mod backups;
pub mod found;
mod import;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use clap::Args;
use clap::builder::PossibleValuesParser;
use serde_json::{Value, json};
use toolweir_clients::{Client, Entry, Format};
use toolweir_inspect::hidden::{visible, visible_json, visible_lines};
use toolweir_store::Places;

use crate::review::{self, Answers};
use crate::terminal::{bad, bold, confirm, count, dim, good, out};
use crate::{Status, edit};
use found::{Found, parsed};

/// They serve what their projects wrote, and show nobody what was asked for.
const DOCUMENTATION: [&str; 6] = [
    "developer.mozilla.org",
    "docs.python.org",
    "doc.rust-lang.org",
    "nodejs.org",
    "learn.microsoft.com",
    "docs.github.com",
];

#[derive(Args)]
#[command(after_help = "\
Examples:
  toolweir init
  toolweir init --client cursor --file .cursor/mcp.json --yes
  toolweir init --undo")]
pub struct Options {
    /// Only this client
    #[arg(long, value_parser = PossibleValuesParser::new(Client::ALL.iter().map(|client| client.name)))]
    client: Option<String>,
    /// Only this file, and no hooks
    #[arg(long)]
    file: Option<PathBuf>,
    /// Only say what would be imported
    #[arg(long, conflicts_with = "undo")]
    dry_run: bool,
    /// Print that as {"servers": [{"name", …}]}
    #[arg(long, requires = "dry_run")]
    json: bool,
    /// Put the clients' files back
    #[arg(long)]
    undo: bool,
    /// Start no server. They stay held until `toolweir review`
    #[arg(long)]
    no_review: bool,
    /// Leave the clients' built-in tools unwatched
    #[arg(long)]
    no_hooks: bool,
    /// Move plain-text tokens into the keyring, without asking
    #[arg(long)]
    keyring: bool,
    /// Have the clients leave their questions about these servers to Toolweir, without asking
    #[arg(long)]
    settle_prompts: bool,
    #[command(flatten)]
    answers: Answers,
}

/// What the user has agreed to beyond the import.
struct Extras {
    keyring: bool,
    prompts: bool,
    hooks: bool,
}

pub fn run(places: &Places, options: &Options) -> Result<Status> {
    let file = options.file.as_deref().map(std::path::absolute).transpose()?;
    let (client, mut status, mut files) = (options.client.as_deref().and_then(Client::named), Status::Fine, Vec::new());
    if options.undo {
        // A file in an unusual place may be anyone's.
        let is_clients = |path: &Path| {
            let owns = |client: &Client| client.keeps(path) || client.hook_file(&places.home).as_deref() == Some(path);
            client.is_none_or(|client| owns(client) || !Client::ALL.iter().any(owns))
        };
        let is_chosen = |path: &Path| file.as_ref().map_or_else(|| is_clients(path), |file| file == path);
        return backups::undo(places, is_chosen).map(|()| Status::Fine);
    }
    let candidates = match &file {
        Some(path) => vec![Ok(Found::read(places, path, client)?)],
        None => Found::all(places)?,
    };
    for candidate in candidates {
        match candidate {
            Ok(found) => {
                files.extend(client.is_none_or(|client| client.name == found.file.client.name).then_some(found))
            }
            Err(error) => status = skipped(&error),
        }
    }
    show(&files, options.json)?;
    let entries = || files.iter().flat_map(Found::unguarded);
    let agrees = |flag: bool, question: &str| anyhow::Ok(flag || (!options.answers.yes && confirm(question)?));
    if options.dry_run
        || entries().next().is_none()
        || !agrees(options.answers.yes, "Put Toolweir in front of them? `toolweir init --undo` takes it back.")?
    {
        return Ok(status);
    }
    let has_secret = entries().any(|entry| {
        [&entry.settings.env, &entry.settings.headers].iter().any(|table| import::plain_secrets(table).next().is_some())
    });
    let has_hook_file = files.iter().any(|found| found.file.client.hook_file(&places.home).is_some());
    let extras = Extras {
        keyring: has_secret
            && agrees(options.keyring, "Some tokens stand there as plain text. Move them into the keyring?")?,
        prompts: has_hook_file
            && agrees(
                options.settle_prompts,
                "Toolweir asks before each write. Stop the clients from asking as well?",
            )?,
        hooks: has_hook_file && file.is_none() && !options.no_hooks,
    };
    let is_first = !places.config.exists();
    let mut to_review: BTreeMap<Option<PathBuf>, Vec<String>> = BTreeMap::new();
    for found in &files {
        match guard_file(places, found, &extras) {
            Ok(names) => to_review.entry(found.shared.clone()).or_default().extend(names),
            Err(error) => status = skipped(&error),
        }
    }
    if is_first
        && extras.hooks
        && agrees(false, &format!("Let models read these sites without a question? {}", DOCUMENTATION.join(", ")))?
    {
        edit::extend_list(places, &["context"], "hosts", &[], &DOCUMENTATION.map(String::from))?;
    }
    for (project, names) in to_review.iter().filter(|(_, names)| !options.no_review && !names.is_empty()) {
        out!();
        status = status.max(review::just_added(&places_for(places, project.as_deref())?, names, options.answers)?);
    }
    let next = if options.no_review || status == Status::Failed {
        "A server stays held until `toolweir review` has pinned it."
    } else {
        "`toolweir doctor` checks the set-up at any time."
    };
    out!("\n{} {next}", good("Restart your clients."));
    Ok(status)
}

fn skipped(error: &anyhow::Error) -> Status {
    anstream::eprintln!("{} {}", bad("left as it is:"), visible_lines(&format!("{error:#}")));
    Status::Failed
}

fn show(files: &[Found], as_json: bool) -> Result<()> {
    if as_json {
        let describe = |found: &Found, entry: &Entry| json!({"name": entry.name(), "client": found.file.client.name, "file": found.file.path.to_string_lossy(), "off": entry.is_off, "remote": entry.settings.url.is_some()});
        let servers: Vec<_> =
            files.iter().flat_map(|found| found.unguarded().map(move |entry| describe(found, entry))).collect();
        out!("{}", visible_json(&json!({"servers": servers}).to_string()));
        return Ok(());
    }
    for found in files.iter().filter(|found| found.unguarded().next().is_some()) {
        out!("{}  {}", bold(found.file.client.name), dim(visible(&found.file.path.to_string_lossy())));
        for entry in found.unguarded() {
            let launch = toolweir_policy::launch::Launch::of(&entry.settings).line();
            out!("  {}{}  {}", visible(entry.name()), if entry.is_off { " (off)" } else { "" }, dim(visible(&launch)));
        }
        if found.shared.is_some() {
            out!("  Git tracks this file, so these go into the project's own toolweir.toml. Commit that and its lock.");
        }
    }
    match files.iter().flat_map(Found::unguarded).count() {
        0 => out!("No client has a server that Toolweir does not guard. To add one: toolweir add NAME -- COMMAND"),
        total => out!("{} to guard.", count(total, "server")),
    }
    Ok(())
}

fn places_for(places: &Places, shared: Option<&Path>) -> Result<Places> {
    Ok(shared.map_or_else(|| Ok(places.clone()), |project| Places::find(Some(project.join("toolweir.toml"))))?)
}

/// Returns the names of the servers that may be started for review.
fn guard_file(places: &Places, found: &Found, extras: &Extras) -> Result<Vec<String>> {
    let (client, mut content, mut names) = (found.file.client, found.content.clone(), Vec::new());
    let hook_file =
        client.hook_file(&places.home).filter(|path| (extras.hooks || extras.prompts) && *path != found.file.path);
    let (settings_text, mut settings) = hook_file.as_deref().map(parsed).transpose()?.unwrap_or_default();
    for entry in found.unguarded() {
        let name = import::import(
            &places_for(places, found.shared.as_deref())?,
            client.name,
            entry,
            extras.keyring && found.shared.is_none(),
        )?;
        let (line, mut env) = match found.shared {
            Some(_) => (
                ["toolweir", "run", &name, "--config", client.project_config()].map(String::from).into(),
                BTreeMap::new(),
            ),
            None => (edit::command_line(places, &["run", &name])?, BTreeMap::new()),
        };
        let is_moved = |variable: &&str| found.shared.is_none() && std::env::var_os(variable).is_some();
        env.extend(
            ["TOOLWEIR_STATE", "XDG_STATE_HOME"]
                .into_iter()
                .find(is_moved)
                .map(|_| ("TOOLWEIR_STATE".into(), places.state.display().to_string())),
        );
        client.guard(&mut content, entry, &line, env);
        if extras.prompts {
            client.settle_prompts(&mut content, &mut settings, entry);
        }
        if entry.is_off || found.awaits_approval(places, entry) {
            let review = places_for(places, found.shared.as_deref())?.review_command();
            out!(
                "{} is off or not yet trusted, so it was not started. It has no tools until `{}`.",
                visible(&name),
                visible(&review)
            );
        } else {
            names.push(name);
        }
    }
    let hooks = if hook_file.is_some() { &mut settings } else { &mut content };
    if extras.hooks && client.hook_file(&places.home).is_some() && !client.has_hooks(hooks) {
        let line = edit::command_line(places, &["hook", client.name])?;
        client.add_hooks(hooks, &shlex::try_join(line.iter().map(String::as_str)).context("a path holds a NUL")?);
        if !places.config.exists() {
            places.change_config(|_| Ok(()))?;
        }
        out!(
            "Added hooks for {}'s built-in tools.{}",
            client.name,
            if client.name == "codex" { " Codex runs them once you have trusted them in its own review." } else { "" }
        );
    }
    write(places, &found.file.path, Some(found.text.clone()), &content)?;
    hook_file.map(|path| write(places, &path, settings_text, &settings)).transpose()?;
    Ok(names)
}

fn write(places: &Places, path: &Path, before: Option<String>, content: &Value) -> Result<()> {
    let old = before.clone().unwrap_or_default();
    let after = Format::of(path).rewrite(&old, content).map_err(|why| anyhow!("{}: {why}", path.display()))?;
    if after == old { Ok(()) } else { backups::replace(places, path, before, after) }
}
