//! Where secrets come from: the environment, a file or the operating system's keyring.

use std::collections::BTreeMap;
use std::path::Path;

use toolweir_inspect::secrets::is_secret_name;
use toolweir_policy::config::{SecretConfig, ServerConfig};

use crate::LaunchError;
use crate::invocation::{absolute, expand};

pub fn read(settings: &ServerConfig, name: &str, secret: &SecretConfig) -> Result<String, LaunchError> {
    let value = match secret.from.split_once(':') {
        Some(("env", variable)) => std::env::var(variable)
            .map_err(|_| format!("the variable `{variable}` is not set where the client starts Toolweir")),
        Some(("file", path)) => {
            let path = absolute(&expand(path)?, Path::new("/"));
            std::fs::read_to_string(&path).map_err(|error| format!("{}: {error}", path.display()))
        }
        Some((_, entry)) => keyring_get(entry).and_then(|value| {
            value.ok_or(format!("the keyring has no `{entry}`. Store it with `toolweir secret set {entry}`"))
        }),
        None => Ok(expand(settings.env.get(name).map_or("", String::as_str))?),
    };
    let value = value.map(|value| value.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']).to_owned());
    value.map_err(|why| LaunchError::Secret { name: name.into(), why })
}

/// Where a remote server is, and what it is sent.
pub struct Address {
    pub url: url::Url,
    pub headers: Vec<(String, String)>,
    /// The values of its `secrets`, which `${NAME}` in the address and the headers may name.
    pub secrets: Vec<String>,
}

pub fn address(settings: &ServerConfig) -> Result<Address, LaunchError> {
    let secrets = settings.secrets.iter().map(|(name, secret)| Ok((name.as_str(), read(settings, name, secret)?)));
    let secrets: BTreeMap<_, _> = secrets.collect::<Result<_, LaunchError>>()?;
    let lookup = |name: &str| secrets.get(name).cloned().or_else(|| std::env::var(name).ok());
    let fill = |text: &str| toolweir_policy::launch::expand(text, lookup).map_err(LaunchError::Variable);
    let url = url::Url::parse(&fill(settings.url.as_deref().unwrap_or_default())?)
        .ok()
        .filter(|url| ["http", "https"].contains(&url.scheme()));
    let url = url
        .ok_or_else(|| LaunchError::Other("its `url` is not an address that starts with https:// or http://".into()))?;
    let headers = settings
        .headers
        .iter()
        .map(|(name, value)| Ok((name.clone(), fill(value)?)))
        .collect::<Result<_, LaunchError>>()?;
    Ok(Address { url, headers, secrets: secrets.into_values().collect() })
}

/// The real values that a server's settings name, as far as they can be had without the keyring.
pub fn at_hand(settings: &ServerConfig) -> Vec<String> {
    let declared = settings
        .secrets
        .iter()
        .filter(|(_, secret)| !secret.from.starts_with("keyring:"))
        .filter_map(|(name, secret)| read(settings, name, secret).ok());
    let named = settings
        .env
        .iter()
        .chain(&settings.headers)
        .filter(|(name, _)| is_secret_name(name))
        .filter_map(|(_, value)| expand(value).ok());
    // A variable such as SORT_KEY holds a plain word, which must not vanish from every result.
    let named = named.filter_map(|value| {
        value
            .rsplit(' ')
            .next()
            .filter(|word| {
                word.len() >= 12
                    && !word.starts_with('/')
                    && word.contains(|character: char| character.is_ascii_digit())
            })
            .map(Into::into)
    });
    declared.chain(named).collect()
}

pub fn keyring_get(name: &str) -> Result<Option<String>, String> {
    with_entry(name, |entry| match entry.get_password() {
        Err(keyring::Error::NoEntry) => Ok(None),
        outcome => outcome.map(Some),
    })
}

pub fn keyring_set(name: &str, value: &str) -> Result<(), String> {
    with_entry(name, |entry| entry.set_password(value))
}

pub fn keyring_remove(name: &str) -> Result<(), String> {
    with_entry(name, keyring::Entry::delete_credential)
}

fn with_entry<T>(name: &str, work: impl FnOnce(&keyring::Entry) -> keyring::Result<T>) -> Result<T, String> {
    keyring::Entry::new("toolweir", name)
        .and_then(|entry| work(&entry))
        .map_err(|error| format!("the keyring cannot be used ({error}). Without one, use `from = \"file:PATH\"`"))
}
