//! Makes an entry start its server directly again, with the settings that the server has today.

use std::collections::BTreeMap;

use serde_json::Value;
use toolweir_policy::config::ServerConfig;

use crate::apps::variables::untranslate;
use crate::document::patch;
use crate::document::values::member;
use crate::entry::mcp_remote;
use crate::entry::oauth::{CLIENT_ID, CLIENT_SECRET};
use crate::{AppId, ClientApp, ClientFile, ServerEntry};

impl ClientFile {
    /// Takes back in `current` what led from `before` to `after`, and keeps what the user has changed since.
    pub fn take_back(&self, current: &mut Value, before: &Value, after: &Value) {
        let (earlier, later) = (self.entries(before, None), self.entries(after, None));
        let (mut written, mut replaced) = (after.clone(), Vec::new());
        for entry in self.entries(current, None) {
            let was_guarded = |entries: &[ServerEntry]| {
                entries.iter().find(|was| was.keys == entry.keys).map(ServerEntry::is_guarded)
            };
            if !entry.is_guarded() {
                replaced.push((entry.value_in(current).clone(), entry));
            } else if (was_guarded(&earlier), was_guarded(&later)) == (Some(false), Some(true)) {
                // The user may have edited Toolweir's command line. Resetting it first lets the undo remove all of it.
                let ours = entry.launch_in(&mut written);
                for key in ["command", "cmd", "args"].into_iter().filter(|key| !ours[key].is_null()) {
                    entry.launch_in(current)[key] = ours[key].clone();
                }
            }
        }
        patch::take_back(current, before, after);
        // An entry that the user has already made direct again has the token and the version that they want.
        for (value, entry) in replaced {
            *entry.value_in(current) = value;
        }
    }
}

impl ClientApp {
    /// Changes `entry` wherever it differs from `wanted`. Returns `None` if the client has no notation for a change.
    pub fn update(&self, content: &mut Value, entry: &ServerEntry, wanted: &ServerConfig) -> Option<()> {
        let relay = entry.relay.as_ref().filter(|_| wanted.url.is_some());
        let redirected = relay.map(|relay| mcp_remote::redirected(relay, &entry.settings, wanted));
        let (was, wanted) = (entry.relay.as_ref().unwrap_or(&entry.settings), redirected.as_ref().unwrap_or(wanted));
        let value = entry.launch_in(content);
        let spell = |text: &String| {
            let own = entry.spellings.get(text).cloned();
            own.or_else(|| untranslate(self.syntax, text, &entry.forwarded)).map(Value::String)
        };
        if (&was.command, &was.args) != (&wanted.command, &wanted.args) {
            let line: Vec<_> = wanted.command.iter().chain(&wanted.args).map(spell).collect::<Option<_>>()?;
            let (program, args) = line.split_first()?;
            match slot(value, &["command", "cmd"]) {
                Value::Array(words) => *words = line,
                Value::Object(nested) => {
                    nested.extend([("path".into(), program.clone()), ("args".into(), args.into())])
                }
                command => (*command, value["args"]) = (program.clone(), args.into()),
            }
        }
        let value = if value["command"].is_object() { &mut value["command"] } else { value };
        let header_key = if self.id == AppId::Codex { "http_headers" } else { "headers" };
        for (key, was, wanted) in [(self.env_key(), &was.env, &wanted.env), (header_key, &was.headers, &wanted.headers)]
        {
            for (name, text) in changes(was, wanted) {
                match text {
                    Some(text) => *member(member(value, key), name) = spell(text)?,
                    None => _ = value.get_mut(key)?.as_object_mut()?.remove(name),
                }
            }
        }
        let changed = |was: &Option<String>, wanted: &Option<String>| wanted.clone().filter(|_| was != wanted);
        if let Some(url) = changed(&was.url, &wanted.url) {
            *slot(value, &["httpUrl", "serverUrl", "url", "uri"]) = spell(&url)?;
        }
        if let Some(cwd) = changed(&was.cwd, &wanted.cwd) {
            value["cwd"] = spell(&cwd)?;
        }
        let (was, wanted) = (&was.oauth, &wanted.oauth);
        for (names, was, wanted) in
            [(CLIENT_ID, &was.client_id, &wanted.client_id), (CLIENT_SECRET, &was.client_secret, &wanted.client_secret)]
        {
            if let Some(text) = changed(was, wanted).filter(|_| was.is_some()) {
                *slot(&mut value["oauth"], &names) = spell(&text)?;
            }
        }
        Some(())
    }
}

/// Finds the member under whichever of `names` the entry uses.
fn slot<'a>(value: &'a mut Value, names: &[&str]) -> &'a mut Value {
    let name = names.iter().find(|name| !value[name].is_null()).unwrap_or(&names[0]);
    member(value, name)
}

/// Lists each name whose value differs, with the wanted value.
fn changes<'a>(
    was: &'a BTreeMap<String, String>,
    wanted: &'a BTreeMap<String, String>,
) -> impl Iterator<Item = (&'a String, Option<&'a String>)> {
    let differs = |name: &&String| match (was.get(*name), wanted.get(*name)) {
        (Some(was), Some(wanted)) => !crate::entry::is_same_value(was, wanted),
        _ => true,
    };
    was.keys().chain(wanted.keys()).filter(differs).map(|name| (name, wanted.get(name)))
}
