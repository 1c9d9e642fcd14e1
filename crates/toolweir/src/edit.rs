//! Changes that an answer makes to the user's config.

use std::rc::Rc;

use anyhow::{Context, Result};
use serde_json::json;
use toml_edit::{Array, ArrayOfTables, DocumentMut, Item, Table, TableLike, value};
use toolweir_store::Places;

pub fn implicit_table() -> Item {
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
pub fn extend_list(places: &Places, table: &[&str], key: &str, unwritten: &[String], added: &[String]) -> Result<()> {
    Ok(places.change_config(|config| {
        let list = table_at(config, table)?.entry(key).or_insert(value(unwritten.iter().collect::<Array>()));
        let list = list.as_array_mut().ok_or(format!("`{key}` is not a list"))?;
        let fresh: Vec<_> =
            added.iter().filter(|item| !list.iter().any(|known| known.as_str() == Some(item))).collect();
        list.extend(fresh);
        Ok(())
    })?)
}

/// Approves one more host for a server, and nothing else that may have changed in its settings.
pub fn grant_host(places: &Places, name: &str, host: &str) -> Result<()> {
    let catalog = places.catalog()?;
    let server = catalog
        .servers
        .get(name)
        .with_context(|| format!("the config {} has no server `{name}`", places.config.display()))?;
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

/// Appends an `allow` rule.
pub fn add_rule(places: &Places, tool: &str, when: Option<&str>, despite: &[String]) -> Result<()> {
    let mut rule = Table::new();
    rule["tool"] = value(tool);
    rule.extend(when.map(|when| ("when", value(when))));
    rule["then"] = value("allow");
    rule.extend((!despite.is_empty()).then(|| ("despite", value(despite.iter().collect::<Array>()))));
    Ok(places.change_config(|config| {
        match config.entry("rules").or_insert(Item::ArrayOfTables(ArrayOfTables::new())) {
            Item::ArrayOfTables(rules) => rules.push(rule),
            other => other.as_array_mut().ok_or("`rules` is not a list")?.push(rule.into_inline_table()),
        }
        Ok(())
    })?)
}
