//! Finds a tool that `uv tool install` has installed, which `uvx` runs in place of the registry's newest.

use std::fs;
use std::path::PathBuf;

use toolweir_policy::package::normal_name;
use toolweir_policy::package::registry::hosts_in;

use super::python::Python;
use crate::LaunchError;
use crate::packages::registry::Launcher;

pub struct InstalledTool {
    /// Its Python's version, such as `3.12`.
    pub python: String,
    /// Each of its packages, as constraints.
    pub versions: String,
}

impl InstalledTool {
    /// `asked` is the Python that the request names.
    pub fn find(launcher: &Launcher<'_>, asked: Option<&Python>) -> Result<Option<Self>, LaunchError> {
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
        let known = hosts_in(&crate::packages::registry::Registry::of(launcher, None)?.text());
        // The same name and version in the usual registry may be a stranger's.
        if names(packages.clone()).any(|name| packages.join(name).join("direct_url.json").exists())
            || !hosts_in(&receipt).is_subset(&known)
        {
            return Err(LaunchError::Unpinnable(format!(
                "uvx would run the tool in {}, which did not come from this entry's registry. Name its program in `command`",
                folder.display()
            )));
        }
        let versions = names(packages).filter_map(|name| {
            let (name, version) = name.strip_suffix(".dist-info")?.split_once('-')?;
            Some(format!("{}=={version}\n", normal_name(name)))
        });
        Ok(Some(Self { python, versions: versions.collect() }))
    }
}
