//! What is answered from the lock: the gateway's introduction and the pinned lists.

use std::borrow::Cow;
use std::rc::Rc;

use toolweir_policy::pins::lock::{Feature, ListKind};
use toolweir_policy::servers::catalog::{ClientView, ReviewStatus};
use toolweir_wire::{Doc, Fault, Json, Object, Revision, array, bridge, embeds, quote};

use crate::IDENTITY;
use crate::session::calls::authorize;
use crate::session::exchange::Exchange;
use crate::session::server_requests;

impl Exchange {
    /// Completes a result that the gateway wrote itself.
    pub fn own_result(&self, object: Object) -> String {
        let method = self.request.as_ref().map(|request| request.method()).unwrap_or_default();
        bridge::complete(object, Object::new(), &method, self.peer().revision, &identity(&self.session.view()))
    }

    pub fn identity(&self) -> String {
        identity(&self.session.view()).into()
    }
}

fn identity(view: &ClientView) -> Cow<'_, str> {
    let only = view.servers.first().filter(|_| !view.is_aggregated);
    let Some(pinned) = only.and_then(|server| server.pins.identity.as_ref()) else { return IDENTITY.into() };
    embeds::removed(pinned.json()).map_or(pinned.text().into(), |without| without.root().raw().to_owned().into())
}

/// The answer to `initialize` and to `server/discover`.
pub fn introduction(exchange: &Exchange) -> String {
    let (view, revision) = (exchange.session.view(), exchange.peer().revision);
    for server in view.servers.iter().filter(|server| server.status != ReviewStatus::Approved) {
        authorize::report_standing(&exchange.session.client.engine, server);
    }
    let object =
        Object::new().raw("capabilities", capabilities(&view, revision)).raw("instructions", instructions(&view));
    exchange.own_result(if revision.is_modern() {
        object.raw("supportedVersions", Revision::supported())
    } else {
        object.string("protocolVersion", revision.as_str()).raw("serverInfo", identity(&view))
    })
}

fn capabilities(view: &ClientView, revision: Revision) -> String {
    // Capabilities are fixed at the handshake, so leave room for what a later review or edit may bring.
    let is_open =
        view.servers.iter().any(|server| server.status == ReviewStatus::Unreviewed || server.settings.danger_unpinned);
    let has = |feature| is_open || view.servers.iter().any(|server| server.pins.features.contains(&feature));
    let declare = |feature, json| if has(feature) { json } else { "" };
    let resources =
        Object::new().raw("listChanged", "true").raw("subscribe", declare(Feature::Subscribe, "true")).finish();
    Object::new()
        .raw("tools", r#"{"listChanged":true}"#)
        .raw("prompts", declare(Feature::Prompts, r#"{"listChanged":true}"#))
        .raw("resources", declare(Feature::Resources, &resources))
        .raw("logging", declare(Feature::Logging, "{}"))
        .raw("completions", if revision >= Revision::V2025_03_26 { declare(Feature::Completions, "{}") } else { "" })
        .finish()
}

/// JSON text, or empty.
fn instructions(view: &ClientView) -> String {
    let parts = view.servers.iter().filter_map(|server| {
        if server.status == ReviewStatus::Unreviewed {
            return Some(format!(
                "The server `{}` offers nothing until the user has reviewed it in Toolweir.",
                server.name
            ));
        }
        let text = server.pins.instructions.as_ref()?.json().as_str()?;
        Some(if view.is_aggregated {
            format!("About the tools of the server `{}`:\n\n{text}", server.name)
        } else {
            text.into()
        })
    });
    let parts: Vec<_> = parts.collect();
    if parts.is_empty() { String::new() } else { quote(&parts.join("\n\n")) }
}

pub async fn pinned(exchange: &Rc<Exchange>, kind: ListKind, params: Json<'_>) -> Result<String, Fault> {
    check_no_cursor(params)?;
    exchange.session.client.upstreams().iter().for_each(|upstream| upstream.recheck());
    refresh(exchange).await;
    let (view, peer) = (exchange.session.view(), exchange.peer());
    let offered = view.listed(kind).filter(|(_, pin)| pin.needs.is_none_or(|needs| peer.capabilities.has(needs)));
    let definitions = offered.filter_map(|(name, pin)| {
        // Indexed just for this, since an index of every pin would double their memory.
        let pinned = Doc::parse(pin.definition.text()).ok()?;
        if embeds::is_page(pinned.root()) || embeds::is_for_pages_only(pinned.root()) {
            return None;
        }
        let shown = embeds::removed(pinned.root()).unwrap_or(pinned);
        Some(match kind {
            ListKind::Templates => shown.root().raw().into(),
            _ => bridge::definition(shown.root(), &name, peer.revision).into_owned(),
        })
    });
    Ok(exchange.own_result(Object::new().raw(kind.key(), array(definitions))))
}

/// Every list goes out whole, so no cursor can be one of ours.
pub fn check_no_cursor(params: Json<'_>) -> Result<(), Fault> {
    if params.get("cursor").escaped().is_some_and(|cursor| !cursor.is_empty()) {
        Err(Fault::invalid_params("Unknown cursor"))
    } else {
        Ok(())
    }
}

/// Takes in a new lock, and what each `danger_unpinned` server offers now.
pub async fn refresh(exchange: &Rc<Exchange>) {
    let client = &exchange.session.client;
    // With a broken config the last good lists stand; the calls are what gets refused.
    let is_sound = client.engine.reload().is_ok();
    client.follow_catalog();
    for server in &exchange.session.view().servers {
        if is_sound && server.settings.danger_unpinned && server.status == ReviewStatus::Approved {
            let upstream = client.upstream(server);
            let _ = server_requests::while_serving(exchange, &upstream, upstream.ready(exchange.peer())).await;
        }
    }
}
