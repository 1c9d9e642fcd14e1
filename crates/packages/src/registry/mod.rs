//! Gathers an installer's settings as the launcher would: from the user's files and variables, the project and the
//! entry.

mod npmrc;
mod uv_config;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{env, fs};

use toolweir_paths::{absolute, working_directory};
use toolweir_policy::config::ServerConfig;
use toolweir_policy::config::package::registry::{addresses_in, hosts_in, may_lead_beyond};
use toolweir_policy::config::package::{Ecosystem, PackageRequest};
use toolweir_policy::config::variables;

use crate::error::{PackageError, PinObstacle};
pub use npmrc::ProjectSettings;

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

    /// Fails if the launcher is neither npm nor uv, and its own settings name a registry that these do not.
    pub fn check_covers(&self, launcher: &PackageLauncher<'_>) -> Result<(), PackageError> {
        let name = launcher.settings.command.as_deref().unwrap_or_default().rsplit('/').next().unwrap_or_default();
        let (files, variables): (&[&str], &[&str]) = match name {
            "yarn" => (&[".yarnrc.yml", "~/.yarnrc.yml"], &["YARN_NPM_REGISTRY_SERVER"]),
            "bunx" => (&["bunfig.toml", "~/.bunfig.toml"], &["BUN_CONFIG_REGISTRY"]),
            "pnpm" | "pnpx" => (&["pnpm-workspace.yaml", "~/.config/pnpm/rc"], &["pnpm_config_registry"]),
            "pipx" => (
                &["~/.config/pip/pip.conf", "~/.pip/pip.conf", "/etc/pip.conf"],
                &["PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL"],
            ),
            _ => return Ok(()),
        };
        let (cwd, known) = (working_directory(launcher.settings)?, hosts_in(&self.text()));
        let files = files.iter().filter_map(|file| Some((*file, read(&absolute(file, &cwd))?)));
        for (source, text) in files.chain(variables.iter().filter_map(|name| Some((*name, launcher.variable(name)?)))) {
            if let Some(host) = hosts_in(&text).difference(&known).next() {
                let own_file = if name == "pipx" { "uv.toml" } else { ".npmrc" };
                return Err(PinObstacle::UnreadRegistry {
                    settings: source.into(),
                    host: host.clone(),
                    launcher: name.into(),
                    own_file,
                }
                .into());
            }
        }
        Ok(())
    }
}

impl PackageLauncher<'_> {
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

    fn expand(&self, text: &str) -> Result<String, PackageError> {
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
    fn withholds_logins<'a>(&self, own: &str, mut added: impl Iterator<Item = &'a String>) -> bool {
        self.trust == Trust::Unapproved && added.any(|value| may_lead_beyond(value, own))
    }

    fn private_addresses(&self, own: &str, added: &str) -> Vec<String> {
        let added = if self.trust == Trust::Approved { added } else { "" };
        addresses_in(own).chain(addresses_in(added)).map(Into::into).collect()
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
