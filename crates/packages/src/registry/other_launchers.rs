//! The registries in the settings of bun, pnpm, yarn and pip, in the form that npm or uv reads.

use std::path::PathBuf;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use toml::{Table, Value};
use toolweir_paths::{absolute, working_directory};
use toolweir_policy::config::package::Launcher;
use toolweir_policy::config::package::registry::hosts_in;

use super::{PackageLauncher, RegistrySettings, read};
use crate::error::{PackageError, PinObstacle};

/// Fails if settings that Toolweir does not read name a registry that `registry` does not.
pub fn check_covers(registry: &RegistrySettings, launcher: &PackageLauncher<'_>) -> Result<(), PackageError> {
    let (name, files, variables): (_, &[&str], &[&str]) = match launcher.request.launcher {
        Launcher::Yarn => ("yarn", &[".yarnrc.yml", "~/.yarnrc.yml"], &["YARN_NPM_REGISTRY_SERVER"]),
        Launcher::Bunx => ("bunx", &["bunfig.toml"], &[]),
        Launcher::Pnpm => ("pnpm", &["pnpm-workspace.yaml", "~/.config/pnpm/config.yaml"], &[]),
        _ => return Ok(()),
    };
    let (cwd, known) = (working_directory(launcher.settings)?, hosts_in(&registry.text()));
    let files = files.iter().filter_map(|file| Some((*file, read(&absolute(file, &cwd))?)));
    for (source, text) in files.chain(variables.iter().filter_map(|name| Some((*name, launcher.variable(name)?)))) {
        if let Some(host) = hosts_in(&text).difference(&known).next() {
            return Err(
                PinObstacle::UnreadRegistry { settings: source.into(), host: host.clone(), launcher: name }.into()
            );
        }
    }
    Ok(())
}

/// The user's own settings for pnpm, which have the form of a `.npmrc`.
pub fn of_pnpm(launcher: &PackageLauncher<'_>) -> String {
    let usual = if cfg!(target_os = "macos") { "Library/Preferences" } else { ".config" };
    let folder = launcher.user_folder("XDG_CONFIG_HOME", usual).join("pnpm");
    let files = ["rc", "auth.ini"].into_iter().filter(|_| launcher.request.launcher == Launcher::Pnpm);
    files.filter_map(|name| read(&folder.join(name))).map(|text| text + "\n").collect()
}

/// The registries and logins in the user's own `.bunfig.toml`, as npm's settings.
pub fn of_bun(launcher: &PackageLauncher<'_>) -> Result<Vec<(String, String)>, PackageError> {
    let file = launcher.user_folder("XDG_CONFIG_HOME", "").join(".bunfig.toml");
    let Some(text) = read(&file).filter(|_| launcher.request.launcher == Launcher::Bunx) else { return Ok(Vec::new()) };
    let config: Table = text.parse().map_err(|_| PinObstacle::BrokenBunConfig(file))?;
    let install = |key: &str| config.get("install")?.get(key);
    let scopes = install("scopes").and_then(Value::as_table).into_iter().flatten();
    let scopes = scopes.map(|(scope, registry)| (format!("@{}:registry", scope.trim_start_matches('@')), registry));
    let filled = |value: &Value| {
        let text = value.as_str()?;
        text.strip_prefix('$').and_then(|name| launcher.variable(name)).or(Some(text.into()))
    };
    let mut settings = Vec::new();
    for (key, registry) in install("registry").map(|registry| ("registry".into(), registry)).into_iter().chain(scopes) {
        let field = |name: &str| filled(registry.get(name)?);
        let Some(address) = filled(registry).or_else(|| field("url")) else { continue };
        let place = format!("//{}/", address.split_once("//").map_or("", |(_, rest)| rest).trim_end_matches('/'));
        let basic = field("username").zip(field("password")).map(|(user, password)| format!("{user}:{password}"));
        settings.extend(field("token").map(|token| (format!("{place}:_authToken"), token)));
        settings.extend(basic.map(|login| (format!("{place}:_auth"), BASE64_STANDARD.encode(login))));
        settings.push((key, address));
    }
    Ok(settings)
}

/// The registries in the system's and the user's `pip.conf`, as uv's settings.
pub fn of_pip(launcher: &PackageLauncher<'_>) -> Table {
    let files = [
        PathBuf::from("/etc/xdg/pip/pip.conf"),
        PathBuf::from("/etc/pip.conf"),
        launcher.home.join(".pip/pip.conf"),
        launcher.home.join("Library/Application Support/pip/pip.conf"),
        launcher.user_folder("XDG_CONFIG_HOME", ".config").join("pip/pip.conf"),
    ];
    let named = launcher.variable("PIP_CONFIG_FILE").map(|file| launcher.path(&file));
    let is_read = launcher.request.launcher == Launcher::Pipx && named.as_ref().is_none_or(|file| file != "/dev/null");
    let texts: Vec<_> = files.into_iter().chain(named).filter(|_| is_read).filter_map(|file| read(&file)).collect();
    let mut config = Table::new();
    for section in ["[global]", "[install]"] {
        for (key, value) in texts.iter().flat_map(|text| settings_in(text, section)) {
            let addresses: Vec<_> = value.split_whitespace().filter(|word| word.contains("://")).collect();
            let value = match key.as_str() {
                "index-url" => value.trim().into(),
                "extra-index-url" | "find-links" => addresses.into(),
                "no-index" => ["1", "true", "yes", "on"].contains(&value.trim().to_lowercase().as_str()).into(),
                _ => continue,
            };
            config.insert(key, value);
        }
    }
    config
}

/// One section of an INI file, in which an indented line continues a value.
fn settings_in(text: &str, section: &str) -> Vec<(String, String)> {
    let lines =
        text.lines().skip_while(|line| line.trim() != section).skip(1).take_while(|line| !line.starts_with('['));
    let mut settings: Vec<(String, String)> = Vec::new();
    for line in lines.filter(|line| !line.trim_start().starts_with(['#', ';'])) {
        match (settings.last_mut(), line.split_once(['=', ':'])) {
            (Some((_, value)), split)
                if line.starts_with([' ', '\t']) && split.is_none_or(|(_, rest)| rest.starts_with("//")) =>
            {
                *value += line;
            }
            (_, Some((key, value))) => settings.push((key.trim().to_lowercase().replace('_', "-"), value.into())),
            _ => {}
        }
    }
    settings
}
