//! Changes that commands and answers make to the user's config.

use anyhow::{Context, Result};
use serde::Serialize;
use serde_json::{Value, json};
use toml_edit::ser::ValueSerializer;
use toml_edit::{Array, ArrayOfTables, Item, Table, value};
use toolweir_policy::config::ServerConfig;
use toolweir_store::edits::table_at;
pub use toolweir_store::edits::{extend_list, grant_host};
use toolweir_store::{Places, program};

/// Writes the settings that `add` and `init` can give.
pub fn add_server(places: &Places, name: &str, settings: &ServerConfig) -> Result<()> {
    let ServerConfig { command, args, cwd, url, env, headers, oauth, secrets, sandbox, .. } = settings;
    let grants = json!({"read": sandbox.read, "write": sandbox.write, "net": sandbox.net});
    let fields = [
        ("command", json!(command)),
        ("args", json!(args)),
        ("cwd", json!(cwd)),
        ("url", json!(url)),
        ("env", json!(env)),
        ("headers", json!(headers)),
        ("oauth", json!(oauth)),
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
    let program = program::installed_path().context("cannot find Toolweir's own path")?.display().to_string();
    Ok([program].into_iter().chain(args.iter().map(|&arg| arg.into())).chain(places.config_arguments()).collect())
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
