//! Launches through `npx` and `uvx`: what they ask for.

pub mod registry;

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::json;
use toolweir_wire::Digest;

use crate::config::ServerConfig;
use registry::{is_npm_choice, is_npm_login, is_uv_choice, is_uv_login, npm_key, without_logins};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Ecosystem {
    Npm,
    Pypi,
}

/// A launcher's command line, taken apart.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PackageRequest {
    pub ecosystem: Ecosystem,
    /// The server's own package first.
    pub specs: Vec<String>,
    /// None for the npm package's default program.
    pub program: Option<String>,
    pub python: Option<String>,
    /// What the server itself gets.
    pub args: Vec<String>,
    /// The launcher's other options, under the names of the variables that mean the same.
    options: BTreeMap<String, String>,
    /// Whether the launcher would run a copy that is already installed.
    pub prefers_installed: bool,
    /// `uvx NAME@latest`
    pub wants_latest: bool,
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
        "`{0}` is not a package in a registry, so it has no published hash to check. Install it yourself and name its program in `command`"
    )]
    NotInRegistry(String),
    #[error(
        "it has `danger_unconfined` and gives its launcher options, so the command runs as written and its packages are not checked"
    )]
    OptionsOutsideSandbox,
}

impl PackageRequest {
    /// Takes a server's command line apart. It is `None` if the command is no launcher.
    pub fn read(settings: &ServerConfig) -> Option<Result<Self, LauncherError>> {
        let command = Path::new(settings.command.as_ref()?).file_name()?.to_str()?;
        let words: Vec<_> = settings.args.iter().map(String::as_str).collect();
        let (ecosystem, rest) = match (command, &words[..]) {
            ("npx" | "bunx" | "pnpx", rest)
            | ("npm", ["exec" | "x", rest @ ..])
            | ("pnpm" | "yarn", ["dlx", rest @ ..]) => (Ecosystem::Npm, rest),
            ("uvx", rest) | ("uv", ["tool", "run", rest @ ..]) | ("pipx", ["run", rest @ ..]) => {
                (Ecosystem::Pypi, rest)
            }
            _ => return None,
        };
        Some(Self::parse(ecosystem, rest, command).and_then(|request| match request.options.is_empty() {
            false if settings.sandbox.danger_unconfined => Err(LauncherError::OptionsOutsideSandbox),
            _ => Ok(request),
        }))
    }

    fn parse(ecosystem: Ecosystem, words: &[&str], command: &str) -> Result<Self, LauncherError> {
        let mut request = Self {
            ecosystem,
            specs: Vec::new(),
            program: None,
            python: None,
            args: Vec::new(),
            options: BTreeMap::new(),
            prefers_installed: ["npx", "npm", "bunx", "uvx", "uv"].contains(&command),
            wants_latest: false,
        };
        let (mut words, mut extras) = (words.iter().copied(), Vec::new());
        let target = loop {
            let word = words.next().ok_or(LauncherError::NoPackage)?;
            let (flag, joined) = word.split_once('=').map_or((word, None), |(flag, value)| (flag, Some(value)));
            let mut value = || {
                joined
                    .or_else(|| words.next())
                    .map(String::from)
                    .ok_or_else(|| LauncherError::MissingValue(flag.into()))
            };
            match (ecosystem, flag) {
                _ if !word.starts_with('-') => break word,
                (Ecosystem::Pypi, "--isolated") => request.prefers_installed = false,
                _ if HARMLESS.contains(&flag) => {}
                (Ecosystem::Npm, "-p" | "--package") | (Ecosystem::Pypi, "--from" | "--spec") => {
                    request.specs.push(value()?)
                }
                (Ecosystem::Pypi, "--with" | "-w") => extras.extend(requirements_in(&value()?)),
                (Ecosystem::Pypi, "--python" | "-p") => request.python = Some(value()?),
                _ => {
                    let (variable, takes_value) =
                        variable_for(ecosystem, flag).ok_or_else(|| LauncherError::UnknownOption(flag.into()))?;
                    let value = if takes_value { value()? } else { joined.unwrap_or("true").into() };
                    let separator = if variable == "UV_FIND_LINKS" { "," } else { " " };
                    let is_list = ["UV_INDEX", "UV_EXTRA_INDEX_URL", "UV_FIND_LINKS"].contains(&variable.as_str());
                    let earlier = request.options.remove(&variable).filter(|_| is_list);
                    request
                        .options
                        .insert(variable, earlier.map(|earlier| earlier + separator).unwrap_or_default() + &value);
                }
            }
        };
        if !request.specs.is_empty() || ecosystem == Ecosystem::Pypi {
            request.program = Some(python_name(target).into());
        }
        if request.specs.is_empty() {
            request.specs.push(target.into());
        }
        request.specs.append(&mut extras);
        request.args = words.skip_while(|word| command == "npm" && *word == "--").map(Into::into).collect();
        if let Some(spec) = request.specs.iter().find(|spec| !is_registry_spec(spec)) {
            return Err(LauncherError::NotInRegistry(spec.clone()));
        }
        if ecosystem == Ecosystem::Pypi {
            request.wants_latest = request.specs[0].ends_with("@latest");
            request.prefers_installed &= !request.wants_latest;
            for spec in &mut request.specs {
                *spec = spec.trim_end_matches("@latest").replacen('@', "==", 1);
            }
        }
        Ok(request)
    }

    /// The server's own package, as its registry spells it.
    pub fn name(&self) -> String {
        let spec = &self.specs[0];
        match self.ecosystem {
            Ecosystem::Npm => npm_name_and_range(spec).0.into(),
            Ecosystem::Pypi => normal_name(python_name(spec)),
        }
    }

    /// Whether it names one version of its own package.
    pub fn is_exact(&self) -> bool {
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
        let variables = settings.env.clone().into_iter().chain(secrets).chain(self.options.clone());
        let usual = |name: String| npm_key(&name).map_or(name, |key| format!("npm_config_{key}"));
        variables.filter(|(name, _)| is_setting(name)).map(|(name, value)| (usual(name), value)).collect()
    }

    pub fn names_a_file(variable: &str) -> bool {
        ["UV_CONFIG_FILE", "UV_CONSTRAINT", "UV_OVERRIDE", "XDG_CONFIG_HOME", "NETRC"].contains(&variable)
            || npm_key(variable).is_some_and(|key| ["userconfig", "cafile"].contains(&key.as_str()))
    }

    /// Stands for the entry's choice of registries and versions in the lock, whatever its logins are.
    pub fn settings_digest(&self, settings: &ServerConfig) -> Option<String> {
        let mut choices = self.installer_settings(settings);
        choices.retain(|name, _| !is_uv_login(name) && !npm_key(name).is_some_and(|key| is_npm_login(&key)));
        (!choices.is_empty()).then(|| Digest::of(&[without_logins(&json!(choices).to_string()).as_bytes()]).short(16))
    }
}

/// Options that change neither what is resolved nor what runs.
const HARMLESS: [&str; 13] = [
    "-y",
    "--yes",
    "-q",
    "--quiet",
    "--silent",
    "--prefer-offline",
    "--prefer-online",
    "--isolated",
    "--refresh",
    "--no-cache",
    "--native-tls",
    "--no-progress",
    "--",
];

/// The variable that means the same as a launcher's option, and whether the option takes a value.
fn variable_for(ecosystem: Ecosystem, flag: &str) -> Option<(String, bool)> {
    let name = match flag {
        "-i" => "index-url",
        "--constraints" => "constraint",
        "--overrides" => "override",
        "-f" if ecosystem == Ecosystem::Pypi => "find-links",
        flag => flag.strip_prefix("--")?,
    };
    let is_switch =
        ["-deps", "-strict", "managed-python"].iter().any(|end| name.ends_with(end)) || name.starts_with("no-");
    let (variable, is_known, is_idle_switch) = match ecosystem {
        Ecosystem::Npm => (
            format!("npm_config_{name}"),
            is_npm_choice(name) || ["userconfig", "loglevel", "cache"].contains(&name),
            ["no", "no-install", "no-audit", "no-fund", "no-update-notifier", "ignore-scripts"].contains(&name),
        ),
        Ecosystem::Pypi => {
            let variable = format!("UV_{}", name.to_uppercase().replace('-', "_"));
            let is_known = is_uv_choice(&variable) || ["config-file", "cache-dir", "color"].contains(&name);
            (variable, is_known, ["system-certs", "verbose", "no-python-downloads"].contains(&name))
        }
    };
    (is_known || is_idle_switch).then_some((variable, !is_switch && !is_idle_switch))
}

/// `--with a,b` names two packages, but `a>1,<2` and `a[b,c]` name one.
fn requirements_in(list: &str) -> Vec<String> {
    let mut requirements: Vec<String> = Vec::new();
    for part in list.split(',') {
        let starts_name = part.trim_start().starts_with(|first: char| first.is_ascii_alphanumeric());
        match requirements.last_mut() {
            Some(last) if !starts_name || last.contains('[') != last.contains(']') => *last += &format!(",{part}"),
            _ => requirements.push(part.trim().into()),
        }
    }
    requirements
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

fn is_registry_spec(spec: &str) -> bool {
    let unscoped = spec.strip_prefix('@').and_then(|scoped| scoped.split_once('/')).map_or(spec, |(_, name)| name);
    let is_archive = [".tgz", ".tar.gz", ".whl", ".zip"].iter().any(|ending| spec.ends_with(ending));
    unscoped.starts_with(|first: char| first.is_ascii_alphanumeric())
        && !spec.contains([':', '#', '$', '\n', '\r', '\\'])
        && !unscoped.contains('/')
        && !is_archive
}
