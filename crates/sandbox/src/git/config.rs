//! Reads git's config files with the user's own git, and writes entries back in git's syntax.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// One setting. Git gives the section and the name in lower case.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ConfigEntry {
    pub section: String,
    pub subsection: Option<String>,
    pub name: String,
    /// `None` for a name that stands alone, which means true.
    pub value: Option<String>,
    /// `None` for a setting that a variable gave.
    pub file: Option<PathBuf>,
}

/// Why a config file could not be listed.
pub enum UnreadableConfig {
    /// Git refused it, as it would for the user.
    Broken,
    NoGit,
}

/// The entries of `file`, or else the system's and the user's, in the order in which git applies them. Includes are not
/// followed.
pub fn list(git: Option<&Path>, file: Option<&Path>) -> Result<Vec<ConfigEntry>, UnreadableConfig> {
    let mut command = Command::new(git.ok_or(UnreadableConfig::NoGit)?);
    command.args(["config", "--list", "--null", "--show-origin", "--no-includes"]);
    if let Some(file) = file {
        command.arg("--file").arg(file);
    }
    // With no repository, none can add settings of its own.
    command.current_dir("/").env("GIT_DIR", "/dev/null").env_remove("GIT_CONFIG").stdin(Stdio::null());
    let answer = command.output().ok().filter(|answer| answer.status.success()).ok_or(UnreadableConfig::Broken)?;
    let text = String::from_utf8_lossy(&answer.stdout);
    let fields: Vec<_> = text.split('\0').collect();
    Ok(fields.as_chunks().0.iter().filter_map(|[origin, setting]| ConfigEntry::read(origin, setting)).collect())
}

impl ConfigEntry {
    pub fn new(section: &str, subsection: Option<&str>, name: &str, value: impl ToString) -> Self {
        let (subsection, value) = (subsection.map(Into::into), Some(value.to_string()));
        Self { section: section.into(), subsection, name: name.into(), value, file: None }
    }

    fn read(origin: &str, setting: &str) -> Option<Self> {
        let (key, value) = setting.split_once('\n').map_or((setting, None), |(key, value)| (key, Some(value.into())));
        let (head, name) = key.rsplit_once('.')?;
        let (section, subsection) = head.split_once('.').map_or((head, None), |(section, rest)| (section, Some(rest)));
        let file = origin.strip_prefix("file:").map(Into::into);
        Some(Self { value, file, ..Self::new(section, subsection, name, "") })
    }

    pub fn key(&self) -> (&str, &str) {
        (&self.section, &self.name)
    }

    pub fn text(&self) -> &str {
        self.value.as_deref().unwrap_or_default()
    }
}

pub fn to_text(entries: &[ConfigEntry]) -> String {
    let escaped = |text: &str| text.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
    let mut text = String::new();
    for ConfigEntry { section, subsection, name, value, .. } in entries {
        let subsection = subsection.as_ref().map(|subsection| format!(" \"{}\"", escaped(subsection)));
        // Some git libraries keep the quotes around a value, so only a value that needs them gets them.
        let value = value.as_ref().map(|value| match value.contains(['#', ';']) || value.trim() != value {
            true => format!(" = \"{}\"", escaped(value)),
            false => format!(" = {}", escaped(value)),
        });
        text += &format!("[{section}{}]\n\t{name}{}\n", subsection.unwrap_or_default(), value.unwrap_or_default());
    }
    text
}
