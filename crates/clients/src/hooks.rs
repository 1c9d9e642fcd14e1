//! The hooks through which Toolweir sees a client's built-in tools.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::patch::{add_to, member};
use crate::{Client, ClientFile, handed, moved};

/// Claude Code and Codex let a call through when its hook is missing or crashes. Only status 2 refuses.
const FAIL_CLOSED: &str = " || exit 2";

/// Every tool whose name does not start with `mcp_`. Codex's expressions have no lookahead.
const BUILT_IN_TOOLS: &str = "^([^m]|m[^c]|mc[^p]|mcp[^_])";

impl ClientFile {
    /// The user's file for hooks and permissions that is in force along with this one, if Toolweir can use it.
    pub fn hook_file(&self, home: &Path) -> Option<PathBuf> {
        let is_usual = self.client.user_files.iter().any(|file| self.path == home.join(file));
        let mut places = self.client.hook_files(home).into_iter();
        if is_usual { places.next_back() } else { places.next() }
    }
}

impl Client {
    pub(crate) fn hook_files(&self, home: &Path) -> Vec<PathBuf> {
        let file = match self.name {
            "claude-code" => ".claude/settings.json",
            "codex" => ".codex/hooks.json",
            "gemini-cli" => ".gemini/settings.json",
            _ => return Vec::new(),
        };
        moved::places(home, file)
    }

    /// The command of Toolweir's hook, if `settings` has one.
    pub fn hook_command<'a>(&self, settings: &'a Value) -> Option<&'a str> {
        let groups = settings["hooks"].as_object()?.values().filter_map(Value::as_array).flatten();
        let mut hooks = groups.filter_map(|group| group["hooks"].as_array()).flatten();
        let command = hooks.find(|hook| self.is_own(hook))?["command"].as_str()?;
        Some(command.trim_end_matches(FAIL_CLOSED))
    }

    /// What this client does without running any hook, and what the user can do about it.
    pub fn unseen_by_hooks(&self) -> Option<&'static str> {
        Some(match self.name {
            "claude-code" => "No hook sees CLAUDE.md, or text that you paste or pipe in, so neither counts as private.",
            "gemini-cli" => "No hook sees GEMINI.md, and text that you paste or pipe in does not count as private.",
            "codex" => {
                "No hook sees AGENTS.md, its web search, or what it types into a running command (`write_stdin`). \
                 Keep its own sandbox on. To turn the search off, set `web_search = \"disabled\"` in its config.toml."
            }
            _ => return None,
        })
    }

    /// Adds Toolweir's hooks, or brings them up to date. What the user has added to them stays.
    pub fn set_hooks(&self, settings: &mut Value, command: &str) {
        let events = match self.name {
            "gemini-cli" => ["BeforeTool", "AfterTool", "BeforeAgent"],
            _ => ["PreToolUse", "PostToolUse", "UserPromptSubmit"],
        };
        let position = |group: &Value| group["hooks"].as_array()?.iter().position(|hook| self.is_own(hook));
        for (event, is_about_tools) in events.into_iter().zip([true, true, false]) {
            let groups = member(member(settings, "hooks"), event);
            if !groups.as_array().into_iter().flatten().any(|group| position(group).is_some()) {
                let mut group = json!({"hooks": [{"type": "command", "command": command}]});
                if is_about_tools {
                    group["matcher"] = BUILT_IN_TOOLS.into();
                }
                add_to(groups, group);
            }
            for group in groups.as_array_mut().into_iter().flatten() {
                let Some(own) = position(group) else { continue };
                self.complete(&mut group["hooks"][own], command);
                // A list of tools misses those that the client has gained since. Another form is the user's own.
                let is_list = group["matcher"]
                    .as_str()
                    .is_some_and(|matcher| matcher.starts_with("^(") && matcher.ends_with(")$"));
                if is_list && group["hooks"].as_array().is_some_and(|hooks| hooks.len() == 1) {
                    group["matcher"] = BUILT_IN_TOOLS.into();
                }
            }
        }
    }

    fn complete(&self, hook: &mut Value, command: &str) {
        if self.name == "gemini-cli" {
            hook["command"] = command.into();
            // In a GitHub workflow, it removes every variable that it does not know.
            return handed::pass_on(member(hook, "env"), handed::OWN);
        }
        hook["command"] = format!("{command}{FAIL_CLOSED}").into();
        if self.name == "claude-code" {
            // This covers a hook that runs out of time.
            hook["onFailure"] = "block".into();
        }
    }

    fn is_own(&self, hook: &Value) -> bool {
        hook["command"].as_str().is_some_and(|command| command.contains(&format!(" hook {}", self.name)))
    }
}
