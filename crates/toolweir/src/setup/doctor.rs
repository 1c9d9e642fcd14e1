//! `toolweir doctor`: what protects this machine, what does not, and the remedy for each gap.

use anyhow::Result;
use toolweir_gateway::block_on;
use toolweir_inspect::hidden::{visible, visible_lines};
use toolweir_inspect::secrets::is_secret_name;
use toolweir_packages as packages;
use toolweir_policy::config::container::Container;
use toolweir_policy::config::credentials;
use toolweir_policy::config::{Grants, OnFinding, ServerConfig};
use toolweir_policy::servers::catalog::{ReviewStatus, Server};
use toolweir_policy::servers::exfiltration_risk::exfiltration_risks;
use toolweir_sandbox::{Host, Mode, Protection, granted_paths};
use toolweir_store::{Places, StoreError};

use crate::Status;
use crate::setup::init::found::{Found, parsed};
use crate::setup::init::{keyring, outdated};
use crate::terminal::{bad, bold, count, good, out, warn};

#[derive(Default)]
pub struct Report {
    problems: usize,
}

impl Report {
    pub fn fine(&self, text: &str) -> Result<()> {
        out!("  {}  {}", good("ok  "), visible(text));
        Ok(())
    }

    /// A limit to know of. It does not fail the check.
    pub fn note(&self, text: &str) -> Result<()> {
        out!("  {}  {}", warn("note"), visible_lines(text).replace('\n', "\n        "));
        Ok(())
    }

    pub fn problem(&mut self, text: &str) -> Result<()> {
        self.problems += 1;
        out!("  {}  {}", bad("FIX "), visible_lines(text).replace('\n', "\n        "));
        Ok(())
    }
}

pub fn run(places: &Places) -> Result<Status> {
    let (mut report, host) = (Report::default(), Host::new(places.clone()));
    out!("{}\n  config {}\n  state  {}", bold("This machine"), places.config.display(), places.state.display());
    let catalog = match places.catalog() {
        Err(StoreError::NoConfig(_)) => {
            report.note("There is no config there yet. `toolweir init` and `add` write one.").map(|()| None)?
        }
        catalog => Some(catalog?),
    };
    block_on(async {
        check_machine(&mut report, &host).await?;
        for server in catalog.iter().flat_map(|catalog| catalog.servers.values()) {
            out!("\n{}", bold(visible(&server.name)));
            check_server(&mut report, &host, server).await?;
        }
        anyhow::Ok(())
    })??;
    check_clients(&mut report, places)?;
    if catalog.as_ref().is_some_and(|catalog| catalog.config.detection.results == OnFinding::DangerOff) {
        report.problem("`detection.results` is `danger-off`, so no injection suspends a rule. Remove that line.")?;
    }
    let risks = catalog.as_ref().map(exfiltration_risks).unwrap_or_default();
    if !risks.is_empty() {
        out!("\n{}", bold("Private data, untrusted content and a way out"));
    }
    risks.iter().try_for_each(|risk| report.note(&format!("{}\n{}", risk.description(), risk.remedy())))?;
    out!();
    catalog
        .iter()
        .flat_map(|catalog| catalog.dangling())
        .try_for_each(|problem| report.problem(&format!("{problem}. Correct it or remove it.")))?;
    out!(
        "{}",
        if report.problems == 0 {
            good("Nothing to fix.")
        } else {
            bad(format!("{} to fix.", count(report.problems, "thing")))
        }
    );
    Ok(Status::failed_if(report.problems > 0))
}

fn check_clients(report: &mut Report, places: &Places) -> Result<()> {
    for found in Found::all(places)? {
        let found = match found {
            Ok(found) if found.entries.is_empty() => continue,
            Ok(found) => found,
            Err(error) => {
                report.problem(&format!("{error:#}. Its servers may be unguarded."))?;
                continue;
            }
        };
        let client = found.file.client;
        out!("\n{}  {}", bold(client.name), visible(&found.file.path.to_string_lossy()));
        for entry in &found.entries {
            let name = entry.name();
            let remedy = entry
                .obstacle
                .as_ref()
                .map_or("Run `toolweir init`.".into(), |why| format!("`toolweir init` leaves it alone: {why}."));
            match (entry.is_guarded(), entry.is_off, found.missing_program(entry)) {
                (_, _, Some(problem)) => report.problem(&problem)?,
                (true, ..) => match &entry.obstacle {
                    Some(why) => report
                        .note(&format!("{name} goes through Toolweir, but a setting in it may not work: {why}."))?,
                    None => report.fine(&format!("{name} goes through Toolweir"))?,
                },
                (false, true, _) => report.note(&format!("{name} is off, and would bypass Toolweir. {remedy}"))?,
                (false, false, _) => report.problem(&format!("{name} bypasses Toolweir. {remedy}"))?,
            }
        }
        for line in outdated::describe(places, &found) {
            report.problem(&format!("{line} Run `toolweir init`."))?;
        }
        let hook_file = found.file.hook_file(&places.home);
        if !hook_file
            .is_some_and(|file| parsed(&file).is_ok_and(|(_, settings)| client.hook_command(&settings).is_some()))
        {
            report.note(
                "What its built-in tools read and fetch is not seen. docs/clients.md says which clients have hooks.",
            )?;
        } else if let Some(unseen) = client.unseen_by_hooks() {
            report.note(unseen)?;
        }
    }
    Ok(())
}

async fn check_machine(report: &mut Report, host: &Host) -> Result<()> {
    let outcomes = host.test_modes().await;
    let has_sandbox = outcomes.iter().any(|(_, outcome)| outcome.is_ok());
    for (mode, outcome) in outcomes {
        match outcome {
            Ok(()) => report.fine(&format!("{mode} passed its self-test"))?,
            Err(error) if has_sandbox => {
                report.note(&format!("{mode} does not work here: {error}\n{}", mode.remedy()))?
            }
            Err(error) => report.problem(&format!("{mode} does not work here: {error}\n{}", mode.remedy()))?,
        }
    }
    match host.mode().await {
        Ok(Mode::Landlock) => report.note("In this mode a server can see whether any file exists, and the names in a hidden folder inside its grants."),
        Ok(Mode::Seatbelt) => report.note("In this mode only programs that honour proxy variables reach their hosts, and memory and processes are not limited."),
        _ => Ok(()),
    }
}

async fn check_server(report: &mut Report, host: &Host, server: &Server) -> Result<()> {
    let (settings, grants) = (&server.settings, &server.settings.sandbox);
    match server.status {
        _ if settings.danger_unpinned => report.problem(
            "`danger_unpinned` lets its changes reach the model unreviewed. Remove it once the server is finished.",
        )?,
        ReviewStatus::Approved => report.fine(&format!("{} pinned", count(server.pins.tools.len(), "tool")))?,
        _ => report.problem("It is held until its settings are reviewed. Run `toolweir review`.")?,
    }
    if keyring::has_tokens(settings) {
        report.note(
            "Its token stands in the config as plain text. `toolweir init --keyring` moves it into the keyring.",
        )?;
    }
    if settings.command.is_none() {
        return report.note("It runs elsewhere. What it does with what it is sent is beyond any sandbox.");
    }
    let protection = host.protection(settings).await.ok();
    let list = |items: &[String]| if items.is_empty() { "nothing".into() } else { items.join(", ") };
    match protection {
        Some(Protection::Sandbox(mode)) => {
            let hosts: Vec<_> =
                settings.hosts().cloned().collect::<std::collections::BTreeSet<_>>().into_iter().collect();
            let files = match (&grants.read[..], &grants.write[..]) {
                (read, []) => format!("reads {}; writes nothing", list(read)),
                ([], write) => format!("reads and writes {}", list(write)),
                (read, write) => format!("reads {}; reads and writes {}", list(read), list(write)),
            };
            report.fine(&format!("{mode}: {files}; reaches {}", list(&hosts)))?;
            let readable = ServerConfig { sandbox: Grants { write: Vec::new(), ..grants.clone() }, ..settings.clone() };
            let readable = granted_paths(&readable, &[]).unwrap_or_default();
            for grant in granted_paths(settings, &[]).iter().flatten().filter(|grant| !grant.exists()) {
                let meaning = if readable.contains(grant) {
                    "and so gives nothing. Make it, or"
                } else {
                    "and the server may make it. If that is not meant,"
                };
                report.note(&format!("Its grant {} does not exist, {meaning} correct it.", grant.display()))?;
            }
            if let Err(error) = host.check_grants(settings).await {
                report.problem(&format!("It cannot start: {error}."))?;
            }
        }
        Some(Protection::Container) => report.note(&describe(Protection::Container))?,
        Some(Protection::Unconfined) => {
            report.problem(&format!("{} Replace it with grants.", describe(Protection::Unconfined)))?
        }
        None => report.problem("It cannot start, since no sandbox works here.")?,
    }
    Container::read(settings)
        .iter()
        .flat_map(|container| &container.weaknesses)
        .try_for_each(|weakness| report.problem(&format!("{weakness} Remove it.")))?;
    let coverage = crate::review::Coverage::of(host, settings, Some(&server.pins));
    match packages::request(settings).and(host.check_program(server)) {
        Err(error) if server.status == ReviewStatus::Approved => {
            report.problem(&format!("It cannot start: {error}."))?
        }
        _ if coverage.is_empty() => report.note("Its code is not pinned.")?,
        _ => report.fine(&coverage.to_string())?,
    }
    secret_handling(settings, protection).try_for_each(|line| report.note(&line))?;
    let injected = settings
        .secrets
        .iter()
        .filter(|(_, secret)| !secret.hosts.is_empty() && matches!(protection, Some(Protection::Sandbox(_))));
    injected.into_iter().try_for_each(|(name, secret)| {
        report.fine(&format!(
            "it holds a placeholder for {name}, which is put in only toward {}",
            secret.hosts.join(", ")
        ))
    })
}

pub fn describe(protection: Protection) -> String {
    match protection {
        Protection::Sandbox(mode) => mode.to_string(),
        Protection::Container => {
            "It is isolated by its container, not by Toolweir, so its grants and its image are not checked.".into()
        }
        Protection::Unconfined => "`danger_unconfined` lets it run with all your privileges.".into(),
    }
}

/// A line for each secret whose real value the server gets.
pub fn secret_handling(settings: &ServerConfig, protection: Option<Protection>) -> impl Iterator<Item = String> {
    let can_inject = matches!(protection, Some(Protection::Sandbox(_)));
    let given = settings
        .secrets
        .iter()
        .filter(move |(_, secret)| protection.is_some() && (!can_inject || secret.hosts.is_empty()))
        .map(|(name, _)| name);
    let plain = settings.env.keys().filter(|name| is_secret_name(name) && !settings.secrets.contains_key(*name));
    let flags = (0..settings.args.len()).map(|position| credentials::name_of(&settings.args, position).0);
    let flags = flags.zip(credentials::in_arguments(&settings.args)).filter(|(_, tokens)| !tokens.is_empty());
    let in_arguments = flags.map(|(flag, _)| flag).any(|flag| !can_inject || settings.token_hosts(flag).is_empty())
        || settings.args.iter().any(|argument| argument.contains("://") && argument.contains('@'));
    given
        .chain(plain)
        .map(String::as_str)
        .chain(in_arguments.then_some("the password or token in its arguments"))
        .map(|name| format!("It gets the real value of {name}; no other server does."))
}
