//! Reads a secret from where its `from` says: the environment, a file or the operating system's keyring.

use std::collections::BTreeMap;
use std::path::Path;
use std::{env, fs};

use toolweir_policy::config::{SecretConfig, ServerConfig};

use crate::error::SecretError;
use crate::keyring::keyring_get;
use crate::variables::{absolute, expand};

/// Where a secret is kept.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SecretSource<'a> {
    Variable(&'a str),
    File(&'a str),
    Keyring(&'a str),
    /// The server's own `env` entry of the same name. Profiles use this.
    OwnSetting,
}

impl<'a> SecretSource<'a> {
    /// The config has been checked when it was loaded, so `from` has one of the known forms.
    pub fn of(secret: &'a SecretConfig) -> Self {
        match secret.from.split_once(':') {
            Some(("env", variable)) => Self::Variable(variable),
            Some(("file", path)) => Self::File(path),
            Some((_, entry)) => Self::Keyring(entry),
            None => Self::OwnSetting,
        }
    }
}

/// The value of the secret `name`, without the byte-order mark and last line break that editors add.
pub fn read(settings: &ServerConfig, name: &str, config: &SecretConfig) -> Result<String, SecretError> {
    let secret = name.to_owned();
    let value = match SecretSource::of(config) {
        SecretSource::Variable(variable) => {
            env::var(variable).map_err(|_| SecretError::NotInEnvironment { secret, variable: variable.into() })?
        }
        SecretSource::File(path) => {
            let path = absolute(&expand(path)?, Path::new("/"));
            fs::read_to_string(&path).map_err(|cause| SecretError::UnreadableFile {
                secret,
                path,
                cause: cause.into(),
            })?
        }
        SecretSource::Keyring(entry) => match keyring_get(entry) {
            Ok(Some(value)) => value,
            Ok(None) => return Err(SecretError::NotInKeyring { secret, entry: entry.into() }),
            Err(cause) => return Err(SecretError::Keyring { secret, cause }),
        },
        SecretSource::OwnSetting => expand(settings.env.get(name).map_or("", String::as_str))?,
    };
    Ok(value.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']).to_owned())
}

pub(crate) fn read_all(settings: &ServerConfig) -> Result<BTreeMap<String, String>, SecretError> {
    settings.secrets.iter().map(|(name, secret)| Ok((name.clone(), read(settings, name, secret)?))).collect()
}
