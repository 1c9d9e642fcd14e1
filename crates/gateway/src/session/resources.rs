//! Resources: never pinned, and routed by their URIs, which stay as the servers wrote them.

use std::collections::HashMap;
use std::rc::Rc;

use futures_util::future::join_all;
use toolweir_engine::{Inspected, Request};
use toolweir_policy::pins::lock::Feature;
use toolweir_policy::servers::catalog::{ClientView, Server};
use toolweir_policy::{Call, Method, Refusal, RefusalCode};
use toolweir_store::audit::LoggedVerdict;
use toolweir_wire::{Doc, Fault, Json, Object, bridge, code, embeds};

use super::calls::{self, Failure};
use super::exchange::Exchange;
use super::methods::document;
use super::{Session, lists};
use crate::limits;
use crate::reply::{Reply, ResourceList, fits_template, qualified_uri};

/// Which server has shown which URI.
#[derive(Default)]
pub struct Owners {
    listed: HashMap<String, String>,
    linked: HashMap<String, String>,
}

fn with_resources(view: &ClientView) -> impl Iterator<Item = &Rc<Server>> {
    view.servers.iter().filter(|server| server.pins.features.contains(&Feature::Resources))
}

pub async fn list(exchange: &Rc<Exchange>, params: Json<'_>) -> Result<Reply, Failure> {
    lists::check_no_cursor(params)?;
    let list = gather(exchange).await?;
    Ok(exchange.reply_with(|recipient| Reply::resources(recipient, list)))
}

async fn gather(exchange: &Rc<Exchange>) -> Result<ResourceList, Failure> {
    let view = exchange.session.view();
    let servers: Vec<_> = with_resources(&view).collect();
    let patience = if servers.len() > 1 { limits::SHARED_LIST } else { limits::START + limits::LIST };
    let listings = join_all(
        servers.iter().map(|server| tokio::time::timeout(patience, calls::list_resources(exchange, &server.name))),
    )
    .await;
    let mut list = ResourceList::default();
    for (server, listing) in servers.iter().zip(listings) {
        match listing {
            Ok(Ok(pages)) => list.add(&view, &servers, server, &pages),
            Ok(Err(failure)) if !view.is_aggregated => return Err(failure),
            _ => tracing::warn!("{}: its resources could not be listed in time and are left out", server.name),
        }
    }
    exchange.session.owners.borrow_mut().listed = std::mem::take(&mut list.owners);
    Ok(list)
}

pub async fn read(exchange: &Rc<Exchange>, params: Json<'_>) -> Result<Reply, Failure> {
    let (server, arguments) = locate(exchange, params.get("uri")).await?;
    let call = Call { method: Method::ReadResource, name: "", arguments: arguments.root() };
    calls::call(exchange, Request::new(&server, call)).await
}

/// The one server that a URI belongs to, and the `params` for it. A URI can carry data, so it is never sent on a guess.
pub async fn locate(exchange: &Rc<Exchange>, uri: Json<'_>) -> Result<(String, Doc), Failure> {
    let uri = uri.as_str().ok_or_else(|| Fault::invalid_params("`uri` must be a string"))?;
    let mut found = exchange.session.owner_of(&uri);
    if embeds::is_page_address(found.as_ref().map_or(&uri, |(_, own_uri)| own_uri)) {
        let (refusal, server) =
            (Refusal::new(RefusalCode::AppPage, embeds::PAGE_WITHHELD), found.unwrap_or_default().0);
        let call = Call { method: Method::ReadResource, name: "", arguments: Json::ABSENT };
        exchange.caller().log_failure(Request::new(&server, call), LoggedVerdict::Deny, &refusal);
        return Err(refusal.into());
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
            .find_map(|server| Some((server.name.clone(), uri.strip_prefix(&qualified_uri(&server.name, ""))?)))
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
    pub fn note_links(&self, server: &str, result: &Inspected<'_>) {
        if !self.view.borrow().is_aggregated {
            return;
        }
        let mut owners = self.owners.borrow_mut();
        let uris = bridge::blocks(result.json()).flat_map(|block| [block.get("uri"), block.get("resource").get("uri")]);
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
