//! What is answered from the lock: the gateway's introduction and the pinned lists.

use std::borrow::Cow;

use toolweir_policy::pins::lock::{Feature, ListKind};
use toolweir_policy::schema::well_formed;
use toolweir_policy::servers::catalog::{ClientView, ReviewStatus};
use toolweir_wire::{Doc, Object, Revision, array, bridge, embeds, quote};

use super::{Recipient, Reply};
use crate::IDENTITY;

impl Reply {
    /// The answer to `initialize` and to `server/discover`.
    pub fn introduction(recipient: &Recipient<'_>) -> Self {
        let (view, revision) = (recipient.view, recipient.peer.revision);
        let object =
            Object::new().raw("capabilities", capabilities(view, revision)).raw("instructions", instructions(view));
        let object = if revision.is_modern() {
            object.raw("supportedVersions", Revision::supported())
        } else {
            object.string("protocolVersion", revision.as_str()).raw("serverInfo", identity(view))
        };
        Self::own(recipient, object)
    }

    /// The approved tools, prompts or templates.
    pub fn pinned_list(recipient: &Recipient<'_>, kind: ListKind) -> Self {
        let Recipient { view, peer, .. } = recipient;
        let offered = view.listed(kind).filter(|(_, pin)| pin.needs.is_none_or(|needs| peer.capabilities.has(needs)));
        let definitions = offered.filter_map(|(name, pin)| {
            // Indexed just for this, since an index of every pin would double their memory.
            let pinned = Doc::parse(pin.definition.text()).ok()?;
            if embeds::is_page(pinned.root()) || embeds::is_for_pages_only(pinned.root()) {
                return None;
            }
            let shown = embeds::remove_from(pinned.root()).unwrap_or(pinned);
            let shown = well_formed(kind, shown.root()).unwrap_or(shown);
            Some(match kind {
                ListKind::Templates => shown.root().raw().into(),
                _ => bridge::reshape_definition(shown.root(), &name, peer.revision).into_owned(),
            })
        });
        Self::own(recipient, Object::new().raw(kind.key(), array(definitions)))
    }
}

/// The name and version that a client is given: those of its one server as they were pinned, or else the gateway's.
pub(super) fn identity(view: &ClientView) -> Cow<'_, str> {
    let only = view.servers.first().filter(|_| !view.is_aggregated);
    let Some(pinned) = only.and_then(|server| server.pins.identity.as_ref()) else { return IDENTITY.into() };
    embeds::remove_from(pinned.json()).map_or(pinned.text().into(), |without| without.root().raw().to_owned().into())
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
