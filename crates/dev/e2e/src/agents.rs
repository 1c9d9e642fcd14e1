//! Claude Code, Codex and Gemini CLI, run offline against `mock-model`.

use serde_json::{Value, json};

use crate::{Lab, binary, node_program};

const MODEL: &str = "http://127.0.0.1:18080";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Agent {
    Claude,
    Codex,
    Gemini,
}

impl Agent {
    /// Writes the agent's user config with these servers, each a name and a command line.
    pub fn configure(self, lab: &Lab, servers: &[(&str, Vec<String>)]) {
        let entries: serde_json::Map<_, _> = servers
            .iter()
            .map(|(name, line)| ((*name).into(), json!({"command": line[0], "args": line[1..]})))
            .collect();
        match self {
            Self::Claude => lab
                .write("home/.claude.json", json!({"hasCompletedOnboarding": true, "mcpServers": entries}).to_string()),
            Self::Gemini => {
                let settings = json!({"security": {"auth": {"selectedType": "gemini-api-key"}}, "privacy": {"usageStatisticsEnabled": false}, "mcpServers": entries});
                lab.write("home/.gemini/settings.json", settings.to_string())
            }
            Self::Codex => {
                let mut config = format!(
                    "model = 'mock'\nmodel_provider = 'mock'\nanalytics.enabled = false\ncheck_for_update_on_startup = false\n\
                     [model_providers.mock]\nname = 'mock'\nbase_url = '{MODEL}/v1'\nenv_key = 'MOCK_KEY'\nwire_api = 'responses'\n"
                );
                for (name, entry) in entries {
                    config += &format!(
                        "[mcp_servers.{name}]\ncommand = {}\nargs = {}\nrequired = true\ndefault_tools_approval_mode = 'approve'\n\
                         env_vars = ['TOOLWEIR_CONFIG', 'TOOLWEIR_STATE']\n",
                        entry["command"], entry["args"]
                    );
                }
                lab.write("home/.codex/config.toml", config)
            }
        };
    }

    /// Has the model make `calls`, and returns everything that the agent showed it.
    pub fn run(self, lab: &Lab, allowed: &str, calls: Value) -> String {
        self.prompt(lab, "go", allowed, calls)
    }

    /// Like `run`, with the user's own words.
    pub fn prompt(self, lab: &Lab, prompt: &str, allowed: &str, calls: Value) -> String {
        self.start(lab, "project", prompt, allowed, calls)
    }

    /// Like `run`, in another of the lab's folders.
    pub fn run_in(self, lab: &Lab, folder: &str, allowed: &str, calls: Value) -> String {
        self.start(lab, folder, "go", allowed, calls)
    }

    fn start(self, lab: &Lab, folder: &str, prompt: &str, allowed: &str, calls: Value) -> String {
        let (program, args, env): (_, &[&str], &[_]) = match self {
            Self::Claude => (
                "claude",
                &["-p", prompt, "--allowedTools", allowed],
                &[
                    ("ANTHROPIC_BASE_URL", MODEL),
                    ("ANTHROPIC_API_KEY", "dummy"),
                    ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
                    ("ENABLE_TOOL_SEARCH", "false"),
                ],
            ),
            // A person would trust the hooks in its review. Its own sandbox does not nest in the namespace below.
            Self::Codex => (
                "codex",
                &[
                    "exec",
                    "--skip-git-repo-check",
                    "--dangerously-bypass-hook-trust",
                    "--sandbox",
                    "danger-full-access",
                    prompt,
                ],
                &[("MOCK_KEY", "dummy")],
            ),
            Self::Gemini => (
                "gemini",
                &["-m", "gemini-2.5-flash", "--approval-mode", "yolo", "-p", prompt],
                &[
                    ("GOOGLE_GEMINI_BASE_URL", MODEL),
                    ("GEMINI_API_KEY", "dummy"),
                    ("GEMINI_CLI_TRUST_WORKSPACE", "true"),
                    ("GEMINI_CLI_NO_RELAUNCH", "true"),
                ],
            ),
        };
        // In a network namespace of its own, the agent can reach nothing but the scripted model.
        let mut command = lab.program("unshare");
        command
            .args(["--map-root-user", "--net"])
            .arg(binary("mock-model"))
            .arg(lab.path("model.log"))
            .arg(calls.to_string());
        command
            .args(["timeout", "180"])
            .arg(node_program(program))
            .args(args)
            .envs(env.iter().copied())
            .env("DO_NOT_TRACK", "1");
        Lab::finish(command.current_dir(lab.path(folder)), "").exits(0);
        lab.read("model.log")
    }
}
