//! Changes that commands and answers make to the user's config.

use std::rc::Rc;

use anyhow::{Context, Result};
use serde::Serialize;
use serde_json::{Value, json};
use toml_edit::ser::ValueSerializer;
use toml_edit::{Array, ArrayOfTables, DocumentMut, Item, Table, TableLike, value};
use toolweir_policy::config::ServerConfig;
use toolweir_store::Places;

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

/// Writes the settings that `add` and `init` can give.
pub fn add_server(places: &Places, name: &str, settings: &ServerConfig) -> Result<()> {
    let ServerConfig { command, args, cwd, url, env, headers, secrets, sandbox, .. } = settings;
    let grants = json!({"read": sandbox.read, "write": sandbox.write, "net": sandbox.net});
    let fields = [
        ("command", json!(command)),
        ("args", json!(args)),
        ("cwd", json!(cwd)),
        ("url", json!(url)),
        ("env", json!(env)),
        ("headers", json!(headers)),
        ("secrets", json!(secrets)),
        ("sandbox", grants),
    ];
    let is_set = |field: &Value| ![Value::Null, json!([]), json!({})].contains(field);
    let mut entry = Table::new();
    for (key, mut field) in fields {
        field.as_object_mut().into_iter().for_each(|members| members.retain(|_, member| is_set(member)));
        if is_set(&field) {
            entry[key] = value(field.serialize(ValueSerializer::new())?);
        }
    }
    Ok(places.change_config(|config| {
        let servers = table_at(config, &["servers"])?;
        if servers.contains_key(name) {
            return Err(format!(
                "it has a server `{name}` already. Edit that one and run `toolweir review`, or choose another name"
            ));
        }
        servers.insert(name, Item::Table(entry));
        Ok(())
    })?)
}

/// How a client must start this very binary so that it finds this config.
pub fn command_line(places: &Places, args: &[&str]) -> Result<Vec<String>> {
    let program = std::env::current_exe().context("cannot find Toolweir's own path")?.display().to_string();
    Ok([program].into_iter().chain(args.iter().map(|&arg| arg.into())).chain(places.config_arguments()).collect())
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
