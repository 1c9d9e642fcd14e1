//! What a server is called in the user's config, which ties files such as `~/.serena` to it.

use std::path::Path;

use toolweir_inspect::definition::name_words;

use super::lists::{GENERIC_WORDS, PERSONAL_FOLDERS, SHARED_SETTINGS};
use crate::config::ServerConfig;
use crate::config::package::PackageRequest;

/// The words of its name, and of its package or program. Nothing that a server says of itself is among them.
#[derive(Debug, Clone, Default)]
pub struct ServerNames(Vec<Vec<String>>);

impl ServerNames {
    pub fn of(name: &str, settings: &ServerConfig) -> Self {
        let mut names = vec![name.to_owned()];
        if let Some(Ok(request)) = PackageRequest::read(settings) {
            names.extend(request.name().split('/').map(String::from));
        } else {
            let script = settings.args.first().filter(|argument| Path::new(argument).extension().is_some());
            let files = settings.command.iter().chain(script).filter_map(|file| Path::new(file).file_name());
            names.extend(files.map(|name| name.to_string_lossy().into()));
        }
        Self(names.iter().map(|name| telling_words(name)).collect())
    }

    /// Whether one of its words starts with one of `starts`.
    pub(super) fn has_any(&self, starts: &[&str]) -> bool {
        self.0.iter().flatten().any(|word| starts.iter().any(|start| word.starts_with(start)))
    }

    /// Whether a hidden file or folder of this name is the server's own, as `.taskmaster` is for `task-master-ai`.
    pub(super) fn owns_settings(&self, entry: &str) -> bool {
        let entry = telling_words(entry).concat();
        let is_named = |entry: &str| {
            let mut runs = self.0.iter().flat_map(|words| (1..=words.len()).flat_map(|length| words.windows(length)));
            entry.len() >= 3 && runs.any(|run| run.concat() == entry)
        };
        is_named(&entry)
            || entry.strip_suffix("rc").is_some_and(is_named)
            || SHARED_SETTINGS.iter().any(|(shared, users)| *shared == entry && self.has_any(users))
    }

    /// The same for a visible one at the top of the home, which must have the server's whole name.
    pub(super) fn owns_data(&self, entry: &str) -> bool {
        let entry = telling_words(entry).concat();
        entry.len() >= 3 && !PERSONAL_FOLDERS.contains(&&*entry) && self.0.iter().any(|words| words.concat() == entry)
    }
}

fn telling_words(name: &str) -> Vec<String> {
    name_words(name).into_iter().filter(|word| !GENERIC_WORDS.contains(&word.as_str())).collect()
}
