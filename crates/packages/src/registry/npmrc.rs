//! npm's settings, merged into one file in npm's own order: the user's, the project's, then variables and options.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use toolweir_paths::working_directory;
use toolweir_policy::config::package::registry::{hosts_in, is_npm_choice, is_npm_login, npm_key, without_logins};
use toolweir_wire::{Digest, quote};

use super::{PackageLauncher, RegistrySettings, Trust, other_launchers, own_variables, read};
use crate::error::PackageError;

pub const FILE_VARIABLE: &str = "NPM_CONFIG_USERCONFIG";

/// What npm sets for the scripts that it starts. These describe that run, and would misdirect this one.
const OF_ANOTHER_RUN: [&str; 6] = ["userconfig", "local-prefix", "global", "package", "call", "user-agent"];

/// What a project's `.npmrc` says of registries and versions. Its other settings could run code or intercept a login.
#[derive(Debug, Clone)]
pub struct ProjectSettings {
    pub file: PathBuf,
    lines: Vec<(String, String)>,
}

impl ProjectSettings {
    /// Finds the `.npmrc` in the nearest folder with a package, or in the workspace that holds that.
    pub fn find(launcher: &PackageLauncher<'_>) -> Option<Self> {
        let cwd = working_directory(launcher.settings).ok()?;
        let is_package = |folder: &&Path| folder.join("package.json").exists() || folder.join("node_modules").exists();
        let nearest = cwd.ancestors().find(is_package).unwrap_or(&cwd);
        let is_workspace = |folder: &&Path| {
            folder.join("pnpm-workspace.yaml").exists()
                || read(&folder.join("package.json")).is_some_and(|manifest| manifest.contains("\"workspaces\""))
        };
        let folders = nearest.ancestors().skip(1).find(is_workspace).into_iter().chain([nearest]);
        folders.filter(|folder| *folder != launcher.home).find_map(|folder| {
            let file = folder.join(".npmrc");
            let lines: Vec<_> =
                lines(&read(&file)?).filter(|(key, _)| is_npm_choice(key) || is_npm_login(key)).collect();
            (!lines.is_empty()).then_some(Self { file, lines })
        })
    }

    /// Its digest for the lock. That leaves out a login that is spelled out, which may differ between checkouts.
    pub fn digest(&self) -> String {
        let counted = self.lines.iter().filter(|(key, value)| !is_npm_login(key) || value.contains("${"));
        Digest::of(&[without_logins(&to_text(counted)).as_bytes()]).short(16)
    }

    pub fn hosts(&self) -> BTreeSet<String> {
        hosts_in(&to_text(&self.lines))
    }

    /// The variables that it has sent somewhere, unless the user's own settings send them to the same place.
    pub fn variables(&self, launcher: &PackageLauncher<'_>) -> BTreeSet<String> {
        let own: Vec<_> = lines(&own_file(launcher, None)).collect();
        let new = self.lines.iter().filter(|line| !own.contains(line));
        let references = new.flat_map(|(key, value)| [key, value]).flat_map(|text| text.split("${").skip(1));
        references.filter_map(|rest| Some(rest.split_once('}')?.0.trim_end_matches('?').into())).collect()
    }
}

pub fn gather(
    launcher: &PackageLauncher<'_>,
    project: Option<&ProjectSettings>,
) -> Result<RegistrySettings, PackageError> {
    let keyed = |(name, value): (String, String)| Some((npm_key(&name)?, value));
    let entry: Vec<_> = launcher.entry_settings()?.into_iter().filter_map(keyed).collect();
    let file = entry.iter().find(|(key, _)| key == "userconfig").map(|(_, file)| file.clone());
    let is_approved = launcher.trust == Trust::Approved;

    let own_text = read(Path::new("/etc/npmrc")).unwrap_or_default() + "\n" + &own_file(launcher, file);
    let of_pnpm = other_launchers::of_pnpm(launcher);
    let of_pnpm = lines(&of_pnpm).filter(|(key, _)| is_npm_choice(key) || is_npm_login(key) || key == "cafile");
    let mut own = expanded(of_pnpm.chain(lines(&own_text)), |name| launcher.variable(name));
    let variables = own_variables("NPM_CONFIG_").chain(launcher.translated_variables()).filter_map(keyed);
    let mut variables: Vec<_> = other_launchers::of_bun(launcher)?.into_iter().chain(variables).collect();
    let project = project.into_iter().flat_map(|project| project.lines.iter().cloned());
    let project = expanded(project, |name| launcher.variable(name).filter(|_| is_approved));

    let (own_text, added) = (to_text(own.iter().chain(&variables)), to_text(project.iter().chain(&entry)));
    if launcher.withholds_logins(&own_text, project.iter().chain(&entry).map(|(_, value)| value)) {
        for settings in [&mut own, &mut variables] {
            settings.retain(|(key, _)| !is_npm_login(key));
            for (_, value) in settings {
                *value = without_logins(value);
            }
        }
    }
    let mut all: Vec<_> = [own, project, variables, entry].concat();
    all.retain(|(key, _)| !OF_ANOTHER_RUN.contains(&key.as_str()));
    let mut paths = Vec::new();
    for (_, value) in all.iter_mut().filter(|(key, _)| key.ends_with("file") || key == "globalconfig") {
        paths.push(launcher.path(value));
        *value = launcher.path(value).display().to_string();
    }
    Ok(RegistrySettings {
        files: [(FILE_VARIABLE, to_text(&all))].into(),
        addresses: launcher.private_addresses(&own_text, &added),
        paths,
        ..RegistrySettings::default()
    })
}

pub fn setting(text: &str, key: &str) -> Option<String> {
    lines(text).filter(|(name, _)| name == key).last().map(|(_, value)| value)
}

/// The text of `named`, else of the user's own file.
fn own_file(launcher: &PackageLauncher<'_>, named: Option<String>) -> String {
    let named = named.or_else(|| Some(own_variables(FILE_VARIABLE).next()?.1));
    read(&named.map_or_else(|| launcher.home.join(".npmrc"), |file| launcher.path(&file))).unwrap_or_default()
}

fn lines(text: &str) -> impl Iterator<Item = (String, String)> {
    let settings = text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with(['#', ';', '[']));
    settings.map(|line| {
        let (key, value) = line.split_once('=').unwrap_or((line, "true"));
        (unquoted(key.trim()), unquoted(value.trim()))
    })
}

/// A key or a value without its quotes. Outside quotes, a comment ends it.
fn unquoted(text: &str) -> String {
    let single = || text.strip_prefix('\'')?.strip_suffix('\'');
    let plain = || single().unwrap_or_else(|| text.split(['#', ';']).next().unwrap_or_default().trim()).into();
    serde_json::from_str(text).unwrap_or_else(|_| plain())
}

/// Fills in `${NAME}` and `${NAME?}`, since the installer gets none of the user's variables.
fn expanded(
    settings: impl Iterator<Item = (String, String)>,
    lookup: impl Fn(&str) -> Option<String>,
) -> Vec<(String, String)> {
    let fill =
        |text: String| toolweir_policy::config::variables::expand(&text.replace("?}", ":-}"), &lookup).unwrap_or(text);
    settings.map(|(key, value)| (fill(key), fill(value))).collect()
}

fn to_text<'a>(settings: impl IntoIterator<Item = &'a (String, String)>) -> String {
    let quoted = |text: &str| if text.contains(['#', ';', '\n', '\r', '"', '\'']) { quote(text) } else { text.into() };
    // A key needs its quotes too: npm would read `proxy;:_auth`, which passes for a login, as `proxy`.
    let line = |(key, value): &(String, String)| {
        format!("{}={}\n", quoted(&key.replace(['\n', '\r', '='], "")), quoted(value))
    };
    settings.into_iter().map(line).collect()
}
