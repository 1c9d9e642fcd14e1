//! The user's `toolweir.toml`. `docs/config.md` describes each key.

use std::collections::BTreeMap;
use std::rc::Rc;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use toml::Spanned;
use wildmatch::WildMatch;

use crate::Condition;
use crate::class::{Effect, Reach, Returns};
use crate::hosts::HostGrant;
use crate::profile::{self, Profile};

/// For editors.
pub const JSON_SCHEMA: &str = include_str!("../config.schema.json");

#[derive(Debug, Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    #[cfg_attr(test, schemars(with = "BTreeMap<String, ServerConfig>"))]
    pub servers: IndexMap<String, Spanned<ServerConfig>>,
    /// `deny` beats `ask`, which beats `allow`.
    #[cfg_attr(test, schemars(with = "Vec<Rule>"))]
    pub rules: Vec<Spanned<Rule>>,
    pub context: ContextConfig,
    pub approval: Approval,
    pub audit: Audit,
    pub detection: Detection,
}

impl Config {
    pub fn parse(text: &str) -> Result<Self, ConfigError> {
        let config = Self::parse_lazily(text)?;
        let cases =
            config.servers.values().flat_map(|server| server.get_ref().tools.values()).flat_map(|tool| &tool.cases);
        for condition in
            config.rules.iter().filter_map(|rule| rule.get_ref().when.as_ref()).chain(cases.map(|case| &case.when))
        {
            let invalid =
                |problem| ConfigError::at(text, condition.offset, format!("this is not valid CEL: {problem}"));
            condition.program().map_err(invalid)?;
        }
        Ok(config)
    }

    /// Compiles no condition until a call meets it. An invalid one then counts against that call.
    pub fn parse_lazily(text: &str) -> Result<Self, ConfigError> {
        let at = |offset: usize, problem: String| ConfigError::at(text, offset, problem);
        let config: Self =
            toml::from_str(text).map_err(|error| at(error.span().unwrap_or_default().start, error.message().into()))?;
        for (name, server) in &config.servers {
            if let Some(problem) = server.get_ref().problem(name) {
                return Err(at(server.span().start, format!("server `{name}` {problem}")));
            }
        }
        for rule in &config.rules {
            if let Some(problem) = rule.get_ref().problem() {
                return Err(at(rule.span().start, problem.into()));
            }
        }
        Ok(config)
    }

    pub fn insert(&mut self, name: String, settings: ServerConfig) {
        self.servers.insert(name, Spanned::new(0..0, settings));
    }

    /// The servers that may not share a context with this one.
    pub fn rivals(&self, server: &str) -> Vec<String> {
        let groups = self.context.apart.iter().filter(|group| group.iter().any(|name| name == server));
        groups.flatten().filter(|name| *name != server).cloned().collect()
    }

    /// Settings that name no configured server. They do nothing, which for a `deny` is a danger.
    pub fn dangling(&self) -> Vec<String> {
        let names_a_server = |rule: &Rule| {
            let servers = rule.tool.text.match_indices('/').map(|(at, _)| WildMatch::new(&rule.tool.text[..at]));
            servers.into_iter().any(|server| self.servers.keys().any(|name| server.matches(name)))
        };
        let rules = self.rules.iter().map(Spanned::get_ref).filter(|rule| !names_a_server(rule));
        let apart = self.context.apart.iter().flatten().filter(|name| !self.servers.contains_key(*name));
        rules
            .map(|rule| format!("the rule for `{}` matches no configured server", rule.tool.text))
            .chain(apart.map(|name| format!("`apart` names `{name}`, which is not a configured server")))
            .collect()
    }
}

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
    /// What it may touch, beyond what its runtime needs.
    pub sandbox: Grants,
    /// By the variable in which the server sees a placeholder.
    pub secrets: BTreeMap<String, SecretConfig>,
    /// Servers whose private data its reads may follow unasked.
    pub accepts: Vec<Glob>,
    /// By name or glob.
    #[cfg_attr(test, schemars(with = "BTreeMap<String, ToolConfig>"))]
    pub tools: IndexMap<Glob, ToolConfig>,
    pub on_change: Option<OnChange>,
    /// Keys of the client's `_meta` to pass on.
    pub forward_meta: Vec<String>,
    /// Shows it all of the client's roots, and not just those inside its grants.
    pub forward_roots: bool,
    /// In seconds.
    pub start_timeout: Option<u32>,
    /// Takes its changes unreviewed, in the strictest class.
    pub danger_unpinned: bool,
    /// Packages that may run code as they are installed.
    pub install_scripts: Vec<String>,
    /// The built-in profile to use, or `none`. By default it goes by the package that the command names.
    pub profile: Option<String>,
    #[serde(skip)]
    pub builtin: Option<Rc<Profile>>,
}

impl ServerConfig {
    fn problem(&self, name: &str) -> Option<String> {
        let hosts = self.sandbox.hosts().iter().chain(self.secrets.values().flat_map(|secret| &secret.hosts));
        if let Some(problem) =
            hosts.filter(|host| !host.contains("${")).find_map(|host| host.parse::<HostGrant>().err())
        {
            return Some(format!("has a grant that cannot be read: {problem}"));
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
            (is_local == self.url.is_some(), "needs either `command` or `url`, and not both"),
            (self.command.as_deref() == Some(""), "has an empty `command`"),
            (is_local && !self.headers.is_empty(), "has `headers`, which only go with `url`"),
            (!is_local && has_local_keys, "has `args`, `env`, `cwd` or `sandbox`, which only go with `command`"),
            (!is_local && self.danger_unpinned, "has `danger_unpinned`, which is only for a local server"),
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
                "has a secret for every host. Name its hosts",
            ),
            (self.sandbox.paths().any(String::is_empty), "has an empty path among its grants"),
            (
                self.profile.as_ref().is_some_and(|name| name != "none" && !profile::is_known(name)),
                "names a `profile` that does not exist. `docs/sandbox.md` lists them",
            ),
        ];
        problems.into_iter().find(|(found, _)| *found).map(|(_, problem)| problem.into())
    }

    /// The config's settings for `tool`, then the profile's.
    pub fn tool_settings<'a>(&'a self, tool: &'a str) -> impl Iterator<Item = &'a ToolConfig> + Clone {
        self.own_tool_settings(tool).chain(self.builtin.iter().flat_map(move |profile| matching(&profile.tools, tool)))
    }

    pub fn own_tool_settings<'a>(&'a self, tool: &'a str) -> impl Iterator<Item = &'a ToolConfig> + Clone {
        matching(&self.tools, tool)
    }

    /// Its grants of hosts, and the hosts of its secrets.
    pub fn hosts(&self) -> impl Iterator<Item = &String> {
        self.sandbox.hosts().iter().chain(self.secrets.values().flat_map(|secret| &secret.hosts))
    }

    pub fn is_blocked_quietly(&self, host: &str) -> bool {
        self.builtin
            .iter()
            .flat_map(|profile| &profile.blocked_hosts)
            .any(|blocked| crate::hosts::is_host(host, blocked))
    }

    pub fn is_loopback_only(&self) -> bool {
        let is_sandboxed = self.command.is_some()
            && !self.sandbox.danger_unconfined
            && crate::container::Container::read(self).is_none();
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
    pub lasting_home: bool,
    pub unix_sockets: bool,
    pub memory_mb: Option<u32>,
    pub processes: Option<u32>,
    pub danger_unconfined: bool,
}

impl Grants {
    /// The client's project folders.
    pub const ROOTS: &str = "$roots";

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

/// A tool's class for certain arguments.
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

#[derive(Debug, Clone, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Rule {
    /// `server/tool`.
    pub tool: Glob,
    pub when: Option<Condition>,
    pub then: Then,
    #[serde(default)]
    /// Servers whose untrusted content does not make an `allow` lapse.
    pub despite: Vec<Glob>,
    #[serde(default)]
    /// Servers whose private text an `allow` lets through word for word.
    pub carries: Vec<Glob>,
}

impl Rule {
    fn problem(&self) -> Option<&'static str> {
        let problems = [
            (
                !self.tool.text.contains('/'),
                "a rule's `tool` is `server/tool`; write `*/NAME` for a tool of any server",
            ),
            (
                !self.carries.is_empty() && self.when.is_none(),
                "a rule with `carries` needs a `when` that says where the text may go",
            ),
            (
                self.then != Then::Allow && self.despite.len() + self.carries.len() > 0,
                "`despite` and `carries` only go with `then = \"allow\"`",
            ),
        ];
        problems.into_iter().find(|(found, _)| *found).map(|(_, problem)| problem)
    }
}

/// In order of strength.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum Then {
    Allow,
    Ask,
    Deny,
}

#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct ContextConfig {
    /// Groups of servers that may never share a context.
    pub apart: Vec<Vec<String>>,
    /// Hosts that a read may be sent to after private data.
    pub hosts: Vec<String>,
    /// How long a client that names no conversation inherits its previous context.
    pub idle_hours: u32,
}

impl Default for ContextConfig {
    fn default() -> Self {
        Self { apart: Vec::new(), hosts: Vec::new(), idle_hours: 6 }
    }
}

#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct Approval {
    /// Seconds that a call is held for an answer.
    pub wait: u32,
    /// Seconds that an unused yes lasts.
    pub expires: u32,
    /// Whether a waiting call opens the local page.
    pub console: bool,
}

impl Default for Approval {
    fn default() -> Self {
        Self { wait: 50, expires: 300, console: true }
    }
}

#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct Audit {
    pub rotate_bytes: u64,
}

impl Default for Audit {
    fn default() -> Self {
        Self { rotate_bytes: 16 << 20 }
    }
}

#[derive(Debug, Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct Detection {
    pub results: OnFinding,
}

/// What happens to a result that seems to hold an injected instruction.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub enum OnFinding {
    #[default]
    Notice,
    Withhold,
    DangerOff,
}

/// A name in which `*` stands for any text and `?` for one character.
#[derive(Debug, Clone, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(!from, with = "String"))]
#[serde(from = "String")]
pub struct Glob {
    pub text: String,
    pattern: WildMatch,
}

impl Glob {
    pub fn matches(&self, name: &str) -> bool {
        self.pattern.matches(name)
    }
}

impl From<String> for Glob {
    fn from(text: String) -> Self {
        Self { pattern: WildMatch::new(&text), text }
    }
}

impl PartialEq for Glob {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl Eq for Glob {}

impl std::hash::Hash for Glob {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.text.hash(state);
    }
}

#[derive(Debug, thiserror::Error)]
#[error("line {line}: {problem}\n  {line} | {source_line}")]
pub struct ConfigError {
    line: usize,
    problem: String,
    source_line: String,
}

impl ConfigError {
    fn at(text: &str, offset: usize, problem: String) -> Self {
        let line = text.as_bytes()[..offset.min(text.len())].iter().filter(|&&byte| byte == b'\n').count();
        // The message reaches logs and models, and the line may hold a token.
        let source_line = text.lines().nth(line).unwrap_or_default().trim_start_matches('\u{feff}');
        let source_line = toolweir_inspect::secrets::Scanner::default().mask(source_line).chars().take(160).collect();
        Self { line: line + 1, problem, source_line }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_json_schema_is_that_of_the_config() {
        let derived = format!("{:#}\n", schemars::schema_for!(super::Config).as_value());
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/config.schema.json");
        if std::env::var_os("UPDATE_SCHEMA").is_some() {
            std::fs::write(path, &derived).unwrap();
        }
        assert!(std::fs::read_to_string(path).unwrap() == derived, "run this test with UPDATE_SCHEMA=1");
    }
}
