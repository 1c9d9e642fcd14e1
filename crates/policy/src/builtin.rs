//! A client's own tools, as far as its hooks show them.

use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::LazyLock;

use regex::Regex;
use toolweir_inspect::secrets::placeholders;
use toolweir_wire::Json;

use crate::catalog::Server;
use crate::class::Returns;
use crate::config::Config;
use crate::launch::Launch;
use crate::lock::{Definition, Pin, Pins};
use crate::{Paths, Refusal};

/// What `accepts`, `despite` and rules call them.
pub const SOURCE: &str = "builtin";
pub const FETCH: &str = "fetch";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Builtin {
    Read,
    Write,
    Shell,
    Fetch,
    /// It goes to the model's own provider.
    Search,
}

static APPROVAL: LazyLock<Regex> = LazyLock::new(|| {
    let verbs = "allow|deny|review|update|add|init|token|console|context|pending|secret|login|hook";
    Regex::new(&format!(r#"toolweir['"]? +(--config[ =]+[^ ]+ +)?['"]?({verbs})([^a-z-]|$)"#))
        .expect("the tests use it")
});

impl Builtin {
    pub fn named(tool: &str) -> Option<Self> {
        Some(match tool {
            "Read" | "Grep" | "read_file" | "read_many_files" | "grep_search" | "search_file_content" => Self::Read,
            "Write" | "Edit" | "MultiEdit" | "NotebookEdit" | "apply_patch" | "write_file" | "replace" => Self::Write,
            "Bash" | "run_shell_command" => Self::Shell,
            "WebFetch" | "web_fetch" => Self::Fetch,
            "WebSearch" | "google_web_search" => Self::Search,
            _ => return None,
        })
    }

    pub fn returns(self, input: Json<'_>) -> Returns {
        let command = input.get("command").as_str().unwrap_or_default();
        let is_download = command.contains("://")
            || command.split([' ', ';', '|', '&', '(', '\n']).any(|word| ["curl", "wget", "gh"].contains(&word));
        Returns {
            private: matches!(self, Self::Read | Self::Shell),
            untrusted: matches!(self, Self::Fetch | Self::Search) || (self == Self::Shell && is_download),
        }
    }

    /// A shell can disguise anything, so this stops a blunt attempt and no more. `settings` are the config and the lock.
    /// `folder` is where the client works. Returns the real paths that the call names.
    pub fn check(
        self,
        input: Json<'_>,
        folder: &Path,
        paths: &Paths,
        state: &Path,
        settings: [&Path; 2],
    ) -> Result<Vec<PathBuf>, Refusal> {
        let own = || settings.into_iter().filter(|_| self != Self::Read).chain([state]);
        let command = input.get("command").as_str().unwrap_or_default();
        let is_named = |path: &Path| {
            let inner = path.strip_prefix(&paths.home).unwrap_or(path).display().to_string();
            // By itself, a name such as `state` is too common to refuse.
            let bare = inner.contains("toolweir").then(|| inner.clone());
            let mut spellings =
                [path.display().to_string(), format!("~/{inner}"), format!("HOME/{inner}")].into_iter().chain(bare);
            spellings.any(|spelling| command.contains(&spelling))
        };
        let real = |path: &str| {
            let is_in_home = path == "~" || path.starts_with("~/");
            paths.real(&if is_in_home { path.into() } else { folder.join(path).display().to_string() })
        };
        let real: Option<Vec<_>> = named_paths(input).map(|path| real(path.trim())).collect();
        let real = real.ok_or_else(|| {
            Refusal::new(
                "protected-path",
                "it cannot be told where this path leads. Check it, and write it without `..`",
            )
        })?;
        let is_reached = |own: &Path| {
            paths.real(&own.to_string_lossy()).is_some_and(|own| real.iter().any(|path| path.starts_with(&own)))
        };
        if own().any(|own| is_named(own) || is_reached(own))
            || (self == Self::Shell && command.contains("toolweir") && APPROVAL.is_match(&command))
        {
            return Err(Refusal::new(
                "protected-path",
                "only the user may answer Toolweir's questions or touch its files",
            ));
        }
        let has_placeholder = || input.strings().any(|text| !placeholders(text.raw()).is_empty());
        if matches!(self, Self::Write | Self::Shell) && has_placeholder() {
            return Err(Refusal::new(
                "placeholder",
                "this holds a placeholder for a secret, and writing it would destroy the real value. Use the server that it came from",
            ));
        }
        Ok(real)
    }
}

/// Those under keys such as `file_path`, and those in the headings of a Codex patch.
fn named_paths(input: Json<'_>) -> impl Iterator<Item = String> {
    const HEADINGS: [&str; 4] = ["*** Add File:", "*** Update File:", "*** Delete File:", "*** Move to:"];
    let is_path_key = |key: Json<'_>| key.as_str().is_some_and(|key| key.ends_with("path") || key.ends_with("paths"));
    let under_keys = input.members().filter(move |(key, _)| is_path_key(*key)).flat_map(|(_, value)| value.strings());
    let command = input.get("command").as_str().unwrap_or_default();
    let in_heading = |line: &str| HEADINGS.iter().find_map(|start| Some(line.trim().strip_prefix(start)?.to_owned()));
    let in_patch: Vec<_> = command.lines().filter_map(in_heading).collect();
    under_keys.filter_map(|path| Some(path.as_str()?.into_owned())).chain(in_patch)
}

/// Built-in fetching as a server, so that the one flow table and the user's rules judge it.
pub fn web_server(config: &Rc<Config>) -> Server {
    let settings = "command = 'builtin'\nprofile = 'none'\nsandbox.net = ['*']\ntools.fetch = { effect = 'read', returns = ['untrusted'] }";
    let settings = toml::from_str(settings).expect("the tests use it");
    let definition = Definition::new(r#"{"name":"fetch","inputSchema":{"type":"object","additionalProperties":true}}"#);
    let pins =
        Pins { launch: Launch::of(&settings), tools: [(FETCH.into(), Pin::new(definition))].into(), ..Pins::default() };
    Server::new(SOURCE, settings, config, Some(Rc::new(pins)))
}
