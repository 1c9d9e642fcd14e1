//! The clients that Toolweir knows, and where they keep their servers.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::variables::Syntax;
use crate::{Entry, Format};

#[derive(Debug)]
pub struct Client {
    pub name: &'static str,
    /// Under the home folder. `APP` is the platform's folder for application settings.
    user_files: &'static [&'static str],
    project_files: &'static [&'static str],
    /// The key of its map of servers.
    map: &'static str,
    pub(crate) syntax: Syntax,
}

const APP: &str = if cfg!(target_os = "macos") { "Library/Application Support" } else { ".config" };

const fn client(
    name: &'static str,
    map: &'static str,
    syntax: Syntax,
    user_files: &'static [&'static str],
    project_files: &'static [&'static str],
) -> Client {
    Client { name, user_files, project_files, map, syntax }
}

impl Client {
    pub const ALL: &[Self] = &[
        client("claude-code", "mcpServers", Syntax::Braces, &[".claude.json"], &[".mcp.json"]),
        client("codex", "mcp_servers", Syntax::None, &[".codex/config.toml"], &[".codex/config.toml"]),
        client("gemini-cli", "mcpServers", Syntax::Shell, &[".gemini/settings.json"], &[".gemini/settings.json"]),
        client(
            "opencode",
            "mcp",
            Syntax::Bare,
            &[".config/opencode/opencode.json", ".config/opencode/opencode.jsonc"],
            &["opencode.json", "opencode.jsonc"],
        ),
        client("claude-desktop", "mcpServers", Syntax::None, &["APP/Claude/claude_desktop_config.json"], &[]),
        client("cursor", "mcpServers", Syntax::Editor, &[".cursor/mcp.json"], &[".cursor/mcp.json"]),
        client("vscode", "servers", Syntax::Editor, &["APP/Code/User/mcp.json"], &[".vscode/mcp.json"]),
        client(
            "windsurf",
            "mcpServers",
            Syntax::Editor,
            &[".codeium/windsurf/mcp_config.json", ".config/devin/mcp_config.json"],
            &[".devin/mcp_config.json"],
        ),
        client("zed", "context_servers", Syntax::None, &[".config/zed/settings.json"], &[".zed/settings.json"]),
        client(
            "cline",
            "mcpServers",
            Syntax::Editor,
            &[
                ".cline/data/settings/cline_mcp_settings.json",
                "APP/Code/User/globalStorage/saoudrizwan.claude-dev/settings/cline_mcp_settings.json",
            ],
            &[],
        ),
        client("goose", "extensions", Syntax::None, &[".config/goose/config.yaml"], &[]),
        client("inspector", "mcpServers", Syntax::None, &[], &[]),
    ];

    pub fn named(name: &str) -> Option<&'static Self> {
        Self::ALL.iter().find(|client| client.name == name)
    }

    /// A project's own Toolweir config, as this client must be told of it.
    pub fn project_config(&self) -> &'static str {
        if ["cursor", "vscode"].contains(&self.name) { "${workspaceFolder}/toolweir.toml" } else { "toolweir.toml" }
    }

    /// Goes by where the file is, else by the key of its map. `None` if it lists no servers.
    pub fn of_file(path: &Path, content: &Value) -> Option<&'static Self> {
        let mut fitting = Self::ALL.iter().filter(|client| {
            content[client.map].is_object()
                || (client.name == "claude-code" && content["projects"].is_object() && Format::of(path) == Format::Json)
        });
        fitting.clone().find(|client| client.keeps(path)).or_else(|| fitting.next())
    }

    /// Whether `path` is one of the usual places of its list of servers.
    pub fn keeps(&self, path: &Path) -> bool {
        self.user_files.iter().chain(self.project_files).any(|file| path.ends_with(file.trim_start_matches("APP/")))
    }
}

/// One client's file.
#[derive(Debug, Clone)]
pub struct ClientFile {
    pub client: &'static Client,
    pub path: PathBuf,
}

impl ClientFile {
    /// Those that exist for the user and in `project`.
    pub fn find(home: &Path, project: &Path) -> Vec<Self> {
        let mut found: Vec<Self> = Vec::new();
        for client in Client::ALL {
            let user = client.user_files.iter().map(|file| home.join(file.replace("APP", APP)));
            for path in user.chain(client.project_files.iter().map(|file| project.join(file))) {
                if path.is_file() && found.iter().all(|known| known.path != path) {
                    found.push(Self { client, path });
                }
            }
        }
        found
    }

    /// The project that the file belongs to, if it is no user's file.
    pub fn project(&self, home: &Path) -> Option<&Path> {
        let file = self.client.project_files.iter().find(|file| self.path.ends_with(file))?;
        self.path.ancestors().nth(file.split('/').count()).filter(|project| *project != home)
    }

    pub fn entries(&self, content: &Value, project: Option<&Path>) -> Vec<Entry> {
        let map = self.client.map;
        let mut maps = vec![(vec![map.to_owned()], &content[map], project)];
        for (project, settings) in
            content["projects"].as_object().into_iter().flatten().filter(|_| self.client.name == "claude-code")
        {
            maps.push((vec!["projects".into(), project.clone(), map.into()], &settings[map], Some(Path::new(project))));
        }
        let is_excluded = |name: &str| {
            content["mcp"]["excluded"].as_array().is_some_and(|names| names.iter().any(|excluded| excluded == name))
        };
        let mut entries = Vec::new();
        for (keys, servers, project) in maps {
            for (name, value) in servers.as_object().into_iter().flatten() {
                let entry = Entry::read(self.client, [&keys[..], std::slice::from_ref(name)].concat(), value, project);
                entries.extend(entry.map(|entry| Entry { is_off: entry.is_off || is_excluded(name), ..entry }));
            }
        }
        entries
    }
}
