//! Joins the servers' lists of resources into one. URIs stay as the servers wrote them, unless two collide.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use toolweir_engine::Inspected;
use toolweir_policy::servers::catalog::{ClientView, Server};
use toolweir_wire::{Digest, Doc, Object, array, embeds, quote};

use super::{Recipient, Reply};

const SCHEME: &str = "toolweir://";

#[derive(Default)]
pub struct ResourceList {
    /// Each as JSON text.
    resources: Vec<String>,
    /// The name of the server that each unchanged URI belongs to.
    pub owners: HashMap<String, String>,
}

impl ResourceList {
    /// Adds the `pages` of `server`, which is one of the `servers` of `view` that have resources.
    pub fn add(&mut self, view: &ClientView, servers: &[&Rc<Server>], server: &Server, pages: &[Inspected<'_>]) {
        let mut seen = HashSet::new();
        for resource in pages.iter().flat_map(|page| page.json().items()).filter(|item| !embeds::is_page(*item)) {
            let without_embeds = embeds::remove_from(resource);
            let resource = without_embeds.as_ref().map_or(resource, Doc::root);
            let Some(uri) = resource.get("uri").as_str().filter(|uri| seen.insert(uri.to_string())) else { continue };
            // A list is never reviewed, so it cannot claim what another server's pinned template covers.
            let is_anothers = (view.is_aggregated && uri.starts_with(SCHEME))
                || (!fits_template(server, &uri) && servers.iter().any(|other| fits_template(other, &uri)));
            let is_taken = is_anothers
                || *self.owners.entry(uri.to_string()).or_insert_with(|| server.name.clone()) != server.name;
            let renamed = is_taken.then(|| (resource.get("uri"), quote(&qualified_uri(&server.name, &uri))));
            self.resources.push(resource.with_edits(renamed.as_slice()).into_owned());
        }
    }
}

impl Reply {
    pub fn resources(recipient: &Recipient<'_>, list: ResourceList) -> Self {
        Self::own(recipient, Object::new().raw("resources", array(list.resources)))
    }
}

/// The URI under which a resource is offered when its own belongs to another server.
pub fn qualified_uri(server: &str, uri: &str) -> String {
    format!("{SCHEME}{}/{uri}", Digest::of(&[server.as_bytes()]).short(8))
}

pub fn fits_template(server: &Server, uri: &str) -> bool {
    let mut prefixes = server.pins.templates.keys().filter_map(|template| template.split('{').next());
    prefixes.any(|prefix| !prefix.is_empty() && uri.starts_with(prefix))
}
