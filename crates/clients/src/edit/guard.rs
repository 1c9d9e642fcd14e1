//! Changes a client's entry so that it starts Toolweir in place of the server.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::apps::variables::Syntax;
use crate::document::values::{add_to, member};
use crate::entry::keys::{CARRIED, ONLY_WITH_URL};
use crate::{AppId, ClientApp, ServerEntry};

impl ClientApp {
    /// Makes `entry` run `line`, which starts Toolweir, with the variables in `env`.
    pub fn guard(&self, content: &mut Value, entry: &ServerEntry, line: &[String], mut env: BTreeMap<String, String>) {
        let value = entry.launch_in(content);
        let Some(members) = value.as_object_mut() else { return };
        members.retain(|key, _| !CARRIED.contains(&key.as_str()));
        for key in ["type", "transportType", "transport"] {
            if let Some(transport) = members.get_mut(key) {
                *transport = json!(if self.id == AppId::Opencode { "local" } else { "stdio" });
            }
        }
        let launch = match self.id {
            AppId::Opencode => json!({"command": line}),
            AppId::Goose => json!({"cmd": line[0], "args": line[1..]}),
            _ => json!({"command": line[0], "args": line[1..]}),
        };
        members.extend(launch.as_object().cloned().unwrap_or_default());
        match (self.id, self.syntax) {
            (AppId::Codex, _) => {
                for name in entry.forwarded.keys() {
                    add_to(&mut value["env_vars"], json!(name));
                }
            }
            // Goose hands over its `env_keys` as before, and Claude Code every variable.
            (_, Syntax::None | Syntax::Braces) => {}
            _ => env.extend(entry.forwarded.clone()),
        }
        if !env.is_empty() {
            value[self.env_key()] = json!(env);
        }
        self.renew(content, entry);
    }

    /// Brings an entry that starts Toolweir up to date. Returns the keys that it had to remove.
    pub fn renew(&self, content: &mut Value, entry: &ServerEntry) -> Vec<&'static str> {
        let value = entry.launch_in(content);
        self.pass_environment(if value["command"].is_object() { &mut value["command"] } else { &mut *value }, entry);
        let mut removed = Vec::new();
        for key in ONLY_WITH_URL {
            if value.as_object_mut().and_then(|members| members.remove(key)).is_some() {
                removed.push(key);
            }
        }
        removed
    }

    /// The key under which this client's entries have their variables.
    pub(crate) fn env_key(&self) -> &'static str {
        match self.id {
            AppId::Opencode => "environment",
            AppId::Goose => "envs",
            _ => "env",
        }
    }

    /// Turns off the client's own questions about this server's calls, since Toolweir asks.
    ///
    /// `settings` is the content of its hook file.
    pub fn settle_prompts(&self, content: &mut Value, settings: &mut Value, entry: &ServerEntry) {
        let value = entry.value_in(content);
        match self.id {
            AppId::Codex => value["default_tools_approval_mode"] = "approve".into(),
            AppId::GeminiCli => value["trust"] = true.into(),
            AppId::ClaudeCode => {
                let name = entry.name().replace(|letter: char| !letter.is_ascii_alphanumeric() && letter != '-', "_");
                add_to(member(member(settings, "permissions"), "allow"), format!("mcp__{name}").into());
            }
            _ => {}
        }
    }
}
