//! What the lock records of a server's packages.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use toolweir_wire::{Digest, Json};

use crate::config::package::{Ecosystem, PackageRequest, Repository, is_commit, python_name};
use crate::pins::lock::Definition;

/// A whole dependency tree, with exact versions and hashes. It names no registry.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PackagePin {
    pub ecosystem: Ecosystem,
    pub specs: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub python: Option<String>,
    /// For npm, the `packages` of a lockfile. For PyPI, each requirement with its hashes. A package from git has a
    /// commit in the place of hashes.
    pub tree: Definition,
}

/// What a tree was resolved under, beyond its request. It is kept in the tree's root entry, whose name is empty.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
pub struct PackageOrigin {
    /// The digest of the registry settings in the server's entry.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub entry: Option<String>,
    /// The digest of those in its project.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub project: Option<String>,
    /// The version of Python, such as `3.12`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub python: Option<String>,
    /// The program to run, if the request named that and not its npm package, or named only a repository.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub program: Option<String>,
}

/// Why a list of packages, from the lock or from an installer, must not be installed.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum PackagePinError {
    #[error("`{0}` comes neither from a registry nor from a repository that the command names")]
    NotFromRegistry(String),
    #[error("`{0}` has no valid hash")]
    NoHash(String),
    #[error("it holds no package")]
    Empty,
}

impl PackageOrigin {
    /// Whether `new` lacks the project's registry, and the entry has named none in its place.
    pub fn is_left_behind_by(&self, new: &Self) -> bool {
        self.project.is_some() && new.project.is_none() && self.entry == new.entry
    }
}

impl PackagePin {
    pub fn new(request: &PackageRequest, mut tree: Value, origin: &PackageOrigin) -> Self {
        if *origin != PackageOrigin::default() {
            tree[""]["origin"] = json!(origin);
        }
        let (specs, python) = (request.specs.clone(), request.python.clone());
        Self { ecosystem: request.ecosystem, specs, python, tree: Definition::new(&tree.to_string()) }
    }

    pub fn origin(&self) -> PackageOrigin {
        let origin = self.tree.json().get("").get("origin");
        // A name from the lock must not lead out of the store, nor be taken for a path to run.
        let text = |key| origin.get(key).as_str().map(String::from).filter(|text| !text.contains('/'));
        PackageOrigin {
            entry: text("entry"),
            project: text("project"),
            python: text("python"),
            program: text("program"),
        }
    }

    /// Whether `new` would change nothing but to record the version of Python.
    pub fn is_as_good_as(&self, new: &Self) -> bool {
        let digests = |pin: &Self| {
            pin.entries().map(|(key, entry)| (key, Digest::of_definition(entry))).collect::<BTreeMap<_, _>>()
        };
        (&self.specs, &self.python, self.origin())
            == (&new.specs, &new.python, PackageOrigin { python: None, ..new.origin() })
            && digests(self) == digests(new)
    }

    /// The lines of a Python requirements file.
    pub fn requirements(&self) -> impl Iterator<Item = String> {
        self.entries().map(|(requirement, hashes)| {
            let hashes: String =
                hashes.items().filter_map(|hash| Some(format!(" --hash={}", hash.as_str()?))).collect();
            format!("{requirement}{hashes}\n")
        })
    }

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
            let commit = self.source_of(&key, entry).map(|(_, commit)| format!("commit {}", &commit[..12]));
            versions.entry(name.into()).or_default().push(commit.unwrap_or(version));
        }
        versions
    }

    /// The name of the server's own package. The request may name its program or its repository instead.
    pub fn own_name(&self, request: &PackageRequest) -> String {
        let requested = request.name();
        let is_own = |key: &str, entry| self.source_of(key, entry).is_some_and(|(source, _)| source == requested);
        if let Some((key, _)) = self.entries().find(|(key, entry)| is_own(key, *entry)) {
            return key.strip_prefix("node_modules/").unwrap_or(python_name(&key)).into();
        }
        let mut roots = self.tree.json().get("").get("dependencies").members();
        let root = roots.find_map(|(name, _)| name.as_str().map(String::from));
        root.filter(|_| !self.versions().contains_key(&requested)).unwrap_or(requested)
    }

    /// The repository's name and the commit, for a package from git.
    fn source_of(&self, key: &str, entry: Json<'_>) -> Option<(String, String)> {
        let text = |name| entry.get(name).as_str().map(String::from);
        match self.ecosystem {
            Ecosystem::Npm => text("repository").zip(text("commit").filter(|commit| is_commit(commit))),
            Ecosystem::Pypi => {
                let (requirement, marker) = key.split_once(" ; ").unwrap_or((key, ""));
                let (name, address) = requirement.split_once(" @ ")?;
                let is_plain = name == python_name(key) && !name.starts_with('-') && !address.contains(' ');
                let repository =
                    Repository::read(Ecosystem::Pypi, key).filter(|_| is_plain && !marker.contains('@'))?;
                Some((repository.name(), repository.commit()?.into()))
            }
        }
    }

    /// The npm packages that want to run code as they are installed.
    pub fn with_install_scripts(&self) -> Vec<String> {
        let scripted = self
            .entries()
            .filter(|(_, entry)| entry.get("hasInstallScript").is_true() && !entry.get("optional").is_true());
        scripted.filter_map(|(key, _)| key.rsplit("node_modules/").next().map(Into::into)).collect()
    }

    /// Refuses a tree with a package that has neither a registry's hash nor a commit.
    /// `npm ci` installs an entry that has no hash, so this is checked before any installer sees the tree.
    pub fn check(&self) -> Result<(), PackagePinError> {
        let is_hash = |json: Json<'_>, prefix: &str, length: usize| {
            json.escaped().and_then(|text| text.strip_prefix(prefix)).is_some_and(|hash| {
                hash.len() == length && hash.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+/=".contains(&byte))
            })
        };
        for (key, entry) in self.entries() {
            let has_commit = self.source_of(&key, entry).is_some();
            let (is_from_registry, has_hash) = match self.ecosystem {
                Ecosystem::Pypi if has_commit => (true, entry.items().next().is_none()),
                Ecosystem::Npm => (
                    key.starts_with("node_modules/")
                        && !key.contains("..")
                        && !entry.get("resolved").is_present()
                        && !entry.get("link").is_present(),
                    is_hash(entry.get("integrity"), "sha512-", 88) || entry.get("inBundle").is_true() || has_commit,
                ),
                Ecosystem::Pypi => (
                    key.contains("==")
                        && !key.contains(['@', '/', ':', '\n', '\r', '\\'])
                        && !key.starts_with('-')
                        && !key.contains(" -"),
                    entry.items().next().is_some() && entry.items().all(|hash| is_hash(hash, "sha256:", 64)),
                ),
            };
            if !is_from_registry {
                return Err(PackagePinError::NotFromRegistry(key));
            }
            if !has_hash {
                return Err(PackagePinError::NoHash(key));
            }
        }
        if self.entries().next().is_none() { Err(PackagePinError::Empty) } else { Ok(()) }
    }

    fn entries(&self) -> impl Iterator<Item = (String, Json<'_>)> {
        self.tree
            .json()
            .members()
            .filter_map(|(key, entry)| Some((key.as_str()?.into_owned(), entry)))
            .filter(|(key, _)| !key.is_empty())
    }
}

impl PackageRequest {
    /// Whether `pin` was resolved for this request.
    pub fn is_met_by(&self, pin: &PackagePin) -> bool {
        (self.ecosystem, &self.specs, &self.python) == (pin.ecosystem, &pin.specs, &pin.python)
    }
}
