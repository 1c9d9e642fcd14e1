//! The user's `toolweir.toml`. `docs/config.md` describes each key.

pub(crate) mod condition;
pub mod container;
pub mod credentials;
mod oauth;
pub mod package;
pub mod profile;
mod rule;
mod server;
pub(crate) mod tool_traits;
pub mod variables;

use indexmap::IndexMap;
use serde::Deserialize;
use toml::Spanned;
use wildmatch::WildMatch;

pub use condition::{Condition, ConditionError};
pub use oauth::OauthConfig;
pub use profile::Profiles;
pub use rule::{Glob, Rule, Then};
pub use server::{Case, Grants, OnChange, SecretConfig, ServerConfig, ToolConfig};

/// The JSON Schema of the config, with which editors complete and check it.
pub const JSON_SCHEMA: &str = include_str!("../../config.schema.json");

#[derive(Debug, Clone, Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    #[cfg_attr(test, schemars(with = "std::collections::BTreeMap<String, ServerConfig>"))]
    pub servers: IndexMap<String, Spanned<ServerConfig>>,
    /// `deny` beats `ask`, which beats `allow`.
    #[cfg_attr(test, schemars(with = "Vec<Rule>"))]
    pub rules: Vec<Spanned<Rule>>,
    pub profiles: Profiles,
    pub context: ContextConfig,
    pub approval: Approval,
    pub audit: Audit,
    pub detection: Detection,
}

impl Config {
    /// Reads a config and checks all of it, conditions included.
    pub fn parse(text: &str) -> Result<Self, ConfigError> {
        let config = Self::parse_lazily(text)?;
        let cases =
            config.servers.values().flat_map(|server| server.get_ref().tools.values()).flat_map(|tool| &tool.cases);
        for condition in
            config.rules.iter().filter_map(|rule| rule.get_ref().when.as_ref()).chain(cases.map(|case| &case.when))
        {
            condition.program().map_err(|error| ConfigError::at(text, condition.offset, error.to_string()))?;
        }
        Ok(config)
    }

    /// Like `parse`, but compiles no condition until a call meets it, which keeps start-up short. An invalid condition
    /// then counts against that call.
    pub fn parse_lazily(text: &str) -> Result<Self, ConfigError> {
        let at = |offset: usize, problem: String| ConfigError::at(text, offset, problem);
        let config: Self =
            toml::from_str(text).map_err(|error| at(error.span().unwrap_or_default().start, error.message().into()))?;
        if let Some((file, problem)) = config.profiles.problem() {
            return Err(at(text.rfind(file).unwrap_or_default(), problem));
        }
        for (name, server) in &config.servers {
            let settings = server.get_ref();
            if let Some(problem) = settings.problem(name).or_else(|| config.profiles.problem_with(settings)) {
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

    /// Describes the settings that name no configured server. They do nothing, which for a `deny` is a danger.
    pub fn dangling(&self) -> Vec<String> {
        let names_a_server = |rule: &Rule| {
            let servers = rule.tool.text.match_indices('/').map(|(at, _)| WildMatch::new(&rule.tool.text[..at]));
            servers.into_iter().any(|server| self.servers.keys().any(|name| server.matches(name)))
        };
        let rules = self.rules.iter().map(Spanned::get_ref).filter(|rule| !names_a_server(rule));
        let apart = self.context.apart.iter().flatten().filter(|name| !self.servers.contains_key(*name));
        rules
            .map(|rule| format!("the rule for `{}` matches no configured server, so it has no effect", rule.tool.text))
            .chain(apart.map(|name| {
                format!(
                    "`context.apart` names `{name}`, which is not a configured server, so nothing is kept apart from it"
                )
            }))
            .collect()
    }
}

#[derive(Debug, Clone, Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct ContextConfig {
    /// Groups of servers. One conversation may use only one server of each group.
    pub apart: Vec<Vec<String>>,
    /// Hosts that the model may visit without a question, even after it has read private data.
    pub hosts: Vec<String>,
    /// How long a client that names no conversation inherits its previous context. By default there is no limit.
    pub idle_hours: Option<u32>,
}

#[derive(Debug, Clone, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct Approval {
    /// Seconds that a call waits for your answer.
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

#[derive(Debug, Clone, Deserialize)]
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

#[derive(Debug, Clone, Default, Deserialize)]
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

/// A mistake in the user's config, with the line that holds it.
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
        let secrets = crate::config::credentials::in_value("", source_line).into_iter().map(|span| (span, "[secret]"));
        let source_line = toolweir_inspect::secrets::splice(source_line, secrets).chars().take(160).collect();
        Self { line: line + 1, problem, source_line }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    #[expect(clippy::disallowed_methods, reason = "it compares, and on request rewrites, a file of the repository")]
    fn the_json_schema_is_that_of_the_config() {
        let derived = format!("{:#}\n", schemars::schema_for!(super::Config).as_value());
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/config.schema.json");
        if std::env::var_os("UPDATE_SCHEMA").is_some() {
            std::fs::write(path, &derived).unwrap();
        }
        assert!(std::fs::read_to_string(path).unwrap() == derived, "run this test with UPDATE_SCHEMA=1");
    }
}
