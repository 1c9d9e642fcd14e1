//! Changes to the config that keep its comments and style.

use std::rc::Rc;

use serde_json::json;
use toml_edit::{Array, DocumentMut, Item, Table, TableLike, value};

use crate::error::{EditError, StoreError};
use crate::files::places::Places;

fn implicit_table() -> Item {
    let mut table = Table::new();
    table.set_implicit(true);
    Item::Table(table)
}

/// The table at `path`, made if it is missing, in the style of the table around it.
pub fn table_at<'a>(config: &'a mut DocumentMut, path: &[&str]) -> Result<&'a mut dyn TableLike, EditError> {
    let mut item = config.as_item_mut();
    for (depth, key) in path.iter().enumerate() {
        let fresh = if item.is_inline_table() { value(toml_edit::InlineTable::new()) } else { implicit_table() };
        item = item
            .as_table_like_mut()
            .ok_or_else(|| EditError::NotATable(path[..depth].join(".")))?
            .entry(key)
            .or_insert(fresh);
    }
    item.as_table_like_mut().ok_or_else(|| EditError::NotATable(path.join(".")))
}

/// Adds to a list, which starts as `unwritten` if the config does not have it yet.
pub fn extend_list(
    places: &Places,
    table: &[&str],
    key: &str,
    unwritten: &[String],
    added: &[String],
) -> Result<(), StoreError> {
    places.change_config(|config| {
        let list = table_at(config, table)?.entry(key).or_insert(value(unwritten.iter().collect::<Array>()));
        let list = list.as_array_mut().ok_or_else(|| EditError::NotAList(key.into()))?;
        let fresh: Vec<_> =
            added.iter().filter(|item| !list.iter().any(|known| known.as_str() == Some(item))).collect();
        list.extend(fresh);
        Ok(())
    })
}

/// Approves one more host for a server, and nothing else that may have changed in its settings.
pub fn grant_host(places: &Places, name: &str, host: &str) -> Result<(), StoreError> {
    let catalog = places.catalog()?;
    let server = catalog
        .servers
        .get(name)
        .ok_or_else(|| StoreError::Edit(places.config.clone(), EditError::NoServer(name.into())))?;
    // The lock is changed first. A config that asked for more than the lock approves would stop the server for review.
    places.change_lock(|lock| {
        let Some(pins) = lock.servers.get_mut(name) else { return };
        let hosts = Rc::make_mut(pins).launch.0.entry("sandbox.net".into()).or_insert(json!([]));
        if let Some(hosts) = hosts.as_array_mut().filter(|hosts| !hosts.contains(&json!(host))) {
            hosts.push(json!(host));
        }
    })?;
    extend_list(places, &["servers", name, "sandbox"], "net", server.settings.sandbox.hosts(), &[host.into()])
}
