//! Changes to the config that keep its comments and style.

use std::rc::Rc;

use serde_json::json;
use toml_edit::{Array, DocumentMut, Item, Table, TableLike, value};

use crate::error::StoreError;
use crate::files::places::Places;

fn implicit_table() -> Item {
    let mut table = Table::new();
    table.set_implicit(true);
    Item::Table(table)
}

/// The table at `path`, made if it is missing, in the style of the table around it.
pub fn table_at<'a>(config: &'a mut DocumentMut, path: &[&str]) -> Result<&'a mut dyn TableLike, String> {
    let mut item = config.as_item_mut();
    for key in path {
        let fresh = if item.is_inline_table() { value(toml_edit::InlineTable::new()) } else { implicit_table() };
        item = item.as_table_like_mut().ok_or(format!("`{key}` is not in a table"))?.entry(key).or_insert(fresh);
    }
    item.as_table_like_mut().ok_or(format!("`{}` is not a table", path.join(".")))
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
        let list = list.as_array_mut().ok_or(format!("`{key}` is not a list"))?;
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
        .ok_or_else(|| StoreError::Edit(places.config.clone(), format!("it has no server `{name}`")))?;
    // The lock first: in between, it only allows more than the config asks for.
    places.change_lock(|lock| {
        let hosts = lock
            .servers
            .get_mut(name)
            .map(|pins| Rc::make_mut(pins).launch.0.entry("sandbox.net".into()).or_insert(json!([])));
        hosts
            .and_then(|hosts| hosts.as_array_mut())
            .filter(|hosts| !hosts.contains(&json!(host)))
            .into_iter()
            .for_each(|hosts| hosts.push(json!(host)));
    })?;
    extend_list(places, &["servers", name, "sandbox"], "net", server.settings.sandbox.hosts(), &[host.into()])
}
