//! Reads a secret from where its `from` says: the environment, a file or the operating system's keyring.

use std::path::{Path, PathBuf};
use std::{env, fs};

use toolweir_policy::config::{SecretConfig, ServerConfig};

use crate::blocking::run_blocking;
use crate::error::{SecretError, UnsetVariable};
use crate::keyring::keyring_get;
use toolweir_paths::{absolute, expand};

/// Where a secret is kept.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum SecretSource<'a> {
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

/// Returns the value of the server's secret `name`. The keyring and files are read on another thread.
pub async fn read_secret(settings: &ServerConfig, name: &str, config: &SecretConfig) -> Result<String, SecretError> {
    match SecretSource::of(config) {
        SecretSource::Variable(_) | SecretSource::OwnSetting => read_secret_blocking(settings, name, config),
        SecretSource::File(_) | SecretSource::Keyring(_) => {
            let (settings, name, config) = (settings.clone(), name.to_owned(), config.clone());
            run_blocking(move || read_secret_blocking(&settings, &name, &config)).await
        }
    }
}

/// The same as [`read_secret`], on this thread.
pub fn read_secret_blocking(settings: &ServerConfig, name: &str, config: &SecretConfig) -> Result<String, SecretError> {
    let secret = name.to_owned();
    let value = match SecretSource::of(config) {
        SecretSource::Variable(variable) => {
            env::var(variable).map_err(|_| SecretError::NotInEnvironment { secret, variable: variable.into() })?
        }
        SecretSource::File(path) => {
            let path = locate_file(path)?;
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
    Ok(trimmed(&value).to_owned())
}

/// Where the path of a `file:` source leads.
pub(crate) fn locate_file(written: &str) -> Result<PathBuf, UnsetVariable> {
    Ok(absolute(&expand(written)?, Path::new("/")))
}

/// A value without the byte-order mark and the last line break that editors add.
pub(crate) fn trimmed(value: &str) -> &str {
    value.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n'])
}
