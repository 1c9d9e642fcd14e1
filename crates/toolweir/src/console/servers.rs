//! What each server can touch, and what of it is held.

use std::collections::BTreeSet;

use anyhow::Result;
use serde_json::{Map, Value, json};
use toolweir_policy::config::container::Container;
use toolweir_policy::config::{Grants, ServerConfig};
use toolweir_policy::hosts;
use toolweir_policy::pins::launch::Launch;
use toolweir_policy::servers::catalog::{ReviewStatus, Server};
use toolweir_policy::servers::exfiltration_risk::{ServerRole, ToolsByEffect, risks_among};
use toolweir_sandbox::Host;
use toolweir_store::queue::{Kind, Pending};
use toolweir_store::{Agreed, Agreement, Places};

use super::Console;
use crate::review::Coverage;
use crate::terminal::count;

pub fn overview(console: &Console) -> Result<Value> {
    let (catalog, state) = (console.places.catalog()?, &console.state);
    let (agreed, pending) = (state.agreements("")?, state.pending()?);
    let host = Host::new(console.places.clone());
    let roles: Vec<_> = catalog.servers.values().map(|server| ServerRole::of(server)).collect();
    let describe = |role: &ServerRole<'_>| {
        let server = role.server;
        let ToolsByEffect { reads, writes, either } = ToolsByEffect::of(server);
        Ok(json!({
            "name": server.name, "reads": reads, "writes": writes, "either": either,
            "access": access(&host, server, &agreed),
            "held": server.status != ReviewStatus::Approved, "holds": holds(server, &pending, state.left_unapproved(&server.name)?),
            "private": role.returns.private, "untrusted": role.returns.untrusted, "exit": role.exit_reach().is_some(),
        }))
    };
    let risks = risks_among(&roles).into_iter().map(|mut risk| {
        risk.open_hosts.extend(agreed_to(&agreed, &risk.exit, Agreement::Host));
        json!({"text": risk.description(), "remedy": risk.remedy(), "open": !risk.open_rules.is_empty()})
    });
    Ok(json!({"servers": roles.iter().map(describe).collect::<Result<Vec<_>>>()?, "triples": risks.collect::<Value>()}))
}

/// Why the server, or a part of it, does not reach the model, as far as that is known without starting it.
fn holds(server: &Server, pending: &[Pending], left: u32) -> Vec<String> {
    let launch = match server.status {
        ReviewStatus::Approved => None,
        ReviewStatus::Unreviewed => return vec!["It has not been approved yet, and does not start.".into()],
        ReviewStatus::LaunchChanged => {
            Some("Its command, variables or grants have changed, and it does not start.".into())
        }
    };
    let entries = pending.iter().map(|pending| &pending.entry);
    let noticed = entries
        .filter(|entry| entry.kind == Kind::Review && entry.server == server.name)
        .map(|entry| entry.reason.clone());
    let left = (left > 0).then(|| format!("Its last review left {} unapproved.", count(left as usize, "item")));
    launch.into_iter().chain(noticed).chain(left).collect()
}

/// By server, why its program keeps it from starting. Hashing the programs takes a while, so this runs on a thread of
/// its own, and the page asks for it after it has drawn the rest.
pub async fn changed_programs(places: &Places) -> Result<Value> {
    let places = places.clone();
    let check = move || {
        let (catalog, host) = (places.catalog()?, Host::new(places));
        let approved = catalog.servers.values().filter(|server| server.status == ReviewStatus::Approved);
        let failed = approved.filter_map(|server| Some((server, host.check_program(server).err()?)));
        let changed = failed.filter(|(_, error)| error.needs_review());
        Ok(changed
            .map(|(server, error)| (server.name.clone(), json!(format!("It does not start: {error}."))))
            .collect::<Map<_, _>>()
            .into())
    };
    tokio::task::spawn_blocking(check).await?
}

/// What the server runs, reads, writes and reaches, under whatever confines it.
pub fn access(host: &Host, server: &Server, agreed: &[Agreed]) -> Value {
    let (settings, container) = (&server.settings, Container::read(&server.settings));
    let mut warnings = container.as_ref().map(|container| container.weaknesses.clone()).unwrap_or_default();
    let (confinement, [reads, writes, reaches]) = match (&settings.url, &container) {
        (Some(url), _) => ("remote", remote(url)),
        (_, Some(container)) => (if warnings.is_empty() { "container" } else { "unconfined" }, contained(container)),
        _ if settings.sandbox.danger_unconfined => {
            warnings.push("`danger_unconfined` lets it run with all your privileges.".into());
            (
                "unconfined",
                ["everything that you can", "everything that you can", "any host"].map(|text| vec![text.into()]),
            )
        }
        _ => ("sandbox", sandboxed(settings, &agreed_to(agreed, &server.name, Agreement::Root))),
    };
    let is_local = settings.command.is_some() && server.status != ReviewStatus::Unreviewed;
    let coverage = is_local.then(|| Coverage::of(host, settings, Some(&server.pins)));
    let lines = |items: Vec<String>, none: &str| if items.is_empty() { none.into() } else { items.join("\n") };
    let mut rows = vec![
        ("runs", Launch::of(settings).line()),
        ("reads", lines(reads, "none of your files")),
        ("writes", lines(writes, "none of your files")),
        ("reaches", lines(reaches, "nothing")),
    ];
    rows.extend(coverage.as_ref().map(|coverage| ("pins", coverage.to_string())));
    let is_code_unpinned = coverage.is_some_and(|coverage| coverage.is_empty());
    json!({"confinement": confinement, "warnings": warnings, "rows": rows, "isCodeUnpinned": is_code_unpinned})
}

fn remote(url: &str) -> [Vec<String>; 3] {
    let host = hosts::of_address(url).filter(|_| !url.contains("${")).unwrap_or("the host in its address".into());
    let service = || vec!["your data at its service, and no file on this machine".into()];
    [service(), service(), vec![format!("{host}, and whatever that service reaches")]]
}

fn contained(container: &Container) -> [Vec<String>; 3] {
    let more =
        || (!container.weaknesses.is_empty()).then(|| "possibly anything, since its isolation is weakened".to_owned());
    let mounted = |to_write: bool| {
        let mounts = container.mounts.iter().filter(|mount| !(to_write && mount.is_read_only));
        mounts.map(|mount| mount.source.clone()).chain(more()).collect()
    };
    [
        mounted(false),
        mounted(true),
        if container.has_network { vec!["any host".into()] } else { Vec::from_iter(more()) },
    ]
}

/// `roots` are the project folders that the user has confirmed.
fn sandboxed(settings: &ServerConfig, roots: &BTreeSet<String>) -> [Vec<String>; 3] {
    let (grants, base) =
        (&settings.sandbox, settings.cwd.as_deref().unwrap_or("the folder in which your client starts it"));
    let describe = |path: &String| match path.as_str() {
        Grants::ROOTS if roots.is_empty() => {
            "your client's project folders ($roots); you have confirmed none yet".into()
        }
        Grants::ROOTS => format!(
            "your client's project folders ($roots), among those that you have confirmed: {}",
            Vec::from_iter(roots.iter().cloned()).join(", ")
        ),
        _ if path.starts_with(['/', '~', '$']) => path.clone(),
        _ => format!("{path}, in {base}"),
    };
    let profile = settings.builtin.as_ref();
    let output = profile.and_then(|profile| profile.output_folder.as_ref());
    let written = || grants.write.iter().chain(output).map(describe);
    let git = grants.paths().next().map(|_| "your git settings without credentials, if it is granted a folder".into());
    let hosts = settings
        .hosts()
        .collect::<BTreeSet<_>>()
        .into_iter()
        .map(|host| if host == "*" { "any host".into() } else { host.clone() });
    [
        grants.read.iter().map(describe).chain(written()).chain(git).collect(),
        written().collect(),
        hosts.chain(grants.unix_sockets.then(|| "Unix sockets on this machine".into())).collect(),
    ]
}

/// The subjects of one kind of answer that holds for good.
fn agreed_to(agreed: &[Agreed], server: &str, kind: Agreement) -> BTreeSet<String> {
    let matching = agreed.iter().filter(|agreed| agreed.server == server && agreed.kind == kind.as_str());
    matching.map(|agreed| agreed.subject.clone()).collect()
}
