//! `toolweir doctor`: what protects this machine, what does not, and the remedy for each gap.

use anyhow::Result;
use toolweir_admin::review::{Decider, Reviewer};
use toolweir_admin::status::{Coverage, Overview, describe_protection, exposed_secrets, why_launch_is_held};
use toolweir_admin::text::count;
use toolweir_inspect::hidden::{visible, visible_lines};
use toolweir_packages as packages;
use toolweir_paths::granted_paths;
use toolweir_policy::config::{Grants, OnFinding, ServerConfig};
use toolweir_policy::servers::catalog::{Catalog, ReviewStatus, Server};
use toolweir_policy::servers::exfiltration_risk::ServerRole;
use toolweir_sandbox::{Isolation, LocalMachine};
use toolweir_store::{Places, StoreError};

use super::init::client_config::{ClientConfig, read_and_parse};
use super::init::{keyring, outdated};
use crate::terminal::{bad, bold, good, out, warn};
use crate::{Status, state};

/// Prints each check's outcome, and counts the problems.
#[derive(Default)]
struct Report {
    problems: usize,
}

impl Report {
    fn fine(&self, text: &str) -> Result<()> {
        Self::print(good("ok  "), text)
    }

    /// A limit to know of. It does not fail the check.
    fn note(&self, text: &str) -> Result<()> {
        Self::print(warn("note"), text)
    }

    fn problem(&mut self, text: &str) -> Result<()> {
        self.problems += 1;
        Self::print(bad("FIX "), text)
    }

    /// The indent keeps a later line, which may be foreign text, from passing for a check's outcome.
    fn print(mark: String, text: &str) -> Result<()> {
        out!("  {mark}  {}", visible_lines(text).replace('\n', "\n        "));
        Ok(())
    }
}

pub async fn run(places: &Places) -> Result<Status> {
    let (mut report, machine) = (Report::default(), LocalMachine::new(places.clone()));
    out!("{}\n  config {}\n  state  {}", bold("This machine"), places.config.display(), places.state.display());
    let catalog = match places.catalog() {
        Err(StoreError::NoConfig(_)) => None,
        catalog => Some(catalog?),
    };
    let overview = match &catalog {
        Some(catalog) => read_overview(&mut report, places, catalog).await?,
        None => {
            report.note("There is no config yet. `toolweir init` or `toolweir add` writes one.")?;
            Overview::default()
        }
    };
    check_sandbox(&mut report, &machine).await?;
    let reviewer = Reviewer::new(places, Decider::Nobody);
    for server in catalog.iter().flat_map(|catalog| catalog.servers.values()) {
        out!("\n{}", bold(visible(&server.name)));
        let failure = reviewer.recall_failure(server).await;
        check_approval(&mut report, &overview, server, failure.as_deref())?;
        check_confinement(&mut report, &machine, &overview, server).await?;
    }
    check_clients(&mut report, places)?;
    if let Some(catalog) = &catalog {
        check_config(&mut report, &overview, catalog)?;
    }
    match report.problems {
        0 => out!("\n{}", good("Nothing to fix.")),
        problems => out!("\n{} Each is marked FIX above.", bad(format!("{} to fix.", count(problems, "thing")))),
    }
    Ok(Status::failed_if(report.problems > 0))
}

/// The other checks go on without the state, since this command is how a user finds a damaged one.
async fn read_overview(report: &mut Report, places: &Places, catalog: &Catalog) -> Result<Overview> {
    match state::open_admin(places).overview(catalog).await {
        Ok(overview) => Ok(overview),
        Err(error) => {
            report.problem(&format!("Calls are refused while the state cannot be read: {error}."))?;
            Ok(Overview::default())
        }
    }
}

async fn check_sandbox(report: &mut Report, machine: &LocalMachine) -> Result<()> {
    let outcomes = machine.test_backends().await;
    let has_sandbox = outcomes.iter().any(|(_, outcome)| outcome.is_ok());
    for (mode, outcome) in outcomes {
        match outcome.map_err(|error| format!("Sandbox: {mode} does not work here: {error}\n{}", mode.remedy())) {
            Ok(()) => report.fine(&format!("Sandbox: {mode} passed its self-test"))?,
            Err(failure) if has_sandbox => report.note(&failure)?,
            Err(failure) => report.problem(&failure)?,
        }
    }
    let weaknesses = machine.backend().await.into_iter().flat_map(|backend| backend.guarantees().weaknesses());
    for weakness in weaknesses {
        report.note(&format!("This mode has a weakness: {weakness}"))?;
    }
    Ok(())
}

/// `failure` is why the server did not start when that was last tried.
fn check_approval(report: &mut Report, overview: &Overview, server: &Server, failure: Option<&str>) -> Result<()> {
    if let Some(cause) = failure {
        report.problem(&format!(
            "Its last start failed. {cause}\n`toolweir review` tries it again, and offers a remedy if it finds one."
        ))?;
    }
    if server.settings.danger_unpinned {
        report.problem(
            "`danger_unpinned` lets the model see its changes without your review. Remove that once the server is \
             finished.",
        )?;
    } else if let Some(why) = why_launch_is_held(server) {
        if failure.is_none() {
            report.problem(&format!("{why} Run `toolweir review`."))?;
        }
    } else {
        report.fine(&format!("{} approved", count(server.pins.tools.len(), "tool")))?;
    }
    for part in overview.held_parts(server) {
        report.note(&format!("{part} Run `toolweir review`."))?;
    }
    if keyring::has_tokens(&server.settings) {
        report
            .note("Its token is in the config as plain text. `toolweir init --keyring` moves it into the keyring.")?;
    }
    Ok(())
}

async fn check_confinement(
    report: &mut Report,
    machine: &LocalMachine,
    overview: &Overview,
    server: &Server,
) -> Result<()> {
    let settings = &server.settings;
    if settings.command.is_none() {
        return report.note("It runs on another machine, so Toolweir cannot limit what it does with what it is sent.");
    }
    let (isolation, access) = (machine.isolation(settings).await.ok(), overview.access(server));
    match isolation {
        Some(sandbox @ Isolation::Sandbox(_)) => {
            let rows =
                access.rows().map(|(verb, objects)| format!("{verb:<8} {}", objects.replace('\n', "\n         ")));
            report.fine(&format!("{}\n{}", describe_protection(sandbox), rows.join("\n")))?;
            check_grants(report, machine, settings).await?;
        }
        Some(Isolation::Container) => report.note(&describe_protection(Isolation::Container))?,
        Some(Isolation::Unconfined) => {}
        None => report.problem("It cannot start, since no sandbox works on this machine. See above for why.")?,
    }
    for warning in &access.warnings {
        report
            .problem(&format!("{warning} Remove that, and give the server only the paths and hosts that it needs."))?;
    }
    let coverage = Coverage::of(machine, settings, Some(&server.pins));
    match packages::request(settings).and_then(|_| Ok(machine.check_program(server)?)) {
        Err(error) if server.status == ReviewStatus::Approved => {
            report.problem(&format!("It cannot start: {error}."))?
        }
        _ if server.status == ReviewStatus::Unreviewed => {}
        _ if coverage.is_empty() => report.note(&coverage.to_string())?,
        _ => report.fine(&coverage.to_string())?,
    }
    check_secrets(report, settings, isolation)
}

async fn check_grants(report: &mut Report, machine: &LocalMachine, settings: &ServerConfig) -> Result<()> {
    let read_only =
        ServerConfig { sandbox: Grants { write: Vec::new(), ..settings.sandbox.clone() }, ..settings.clone() };
    let readable = granted_paths(&read_only, &[]).unwrap_or_default();
    for path in granted_paths(settings, &[]).iter().flatten().filter(|path| !path.exists()) {
        let (key, meaning) = if readable.contains(path) {
            ("read", "Create it, or correct its")
        } else {
            ("write", "The server may create it. If that is not meant, correct its")
        };
        report.note(&format!("{} does not exist. {meaning} `sandbox.{key}` in the config.", path.display()))?;
    }
    if let Err(error) = machine.check_grants(settings).await {
        report.problem(format!("It cannot start: {error}.\n{}", error.details()).trim_end())?;
    }
    Ok(())
}

fn check_secrets(report: &Report, settings: &ServerConfig, isolation: Option<Isolation>) -> Result<()> {
    for line in exposed_secrets(settings, isolation) {
        report.note(&line)?;
    }
    let is_sandboxed = matches!(isolation, Some(Isolation::Sandbox(_)));
    for (name, secret) in settings.secrets.iter().filter(|(_, secret)| is_sandboxed && !secret.hosts.is_empty()) {
        let hosts = secret.hosts.join(", ");
        report.fine(&format!("It never sees {name}. Toolweir adds the real value only to its requests to {hosts}."))?;
    }
    Ok(())
}

fn check_clients(report: &mut Report, places: &Places) -> Result<()> {
    for found in ClientConfig::all(places)? {
        match found {
            Ok(found) if found.entries.is_empty() => {}
            Ok(found) => check_client(report, places, &found)?,
            Err(error) => report.problem(&format!("{error:#}. Its servers may bypass Toolweir."))?,
        }
    }
    Ok(())
}

fn check_client(report: &mut Report, places: &Places, found: &ClientConfig) -> Result<()> {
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
                Some(why) => {
                    report.note(&format!("{name} goes through Toolweir, but a setting in it may not work: {why}."))?
                }
                None => report.fine(&format!("{name} goes through Toolweir"))?,
            },
            (false, true, _) => report.note(&format!("{name} is off, and would bypass Toolweir. {remedy}"))?,
            (false, false, _) => report.problem(&format!("{name} bypasses Toolweir. {remedy}"))?,
        }
    }
    for line in outdated::describe(places, found) {
        report.problem(&format!("{line} Run `toolweir init`."))?;
    }
    let hook_file = found.file.hook_file(&places.home);
    if !hook_file
        .is_some_and(|file| read_and_parse(&file).is_ok_and(|(_, settings)| client.hook_command(&settings).is_some()))
    {
        report.note(
            "Toolweir does not see what this client's own tools read and fetch, since it has no hook here. \
                 docs/clients.md says which clients can have one.",
        )?;
    } else if let Some(unseen) = client.unseen_by_hooks() {
        report.note(unseen)?;
    }
    Ok(())
}

fn check_config(report: &mut Report, overview: &Overview, catalog: &Catalog) -> Result<()> {
    let roles: Vec<_> = catalog.servers.values().map(|server| ServerRole::of(server)).collect();
    let risks = overview.exfiltration_risks(&roles);
    if !risks.is_empty() {
        out!("\n{}", bold("How a hijacked model could leak private data"));
    }
    for risk in risks {
        report.note(&format!("{}\n{}", risk.description(), risk.remedy()))?;
    }
    let mut problems: Vec<_> =
        catalog.dangling().into_iter().map(|problem| format!("{problem}. Correct it or remove it.")).collect();
    if catalog.config.detection.results == OnFinding::DangerOff {
        let problem = "`detection.results` is `danger-off`, so your rules let calls through even after a result that \
                       looks like an attack. Remove that line.";
        problems.push(problem.into());
    }
    if !problems.is_empty() {
        out!("\n{}", bold("The config"));
    }
    problems.iter().try_for_each(|problem| report.problem(problem))
}
