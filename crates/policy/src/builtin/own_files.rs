//! Keeps built-in tools from Toolweir's own files and commands, and from writing a placeholder.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;
use toolweir_inspect::definition::name_words;
use toolweir_inspect::secrets::placeholders;
use toolweir_wire::Json;

use super::search::{self, Search};
use super::{Builtin, command_of, glob, prompt};
use crate::{Paths, Refusal, RefusalCode};

/// A command line of Toolweir that could approve something, or show what is kept from the model.
static APPROVAL: LazyLock<Regex> = LazyLock::new(|| {
    let verbs = "allow|deny|review|update|add|init|token|console|context|pending|secret|login|hook";
    Regex::new(&format!(r#"toolweir['"]? +(--config[ =]+[^ ]+ +)?['"]?({verbs})([^a-z-]|$)"#))
        .expect("the tests use it")
});

impl Builtin {
    /// Refuses a call that would touch Toolweir's files, run its approving commands or write a placeholder, and returns
    /// the real paths that the call names or searches. A shell can disguise anything, so this stops only a blunt attempt.
    ///
    /// `folder` is where the client works, `state` is Toolweir's state folder, and `settings` are the config and the lock.
    pub fn check(
        self,
        input: Json<'_>,
        folder: &Path,
        paths: &Paths,
        state: &Path,
        settings: [&Path; 2],
    ) -> Result<Vec<PathBuf>, Refusal> {
        let (command, may_change) = (command_of(input), matches!(self, Self::Write | Self::Shell));
        let real = |path: &str| paths.real_from(folder, path.trim());
        let is_search = matches!(self, Self::Grep | Self::Glob | Self::ReadMany);
        let named: Vec<_> = if is_search { search::roots(self, input) } else { named_paths(input).collect() };
        let mut named: Vec<_> =
            named.iter().map(|path| real(path)).collect::<Option<_>>().ok_or_else(|| {
                protected("Toolweir cannot tell which file this path means, so it cannot check the call. Write the full path, without `..`")
            })?;
        if matches!(self, Self::Skill | Self::Prompt) {
            let texts = input.strings().filter_map(Json::as_str);
            named.extend(texts.flat_map(|text| prompt::mentions(&text)).filter_map(|path| real(&path)));
        }
        let searches = match self {
            Self::Grep | Self::ReadMany => {
                named.iter().map(|root| Search { root: root.clone(), enters_hidden: true }).collect()
            }
            Self::Shell => search::in_command(&command, real),
            _ => Vec::new(),
        };

        let resolved = |own: &Path| paths.real(&own.to_string_lossy());
        let places = || named.iter().chain(searches.iter().map(|search| &search.root));
        let is_touched = |own: &Path| {
            is_spelled_in(&command, own, paths)
                || resolved(own).is_some_and(|own| places().any(|path| path.starts_with(&own)))
        };
        let is_changed =
            |own: &Path| is_spelled_in(&command, own, paths) || resolved(own).is_some_and(|own| named.contains(&own));
        if is_touched(state)
            || (may_change && settings.into_iter().any(is_changed))
            || (self == Self::Shell && command.contains("toolweir") && APPROVAL.is_match(&command))
        {
            return Err(protected(
                "this call would touch Toolweir's own files or commands. They guard your tool calls, so only the user may use them",
            ));
        }
        let is_searched = |state: PathBuf| match self {
            Self::Glob => glob::reaches(input, &state, real),
            _ => searches.iter().any(|search| search.reaches(&state)),
        };
        if resolved(state).is_some_and(is_searched) {
            return Err(search_too_wide());
        }
        if may_change && input.strings().any(|text| !placeholders(text.raw()).is_empty()) {
            return Err(Refusal::new(
                RefusalCode::Placeholder,
                "this text holds a placeholder, which stands for a secret that was kept from you. This tool would write the placeholder over the real value. Make the change with the MCP server that you read it from, which gets the real value",
            ));
        }
        Ok(named)
    }
}

pub(super) fn search_too_wide() -> Refusal {
    protected(
        "this search would go through Toolweir's own files, which only the user may read. Search a narrower folder",
    )
}

fn protected(text: &str) -> Refusal {
    Refusal::new(RefusalCode::ProtectedPath, text)
}

fn is_spelled_in(command: &str, path: &Path, paths: &Paths) -> bool {
    let inner = path.strip_prefix(&paths.home).unwrap_or(path).display().to_string();
    // By itself, a name such as `state` is too common to refuse.
    let bare = inner.contains("toolweir").then(|| inner.clone());
    let mut spellings =
        [path.display().to_string(), format!("~/{inner}"), format!("HOME/{inner}")].into_iter().chain(bare);
    spellings.any(|spelling| command.contains(&spelling))
}

/// The paths that a call names: those under keys such as `file_path`, and those in the headings of a Codex patch.
pub(super) fn named_paths(input: Json<'_>) -> impl Iterator<Item = String> {
    const HEADINGS: [&str; 4] = ["*** Add File:", "*** Update File:", "*** Delete File:", "*** Move to:"];
    let command = input.get("command").as_str().unwrap_or_default();
    let in_heading = |line: &str| HEADINGS.iter().find_map(|start| Some(line.trim().strip_prefix(start)?.to_owned()));
    let in_patch: Vec<_> = command.lines().filter_map(in_heading).collect();
    under_keys(input, |words| words.last().is_some_and(|last| last == "path" || last == "paths")).chain(in_patch)
}

pub(super) fn under_keys(input: Json<'_>, is_wanted: impl Fn(&[String]) -> bool) -> impl Iterator<Item = String> {
    let wanted = input.members().filter(move |(key, _)| is_wanted(&name_words(&key.as_str().unwrap_or_default())));
    wanted.flat_map(|(_, value)| value.strings()).filter_map(|text| Some(text.as_str()?.into_owned()))
}
