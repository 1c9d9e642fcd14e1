//! The clients that Toolweir knows, and where they keep their servers.

pub(crate) mod places;
pub(crate) mod variables;

use std::path::{Path, PathBuf};

use serde_json::Value;

use self::variables::Syntax;
use crate::FileFormat;

/// The name of a project's own Toolweir config.
pub const PROJECT_CONFIG: &str = "toolweir.toml";

/// A program that uses MCP servers, with the places and the layout of its settings.
#[derive(Debug)]
pub struct ClientApp {
    pub id: AppId,
    /// Its name on the command line and in backups.
    pub name: &'static str,
    /// Its files under the home folder. `APP` stands for the platform's folder for application settings.
    pub(crate) user_files: &'static [&'static str],
    /// Its files under a project's folder.
    pub(crate) project_files: &'static [&'static str],
    /// The key under which those files list servers.
    pub(crate) servers_key: &'static str,
    pub(crate) syntax: Syntax,
}

/// Tells the clients apart, for the code that treats one of them specially.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum AppId {
    ClaudeCode,
    Codex,
    GeminiCli,
    Opencode,
    ClaudeDesktop,
    Cursor,
    VsCode,
    Windsurf,
    Zed,
    Cline,
    Goose,
    Inspector,
}

const fn client(
    (id, name): (AppId, &'static str),
    servers_key: &'static str,
    syntax: Syntax,
    user_files: &'static [&'static str],
    project_files: &'static [&'static str],
) -> ClientApp {
    ClientApp { id, name, user_files, project_files, servers_key, syntax }
}

impl ClientApp {
    pub const ALL: &[Self] = &[
        client((AppId::ClaudeCode, "claude-code"), "mcpServers", Syntax::Braces, &[".claude.json"], &[".mcp.json"]),
        client((AppId::Codex, "codex"), "mcp_servers", Syntax::None, &[".codex/config.toml"], &[".codex/config.toml"]),
        client(
            (AppId::GeminiCli, "gemini-cli"),
            "mcpServers",
            Syntax::Shell,
            &[".gemini/settings.json"],
            &[".gemini/settings.json"],
        ),
        client(
            (AppId::Opencode, "opencode"),
            "mcp",
            Syntax::Bare,
            &[".config/opencode/opencode.json", ".config/opencode/opencode.jsonc"],
            &["opencode.json", "opencode.jsonc"],
        ),
        client(
            (AppId::ClaudeDesktop, "claude-desktop"),
            "mcpServers",
            Syntax::None,
            &["APP/Claude/claude_desktop_config.json"],
            &[],
        ),
        client((AppId::Cursor, "cursor"), "mcpServers", Syntax::Editor, &[".cursor/mcp.json"], &[".cursor/mcp.json"]),
        client(
            (AppId::VsCode, "vscode"),
            "servers",
            Syntax::Editor,
            &["APP/Code/User/mcp.json"],
            &[".vscode/mcp.json"],
        ),
        client(
            (AppId::Windsurf, "windsurf"),
            "mcpServers",
            Syntax::Editor,
            &[".codeium/windsurf/mcp_config.json", ".config/devin/mcp_config.json"],
            &[".devin/mcp_config.json"],
        ),
        client(
            (AppId::Zed, "zed"),
            "context_servers",
            Syntax::None,
            &[".config/zed/settings.json"],
            &[".zed/settings.json"],
        ),
        client(
            (AppId::Cline, "cline"),
            "mcpServers",
            Syntax::Editor,
            &[
                ".cline/data/settings/cline_mcp_settings.json",
                "APP/Code/User/globalStorage/saoudrizwan.claude-dev/settings/cline_mcp_settings.json",
            ],
            &[],
        ),
        client((AppId::Goose, "goose"), "extensions", Syntax::None, &[".config/goose/config.yaml"], &[]),
        client((AppId::Inspector, "inspector"), "mcpServers", Syntax::None, &[], &[]),
    ];

    pub fn named(name: &str) -> Option<&'static Self> {
        Self::ALL.iter().find(|client| client.name == name)
    }

    /// How an entry of this client names the project's own Toolweir config.
    pub fn project_config(&self) -> &'static str {
        if matches!(self.id, AppId::Cursor | AppId::VsCode) {
            "${workspaceFolder}/toolweir.toml"
        } else {
            PROJECT_CONFIG
        }
    }

    /// Tells whose file this is by its path, or else by its keys. Returns `None` if it lists no servers.
    pub fn of_file(path: &Path, content: &Value) -> Option<&'static Self> {
        Self::all_of_file(path, content).first().copied()
    }

    /// Returns each client whose file this may be.
    pub fn all_of_file(path: &Path, content: &Value) -> Vec<&'static Self> {
        let fitting = Self::ALL.iter().filter(|client| {
            content[client.servers_key].is_object()
                || (client.id == AppId::ClaudeCode
                    && content["projects"].is_object()
                    && FileFormat::of(path) == FileFormat::Json)
        });
        fitting
            .clone()
            .find(|client| client.is_usual_file(path))
            .map_or_else(|| fitting.collect(), |client| vec![client])
    }

    /// Whether `path` ends like one of the usual places of its list of servers.
    fn is_usual_file(&self, path: &Path) -> bool {
        self.user_files.iter().chain(self.project_files).any(|file| path.ends_with(file.trim_start_matches("APP/")))
    }

    /// Whether `path` is one of its files for servers or hooks, the user's or any project's.
    pub fn owns(&self, home: &Path, path: &Path) -> bool {
        self.is_usual_file(path) || self.is_user_file(home, path)
    }

    /// Whether `path` is one of the user's own files for servers or hooks, and not a project's.
    pub fn is_user_file(&self, home: &Path, path: &Path) -> bool {
        self.user_paths(home).chain(self.hook_files(home)).any(|own| own == path)
    }

    /// Each place where the user's hooks may be. The usual one comes last.
    pub(crate) fn hook_files(&self, home: &Path) -> Vec<PathBuf> {
        let file = match self.id {
            AppId::ClaudeCode => ".claude/settings.json",
            AppId::Codex => ".codex/hooks.json",
            AppId::GeminiCli => ".gemini/settings.json",
            _ => return Vec::new(),
        };
        places::candidates(home, file)
    }

    /// Each place where the user's list of servers may be.
    pub(crate) fn user_paths(&self, home: &Path) -> impl Iterator<Item = PathBuf> {
        self.user_files.iter().flat_map(move |file| places::candidates(home, file))
    }
}
