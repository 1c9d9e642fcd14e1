//! Puts a client's entry into Toolweir's config.

use std::collections::BTreeMap;

use anyhow::{Result, anyhow};
use toolweir_clients::Entry;
use toolweir_policy::config::{Config, SecretConfig, ServerConfig};
use toolweir_policy::launch::is_plain_secret;
use toolweir_sandbox::secrets::{keyring_get, keyring_set};
use toolweir_store::{Places, StoreError};

use crate::edit;

/// Returns its name there. The same server in two clients is one; different servers of one name stay apart.
pub fn import(places: &Places, client: &str, entry: &Entry, uses_keyring: bool) -> Result<String> {
    let config = match places.read_config() {
        Err(StoreError::NoConfig(_)) => Config::default(),
        config => config?,
    };
    let place = entry
        .project
        .as_deref()
        .and_then(|project| project.file_name())
        .map_or(client.into(), |name| name.to_string_lossy());
    let numbered = (2..).map(|number| format!("{}-{number}", entry.name()));
    let mut names = [entry.name().into(), format!("{}-{place}", entry.name())].into_iter().chain(numbered);
    let is_fitting = |name: &String| {
        let Some(known) = config.servers.get(name).map(|known| known.get_ref()) else { return true };
        let (moved, secrets) = with_keyring(name, &entry.settings);
        let is_kept = |(key, value): &(String, String)| keyring_get(key).is_ok_and(|kept| kept.as_ref() == Some(value));
        launch(known) == launch(&entry.settings) || (launch(known) == launch(&moved) && secrets.iter().all(is_kept))
    };
    let name = names.find(is_fitting).expect("the names have no end");
    if !config.servers.contains_key(&name) {
        let (settings, secrets) =
            if uses_keyring { with_keyring(&name, &entry.settings) } else { (entry.settings.clone(), Vec::new()) };
        secrets.iter().try_for_each(|(key, value)| keyring_set(key, value)).map_err(|why| anyhow!(why))?;
        edit::add_server(places, &name, &settings)?;
    }
    Ok(name)
}

fn launch(settings: &ServerConfig) -> impl PartialEq {
    (&settings.command, &settings.args, &settings.env, &settings.cwd, &settings.url, &settings.headers)
}

pub fn plain_secrets(table: &BTreeMap<String, String>) -> impl Iterator<Item = &String> {
    table.iter().filter(|(name, value)| is_plain_secret(name, value)).map(|(name, _)| name)
}

/// The settings with each plain-text token in the keyring, and the entries that the keyring then needs.
fn with_keyring(server: &str, settings: &ServerConfig) -> (ServerConfig, Vec<(String, String)>) {
    let (mut settings, mut entries) = (settings.clone(), Vec::new());
    let profiled = toolweir_policy::profile::applied(settings.clone()).secrets;
    let mut moved: Vec<_> =
        plain_secrets(&settings.env).map(|name| (name.clone(), settings.env[name].clone())).collect();
    settings.env.retain(|name, _| moved.iter().all(|(secret, _)| secret != name));
    for header in plain_secrets(&settings.headers).cloned().collect::<Vec<_>>() {
        let name = header.to_uppercase().replace('-', "_");
        moved.extend(settings.headers.insert(header, format!("${{{name}}}")).map(|value| (name, value)));
    }
    for (name, value) in moved {
        // The server goes on holding only a placeholder, where its profile knows the hosts.
        let hosts = profiled.get(&name).map(|secret| secret.hosts.clone()).unwrap_or_default();
        entries.push((format!("{server}.{name}"), value));
        settings
            .secrets
            .insert(name.clone(), SecretConfig { from: format!("keyring:{server}.{name}"), hosts, header: None });
    }
    (settings, entries)
}
