//! Gathers an installer's settings as the launcher would: from the user's files and variables, the project and the
//! entry.

mod npmrc;
mod other_launchers;
mod uv_config;
mod uv_logins;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{env, fs};

use tokio::sync::OnceCell;
use toolweir_paths::{absolute, working_directory};
use toolweir_policy::config::ServerConfig;
use toolweir_policy::config::package::registry::{addresses_in, may_lead_beyond};
use toolweir_policy::config::package::{Ecosystem, PackageRequest};
use toolweir_policy::config::variables;
use toolweir_sandbox::LocalMachine;

use crate::error::{PackageError, PinObstacle};
use crate::git::Mirrors;
pub use npmrc::ProjectSettings;
pub use other_launchers::check_covers;

/// Whether the user has approved the entry, and the project's settings with it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Trust {
    Approved,
    /// It gets none of the user's variables, and a registry of its own gets no login and must be public.
    Unapproved,
}

/// What an installer is given.
#[derive(Debug, Clone, Default)]
pub struct RegistrySettings {
    pub variables: BTreeMap<String, String>,
    /// Each file's text, by the variable that must name it.
    pub files: BTreeMap<&'static str, String>,
    /// Files that the settings name, such as a company's certificates.
    pub paths: Vec<PathBuf>,
    /// The registries that may be on a private address.
    pub addresses: Vec<String>,
}

/// One server's launcher, with the variables that it would have had.
pub struct PackageLauncher<'a> {
    pub settings: &'a ServerConfig,
    pub request: &'a PackageRequest,
    pub trust: Trust,
    pub home: &'a Path,
    mirrors: OnceCell<Mirrors>,
}

impl RegistrySettings {
    pub fn of(launcher: &PackageLauncher<'_>, project: Option<&ProjectSettings>) -> Result<Self, PackageError> {
        match launcher.request.ecosystem {
            Ecosystem::Npm => npmrc::gather(launcher, project),
            Ecosystem::Pypi => uv_config::gather(launcher),
        }
    }

    /// The same registries for a step that runs a package's code.
    pub fn without_logins(&self) -> Self {
        uv_config::without_logins(self)
    }

    pub fn has_logins(&self) -> bool {
        let anonymous = self.without_logins();
        (&anonymous.variables, &anonymous.files) != (&self.variables, &self.files)
    }

    /// The last value that npm's settings give `key`.
    pub fn npm_setting(&self, key: &str) -> Option<String> {
        npmrc::setting(self.files.get(npmrc::FILE_VARIABLE)?, key)
    }

    /// Tells uv what a package needs, so that it does not build the package to learn that.
    pub fn add_metadata(&mut self, metadata: &str) {
        uv_config::add_metadata(self, metadata);
    }

    pub fn text(&self) -> String {
        self.variables.values().chain(self.files.values()).map(|text| format!("{text}\n")).collect()
    }
}

impl<'a> PackageLauncher<'a> {
    pub fn new(
        machine: &'a LocalMachine,
        settings: &'a ServerConfig,
        request: &'a PackageRequest,
        trust: Trust,
    ) -> Self {
        Self { settings, request, trust, home: &machine.places().home, mirrors: OnceCell::new() }
    }

    /// The copies of the repositories that it names, if any. They are fetched once.
    pub async fn mirrors(&self, machine: &LocalMachine) -> Result<Option<&Mirrors>, PackageError> {
        if self.request.repositories.is_empty() {
            return Ok(None);
        }
        let fetch = || Mirrors::fetch(&self.request.repositories, &machine.places().state, |text| self.expand(text));
        self.mirrors.get_or_try_init(fetch).await.map(Some)
    }

    /// The project's settings, if this launcher reads any. `uvx` does not.
    pub fn project_settings(&self) -> Option<ProjectSettings> {
        if self.request.ecosystem == Ecosystem::Npm { ProjectSettings::find(self) } else { None }
    }

    /// A variable's value: the entry's own, or else the gateway's.
    pub fn variable(&self, name: &str) -> Option<String> {
        match (self.trust, self.settings.env.get(name)) {
            (Trust::Unapproved, _) => env::var(name).ok(),
            (Trust::Approved, own) => {
                self.secret(name).or_else(|| self.expand(own?).ok()).or_else(|| env::var(name).ok())
            }
        }
    }

    fn secret(&self, name: &str) -> Option<String> {
        toolweir_secrets::read_secret_blocking(self.settings, name, self.settings.secrets.get(name)?).ok()
    }

    pub fn expand(&self, text: &str) -> Result<String, PackageError> {
        let lookup =
            |name: &str| (self.trust == Trust::Approved).then(|| self.secret(name).or_else(|| env::var(name).ok()))?;
        Ok(variables::expand(text, lookup)?)
    }

    /// The installer's settings that the entry gives, in its variables and its options.
    fn entry_settings(&self) -> Result<BTreeMap<String, String>, PackageError> {
        let settings = self.request.installer_settings(self.settings);
        if let Some(name) =
            settings.keys().find(|name| self.trust == Trust::Unapproved && PackageRequest::names_a_file(name))
        {
            return Err(PinObstacle::UnapprovedSettingsFile(name.clone()).into());
        }
        settings.into_iter().map(|(name, value)| Ok((name, self.expand(&value)?))).collect()
    }

    /// Whether the user's logins must be left out, since a registry that is not among `own` could ask for them.
    fn withholds_logins<'b>(&self, own: &str, mut added: impl Iterator<Item = &'b String>) -> bool {
        self.trust == Trust::Unapproved && added.any(|value| may_lead_beyond(value, own))
    }

    fn private_addresses(&self, own: &str, added: &str) -> Vec<String> {
        let added = if self.trust == Trust::Approved { added } else { "" };
        addresses_in(own).chain(addresses_in(added)).map(Into::into).collect()
    }

    /// The gateway's variables by which this launcher names registries, under the names that npm and uv know.
    fn translated_variables(&self) -> impl Iterator<Item = (String, String)> {
        let names = self.request.launcher.own_variables().iter();
        names.filter_map(|(own, usual)| Some(((*usual).into(), env::var(own).ok()?)))
    }

    /// The folder that an XDG `variable` names, or else `usual` in the home.
    fn user_folder(&self, variable: &str, usual: &str) -> PathBuf {
        self.variable(variable).map_or_else(|| self.home.join(usual), PathBuf::from)
    }

    fn path(&self, text: &str) -> PathBuf {
        absolute(text, &working_directory(self.settings).unwrap_or_else(|_| self.home.into()))
    }
}

/// The gateway's variables that start with `prefix` in either case, but for those that the sandbox sets itself.
fn own_variables(prefix: &str) -> impl Iterator<Item = (String, String)> {
    let variables = env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    variables.filter(move |(name, _)| {
        let name = name.to_ascii_uppercase();
        name.starts_with(prefix) && !name.contains("CACHE") && !name.ends_with("PROXY")
    })
}

fn read(file: &Path) -> Option<String> {
    String::from_utf8(toolweir_sandbox::read_untrusted(&fs::canonicalize(file).ok()?, 1 << 20)?).ok()
}
