//! Tells which git settings name a file or a command, and whether a file is plainly meant for such a setting.

use std::ffi::OsStr;
use std::fs;
use std::path::Path;

use super::config::ConfigEntry;

/// What a setting's value is to git.
pub enum SettingRole {
    Include,
    /// A file that git reads. A repository may name one only if its name has one of these words.
    File(&'static [&'static str]),
    Hooks,
    Template,
    Command,
    Other,
}

impl SettingRole {
    pub fn of(entry: &ConfigEntry) -> Self {
        match entry.key() {
            ("include" | "includeif", "path") => Self::Include,
            ("core", "excludesfile") => Self::File(&["ignore", "exclude"]),
            ("core", "attributesfile") => Self::File(&["attributes"]),
            ("commit", "template") => Self::File(&["message", "template"]),
            ("mailmap", "file") => Self::File(&["mailmap"]),
            ("blame", "ignorerevsfile") => Self::File(&["revs"]),
            ("diff", "orderfile") => Self::File(&["order"]),
            ("gpg", "allowedsignersfile" | "revocationfile") => Self::File(&["signers", "revo"]),
            ("core", "hookspath") => Self::Hooks,
            ("init", "templatedir") => Self::Template,
            ("filter", "clean" | "smudge" | "process")
            | ("diff", "textconv" | "command" | "external")
            | ("merge", "driver")
            | ("hook", "command") => Self::Command,
            _ => Self::Other,
        }
    }

    /// Whether the name of what is at a real path shows that it is meant for this role.
    pub fn suits(&self, real: &Path) -> bool {
        let lower = |name: Option<&OsStr>| name.unwrap_or_default().to_string_lossy().to_lowercase();
        let (name, folder) = (lower(real.file_name()), lower(real.parent().and_then(Path::file_name)));
        match self {
            Self::Include => real.is_file() && ["git", ".inc"].iter().any(|word| name.contains(word)),
            Self::Hooks => name.contains("hook") && holds_only_hooks(real),
            // The word alone would also fit `orders.csv` or `messages.db`.
            Self::File(words) => {
                let is_setting =
                    name.starts_with('.') || name.contains("git") || folder.ends_with("git") || !name.contains('.');
                real.is_file() && is_setting && words.iter().any(|word| name.contains(word))
            }
            Self::Template | Self::Command | Self::Other => false,
        }
    }
}

/// Tells a folder of git hooks from a project that has "hook" in its name.
pub fn holds_only_hooks(folder: &Path) -> bool {
    const STARTS: [&str; 9] =
        ["pre-", "post-", "prepare-", "commit-", "applypatch-", "update", "reference-", "push-", "README"];
    let is_hook = |name: &str| name.ends_with(".sample") || STARTS.iter().any(|start| name.starts_with(start));
    fs::read_dir(folder)
        .is_ok_and(|entries| entries.flatten().all(|entry| is_hook(&entry.file_name().to_string_lossy())))
}
