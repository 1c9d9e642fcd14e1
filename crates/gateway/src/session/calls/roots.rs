//! Fills in a `$roots` grant: the client's project folders, each confirmed by the user once.

use std::path::PathBuf;
use std::rc::Rc;

use toolweir_policy::Refusal;
use toolweir_policy::decide::disclosure::is_project;
use toolweir_wire::Capability;

use crate::reply::ClientRequest;
use crate::session::approver::ClientApprover;
use crate::session::exchange::Exchange;
use crate::upstream::folder_at;

const MOST_FOLDERS: usize = 16;

pub async fn confirmed(exchange: &Rc<Exchange>, server: &str) -> Result<Vec<PathBuf>, Refusal> {
    let home = exchange.engine().paths.real("~").unwrap_or_default();
    let projects = offered(exchange).await.into_iter().filter(|folder| is_project(folder, &home) && folder.is_dir());
    let mut confirmed = Vec::new();
    for folder in projects.take(MOST_FOLDERS) {
        if exchange.caller().confirm_folder(server, &folder.to_string_lossy(), &ClientApprover(exchange)).await? {
            confirmed.push(folder);
        }
    }
    Ok(confirmed)
}

/// The client's folders. A client that names none has started the gateway in its project.
async fn offered(exchange: &Rc<Exchange>) -> Vec<PathBuf> {
    let answer = match exchange.can_ask(Capability::Roots) {
        true => exchange.ask_one(ClientRequest::roots("toolweir_roots")).await.ok(),
        false => None,
    };
    let roots = answer.iter().flat_map(|answer| answer.root().get("roots").items());
    let folders = roots.filter_map(|root| folder_at(&root.get("uri").as_str()?, &exchange.engine().paths));
    let folders: Vec<_> = folders.collect();
    if folders.is_empty() { std::env::current_dir().into_iter().collect() } else { folders }
}
