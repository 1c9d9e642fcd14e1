//! Launches through `npx` and `uvx`: what they ask for, and what the lock records of the answer.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};
use toolweir_wire::Json;

use crate::config::ServerConfig;
use crate::lock::Definition;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Ecosystem {
    Npm,
    Pypi,
}

/// A launcher's command line, taken apart.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Request {
    pub ecosystem: Ecosystem,
    /// The server's own package first.
    pub specs: Vec<String>,
    /// None for the npm package's default program.
    pub program: Option<String>,
    pub python: Option<String>,
    /// What the server itself gets.
    pub args: Vec<String>,
}

impl Request {
    /// `None` if the command is no launcher; an error if it is one whose packages cannot be pinned.
    pub fn read(settings: &ServerConfig) -> Option<Result<Self, String>> {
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
        Some(Self::parse(ecosystem, rest, command == "npm"))
    }

    fn parse(ecosystem: Ecosystem, words: &[&str], drops_separator: bool) -> Result<Self, String> {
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
        let mut request = Self { ecosystem, specs: Vec::new(), program: None, python: None, args: Vec::new() };
        let (mut words, mut extras) = (words.iter().copied(), Vec::new());
        let target = loop {
            let word = words.next().ok_or("it names no package")?;
            let (flag, joined) = word.split_once('=').map_or((word, None), |(flag, value)| (flag, Some(value)));
            let mut value =
                || joined.or_else(|| words.next()).map(String::from).ok_or(format!("`{flag}` has no value"));
            match (ecosystem, flag) {
                _ if !word.starts_with('-') => break word,
                _ if HARMLESS.contains(&flag) => {}
                (Ecosystem::Npm, "-p" | "--package") | (Ecosystem::Pypi, "--from" | "--spec") => {
                    request.specs.push(value()?)
                }
                (Ecosystem::Pypi, "--with" | "-w") => extras.push(value()?),
                (Ecosystem::Pypi, "--python" | "-p") => request.python = Some(value()?),
                _ => {
                    return Err(format!(
                        "Toolweir does not know the launcher's option `{flag}`. Put registry settings in npm's or uv's own config"
                    ));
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
        request.args = words.skip_while(|word| drops_separator && *word == "--").map(Into::into).collect();
        if let Some(spec) = request.specs.iter().find(|spec| !is_registry_spec(spec)) {
            return Err(format!(
                "`{spec}` is not a package in a registry, so it has no hash to pin. Install it yourself and name its program"
            ));
        }
        if ecosystem == Ecosystem::Pypi {
            request.specs.iter_mut().for_each(|spec| *spec = spec.trim_end_matches("@latest").replacen('@', "==", 1));
        }
        Ok(request)
    }

    /// The server's own package, as its registry spells it.
    pub fn name(&self) -> String {
        let spec = &self.specs[0];
        match self.ecosystem {
            Ecosystem::Npm => {
                spec.rsplit_once('@').map(|(name, _)| name).filter(|name| !name.is_empty()).unwrap_or(spec).into()
            }
            Ecosystem::Pypi => python_name(spec).to_lowercase().replace(['_', '.'], "-"),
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

    /// Whether `pin` was resolved for this request.
    pub fn is_met_by(&self, pin: &PackagePin) -> bool {
        (self.ecosystem, &self.specs, &self.python) == (pin.ecosystem, &pin.specs, &pin.python)
    }
}

fn python_name(spec: &str) -> &str {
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

/// A whole dependency tree, with exact versions and hashes. It names no registry.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PackagePin {
    pub ecosystem: Ecosystem,
    pub specs: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub python: Option<String>,
    /// For npm, the `packages` of a lockfile. For PyPI, each requirement with its hashes.
    pub tree: Definition,
}

impl PackagePin {
    /// Each package's versions, by name.
    pub fn versions(&self) -> BTreeMap<String, Vec<String>> {
        let mut versions: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (key, entry) in self.entries() {
            let (name, version) = match self.ecosystem {
                Ecosystem::Npm => (
                    key.rsplit("node_modules/").next().unwrap_or_default(),
                    entry.get("version").as_str().unwrap_or_default().into_owned(),
                ),
                Ecosystem::Pypi => (
                    python_name(&key),
                    key.split("==").nth(1).and_then(|rest| rest.split(' ').next()).unwrap_or_default().into(),
                ),
            };
            versions.entry(name.into()).or_default().push(version);
        }
        versions
    }

    /// The npm packages that want to run code as they are installed.
    pub fn with_install_scripts(&self) -> Vec<String> {
        let scripted = self
            .entries()
            .filter(|(_, entry)| entry.get("hasInstallScript").is_true() && !entry.get("optional").is_true());
        scripted.filter_map(|(key, _)| key.rsplit("node_modules/").next().map(Into::into)).collect()
    }

    /// `npm ci` installs an entry that has no hash, so this is checked before any installer sees the tree.
    pub fn check(&self) -> Result<(), String> {
        let is_hash = |json: Json<'_>, prefix: &str, length: usize| {
            json.escaped().and_then(|text| text.strip_prefix(prefix)).is_some_and(|hash| {
                hash.len() == length && hash.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+/=".contains(&byte))
            })
        };
        for (key, entry) in self.entries() {
            let (is_from_registry, has_hash) = match self.ecosystem {
                Ecosystem::Npm => (
                    key.starts_with("node_modules/")
                        && !key.contains("..")
                        && !entry.get("resolved").is_present()
                        && !entry.get("link").is_present(),
                    is_hash(entry.get("integrity"), "sha512-", 88) || entry.get("inBundle").is_true(),
                ),
                Ecosystem::Pypi => (
                    key.contains("==")
                        && !key.contains(['@', '/', ':', '\n', '\r', '\\'])
                        && !key.starts_with('-')
                        && !key.contains(" -"),
                    entry.items().next().is_some() && entry.items().all(|hash| is_hash(hash, "sha256:", 64)),
                ),
            };
            if !is_from_registry || !has_hash {
                return Err(format!(
                    "`{key}` {}",
                    if is_from_registry { "has no valid hash" } else { "does not come from a registry" }
                ));
            }
        }
        if self.entries().next().is_none() { Err("it holds no package".into()) } else { Ok(()) }
    }

    fn entries(&self) -> impl Iterator<Item = (String, Json<'_>)> {
        self.tree
            .json()
            .members()
            .filter_map(|(key, entry)| Some((key.as_str()?.into_owned(), entry)))
            .filter(|(key, _)| !key.is_empty())
    }
}
