//! `toolweir init`: imports clients' servers and points each entry at the gateway.

mod backups;
pub mod client_config;
mod guard;
mod import;
pub mod keyring;
pub mod outdated;
mod plan;
pub mod project;
mod undo;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Args;
use clap::builder::PossibleValuesParser;
use toolweir_admin::grants::allow_sites;
use toolweir_clients::ClientApp;
use toolweir_inspect::hidden::visible_lines;
use toolweir_store::Places;

use crate::Status;
use crate::review::{self, Answers};
use crate::terminal::{agree, bad, checklist, confirm, good, out};
use client_config::ClientConfig;
use guard::{Extras, Hooks, guard_file};

/// Sites that are safe to read without a question: they serve only what their projects wrote, and show no stranger what
/// was asked for.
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
It copies each server's settings into Toolweir's config, has the client start Toolweir in the server's place, and \
asks you to approve what each server offers. Every file that it changes is backed up first.

Examples:
  toolweir init
  toolweir init --client cursor --file .cursor/mcp.json --yes
  toolweir init --undo")]
pub struct Options {
    /// Only this client
    #[arg(long, value_parser = PossibleValuesParser::new(ClientApp::ALL.iter().map(|client| client.name)))]
    client: Option<String>,
    /// Only this config file of a client. No hooks are added
    #[arg(long)]
    file: Option<PathBuf>,
    /// Only list the servers that were found, and change nothing
    #[arg(long, conflicts_with = "undo")]
    dry_run: bool,
    /// Print that as {"servers": [{"name", …}]}
    #[arg(long, requires = "dry_run")]
    json: bool,
    /// Have your clients, and those of this project, start their servers directly again
    #[arg(long)]
    undo: bool,
    /// With --undo: do so for every other project too
    #[arg(long, requires = "undo", conflicts_with = "file")]
    all: bool,
    /// Start no server now. They cannot be used until you run `toolweir review`
    #[arg(long)]
    no_review: bool,
    /// Add no hooks. Toolweir then does not see what the clients' own tools read and fetch
    #[arg(long)]
    no_hooks: bool,
    /// Move plain-text tokens into the keyring, without asking
    #[arg(long)]
    keyring: bool,
    /// Turn off the clients' own prompts for these servers, so that only Toolweir asks you
    #[arg(long)]
    settle_prompts: bool,
    #[command(flatten)]
    answers: Answers,
}

pub fn run(places: &Places, options: &Options) -> Result<Status> {
    let file = options.file.as_deref().map(std::path::absolute).transpose()?;
    let client = options.client.as_deref().and_then(ClientApp::named);
    if options.undo {
        let (file, may_ask) = (file.as_deref(), !options.answers.yes);
        return undo::run(places, &undo::UndoScope { client, file, in_all_projects: options.all, may_ask });
    }
    let (files, status) = find(places, client, file.as_deref())?;
    let outdated: Vec<_> = files.iter().map(|found| outdated::describe(places, found)).collect();
    if options.json { plan::show_as_json(&files) } else { plan::show(&files, &outdated) }?;
    let has_entries = files.iter().flat_map(ClientConfig::to_guard).next().is_some();
    let question = match (has_entries, outdated.iter().any(|lines| !lines.is_empty())) {
        _ if options.dry_run => return Ok(status),
        (true, _) => {
            "Change these files so that the servers run through Toolweir? `toolweir init --undo` restores them."
        }
        (false, true) => "Bring these up to date?",
        (false, false) if options.keyring => return clean_up(places, &files).map(|()| status),
        (false, false) => return Ok(status),
    };
    if !options.answers.yes && !agree(question)? {
        out!("No file was changed.");
        return Ok(status);
    }
    Ok(status.max(guard_all(places, options, &files, has_entries)?))
}

impl Options {
    /// With `--yes`, whatever has no flag of its own is declined.
    fn extras(&self, places: &Places, files: &[ClientConfig], has_entries: bool) -> Result<Extras> {
        let mut own_entries = files.iter().filter(|found| found.shared.is_none()).flat_map(ClientConfig::to_guard);
        let has_hook_file = files.iter().any(|found| found.file.hook_file(&places.home).is_some());
        let question = "These files hold tokens as plain text. Move them into your system's keyring?";
        let keyring = own_entries.any(|entry| keyring::has_tokens(&entry.settings))
            && (self.keyring || (!self.answers.yes && confirm(question)?));
        let hooks = match (has_hook_file && self.file.is_none() && !self.no_hooks, has_entries) {
            (false, _) => Hooks::Leave,
            (true, false) => Hooks::Renew,
            (true, true) => Hooks::Add,
        };
        let can_settle = has_entries && has_hook_file;
        let mut extras = Extras { keyring, hooks, prompts: can_settle && self.settle_prompts, documentation: false };
        let prompts = "turn off your clients' own prompts for these servers, since Toolweir asks before each write";
        let sites = format!("let models read these sites even after private data: {}", DOCUMENTATION.join(", "));
        let offers = [
            (can_settle && !self.settle_prompts).then(|| (prompts.to_owned(), &mut extras.prompts)),
            (hooks == Hooks::Add && !places.config.exists()).then_some((sites, &mut extras.documentation)),
        ];
        let (lines, choices): (Vec<_>, Vec<_>) = offers.into_iter().flatten().unzip();
        if !lines.is_empty() && !self.answers.yes {
            out!("So that you are asked less often, Toolweir can:");
            for (choice, answer) in choices.into_iter().zip(checklist("Do that?", &lines, [true, false], &[])?) {
                *choice = answer;
            }
        }
        Ok(extras)
    }
}

fn find(
    places: &Places,
    client: Option<&'static ClientApp>,
    file: Option<&Path>,
) -> Result<(Vec<ClientConfig>, Status)> {
    let (mut files, mut status) = (Vec::new(), Status::Fine);
    let candidates = match file {
        Some(path) => vec![Ok(ClientConfig::read(places, path, client)?)],
        None => ClientConfig::all(places)?,
    };
    for candidate in candidates {
        match candidate {
            Ok(found) => {
                files.extend(client.is_none_or(|client| client.name == found.file.client.name).then_some(found))
            }
            Err(error) => status = report_skipped(&error),
        }
    }
    Ok((files, status))
}

fn guard_all(places: &Places, options: &Options, files: &[ClientConfig], has_entries: bool) -> Result<Status> {
    let extras = options.extras(places, files, has_entries)?;
    let (mut to_review, mut status) = (BTreeMap::<_, (&ClientConfig, Vec<String>)>::new(), Status::Fine);
    for found in files {
        match guard_file(places, found, &extras) {
            Ok(names) => to_review.entry(&found.shared).or_insert((found, Vec::new())).1.extend(names),
            Err(error) => status = report_skipped(&error),
        }
    }
    if to_review.is_empty() {
        out!("No file was changed.");
        return Ok(status);
    }
    if extras.keyring || options.keyring {
        status = status.max(clean_up(places, files).map_or_else(|error| report_skipped(&error), |()| Status::Fine));
    }
    if extras.documentation {
        allow_sites(places, &DOCUMENTATION.map(String::from))?;
    }
    for (found, names) in to_review.values().filter(|(_, names)| !options.no_review && !names.is_empty()) {
        // A project's config names paths from the project's own folder.
        if let Some(project) = &found.shared {
            std::env::set_current_dir(project)?;
        }
        status = status.max(review::review_imported(&found.config(places)?, names, options.answers)?);
    }
    let next = match (has_entries, options.no_review, status) {
        (true, true, _) => "A server that is not approved yet cannot be used until you run `toolweir review`.",
        (true, false, Status::Failed) => {
            "`toolweir review` takes up what is not ready, and shows a failed server's output."
        }
        _ => "`toolweir doctor` checks the set-up at any time.",
    };
    out!("\n{} {next}", good("Restart your clients for this to take effect."));
    Ok(status)
}

/// Leaves no plain token behind in the config, the backups, or the copies that clients make of their files.
fn clean_up(places: &Places, files: &[ClientConfig]) -> Result<()> {
    if !places.config.exists() {
        return Ok(());
    }
    keyring::clean_config(places)?;
    let config = places.read_config()?;
    let mut secrets = config.servers.values().flat_map(|server| server.get_ref().secrets.values());
    if secrets.any(|secret| secret.from.starts_with("keyring:")) {
        backups::encrypt_all(places)?;
    }
    files.iter().try_for_each(|found| keyring::clean_copies(places, found))
}

fn report_skipped(error: &anyhow::Error) -> Status {
    anstream::eprintln!("{} {}", bad("left as it is:"), visible_lines(&format!("{error:#}")));
    Status::Failed
}
