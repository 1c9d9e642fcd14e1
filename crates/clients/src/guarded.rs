//! What a client's entry says once Toolweir stands in front of its server.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::keys::{CARRIED, ONLY_WITH_URL};
use crate::patch::{add_to, member};
use crate::variables::Syntax;
use crate::{Client, Entry};

impl Client {
    /// Points `entry` at `line`. `env` is for Toolweir itself.
    pub fn guard(&self, content: &mut Value, entry: &Entry, line: &[String], mut env: BTreeMap<String, String>) {
        let value = entry.launch_in(content);
        let Some(members) = value.as_object_mut() else { return };
        members.retain(|key, _| !CARRIED.contains(&key.as_str()));
        for key in ["type", "transportType", "transport"] {
            members
                .get_mut(key)
                .into_iter()
                .for_each(|kind| *kind = json!(if self.name == "opencode" { "local" } else { "stdio" }));
        }
        let launch = match self.name {
            "opencode" => json!({"command": line}),
            "goose" => json!({"cmd": line[0], "args": line[1..]}),
            _ => json!({"command": line[0], "args": line[1..]}),
        };
        members.extend(launch.as_object().cloned().unwrap_or_default());
        match (self.name, self.syntax) {
            ("codex", _) => entry.forwarded.keys().for_each(|name| add_to(&mut value["env_vars"], json!(name))),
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
    pub fn renew(&self, content: &mut Value, entry: &Entry) -> Vec<&'static str> {
        let value = entry.launch_in(content);
        self.hand_over(if value["command"].is_object() { &mut value["command"] } else { &mut *value }, entry);
        let mut remove = |key: &&str| value.as_object_mut().and_then(|members| members.remove(*key)).is_some();
        ONLY_WITH_URL.into_iter().filter(|key| remove(key)).collect()
    }

    pub(crate) fn env_key(&self) -> &'static str {
        match self.name {
            "opencode" => "environment",
            "goose" => "envs",
            _ => "env",
        }
    }

    /// Has the client leave the asking to Toolweir. `settings` is the content of its hook file.
    pub fn settle_prompts(&self, content: &mut Value, settings: &mut Value, entry: &Entry) {
        let value = entry.value_in(content);
        match self.name {
            "codex" => value["default_tools_approval_mode"] = "approve".into(),
            "gemini-cli" => value["trust"] = true.into(),
            "claude-code" => {
                let name = entry.name().replace(|letter: char| !letter.is_ascii_alphanumeric() && letter != '-', "_");
                add_to(member(member(settings, "permissions"), "allow"), format!("mcp__{name}").into());
            }
            _ => {}
        }
    }
}
