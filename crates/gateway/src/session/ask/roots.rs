//! Fills in a `$roots` grant: the client's project folders, each confirmed by the user once.

use std::path::PathBuf;
use std::rc::Rc;

use tokio::time::Instant;
use toolweir_policy::{Paths, Refusal, RefusalCode};
use toolweir_store::audit::AuditEvent as Event;
use toolweir_store::audit::LoggedVerdict;
use toolweir_store::grants::GrantKind as Agreement;
use toolweir_store::queue::{EntryKind as Kind, QueueEntry as Entry};
use toolweir_wire::{Capability, Object};

use crate::session::ask;
use crate::session::exchange::{Ask, Exchange};
use crate::session::server_requests;

const MOST: usize = 16;

pub async fn confirmed(exchange: &Rc<Exchange>, server: &str) -> Result<Vec<PathBuf>, Refusal> {
    let (engine, principal) = (&exchange.session.client.engine, exchange.session.client.principal());
    let home = engine.paths.real("~").unwrap_or_default();
    let mut folders = offered(exchange).await;
    // A client that was started in the home directory has no project.
    folders.retain(|folder| !home.starts_with(folder) && folder.is_dir());
    let mut confirmed = Vec::new();
    for folder in folders.into_iter().take(MOST) {
        let name = folder.to_string_lossy();
        let reason = format!(
            "The server is granted the client's project folders, and {name} is new to it. Credentials there, and files that can run code outside the sandbox, stay protected."
        );
        let entry = Entry {
            principal: principal.clone(),
            arguments: Object::new().string("folder", &name).finish(),
            ..Entry::about(Kind::Root, server, &name, &reason)
        };
        let event = Event {
            server: server.into(),
            tool: name.clone(),
            verdict: LoggedVerdict::Ask,
            reason: "root".into(),
            ..Event::by(principal)
        };
        let is_agreed = || engine.with_state(|state| state.has_agreed(principal, Agreement::Root, server, &name));
        if !is_agreed()? {
            match ask::obtain(exchange, entry.digest(), &entry, None, event, &mut Instant::now()).await {
                Err(refusal) if refusal.code != RefusalCode::Declined => return Err(refusal),
                _ if is_agreed()? => {}
                _ => continue,
            }
        }
        confirmed.push(folder);
    }
    Ok(confirmed)
}

/// A client that names no roots has started the gateway in its project.
async fn offered(exchange: &Rc<Exchange>) -> Vec<PathBuf> {
    let ask = Ask { key: "toolweir_roots".into(), method: "roots/list", params: "{}".into() };
    let answers =
        if exchange.can_ask(Capability::Roots) { server_requests::put(exchange, &[ask]).await } else { Vec::new() };
    let uris = answers
        .iter()
        .flatten()
        .flat_map(|answer| answer.root().get("roots").items())
        .filter_map(|root| root.get("uri").as_str());
    let folders: Vec<_> = uris.filter_map(|uri| folder_at(&uri, &exchange.session.client.engine.paths)).collect();
    if folders.is_empty() { std::env::current_dir().into_iter().collect() } else { folders }
}

pub fn folder_at(uri: &str, paths: &Paths) -> Option<PathBuf> {
    paths.real(url::Url::parse(uri).ok()?.to_file_path().ok()?.to_str()?)
}
