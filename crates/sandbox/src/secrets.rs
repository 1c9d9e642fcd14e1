//! Where secrets come from: the environment, a file or the operating system's keyring.

use std::collections::BTreeMap;
use std::path::Path;

use toolweir_policy::config::credentials;
use toolweir_policy::config::{SecretConfig, ServerConfig};

use crate::LaunchError;
use crate::invocation::{absolute, expand, expand_with};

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
    let secrets = read_all(settings)?;
    let fill = |text: &str| expand_with(text, &secrets);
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
    Ok(Address { url, headers, secrets: secrets.values().map(|value| without_scheme(value).into()).collect() })
}

/// The secret of the OAuth client that a server's settings name.
pub fn client_secret(settings: &ServerConfig) -> Result<Option<String>, LaunchError> {
    settings.oauth.client_secret.as_deref().map(|secret| expand_with(secret, &read_all(settings)?)).transpose()
}

fn read_all(settings: &ServerConfig) -> Result<BTreeMap<String, String>, LaunchError> {
    settings.secrets.iter().map(|(name, secret)| Ok((name.clone(), read(settings, name, secret)?))).collect()
}

/// The real values that a server's settings name, as far as they can be had without the keyring.
pub fn at_hand(settings: &ServerConfig) -> Vec<String> {
    let declared = settings
        .secrets
        .iter()
        .filter(|(_, secret)| !secret.from.starts_with("keyring:"))
        .filter_map(|(name, secret)| Some(without_scheme(&read(settings, name, secret).ok()?).to_owned()));
    declared.chain(undeclared(settings)).collect()
}

/// The tokens in its arguments, variables, headers and address.
fn undeclared(settings: &ServerConfig) -> Vec<String> {
    let filled = |text: &String| expand(text).unwrap_or_else(|_| text.clone());
    let args: Vec<_> = settings.args.iter().map(filled).collect();
    let named = settings.env.iter().chain(&settings.headers).map(|(name, text)| (name.as_str(), text));
    let others = settings
        .url
        .iter()
        .map(|url| ("", url))
        .chain(settings.oauth.client_secret.iter().map(|secret| ("client_secret", secret)));
    let values = named
        .chain(others)
        .map(|(name, text)| (name, filled(text)))
        .map(|(name, text)| (credentials::in_value(name, &text), text));
    let found = credentials::in_arguments(&args).zip(args.iter().cloned()).chain(values);
    let tokens =
        found.flat_map(|(spans, text)| spans.into_iter().map(move |span| without_scheme(&text[span]).to_owned()));
    // A plain word, such as the password `postgres`, must not vanish from every result.
    tokens.filter(|token| credentials::is_distinctive(token)).collect()
}

/// The token of `Bearer TOKEN`, which a result may hold without that word.
fn without_scheme(value: &str) -> &str {
    value.split_once(' ').filter(|(word, _)| credentials::is_scheme(word)).map_or(value, |(_, token)| token)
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
