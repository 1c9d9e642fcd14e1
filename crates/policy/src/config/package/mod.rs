//! Launches through `npx` and `uvx`: what they ask for.

mod command_line;
pub mod env_file;
mod git;
mod options;
pub mod registry;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::json;
use toolweir_wire::Digest;

use crate::config::ServerConfig;
use command_line::CommandLine;
pub use git::{Repository, is_commit};
use registry::{is_npm_choice, is_npm_login, is_uv_choice, is_uv_login, npm_key, without_logins};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Ecosystem {
    Npm,
    Pypi,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Launcher {
    Npx,
    NpmExec,
    Bunx,
    Pnpm,
    Yarn,
    Uvx,
    Pipx,
}

/// A launcher's command line, taken apart.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PackageRequest {
    pub launcher: Launcher,
    pub ecosystem: Ecosystem,
    /// The server's own package first.
    pub specs: Vec<String>,
    /// None for the package's default program.
    pub program: Option<String>,
    pub python: Option<String>,
    /// What the server itself gets.
    pub args: Vec<String>,
    /// The launcher's other options, under the names of the variables that mean the same.
    options: BTreeMap<String, String>,
    /// Those that have no variable, as npm or `uv pip` takes them.
    pub installer_args: Vec<String>,
    pub start: StartOptions,
    /// Where the specs that are git addresses lead, in their order.
    pub repositories: Vec<Repository>,
    /// Whether the launcher would run a copy that is already installed.
    pub prefers_installed: bool,
    /// Whether it would run no other, as with `npx --no-install`.
    pub needs_installed: bool,
    /// `uvx NAME@latest`
    pub wants_latest: bool,
}

/// The launcher's options that are about the server's start, unexpanded.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct StartOptions {
    pub env_files: Vec<String>,
    pub directory: Option<String>,
    pub node_options: Option<String>,
    pub uses_bun: bool,
}

/// Why the exact packages behind the user's launcher command cannot be recorded in the lock.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum LauncherError {
    #[error("its `args` name no package. Add the package that the launcher should run")]
    NoPackage,
    #[error("the option `{0}` in its `args` has no value")]
    MissingValue(String),
    #[error("Toolweir does not know the launcher's option `{0}`. Leave it out, or put it in npm's or uv's own config")]
    UnknownOption(String),
    #[error(
        "`{0}` is neither a package in a registry nor a git address, so it has no hash or commit to check. Install it yourself and name its program in `command`"
    )]
    NotInRegistry(String),
    #[error(
        "it has `danger_unconfined` and gives its launcher options or a git address, so the command runs as written and its packages are not checked"
    )]
    OptionsOutsideSandbox,
}

impl Launcher {
    pub fn ecosystem(self) -> Ecosystem {
        if matches!(self, Self::Uvx | Self::Pipx) { Ecosystem::Pypi } else { Ecosystem::Npm }
    }

    /// The variables by which it names registries, each with the one that means the same to npm or uv.
    pub fn own_variables(self) -> &'static [(&'static str, &'static str)] {
        match self {
            Self::Bunx => &[("BUN_CONFIG_REGISTRY", "npm_config_registry")],
            Self::Pnpm => &[("pnpm_config_registry", "npm_config_registry")],
            Self::Pipx => &[("PIP_INDEX_URL", "UV_INDEX_URL"), ("PIP_EXTRA_INDEX_URL", "UV_EXTRA_INDEX_URL")],
            _ => &[],
        }
    }
}

impl PackageRequest {
    /// Takes a server's command line apart. It is `None` if the command is no launcher.
    pub fn read(settings: &ServerConfig) -> Option<Result<Self, LauncherError>> {
        CommandLine::of(settings).map(CommandLine::read)
    }

    /// The server's own package, as its registry spells it, or else its repository.
    pub fn name(&self) -> String {
        let spec = &self.specs[0];
        match self.ecosystem {
            _ if let Some(repository) = self.own_repository() => repository.name(),
            Ecosystem::Npm => npm_name_and_range(spec).0.into(),
            Ecosystem::Pypi => normal_name(python_name(spec)),
        }
    }

    /// Where the server's own package comes from, if not from a registry.
    pub fn own_repository(&self) -> Option<&Repository> {
        self.repositories.first().filter(|_| Repository::read(self.ecosystem, &self.specs[0]).is_some())
    }

    /// Whether the entry has uv ask the `keyring` program for logins, if it says.
    pub fn keyring_provider(&self) -> Option<&str> {
        self.options.get("UV_KEYRING_PROVIDER").map(String::as_str)
    }

    /// Whether it names one version of its own package.
    pub fn is_exact(&self) -> bool {
        if let Some(repository) = self.own_repository() {
            return repository.commit().is_some();
        }
        let version = self
            .specs
            .first()
            .and_then(|spec| spec.rsplit_once("==").or(spec.rsplit_once('@')))
            .map_or("", |(_, version)| version);
        version.starts_with(|first: char| first.is_ascii_digit())
            && version.contains('.')
            && !version.contains(['x', '*', ' '])
    }

    /// What the entry tells its installer, by variable and unexpanded. Its other variables could run code there.
    pub fn installer_settings(&self, settings: &ServerConfig) -> BTreeMap<String, String> {
        let is_setting = |name: &String| match (self.ecosystem, npm_key(name)) {
            (Ecosystem::Npm, Some(key)) => is_npm_choice(&key) || is_npm_login(&key) || Self::names_a_file(name),
            (Ecosystem::Pypi, None) => is_uv_choice(name) || is_uv_login(name) || Self::names_a_file(name),
            _ => false,
        };
        let secrets = settings.secrets.keys().map(|name| (name.clone(), format!("${{{name}}}")));
        let variables: Vec<_> = settings.env.clone().into_iter().chain(secrets).collect();
        let translated = self.launcher.own_variables().iter().filter_map(|(own, usual)| {
            Some(((*usual).to_owned(), variables.iter().rfind(|(name, _)| name == own)?.1.clone()))
        });
        let variables = variables.iter().cloned().chain(translated).chain(self.options.clone());
        let usual = |name: String| npm_key(&name).map_or(name, |key| format!("npm_config_{key}"));
        variables.filter(|(name, _)| is_setting(name)).map(|(name, value)| (usual(name), value)).collect()
    }

    pub fn names_a_file(variable: &str) -> bool {
        ["UV_CONFIG_FILE", "XDG_CONFIG_HOME", "NETRC"].contains(&variable)
            || registry::REQUIREMENT_FILES.contains(&variable)
            || npm_key(variable).is_some_and(|key| ["userconfig", "cafile"].contains(&key.as_str()))
    }

    /// Stands for the entry's choice of registries and versions in the lock, whatever its logins are.
    pub fn settings_digest(&self, settings: &ServerConfig) -> Option<String> {
        let mut choices = self.installer_settings(settings);
        choices.retain(|name, _| !is_uv_login(name) && !npm_key(name).is_some_and(|key| is_npm_login(&key)));
        choices.extend((!self.installer_args.is_empty()).then(|| ("arguments".into(), self.installer_args.join(" "))));
        (!choices.is_empty()).then(|| Digest::of(&[without_logins(&json!(choices).to_string()).as_bytes()]).short(16))
    }
}

/// The range is empty if the spec gives none.
pub fn npm_name_and_range(spec: &str) -> (&str, &str) {
    spec.rsplit_once('@').filter(|(name, _)| !name.is_empty()).unwrap_or((spec, ""))
}

/// A Python package's name, as registries spell it.
pub fn normal_name(name: &str) -> String {
    name.to_lowercase().replace(['_', '.'], "-")
}

pub(crate) fn python_name(spec: &str) -> &str {
    spec.split(|character: char| !character.is_ascii_alphanumeric() && !"-_.".contains(character))
        .next()
        .unwrap_or_default()
}
