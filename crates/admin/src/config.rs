//! Finds servers in the user's config, and adds servers and rules to it.

use std::rc::Rc;

use serde::Serialize;
use serde_json::{Value, json};
use toml_edit::ser::ValueSerializer;
use toml_edit::{Array, ArrayOfTables, Item, Table, value};
use toolweir_policy::config::ServerConfig;
use toolweir_policy::servers::catalog::{Catalog, Server};
use toolweir_store::EditError;
use toolweir_store::Places;
use toolweir_store::audit::AuditEvent;
use toolweir_store::audit::LoggedVerdict;
use toolweir_store::edits::table_at;

use crate::{Admin, AdminError};

/// The server of this name.
pub fn find_server<'a>(catalog: &'a Catalog, name: &str) -> Result<&'a Rc<Server>, AdminError> {
    let missing = || AdminError::NoServer { name: name.into(), known: catalog.servers.keys().cloned().collect() };
    catalog.servers.get(name).ok_or_else(missing)
}

/// The named servers in the config's order, or all servers if none is named.
pub fn select_servers<'a>(catalog: &'a Catalog, names: &[String]) -> Result<Vec<&'a Rc<Server>>, AdminError> {
    for name in names {
        find_server(catalog, name)?;
    }
    Ok(catalog.servers.values().filter(|server| names.is_empty() || names.contains(&server.name)).collect())
}

/// Adds a server with the settings that `add` and `init` can give. It does not start until it has been reviewed.
pub fn add_server(places: &Places, name: &str, settings: &ServerConfig) -> Result<(), AdminError> {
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
    Ok(places.change_config(|config| {
        let mut entry = Table::new();
        for (key, mut field) in fields {
            if let Some(members) = field.as_object_mut() {
                members.retain(|_, member| is_set(member));
            }
            if is_set(&field) {
                entry[key] = value(field.serialize(ValueSerializer::new())?);
            }
        }
        let servers = table_at(config, &["servers"])?;
        if servers.contains_key(name) {
            return Err(EditError::ServerExists(name.into()));
        }
        servers.insert(name, Item::Table(entry));
        Ok(())
    })?)
}

/// An `allow` rule for one tool.
pub(crate) struct AllowRule<'a> {
    pub server: &'a str,
    pub tool: &'a str,
    pub when: &'a str,
    pub despite: &'a [&'a str],
}

impl Admin {
    /// Appends the rules to the config, all or none, and logs each.
    pub(crate) fn add_rules(&self, added: &[AllowRule<'_>]) -> Result<(), AdminError> {
        self.places.change_config(|config| {
            for rule in added.iter().map(AllowRule::to_table) {
                match config.entry("rules").or_insert(Item::ArrayOfTables(ArrayOfTables::new())) {
                    Item::ArrayOfTables(rules) => rules.push(rule),
                    other => other
                        .as_array_mut()
                        .ok_or_else(|| EditError::NotAList("rules".into()))?
                        .push(rule.into_inline_table()),
                }
            }
            Ok(())
        })?;
        let log = self.open_log();
        for rule in added {
            // The condition is left out, since it may quote a call's arguments, and the log holds none.
            let event = AuditEvent {
                server: rule.server.into(),
                tool: rule.tool.into(),
                verdict: LoggedVerdict::Notice,
                reason: "rule-added".into(),
                detail: "An `allow` rule for this tool was added to the config.".into(),
                ..AuditEvent::default()
            };
            log.append(&event)?;
        }
        Ok(())
    }
}

impl AllowRule<'_> {
    fn to_table(&self) -> Table {
        let mut rule = Table::new();
        rule["tool"] = value(format!("{}/{}", self.server, self.tool));
        rule["when"] = value(self.when);
        rule["then"] = value("allow");
        if !self.despite.is_empty() {
            rule["despite"] = value(self.despite.iter().copied().collect::<Array>());
        }
        rule
    }
}
