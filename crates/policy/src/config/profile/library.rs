//! The profiles that a config can use, and which of them a server gets.

use std::path::Path;
use std::sync::Arc;

use serde::Deserialize;

use super::Profile;
use super::matching::{self, Clue};
use crate::config::package::PackageRequest;
use crate::config::{ConfigError, ServerConfig};

macro_rules! with_texts {
    ($($name:literal)*) => { &[$(($name, include_str!(concat!("../../../profiles/", $name, ".toml")))),*] };
}

/// The name and the text of each built-in profile.
const BUILT_IN: &[(&str, &str)] = with_texts![
    "airtable" "arxiv" "atlassian" "aws-docs" "basic-memory" "brave-search" "chrome-devtools" "context7" "dbhub"
    "desktop-commander" "duckduckgo" "everything" "exa" "excel" "fetch" "figma" "filesystem" "firecrawl" "git"
    "github" "github-official" "gitlab" "google-maps" "grafana" "hubspot" "kubernetes" "markitdown" "memory" "mongodb"
    "motherduck" "mysql" "notion" "obsidian" "perplexity" "playwright" "postgres" "redis" "repomix" "sentry"
    "sequential-thinking" "serena" "shadcn" "slack" "sqlite" "supabase" "task-master" "tavily" "time"
];

/// The `[profiles]` table.
#[derive(Debug, Clone, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct Profiles {
    /// Whether a server gets a built-in profile without naming it.
    pub builtin: bool,
    /// Profile files of your own. A relative path starts at the config's folder.
    pub files: Vec<String>,
    #[serde(skip)]
    own: Vec<Arc<Profile>>,
}

impl Default for Profiles {
    fn default() -> Self {
        Self { builtin: true, files: Vec::new(), own: Vec::new() }
    }
}

impl Profiles {
    /// Gives no server a profile that it does not name.
    pub fn off() -> Self {
        Self { builtin: false, ..Self::default() }
    }

    /// Takes the text of one of `files`.
    pub fn add_file(&mut self, file: &str, text: &str) -> Result<(), ConfigError> {
        self.own.push(Profile::from_own_file(name_of(file).unwrap_or(file), file, text)?.into());
        Ok(())
    }

    /// `settings` with its profile, if it has one, filling in what the config leaves unsaid. `home` is the user's.
    pub fn apply(&self, mut settings: ServerConfig, home: &Path) -> ServerConfig {
        let request = PackageRequest::read(&settings).and_then(Result::ok);
        let clues = matching::clues(&settings, request.as_ref());
        let Some(profile) = self.find(&settings, &clues) else { return settings };
        // A server that names a profile which does not know its command gets all its arguments as its own.
        let clue = clues.iter().find(|clue| profile.matches.fits(clue));
        // Grants mean nothing to a container or a remote server.
        if !matches!(clue, Some(Clue::Image(_) | Clue::Host(_))) {
            let skipped = clue.filter(|_| settings.profile.is_none()).map_or(0, Clue::words_before_arguments);
            let arguments = request.as_ref().map_or(&settings.args[skipped..], |request| &request.args).to_vec();
            profile.fill_in(&mut settings, &arguments, home);
        }
        settings.on_change = settings.on_change.or(profile.on_change);
        ServerConfig { builtin: Some(profile), ..settings }
    }

    /// The user's own files count first.
    fn find(&self, settings: &ServerConfig, clues: &[Clue]) -> Option<Arc<Profile>> {
        let is_it = |profile: &Arc<Profile>| match &settings.profile {
            Some(name) => profile.name == *name,
            None => clues.iter().any(|clue| profile.matches.fits(clue)),
        };
        // Every start comes through here, so a profile is parsed only if its first line, the `match`, could fit.
        let may_be_it = |(name, text): &&(&str, &str)| match &settings.profile {
            Some(named) => named == name,
            None => self.builtin && clues.iter().any(|clue| clue.is_named_in(text.lines().next().unwrap_or_default())),
        };
        let built_in = BUILT_IN
            .iter()
            .filter(may_be_it)
            .map(|(name, text)| Profile::parse(name, text).expect("the tests load every profile").into());
        self.own.iter().cloned().chain(built_in).find(is_it)
    }

    /// The first thing that is wrong with `files`, with the entry that it is about.
    pub(crate) fn problem(&self) -> Option<(&str, String)> {
        self.files.iter().enumerate().find_map(|(position, file)| {
            let problem = match name_of(file) {
                None | Some("none") => "must be a file such as `NAME.toml`, with any NAME but `none`",
                name if self.files[..position].iter().any(|earlier| name_of(earlier) == name) => {
                    "has the same name as an earlier one. Rename it"
                }
                Some(_) => return None,
            };
            Some((file.as_str(), format!("the profile `{file}` {problem}")))
        })
    }

    /// What is wrong with a server's `profile`, in words that follow the server's name.
    pub(crate) fn problem_with(&self, settings: &ServerConfig) -> Option<String> {
        let named = settings.profile.as_deref().filter(|name| *name != "none")?;
        let own = self.files.iter().filter_map(|file| name_of(file));
        let known: Vec<_> = own.chain(BUILT_IN.iter().map(|(name, _)| *name)).collect();
        (!known.contains(&named)).then(|| {
            format!("names a `profile` that does not exist. Write `none` or one of these: {}", known.join(", "))
        })
    }
}

fn name_of(file: &str) -> Option<&str> {
    file.rsplit('/').next()?.strip_suffix(".toml").filter(|name| !name.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_built_in_profile_loads_and_has_its_match_on_the_first_line() {
        for (name, text) in BUILT_IN {
            assert!(Profile::parse(name, text).is_ok() && text.starts_with("match = {"), "{name}");
        }
    }
}
