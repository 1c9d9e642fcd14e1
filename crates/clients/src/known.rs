//! The clients that Toolweir knows, and where they keep their servers.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::variables::Syntax;
use crate::{Entry, Format, moved};

/// The name of a project's own Toolweir config.
pub const PROJECT_CONFIG: &str = "toolweir.toml";

#[derive(Debug)]
pub struct Client {
    pub name: &'static str,
    /// Under the home folder. `APP` is the platform's folder for application settings.
    pub(crate) user_files: &'static [&'static str],
    project_files: &'static [&'static str],
    /// The key of its map of servers.
    map: &'static str,
    pub(crate) syntax: Syntax,
}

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
        if ["cursor", "vscode"].contains(&self.name) { "${workspaceFolder}/toolweir.toml" } else { PROJECT_CONFIG }
    }

    /// Goes by where the file is, else by the key of its map. `None` if it lists no servers.
    pub fn of_file(path: &Path, content: &Value) -> Option<&'static Self> {
        Self::all_of_file(path, content).first().copied()
    }

    /// Each client whose file this may be.
    pub fn all_of_file(path: &Path, content: &Value) -> Vec<&'static Self> {
        let fitting = Self::ALL.iter().filter(|client| {
            content[client.map].is_object()
                || (client.name == "claude-code" && content["projects"].is_object() && Format::of(path) == Format::Json)
        });
        fitting.clone().find(|client| client.keeps(path)).map_or_else(|| fitting.collect(), |client| vec![client])
    }

    /// Whether `path` ends like one of the usual places of its list of servers.
    fn keeps(&self, path: &Path) -> bool {
        self.user_files.iter().chain(self.project_files).any(|file| path.ends_with(file.trim_start_matches("APP/")))
    }

    /// Whether `path` is one of its files for servers or hooks, the user's or any project's.
    pub fn owns(&self, home: &Path, path: &Path) -> bool {
        self.keeps(path) || self.is_users(home, path)
    }

    pub fn is_users(&self, home: &Path, path: &Path) -> bool {
        self.user_paths(home).chain(self.hook_files(home)).any(|own| own == path)
    }

    fn user_paths(&self, home: &Path) -> impl Iterator<Item = PathBuf> {
        self.user_files.iter().flat_map(move |file| moved::places(home, file))
    }
}

/// One client's file.
#[derive(Debug, Clone)]
pub struct ClientFile {
    pub client: &'static Client,
    pub path: PathBuf,
}

impl ClientFile {
    /// Those that exist for the user and in the folders of a project.
    pub fn find(home: &Path, folders: &[PathBuf]) -> Vec<Self> {
        let mut found: Vec<Self> = Vec::new();
        for client in Client::ALL {
            let in_project =
                folders.iter().flat_map(|folder| client.project_files.iter().map(|file| folder.join(file)));
            for path in client.user_paths(home).chain(in_project) {
                // A link may lead to the same file, which must be changed only once.
                if path.is_file()
                    && found.iter().all(|known| known.path.canonicalize().ok() != path.canonicalize().ok())
                {
                    found.push(Self { client, path });
                }
            }
        }
        found
    }

    /// Those that exist in one folder of a project.
    pub fn in_folder(folder: &Path) -> impl Iterator<Item = Self> {
        let files = Client::ALL.iter().flat_map(move |client| {
            client.project_files.iter().map(move |file| Self { client, path: folder.join(file) })
        });
        files.filter(|file| file.path.is_file())
    }

    /// The project that the file belongs to, if it is no user's file.
    pub fn project(&self, home: &Path) -> Option<&Path> {
        let file = self.client.project_files.iter().find(|file| self.path.ends_with(file))?;
        let project = self.path.ancestors().nth(file.split('/').count());
        project.filter(|project| *project != home && !self.client.is_users(home, &self.path))
    }

    /// The user's file in which Claude Code notes what has been approved for each project.
    pub fn approvals(&self, home: &Path) -> Option<PathBuf> {
        self.client.user_paths(home).next().filter(|_| self.client.name == "claude-code")
    }

    /// The copies of this file that its client has made for itself.
    pub fn copies(&self, home: &Path) -> Vec<PathBuf> {
        let Some(folder) = self.path.parent().filter(|_| self.approvals(home).is_some()) else { return Vec::new() };
        let start = format!("{}.backup", self.path.file_name().unwrap_or_default().display());
        let folders = [folder.to_owned(), folder.join("backups"), folder.join(".claude/backups")];
        let files = folders.iter().flat_map(std::fs::read_dir).flatten().flatten();
        files.filter(|file| file.file_name().to_string_lossy().starts_with(&start)).map(|file| file.path()).collect()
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
                let keys = [&keys[..], std::slice::from_ref(name)].concat();
                let entry = Entry::read(self.client, content, keys, value, project);
                entries.extend(entry.map(|entry| Entry { is_off: entry.is_off || is_excluded(name), ..entry }));
            }
        }
        entries
    }
}
