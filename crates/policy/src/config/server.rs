//! One server's table in the config.

use std::collections::BTreeMap;
use std::sync::Arc;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::Condition;
use super::package::PackageRequest;
use super::tool_traits::{Effect, Reach, Returns};
use super::{Glob, OauthConfig};
use crate::config::profile::Profile;
use crate::hosts::HostGrant;

#[derive(Debug, Clone, Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct ServerConfig {
    /// The program, looked up on `PATH`. No shell is involved.
    pub command: Option<String>,
    pub args: Vec<String>,
    /// All that the server gets, beyond a harmless minimum. `${NAME}` comes from the gateway's environment.
    pub env: BTreeMap<String, String>,
    pub cwd: Option<String>,
    /// A remote server, in place of `command`.
    pub url: Option<String>,
    pub headers: BTreeMap<String, String>,
    /// How `toolweir login` signs in to a remote server.
    pub oauth: OauthConfig,
    /// What it may touch, beyond what its runtime needs.
    pub sandbox: Grants,
    /// Secrets that Toolweir adds to its requests, each under the variable in which the server sees a placeholder instead.
    pub secrets: BTreeMap<String, SecretConfig>,
    /// Its reads run without a question even after the model has read private data from these servers.
    pub accepts: Vec<Glob>,
    /// Settings for its tools, by name or glob.
    #[cfg_attr(test, schemars(with = "BTreeMap<String, ToolConfig>"))]
    pub tools: IndexMap<Glob, ToolConfig>,
    pub on_change: Option<OnChange>,
    /// Keys of the client's `_meta` to pass on.
    pub forward_meta: Vec<String>,
    /// Shows it all of the client's roots, and not just those inside its grants.
    pub forward_roots: bool,
    /// Seconds that it may take to start.
    pub start_timeout: Option<u32>,
    /// Lets its new and changed tools through without review. Each counts as a write.
    pub danger_unpinned: bool,
    /// Packages that may run code as they are installed.
    pub install_scripts: Vec<String>,
    /// The profile to use, or `none`. By default it goes by the package that the command names.
    pub profile: Option<String>,
    /// The profile in force, which may be built in or from a file of the user's.
    #[serde(skip)]
    pub builtin: Option<Arc<Profile>>,
}

impl ServerConfig {
    /// Labels and rules use this name for a client's own tools, so a server with it would get their data as its own.
    pub const RESERVED_NAME: &str = "builtin";

    /// Each change of folder before the server starts: its `cwd`, then that of a launcher which Toolweir stands in for.
    pub fn folder_changes(&self) -> impl Iterator<Item = String> {
        let request = PackageRequest::read(self).and_then(Result::ok).filter(|_| !self.danger_unpinned);
        self.cwd.clone().into_iter().chain(request.and_then(|request| request.start.directory))
    }

    /// Whether it works in a folder of its own, and not in the project that the client has open.
    pub fn has_own_folder(&self) -> bool {
        self.folder_changes().next().is_some()
    }

    /// The first thing that is wrong with this table, in words that follow the server's name.
    pub fn problem(&self, name: &str) -> Option<String> {
        if name == Self::RESERVED_NAME {
            return Some("has the name that stands for a client's own tools. Give it another".into());
        }
        if let Some(problem) =
            self.hosts().filter(|host| !host.contains("${")).find_map(|host| host.parse::<HostGrant>().err())
        {
            return Some(format!("has a wrong entry in `sandbox.net` or a secret's `hosts`: {problem}"));
        }
        if let Some(problem) = self.oauth.problem(self.url.as_deref().unwrap_or_default()) {
            return Some(problem.into());
        }
        let is_source = |from: &str| {
            ["env:", "keyring:", "file:"]
                .iter()
                .any(|kind| from.strip_prefix(kind).is_some_and(|rest| !rest.is_empty()))
        };
        let is_local = self.command.is_some();
        let has_local_keys =
            !self.args.is_empty() || !self.env.is_empty() || self.cwd.is_some() || self.sandbox != Grants::default();
        let problems = [
            (
                name.is_empty() || name.chars().any(toolweir_inspect::hidden::is_invisible),
                "needs a name of visible characters",
            ),
            (
                is_local == self.url.is_some(),
                "needs either `command` or `url`, and not both. Use `command` for a program on this machine, and `url` for a remote server",
            ),
            (self.command.as_deref() == Some(""), "has an empty `command`. Name the program to run"),
            (
                is_local && !self.headers.is_empty(),
                "has `headers`, which only go with `url`. Give a local server its values in `env`",
            ),
            (is_local && self.oauth != OauthConfig::default(), "has `oauth`, which only goes with `url`. Remove it"),
            (
                !is_local && has_local_keys,
                "has `args`, `env`, `cwd` or `sandbox`, which only go with `command`. Remove them, and give a remote server its values in `headers`",
            ),
            (!is_local && self.danger_unpinned, "has `danger_unpinned`, which is only for a local server. Remove it"),
            (
                self.env.keys().any(|name| name.is_empty() || name.contains(['=', '\0'])),
                "has an `env` name that is empty or holds `=`",
            ),
            (
                self.secrets.values().any(|secret| !is_source(&secret.from)),
                "has a secret whose `from` is not env:NAME, keyring:NAME or file:PATH",
            ),
            (
                self.secrets
                    .values()
                    .flat_map(|secret| &secret.hosts)
                    .any(|host| host == "*" || host.starts_with("*:")),
                "has a secret that could be sent to every host. Replace `*` in its `hosts` with the hosts that it is for",
            ),
            (
                self.sandbox.paths().any(String::is_empty),
                "has an empty path in `sandbox.read` or `sandbox.write`. Remove it, or name a file or folder",
            ),
        ];
        problems.into_iter().find(|(found, _)| *found).map(|(_, problem)| problem.into())
    }

    /// The config's settings for `tool`, then the profile's.
    pub fn tool_settings<'a>(&'a self, tool: &'a str) -> impl Iterator<Item = &'a ToolConfig> + Clone {
        self.own_tool_settings(tool).chain(self.builtin.iter().flat_map(move |profile| matching(&profile.tools, tool)))
    }

    /// The config's settings for `tool`, without the profile's.
    pub fn own_tool_settings<'a>(&'a self, tool: &'a str) -> impl Iterator<Item = &'a ToolConfig> + Clone {
        matching(&self.tools, tool)
    }

    /// Whether the user's own config, and not just a profile, says what the tool returns.
    pub fn states_returns(&self, tool: &str) -> bool {
        self.own_tool_settings(tool).any(|settings| settings.returns.is_some())
    }

    /// The hosts that it may reach: those of `sandbox.net`, and those of its secrets.
    pub fn hosts(&self) -> impl Iterator<Item = &String> {
        self.sandbox.hosts().iter().chain(self.secrets.values().flat_map(|secret| &secret.hosts))
    }

    /// Whether Toolweir itself knows this server, and so knows that its package runs no script of the user's.
    pub fn has_built_in_profile(&self) -> bool {
        self.builtin.as_ref().is_some_and(|profile| profile.is_built_in())
    }

    /// Whether its profile knows `host` as one that it calls only for its makers' sake, and so is refused unasked.
    pub fn is_blocked_quietly(&self, host: &str) -> bool {
        self.builtin
            .iter()
            .flat_map(|profile| &profile.blocked_hosts)
            .any(|blocked| crate::hosts::is_host(host, blocked))
    }

    /// Whether the sandbox keeps it from every host beyond this machine.
    pub fn is_loopback_only(&self) -> bool {
        let is_sandboxed = self.command.is_some()
            && !self.sandbox.danger_unconfined
            && crate::config::container::Container::read(self).is_none();
        is_sandboxed && self.hosts().all(|host| host.parse::<HostGrant>().is_ok_and(|grant| grant.is_loopback()))
    }
}

/// The tool's own entry first, then each glob in the file's order.
fn matching<'a>(tools: &'a IndexMap<Glob, ToolConfig>, tool: &'a str) -> impl Iterator<Item = &'a ToolConfig> + Clone {
    let exact = tools.iter().filter(move |(glob, _)| glob.text == tool);
    let globs = tools.iter().filter(move |(glob, _)| glob.text != tool && glob.matches(tool));
    exact.chain(globs).map(|(_, settings)| settings)
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct Grants {
    pub read: Vec<String>,
    pub write: Vec<String>,
    /// `host`, `host:port`, `host:*`, `*.domain` or `*`. Unset, a profile may fill it in; empty, it may not.
    pub net: Option<Vec<String>>,
    /// Whether its private home is kept between starts, as it is by default. `true` also says that it keeps your data there.
    pub lasting_home: Option<bool>,
    pub unix_sockets: bool,
    pub memory_mb: Option<u32>,
    pub processes: Option<u32>,
    pub danger_unconfined: bool,
}

impl Grants {
    /// The word that stands for the client's project folders in a list of paths.
    pub const ROOTS: &str = "$roots";

    /// An entry of such a list, as a sentence names it.
    pub fn in_words(path: &str) -> &str {
        if path == Self::ROOTS { "your project" } else { path }
    }

    pub fn paths(&self) -> impl Iterator<Item = &String> {
        self.read.iter().chain(&self.write)
    }

    pub fn hosts(&self) -> &[String] {
        self.net.as_deref().unwrap_or_default()
    }

    pub fn has_roots(&self) -> bool {
        !self.danger_unconfined && self.paths().any(|path| path == Self::ROOTS)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct SecretConfig {
    /// `env:NAME`, `keyring:NAME` or `file:PATH`. A profile writes plain `env` for the server's own `env` entry.
    pub from: String,
    #[serde(default)]
    pub hosts: Vec<String>,
    /// The header that carries it, if that is none of the usual ones.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub header: Option<String>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct ToolConfig {
    pub effect: Option<Effect>,
    pub returns: Option<Returns>,
    pub reach: Option<Reach>,
    pub cases: Vec<Case>,
    /// Arguments that only steer the server, and are not sent on.
    pub local_arguments: Vec<String>,
    pub on_change: Option<OnChange>,
    pub allow_undeclared: Option<bool>,
    pub allow_protected_paths: Option<bool>,
}

/// What a tool does when its arguments meet a condition.
#[derive(Debug, Clone, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Case {
    pub when: Condition,
    pub effect: Option<Effect>,
    pub returns: Option<Returns>,
    pub reach: Option<Reach>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub enum OnChange {
    #[default]
    Hold,
    KeepPinned,
}
