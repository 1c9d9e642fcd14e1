//! What a client's files say once Toolweir stands in front of its servers.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::variables::Syntax;
use crate::{Client, Entry};

/// These now stand in Toolweir's config. Every other key, such as a timeout or a switch, stays with the client.
const MOVED: [&str; 17] = [
    "command",
    "cmd",
    "args",
    "env",
    "envs",
    "environment",
    "cwd",
    "url",
    "httpUrl",
    "serverUrl",
    "uri",
    "headers",
    "http_headers",
    "env_http_headers",
    "bearer_token_env_var",
    "oauth",
    "auth",
];

impl Client {
    /// Points `entry` at `line`. `env` is for Toolweir itself.
    pub fn guard(&self, content: &mut Value, entry: &Entry, line: &[String], mut env: BTreeMap<String, String>) {
        let value = entry.keys.iter().fold(content, |value, key| &mut value[key]);
        let value = if value["transport"].is_object() { &mut value["transport"] } else { value };
        let Some(members) = value.as_object_mut() else { return };
        members.retain(|key, _| !MOVED.contains(&key.as_str()));
        for key in ["type", "transportType"] {
            members
                .get_mut(key)
                .into_iter()
                .for_each(|kind| *kind = json!(if self.name == "opencode" { "local" } else { "stdio" }));
        }
        let (launch, env_key) = match self.name {
            "opencode" => (json!({"command": line}), "environment"),
            "goose" => (json!({"cmd": line[0], "args": line[1..]}), "envs"),
            _ => (json!({"command": line[0], "args": line[1..]}), "env"),
        };
        members.extend(launch.as_object().cloned().unwrap_or_default());
        match (self.name, self.syntax) {
            ("codex", _) => entry.forwarded.keys().for_each(|name| add_to(&mut value["env_vars"], json!(name))),
            // Goose hands over its `env_keys` as before, and Claude Code every variable.
            (_, Syntax::None | Syntax::Braces) => {}
            _ => env.extend(entry.forwarded.clone()),
        }
        if !env.is_empty() {
            value[env_key] = json!(env);
        }
    }

    /// The user's file for its hooks and permissions, if Toolweir knows how to use them.
    pub fn hook_file(&self, home: &Path) -> Option<PathBuf> {
        let files = [
            ("claude-code", ".claude/settings.json"),
            ("codex", ".codex/hooks.json"),
            ("gemini-cli", ".gemini/settings.json"),
        ];
        files.into_iter().find(|(name, _)| *name == self.name).map(|(_, file)| home.join(file))
    }

    pub fn has_hooks(&self, content: &Value) -> bool {
        content["hooks"].to_string().contains(&format!("hook {}", self.name))
    }

    pub fn add_hooks(&self, content: &mut Value, command: &str) {
        let (events, matcher) = match self.name {
            "gemini-cli" => (
                ["BeforeTool", "AfterTool", "BeforeAgent"],
                "run_shell_command|read_.*|.*search.*|write_file|replace|web_fetch",
            ),
            _ => (
                ["PreToolUse", "PostToolUse", "UserPromptSubmit"],
                "Bash|Read|Grep|Write|Edit|MultiEdit|NotebookEdit|WebFetch|WebSearch|apply_patch",
            ),
        };
        for (position, event) in events.into_iter().enumerate() {
            let mut group = json!({"hooks": [{"type": "command", "command": command}]});
            if position < 2 {
                group["matcher"] = format!("^({matcher})$").into();
            }
            add_to(member(member(content, "hooks"), event), group);
        }
    }

    /// Has the client leave the asking to Toolweir. `settings` is the content of its hook file.
    pub fn settle_prompts(&self, content: &mut Value, settings: &mut Value, entry: &Entry) {
        let value = entry.keys.iter().fold(content, |value, key| &mut value[key]);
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

/// Whatever stands where the client wants an object is something that it could not read either.
fn member<'a>(value: &'a mut Value, key: &str) -> &'a mut Value {
    if !value.is_object() {
        *value = json!({});
    }
    &mut value[key]
}

fn add_to(list: &mut Value, item: Value) {
    match list.as_array_mut() {
        Some(items) => items.extend((!items.contains(&item)).then_some(item)),
        None => *list = json!([item]),
    }
}
