//! Variables that move a client's settings away from their usual place.

use std::path::{Path, PathBuf};

/// The platform's folder for application settings, for which `APP` stands in a path.
const APP: &str = if cfg!(target_os = "macos") { "Library/Application Support" } else { ".config" };

/// Each row has a variable, the path under the home that it moves, and the new path under the variable's value.
const MOVES: [(&str, &str, &str); 13] = [
    ("CLAUDE_CONFIG_DIR", ".claude.json", ".claude.json"),
    ("CLAUDE_CONFIG_DIR", ".claude", ""),
    ("CODEX_HOME", ".codex", ""),
    ("GEMINI_CLI_HOME", ".gemini", ".gemini"),
    ("OPENCODE_CONFIG", ".config/opencode/opencode.json", ""),
    ("OPENCODE_CONFIG_DIR", ".config/opencode", ""),
    ("GOOSE_PATH_ROOT", ".config/goose", "config"),
    ("CLINE_MCP_SETTINGS_PATH", ".cline/data/settings/cline_mcp_settings.json", ""),
    ("CLINE_DATA_DIR", ".cline/data", ""),
    ("CLINE_DIR", ".cline", ""),
    ("VSCODE_PORTABLE", "APP/Code", "user-data"),
    ("VSCODE_APPDATA", "APP/Code", "Code"),
    ("XDG_CONFIG_HOME", ".config", ""),
];

/// Lists each place where a user's `file` may be. The usual one comes last, and always counts, since the same client may
/// also be started without the variable.
pub fn candidates(home: &Path, file: &str) -> Vec<PathBuf> {
    let file = PathBuf::from(file.replace("APP", APP));
    let moved = MOVES.iter().filter_map(|(variable, usual, below)| {
        let rest = file.strip_prefix(usual.replace("APP", APP)).ok()?;
        Some(value_of(variable)?.join(below).join(rest).components().collect())
    });
    moved.chain([home.join(&file)]).collect()
}

/// Lists the variables that can move a client's settings.
pub fn variables() -> impl Iterator<Item = &'static str> {
    MOVES.iter().map(|(variable, ..)| *variable)
}

/// Reads one of those variables as an absolute path.
pub fn value_of(variable: &str) -> Option<PathBuf> {
    std::path::absolute(std::env::var_os(variable)?).ok()
}
