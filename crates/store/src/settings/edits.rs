//! Changes to the config that keep its comments and style.

use std::rc::Rc;

use serde_json::json;
use toml_edit::{Array, DocumentMut, Item, Table, TableLike, value};
use toolweir_policy::access::PathOffer;
use toolweir_policy::servers::catalog::Server;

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
    grant_hosts(places, name, &[host.into()])
}

/// The same for several hosts.
pub fn grant_hosts(places: &Places, name: &str, hosts: &[String]) -> Result<(), StoreError> {
    if hosts.is_empty() {
        return Ok(());
    }
    let server = approve(places, name, &[("net", hosts)])?;
    extend_list(places, &["servers", name, "sandbox"], "net", server.settings.sandbox.hosts(), hosts)
}

/// The same for those of the `offers` that belong in the config.
pub fn grant_paths(places: &Places, name: &str, offers: &[PathOffer]) -> Result<(), StoreError> {
    let [read, write] = [false, true].map(|is_write| -> Vec<String> {
        let offers = offers.iter().filter(|offer| offer.is_write == is_write);
        offers.filter_map(PathOffer::config_entry).map(Into::into).collect()
    });
    if read.is_empty() && write.is_empty() {
        return Ok(());
    }
    let server = approve(places, name, &[("read", &read), ("write", &write)])?;
    let granted = &server.settings.sandbox;
    // A profile fills paths in only while the config has none, so both lists are spelled out.
    for (key, unwritten, added) in [("write", &granted.write, &write), ("read", &granted.read, &read)] {
        if !unwritten.is_empty() || !added.is_empty() {
            extend_list(places, &["servers", name, "sandbox"], key, unwritten, added)?;
        }
    }
    Ok(())
}

/// Adds to the lock's lists of a server's grants, and returns the server as it was.
///
/// This comes before the config is changed. One that asked for more than the lock approves would stop the server for review.
fn approve(places: &Places, name: &str, lists: &[(&str, &[String])]) -> Result<Rc<Server>, StoreError> {
    let missing = || StoreError::Edit(places.config.clone(), EditError::NoServer(name.into()));
    let server = places.catalog()?.servers.get(name).cloned().ok_or_else(missing)?;
    places.change_lock(|lock| {
        let Some(pins) = lock.servers.get_mut(name) else { return };
        for (key, entry) in lists.iter().flat_map(|(key, added)| added.iter().map(move |entry| (key, json!(entry)))) {
            let approved = Rc::make_mut(pins).launch.0.entry(format!("sandbox.{key}")).or_insert(json!([]));
            if let Some(approved) = approved.as_array_mut().filter(|approved| !approved.contains(&entry)) {
                approved.push(entry);
            }
        }
    })?;
    Ok(server)
}
