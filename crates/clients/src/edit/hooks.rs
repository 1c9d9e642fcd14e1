//! The hooks through which Toolweir sees a client's built-in tools.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::environment;
use crate::document::values::{add_to, member};
use crate::{AppId, ClientApp, ClientFile};

/// Claude Code and Codex let a call through when its hook is missing or crashes. Only status 2 refuses.
const FAIL_CLOSED: &str = " || exit 2";

/// Matches every tool whose name does not start with `mcp_`. Codex's regular expressions have no lookahead.
const BUILT_IN_TOOLS: &str = "^([^m]|m[^c]|mc[^p]|mcp[^_])";

impl ClientFile {
    /// Finds the user's file for hooks and permissions that the client reads together with this one. Returns `None`
    /// for a client without hooks.
    pub fn hook_file(&self, home: &Path) -> Option<PathBuf> {
        let is_usual = self.client.user_files.iter().any(|file| self.path == home.join(file));
        let mut places = self.client.hook_files(home).into_iter();
        if is_usual { places.next_back() } else { places.next() }
    }
}

impl ClientApp {
    /// The command of Toolweir's hook, if `settings` has one.
    pub fn hook_command<'a>(&self, settings: &'a Value) -> Option<&'a str> {
        let groups = settings["hooks"].as_object()?.values().filter_map(Value::as_array).flatten();
        let mut hooks = groups.filter_map(|group| group["hooks"].as_array()).flatten();
        let command = hooks.find(|hook| self.is_toolweir_hook(hook))?["command"].as_str()?;
        Some(command.trim_end_matches(FAIL_CLOSED))
    }

    /// What this client does without running any hook, and what the user can do about it.
    pub fn unseen_by_hooks(&self) -> Option<&'static str> {
        Some(match self.id {
            AppId::ClaudeCode => {
                "Toolweir cannot see CLAUDE.md, or text that you paste or pipe in, so it will not ask before that text \
                 is sent out. Put private text in a file, and name the file with @."
            }
            AppId::GeminiCli => {
                "Toolweir does not treat GEMINI.md, or text that you paste or pipe in, as private, so it will not ask \
                 before that text is sent out. Put private text in a file, and name the file with @."
            }
            AppId::Codex => {
                "Toolweir cannot see AGENTS.md, Codex's web search, or what Codex types into a running command \
                 (`write_stdin`). Keep Codex's own sandbox on. To turn the search off, set \
                 `web_search = \"disabled\"` in its config.toml."
            }
            _ => return None,
        })
    }

    /// Adds Toolweir's hooks, or brings them up to date. What the user has added to them stays.
    pub fn set_hooks(&self, settings: &mut Value, command: &str) {
        let events = match self.id {
            AppId::GeminiCli => ["BeforeTool", "AfterTool", "BeforeAgent"],
            _ => ["PreToolUse", "PostToolUse", "UserPromptSubmit"],
        };
        let position = |group: &Value| group["hooks"].as_array()?.iter().position(|hook| self.is_toolweir_hook(hook));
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
                self.update_hook(&mut group["hooks"][own], command);
                // An earlier `init` wrote a fixed list of tools, which misses those that the client has gained since.
                // A matcher of any other form is the user's own.
                let is_list = group["matcher"]
                    .as_str()
                    .is_some_and(|matcher| matcher.starts_with("^(") && matcher.ends_with(")$"));
                if is_list && group["hooks"].as_array().is_some_and(|hooks| hooks.len() == 1) {
                    group["matcher"] = BUILT_IN_TOOLS.into();
                }
            }
        }
    }

    fn update_hook(&self, hook: &mut Value, command: &str) {
        if self.id == AppId::GeminiCli {
            hook["command"] = command.into();
            // In a GitHub workflow, Gemini CLI removes every variable that it does not know.
            return environment::pass_on(member(hook, "env"), environment::TOOLWEIR_VARIABLES);
        }
        hook["command"] = format!("{command}{FAIL_CLOSED}").into();
        if self.id == AppId::ClaudeCode {
            // Without this, a hook that runs out of time lets the call through.
            hook["onFailure"] = "block".into();
        }
    }

    fn is_toolweir_hook(&self, hook: &Value) -> bool {
        hook["command"].as_str().is_some_and(|command| command.contains(&format!(" hook {}", self.name)))
    }
}
