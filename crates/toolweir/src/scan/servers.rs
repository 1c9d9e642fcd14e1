//! Gathers the definitions and findings of each server in Toolweir's config, or in a client's.

use std::path::Path;

use anyhow::Result;
use futures_util::{StreamExt, stream};
use toolweir_admin::review::servers_at_once;
use toolweir_admin::scan::{findings_in_settings, list_server};
use toolweir_clients::ServerEntry;
use toolweir_inspect::finding::{Finding, Rule};
use toolweir_policy::config::Config;
use toolweir_policy::pins::lock::{ListKind, Lock};
use toolweir_policy::pins::offer::Offer;
use toolweir_policy::servers::catalog::{Catalog, ReviewStatus, Server};
use toolweir_policy::servers::exfiltration_risk::exfiltration_risks;
use toolweir_sandbox::LocalMachine;
use toolweir_store::Places;

use super::{ScanSubject, endpoint};
use crate::terminal::ProgressBar;

pub async fn configured(places: &Places, starts: bool) -> Result<Vec<ScanSubject>> {
    Ok(of_catalog(&LocalMachine::new(places.clone()), &places.config, &places.catalog()?, starts).await)
}

pub async fn of_client(
    places: &Places,
    file: &Path,
    entries: &[ServerEntry],
    starts: bool,
) -> Result<Vec<ScanSubject>> {
    let mut config = Config::default();
    for entry in entries.iter().filter(|entry| !entry.is_guarded()) {
        let name =
            if entry.keys.len() > 2 { format!("{} ({})", entry.name(), entry.keys[1]) } else { entry.name().into() };
        config.insert(name, entry.settings.clone());
    }
    Ok(of_catalog(
        &LocalMachine::new(places.clone()),
        file,
        &Catalog::new(config, &Lock::default(), &places.home),
        starts,
    )
    .await)
}

async fn of_catalog(machine: &LocalMachine, file: &Path, catalog: &Catalog, starts: bool) -> Vec<ScanSubject> {
    let progress = ProgressBar::new(catalog.servers.len());
    let examine = async |server: &Server| {
        let mut subject = ScanSubject {
            file: file.into(),
            server: server.name.clone(),
            definitions: Vec::new(),
            findings: findings_in_settings(server),
        };
        let offer = if starts { list_server(machine, server).await } else { Ok(Offer::as_pinned(&server.pins)) };
        match offer {
            Ok(offer) => take_offer(&mut subject, &offer),
            Err(why) => {
                take_offer(&mut subject, &Offer::as_pinned(&server.pins));
                subject.findings.push(Finding::new(Rule::NotExamined, &why.to_string()));
            }
        }
        if starts && server.status == ReviewStatus::Approved {
            subject.findings.extend(endpoint::probe(&server.settings).await);
        }
        progress.advance(&server.name);
        subject
    };
    let mut subjects: Vec<_> = stream::iter(catalog.servers.values())
        .map(|server| examine(server))
        .buffered(servers_at_once())
        .collect()
        .await;
    for risk in exfiltration_risks(catalog) {
        if let Some(exit) = subjects.iter_mut().find(|subject| subject.server == risk.exit) {
            exit.findings.push(Finding::new(Rule::DangerousTriple, &risk.description()));
        }
    }
    subjects
}

fn take_offer(subject: &mut ScanSubject, offer: &Offer) {
    let own = [("identity", &offer.identity), ("instructions", &offer.instructions)];
    subject.definitions.extend(own.into_iter().filter_map(|(name, text)| Some((None, name.into(), text.clone()?))));
    for kind in ListKind::ALL {
        match offer.list(kind) {
            Ok(listing) => subject
                .definitions
                .extend(listing.0.iter().map(|(name, offered)| (Some(kind), name.clone(), offered.definition.clone()))),
            Err(why) => subject.findings.push(Finding::new(Rule::NotExamined, &why.0).at(kind.key())),
        }
    }
}
