//! Where secrets come from: the environment, a file or the operating system's keyring.

use std::path::Path;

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
