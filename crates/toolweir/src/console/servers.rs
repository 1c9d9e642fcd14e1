//! The servers' cards: what each can touch, and what of it waits for a review.

use anyhow::Result;
use serde_json::{Map, Value, json};
use toolweir_admin::Admin;
use toolweir_admin::status::{Coverage, ServerAccess, why_launch_is_held, why_program_is_held};
use toolweir_policy::pins::launch::Launch;
use toolweir_policy::servers::catalog::{ReviewStatus, Server};
use toolweir_policy::servers::exfiltration_risk::{ServerRole, ToolsByEffect};
use toolweir_sandbox::LocalMachine;
use toolweir_store::Places;

pub async fn overview(admin: &Admin) -> Result<Value> {
    let (catalog, machine) = (admin.places.catalog()?, LocalMachine::new(admin.places.clone()));
    let overview = admin.overview(&catalog).await?;
    let roles: Vec<_> = catalog.servers.values().map(|server| ServerRole::of(server)).collect();
    let cards = roles.iter().map(|role| {
        let server = role.server;
        let ToolsByEffect { reads, writes, either } = ToolsByEffect::of(server);
        let held = why_launch_is_held(server).map(String::from);
        json!({
            "name": server.name,
            "reads": reads,
            "writes": writes,
            "either": either,
            "access": describe_access(&machine, server, &overview.access(server)),
            "held": held.is_some(),
            "holds": Vec::from_iter(held.into_iter().chain(overview.held_parts(server))),
            "private": role.returns.private,
            "untrusted": role.returns.untrusted,
            "exit": role.exit_reach().is_some(),
        })
    });
    let risks = overview.exfiltration_risks(&roles).into_iter();
    let risks = risks
        .map(|risk| json!({"text": risk.description(), "remedy": risk.remedy(), "open": !risk.open_rules.is_empty()}));
    Ok(json!({"servers": cards.collect::<Value>(), "risks": risks.collect::<Value>()}))
}

/// By server, why its program keeps it from starting. Hashing takes a while, so the page asks for this last.
pub fn changed_programs(places: &Places) -> Result<Value> {
    let (catalog, machine) = (places.catalog()?, LocalMachine::new(places.clone()));
    let changed = catalog
        .servers
        .iter()
        .filter_map(|(name, server)| Some((name.clone(), why_program_is_held(&machine, server)?.into())));
    Ok(changed.collect::<Map<_, _>>().into())
}

/// What the server runs, reads, writes and reaches, and which of its code is checked.
pub fn describe_access(machine: &LocalMachine, server: &Server, access: &ServerAccess) -> Value {
    let has_pins = server.settings.command.is_some() && server.status != ReviewStatus::Unreviewed;
    let coverage = has_pins.then(|| Coverage::of(machine, &server.settings, Some(&server.pins)));
    let mut rows = vec![("runs", Launch::of(&server.settings).line())];
    rows.extend(access.rows());
    rows.extend(coverage.as_ref().map(|coverage| ("code", coverage.to_string())));
    json!({
        "confinement": access.confinement,
        "warnings": access.warnings,
        "rows": rows,
        "uncheckedCode": coverage.filter(Coverage::is_empty).map(|coverage| coverage.to_string()),
    })
}
