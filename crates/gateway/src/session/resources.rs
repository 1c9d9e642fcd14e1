//! Resources: never pinned, and routed by their URIs, which stay as the servers wrote them.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use futures_util::future::join_all;
use toolweir_policy::pins::lock::Feature;
use toolweir_policy::servers::catalog::{ClientView, Server};
use toolweir_policy::{Call, Method, Refusal, RefusalCode};
use toolweir_wire::{Doc, Fault, Json, Object, array, bridge, code, embeds, quote};

use super::methods::document;
use super::{Session, lists};
use crate::limits;
use crate::session::calls::authorize;
use crate::session::calls::{self, Failure};
use crate::session::exchange::Exchange;

const SCHEME: &str = "toolweir://";

/// Which server has shown which URI.
#[derive(Default)]
pub struct Owners {
    listed: HashMap<String, String>,
    linked: HashMap<String, String>,
}

/// The URI under which a resource is offered when an earlier server has one of the same URI.
fn qualified(server: &str, uri: &str) -> String {
    format!("{SCHEME}{}/{uri}", toolweir_wire::Digest::of(&[server.as_bytes()]).short(8))
}

fn fits_template(server: &Server, uri: &str) -> bool {
    let mut prefixes = server.pins.templates.keys().filter_map(|template| template.split('{').next());
    prefixes.any(|prefix| !prefix.is_empty() && uri.starts_with(prefix))
}

fn with_resources(view: &ClientView) -> impl Iterator<Item = &Rc<Server>> {
    view.servers.iter().filter(|server| server.pins.features.contains(&Feature::Resources))
}

pub async fn list(exchange: &Rc<Exchange>, params: Json<'_>) -> Result<String, Fault> {
    lists::check_no_cursor(params)?;
    let resources = gather(exchange).await.map_err(|failure| failure.fault())?;
    Ok(exchange.own_result(Object::new().raw("resources", array(resources))))
}

async fn gather(exchange: &Rc<Exchange>) -> Result<Vec<String>, Failure> {
    let view = exchange.session.view();
    let servers: Vec<_> = with_resources(&view).collect();
    let patience = if servers.len() > 1 { limits::SHARED_LIST } else { limits::START + limits::LIST };
    let listings = join_all(
        servers.iter().map(|server| tokio::time::timeout(patience, calls::list_resources(exchange, &server.name))),
    )
    .await;
    let (mut resources, mut listed) = (Vec::new(), HashMap::new());
    for (server, listing) in servers.iter().zip(listings) {
        let pages: Vec<Doc> = match listing {
            Ok(Ok(pages)) => pages,
            Ok(Err(failure)) if !view.is_aggregated => return Err(failure),
            _ => {
                tracing::warn!("{}: its resources could not be listed in time and are left out", server.name);
                continue;
            }
        };
        let mut seen = HashSet::new();
        for resource in pages.iter().flat_map(|page| page.root().items()).filter(|item| !embeds::is_page(*item)) {
            let without_embeds = embeds::removed(resource);
            let resource = without_embeds.as_ref().map_or(resource, Doc::root);
            let Some(uri) = resource.get("uri").as_str().filter(|uri| seen.insert(uri.to_string())) else { continue };
            // A list is never reviewed, so it cannot claim what another server's pinned template covers.
            let is_anothers = (view.is_aggregated && uri.starts_with(SCHEME))
                || (!fits_template(server, &uri) && servers.iter().any(|other| fits_template(other, &uri)));
            let is_taken =
                is_anothers || *listed.entry(uri.to_string()).or_insert_with(|| server.name.clone()) != server.name;
            let renamed = is_taken.then(|| (resource.get("uri"), quote(&qualified(&server.name, &uri))));
            resources.push(resource.with_edits(renamed.as_slice()).into_owned());
        }
    }
    exchange.session.owners.borrow_mut().listed = listed;
    Ok(resources)
}

pub async fn read(exchange: &Rc<Exchange>, params: Json<'_>) -> Result<String, Fault> {
    let (server, arguments) = locate(exchange, params.get("uri")).await?;
    let call = Call { method: Method::ReadResource, name: "", arguments: arguments.root() };
    calls::call(exchange, &server, call).await.map_err(|failure| failure.fault())
}

/// The one server that a URI belongs to, and the `params` for it. A URI can carry data, so it is never sent on a guess.
pub async fn locate(exchange: &Rc<Exchange>, uri: Json<'_>) -> Result<(String, Doc), Fault> {
    let uri = uri.as_str().ok_or_else(|| Fault::invalid_params("`uri` must be a string"))?;
    let mut found = exchange.session.owner_of(&uri);
    if embeds::is_page_address(found.as_ref().map_or(&uri, |(_, own_uri)| own_uri)) {
        let (refusal, server) =
            (Refusal::new(RefusalCode::AppPage, embeds::PAGE_WITHHELD), found.unwrap_or_default().0);
        let call = Call { method: Method::ReadResource, name: "", arguments: Json::ABSENT };
        authorize::record_refusal(exchange, &server, call, &refusal);
        return Err(Failure::from(refusal).fault());
    }
    if found.is_none() {
        let _ = gather(exchange).await;
        found = exchange.session.owner_of(&uri);
    }
    let missing =
        if exchange.peer().revision.is_modern() { code::INVALID_PARAMS } else { code::LEGACY_MISSING_RESOURCE };
    let data = || Object::new().string("uri", &uri).finish();
    let (server, uri) = found
        .ok_or_else(|| Fault::new(missing, "Resource not found: no one server offers this URI").with_data(data()))?;
    Ok((server, document(Object::new().string("uri", uri))))
}

impl Session {
    fn owner_of<'a>(&self, uri: &'a str) -> Option<(String, &'a str)> {
        let (view, owners) = (self.view(), self.owners.borrow());
        if let Some(found) = with_resources(&view)
            .find_map(|server| Some((server.name.clone(), uri.strip_prefix(&qualified(&server.name, ""))?)))
        {
            return Some(found);
        }
        let owner = only(with_resources(&view))
            .or_else(|| owners.listed.get(uri))
            .or_else(|| only(with_resources(&view).filter(|server| fits_template(server, uri))))
            .or_else(|| owners.linked.get(uri));
        Some((owner?.clone(), uri))
    }

    /// Notes the resources that a result links to, since they may be in no list.
    pub fn note_links(&self, server: &str, result: Json<'_>) {
        let mut owners = self.owners.borrow_mut();
        let uris = bridge::blocks(result).flat_map(|block| [block.get("uri"), block.get("resource").get("uri")]);
        for uri in uris.filter_map(Json::as_str).filter(|uri| uri.len() < 2048) {
            if owners.linked.len() >= limits::LIST_ITEMS {
                owners.linked.clear();
            }
            owners.linked.entry(uri.into()).or_insert_with(|| server.into());
        }
    }
}

fn only<'a>(mut servers: impl Iterator<Item = &'a Rc<Server>>) -> Option<&'a String> {
    servers.next().filter(|_| servers.next().is_none()).map(|server| &server.name)
}
