//! Finds a tool that `uv tool install` has installed, which `uvx` runs in place of the registry's newest.

use std::fs;
use std::path::PathBuf;

use toolweir_policy::config::package::normal_name;
use toolweir_policy::config::package::registry::{hosts_in, is_uv_choice};

use super::python::Python;
use crate::error::{PackageError, PinObstacle};
use crate::installer::Installer;
use crate::registry::RegistrySettings;

pub struct InstalledTool {
    /// Its Python's version, such as `3.12`.
    pub python: String,
    /// Each of its packages, as constraints.
    pub versions: String,
}

impl InstalledTool {
    /// `asked` is the Python that the request names.
    pub fn find(installer: &Installer<'_>, asked: Option<&Python>) -> Result<Option<Self>, PackageError> {
        let launcher = installer.launcher;
        let data = launcher.variable("XDG_DATA_HOME").map_or_else(|| launcher.home.join(".local/share"), PathBuf::from);
        let tools = launcher.variable("UV_TOOL_DIR").map_or_else(|| data.join("uv/tools"), PathBuf::from);
        let folder = tools.join(launcher.request.name());
        let names = |folder: PathBuf| {
            fs::read_dir(folder)
                .into_iter()
                .flatten()
                .flatten()
                .filter_map(|entry| entry.file_name().into_string().ok())
        };
        let python = names(folder.join("lib")).find_map(|name| name.strip_prefix("python").map(String::from));
        let is_used =
            |python: &String| launcher.request.prefers_installed && asked.is_none_or(|asked| asked.version == *python);
        let Some(python) = python.filter(is_used) else { return Ok(None) };

        let packages = folder.join(format!("lib/python{python}/site-packages"));
        let receipt = fs::read_to_string(folder.join("uv-receipt.toml")).unwrap_or_default();
        if !has_same_options(&receipt, &installer.registry) {
            return Ok(None);
        }
        // The same name and version in the registry may be a stranger's.
        if names(packages.clone()).any(|name| packages.join(name).join("direct_url.json").exists()) {
            return Err(PinObstacle::LocalUvTool(folder).into());
        }
        let versions = names(packages).filter_map(|name| {
            let (name, version) = name.strip_suffix(".dist-info")?.split_once('-')?;
            Some(format!("{}=={version}\n", normal_name(name)))
        });
        Ok(Some(Self { python, versions: versions.collect() }))
    }
}

/// Whether a tool was installed from this registry and under these rules for versions. uvx passes over any other.
fn has_same_options(receipt: &str, registry: &RegistrySettings) -> bool {
    let is_recorded = |name: &str| is_uv_choice(name) && !name.contains("PYTHON") && !registry.files.contains_key(name);
    let mut choices = registry.variables.iter().filter(|(name, _)| is_recorded(name));
    let recorded = hosts_in(receipt);
    recorded.is_subset(&hosts_in(&registry.text()))
        && choices.all(|(_, value)| {
            if value.contains("://") { hosts_in(value).is_subset(&recorded) } else { receipt.contains(value) }
        })
}
