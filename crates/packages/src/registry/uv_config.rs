//! uv's settings as `uvx` reads them: the system's and the user's files, never a project's, and no `[pip]` table.

use std::collections::BTreeMap;
use std::path::PathBuf;

use toml::{Table, Value};
use toolweir_policy::config::package::registry::{self, REQUIREMENT_FILES, is_uv_login};

use super::{PackageLauncher, RegistrySettings, other_launchers, own_variables, read, uv_logins};
use crate::error::{PackageError, PinObstacle};

const CONFIG: &str = "UV_CONFIG_FILE";
const NETRC: &str = "NETRC";
const KEYRING: &str = "UV_KEYRING_PROVIDER";
/// These have been applied already, or are about how to install, which Toolweir decides.
const NOT_PASSED: [&str; 6] =
    [CONFIG, KEYRING, "UV_NO_CONFIG", "UV_COMPILE_BYTECODE", "UV_REQUIRE_HASHES", "UV_SYSTEM_PYTHON"];

pub fn gather(launcher: &PackageLauncher<'_>) -> Result<RegistrySettings, PackageError> {
    let entry = launcher.entry_settings()?;
    let variables: BTreeMap<_, _> = own_variables("UV_").chain(launcher.translated_variables()).collect();
    let setting = |name| entry.get(name).or(variables.get(name)).cloned().or_else(|| launcher.variable(name));
    let user_folder = setting("XDG_CONFIG_HOME").map_or_else(|| launcher.home.join(".config"), PathBuf::from);
    let system_folders = setting("XDG_CONFIG_DIRS").unwrap_or("/etc/xdg".into()) + ":/etc";
    let system =
        system_folders.split(':').map(|folder| PathBuf::from(folder).join("uv/uv.toml")).find(|file| file.exists());
    let files = match (setting(CONFIG), setting("UV_NO_CONFIG")) {
        (Some(file), _) if !launcher.path(&file).is_file() => {
            return Err(PinObstacle::NoUvConfig(file).into());
        }
        (Some(file), _) => vec![launcher.path(&file)],
        (None, Some(flag)) if !["", "0", "false"].contains(&flag.as_str()) => Vec::new(),
        (None, _) => [user_folder.join("uv/uv.toml")].into_iter().chain(system).collect(),
    };
    let mut config = other_launchers::of_pip(launcher);
    for (file, text) in files.iter().filter_map(|file| Some((file, read(file)?))) {
        let broken = |_| PinObstacle::BrokenUvConfig(file.clone());
        add_beneath(&mut config, text.parse().map_err(broken)?);
    }
    let keyring = launcher.request.keyring_provider().map(String::from).or_else(|| setting(KEYRING));
    let keyring = keyring.or_else(|| Some(config.get("keyring-provider")?.as_str()?.into()));
    config.retain(|key, _| !["pip", "keyring-provider", "cache-dir", "compile-bytecode"].contains(&key));

    let netrc = setting(NETRC).map_or_else(|| launcher.home.join(".netrc"), |file| launcher.path(&file));
    let mut own =
        RegistrySettings { variables, files: [(CONFIG, config.to_string())].into(), ..RegistrySettings::default() };
    let (own_text, added) = (own.text(), entry.values().map(|value| format!("{value}\n")).collect::<String>());
    let logins = uv_logins::gather(launcher, &netrc, keyring.as_deref(), &format!("{own_text}{added}"));
    own.files.extend((!logins.is_empty()).then_some((NETRC, logins)));
    let mut registry = if launcher.withholds_logins(&own_text, entry.values()) { without_logins(&own) } else { own };
    registry.variables.extend(entry);
    for name in REQUIREMENT_FILES {
        // The installer sees none of the user's files. It fetches an address by itself.
        let Some(files) = registry.variables.get(name).filter(|files| !files.contains("://")) else { continue };
        let missing = |file: &str| PinObstacle::UnreadableRequirements { variable: name, file: file.into() };
        let texts = files.split_whitespace().map(|file| read(&launcher.path(file)).ok_or_else(|| missing(file)));
        registry.files.insert(name, texts.collect::<Result<Vec<_>, _>>()?.join("\n"));
    }
    registry.variables.retain(|name, _| name.starts_with("UV_") && !NOT_PASSED.contains(&name.as_str()));
    Ok(RegistrySettings { addresses: launcher.private_addresses(&own_text, &added), ..registry })
}

pub fn without_logins(registry: &RegistrySettings) -> RegistrySettings {
    let mut anonymous = registry.clone();
    anonymous.variables.retain(|name, _| !is_uv_login(name));
    anonymous.files.remove(NETRC);
    for text in anonymous.variables.values_mut().chain(anonymous.files.values_mut()) {
        *text = registry::without_logins(text).replace("authenticate = \"always\"", "");
    }
    anonymous
}

/// `metadata` is the `METADATA` file of a built package.
pub fn add_metadata(registry: &mut RegistrySettings, metadata: &str) {
    let field = |name: &str| -> Vec<Value> {
        let headers = metadata.lines().take_while(|line| !line.is_empty()).filter_map(|line| line.split_once(": "));
        headers.filter(|(header, _)| header.eq_ignore_ascii_case(name)).map(|(_, value)| value.trim().into()).collect()
    };
    let single =
        ["name", "version", "requires-python"].into_iter().filter_map(|name| Some((name.into(), field(name).pop()?)));
    let lists = ["requires-dist", "provides-extra"].map(|name| (name.into(), field(name).into()));
    let package: Table = single.chain(lists).collect();
    let text = registry.files.entry(CONFIG).or_default();
    let mut config = text.parse().unwrap_or_default();
    add_beneath(&mut config, Table::from_iter([("dependency-metadata".into(), vec![package].into())]));
    *text = config.to_string();
}

/// As uv merges its files: a value that is set stays, and lists are joined.
fn add_beneath(config: &mut Table, lower: Table) {
    for (key, value) in lower {
        match (config.get_mut(&key), value) {
            (Some(Value::Array(known)), Value::Array(more)) => known.extend(more),
            (Some(_), _) => {}
            (None, value) => _ = config.insert(key, value),
        }
    }
}
