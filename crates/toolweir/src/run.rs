//! `toolweir run`.

use std::rc::Rc;

use anyhow::{Result, bail};
use toolweir_gateway::{Gateway, block_on, stdio};
use toolweir_policy::catalog::{Catalog, Server};
use toolweir_store::Places;

use crate::Status;

pub fn run(places: Places, servers: &[String]) -> Result<Status> {
    let gateway = Gateway::open(places)?;
    chosen(&gateway.catalog(), servers)?;
    block_on(stdio::run(gateway, servers.to_vec()))??;
    Ok(Status::Fine)
}

/// The named servers, or all if none is named.
pub fn chosen<'a>(catalog: &'a Catalog, names: &[String]) -> Result<Vec<&'a Rc<Server>>> {
    if let Some(name) = names.iter().find(|name| !catalog.servers.contains_key(*name)) {
        let known = catalog.servers.keys().map(String::as_str).collect::<Vec<_>>().join(", ");
        bail!("the config has no server `{name}` (it has: {known}). Add it with `toolweir add`");
    }
    Ok(catalog.servers.values().filter(|server| names.is_empty() || names.contains(&server.name)).collect())
}
